"""Check the dependences that scoreboards protect, by following unfinished reads and writes along the control flow."""

import heapq
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from sassbench.analysis.latency import FILE_BITS, PREDICATE_BITS, Profile
from sassbench.analysis.usage import SCOREBOARD_DELAY, Usage
from sassbench.sass.batches import controls_of, with_opcode
from sassbench.sass.control import SCOREBOARDS, Control
from sassbench.sass.instruction import Instruction

LATE_WRITES = ~FILE_BITS["B"]  # the unit that reads a convergence barrier also writes it, in order
WARPGROUP = "warpgroup"  # the unit and the queue of HGMMA and its siblings
# `gsb0` on such an instruction acts as one more write scoreboard, for which only WARPGROUP.DEPBAR can wait.
GROUP_SCOREBOARD = SCOREBOARDS
_ALL_SCOREBOARDS = SCOREBOARDS + 1
# Each closes a group of copies with one of its scoreboards, which DEPBAR then counts.
COMMITS = {"LDGDEPBAR": "write", "UTMACMDFLUSH": "read"}


class Pending(NamedTuple):
    """A group of reads, or of writes, that may not have happened yet and that the same waits would complete."""

    written: bool
    queue: str
    guard: int
    cover: int  # the scoreboards, as a wait mask, any one of which settles it
    behind: tuple[int, ...]  # for each scoreboard that DEPBAR counts, how many later instructions hold it too


State = dict[Pending, int]  # the registers of each pending group
# Called before an instruction that touches pending registers; it returns the scoreboards to wait for there.
Resolver = Callable[[int, State], int]


class _Own(NamedTuple):
    """What a scoreboarded instruction leaves pending, apart from the registers."""

    reading: Pending
    writing: Pending
    early: int  # the results that are known once it has read, as an atomic's predicate is
    vouches: int  # the scoreboards that also settle the earlier reads of its queue


# A scoreboarded instruction, and the registers that it reads late and writes late.
_Issue = tuple[_Own, int, int]


class Depbar(NamedTuple):
    scoreboard: int
    allowed: int
    wait: int


def follow_scoreboards(
    usage: Usage, controls: Sequence[Control], resolve: Resolver, also: frozenset[int] = frozenset()
) -> None:
    """Call `resolve` wherever an instruction meets a pending register, and at the instructions in `also`."""
    blocks = usage.flow.blocks
    depbars = depbars_of(usage)
    counted = [[d.allowed for d in depbars.values() if d.scoreboard == n] for n in range(_ALL_SCOREBOARDS)]
    limits = tuple(max(allowed, default=0) for allowed in counted)
    entering: list[State] = [{} for _ in blocks]
    queue = list(range(len(blocks)))
    queued = set(queue)
    while queue:
        number = heapq.heappop(queue)
        queued.remove(number)
        block = blocks[number]
        span = range(block.start, block.end)
        state = _through(usage, controls, span, dict(entering[number]), resolve, also, depbars, limits)
        for successor in block.successors:
            if _merge(entering[successor], state) and successor not in queued:
                queued.add(successor)
                heapq.heappush(queue, successor)


def depbars_of(usage: Usage) -> dict[int, Depbar]:
    """Return the waits of the DEPBAR and WARPGROUP.DEPBAR instructions, keyed by instruction index."""
    instructions = usage.kernel.instructions
    candidates = with_opcode(instructions, "DEPBAR", "WARPGROUP")
    return {index: _depbar(instructions[index]) for index in candidates if instructions[index].operands}


def left_unfinished(usage: Usage, index: int) -> tuple[int, int]:
    """Return what a scoreboarded instruction has yet to read, and to write, once it has issued."""
    profile = usage.profiles[index]
    read, written = usage.reads[index] & profile.late_reads, usage.writes[index] & LATE_WRITES
    if "write" in profile.lacks:
        return read | profile.posts, written
    return read, written | profile.posts


def unfinished(usage: Usage) -> list[tuple[int, int]]:
    """Return the registers with a pending write, and those with any pending access, after each instruction's waits."""
    found = [(0, 0)] * len(usage.profiles)

    def note(index: int, state: State) -> int:
        found[index] = _summary(state)[:2]
        return 0

    follow_scoreboards(usage, controls_of(usage.kernel.instructions), note, frozenset(range(len(found))))
    return found


