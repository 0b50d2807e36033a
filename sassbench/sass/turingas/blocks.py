"""Extract the <tag> blocks of a turingas source and run its Python. Every line keeps its original line number."""

import re
import textwrap
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from sassbench.errors import AsmError, Problem
from sassbench.files import StrPath, read_text
from sassbench.sass.statements import MAX_SOURCE_BYTES, source_lines

ANY_TAG = re.compile(r"^[ \t\ufeff]*<(params|consts|regs|smem|code)>", re.IGNORECASE | re.MULTILINE)
_INLINE = re.compile(r"\{((?:[^{}]|\{[^{}]*\})*+)\}")
_BEFORE_COMMENT = re.compile(r"(?:\{[^{}]*\}|[^#;])*+")

Line = tuple[int, str]  # its number and its text
BlockUse = Callable[[list[Line]], list[Line]]


def has_python(text: str) -> bool:
    return any(tag.lower() == "code" for tag in ANY_TAG.findall(text)) or any(map(_has_inline, text.splitlines()))


def take_blocks(lines: Iterable[Line], uses: Mapping[str, BlockUse], file: str) -> list[Line]:
    """Return the lines with each block replaced by the result of calling its tag's function in `uses` on it."""
    opening = re.compile(rf"\s*<({'|'.join(uses)})>", re.IGNORECASE | re.ASCII)
    result: list[Line] = []
    rest = iter(lines)
    for line in rest:
        while "<" in line[1] and (start := opening.match(line[1])):
            tag = start[1].lower()
            block, line = _until_closed(tag, (line[0], line[1][start.end() :]), rest, file)
            result += uses[tag](block)
        result.append(line)
    return result


def _until_closed(tag: str, first: Line, rest: Iterator[Line], file: str) -> tuple[list[Line], Line]:
    """Return the lines of a block up to its closing tag, and the rest of the line after that tag."""
    closing = re.compile(rf"</{tag}>", re.IGNORECASE)
    block: list[Line] = []
    for number, text in chain([first], rest):
        if end := closing.search(text):
            return [*block, (number, text[: end.start()])], (number, text[end.end() :])
        block.append((number, text))
    raise AsmError([Problem(f"this <{tag}> is never closed: add </{tag}>", file, first[0], 1)])


def expanded(text: str, file: str, allow_python: bool, include: Sequence[StrPath]) -> list[Line]:
    """Return the source's lines with each <code> block and inline expression replaced by its output."""
    python = _Python(file, allow_python)
    for path in include:
        python.run(read_text(path, MAX_SOURCE_BYTES), "exec", str(path), 1)
    lines = take_blocks(enumerate(source_lines(text, file), 1), {"code": python.block}, file)
    if not allow_python and "{" not in text:
        return lines
    return [part for line in lines for part in (python.inline(*line) if _has_inline(line[1]) else (line,))]


def _code_end(text: str) -> int:
    match = _BEFORE_COMMENT.match(text)
    return match.end() if match else 0


def _has_inline(text: str) -> bool:
    return "{" in text and bool(_INLINE.search(text, 0, _code_end(text)))


class _Python:
    """One namespace for the include files, the blocks and the inline expressions of a source."""

    def __init__(self, file: str, allowed: bool) -> None:
        self.file, self.allowed = file, allowed
        self.namespace: dict[str, Any] = {"re": re}
        self.room = MAX_SOURCE_BYTES

    def run(self, code: str, mode: str, file: str, line: int) -> object:
        if not self.allowed:
            message = "this is Python, which can do anything that you can: if you trust the file, add --allow-python"
            raise AsmError([Problem(message, file, line, 1)])
        origin = f"<{file}:{line}>"
        try:
            return eval(compile(code, origin, mode), self.namespace)
        except (Exception, SystemExit) as error:
            inner = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == origin]
            within = inner[-1] if inner else getattr(error, "lineno", 1)
            reason = error.msg if isinstance(error, SyntaxError) else error
            message = f"the Python here failed with {type(error).__name__}: {reason}"
            raise AsmError([Problem(message, file, line + (within or 1) - 1, 1)]) from None

    def block(self, lines: list[Line]) -> list[Line]:
        number = lines[0][0]
        self.run(textwrap.dedent("\n".join(text for _, text in lines)), "exec", self.file, number)
        output = self.namespace.get("out_")
        if not isinstance(output, str):
            raise AsmError([Problem("a <code> block must leave its text in the string out_", self.file, number, 1)])
        return self._lines(output, number)

    def inline(self, number: int, text: str) -> list[Line]:
        def value(match: re.Match[str]) -> str:
            return str(self.run(match[1].strip(), "eval", self.file, number))

        return self._lines(_INLINE.sub(value, text[: _code_end(text)]), number)

    def _lines(self, text: str, number: int) -> list[Line]:
        self.room -= len(text)
        if self.room < 0:
            message = f"the Python has written more than the limit of {MAX_SOURCE_BYTES >> 20} MiB"
            raise AsmError([Problem(message, self.file, number, 1)])
        return [(number, part) for part in text.split("\n")]
