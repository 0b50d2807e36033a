"""The assembler's speed beside turingas, how it scales, and whether real cubins survive a round trip.

python -m tools.bench_assembler speed
python -m tools.bench_assembler scaling
python -m tools.bench_assembler turingas-sources FOLDER
python -m tools.bench_assembler round-trips FOLDER     every .cubin under it, such as those from NVIDIA's wheels
"""

import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import click

from sassbench.assembly.assemble import assemble
from sassbench.cubin.image import open_cubin
from sassbench.cubin.read import read_kernels
from sassbench.cubin.replace import replace_kernels
from sassbench.errors import AsmError
from sassbench.sass.kernel import START, Kernel
from sassbench.sass.listing import format_kernels
from sassbench.sass.syntax import parse_instruction
from sassbench.toolchain.turingas import INSTALL_COMMAND, is_installed

app = click.Group(help=__doc__)

# Lines that both assemblers encode alike: {d} is written, {r} read, {i} an immediate, {o} an offset, {p} a predicate.
_ALU = (
    "FFMA {d}, {r}, {r}, {r}",
    "FFMA {d}, {r}, c[0x0][{o}], {r}",
    "FADD {d}, {r}, {r}",
    "IADD3 {d}, {r}, {i}, {r}",
    "IADD3 {d}, {r}, -{r}, RZ",
    "IMAD {d}, {r}, {r}, {r}",
    "LOP3.LUT {d}, {r}, {r}, {r}, 0x96, !PT",
    "SHF.L.U32 {d}, {r}, 0x3, RZ",
    "MOV {d}, {i}",
    "SEL {d}, {r}, {r}, P{p}",
    "PRMT {d}, {r}, 0x3210, {r}",
    "HFMA2 {d}, {r}, {r}, {r}",
    "ISETP.GE.AND P{w}, PT, {r}, {r}, PT",
)
_MEMORY = ("LDS {d}, [{r}+{o}]", "STS [{r}+{o}], {r}", "LDG.E.SYS {d}, [{a}+{o}]", "STG.E.SYS [{a}+{o}], {r}")
_BLOCK = 200  # instructions between labels


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mib: float


def varied_lines(count: int, seed: int = 1) -> Iterator[str]:
    """Random instructions, registers, guards and stalls, with branches, and with no hazard to warn of."""
    rng = random.Random(seed)
    fills = {
        "r": lambda: f"R{rng.randrange(128)}",
        "a": lambda: f"R{2 * rng.randrange(64)}",
        "i": lambda: hex(rng.getrandbits(rng.choice((4, 8, 16, 31)))),
        "o": lambda: hex(4 * rng.randrange(1, 1024)),
        "p": lambda: str(rng.randrange(3)),
        "w": lambda: str(rng.randrange(3, 7)),
    }
    for index in range(count - 1):
        if index % _BLOCK == 0:
            yield f"L{index // _BLOCK}:"
        if index % _BLOCK == _BLOCK - 1:
            yield f"63:-:-:-:5  @P0 BRA L{index // _BLOCK};"
            continue
        form = rng.choice(_ALU + _MEMORY).replace("{d}", f"R{128 + index % 100}")
        text = re.sub(r"\{(\w)\}", lambda match: fills[match[1]](), form)
        guard = f"@{rng.choice(('', '!'))}P{rng.randrange(3)} " if rng.random() < 0.1 else ""
        wait = "63" if index % 50 == 0 else "--"
        write = str(rng.randrange(6)) if form.startswith("LD") else "-"
        yield f"{wait}:-:{write}:{rng.choice('-Y')}:{rng.randrange(2, 8)}  {guard}{text};"
    yield "63:-:-:-:5  EXIT;"


def _cost(command: Sequence[str | Path]) -> Cost:
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-W", "ignore", "-m", *command], stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    if status:
        raise SystemExit(f"this failed: {command}")
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def _write_sources(folder: Path, count: int) -> tuple[Path, Path]:
    body = "\n".join(varied_lines(count)) + "\n"
    (folder / "native.sass").write_text(".param data, 8\n" + body)
    (folder / "turingas.sass").write_text("<params>\ndata, 8\n</params>\n" + body)
    return folder / "native.sass", folder / "turingas.sass"


def _code(path: Path) -> bytes:
    return open_cubin(path.read_bytes()).code["kern"].section.data


