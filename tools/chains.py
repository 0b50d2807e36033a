"""Small PTX kernels in which each kind of instruction feeds each other, so that ptxas shows its shortest distances.

python -m tools.chains PTXAS ARCH...     what `check` reports on them, which should be nothing
"""

import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

import click

from sassbench.analysis.hazards import find_hazards
from sassbench.arch import Arch, as_arch
from sassbench.cubin.read import read_kernels
from tools.derive.ptx import newest_ptx

# IN is the operand under study and OUT the result; b and c are other values.
_HALVES = "mov.b32 {l, h}, IN; mov.b32 {m, n}, b;"
_STEPS = (
    *(f"{op} OUT, IN, b;" for op in ("add.s32", "shl.b32", "mul.hi.u32", "min.s32", "min.f32", "cvt.rn.f16x2.f32")),
    *(f"{op} OUT, IN, b;" for op in ("add.f16x2", "mul.f16x2", "min.f16x2", "set.lt.u32.f16x2")),
    *(f"{op} OUT, IN, b, c;" for op in ("mad.lo.s32", "fma.rn.f32", "dp4a.s32.s32", "prmt.b32")),
    *(f"{op} OUT, b, c, IN;" for op in ("mad.lo.s32", "fma.rn.f16x2", "fma.rn.bf16x2")),
    *(f"{op} OUT, IN;" for op in ("cvt.rn.f32.s32", "popc.b32")),
    "shfl.sync.idx.b32 OUT, IN, b, 31, -1;",
    "redux.sync.add.s32 OUT, IN, -1;",
    "ld.volatile.shared.b32 OUT, [IN];",
    "ld.const.b32 OUT, [IN];",
    f"{_HALVES} add.f16 l, l, m; mov.b32 OUT, {{l, l}};",
    f"{_HALVES} cvt.f32.f16 OUT, l;",
    "mov.b64 v, {b, c}; mad.wide.u32 w, IN, b, v; mov.b64 {_, OUT}, w;",
    "mov.b64 v, {b, IN}; mad.wide.u32 w, c, b, v; mov.b64 {OUT, _}, w;",
    "mov.b64 v, {IN, IN}; add.f64 w, v, v; mov.b64 {_, OUT}, w;",
    "mov.b64 v, {IN, IN}; mov.b64 w, {b, c}; add.s64 w, v, w; mov.b64 {_, OUT}, w;",
)
# A is a factor, C an accumulator, and D and E are the first and the last result.
_PRODUCTS = (
    "m8n8k16.row.col.s32.s8.s8.s32 {D, E}, {A}, {b}, {C, c};",
    "m16n8k16.row.col.s32.s8.s8.s32 {D, f, i, E}, {A, b}, {b}, {C, c, c, c};",
    "m16n8k32.row.col.s32.s8.s8.s32 {D, f, i, E}, {A, b, b, b}, {b, c}, {C, c, c, c};",
    "m16n8k8.row.col.f16.f16.f16.f16 {D, E}, {A, b}, {b}, {C, c};",
    "m16n8k8.row.col.f32.f16.f16.f32 {D, f, i, E}, {A, b}, {b}, {C, c, c, c};",
    "m16n8k16.row.col.f32.f16.f16.f32 {D, f, i, E}, {A, b, b, b}, {b, c}, {C, c, c, c};",
    "m16n8k8.row.col.f32.tf32.tf32.f32 {D, f, i, E}, {A, b, b, b}, {b, c}, {C, c, c, c};",
)
_MATRIX_STEPS = tuple(
    "mma.sync.aligned." + text.translate(str.maketrans(dict(zip("ACDE", names.split(), strict=True))))
    for text in _PRODUCTS
    for names in ("IN c OUT e", "b IN e OUT")
)
# These add to their own results, as the products of a GEMM do.
_ACCUMULATIONS = tuple(
    "mma.sync.aligned." + re.sub(r"(\{D.*?\})(.*)\{C.*", r"\1\2\1;", text).translate(str.maketrans("ADE", "ayx"))
    for text in _PRODUCTS
)
_SINKS = (
    "mov.b64 v, {IN, b}; ld.global.b32 OUT, [v];",
    "mov.b64 v, {b, IN}; ld.global.b32 OUT, [v];",
    "mov.b64 v, {b, c}; mad.wide.u32 w, IN, b, v; ld.global.b32 OUT, [w];",
    "atom.global.add.u32 OUT, [g], IN;",
    "atom.global.cas.b32 OUT, [g], b, IN;",
    "atom.shared.cas.b32 OUT, [t], b, IN;",
    "mbarrier.init.shared.b64 [b], IN;",
    "mbarrier.init.shared.b64 [IN], 1;",
    "mbarrier.arrive.expect_tx.shared.b64 _, [b], IN;",
    "mbarrier.arrive.shared.b64 _, [IN];",
    "cp.async.bulk.global.shared::cta.bulk_group [g], [b], IN;",
    "cp.async.ca.shared.global [IN], [g], 4;",
    "mov.b64 v, {b, c}; tex.1d.v4.u32.s32 {OUT, e, f, i}, [v, {IN}];",
    "mov.b64 v, {IN, c}; tex.1d.v4.u32.s32 {OUT, e, f, i}, [v, {t}];",
    "mov.b64 v, {b, c}; sust.b.1d.b32.trap [v, {IN}], {t};",
    "bar.sync IN, 64;",
    "nanosleep.u32 IN;",
)
_COMPARISONS = (
    "setp.lt{0}.s32 {1}, IN, b{2};",
    "setp.lt{0}.f32 {1}, IN, b{2};",
    "mov.b32 {{l, h}}, IN; mov.b32 {{m, n}}, b; setp.lt{0}.f16 {1}, l, m{2};",
    "mov.b64 v, {{IN, b}}; mov.b64 w, {{b, c}}; setp.lt{0}.f64 {1}, v, w{2};",
)
_SOURCES = (
    "ld.global.v4.b32 {a, b, c, y}, [g];",
    "mov.u32 a, %ctaid.x; ld.param.v2.b32 {b, c}, [values]; mov.u32 y, c;",  # for the uniform datapath
)
_USES = ("st.global.b32 [g], y;", "st.volatile.shared.b32 [y], t;")
_HEADER = ".version {}\n.target {}\n.address_size 64\n.const .b32 table[64];\n"
_ENTRY = (
    ".entry k{}(.param .u64 data, .param .align 8 .b32 values[2]) {{ .reg .b16 l, h, m, n;"
    " .reg .b32 a, b, c, e, f, i, x, y, t; .reg .b64 g, v, w; .reg .pred p, q;"
    " ld.param.u64 g, [data]; mov.u32 t, %tid.x; mad.wide.u32 g, t, 16, g; {} ret; }}\n"
)


