"""sassbench tune"""

import re
from collections.abc import Sequence
from pathlib import Path

import click

from sassbench.cli import options
from sassbench.errors import InputError


@click.command()
@click.argument("file", type=Path, metavar="IN")
@click.option("--output", "-o", type=Path, required=True, metavar="OUT", help="A file of the same kind as IN.")
@options.kernel
@click.option("--rename", multiple=True, metavar="R4=R9", help="By hand: rename; repeatable.")
@click.option("--swap", multiple=True, metavar="R4,R5", help="By hand: swap; repeatable.")
@click.option("--arch", metavar="A", help="For a listing with no .arch, or a file with several.")
@options.dialect
@options.allow_python
def command(
    file: Path,
    output: Path,
    kernel: str | None,
    rename: Sequence[str],
    swap: Sequence[str],
    arch: str | None,
    dialect: str,
    allow_python: bool,
) -> None:
    """Make compiled kernels faster through better registers and order, with bit-identical results. Needs no GPU."""
    from sassbench.cli.output import console, progress_bar
    from sassbench.cli.show_analysis import show_changes
    from sassbench.tuning.tune import tune

    with progress_bar() as progress:
        tuned = tune(
            file,
            output,
            kernel=kernel,
            rename=_pairs(rename),
            swap=_pairs(swap),
            arch=arch,
            progress=progress,
            dialect=dialect,
            allow_python=allow_python,
        )
    out = console()
    if tuned.registers:
        show_changes(tuned.before, tuned.after)
    for name, (before, after) in tuned.registers.items():
        if after != before:
            out.print(f"{name} now has {after} registers, in place of {before}.")
    for name, reason in tuned.unchanged.items():
        out.print(f"{name} is unchanged: {reason}.")
    proven = ", each proven to read the same values. The gain is only predicted: `sassbench verify` measures it"
    out.print(f"Wrote {output}. Kernels changed: {len(tuned.registers)}{proven * bool(tuned.registers)}.")


def _pairs(given: Sequence[str]) -> list[tuple[str, str]]:
    pairs: list[tuple[str, str]] = []
    for option in given:
        names = re.split(r"\s*[=,:]\s*", option.strip())
        if len(names) % 2:
            raise InputError(f"'{option}' is not a pair of registers, such as R4=R9")
        pairs += zip(names[::2], names[1::2], strict=True)
    return pairs
