"""Read a user's snippet, an optional set-up and the body of a loop, from text that may be a template."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from math import prod
from typing import NamedTuple

from sassbench.analysis.hazards import Hazard, find_hazards
from sassbench.analysis.schedule import schedule
from sassbench.arch import Arch
from sassbench.assembly.descriptor import lacking_descriptors, with_descriptors
from sassbench.cubin.code import encode_kernel
from sassbench.errors import AsmError, InputError, Problem
from sassbench.results import Params, Scalar
from sassbench.sass.kernel import MAX_INSTRUCTIONS, Kernel
from sassbench.sass.source import read_source
from sassbench.sass.statements import refuse_too_many, source_lines

MAX_POINTS = 4096
GLOBAL_BUFFER = "globalBuffer"
SETUP_FILE = "set-up"

_PARAMETERS = f".param records_, 8; .param {GLOBAL_BUFFER}, 8"  # as measure's kernel has them
_BODY = ".loop"
_BODY_LINE = re.compile(r"^([ \t]*\.loop)\b(?!\s*:);?", re.IGNORECASE)
_TEMPLATE = re.compile(r"\{[{%#]")
_INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,17})")

Variables = Mapping[str, Scalar | Iterable[Scalar]]


class Snippet(NamedTuple):
    """A snippet's set-up and loop body, both scheduled and known to assemble."""

    setup: Kernel
    body: Kernel

    @property
    def written_count(self) -> int:
        """The number of instructions in the body, without the NOPs that the scheduler has added."""
        return sum(each.opcode != "NOP" or bool(each.text) for each in self.body.instructions)

    def hazards(self) -> list[Hazard]:
        """Return the hazards of both parts, including those between one iteration and the next."""
        return [hazard for part in self for hazard in find_hazards(part) if hazard.kind != "exit"]


def expansions(texts: Sequence[tuple[str, str]], variables: Variables) -> Iterator[tuple[Params, list[str]]]:
    """Render the (file name, text) pairs once for each combination of the variables' values."""
    for file, text in texts:
        refuse_too_many(text, file, MAX_INSTRUCTIONS)
    axes = {name: _values(name, given) for name, given in variables.items()}
    if prod(map(len, axes.values())) > MAX_POINTS:
        raise InputError(f"--set gives more than the limit of {MAX_POINTS:,} combinations")
    templates = " ".join(text for _, text in texts if _TEMPLATE.search(text))
    for name in axes:
        if not name.isidentifier() or not re.search(rf"\b{name}\b", templates):
            raise InputError(f"--set {name}: the code has no such variable; write {{{{ {name} }}}} where it belongs")
    for values in product(*axes.values()):
        params = dict(zip(axes, values, strict=True))
        yield params, [_rendered(text, params, file) for file, text in texts]


def _rendered(text: str, params: Params, file: str) -> str:
    if not _TEMPLATE.search(text):
        return text
    from sassbench.templating import render_text  # Jinja2 is slow to import

    return render_text(text, params, file)


def _values(name: str, given: Scalar | Iterable[Scalar]) -> list[Scalar]:
    values = [given] if isinstance(given, str | int | float) else list(given)
    if not values:
        raise InputError(f"--set {name}: give at least one value")
    return list(dict.fromkeys(int(v) if isinstance(v, str) and _INTEGER.fullmatch(v) else v for v in values))


def read_snippet(text: str, arch: Arch | None, file: str = "", setup: str = "") -> Snippet:
    """Read a snippet. Its set-up is `setup`, then whatever precedes a `.loop` line. Raises AsmError."""
    return split_snippet(*parse_snippet(text, arch, file, setup))


def parse_snippet(text: str, arch: Arch | None, file: str, setup: str) -> tuple[Sequence[Kernel], list[Problem]]:
    """Parse set-up and body as one source, so that they share names. Each line keeps its own file and line number."""
    own = [_BODY_LINE.sub(lambda match: f"{match[1].lower()}:", line) for line in source_lines(text, file)]
    is_split = any(line.lstrip().startswith(f"{_BODY}:") for line in own)
    pieces = [
        (file, [_PARAMETERS] * (GLOBAL_BUFFER in text or GLOBAL_BUFFER in setup)),
        (SETUP_FILE, source_lines(setup, SETUP_FILE) if setup else []),
        (file, [f"{_BODY}:"] * (bool(setup) and not is_split)),
        (file, own),
    ]
    joined = "\n".join(line for _, lines in pieces for line in lines)
    if not any(lines for _, lines in pieces[:-1]):
        return read_source(joined, arch, file)
    places = [(file, 0), *((name, number) for name, lines in pieces for number in range(1, len(lines) + 1))]
    kernels, problems = read_source(joined, arch, file)
    placed = [
        replace(
            kernel,
            instructions=tuple(i._replace(file=places[i.line][0], line=places[i.line][1]) for i in kernel.instructions),
        )
        for kernel in kernels
    ]
    return placed, [Problem(problem.message, *places[problem.line], problem.column) for problem in problems]


def split_snippet(kernels: Sequence[Kernel], problems: list[Problem]) -> Snippet:
    whole, *others = kernels
    if others:
        raise AsmError([Problem("a snippet is one list of instructions: leave out .kernel", whole.file)])
    start = whole.labels.get(_BODY, 0)
    names = list(whole.labels)  # in source order, which decides the part that owns a label at the boundary
    border = names.index(_BODY) if _BODY in names else 0
    setup = replace(whole, instructions=whole.instructions[:start], labels={n: whole.labels[n] for n in names[:border]})
    labels = {name: whole.labels[name] - start for name in names[border:] if whole.labels[name] >= start}
    body = replace(whole, instructions=whole.instructions[start:], labels=labels, repeats=True)
    if not body.instructions and not problems:
        problems = [Problem("there are no instructions after the set-up", whole.file)]
    return Snippet(*finished((setup, body), problems))


def finished(kernels: Sequence[Kernel], problems: list[Problem]) -> list[Kernel]:
    """Add missing descriptors and schedule the kernels. Raise AsmError if there are `problems` or encoding errors."""
    for kernel in kernels:
        try:
            encode_kernel(kernel)
        except AsmError as error:
            problems = [*problems, *error.problems]
    if problems:
        raise AsmError(sorted(problems, key=lambda problem: problem[1:]))
    lacking = map(lacking_descriptors, kernels)
    return [schedule(with_descriptors(k, its) if its else k) for k, its in zip(kernels, lacking, strict=True)]