def conflicts(usage: Usage, index: int, state: State, trust_order: bool) -> list[tuple[Pending, int]]:
    """Return the pending accesses that clash with this instruction. A write cannot overtake within its own queue."""
    profile, read, written, guard = usage.profiles[index], usage.reads[index], usage.writes[index], usage.guards[index]
    found = []
    for pending, registers in state.items():
        queue = profile.queues.writes if pending.written else profile.queues.reads
        trusted = trust_order or queue == WARPGROUP
        in_order = queue and queue == pending.queue and (trusted or not pending.cover)
        forwarded = in_order and trusted and profile.queues.forwards
        clash = registers & ((read if pending.written and not forwarded else 0) | (0 if in_order else written))
        if pending.queue != WARPGROUP:  # such products stay in flight across barriers and calls
            clash |= registers & profile.awaits
        if guard and pending.guard == -guard:
            clash &= abs(guard)
        if clash:
            found.append((pending, clash))
    return found


def _through(
    usage: Usage,
    controls: Sequence[Control],
    span: range,
    state: State,
    resolve: Resolver,
    also: frozenset[int],
    depbars: dict[int, Depbar],
    limits: tuple[int, ...],
) -> State:
    """Return the state after a basic block. Most instructions need only its summary, so `issued` is added lazily."""
    unwritten, busy, covers, guards = _summary(state)
    counted = sum(1 << n for n, limit in enumerate(limits) if limit)
    issued: list[_Issue] = []
    lists = (each[span.start : span.stop] for each in (usage.profiles, usage.reads, usage.writes, controls))
    for index, profile, read, written, control in zip(span, *lists, strict=True):
        if control.wait & covers:
            state = _caught_up(state, issued, control.wait)
            if (
                index > span.start
                and controls[index - 1].stall < SCOREBOARD_DELAY
                and _is_just_issued(usage, index - 1)
            ):
                _add(state, _issue(usage, index - 1, controls[index - 1]))
            unwritten, busy, covers, guards = _summary(state)
        if read & unwritten or (written | profile.awaits) & busy or index in also:
            state = _caught_up(state, issued)
            state = _after_wait(state, resolve(index, state))
            # Report each fault once, not again at every later use.
            for pending, clash in conflicts(usage, index, state, trust_order=True):
                state[pending] &= ~clash
            unwritten, busy, covers, guards = _summary(state)
        if (profile.clears or profile.queues.at_issue) and _ends_something(profile, busy, usage.guards[index]):
            state = _after_barrier(_caught_up(state, issued), profile)
        if profile.scoreboarded and (control.stall or not control.drains or profile.unit == WARPGROUP):
            issue = (reading, writing, _, _), late, late_written = _issue(usage, index, control)
            if reading.cover & counted:
                later = partial(_further_behind, later=(reading, writing), limits=limits)
                state = _regrouped(_caught_up(state, issued), later)
            issued.append(issue)
            covers |= reading.cover
            unwritten |= written
            busy |= late_written | late
            guards |= abs(reading.guard)
        elif index in depbars:
            state = _after_depbar(_caught_up(state, issued), depbars[index])
        if written & guards:
            state = _regrouped(_caught_up(state, issued), partial(_without_guard, overwritten=written))
            guards &= ~written
    return _caught_up(state, issued)


def _ends_something(profile: Profile, busy: int, guard: int) -> bool:
    """A guarded instruction may not run, so it ends only an order in which it takes the earlier one's place."""
    return bool(profile.clears & busy & profile.posts if guard else profile.clears & busy or profile.queues.at_issue)


def _is_just_issued(usage: Usage, index: int) -> bool:
    """Return whether this instruction's stall is too short for a wait on the next one to see its scoreboards."""
    control, profile = usage.kernel.instructions[index].control, usage.profiles[index]
    if not profile.scoreboarded or control is None:
        return False
    return control.stall < SCOREBOARD_DELAY and not control.drains and (profile.enforces_stalls or not control.yields)


def _issue(usage: Usage, index: int, control: Control) -> _Issue:
    profile, write = usage.profiles[index], control.write
    if profile.unit == WARPGROUP and usage.kernel.instructions[index].operands[-1].kind == "name":
        write = GROUP_SCOREBOARD
    read, written = left_unfinished(usage, index)
    return _own_pendings(profile, usage.guards[index], control.read, write), read, written


def _caught_up(state: State, issued: list[_Issue], wait: int = 0) -> State:
    """Return the state after the `issued` instructions and then `wait`, and empty `issued`.

    A later instruction of the same queue finishes later, so its scoreboards cover the earlier ones too.
    """
    if not issued:
        return _after_wait(state, wait) if wait else state
    of_reads: dict[str, int] = {}
    of_writes: dict[str, int] = {}
    unsettled = []
    while issued:
        issue = (reading, writing, _, vouches), _, written = issued.pop()
        for_read, for_write = of_reads.get(reading.queue, 0), of_writes.get(writing.queue, 0)
        if not (reading.cover | for_read) & wait or (written and not (writing.cover | for_write) & wait):
            unsettled.append((issue, for_read, for_write))
        if reading.queue:
            of_reads[reading.queue] = for_read | vouches
        if writing.queue:
            of_writes[writing.queue] = for_write | writing.cover
    state = _regrouped(
        _after_wait(state, wait), lambda p: _covered(p, (of_writes if p.written else of_reads).get(p.queue, 0))
    )
    for each in reversed(unsettled):
        _add(state, *each)
    return _after_wait(state, wait) if wait else state


