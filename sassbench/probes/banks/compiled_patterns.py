"""Steer the compiler into a register bank and reuse pattern, and check that the cubin has it."""

from collections import Counter
from collections.abc import Sequence

from sassbench.probes.banks.register_patterns import OPS, Source, spelled
from sassbench.probes.harness import Timed, timed
from sassbench.probes.probe import Skip
from sassbench.probes.target import Target
from sassbench.probes.timed_code import timed_regions
from sassbench.sass.instruction import Instruction

# Every source that is not reused needs a register of its own. The compiler frames each loop differently, by a cycle
# or two, so each length is there three times.
_LENGTHS = (8, 20) * 3


def compile_pattern(target: Target, op: str, sources: Sequence[Source]) -> Timed:
    """Compile the pattern. Raise Skip, naming what the compiler made, unless every timed instruction has it."""
    if all(source.reuse for source in sources):
        raise Skip("the compiler merges instructions whose sources are all the same: use --backend sass")
    per_source = _LENGTHS[-1] // 2

    def part(slot: int, source: Source, copy: int) -> str:
        quad, half = (0, 0) if source.reuse else divmod(copy, 2)
        return f"v[{slot * per_source + quad}].{'xyzw'[2 * half + source.number % 2]}"

    copies = [[part(slot, source, copy) for slot, source in enumerate(sources)] for copy in range(_LENGTHS[-1])]
    variables = {"op": OPS[op], "quads": per_source * len(sources), "copies": copies}
    kernel = timed(target, "reg_bankconflict", _LENGTHS, variables)
    if not kernel.program.kernel:
        raise Skip(f"there are no tables for {target.arch} with which to read the registers that the compiler chose")
    for length, region in zip(_LENGTHS, timed_regions(kernel.program.kernel), strict=True):
        body = [each for each in region if each.opcode != "NOP"]
        # Nothing follows the last instruction, so it has no reuse flags.
        found = Counter((each.mnemonic, *_kind(_sources_of(each))) for each in body[:-1])
        if found != {(OPS[op].mnemonic, *_kind(sources)): length - 1}:
            made = Counter(f"{each.mnemonic} {spelled(_sources_of(each))}".strip() for each in body)
            mix = ", ".join(f"{count} x {text}" for text, count in made.most_common(4))
            raise Skip(f"the compiler made {mix} (e: even, o: odd, *: reused): use --backend sass")
    return kernel


def _sources_of(instruction: Instruction) -> list[Source]:
    named = ((operand.register, operand.reuse) for operand in instruction.operands[1:])
    return [Source(each.number, reuse) for each, reuse in named if each and each.file == "R" and not each.is_constant]


def _kind(sources: Sequence[Source]) -> tuple[int, ...]:
    """Return what defines a case, whatever the order of the sources: the reads of each bank and the reuse count."""
    odd = sum(source.number % 2 for source in sources)
    return *sorted((odd, len(sources) - odd)), sum(source.reuse for source in sources)
