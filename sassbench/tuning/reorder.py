"""Find, by beam search, the order of a region's instructions and operands that loses least to bank conflicts."""

from collections.abc import Iterator, Sequence
from heapq import nsmallest
from typing import NamedTuple

from sassbench.analysis.latency import bit_numbers, general_registers
from sassbench.analysis.timing.collector import Ports, ports_of
from sassbench.analysis.timing.machine import machine_of
from sassbench.analysis.timing.operations import Read, operation_of
from sassbench.analysis.timing.reuse_cache import SLOTS
from sassbench.analysis.usage import Usage
from sassbench.sass.instruction import Instruction
from sassbench.tuning.commute import spellings
from sassbench.tuning.regions import Node

_WIDTH = 6
_REACH = 48  # how many places arithmetic may move, either way
_FIXED_LAG = 6  # how many places anything else may fall behind
_RECENT = 16  # instructions; no fixed latency spans more

# A cycle of waiting for a bank costs 1: it stops every warp.
_STALLS = (0.6, 1, 0.35)  # costs of a stall cycle, which other warps may use; each attempt takes the next
_HIT = 0.25
_EARLY = 0.002  # the cost of each place by which an instruction moves up
_IMBALANCE = 0.05


class Placed(NamedTuple):
    index: int  # type: ignore[assignment]
    instruction: Instruction
    wait: int


class _Choice(NamedTuple):
    instruction: Instruction
    sources: tuple[tuple[int, int, int], ...]  # collector entry, value, and the read's bit in a mask of hits
    outcomes: tuple[tuple[int, float], ...]  # by that mask: the demand on the ports, and a cost


class _Path(NamedTuple):
    cost: float
    done: int
    ready: dict[int, int]  # the nodes that may come next, each with its earliest cycle
    clock: int  # the cycle of the last issue
    gap: int  # cycles until the next issue
    pipe: tuple[str, ...]  # the pipe that the last instruction holds for a second cycle
    ports: int
    kept: tuple[int, ...]  # the value in each entry of the reuse cache; a tuple, since paths share and compare it
    recent: tuple[tuple[int, int], ...]  # nodes and their cycles
    history: tuple[object, ...]  # the history before, then a node and its instruction


def reordered(usage: Usage, nodes: Sequence[Node], attempt: int) -> list[Placed]:
    return _Search(usage, nodes, _STALLS[attempt % len(_STALLS)]).run()


