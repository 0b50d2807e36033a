"""Read many one-instruction lines at once. What is unusual or faulty is left to be read a line at a time."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from itertools import count
from operator import itemgetter
from typing import NamedTuple, TypeVar

from sassbench.errors import AsmError
from sassbench.sass.batches import Batch, Column
from sassbench.sass.control import Control, parse_control
from sassbench.sass.instruction import Instruction, Operand, branch_target
from sassbench.sass.roles import MASKED_OPCODES
from sassbench.sass.syntax import as_guard

T = TypeVar("T")

FEWEST_ROWS = 6  # fewer are quicker one at a time

_VARYING = str.maketrans("", "", "0123456789abcdef-Y!")
_form_of = itemgetter(0, 1, 4)  # an operand's kind, pattern and reuse flag


class Lines(NamedTuple):
    """Source lines that are waiting to be parsed, as parallel lists. Each text holds one semicolon, at its end."""

    indices: list[int]  # in the kernel
    numbers: list[int]
    texts: list[str]

    def add(self, index: int, number: int, texts: Sequence[str]) -> None:
        self.indices.extend(range(index, index + len(texts)))
        self.numbers.extend(range(number, number + len(texts)))
        self.texts.extend(texts)


class BulkReader(NamedTuple):
    parse: Callable[[str, int], Instruction]  # given a text and its line number
    read_operand: Callable[[str], Operand]
    read_control: Callable[[str, Instruction], Control] = lambda text, _: parse_control(text)

    def read(self, lines: Lines) -> tuple[list[Batch], list[tuple[int, int, str]]]:
        """Return the batches, and in order the index, line number and text of each line that fits no batch."""
        # Lines that look alike without their digits are likely to share a form. Nothing relies on it.
        looks = "\n".join(lines.texts).replace(" -", " ~").translate(_VARYING).split("\n")
        groups, batches, left = _grouped(looks[: len(lines.texts)]), [], []
        while groups:
            rows, found = groups.pop(), None
            if len(rows) >= FEWEST_ROWS:
                with suppress(ValueError, AsmError):
                    found = self._batch(lines, rows)
            if isinstance(found, Batch):
                batches.append(found)
            elif found:
                groups += ([rows[row] for row in group] for group in found)
            else:
                left += rows
        return batches, [(lines.indices[row], lines.numbers[row], lines.texts[row]) for row in sorted(left)]

    def _batch(self, lines: Lines, rows: list[int]) -> Batch | list[list[int]] | None:
        """Parse rows as a batch; if their forms differ, return them grouped by form. Raises ValueError or AsmError."""
        numbers, texts = Column(lines.numbers, rows), Column(lines.texts, rows)
        example = self.parse(texts.at(0), numbers.at(0))
        if not _can_share(example):
            return None
        width = bool(example.control) + bool(example.guard) + 1 + len(example.operands)
        words = " ".join(texts.rows()).replace(" ;", ";").replace(",", ", ").split()
        if len(words) != width * len(rows):
            return None
        columns = (words[place::width] for place in range(width))
        controls: Column[Control | None] = Column([None], bytes(len(rows)))
        guards: Column[Operand | None] = Column([None], bytes(len(rows)))
        if example.control:
            controls = _column(next(columns), lambda words: [self.read_control(word, example) for word in words])
        if example.guard:
            guards = _column(next(columns), self._guards)
        mnemonics = next(columns)
        ends = "," * (len(example.operands) - 1) + ";"
        operands = tuple(self._operands(column, end) for column, end in zip(columns, ends, strict=True))
        mixed = [column for column in operands if len(set(map(_form_of, column.distinct))) > 1]
        if mixed or mnemonics.count(mnemonics[0]) < len(rows):
            return _grouped(zip(mnemonics, *(map(_form_of, column.rows()) for column in mixed), strict=True))
        batch = Batch(example, itemgetter(*rows)(lines.indices), controls, guards, operands, numbers, texts)
        return batch if batch.at(0)._replace(text=example.text) == example else None

    def _guards(self, words: list[str]) -> list[Operand | None]:
        if not all(word.startswith("@") for word in words):
            raise ValueError("not a column of guards")
        return [as_guard(self.read_operand(word[1:])) for word in words]

    def _operands(self, column: list[str], end: str) -> Column[Operand]:
        def read(words: list[str]) -> list[Operand]:
            # A comma or a semicolon can only end a word, so counting them shows that every row has the same layout.
            texts = "".join(words).split(end)[:-1]
            if len(texts) != len(words):
                raise ValueError("not a column of operands")
            return list(map(self.read_operand, texts))

        return _column(column, read)


def _can_share(example: Instruction) -> bool:
    """Return whether the instruction can be batched: its word and roles depend only on its form and single operands."""
    if not example.operands or example.is_raw or example.opcode in MASKED_OPCODES:
        return False
    return branch_target(example) is None and all(operand.kind != "label" for operand in example.operands)


def _column(words: list[str], read: Callable[[list[str]], list[T]]) -> Column[T]:
    numbers: dict[str, int] = defaultdict(count().__next__)
    choices = itemgetter(*words)(numbers)
    return Column(read(list(numbers)), choices)


def _grouped(keys: Iterable[Hashable]) -> list[list[int]]:
    rows = defaultdict(list)
    for row, key in enumerate(keys):
        rows[key].append(row)
    return list(rows.values())
