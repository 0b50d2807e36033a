"""Control codes: the scheduling part of an instruction, in its two spellings and as bits."""

import re
from functools import lru_cache
from typing import NamedTuple

SCOREBOARDS = 6
MAX_STALL = 15
CONTROL_SHIFT = 105
CONTROL_MASK = ((1 << 17) - 1) << CONTROL_SHIFT  # the reuse flags above it belong to the operands
_NO_SCOREBOARD = 7

_TURINGAS = re.compile(r"(--|[0-9]{1,2}):([-0-9]):([-0-9]):([-Y]):([0-9A-F])")
_CUASSEMBLER = re.compile(r"\[B([-0-9]{6}):R([-0-9]):W([-0-9]):([-Y]):S([0-9]{1,2})\]")


class Control(NamedTuple):
    stall: int = 1  # cycles before this warp's next instruction may issue
    yields: bool = False
    write: int | None = None  # the scoreboard held until the result is written
    read: int | None = None  # the scoreboard held until the sources are read
    wait: int = 0  # bit n: wait for scoreboard n before issuing

    @property
    def waits(self) -> tuple[int, ...]:
        return tuple(n for n in range(SCOREBOARDS) if self.wait >> n & 1)

    @property
    def drains(self) -> bool:
        """Return whether it has stall count 0 and yields, as in -G builds: the warp waits until it has finished."""
        return self.yields and not self.stall

    def __str__(self) -> str:
        wait = "".join(str(n) if n in self.waits else "-" for n in range(SCOREBOARDS))
        return f"[B{wait}:R{_digit(self.read)}:W{_digit(self.write)}:{'Y' if self.yields else '-'}:S{self.stall:02}]"

    def as_turingas(self) -> str:
        wait = f"{self.wait:02}" if self.wait else "--"
        return f"{wait}:{_digit(self.read)}:{_digit(self.write)}:{'Y' if self.yields else '-'}:{self.stall:x}"

    def bits(self) -> int:
        """Return the control code's bits within the 128-bit word. Raises ValueError if a field is out of range."""
        if not 0 <= self.stall <= MAX_STALL:
            raise ValueError(f"stall {self.stall} is out of range: 0 to {MAX_STALL}")
        if not 0 <= self.wait < 1 << SCOREBOARDS:
            raise ValueError(f"wait mask {self.wait} is out of range: 0 to {(1 << SCOREBOARDS) - 1}")
        packed = self.stall | (not self.yields) << 4 | _packed(self.write) << 5 | _packed(self.read) << 8
        return (packed | self.wait << 11) << CONTROL_SHIFT

    @staticmethod
    def of_word(word: int) -> "Control":
        return _unpacked((word & CONTROL_MASK) >> CONTROL_SHIFT)


@lru_cache(maxsize=1 << 16)
def parse_control(text: str) -> Control:
    """Read `03:-:2:Y:c` or `[B01----:R-:W2:Y:S12]`. Raises ValueError."""
    prefix = "".join(text.upper().split())
    if match := _TURINGAS.fullmatch(prefix):
        wait, stall = int(match[1].replace("-", "0")), int(match[5], 16)
    elif match := _CUASSEMBLER.fullmatch(prefix):
        if any(digit not in ("-", str(n)) for n, digit in enumerate(match[1])):
            raise ValueError(f"in the wait mask B{match[1]}, each place holds its own digit or '-', as in B0-2--5")
        wait, stall = sum(1 << int(digit) for digit in match[1] if digit != "-"), int(match[5])
    else:
        raise ValueError(f"cannot read the control prefix '{text}': write 03:-:2:Y:c or [B01----:R-:W2:Y:S12]")
    read, write = (None if digit == "-" else int(digit) for digit in match.group(2, 3))
    control = Control(stall, match[4] == "Y", write, read, wait)
    control.bits()
    return control


@lru_cache(maxsize=1 << 16)
def _unpacked(bits: int) -> Control:
    write, read = (None if n == _NO_SCOREBOARD else n for n in (bits >> 5 & 7, bits >> 8 & 7))
    return Control(bits & 15, not bits >> 4 & 1, write, read, bits >> 11)


def _packed(scoreboard: int | None) -> int:
    if scoreboard is None:
        return _NO_SCOREBOARD
    if not 0 <= scoreboard < SCOREBOARDS:
        raise ValueError(f"scoreboard {scoreboard} is out of range: 0 to {SCOREBOARDS - 1}")
    return scoreboard


def _digit(scoreboard: int | None) -> str:
    return "-" if scoreboard is None else str(scoreboard)
