"""64-bit little-endian ELF: read a file, lay out a new one, or change sections and leave every other byte alone."""

import struct
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from sassbench.errors import InputError
from sassbench.sass.layout import round_up

MAGIC = b"\x7fELF"
EM_CUDA = 190
ET_REL, ET_EXEC = 1, 2
SHT_PROGBITS, SHT_SYMTAB, SHT_STRTAB, SHT_RELA, SHT_NOTE, SHT_NOBITS, SHT_REL = 1, 2, 3, 4, 7, 8, 9
SHF_WRITE, SHF_ALLOC, SHF_EXECINSTR, SHF_INFO_LINK = 1, 2, 4, 0x40
STT_OBJECT, STT_FUNC, STT_SECTION = 1, 2, 3
STB_GLOBAL, STB_WEAK = 0x10, 0x20
STO_CUDA_ENTRY = 0x10
PT_LOAD, PT_PHDR = 1, 6
PF_X, PF_W, PF_R = 1, 2, 4

HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
SECTION = struct.Struct("<IIQQQQIIQQ")
_SEGMENT = struct.Struct("<IIQQQQQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_RELOCATIONS = {SHT_REL: struct.Struct("<QII"), SHT_RELA: struct.Struct("<QIIq")}
SYMBOL_BYTES = _SYMBOL.size
# The lowest of the processor's own section types whose content may, like SHT_NOBITS, be absent from the file.
_SHT_LOPROC = 0x7000_0000
_LARGEST_ALIGNMENT = 1 << 16


class DamagedCubin(InputError):
    """A CUDA ELF file that contradicts itself."""

    def __init__(self, fault: str) -> None:
        super().__init__(f"the cubin is truncated or damaged ({fault}); copy or compile it again")


class Header(NamedTuple):
    ident: bytes
    type: int
    machine: int
    version: int
    entry: int
    segments_offset: int
    sections_offset: int
    flags: int
    header_bytes: int
    segment_bytes: int
    segment_count: int
    section_bytes: int
    section_count: int
    names_section: int

    @property
    def abi(self) -> int:
        return self.ident[8]


class Section(NamedTuple):
    name: str
    name_offset: int = 0
    type: int = 0
    flags: int = 0
    address: int = 0
    offset: int = 0
    size: int = 0
    link: int = 0
    info: int = 0
    alignment: int = 0
    entry_size: int = 0
    data: bytes = b""

    def holding(self, data: bytes) -> "Section":
        return self._replace(data=data, size=len(data))


class Segment(NamedTuple):
    type: int
    flags: int
    offset: int
    virtual_address: int
    physical_address: int
    file_size: int
    memory_size: int
    alignment: int


class Symbol(NamedTuple):
    name: str
    name_offset: int = 0
    info: int = 0
    other: int = 0
    section: int = 0
    value: int = 0
    size: int = 0

    @property
    def type(self) -> int:
        return self.info & 0xF


class Relocation(NamedTuple):
    offset: int
    type: int
    symbol: int
    addend: int = 0


class Elf(NamedTuple):
    image: bytes
    header: Header
    sections: tuple[Section, ...]
    segments: tuple[Segment, ...]


def _section_table(image: bytes) -> tuple[Header, list[tuple[Any, ...]]]:
    header = Header._make(HEADER.unpack(_part(image, 0, HEADER.size, "its header")))
    table = _part(image, header.sections_offset, header.section_count * SECTION.size, "its section table")
    if header.section_bytes != SECTION.size or header.names_section >= header.section_count:
        raise DamagedCubin("its section table is malformed")
    return header, list(SECTION.iter_unpack(table))


def code_section_names(image: bytes) -> list[str]:
    """Return the names of the sections that hold code. This is much quicker than `read_elf`."""
    if not image.startswith(MAGIC):
        raise DamagedCubin("it is no ELF file")
    header, table = _section_table(image)
    strings = Section("", *table[header.names_section])
    names = _part(image, strings.offset, strings.size, "a section")
    return [
        _string(names, name)
        for name, type, flags, _, _, size, *_ in table
        if type == SHT_PROGBITS and flags & SHF_EXECINSTR and size
    ]


def read_elf(image: bytes) -> Elf:
    header, table = _section_table(image)
    segments = _part(image, header.segments_offset, header.segment_count * _SEGMENT.size, "its segment table")
    sections = [Section("", *fields) for fields in table]
    if any(section.alignment > _LARGEST_ALIGNMENT for section in sections):
        raise DamagedCubin("a section has an impossible alignment")
    # On sm_100 a cubin holds a kernel in two forms that share sections, so a byte can count twice.
    if sum(section.size for section in sections if _in_file(section, image)) > 3 * len(image):
        raise DamagedCubin("its sections are larger than the file")
    sections = [
        section._replace(data=_part(image, section.offset, section.size, "a section"))
        if _in_file(section, image)
        else section
        for section in sections
    ]
    names = sections[header.names_section].data
    named = tuple(section._replace(name=_string(names, section.name_offset)) for section in sections)
    return Elf(image, header, named, tuple(map(Segment._make, _SEGMENT.iter_unpack(segments))))


def _in_file(section: Section, image: bytes) -> bool:
    return section.type != SHT_NOBITS and (section.type < _SHT_LOPROC or section.offset + section.size <= len(image))


def _part(image: bytes, offset: int, size: int, what: str) -> bytes:
    if size and offset + size > len(image):
        raise DamagedCubin(f"{what} ends at byte {offset + size:,} of {len(image):,}")
    return image[offset : offset + size]


def _string(table: bytes, offset: int) -> str:
    end = table.find(0, offset)
    if end < 0:
        raise DamagedCubin("a name lies outside its string table")
    return table[offset:end].decode(errors="replace")


def _entries(section: Section, layout: struct.Struct) -> Iterable[tuple[int, ...]]:
    if len(section.data) % layout.size:
        raise DamagedCubin(f"{section.name!r} ends inside an entry")
    return layout.iter_unpack(section.data)


def read_symbols(elf: Elf, table: Section) -> tuple[Symbol, ...]:
    if table.link >= len(elf.sections):
        raise DamagedCubin("its symbols have no string table")
    names = elf.sections[table.link].data
    return tuple(Symbol(_string(names, fields[0]), *fields) for fields in _entries(table, _SYMBOL))


def pack_symbols(symbols: Iterable[Symbol]) -> bytes:
    return b"".join(_SYMBOL.pack(*symbol[1:]) for symbol in symbols)


def read_relocations(table: Section) -> tuple[Relocation, ...]:
    return tuple(Relocation(*fields) for fields in _entries(table, _RELOCATIONS[table.type]))


def pack_relocations(table: Section, relocations: Iterable[Relocation]) -> bytes:
    fields = 4 if table.type == SHT_RELA else 3
    return b"".join(_RELOCATIONS[table.type].pack(*relocation[:fields]) for relocation in relocations)


def string_table(names: Iterable[str]) -> tuple[bytes, dict[str, int]]:
    """Return an ELF string table of the names, and the offset of each name in it."""
    table, offsets = bytearray(), {}
    for name in dict.fromkeys(["", *names]):
        offsets[name] = len(table)
        table += name.encode() + b"\0"
    return bytes(table), offsets


def write_elf(ident: bytes, version: int, flags: int, sections: Sequence[Section]) -> bytes:
    """Lay out a CUDA executable. Section 1 receives the section names; loaded sections must come last, then NOBITS."""
    names, name_offsets = string_table(section.name for section in sections)
    image, placed = bytearray(HEADER.size), [sections[0]]
    for section in (sections[1].holding(names), *sections[2:]):
        image += bytes(-len(image) % section.alignment)
        placed.append(section._replace(name_offset=name_offsets[section.name], offset=len(image)))
        image += section.data
    loaded = [section for section in placed if section.flags & SHF_ALLOC and section.type != SHT_NOBITS]
    reserved = sum(section.size for section in placed if section.type == SHT_NOBITS)
    start, end = loaded[0].offset, loaded[-1].offset + loaded[-1].size
    image += bytes(-len(image) % 8)
    sections_offset = len(image)
    image += _pack_sections(placed)

    loads = [Segment(PT_LOAD, PF_R | PF_X, start, 0, 0, end - start, end - start, 8)]
    if reserved:
        loads.append(Segment(PT_LOAD, PF_R | PF_W, end, 0, 0, 0, reserved, 8))
    table_bytes = (len(loads) + 2) * _SEGMENT.size
    table = Segment(PT_PHDR, PF_R | PF_X, len(image), 0, 0, table_bytes, table_bytes, 8)
    segments = [table, *loads, table._replace(type=PT_LOAD)]
    sizes = (HEADER.size, _SEGMENT.size, len(segments), SECTION.size, len(placed))
    HEADER.pack_into(image, 0, ident, ET_EXEC, EM_CUDA, version, 0, len(image), sections_offset, flags, *sizes, 1)
    return bytes(image + _pack_segments(segments))


def _pack_sections(sections: Iterable[Section]) -> bytes:
    return b"".join(SECTION.pack(*section[1:-1]) for section in sections)


def _pack_segments(segments: Iterable[Segment]) -> bytes:
    return b"".join(_SEGMENT.pack(*segment) for segment in segments)


def patch_elf(elf: Elf, changes: Mapping[int, Section]) -> bytes:
    """Return the file with the sections at these indices replaced. Data after a resized one moves and stays aligned."""
    step = max(8, *(section.alignment for section in elf.sections))
    edits = sorted(
        (elf.sections[index].offset, index) for index, new in changes.items() if new.data != elf.sections[index].data
    )
    pieces, ends, growths = [], [HEADER.size], [0]
    for start, index in edits:
        old, new = elf.sections[index], changes[index]
        if start < ends[-1] or not old.data:
            raise DamagedCubin(f"{old.name!r} is empty or overlaps another section")
        growths.append(round_up(new.size - old.size, step))
        pieces += [elf.image[ends[-1] : start], new.data.ljust(old.size + growths[-1], b"\0")]
        ends.append(start + old.size)
    image = bytearray(b"".join([bytes(HEADER.size), *pieces, elf.image[ends[-1] :]]))
    shifts = list(accumulate(growths))

    def moved(offset: int) -> int:
        return offset + shifts[max(bisect_right(ends, offset) - 1, 0)]

    def moved_segment(segment: Segment) -> Segment:
        size = moved(segment.offset + segment.file_size) - moved(segment.offset)
        memory_size = segment.memory_size + size - segment.file_size
        return segment._replace(offset=moved(segment.offset), file_size=size, memory_size=memory_size)

    header = elf.header._replace(
        segments_offset=moved(elf.header.segments_offset), sections_offset=moved(elf.header.sections_offset)
    )
    try:
        sections = (
            changes.get(index, old)._replace(offset=moved(old.offset)) for index, old in enumerate(elf.sections)
        )
        tables = [
            (0, HEADER.pack(*header)),
            (header.sections_offset, _pack_sections(sections)),
            (header.segments_offset, _pack_segments(map(moved_segment, elf.segments))),
        ]
    except struct.error:
        raise DamagedCubin("a section or segment has an impossible offset or size") from None
    for offset, table in tables:
        image[offset : offset + len(table)] = table
    return bytes(image)
