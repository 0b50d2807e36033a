"""Put changed cubins back into the fat binaries that they came from.

A host file points at its fat binaries from code, symbols and relocations, so each keeps its place and its size there.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, islice, zip_longest

from sassbench.cubin.compression import Method, compressions
from sassbench.cubin.content import Content, Span
from sassbench.cubin.fatbin import ALIGNMENT, CUBIN, ENTRY_HEADER, FATBIN_HEADER, PTX, Entry, unpacked
from sassbench.cubin.image import FATBIN_MAGIC
from sassbench.errors import InputError
from sassbench.sass.layout import round_up

MAX_REWRITTEN_BYTES = 4 << 30


def repacked(content: Content, entries: Sequence[Entry], changes: Mapping[Entry, bytes]) -> bytes:
    """Return the file with these entries holding new cubins. Raises InputError if there is no room for one."""
    may_grow = content.head(len(FATBIN_MAGIC)) == FATBIN_MAGIC
    changed = {entry.fatbin for entry in changes}
    rebuilt = [
        (fatbin, _rebuilt(content, list(its_entries), changes, may_grow))
        for fatbin, its_entries in groupby(entries, key=lambda entry: entry.fatbin)
        if fatbin in changed
    ]
    old, done, pieces = memoryview(content.whole(MAX_REWRITTEN_BYTES)), 0, list[bytes | memoryview]()
    for fatbin, data in rebuilt:
        pieces += [old[done : fatbin.start], data]
        done = fatbin.end
    return b"".join([*pieces, old[done:]])


def _rebuilt(content: Content, entries: Sequence[Entry], changes: Mapping[Entry, bytes], may_grow: bool) -> bytes:
    """Return one fat binary with its changes, compressed no harder than it takes to fit into its old space."""
    fatbin = entries[0].fatbin
    room = fatbin.end - entries[0].start
    edited = [entry for entry in entries if entry in changes]
    packed = {entry: _as_stored(content, entry) for entry in entries if entry not in changes}
    attempts = _attempts(content, entries, changes)
    spare = 0
    for entry, data in islice(attempts, len(edited)) if may_grow else attempts:
        if entry not in packed or len(data) < len(packed[entry]):
            packed[entry] = data
        spare = room - sum(map(len, packed.values()))
        if spare >= 0 and len(packed) == len(entries):
            break
    if spare < 0 and not may_grow:
        raise InputError(
            f"the edited {edited[0].arch} code needs {-spare:,} bytes more than its fat binary has in "
            f"{content.file or 'the file'}, however hard it is compressed, and nothing can move there: build the file "
            "with `nvcc --compress-mode=balance` or `none`, which leave room, or edit a .fatbin or a cubin"
        )
    packed[edited[-1]] = _padded(packed[edited[-1]], max(spare, 0))
    body = b"".join(packed[entry] for entry in entries)
    head = bytearray(content.part(fatbin.start, entries[0].start - fatbin.start, fatbin, "a fat binary"))
    FATBIN_HEADER.pack_into(head, 0, *FATBIN_HEADER.unpack_from(head)[:-1], len(body))
    return bytes(head) + body


def _attempts(
    content: Content, entries: Sequence[Entry], changes: Mapping[Entry, bytes]
) -> Iterator[tuple[Entry, bytes]]:
    """Yield ways to store the entries, the least intrusive first.

    A changed entry keeps its own method if it can. Then plain ones are compressed, with zstd only if the fat binary
    already uses it, since older drivers lack it. Last, the entries that did not change are compressed harder.
    """
    uses_zstd = any(entry.header.method == Method.ZSTD for entry in entries)
    fallback = Method.ZSTD if uses_zstd else Method.LZ4
    edited = [entry for entry in entries if entry in changes]
    others = [entry for entry in entries if entry not in changes and entry.header.kind in (CUBIN, PTX)]

    def ways(entry: Entry, method: Method) -> Iterator[tuple[Entry, bytes]]:
        data = changes[entry] if entry in changes else unpacked(content, entry)
        return ((entry, _stored(content, entry, method, each, len(data))) for each in compressions(data, method))

    def in_turn(*sequences: Iterator[tuple[Entry, bytes]]) -> Iterator[tuple[Entry, bytes]]:
        return (way for each_turn in zip_longest(*sequences) for way in each_turn if way)

    yield from in_turn(*(ways(entry, entry.header.method) for entry in edited))
    yield from in_turn(*(ways(entry, fallback) for entry in edited if not entry.header.method))
    for entry in others:
        yield from ways(entry, entry.header.method or fallback)


def _as_stored(content: Content, entry: Entry) -> bytes:
    """Return the entry as it is, less any spare room that an earlier edit left after its compressed data."""
    header = entry.header
    size = min(round_up(header.stored_bytes, ALIGNMENT), header.padded_bytes)
    rest = _after_header(content, entry, Span(entry.start, entry.payload + size))
    return ENTRY_HEADER.pack(*header._replace(padded_bytes=size)) + rest


def _stored(content: Content, entry: Entry, method: Method, payload: bytes, plain_bytes: int) -> bytes:
    size = round_up(len(payload), ALIGNMENT)
    header = entry.header._replace(
        padded_bytes=size,
        compressed_bytes=len(payload) if method else 0,
        plain_bytes=plain_bytes if method else 0,
        flags=entry.header.flags & ~entry.header.method | method,
    )
    extras = _after_header(content, entry, Span(entry.start, entry.payload))
    return ENTRY_HEADER.pack(*header) + extras + payload.ljust(size, b"\0")


def _after_header(content: Content, entry: Entry, span: Span) -> bytes:
    return content.part(span.start, span.end - span.start, entry.fatbin, "an entry")[ENTRY_HEADER.size :]


def _padded(stored: bytes, spare: int) -> bytes:
    """Lengthen a stored entry's padding, so that the next one still follows it directly."""
    kind, version, header_bytes, size, *rest = ENTRY_HEADER.unpack_from(stored)
    header = ENTRY_HEADER.pack(kind, version, header_bytes, size + spare, *rest)
    return header + stored[ENTRY_HEADER.size :] + bytes(spare)
