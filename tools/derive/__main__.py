"""Rebuild arch/encoding/ from the cubins in CORPUS/sm_XX/ and from this project's own PTX."""

import argparse
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from sassbench.arch import Arch, as_arch, known_archs
from sassbench.sass import tables
from sassbench.sass.effects import misaligned
from sassbench.sass.instruction import Instruction
from sassbench.sass.spelling import ambiguous_operand, with_alias
from tools.derive.explore import Explorer, body_of
from tools.derive.extend import missing_forms, still_valid
from tools.derive.oracle import Oracle, Reading
from tools.derive.seeds import compiled_words
from tools.derive.write import Table, write_tables

_EXAMPLES_PER_FORM = 12


def _word_counts(arch: Arch, corpus: Path, compilers: Sequence[Path], cache: Path) -> Counter[int]:
    """Code for an older member of the family runs here too, so its words count, after this architecture's own."""
    sharing = [other for other in known_archs() if other.suffix and tables.table_owner(other) == arch != other]
    counts: Counter[int] = Counter()
    for source in (*reversed([other for other in _with_tables(arch) if other.runs_on(arch)]), *sharing):
        for word, count in compiled_words(source, corpus, compilers, cache).items():
            counts[body_of(word)] += count
    return counts


def _with_tables(*new: Arch) -> list[Arch]:
    return [arch for arch in known_archs() if arch in new or tables.table_owner(arch) == arch]


def extended(arch: Arch, corpus: Path, compilers: Sequence[Path], cache: Path) -> Table:
    oracle, owner, table = Oracle(arch, cache), tables.table_owner(arch), _current(arch)
    if owner != arch:
        table = still_valid(table, oracle, Oracle(owner, cache))
    counts = _word_counts(arch, corpus, compilers, cache)
    forms, exact = missing_forms(table, oracle, counts)
    oracle.save()
    usable = [reading for reading in exact if counts[reading.word] and not _is_refused(reading.instruction, arch)]
    examples = [with_alias(reading.instruction) for reading in _common(usable, counts)]
    return Table([*table.forms, *forms], [*table.examples, *examples])


def derive(arch: Arch, corpus: Path, compilers: Sequence[Path], cache: Path) -> Table:
    counts = _word_counts(arch, corpus, compilers, cache)
    oracle = Oracle(arch, cache)
    compiled = [reading for reading in oracle.read(list(counts)) if reading]
    explorer = Explorer(oracle, compiled)
    oracle.save()
    forms = explorer.forms()
    print(f"{arch}: {len(forms)} forms", *explorer.notes, *_disagreements(explorer, compiled), sep="\n  ", flush=True)
    exact = [reading for reading in compiled if counts[reading.word] and explorer.encode(reading) == reading.word]
    usable = [reading for reading in exact if not _is_refused(reading.instruction, arch)]
    return Table(forms, [with_alias(reading.instruction) for reading in _common(usable, counts)])


def _is_refused(instruction: Instruction, arch: Arch) -> bool:
    return bool(ambiguous_operand(instruction, arch) or misaligned(instruction, arch))


def _disagreements(explorer: Explorer, compiled: list[Reading]) -> list[str]:
    found = {}
    for reading in compiled:
        if (word := explorer.encode(reading)) not in (None, reading.word):
            bits = [bit for bit in range(128) if ((word or 0) ^ reading.word) >> bit & 1]
            found[reading.key] = f"the compiler differs in bits {bits} of {reading.word:#x} {reading.instruction.text}"
    return list(found.values())


def _common(readings: list[Reading], counts: Counter[int]) -> list[Reading]:
    """For each form, its commonest mnemonics, each with the plainest operands that the compiler gave it."""
    groups: dict[tuple[str, ...], dict[str, list[Reading]]] = defaultdict(lambda: defaultdict(list))
    for reading in readings:
        groups[reading.key][with_alias(reading.instruction).mnemonic].append(reading)

    def plainness(reading: Reading) -> tuple[int, int]:
        return len(reading.tokens) + reading.values.count(255), -counts[reading.word]

    return [
        min(group, key=plainness)
        for mnemonics in groups.values()
        for group in sorted(mnemonics.values(), key=lambda g: -sum(counts[r.word] for r in g))[:_EXAMPLES_PER_FORM]
    ]


def _current(arch: Arch) -> Table:
    forms = [form for opcode in tables.opcodes(arch) for form in tables.forms(opcode, arch)]
    return Table(forms, list(tables.examples(arch)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--ptxas", type=Path, nargs="+", required=True, help="CUDA 12's and CUDA 13's")
    parser.add_argument("--arch", type=as_arch, nargs="+", default=_with_tables(), help="the others stay as they are")
    parser.add_argument("--cache", type=Path, default=Path("build/derive"), help="for compiled seeds and answers")
    parser.add_argument("--extend", action="store_true", help="keep the present forms, and only add the missing ones")
    arguments = parser.parse_args()
    arguments.cache.mkdir(parents=True, exist_ok=True)
    build = extended if arguments.extend else derive
    derived = {arch: build(arch, arguments.corpus, arguments.ptxas, arguments.cache) for arch in arguments.arch}
    write_tables({arch: _current(arch) for arch in _with_tables() if arch not in derived} | derived)


if __name__ == "__main__":
    main()
