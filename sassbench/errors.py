"""The errors that a user can cause, each with its exit code."""

from collections.abc import Iterable
from typing import NamedTuple

INTERRUPTED_EXIT_CODE = 130


class SassbenchError(Exception):
    """The base class of the failures that one message explains to the user."""

    exit_code = 1


class InputError(SassbenchError):
    """Bad input or usage."""

    exit_code = 2


class NoGpuError(SassbenchError):
    """The work needs a GPU, and no suitable one is available."""

    exit_code = 3


class Problem(NamedTuple):
    """One fault in a source. Lines and columns count from 1; 0 means unknown."""

    message: str
    file: str = ""
    line: int = 0
    column: int = 0

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line, self.column) if part)
        return f"{place}: {self.message}" if place else self.message


def in_order(problems: Iterable[Problem]) -> list[Problem]:
    return sorted(problems, key=lambda problem: (problem.line, problem.column))


class AsmError(InputError):
    """Source that cannot be assembled, with every problem that was found."""

    def __init__(self, problems: str | Iterable[Problem]) -> None:
        self.problems = (Problem(problems),) if isinstance(problems, str) else tuple(problems)
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))
