"""Find the bits that hold each register and number of a form."""

from collections import defaultdict
from typing import NamedTuple

from sassbench.sass.fields import REALS, Bits, Field
from sassbench.sass.instruction import PLACEHOLDER
from tools.derive.oracle import Asking, Reading

PROBED_BITS = range(16, 102)  # between the guard and the performance-monitor flags

# For each value of the form, the bits that changed just it, with the readings before and after.
_Changes = dict[int, dict[int, tuple[Reading, Reading]]]


class Layout(NamedTuple):
    base: Reading  # the seed, moved off values that nvdisasm treats specially
    fields: tuple[Field, ...]
    silent: list[int]  # bits that change nothing in the text
    flips: dict[int, Reading | None]  # every other bit that is in no field, and the base with it flipped


def slot_names(key: tuple[str, ...]) -> list[str]:
    """For each value of a form: its register file, or I."""
    return [name for shape in key[1:] for name in sorted(PLACEHOLDER.findall(shape), key=lambda name: name == "I")]


def find_fields(seed: Reading) -> Asking[Layout]:
    changes: _Changes = defaultdict(dict)
    silent, flips = yield from _flip(seed, list(PROBED_BITS), changes)
    # Look again nearby. P3 is one flip from PT, which may not be printed; and an immediate shows its type only when
    # it is negative, finite and not 0. SB4 and SB5 are one flip from scoreboards that do not exist.
    moved = seed.word
    for slot, changed in changes.items():
        bits = sorted(changed)
        if slot_names(seed.key)[slot] == "SB":
            moved &= ~Bits.of(bits).mask
        elif len(bits) >= 16:
            moved = moved & ~(1 << bits[-2]) | 1 << bits[-1] | 1 << bits[0]
        else:
            moved ^= 1 << bits[0]
    base, *again = yield [moved, *(moved ^ 1 << bit for bit in flips)]
    if base and base[2:4] == seed[2:4]:
        more_silent, flips = _sort(base, dict(zip(flips, again, strict=True)), changes)
        silent += more_silent
    else:
        base = seed
    fields = tuple(_field(base, slot, name, changes[slot]) for slot, name in enumerate(slot_names(seed.key)))
    return Layout(base, fields, silent, flips)


def _flip(base: Reading, bits: list[int], changes: _Changes) -> Asking[tuple[list[int], dict[int, Reading | None]]]:
    readings = yield [base.word ^ 1 << bit for bit in bits]
    return _sort(base, dict(zip(bits, readings, strict=True)), changes)


def _sort(
    base: Reading, flips: dict[int, Reading | None], changes: _Changes
) -> tuple[list[int], dict[int, Reading | None]]:
    silent, others = [], {}
    for bit, flipped in flips.items():
        slots = None
        if flipped and flipped.key == base.key and flipped.tokens == base.tokens:
            slots = [slot for slot, value in enumerate(flipped.values) if value != base.values[slot]]
        if slots == []:
            silent.append(bit)
        elif flipped and slots and len({_moves(base, flipped, slot) for slot in slots}) == 1:
            for slot in slots:  # several where one field is printed twice, as in BAR.SYNC R8, R8
                changes[slot][bit] = (base, flipped)
        else:
            others[bit] = flipped
    return silent, others


def _moves(base: Reading, flipped: Reading, slot: int) -> tuple[object, object]:
    """Return a value before and after a flip, less what nvdisasm adds when it prints it."""
    added = _added(base, slot)
    before, after = base.values[slot], flipped.values[slot]
    return (int(before) - added, int(after) - added) if added else (before, after)


def _added(reading: Reading, slot: int) -> int:
    """An instruction descriptor has no field of its own: it is the register after that of the operand before it."""
    shapes = [shape for shape in reading.key[1:] for _ in PLACEHOLDER.findall(shape)]
    return int(shapes[slot].startswith("idesc") and slot_names(reading.key)[slot] == "UR")


def _field(base: Reading, slot: int, name: str, changes: dict[int, tuple[Reading, Reading]]) -> Field:
    """Raises ValueError if the value is not a plain binary number or float."""
    value = base.values[slot]
    seen = [reading for pair in changes.values() for reading in pair]
    if not changes and float(value).is_integer():
        return Field(Bits(), 0, only=int(float(value)))
    if isinstance(value, str):
        bits = Bits.of(sorted(changes))
        for real in REALS:
            field = Field(bits, bits.width, real)
            fits = bits.width == (16 if "16" in real else 32)
            if fits and all(repr(field.get_real(reading.word)) == reading.values[slot] for reading in seen):
                return field
        raise ValueError(f"value {slot} is a float of no known type, in bits {bits}")
    added = _added(base, slot)
    # URZ is the last number that its field can hold.
    narrow = name == "UR" and not any(64 <= int(reading.values[slot]) < 255 for reading in seen)

    def number(reading: Reading) -> int:
        return min(int(reading.values[slot]), 63) if narrow else int(reading.values[slot]) - added

    weights = {number(before) ^ number(after): bit for bit, (before, after) in changes.items()}
    order = sorted(weights, key=abs)
    shift = abs(order[0]).bit_length() - 1
    if [abs(weight) for weight in order] != [1 << shift + n for n in range(len(changes))]:
        raise ValueError(f"value {slot} is not binary, in bits {Bits.of(sorted(changes))}")
    bits = Bits.of([weights[weight] for weight in order])
    invert = (bits.get(base.word) ^ number(base) >> shift) & (1 << bits.width) - 1
    field = Field(bits, bits.width, "signed" if order[-1] < 0 else "unsigned", shift, invert)
    if any(field.get_integer(reading.word) != number(reading) for reading in seen):
        raise ValueError(f"value {slot} has bits outside {bits}")
    return field._replace(only=added)
