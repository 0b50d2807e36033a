"""Track where an edit moved a compiled kernel's code, and update the symbols, relocations and attributes to match."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sassbench.cubin import elf
from sassbench.cubin.attributes import INSTRUCTION_LISTS, Attribute, Code, sized, words_of
from sassbench.cubin.code import exit_offsets, words_in
from sassbench.cubin.conventions import conventions
from sassbench.cubin.elf import Relocation, Symbol
from sassbench.cubin.image import CodeSection
from sassbench.cubin.references import References, indirect_branches, listed_offsets
from sassbench.errors import AsmError, Problem
from sassbench.sass.control import CONTROL_SHIFT
from sassbench.sass.forms import BODY_MASK
from sassbench.sass.instruction import WORD_BYTES
from sassbench.sass.kernel import Kernel, label_at
from sassbench.sass.syntax import problem_at

_FORM_BITS = 0xFFF  # the opcode, with the bits that say which operand is an immediate or a constant


def with_marks_of_base(old: CodeSection, references: References, kernel: Kernel, code: bytes) -> Kernel:
    """Give a listing from another tool the anchors and labels that it lacks, if plainly nothing has moved.

    That is so if every opcode is in its old place, and every instruction that the cubin points at is the same but for
    its control code. A listing from `disasm` is told apart by its declarations, and must keep its own marks.
    """
    marked = references.anchors | references.places
    if not marked or kernel.parameters or kernel.anchors.keys() - kernel.relocated or len(code) != old.section.size:
        return kernel
    opcode_mask = conventions(kernel.arch).opcode_mask
    for index, (before, after) in enumerate(zip(words_in(old.section.data), words_in(code), strict=True)):
        if (before ^ after) & (BODY_MASK if index * WORD_BYTES in marked else opcode_mask):
            return kernel
    return replace(
        kernel,
        labels={label_at(place): place // WORD_BYTES for place in references.places} | dict(kernel.labels),
        anchors={offset // WORD_BYTES: offset for offset in references.anchors},
        relocated=frozenset(offset // WORD_BYTES for offset in references.relocated),
        indirect_targets={
            branch // WORD_BYTES: tuple(target // WORD_BYTES for target in targets)
            for branch, targets in references.indirect.items()
        }
        | dict(kernel.indirect_targets),
    )


class Moves:
    """A map from a kernel's old offsets to its edited ones. Raises AsmError if a label or anchor is lost or wrong."""

    def __init__(self, old: CodeSection, references: References, kernel: Kernel, code: bytes) -> None:
        self._old, self._references, self._kernel, self._code = old, references, kernel, code
        self._copies: dict[int, list[int]] = defaultdict(list)
        for index, offset in sorted(kernel.anchors.items()):
            self._copies[offset].append(index * WORD_BYTES)
        if problems := [*self._lost_labels(), *self._wrong_anchors(), *self._lost_anchors()]:
            raise AsmError(problems)

    def place(self, offset: int) -> int:
        """Return the new offset of the label for an old offset. One with no label, as in debug data, is unchanged."""
        if offset == self._old.section.size:
            return len(self._code)
        index = self._kernel.labels.get(label_at(offset)) if offset > 0 else None
        return offset if index is None else index * WORD_BYTES

    def copies(self, offset: int) -> list[int]:
        """Return the new offsets of the instruction from an old offset: none if it was deleted, several if copied."""
        if offset not in self._references.anchors:
            return [offset]
        return self._copies.get(offset, [])

    @property
    def keeps_layout(self) -> bool:
        """Return whether every opcode, and every label and anchor that the cubin refers to, is at its old offset."""
        old, mask = self._old.section.data, conventions(self._kernel.arch).opcode_mask
        return (
            [word & mask for word in words_in(old)] == [word & mask for word in words_in(self._code)]
            and all(self.place(offset) == offset for offset in self._references.places)
            and all(self.copies(offset) == [offset] for offset in self._references.anchors)
        )

    def symbol(self, symbol: Symbol) -> Symbol:
        start, end = self.place(symbol.value), self.place(symbol.value + symbol.size)
        if end < start:
            raise AsmError([self._problem(f"{symbol.name} would end before it starts: keep the subroutines in order")])
        return symbol._replace(value=start, size=end - start)

    def addend(self, relocation: Relocation, symbol: Symbol) -> Relocation:
        return relocation._replace(addend=self.place(symbol.value + relocation.addend) - self.place(symbol.value))

    def relocations(self, table: elf.Section) -> Iterator[Relocation]:
        for relocation in elf.read_relocations(table):
            within = relocation.offset % WORD_BYTES
            yield from (relocation._replace(offset=new + within) for new in self.copies(relocation.offset - within))

    def attributes(self, attributes: Sequence[Attribute]) -> list[Attribute]:
        moved = [self._attribute(attribute, attributes) for attribute in attributes]
        kept = [new for old, new in zip(attributes, moved, strict=True) if new.payload or not old.payload]
        exits = exit_offsets(self._kernel, self._code)
        if exits and not exit_offsets(self._kernel, self._old.section.data):
            kept.append(sized(Code.EXIT_INSTR_OFFSETS, *exits))
        return kept

    def _attribute(self, attribute: Attribute, others: Sequence[Attribute]) -> Attribute:
        code, words = attribute.code, attribute.words
        if code == Code.EXIT_INSTR_OFFSETS:
            exits = exit_offsets(self._kernel, self._code)
            return attribute if exits == exit_offsets(self._kernel, self._old.section.data) else sized(code, *exits)
        if code == Code.COOP_GROUP_MASK_REGIDS:
            offsets = words_of(others, Code.COOP_GROUP_INSTR_OFFSETS)
            if len(offsets) == len(words):
                return sized(code, *(mask for mask, old in zip(words, offsets, strict=True) for _ in self.copies(old)))
        entries: list[int] = []
        if code == Code.INDIRECT_BRANCH_TARGETS and self._references.indirect:
            for (branch, *head), targets in indirect_branches(words):
                for new in self.copies(branch):
                    entries += (new, *head, *map(self.place, targets))
        elif code in INSTRUCTION_LISTS and listed_offsets(attribute):
            width, position = INSTRUCTION_LISTS[code]
            for start in range(0, len(words), width):
                for new in self.copies(words[start + position]):
                    entries += (*words[start : start + position], new, *words[start + position + 1 : start + width])
        else:
            return attribute
        return attribute if tuple(entries) == words else sized(code, *entries)

    def _problem(self, message: str) -> Problem:
        return Problem(f"in {self._kernel.name}, {message}", self._kernel.file)

    def _lost_labels(self) -> Iterator[Problem]:
        for place in sorted(self._references.places):
            if label_at(place) not in self._kernel.labels:
                yield self._problem(f"the label {label_at(place)} is gone, and the cubin points at it: put it back")

    def _wrong_anchors(self) -> Iterator[Problem]:
        kernel, references = self._kernel, self._references
        for index, offset in kernel.anchors.items():
            instruction = kernel.instructions[index]
            if offset not in references.anchors:
                yield problem_at(instruction, f"the base cubin has no anchor {offset:#x}: is this listing of another?")
                continue
            changed = (_word(self._old.section.data, offset) ^ _word(self._code, index * WORD_BYTES)) & _FORM_BITS
            if changed and (offset in references.relocated or offset in references.indirect):
                yield problem_at(instruction, f"anchor {offset:#x} belongs to another kind of instruction than this")
            elif offset in references.indirect:
                targets = tuple(self.place(target) // WORD_BYTES for target in references.indirect[offset])
                if kernel.indirect_targets.get(index, targets) != targets:
                    yield problem_at(instruction, "a jump table keeps its .targets: move the labels instead")

    def _lost_anchors(self) -> Iterator[Problem]:
        """Report each anchor that was deleted although its instruction is still there. Deleting both is allowed."""
        lost = sorted(self._references.anchors - self._copies.keys())
        if not lost:
            return
        before = _unanchored(self._old.section.data, {offset // WORD_BYTES for offset in self._references.anchors})
        after = _unanchored(self._code, set(self._kernel.anchors))
        for offset in lost:
            operation = _operation(_word(self._old.section.data, offset))
            if after[operation] > before[operation]:
                yield self._problem(f"the instruction from {offset:#x} has lost its `.anchor {offset:#x}`: put it back")


def _word(code: bytes, offset: int) -> int:
    return int.from_bytes(code[offset : offset + WORD_BYTES], "little")


def _operation(word: int) -> int:
    return word % (1 << CONTROL_SHIFT)


def _unanchored(code: bytes, anchored: set[int]) -> Counter[int]:
    return Counter(_operation(word) for index, word in enumerate(words_in(code)) if index not in anchored)
