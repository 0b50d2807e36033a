"""Turn an instruction into its 128-bit word, or refuse it."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache, partial
from types import MappingProxyType
from typing import NamedTuple

from sassbench.arch import Arch
from sassbench.errors import AsmError
from sassbench.sass import tables
from sassbench.sass.batches import Batch, united
from sassbench.sass.control import MAX_STALL, Control
from sassbench.sass.effects import misaligned, wide_fields
from sassbench.sass.fields import REALS, Field
from sassbench.sass.forms import GUARD_SHIFT, Form
from sassbench.sass.instruction import (
    CONSTANT_INDEX,
    RAW,
    WORD_BYTES,
    Instruction,
    Operand,
    Register,
    branch_target,
    has_reuse,
    label_operand,
    number_operand,
)
from sassbench.sass.refusals import refusal
from sassbench.sass.roles import roles_of
from sassbench.sass.spelling import (
    DEFAULT_DESCRIPTOR,
    IMAD_ALIASES,
    alias_fits,
    ambiguous_operand,
    with_descriptor,
    with_nan_bits,
    without_alias,
)
from sassbench.sass.syntax import CONTROL, GUARD, MNEMONIC, problem_at
from sassbench.sass.tokens import tokens_of

DEFAULT_CONTROL = Control(MAX_STALL, yields=True)
STALLS_WITHOUT_YIELD = range(1, 12)
_NO_LABELS: Mapping[str, int] = MappingProxyType({})
_UNGUARDED = CONSTANT_INDEX["P"] << GUARD_SHIFT
_MOST_REMEMBERED = 1 << 16


class _Slot(dict[Operand, int]):
    """A cache of the encoded bits of the operands seen in one position. Forms with the same layout share it."""

    def __init__(self, fields: tuple[Field, ...], reuse_bit: int | None) -> None:
        self.fields, self.reuse_bit = fields, reuse_bit
        self.bases = lru_cache(_MOST_REMEMBERED)(partial(_register_bits, fields))
        self.offsets = lru_cache(_MOST_REMEMBERED)(partial(_offset_bits, fields))

    def of_each(self, operands: Sequence[Operand]) -> list[int]:
        """Encode operands of one form. An address seldom repeats, so its registers and offset are cached separately."""
        if operands[0].kind != "address" or operands[0].reuse:
            return list(map(self.__getitem__, operands))
        return [self.bases(operand.registers) | self.offsets(operand.numbers) for operand in operands]

    def __missing__(self, operand: Operand) -> int:
        bits = operand_bits(operand, self.fields)
        if operand.reuse:
            if self.reuse_bit is None:
                raise ValueError("this operand cannot take .reuse")
            bits |= 1 << self.reuse_bit
        if len(self) < _MOST_REMEMBERED:
            self[operand] = bits
        return bits


_slot = lru_cache(maxsize=None)(_Slot)


class _Plan(NamedTuple):
    """The part of an encoding that depends only on the instruction's mnemonic and operand patterns."""

    form: Form
    word: int
    slots: tuple[_Slot, ...]
    placed: tuple[int, ...]  # the operands whose bits depend on labels or on the instruction's address
    aliases: tuple[str, ...]
    wide_on: Arch | None  # set if it has pairs or quads, which must be aligned


_PLANS: dict[tuple[object, ...], tuple[_Plan, ...]] = {}


def encode_word(
    instruction: Instruction,
    arch: Arch,
    address: int = 0,
    labels: Mapping[str, int] = _NO_LABELS,
    descriptor: Register | None = None,
) -> int:
    """Encode the instruction at `address`, given the addresses of the labels. Raises AsmError.

    With no control code, it stalls for 15 cycles and yields. `descriptor` is the register that a global access holds
    where nvdisasm hides it (see `needs_descriptor`); the default is UR4.
    """
    if instruction.opcode == RAW:
        return int(instruction.operands[0].numbers[0])
    if instruction.opcode == "MUFU":
        instruction = with_nan_bits(instruction)
    plans = _plans(instruction, arch)
    if not plans:
        instruction = _completed(instruction, arch, labels, descriptor)
        plans = _plans(instruction, arch)
    try:
        return _filled(plans[0], instruction, address, labels)
    except AsmError:
        for plan in plans[1:]:
            try:
                return _filled(plan, instruction, address, labels)
            except AsmError:
                continue
        raise


