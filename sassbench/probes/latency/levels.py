"""Reads the memory levels off a curve of latency against footprint."""

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

from sassbench.stats import find_plateaus


class Level(NamedTuple):
    name: str
    latency: float
    first: int  # the footprints at the two ends of its plateau
    last: int
    knee: int | None  # the footprint at which latency is halfway to the next level's


def find_levels(latencies: Mapping[int, float], shared_per_sm: int, l2_bytes: int) -> list[Level]:
    """Find the plateaus and name each by where it starts. The L1 is taken to be no larger than shared memory."""
    sizes, values = list(latencies), list(latencies.values())
    plateaus = find_plateaus(values)
    levels: list[Level] = []
    for plateau, following in zip(plateaus, [*plateaus[1:], None], strict=False):
        first, last = sizes[plateau.first], sizes[plateau.last]
        name = (
            "l1"
            if first <= shared_per_sm
            else "l2"
            if first < l2_bytes / 2
            else "l2_far"
            if first < l2_bytes
            else "dram"
        )
        if any(level.name == name for level in levels):
            name = f"plateau_{len(levels) + 1}"
        knee = None
        if following:
            halfway = (plateau.level + following.level) / 2
            ramp = pairwise(zip(sizes[plateau.last :], values[plateau.last :], strict=True))
            crossings = (a + (b - a) * (halfway - y) / (z - y) for (a, y), (b, z) in ramp if y < halfway <= z)
            knee = next(map(round, crossings), None)
        levels.append(Level(name, plateau.level, first, last, knee))
    return levels
