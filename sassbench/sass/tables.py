"""Read the encoding tables in arch/encoding/, one opcode at a time. docs/encoding.md describes the files."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from sassbench.arch import ARCH_DIR, Arch, known_archs
from sassbench.sass.fields import Bits, Field
from sassbench.sass.forms import Choice, Form
from sassbench.sass.instruction import Instruction
from sassbench.sass.short_forms import without_carries
from sassbench.sass.syntax import parse_instruction
from sassbench.sass.tokens import Tokens

TABLE_DIR = ARCH_DIR / "encoding"
INDEX = "_index"
NO_OPERANDS = "-"


def has_tables(arch: Arch) -> bool:
    return _tag(arch) in _covered()


@cache
def opcodes(arch: Arch) -> dict[str, tuple[int, ...]]:
    """Map each opcode of the architecture to the values that it can give to the low 12 bits of the word."""
    rows = (rest.split() for rest in _rows(INDEX, "opcode", arch))
    return {name: tuple(int(value, 16) for value in values) for name, *values in rows}


def forms(opcode: str, arch: Arch, shapes: tuple[str, ...] | None = None) -> tuple[Form, ...]:
    """Return the opcode's forms, or those with these operand shapes. If two can encode a line, the first is right."""
    rows = _form_rows(opcode, arch) if opcode in opcodes(arch) else {}
    found = tuple(_form(opcode, row) for key in (rows if shapes is None else [shapes]) for row in rows.get(key, ()))
    if found or shapes is None or opcode not in arch.facts("spelling")["optional_carries"]["opcodes"]:
        return found
    longer = (form for form in forms(opcode, arch) if len(form.shapes) > len(shapes))
    shortened = (without_carries(form, len(form.shapes) - len(shapes)) for form in longer)
    return tuple(form for form in shortened if form and form.shapes == shapes)


def examples(arch: Arch) -> Iterator[Instruction]:
    """Yield a compiler-generated instruction for each form and each of its common sets of modifiers."""
    for opcode in opcodes(arch):
        yield from map(parse_instruction, _rows(opcode, "example", arch))


@cache
def _lines(name: str) -> dict[str, list[tuple[str, str]]]:
    """Read a table file, and map each first word to the second word and the rest of every line that starts with it."""
    lines = defaultdict(list)
    for line in (TABLE_DIR / f"{name}.txt").read_text(encoding="ascii").splitlines():
        kind, key, rest = line.split(" ", 2)
        lines[kind].append((key, rest))
    return lines


def _rows(name: str, kind: str, arch: Arch) -> list[str]:
    tag = _tag(arch)
    return [rest for tags, rest in _lines(name)[kind] if tag in _expanded(tags)]


@cache
def table_owner(arch: Arch) -> Arch:
    """Return the architecture whose tables this one uses: itself, or the nearest predecessor that encodes alike."""
    owners = [each for each in arch.lineage() if f"{each.number}{each.suffix}" in _covered()]
    return owners[-1] if arch in known_archs() else arch


@cache
def _tag(arch: Arch) -> str:
    return str(table_owner(arch)).removeprefix("sm_")


@cache
def _covered() -> list[str]:
    return _lines(INDEX)["architectures"][0][1].split()


@cache
def _expanded(tags: str) -> frozenset[str]:
    covered = _covered()
    runs = [run.split("-") for run in tags.split(",")]
    return frozenset(tag for run in runs for tag in covered[covered.index(run[0]) : covered.index(run[-1]) + 1])


@cache
def _form_rows(opcode: str, arch: Arch) -> dict[tuple[str, ...], list[str]]:
    rows = defaultdict(list)
    for row in _rows(opcode, "form", arch):
        rows[_shapes(row.partition(" ")[0])].append(row)
    return dict(rows)


def _shapes(text: str) -> tuple[str, ...]:
    return () if text == NO_OPERANDS else tuple(text.split(","))


@cache
def _form(opcode: str, row: str) -> Form:
    shapes, base, *rest = row.split()
    items = {key: value.split(";") for key, _, value in (item.partition("=") for item in rest)}
    return Form(
        opcode,
        _shapes(shapes),
        int(base, 16),
        tuple(map(_field, items.get("fields", ()))),
        tuple(_choice(opcode, name) for name in items.get("choices", ())),
        tuple(items.get("order", ())),
        tuple((int(item[0]), int(item[2:])) for item in items.get("reuse", ())),
        items.get("guard", "P")[0],
        tuple(items.get("lacks", ())),
    )


_field = cache(Field.parse)


@cache
def _choice(opcode: str, name: str) -> Choice:
    if name.startswith("."):
        return Choice(Bits(), ((0, _tokens(name[1:])),))
    bits, *options = dict(_lines(opcode)["choice"])[name].split()
    pairs = (option.partition("=") for option in options)
    return Choice(Bits.parse(bits), tuple((int(value), _tokens(tokens)) for value, _, tokens in pairs))


def _tokens(text: str) -> Tokens:
    return tuple(text.split("+")) if text else ()
