"""Everyday Triton kernels."""

import triton
import triton.language as tl


@triton.jit
def matmul(A, B, C, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    pid = tl.program_id(0)
    group = 8 * (N // BN)
    m = (pid // group * 8 + pid % 8) * BM + tl.arange(0, BM)
    n = pid % group // 8 * BN + tl.arange(0, BN)
    k = tl.arange(0, BK)
    a = A + m[:, None] * K + k[None, :]
    b = B + k[:, None] * N + n[None, :]
    acc = tl.zeros((BM, BN), tl.float32)
    for _ in range(0, K, BK):
        acc = tl.dot(tl.load(a), tl.load(b), acc, input_precision="ieee")
        a += BK
        b += BK * N
    tl.store(C + m[:, None] * N + n[None, :], acc.to(C.dtype.element_ty))


@triton.jit
def softmax(X, Y, N, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    at = tl.program_id(0) * N + i
    x = tl.load(X + at, i < N, -float("inf")).to(tl.float32)
    e = tl.exp(x - tl.max(x, 0))
    tl.store(Y + at, e / tl.sum(e, 0), i < N)


@triton.jit
def layernorm(X, Y, W, B, N, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    at = tl.program_id(0) * N + i
    x = tl.load(X + at, i < N, 0.0).to(tl.float32)
    d = tl.where(i < N, x - tl.sum(x, 0) / N, 0.0)
    r = tl.rsqrt(tl.sum(d * d, 0) / N + 1e-5)
    tl.store(Y + at, d * r * tl.load(W + i, i < N) + tl.load(B + i, i < N), i < N)


@triton.jit
def attention(Q, K, V, Out, S, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    base = tl.program_id(1) * S * D
    m, n, d = tl.program_id(0) * BM + tl.arange(0, BM), tl.arange(0, BN), tl.arange(0, D)
    q = tl.load(Q + base + m[:, None] * D + d[None, :])
    top, total, acc = (
        tl.full((BM,), -float("inf"), tl.float32),
        tl.zeros((BM,), tl.float32),
        tl.zeros((BM, D), tl.float32),
    )
    scale: tl.constexpr = 1.44269504 / D**0.5
    for j in range(0, S, BN):
        s = tl.dot(q, tl.load(K + base + (j + n)[None, :] * D + d[:, None]))
        new = tl.maximum(top, tl.max(s, 1) * scale)
        p, alpha = tl.exp2(s * scale - new[:, None]), tl.exp2(top - new)
        total, top = total * alpha + tl.sum(p, 1), new
        acc = tl.dot(p.to(tl.float16), tl.load(V + base + (j + n)[:, None] * D + d[None, :]), acc * alpha[:, None])
    tl.store(Out + base + m[:, None] * D + d[None, :], acc / total[:, None])


@triton.jit
def matmul_tma(A, B, C, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    a = tl.make_tensor_descriptor(A, [M, K], [K, 1], [BM, BK])
    b = tl.make_tensor_descriptor(B, [K, N], [N, 1], [BK, BN])
    c = tl.make_tensor_descriptor(C, [M, N], [N, 1], [BM, BN])
    m, n = tl.program_id(0) // (N // BN) * BM, tl.program_id(0) % (N // BN) * BN
    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, BK):
        acc = tl.dot(a.load([m, k]), b.load([k, n]), acc)
    c.store([m, n], acc.to(tl.float16))