def _add(state: State, issue: _Issue, for_read: int = 0, for_write: int = 0) -> None:
    """Add an instruction's pending accesses to `state`, also covered by the scoreboards `for_read` and `for_write`."""
    (reading, writing, early, _), read, written = issue
    if read:
        pending = _covered(reading, for_read)
        state[pending] = state.get(pending, 0) | read
    if late := written & ~early:
        pending = _covered(writing, for_write)
        state[pending] = state.get(pending, 0) | late
    if written & early:
        pending = _covered(writing, for_write | reading.cover)
        state[pending] = state.get(pending, 0) | written & early


def _summary(state: State) -> tuple[int, int, int, int]:
    unwritten = busy = covers = guards = 0
    for (written, _, guard, cover, _), registers in state.items():
        if written:
            unwritten |= registers
        busy |= registers
        covers |= cover
        guards |= abs(guard)
    return unwritten, busy, covers, guards


def _merge(state: State, other: State) -> bool:
    """Add `other` to `state`, and say whether that changed it."""
    changed = False
    for pending, registers in other.items():
        known = state.get(pending, 0)
        if registers & ~known:
            state[pending] = known | registers
            changed = True
    return changed


def _regrouped(state: State, change: Callable[[Pending], Pending]) -> State:
    result: State = {}
    for pending, registers in state.items():
        changed = change(pending)
        result[changed] = result.get(changed, 0) | registers
    return result


def _after_wait(state: State, wait: int) -> State:
    return {pending: registers for pending, registers in state.items() if registers and not pending.cover & wait}


@lru_cache(maxsize=1 << 16)
def _covered(pending: Pending, scoreboards: int) -> Pending:
    return pending._replace(cover=pending.cover | scoreboards)


@lru_cache(maxsize=1 << 16)
def _further_behind(pending: Pending, later: tuple[Pending, Pending], limits: tuple[int, ...]) -> Pending:
    """Count one more later instruction that holds the same scoreboards, if that one cannot finish sooner."""
    reading, writing = later
    held = 0
    if pending.queue and not pending.written and pending.queue == reading.queue:
        held = reading.cover
    elif pending.queue and pending.written and pending.queue == writing.queue:
        held = writing.cover
    behind = (min(count + ((pending.cover & held) >> n & 1), limits[n]) for n, count in enumerate(pending.behind))
    return pending._replace(behind=tuple(behind))


def _without_guard(pending: Pending, overwritten: int) -> Pending:
    return pending._replace(guard=0) if abs(pending.guard) & overwritten else pending


@lru_cache(maxsize=1 << 12)
def _own_pendings(profile: Profile, guard: int, read: int | None, write: int | None) -> _Own:
    queues, behind, either = profile.queues, (0,) * _ALL_SCOREBOARDS, _as_mask(read) | _as_mask(write)
    return _Own(
        Pending(False, queues.reads, guard, either, behind),
        Pending(True, queues.writes, guard, _as_mask(write), behind),
        PREDICATE_BITS * queues.early_predicates,
        0 if queues.overtakes else either,
    )


def _after_barrier(state: State, profile: Profile) -> State:
    drained = profile.queues.at_issue and profile.queues.reads
    return {
        pending: registers & ~profile.clears
        for pending, registers in state.items()
        if pending.written or pending.queue != drained or not drained
    }


def _after_depbar(state: State, depbar: Depbar) -> State:
    scoreboard, allowed, wait = depbar
    return {
        pending: registers
        for pending, registers in _after_wait(state, wait).items()
        if not (pending.cover >> scoreboard & 1 and pending.behind[scoreboard] >= allowed)
    }


def _depbar(instruction: Instruction) -> Depbar:
    """Parse a DEPBAR. `DEPBAR.LE SB0, 0x2, {3,1}` waits until scoreboard 0 is at most 2, and 3 and 1 are zero."""
    scoreboard, allowed, wait = GROUP_SCOREBOARD if instruction.opcode == "WARPGROUP" else _ALL_SCOREBOARDS, 0, 0
    for operand in instruction.operands:
        if operand.register:
            scoreboard = operand.register.number
        elif operand.kind == "number":
            allowed = int(operand.numbers[0])
        elif operand.pattern.startswith("{"):
            wait = sum(1 << int(digit) for digit in set(operand.pattern) if digit.isdigit())
    return Depbar(scoreboard, allowed, wait)


def _as_mask(scoreboard: int | None) -> int:
    return 0 if scoreboard is None else 1 << scoreboard