def _from_to(step: str, source: str, result: str) -> str:
    return step.replace("IN", source).replace("OUT", result)


def _pairs() -> Iterator[str]:
    tests = [_from_to(each.format("", "p", ""), "a", "") for each in _COMPARISONS]
    tests.append("setp.lt.s32 q, a, b; vote.sync.any.pred p, q, -1;")
    combined = [_from_to(each.format(".or", "q", ", p"), "c", "") for each in _COMPARISONS]
    for first, second in product(_STEPS, repeat=2):
        yield _from_to(first, "a", "x") + _from_to(second, "x", "y")
        if second.count(";") == 1:
            yield f"{_from_to(first, 'a', 'y')} setp.lt.s32 p, c, 9; @p {_from_to(second, 'c', 'y')}"
    for first, second in (*product(_MATRIX_STEPS, _STEPS + _MATRIX_STEPS), *product(_STEPS, _MATRIX_STEPS[:4])):
        yield _from_to(first, "a", "x") + _from_to(second, "x", "y")
    for first, second in product(_ACCUMULATIONS, repeat=2):
        yield f"ld.global.v4.b32 {{y, f, i, x}}, [g+16]; {first} {second}"
    for step, sink in product(_STEPS, _SINKS):
        yield _from_to(step, "a", "x") + _from_to(sink, "x", "y")
    for step, comparison in product(_STEPS, _COMPARISONS):
        yield f"{_from_to(step, 'a', 'x')} {_from_to(comparison.format('', 'p', ''), 'x', '')} selp.b32 y, a, c, p;"
    for test, reader in product(tests, (*combined, "vote.sync.all.pred q, p, -1;", "mov.pred q, p;")):
        yield f"{test} {reader} selp.b32 y, a, b, q;"
    for test, step in product(tests, _STEPS):
        if step.count(";") == 1:
            yield f"{test} @p {_from_to(step, 'c', 'y')}"


def chain_bodies() -> list[str]:
    return [f"{source} {pair} {use}" for pair in _pairs() for source, use in zip(_SOURCES, _USES, strict=True)]


def compiled(bodies: Sequence[str], ptxas: Path, arch: Arch) -> bytes:
    """Without the kernels that this architecture cannot have."""
    header = _HEADER.format(newest_ptx(ptxas), arch)
    with tempfile.TemporaryDirectory() as folder:
        source, cubin = Path(folder, "chains.ptx"), Path(folder, "chains.cubin")
        source.write_text(header + "".join(_ENTRY.format(*numbered) for numbered in enumerate(bodies)))
        done = subprocess.run([ptxas, f"-arch={arch}", source, "-o", cubin], capture_output=True, text=True)
        if done.returncode == 0:
            return cubin.read_bytes()
    rejected = {int(line) - header.count("\n") - 1 for line in re.findall(r"line ([0-9]+); error", done.stderr)}
    if not rejected:
        raise SystemExit(done.stderr)
    return compiled([body for number, body in enumerate(bodies) if number not in rejected], ptxas, arch)


@click.command(help=__doc__)
@click.argument("ptxas", type=Path)
@click.argument("archs", nargs=-1)
def main(ptxas: Path, archs: tuple[str, ...]) -> None:
    found = 0
    for arch in map(as_arch, archs):
        kernels = read_kernels(compiled(chain_bodies(), ptxas, arch))
        hazards = [hazard for kernel in kernels for hazard in find_hazards(kernel)]
        print(f"{arch}: {len(kernels):,} kernels, {len(hazards)} hazards", *hazards[:20], sep="\n  ", flush=True)
        found += len(hazards)
    raise SystemExit(1 if found else 0)


if __name__ == "__main__":
    main()
