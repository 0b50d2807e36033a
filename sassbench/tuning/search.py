"""Tune one kernel by alternating bank assignment and reordering, keeping what the timing model finds fastest."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from sassbench.analysis.flow import loops
from sassbench.analysis.hazards import find_hazards
from sassbench.analysis.rules import Standard
from sassbench.analysis.scoreboards import unfinished
from sassbench.analysis.timing import Prediction, predict_loop
from sassbench.analysis.usage import Usage, usage_of
from sassbench.cubin.conventions import conventions
from sassbench.errors import SassbenchError
from sassbench.sass.control import Control
from sassbench.sass.kernel import Kernel
from sassbench.sass.layout import kernel_limits, round_up
from sassbench.tuning.banks import with_better_banks
from sassbench.tuning.controls import with_controls
from sassbench.tuning.kept import kept_positions
from sassbench.tuning.regions import graph, regions
from sassbench.tuning.reorder import reordered

WARPS = 8  # on an SM: two for each scheduler, so that stalls count, but less than conflicts
_EFFORT = 3500  # hot instructions times rounds
_LEAST_ROUNDS, _MOST_ROUNDS = 3, 12
_PATIENCE = 4  # rounds with no gain
_ITERATIONS = 8  # the assumed trip count of a loop
_SHORTEST_HOT_BLOCK = 8
_LEAST_GAIN = 0.01
_MEMORY_SLACK = 1.2
_REGISTER_GRANULE = 8  # registers are handed out in multiples of this, so occupancy depends on nothing finer


class Unchanged(SassbenchError):
    """Raised with the reason why a kernel is left as it is."""


class Candidate(NamedTuple):
    kernel: Kernel
    order: Sequence[int]  # the original index of each instruction
    cycles: Mapping[int, float]  # of each hot block


def require_understood(kernel: Kernel) -> Usage:
    """Return the kernel's register usage. Raise Unchanged unless every use of every register is known and safe."""
    usage = usage_of(kernel, Standard.REWRITE)
    described = list(zip(kernel.instructions, usage.profiles, strict=True))
    if unknown := sorted({each.opcode for each, profile in described if not profile.understood}):
        raise Unchanged(f"what {', '.join(unknown)} reads and writes, or when, is not fully known")
    if rigid := sorted({each.opcode for each, profile in described if not profile.roles.aligned}):
        raise Unchanged(f"which registers {', '.join(rigid)} can take is not fully known")
    if not kernel.is_entry:
        raise Unchanged("it is a function, and its callers fix its registers")
    if not usage.flow.complete:
        raise Unchanged("it has a jump whose targets are not known")
    for block in usage.flow.blocks:
        if block.leaves and usage.profiles[block.end - 1].roles.flow == "call":
            raise Unchanged("it calls code outside itself, whose use of registers is not known")
    if any(instruction.opcode == "USETMAXREG" for instruction in kernel.instructions):
        raise Unchanged("its warps trade registers as they run")
    if hazards := find_hazards(kernel):
        raise Unchanged(f"`check` already finds a hazard in it: {hazards[0].message}")
    if unproven := [each for each in find_hazards(kernel, 1, Standard.REWRITE) if each.kind != "stall"]:
        raise Unchanged(f"it relies on an order that no GPU test backs: {unproven[0].message}")
    return usage


