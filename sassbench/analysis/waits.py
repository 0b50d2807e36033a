"""Find the missing and the early scoreboard waits of a kernel, and say how to mend each."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress

from sassbench.analysis.latency import FILE_BITS, lowest_register
from sassbench.analysis.scoreboards import (
    COMMITS,
    GROUP_SCOREBOARD,
    WARPGROUP,
    Pending,
    State,
    conflicts,
    depbars_of,
    follow_scoreboards,
    left_unfinished,
)
from sassbench.analysis.usage import SCOREBOARD_DELAY, Usage, following
from sassbench.sass.batches import with_opcode
from sassbench.sass.control import Control
from sassbench.sass.instruction import WORD_BYTES

Finding = tuple[int, str]  # an instruction's index, and what is wrong with it

_SEARCH_LIMIT = 2000  # instructions to search for the one that a missing wait should have waited for


class _FoundEnough(Exception):
    pass


def named(usage: Usage, index: int) -> str:
    instruction = usage.kernel.instructions[index]
    place = f"on line {instruction.line}" if instruction.line else f"at {index * WORD_BYTES:#x}"
    return f"{instruction.opcode} {place}"


def early_waits(usage: Usage, controls: list[Control]) -> Iterator[Finding]:
    for index in [
        index for index, control in enumerate(controls) if control.stall < SCOREBOARD_DELAY and not control.drains
    ]:
        write, read = controls[index].write, controls[index].read
        for after in following(usage, index) if write is not None or read is not None else ():
            overwrites = usage.writes[after] & (usage.reads[index] | usage.writes[index])
            for scoreboard, endangered in (write, usage.reads[after]), (read, 0):
                if scoreboard in controls[after].waits and (usage.writes[index] & endangered or overwrites):
                    fix = f"that instruction needs a stall of {SCOREBOARD_DELAY}"
                    yield after, f"waits for scoreboard {scoreboard} before {named(usage, index)} has taken it: {fix}"


def uncounted_commits(usage: Usage, controls: list[Control]) -> Iterator[Finding]:
    """Yield the commits that no DEPBAR counts. Copies write no register, so only a commit shows that they are done."""
    counted = {depbar.scoreboard for depbar in depbars_of(usage).values()} - {GROUP_SCOREBOARD}
    for index in with_opcode(usage.kernel.instructions, *COMMITS):
        side = COMMITS[usage.kernel.instructions[index].opcode]
        scoreboard = getattr(controls[index], side)
        if counted and scoreboard not in counted and not controls[index].drains:
            yield index, f"no DEPBAR waits for these copies: give it the {side} scoreboard {min(counted)}"


def missing_waits(usage: Usage, controls: list[Control], most: int) -> Iterator[Finding]:
    found: dict[int, tuple[Pending, int]] = {}

    def note(index: int, state: State) -> int:
        for conflict in conflicts(usage, index, state, trust_order=True):
            found.setdefault(index, conflict)
        if len(found) >= most:
            raise _FoundEnough
        return 0

    with suppress(_FoundEnough):
        follow_scoreboards(usage, controls, note)
    for index, (pending, registers) in sorted(found.items()):
        named_registers = registers & ~FILE_BITS["ORDER"] or registers
        bit = named_registers & -named_registers
        other = _last_user(usage, index, bit, pending.written)
        culprit = "an earlier instruction" if other is None else named(usage, other)
        fix = _fix(pending, None if other is None else controls[other])
        if bit & (usage.reads[index] | usage.writes[index]):
            verb = "reads" if pending.written and usage.reads[index] & bit else "writes"
            done = "written" if pending.written else "read"
            yield index, f"{verb} {lowest_register(bit)} before {culprit} has {done} it: {fix}"
        else:
            yield index, f"may run before {culprit} has finished: {fix}"


def _fix(pending: Pending, holder: Control | None) -> str:
    if pending.queue == WARPGROUP:
        return "wait for it with WARPGROUP.DEPBAR" + ("" if pending.cover else ", after a product that has gsb0")
    if not pending.cover:
        return f"give that instruction a {'write' if pending.written else 'read'} scoreboard and wait for it"
    own = holder and (holder.write if pending.written else holder.read)
    choices = Control(wait=pending.cover).waits
    return f"wait for scoreboard {own if own in choices else choices[0]}"


def _last_user(usage: Usage, index: int, bit: int, written: bool) -> int | None:
    """Return the nearest earlier scoreboarded instruction, along the control flow, that writes or reads a register."""
    blocks = usage.flow.blocks
    queue, seen = deque([index]), set[int]()
    while queue and len(seen) < _SEARCH_LIMIT:
        later = queue.popleft()
        block = usage.flow.block_at(later)
        earlier = [blocks[other].end - 1 for other in block.predecessors] if later == block.start else [later - 1]
        for candidate in set(earlier) - seen:
            if usage.profiles[candidate].scoreboarded and left_unfinished(usage, candidate)[written] & bit:
                return candidate
            seen.add(candidate)
            queue.append(candidate)
    return None
