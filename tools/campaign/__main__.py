"""Try the tuner, the scheduler and `check` on an sm_90 GPU, at full occupancy. It needs nvcc, nvlink and Triton.

Each kernel is tuned, and scheduled anew, and both must give the original's bits. Then one control code at a time is
weakened, and every such mutant that `check` calls clean must give those bits too.
"""

from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import click

from tools.campaign.cases import cases
from tools.campaign.trial import reported


@click.command(help=__doc__)
@click.option("--generated", default=297, show_default=True, help="Kernels from the generator.")
@click.option("--mutants", "most_mutants", default=60, show_default=True, help="For each kernel.")
@click.option("--seed", default=0, help="Chooses the mutants.")
@click.option("--only", multiple=True, help="Just the kernels whose description holds this.")
@click.option("--gpu/--no-gpu", "on_gpu", default=True, help="With no GPU, it only builds and checks.")
def main(generated: int, most_mutants: int, seed: int, only: tuple[str, ...], on_gpu: bool) -> None:
    chosen = [case for case in cases(generated) if not only or any(part in f"{case.name} " for part in only)]
    counts: Counter[str] = Counter()
    trial = partial(reported, most_mutants=most_mutants, seed=seed, on_gpu=on_gpu)
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for case, report in zip(chosen, pool.map(trial, chosen), strict=True):
            counts += report.counts + Counter(failures=len(report.failures))
            for kind, lines in ("FAILED", report.failures), ("note", report.notes):
                for line in lines:
                    print(f"{kind}: {case.name}: {line}", flush=True)
    for name in sorted({*counts, "failures"}):
        print(f"{counts[name]:7,} {name}")
    raise SystemExit(bool(counts["failures"]))


if __name__ == "__main__":
    main()
