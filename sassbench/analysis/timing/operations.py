"""What the model needs to know of one instruction."""

from typing import NamedTuple

from sassbench.analysis.latency import profile_of
from sassbench.analysis.timing.machine import Cost, cost_of
from sassbench.arch import Arch
from sassbench.sass.control import Control
from sassbench.sass.instruction import CONSTANT_INDEX, Instruction
from sassbench.sass.roles import Roles, form_key, roles_of

_SLOTS = {"a": 0, "b": 1, "c": 2}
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


class _Form(NamedTuple):
    cost: Cost | None
    scoreboarded: bool
    sources: tuple[tuple[int, int, int], ...]


_forms: dict[tuple[object, ...], _Form] = {}


def operation_of(instruction: Instruction, arch: Arch) -> Operation:
    key = form_key(instruction, arch)
    if key not in _forms:
        scoreboarded = profile_of(instruction, arch).scoreboarded
        sources = () if scoreboarded else collected_sources(roles_of(instruction, arch))
        _forms[key] = _Form(cost_of(instruction, arch), scoreboarded, sources)
    cost, scoreboarded, sources = _forms[key]
    operands = instruction.operands
    reads = tuple(
        Read(slot, number + offset, operands[position].reuse)
        for position, slot, offset in sources
        if (number := operands[position].registers[0].number) != _RZ
    )
    return Operation(cost or Cost(), reads, instruction.control or Control(), scoreboarded, cost is not None)


def collected_sources(roles: Roles) -> tuple[tuple[int, int, int], ...]:
    """Operand, slot and offset of each general register that is read. A matrix operand's reads are in its interval."""
    fields = [f for f in roles.fields if f.file == "R" and not f.written and f.role in _SLOTS and f.index == 0]
    if any(field.count > 2 for field in roles.fields if field.file == "R"):
        return ()
    return tuple((f.operand, _SLOTS[f.role], f.offset + n) for f in fields for n in range(f.count))
