"""Model how shared memory serves one warp's load: the passes through its banks, and the cycles that they take."""

from collections import Counter
from collections.abc import Sequence

from sassbench.arch import Arch
from sassbench.sass.instruction import Instruction

_WARP = 32


def lane_groups(addresses: Sequence[int], size: int) -> list[Sequence[int]]:
    """Group the lanes served together: half or quarter warps for a wide load, twice that if lanes read in pairs."""
    lanes = _WARP * 4 // size
    if size > 4 and any(_in_pairs(addresses, apart) for apart in (1, 2)):
        lanes *= 2
    return [addresses[first : first + lanes] for first in range(0, _WARP, lanes)]


def _in_pairs(addresses: Sequence[int], apart: int) -> bool:
    return all(lane ^ apart >= len(addresses) or addresses[lane ^ apart] == own for lane, own in enumerate(addresses))


def count_passes(addresses: Sequence[int], size: int, banks: int, bank_bytes: int) -> int:
    """Count a load's passes. Each lane group takes one for each distinct word that it needs from its busiest bank."""
    passes = 0
    for group in lane_groups(addresses, size):
        words = {(address + byte) // bank_bytes for address in group for byte in range(0, size, 4)}
        passes += max(Counter(word % banks for word in words).values(), default=1)
    return passes


def load_latency(load: Instruction, addresses: Sequence[int], arch: Arch) -> float:
    """Predict the cycles until a dependent instruction can issue, when the lanes of an LDS read `addresses`."""
    facts = arch.facts()["shared_memory"]
    size = next((int(modifier) // 8 for modifier in load.modifiers if modifier in ("64", "128")), 4)
    passes = count_passes(addresses, size, facts["banks"], facts["bank_bytes"])
    groups = len(lane_groups(addresses, size))
    return float(facts["latency"] + facts["cycles_per_pass"] * (passes - 1) + facts["cycles_per_group"] * (groups - 1))
