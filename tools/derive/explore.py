"""Learn the forms that the compiler uses, then every form that flipping their bits leads to."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import or_

from sassbench.sass.encode import operand_bits
from sassbench.sass.forms import BODY_MASK, GUARD_MASK, OPCODE_MASK, Form
from tools.derive.fields import slot_names
from tools.derive.learn import Learned, learn
from tools.derive.oracle import PLAIN_CONTROL, Asking, Oracle, Reading, together

Key = tuple[str, ...]
_OPERATION_MASK = 0x1FF  # the opcode's bits, without those that say what kinds of operand it has
_MOST_FORMS = 8  # with the same operands
_MOST_FAILURES = 3


def body_of(word: int) -> int:
    """With no guard and a plain control code."""
    return word & BODY_MASK & ~GUARD_MASK | 0x7000 | PLAIN_CONTROL


class Explorer:
    def __init__(self, oracle: Oracle, compiled: Sequence[Reading]) -> None:
        self.oracle = oracle
        self.learned: dict[Key, list[Learned]] = defaultdict(list)
        self.notes: list[str] = []
        self._compiled: dict[int, list[Reading]] = defaultdict(list)
        for reading in compiled:
            self._compiled[reading.word & OPCODE_MASK].append(reading)
        self._opcodes = {reading.key[0] for reading in compiled}
        self._donors: list[Learned] = []
        self._failures: dict[Key, int] = defaultdict(int)
        self._found: dict[tuple[object, ...], Reading] = {}
        self._seen: set[tuple[object, ...]] = set()
        self._wave(compiled)
        self._donors = [learned for forms in self.learned.values() for learned in forms]
        while self._found:
            found, self._found = self._found, {}
            self._wave(list(found.values()))

    def forms(self) -> list[Form]:
        return [learned.form for key in sorted(self.learned) for learned in self.learned[key]]

    def encode(self, reading: Reading) -> int | None:
        """The word that the forms learned so far give for this text."""
        for form, _ in self.learned.get(reading.key, ()):
            if (word := form.word_for(reading.tokens)) is not None:
                try:
                    return body_of(
                        reduce(or_, map(operand_bits, reading.instruction.operands, form.operand_fields), word)
                    )
                except ValueError:
                    continue
        return None

    def _wave(self, seeds: Sequence[Reading]) -> None:
        by_key = defaultdict(list)
        for seed in seeds:
            if "nan" not in seed.values:
                by_key[seed.key].append(seed)
        steps = together([self._learn_all(key, seeds) for key, seeds in sorted(by_key.items())])
        try:
            words = next(steps)
            while True:
                readings = self.oracle.read(words)
                self._collect(readings)
                words = steps.send(readings)
        except StopIteration:
            return

    def _collect(self, readings: list[Reading | None]) -> None:
        for reading in readings:
            if reading and reading.key[0] in self._opcodes and reading.word == body_of(reading.word):
                identity = (reading.key, reading.tokens, reading.word & OPCODE_MASK)
                if identity not in self._seen and "nan" not in reading.values:
                    self._seen.add(identity)
                    self._found[identity] = reading

    def _learn_all(self, key: Key, seeds: list[Reading]) -> Asking[None]:
        for seed in seeds:
            if self._failures[key] >= _MOST_FAILURES:
                return
            if self.encode(seed) is not None:
                continue
            try:
                if len(self.learned[key]) >= _MOST_FORMS:
                    raise ValueError("too many forms have these operands")
                learned = yield from learn(seed, self._compiled[seed.word & OPCODE_MASK])
                self.learned[key].append(self._with_compilers_bits(learned) if self._donors else learned)
            except ValueError as error:
                self._failures[key] += 1
                origin = "found" if self._donors else "compiled"
                self.notes.append(f"left out ({origin}) {seed.word:#x} {seed.instruction.text}: {error}")

    def _with_compilers_bits(self, learned: Learned) -> Learned:
        """Bits that nvdisasm does not print come from the compiler's nearest form that does not print them either."""
        form, unknown = learned
        kin = [donor for donor in self._donors if not (donor.form.base ^ form.base) & _OPERATION_MASK]
        kin.sort(key=lambda donor: _distance(donor, learned))
        base = form.base & ~unknown
        for donor in kin:
            base |= donor.form.base & donor.silent & unknown
            unknown &= ~donor.silent
        # The rest are 0, unless they may hold a predicate, where 0 would mean P0.
        for donor in kin:
            for field, name in zip(donor.form.fields, slot_names((form.opcode, *donor.form.shapes)), strict=True):
                if name in ("P", "UP") and field.bits.mask & unknown:
                    raise ValueError(f"the compiler has not shown what goes in bits {field.bits}")
        return Learned(replace(form, base=base), learned.silent)


def _distance(donor: Learned, learned: Learned) -> tuple[bool, int]:
    return bool((donor.form.base ^ learned.form.base) & OPCODE_MASK), (donor.silent ^ learned.silent).bit_count()
