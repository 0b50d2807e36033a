"""Reduce an instruction to what the timing model needs to know about it."""

from typing import NamedTuple

from sassbench.analysis.costs import Cost
from sassbench.analysis.latency import profile_of
from sassbench.arch import Arch
from sassbench.sass.control import Control
from sassbench.sass.instruction import CONSTANT_INDEX, Instruction

_RZ = CONSTANT_INDEX["R"]


class Read(NamedTuple):
    slot: int
    register: int
    reuse: bool


class Operation(NamedTuple):
    cost: Cost
    reads: tuple[Read, ...]  # through the bank ports, as it issues
    control: Control
    scoreboarded: bool
    known: bool
    taken: bool = False  # a branch that jumps


def operation_of(instruction: Instruction, arch: Arch) -> Operation:
    profile, operands = profile_of(instruction, arch), instruction.operands
    reads = tuple(
        Read(slot, number + offset, operands[position].reuse)
        for position, slot, offset in profile.bank_reads
        if (number := operands[position].registers[0].number) != _RZ
    )
    control = instruction.control or Control()
    cost = profile.cost or Cost(is_rough=True)
    return Operation(cost, reads, control, profile.scoreboarded, not cost.is_rough)
