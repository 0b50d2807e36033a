"""Simulate a loop's operations on one warp scheduler until it reaches a steady state."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sassbench.analysis.timing.collector import Collector
from sassbench.analysis.timing.machine import Machine
from sassbench.analysis.timing.operations import Operation
from sassbench.sass.control import SCOREBOARDS

_BUDGET = 1500  # roughly how many operations of one warp are timed
_LONGER_THAN_QUEUES = 24  # operations; such a loop is steady once two iterations are alike
_ITERATIONS = (60, 12, 6, 2, 1)  # multiples of many short periods, so that a periodic pattern averages out


class Timeline(NamedTuple):
    """The cycles that all of a scheduler's warps take for one iteration, and where cycles are lost."""

    cycles: float
    losses: Mapping[tuple[int, str], float]  # cycles with no issue, by the instruction to blame and the cause


class _Warp:
    def __init__(self) -> None:
        self.issued = 0
        self.ready = 0
        self.held_by = (0, "")  # why it is not ready sooner
        self.scoreboards = [0] * SCOREBOARDS


class _Scheduler:
    """One warp scheduler. A bank conflict freezes issue and the stall counters, so `now` omits `frozen` cycles."""

    def __init__(self, operations: Sequence[Operation], machine: Machine, warps: int, crowded: bool) -> None:
        self.operations, self.machine, self.crowded = operations, machine, crowded
        self.warps = [_Warp() for _ in range(warps)]
        self.collector = Collector(machine)
        self.pipes: dict[str, int] = defaultdict(int)
        self.now = self.frozen = self.current = 0
        self.losses: Counter[tuple[int, str]] = Counter()

    def run(self, iterations: int) -> int:
        """Run more iterations, and return the cycles that they take."""
        start = self.now + self.frozen
        self.losses.clear()
        for _ in range(iterations * len(self.operations) * len(self.warps)):
            when, blame = self._earliest(self.warps[self.current])
            if when > self.now and len(self.warps) > 1:
                options = [(*self._earliest(warp), number) for number, warp in enumerate(self.warps)]
                when, blame, self.current = min(options, key=lambda o: (o[0], o[2] != self.current, -o[2]))
            if when > self.now:
                self.losses[blame] += when - self.now
            self._issue(self.warps[self.current], when)
        return self.now + self.frozen - start

    def _earliest(self, warp: _Warp) -> tuple[int, tuple[int, str]]:
        index = warp.issued % len(self.operations)
        cost, _, control, scoreboarded, _, _ = self.operations[index]
        when, blame = max(warp.ready, self.now), warp.held_by
        if control.wait:
            released = max(warp.scoreboards[number] for number in control.waits) - self.frozen
            if released > when:
                when, blame = released, (index, "scoreboard")
        if cost.pipes:
            free = min(map(self.pipes.__getitem__, cost.pipes)) - self.machine.queue_cycles * scoreboarded
            if free > when:
                when, blame = free, (index, f"{cost.pipes[-1]} pipe")
        return when, blame

    def _issue(self, warp: _Warp, when: int) -> None:
        machine, index = self.machine, warp.issued % len(self.operations)
        cost, reads, control, _, _, taken = self.operations[index]
        start = when
        if cost.pipes:
            pipe = min(cost.pipes, key=lambda name: max(self.pipes[name], when))
            start = max(when, self.pipes[pipe])
            self.pipes[pipe] = start + max(cost.interval, cost.crowded_interval * self.crowded)
        if reads and (wait := self.collector.wait(self.current, reads, when + self.frozen)):
            self.losses[index, "bank conflict"] += wait
            self.frozen += wait
        if cost.freeze:
            self.losses[index, "second pass"] += cost.freeze
            self.frozen += cost.freeze
        for number, latency in ((control.write, cost.latency), (control.read, machine.source_latency)):
            if number is not None:
                warp.scoreboards[number] = max(warp.scoreboards[number], start + self.frozen + latency)
        gap, cause = max(control.stall, 1), "stall"
        if control.yields:
            self.collector.cache.clear()
            if gap < machine.yield_cycles:
                gap, cause = machine.yield_cycles, "yield"
        if taken and gap < machine.taken_branch:
            gap, cause = machine.taken_branch, "taken branch"
        warp.issued += 1
        warp.ready, warp.held_by = when + gap, (index, cause)
        self.now = when + 1


def simulate(operations: Sequence[Operation], machine: Machine, warps: int = 1) -> Timeline:
    """Simulate the busiest scheduler of an SM that runs `warps` warps in total, and return one iteration's timing."""
    if not operations:
        return Timeline(0, {})
    scheduler = _Scheduler(operations, machine, -(-warps // machine.schedulers), warps >= machine.schedulers)
    iterations = next((count for count in _ITERATIONS if count * len(operations) <= _BUDGET), 1)
    if len(operations) >= _LONGER_THAN_QUEUES and len(scheduler.warps) == 1 and iterations > 2:
        *_, one, other = [Timeline(scheduler.run(1), dict(scheduler.losses)) for _ in range(3)]
        if one == other:
            return one
    scheduler.run(-(-iterations // 2))
    cycles = scheduler.run(iterations)
    return Timeline(cycles / iterations, {blame: lost / iterations for blame, lost in scheduler.losses.items()})
