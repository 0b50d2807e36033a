import signal
from functools import cache

import pytest

from sassbench.cli.app import main
from sassbench.device.gpu import Gpu, count_devices
from sassbench.errors import NoGpuError


@cache
def why_no_gpu():
    try:
        count_devices()
    except NoGpuError as error:
        return str(error)
    return None


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and why_no_gpu():
        pytest.skip(why_no_gpu())


@pytest.fixture(scope="session")
def gpu():
    with Gpu() as device:
        yield device


@pytest.fixture
def no_gpu(monkeypatch):
    """Hides any real GPU from the workers that the test starts."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@pytest.fixture
def cli(capsys):
    """Runs a command and returns (exit code, standard output, standard error)."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return (stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def interruptible():
    """A background job starts with SIGINT ignored, and Python then raises no KeyboardInterrupt."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
