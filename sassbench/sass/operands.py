"""Parse and print one operand, in nvdisasm's spelling."""

import math
import re
from functools import lru_cache

from sassbench.sass.instruction import CONSTANT_INDEX, PLACEHOLDER, Operand, Register

_REGISTER_COUNT = {"R": 255, "UR": 255, "P": 7, "UP": 7, "B": 16, "SB": 6}
_REGISTER = r"(?:U?R(?:[0-9]+|Z)|U?P(?:[0-9]+|T)|S?B[0-9]+)"
_SUFFIXES = r"(?:\.\w+)*"
_INTEGER = re.compile(r"[-+]?(?:0X[0-9A-F]{1,32}|[0-9]{1,39})")
_REAL = re.compile(r"[-+]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:E[-+]?[0-9]+)?|INF|[QS]?NAN)")
_DECORATED = re.compile(rf"([-~!]?)(\|?)({_REGISTER}|[A-Z]*(?:\[[^][]+\])+)({_SUFFIXES})(\|?)({_SUFFIXES})", re.ASCII)
_TERM = re.compile(rf"({_REGISTER})({_SUFFIXES})", re.ASCII)
_LABEL = re.compile(r"`\(\s*(\S+?)\s*\)")
_NAME = re.compile(r"[\w.$]+|\{[0-9,]*\}", re.ASCII)
_MIXED_CASE = {suffix.upper(): suffix for suffix in ("hidden", "tnspA", "tnspB", "negA", "negB")}
_COMMON = re.compile(
    r" *+(?:(0x[0-9a-f]{1,16})"
    r"|((?:desc\[UR[0-9]{1,2}\])?\[R[0-9]{1,3}(?:\.64)?)\+(0x[0-9a-f]{1,8})\]"
    r"|c\[(0x[0-9a-f])\]\[(0x[0-9a-f]{1,8})\]) *"
)
_LOOSE_SPACE = re.compile(r"(?<![\w.])\s+|\s+(?![\w.])")


@lru_cache(maxsize=1 << 16)
def parse_operand(text: str) -> Operand:
    """Parse an operand, or raise ValueError. A bare word becomes a name, which the encoder also accepts as a label."""
    written = text.strip()
    if label := _LABEL.fullmatch(written):
        return Operand("label", label[1])
    clean = _LOOSE_SPACE.sub("", written).upper() if written.isascii() else "?"
    if _INTEGER.fullmatch(clean) and clean != "-0":
        return Operand("number", "I" if "X" in clean else "F", (), (_integer(clean),))
    if _REAL.fullmatch(clean):
        return real_operand(_real(clean))
    if (match := _DECORATED.fullmatch(clean)) and match[2] == match[5]:
        sign, bar, body, inner, _, outer = match.groups()
        suffixes = (inner + outer).split(".")
        kept = ".".join(_MIXED_CASE.get(suffix, suffix) for suffix in suffixes if suffix != "REUSE")
        core = _bracketed(body) if body[-1] == "]" else _plain_register(body)
        return core._replace(pattern=f"{sign}{bar}{core.pattern}{bar}{kept}", reuse="REUSE" in suffixes)
    if _NAME.fullmatch(clean):
        return Operand("name", clean if clean[0] == "{" or written.startswith(("sr_", "srz")) else written)
    raise ValueError(f"cannot read the operand '{written[:80]}'" if written else "an operand is missing")


def common_operand(text: str) -> Operand | None:
    """Quickly parse a hexadecimal number, constant or address, which seldom repeat. Return None for other operands."""
    match = _COMMON.fullmatch(text)
    if not match:
        return None
    number, base, offset, bank, place = match.groups()
    if number:
        return tuple.__new__(Operand, ("number", "I", (), (int(number, 16),), False))
    if bank:
        return Operand("constant", "c[I][I]", (), (int(bank, 16), int(place, 16)))
    kind, pattern, registers, _, _ = parse_operand(base + "]")
    return tuple.__new__(Operand, (kind, pattern, registers, (int(offset, 16),), False))


