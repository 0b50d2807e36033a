"""Record what the timing model is held to, on an sm_90 GPU with nvcc, or print its errors against a recording.

python -m tools.model record tests/analysis/recorded
python -m tools.model errors tests/analysis/recorded

The model's rules were fitted to other seeds, and to the loops whose names start with fit_.
"""

import json
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import click

from sassbench.analysis.flow import flow_graph, loops
from sassbench.analysis.timing import predict_loop
from sassbench.arch import Arch
from sassbench.assembly.snippet import read_snippet
from sassbench.cubin.read import read_kernels
from sassbench.device.gpu import Gpu
from sassbench.sass.syntax import format_instruction, parse_instruction
from tools.model.record import LOOPS, time_loops, time_snippets
from tools.model.streams import KINDS, stream

app = click.Group(help=__doc__)

_ARCH = Arch(90)
_STREAMS = [(length, seed) for length in (4, 12, 48) for seed in range(900_000 + length * 100, 900_020 + length * 100)]


def _text(kind: str, length: int, seed: int) -> str:
    return "\n".join(stream(KINDS[kind], length, seed))


@app.command()
@click.argument("folder", type=Path)
def record(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(["nvcc", "-O3", "-arch=sm_90", "-cubin", LOOPS, "-o", f"{scratch}/loops.cubin"], check=True)
        cubin = Path(scratch, "loops.cubin").read_bytes()
    keys = [(kind, *shape) for kind in KINDS for shape in _STREAMS]
    with Gpu() as gpu:
        cycles = time_snippets(gpu, [_text(*key) for key in keys])
        streams = [[*key, round(each, 3)] for key, each in zip(keys, cycles, strict=True)]
        timed = time_loops(gpu, cubin)
    compiled = []
    for kernel in read_kernels(cubin):
        flow = flow_graph(kernel)
        start, end, *_ = flow.blocks[loops(flow)[-1].header]
        lines = [format_instruction(each) for each in kernel.instructions[start:end]]
        compiled.append([kernel.name, round(timed[kernel.name], 2), lines])
    folder.mkdir(exist_ok=True)
    for name, entries in (("streams", streams), ("loops", compiled)):
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(entry) + "\n" for entry in entries))


def relative_errors(folder: Path) -> dict[str, list[float]]:
    found = defaultdict(list)
    for kind, length, seed, cycles in map(json.loads, (folder / "streams.jsonl").read_text().splitlines()):
        body = read_snippet(_text(kind, length, seed), _ARCH).body.instructions
        found[kind].append(abs(predict_loop(body, _ARCH).cycles / cycles - 1))
    for name, cycles, lines in map(json.loads, (folder / "loops.jsonl").read_text().splitlines()):
        predicted = predict_loop(list(map(parse_instruction, lines)), _ARCH, taken=[len(lines) - 1]).cycles
        found["fitted loops" if name.startswith("fit_") else "loops"].append(abs(predicted / cycles - 1))
    return found


@app.command()
@click.argument("folder", type=Path)
def errors(folder: Path) -> None:
    for kind, shares in relative_errors(folder).items():
        print(f"{kind:22} {len(shares):3} cases: mean {fmean(shares):.2%}, worst {max(shares):.1%}")


if __name__ == "__main__":
    app()
