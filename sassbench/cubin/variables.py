"""The `__constant__` and `__device__` variables of a cubin."""

from typing import NamedTuple

from sassbench.cubin import elf
from sassbench.cubin.image import Cubin
from sassbench.sass.layout import CONSTANT_BANK

_CONSTANT_SECTION = f".nv.constant{CONSTANT_BANK}"
_SECTIONS = (_CONSTANT_SECTION, ".nv.global", ".nv.global.init")
_COMPILERS_OWN = ("$", "__cudart_", "__unnamed_")  # strings, and the tables of the mathematical functions
POINTER_BYTES = 8


class ModuleVariable(NamedTuple):
    name: str
    size: int
    is_constant: bool
    is_blank: bool
    """It has no initial value but zero, so the host program is likely to fill it."""
    pointers: tuple[int, ...]
    """The offsets at which the loader writes an address, which differs from one load to the next."""


def module_variables(cubin: Cubin) -> list[ModuleVariable]:
    """Return the variables that the cubin's source declares."""
    tables = [section for section in cubin.elf.sections if section.type in (elf.SHT_REL, elf.SHT_RELA)]
    found = []
    for number, section in enumerate(cubin.elf.sections):
        if section.name not in _SECTIONS:
            continue
        relocated = [each.offset for table in tables if table.info == number for each in elf.read_relocations(table)]
        for symbol in cubin.symbols:
            if symbol.section == number and symbol.size and not symbol.name.startswith(_COMPILERS_OWN):
                pointers = tuple(at - symbol.value for at in relocated if 0 <= at - symbol.value < symbol.size)
                is_blank = not pointers and not any(section.data[symbol.value : symbol.value + symbol.size])
                is_constant = section.name == _CONSTANT_SECTION
                found.append(ModuleVariable(symbol.name, symbol.size, is_constant, is_blank, pointers))
    return found
