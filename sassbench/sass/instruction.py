"""The records that stand for one instruction. They hold what was written; the tables say whether it is legal."""

import re
from collections.abc import Mapping
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from sassbench.sass.control import Control

WORD_BYTES = 16
RAW = ".raw"  # the opcode of a word that passes through unexplained; its one operand is the 128-bit number

# RZ, URZ, PT and UPT. URZ has this number in the records even where its field has only six bits.
CONSTANT_INDEX = {"R": 255, "UR": 255, "P": 7, "UP": 7}

# Where a pattern stands for a register (its file), an integer (I) or a number written in decimal (F).
PLACEHOLDER = re.compile(r"(?<![.\w])(UR|UP|SB|R|P|B|I|F)(?!\w)")
DECORATION = re.compile(r"[-~!]|\|(?=.*\|)|\.\w+")

# Opcodes with a relative target, and the modifier that they need for it.
_RELATIVE = {"BRA": None, "BSSY": None, "LEPC": None, "CALL": "REL", "RET": "REL", "WARPSYNC": "COLLECTIVE"}

_reuse = attrgetter("reuse")


class Register(NamedTuple):
    file: str  # R, UR, P, UP, B (convergence barrier) or SB (scoreboard)
    number: int

    @property
    def is_constant(self) -> bool:
        """Return whether this is RZ, URZ, PT or UPT, which create no dependency when read and discard writes."""
        return self.number == CONSTANT_INDEX.get(self.file)

    def __str__(self) -> str:
        if self.is_constant:
            return self.file + ("Z" if self.file[-1] == "R" else "T")
        return f"{self.file}{self.number}"


RZ, URZ, PT, UPT = (Register(*item) for item in CONSTANT_INDEX.items())


class Operand(NamedTuple):
    """An operand as a pattern and the values that fill it, each kind in written order.

    | text                   | kind     | pattern          | registers | numbers  |
    | -R4.H0_H0              | register | -R.H0_H0         | R4        |          |
    | 0x10, and 1.5 or 16    | number   | I, and F         |           | 16       |
    | c[0x0][0x210]          | constant | c[I][I]          |           | 0, 0x210 |
    | desc[UR4][R2.64]       | address  | desc[UR][R.64+I] | UR4, R2   | 0        |
    | SR_CLOCKLO, 2D, {1,0}  | name     | the text         |           |          |
    | `(loop)                | label    | loop             |           |          |

    The last brackets of an address always have an offset, which is not printed when it is 0.
    """

    kind: str
    pattern: str
    registers: tuple[Register, ...] = ()
    numbers: tuple[int | float, ...] = ()
    reuse: bool = False

    @property
    def register(self) -> Register | None:
        """Return the register of a register operand, or None for other kinds, even an address that holds one."""
        return self.registers[0] if self.kind == "register" else None

    @property
    def negated(self) -> bool:
        return self.pattern[0] in "-~!" and self.kind != "number"

    @property
    def shape(self) -> str:
        """Return the pattern without signs and suffixes: R, P, I (any number or label), c[I][I], [R+I], SR or NAME."""
        return shape_of(self.kind, self.pattern)

    def renamed(self, names: Mapping[Register, Register]) -> "Operand":
        return self._replace(registers=tuple(names.get(register, register) for register in self.registers))


@lru_cache(maxsize=4096)
def shape_of(kind: str, pattern: str) -> str:
    if kind == "name":
        return "SR" if pattern.upper().startswith("SR") else "NAME"
    if kind in ("number", "label"):
        return "I"
    return DECORATION.sub("", pattern).replace("|", "")


def register_operand(register: Register) -> Operand:
    return Operand("register", register.file, (register,))


def number_operand(value: int) -> Operand:
    return Operand("number", "I", (), (value,))


def label_operand(name: str) -> Operand:
    return Operand("label", name)


class Instruction(NamedTuple):
    opcode: str
    modifiers: tuple[str, ...] = ()  # without their dots
    operands: tuple[Operand, ...] = ()
    guard: Operand | None = None  # the predicate after @
    control: Control | None = None  # None where no prefix was written
    file: str = ""
    line: int = 0
    text: str = ""  # as written, so that an error can find its column

    @property
    def mnemonic(self) -> str:
        """Return the opcode with its modifiers, such as LDG.E.128."""
        return ".".join((self.opcode, *self.modifiers))

    @property
    def form(self) -> str:
        """Return the opcode with its operand shapes, such as `FFMA R,R,c[I][I],R`."""
        return f"{self.opcode} {','.join(operand.shape for operand in self.operands)}".rstrip()

    @property
    def is_raw(self) -> bool:
        return self.opcode == RAW

    def with_operand(self, position: int, operand: Operand) -> "Instruction":
        return self._replace(operands=(*self.operands[:position], operand, *self.operands[position + 1 :]))

    def with_reuse(self, positions: set[int] | frozenset[int]) -> "Instruction":
        """Return a copy with the reuse flag on exactly the operands at these positions."""
        return self._replace(operands=tuple(o._replace(reuse=i in positions) for i, o in enumerate(self.operands)))

    def renamed(self, names: Mapping[Register, Register]) -> "Instruction":
        """Return a copy with registers renamed wherever they appear: in operands, addresses and the guard."""
        operands = tuple(operand.renamed(names) for operand in self.operands)
        return self._replace(operands=operands, guard=self.guard and self.guard.renamed(names))


def raw_instruction(word: int) -> Instruction:
    """Wrap an undecoded word. Its control code is only for reading: the word is always written back unchanged."""
    return Instruction(RAW, (), (number_operand(word),), None, Control.of_word(word))


def branch_target(instruction: Instruction) -> int | None:
    """Return the position of the operand that is a code address, encoded as a relative offset, or None if none is."""
    opcode, last = instruction.opcode, len(instruction.operands) - 1
    if opcode not in _RELATIVE or last < 0 or instruction.operands[last].kind not in ("number", "label", "name"):
        return None
    needed = _RELATIVE[opcode]
    return last if needed is None or any(modifier.startswith(needed) for modifier in instruction.modifiers) else None


def has_reuse(instruction: Instruction) -> bool:
    return any(map(_reuse, instruction.operands))


def is_named(mnemonic: str, name: str) -> bool:
    """Return whether `name` matches the mnemonic: FFMA matches any FFMA, and HMMA.F32 any HMMA with .F32."""
    (opcode, *modifiers), (own_opcode, *own) = name.upper().split("."), mnemonic.upper().split(".")
    return opcode == own_opcode and set(modifiers) <= set(own)
