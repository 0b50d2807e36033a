"""Seeded CUDA C kernels that mix the features of features.toml with FP32 arithmetic for the tuner to work on."""

import random
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sassbench.arch import Arch

FEATURES: dict[str, dict[str, Any]] = tomllib.loads(Path(__file__).with_name("features.toml").read_text("utf-8"))
OUTPUT_WORDS_PER_THREAD = 24
SHARED_OUTPUT_WORDS = 4096

_FLOATS = 12
_ARITHMETIC = ("$f = fmaf($f, -$f, $f);",) * 4 + ("$f = $f * $f - $f * $f;", "$f = $f > $f ? $f : 0.5f * $f;")
_KERNEL = """
#define ATTRIBUTES
__device__ inline unsigned bits(float x) {{ return __float_as_uint(x); }}
__device__ inline unsigned finite(unsigned halves) {{ return halves & 0xb3ffb3ff; }}
__device__ inline unsigned address(const void* shared) {{ return __cvta_generic_to_shared(shared); }}
{outer}
extern "C" __global__ void ATTRIBUTES k(const float* in, unsigned* out, int steps, unsigned long long texture) {{
    __shared__ float4 tile[256];
    __shared__ unsigned words[256];
    const int l = threadIdx.x, t = blockIdx.x * 256 + l;
    unsigned* const own = out + {shared_words} + {words} * t;
    unsigned* const mate = own + {words} * ((l + 33) % 256 - l);
    unsigned h = t * 2654435761u + 1;
    float f[{floats}];
#pragma unroll
    for (int n = 0; n < {floats}; n++) f[n] = in[t + 4099 * n];
    double d = f[0];
    {once}
#pragma unroll 1
    for (int i = 0; i < steps; i++) {{
        {code}
#pragma unroll
        for (int n = 0; n < {floats}; n++) h = h * 33 + bits(f[n]), f[n] = fabsf(f[n]) < 1.5f ? f[n] : 0.1f * n - 0.55f;
    }}
#pragma unroll
    for (int n = 0; n < {floats}; n++) own[8 + n] = bits(f[n]);
    own[20] = h, own[21] = bits(d);
}}
"""


def features_of(arch: Arch) -> list[str]:
    return [
        name
        for name, feature in FEATURES.items()
        if feature.get("arch", 0) <= arch.number and feature.get("only", str(arch)) == str(arch)
    ]


def random_features(seed: int, arch: Arch) -> list[str]:
    """Return two to four features. The first goes round the list, so that a run of seeds covers them all."""
    names = features_of(arch)
    others = random.Random(seed).sample(names, 1 + seed % 3)
    return list(dict.fromkeys([names[seed % len(names)], *others]))


def cuda_source(seed: int, features: Sequence[str]) -> str:
    """Return a kernel `k` for blocks of 256 threads."""
    rng = random.Random(seed)

    def filled(text: str) -> str:
        return re.sub(
            r"\$[fn]", lambda m: f"f[{rng.randrange(_FLOATS)}]" if m[0] == "$f" else str(rng.randint(1, 31)), text
        )

    code = []
    for name in features:
        code += [*rng.choices(_ARITHMETIC, k=rng.randint(4, 30)), FEATURES[name]["code"]]
    code += rng.choices(_ARITHMETIC, k=rng.randint(4, 30))
    outer, once = ("\n".join(FEATURES[name].get(part, "") for name in features) for part in ("outer", "once"))
    sizes = {"floats": _FLOATS, "words": OUTPUT_WORDS_PER_THREAD, "shared_words": SHARED_OUTPUT_WORDS}
    return _KERNEL.format(outer=outer, once=once, code=filled("\n".join(code)), **sizes)
