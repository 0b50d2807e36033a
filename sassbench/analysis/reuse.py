"""Find stale reads from the operand reuse cache: writes do not update its entries (one per bank and source slot).

This is the independent check on the tuner's reuse flags, so it does not use timing/reuse_cache.py, on purpose.
"""

from collections.abc import Iterator
from typing import NamedTuple

from sassbench.analysis.latency import register_bits
from sassbench.analysis.usage import Usage, following
from sassbench.sass.batches import indices_where
from sassbench.sass.effects import Access, effects
from sassbench.sass.instruction import Register, has_reuse

_SEARCH_LIMIT = 32  # instructions


class StaleRead(NamedTuple):
    flagged: int
    writer: int
    reader: int
    register: Register


def stale_reads(usage: Usage) -> Iterator[StaleRead]:
    for index in indices_where(usage.kernel.instructions, has_reuse):
        yield from _from_flags(usage, index)


def _from_flags(usage: Usage, flagged: int) -> Iterator[StaleRead]:
    operands = usage.kernel.instructions[flagged].operands
    for access in _sources(usage, flagged):
        if operands[access.operand].reuse:
            yield from _from_entry(usage, flagged, access)


def _from_entry(usage: Usage, flagged: int, entry: Access) -> Iterator[StaleRead]:
    bits, banks = register_bits("R", entry.first, entry.count), usage.kernel.arch.facts("timing")["scheduler"]["banks"]
    stack: list[tuple[int, int | None]] = [(flagged, None)]
    for _ in range(_SEARCH_LIMIT):
        if not stack:
            return
        index, writer = stack.pop()
        control = usage.kernel.instructions[index].control
        if control and control.yields:
            continue
        writer = index if usage.writes[index] & bits else writer
        for after in following(usage, index):
            same_entry = [a for a in _sources(usage, after) if a.slot == entry.slot and _shares_bank(a, entry, banks)]
            if not same_entry:
                stack.append((after, writer))
            elif writer is not None and same_entry[0].first == entry.first:
                yield StaleRead(flagged, writer, after, Register("R", entry.first))


def _shares_bank(one: Access, other: Access, banks: int) -> bool:
    return one.count > 1 or other.count > 1 or one.first % banks == other.first % banks


def _sources(usage: Usage, index: int) -> list[Access]:
    return [
        access for access in effects(usage.kernel.instructions[index], usage.kernel.arch).reads if access.file == "R"
    ]
