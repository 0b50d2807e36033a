"""Read the shipped results of the `instructions` probe from arch/reference/sm_XX_instructions.csv."""

import csv
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from sassbench.arch import ARCH_DIR, Arch
from sassbench.sass.instruction import Instruction


class Entry(NamedTuple):
    """The measured costs of one instruction form. A missing figure is None, and `note` says why."""

    op: str
    form: str
    latency: float | None
    issue_interval: float | None
    throughput: float | None
    pipe: str
    note: str


@cache
def instruction_table(arch: Arch) -> tuple[Entry, ...]:
    """Return the measured entries of an architecture, or none if it has not been measured."""
    path = ARCH_DIR / "reference" / f"sm_{arch.number}_instructions.csv"
    if not path.exists():
        return ()
    _, *lines = csv.reader(path.read_text().splitlines())
    return tuple(
        Entry(op, form, _figure(latency), _figure(interval), _figure(throughput), pipe, note)
        for op, form, latency, interval, throughput, pipe, note in lines
    )


def entry_for(instruction: Instruction, arch: Arch) -> Entry | None:
    """Return the measured entry with the same opcode and the closest modifiers. Ties go to the same operand form."""
    own, form = set(instruction.mnemonic.split(".")), instruction.form
    entries = _by_opcode(arch).get(instruction.opcode, ())
    return min(entries, key=lambda entry: (len(own ^ set(entry.op.split("."))), entry.form != form), default=None)


@cache
def _by_opcode(arch: Arch) -> Mapping[str, list[Entry]]:
    entries: dict[str, list[Entry]] = {}
    for entry in instruction_table(arch):
        if entry.issue_interval:
            entries.setdefault(entry.op.partition(".")[0], []).append(entry)
    return entries


def _figure(text: str) -> float | None:
    return float(text) if text else None
