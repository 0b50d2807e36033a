"""The function behind `sassbench tune`."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from sassbench.arch import ArchLike
from sassbench.assembly.program import Program
from sassbench.cubin.code import encode_kernel, register_count
from sassbench.cubin.content import Content
from sassbench.cubin.kernel_names import some_of
from sassbench.errors import AsmError, InputError
from sassbench.files import Source, StrPath, require_distinct, require_writable
from sassbench.prediction.analyze import analysis_of
from sassbench.results import Results
from sassbench.sass.kernel import Kernel
from sassbench.tuning.by_hand import register_map, renamed
from sassbench.tuning.proof import refutation
from sassbench.tuning.search import WARPS, Unchanged, search


class Tuned(NamedTuple):
    content: bytes
    """The new file, of the same kind as the one that was given."""
    before: Results
    """The result of `analyze` for the kernels that changed, as they were before tuning."""
    after: Results
    unchanged: Mapping[str, str]
    """The reason why each unchanged kernel was left alone, by kernel name."""
    registers: Mapping[str, tuple[int, int]]
    """The register count before and after, for the kernels that changed."""


def tune(
    source: Source,
    output: StrPath | None = None,
    *,
    kernel: str | None = None,
    rename: Mapping[str, str] | Iterable[tuple[str, str]] = (),
    swap: Iterable[tuple[str, str]] = (),
    arch: ArchLike | None = None,
    progress: Callable[[str, int, int], None] | None = None,
    dialect: str = "native",
    allow_python: bool = False,
) -> Tuned:
    """Make compiled kernels faster, with bit-identical results. It needs no GPU, and never touches `source`.

    source: a listing, cubin, fat binary, object file, library or executable, as a path or as bytes.
    output: where to write the result, if anywhere.
    kernel, arch: which kernels to tune, as for `disassemble`. dialect, allow_python: as for `assemble`.
    rename, swap: make just these changes, such as rename={"R4": "R9"} or swap=[("R4", "R5")], in place of the search.

    Raises InputError for a bad file or an illegal map.
    """
    names = register_map(rename.items() if isinstance(rename, Mapping) else rename, swap)
    given = Content(source)
    if output is not None:
        require_distinct(output, given.file)
        require_writable(output)
    program = Program(given, arch, kernel, dialect=dialect, allow_python=allow_python)
    chosen = program.kernels
    if names and len(chosen) != 1:
        raise InputError(f"choose one kernel with --kernel; there are {some_of([each.name for each in chosen])}")
    pairs, unchanged = [], {}
    for done, old in enumerate(chosen):
        if progress:
            progress("tune", done, len(chosen))
        try:
            counted = _counted(old)
            new = renamed(old, names) if names else _searched(counted, program)
            pairs.append((counted, _counted(replace(new, registers=counted.registers))))
        except Unchanged as reason:
            unchanged[old.name] = str(reason)
    content = program.with_kernels([new for _, new in pairs])
    if output is not None:
        given.write_edited(output, content)
    before, after = (analysis_of([({}, pair[side]) for pair in pairs], WARPS) for side in (0, 1))
    return Tuned(
        content, before, after, unchanged, {old.name: (old.registers or 0, new.registers or 0) for old, new in pairs}
    )


def _counted(kernel: Kernel) -> Kernel:
    """Return the kernel with a declared register count that covers its needs and is no lower than before."""
    return replace(kernel, registers=register_count(kernel)) if kernel.is_entry else kernel


def _searched(old: Kernel, program: Program) -> Kernel:
    found = search(old)
    try:
        new = _counted(found.kernel)
        if reason := refutation(old, new, found.order):
            raise Unchanged(f"the proof failed, which is a fault of the tuner: {reason}")
        if new.anchors:
            program.require_replaceable(new)
        encode_kernel(new)
    except AsmError as error:
        raise Unchanged(f"the result cannot be written: {error.problems[0].message}") from None
    return new
