"""Encode a kernel's instructions as bytes, and count the registers and barriers that they need."""

from collections.abc import Iterator

from sassbench.cubin.conventions import conventions
from sassbench.errors import AsmError, Problem
from sassbench.sass.batches import parts, place, specimens, with_opcode
from sassbench.sass.effects import highest_register
from sassbench.sass.encode import encode_batch, encode_word
from sassbench.sass.instruction import WORD_BYTES, Instruction, number_operand
from sassbench.sass.kernel import START, Kernel
from sassbench.sass.layout import kernel_limits
from sassbench.sass.statements import MAX_PROBLEMS
from sassbench.sass.syntax import parse_instruction

# nvdisasm prints these branches' offsets as they are stored: relative to the next instruction.
RELATIVE_AS_PRINTED = frozenset({"BRX", "BRXU"})
PADDING = parse_instruction("[B------:R-:W-:Y:S00] NOP")


def encode_kernel(kernel: Kernel) -> bytes:
    """Return the kernel's machine code. Raises AsmError, with a problem for each instruction that cannot be encoded."""
    labels = {name: index * WORD_BYTES for name, index in kernel.labels.items()} | {START: 0}
    arch = kernel.arch
    words = [0] * len(kernel.instructions)
    batches, loose = parts(kernel.instructions)
    left = list(loose)
    for batch in batches:
        if rows := encode_batch(batch, arch):
            place(words, batch.indices, rows)
        else:
            left += batch.indices
    problems: list[Problem] = []
    for index in sorted(left):
        instruction, address = kernel.instructions[index], index * WORD_BYTES
        if instruction.opcode in RELATIVE_AS_PRINTED:
            instruction = _made_relative(instruction, address, labels)
        try:
            words[index] = encode_word(instruction, arch, address, labels)
        except AsmError as error:
            problems += error.problems
            if len(problems) >= MAX_PROBLEMS:
                break
    if problems:
        raise AsmError(problems)
    return b"".join([word.to_bytes(WORD_BYTES, "little") for word in words])


def _made_relative(branch: Instruction, address: int, labels: dict[str, int]) -> Instruction:
    last = len(branch.operands) - 1
    if last < 0 or branch.operands[last].kind not in ("label", "name") or branch.operands[last].pattern not in labels:
        return branch
    return branch.with_operand(last, number_operand(labels[branch.operands[last].pattern] - address - WORD_BYTES))


def padding(kernel: Kernel, size: int) -> bytes:
    return encode_word(PADDING, kernel.arch).to_bytes(WORD_BYTES, "little") * (size // WORD_BYTES)


def words_in(code: bytes) -> Iterator[int]:
    return (int.from_bytes(code[start : start + WORD_BYTES], "little") for start in range(0, len(code), WORD_BYTES))


def exit_offsets(kernel: Kernel, code: bytes) -> list[int]:
    """Return the offsets of the EXIT instructions, read from the machine code so that raw words count too."""
    facts = conventions(kernel.arch)
    heads, mask, exit_opcode = memoryview(code).cast("H")[:: WORD_BYTES // 2], facts.opcode_mask, facts.exit_opcode
    return [index * WORD_BYTES for index, head in enumerate(heads) if head & mask == exit_opcode]


def register_count(kernel: Kernel) -> int:
    """Return the declared register count, raised to what the code needs. Raises AsmError if a block cannot hold it."""
    facts, limits = conventions(kernel.arch), kernel_limits(kernel.arch)
    if kernel.registers and with_opcode(kernel.instructions, "USETMAXREG"):
        return kernel.registers  # its warps trade registers as they run, so each may name more than the count
    highest = highest_register(specimens(kernel.instructions), kernel.arch)
    needed = max(highest + 1 + facts.spare_registers, facts.least_registers)
    count = max(kernel.registers or 0, min(needed, limits.registers))
    if count > (kernel.registers or 0) and count * (kernel.max_threads or 0) > limits.registers_per_block:
        reason = f"{kernel.max_threads} threads cannot have {count} registers each"
        raise AsmError([Problem(f"in {kernel.name}, {reason}: a block has {limits.registers_per_block}", kernel.file)])
    return count


def barrier_count(kernel: Kernel) -> int:
    """Return one more than the highest barrier number in use, or the hardware's limit if a register selects one."""
    count = 0
    for index in with_opcode(kernel.instructions, "BAR"):
        if operands := kernel.instructions[index].operands:
            numbers = operands[0].numbers
            count = max(count, int(numbers[0]) + 1 if numbers else kernel_limits(kernel.arch).barriers)
    return count
