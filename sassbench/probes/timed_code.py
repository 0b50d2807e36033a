"""Finds what a kernel really times, whether a template or the compiler wrote it."""

from collections.abc import Iterator, Sequence

from sassbench.sass.instruction import Instruction
from sassbench.sass.kernel import Kernel
from sassbench.sass.syntax import format_instruction

_MAX_LINES = 120
_MAX_PERIOD = 16


def timed_regions(kernel: Kernel) -> list[Sequence[Instruction]]:
    """Return the instructions between each pair of clock reads."""
    code = kernel.instructions
    reads = [index for index, each in enumerate(code) if each.operands and each.operands[-1].pattern == "SR_CLOCKLO"]
    return [code[start + 1 : stop] for start, stop in zip(reads[::2], reads[1::2], strict=False)]


def timed_listing(kernel: Kernel) -> str:
    """List the last timed region (the whole kernel, if events time it) with repeats folded, to store with a result."""
    region = (timed_regions(kernel) or [kernel.instructions])[-1]
    lines = list(_folded([format_instruction(each) for each in region]))
    rest = [f"// and {len(lines) - _MAX_LINES} more lines: `sassbench build` writes them all"]
    return "\n".join(lines[:_MAX_LINES] + rest * (len(lines) > _MAX_LINES))


def _folded(lines: Sequence[str]) -> Iterator[str]:
    at = 0
    while at < len(lines):
        runs = [(period, _repeats(lines, at, period)) for period in range(1, min(_MAX_PERIOD, len(lines) - at) + 1)]
        period, times = max(runs, key=lambda run: run[0] * (run[1] - 1))
        yield from lines[at : at + period]
        if times > 1:
            yield f"// the {'line' if period == 1 else f'{period} lines'} above, {times} times in all"
        at += period * times


def _repeats(lines: Sequence[str], at: int, period: int) -> int:
    times = 1
    while lines[at + times * period : at + (times + 1) * period] == lines[at : at + period]:
        times += 1
    return times
