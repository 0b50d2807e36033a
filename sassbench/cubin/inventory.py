"""Summarise the kernels of a binary, as `disasm --list` shows them, without decoding any instruction."""

from collections.abc import Iterator
from typing import NamedTuple

from sassbench.arch import Arch, known_archs
from sassbench.cubin.attributes import Code
from sassbench.cubin.binary import Binary
from sassbench.cubin.kernel_names import NoSuchKernel, chosen_names
from sassbench.cubin.read import read_outline
from sassbench.cubin.references import listed_offsets
from sassbench.sass.instruction import WORD_BYTES


class Resources(NamedTuple):
    instructions: int
    registers: int
    shared_bytes: int
    stack_bytes: int
    spills: int
    """The stores and loads that the compiler has marked as spilling or refilling a register."""


class Listed(NamedTuple):
    name: str
    arch: Arch
    resources: Resources | None
    """None for an architecture whose cubins cannot be read."""


def inventory(binary: Binary, arch: Arch | None, wanted: str | None) -> Iterator[Listed]:
    """Yield the kernels of one architecture or of all. Raises InputError if there are none, or none is `wanted`."""
    is_empty, mismatch = True, None
    for each in [binary.chosen_arch(arch)] if arch else binary.archs:
        try:
            for listed in (_measured if each in known_archs() else _named)(binary, each, wanted):
                is_empty = False
                yield listed
        except NoSuchKernel as error:
            mismatch = error
    if is_empty:
        raise mismatch or binary.no_code()


def _measured(binary: Binary, arch: Arch, wanted: str | None) -> Iterator[Listed]:
    for found, cubin, code in binary.survey(arch, wanted):
        outline = read_outline(cubin, code)
        spills = sum(len(listed_offsets(each) or ()) for each in code.attributes if each.code == Code.ANNOTATIONS)
        sizes = code.registers, outline.shared_bytes, outline.stack_bytes
        yield Listed(found.name, cubin.arch, Resources(code.section.size // WORD_BYTES, *sizes, spills))


def _named(binary: Binary, arch: Arch, wanted: str | None) -> Iterator[Listed]:
    names = dict.fromkeys(symbol for place in binary.places(arch) for symbol in binary.symbols(place))
    chosen = chosen_names(names, wanted) if wanted else names
    return (Listed(name, arch, None) for name in names if name in chosen)
