"""Work out from arch/latency.toml how far apart dependent instructions must issue, and which need a scoreboard.

A set of registers is an integer with one bit for each register of every file. The file ORDER has one bit for each of
the ordering rules between instructions that share no register.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from sassbench.analysis.costs import Cost, cost_of
from sassbench.analysis.rules import (
    EVERYTHING,
    Queues,
    Standard,
    compiler_distances,
    is_named,
    looked_up,
    orders,
    queues_of,
)
from sassbench.arch import Arch, Facts
from sassbench.sass.encode import lacked_scoreboards
from sassbench.sass.instruction import CONSTANT_INDEX, Instruction, Register
from sassbench.sass.roles import BANK, RESULT, SOURCE_SLOTS, Field, Roles, form_key, roles_of

READ_AFTER_WRITE, WRITE_AFTER_WRITE, WRITE_AFTER_READ = KINDS = (
    "read_after_write",
    "write_after_write",
    "write_after_read",
)
UNKNOWN_UNIT = "unknown"

_FIRST_BIT = {"P": 0, "UP": 8, "B": 16, "ORDER": 32, "R": 48, "UR": 48 + 512}
# The sizes leave room for a multi-register operand that starts at the last register.
_FILE_SIZE = {"P": 8, "UP": 8, "B": 16, "ORDER": 16, "R": 512, "UR": 512}
FILE_BITS = {file: ((1 << _FILE_SIZE[file]) - 1) << first for file, first in _FIRST_BIT.items()}
PREDICATE_BITS = FILE_BITS["P"] | FILE_BITS["UP"]
ALL_BITS = -1

Names = tuple[str, ...]  # one operand's names in the distance tables, the most specific first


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
    bits: tuple[int, ...]  # the register set, indexed by that register's number
    file: str
    names: Names


@dataclass(frozen=True, eq=False)
class Profile:
    """A record of what an instruction form reads and writes, what it must wait for, and what it costs.

    It holds for one architecture and one standard. Equal forms share one object.
    """

    arch: Arch
    is_strict: bool  # whether no distance may be below the shortest that ptxas leaves
    roles: Roles
    unit: str
    scoreboarded: bool
    queues: Queues
    lacks: tuple[str, ...]  # the scoreboards, "read" or "write", that it cannot take
    late_reads: int  # the register files that it reads some time after it issues
    posts: int  # the ordering rules in which it comes first
    awaits: int  # those in which it comes second; ALL_BITS if nothing may be unfinished when it issues
    clears: int  # those that no longer apply once it has issued
    minimum_stall: int
    gaps: tuple[tuple[str, int], ...]  # the fewest cycles until the next instruction of an opcode or unit
    enforces_stalls: bool  # whether going below `minimum_stall` or `gaps` breaks this standard
    reads: tuple[Port, ...]
    writes: tuple[Port, ...]
    bank_reads: tuple[tuple[int, int, int], ...]  # operand, slot and offset of each register that it reads as it issues
    cost: Cost | None

    @property
    def understood(self) -> bool:
        return self.roles.understood


_profiles: dict[Standard, dict[tuple[object, ...], Profile]] = {standard: {} for standard in Standard}
_shared_profile = cache(Profile)


def profile_of(instruction: Instruction, arch: Arch, standard: Standard = Standard.HARDWARE) -> Profile:
    key, known = form_key(instruction, arch), _profiles[standard]
    profile = known.get(key)
    if profile is None:
        profile = known[key] = _profile(instruction, arch, standard)
    return profile


@cache
def awaiting(profile: Profile, awaits: int) -> Profile:
    return replace(profile, awaits=awaits)


@cache
def as_scoreboarded(profile: Profile) -> Profile:
    return replace(profile, scoreboarded=True, late_reads=FILE_BITS["R"])


def unit_of(instruction: Instruction, arch: Arch) -> str:
    return profile_of(instruction, arch).unit


def is_scoreboarded(instruction: Instruction, arch: Arch) -> bool:
    return profile_of(instruction, arch).scoreboarded


def minimum_stall(instruction: Instruction, arch: Arch) -> int:
    return profile_of(instruction, arch).minimum_stall


def required_distance(first: Instruction, second: Instruction, arch: Arch) -> int:
    """Return the fewest cycles between the two instructions' issues, ignoring scoreboards, or 0 if independent."""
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
                    cycles = _distance(earlier.arch, earlier.is_strict, kind, file, row, column)
                    yield Dependence(cycles, kind, bits & other_bits, row[0], column[0])


