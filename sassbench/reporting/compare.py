"""`sassbench.compare`: compare runs with one another, row by row."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import median
from typing import Literal, NamedTuple

from sassbench.errors import InputError
from sassbench.reporting.runs import Given, named_runs
from sassbench.results import Results, Row

TOLERANCE = 0.03
_DURATIONS = ("cycles", "ns", "us", "ms", "s")

Verdict = Literal["faster", "slower", "within noise", "differs", "failed"]


class Difference(NamedTuple):
    run: str
    baseline: Row
    row: Row
    verdict: Verdict

    @property
    def change(self) -> float | None:
        """Return the change as a fraction of the baseline, or None if a value is missing or the baseline is zero."""
        return self.row.value / self.baseline.value - 1 if self.row.value is not None and self.baseline.value else None


class Comparison(NamedTuple):
    baseline: str
    differences: list[Difference]
    unmatched: int  # rows with a figure on one side only

    @property
    def regressions(self) -> list[Difference]:
        return [each for each in self.differences if each.verdict in ("slower", "failed")]

    @property
    def outliers(self) -> dict[str, list[Difference]]:
        """Return the differences that exceed noise, grouped by run, starting with the run that has the most."""
        found = defaultdict(list)
        for each in self.differences:
            if each.verdict != "within noise":
                found[each.run].append(each)
        return dict(sorted(found.items(), key=lambda entry: -len(entry[1])))


def compare(*results: Given, tolerance: float = TOLERANCE, headline: bool = False) -> Comparison:
    """Compare the second of two runs with the first; with more runs, each one's headline rows with their median.

    A change is noise up to `tolerance` (a share) of the baseline, or up to the two spreads together if that is more.
    """
    return compare_runs(named_runs(results), tolerance, headline)


def compare_runs(runs: Mapping[str, Results], tolerance: float = TOLERANCE, headline: bool = False) -> Comparison:
    if not 0 <= tolerance < 1:
        raise InputError("the tolerance must be at least 0 and under 100%")
    if len(runs) < 2:
        raise InputError("there is only one run here: give two or more result files, or one with --published")
    # Sweeps, maps and matrices differ from one healthy card to the next.
    headline |= len(runs) > 2 and any(row.headline for run in runs.values() for row in run.rows)
    rows = {name: [row for row in run.rows if row.headline or not headline] for name, run in runs.items()}
    if len(runs) == 2:
        name = next(iter(rows))
        baseline = {row.key: row for row in rows.pop(name) if row.value is not None}
    else:
        name, baseline = f"the median of {len(runs)} runs", {row.key: row for row in _medians(list(rows.values()))}
    differences, unmatched = [], 0
    for run, own in rows.items():
        paired = [row for row in own if row.key in baseline and (row.value is not None or row.status == "failed")]
        differences += [
            Difference(run, baseline[row.key], row, _verdict(baseline[row.key], row, tolerance)) for row in paired
        ]
        unmatched += len(baseline.keys() | {row.key for row in own if row.value is not None}) - len(paired)
    if not differences:
        raise InputError(f"{' and '.join(runs)} have no figures in common: run the same probes for each")
    return Comparison(name, differences, unmatched)


def _medians(runs: Sequence[Sequence[Row]]) -> list[Row]:
    """Return the median of each row that several runs have. Predictions count only where nothing was measured."""
    alike = defaultdict(list)
    for row in (row for rows in runs for row in rows if row.value is not None):
        alike[row.key].append(row)
    groups = ([row for row in rows if row.source == "measured"] or rows for rows in alike.values() if len(rows) > 1)
    return [
        replace(rows[0], value=median(row.value or 0 for row in rows), spread=median(row.spread or 0 for row in rows))
        for rows in groups
    ]


def _verdict(baseline: Row, row: Row, tolerance: float) -> Verdict:
    if row.value is None or row.status == "failed":
        return "failed"
    before = baseline.value or 0
    noise = max(tolerance * abs(before), (baseline.spread or 0) + (row.spread or 0))
    is_rate = "/" in row.unit or "_per_clock" in row.metric
    if row.unit == baseline.unit and abs(row.value - before) <= noise:
        return "within noise"
    # Sizes and counts have no better or worse, and a prediction is no baseline for a measurement.
    if (row.unit, row.source) != (baseline.unit, baseline.source) or not (is_rate or row.unit in _DURATIONS):
        return "differs"
    return "faster" if (row.value > before) == is_rate else "slower"
