"""A cycle-level model of one warp scheduler. docs/model.md gives its rules and its accuracy."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from sassbench.analysis.timing.machine import machine_of
from sassbench.analysis.timing.operations import Operation, operation_of
from sassbench.analysis.timing.simulate import simulate
from sassbench.arch import Arch
from sassbench.sass.instruction import Instruction


class Prediction(NamedTuple):
    cycles: float  # for every warp to do one iteration
    losses: Mapping[tuple[int, str], float]  # by instruction and cause
    unknown: tuple[str, ...]  # the opcodes whose time the model does not know, and so counts too little
    operations: Sequence[Operation]


def predict_loop(
    instructions: Sequence[Instruction], arch: Arch, warps: int = 1, taken: Collection[int] = ()
) -> Prediction:
    """Predict the steady state of an SM whose `warps` warps repeat the instructions. Only `taken` branches jump."""
    operations = [operation_of(instruction, arch) for instruction in instructions]
    for index in taken:
        operations[index] = operations[index]._replace(taken=True)
    unknown = {each.opcode for each, operation in zip(instructions, operations, strict=True) if not operation.known}
    return Prediction(*simulate(operations, machine_of(arch), warps), tuple(sorted(unknown)), operations)
