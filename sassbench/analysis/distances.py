"""Check the dependences that only stall counts protect, by finding instructions that issue too close together."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from sassbench.analysis.latency import (
    PREDICATE_BITS,
    READ_AFTER_WRITE,
    WRITE_AFTER_READ,
    Dependence,
    Profile,
    dependences,
    longest_distance,
)
from sassbench.analysis.usage import SCOREBOARD_DELAY, Usage, following, indices_with
from sassbench.sass.control import Control
from sassbench.sass.instruction import Instruction

_UNSEEN = "unseen code"
GAP = "gap"  # the kind of a dependence that involves no register
ARITHMETIC_UNITS = ("alu", "fma", "wide", "fp16", "fp16_f32", "fp16_alu", "fp16_mma", "fp64", "vote", "r2p", "pair")
_NO_GAP_UNITS = frozenset(
    {*ARITHMETIC_UNITS, "uniform", "umov", "uldc", "voteu", "r2ur", "mma", "mma2", "imma", "dmma"}
)


class Pair(NamedTuple):
    path: tuple[int, ...]  # from the first instruction to the second, both included
    cycles: int  # the stalls between their issues
    dependence: Dependence


def short_pairs(usage: Usage, stalls: Sequence[int], *, across_calls: bool = False) -> Iterator[Pair]:
    """Yield the dependent pairs that issue too close together, ordered by their first instruction.

    The caller may raise stall counts while it iterates. With `across_calls`, every result must be ready before a call,
    a return or a jump to an unknown target.
    """
    profiles, reads, writes, jumps = usage.profiles, usage.reads, usage.writes, usage.jumps
    horizons = {each: [longest_distance(each, None, flag) for flag in (False, True)] for each in set(profiles)}
    for first, profile, read, written in zip(count(), profiles, reads, writes):
        with_predicates = written & PREDICATE_BITS != 0
        horizon = horizons[profile][with_predicates]
        # Fast path: a straight-line scan, which records no paths, shows nearly every instruction to be safe.
        index, cycles = first, stalls[first]
        while cycles < horizon:
            if index in jumps:
                break
            index += 1
            shared = reads[index] & written or writes[index] & written or writes[index] & read
            if shared and cycles < longest_distance(profile, profiles[index], with_predicates):
                break
            cycles += stalls[index]
        else:
            continue
        for pair in pairs_from(usage, stalls, first, horizon):
            if pair.cycles < pair.dependence.cycles and (across_calls or pair.dependence.second_name != _UNSEEN):
                yield pair


def short_gaps(usage: Usage, stalls: Sequence[int]) -> Iterator[Pair]:
    """Find the instructions that follow a barrier, or its like, too soon. The caller may raise stalls as it goes."""
    for first in indices_with(usage, lambda profile: profile.gaps and profile.enforces_stalls):
        profile = usage.profiles[first]
        gaps, paths = dict(profile.gaps), list[tuple[int, ...]]([(first,)])
        while paths:
            path = paths.pop()
            for index in following(usage, path[-1]):
                cycles = sum(map(stalls.__getitem__, path))
                opcode, unit = usage.kernel.instructions[index].opcode, usage.profiles[index].unit
                other = 0 if unit in _NO_GAP_UNITS or opcode == "NOP" else gaps.get("other", 0)
                if cycles < (needed := gaps.get(opcode, gaps.get(unit, other))):
                    yield Pair((*path, index), cycles, Dependence(needed, GAP, 0, profile.unit, unit))
                if cycles + stalls[index] < max(gaps.values()) and gaps.get(opcode) != 0:
                    paths.append((*path, index))


def pairs_from(usage: Usage, stalls: Sequence[int], first: int, horizon: int) -> Iterator[Pair]:
    """Yield each dependence on `first` of an instruction that can issue less than `horizon` cycles after it."""
    instructions, profiles, guards = usage.kernel.instructions, usage.profiles, usage.guards
    read, covering = usage.reads[first], _covering_wait(instructions[first], profiles[first])
    # Drop a path if an earlier one reached the same state as quickly. This bounds the work among many branches.
    quickest: dict[tuple[int, int, int], int] = {}
    stack: list[tuple[tuple[int, ...], int, int]] = [((first,), usage.writes[first], guards[first])]
    while stack:
        path, live, guard = stack.pop()
        guard = 0 if usage.writes[path[-1]] & abs(guard) else guard
        for index in following(usage, path[-1]):
            cycles = sum(map(stalls.__getitem__, path))
            if cycles >= quickest.get((index, live, guard), horizon):
                continue
            quickest[index, live, guard] = cycles
            if covering and cycles >= SCOREBOARD_DELAY and covering & (instructions[index].control or Control()).wait:
                continue
            if live & profiles[index].awaits and index in usage.jumps:
                yield Pair((*path, index), cycles, Dependence(horizon, READ_AFTER_WRITE, live, "", _UNSEEN))
            written = usage.writes[index]
            exclusive = guard and guards[index] == -guard
            if not exclusive and (live & (usage.reads[index] | written) or read & written):
                for found in dependences(instructions[first], instructions[index], profiles[first], profiles[index]):
                    if found.kind == WRITE_AFTER_READ or found.registers & live:
                        yield Pair((*path, index), sum(map(stalls.__getitem__, path)), found)
            stack.append(((*path, index), live & ~written if guards[index] in (0, guard) else live, guard))


def _covering_wait(instruction: Instruction, profile: Profile) -> int:
    """Return the wait mask that guarantees that this fixed-latency instruction has finished, or 0 if none does."""
    scoreboard = instruction.control.write if instruction.control else None
    if scoreboard is None or profile.unit not in profile.arch.facts("latency")["also_scoreboarded"]["units"]:
        return 0
    return 1 << scoreboard
