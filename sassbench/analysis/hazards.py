"""Find the places where a kernel's control codes fail to protect its results."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import NamedTuple

from sassbench.analysis.distances import short_gaps, short_pairs
from sassbench.analysis.flow import reachable
from sassbench.analysis.latency import (
    FILE_BITS,
    READ_AFTER_WRITE,
    WRITE_AFTER_READ,
    lowest_register,
    register_bits,
)
from sassbench.analysis.reuse import stale_reads
from sassbench.analysis.rules import Standard
from sassbench.analysis.schedule import schedule
from sassbench.analysis.usage import Usage, following, indices_with, usage_of
from sassbench.analysis.waits import Finding, early_waits, missing_waits, named, uncounted_commits
from sassbench.sass.batches import controls_of, with_opcode
from sassbench.sass.control import Control
from sassbench.sass.instruction import WORD_BYTES
from sassbench.sass.kernel import Kernel
from sassbench.sass.syntax import format_instruction

MAX_HAZARDS = 1000  # of each kind in one kernel
CANNOT_TELL = "cannot tell"

_DRAIN = 64  # cycles: more than any fixed latency


class Hazard(NamedTuple):
    """A finding of `kind` stall, scoreboard, reuse, registers, exit or "cannot tell". `line` is 0 for cubin code."""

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


def find_hazards(kernel: Kernel, most: int = MAX_HAZARDS, standard: Standard = Standard.HARDWARE) -> list[Hazard]:
    """Return up to `most` hazards of each kind, in program order, after scheduling lines with no control prefix."""
    kernel = schedule(kernel)
    if not kernel.instructions:
        return [Hazard("exit", 0, "the kernel has no instructions: it needs an EXIT", kernel.name, kernel.file, 0)]
    usage = usage_of(kernel, standard)
    findings = _timing_findings(usage, most) | {
        "reuse": _stale_reuse(usage),
        "registers": _undeclared_registers(usage),
        "exit": _missing_exits(usage),
    }
    return _located(kernel, findings, most)


def find_doubts(kernel: Kernel, hazards: Iterable[Hazard], most: int = MAX_HAZARDS) -> list[Hazard]:
    """Return the places, apart from the known `hazards`, that the checker cannot show to be safe or unsafe."""
    kernel = schedule(kernel)
    usage = usage_of(kernel, Standard.COMPILER)
    known = {hazard.index for hazard in hazards}
    unusual = (
        (index, f"this is less than the compiler gives, and may not be enough: it {message}")
        for index, message in chain(*_timing_findings(usage, most).values())
    )
    doubts = (
        (index, f"{CANNOT_TELL}: {why}") for index, why in chain(_unfollowed(usage), unusual) if index not in known
    )
    return _located(kernel, {CANNOT_TELL: doubts}, most)


def _timing_findings(usage: Usage, most: int) -> dict[str, Iterator[Finding]]:
    controls = controls_of(usage.kernel.instructions)
    waits = early_waits(usage, controls), missing_waits(usage, controls, most), uncounted_commits(usage, controls)
    return {"stall": _short_stalls(usage, controls), "scoreboard": chain(*waits)}


def _located(kernel: Kernel, findings: Mapping[str, Iterator[Finding]], most: int) -> list[Hazard]:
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


def _unfollowed(usage: Usage) -> Iterator[Finding]:
    for index, profile in enumerate(usage.profiles):
        if not profile.understood:
            yield index, "what this instruction reads and writes is not known"
    for block in usage.flow.blocks:
        last = block.end - 1
        if block.leaves and usage.profiles[last].roles.flow in ("branch", "indirect"):
            yield last, "where this jump leads is not known"


def _short_stalls(usage: Usage, controls: list[Control]) -> Iterator[Finding]:
    stalls = [control.stall or (_DRAIN if control.drains else 1) for control in controls]
    for index in indices_with(usage, lambda profile: profile.enforces_stalls and profile.minimum_stall != 1):
        control, profile = controls[index], usage.profiles[index]
        if control.drains:
            continue
        if not profile.minimum_stall:
            yield index, f"has a stall of {control.stall}, and needs a stall of 0 with a yield"
        elif stalls[index] < profile.minimum_stall and following(usage, index):
            yield index, f"has a stall of {control.stall}, and needs {profile.minimum_stall}"
    for path, cycles, gap in short_gaps(usage, stalls):
        after = f"{cycles} cycle{'s' * (cycles > 1)} after {named(usage, path[0])}"
        yield path[-1], f"issues {after}, and needs {gap.cycles}: stall {gap.cycles - cycles} more between them"
    for path, cycles, dependence in short_pairs(usage, stalls):
        verb = "reads" if dependence.kind == READ_AFTER_WRITE else "writes"
        earlier = "reads" if dependence.kind == WRITE_AFTER_READ else "writes"
        yield (
            path[-1],
            (
                f"{verb} {lowest_register(dependence.registers)} {cycles} cycle{'s' * (cycles > 1)} after "
                f"{named(usage, path[0])} {earlier} it, and needs {dependence.cycles}: "
                f"stall {dependence.cycles - cycles} more between them"
            ),
        )


def _stale_reuse(usage: Usage) -> Iterator[Finding]:
    for flagged, writer, reader, register in stale_reads(usage):
        yield (
            reader,
            (
                f"can get the old {register} from the reuse cache, though {named(usage, writer)} has written it: "
                f"remove that register's .reuse from {named(usage, flagged)}"
            ),
        )


def _undeclared_registers(usage: Usage) -> Iterator[Finding]:
    declared = usage.kernel.registers
    if declared is None or not usage.kernel.is_entry:
        return
    # A warp that changes its register count with USETMAXREG may use as many as it asks for.
    trades = (usage.kernel.instructions[index] for index in with_opcode(usage.kernel.instructions, "USETMAXREG"))
    declared = max([declared, *(int(number) for each in trades for number in each.operands[-1].numbers)])
    beyond = FILE_BITS["R"] & ~register_bits("R", 0, declared)
    for index, (read, written) in enumerate(zip(usage.reads, usage.writes, strict=True)):
        if used := (read | written) & beyond:
            yield index, f"uses {lowest_register(used)}, but the kernel declares {declared} registers: declare more"
            beyond &= ~used


def _missing_exits(usage: Usage) -> Iterator[Finding]:
    blocks = usage.flow.blocks
    live = reachable([0], lambda number: blocks[number].successors)
    ends = (number for number, block in enumerate(blocks) if block.leaves or block.falls_off)
    endless = live - reachable(ends, lambda number: blocks[number].predecessors)
    for number in sorted(live):
        block = blocks[number]
        if block.falls_off:
            yield block.end - 1, "a path runs past the end of the kernel: add an EXIT"
        elif block.leaves and _jumps_to_no_line(usage.kernel, block.end - 1):
            yield block.end - 1, "it jumps to an address outside the kernel"
        elif number in endless and min(block.successors) <= number and (0 in endless or not _is_trap(usage, number)):
            yield block.end - 1, "no path leads from this loop to an EXIT"


def _jumps_to_no_line(kernel: Kernel, index: int) -> bool:
    instruction = kernel.instructions[index]
    return instruction.opcode == "BRA" and index not in kernel.relocated and instruction.operands[-1].kind == "number"


def _is_trap(usage: Usage, number: int) -> bool:
    """Return whether a loop does nothing, like those that compilers write for a case that cannot happen.

    A kernel's closing branch does not count if code falls through into it.
    """
    start, end, _, predecessors, _, _ = usage.flow.blocks[number]
    is_run_into = end - start == 1 and number - 1 in predecessors
    return not is_run_into and not any(usage.reads[start:end] + usage.writes[start:end])
