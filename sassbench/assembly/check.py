"""The function behind `sassbench check`."""

from collections.abc import Iterable

from sassbench.analysis.hazards import Hazard, find_doubts, find_hazards
from sassbench.arch import ArchLike
from sassbench.assembly.program import Program
from sassbench.files import Source
from sassbench.sass.kernel import Kernel


class Checked(list[Hazard]):
    """The hazards that were found. The code is clean only if `cannot_tell` is empty too."""

    def __init__(self, kernels: Iterable[Kernel], *, strict: bool = False) -> None:
        super().__init__()
        self.cannot_tell: list[Hazard] = []
        for kernel in kernels:
            hazards = find_hazards(kernel)
            doubts = find_doubts(kernel, hazards)
            self.extend(sorted(hazards + doubts, key=lambda found: found.index) if strict else hazards)
            self.cannot_tell += doubts


def check(
    path: Source,
    *,
    arch: ArchLike | None = None,
    dialect: str = "native",
    allow_python: bool = False,
    strict: bool = False,
    kernel: str | None = None,
) -> Checked:
    """Return the hazards in every kernel of a source or a binary, as a list in program order. It needs no GPU.

    path: a file's name, or its content as bytes.
    strict: also list the places of which it cannot tell. They are always in the result's `cannot_tell`.
    kernel: only the kernels of this name, as for `disassemble`.

    Each has a `kind` (stall, scoreboard, reuse, registers, exit or "cannot tell"), `message`, `kernel`, `index`,
    `file` and `line`. The other options are those of `assemble`.
    Raises AsmError or InputError if the file cannot be read or assembled.
    """
    return Checked(Program(path, arch, kernel, dialect=dialect, allow_python=allow_python).kernels, strict=strict)
