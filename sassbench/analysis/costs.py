"""Look up an instruction's cost: its unit's entry in arch/timing.toml, corrected by the measured table."""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from sassbench.analysis.instruction_table import entry_for
from sassbench.arch import Arch
from sassbench.sass.instruction import Instruction

_LANES = 32


class Cost(NamedTuple):
    pipes: tuple[str, ...] = ()  # the instruction takes the first of these that is free
    interval: int = 1  # cycles for which it holds that pipe
    latency: int = 4
    freeze: int = 0  # cycles for which it stops the whole scheduler, on top of its interval
    crowded_interval: int = 0  # the interval when all schedulers compete for a shared pipe


def cost_of(instruction: Instruction, arch: Arch, unit: str) -> Cost | None:
    """Return the instruction's cost, or None if there is no data. Measured figures override those of its unit."""
    rules = _rules(arch)
    cost = rules.get(instruction.opcode) or rules.get(unit)
    if not cost:
        return None
    entry = entry_for(instruction, arch)
    if not entry or not entry.issue_interval or not entry.throughput or len(cost.pipes) > 1:
        return cost
    crowded = round(arch.facts("timing")["scheduler"]["schedulers"] * _LANES / entry.throughput)
    interval, latency = round(entry.issue_interval), round(entry.latency or cost.latency)
    return Cost(cost.pipes, interval - cost.freeze, latency, cost.freeze, crowded - cost.freeze)


@cache
def _rules(arch: Arch) -> Mapping[str, Cost]:
    facts = arch.facts("timing")
    return {
        name: Cost(**{**rule, "pipes": tuple(rule["pipes"].split())})
        for table in ("units", "opcodes")
        for names, rule in facts[table].items()
        if names != "basis"
        for name in names.split()
    }
