"""sassbench lookup"""

import click


@click.command()
@click.argument("names", nargs=-1, metavar="[OP]...")
@click.option("--arch", default="90", metavar="A", help="Such as 90 or sm_90.")
def command(names: tuple[str, ...], arch: str) -> None:
    """Look up measured latency, issue interval, throughput and pipe in the shipped table. Needs no GPU.

    An OP is a name such as FFMA or HMMA.F32.
    """
    from sassbench.cli.output import print_table
    from sassbench.prediction.lookup import lookup

    lines = [
        [op, form, *("-" if figure is None else f"{figure:g}" for figure in figures), pipe, note]
        for op, form, *figures, pipe, note in lookup(*names, arch=arch)
    ]
    header = ["op", "form", "latency", "issue interval", "results/clock/SM", "pipe", "note"]
    print_table("Measured on an H100, in cycles", header, lines, range(2, 5))
