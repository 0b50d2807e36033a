"""Handle cases where nvdisasm's text and the bits differ: IMAD's aliases, the hidden descriptor, NaNs and widths."""

from sassbench.arch import Arch
from sassbench.sass.instruction import RZ, Instruction, Operand, Register, is_named, number_operand
from sassbench.sass.operands import format_operand

IMAD_ALIASES = ("MOV", "IADD", "SHL")
HIDDEN = ".hidden"
DEFAULT_DESCRIPTOR = Register("UR", 4)
DESCRIBED_OPCODES = frozenset({"LD", "ST", "LDG", "STG", "LDGSTS", "ATOM", "ATOMG", "RED", "REDG"})

_NEGATIVE_NAN = number_operand(0xFFC00000)
_SHIFTS = frozenset(1 << n for n in range(1, 31)) - {1 << 16}  # nvdisasm leaves 0x10000 as a product


def has_alias(instruction: Instruction) -> bool:
    return instruction.opcode == "IMAD" and any(alias in instruction.modifiers for alias in IMAD_ALIASES)


def without_alias(instruction: Instruction) -> Instruction:
    """Strip the alias from IMAD.MOV, IMAD.IADD or IMAD.SHL, each of which is a plain IMAD with particular operands."""
    if not has_alias(instruction):
        return instruction
    return instruction._replace(modifiers=tuple(m for m in instruction.modifiers if m not in IMAD_ALIASES))


def with_alias(instruction: Instruction) -> Instruction:
    """Add to a plain IMAD the alias (MOV, IADD or SHL) that nvdisasm prints for its operands, if there is one."""
    if instruction.opcode != "IMAD" or instruction.modifiers not in ((), ("U32",)) or len(instruction.operands) != 4:
        return instruction
    if any("UR" in operand.shape for operand in instruction.operands):
        return instruction
    fitting = [alias for alias in IMAD_ALIASES if alias_fits(alias, instruction)]
    if not fitting or (fitting[0] == "SHL" and instruction.operands[2].numbers[0] not in _SHIFTS):
        return instruction
    return instruction._replace(modifiers=(fitting[0], *instruction.modifiers))


def alias_fits(alias: str, instruction: Instruction) -> bool:
    """Return whether the operands of a four-operand IMAD make it the move, addition or shift that `alias` names."""
    _, a, b, c = instruction.operands
    factor = b.numbers[0] if b.kind == "number" else None
    if alias == "MOV":
        return a.registers == (RZ,) or b.register == RZ or factor == 0 or (factor == 1 and c.register == RZ)
    if alias == "IADD":
        return factor == 1
    return isinstance(factor, int) and (factor & 0xFFFFFFFF).bit_count() == 1 and c.register == RZ


def with_nan_bits(instruction: Instruction) -> Instruction:
    """Give the NaN in `MUFU.RSQ R0, -QNAN` the bits that ptxas always uses there. Elsewhere a NaN's bits vary."""
    if instruction.mnemonic == "MUFU.RSQ" and [format_operand(o) for o in instruction.operands[1:]] == ["-QNAN"]:
        return instruction.with_operand(1, _NEGATIVE_NAN)
    return instruction


def ambiguous_operand(instruction: Instruction, arch: Arch) -> tuple[int, str] | None:
    """Find an operand that the compiler encodes in either of two ways. Return its position and how to spell each."""
    for line in arch.facts("spelling")["ambiguous"]["lines"]:
        for position, operand in enumerate(instruction.operands):
            if operand.shape == line["shape"] and any(is_named(instruction.mnemonic, m) for m in line["mnemonics"]):
                return position, line["write"]
    return None


def with_descriptor(instruction: Instruction, descriptor: Register) -> Instruction | None:
    """Rewrite the address `[R2.64]` as `desc[UR4][R2.64].hidden`. Return None if there is no such address."""
    if instruction.opcode not in DESCRIBED_OPCODES:
        return None
    for position, operand in reversed(list(enumerate(instruction.operands))):
        if operand.kind == "address":
            if operand.shape not in ("[R+I]", "[I]"):
                return None
            return instruction.with_operand(position, _described(operand, descriptor))
    return None


def _described(address: Operand, descriptor: Register) -> Operand:
    return address._replace(pattern=f"desc[UR]{address.pattern}{HIDDEN}", registers=(descriptor, *address.registers))
