"""Drive a GPU through a worker process, so that a fault, a hang or Ctrl-C loses only one job."""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import sassbench
from sassbench.device.job import DeviceInfo, Job, LaunchError, Outcome
from sassbench.errors import NoGpuError, SassbenchError

_START_SECONDS = 120.0  # a driver that is not persistent initialises every GPU of the machine first
_early: dict[tuple[str, int], "_Worker"] = {}


class Gpu:
    """An open device, used as `with Gpu(0) as gpu: gpu.run(job)`. Raises NoGpuError if there is no such device."""

    def __init__(self, index: int = 0, interface: str = "cuda") -> None:
        self._index, self._interface = index, interface
        self._worker: _Worker | None = None
        self.info = self._start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(self, job: Job) -> Outcome:
        """Run a job in the worker process. Raise LaunchError if it faults or exceeds its time limit."""
        if self._worker is None:
            self._start()
        assert self._worker
        try:
            outcome: Outcome = self._worker.call("execute", job, seconds=job.seconds)
        except BaseException:
            self.close()  # a fault poisons its context for good
            raise
        return outcome

    def close(self) -> None:
        if self._worker:
            self._worker.close()
            self._worker = None

    def _start(self) -> DeviceInfo:
        self._worker = _early.pop((self._interface, self._index), None) or _Worker(self._interface)
        try:
            count = self._worker.call("count_devices")
            if not 0 <= self._index < count:
                raise NoGpuError(f"there is no device {self._index}: choose --device from 0 to {count - 1}")
            info: DeviceInfo = self._worker.call("open_device", self._index)
        except BaseException as error:
            self.close()
            if isinstance(error, LaunchError):
                raise NoGpuError(f"device {self._index} cannot be used: {error}") from None
            raise
        return info


@contextmanager
def head_start(index: int) -> Iterator[None]:
    """Open a CUDA device in the background while the caller does other work. The next Gpu(index) takes it over."""
    _early["cuda", index] = _Worker("cuda", str(index))
    try:
        yield
    finally:
        if unused := _early.pop(("cuda", index), None):
            unused.close()


def count_devices(interface: str = "cuda") -> int:
    """Return the number of devices, or raise NoGpuError with the cause if there is none."""
    worker = _Worker(interface)
    try:
        return int(worker.call("count_devices"))
    finally:
        worker.close()


class _Worker:
    def __init__(self, *arguments: str) -> None:
        search_path = [str(Path(sassbench.__file__).parents[1]), *filter(None, sys.path)]
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "sassbench.device.worker", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(search_path)},
            start_new_session=True,  # Ctrl-C is the parent's to handle
        )

    def call(self, function: str, *arguments: object, seconds: float = _START_SECONDS) -> Any:
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        deadline = threading.Timer(seconds, self._process.kill)
        deadline.start()
        try:
            pickle.dump((function, arguments), requests, pickle.HIGHEST_PROTOCOL)
            requests.flush()
            reply = pickle.load(replies)
        except (EOFError, OSError, pickle.UnpicklingError):
            status = self._process.wait()
            if deadline.finished.wait(0.05):
                raise LaunchError(f"it did not end within {seconds:g} s and was stopped") from None
            raise LaunchError(f"the process that ran it died with status {status}") from None
        finally:
            deadline.cancel()
        if isinstance(reply, SassbenchError):
            raise reply
        return reply

    def close(self) -> None:
        # Leaving `with` closes the pipes and reaps the process.
        with suppress(BrokenPipeError), self._process:
            self._process.kill()
