"""`sassbench.doctor`: report which of the GPUs, drivers and tools that sassbench can use are present."""

from collections.abc import Iterator
from importlib.util import find_spec
from typing import NamedTuple

from sassbench.arch import Arch, best_arch_for, known_archs
from sassbench.device.gpu import Gpu, count_devices
from sassbench.errors import SassbenchError
from sassbench.probes.clock import measure_clock_mhz
from sassbench.probes.target import Target, choose_backend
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
    gpus = list(_gpus())
    compiler = _nvrtc(next((part.found for part in gpus if part.name == "driver"), ""))
    return [Part("assembler", bool(tables), ", ".join(tables)), *gpus, compiler, _nvdisasm(), _turingas(), _opencl()]


def _gpus() -> Iterator[Part]:
    try:
        for index in range(count_devices()):
            with Gpu(index) as gpu:
                yield from [Part("driver", True, gpu.info.driver)] * (index == 0)
                yield _launched(gpu)
    except SassbenchError as error:
        yield Part("GPU and driver", False, str(error), "to measure, use an NVIDIA GPU on which `nvidia-smi` works")


def _launched(gpu: Gpu) -> Part:
    """Launch and time a small kernel, as every probe does first."""
    info, arch = gpu.info, best_arch_for(Arch(gpu.info.arch))
    name, found = (
        f"GPU {info.index}",
        f"{info.name}, sm_{info.arch}, {info.sms} SMs, {format_size(info.free_bytes)} free",
    )
    if arch < known_archs()[0]:
        return Part(name, False, found, f"use {known_archs()[0]} or newer")
    try:
        clock = measure_clock_mhz(gpu, Target(arch, choose_backend("auto", arch), info))
    except SassbenchError as error:
        return Part(name, False, f"{found}; a test kernel did not run", str(error))
    return Part(name, True, f"{found}; a test kernel ran at {clock:,.0f} MHz")


def _nvrtc(driver: str) -> Part:
    try:
        if driver:
            nvrtc.require_loadable(driver)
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
