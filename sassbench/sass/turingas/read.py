"""Read a source written for turingas as a kernel that means the same on any architecture."""

import re
from collections.abc import Sequence

from sassbench.arch import Arch
from sassbench.errors import AsmError, Problem, in_order
from sassbench.files import StrPath
from sassbench.sass.batches import joined, parts, specimens, with_opcode
from sassbench.sass.bulk import BulkReader, Lines
from sassbench.sass.control import Control, parse_control
from sassbench.sass.encode import STALLS_WITHOUT_YIELD
from sassbench.sass.instruction import Instruction, Register, branch_target, label_operand
from sassbench.sass.kernel import DEFAULT_NAME, MAX_INSTRUCTIONS, Kernel
from sassbench.sass.layout import kernel_layout
from sassbench.sass.source import LONGEST_INSTRUCTION
from sassbench.sass.spelling import DEFAULT_DESCRIPTOR, DESCRIBED_OPCODES
from sassbench.sass.statements import MAX_PROBLEMS, refuse_too_many, too_many
from sassbench.sass.syntax import parse_instruction, problem_at
from sassbench.sass.turingas.blocks import Line, expanded
from sassbench.sass.turingas.declarations import HOME_ARCH, Declarations
from sassbench.sass.turingas.meaning import default_stall, reading, translated, translated_batch

_LABEL = re.compile(r"\s*([A-Za-z_]\w*+):(?![-0-9]:)", re.ASCII)
_DEFAULT_STALL = re.compile(r"^(\s*[-\w]{2}:.:.:.:)-")
_PREFIXED_INSTRUCTION = re.compile(r"[ \t]{0,99}+[-0-9][^#;/]{0,500}+;")
_COMMENT = re.compile(r"[#;]|//")


def read_turingas(
    text: str, arch: Arch | None, file: str, name: str | None, allow_python: bool, include: Sequence[StrPath]
) -> tuple[tuple[Kernel, ...], list[Problem]]:
    """Return the source's one kernel, as far as it could be read, and the problems that were found."""
    if text.count("\n") > MAX_INSTRUCTIONS:  # here a line holds one instruction at most, and ; starts a comment
        refuse_too_many(text, file, MAX_INSTRUCTIONS)
    arch = arch or HOME_ARCH
    declared = Declarations(arch, file)
    problems = declared.problems
    lines, labels = _statements(declared.take(expanded(text, file, allow_python, include)), declared)
    written = _instructions(lines, declared)
    if not written and not problems:
        problems.append(Problem("the source has no instructions", file))

    descriptor = _free_pair(written)
    prologue = []
    if reading(arch).uses_descriptor and with_opcode(written, *DESCRIBED_OPCODES):
        load = f"{kernel_layout(arch).descriptor_load} {descriptor}, {kernel_layout(arch).builtins['globalDescriptor']}"
        prologue.append(parse_instruction(load, file)._replace(text=""))
    kernel = Kernel(
        name or DEFAULT_NAME,
        arch,
        _translated_after(prologue, written, declared, descriptor),
        {label: index + len(prologue) for label, index in labels.items()},
        tuple(declared.parameters),
        tuple(declared.constants),
        declared.shared_bytes,
        file=file,
    )
    return (kernel,), in_order(problems)


def _statements(lines: Sequence[Line], declared: Declarations) -> tuple[Lines, dict[str, int]]:
    """Split the lines into instructions, without their comments, and a map from labels to instruction indices."""
    numbers: list[int] = []
    texts: list[str] = []
    labels: dict[str, int] = {}
    for number, line in lines:
        if usual := _PREFIXED_INSTRUCTION.match(line):
            numbers.append(number)
            texts.append(usual[0])
            continue
        statement = _COMMENT.split(line, maxsplit=1)[0].rstrip()
        if label := _LABEL.match(statement):
            if label[1] in labels:
                _note(declared, f"the label {label[1]} is already defined", number, label.start(1) + 1)
            labels[label[1]] = len(texts)
            statement = statement[label.end() :] and statement[label.end() :].rjust(len(statement))
        if len(statement) > LONGEST_INSTRUCTION:
            _note(declared, f"this is no instruction: it is over {LONGEST_INSTRUCTION} characters long", number, 1)
        elif statement:
            numbers.append(number)
            texts.append(statement + ";")
    if len(texts) > MAX_INSTRUCTIONS:
        raise too_many(declared.file, numbers[MAX_INSTRUCTIONS], MAX_INSTRUCTIONS)
    return Lines(list(range(len(texts))), numbers, texts), labels


