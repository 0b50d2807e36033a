"""A varied sample of the words in compiled cubins."""

import pickle
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from struct import unpack_from

import numpy as np

from sassbench.arch import Arch
from sassbench.sass.forms import OPCODE_MASK
from tools.derive.ptx import ORDINARY, SEEDS, UNIFORM, compile_seeds

_EXECUTABLE = 4
_PER_OPCODE = 300


def code_sections(cubin: bytes) -> Iterator[bytes]:
    (table,), (count,) = unpack_from("<Q", cubin, 0x28), unpack_from("<H", cubin, 0x3C)
    for index in range(count):
        _, kind, flags, _, offset, size = unpack_from("<IIQQQQ", cubin, table + 64 * index)
        if kind == 1 and flags & _EXECUTABLE:
            yield cubin[offset : offset + size]


def compiled_words(arch: Arch, corpus: Path, compilers: Sequence[Path], cache: Path) -> dict[int, int]:
    """From the libraries' cubins and from what each ptxas makes of seeds.txt."""
    libraries = sample(path.read_bytes() for path in sorted((corpus / str(arch)).glob("*.cubin")))
    ordinary, uniform = (sample(_own_cubins(arch, compilers, cache, each)) for each in (ORDINARY, UNIFORM))
    words = libraries | {word: count for word, count in ordinary.items() if word not in libraries}
    # Contrived code teaches encodings, but should not decide which examples are common.
    known = {word & OPCODE_MASK for word in words}
    return words | {word: n * (word & OPCODE_MASK not in known) for word, n in uniform.items() if word not in words}


def _own_cubins(
    arch: Arch, compilers: Sequence[Path], cache: Path, surroundings: Sequence[tuple[str, str]]
) -> list[bytes]:
    seeds = SEEDS.read_text(encoding="ascii")
    saved = cache / f"{arch}.{zlib.crc32(repr((seeds, compilers, surroundings)).encode()):08x}.seeds"
    if not saved.exists():
        cubins = [cubin for ptxas in compilers for cubin in compile_seeds(arch, ptxas, seeds, surroundings)]
        saved.write_bytes(pickle.dumps(cubins))
    return list(pickle.loads(saved.read_bytes()))


def sample(cubins: Iterable[bytes]) -> dict[int, int]:
    """A word for each setting of the bits that usually hold modifiers, with its count; then others, counted as 0."""
    code = b"".join(section for cubin in cubins for section in code_sections(cubin))
    low, high = np.frombuffer(code, "<u8").reshape(-1, 2).T
    opcodes = low & OPCODE_MASK
    settings = opcodes | (high >> 8 & (1 << 33) - 1) << 12
    _, first, counts = np.unique(settings, return_index=True, return_counts=True)
    picked = dict(sorted(zip(first.tolist(), counts.tolist(), strict=True), key=lambda item: -item[1]))
    # Modifiers also sit where other forms have an immediate, and a register may be RZ.
    zeros = (low >> 24 & 255 == 255) | (low >> 32 & 255 == 255) << 1 | (high & 255 == 255) << 2
    for variety in (
        settings | zeros.astype("u8") << 45 | low >> 58 << 48,
        opcodes | low >> 40 << 12 | (high & 255) << 36,
    ):
        first = np.random.default_rng(0).permutation(np.unique(variety, return_index=True)[1])
        for opcode in np.unique(opcodes[first]):
            for index in first[opcodes[first] == opcode][:_PER_OPCODE].tolist():
                picked.setdefault(index, 0)
    return {int(low[index]) | int(high[index]) << 64: count for index, count in picked.items()}
