"""The two compression methods of fat binaries. Their libraries are imported on first use."""

from collections.abc import Iterator
from enum import IntEnum

_LZ4_BEST_RATIO = 255
_LZ4_BEST_LEVEL = 12
_ZSTD_QUICK_LEVEL, _ZSTD_BEST_LEVEL = 9, 22
# `nvcc --compress-mode=size` already uses zstd's best level, so an edit fits only if other settings do better.
_ZSTD_VARIATIONS = [(shortest, enough) for enough in (999, 48, 16) for shortest in (3, 4, 5)]


class Method(IntEnum):
    """A compression method, by its flag in an entry's header."""

    NONE = 0
    LZ4 = 0x2000
    ZSTD = 0x8000


def decompressed(data: bytes, method: Method, size: int) -> bytes:
    """Return exactly `size` bytes, and never allocate more. Raises ValueError with the fault."""
    result = data if not method else _from_lz4(data, size) if method == Method.LZ4 else _from_zstd(data, size)
    if result is None or len(result) != size:
        raise ValueError(f"is not {method.name} data that unpacks to the {size:,} bytes that its header states")
    return result


def _from_lz4(data: bytes, size: int) -> bytes | None:
    import lz4.block

    try:
        return bytes(lz4.block.decompress(data, size)) if size <= _LZ4_BEST_RATIO * len(data) else None
    except lz4.block.LZ4BlockError:
        return None


def _from_zstd(data: bytes, size: int) -> bytes | None:
    import zstandard

    try:
        # A size inside the frame would override max_output_size.
        agrees = size and zstandard.frame_content_size(data) in (size, -1)
        return zstandard.decompress(data, max_output_size=size) if agrees else None
    except zstandard.ZstdError:
        return None


def compressions(data: bytes, method: Method) -> Iterator[bytes]:
    """Yield the data compressed with one setting after another, the quickest first."""
    if method == Method.NONE:
        yield data
    elif method == Method.LZ4:
        import lz4.block

        yield lz4.block.compress(data, mode="high_compression", store_size=False)
        yield lz4.block.compress(data, mode="high_compression", compression=_LZ4_BEST_LEVEL, store_size=False)
    else:
        import zstandard

        yield zstandard.compress(data, _ZSTD_QUICK_LEVEL)
        for shortest, enough in _ZSTD_VARIATIONS:
            settings = zstandard.ZstdCompressionParameters.from_level(
                _ZSTD_BEST_LEVEL, source_size=len(data), min_match=shortest, target_length=enough
            )
            yield zstandard.ZstdCompressor(compression_params=settings).compress(data)
