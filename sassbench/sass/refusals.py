"""Say why no form can encode an instruction."""

from collections.abc import Iterable
from difflib import get_close_matches

from sassbench.arch import Arch, known_archs
from sassbench.errors import Problem
from sassbench.sass import tables
from sassbench.sass.forms import Form
from sassbench.sass.instruction import Instruction, Operand
from sassbench.sass.operands import parse_operand
from sassbench.sass.spelling import DEFAULT_DESCRIPTOR, DESCRIBED_OPCODES, ambiguous_operand
from sassbench.sass.syntax import MNEMONIC, format_instruction, problem_at
from sassbench.sass.tokens import Tokens, position_of, spelled, tokens_of

_MOST_LISTED = 12
_SCOPES = ("CTA", "SM", "GPU", "SYS")


def refusal(instruction: Instruction, arch: Arch) -> Problem:
    if not tables.has_tables(arch):
        return problem_at(instruction, f"there are no encoding tables for {arch}")
    if instruction.opcode not in tables.opcodes(arch):
        return problem_at(instruction, _unknown_opcode(instruction.opcode, arch) + _suggestion(instruction, arch))
    if ambiguous := ambiguous_operand(instruction, arch):
        place, spellings = ambiguous
        message = f"compilers encode this line in two ways that mean the same: choose one, as in {spellings}"
        return problem_at(instruction, f"{message} (on {arch})", place)
    forms = tables.forms(instruction.opcode, arch, tuple(operand.shape for operand in instruction.operands))
    message, place = _wrong_tokens(instruction, forms) if forms else _wrong_operands(instruction, arch)
    return problem_at(instruction, f"{message} (on {arch}){_suggestion(instruction, arch)}", place)


def _suggestion(instruction: Instruction, arch: Arch) -> str:
    """Return the nearest spelling of a global access that this architecture takes, as the end of a message."""
    candidates = [instruction] if instruction.opcode in DESCRIBED_OPCODES else []
    for respelled in _other_opcode, _with_descriptor, _with_scope, _with_predicate_result:
        candidates += list(map(respelled, candidates))
    for each in candidates[1:]:
        shapes = tuple(operand.shape for operand in each.operands)
        if any(form.word_for(tokens_of(each)) is not None for form in tables.forms(each.opcode, arch, shapes)):
            return f"; write {format_instruction(each, with_control=False).removesuffix(' ;')}"
    return ""


def _other_opcode(instruction: Instruction) -> Instruction:
    return instruction._replace(opcode={"RED": "REDG", "REDG": "RED"}.get(instruction.opcode, instruction.opcode))


def _with_descriptor(instruction: Instruction) -> Instruction:
    def described(operand: Operand) -> Operand:
        if operand.pattern != "[R.64+I]":
            return operand
        return operand._replace(pattern="desc[UR][R.64+I]", registers=(DEFAULT_DESCRIPTOR, *operand.registers))

    return instruction._replace(operands=tuple(map(described, instruction.operands)))


def _with_scope(instruction: Instruction) -> Instruction:
    """A scope needs .STRONG, and .STRONG needs a scope."""
    scope = next((each for each in instruction.modifiers if each in _SCOPES), "GPU")
    others = (each for each in instruction.modifiers if each not in (*_SCOPES, "STRONG"))
    return instruction._replace(modifiers=(*others, "STRONG", scope))


def _with_predicate_result(instruction: Instruction) -> Instruction:
    return instruction._replace(operands=(parse_operand("PT"), *instruction.operands))


def _unknown_opcode(opcode: str, arch: Arch) -> str:
    owners = dict.fromkeys(map(tables.table_owner, known_archs()))
    if others := [str(other) for other in owners if opcode in tables.opcodes(other)]:
        return f"{opcode} is not an instruction of {arch}, only of {', '.join(others)}"
    close = get_close_matches(opcode[:40], tables.opcodes(arch), 1)
    return f"unknown instruction {opcode[:40]}" + (f"; did you mean {close[0]}?" if close else "")


def _wrong_operands(instruction: Instruction, arch: Arch) -> tuple[str, int]:
    written = [operand.shape for operand in instruction.operands]
    known = {form.shapes for form in tables.forms(instruction.opcode, arch)}
    for position, operand in enumerate(instruction.operands):
        if operand.shape == "NAME" and not any("NAME" in shapes for shapes in known):
            return f"'{operand.pattern[:40]}' is not a register, a label or a declared name", position

    def differences(shapes: tuple[str, ...]) -> list[int]:
        return [n for n in range(max(len(shapes), len(written))) if list(shapes[n : n + 1]) != written[n : n + 1]]

    nearest = sorted(known, key=lambda shapes: (len(differences(shapes)), shapes))[:4]
    choices = " or ".join(",".join(shapes) or "no operands" for shapes in nearest)
    return f"there is no form {instruction.form[:120]}; the nearest take {choices}", differences(nearest[0])[0]


def _wrong_tokens(instruction: Instruction, forms: tuple[Form, ...]) -> tuple[str, int]:
    tokens = tokens_of(instruction)
    form = min(forms, key=lambda form: sum(token.upper() not in form.owners for token in tokens))
    for token in tokens:
        if token.upper() not in form.owners:
            return _foreign(token, form, forms)
    for choice, share in zip(form.choices, form.share_out(tokens), strict=True):
        if share not in choice.words:
            options = sorted((option for _, option in choice.options), key=lambda o: -len(set(o) & set(share)))
            wrong = f"cannot take {_joined(share)}" if share else "needs more"
            place = _place(next(iter(share or options[0])))
            return f"{form} {wrong}: choose from {_listed(map(_joined, options))}", place
    return f"{form} does not take its types in this order", MNEMONIC


def _foreign(token: str, form: Form, forms: tuple[Form, ...]) -> tuple[str, int]:
    position = position_of(token)
    options = (option for other in forms for choice in other.choices for _, option in choice.options)
    known = dict.fromkeys(spelled(t) for option in options for t in option if position_of(t) == position)
    written = spelled(token)[:40]
    if written in known:
        return f"{form} cannot take {written} together with the other modifiers", _place(token)
    where = "" if position is None else f" in operand {position + 1}"
    ranked = dict.fromkeys([*get_close_matches(written, known), *known])
    return f"{form} cannot take {written}{where}" + (f"; it takes {_listed(ranked)}" if known else ""), _place(token)


def _place(token: str) -> int:
    position = position_of(token)
    return MNEMONIC if position is None else position


def _joined(tokens: Tokens) -> str:
    return "".join(map(spelled, tokens)) or "nothing"


def _listed(items: Iterable[str]) -> str:
    listed = list(items)
    return ", ".join(listed[:_MOST_LISTED]) + (", ..." if len(listed) > _MOST_LISTED else "")
