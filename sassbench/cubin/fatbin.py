"""Read NVIDIA's fat binaries: a header, then entries that each hold a cubin, PTX or other code, compressed or not."""

import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sassbench.arch import Arch
from sassbench.cubin.compression import Method, decompressed
from sassbench.cubin.content import Content, Span
from sassbench.cubin.image import FATBIN_MAGIC, MAX_CUBIN_BYTES
from sassbench.errors import InputError

PTX, CUBIN = 1, 2  # kinds of entry
MAX_ENTRIES = 200_000
ALIGNMENT = 8

FATBIN_HEADER = struct.Struct("<4sHHQ")  # the magic number, a version, the sizes of this header and of the entries
ENTRY_HEADER = struct.Struct("<HHIQIIIIIIQQQ")
_ACCELERATED = 0x10_0000  # the flag for the "a" of sm_90a
_PADDING_AT_ONCE = 1 << 12


class EntryHeader(NamedTuple):
    kind: int
    version: int
    header_bytes: int
    """The distance to the payload. A file name and compiler options may follow these fields."""
    padded_bytes: int
    compressed_bytes: int
    options_offset: int
    code_version: int
    arch_number: int
    name_offset: int
    name_bytes: int
    flags: int
    reserved: int
    plain_bytes: int

    @property
    def method(self) -> Method:
        return next((method for method in Method if self.flags & method), Method.NONE)

    @property
    def stored_bytes(self) -> int:
        return self.compressed_bytes if self.method else self.padded_bytes

    @property
    def unpacked_bytes(self) -> int:
        return self.plain_bytes if self.method else self.padded_bytes


class Entry(NamedTuple):
    fatbin: Span
    """The fat binary that it belongs to, header included."""
    start: int
    header: EntryHeader

    @property
    def arch(self) -> Arch:
        return Arch(self.header.arch_number, "a" if self.header.flags & _ACCELERATED else "")

    @property
    def payload(self) -> int:
        return self.start + self.header.header_bytes

    @property
    def end(self) -> int:
        return self.payload + self.header.padded_bytes


def read_entries(content: Content, spans: Iterable[Span]) -> list[Entry]:
    """Return the entries of all fat binaries in these parts of the file. Only headers are read."""
    entries: list[Entry] = []
    for span in spans:
        for fatbin, start in _fatbins(content, span):
            while start < fatbin.end:
                entries.append(_entry(content, fatbin, start))
                start = entries[-1].end
                if len(entries) > MAX_ENTRIES:
                    raise InputError(
                        f"{content.file or 'the input'} has more than the limit of {MAX_ENTRIES:,} entries"
                    )
    return entries


def _fatbins(content: Content, span: Span) -> Iterator[tuple[Span, int]]:
    """Yield each fat binary with the offset of its first entry. A linker may put zeros between them."""
    start = span.start
    while start < span.end:
        ahead = content.part(start, min(_PADDING_AT_ONCE, span.end - start), span, "a fat binary")
        if zeros := len(ahead) - len(ahead.lstrip(b"\0")):
            start += zeros
            continue
        head = content.part(start, FATBIN_HEADER.size, span, "the header of a fat binary")
        magic, _, header_bytes, size = FATBIN_HEADER.unpack(head)
        if magic != FATBIN_MAGIC or header_bytes < FATBIN_HEADER.size:
            raise content.damaged(f"no fat binary starts at byte {start:,}")
        fatbin = content.span(start, header_bytes + size, span, "a fat binary")
        yield fatbin, start + header_bytes
        start = fatbin.end


def _entry(content: Content, fatbin: Span, start: int) -> Entry:
    what = "an entry of a fat binary"
    header = EntryHeader._make(ENTRY_HEADER.unpack(content.part(start, ENTRY_HEADER.size, fatbin, what)))
    if header.header_bytes < ENTRY_HEADER.size or header.stored_bytes > header.padded_bytes:
        raise content.damaged(f"the entry at byte {start:,} has impossible sizes")
    content.span(start, header.header_bytes + header.padded_bytes, fatbin, what)
    return Entry(fatbin, start, header)


def unpacked(content: Content, entry: Entry) -> bytes:
    """Return what the entry holds. Raises InputError if it is damaged or over the size limit of a cubin."""
    header, what = entry.header, f"the {entry.arch} entry at byte {entry.start:,}"
    if (size := max(header.unpacked_bytes, header.stored_bytes)) > MAX_CUBIN_BYTES:
        limit = f"the limit of {MAX_CUBIN_BYTES >> 20} MiB for one cubin"
        raise InputError(f"{content.file or 'the input'}: {what} unpacks to {size:,} bytes, which is over {limit}")
    stored = content.part(entry.payload, header.stored_bytes, entry.fatbin, what)
    try:
        return decompressed(stored, header.method, header.unpacked_bytes)
    except ValueError as error:
        raise content.damaged(f"{what} {error}") from None
