"""Find the fat binaries inside a host file: an executable, a shared library, an object file or a static library."""

import struct
from collections.abc import Iterator

from sassbench.cubin import elf
from sassbench.cubin.content import Content, Span
from sassbench.cubin.image import ARCHIVE_MAGIC, FATBIN_MAGIC, THIN_ARCHIVE_MAGIC
from sassbench.errors import InputError

_LINKED, _RELOCATABLE = b".nv_fatbin", b"__nv_relfatbin"
_MEMBER = struct.Struct("48x10s2s")  # of an archive: its size in decimal, and a closing mark
_MEMBER_MARK = b"`\n"
_ELF_64_LITTLE = elf.MAGIC + b"\2\1"
_IN_FIRST_SECTION = 0xFFFF  # ELF's mark for a section index that is too large for the header
_MOST_SECTIONS = 1 << 21


def fatbin_spans(content: Content) -> list[Span]:
    """Return the parts of the file that hold fat binaries, one after another. Raises InputError if it is damaged."""
    whole, head = Span(0, content.size), content.head(len(ARCHIVE_MAGIC))
    if head.startswith(FATBIN_MAGIC):
        return [whole]
    if head == THIN_ARCHIVE_MAGIC:
        raise InputError(f"{content.file or 'this'} is a thin archive, which only names its members: give one of those")
    if head == ARCHIVE_MAGIC:
        members = (each for each in _members(content) if each.end - each.start >= elf.HEADER.size)
        objects = (each for each in members if _is_readable_elf(content, each))
        return [span for each in objects for span in _sections(content, each)]
    if not _is_readable_elf(content, whole):
        raise InputError(f"{content.file or 'this'} is a 32-bit or big-endian ELF file, which CUDA does not make")
    return _sections(content, whole)


def _is_readable_elf(content: Content, file: Span) -> bool:
    return content.part(file.start, len(_ELF_64_LITTLE), file, "its header") == _ELF_64_LITTLE


def _members(content: Content) -> Iterator[Span]:
    whole, start = Span(0, content.size), len(ARCHIVE_MAGIC)
    while start < content.size:
        size, mark = _MEMBER.unpack(content.part(start, _MEMBER.size, whole, "a header of the static library"))
        if mark != _MEMBER_MARK or not size.strip().isdigit():
            raise content.damaged(f"the static library has no member's header at byte {start:,}")
        member = content.span(start + _MEMBER.size, int(size), whole, "a member of the static library")
        yield member
        start = member.end + member.end % 2


def _sections(content: Content, file: Span) -> list[Span]:
    """Return the sections of one ELF file that hold fat binaries. Only its section table and names are read."""
    header = elf.Header._make(elf.HEADER.unpack(content.part(file.start, elf.HEADER.size, file, "its header")))
    if not header.sections_offset:
        return []

    def table(count: int) -> list[elf.Section]:
        data = content.part(file.start + header.sections_offset, count * elf.SECTION.size, file, "its section table")
        return [elf.Section("", *fields) for fields in elf.SECTION.iter_unpack(data)]

    (first,) = table(1)
    count = header.section_count or first.size
    names_index = first.link if header.names_section == _IN_FIRST_SECTION else header.names_section
    if header.section_bytes != elf.SECTION.size or not names_index < count <= _MOST_SECTIONS:
        raise content.damaged("its section table is malformed")
    sections = table(count)
    names = content.part(file.start + sections[names_index].offset, sections[names_index].size, file, "a section")

    def named(name: bytes) -> list[Span]:
        return [
            content.span(file.start + each.offset, each.size, file, f"the section {name.decode()}")
            for each in sections
            if each.type != elf.SHT_NOBITS and names.startswith(name + b"\0", each.name_offset)
        ]

    # A linked program keeps the relocatable code that it was linked from, but never runs it.
    linked = named(_LINKED)
    return linked if linked and header.type != elf.ET_REL else sorted(linked + named(_RELOCATABLE))