@cache
def _distance(arch: Arch, is_strict: bool, kind: str, file: str, row: Names, column: Names) -> int:
    entries = _row(arch, kind, file, row)
    listed = next((int(entries[name]) for name in (*column, "other") if name in entries), 1)
    if not is_strict:
        return listed
    # A guarded write that does not happen may still put the old value back, as late as a result would come.
    landed = (
        _distance(arch, False, READ_AFTER_WRITE, file, row, column) if kind == WRITE_AFTER_WRITE and file != "R" else 0
    )
    return max(listed, landed, compiler_distances(arch).get((kind, file, row[0]), {}).get(column[0], 0))


@cache
def longest_distance(earlier: Profile, later: Profile | None, with_predicates: bool) -> int:
    """Return an upper bound on the distance that two forms need. If `later` is None, it covers any later form."""
    longest = 1
    for kind, ports in zip(KINDS, (earlier.writes, earlier.writes, earlier.reads), strict=True):
        for port in ports:
            if port.file in ("P", "UP") and kind != WRITE_AFTER_READ and not with_predicates:
                continue
            if later is None:
                mined = compiler_distances(earlier.arch) if earlier.is_strict else {}
                listed = _row(earlier.arch, kind, port.file, port.names)
                longest = max(longest, 1, *listed.values(), *mined.get((kind, port.file, port.names[0]), {}).values())
                continue
            columns = [
                p.names for p in (later.reads if kind == READ_AFTER_WRITE else later.writes) if p.file == port.file
            ]
            if kind == READ_AFTER_WRITE and port.file in ("P", "UP"):
                columns.append(_guard_names(later.unit))
            row = earlier.arch, earlier.is_strict, kind, port.file, port.names
            longest = max(longest, 1, *(_distance(*row, column) for column in columns))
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
    """Return the general registers of a set, as a mask in which bit 0 is R0."""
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


def _profile(instruction: Instruction, arch: Arch, standard: Standard) -> Profile:
    roles = roles_of(instruction, arch)
    unit = looked_up(instruction, arch, "units") or roles.unit or UNKNOWN_UNIT
    queues = queues_of(arch, unit, standard)
    posts = awaits = clears = late_reads = 0
    for number, order in enumerate(orders(arch)):
        if order.standard <= standard:
            bit = ALL_BITS if order.first == EVERYTHING else register_bits("ORDER", number)
            posts |= bit * is_named(instruction, unit, order.first)
            awaits |= bit * is_named(instruction, unit, order.then)
            clears |= bit * (standard < Standard.FRESH and is_named(instruction, unit, order.unless_after))
    if queues is not None and not queues.at_issue:
        late_reads = FILE_BITS["R"] | FILE_BITS["UR"] * queues.late_uniforms
    words = max((field.count for field in roles.fields if field.file == "R"), default=1)
    stall = looked_up(instruction, arch, "minimum_stall")
    return _shared_profile(
        arch,
        standard >= Standard.REWRITE,
        roles,
        unit,
        queues is not None,
        queues or Queues(),
        () if queues is None else lacked_scoreboards(instruction, arch),
        late_reads,
        posts,
        awaits,
        clears,
        1 if stall is None else stall,
        tuple((looked_up(instruction, arch, "gaps") or {}).items()),
        standard >= Standard[(looked_up(instruction, arch, "stall_standard") or "compiler").upper()],
        *_all_ports(roles, (unit, arch.facts("latency")["counts_as"].get(unit, unit))),
        _bank_reads(roles) if queues is None else (),
        cost_of(instruction, arch, unit, words) if roles.understood else None,
    )


@cache
def _bank_reads(roles: Roles) -> tuple[tuple[int, int, int], ...]:
    """Return the register bank reads. A matrix instruction has none, since its issue interval includes them."""
    general = [field for field in roles.fields if field.file == "R"]
    if any(field.count > 2 for field in general):
        return ()
    sources = (f for f in general if not f.written and f.role in SOURCE_SLOTS and f.index == 0)
    return tuple((f.operand, SOURCE_SLOTS[f.role], f.offset + n) for f in sources for n in range(f.count))


@cache
def _all_ports(roles: Roles, units: Names) -> tuple[tuple[Port, ...], tuple[Port, ...]]:
    reads, writes = (
        tuple(port for field in roles.fields if field.written == written for port in _ports(field, units))
        for written in (False, True)
    )
    return reads, writes


def _ports(field: Field, units: Names) -> Iterator[Port]:
    units = ("constant",) if field.role == BANK else units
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
