"""sassbench disasm"""

import sys
from pathlib import Path

import click


@click.command()
@click.argument("file", type=Path, metavar="FILE.cubin")
@click.option("--output", "-o", type=Path, metavar="OUT.sass", help="Write here instead of printing.")
def command(file: Path, output: Path | None) -> None:
    """Turn a cubin into a listing that you can edit and assemble again. It may be from CUDA 11 to 13."""
    from sassbench.assembly.disassemble import disassemble
    from sassbench.files import require_distinct, require_writable, write_whole

    if output is None:
        sys.stdout.write(disassemble(file))
        return
    require_distinct(output, file)
    require_writable(output)
    write_whole(output, disassemble(file))
