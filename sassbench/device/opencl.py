"""Runs jobs on any OpenCL device, through pyopencl. Only the worker process imports this."""

import platform
from functools import cache
from typing import Any

from sassbench.device.job import Argument, DeviceInfo, Job, Launch, Outcome, Pointer, Sample, Texture, Unsupported
from sassbench.errors import NoGpuError

try:
    import pyopencl as cl
except ImportError:
    raise NoGpuError("--backend opencl needs pyopencl: pip install pyopencl") from None

_queues: list[Any] = []


def _devices() -> list[Any]:
    """Return the devices of every OpenCL platform, in one list."""
    try:
        return [device for each in cl.get_platforms() for device in each.get_devices()]
    except cl.Error:
        return []


def count_devices() -> int:
    if not _devices():
        raise NoGpuError("no OpenCL device found: install your device's OpenCL driver")
    return len(_devices())


def open_device(index: int) -> DeviceInfo:
    device = _devices()[index]
    _queues.append(cl.CommandQueue(cl.Context([device]), properties=cl.command_queue_properties.PROFILING_ENABLE))
    return DeviceInfo(
        name=device.name.strip(),
        index=index,
        arch=0,
        sms=device.max_compute_units,
        l2_bytes=0,  # vendors mean different levels by the one cache size that OpenCL has
        memory_bytes=device.global_mem_size,
        free_bytes=device.max_mem_alloc_size,
        shared_per_sm=min(device.local_mem_size, 2**16),
        shared_per_block=device.local_mem_size,
        threads_per_sm=2048,
        threads_per_block=device.max_work_group_size,
        registers_per_sm=0,
        constant_bytes=device.max_constant_buffer_size,
        texels=device.image_max_buffer_size if device.image_support else 0,
        max_clock_mhz=device.max_clock_frequency,
        host=platform.node(),
        driver=f"{device.version.strip()}, driver {device.driver_version}",
    )


def execute(job: Job) -> Outcome:
    queue = _queues[0]
    buffers = {each.name: cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, each.size) for each in job.buffers}
    for each in job.buffers:
        if each.zeroed or each.data:
            cl.enqueue_copy(queue, buffers[each.name], each.data.ljust(each.size, b"\0"))
    return Outcome([_launch(queue, launch, buffers) for launch in job.launches], {})


@cache
def _kernel(source: bytes, entry: str) -> Any:
    return cl.Kernel(cl.Program(_queues[0].context, source.decode()).build(), entry)


def _launch(queue: Any, launch: Launch, buffers: dict[str, Any]) -> list[Sample]:
    assert isinstance(launch.grid, int) and isinstance(launch.block, int)
    kernel = _kernel(*launch.binary)
    arguments = [_argument(queue, argument, buffers) for argument in launch.arguments]
    kernel.set_args(*arguments)
    samples = []
    for _ in range(launch.repeats):
        event = cl.enqueue_nd_range_kernel(queue, kernel, (launch.grid * launch.block,), (launch.block,))
        event.wait()
        contents = {name: bytearray(buffers[name].size) for name in launch.read}
        for name, content in contents.items():
            cl.enqueue_copy(queue, content, buffers[name])
        seconds = (event.profile.end - event.profile.start) / 1e9
        samples.append(Sample(seconds, {name: bytes(content) for name, content in contents.items()}))
    return samples


def _argument(queue: Any, argument: Argument, buffers: dict[str, Any]) -> Any:
    if isinstance(argument, Texture):
        order = {1: cl.channel_order.R, 2: cl.channel_order.RG, 4: cl.channel_order.RGBA}[argument.words]
        form = cl.ImageFormat(order, cl.channel_type.UNSIGNED_INT32)
        kind = cl.mem_object_type.IMAGE1D_BUFFER
        if form not in cl.get_supported_image_formats(queue.context, cl.mem_flags.READ_ONLY, kind):
            raise Unsupported(f"this device has no images with {4 * argument.words}-byte elements")
        shape = (argument.size // (4 * argument.words),)
        return cl.create_image(queue.context, cl.mem_flags.READ_ONLY, form, shape, buffer=buffers[argument.buffer])
    return buffers[argument.buffer] if isinstance(argument, Pointer) else argument
