"""The public names for writing a probe. docs/extending.md has an example."""

from sassbench.device.job import Buffer, Job, Launch, Outcome, Pointer, u32, u64
from sassbench.probes.axes import SWITCH, axis, integer, one_of, size
from sassbench.probes.harness import Timed, timed
from sassbench.probes.probe import Experiment, Point, Probe, Reading, Skip, View, WrongResult
from sassbench.probes.target import Target

__all__ = [
    "SWITCH",
    "Buffer",
    "Experiment",
    "Job",
    "Launch",
    "Outcome",
    "Point",
    "Pointer",
    "Probe",
    "Reading",
    "Skip",
    "Target",
    "Timed",
    "View",
    "WrongResult",
    "axis",
    "integer",
    "one_of",
    "size",
    "timed",
    "u32",
    "u64",
]
