"""Decode many words quickly, with the same results as `decode_word`.

`decode_word` proves each result by encoding it again. Most words differ from an earlier one only in their operands,
guard and control code, and the encoder judges each of those alone. So the first word of a kind is proven in full and
becomes a template, and each later operand and control code is proven once. Any other word goes to `decode_word`.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, partial
from typing import TypeVar

from sassbench.arch import Arch
from sassbench.errors import AsmError
from sassbench.sass import tables
from sassbench.sass.control import CONTROL_MASK, Control
from sassbench.sass.decode import candidates, decode_word, guard_in, instruction_in, operand_in
from sassbench.sass.effects import misaligned, wide_fields
from sassbench.sass.encode import encode_word, operand_bits
from sassbench.sass.fields import Field
from sassbench.sass.forms import GUARD_MASK, OPCODE_MASK, Form
from sassbench.sass.instruction import WORD_BYTES, Instruction, Operand, branch_target, has_reuse
from sassbench.sass.roles import MASKED_OPCODES, roles_of
from sassbench.sass.spelling import with_alias, without_alias
from sassbench.sass.tokens import tokens_of

T = TypeVar("T")

_MOST_REMEMBERED = 1 << 14
_new_instruction = partial(tuple.__new__, Instruction)


class _Unusual(Exception):
    """A part of a word is not what its template can vouch for."""


class _Memo(dict[int, T]):
    """The results of a function of some bits of the word, looked up at the speed of a dictionary."""

    def __init__(self, function: Callable[[int], T]) -> None:
        self._function = function

    def __missing__(self, bits: int) -> T:
        if len(self) >= _MOST_REMEMBERED:
            self.clear()
        value = self[bits] = self._function(bits)
        return value


class _Template:
    """The decoder of the words that differ from a proven example only in operands, guard and control code."""

    def __init__(self, example: Instruction, word: int, form: Form, arch: Arch) -> None:
        self._example, self._word, self._arch = example, word, arch
        wide = {field.operand for field in wide_fields(roles_of(example, arch))}
        self._operands = []
        for position, operand in enumerate(example.operands):
            memo = _operands(form.shapes[position], operand.pattern, form.operand_fields[position], operand.reuse)
            aligned = _Memo(partial(self._aligned, position, memo)) if position in wide else memo
            self._operands.append((aligned, form.operand_masks[position]))
        self._guards = _guards(form.guard)
        self._controls = _controls(arch).setdefault((form.lacks, has_reuse(example)), _Memo(self._control))

    def _aligned(self, position: int, operands: _Memo[Operand], bits: int) -> Operand:
        if misaligned(self._example.with_operand(position, operands[bits]), self._arch):
            raise _Unusual
        return operands[bits]

    def _control(self, bits: int) -> Control:
        control = Control.of_word(bits)
        with suppress(AsmError):
            if encode_word(self._example._replace(control=control), self._arch) == self._word & ~CONTROL_MASK | bits:
                return control
        raise _Unusual

    def decode(self, word: int) -> Instruction:
        opcode, modifiers = self._example[:2]
        operands = tuple([memo[word & mask] for memo, mask in self._operands])
        guard, control = self._guards[word & GUARD_MASK], self._controls[word & CONTROL_MASK]
        instruction: Instruction = _new_instruction((opcode, modifiers, operands, guard, control, "", 0, ""))
        return with_alias(instruction) if opcode == "IMAD" else instruction


def decode_words(words: Iterable[int], arch: Arch) -> list[Instruction]:
    """Decode a kernel's words, the first of which is at address 0."""
    instructions, by_opcode = list[Instruction](), _forms(arch)
    for word in words:
        instruction = None
        for fixed_mask, base, kind_mask, form, templates in by_opcode[word & OPCODE_MASK]:
            if word & fixed_mask != base:
                continue
            if template := templates.get(kind := word & kind_mask):
                try:  # noqa: SIM105, since this is the innermost loop
                    instruction = template.decode(word)
                except _Unusual:
                    pass
            elif form.tokens_in(word) is None:
                continue
            elif kind not in templates and len(templates) < _MOST_REMEMBERED:
                templates[kind] = _template(word, form, arch)
            break
        instructions.append(instruction or decode_word(word, arch, len(instructions) * WORD_BYTES))
    return instructions


@cache
def _forms(arch: Arch) -> _Memo[list[tuple[int, int, int, Form, dict[int, _Template | None]]]]:
    """For each opcode's bits: its forms, each with the mask of the bits that a template fixes, and its templates."""
    return _Memo(
        lambda bits: [
            (fixed_mask, base, ~(form.field_mask | GUARD_MASK | CONTROL_MASK), form, {})
            for fixed_mask, base, form in candidates(bits, arch)
        ]
    )


def _template(word: int, form: Form, arch: Arch) -> _Template | None:
    """Return a template with this word as its example, or None if its parts cannot be judged one by one."""
    instruction = instruction_in(word, form)
    if instruction is None or instruction != decode_word(word, arch):
        return None
    if form.twins or form.opcode in MASKED_OPCODES or branch_target(instruction) is not None:
        return None
    example = without_alias(instruction)
    rivals = tables.forms(form.opcode, arch, tuple(operand.shape for operand in example.operands))
    preferred = next((rival for rival in rivals if rival.word_for(tokens_of(example)) is not None), None)
    return _Template(example, word, form, arch) if preferred == form else None


@cache
def _operands(shape: str, pattern: str, fields: tuple[Field, ...], reuse: bool) -> _Memo[Operand]:
    def proven(bits: int) -> Operand:
        operand = operand_in(shape, pattern, fields, bits, reuse)
        with suppress(ValueError):
            if operand.pattern == pattern and operand_bits(operand, fields) == bits:
                return operand
        raise _Unusual

    return _Memo(proven)


@cache
def _guards(file: str) -> _Memo[Operand | None]:
    return _Memo(partial(guard_in, file=file))


@cache
def _controls(arch: Arch) -> dict[tuple[tuple[str, ...], bool], _Memo[Control]]:
    """The legal control codes depend only on the scoreboards that a form lacks, and on whether a register is reused."""
    return {}
