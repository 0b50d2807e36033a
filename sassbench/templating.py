"""Jinja2 rendering, for the templates in sass_templates/ and for users' own, always in the sandbox."""

import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextvars import ContextVar
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

from jinja2 import FileSystemLoader, StrictUndefined, Template, TemplateSyntaxError, nodes
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment

from sassbench.errors import AsmError, Problem
from sassbench.files import DATA, read_text

TEMPLATE_DIR = DATA / "sass_templates"
MAX_CHARACTERS = 64 * 2**20
MAX_STEPS = 2_000_000  # loop iterations and calls together
_MAX_INTEGER_BITS = 4096

_steps: ContextVar[Iterator[int]] = ContextVar("steps")


def render(name: str, variables: Mapping[str, object], folder: Path | None = None) -> str:
    """Render the template of this name in a user's `folder`, or else the project's own."""
    if folder and ((folder / name).exists() or not (TEMPLATE_DIR / name).exists()):
        return render_text(read_text(folder / name, MAX_CHARACTERS), variables, str(folder / name), folder)
    return _expand(_environment(None).get_template(name), variables)


def render_text(text: str, variables: Mapping[str, object], file: str = "", folder: Path | None = None) -> str:
    """Render a user's template from its text. Any failure in it raises AsmError with the template's line."""
    environment = _environment(folder)
    try:
        tree = environment.parse(text)
        for loop in list(tree.find_all(nodes.For)):
            loop.iter = nodes.Filter(loop.iter, "counted", [], [], None, None, lineno=loop.lineno)
        tree.set_environment(environment)
        return _expand(environment.from_string(tree), variables)
    except TemplateSyntaxError as error:
        raise AsmError([Problem(f"template: {error.message}", file, error.lineno)]) from None
    except Exception as error:  # a template is a program, and can raise anything
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == "<template>"]
        raise AsmError([Problem(f"template: {error}", file, (lines and lines[-1]) or 0)]) from None


def _expand(template: Template, variables: Mapping[str, object]) -> str:
    _steps.set(count())
    pieces, length = [], 0
    for piece in template.generate(variables):
        length += len(piece)
        _require_size(length)
        pieces.append(piece)
    return "".join(pieces)


def _require_size(length: int) -> None:
    if length > MAX_CHARACTERS:
        raise OverflowError(f"it expands past the limit of {MAX_CHARACTERS // 2**20} MiB")


def _step() -> None:
    if next(_steps.get()) > MAX_STEPS:
        raise OverflowError(f"it takes more than the limit of {MAX_STEPS:,} loop iterations and calls")


def _counted(items: Iterable[object]) -> Iterator[object]:
    for item in items:
        _step()
        yield item


class _Sandbox(SandboxedEnvironment):
    intercepted_binops = frozenset(("*", "**"))

    def call(self, context: Context, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        _step()
        return super().call(context, function, *arguments, **keywords)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if isinstance(left, int) and isinstance(right, int):
            bits = (left.bit_length() - 1) * right if operator == "**" else left.bit_length() + right.bit_length()
            if bits > _MAX_INTEGER_BITS:
                raise OverflowError(f"it makes a number past the limit of {_MAX_INTEGER_BITS} bits")
        for items, times in ((left, right), (right, left)):
            if isinstance(items, str | list | tuple) and isinstance(times, int):
                _require_size(len(items) * times)
        return super().call_binop(context, operator, left, right)


@cache
def _environment(folder: Path | None) -> SandboxedEnvironment:
    environment = _Sandbox(
        loader=FileSystemLoader([folder, TEMPLATE_DIR] if folder else TEMPLATE_DIR),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    environment.filters.update(hex=hex, counted=_counted)
    return environment