@app.command()
@click.option("--count", default=50_000)
@click.option("--repeats", default=5)
def speed(count: int, repeats: int) -> None:
    """Whole processes, taking turns, best of `repeats`. Ours also checks every field's range and looks for hazards."""
    if not is_installed():
        raise SystemExit(f"this needs turingas: {INSTALL_COMMAND}")
    with tempfile.TemporaryDirectory() as name:
        native, foreign = _write_sources(Path(name), count)
        outputs = [Path(name, f"{number}.cubin") for number in range(3)]
        commands: dict[str, list[str | Path]] = {
            "turingas": ["turingas.main", "-i", foreign, "-arch", "75"],
            "sassbench asm": ["sassbench", "asm", native, "--arch", "75"],
            "sassbench asm --dialect turingas": ["sassbench", "asm", foreign, "--dialect", "turingas"],
        }
        rounds = [
            [_cost([*c, "-o", o]) for c, o in zip(commands.values(), outputs, strict=True)] for _ in range(repeats)
        ]
        best = [Cost(*map(min, zip(*costs, strict=True))) for costs in zip(*rounds, strict=True)]
        for label, cost, output in zip(commands, best, outputs, strict=True):
            print(
                f"{label:33} {cost.seconds:6.2f} s ({best[0].seconds / cost.seconds:4.1f}x)"
                f"  CPU {cost.cpu_seconds:6.2f} s ({best[0].cpu_seconds / cost.cpu_seconds:4.1f}x)"
                f"  {cost.peak_mib:4.0f} MiB  same bytes: {_code(output) == _code(outputs[0])}"
            )


@app.command()
def scaling() -> None:
    """Time and peak memory of `asm` and `disasm`, whole process, against the number of instructions."""
    for count in (50_000, 125_000, 250_000, 500_000):
        with tempfile.TemporaryDirectory() as name:
            native, _ = _write_sources(Path(name), count)
            cubin = native.with_suffix(".cubin")
            costs = {
                "asm": _cost(["sassbench", "asm", native, "--arch", "75", "-o", cubin]),
                "disasm": _cost(["sassbench", "disasm", cubin, "-o", native]),
            }
        parts = (
            f"{name} CPU {cpu:5.2f} s, {cpu / count * 1e6:4.1f} us each, {peak:4.0f} MiB"
            for name, (_, cpu, peak) in costs.items()
        )
        print(f"{count:7,}  " + "   ".join(parts))


@app.command()
@click.argument("folder", type=Path)
def turingas_sources(folder: Path) -> None:
    """Every .sass under a folder that you trust, since its Python runs, against turingas's bytes."""
    with tempfile.TemporaryDirectory() as name:
        theirs, ours = Path(name, "theirs.cubin"), Path(name, "ours.cubin")
        for path in sorted(folder.rglob("*.sass")):
            _cost(["turingas.main", "-i", path, "-arch", "75", "-o", theirs])
            for arch in (90, 80, 75):
                ours.write_bytes(assemble(path, arch=arch, dialect="turingas", allow_python=True))
            same = _code(ours) == _code(theirs)
            print(
                f"{path.name:32} {len(_code(ours)) // 16:6,} words, same on sm_75: {same}; builds for sm_80 and sm_90"
            )


def _shifted(kernel: Kernel) -> Kernel:
    """With a NOP before the first instruction, so that everything has to move."""
    return replace(
        kernel,
        instructions=(parse_instruction("--:-:-:-:1 NOP"), *kernel.instructions),
        labels={name: index + (name != START) for name, index in kernel.labels.items()},
        anchors={index + 1: offset for index, offset in kernel.anchors.items()},
        indirect_targets={i + 1: tuple(t + 1 for t in targets) for i, targets in kernel.indirect_targets.items()},
    )


@app.command()
@click.argument("folder", type=Path)
@click.option("--edits/--no-edits", default=True)
def round_trips(folder: Path, edits: bool) -> None:
    """`disasm` then `asm --into` on every cubin; and, unless --no-edits, how many kernels can be made longer."""
    tallies: dict[str, Counter[str]] = defaultdict(Counter)
    for path in sorted(folder.rglob("*.cubin")):
        image = path.read_bytes()
        kernels = read_kernels(image, str(path))
        if not kernels:
            continue
        tally = tallies[str(kernels[0].arch)]
        identical = assemble(format_kernels(kernels), into=image) == image
        tally.update(files=1, identical=identical, kernels=len(kernels))
        tally.update(instructions=sum(len(kernel.instructions) for kernel in kernels))
        tally.update(raw=sum(each.is_raw for kernel in kernels for each in kernel.instructions))
        if not identical:
            print(f"differs: {path}")
        try:
            replace_kernels(image, [_shifted(kernel) for kernel in kernels if edits])
        except AsmError as error:
            tally.update(refused=len(error.problems))
            print(f"{path}: {error.problems[0].message[-120:]}")
    for arch, tally in tallies.items():
        print(
            f"{arch:7} {tally['identical']} of {tally['files']} files identical; {tally['instructions']:,} "
            f"instructions, {tally['raw']:,} raw; {tally['kernels']:,} kernels"
            + (f", {tally['refused']} cannot move" if edits else "")
        )


if __name__ == "__main__":
    app()
