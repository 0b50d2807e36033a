"""Compare sassbench.sass.effects with the definitions and uses that `nvdisasm --print-life-ranges` prints."""

import argparse
import re
import subprocess
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from sassbench.arch import Arch
from sassbench.cubin.read import cubin_arch
from sassbench.sass.effects import effects
from sassbench.sass.instruction import Instruction, Register
from sassbench.sass.syntax import parse_instruction

_FILES = {"GPR": "R", "PRED": "P", "UGPR": "UR", "UPRED": "UP"}
_LINE = re.compile(r"\s*/\*[0-9a-f]+\*/(.*?;?)\s*// \|(.*)\|")
_RELOCATED = re.compile(r"@(lo|hi|srel)|`\(\(")

Marked = tuple[Instruction, set[Register], set[Register]]


def life_ranges(cubin: Path, nvdisasm: str) -> str:
    command = [nvdisasm, "--print-code", "--life-range-mode", "narrow", str(cubin)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def marked_instructions(listing: str) -> Iterator[Marked]:
    """Each instruction, with the registers that nvdisasm marks as read and as written."""
    header: list[list[str]] = []
    columns: list[dict[int, Register]] = []
    for line in listing.splitlines():
        cells = line.partition("// |")[2].split("|")[:-1]
        if cells and cells[0].strip() in _FILES:
            header, columns = [cells], []
        elif header and not columns and cells:
            header.append(cells)
            if "#" in cells[0]:
                columns = [_column_registers(rows) for rows in zip(*header, strict=True)]
        elif (match := _LINE.match(line)) and not _RELOCATED.search(match[1]):
            pairs = zip(match[2].split("|"), columns, strict=True)
            marks = [(cell[place], register) for cell, column in pairs for place, register in column.items()]
            reads, writes = ({register for mark, register in marks if mark in wanted} for wanted in ("vx", "^x"))
            yield parse_instruction(match[1]), reads, writes


def _column_registers(rows: tuple[str, ...]) -> dict[int, Register]:
    """A register's number is written downwards, one digit a row."""
    numbers = ("".join(digits).strip() for digits in zip(*rows[1:], strict=True))
    return {place: Register(_FILES[rows[0].strip()], int(n)) for place, n in enumerate(numbers) if n.isdigit()}


def disagreement(marked: Marked, arch: Arch) -> str | None:
    instruction, reads, writes = marked
    ours = effects(instruction, arch)
    if not ours.understood:
        return f"not understood: reads {_names(reads)}, writes {_names(writes)}"
    if ours.flow in ("call", "return"):  # nvdisasm adds the registers of the calling convention
        return None
    our_reads, our_writes = ({r for a in side for r in a.registers if r.file != "B"} for side in ours[:2])
    differences = {
        "misses reads": reads - our_reads,
        "misses writes": writes - our_writes,
        "adds reads": our_reads - reads,
        "adds writes": our_writes - writes,
    }
    return "; ".join(f"{name} {_names(found)}" for name, found in differences.items() if found) or None


def _names(registers: set[Register]) -> str:
    return " ".join(map(str, sorted(registers))) or "nothing"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cubins", type=Path, nargs="+")
    parser.add_argument("--nvdisasm", default="nvdisasm")
    arguments = parser.parse_args()
    total = 0
    wrong: Counter[tuple[Arch, str]] = Counter()
    for cubin in arguments.cubins:
        arch = cubin_arch(cubin.read_bytes())
        for marked in marked_instructions(life_ranges(cubin, arguments.nvdisasm)):
            total += 1
            if message := disagreement(marked, arch):
                key = (arch, marked[0].mnemonic)
                wrong[key] += 1
                if wrong[key] == 1:
                    print(f"{arch}: {marked[0].text.strip()}  {message}")
    print(f"{total - wrong.total():,} of {total:,} instructions agree")
    raise SystemExit(bool(wrong))


if __name__ == "__main__":
    main()
