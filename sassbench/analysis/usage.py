"""Record the registers that a kernel reads and writes as parallel lists of bit sets, so that passes stay quick."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import compress, repeat
from typing import Any, NamedTuple

from sassbench.analysis.flow import Flow, flow_graph
from sassbench.analysis.latency import (
    ALL_BITS,
    FILE_BITS,
    Port,
    Profile,
    as_scoreboarded,
    awaiting,
    profile_of,
    register_bits,
)
from sassbench.analysis.rules import Standard
from sassbench.sass.batches import Batch, Column, controls_of, parts, place, united
from sassbench.sass.instruction import Operand
from sassbench.sass.kernel import Kernel
from sassbench.sass.layout import stack_pointer

SCOREBOARD_DELAY = 2  # cycles from an issue until a wait can see the scoreboard that it takes


class Usage(NamedTuple):
    """A kernel with its control flow and register use. Each list has one entry for each instruction."""

    kernel: Kernel
    flow: Flow
    profiles: list[Profile]
    reads: list[int]  # including the guard predicate
    writes: list[int]
    guards: list[int]  # the predicate's bit, negative after @!; 0 if it always runs
    jumps: dict[int, tuple[int, ...]]  # what can come next, wherever that is not just the next instruction


def usage_of(kernel: Kernel, standard: Standard = Standard.HARDWARE) -> Usage:
    count = len(kernel.instructions)
    profiles: list[Any] = [None] * count
    reads, writes, guards = [0] * count, [0] * count, [0] * count
    batches, loose = parts(kernel.instructions)
    never: list[int] = []
    for batch in batches:
        profile = profile_of(batch.example, kernel.arch, standard)
        place(profiles, batch.indices, repeat(profile))
        conditions = list(map(_condition, batch.guards.distinct))
        if batch.example.guard:
            place(guards, batch.indices, batch.guards.spread(conditions))
            never += compress(batch.indices, batch.guards.spread(list(map(_never_runs, batch.guards.distinct))))
        read_columns = [*_columns(batch, profile.reads), (batch.guards, list(map(abs, conditions)))]
        place(reads, batch.indices, united(read_columns))
        place(writes, batch.indices, united(list(_columns(batch, profile.writes))))
    for index in loose:
        instruction = kernel.instructions[index]
        profile = profiles[index] = profile_of(instruction, kernel.arch, standard)
        operands, read, written = instruction.operands, 0, 0
        if guard := instruction.guard:
            guards[index] = _condition(guard)
            read = abs(guards[index])
            never += [index] * _never_runs(guard)
        for operand, register, bits, _, _ in profile.reads:
            read |= bits[0 if register is None else operands[operand][2][register][1]]
        for operand, register, bits, _, _ in profile.writes:
            written |= bits[0 if register is None else operands[operand][2][register][1]]
        reads[index], writes[index] = read, written
    for index in never:
        reads[index] = writes[index] = 0
    flow = flow_graph(kernel)
    ends = ((block.end, tuple(flow.blocks[other].start for other in block.successors)) for block in flow.blocks)
    jumps = {end - 1: following for end, following in ends if following != (end,)}
    for block in flow.blocks:
        last = block.end - 1
        if block.leaves and (awaits := _unseen_uses(kernel, last, profiles[last].roles.flow, standard)):
            profiles[last] = awaiting(profiles[last], profiles[last].awaits | awaits)
            jumps.setdefault(last, (block.end,))
    if standard >= Standard.REWRITE:
        for index, control in enumerate(controls_of(kernel.instructions)):
            if (control.read is not None or control.write is not None) and not profiles[index].scoreboarded:
                profiles[index] = as_scoreboarded(profiles[index])
    return Usage(kernel, flow, profiles, reads, writes, guards, jumps)


def indices_with(usage: Usage, test: Callable[[Profile], object]) -> Iterator[int]:
    """Yield the instructions whose form passes `test`, which is called only once for each form."""
    wanted = set(filter(test, set(usage.profiles)))
    return compress(range(len(usage.profiles)), map(wanted.__contains__, usage.profiles) if wanted else ())


def following(usage: Usage, index: int) -> tuple[int, ...]:
    return usage.jumps.get(index, (index + 1,))


def _unseen_uses(kernel: Kernel, index: int, kind: str, standard: Standard) -> int:
    """Return the registers that must be settled before this instruction leaves for code that cannot be seen."""
    instruction = kernel.instructions[index]
    if standard == Standard.FRESH:
        return 0 if kind == "exit" else ALL_BITS
    if kind not in ("call", "return"):
        return 0
    # Where no function in the kernel has a stack, ptxas loads its pointer with no scoreboard.
    has_stack = kernel.stack_bytes or "ABS" in instruction.modifiers
    spared = 0 if has_stack else register_bits("R", stack_pointer(kernel.arch))
    return ~(FILE_BITS["ORDER"] | spared)


def _columns(batch: Batch, ports: Sequence[Port]) -> Iterator[tuple[Column[Any], list[int]]]:
    for position, register, bits, _, _ in ports:
        column = batch.operands[position]
        yield column, [bits[0 if register is None else each.registers[register].number] for each in column.distinct]


@cache
def _condition(guard: Operand | None) -> int:
    return register_bits(*guard.registers[0]) * (-1 if guard.negated else 1) if guard else 0


def _never_runs(guard: Operand | None) -> bool:
    """Return whether a guard is always false, as @!PT is."""
    return bool(guard and guard.negated and not _condition(guard))
