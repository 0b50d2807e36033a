"""Find the fewest cycles that a loop's instructions could take in any order and with any registers."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from sassbench.analysis.latency import bit_numbers
from sassbench.analysis.timing.machine import Machine
from sassbench.analysis.timing.operations import Operation


class Bound(NamedTuple):
    cycles: float
    limit: str


def lower_bound(
    operations: Sequence[Operation], reads: Sequence[int], writes: Sequence[int], machine: Machine, warps: int
) -> Bound:
    """Return the tightest of the issue, pipe and dependency bounds. `reads` and `writes` hold register bit sets."""
    sharing = -(-warps // machine.schedulers)
    branches = sum(machine.taken_branch - 1 for operation in operations if operation.taken)
    loads: Counter[tuple[str, ...]] = Counter()
    for cost in (operation.cost for operation in operations if operation.cost.pipes):
        loads[cost.pipes] += cost.freeze + max(cost.interval, cost.crowded_interval * (warps >= machine.schedulers))
    bounds = [Bound(max(len(operations) * sharing, len(operations) + branches), "issue")]
    for pipes in loads:
        load = sum(cycles for others, cycles in loads.items() if set(others) <= set(pipes))
        bounds.append(Bound(sharing * load / len(pipes), f"{pipes[-1]} pipe"))
    bounds.append(Bound(_recurrence(operations, reads, writes), "dependency chain"))
    return max(bounds, key=lambda bound: bound.cycles)


def _recurrence(operations: Sequence[Operation], reads: Sequence[int], writes: Sequence[int]) -> float:
    """Return the cycles that an iteration adds to the longest dependency chain, if nothing else causes delay."""
    steps = [
        (bit_numbers(r), bit_numbers(w), o.cost.latency) for o, r, w in zip(operations, reads, writes, strict=True) if w
    ]
    half = max(min(2000 // (len(steps) + 1), 12), 1)
    ready: dict[int, int] = {}
    ends = []
    for _ in range(2 * half):
        for sources, results, latency in steps:
            done = max([ready.get(bit, 0) for bit in sources], default=0) + latency
            ready.update(dict.fromkeys(results, done))
        ends.append(max(ready.values(), default=0))
    return (ends[-1] - ends[half - 1]) / half
