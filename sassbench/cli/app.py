"""The `sassbench` program. Each command is the `command` of one module, which imports its work lazily."""

import sys
from importlib import import_module

import click

from sassbench import __version__
from sassbench.errors import INTERRUPTED_EXIT_CODE, SassbenchError

COMMANDS = (
    *("list", "doctor", "run", "build"),
    *("asm", "disasm", "check"),
    *("measure", "analyze", "lookup"),
    *("tune", "verify"),
    *("report", "compare"),
)


class _Program(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> None:
        try:
            super().invoke(ctx)
        except SassbenchError as error:
            print(f"error: {error}", file=sys.stderr)
            sys.exit(error.exit_code)
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED_EXIT_CODE)


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    names = [name for name in arguments[:1] if name in COMMANDS] or COMMANDS
    program = _Program(
        commands={name: import_module(f"sassbench.cli.{name}").command for name in names},
        help="Measure NVIDIA GPUs at the level of their machine code (SASS).",
        context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
    )
    click.version_option(__version__, message="sassbench %(version)s", help="Print the version.")(program)
    program(arguments, prog_name="sassbench")
