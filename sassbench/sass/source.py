"""Read a whole source in the native dialect: kernels, directives, labels and instructions."""

import re
from dataclasses import replace
from typing import NoReturn

from sassbench.arch import Arch, as_arch
from sassbench.errors import AsmError, InputError, Problem, in_order
from sassbench.sass.batches import joined
from sassbench.sass.bulk import BulkReader, Lines
from sassbench.sass.directives import PLACE_MARKS, Draft, apply_directive
from sassbench.sass.instruction import RAW, WORD_BYTES, Instruction, branch_target, label_operand
from sassbench.sass.kernel import DEFAULT_NAME, KERNEL_NAME, MAX_INSTRUCTIONS, START, Kernel, Variable, label_at
from sassbench.sass.names import Names
from sassbench.sass.pasted import in_native_dialect
from sassbench.sass.statements import MAX_PROBLEMS, plain_text, refuse_too_many, statements, too_many
from sassbench.sass.syntax import parse_instruction, problem_at

DEFAULT_ARCH = Arch(90)

LONGEST_INSTRUCTION = 1000
_WIDEST_INDENT = 200  # an instruction keeps its indent, for the columns of later errors, up to here
_ARGUMENT_SEPARATOR = re.compile(r"\s*,\s*|\s+")


def parse_source(text: str, arch: Arch | None = None, file: str = "") -> tuple[Kernel, ...]:
    """Parse a source into kernels, not yet scheduled or checked against the encoding tables. Raises AsmError."""
    kernels, problems = read_source(text, arch, file)
    if problems:
        raise AsmError(problems)
    return kernels


def read_source(
    text: str, arch: Arch | None, file: str, name: str | None = None
) -> tuple[tuple[Kernel, ...], list[Problem]]:
    """Return the kernels as far as they could be read, and a list of problems that the caller can add to."""
    text = plain_text(text, file)
    refuse_too_many(text, file, MAX_INSTRUCTIONS)
    text = in_native_dialect(text, file)
    reader = _Reader(arch, file, name or DEFAULT_NAME)
    for line, indent, statement in statements(text, file):
        try:
            if isinstance(statement, list):
                reader.add_run(statement, line)
            elif statement[-1] == ":":
                reader.add_label(statement[:-1])
            elif statement[0] == "." and not statement.lower().startswith(RAW):
                reader.add_directive(statement[:-1], line)
            else:
                reader.add_instruction(statement, line, indent)
        except ValueError as error:
            reader.problems.append(Problem(str(error), file, line, indent + 1))
        if len(reader.problems) >= MAX_PROBLEMS:
            reader.give_up()
    reader.catch_up()
    if name and reader.drafts and list(reader.drafts) != [name]:
        raise InputError(f"{file or 'the source'} names its kernels itself, with .kernel: leave the name out")
    return reader.finish()


