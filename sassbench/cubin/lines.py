"""Read the source lines that `nvcc -lineinfo` or `-G` records for a cubin's instructions, in its DWARF line table."""

import io
from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from elftools.common.exceptions import DWARFError, ELFError
from elftools.construct import ConstructError
from elftools.dwarf.lineprogram import LineProgram
from elftools.dwarf.structs import DWARFStructs

from sassbench.cubin import elf
from sassbench.cubin.image import Cubin
from sassbench.sass.instruction import WORD_BYTES

_SECTION_SHIFT = 32  # code section n is given the address n << 32, so that an address names its section
_ADDRESS_BYTES = 8
_LENGTH_BYTES = 4


class SourceLine(NamedTuple):
    file: str
    line: int


def source_lines(cubin: Cubin) -> dict[str, dict[int, SourceLine]]:
    """Map each kernel's name to the indices of its instructions at which another source line starts."""
    names = {code.number: name for name, code in cubin.code.items()}
    found: dict[str, dict[int, SourceLine]] = defaultdict(dict)
    try:
        for address, line in _rows(_line_table(cubin)):
            section, offset = divmod(address, 1 << _SECTION_SHIFT)
            if section in names:
                found[names[section]][offset // WORD_BYTES] = line
    except (DWARFError, ELFError, ConstructError, LookupError, ArithmeticError, TypeError, ValueError):
        raise elf.DamagedCubin("its table of source lines cannot be read") from None
    return dict(found)


def _line_table(cubin: Cubin) -> bytes:
    """Return the section of line programs, with its relocations applied."""
    sections = cubin.elf.sections
    index = next((index for index, section in enumerate(sections) if section.name == ".debug_line"), None)
    if index is None:
        return b""
    data = bytearray(sections[index].data)
    for table in (each for each in sections if each.type in (elf.SHT_REL, elf.SHT_RELA) and each.info == index):
        for offset, _, number, addend in elf.read_relocations(table):
            symbol, place = cubin.symbols[number], slice(offset, offset + _ADDRESS_BYTES)
            stored = int.from_bytes(data[place], "little") if table.type == elf.SHT_REL else addend
            address = (symbol.section << _SECTION_SHIFT) + symbol.value + stored
            data[place] = address.to_bytes(_ADDRESS_BYTES, "little")
    return bytes(data)


def _rows(table: bytes) -> Iterator[tuple[int, SourceLine]]:
    structs = DWARFStructs(little_endian=True, dwarf_format=32, address_size=_ADDRESS_BYTES)
    stream, start = io.BytesIO(table), 0
    while start < len(table):
        stream.seek(start)
        header = structs.Dwarf_lineprog_header.parse_stream(stream)
        end = start + _LENGTH_BYTES + header["unit_length"]
        # NVIDIA's header has a field of its own after the files, which only the stated length accounts for.
        program_start = start + _LENGTH_BYTES + 2 + _LENGTH_BYTES + header["header_length"]
        folders = [b"", *header["include_directory"]]
        files = [
            str(PurePosixPath(*(part.decode(errors="replace") for part in (folders[each.dir_index], each.name))))
            for each in header["file_entry"]
        ]
        for entry in LineProgram(header, stream, structs, program_start, end).get_entries():
            if entry.state and not entry.state.end_sequence:
                yield entry.state.address, SourceLine(files[entry.state.file - 1], entry.state.line)
        start = end
