"""Find the symbols, relocations and attributes that point into a kernel's code, and so must follow an edit."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from sassbench.cubin import elf
from sassbench.cubin.attributes import INSTRUCTION_LISTS, Attribute, Code
from sassbench.cubin.image import CodeSection, Cubin
from sassbench.sass.instruction import WORD_BYTES

_KNOWN = frozenset(Code)
_ANNOTATES_INSTRUCTION = 1  # the kind of annotation that is followed by one offset


class References(NamedTuple):
    """The byte offsets that a cubin points at. An anchor follows its instruction; a place is a labelled position."""

    anchors: frozenset[int]
    relocated: frozenset[int]
    places: frozenset[int]
    functions: Mapping[int, str]
    indirect: Mapping[int, tuple[int, ...]]
    obstacles: tuple[str, ...]
    """The reasons why the instructions cannot be moved."""


def find_references(cubin: Cubin, code: CodeSection) -> References:
    offsets = range(0, code.section.size, WORD_BYTES)
    anchors: set[int] = set()
    indirect: dict[int, tuple[int, ...]] = {}
    obstacles: list[str] = []
    for attribute in code.attributes:
        if attribute.code == Code.INDIRECT_BRANCH_TARGETS:
            branches = {head[0]: targets for head, targets in indirect_branches(attribute.words)}
            understood = all(each in offsets for branch, targets in branches.items() for each in (branch, *targets))
            indirect |= branches if understood else {}
        elif attribute.code in INSTRUCTION_LISTS:
            listed = listed_offsets(attribute)
            understood = listed is not None and all(offset in offsets for offset in listed)
            anchors.update(listed if listed and understood else ())
        else:
            understood = attribute.code in _KNOWN or not any(word and word in offsets for word in attribute.words)
        if not understood:
            obstacles.append(f"its attribute {attribute.code:#x} may hold code offsets, in an unknown layout")

    tables = (cubin.elf.sections[index] for index in cubin.owned(code, ".rel"))
    relocated = {
        relocation.offset - relocation.offset % WORD_BYTES
        for table in tables
        if table.type in (elf.SHT_REL, elf.SHT_RELA)
        for relocation in elf.read_relocations(table)
    }
    symbols = [cubin.symbols[index] for index in code.symbols]
    places = {place for symbol in symbols for place in (symbol.value, symbol.value + symbol.size)}
    places.update(target for targets in indirect.values() for target in targets)
    for index, relocation in code.mentions:
        table = cubin.elf.sections[index]
        patched = cubin.elf.sections[table.info]
        if patched.flags & elf.SHF_ALLOC:
            places.add(cubin.symbols[relocation.symbol].value + relocation.addend)
            holds_addend = table.type == elf.SHT_REL and not patched.flags & elf.SHF_EXECINSTR
            if holds_addend and any(patched.data[relocation.offset : relocation.offset + 4]):
                obstacles.append(f"{patched.name} holds an address inside it")
    places -= {0, code.section.size}
    if not all(offset in offsets for offset in places | relocated):
        obstacles.append("a symbol or a relocation points outside its instructions")
    relocated = {offset for offset in relocated if offset in offsets}
    return References(
        frozenset(anchors | relocated | indirect.keys()),
        frozenset(relocated),
        frozenset(place for place in places if place in offsets),
        {each.value: each.name for each in symbols if each.type == elf.STT_FUNC and each.value in offsets[1:]},
        indirect,
        tuple(obstacles),
    )


def listed_offsets(attribute: Attribute) -> tuple[int, ...] | None:
    """Return the instruction offsets in an attribute of INSTRUCTION_LISTS, or None if its layout is unexpected."""
    width, position = INSTRUCTION_LISTS[attribute.code]
    words = attribute.words
    if len(words) % width or (attribute.code == Code.ANNOTATIONS and set(words[::width]) - {_ANNOTATES_INSTRUCTION}):
        return None
    return words[position::width]


def indirect_branches(words: Sequence[int]) -> Iterator[tuple[tuple[int, ...], tuple[int, ...]]]:
    """Yield each indirect branch in the attribute's words as its header (offset, flags, count) and its targets."""
    start = 0
    while start + 3 <= len(words):
        end = start + 3 + words[start + 2]
        yield tuple(words[start : start + 3]), tuple(words[start + 3 : end])
        start = end
