"""Turn the listings of Nsight Compute and cuda-gdb, which show code where it was loaded, into the native dialect.

Every line keeps its number, and every address becomes an offset in its kernel.
"""

import csv
import re

from sassbench.errors import AsmError, Problem
from sassbench.sass.instruction import WORD_BYTES
from sassbench.sass.kernel import KERNEL_NAME

_HEX = re.compile(r"(?:0x)?([0-9a-fA-F]{1,16})")
_ABSOLUTE_TARGET = re.compile(r"(\b(?:BRA|BSSY|CALL\.REL|RET\.REL|LEPC|WARPSYNC\.COLLECTIVE)\b.*)\b0x([0-9a-fA-F]+)$")
_GDB_LINE = re.compile(r"[ \t=*>]*0x([0-9a-fA-F]+)(?: <.*?(?:\+([0-9]+))?>)?:[ \t]+(\S.*)")
_GDB_FUNCTION = re.compile(r"Dump of assembler code for function (.+):")
_GDB_TARGET_NOTE = re.compile(r" <[^;]*>[ \t;]*$")
_NESTED = re.compile(r"<[^<>]*>|\([^()]*\)")
_LONGEST_NAME = 4096


def from_profiler(text: str, file: str) -> str:
    """Convert the CSV of Nsight Compute's source page."""
    lines, names, columns, start, last = [], set[str](), (0, 0), None, 0
    for number, line in enumerate(text.split("\n"), 1):
        try:
            cells = [cell.strip() for cell in next(csv.reader([line]), [])]
        except csv.Error as error:
            raise AsmError([Problem(f"cannot read this line of CSV: {error}", file, number)]) from None
        converted = ""
        if cells[:1] == ["Kernel Name"] and cells[1:]:
            converted, start = _kernel_directive(cells[1], names), None
        elif "Address" in cells and "Source" in cells:
            if cells.count("Source") > 1:
                advice = "this mixes SASS into the lines of the source: export it with `--print-source sass`"
                raise AsmError([Problem(advice, file, number)])
            columns = cells.index("Address"), cells.index("Source")
        elif any(columns) and len(cells) > max(columns) and (address := _HEX.fullmatch(cells[columns[0]])):
            place = int(address[1], 16)
            if start is not None and place != last + WORD_BYTES:
                advice = "this address does not follow the one before: export the table unsorted and unfiltered"
                raise AsmError([Problem(advice, file, number)])
            start, last = place if start is None else start, place
            converted = _instruction(cells[columns[1]], place, start)
        elif any(columns) and any(cells) and not line.startswith("=="):
            raise AsmError([Problem("this row of the profiler's table has no address and instruction", file, number)])
        lines.append(converted)
    return "\n".join(lines)


def from_debugger(text: str) -> str:
    """Convert the output of cuda-gdb's `disassemble` or `x/i`. Prompts and other lines with no address are dropped."""
    lines, names, start = [], set[str](), None
    for line in text.split("\n"):
        converted = ""
        if function := _GDB_FUNCTION.match(line):
            converted, start = _kernel_directive(function[1], names), None
        elif found := _GDB_LINE.match(line):
            address = int(found[1], 16)
            start = address - int(found[2] or 0) if start is None else start
            converted = _instruction(_GDB_TARGET_NOTE.sub("", found[3]), address, start)
        lines.append(converted)
    return "\n".join(lines)


def _instruction(text: str, address: int, start: int) -> str:
    """Return one line. A target is an address or already an offset, depending on the tool's version."""
    code = text.strip(" \t;")
    if (jump := _ABSOLUTE_TARGET.search(code)) and int(jump[2], 16) >= start:
        code = f"{code[: jump.end(1)]}{int(jump[2], 16) - start:#x}"
    return f"/*{address - start:04x}*/ {code} ;"


def _kernel_directive(signature: str, taken: set[str]) -> str:
    """Name a kernel after a mangled name, or after the plain name in a signature. A repeated name gets a number."""
    plain, removed = signature[:_LONGEST_NAME], 1
    while removed:
        plain, removed = _NESTED.subn("", plain)
    name = stem = (KERNEL_NAME.findall(plain) or ["kern"])[-1]
    if name in taken:
        name = f"{stem}_{len(taken) + 1}"
    taken.add(name)
    return f".kernel {name}"
