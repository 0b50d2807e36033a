"""Fat binaries and host files around them, built and read apart from the code under test."""

import struct

import lz4.block
import zstandard

from sassbench.cubin.image import open_cubin

FLAGS = {"none": 0x11, "lz4": 0x2011, "zstd": 0x8011, "tightest": 0x8011}
PACKERS = {
    "none": bytes,
    "lz4": lambda data: lz4.block.compress(data, store_size=False),
    "zstd": lambda data: zstandard.compress(data, 1),
    "tightest": lambda data: zstandard.compress(data, 22),
}


def entry(data, method="none", *, kind=2, arch=None, claimed=None):
    payload = PACKERS[method](data)
    padded = payload + bytes(-len(payload) % 8)
    stored, plain = (0, 0) if method == "none" else (len(payload), claimed or len(data))
    arch = arch or open_cubin(data).arch.number
    fields = kind, 0x101, 72, len(padded), stored, 0, 0x10008, arch, 64, 4, FLAGS[method], 0, plain
    return struct.pack("<HHIQIIIIIIQQQ", *fields) + b"a.cu\0\0\0\0" + padded


def fatbin(*entries):
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, sum(map(len, entries))) + b"".join(entries)


def host(sections, type=3):
    """An x86-64 ELF file with these sections, by name."""
    names = b"\0" + b"".join(name.encode() + b"\0" for name in [*sections, ".shstrtab"])
    body, table = b"", bytes(64)
    for name, data in {**sections, ".shstrtab": names}.items():
        offset = names.index(b"\0" + name.encode() + b"\0") + 1
        table += struct.pack("<IIQQQQIIQQ", offset, 1, 2, 0, 64 + len(body), len(data), 0, 0, 8, 0)
        body += data + bytes(-len(data) % 8)
    count = len(sections) + 2
    fields = b"\x7fELF\2\1\1", type, 62, 1, 0, 0, 64 + len(body), 0, 64, 0, 0, 64, count, count - 1
    return struct.pack("<16sHHIQQQIHHHHHH", *fields) + body + table


def archive(*members):
    headers = (f"{'a.o/':48}{len(member):<10}`\n".encode() for member in members)
    return b"!<arch>\n" + b"".join(h + m + b"\n" * (len(m) % 2) for h, m in zip(headers, members, strict=True))


def payloads(file):
    """Everything that the file's fat binaries hold, unpacked. Entries must fill their fat binary exactly."""
    found, start = [], 0
    while (start := file.find(b"\x50\xed\x55\xba", start)) >= 0:
        end, start = start + 16 + struct.unpack_from("<Q", file, start + 8)[0], start + 16
        while start < end:
            _, _, header, size, stored, *_, flags, _, plain = struct.unpack_from("<HHIQIIIIIIQQQ", file, start)
            data = file[start + header :][: stored or size]
            if flags & 0xA000:
                data = zstandard.decompress(data) if flags & 0x8000 else lz4.block.decompress(data, plain)
                assert len(data) == plain
            found.append(data)
            start += header + size
        assert start == end
    return found