def real_operand(value: float) -> Operand:
    # Negative zero equals zero in Python, so only its pattern can keep the two operands apart.
    return Operand("number", "-F" if value == 0 and math.copysign(1, value) < 0 else "F", (), (value,))


def parse_register(text: str) -> Register:
    """Parse a register's name, such as R4, URZ or P0. Raises ValueError if there is no such register."""
    name = text.upper()
    if not re.fullmatch(_REGISTER, name):
        raise ValueError(f"'{text}' is not a register")
    if name[-1] in "ZT":
        return Register(name[:-1], CONSTANT_INDEX[name[:-1]])
    file = name.rstrip("0123456789")
    digits = name[len(file) :]
    if len(digits) > 3 or int(digits) >= _REGISTER_COUNT[file]:
        constant = f" and {Register(file, CONSTANT_INDEX[file])}" if file in CONSTANT_INDEX else ""
        raise ValueError(f"there is no {name[:20]}: they are {file}0 to {file}{_REGISTER_COUNT[file] - 1}{constant}")
    return Register(file, int(digits))


def _plain_register(text: str) -> Operand:
    register = parse_register(text)
    return Operand("register", register.file, (register,))


def _integer(text: str) -> int:
    return int(text, 16 if "X" in text else 10)


def _real(text: str) -> float:
    if text.endswith("NAN"):
        return -math.nan if text == "-QNAN" else math.nan
    value = float(text)
    if (math.isinf(value) and "INF" not in text) or (value == 0 and text.partition("E")[0].strip("+-0.")):
        raise ValueError(f"{text.lower()[:80]} is out of the range of every floating-point type")
    return value


def _bracketed(text: str) -> Operand:
    space, *parts = text.replace("]", "").lower().split("[")
    pattern = space
    registers: list[Register] = []
    numbers: list[int] = []
    for position, part in enumerate(parts, 1):
        terms, offsets = [], []
        for term in re.sub(r"(?<=\w)-", "+-", part.upper()).split("+"):
            if match := _TERM.fullmatch(term):
                registers.append(parse_register(match[1]))
                terms.append(registers[-1].file + match[2])
            elif _INTEGER.fullmatch(term):
                offsets.append(_integer(term))
            else:
                raise ValueError(f"cannot read '{term[:80]}' in an address: expected a register or an integer")
        if offsets or position == len(parts):
            numbers.append(sum(offsets))
            terms.append("I")
        pattern += f"[{'+'.join(terms)}]"
    return Operand("constant" if space in ("c", "cx") else "address", pattern, tuple(registers), tuple(numbers))


@lru_cache(maxsize=1 << 16)
def _format_filled(operand: Operand) -> str:
    registers, numbers = iter(operand.registers), iter(operand.numbers)
    text = PLACEHOLDER.sub(lambda m: hex(int(next(numbers))) if m[0] == "I" else str(next(registers)), operand.pattern)
    text = text.replace("+0x0]", "]")
    if not operand.reuse:
        return text
    if operand.kind != "register":
        return text + ".reuse"
    body, dot, suffixes = text.partition(".")
    return f"{body}.reuse{dot}{suffixes}"


def format_operand(operand: Operand) -> str:
    if operand.kind == "name":
        return operand.pattern
    if operand.kind == "label":
        return f"`({operand.pattern})"
    if operand.pattern in ("F", "-F"):
        return format_real(operand.numbers[0])
    return _format_filled(operand)


def format_real(value: float) -> str:
    if isinstance(value, int):
        return str(value)
    if math.isnan(value):
        return "+QNAN" if math.copysign(1, value) > 0 else "-QNAN"
    if math.isinf(value):
        return "+INF" if value > 0 else "-INF"
    if value == 0:
        return "-0.0" if math.copysign(1, value) < 0 else "0"
    return f"{value:.20e}" if abs(value) >= 1e9 else f"{value:.20g}"
