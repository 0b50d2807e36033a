"""Set the shortest distances and stalls in compiled code beside those of arch/latency.toml.

python -m tools.mine_latencies CUBIN...      all of one architecture

A figure that the compiler goes below is a false alarm of `check`. One that it never reaches may be too low.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import click

from sassbench.analysis.distances import pairs_from
from sassbench.analysis.latency import longest_distance, lowest_register
from sassbench.analysis.usage import Usage, usage_of
from sassbench.cubin.read import read_kernels
from sassbench.sass.control import Control
from sassbench.sass.kernel import Kernel

_HORIZON = 40  # cycles; above every fixed latency
_ENOUGH = 20  # sightings before an unreached figure is worth a look


def _distances(usage: Usage, controls: list[Control]) -> Iterator[tuple[tuple[str, str, str, str, int], int]]:
    stalls = [control.stall or 1 for control in controls]
    for first, profile in enumerate(usage.profiles):
        if usage.writes[first] and not profile.scoreboarded:
            for _, cycles, found in pairs_from(
                usage,
                stalls,
                first,
                min(_HORIZON, longest_distance(profile, None, bool(usage.writes[first] & 0xFFFF)) + 4),
            ):
                file = lowest_register(found.registers).file
                yield (found.kind, file, found.first_name, found.second_name, found.cycles), cycles


def report(kernels: Iterable[Kernel]) -> Iterator[str]:
    distances: dict[tuple[str, str, str, str, int], Counter[int]] = defaultdict(Counter)
    stalls: dict[tuple[str, str, int], Counter[int]] = defaultdict(Counter)
    for kernel in kernels:
        usage = usage_of(kernel)
        controls = [instruction.control or Control() for instruction in kernel.instructions]
        for key, cycles in _distances(usage, controls):
            distances[key][cycles] += 1
        for instruction, control, profile in zip(kernel.instructions, controls, usage.profiles, strict=True):
            held = "unexpected scoreboard" * (control.write is not None and not profile.scoreboarded)
            note = held if profile.understood else "not understood"
            if control.stall:  # padding has none
                stalls[instruction.opcode, note, profile.minimum_stall][control.stall] += 1
    for (*names, listed), seen in sorted(distances.items()):
        if min(seen) < listed or (min(seen) > listed and seen[min(seen)] >= _ENOUGH):
            yield f"{' '.join(map(str, names))}: listed {listed}, seen {_shortest(seen)}"
    for (opcode, note, listed), seen in sorted(stalls.items()):
        if note or min(seen) != listed:
            yield f"{opcode}: stall listed {listed}, seen {_shortest(seen)} {note}"


def _shortest(seen: Counter[int]) -> str:
    return ", ".join(f"{cycles} (x{seen[cycles]})" for cycles in sorted(seen)[:3])


@click.command(help=__doc__)
@click.argument("cubins", nargs=-1, type=Path)
def main(cubins: tuple[Path, ...]) -> None:
    for line in report(kernel for path in cubins for kernel in read_kernels(path.read_bytes(), str(path))):
        print(line)


if __name__ == "__main__":
    main()
