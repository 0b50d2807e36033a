"""Turn a 128-bit word into the instruction that encodes to it. Any other word stays raw."""

import math
from collections import defaultdict
from functools import cache, lru_cache

from sassbench.arch import Arch
from sassbench.errors import AsmError
from sassbench.sass import tables
from sassbench.sass.control import Control
from sassbench.sass.encode import encode_word
from sassbench.sass.fields import REALS, Field
from sassbench.sass.forms import GUARD_MASK, GUARD_SHIFT, OPCODE_MASK, Form
from sassbench.sass.instruction import (
    CONSTANT_INDEX,
    PLACEHOLDER,
    WORD_BYTES,
    Instruction,
    Operand,
    Register,
    branch_target,
    number_operand,
    raw_instruction,
)
from sassbench.sass.operands import real_operand
from sassbench.sass.spelling import with_alias
from sassbench.sass.tokens import Tokens, pattern_from, position_of


def decode_word(word: int, arch: Arch, address: int = 0) -> Instruction:
    """Decode the word at `address`. A branch target comes back as an absolute address, not a relative offset."""
    instruction = _decoded(word, arch)
    if address and (target := branch_target(instruction)) is not None:
        return instruction.with_operand(target, number_operand(int(instruction.operands[target].numbers[0]) + address))
    return instruction


def instruction_in(word: int, form: Form) -> Instruction | None:
    """Decode the word as this form, at address 0, without checking that the result encodes back to the same word."""
    tokens = form.tokens_in(word)
    if tokens is None:
        return None
    modifiers, patterns = _skeleton(form.shapes, tokens)
    reused = [position for position, bit in form.reuse if word >> bit & 1]
    operands = tuple(
        operand_in(form.shapes[n], patterns[n], fields, word & form.operand_masks[n], n in reused)
        for n, fields in enumerate(form.operand_fields)
    )
    guard = guard_in(word & GUARD_MASK, form.guard)
    instruction = Instruction(form.opcode, modifiers, operands, guard, Control.of_word(word))
    if (target := branch_target(instruction)) is not None:
        return instruction.with_operand(target, number_operand(int(operands[target].numbers[0]) + WORD_BYTES))
    return with_alias(instruction)


@lru_cache(maxsize=1 << 16)
def _decoded(word: int, arch: Arch) -> Instruction:
    for fixed_mask, base, form in candidates(word & OPCODE_MASK, arch):
        if word & fixed_mask == base and (instruction := instruction_in(word, form)):
            try:
                if encode_word(instruction, arch) == word:
                    return instruction
            except AsmError:
                continue
    return raw_instruction(word)


@cache
def _opcodes_by_bits(arch: Arch) -> dict[int, list[str]]:
    by_bits = defaultdict(list)
    for opcode, values in tables.opcodes(arch).items():
        for value in values:
            by_bits[value].append(opcode)
    return dict(by_bits)


@cache
def candidates(bits: int, arch: Arch) -> list[tuple[int, int, Form]]:
    """Return the forms with these opcode bits, most specific first, since nvdisasm omits operands at their default."""
    forms = (form for opcode in _opcodes_by_bits(arch).get(bits, ()) for form in tables.forms(opcode, arch))
    matching = [(form.fixed_mask, form.base, form) for form in forms if form.base & OPCODE_MASK == bits]
    return sorted(matching, key=lambda item: item[2].field_mask.bit_count())


@lru_cache(maxsize=1 << 14)
def _skeleton(shapes: tuple[str, ...], tokens: Tokens) -> tuple[Tokens, tuple[str, ...]]:
    modifiers = tuple(token for token in tokens if position_of(token) is None)
    return modifiers, tuple(pattern_from(position, shape, tokens) for position, shape in enumerate(shapes))


@lru_cache(maxsize=1 << 16)
def operand_in(shape: str, pattern: str, fields: tuple[Field, ...], word: int, reuse: bool) -> Operand:
    """Return the operand that these fields of the word hold."""
    if not fields:
        return Operand("name", pattern)
    if shape == "I":
        value = fields[0].get_real(word) if fields[0].type in REALS else math.nan
        # Hexadecimal also keeps the payload of a NaN.
        return number_operand(fields[0].get_integer(word)) if math.isnan(value) else real_operand(value)
    files = [name for name in PLACEHOLDER.findall(shape) if name != "I"]
    registers = tuple(field.get_register(word, file) for field, file in zip(fields, files, strict=False))
    numbers = tuple(field.get_integer(word) for field in fields[len(files) :])
    kind = "register" if "[" not in shape else "constant" if shape.startswith(("c[", "cx[")) else "address"
    return Operand(kind, pattern, registers, numbers, reuse)


@cache
def guard_in(word: int, file: str) -> Operand | None:
    """Return the guard predicate of a word whose other bits are zero, or None if it is the usual PT."""
    bits = word >> GUARD_SHIFT
    if bits == CONSTANT_INDEX[file]:
        return None
    return Operand("register", "!" * (bits >> 3) + file, (Register(file, bits & 7),))
