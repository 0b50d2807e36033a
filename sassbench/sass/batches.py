"""Group instructions of the same form into batches, so that a pass handles each distinct operand only once.

Batches only make passes quicker. Each function here takes any sequence of instructions, with the same results.
"""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial, reduce
from itertools import chain, cycle, islice, repeat
from operator import attrgetter, itemgetter, or_, setitem
from typing import Any, Generic, NamedTuple, TypeVar, overload

from sassbench.sass.control import Control
from sassbench.sass.instruction import Instruction, Operand

T = TypeVar("T")
U = TypeVar("U")

_registers = attrgetter("registers")
_new_instruction: Callable[[Iterable[object]], Instruction] = partial(tuple.__new__, Instruction)


class Column(NamedTuple, Generic[T]):
    """One field, such as an operand or the guard, of every instruction in a batch, with repeated values stored once."""

    distinct: Sequence[T]
    choices: Sequence[int]  # for each row, its place in `distinct`

    def at(self, row: int) -> T:
        return self.distinct[self.choices[row]]

    def rows(self) -> Iterable[T]:
        return self.spread(self.distinct)

    def spread(self, values: Sequence[U]) -> Iterable[U]:
        """Expand one value for each entry of `distinct` into one value for each row."""
        return itemgetter(*self.choices)(values)  # type: ignore[no-any-return]


class Batch(NamedTuple):
    """Two or more instructions that differ only in control codes, guards, register numbers and other numbers.

    Either all have a control code or none has, and so for guards.
    """

    example: Instruction
    indices: Sequence[int]  # rising
    controls: Column[Control | None]
    guards: Column[Operand | None]
    operands: tuple[Column[Operand], ...]
    lines: Column[int]
    texts: Column[str]

    def at(self, row: int) -> Instruction:
        opcode, modifiers, _, _, _, file, _, _ = self.example
        operands = tuple([column.at(row) for column in self.operands])
        guard, control = self.guards.at(row), self.controls.at(row)
        return Instruction(opcode, modifiers, operands, guard, control, file, self.lines.at(row), self.texts.at(row))

    def rows(self) -> Iterator[Instruction]:
        opcode, modifiers, _, _, _, file, _, _ = map(repeat, self.example)
        operands = zip(*(column.rows() for column in self.operands), strict=True)
        guards, controls, lines, texts = (each.rows() for each in (self.guards, self.controls, self.lines, self.texts))
        return map(_new_instruction, zip(opcode, modifiers, operands, guards, controls, file, lines, texts))  # noqa: B905

    def specimens(self) -> Iterator[Instruction]:
        """Yield a few instructions of this form that together cover every register of each operand in the batch."""
        choices = [dict(zip(map(_registers, each), each, strict=True)).values() for each, _ in self.operands]
        opcode, modifiers, _, *rest = self.example
        rows = islice(zip(*map(cycle, choices), strict=False), max(map(len, choices)))
        return (_new_instruction((opcode, modifiers, operands, *rest)) for operands in rows)


class Code(Sequence[Instruction]):
    """Batches and loose instructions, in program order. The record of a row is made when it is first asked for."""

    def __init__(self, batches: Sequence[Batch], loose: Mapping[int, Instruction]) -> None:
        self.batches, self.loose = batches, sorted(loose)
        self._entries: list[Any] = [None] * (len(loose) + sum(len(batch.indices) for batch in batches))
        place(self._entries, loose, loose.values())
        for batch in batches:
            place(self._entries, batch.indices, repeat(batch))

    def __len__(self) -> int:
        return len(self._entries)

    @overload
    def __getitem__(self, index: int) -> Instruction: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Instruction]: ...
    def __getitem__(self, index: int | slice) -> Instruction | Sequence[Instruction]:
        if isinstance(index, slice):
            return self._all[index]
        entry: Instruction | Batch = self._entries[index]
        if isinstance(entry, Batch):
            entry = self._entries[index] = entry.at(bisect_left(entry.indices, index % len(self)))
        return entry

    def __iter__(self) -> Iterator[Instruction]:
        return iter(self._all)

    def __eq__(self, other: object) -> bool:
        return self._all == other

    @cached_property
    def _all(self) -> tuple[Instruction, ...]:
        for batch in self.batches:
            place(self._entries, batch.indices, batch.rows())
        return tuple(self._entries)


def joined(batches: Sequence[Batch], loose: Mapping[int, Instruction]) -> Sequence[Instruction]:
    """Combine batches and loose instructions into one sequence. Together they must hold each index exactly once."""
    return Code(batches, loose) if batches else tuple(map(loose.__getitem__, range(len(loose))))


def parts(instructions: Sequence[Instruction]) -> tuple[Sequence[Batch], Sequence[int]]:
    """Return the batches, and the indices of the instructions that are in no batch."""
    if isinstance(instructions, Code):
        return instructions.batches, instructions.loose
    return (), range(len(instructions))


def specimens(instructions: Sequence[Instruction]) -> Iterator[Instruction]:
    """Yield enough instructions to cover every form, and every register used in each of its operands."""
    batches, loose = parts(instructions)
    return chain(map(instructions.__getitem__, loose), *(batch.specimens() for batch in batches))


def indices_where(instructions: Sequence[Instruction], test: Callable[[Instruction], object]) -> list[int]:
    """Return the sorted indices of the instructions that pass `test`, which may read only what a batch's rows share."""
    batches, loose = parts(instructions)
    found = (batch.indices for batch in batches if test(batch.example))
    return sorted(chain((index for index in loose if test(instructions[index])), *found))


def with_opcode(instructions: Sequence[Instruction], *opcodes: str) -> list[int]:
    wanted = frozenset(opcodes)
    return indices_where(instructions, lambda instruction: instruction.opcode in wanted)


def is_scheduled(instructions: Sequence[Instruction]) -> bool:
    """Return whether every instruction has a control code."""
    return not indices_where(instructions, lambda instruction: instruction.control is None)


def controls_of(instructions: Sequence[Instruction]) -> list[Control]:
    """Return each instruction's control code, or the default `Control()` where it has none."""
    batches, loose = parts(instructions)
    controls = [Control()] * len(instructions)
    place(controls, loose, (instructions[index].control or Control() for index in loose))
    for batch in batches:
        place(controls, batch.indices, batch.controls.spread([each or Control() for each in batch.controls.distinct]))
    return controls


def place(target: list[T], indices: Iterable[int], values: Iterable[T]) -> None:
    deque(map(setitem, repeat(target), indices, values), maxlen=0)


def united(columns: Sequence[tuple[Column[Any], Sequence[int]]]) -> Iterable[int]:
    """OR the columns into one word a row, given the bits of each distinct value. The result may be endless."""
    constant = reduce(or_, (bits[0] for _, bits in columns if len(bits) == 1), 0)
    varying = [(column, bits) for column, bits in columns if len(bits) > 1]
    if not varying:
        return repeat(constant)
    column, bits = varying.pop()
    rows = column.spread([each | constant for each in bits] if constant else bits)
    for column, bits in varying:
        rows = map(or_, rows, column.spread(bits))
    return rows
