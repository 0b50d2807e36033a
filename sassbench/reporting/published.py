"""`sassbench.compare_published`: compare a run with published figures for its architecture."""

import csv
import re
import tomllib
from collections.abc import Iterator
from typing import Any, NamedTuple

from sassbench.arch import ARCH_DIR
from sassbench.reporting.runs import Given, named_runs
from sassbench.results import Results, Row
from sassbench.units import GIB


class Published(NamedTuple):
    run: str
    row: Row
    gpu: str
    quantity: str
    value: str  # in the row's unit; a few are ranges
    source: str
    note: str  # how the methods differ


def compare_published(*results: Given) -> list[Published]:
    """Pair each published figure with the row that gives the same quantity on the same architecture, if any."""
    rules = tomllib.loads((ARCH_DIR / "published" / "methods.toml").read_text(encoding="utf-8"))["rule"]
    with (ARCH_DIR / "published" / "figures.csv").open(encoding="utf-8", newline="") as file:
        figures = list(csv.DictReader(file))
    return [
        Published(name, row, figure["gpu"], figure["quantity"], _in_our_unit(figure), figure["source"], rule["note"])
        for name, run in named_runs(results).items()
        for figure in figures
        for rule in rules
        if figure["source"].startswith(rule["source"]) and re.match(rule["quantity"], figure["quantity"])
        for row in _answer(run, rule, figure["arch"].split())
    ]


def _answer(run: Results, rule: dict[str, Any], archs: list[str]) -> Iterator[Row]:
    """Yield the best row that matches the rule: a headline row if there is one, and then the largest value."""
    rows = run.select(rule["probe"], rule["metric"], **rule.get("params", {}))
    if fitting := [row for row in rows if row.value is not None and f"sm_{row.arch}" in archs]:
        yield max(fitting, key=lambda row: (row.headline, row.value))


def _in_our_unit(figure: dict[str, str]) -> str:
    return f"{float(figure['value']) * GIB / 1e9:.0f}" if figure["unit"] == "GiB/s" else figure["value"]
