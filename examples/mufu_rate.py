"""A probe outside the package: `sassbench run examples/mufu_rate.py`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from sassbench.probing import Experiment, Point, Probe, Reading, Target, View, axis, one_of, timed


@dataclass(frozen=True)
class MufuRate(Probe):
    """Cycles per special function.

    One warp issues independent MUFUs. The figure is the slope between 16 and 64 of them.
    """

    function: tuple[str, ...] = axis(("RCP", "SIN"), one_of("RCP", "SIN"), "The functions")

    backends = ("sass",)
    views = (View("Cycles per instruction", "cpi", "function", plot="bars"),)

    def points(self, target: Target) -> Iterator[Point]:
        for function in self.function:
            yield Point({"function": function}, {"cpi": "cycles"}, partial(experiment, target, function), headline=True)


def experiment(target: Target, function: str) -> Experiment:
    kernel = timed(target, "mufu_rate", (16, 64), {"function": function})
    return kernel.experiment(lambda outcome: [Reading("cpi", kernel.slopes(outcome))])
