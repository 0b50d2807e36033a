"""Compile the statements of seeds.txt, so that the tables also cover what NVIDIA's libraries do not use."""

import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product
from pathlib import Path

from sassbench.arch import Arch

SEEDS = Path(__file__).with_name("seeds.txt")

_ALTERNATIVES = re.compile(r"<([^<>]*)>")
_PLACEHOLDER = re.compile(r"([$=])([phrlts])([0-9]?)\b")
_TYPE = re.compile(r"\.(?:pred|(?:[sub]|b?f|tf)([0-9]+)(x2)?)\b")
_REJECTED = re.compile(r"line ([0-9]+); (?:error|fatal)")
_BITS = {"h": 16, "r": 32, "l": 64}
_KERNELS_AT_ONCE = 40
# Operands that differ between threads give the ordinary instructions, and parameters give those with a uniform source.
# The result is uniform too where it serves as an address.
_LOAD, _PARAMETER = "ld.volatile.global.b{bits} {name}, [own+{offset}];", "ld.param.b{bits} {name}, [values+{offset}];"
_STORE, _ADDRESS = "st.volatile.global.b{bits} [own+{offset}], {name};", "st.volatile.shared.b32 [{name}], thread;"
ORDINARY, UNIFORM = ((_LOAD, _STORE), (_PARAMETER, _STORE)), ((_PARAMETER, _ADDRESS),)
_MODULE = """.version {version}
.target {arch}
.address_size 64
.global .texref texture;
.global .surfref surface;
.extern .func (.param .b32 count) vprintf(.param .b64 format, .param .b64 values);
.func callee(.param .b32 x) {{ .reg .b32 v; .reg .pred q; ld.param.b32 v, [x]; setp.eq.u32 q, v, 0; @q ret;
  {{ .param .b32 y; shr.u32 v, v, 1; st.param.b32 [y], v; call callee, (y); }} membar.gl; ret; }}"""
_ENTRY = """.entry seed{number}(.param .u64 data, .param .align 8 .b8 values[2048]) .maxnreg 168 {{
.reg .b64 own, base; .reg .b32 thread; ld.param.u64 base, [data]; cvta.to.global.u64 base, base;
mov.u32 thread, %tid.x; mad.wide.u32 own, thread, 2048, base;"""

Kernel = list[str]  # one line for each statement


def compile_seeds(arch: Arch, ptxas: Path, seeds: str, surroundings: Sequence[tuple[str, str]]) -> list[bytes]:
    """None at all if this ptxas does not know the architecture."""
    if not knows(ptxas, arch):
        return []
    lines = [line for line in seeds.splitlines() if line and not line.startswith("#")]
    kernels = [
        [_wrapped(each, load, use, n) for n, each in enumerate(expansions(line))]
        for line in lines
        for load, use in surroundings
    ]
    starts = range(0, len(kernels), _KERNELS_AT_ONCE)
    return [cubin for start in starts for cubin in _compiled(ptxas, arch, kernels[start : start + _KERNELS_AT_ONCE])]


@cache
def newest_ptx(ptxas: Path) -> str:
    """Return the version of PTX to write for this ptxas. CUDA 13's new targets need 9.0."""
    banner = subprocess.run([ptxas, "--version"], capture_output=True, text=True, check=True).stdout
    return "8.8" if "release 12." in banner else "9.0"


def knows(ptxas: Path, arch: Arch) -> bool:
    return _run(ptxas, arch, [])[0] is not None


def expansions(line: str) -> Iterator[str]:
    parts = [part.split("|") for part in _ALTERNATIVES.split(line)]
    return ("".join(chosen).replace("&", "|") for chosen in product(*parts))


def _wrapped(statement: str, load: str, use: str, position: int) -> str:
    """With its inputs loaded and its outputs used, so that the compiler cannot remove it."""
    types = [_kind(match) for match in _TYPE.finditer(statement)]
    before: list[str] = []
    after: list[str] = []

    def register(kind: str, is_input: bool) -> str:
        name, offset = f"v{len(before)}", (position * 5 + len(before)) % 256 * 8
        if kind == "p":
            flag = register("r", is_input)
            before.append(f".reg .pred {name}p;" + (f" setp.gt.s32 {name}p, {flag}, 5;" if is_input else ""))
            after[:0] = [] if is_input else [f"selp.b32 {flag}, 3, 9, {name}p;"]
            return f"{name}p"
        bits = _BITS[kind]
        before.append(
            f".reg .b{bits} {name}; " + (load.format(bits=bits, name=name, offset=offset) if is_input else "")
        )
        after.extend([] if is_input else [use.format(bits=bits, name=name, offset=offset)])
        return name

    def operand(match: re.Match[str]) -> str:
        kind = types[-1] if match[2] == "t" else types[-2] if match[2] == "s" else match[2]
        names = [register(kind, match[1] == "$") for _ in range(int(match[3] or 1))]
        return "{" + ", ".join(names) + "}" if match[3] else names[0]

    body = _PLACEHOLDER.sub(operand, statement)
    return " ".join(["{", *before, body, *after, "}"])


def _kind(type_name: re.Match[str]) -> str:
    if not type_name[1]:
        return "p"
    bits = int(type_name[1]) * (2 if type_name[2] else 1)
    return "h" if bits <= 16 else "r" if bits <= 32 else "l"


def _compiled(ptxas: Path, arch: Arch, kernels: list[Kernel]) -> Iterator[bytes]:
    while kernels := [kernel for kernel in kernels if kernel]:
        cubin, rejected = _run(ptxas, arch, kernels)
        if cubin:
            yield cubin
            return
        kept = [[line for line in kernel if line not in rejected] for kernel in kernels]
        if kept == kernels:  # the error names no statement, so halve the search
            parts = [[line] for line in kernels[0]] if len(kernels) == 1 else kernels
            if len(parts) > 1:
                yield from _compiled(ptxas, arch, parts[: len(parts) // 2])
                yield from _compiled(ptxas, arch, parts[len(parts) // 2 :])
            return
        kernels = kept


def _run(ptxas: Path, arch: Arch, kernels: Sequence[Kernel]) -> tuple[bytes | None, set[str]]:
    """The cubin, or else the lines that ptxas complains of."""
    lines = _MODULE.format(arch=arch, version=newest_ptx(ptxas)).splitlines()
    for number, kernel in enumerate(kernels):
        lines += [*_ENTRY.format(number=number).splitlines(), *kernel, "ret; }"]
    with tempfile.TemporaryDirectory() as folder:
        source, cubin = Path(folder, "seeds.ptx"), Path(folder, "seeds.cubin")
        source.write_text("\n".join(lines) + "\n")
        done = subprocess.run(
            [ptxas, f"-arch={arch}", source, "-o", cubin], capture_output=True, text=True, check=False
        )
        if done.returncode == 0:
            return cubin.read_bytes(), set()
    return None, {lines[int(number) - 1] for number in _REJECTED.findall(done.stderr) if int(number) <= len(lines)}
