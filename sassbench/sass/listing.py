"""Print kernels as a source in the native dialect."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache

from sassbench.arch import Arch
from sassbench.sass.control import Control
from sassbench.sass.directives import natural_offset
from sassbench.sass.instruction import WORD_BYTES
from sassbench.sass.kernel import START, Kernel, Variable
from sassbench.sass.syntax import format_instruction

Comments = Mapping[int, str]  # a line to print before the instruction at each index


def format_kernels(kernels: Sequence[Kernel]) -> str:
    """Format kernels as one source. They must share their constants and their architecture's number."""
    return "".join(listing_parts(max(kernel.arch for kernel in kernels), ((kernel, {}) for kernel in kernels)))


def listing_parts(arch: Arch, kernels: Iterable[tuple[Kernel, Comments]]) -> Iterator[str]:
    """Yield the text of a listing one kernel at a time, so that no more than one needs to be in memory."""
    for number, (kernel, comments) in enumerate(kernels):
        head = [] if number else [f".arch {arch}", *_variables(".const", kernel.constants)]
        yield "\n".join([*head, "", *_declarations(kernel), "", *_body(kernel, comments), ""])


def _variables(directive: str, variables: Sequence[Variable]) -> Iterator[str]:
    end = 0
    for name, offset, size in variables:
        yield f"{directive} {name}, {size}" + ("" if offset == natural_offset(end, size) else f", {offset:#x}")
        end = offset + size


def _declarations(kernel: Kernel) -> Iterator[str]:
    yield f"{'.kernel' if kernel.is_entry else '.function'} {kernel.name}"
    if kernel.needs_base:
        yield ".base  // needs the cubin that it came from: assemble with --into"
    yield from _variables(".param", kernel.parameters)
    sizes = {".shared": kernel.shared_bytes, ".stack": kernel.stack_bytes, ".threads": kernel.max_threads}
    yield from (f"{directive} {size}" for directive, size in sizes.items() if size)
    if kernel.registers is not None:
        yield f".registers {kernel.registers}"


@lru_cache(maxsize=1 << 14)
def _prefix(control: Control | None) -> str:
    return f"{control} " if control else ""


def _body(kernel: Kernel, comments: Comments) -> Iterator[str]:
    labels: dict[int, list[str]] = defaultdict(list)
    for name, index in kernel.labels.items():
        if name != START:
            labels[index].append(name)
    functions = set(kernel.functions)
    for index, instruction in enumerate(kernel.instructions):
        if index in functions:
            yield from ("", ".subroutine")
        if index in labels:
            yield from (f"{name}:" for name in labels[index])
        if index in comments:
            yield f"    // {comments[index]}"
        prefix = "" if instruction.is_raw else _prefix(instruction.control)
        line = f"    /*{index * WORD_BYTES:04x}*/ {prefix}{format_instruction(instruction, with_control=False)}"
        if index in kernel.anchors:
            line += f" .anchor {kernel.anchors[index]:#x}{', relocated' if index in kernel.relocated else ''} ;"
        if index in kernel.indirect_targets:
            targets = (labels[target][0] if labels.get(target) else START for target in kernel.indirect_targets[index])
            line += f" .targets {', '.join(targets)} ;"
        yield line
    yield from (f"{name}:" for name in labels.get(len(kernel.instructions), ()))
