"""Find the places where a kernel's control codes do not keep its results right."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from sassbench.analysis.distances import short_pairs
from sassbench.analysis.flow import reachable
from sassbench.analysis.latency import (
    FILE_BITS,
    READ_AFTER_WRITE,
    WRITE_AFTER_READ,
    lowest_register,
    profile_of,
    register_bits,
)
from sassbench.analysis.reuse import stale_reads
from sassbench.analysis.schedule import schedule
from sassbench.analysis.scoreboards import Pending, State, conflicts, follow_scoreboards
from sassbench.analysis.usage import SCOREBOARD_DELAY, Usage, following, usage_of
from sassbench.sass.batches import controls_of
from sassbench.sass.control import Control
from sassbench.sass.instruction import WORD_BYTES
from sassbench.sass.kernel import Kernel
from sassbench.sass.syntax import format_instruction

MAX_HAZARDS = 1000  # of each kind in one kernel
_SEARCH_LIMIT = 2000  # instructions that are searched for the other party to a missing wait

_Finding = tuple[int, str]


class _FoundEnough(Exception):
    pass


class Hazard(NamedTuple):
    """`kind` is stall, scoreboard, reuse, registers or exit. `line` is 0 for an instruction from a cubin."""

    kind: str
    index: int  # type: ignore[assignment]
    message: str
    kernel: str
    file: str
    line: int

    def __str__(self) -> str:
        place = str(self.line) if self.line else f"{self.kernel}+{self.index * WORD_BYTES:#x}"
        return (
            f"{self.file}:{place}: {self.message}"
            if self.file
            else f"{'line ' * bool(self.line)}{place}: {self.message}"
        )


def find_hazards(kernel: Kernel, most: int = MAX_HAZARDS) -> list[Hazard]:
    """In program order, and no more than `most` of each kind. Lines with no control prefix are scheduled first."""
    kernel = schedule(kernel)
    if not kernel.instructions:
        return [Hazard("exit", 0, "the kernel has no instructions: it needs an EXIT", kernel.name, kernel.file, 0)]
    usage = usage_of(kernel)
    controls = controls_of(kernel.instructions)
    findings = {
        "stall": _short_stalls(usage, controls),
        "scoreboard": chain(_early_waits(usage, controls), _missing_waits(usage, controls, most)),
        "reuse": _stale_reuse(usage),
        "registers": _undeclared_registers(usage),
        "exit": _missing_exits(usage),
    }
    hazards: dict[tuple[int, str], Hazard] = {}
    for kind, found in findings.items():
        messages: dict[int, str] = {}
        for index, message in found:
            messages.setdefault(index, message)
            if len(messages) == most:
                break
        for index, message in messages.items():
            instruction = kernel.instructions[index]
            text = f"{format_instruction(instruction, with_control=False).rstrip(' ;')}: {message}"
            file = instruction.file or kernel.file
            hazards[index, kind] = Hazard(kind, index, text, kernel.name, file, instruction.line)
    return [hazards[key] for key in sorted(hazards)]


def unchecked(kernel: Kernel) -> list[str]:
    """The opcode of each instruction whose operands `find_hazards` cannot follow."""
    return [each.opcode for each in kernel.instructions if not profile_of(each, kernel.arch).understood]


def _named(usage: Usage, index: int) -> str:
    instruction = usage.kernel.instructions[index]
    place = f"on line {instruction.line}" if instruction.line else f"at {index * WORD_BYTES:#x}"
    return f"{instruction.opcode} {place}"


def _short_stalls(usage: Usage, controls: list[Control]) -> Iterator[_Finding]:
    stalls = [control.stall or profile.minimum_stall for control, profile in zip(controls, usage.profiles, strict=True)]
    for path, cycles, dependence in short_pairs(usage, stalls):
        verb = "reads" if dependence.kind == READ_AFTER_WRITE else "writes"
        earlier = "reads" if dependence.kind == WRITE_AFTER_READ else "writes"
        yield (
            path[-1],
            (
                f"{verb} {lowest_register(dependence.registers)} {cycles} cycle{'s' * (cycles > 1)} after "
                f"{_named(usage, path[0])} {earlier} it, and needs {dependence.cycles}: "
                f"stall {dependence.cycles - cycles} more between them"
            ),
        )


def _early_waits(usage: Usage, controls: list[Control]) -> Iterator[_Finding]:
    for index in [index for index, control in enumerate(controls) if control.stall < SCOREBOARD_DELAY]:
        write, read = controls[index].write, controls[index].read
        if write is not None or read is not None:
            for after in following(usage, index):
                for scoreboard, endangered in (write, usage.reads[after]), (read, 0):
                    at_risk = usage.writes[index] & endangered or usage.writes[after] & (
                        usage.reads[index] | usage.writes[index]
                    )
                    if scoreboard in controls[after].waits and at_risk:
                        yield (
                            after,
                            (
                                f"waits for scoreboard {scoreboard} before {_named(usage, index)} has taken it: "
                                f"that instruction needs a stall of {SCOREBOARD_DELAY}"
                            ),
                        )


def _missing_waits(usage: Usage, controls: list[Control], most: int) -> Iterator[_Finding]:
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
        bit = registers & -registers
        verb = "reads" if pending.written and usage.reads[index] & bit else "writes"
        side, done = ("write", "written") if pending.written else ("read", "read")
        other = _last_user(usage, index, bit, pending.written)
        fix = f"give that instruction a {side} scoreboard and wait for it"
        if pending.cover:
            own = None if other is None else controls[other].write if pending.written else controls[other].read
            choices = Control(wait=pending.cover).waits
            fix = f"wait for scoreboard {own if own in choices else choices[0]}"
        culprit = "an earlier instruction" if other is None else _named(usage, other)
        yield index, f"{verb} {lowest_register(bit)} before {culprit} has {done} it: {fix}"


def _last_user(usage: Usage, index: int, bit: int, written: bool) -> int | None:
    """The nearest scoreboarded instruction, against the flow, that writes or reads this register."""
    uses, blocks = usage.writes if written else usage.reads, usage.flow.blocks
    queue, seen = deque([index]), set[int]()
    while queue and len(seen) < _SEARCH_LIMIT:
        later = queue.popleft()
        block = usage.flow.block_at(later)
        earlier = [blocks[other].end - 1 for other in block.predecessors] if later == block.start else [later - 1]
        for candidate in set(earlier) - seen:
            if uses[candidate] & bit and usage.profiles[candidate].scoreboarded:
                return candidate
            seen.add(candidate)
            queue.append(candidate)
    return None


def _stale_reuse(usage: Usage) -> Iterator[_Finding]:
    for flagged, writer, reader, register in stale_reads(usage):
        yield (
            reader,
            (
                f"can get the old {register} from the reuse cache, though {_named(usage, writer)} has written it: "
                f"remove that register's .reuse from {_named(usage, flagged)}"
            ),
        )


def _undeclared_registers(usage: Usage) -> Iterator[_Finding]:
    declared = usage.kernel.registers
    if declared is None or not usage.kernel.is_entry:
        return
    beyond = FILE_BITS["R"] & ~register_bits("R", 0, declared)
    for index, (read, written) in enumerate(zip(usage.reads, usage.writes, strict=True)):
        if used := (read | written) & beyond:
            yield index, f"uses {lowest_register(used)}, but the kernel declares {declared} registers: declare more"
            beyond &= ~used


def _missing_exits(usage: Usage) -> Iterator[_Finding]:
    blocks = usage.flow.blocks
    live = reachable([0], lambda number: blocks[number].successors)
    ends = (number for number, block in enumerate(blocks) if block.leaves or block.falls_off)
    endless = live - reachable(ends, lambda number: blocks[number].predecessors)
    for number in sorted(live):
        block = blocks[number]
        if block.falls_off:
            yield block.end - 1, "a path runs past the end of the kernel: add an EXIT"
        elif number in endless and min(block.successors) <= number and (0 in endless or not _is_trap(usage, number)):
            yield block.end - 1, "no path leads from this loop to an EXIT"


def _is_trap(usage: Usage, number: int) -> bool:
    """A loop that does nothing, as compilers write for a case that cannot happen; not a closing branch run into."""
    start, end, _, predecessors, _, _ = usage.flow.blocks[number]
    is_run_into = end - start == 1 and number - 1 in predecessors
    return not is_run_into and not any(usage.reads[start:end] + usage.writes[start:end])
