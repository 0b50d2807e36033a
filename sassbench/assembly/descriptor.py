"""Give a pasted global access the descriptor register that nvdisasm leaves out on sm_80 to sm_89."""

from dataclasses import replace

from sassbench.analysis.flow import flow_graph
from sassbench.errors import AsmError
from sassbench.sass.batches import indices_where
from sassbench.sass.effects import effects
from sassbench.sass.encode import needs_descriptor
from sassbench.sass.instruction import Instruction, Register
from sassbench.sass.kernel import Kernel
from sassbench.sass.layout import kernel_layout
from sassbench.sass.spelling import DEFAULT_DESCRIPTOR, with_descriptor
from sassbench.sass.syntax import problem_at

Holders = frozenset[Register]


def lacking_descriptors(kernel: Kernel) -> list[int]:
    if not kernel_layout(kernel.arch).descriptor_load:
        return []
    return indices_where(kernel.instructions, lambda instruction: needs_descriptor(instruction, kernel.arch))


def with_descriptors(kernel: Kernel, lacking: list[int]) -> Kernel:
    """Give each access in `lacking` the register that holds the descriptor there. Raise AsmError if it is ambiguous."""
    loaded = {register for each in kernel.instructions if (register := _loaded(each, kernel))}
    named = {
        operand.registers[0]
        for each in kernel.instructions
        for operand in each.operands
        if operand.pattern.startswith("desc[UR]")
    }
    holders = _holders(kernel, frozenset(loaded)) if loaded else {}
    instructions, problems = list(kernel.instructions), []
    for index in lacking:
        # Another descriptor, such as one with a cache policy, may be the one that the line meant.
        choices = (
            sorted(holders.get(index, frozenset()) | (named - loaded)) if loaded or named else [DEFAULT_DESCRIPTOR]
        )
        if len(choices) == 1:
            instructions[index] = with_descriptor(instructions[index], choices[0]) or instructions[index]
        else:
            reason = (
                f"it could be {' or '.join(map(str, choices))}" if choices else "no register is sure to hold it here"
            )
            message = f"this access needs a descriptor, and {reason}: name one, as in desc[UR4][R2.64]"
            problems.append(problem_at(instructions[index], message))
    if problems:
        raise AsmError(problems)
    return replace(kernel, instructions=tuple(instructions))


def _loaded(instruction: Instruction, kernel: Kernel) -> Register | None:
    layout = kernel_layout(kernel.arch)
    if instruction.opcode not in layout.descriptor_load or instruction.mnemonic != layout.descriptor_load:
        return None
    source = instruction.operands[-1]
    is_descriptor = not source.registers and source.numbers == (0, layout.launch_constants["globalDescriptor"])
    return instruction.operands[0].register if is_descriptor else None


def _holders(kernel: Kernel, loaded: Holders) -> dict[int, Holders]:
    """Return, for each instruction, the registers that hold the descriptor on every path to it."""
    blocks = flow_graph(kernel).blocks
    before: dict[int, Holders] = dict.fromkeys(range(len(kernel.instructions)), loaded)
    at_entry: dict[int, Holders] = {0: frozenset()}
    pending = {0}
    while pending:
        number = min(pending)
        pending.remove(number)
        holders = at_entry[number]
        for index in range(blocks[number].start, blocks[number].end):
            before[index] = holders
            holders = _after(kernel.instructions[index], holders, kernel)
        for successor in blocks[number].successors:
            merged = at_entry.get(successor, holders) & holders
            if merged != at_entry.get(successor):
                at_entry[successor] = merged
                pending.add(successor)
    return before


def _after(instruction: Instruction, holders: Holders, kernel: Kernel) -> Holders:
    if register := _loaded(instruction, kernel):
        return holders if instruction.guard else holders | {register}
    if not holders or not any(operand.pattern == "UR" for operand in instruction.operands[:2]):
        return holders
    writes = [write for write in effects(instruction, kernel.arch).writes if write.file == "UR"]
    return frozenset(
        holder for holder in holders if not any(w.first - 2 < holder.number < w.first + w.count for w in writes)
    )
