"""Measure the capacity, ways and sets of each cache."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from sassbench.errors import InputError
from sassbench.probes.axes import axis, one_of, size
from sassbench.probes.probe import Experiment, Point, Probe, Reading, View
from sassbench.probes.structure import detectors
from sassbench.probes.structure.caches import LEVELS, cache_of, carveouts, miss_shares, scattered
from sassbench.probes.structure.walks import Nodes
from sassbench.probes.target import Target
from sassbench.results import Params, Row
from sassbench.stats import geometric_sizes
from sassbench.units import KIB, MIB, format_size

_SIZES = 148  # roughly how many sizes a capacity sweep tries
_EVERY = 4  # one size in this many is kept as a row
_MOST_WAYS = 64
_STRIDES = {"l1": 128, "l2": 128, "constant_l1": 64, "constant_l15": 64}  # a walk touches every line


@dataclass(frozen=True)
class CacheGeometry(Probe):
    """Every load is timed against a second load of the same address, and is a miss if it is much slower.

    capacity: the largest data set that is read again with at most 1% of misses. The L1 is measured at each shared
    carve-out. An SM sees only the L2 partition next to it as a hit, so the figure is that partition's, and
    partitions is the driver's L2 size over it.

    ways: the number of addresses that fit when they are a large power of two apart, if that stays the same over three
    strides. sets: the lines held, over the ways. A cache that hashes its addresses shows neither.
    """

    level: tuple[str, ...] = axis(LEVELS, one_of(*LEVELS), "The caches")
    carveout: tuple[int, ...] = axis((), size(0, MIB), "Shared-memory sizes for the L1; by default all that there are")

    backends = ("sass", "cuda")
    views = (
        View("L1 capacity by shared carve-out", "capacity", "carveout", plot=None, sizes=("carveout",)),
        View("Geometry", "capacity", "level", plot=None, beside=("ways", "sets", "partitions")),
        View("L1 misses", "miss_share", "size", ("carveout",), sizes=("size", "carveout"), table=False),
        *(
            View(f"Misses, {level}", "miss_share", "size", (), {"level": level}, sizes=("size",), table=False)
            for level in LEVELS[1:]
        ),
    )

    def points(self, target: Target) -> Iterator[Point]:
        possible = carveouts(target)
        if not set(self.carveout) <= set(possible):
            raise InputError(f"the carve-outs of {target.device.name} are {', '.join(map(format_size, possible))}")
        for level in self.level:
            for carveout in (self.carveout or possible) if level == "l1" else (None,):
                params: Params = {"level": level} if carveout is None else {"level": level, "carveout": carveout}
                yield Point(params, {"capacity": "bytes"}, partial(_capacity, target, level, carveout), True)
            yield Point({"level": level}, {"ways": "ways", "sets": "sets"}, partial(_ways, target, level), True)

    def conclude(self, target: Target, rows: Sequence[Row]) -> Iterable[Reading | str]:
        capacities = [(row, int(row.value)) for row in rows if row.metric == "capacity" and row.value]
        if l1 := [capacity + int(row.params["carveout"]) for row, capacity in capacities if row.has(level="l1")]:
            yield f"L1 and shared memory together hold up to {format_size(max(l1))} of data."
        for capacity in (capacity for row, capacity in capacities if row.has(level="l2")):
            whole = target.device.l2_bytes
            count = detectors.power_of_two_near(whole / capacity, 0.35)
            why = None if count else "the driver's L2 size is no multiple of what one SM sees"
            yield Reading("partitions", count, "partitions", {"level": "l2"}, True, {"l2_bytes": whole}, why)
            yield f"One SM keeps {format_size(capacity)} at the near L2 latency, of the {format_size(whole)} of L2."


def _capacity(target: Target, level: str, carveout: int | None) -> Experiment:
    cache, stride = cache_of(target, level), _STRIDES[level]
    step = max(2 ** (cache.bound // _SIZES).bit_length() // 2, stride)
    sizes = range(step, cache.bound - (carveout or 0) + 1, step)
    walks = [walk for each in sizes for walk in cache.revisit(Nodes(0, stride, each // stride))]

    def read(shares: list[float]) -> Iterator[Reading]:
        misses = dict(zip(sizes, shares, strict=True))
        found = detectors.largest_fitting(misses)
        yield Reading(
            "capacity", found, details={"resolution": step}, reason=None if found else "no step in the misses"
        )
        for each in sizes[_EVERY - 1 :: _EVERY]:
            yield Reading("miss_share", misses[each], "share", {"size": each}, False)

    return miss_shares(target, cache, walks, read, carveout)


def _ways(target: Target, level: str) -> Experiment:
    cache = cache_of(target, level)
    widest = 2 ** min(cache.bound, target.device.largest_buffer // _MOST_WAYS).bit_length() // 2
    trials = [Nodes(0, widest >> halvings, count) for halvings in (2, 1, 0) for count in range(1, _MOST_WAYS + 1)]
    spread = [scattered(1024, count) for count in geometric_sizes(4, 2 * min(cache.bound, 512 * KIB) // 128, 4)]
    trials, spread = ([nodes for nodes in each if cache.fits(nodes)] for each in (trials, spread))

    def read(shares: list[float]) -> Iterator[Reading]:
        misses = list(zip(trials, shares, strict=False))
        strides = sorted({nodes.stride for nodes in trials})
        fitting = [detectors.largest_fitting({n.end: share for n, share in misses if n.stride == s}) for s in strides]
        ways = detectors.ways(fitting)
        lines = detectors.half_miss_point(dict(zip((n.end for n in spread), shares[len(trials) :], strict=True)))
        sets = detectors.power_of_two_near(lines / ways) if ways and lines else None
        seen = ", ".join(str(count or f"{_MOST_WAYS} or more") for count in fitting)
        why = f"at the three widest strides, {seen} addresses fit: they do not fall in one set, as when it is hashed"
        yield Reading("ways", ways, reason=None if ways else why)
        yield Reading("sets", sets, reason=None if sets else "it needs the ways and the number of lines")

    return miss_shares(target, cache, [walk for nodes in trials + spread for walk in cache.revisit(nodes)], read)
