"""sassbench doctor"""

import click


@click.command()
def command() -> None:
    """Say what is installed, what is missing, and how to fix it."""
    from sassbench.cli.output import print_table
    from sassbench.diagnosis import doctor

    lines = [(each.name, "ok" if each.ok else "missing", each.found, each.fix) for each in doctor()]
    print_table("", ("part", "state", "found", "fix"), lines)
