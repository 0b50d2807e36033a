"""Small statistics for samples and for curves."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple


def spread(samples: Sequence[float]) -> float:
    """Return the range of the samples, leaving out the highest and the lowest if there are five or more."""
    ordered = sorted(samples)
    kept = ordered[1:-1] if len(ordered) >= 5 else ordered
    return kept[-1] - kept[0]


def median_interval(samples: Sequence[float]) -> tuple[float, float]:
    """Return two samples that bound the true median with about 99% confidence, or the extremes of a few samples."""
    ordered = sorted(samples)
    outside = max(int((len(ordered) - 2.58 * len(ordered) ** 0.5) / 2) - 1, 0)
    return ordered[outside], ordered[-1 - outside]


class Plateau(NamedTuple):
    """A flat stretch of a curve, from the point at index `first` to the one at `last`."""

    first: int
    last: int
    level: float


def find_plateaus(values: Sequence[float], tolerance: float = 0.04, shortest: int = 3) -> list[Plateau]:
    """Find the stretches of at least `shortest` points that stay within `tolerance` (a fraction) of their median.

    The longest are taken first, so a ramp cannot steal the start of a plateau. One stray point does not split one.
    """
    smooth = [*values[:1], *(median(values[i - 1 : i + 2]) for i in range(1, len(values) - 1)), *values[1:][-1:]]
    found = _flat_stretches(smooth, 0, len(values), tolerance, shortest)
    merged = found[:1]
    for before, plateau in pairwise(found):
        if abs(plateau.level - before.level) <= 2 * tolerance * before.level:
            first = merged.pop().first
            plateau = Plateau(first, plateau.last, median(values[first : plateau.last + 1]))
        merged.append(plateau)
    return merged


def _flat_stretches(values: Sequence[float], start: int, stop: int, tolerance: float, shortest: int) -> list[Plateau]:
    for length in range(stop - start, shortest - 1, -1):
        windows = [(first, values[first : first + length]) for first in range(start, stop - length + 1)]
        first, window = min(windows, key=lambda entry: _deviation(entry[1]))
        if _deviation(window) <= tolerance:
            return [
                *_flat_stretches(values, start, first, tolerance, shortest),
                Plateau(first, first + length - 1, median(window)),
                *_flat_stretches(values, first + length, stop, tolerance, shortest),
            ]
    return []


def _deviation(window: Sequence[float]) -> float:
    middle = median(window)
    return max(max(window) - middle, middle - min(window)) / (abs(middle) or 1)


def geometric_sizes(first: int, last: int, per_doubling: int, multiple: int = 1) -> list[int]:
    """Return sizes from `first` up to `last`, with `per_doubling` of them evenly spaced in each doubling."""
    sizes = set()
    octave = first
    while octave <= last:
        sizes |= {(octave + octave * step // per_doubling) // multiple * multiple for step in range(per_doubling)}
        octave *= 2
    return sorted(size for size in sizes if 0 < size <= last)
