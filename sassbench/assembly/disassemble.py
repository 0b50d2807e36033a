"""Turn compiled code into a listing that can be edited and assembled again."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from sassbench.arch import ArchLike, as_arch
from sassbench.cubin.binary import Binary, Found
from sassbench.cubin.content import Content
from sassbench.errors import InputError
from sassbench.files import Source, read_text
from sassbench.sass.listing import Comments, listing_parts

_SOURCE_SUFFIXES = (".cu", ".cuh", ".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", ".inl", ".py")
_LARGEST_SOURCE = 16 << 20
_LONGEST_COMMENT = 400


def disassemble(cubin: Source, *, arch: ArchLike | None = None, kernel: str | None = None, lines: bool = False) -> str:
    """List the kernels of compiled code in the native dialect, with control codes and labels.

    cubin: a cubin, a fat binary, an object file, a library or an executable, as bytes or a path.
    arch: needed if the file has code for several architectures.
    kernel: only the kernels of this mangled, demangled or plain name or, if there are none, those that contain it.
    lines: add the source lines that `nvcc -lineinfo` recorded, as comments.

    `assemble(listing, into=cubin)` gives the same bytes back. Raises InputError if the file holds no such code.
    """
    return "".join(disassembly(cubin, arch, kernel, lines))


def disassembly(source: Source, arch: ArchLike | None, kernel: str | None, lines: bool) -> Iterator[str]:
    """Yield the text of `disassemble` one kernel at a time."""
    binary = Binary(Content(source))
    if not (found := binary.find(None if arch is None else as_arch(arch), kernel)):
        raise binary.no_code()
    comments: Iterable[Comments] = _line_comments(binary, found) if lines else ({} for _ in found)
    return listing_parts(max(each.arch for each in found), zip(binary.kernels(found), comments, strict=True))


def _line_comments(binary: Binary, found: Sequence[Found]) -> list[Comments]:
    """Return `file:line` for each place where the line changes, with the line's text if the file is at hand."""
    from sassbench.cubin.lines import source_lines

    texts, comments = cache(_lines_of), list[Comments]()
    for place, kernels in groupby(found, key=lambda each: each.places[0]):
        tables = source_lines(binary.cubin(place))
        for kernel in kernels:
            runs = groupby(sorted(tables.get(kernel.symbol, {}).items()), key=itemgetter(1))
            comments.append(
                {
                    next(run)[0]: _printable(f"{file}:{line}  {''.join(texts(file)[line - 1 : line]).strip()}")
                    for (file, line), run in runs
                }
            )
    if not any(comments):
        raise InputError(f"{binary} records no source lines for these kernels: compile them with `nvcc -lineinfo`")
    return comments


def _lines_of(file: str) -> list[str]:
    """Return the lines of a program's source, or none. A cubin may name any file, so only sources are opened."""
    path = Path(file)
    try:
        is_source = path.suffix in _SOURCE_SUFFIXES and path.is_file()
        return read_text(path, _LARGEST_SOURCE).split("\n") if is_source else []
    except (InputError, OSError):
        return []


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else " " for each in text[:_LONGEST_COMMENT]).rstrip()
