"""The time and memory of `sassbench disasm` beside NVIDIA's tools, each run as its own process.

python -m tools.bench_binaries whole FILE.cubin                     beside nvdisasm
python -m tools.bench_binaries library LIBRARY --arch sm_90         beside cuobjdump
"""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import click

from sassbench.toolchain.nvdisasm import find_nvdisasm

app = click.Group(help=__doc__)
repeats = click.option("--repeats", default=3, help="Runs of each command; the quickest counts.")

_DISASM = (sys.executable, "-m", "sassbench", "disasm")


def _run(command: Sequence[str | Path]) -> tuple[float, float, float, int]:
    """Return the seconds, the CPU seconds, the peak memory in MiB and the lines printed."""
    nvdisasm = find_nvdisasm()  # cuobjdump runs it
    environment = os.environ | ({"NVDISASM_PATH": str(nvdisasm.parent)} if nvdisasm else {})
    start, lines = time.perf_counter(), 0
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment) as process:
        while process.stdout and (chunk := process.stdout.read(1 << 16)):
            lines += chunk.count(b"\n")
        _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        raise SystemExit(f"this failed: {' '.join(map(str, command))}")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, lines


def _compare(commands: dict[str, Sequence[str | Path]], repeats: int) -> None:
    print(f"{'':28} {'seconds':>8} {'CPU':>8} {'MiB':>6} {'lines':>10}")
    for title, command in commands.items():
        seconds, cpu_seconds, peak, lines = min(_run(command) for _ in range(repeats))
        print(f"{title:28} {seconds:8.2f} {cpu_seconds:8.2f} {peak:6.0f} {lines:10,}", flush=True)


@app.command()
@click.argument("cubin", type=Path)
@repeats
def whole(cubin: Path, repeats: int) -> None:
    """Disassemble all of a cubin."""
    nvdisasm = find_nvdisasm() or "nvdisasm"
    commands: dict[str, Sequence[str | Path]] = {
        "sassbench disasm": [*_DISASM, cubin],
        "nvdisasm -c": [nvdisasm, "-c", cubin],
        "nvdisasm -c --no-dataflow": [nvdisasm, "-c", "--no-dataflow", cubin],
    }
    _compare(commands, repeats)


@app.command()
@click.argument("file", type=Path)
@click.option("--arch", default="sm_90")
@click.option("--cuobjdump", default="cuobjdump", help="The program.")
@repeats
def library(file: Path, arch: str, cuobjdump: str, repeats: int) -> None:
    """List the kernels of a library, and print the one in the middle of that list."""
    if not shutil.which(cuobjdump):
        raise SystemExit("there is no cuobjdump here: name one with --cuobjdump")
    ours, theirs = [*_DISASM, str(file), "--arch", arch], [cuobjdump, str(file), "-arch", arch]
    listed = subprocess.run([*ours, "--list"], capture_output=True, text=True, check=True).stdout.splitlines()[1:]
    kernel = listed[len(listed) // 2].split()[-1]
    print(f"{file.stat().st_size / 1e6:,.0f} MB, {len(listed):,} kernels for {arch}; printing {kernel[:60]}")
    commands: dict[str, Sequence[str | Path]] = {
        "sassbench disasm --kernel": [*ours, "--kernel", kernel],
        "cuobjdump -sass -fun": [*theirs, "-sass", "-fun", kernel],
        "sassbench disasm --list": [*ours, "--list"],
        "cuobjdump -res-usage": [*theirs, "-res-usage"],
    }
    _compare(commands, repeats)


if __name__ == "__main__":
    app()
