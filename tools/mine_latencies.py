"""Rewrite arch/compiler_distances.csv: where ptxas always leaves more cycles between two instructions than
arch/latency.toml lists. The scheduler and the tuner then leave as many. Give CUDA 12's ptxas, then CUDA 13's.

The opposite fault, a rule that ptxas does not keep, shows as a finding of `sassbench check --strict`.
"""

import csv
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click

from sassbench.analysis.distances import pairs_from
from sassbench.analysis.latency import WRITE_AFTER_READ, lowest_register
from sassbench.analysis.rules import COMPILER_DISTANCES
from sassbench.analysis.usage import Usage, usage_of
from sassbench.arch import Arch, known_archs
from sassbench.cubin.read import read_kernels
from sassbench.sass.batches import controls_of
from sassbench.sass.kernel import Kernel
from sassbench.toolchain.nvrtc import compile_cuda
from tools.campaign.generator import cuda_source, features_of
from tools.chains import chain_bodies, compiled
from tools.derive.ptx import knows
from tools.older_compiler import through_ptx

_ONLY_IN_CUDA_12 = Arch(70), Arch(72), Arch(101)
_HORIZON = 40  # cycles; above every fixed latency
_PACING = 2  # ptxas leaves this much between any two instructions of one pipe


class Link(NamedTuple):
    """A kind of dependence, by the names of arch/latency.toml."""

    kind: str
    file: str
    first: str
    second: str
    listed: int


def corpora(ptxas: Path, arch: Arch) -> tuple[Sequence[Kernel], Sequence[Kernel]]:
    """Return the kernels of tools/chains.py, and those together with one for each feature of the campaign.

    The first keeps apart instructions that share a unit but not a distance. The second has more kinds of dependence.
    """
    chains = read_kernels(compiled(chain_bodies(), ptxas, arch))
    features = features_of(Arch(70) if arch in _ONLY_IN_CUDA_12 else arch)
    sources = [cuda_source(seed, [feature]) for seed, feature in enumerate(features)]
    build = partial(through_ptx, ptxas=ptxas) if arch in _ONLY_IN_CUDA_12 else compile_cuda
    return chains, [*chains, *(kernel for source in sources for kernel in read_kernels(build(source, arch=arch)))]


def forced_distances(*samples: Iterable[Kernel]) -> dict[Link, int]:
    """Return the shortest distance that ptxas is forced to leave, from the sample in which that is longest."""
    found = [each for sample in samples for each in shortest_distances(sample, only_forced=True).items()]
    return dict(sorted(found))


def shortest_distances(kernels: Iterable[Kernel], *, only_forced: bool) -> dict[Link, int]:
    """Return the fewest cycles that the code leaves for each kind of dependence that no scoreboard covers.

    With `only_forced`, a kind counts only if it is seen somewhere as the sole reason for a stall.
    """
    shortest: dict[Link, int] = {}
    forced: set[Link] = set()
    for kernel in kernels:
        for link, cycles, is_forced in _sightings(usage_of(kernel)):
            shortest[link] = min(shortest.get(link, cycles), cycles)
            forced.update([link] * is_forced)
    return {
        link: cycles for link, cycles in shortest.items() if not only_forced or (link in forced and cycles > _PACING)
    }


def _sightings(usage: Usage) -> Iterator[tuple[Link, int, bool]]:
    instructions, controls = usage.kernel.instructions, controls_of(usage.kernel.instructions)
    stalls = [control.stall or _HORIZON for control in controls]
    for first, profile in enumerate(usage.profiles):
        if profile.scoreboarded or controls[first].write is not None or profile.unit == "branch":
            continue
        found = pairs_from(usage, stalls, first, _HORIZON if usage.writes[first] else 0)
        pairs = [pair for pair in found if pair.dependence.kind != WRITE_AFTER_READ]
        for path, cycles, (listed, kind, registers, *names) in pairs:
            is_strongest = all(other.dependence.cycles <= listed for other in pairs if other.path == path)
            is_forced = is_strongest and all(instructions[index].opcode == "NOP" for index in path[1:-1])
            yield Link(kind, lowest_register(registers).file, names[0], names[1], listed), cycles, is_forced


def _rows(compilers: Sequence[Path], arch: Arch) -> list[tuple[object, ...]]:
    ptxas = next(each for each in compilers if knows(each, arch))
    seen = forced_distances(*corpora(ptxas, arch))
    return [(arch.number, *link[:-1], cycles) for link, cycles in seen.items() if cycles > link.listed]


@click.command(help=__doc__)
@click.argument("ptxas", type=Path, nargs=-1, required=True)
def main(ptxas: Sequence[Path]) -> None:
    with ProcessPoolExecutor() as pool:
        tables = list(pool.map(partial(_rows, ptxas), [arch for arch in known_archs() if not arch.suffix]))
    with COMPILER_DISTANCES.open("w", encoding="utf-8", newline="") as file:
        header = "arch", "kind", "file", "first", "second", "cycles"
        csv.writer(file, lineterminator="\n").writerows([header, *(row for table in tables for row in table)])


if __name__ == "__main__":
    main()