def encode_batch(batch: Batch, arch: Arch) -> Iterable[int] | None:
    """Encode every row of a batch, or return None if `encode_word` must encode each row or report what is wrong."""
    plans = _plans(batch.example, arch)
    if not plans or plans[0].placed or plans[0].form.twins:
        return None
    form, word, slots, _, aliases, wide_on = plans[0]
    if wide_on and any(misaligned(specimen, arch) for specimen in batch.specimens()):
        return None
    reuses = has_reuse(batch.example)
    places = zip(slots, batch.operands, strict=True)
    try:
        for instruction in batch.rows() if aliases else ():
            _check_aliases(instruction, aliases)
        controls = [word | _control_bits(control, reuses, form.lacks) for control in batch.controls.distinct]
        guards = [_guard_bits(guard, form.guard) for guard in batch.guards.distinct]
        columns = [(column, slot.of_each(column.distinct)) for slot, column in places]
    except ValueError:
        return None
    return united([*columns, (batch.guards, guards), (batch.controls, controls)])


def needs_descriptor(instruction: Instruction, arch: Arch) -> bool:
    """Return whether the word holds a descriptor register that the text omits, as nvdisasm does for sm_80 to sm_89."""
    described = with_descriptor(instruction, DEFAULT_DESCRIPTOR)
    return bool(described and not _plans(instruction, arch) and _plans(described, arch))


def reusable(instruction: Instruction, arch: Arch) -> tuple[int, ...]:
    """Return the positions of the operands that can take .reuse."""
    plans = _plans(instruction, arch)
    return tuple(position for position, _ in plans[0].form.reuse) if plans else ()


def lacked_scoreboards(instruction: Instruction, arch: Arch) -> tuple[str, ...]:
    """Return the scoreboards, "read" and "write", that this instruction cannot take."""
    plans = _plans(instruction, arch)
    return plans[0].form.lacks if plans else ()


def operand_bits(operand: Operand, fields: tuple[Field, ...]) -> int:
    """Return an operand's bits within the word. Raises ValueError if a value does not fit its field."""
    bits = _register_bits(fields, operand.registers) if operand.registers else 0
    for number, field in zip(operand.numbers, fields[len(operand.registers) :], strict=True):
        if field.type in REALS and operand.pattern != "I":
            bits |= field.put_real(number)
        elif not isinstance(number, int):
            raise ValueError(f"expected an integer, not {number}")
        elif field.type in REALS and number < 0:
            raise ValueError("a hexadecimal number here gives the bits of a float, and has no sign")
        else:
            bits |= field.put_integer(number, either_sign=operand.kind == "number")
    return bits


def _register_bits(fields: tuple[Field, ...], registers: tuple[Register, ...]) -> int:
    return sum(map(Field.put_register, fields, registers))


def _offset_bits(fields: tuple[Field, ...], offsets: tuple[int, ...]) -> int:
    return sum(map(Field.put_integer, fields[len(fields) - len(offsets) :], offsets))


def _plans(instruction: Instruction, arch: Arch) -> tuple[_Plan, ...]:
    # A name such as `R` must not pass for the register pattern R.
    key = (arch, instruction[0], instruction[1], *[o[1] if o[2] or o[3] else o for o in instruction[2]])
    plans = _PLANS.get(key)
    if plans is None:
        if len(_PLANS) >= _MOST_REMEMBERED:
            _PLANS.clear()
        plans = _PLANS[key] = _planned(instruction, arch)
    return plans


def _planned(instruction: Instruction, arch: Arch) -> tuple[_Plan, ...]:
    if ambiguous_operand(instruction, arch):
        return ()
    operands, plain = instruction.operands, without_alias(instruction)
    tokens, target = tokens_of(plain), branch_target(instruction)
    aliases = tuple(m for m in instruction.modifiers if m in IMAD_ALIASES and plain is not instruction)
    placed = tuple(n for n, operand in enumerate(operands) if n == target or operand.kind == "label")
    wide_on = arch if wide_fields(roles_of(instruction, arch)) else None
    plans = []
    for form in tables.forms(instruction.opcode, arch, tuple(operand.shape for operand in operands)):
        if (word := form.word_for(tokens)) is not None:
            reuse = dict(form.reuse)
            slots = tuple(_slot(fields, reuse.get(n)) for n, fields in enumerate(form.operand_fields))
            plans.append(_Plan(form, word, slots, placed, aliases, wide_on))
    return tuple(plans)


