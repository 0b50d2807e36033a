"""How far apart dependent instructions must issue, and which need a scoreboard instead. The data is arch/latency.toml.

A set of registers is an integer with one bit for each register of every file.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from sassbench.arch import Arch, Facts
from sassbench.sass.instruction import CONSTANT_INDEX, Instruction, Register
from sassbench.sass.roles import RESULT, Field, Roles, form_key, has_modifiers, roles_of

READ_AFTER_WRITE, WRITE_AFTER_WRITE, WRITE_AFTER_READ = KINDS = (
    "read_after_write",
    "write_after_write",
    "write_after_read",
)
UNKNOWN_UNIT = "unknown"

_FIRST_BIT = {"P": 0, "UP": 8, "B": 16, "R": 32, "UR": 32 + 512}
_FILE_SIZE = {"P": 8, "UP": 8, "B": 16, "R": 512, "UR": 512}  # with room for a run that starts at the last register
FILE_BITS = {file: ((1 << _FILE_SIZE[file]) - 1) << first for file, first in _FIRST_BIT.items()}
PREDICATE_BITS = FILE_BITS["P"] | FILE_BITS["UP"]

Names = tuple[str, ...]  # of one operand in the distance tables, the most specific first


class Dependence(NamedTuple):
    cycles: int
    kind: str
    registers: int
    first_name: str
    second_name: str


class Port(NamedTuple):
    """Registers of one operand that are read, or written, at the same time."""

    operand: int
    register: int | None  # which of the operand's registers it starts from; with None, `bits` has one entry
    bits: tuple[int, ...]  # by that register's number
    file: str
    names: Names


@dataclass(frozen=True, eq=False)
class Profile:
    """The timing of one form on one architecture. Equal forms share one object."""

    arch: Arch
    unit: str
    understood: bool
    scoreboarded: bool
    read_queue: str
    write_queue: str
    forwards: bool
    minimum_stall: int
    drains: str  # the queue that has read all its sources once this has run
    reads: tuple[Port, ...]
    writes: tuple[Port, ...]


_profiles: dict[tuple[object, ...], Profile] = {}


def profile_of(instruction: Instruction, arch: Arch) -> Profile:
    key = form_key(instruction, arch)
    profile = _profiles.get(key)
    if profile is None:
        unit, stall, drains = (_looked_up(instruction, arch, table) for table in ("units", "minimum_stall", "drains"))
        roles = roles_of(instruction, arch)
        profile = _profiles[key] = _profile(arch, roles, unit or UNKNOWN_UNIT, stall or 1, drains or "")
    return profile


def unit_of(instruction: Instruction, arch: Arch) -> str:
    return profile_of(instruction, arch).unit


def is_scoreboarded(instruction: Instruction, arch: Arch) -> bool:
    return profile_of(instruction, arch).scoreboarded


def minimum_stall(instruction: Instruction, arch: Arch) -> int:
    return profile_of(instruction, arch).minimum_stall


def required_distance(first: Instruction, second: Instruction, arch: Arch) -> int:
    """The fewest cycles from the issue of `first` to that of `second`, scoreboards aside; 0 if they are independent."""
    profiles = profile_of(first, arch), profile_of(second, arch)
    return max((found.cycles for found in dependences(first, second, *profiles)), default=0)


def dependences(first: Instruction, second: Instruction, earlier: Profile, later: Profile) -> Iterator[Dependence]:
    written, read_later = _occupied(first, earlier.writes), _occupied(second, later.reads)
    written_later = _occupied(second, later.writes)
    if second.guard:
        guard = second.guard.registers[0]
        read_later.append((register_bits(*guard), guard.file, _guard_names(later.unit)))
    sides = (written, read_later), (written, written_later), (_occupied(first, earlier.reads), written_later)
    for kind, (before, after) in zip(KINDS, sides, strict=True):
        for bits, file, row in before:
            for other_bits, _, column in after:
                if bits & other_bits:
                    cycles = distance(earlier.arch, kind, file, row, column)
                    yield Dependence(cycles, kind, bits & other_bits, row[0], column[0])


@cache
def distance(arch: Arch, kind: str, file: str, row: Names, column: Names) -> int:
    entries = _row(arch, kind, file, row)
    return next((int(entries[name]) for name in (*column, "other") if name in entries), 1)


@cache
def longest_distance(earlier: Profile, later: Profile | None, with_predicates: bool) -> int:
    """A bound on every dependence between two forms; with None, on those of any later instruction."""
    longest = 1
    for kind, ports in zip(KINDS, (earlier.writes, earlier.writes, earlier.reads), strict=True):
        for port in ports:
            if port.file in ("P", "UP") and not with_predicates:
                continue
            if later is None:
                longest = max(longest, 1, *_row(earlier.arch, kind, port.file, port.names).values())
                continue
            columns = [
                p.names for p in (later.reads if kind == READ_AFTER_WRITE else later.writes) if p.file == port.file
            ]
            if kind == READ_AFTER_WRITE and port.file in ("P", "UP"):
                columns.append(_guard_names(later.unit))
            longest = max(longest, 1, *(distance(earlier.arch, kind, port.file, port.names, c) for c in columns))
    return longest


def register_bits(file: str, first: int, count: int = 1) -> int:
    return 0 if first == CONSTANT_INDEX.get(file) else ((1 << count) - 1) << (_FIRST_BIT[file] + first)


def bit_numbers(bits: int) -> list[int]:
    found = []
    while bits:
        found.append(bits.bit_length() - 1)
        bits ^= 1 << found[-1]
    return found


def general_registers(bits: int) -> int:
    """The R registers of a set, as bits that count from R0."""
    return (bits & FILE_BITS["R"]) >> _FIRST_BIT["R"]


def lowest_register(bits: int) -> Register:
    position = (bits & -bits).bit_length() - 1
    file = next(file for file in reversed(_FIRST_BIT) if _FIRST_BIT[file] <= position)
    return Register(file, position - _FIRST_BIT[file])


def _occupied(instruction: Instruction, ports: tuple[Port, ...]) -> list[tuple[int, str, Names]]:
    operands = instruction.operands
    return [
        (bits[0 if register is None else operands[operand].registers[register].number], file, names)
        for operand, register, bits, file, names in ports
    ]


def _guard_names(unit: str) -> Names:
    return f"{unit}_guard", "guard"


def _row(arch: Arch, kind: str, file: str, names: Names) -> Facts:
    rows = arch.facts("latency")[kind].get(file, {})
    return next((rows[name] for name in names if name in rows), {})


@cache
def _rules(arch: Arch, table: str) -> dict[str, list[tuple[str, str | int]]]:
    rules: dict[str, list[tuple[str, str | int]]] = {}
    for mnemonics, value in arch.facts("latency")[table].items():
        for mnemonic in mnemonics.split():
            opcode, *modifiers = mnemonic.split(".")
            rules.setdefault(opcode, []).insert(0, (" ".join(modifiers), value))
    return rules


def _looked_up(instruction: Instruction, arch: Arch, table: str) -> str | int | None:
    rules = _rules(arch, table).get(instruction.opcode, ())
    return next((value for condition, value in rules if has_modifiers(instruction, condition)), None)


@cache
def _profile(arch: Arch, roles: Roles, unit: str, stall: int, drains: str) -> Profile:
    queues = arch.facts("latency")["scoreboarded"].get(unit)
    kinds = (unit, arch.facts("latency")["counts_as"].get(unit, unit))
    reads, writes = (
        tuple(port for field in roles.fields if field.written == written for port in _ports(field, kinds))
        for written in (False, True)
    )
    understood = roles.understood and unit != UNKNOWN_UNIT
    read_queue, write_queue = ((queues or {}).get(side, "") for side in ("reads", "writes"))
    forwards = bool(queues and queues.get("forwards"))
    return Profile(
        arch, unit, understood, queues is not None, read_queue, write_queue, forwards, stall, drains, reads, writes
    )


def _ports(field: Field, units: Names) -> Iterator[Port]:
    role = "" if field.role in ("", RESULT) else f"_{field.role}"
    names = tuple(dict.fromkeys(name for unit in units for name in (unit + role, unit)))
    high = (f"{names[0]}_high", *names)
    if field.count == 2:
        parts = [(0, 1, names), (1, 1, high)]
    else:  # the lone result of IMAD.HI comes as late as the high half of a pair
        parts = [(0, field.count, high if field.written and field.count == 1 and units[0] == "wide" else names)]
    for offset, count, part_names in parts:
        bits = _bits_by_number(field.file, field.offset + offset, count)
        yield Port(field.operand, field.index, bits, field.file, part_names)


@cache
def _bits_by_number(file: str, offset: int, count: int) -> tuple[int, ...]:
    run = ((1 << count) - 1) << (_FIRST_BIT[file] + offset)
    constant = CONSTANT_INDEX.get(file)
    return tuple(0 if number == constant else run << number for number in range(min(_FILE_SIZE[file], 256)))
