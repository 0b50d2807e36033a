"""`sassbench.doctor`: report which of the GPUs, drivers and tools that sassbench can use are present."""

from collections.abc import Iterator
from importlib.util import find_spec
from typing import NamedTuple

from sassbench.arch import Arch, best_arch_for, known_archs
from sassbench.device.gpu import Gpu, count_devices
from sassbench.errors import SassbenchError
from sassbench.sass.tables import has_tables
from sassbench.toolchain import nvdisasm, nvrtc, turingas
from sassbench.units import format_size


class Part(NamedTuple):
    name: str
    ok: bool
    found: str
    fix: str = ""


def doctor() -> list[Part]:
    """Return the state of the GPU, the driver and each tool. Only measuring needs a GPU, and SASS needs no tool."""
    tables = [str(arch) for arch in known_archs() if has_tables(arch)]
    return [Part("assembler", bool(tables), ", ".join(tables)), *_gpus(), _nvrtc(), _nvdisasm(), _turingas(), _opencl()]


def _gpus() -> Iterator[Part]:
    try:
        for index in range(count_devices()):
            with Gpu(index) as gpu:
                info = gpu.info
            arch = best_arch_for(Arch(info.arch))
            if index == 0:
                yield Part("driver", True, info.driver)
            found = f"{info.name}, sm_{info.arch}, {info.sms} SMs, {format_size(info.free_bytes)} free"
            supported = arch >= known_archs()[0]
            yield Part(f"GPU {index}", supported, found, "" if supported else f"use {known_archs()[0]} or newer")
    except SassbenchError as error:
        yield Part("GPU and driver", False, str(error), "to measure, use an NVIDIA GPU on which `nvidia-smi` works")


def _nvrtc() -> Part:
    try:
        return Part("NVRTC", True, nvrtc.version())
    except nvrtc.CompileError as error:
        return Part("NVRTC", False, "needed for --backend cuda", str(error))


def _nvdisasm() -> Part:
    if path := nvdisasm.find_nvdisasm():
        return Part("nvdisasm", True, str(path))
    return Part("nvdisasm", False, "needed for tests and --backend turingas", "pip install nvidia-cuda-nvdisasm")


def _turingas() -> Part:
    if turingas.is_installed():
        return Part("turingas", True, "installed")
    return Part("turingas", False, "optional: --backend turingas", turingas.INSTALL_COMMAND)


def _opencl() -> Part:
    if not find_spec("pyopencl"):
        return Part("OpenCL", False, "optional: --backend opencl", "pip install pyopencl")
    try:
        return Part("OpenCL", True, f"{count_devices('opencl')} device(s)")
    except SassbenchError as error:
        return Part("OpenCL", False, str(error), "install your device's OpenCL driver")
