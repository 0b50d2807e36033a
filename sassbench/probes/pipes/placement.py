"""Gives an example instruction the registers, numbers and addresses that the probe's kernels have prepared."""

from collections import Counter
from collections.abc import Mapping, Sequence

from sassbench.arch import Arch
from sassbench.sass.effects import alignment_of
from sassbench.sass.instruction import Instruction, Operand, Register, number_operand
from sassbench.sass.layout import kernel_layout
from sassbench.sass.operands import parse_operand, real_operand
from sassbench.sass.roles import Field, roles_of

Numbers = Mapping[str, Sequence[int]]  # for each file: where its first operand goes, its second, and so on

# sass_templates/instruction_frame.sass.j2 sets these up.
_LANE_OFFSETS = {0: "R8", 1: "R9", 2: "R10", 4: "R11"}  # by the words that each lane moves
_ZERO = "UR6"
_SHARED_OFFSET = 0x400  # above the part that sm_90 reserves
_CONSTANT_PARAMETER = 8

_ANY_INPUT_MATTERS = 0x96  # the look-up table of a ^ b ^ c


def placed(instruction: Instruction, arch: Arch, results: Numbers, sources: Numbers) -> Instruction:
    """Assign real registers, even to RZ and PT, except a spare predicate result. Memory data gets consecutive ones."""
    roles = roles_of(instruction, arch)
    operands = list(instruction.operands)
    taken: Counter[tuple[bool, str]] = Counter()
    following = None
    for field in register_fields(instruction, arch):
        if field.written and field.file.endswith("P") and _is_spare(field, instruction, arch):
            continue
        numbers = (results if field.written else sources)[field.file]
        number = numbers[min(taken[field.written, field.file], len(numbers) - 1)]
        taken[field.written, field.file] += 1
        number -= number % alignment_of(field)
        if roles.memory and not field.written:
            number = following or number
            following = number + field.count
        operands[field.operand] = operands[field.operand]._replace(registers=(Register(field.file, number),))
    return instruction._replace(operands=tuple(operands))


def register_fields(instruction: Instruction, arch: Arch) -> list[Field]:
    """Return the register fields that are whole operands, not parts of an address."""
    return [field for field in roles_of(instruction, arch).fields if instruction.operands[field.operand].register]


def prepared(instruction: Instruction, arch: Arch) -> Instruction:
    """Give the instruction valid addresses, and immediates that let every source affect the result."""
    roles = roles_of(instruction, arch)
    words = max((field.count for field in register_fields(instruction, arch)), default=1)
    if roles.memory and instruction.opcode.endswith("SM"):  # a lane addresses a whole row of a matrix
        words = 4
    operands = [_prepared(operand, words, arch) for operand in instruction.operands]
    if instruction.opcode == "SHFL":  # as it is nearly always written; a real predicate result takes 6 cycles more
        operands[0] = parse_operand("PT")
    if "SP" in instruction.modifiers:  # the only selector that every sparse shape has
        operands[-1] = number_operand(0)
    if "LUT" in instruction.modifiers:
        tables = [position for position, operand in enumerate(operands) if operand.kind == "number"]
        operands[tables[0 if instruction.opcode.endswith("PLOP3") else -1]] = number_operand(_ANY_INPUT_MATTERS)
    return instruction._replace(operands=tuple(operands))


def _prepared(operand: Operand, words: int, arch: Arch) -> Operand:
    if operand.kind == "number":
        return real_operand(1.5) if operand.pattern == "F" else number_operand(int(operand.numbers[0]) or 1)
    if operand.kind not in ("address", "constant"):
        return operand
    index = {"R": _LANE_OFFSETS[words if operand.kind == "address" else 0], "UR": _ZERO}
    terms = [index[register.file] for register in operand.registers]
    if operand.kind == "address":
        return parse_operand(f"[{'+'.join([*terms, hex(_SHARED_OFFSET)])}]")
    offset = kernel_layout(arch).parameter_base + _CONSTANT_PARAMETER
    return parse_operand(f"c[0x0][{'+'.join([*terms, hex(offset)])}]")._replace(pattern=operand.pattern)


def _is_spare(field: Field, instruction: Instruction, arch: Arch) -> bool:
    """Say whether the field is a discarded result, such as PT, of an instruction that has another result."""
    results = [each for each in register_fields(instruction, arch) if each.written]
    return len(results) > 1 and instruction.operands[field.operand].registers[0].is_constant
