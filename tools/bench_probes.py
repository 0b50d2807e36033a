"""Whole-process time and peak memory of the commands that have a speed target. All but the last four need a GPU.

python -m tools.bench_probes [--json FOLDER]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click

from tools.model.streams import KINDS, stream

FIRST = "reg_bankconflict shared_bankconflict memory_latency"
MEMORY = "cache_linesize cache_geometry tlb tlb_sharing memory_bandwidth global_memory_bandwidth cache_bandwidth"
COMMANDS = {
    "reg_bankconflict": "run reg_bankconflict --device 0",
    "first_three": f"run {FIRST} --device 0",
    "memory": f"run {FIRST} {MEMORY} shared_bandwidth constant_bandwidth gups --device 0",
    "instructions": "run instructions --device 0",
    "all": "run all --device 0",
    "measure": "measure -e NOP",
    "analyze": "analyze long.sass",
    "report": "report -o report.html",
    "list": "list",
    "help": "--help",
}


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(COMMANDS)))
@click.option("--json", type=Path, help="Keep each run's results in this folder.")
def main(names: tuple[str, ...], json: Path | None) -> None:
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "long.sass").write_text("\n".join(stream(KINDS["mixed_controls"], 10_000, 0)))
        for name in names or COMMANDS:
            arguments = COMMANDS[name].split()
            arguments += ["--json", str(json.resolve() / f"{name}.json")] if json and arguments[0] == "run" else []
            start = time.perf_counter()
            command = [sys.executable, "-m", "sassbench", *arguments]
            process = subprocess.Popen(command, cwd=scratch, env=environment, stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            outcome = f"exit code {code}" if (code := os.waitstatus_to_exitcode(status)) else ""
            print(
                f"{name:17} {time.perf_counter() - start:7.2f} s {usage.ru_maxrss / 1024:6.0f} MiB {outcome}",
                flush=True,
            )


if __name__ == "__main__":
    main()
