"""Print a scheduled kernel in turingas's dialect. Whether turingas can assemble it is for turingas to say."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal

from sassbench.arch import Arch
from sassbench.sass.encode import DEFAULT_CONTROL
from sassbench.sass.instruction import Instruction, Operand
from sassbench.sass.kernel import Kernel, Variable
from sassbench.sass.layout import round_up
from sassbench.sass.operands import format_operand
from sassbench.sass.turingas.meaning import GLOBAL_ACCESSES, SCOPES, STRENGTHS

_DESCRIPTOR = re.compile(r"desc\[\w+\]|\.hidden|\.64(?=[]+])")


def format_turingas(kernel: Kernel) -> str:
    lines = [*_block("params", kernel.parameters), *_block("consts", kernel.constants)]
    if kernel.shared_bytes:
        lines += ["<smem>", str(kernel.shared_bytes), "</smem>"]
    labels = defaultdict(list)
    for name, index in kernel.labels.items():
        labels[index].append(f"{_label(name)}:")
    for index, instruction in enumerate(kernel.instructions):
        lines += [*labels[index], turingas_line(instruction, kernel.arch)]
    return "\n".join([*lines, *labels[len(kernel.instructions)]]) + "\n"


def turingas_line(instruction: Instruction, arch: Arch) -> str:
    guard = f"@{format_operand(instruction.guard)} " if instruction.guard else ""
    mnemonic = ".".join((instruction.opcode, *_modifiers(instruction, arch)))
    operands = ", ".join(map(_operand, instruction.operands))
    return f"{(instruction.control or DEFAULT_CONTROL).as_turingas()}  {guard}{mnemonic} {operands}".rstrip() + ";"


def _block(tag: str, variables: Sequence[Variable]) -> Iterator[str]:
    """Yield a block of variables. turingas packs them without padding, so each size includes the padding after it."""
    if variables:
        ends = [*(variable.offset for variable in variables[1:]), round_up(sum(variables[-1][1:]), 4)]
        yield f"<{tag}>"
        yield from (f"{variable.name}, {end - variable.offset}" for variable, end in zip(variables, ends, strict=True))
        yield f"</{tag}>"


def _label(name: str) -> str:
    """Escape a label for turingas, whose labels must be words that start with a letter."""
    return name if re.fullmatch(r"[A-Za-z]\w*", name) else "L_" + re.sub(r"\W", lambda m: f"_{ord(m[0]):x}", name)


def _modifiers(instruction: Instruction, arch: Arch) -> Sequence[str]:
    if instruction.mnemonic == "CS2R.32":
        return ()
    if instruction.mnemonic in ("LDSM.16.M88", "LDSM.16.MT88"):
        return (*instruction.modifiers, "1")
    if instruction.opcode not in GLOBAL_ACCESSES:
        return instruction.modifiers
    ordering = ".".join(modifier for modifier in instruction.modifiers if modifier in STRENGTHS + SCOPES)
    words = arch.facts("turingas")["writing"]["orderings"].get(ordering, ordering).split(".")
    others = [modifier for modifier in instruction.modifiers if modifier not in STRENGTHS + SCOPES]
    return [*others, *filter(None, words[::-1] if instruction.opcode == "STG" else words)]


def _operand(operand: Operand) -> str:
    if operand.kind == "label":
        return _label(operand.pattern)
    if operand.pattern == "F":
        return f"{Decimal(operand.numbers[0]):f}"
    if operand.shape == "[I]":
        return f"[RZ+{int(operand.numbers[0]):#x}]"  # turingas would take a missing register for R0
    text = format_operand(operand)
    return _DESCRIPTOR.sub("", text) if operand.kind == "address" else text
