"""Where a kernel's parameters, launch constants and shared memory lie, and the limits on its resources."""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from sassbench.arch import Arch

CONSTANT_BANK = 3


class Layout(NamedTuple):
    parameter_base: int
    shared_base: int
    launch_constants: Mapping[str, int]
    descriptor_load: str

    @property
    def builtins(self) -> dict[str, str]:
        """Map the names that are predefined in every source to the operands that they stand for."""
        constants = {name: f"c[0x0][{offset:#x}]" for name, offset in self.launch_constants.items()}
        return constants | {"sharedBase": hex(self.shared_base)}


class Limits(NamedTuple):
    parameter_bytes: int
    constant_bytes: int
    static_shared_bytes: int
    stack_bytes: int
    threads: int
    registers: int
    registers_per_block: int
    barriers: int


@cache
def kernel_layout(arch: Arch) -> Layout:
    facts = arch.facts("cubin")["layout"]
    return Layout(*(facts[name] for name in Layout._fields))


@cache
def kernel_limits(arch: Arch) -> Limits:
    facts = arch.facts("cubin")["limits"]
    return Limits(*(facts[name] for name in Limits._fields))


def highest_usable_register(arch: Arch) -> int:
    """Return the highest register that code may name: a kernel has to declare a few more than it uses."""
    return kernel_limits(arch).registers - int(arch.facts("cubin")["conventions"]["spare_registers"]) - 1


def stack_pointer(arch: Arch) -> int:
    return int(arch.facts("opcodes")["registers"]["stack_pointer"])


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple
