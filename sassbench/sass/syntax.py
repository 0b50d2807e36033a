"""Parse and print one instruction, in nvdisasm's spelling with an optional control prefix."""

import re
from collections.abc import Callable
from functools import lru_cache

from sassbench.errors import AsmError, Problem
from sassbench.sass.control import parse_control
from sassbench.sass.instruction import RAW, Instruction, Operand, raw_instruction
from sassbench.sass.operands import format_operand, parse_operand

# Places in an instruction that an error can point at. An operand's place is its position, from 0.
CONTROL, GUARD, MNEMONIC = -3, -2, -1

_STATEMENT = re.compile(r"\s*(\[[^]]*\]|[-\w]*:\S*)?\s*(?:@\s*(!?\s*\S*))?\s*([^\s;]*)([^;]*);?\s*(.*)", re.DOTALL)
_COMMENT = re.compile(r"/\*.*?(?:\*/|$)|\(\*.*?(?:\*\)|$)|//.*|#.*")
_MNEMONIC = re.compile(r"[A-Z]\w*(?:\.\w+)*", re.ASCII)
_OPERAND = re.compile(r"(?:\{[^{}]*\}|[^,])+|(?<=,)(?=,|$)|^(?=,)")
# nvdisasm prints no comma between a branch's register and its offset.
_SPACED_OPCODES = frozenset({"BRX", "BRXU", "JMX", "JMXU", "RET", "CALL"})
_SPACED = re.compile(r"(?<=\w)\s(?=\s*[-`\w.$])")


def parse_instruction(
    text: str, file: str = "", line: int = 0, read_operand: Callable[[str], Operand] = parse_operand
) -> Instruction:
    """Parse one instruction, with or without its semicolon and comments. Raises AsmError.

    `read_operand` lets a caller replace its own names first; it gets the text between commas and raises ValueError.
    """
    prefix, predicate, mnemonic, rest, extra = _split(text).groups()
    place = CONTROL
    operands: list[Operand] = []
    try:
        control = parse_control(prefix) if prefix else None
        place = GUARD
        guard = None if predicate is None else as_guard(read_operand(predicate))
        place = MNEMONIC
        opcode, modifiers = _mnemonic(mnemonic)
        if extra:
            raise ValueError(f"unexpected '{extra.strip()[:40]}' after the semicolon: write one instruction a line")
        place = 0
        for piece in _pieces(opcode, rest):
            operands.append(read_operand(piece))
        if opcode == RAW:
            place = MNEMONIC
            return _raw(operands, bool(control or guard))._replace(file=file, line=line, text=text)
    except ValueError as error:
        column = _column(text, len(operands) if place == 0 else place)
        raise AsmError([Problem(str(error), file, line, column)]) from None
    return tuple.__new__(Instruction, (opcode, modifiers, tuple(operands), guard, control, file, line, text))


def format_instruction(instruction: Instruction, with_control: bool = True) -> str:
    """Format the instruction, with its semicolon, as a line that `parse_instruction` reads back."""
    if instruction.is_raw:
        return f"{RAW} {int(instruction.operands[0].numbers[0]):#034x} ;"
    operands = [format_operand(operand) for operand in instruction.operands]
    if instruction.opcode in _SPACED_OPCODES and len(operands) > 1 and instruction.operands[-2].shape in ("R", "UR"):
        operands[-2:] = [" ".join(operands[-2:])]
    control = instruction.control if with_control else None
    guard = instruction.guard and "@" + format_operand(instruction.guard)
    parts = (control and str(control), guard, instruction.mnemonic, ", ".join(operands), ";")
    return " ".join(filter(None, parts))


def problem_at(instruction: Instruction, message: str, place: int = MNEMONIC) -> Problem:
    """Return a problem whose file, line and column point at an operand (by position), CONTROL, GUARD or MNEMONIC."""
    column = _column(instruction.text, place) if instruction.text else 0
    return Problem(message, instruction.file, instruction.line, column)


def _split(text: str) -> re.Match[str]:
    if "/" in text or "#" in text or "*" in text:
        text = _COMMENT.sub(lambda comment: " " * len(comment[0]), text)
    match = _STATEMENT.match(text)
    assert match  # every part of the pattern is optional
    return match


def _pieces(opcode: str, text: str) -> list[str]:
    if not text or text.isspace():
        return []
    if opcode in _SPACED_OPCODES:
        text = _SPACED.sub(",", text)
    return _OPERAND.findall(text) if "{" in text else text.split(",")


@lru_cache(maxsize=1 << 14)
def _mnemonic(text: str) -> tuple[str, tuple[str, ...]]:
    if text.lower() == RAW:
        return RAW, ()
    if not text.isascii() or not _MNEMONIC.fullmatch(text.upper()):
        raise ValueError(f"expected an instruction, not '{text[:40]}'" if text else "expected an instruction")
    # The x of a matrix shape, as in HGMMA.64x8x16, is the one lower-case letter that nvdisasm prints here.
    opcode, *modifiers = re.sub(r"(?<=[0-9])X(?=[0-9])", "x", text.upper()).split(".")
    return opcode, tuple(modifiers)


def as_guard(operand: Operand) -> Operand:
    if operand.kind != "register" or operand.pattern not in ("P", "!P", "UP", "!UP") or operand.reuse:
        raise ValueError("a guard is a predicate, such as @P0 or @!P1")
    return operand


def _raw(operands: list[Operand], decorated: bool) -> Instruction:
    if decorated or len(operands) != 1 or operands[0][:2] != ("number", "I") or operands[0].numbers[0] < 0:
        raise ValueError(f"{RAW} takes one 128-bit hexadecimal number, and no control prefix or guard")
    return raw_instruction(int(operands[0].numbers[0]))


def _column(text: str, place: int) -> int:
    match = _split(text)
    pieces = _pieces(match[3].upper().partition(".")[0], match[4])
    if 0 <= place < len(pieces):
        indent = len(pieces[place]) - len(pieces[place].lstrip())
        return match.start(4) + sum(len(piece) + 1 for piece in pieces[:place]) + indent + 1
    group = {CONTROL: 1, GUARD: 2}.get(place, 3)
    return match.start(group if match[group] else 3) + 1
