"""The process that holds the GPU context: `python -m sassbench.device.worker INTERFACE [DEVICE]`.

It answers pickled (function name, arguments) requests on standard input with the functions `count_devices`,
`open_device` and `execute` of the module sassbench.device.INTERFACE. Killing it ends whatever kernel it launched.
A DEVICE is opened at once, so that it is ready when it is asked for.
"""

import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any

from sassbench.device.job import Driver, LaunchError
from sassbench.errors import SassbenchError


def _driver(interface: str) -> Driver:
    """Import only the driver module that is asked for, since a machine may have just one of the two libraries."""
    if interface == "opencl":
        from sassbench.device import opencl

        return opencl
    from sassbench.device import cuda

    return cuda


def _answer(replies: IO[bytes], interface: str, function: str, arguments: tuple[Any, ...]) -> None:
    try:
        reply = getattr(_driver(interface), function)(*arguments)
    except SassbenchError as error:
        reply = error
    except Exception as error:
        reply = LaunchError(f"{type(error).__name__}: {error}")
    pickle.dump(reply, replies, pickle.HIGHEST_PROTOCOL)
    replies.flush()


def _open_early(interface: str, index: int) -> None:
    """Open the device ahead of time. A failure is ignored, since it recurs when the device is asked for."""
    module = _driver(interface)
    if index < module.count_devices():
        module.open_device(index)


def main(interface: str, device: str = "") -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a kernel's printf must not land among the replies
    # The work is on a second thread so that this one sees the parent die, even while a kernel never ends.
    gpu_thread = ThreadPoolExecutor(max_workers=1)
    if device:
        gpu_thread.submit(_open_early, interface, int(device))
    try:
        while True:
            gpu_thread.submit(_answer, replies, interface, *pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
