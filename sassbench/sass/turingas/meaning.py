"""Translate an instruction from turingas's spelling to nvdisasm's spelling for the target architecture."""

from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from sassbench.arch import Arch
from sassbench.sass.batches import Batch, Column
from sassbench.sass.instruction import RZ, Instruction, Operand, Register, register_operand
from sassbench.sass.layout import kernel_layout
from sassbench.sass.operands import parse_operand
from sassbench.sass.spelling import DESCRIBED_OPCODES

GLOBAL_ACCESSES = frozenset({"LDG", "STG", "RED", "ATOMG"})
STRENGTHS, SCOPES = ("CONSTANT", "STRONG"), ("CTA", "SM", "GPU", "SYS")
_SHARED_ACCESSES = frozenset({"LDS", "STS", "ATOMS", "LDSM", "LDGSTS"})
_SHIFT_TYPES = frozenset({"S32", "U32", "S64", "U64"})
_CARRIES_IN = {"IADD3": 2, "UIADD3": 2, "IMAD": 1, "LEA": 1, "ULEA": 1}


class Reading(NamedTuple):
    default_stalls: Mapping[str, int]
    silent: Mapping[str, Sequence[str]]
    orderings: Mapping[str, str]
    renamed: Mapping[str, str]
    uses_descriptor: bool


@cache
def reading(arch: Arch) -> Reading:
    facts = arch.facts("turingas")["reading"]
    return Reading(*(facts[name] for name in Reading._fields))


def default_stall(instruction: Instruction, arch: Arch) -> int:
    stalls = reading(arch).default_stalls
    return stalls.get(".".join((instruction.opcode, *instruction.modifiers[:1])), stalls.get(instruction.opcode, 1))


def translated(instruction: Instruction, arch: Arch, descriptor: Register) -> Instruction:
    opcode, operands = instruction.opcode, instruction.operands
    modifiers = _modifiers(opcode, instruction.modifiers, arch)
    if opcode == "CS2R" and not modifiers and operands and operands[-1].pattern != "SRZ":
        modifiers = ("32",)
    operands = _with_defaults(opcode, modifiers, operands)
    addresses = [position for position, operand in enumerate(operands) if operand.kind == "address"]
    instruction = instruction._replace(
        opcode=reading(arch).renamed.get(opcode, opcode), modifiers=modifiers, operands=operands
    )
    if addresses and opcode in _SHARED_ACCESSES:
        shared = operands[addresses[0]]
        offset = shared.numbers[-1] + kernel_layout(arch).shared_base
        instruction = instruction.with_operand(addresses[0], shared._replace(numbers=(*shared.numbers[:-1], offset)))
    if addresses and reading(arch).uses_descriptor and "E" in modifiers and opcode in DESCRIBED_OPCODES:
        instruction = instruction.with_operand(addresses[-1], _described(operands[addresses[-1]], descriptor))
    return instruction


def translated_batch(batch: Batch, arch: Arch, descriptor: Register) -> Batch | None:
    """Translate a whole batch, or return None if a written operand changes, so that each row needs translating."""
    example, written = translated(batch.example, arch, descriptor), len(batch.operands)
    if example.operands[:written] != batch.example.operands:
        return None
    defaults = (Column([operand], bytes(len(batch.indices))) for operand in example.operands[written:])
    return batch._replace(example=example, operands=(*batch.operands, *defaults))


@lru_cache(maxsize=1 << 12)
def _modifiers(opcode: str, written: tuple[str, ...], arch: Arch) -> tuple[str, ...]:
    modifiers = [modifier for modifier in written if modifier not in reading(arch).silent.get(opcode, ())]
    if opcode in GLOBAL_ACCESSES:
        strength = [modifier for modifier in modifiers if modifier in STRENGTHS]
        scope = [modifier for modifier in modifiers if modifier in SCOPES]
        ordering = ".".join(strength + (scope or ["SYS"]))
        modifiers = [modifier for modifier in modifiers if modifier not in strength + scope]
        modifiers += filter(None, reading(arch).orderings.get(ordering, ordering).split("."))
    if opcode in ("SHF", "USHF") and not _SHIFT_TYPES.intersection(modifiers):
        modifiers.insert(1, "U32")
    if opcode == "BAR" and not modifiers:
        modifiers.append("SYNC")
    return tuple(modifiers)


def _with_defaults(opcode: str, modifiers: tuple[str, ...], operands: tuple[Operand, ...]) -> tuple[Operand, ...]:
    """Add the default operands that turingas lets a source leave out and that nvdisasm prints."""
    if opcode == "P2R" and len(operands) == 3:
        return (*operands[:2], register_operand(RZ), operands[2])
    wanted = 1 if opcode == "LOP3" else _CARRIES_IN.get(opcode, 0) if "X" in modifiers else 0
    if not wanted:
        return operands
    written = sum(operand.shape in ("P", "UP") for operand in operands[-wanted:])
    return operands + (parse_operand("!UPT" if opcode[0] == "U" else "!PT"),) * (wanted - written)


def _described(address: Operand, descriptor: Register) -> Operand:
    if address.shape != "[R+I]":
        return address
    return address._replace(pattern="desc[UR][R.64+I]", registers=(descriptor, *address.registers))