def _note(declared: Declarations, message: str, number: int, column: int) -> None:
    declared.problems.append(Problem(message, declared.file, number, column))
    if len(declared.problems) >= MAX_PROBLEMS:
        last = Problem(f"stopped here, at the limit of {MAX_PROBLEMS} errors", declared.file, number)
        raise AsmError([*in_order(declared.problems), last])


def _instructions(lines: Lines, declared: Declarations) -> Sequence[Instruction]:
    def parse(statement: str, number: int) -> Instruction:
        statement, defaulted = _DEFAULT_STALL.subn(r"\g<1>1", statement.removesuffix(";").rstrip())
        instruction = parse_instruction(statement, declared.file, number, declared.__getitem__)
        if not defaulted or not instruction.control:
            return instruction
        return instruction._replace(control=_with_default_stall(instruction.control, instruction, declared.arch))

    def read_control(prefix: str, example: Instruction) -> Control:
        prefix, defaulted = _DEFAULT_STALL.subn(r"\g<1>1", prefix)
        control = parse_control(prefix)
        return _with_default_stall(control, example, declared.arch) if defaulted else control

    batches, left = BulkReader(parse, declared.__getitem__, read_control).read(lines)
    loose = {}
    for index, number, statement in left:
        try:
            loose[index] = parse(statement, number)
        except AsmError as error:
            loose[index] = Instruction("NOP", file=declared.file, line=number)
            _note(declared, error.problems[0].message, number, error.problems[0].column)
    return joined(batches, loose)


def _with_default_stall(control: Control, instruction: Instruction, arch: Arch) -> Control:
    stall = default_stall(instruction, arch)
    return control._replace(stall=stall, yields=control.yields or stall not in STALLS_WITHOUT_YIELD)


def _translated_after(
    prologue: list[Instruction], written: Sequence[Instruction], declared: Declarations, descriptor: Register
) -> Sequence[Instruction]:
    batches, left = parts(written)
    shift, kept, loose, left = len(prologue), [], dict(enumerate(prologue)), list(left)
    for batch in batches:
        if whole := translated_batch(batch, declared.arch, descriptor):
            kept.append(whole._replace(indices=[index + shift for index in batch.indices]) if shift else whole)
        else:
            left += batch.indices
    for index in left:
        loose[index + shift] = _labelled(translated(written[index], declared.arch, descriptor), declared.problems)
    return joined(kept, loose)


def _labelled(instruction: Instruction, problems: list[Problem]) -> Instruction:
    position = branch_target(instruction)
    if position is None:
        return instruction
    target = instruction.operands[position]
    if target.kind == "number":
        problems.append(problem_at(instruction, "a branch in turingas's dialect goes to a label", position))
    return instruction.with_operand(position, label_operand(target.pattern)) if target.kind == "name" else instruction


def _free_pair(instructions: Sequence[Instruction]) -> Register:
    """Find a pair of uniform registers that the source does not use, to hold the descriptor that turingas lacks."""
    named = {
        register for each in specimens(instructions) for operand in each.operands for register in operand.registers
    }
    pairs = {register.number // 2 for register in named if register.file == "UR"}
    return Register("UR", 2 * next(pair for pair in range(DEFAULT_DESCRIPTOR.number // 2, 256) if pair not in pairs))
