"""The Python side of sass_templates/harness.*.j2: launch a timed body at several lengths and read the clocks."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sassbench.device.job import Argument, Buffer, Job, Launch, Outcome, Pointer
from sassbench.probes.probe import Experiment, Reading
from sassbench.probes.target import Program, Target

RECORDS = "records"
WARP = 32


class Timed(NamedTuple):
    """A kernel built on the harness. Each thread leaves a record: a 64-bit result and two clocks for each length."""

    program: Program
    lengths: tuple[int, ...]
    grid: int
    block: int

    def buffer(self) -> Buffer:
        return Buffer(RECORDS, self.grid * self.block * self._record.itemsize)

    def launch(self, *arguments: Argument, repeats: int = 5, **options: Any) -> Launch:
        """Build a launch of this kernel. `arguments` are the template's own parameters; `options` go to Launch."""
        return Launch(
            self.program.binary,
            (Pointer(RECORDS), *arguments),
            self.grid,
            self.block,
            repeats=repeats,
            read=(RECORDS,),
            **options,
        )

    def experiment(
        self,
        read: Callable[[Outcome], Iterable[Reading]],
        launches: Sequence[Launch] = (),
        buffers: Sequence[Buffer] = (),
        predict: Callable[[], Iterable[Reading]] | None = None,
        seconds: float = 10,
    ) -> Experiment:
        """Build an experiment that runs `launches`, or a single default `launch()` if none are given."""
        return Experiment(
            Job((self.buffer(), *buffers), launches or [self.launch()], seconds), self.program, read, predict
        )

    def records(self, outcome: Outcome) -> NDArray[Any]:
        """Return records indexed [run, block, thread], with the fields "result" and "clocks" ([length, start/stop])."""
        runs = [
            sample.buffers[RECORDS] for samples in outcome.samples for sample in samples if RECORDS in sample.buffers
        ]
        return np.frombuffer(b"".join(runs), self._record).reshape(len(runs), self.grid, self.block)

    def spans(self, outcome: Outcome, threads: int | None = None) -> NDArray[np.int64]:
        """Return the cycles from a block's earliest start to its latest stop, indexed [run, block, length].

        `threads` is for a launch of a smaller block.
        """
        clocks = self.records(outcome)["clocks"][:, :, :threads]
        # The 32-bit clock wraps, so count from the first thread's start.
        since = (clocks - clocks[:, :, :1, :, :1]).view(np.int32).astype(np.int64)
        spans: NDArray[np.int64] = since[..., 1].max(axis=2) - since[..., 0].min(axis=2)
        return spans

    def slopes(self, outcome: Outcome, short: int = 0, long: int = -1) -> list[float]:
        """Return each run's cycles per added unit of length, averaged over blocks. Fixed overhead cancels out."""
        spans = self.spans(outcome).mean(axis=1)
        return [float(run[long] - run[short]) / (self.lengths[long] - self.lengths[short]) for run in spans]

    @property
    def _record(self) -> np.dtype[Any]:
        return np.dtype([("result", "<u8"), ("clocks", "<u4", (len(self.lengths), 2))])


def timed(
    target: Target,
    template: str,
    lengths: Sequence[int],
    variables: Mapping[str, Any] = {},
    *,
    grid: int = 1,
    block: int = WARP,
    passes: int = 3,
    scratch: int = 0,
) -> Timed:
    """Build a template that extends the harness. It times each length `passes` times and keeps the last.

    The harness keeps the eight registers from R`scratch` (a multiple of 4), and sets P6 and UR4-5 outside the body.
    """
    frame: dict[str, Any] = {"lengths": lengths, "passes": passes, "scratch": scratch, "threads": block}
    return Timed(target.program(template, **frame, **variables), tuple(lengths), grid, block)