def _completed(
    instruction: Instruction, arch: Arch, labels: Mapping[str, int], descriptor: Register | None
) -> Instruction:
    """Fill in what the text leaves implicit: turn bare names into labels, and add the hidden descriptor if needed."""
    target = branch_target(instruction)
    for position, operand in enumerate(instruction.operands):
        if operand.kind == "name" and (operand.pattern in labels or position == target):
            instruction = instruction.with_operand(position, label_operand(operand.pattern))
    for candidate in (instruction, with_descriptor(instruction, descriptor or DEFAULT_DESCRIPTOR)):
        if candidate and _plans(candidate, arch):
            return candidate
    raise AsmError([refusal(without_alias(instruction), arch)])


def _filled(plan: _Plan, instruction: Instruction, address: int, labels: Mapping[str, int]) -> int:
    form, word, slots, placed, aliases, wide_on = plan
    operands = _located(instruction, placed, address, labels) if placed else instruction.operands
    place = 0
    try:
        for slot in slots:
            word |= slot[operands[place]]
            place += 1
        for first, place in form.twins:
            shared = form.operand_masks[first] & form.operand_masks[place]
            if (slots[first][operands[first]] ^ slots[place][operands[place]]) & shared:
                raise ValueError(
                    f"this operand and operand {first + 1} are one field and must be the same (for idesc, plus 1)"
                )
        if wide_on and (fault := misaligned(instruction, wide_on)):
            raise AsmError([problem_at(instruction, fault[1], fault[0])])
        place = GUARD
        word |= _guard_bits(instruction.guard, form.guard)
        place = CONTROL
        word |= _control_bits(instruction.control, word & form.reuse_mask != 0, form.lacks)
        place = MNEMONIC
        if aliases:
            _check_aliases(instruction, aliases)
    except ValueError as error:
        message = f"the distance to this target, {error}" if place == branch_target(instruction) else str(error)
        raise AsmError([problem_at(instruction, message, place)]) from None
    return word


def _located(
    instruction: Instruction, placed: tuple[int, ...], address: int, labels: Mapping[str, int]
) -> tuple[Operand, ...]:
    operands = list(instruction.operands)
    for position in placed:
        operand = operands[position]
        if operand.kind == "label" and operand.pattern not in labels:
            raise AsmError([problem_at(instruction, f"there is no label '{operand.pattern[:80]}'", position)])
        value = labels[operand.pattern] if operand.kind == "label" else operand.numbers[0]
        if position == branch_target(instruction):
            if not isinstance(value, int) or value % WORD_BYTES:
                message = f"a target is the address of an instruction: a multiple of {WORD_BYTES}, or a label"
                raise AsmError([problem_at(instruction, message, position)])
            value -= address + WORD_BYTES
        operands[position] = number_operand(int(value))
    return tuple(operands)


@lru_cache(maxsize=256)
def _guard_bits(guard: Operand | None, file: str) -> int:
    if guard is None:
        return _UNGUARDED
    predicate = guard.registers[0]
    if predicate.file != file or not 0 <= predicate.number <= CONSTANT_INDEX[file]:
        raise ValueError(f"the guard of this instruction is one of {file}0 to {file}6, not {predicate}")
    return (predicate.number | guard.negated << 3) << GUARD_SHIFT


@lru_cache(maxsize=1 << 16)
def _control_bits(control: Control | None, reuses: bool, lacks: tuple[str, ...]) -> int:
    if control is None:
        control = Control(STALLS_WITHOUT_YIELD[-1]) if reuses else DEFAULT_CONTROL
    bits = control.bits()
    if not control.yields and control.stall not in STALLS_WITHOUT_YIELD:
        raise ValueError(f"stall {control.stall} needs the yield flag (Y): without it, a stall is 1 to 11")
    if reuses and control.yields:
        raise ValueError("an instruction with .reuse cannot yield (Y)")
    for scoreboard in lacks:
        if getattr(control, scoreboard) is not None:
            raise ValueError(f"this instruction cannot set a {scoreboard} scoreboard")
    return bits


def _check_aliases(instruction: Instruction, aliases: tuple[str, ...]) -> None:
    plain = set(instruction.modifiers) <= {aliases[0], "U32"} and len(aliases) == 1 and len(instruction.operands) == 4
    if not (plain and alias_fits(aliases[0], instruction)):
        raise ValueError(f"IMAD.{aliases[0]} does not describe these modifiers and operands: write IMAD without it")