def search(kernel: Kernel) -> Candidate:
    """Return the fastest version of the kernel found. Raise Unchanged if tuning it is unsafe or gains too little."""
    if kernel.arch.facts()["support"]["backend"] != "sass":
        raise Unchanged(f"too little is known of {kernel.arch} to change its code safely")
    usage = require_understood(kernel)
    weights = _weights(usage)
    predictions = {n: _predicted(usage, kernel, n) for n, weight in enumerate(weights) if _may_be_hot(usage, n, weight)}
    hot = [number for number, prediction in predictions.items() if _is_bound_by_banks(prediction)]
    if not hot:
        raise Unchanged("the model finds no time lost to register banks")
    hot = [
        number for number in hot if _shared_memory_cycles(usage, number) < _MEMORY_SLACK * predictions[number].cycles
    ]
    if not hot or max(weights[number] for number in hot) * _ITERATIONS**2 <= max(
        weights[number] for number in predictions
    ):
        raise Unchanged("shared memory or other code is more likely to limit it than register banks are")

    def total(candidate: Candidate) -> float:
        return sum(weights[number] * cycles for number, cycles in candidate.cycles.items())

    start = best = current = Candidate(
        kernel, range(len(kernel.instructions)), {n: predictions[n].cycles for n in predictions}
    )
    rounds = min(max(_EFFORT // sum(len(predictions[n].operations) for n in hot), _LEAST_ROUNDS), _MOST_ROUNDS)
    last_gain, kept = -1, kept_positions(usage)
    for attempt in range(rounds):
        renamed = with_better_banks(
            usage_of(current.kernel, Standard.REWRITE), weights, _usable_registers(kernel), attempt
        )
        current = _scheduled(usage, current._replace(kernel=renamed), hot, kept, attempt) or current
        if total(current) < total(best):
            best, last_gain = current, attempt
        elif attempt - last_gain >= _PATIENCE:
            break
    if total(best) > (1 - _LEAST_GAIN) * total(start):
        raise Unchanged(f"nothing that was tried gains {_LEAST_GAIN:.0%} in the model")
    return best


def _scheduled(
    original: Usage, given: Candidate, hot: Sequence[int], kept: Collection[int], attempt: int
) -> Candidate | None:
    """Reorder each hot block, unless its present order is as fast. Return None if stalls cannot make the code safe."""
    usage = usage_of(given.kernel, Standard.REWRITE)
    pending = unfinished(usage)
    spans = {number: range(*usage.flow.blocks[number][:2]) for number in hot}
    instructions, order = list(given.kernel.instructions), list(given.order)
    for region in (region for number in hot for region in regions(usage, number, kept)):
        for position, (index, instruction, wait) in zip(
            region, reordered(usage, graph(usage, pending, region), attempt), strict=True
        ):
            control = (instruction.control or Control())._replace(wait=wait)
            instructions[position], order[position] = instruction._replace(control=control), given.order[index]

    def finished(code: Kernel, order: Sequence[int]) -> Candidate | None:
        kernel = with_controls(code, list(spans.values()), kept)
        if not kernel:
            return None
        return Candidate(kernel, order, {n: _predicted(original, kernel, n).cycles for n in given.cycles})

    def with_code() -> Kernel:
        return replace(original.kernel.reordered(order), instructions=tuple(instructions))

    moved, unmoved = finished(with_code(), order[:]), finished(given.kernel, given.order)
    if not moved or not unmoved:
        return moved or unmoved
    slower = [spans[number] for number in hot if moved.cycles[number] >= unmoved.cycles[number]]
    for index in (index for span in slower for index in span):
        instructions[index], order[index] = given.kernel.instructions[index], given.order[index]
    return finished(with_code(), order) if slower else moved


def _weights(usage: Usage) -> list[float]:
    weights = [1.0] * len(usage.flow.blocks)
    for loop in loops(usage.flow):
        for number in loop.blocks:
            weights[number] *= _ITERATIONS
    return weights


def _may_be_hot(usage: Usage, number: int, weight: float) -> bool:
    block = usage.flow.blocks[number]
    return block.end - block.start >= _SHORTEST_HOT_BLOCK * (1 if weight > 1 else 4)


def _predicted(usage: Usage, kernel: Kernel, number: int) -> Prediction:
    block = usage.flow.blocks[number]
    taken = [block.end - block.start - 1] * (number in block.successors)
    return predict_loop(kernel.instructions[block.start : block.end], kernel.arch, WARPS, taken)


def _is_bound_by_banks(prediction: Prediction) -> bool:
    return (
        sum(n for (_, cause), n in prediction.losses.items() if cause == "bank conflict")
        > 2 * _LEAST_GAIN * prediction.cycles
    )


def _shared_memory_cycles(usage: Usage, number: int) -> int:
    """Estimate a block's shared memory cycles if no lanes share a word. The model sees no addresses, so gives less."""
    block = usage.flow.blocks[number]
    accesses = (index for index in range(block.start, block.end) if usage.profiles[index].unit == "shared")
    fields = (usage.profiles[index].roles.fields for index in accesses)
    return WARPS * sum(max((field.count for field in own), default=1) for own in fields)


def _usable_registers(kernel: Kernel) -> int:
    allocated = round_up(kernel.registers or 0, _REGISTER_GRANULE)
    return min(allocated, kernel_limits(kernel.arch).registers) - conventions(kernel.arch).spare_registers
