"""The experiment for one form: its latency, issue interval, throughput and pipe."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import median

from sassbench.analysis.latency import is_scoreboarded
from sassbench.arch import Arch
from sassbench.device.job import Job, Outcome
from sassbench.probes.harness import WARP
from sassbench.probes.pipes.placement import prepared
from sassbench.probes.pipes.stalls import Distance, Path, build_sweep, paths_between
from sassbench.probes.pipes.streams import Timings, build_streams
from sassbench.probes.pipes.subjects import legal_lines
from sassbench.probes.probe import Experiment, Reading
from sassbench.probes.target import Target
from sassbench.sass.effects import effects
from sassbench.sass.instruction import Instruction
from sassbench.sass.syntax import format_instruction

METRICS = {"latency": "cycles", "issue_interval": "cycles", "throughput": "results/clock/SM"}
_FULL_RATE = 0.3  # cycles; a form this fast takes every issue slot, so its time adds to that of every pipe
_ADDS_UP = 0.7


def form_experiment(target: Target, example: Instruction, references: Mapping[str, float]) -> Experiment:
    """Build the experiment for one form. `references` gives the SM's cycles for each pipe's reference instruction."""
    arch = target.arch
    instruction = prepared(example, arch)
    streams = build_streams(target, instruction)
    own, to_reader = _paths(instruction, arch)
    sweep = build_sweep(target, own or to_reader) if own or to_reader else None
    launches = streams.launches()
    job = Job([streams.kernel.buffer()], launches)
    if sweep:
        job = Job([*job.buffers, *sweep.buffers()], launches + sweep.launches())

    def read(outcome: Outcome) -> Iterator[Reading]:
        timings = streams.timings(outcome)
        if timings.chained:
            yield Reading("latency", timings.chained, details={"method": "scoreboard"})
        elif not sweep:
            yield Reading("latency", None, reason="it writes no register", status="skipped")
        else:
            found = longest_distance("latency", sweep.distances(outcome.samples[len(launches) :]))
            yield from _fixed_latency(found, timings, into_itself=bool(own))
        yield Reading("issue_interval", timings.one_warp)
        pipe = {"pipe": pipes_of(median(timings.whole_sm), timings.mixed, references)}
        yield Reading("throughput", [WARP / cycles for cycles in timings.whole_sm], details=pipe)

    return Experiment(job, streams.kernel.program, read)


def pipes_of(alone: float, mixed: Mapping[str, float], references: Mapping[str, float]) -> str:
    """Name the pipes whose time adds to this instruction's when they alternate. Times are SM cycles per instruction."""
    if alone < _FULL_RATE:
        return "full rate"
    shared = [
        pipe for pipe, other in references.items() if mixed[pipe] > max(alone, other) + _ADDS_UP * min(alone, other)
    ]
    return "+".join(shared) or "other"


def longest_distance(metric: str, distances: Sequence[Distance]) -> Reading:
    """Report the smallest stall count that is enough on every path, with the two instructions that need it."""
    if not distances:
        return Reading(
            metric, None, "cycles", reason="a stale source changed no result, so no stall can be seen to fail"
        )
    path, stall = max(distances, key=lambda distance: distance.stall or float("inf"))
    if stall is None:
        return Reading(metric, None, "cycles", reason="the result was wrong at every stall that was tried")
    first, second = (format_instruction(each).removesuffix(" ;") for each in path[:2])
    return Reading(metric, stall, "cycles", details={"first": first, "second": second})


def _paths(instruction: Instruction, arch: Arch) -> tuple[list[Path], list[Path]]:
    """Return the dependency paths into another copy of the instruction, and one into a simple reader of its result."""
    writes = effects(instruction, arch).writes
    if is_scoreboarded(instruction, arch) or not writes:
        return [], []
    (reader,) = legal_lines([arch.facts("instructions")["distances"]["readers"][writes[0].file]], arch)
    return paths_between(instruction, instruction, arch), paths_between(instruction, reader, arch)[:1]


def _fixed_latency(found: Reading, timings: Timings, into_itself: bool) -> Iterator[Reading]:
    if not into_itself:
        yield Reading("latency", None, reason="it cannot read its own result: see latency_to_reader", status="skipped")
        yield found._replace(metric="latency_to_reader", headline=False)
    else:
        yield found._replace(details={"method": "stall", **found.details})
