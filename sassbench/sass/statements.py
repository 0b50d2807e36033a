"""Cut a source into statements: labels, directives and instructions, each with its place."""

import re
from collections.abc import Iterator

from sassbench.errors import AsmError, Problem

MAX_SOURCE_BYTES = 256 << 20
MAX_PROBLEMS = 1000

# nvdisasm writes its annotations between (* and *).
_COMMENT = re.compile(r"#.*|//.*|/\*(?s:.*?)(?:\*/|(?P<open>\Z))|\(\*.*?(?:\*\)|$)", re.MULTILINE)
_LINE_COMMENT = re.compile(r"#.*|//.*")
_STATEMENT = re.compile(r"\s*+(?:(?P<label>[A-Za-z_.$][\w.$]*+)\s*+:|(?P<other>[^;]++);?|;)")
# Before each line that is anything but one instruction, of a usual length, with its semicolon.
_BEFORE_OTHER_LINE = re.compile(
    r"\n(?![ \t]{0,99}+(?:[-\[@0-9]|[A-Za-z][\w.]{0,99}+ ++[^\s:;])(?=.{0,500};)[^;]*+; *+\n)"
)


def plain_text(text: str, file: str) -> str:
    """With plain line ends, and without a byte-order mark."""
    if len(text) > MAX_SOURCE_BYTES:
        raise AsmError([Problem(f"the source is larger than the limit of {MAX_SOURCE_BYTES >> 20} MiB", file)])
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def source_lines(text: str, file: str) -> list[str]:
    return plain_text(text, file).split("\n")


def statements(text: str, file: str) -> Iterator[tuple[int, int, str | list[str]]]:
    """The line, the characters before it on that line, and the text of each. A label keeps its colon.

    Lines in a row that each hold just one instruction come as one list, with their indents.
    """
    number = 0
    for stretch in _BEFORE_OTHER_LINE.split("\n" + _without_comments(plain_text(text, file), file)):
        line, *run = stretch.split("\n")
        for match in _STATEMENT.finditer(line.rstrip()) if line else ():
            if match["label"]:
                yield number, match.start("label"), match["label"] + ":"
            elif match["other"]:
                yield number, match.start("other"), match["other"] + ";"
        if run:
            yield number + 1, 0, list(map(str.rstrip, run))
        number += 1 + len(run)


def _without_comments(text: str, file: str) -> str:
    def blank(comment: re.Match[str]) -> str:
        if comment["open"] is not None:
            line = text.count("\n", 0, comment.start()) + 1
            column = comment.start() - text.rfind("\n", 0, comment.start())
            raise AsmError([Problem("this comment is never closed: add */", file, line, column)])
        *earlier, last = comment[0].split("\n")
        return "\n" * len(earlier) + " " * len(last)

    if "*" in text:
        return _COMMENT.sub(blank, text)
    return _LINE_COMMENT.sub("", text) if "/" in text or "#" in text else text
