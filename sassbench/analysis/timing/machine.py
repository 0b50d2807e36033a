"""Load the warp scheduler's parameters from arch/timing.toml."""

from functools import cache
from typing import NamedTuple

from sassbench.arch import Arch


class Machine(NamedTuple):
    schedulers: int
    banks: int
    read_window: int  # cycles before its turn in which an instruction's sources can be read
    yield_cycles: int
    taken_branch: int  # cycles from its issue to that of its target
    queue_cycles: int  # how far a scoreboarded pipe may fall behind before it holds up issue
    source_latency: int  # until a read scoreboard is released
    is_checked: bool  # whether the model was checked against this architecture's hardware


@cache
def machine_of(arch: Arch) -> Machine:
    facts = arch.facts("timing")["scheduler"]
    return Machine(
        **{name: facts[name] for name in Machine._fields[:-1]}, is_checked=facts["checked_on"] == arch.number
    )
