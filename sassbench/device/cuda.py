"""Runs jobs through the CUDA driver API. Only the worker process imports this."""

import ctypes
import math
import platform
import uuid
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from typing import Any

from cuda.bindings import driver

from sassbench.device.job import (
    Argument,
    Binary,
    Buffer,
    DeviceInfo,
    Job,
    Launch,
    LaunchError,
    Outcome,
    Pointer,
    Sample,
    Texture,
    u64,
)
from sassbench.errors import NoGpuError

_STREAM = 0
_OLDEST_VERSION = 12_000  # CUDA 12.0, which came with driver 525


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call the driver, check its status, and return its one result, if it has one."""
    status, *results = function(*arguments)
    if status != driver.CUresult.CUDA_SUCCESS:
        meaning = driver.cuGetErrorString(status)[1] or b"unknown error"
        raise LaunchError(f"{meaning.decode()} ({status.name} from {function.__name__})")
    return results[0] if len(results) == 1 else results


def count_devices() -> int:
    try:
        _call(driver.cuInit, 0)
    except LaunchError as error:
        raise NoGpuError(f"no NVIDIA GPU found: {error}") from None
    except (RuntimeError, OSError):  # what the bindings raise where there is no libcuda
        raise NoGpuError("no NVIDIA GPU found (the NVIDIA driver is not installed, or is older than 525)") from None
    return int(_call(driver.cuDeviceGetCount))


def open_device(index: int) -> DeviceInfo:
    device = _call(driver.cuDeviceGet, index)
    _call(driver.cuCtxSetCurrent, _call(driver.cuDevicePrimaryCtxRetain, device))

    def attribute(name: str) -> int:
        key = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(_call(driver.cuDeviceGetAttribute, key, device))

    free, total = _call(driver.cuMemGetInfo)
    version = _call(driver.cuDriverGetVersion)
    return DeviceInfo(
        name=_call(driver.cuDeviceGetName, 256, device).split(b"\0")[0].decode(),
        index=index,
        arch=10 * attribute("COMPUTE_CAPABILITY_MAJOR") + attribute("COMPUTE_CAPABILITY_MINOR"),
        sms=attribute("MULTIPROCESSOR_COUNT"),
        l2_bytes=attribute("L2_CACHE_SIZE"),
        memory_bytes=total,
        free_bytes=free,
        shared_per_sm=attribute("MAX_SHARED_MEMORY_PER_MULTIPROCESSOR"),
        shared_per_block=attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
        threads_per_sm=attribute("MAX_THREADS_PER_MULTIPROCESSOR"),
        threads_per_block=attribute("MAX_THREADS_PER_BLOCK"),
        shared_reserved_per_block=attribute("RESERVED_SHARED_MEMORY_PER_BLOCK"),
        registers_per_sm=attribute("MAX_REGISTERS_PER_MULTIPROCESSOR"),
        constant_bytes=attribute("TOTAL_CONSTANT_MEMORY"),
        texels=attribute("MAXIMUM_TEXTURE1D_LINEAR_WIDTH"),
        max_clock_mhz=attribute("CLOCK_RATE") / 1000,
        memory_clock_mhz=attribute("MEMORY_CLOCK_RATE") / 1000,
        memory_bus_bits=attribute("GLOBAL_MEMORY_BUS_WIDTH"),
        uuid=f"GPU-{uuid.UUID(bytes=bytes(_call(driver.cuDeviceGetUuid, device).bytes))}",
        has_watchdog=bool(attribute("KERNEL_EXEC_TIMEOUT")),
        is_integrated=bool(attribute("INTEGRATED")),
        host=platform.node(),
        driver=f"CUDA {version // 1000}.{version % 1000 // 10}",
    )


def execute(job: Job) -> Outcome:
    """Run a job and free what it took. After an error nothing is freed: the worker ends, and its context with it."""
    run = _Run()
    if job.l2_fetch_bytes:
        limit = driver.CUlimit.CU_LIMIT_MAX_L2_FETCH_GRANULARITY
        run.cleanup.callback(_call, driver.cuCtxSetLimit, limit, _call(driver.cuCtxGetLimit, limit))
        _call(driver.cuCtxSetLimit, limit, job.l2_fetch_bytes)
    for buffer in job.buffers:
        run.allocate(buffer)
    samples = [run.launch(launch) for launch in job.launches]
    capacities = [run.capacity(launch) for launch in job.launches if job.asks_capacity]
    run.cleanup.close()
    return Outcome(samples, run.addresses, capacities)


class _Run:
    def __init__(self) -> None:
        self.cleanup = ExitStack()
        self.addresses: dict[str, int] = {}
        self._sizes: dict[str, int] = {}
        self._modules: dict[bytes, Any] = {}

    def allocate(self, buffer: Buffer) -> None:
        address = int(self._owned(_call(driver.cuMemAlloc, buffer.size), driver.cuMemFree))
        self.addresses[buffer.name], self._sizes[buffer.name] = address, buffer.size
        if buffer.zeroed:
            _call(driver.cuMemsetD8, address, 0, buffer.size)
        if buffer.data:
            _call(driver.cuMemcpyHtoD, address, buffer.data, len(buffer.data))

    def launch(self, launch: Launch) -> list[Sample]:
        function = self._function(launch)
        values = [ctypes.create_string_buffer(self._packed(argument)) for argument in launch.arguments]
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        shape = (*_three(launch.grid), *_three(launch.block), launch.shared_bytes)
        runs = [(self._event(), self._event()) for _ in range(launch.repeats)]
        contents = []
        # With nothing to read, the repeats queue up behind one another, so no time includes a wait for the host.
        for start, stop in runs:
            before = {name: self._variable(launch.binary, name) for name in launch.watched}
            _call(driver.cuEventRecord, start, _STREAM)
            _call(driver.cuLaunchKernel, function, *shape, _STREAM, ctypes.addressof(pointers) if values else 0, 0)
            _call(driver.cuEventRecord, stop, _STREAM)
            if launch.read or launch.watched:
                _call(driver.cuCtxSynchronize)
            buffers = {name: _copied(self.addresses[name], self._sizes[name]) for name in launch.read}
            contents.append((buffers, {name: (before[name], self._variable(launch.binary, name)) for name in before}))
        _call(driver.cuCtxSynchronize)
        return [Sample(_seconds_between(*events), *content) for events, content in zip(runs, contents, strict=True)]

    def capacity(self, launch: Launch) -> int:
        shape = self._function(launch), math.prod(_three(launch.block)), launch.shared_bytes
        return int(_call(driver.cuOccupancyMaxActiveBlocksPerMultiprocessor, *shape))

    def _owned(self, resource: Any, release: Callable[..., Any]) -> Any:
        self.cleanup.callback(_call, release, resource)
        return resource

    def _event(self) -> Any:
        return self._owned(_call(driver.cuEventCreate, 0), driver.cuEventDestroy)

    def _module(self, binary: Binary) -> Any:
        if binary.image not in self._modules:
            module = _call(driver.cuModuleLoadData, binary.image)
            self._modules[binary.image] = self._owned(module, driver.cuModuleUnload)
        return self._modules[binary.image]

    def _function(self, launch: Launch) -> Any:
        module = self._module(launch.binary)
        function = _call(driver.cuModuleGetFunction, module, launch.binary.entry.encode())
        for symbol, data in launch.constants.items():
            address, size = _call(driver.cuModuleGetGlobal, module, symbol.encode())
            if len(data) > size:
                raise LaunchError(f"{len(data)} bytes do not fit in the {size} bytes of '{symbol}'")
            _call(driver.cuMemcpyHtoD, address, data, len(data))
        names = driver.CUfunction_attribute
        for name, value in (
            (names.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, launch.shared_bytes),
            (
                names.CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
                -1 if launch.carveout is None else launch.carveout,
            ),
        ):
            _call(driver.cuFuncSetAttribute, function, name, value)
        return function

    def _packed(self, argument: Argument) -> bytes:
        if isinstance(argument, Pointer):
            return u64(self.addresses[argument.buffer] + argument.offset)
        if isinstance(argument, Texture):
            return u64(int(self._texture(argument)))
        return argument

    def _texture(self, texture: Texture) -> Any:
        resource = driver.CUDA_RESOURCE_DESC()
        resource.resType = driver.CUresourcetype.CU_RESOURCE_TYPE_LINEAR
        resource.res.linear.devPtr = self.addresses[texture.buffer]
        resource.res.linear.format = driver.CUarray_format.CU_AD_FORMAT_UNSIGNED_INT32
        resource.res.linear.numChannels = texture.words
        resource.res.linear.sizeInBytes = texture.size
        sampling = driver.CUDA_TEXTURE_DESC()
        sampling.flags = driver.CU_TRSF_READ_AS_INTEGER
        return self._owned(_call(driver.cuTexObjectCreate, resource, sampling, None), driver.cuTexObjectDestroy)

    def _variable(self, binary: Binary, name: str) -> bytes:
        return _copied(*_call(driver.cuModuleGetGlobal, self._module(binary), name.encode()))


@cache
def _elapsed_time() -> Callable[..., int]:
    """Return the oldest driver's cuEventElapsedTime. The bindings ask for the version that came with driver 570."""
    address, _ = _call(driver.cuGetProcAddress, b"cuEventElapsedTime", _OLDEST_VERSION, 0)
    return ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_float), ctypes.c_void_p, ctypes.c_void_p)(address)


def _seconds_between(start: Any, stop: Any) -> float:
    milliseconds = ctypes.c_float()
    if status := _elapsed_time()(milliseconds, int(start), int(stop)):
        raise LaunchError(f"the launch could not be timed ({driver.CUresult(status).name} from cuEventElapsedTime)")
    return milliseconds.value / 1000


def _copied(address: int, size: int) -> bytes:
    content = bytearray(size)
    _call(driver.cuMemcpyDtoH, content, address, size)
    return bytes(content)


def _three(extent: int | tuple[int, ...]) -> tuple[int, ...]:
    return (*((extent,) if isinstance(extent, int) else extent), 1, 1)[:3]
