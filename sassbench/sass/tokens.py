"""Tokens: everything in an instruction's text that is neither its form nor a register or a number.

A modifier is its own token. The others start with their operand's position: `1:-`, `1:|` and `1:.H0_H0` decorate
operand 1, `1@0.64` is a suffix on the first register in its brackets, and `1=SR_TID.X` is a name.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

from sassbench.sass.instruction import PLACEHOLDER, Instruction, shape_of

Tokens = tuple[str, ...]

_PATTERN = re.compile(r"([-~!]?)(\|?)(.*\]|\w+)\|?(.*)")
_INNER = re.compile(r"(?<=[\[+])(?:U?[RP])((?:\.\w+)*)")
_OPERAND_TOKEN = re.compile(r"([0-9])([:@=])(.+)")


def tokens_of(instruction: Instruction) -> Tokens:
    tokens = instruction.modifiers
    for position, operand in enumerate(instruction.operands):
        tokens += _operand_tokens(position, operand.kind, operand.pattern)
    return tokens


def position_of(token: str) -> int | None:
    """Return the position of the operand that a token belongs to, or None for a modifier."""
    return int(token[0]) if _OPERAND_TOKEN.match(token) else None


def spelled(token: str) -> str:
    """Return the token as it is written in an instruction, for use in error messages."""
    match = _OPERAND_TOKEN.match(token)
    if not match:
        return "." + token
    return {":": match[3].replace("|", "|...|"), "@": match[3][1:], "=": match[3]}[match[2]]


def pattern_from(position: int, shape: str, tokens: Sequence[str]) -> str:
    """Rebuild one operand's pattern from its shape and the instruction's tokens: the inverse of `tokens_of`."""
    own = [token[1:] for token in tokens if position_of(token) == position]
    if shape in ("SR", "NAME"):
        return own[0][1:]
    registers = iter(range(len(shape)))

    def with_suffixes(placeholder: re.Match[str]) -> str:
        prefix = "" if placeholder[0] == "I" else f"@{next(registers)}"
        return placeholder[0] + "".join(token[2:] for token in own if token[:2] == prefix)

    sign = "".join(token[1] for token in own if token in (":-", ":~", ":!"))
    bar = "|" if ":|" in own else ""
    suffixes = "".join(token[1:] for token in own if token.startswith(":."))
    return f"{sign}{bar}{PLACEHOLDER.sub(with_suffixes, shape)}{bar}{suffixes}"


@lru_cache(maxsize=1 << 14)
def _operand_tokens(position: int, kind: str, pattern: str) -> Tokens:
    if kind == "name":
        return (f"{position}={pattern}",)
    if kind in ("number", "label") or pattern == shape_of(kind, pattern):
        return ()
    match = _PATTERN.fullmatch(pattern)
    assert match, pattern
    sign, bar, body, suffixes = match.groups()
    tokens = [f"{position}:{mark}" for mark in (sign, bar) if mark]
    for number, inner in enumerate(_INNER.findall(body)):
        tokens += [f"{position}@{number}.{suffix}" for suffix in inner.split(".")[1:]]
    return (*tokens, *(f"{position}:.{suffix}" for suffix in suffixes.split(".")[1:]))