class _Reader:
    def __init__(self, arch: Arch | None, file: str, name: str) -> None:
        self.asked_arch = arch
        self.file = file
        self.problems: list[Problem] = []
        self.constants: dict[str, Variable] = {}
        self.drafts: dict[str, Draft] = {}
        self.preamble: list[tuple[str, list[str]]] = []
        self.room = MAX_INSTRUCTIONS
        self.is_blank = True
        self.draft = self._draft(name, arch or DEFAULT_ARCH)

    def _draft(self, name: str, arch: Arch, line: int = 0, is_entry: bool = True) -> Draft:
        return Draft(Kernel(name, arch, (), file=self.file, is_entry=is_entry), Names(arch), self.constants, line)

    def add_label(self, name: str) -> None:
        if name in self.draft.labels or name == START:
            raise ValueError(f"the label {name} is already defined")
        if self.draft.names.defines(name):
            raise ValueError(f"'{name}' already names an operand: choose another label")
        self.draft.labels[name] = self.draft.size

    def add_run(self, texts: list[str], line: int) -> None:
        self.draft.unread.add(self._take_room(len(texts), line), line, texts)

    def add_instruction(self, statement: str, line: int, indent: int) -> None:
        if len(statement) > LONGEST_INSTRUCTION:
            statement = " ".join(statement.split())
            if len(statement) > LONGEST_INSTRUCTION:
                raise ValueError(f"this is no instruction: it is over {LONGEST_INSTRUCTION} characters long")
        kept = indent if indent <= _WIDEST_INDENT else 0
        self._add_loose(self._take_room(1, line), line, " " * kept + statement, indent - kept)

    def _take_room(self, count: int, line: int) -> int:
        """Count these instructions against the source's limit, and return the index of the first."""
        if count > self.room:
            raise too_many(self.file, line + self.room, MAX_INSTRUCTIONS)
        self.room -= count
        self.draft.size += count
        return self.draft.size - count

    def _parse(self, text: str, line: int) -> Instruction:
        return parse_instruction(text, self.file, line, self.draft.names.__getitem__)

    def _add_loose(self, index: int, line: int, text: str, cut: int = 0) -> None:
        """Parse one instruction outside any batch. `cut` is the number of characters on its line before `text`."""
        try:
            instruction = self._parse(text, line)
        except AsmError as error:
            self.problems += (problem._replace(column=problem.column + cut) for problem in error.problems)
            instruction = Instruction("NOP", file=self.file, line=line)  # so that labels and anchors stay in place
        self.draft.loose[index] = instruction._replace(text="") if cut else instruction

    def catch_up(self) -> None:
        """Parse the lines that are waiting, with the names as they are defined now."""
        unread, self.draft.unread = self.draft.unread, Lines([], [], [])
        batches, left = BulkReader(self._parse, self.draft.names.__getitem__).read(unread)
        self.draft.batches += batches
        for line in left:
            self._add_loose(*line)
            if len(self.problems) >= MAX_PROBLEMS:
                self.give_up()

    def give_up(self) -> NoReturn:
        raise AsmError([*in_order(self.problems), Problem(f"stopped after {MAX_PROBLEMS} errors", self.file)])

    def add_directive(self, statement: str, line: int) -> None:
        directive, *arguments = _ARGUMENT_SEPARATOR.split(" ".join(statement.split()))
        directive = directive.lower()
        if directive not in PLACE_MARKS:
            self.catch_up()
        if directive == ".arch":
            self._set_arch(arguments)
        elif directive in (".kernel", ".function"):
            self._start_kernel(directive, arguments, line)
        else:
            apply_directive(self.draft, directive, arguments)
            if not self.drafts:
                self.preamble.append((directive, arguments))
        self.is_blank = False

    def _set_arch(self, arguments: list[str]) -> None:
        if len(arguments) != 1:
            raise ValueError("write .arch ARCHITECTURE, as in .arch sm_90")
        try:
            arch = as_arch(arguments[0])
        except InputError as error:
            raise ValueError(str(error)) from None
        if self.asked_arch and self.asked_arch.number != arch.number:
            raise ValueError(f"this source is for {arch}, but {self.asked_arch} was asked for: change one of the two")
        arch = max(arch, self.asked_arch or arch)
        if self.is_blank and not self.draft.size and not self.draft.labels:
            self.draft = self._draft(self.draft.kernel.name, arch)
        elif arch != self.draft.arch:
            raise ValueError(f".arch must come first: what stands before it was read for {self.draft.arch}")

    def _start_kernel(self, directive: str, arguments: list[str], line: int) -> None:
        """Start a kernel, and apply to it the directives that came before the first kernel, which hold for all."""
        name = " ".join(arguments)
        stray = not self.drafts and (self.draft.size or self.draft.labels)
        self.draft = self._draft(name, self.draft.arch, line, is_entry=directive == ".kernel")
        for earlier, its_arguments in [] if stray else self.preamble:
            apply_directive(self.draft, earlier, its_arguments)
        if self.drafts.setdefault(name, self.draft) is not self.draft:
            raise ValueError(f"there is already a kernel called {name}")
        if not KERNEL_NAME.fullmatch(name):
            raise ValueError(f"write {directive} NAME, with a name of letters, digits and _")
        if stray:
            self.preamble.clear()
            raise ValueError(f"there is code before the first {directive}: give that kernel a name too")

    def finish(self) -> tuple[tuple[Kernel, ...], list[Problem]]:
        drafts = list(self.drafts.values()) or [self.draft]
        for draft in drafts:
            if not draft.size and not self.problems:
                where = f"kernel {draft.kernel.name}" if self.drafts else "the source"
                self.problems.append(Problem(f"{where} has no instructions", self.file, draft.line))
        return tuple(self._finished(draft) for draft in drafts), in_order(self.problems)

    def _finished(self, draft: Draft) -> Kernel:
        _label_branches(draft)
        code = joined(draft.batches, draft.loose)
        for index, labels in draft.targets.items():
            self.problems += (
                problem_at(code[index], f"its .targets names {label[:40]}, and there is no such label")
                for label in labels
                if label not in draft.labels
            )
        return replace(
            draft.kernel,
            instructions=code,
            labels=draft.labels,
            constants=tuple(self.constants.values()),
            functions=tuple(index for index in draft.functions if index < draft.size),
            indirect_targets={
                index: tuple(draft.labels[label] for label in labels if label in draft.labels)
                for index, labels in draft.targets.items()
            },
            anchors=draft.anchors,
            relocated=frozenset(draft.relocated),
        )


def _label_branches(draft: Draft) -> None:
    """Turn bare names and addresses into labels, so that a branch follows its target when the scheduler adds a NOP."""
    for index, instruction in sorted(draft.loose.items()):
        position = branch_target(instruction)
        if position is None or index in draft.relocated:
            continue
        target = instruction.operands[position]
        if target.kind in ("name", "label"):
            name = target.pattern
            if name in (START, draft.kernel.name):
                draft.labels.setdefault(name, 0)
        elif target.kind == "number" and isinstance(address := target.numbers[0], int):
            place, misalignment = divmod(address, WORD_BYTES)
            if misalignment or not 0 <= place <= draft.size:
                continue
            name = label_at(address)
            while draft.labels.setdefault(name, place) != place:
                name += "_"
        else:
            continue
        draft.loose[index] = instruction.with_operand(position, label_operand(name))
