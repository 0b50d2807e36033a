"""The instructions and source patterns of reg_bankconflict."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from sassbench.arch import known_archs
from sassbench.probes.axes import Kind
from sassbench.sass.layout import highest_usable_register

_HIGHEST = min(map(highest_usable_register, known_archs()))  # axes are read before the architecture is known


class Op(NamedTuple):
    mnemonic: str
    sources: int
    ptx: str  # the PTX that compiles to it, with result %0 and sources %1 to %3
    tail: str = ""


OPS = {
    "FFMA": Op("FFMA", 3, "fma.rn.f32 %0, %1, %2, %3;"),
    "IADD3": Op("IADD3", 3, "{ .reg .b32 t; add.s32 t, %1, %3; add.s32 %0, t, %2; }"),
    "IMAD": Op("IMAD", 3, "mad.lo.s32 %0, %1, %2, %3;"),
    "LOP3": Op("LOP3.LUT", 3, "lop3.b32 %0, %1, %2, %3, 0xe8;", ", 0xe8, !PT"),
    "HFMA2": Op("HFMA2", 3, "fma.rn.f16x2 %0, %1, %2, %3;"),
    "FADD": Op("FADD", 2, "add.rn.f32 %0, %1, %2;"),
    "FMUL": Op("FMUL", 2, "mul.rn.f32 %0, %1, %2;"),
}
CASES = ("conflict", "without_conflict", "reuse", "double_reuse")


class Source(NamedTuple):
    number: int
    reuse: bool = False

    def __str__(self) -> str:
        return f"R{self.number}{'.reuse' * self.reuse}"


def _read_source(text: str) -> Source:
    match = re.fullmatch(r"r?([0-9]{1,3})(\.reuse)?", text.lower())
    if not match or int(match[1]) > _HIGHEST:
        raise ValueError
    return Source(int(match[1]), bool(match[2]))


SOURCE = Kind(f"R0 to R{_HIGHEST}, each with or without .reuse", _read_source)


def case_sources(case: str, count: int) -> list[Source]:
    reused = {"reuse": 1, "double_reuse": 2}.get(case, 0)
    return [
        Source(8 + 8 * slot + (case == "without_conflict" and slot == count - 1), slot < reused)
        for slot in range(count)
    ]


def spelled(sources: Sequence[Source]) -> str:
    """Spell the sources as a pattern such as "e* e o" (e: even register, o: odd, *: reused)."""
    return " ".join("eo"[source.number % 2] + "*" * source.reuse for source in sources)
