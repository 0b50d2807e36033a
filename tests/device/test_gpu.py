import os
import signal
import threading

import pytest

from sassbench.arch import Arch, best_arch_for
from sassbench.assembly.assemble import assemble_source
from sassbench.device.gpu import Gpu
from sassbench.device.job import Binary, Buffer, Job, Launch, LaunchError, Pointer, u32
from sassbench.errors import NoGpuError
from sassbench.toolchain.nvrtc import compile_cuda

SOURCE = """
extern "C" __global__ void fill(unsigned* out, unsigned value) { out[threadIdx.x] = value + threadIdx.x; }
extern "C" __global__ void slow() { const long long start = clock64(); while (clock64() - start < 20000000000ll) {} }
"""


def binary(gpu, entry):
    return Binary(compile_cuda(SOURCE, best_arch_for(Arch(gpu.info.arch))), entry)


def assert_works(gpu):
    launch = Launch(binary(gpu, "fill"), [Pointer("out"), u32(7)], block=2, read=["out"])
    assert gpu.run(Job([Buffer("out", 8)], [launch])).samples[0][0].buffers["out"] == u32(7) + u32(8)


def test_no_gpu_is_an_error_with_the_cause(no_gpu):
    with pytest.raises(NoGpuError, match="no NVIDIA GPU found"):
        Gpu()


@pytest.mark.gpu
def test_an_absent_device():
    with pytest.raises(NoGpuError, match="there is no device 99"):
        Gpu(99)


@pytest.mark.gpu
def test_a_fault_costs_one_job(gpu):
    with pytest.raises(LaunchError, match="ILLEGAL_ADDRESS"):
        gpu.run(Job([], [Launch(binary(gpu, "fill"), [bytes(8), u32(0)])]))
    assert_works(gpu)


@pytest.mark.gpu
def test_a_hang_costs_one_job(gpu):
    with pytest.raises(LaunchError, match=r"did not end within 0\.5 s"):
        gpu.run(Job([], [Launch(binary(gpu, "slow"), [])], seconds=0.5))
    assert_works(gpu)


@pytest.mark.gpu
def test_ctrl_c_costs_one_job(gpu, interruptible):
    job = Job([], [Launch(binary(gpu, "slow"), [])])
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        gpu.run(job)
    assert_works(gpu)


@pytest.mark.gpu
def test_a_cubin_for_another_architecture_is_refused_by_the_driver(gpu):
    _, cubin = assemble_source("EXIT;", 75 if gpu.info.arch >= 80 else 90)
    with pytest.raises(LaunchError, match="cuModuleLoadData"):
        gpu.run(Job([], [Launch(Binary(cubin, "kern"), [])]))
