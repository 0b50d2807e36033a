"""Build random pointer chases in global and constant memory; check that each is one cycle and ends where it should."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sassbench.device.job import Buffer, Launch, Outcome, Pointer, u32
from sassbench.probes.harness import Timed, timed
from sassbench.probes.probe import Experiment, Reading, WrongResult
from sassbench.probes.target import Target

LINE = 128
_LENGTHS = (512, 2560)
_PASSES = 2
_REPEATS = 5
_LINK_BLOCK = 256

Indices = NDArray[np.uint32]


def random_cycle(nodes: int) -> tuple[Indices, Indices]:
    """Return the order in which a chase visits the nodes, and each node's successor. Both are the same in every run."""
    order = np.random.default_rng(nodes).permutation(np.arange(nodes, dtype=np.uint32))
    successors = np.empty_like(order)
    successors[order] = np.roll(order, -1)
    require_one_cycle(order, successors)
    return order, successors


def require_one_cycle(order: Indices, successors: Indices) -> None:
    visited = np.zeros(len(successors), bool)
    visited[order] = True
    if len(order) != len(successors) or not visited.all() or (successors[order] != np.roll(order, -1)).any():
        raise WrongResult("the chain is not one cycle over its whole footprint")


def chase_memory(size: int, stride: int = LINE) -> int:
    """Return the bytes of GPU memory that `global_chase` needs."""
    return size + size // stride * 4


def global_chase(
    target: Target, size: int, stride: int = LINE, *, bypass_l1: bool = False, carveout: int = 0
) -> Experiment:
    """Build a one-thread chase of 64-bit pointers, `stride` bytes apart, in random order. Its metric is "latency"."""
    nodes, device = size // stride, target.device
    order, successors = random_cycle(nodes)
    kernel = _chaser(target, "global", _LENGTHS, bypass_l1)
    # A lap settles the caches; twice the L2's lines are as good as a lap. Later launches need refill only the L1.
    laps = [min(nodes, 2 * device.l2_bytes // LINE), *[min(2 * nodes, 4 * device.shared_per_sm // LINE)] * _REPEATS]
    warm = [steps + 1 for steps in laps]
    # Each launch goes on from where the last ended: starting over would find those lines still cached.
    stops = [int(order[step % nodes]) * stride for step in _steps_after(kernel, warm)]
    link = Launch(
        target.program("link").binary,
        (Pointer("chain"), Pointer("successors"), u32(nodes), u32(stride)),
        grid=-(-nodes // _LINK_BLOCK),
        block=_LINK_BLOCK,
    )
    launches = [
        kernel.launch(Pointer("chain", start), u32(steps), repeats=1, carveout=carveout)
        for start, steps in zip(stops, warm, strict=False)
    ]

    def read(outcome: Outcome) -> list[Reading]:
        _require_ends(kernel, outcome, [outcome.addresses["chain"] + stop for stop in stops[1:]])
        return [Reading("latency", kernel.slopes(outcome)[1:], details={"footprint": size, "carveout": carveout})]

    buffers = [Buffer("chain", size, zeroed=False), Buffer("successors", 4 * nodes, successors.tobytes())]
    return kernel.experiment(read, [link, *launches], buffers, seconds=30)


def constant_chase(target: Target, size: int, stride: int = 64, *, cold: bool = False) -> Experiment:
    """Build a one-thread pointer chase with indexed LDC. A `cold` chase ends before it revisits any node."""
    nodes = size // stride
    order, successors = random_cycle(nodes)
    chain = np.zeros((nodes, stride // 4), np.uint32)
    chain[:, 0] = successors * stride
    kernel = _chaser(target, "constant", (4, (nodes - 1) // _PASSES // 4 * 4 - 4) if cold else _LENGTHS, False)
    warm = 1 if cold else 2 * nodes
    start, stop = (int(order[step % nodes]) * stride for step in _steps_after(kernel, [warm]))
    launch = kernel.launch(u32(start), u32(warm), repeats=1, constants={"chain": chain.tobytes()})

    def read(outcome: Outcome) -> list[Reading]:
        _require_ends(kernel, outcome, [stop] * _REPEATS)
        return [Reading("latency", kernel.slopes(outcome), details={"footprint": size})]

    return kernel.experiment(read, [launch] * _REPEATS)


def _chaser(target: Target, space: str, lengths: Sequence[int], bypass_l1: bool) -> Timed:
    variables: dict[str, Any] = {"space": space, "bypass_l1": bypass_l1, "unroll": min(16, lengths[0])}
    return timed(target, "chase", lengths, variables, block=1, passes=_PASSES)


def _steps_after(kernel: Timed, warm: Sequence[int]) -> list[int]:
    """Return the total steps that the chase has taken before the first launch and after each launch."""
    return list(accumulate((steps + _PASSES * sum(kernel.lengths) for steps in warm), initial=0))


def _require_ends(kernel: Timed, outcome: Outcome, expected: list[int]) -> None:
    if kernel.records(outcome)["result"].ravel().tolist() != expected:
        raise WrongResult("the chase did not end on the node that its chain leads to")
