"""Read the rules of arch/latency.toml at a given standard: the checker is lenient, and code generators are strict."""

import csv
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple

from sassbench.arch import ARCH_DIR, Arch
from sassbench.sass.instruction import Instruction
from sassbench.sass.roles import has_modifiers


class Standard(IntEnum):
    """How much protection code must have. Each standard asks for all that the one before it does."""

    HARDWARE = 0  # what is known to be needed; less is a hazard
    COMPILER = 1  # what ptxas gives; `check` reports code with less as "cannot tell"
    REWRITE = 2  # for the tuner and the probes: no permission counts unless a GPU test backs it
    FRESH = 3  # for the scheduler, which has no compiler's waits to keep


class Queues(NamedTuple):
    """The ordering guarantees of a scoreboarded unit. The header of arch/latency.toml explains the fields."""

    reads: str = ""
    writes: str = ""
    forwards: bool = False
    at_issue: bool = False
    early_predicates: bool = False
    overtakes: bool = False
    late_uniforms: bool = False


class Order(NamedTuple):
    """An ordering rule: instructions in `then` must wait for those in `first`, though they share no register."""

    name: str
    first: str
    then: str
    standard: Standard
    unless_after: str


EVERYTHING = "*"
COMPILER_DISTANCES = ARCH_DIR / "compiler_distances.csv"
_RESTRICTIONS = ("overtakes", "late_uniforms")  # unlike a permission, these need no evidence


@cache
def queues_of(arch: Arch, unit: str, standard: Standard) -> Queues | None:
    """Return a unit's ordering guarantees under a standard, or None if the unit has a fixed latency."""
    facts = arch.facts("latency")
    rule = facts["scoreboarded"].get(unit)
    also = facts["also_scoreboarded"]
    if unit in also["units"] and standard >= Standard[also["standard"].upper()]:
        rule = also["queues"].get(unit, {})
    if rule is None:
        return None
    if standard >= Standard.REWRITE:
        rule = {key: value for key, value in rule.items() if key in _RESTRICTIONS or f"{unit}.{key}" in evidence(arch)}
    return Queues(**rule)


@cache
def evidence(arch: Arch) -> dict[str, str]:
    """Return the GPU test that backs each permission."""
    table = arch.facts("latency")["evidence"]
    return {permission: test for names, test in table.items() if names != "basis" for permission in names.split()}


@cache
def orders(arch: Arch) -> tuple[Order, ...]:
    table = arch.facts("latency")["orders"]
    return tuple(
        Order(name, rule["first"], rule["then"], Standard[rule["standard"].upper()], rule.get("unless_after", ""))
        for name, rule in table.items()
        if name != "basis"
    )


@cache
def compiler_distances(arch: Arch) -> dict[tuple[str, str, str], dict[str, int]]:
    """Return the distances that ptxas never goes below, where they exceed those of arch/latency.toml.

    The key is the kind, the register file and the earlier operand. tools/mine_latencies.py writes the file.
    """
    found: dict[tuple[str, str, str], dict[str, int]] = {}
    for row in csv.DictReader(COMPILER_DISTANCES.read_text(encoding="utf-8").splitlines()):
        if int(row["arch"]) == arch.lineage()[-1].number:
            found.setdefault((row["kind"], row["file"], row["first"]), {})[row["second"]] = int(row["cycles"])
    return found


def is_named(instruction: Instruction, unit: str, names: str) -> bool:
    """Return whether a list such as "LDG.STRONG texture" names this instruction, by its mnemonic or by its unit."""
    listed = _mnemonics(names)
    return unit in listed or any(has_modifiers(instruction, each) for each in listed.get(instruction.opcode, ()))


def looked_up(instruction: Instruction, arch: Arch, table: str) -> Any:
    """Return the value of the last rule in a table that names this instruction, or None."""
    rules = _rules(arch, table).get(instruction.opcode, ())
    return next((value for condition, value in rules if has_modifiers(instruction, condition)), None)


@cache
def _mnemonics(names: str) -> dict[str, list[str]]:
    """Return, for each opcode in a list such as "LDG.STRONG LD", the sets of modifiers that it is listed with."""
    found: dict[str, list[str]] = {}
    for opcode, *modifiers in (name.split(".") for name in names.split()):
        found.setdefault(opcode, []).append(" ".join(modifiers))
    return found


@cache
def _rules(arch: Arch, table: str) -> dict[str, list[tuple[str, Any]]]:
    rules: dict[str, list[tuple[str, Any]]] = {}
    for names, value in arch.facts("latency")[table].items():
        for opcode, conditions in _mnemonics(names).items():
            rules[opcode] = [*((condition, value) for condition in conditions), *rules.get(opcode, ())]
    return rules
