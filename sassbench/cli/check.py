"""sassbench check"""

import sys
from pathlib import Path

import click

from sassbench.cli import options


@click.command()
@click.argument("file", type=Path)
@click.option("--arch", metavar="A", help="Such as 75 or sm_90. Default: the file's own; else sm_90.")
@options.dialect
@options.allow_python
def command(file: Path, arch: str | None, dialect: str, allow_python: bool) -> None:
    """Find hazards in a source or a cubin. Needs no GPU.

    They are short stalls, missing waits, stale reuse, undeclared registers and paths with no EXIT.
    """
    from sassbench.analysis.hazards import find_hazards, unchecked
    from sassbench.assembly.assemble import load_kernels

    kernels = load_kernels(file, arch, dialect=dialect, allow_python=allow_python)
    hazards = [hazard for kernel in kernels for hazard in find_hazards(kernel)]
    for hazard in hazards:
        print(hazard)
    if skipped := [opcode for kernel in kernels for opcode in unchecked(kernel)]:
        names = ", ".join(sorted(set(skipped)))
        print(
            f"warning: the operands of {_counted(len(skipped), 'instruction')} are unknown, so not checked: {names}",
            file=sys.stderr,
        )
    size = _counted(sum(len(kernel.instructions) for kernel in kernels), "instruction")
    print(f"{_counted(len(hazards), 'hazard')} in {_counted(len(kernels), 'kernel')}, {size}", file=sys.stderr)
    if hazards:
        sys.exit(1)


def _counted(count: int, noun: str) -> str:
    return f"{count or 'no':{',' if count else ''}} {noun}{'s' * (count != 1)}"
