"""Update a table without the libraries' cubins: keep the forms that still hold, and learn the missing ones."""

from collections.abc import Iterator, Mapping

from sassbench.sass.decode import instruction_in
from sassbench.sass.encode import encode_word
from sassbench.sass.forms import OPCODE_MASK, Form
from tools.derive.explore import Explorer, body_of
from tools.derive.oracle import Oracle, Reading
from tools.derive.write import Table


def still_valid(table: Table, oracle: Oracle, owners: Oracle) -> Table:
    """Drop each form of a predecessor's table for which nvdisasm prints some variant differently on the newer chip."""
    words = [word for form in table.forms for word in _variants(form)]
    pairs = zip(words, oracle.read(words), owners.read(words), strict=True)
    changed = {word for word, new, old in pairs if old and (not new or new[2:] != old[2:])}
    forms = [form for form in table.forms if changed.isdisjoint(_variants(form))]
    decoder = _by_opcode_bits(forms)
    return Table(forms, [each for each in table.examples if _is_known(encode_word(each, owners.arch), decoder)])


def missing_forms(table: Table, oracle: Oracle, counts: Mapping[int, int]) -> tuple[list[Form], list[Reading]]:
    """Return the forms for the compiled words that the table cannot decode, and those of the words that they encode."""
    decoder = _by_opcode_bits(table.forms)
    unknown = [each for each in oracle.read([word for word in counts if not _is_known(word, decoder)]) if each]
    explorer = Explorer(oracle, unknown)
    exact = [reading for reading in unknown if explorer.encode(reading) == reading.word]
    print(f"{oracle.arch}: {len(exact)} of {len(unknown)} new words", *explorer.notes, sep="\n  ", flush=True)
    old = {(form.opcode, form.shapes) for form in table.forms}

    def is_needed(form: Form) -> bool:
        own = (each for each in exact if each.key == (form.opcode, *form.shapes))
        return (form.opcode, form.shapes) not in old or any(_decodes(form, each.word) for each in own)

    return list(filter(is_needed, explorer.forms())), exact


def _variants(form: Form) -> Iterator[int]:
    plain = form.base | sum(choice.bits.put(choice.options[0][0]) for choice in form.choices)
    yield body_of(plain)
    for choice in form.choices:
        yield from (body_of(plain & ~choice.bits.mask | choice.bits.put(value)) for value, _ in choice.options)


def _by_opcode_bits(forms: list[Form]) -> dict[int, list[Form]]:
    found: dict[int, list[Form]] = {}
    for form in forms:
        found.setdefault(form.base & OPCODE_MASK, []).append(form)
    return found


def _is_known(word: int, decoder: Mapping[int, list[Form]]) -> bool:
    return any(_decodes(form, word) for form in decoder.get(word & OPCODE_MASK, ()))


def _decodes(form: Form, word: int) -> bool:
    return word & form.fixed_mask == form.base and instruction_in(word, form) is not None
