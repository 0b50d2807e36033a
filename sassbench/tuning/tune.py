"""The function behind `sassbench tune`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from sassbench.arch import ArchLike
from sassbench.assembly.assemble import load_kernels, with_kernels_replaced
from sassbench.cubin.code import encode_kernel, register_count
from sassbench.cubin.image import MAX_CUBIN_BYTES, is_binary
from sassbench.cubin.replace import replace_kernels
from sassbench.errors import AsmError, InputError
from sassbench.files import Source, StrPath, content_of, require_distinct, require_writable, write_whole
from sassbench.prediction.analyze import analysis_of
from sassbench.results import Results
from sassbench.sass.kernel import Kernel
from sassbench.tuning.by_hand import register_map, renamed
from sassbench.tuning.proof import refutation
from sassbench.tuning.search import WARPS, Unchanged, search


class Tuned(NamedTuple):
    content: bytes
    """The new cubin; or the new listing, if a listing was given."""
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
) -> Tuned:
    """Make a cubin's kernels faster, with bit-identical results. It needs no GPU, and never touches `source`.

    source: a cubin or a listing, as a path or as bytes. output: where to write the result, if anywhere.
    kernel: tune only the kernel of this name or, if there is none, those whose names contain it.
    rename, swap: make just these changes, such as rename={"R4": "R9"} or swap=[("R4", "R5")], in place of the search.

    Raises InputError for a bad file or an illegal map.
    """
    names = register_map(rename.items() if isinstance(rename, Mapping) else rename, swap)
    data, file = content_of(source, MAX_CUBIN_BYTES)
    if output is not None:
        require_distinct(output, file)
        require_writable(output)
    kernels = load_kernels(source, arch)
    base = data if is_binary(data) else None
    chosen = _chosen(kernels, kernel, only_one=bool(names))
    pairs, unchanged = [], {}
    for done, old in enumerate(chosen):
        if progress:
            progress("tune", done, len(chosen))
        try:
            counted = _counted(old)
            new = renamed(old, names) if names else _searched(counted, base)
            pairs.append((counted, _counted(replace(new, registers=counted.registers))))
        except Unchanged as reason:
            unchanged[old.name] = str(reason)
    content = with_kernels_replaced(data, kernels, [new for _, new in pairs])
    if output is not None:
        write_whole(output, content)
    before, after = (analysis_of([({}, pair[side]) for pair in pairs], WARPS) for side in (0, 1))
    return Tuned(
        content, before, after, unchanged, {old.name: (old.registers or 0, new.registers or 0) for old, new in pairs}
    )


def _chosen(kernels: Sequence[Kernel], part: str | None, *, only_one: bool) -> list[Kernel]:
    chosen = [each for each in kernels if each.name == part] or [each for each in kernels if (part or "") in each.name]
    if (part and not chosen) or (only_one and len(chosen) != 1):
        names = ", ".join(each.name for each in (chosen or kernels)[:10])
        raise InputError(f"choose {'one kernel' if only_one else 'kernels'} with --kernel; there are {names or 'none'}")
    return chosen


def _counted(kernel: Kernel) -> Kernel:
    """Return the kernel with a declared register count that covers its needs and is no lower than before."""
    return replace(kernel, registers=register_count(kernel)) if kernel.is_entry else kernel


def _searched(old: Kernel, base: bytes | None) -> Kernel:
    found = search(old)
    try:
        new = _counted(found.kernel)
        if reason := refutation(old, new, found.order):
            raise Unchanged(f"the proof failed, which is a fault of the tuner: {reason}")
        if base and new.anchors:
            replace_kernels(base, [new])
        encode_kernel(new)
    except AsmError as error:
        raise Unchanged(f"the result cannot be written: {error.problems[0].message}") from None
    return new
