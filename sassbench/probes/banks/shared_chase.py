"""Time a pointer chase in shared memory, in which each lane keeps loading its own address."""

from collections.abc import Sequence

import numpy as np

from sassbench.analysis.shared_banks import load_latency
from sassbench.device.job import Buffer, Outcome, Pointer
from sassbench.probes.harness import timed
from sassbench.probes.probe import Experiment, Reading, WrongResult
from sassbench.probes.target import Target
from sassbench.probes.timed_code import timed_regions

SHARED_BYTES = 48 * 1024
_LENGTHS = (8, 40)


def shared_chase(target: Target, width: int, addresses: Sequence[int], offsets: Sequence[int] = (0,)) -> Experiment:
    """Build a chase with one lane per address. Each step loads at every one of `offsets` and waits for them all."""
    variables = {"width": width, "offsets": offsets, "shared_bytes": SHARED_BYTES}
    kernel = timed(target, "shared_chase", _LENGTHS, variables, block=len(addresses))

    def read(outcome: Outcome) -> list[Reading]:
        if (kernel.records(outcome)["result"] != addresses).any():
            raise WrongResult("a lane did not load the address that it had stored")
        return [Reading("latency", kernel.slopes(outcome))]

    def predict() -> list[Reading]:
        assert kernel.program.kernel
        loads = [each for each in timed_regions(kernel.program.kernel)[-1] if each.opcode == "LDS"]
        return [Reading("latency", load_latency(loads[0], addresses, target.arch))]

    table = Buffer("addresses", 4 * len(addresses), np.array(addresses, np.uint32).tobytes())
    launch = kernel.launch(Pointer("addresses"))
    return kernel.experiment(read, [launch], [table], predict if len(offsets) == 1 else None)