class _Search:
    def __init__(self, usage: Usage, nodes: Sequence[Node], stall_cost: float) -> None:
        self.nodes, self.stall_cost, kernel = nodes, stall_cost, usage.kernel
        self.ports = ports_of(machine_of(kernel.arch))
        self.places = [node.index - nodes[0].index for node in nodes]
        self.needs = [sum(1 << before for before in node.after) for node in nodes]
        self.followers: list[list[int]] = [[] for _ in nodes]
        for number, node in enumerate(nodes):
            for before in node.after:
                self.followers[before].append(number)
        self.due = self._due()
        self.choices = list(_choices(usage, nodes, self.ports))
        operations = [operation_of(kernel.instructions[node.index], kernel.arch) for node in nodes]
        self.gaps = [
            1 if node.movable else max(each.control.stall, 1) for node, each in zip(nodes, operations, strict=True)
        ]
        self.pipes = [
            each.cost.pipes if len(each.cost.pipes) == 1 and not each.scoreboarded else () for each in operations
        ]
        self.nothing = (-1,) * (SLOTS * self.ports.banks)

    def run(self) -> list[Placed]:
        ready = {number: 0 for number, needs in enumerate(self.needs) if not needs}
        beam = [_Path(0, 0, ready, 0, 1, (), 0, self.nothing, (), ())]
        for place in range(self.places[-1] + 1):
            beam = [self._after_waits(path, place) for path in beam]
            moves = [move for number, path in enumerate(beam) for move in self._moves(path, number, place)]
            found: dict[tuple[int, tuple[int, ...]], _Path] = {}
            for cost, number, node, choice, gap, ports in nsmallest(2 * _WIDTH, moves):
                path = self._extended(beam[number], cost, node, self.choices[node][choice], gap, ports)
                found.setdefault((path.done, path.kept), path)
                if len(found) == _WIDTH:
                    break
            beam = list(found.values())
        return self._placed(beam[0].history)

    def _due(self) -> list[int]:
        """Return, for each position in the region, a mask of the nodes whose deadline has come by then."""
        last = self.places[-1]
        deadlines = [
            min(place + (_REACH if node.movable else _FIXED_LAG), last)
            for place, node in zip(self.places, self.nodes, strict=True)
        ]
        for number in reversed(range(len(self.nodes))):
            for before, cycles in self.nodes[number].after.items():
                deadlines[before] = min(
                    deadlines[before], max(deadlines[number] - cycles, self.places[before]), deadlines[number]
                )
        due = [0] * (last + 1)
        for number, deadline in enumerate(deadlines):
            due[deadline] |= 1 << number
        for place in range(last):
            due[place + 1] |= due[place]
        return due

    def _after_waits(self, path: _Path, place: int) -> _Path:
        """Place the waits that are due. A wait comes no sooner than it did, unless no other node is ready."""
        for number in path.ready:
            if self.nodes[number].wait and (self.places[number] <= place or len(path.ready) == 1):
                done = path.done | 1 << number
                ready = self._ready(path.ready, number, done, path.recent)
                return self._after_waits(
                    path._replace(done=done, ready=ready, history=(path.history, number, None)), place
                )
        return path

    def _candidates(self, path: _Path, place: int) -> list[int]:
        nodes, places = self.nodes, self.places
        ready = [number for number in path.ready if not nodes[number].wait]
        soon = path.clock + path.gap
        if fixed := [n for n in ready if not nodes[n].movable and places[n] <= place and path.ready[n] <= soon]:
            return fixed
        overdue = self.due[place] & ~path.done
        if overdue and (urgent := [n for n in ready if overdue >> n & 1 and path.ready[n] <= soon]):
            return urgent
        return [n for n in ready if places[n] <= place + _REACH * nodes[n].movable] or [min(ready)]

    def _moves(self, path: _Path, number: int, place: int) -> Iterator[tuple[float, int, int, int, int, int]]:
        step, clock = self.ports.step, path.clock
        for node in self._candidates(path, place):
            least = 2 if path.pipe and self.pipes[node] == path.pipe else 1
            gap = max(path.gap, least, path.ready[node] - clock)
            kept = path.kept if gap == least else self.nothing
            cost = path.cost + self.stall_cost * (gap - path.gap) + _EARLY * max(self.places[node] - place, 0)
            for position, (_, sources, outcomes) in enumerate(self.choices[node]):
                hits = 0
                for entry, value, bit in sources:
                    if kept[entry] == value:
                        hits |= bit
                demand, extra = outcomes[hits]
                wait, ports = step(path.ports, gap, demand)
                yield cost + wait + extra, number, node, position, gap, ports

    def _extended(self, path: _Path, cost: float, node: int, choice: _Choice, gap: int, ports: int) -> _Path:
        kept = list(path.kept if gap <= 2 else self.nothing)
        for entry, value, _ in choice.sources:
            kept[entry] = value
        clock, done = path.clock + gap, path.done | 1 << node
        recent = ((node, clock), *path.recent[: _RECENT - 1])
        ready = self._ready(path.ready, node, done, recent)
        history = (path.history, node, choice.instruction)
        return _Path(cost, done, ready, clock, self.gaps[node], self.pipes[node], ports, tuple(kept), recent, history)

    def _ready(self, before: dict[int, int], node: int, done: int, recent: Sequence[tuple[int, int]]) -> dict[int, int]:
        ready = dict(before)
        del ready[node]
        for follower in self.followers[node]:
            if not self.needs[follower] & ~done:
                after = self.nodes[follower].after
                ready[follower] = max((clock + after[each] for each, clock in recent if each in after), default=0)
        return ready

    def _placed(self, history: tuple[object, ...]) -> list[Placed]:
        placed: list[Placed] = []
        while history:
            history, number, instruction = history  # type: ignore[assignment]
            assert isinstance(number, int)
            if isinstance(instruction, Instruction):
                placed.append(Placed(self.nodes[number].index, instruction, 0))
            else:
                placed[-1] = placed[-1]._replace(wait=placed[-1].wait | self.nodes[number].wait)
        return placed[::-1]


def _choices(usage: Usage, nodes: Sequence[Node], ports: Ports) -> Iterator[list[_Choice]]:
    """Yield each node's possible operand orders. A value is a register between two writes, as read under one guard."""
    arch, versions = usage.kernel.arch, dict[int, int]()
    values: dict[tuple[int, int, int], int] = {}
    for node in nodes:
        choices = []
        for instruction in () if node.wait else spellings(usage.kernel.instructions[node.index], arch):
            reads = operation_of(instruction, arch).reads
            keys = [(read.register, versions.get(read.register, -1), usage.guards[node.index]) for read in reads]
            numbers = [values.setdefault(key, len(values)) for key in keys]
            sources = tuple((ports.entry(read), numbers[n], 1 << n) for n, read in enumerate(reads))
            outcomes = tuple(
                (ports.demand(reads, hits), _pressure(reads, hits, ports.banks)) for hits in range(1 << len(reads))
            )
            choices.append(_Choice(instruction, sources, outcomes))
        if not node.wait:
            versions.update(dict.fromkeys(bit_numbers(general_registers(usage.writes[node.index])), node.index))
        yield choices


def _pressure(reads: Sequence[Read], hits: int, banks: int) -> float:
    """Return a cost that rewards reuse and penalises reads from one bank, which leave less room for later reads."""
    missing = {read.register for number, read in enumerate(reads) if not hits >> number & 1}
    in_banks = [register % banks for register in missing]
    return _IMBALANCE * (max(map(in_banks.count, in_banks), default=1) - 1) - _HIT * hits.bit_count()
