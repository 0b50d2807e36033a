"""Find the memory that a kernel uses and its source does not declare. A cubin made from it would lack that memory."""

from collections.abc import Iterable, Iterator
from itertools import chain

from sassbench.sass.batches import parts
from sassbench.sass.instruction import Operand
from sassbench.sass.kernel import Kernel
from sassbench.sass.layout import CONSTANT_BANK, kernel_layout

_SHARED_OPCODES = frozenset({"LDS", "STS", "ATOMS", "LDSM", "STSM", "LDGSTS"})
_MOST_KERNELS = 5


def undeclared_memory(kernels: Iterable[Kernel]) -> list[str]:
    """Return a warning for each kind of undeclared memory, in the first few kernels that have any."""
    warnings: list[str] = []
    for count, its_own in enumerate(filter(None, (list(_warnings(kernel)) for kernel in kernels))):
        if count == _MOST_KERNELS:
            return [*warnings, "more kernels use memory that they do not declare"]
        warnings += its_own
    return warnings


def _warnings(kernel: Kernel) -> Iterator[str]:
    if kernel.needs_base or not kernel.is_entry:
        return
    batches, indices = parts(kernel.instructions)
    loose = [kernel.instructions[index] for index in indices]
    subject, into = f"{kernel.file}: " * bool(kernel.file) + kernel.name, "assemble it --into its cubin"
    opcodes = {each.opcode for each in chain(loose, (batch.example for batch in batches))}
    if not kernel.shared_bytes and opcodes & _SHARED_OPCODES:
        yield f"{subject} uses shared memory and declares none: add .shared, ask for it at launch, or {into}"
    columns = (column.distinct for batch in batches for column in batch.operands if _is_constant(column.distinct[0]))
    constants = filter(_is_constant, chain(*columns, (operand for each in loose for operand in each.operands)))
    places = {(int(each.numbers[0]), int(each.numbers[-1])) for each in constants}
    declared = max((each.offset + each.size for each in kernel.parameters), default=0)
    end = kernel_layout(kernel.arch).parameter_base + declared
    if beyond := [offset for bank, offset in places if bank == 0 and offset >= end]:
        yield f"{subject} reads c[0x0][{min(beyond):#x}], a parameter that it does not declare: add .param, or {into}"
    if banks := {bank for bank, _ in places} - ({0, CONSTANT_BANK} if kernel.constants else {0}):
        advice = f"add .const, or {into}" if min(banks) == CONSTANT_BANK else into
        yield f"{subject} reads c[{min(banks):#x}], a constant bank that it does not declare: {advice}"


def _is_constant(operand: Operand) -> bool:
    return operand.kind == "constant" and "c[I]" in operand.pattern
