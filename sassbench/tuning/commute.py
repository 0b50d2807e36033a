"""Find the operands that can be swapped without changing any bit of the result."""

from sassbench.arch import Arch
from sassbench.errors import AsmError
from sassbench.sass.encode import encode_word
from sassbench.sass.instruction import Instruction


def swapped(instruction: Instruction, arch: Arch) -> Instruction | None:
    """Return the instruction with its first two sources and their signs swapped, or None if they cannot be."""
    operands = instruction.operands
    allowed = arch.facts("opcodes")["commutative"].get(instruction.opcode)
    if allowed is None or not set(instruction.modifiers) <= set(allowed.split()):
        return None
    if any(operand.shape != "R" for operand in operands[:3]) or operands[1] == operands[2]:
        return None
    return instruction.with_operand(1, operands[2]).with_operand(2, operands[1])


def spellings(instruction: Instruction, arch: Arch) -> list[Instruction]:
    """Return the instruction and, if it can be encoded, its commuted form, both without reuse flags."""
    plain = instruction.with_reuse(set())
    if other := swapped(plain, arch):
        try:
            encode_word(other, arch)
        except AsmError:
            return [plain]
        return [plain, other]
    return [plain]
