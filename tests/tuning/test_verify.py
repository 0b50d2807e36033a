import numpy as np
import pytest

from sassbench import verify
from tests.cubin.compilers import cuda13

pytestmark = pytest.mark.gpu

SOURCE = """
__constant__ float weights[4];
__device__ int total;
extern "C" __global__ void k(float* out) {{
    const int t = blockIdx.x * blockDim.x + threadIdx.x;
    out[t] = 1 + weights[t % 4] * {factor};
    if (t == 0) total = {total};
    if (t == 0 && {stray}) out[{stray}] = 7;
}}
"""


def verified(gpu, blocks=4, variables=None, **changes):
    plain = {"factor": 2, "total": 1, "stray": 0}
    images = [cuda13(str(gpu.info.arch), source=SOURCE.format(**plain | each)) for each in ({}, changes)]
    buffer = np.zeros(256 * blocks, np.float32)
    return verify(*images, kernel="k", grid=blocks, block=256, arguments=[buffer], variables=variables, repeats=9)


@pytest.mark.parametrize(
    ("change", "place"),
    [
        ({"factor": 3}, 0),
        ({"total": 2}, "the variable total"),
        ({"stray": 1024}, "the memory after argument 0"),
        ({"stray": -1}, "the memory before argument 0"),
    ],
)
def test_a_difference_is_seen_wherever_it_is(gpu, change, place):
    found = verified(gpu, **change)
    assert (list(found.differences), found.repeatable) == ([place], True)


def test_a_given_variable_is_used_as_it_is(gpu):
    assert verified(gpu, variables={"weights": np.zeros(4, np.float32)}, factor=3).identical
    assert not verified(gpu, variables={"weights": np.ones(4, np.float32)}, factor=3).identical


def test_only_a_small_launch_gets_a_warning(gpu):
    small, full = verified(gpu), verified(gpu, blocks=32 * gpu.info.sms)
    assert (small.identical, full.identical, full.warnings) == (True, True, ())
    assert "too small to load the card" in small.warnings[0]
    assert small.noise > 0
