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
# Matches before each line that is not exactly one instruction of a usual length, with its semicolon.
_BEFORE_OTHER_LINE = re.compile(
    r"\n(?![ \t]{0,99}+(?:[-\[@0-9]|[A-Za-z][\w.]{0,99}+ ++[^\s:;])(?=.{0,500};)[^;]*+; *+\n)"
)
_INSTRUCTION_LINES = re.compile(r"(?:[ \t]*+(?:/\*\w++\*/ *+)?+(?:[-\[@]|[0-9]{2}:|[A-Z][\w.]*+(?! *+:)).{0,999}+\n)*+")
_NO_INSTRUCTION = r"[\s;]++|(?:#|//|\(\*).*+|/\*(?s:.*?)\*/|[A-Za-z_.$][\w.$]*+[ \t]*+:|\.(?!raw)[^;\n#/]*+"
_NEXT_INSTRUCTION = rf"(?:{_NO_INSTRUCTION})*+[^;\n#/]++;?+\n?+"
_STRIDE = 1000


def refuse_too_many(text: str, file: str, most: int) -> None:
    """Count instructions without reading them, so that a source past the limit is refused at once.

    Plain lines are counted whole, which is quickest, and other text in strides.
    """
    count = position = 0
    while count + (len(text) - position + 1) // 2 > most:
        lines = _INSTRUCTION_LINES.match(text, position)
        assert lines
        count += text.count("\n", position, lines.end())
        if count > most:
            raise too_many(file, text.count("\n", 0, lines.end()) + 1 - (count - most), most)
        stride = min(_STRIDE, most + 1 - count)
        if not (others := re.compile(f"(?:{_NEXT_INSTRUCTION}){{{stride}}}+").match(text, lines.end())):
            return
        count, position = count + stride, others.end()
        if count > most:
            raise too_many(file, text.count("\n", 0, position - 1) + 1, most)


def too_many(file: str, line: int, most: int) -> AsmError:
    return AsmError([Problem(f"a source may hold {most:,} instructions at most", file, line)])


def plain_text(text: str, file: str) -> str:
    """Return the text with LF line ends and no byte-order mark. Raises AsmError if it is over the size limit."""
    if len(text) > MAX_SOURCE_BYTES:
        raise AsmError([Problem(f"the source is larger than the limit of {MAX_SOURCE_BYTES >> 20} MiB", file)])
    text = text.removeprefix("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def source_lines(text: str, file: str) -> list[str]:
    return plain_text(text, file).split("\n")


def statements(text: str, file: str) -> Iterator[tuple[int, int, str | list[str]]]:
    """Yield the line number, column offset and text of each statement in `plain_text` output. Labels keep the colon.

    Lines in a row that each hold just one instruction come as one list, with their indents.
    """
    number = 0
    for stretch in _BEFORE_OTHER_LINE.split("\n" + _without_comments(text, file)):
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
