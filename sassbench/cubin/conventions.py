"""Each architecture's cubin conventions, from arch/cubin.toml, and the values that NVIDIA packs into ELF fields."""

from functools import cache
from typing import NamedTuple

from sassbench.arch import Arch

BARRIERS_SHIFT, BARRIERS_MASK = 20, 0x7F  # in a code section's flags, in ABI 7
REGISTERS_SHIFT = 24  # in a code section's info, above its symbol
CODE_ALIGNMENT = 128
OLD_ABI, NEW_ABI = 7, 8


class Conventions(NamedTuple):
    abi: int
    flags: int
    spare_registers: int
    least_registers: int
    registers_in_section_header: bool
    declares_ctaid_z: bool
    least_padding: int
    fixed_attributes: list[str]
    compatibility: str
    opcode_mask: int
    exit_opcode: int
    flow_opcodes: list[int]


@cache
def conventions(arch: Arch) -> Conventions:
    facts = arch.facts("cubin")["conventions"]
    return Conventions(*(facts[name] for name in Conventions._fields))
