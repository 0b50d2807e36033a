"""Launches sass_templates/gups.*.j2, and checks what the random accesses left behind.

A kernel has up to three phases: `clear` the table, `run` the accesses, and `fold` the table into each thread's state.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sassbench.device.job import Buffer, Job, Launch, Outcome, Pointer, u32
from sassbench.probes.probe import Experiment, Reading, WrongResult
from sassbench.probes.target import Target

MULTIPLIER = 6364136223846793005  # Knuth's, for a 64-bit linear congruential generator
WORD = 8

# `proof` is the sum of what a thread read, or the XOR of what it swapped in. `folded` and `total` are the XOR and the
# sum of its share of the table.
_STATE = np.dtype(
    {
        "names": ["random", "proof", "folded", "total"],
        "formats": ["<u8"] + ["<u4"] * 3,
        "offsets": [0, 8, 16, 20],
        "itemsize": 32,
    }
)
_REPLAYED_ACCESSES = 2**22
_SLOWEST_RATE = 2e7  # accesses a second, for the time limit


class Shape(NamedTuple):
    """The parameters that a GUPS kernel is launched with. A table in shared memory belongs to one block."""

    memory: str
    test: str
    words: int
    blocks: int
    threads: int
    in_flight: int  # accesses that a thread starts before it waits
    steps: int
    repeats: int

    @property
    def accesses(self) -> int:
        return self.blocks * self.threads * self.steps * self.in_flight


def gups_experiment(target: Target, shape: Shape) -> Experiment:
    states = np.zeros(shape.blocks * shape.threads, _STATE)
    states["random"] = seeds = np.random.default_rng(0).integers(0, 2**64, len(states), np.uint64)
    is_shared = shape.memory == "shared"
    table_bytes = WORD * shape.words
    arguments = (Pointer("states"), Pointer("table"), u32(shape.words), u32(shape.steps))
    variables: dict[str, Any] = {name: getattr(shape, name) for name in ("memory", "test", "in_flight")}

    def launch(*phases: str, **options: Any) -> Launch:
        program = target.program("gups", phases=phases, multiplier=MULTIPLIER, **variables)
        return Launch(program.binary, arguments, shape.blocks, shape.threads, table_bytes * is_shared, **options)

    if is_shared:
        whole = launch("clear", "run", "fold", carveout=100)
        launches = [whole, whole._replace(repeats=shape.repeats), whole._replace(read=("states",))]
    else:
        launches = [launch("clear"), launch("run", repeats=shape.repeats), launch("fold", read=("states",))]

    def read(outcome: Outcome) -> list[Reading]:
        final = np.frombuffer(outcome.samples[-1][0].buffers["states"], _STATE)
        verify(shape, seeds, final, shape.repeats + 2 * is_shared)
        used = {
            "table_words": shape.words,
            "accesses": shape.accesses,
            "blocks": shape.blocks,
            "threads": shape.threads,
        }
        rates = [shape.accesses / sample.seconds / 1e9 for sample in outcome.samples[1]]
        return [Reading("rate", rates, details=used | {"in_flight": shape.in_flight})]

    buffers = [Buffer("states", states.nbytes, states.tobytes()), Buffer("table", WORD if is_shared else table_bytes)]
    job = Job(buffers, launches, 30 + shape.repeats * shape.accesses / _SLOWEST_RATE)
    return Experiment(job, target.programs[launches[1].binary.image], read)


def advanced(seeds: NDArray[np.uint64], steps: int) -> NDArray[np.uint64]:
    factor = pow(MULTIPLIER, steps, 2**64)
    offset = (pow(MULTIPLIER, steps, 2**64 * (MULTIPLIER - 1)) - 1) // (MULTIPLIER - 1)
    return seeds * np.uint64(factor) + np.uint64(offset)


def indices(seed: int, count: int, words: int) -> NDArray[np.uint64]:
    """Return the word indices that a thread accesses: the top 32 bits of each random number, scaled to the table."""
    factors = np.cumprod(np.full(count, MULTIPLIER, np.uint64))
    randoms = factors * np.uint64(seed) + (np.cumsum(factors) - factors + np.uint64(1))
    scaled: NDArray[np.uint64] = (randoms >> np.uint64(32)) * np.uint64(words) >> np.uint64(32)
    return scaled


def verify(shape: Shape, seeds: NDArray[np.uint64], final: NDArray[Any], runs: int) -> None:
    """Raise WrongResult unless `final` shows the accesses. Each run clears a shared table, but not a global one."""
    each = shape.steps * shape.in_flight
    if (final["random"] != advanced(seeds, runs * each)).any():
        raise WrongResult("a thread did not make all its accesses")
    tables, kept = (shape.blocks, 1) if shape.memory == "shared" else (1, runs)
    total, accesses = int(final["total"].sum()), kept * shape.accesses
    if shape.test == "read":
        starts = advanced(seeds, (runs - kept) * each)
        sampled = range(0, len(seeds), -(-len(seeds) // min(max(_REPLAYED_ACCESSES // (kept * each), 1), 64)))
        sums = (int(indices(int(starts[thread]), kept * each, shape.words).sum()) % 2**32 for thread in sampled)
        is_right = list(sums) == final["proof"][sampled].tolist()
    elif shape.test == "write":
        words = tables * shape.words
        is_right = abs(total + words * math.expm1(-accesses / words)) <= 3 * math.sqrt(words)
    elif shape.test == "read_write":  # threads race, so some increments are lost
        is_right = 0 < total <= accesses
    else:
        is_right = bool(final["proof"].any()) and not np.bitwise_xor.reduce(final["proof"] ^ final["folded"])
    if not is_right:
        raise WrongResult(f"the table does not show the accesses of the {shape.test} test")
