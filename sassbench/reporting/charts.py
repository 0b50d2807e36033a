"""Draw a probe's views with matplotlib."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import cycle
from textwrap import fill
from typing import IO, Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from sassbench.probes.probe import View
from sassbench.reporting.tables import param_text, series_label, series_names, sort_into_views, views_of, with_values
from sassbench.results import Results, Row, Scalar
from sassbench.units import format_size, format_value

# Okabe and Ito's palette, which colour-blind readers can tell apart; markers repeat the difference.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#56B4E9", "#CC79A7", "#000000", "#999999")
_MARKERS = "os^DvPX*<"
_PANEL_INCHES = (6.6, 4.0)
_MOST_LABELS = 34
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # do not read $...$ in users' text as mathematics
    "font.size": 9,
    "svg.fonttype": "none",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.alpha": 0.3,
}


class Chart(NamedTuple):
    probe: str
    view: View
    series: dict[str, list[Row]]
    marks: list[Row]
    run: str = ""  # named if other runs have charts of their own

    @property
    def rows(self) -> list[Row]:
        return [row for rows in self.series.values() for row in rows]

    @property
    def title(self) -> str:
        predicted = {row.source == "predicted" for row in self.rows}
        caveat = "PREDICTED, not measured" if all(predicted) else "partly PREDICTED" if any(predicted) else ""
        return "; ".join(filter(None, (f"{self.probe}: {self.view.title}", self.run, caveat)))


def charts_of(probe: str, runs: dict[str, Results]) -> Iterator[Chart]:
    """Yield a probe's charts. Runs share a chart, except a matrix, if there is a colour for each of their series."""
    by_view: dict[int, list[Chart]] = defaultdict(list)
    views = views_of(probe)
    for name, run in runs.items():
        for view, rows in sort_into_views(views, with_values(run.select(probe)))[0]:
            if view.plot:
                series: dict[str, list[Row]] = defaultdict(list)
                names = series_names(view, rows)
                for row in rows:
                    series[series_label(view, names, row)].append(row)
                marks = with_values(run.select(probe, view.marks)) if view.marks else []
                by_view[views.index(view)].append(Chart(probe, view, series, marks, name * (len(runs) > 1)))
    for _, charts in sorted(by_view.items()):
        merged = {
            ", ".join(filter(None, (chart.run, label))): rows
            for chart in charts
            for label, rows in chart.series.items()
        }
        if len(charts) > 1 and len(merged) <= len(_COLOURS) and charts[0].view.plot != "matrix":
            yield charts[0]._replace(series=merged, run="")
        else:
            yield from charts


def draw(charts: Sequence[Chart], file: IO[bytes], kind: str, heading: str = "") -> None:
    columns = 1 if len(charts) == 1 else 2 if len(charts) <= 8 else 3
    lines = -(-len(charts) // columns)
    with rc_context(_STYLE):
        figure = Figure(figsize=(_PANEL_INCHES[0] * columns, _PANEL_INCHES[1] * lines))
        # Automatic layout takes longer than drawing, so a single line chart gets fixed margins.
        if (
            len(charts) == 1
            and not heading
            and charts[0].view.plot in ("line", "points")
            and _has_short_names(charts[0])
        ):
            figure.subplots_adjust(0.12, 0.12, 0.76 if any(charts[0].series) else 0.96, 0.89)
        else:
            figure.set_layout_engine("constrained")
        if heading:
            figure.suptitle("\n".join(fill(line, 90 * columns) for line in heading.splitlines()))
        for number, chart in enumerate(charts, 1):
            axes = figure.add_subplot(lines, columns, number)
            axes.set_title(fill(chart.title, 80), loc="left", fontsize=10)
            axes.set_xlabel(chart.view.x.replace("_", " "))
            {"bars": _bars, "matrix": _matrix}.get(chart.view.plot or "", _lines)(axes, chart)
        figure.savefig(file, format=kind, dpi=110)


def _has_short_names(chart: Chart) -> bool:
    return max(map(len, chart.series)) <= 17 and not isinstance(chart.rows[0].params[chart.view.x], str)


def _lines(axes: Axes, chart: Chart) -> None:
    view = chart.view
    if any(isinstance(row.params[view.x], str) for row in chart.rows):
        _bars(axes, chart)
        return
    artists: list[Any] = []
    for rows, colour, marker in zip(chart.series.values(), cycle(_COLOURS), cycle(_MARKERS)):
        xs, ys = zip(*sorted((row.params[view.x], row.value) for row in rows), strict=True)
        dashes = "--" if rows[0].source == "predicted" else "" if view.plot == "points" else "-"
        fill_style = "full" if len(artists) < len(_COLOURS) else "none"
        style: dict[str, Any] = {"color": colour, "marker": marker, "fillstyle": fill_style, "linestyle": dashes}
        artists += axes.plot(xs, ys, markersize=3.5, linewidth=1.2, **style)
    if view.x in view.sizes:
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_locator(LogLocator(base=2, numticks=8))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda size, _: format_size(size)))
        axes.xaxis.set_minor_formatter(NullFormatter())
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    for mark in chart.marks:
        at = mark.value or 0
        name = series_label(view, list(mark.params), mark)
        text = f"{name} {mark.metric.replace('_', ' ')}: {format_value(at, mark.unit)}".strip()
        axes.axvline(at, color="#666666", linestyle=":", linewidth=1)
        nearest = min(chart.rows, key=lambda row: abs(float(row.params[view.x]) - at))
        is_low = (nearest.value or 0) < max(row.value or 0 for row in chart.rows) / (8 if view.log_y else 3)
        place: dict[str, Any] = {"y": 0.98, "va": "top", "ha": "right"} if is_low else {"y": 0.02, "ha": "left"}
        axes.text(at, s=f" {text}", transform=axes.get_xaxis_transform(), rotation=90, fontsize=8, **place)
    _shade_levels(axes, chart)
    _finish(axes, chart, artists)


def _shade_levels(axes: Axes, chart: Chart) -> None:
    """Shade the sizes that one memory level serves alone, if the rows name their levels and the chart has no marks."""
    sizes = defaultdict(list)
    for row in chart.rows:
        if "level" in row.details and "+" not in str(row.details["level"]) and not chart.marks:
            sizes[str(row.details["level"])].append(float(row.params[chart.view.x]))
    for level, own in sizes.items():
        axes.axvspan(min(own), max(own), color="#000000", alpha=0.06, linewidth=0)
        axes.text(min(own), 0.02, f" {level}", transform=axes.get_xaxis_transform(), fontsize=8)


def _bars(axes: Axes, chart: Chart) -> None:
    places = _places(chart)
    width = 0.8 / len(chart.series)
    artists = []
    for number, (rows, colour) in enumerate(zip(chart.series.values(), cycle(_COLOURS))):
        xs = [places[row.params[chart.view.x]] - 0.4 + width * (number + 0.5) for row in rows]
        hatch = "///" if rows[0].source == "predicted" else None
        bars = axes.bar(xs, [row.value or 0 for row in rows], width, color=colour, hatch=hatch, edgecolor="white")
        if len(chart.rows) <= 16:
            labels = [format_value(row.value or 0, row.unit) for row in rows]
            axes.bar_label(bars, labels, fontsize=8, padding=2, rotation=90 * (len(chart.series) > 1))
            axes.margins(y=0.12)
        artists.append(bars)
    _name_places(axes, chart, places)
    _finish(axes, chart, artists)


def _matrix(axes: Axes, chart: Chart) -> None:
    view, places = chart.view, _places(chart)
    cells = np.full((len(chart.series), len(places)), np.nan)
    for line, rows in enumerate(chart.series.values()):
        cells[line, [places[row.params[view.x]] for row in rows]] = [row.value for row in rows]
    image = axes.imshow(cells, cmap="cividis", aspect="auto", interpolation="none")
    axes.figure.colorbar(image, label=_quantity(chart))
    _name_places(axes, chart, places)
    is_named = any(isinstance(chart.rows[0].params.get(name), str) for name in view.series)
    step = -(-len(chart.series) // (2 * _MOST_LABELS if is_named else _MOST_LABELS // 2))
    labels = [label.removeprefix(f"{view.series[0]} ") if view.series else label for label in chart.series]
    axes.set_yticks(range(0, len(labels), step), labels[::step], fontsize=5 if len(labels[::step]) > 20 else 9)
    axes.set_ylabel(", ".join(view.series).replace("_", " "))


def _places(chart: Chart) -> dict[Scalar, int]:
    values = list(dict.fromkeys(row.params[chart.view.x] for row in chart.rows))
    ordered = values if any(isinstance(value, str) for value in values) else sorted(values)
    return {value: place for place, value in enumerate(ordered)}


def _name_places(axes: Axes, chart: Chart, places: dict[Scalar, int]) -> None:
    labels = [param_text(chart.view.x, value, chart.view.sizes)[:30] for value in places]
    # A skipped numeric label can be inferred from its neighbours and a name cannot, so show more names.
    named = any(isinstance(value, str) for value in places)
    step = -(-len(labels) // (2 * _MOST_LABELS if named else _MOST_LABELS // 3))
    shown = labels[::step]
    upright = len(shown) > _MOST_LABELS / 2
    crowded = max(map(len, shown)) * len(shown) > 60
    slant = {"rotation": 90} if upright else {"rotation": 30, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(range(0, len(labels), step), shown, **(slant if crowded else {}))
    axes.tick_params("x", labelsize=5 if len(shown) > 20 else 9)


def _quantity(chart: Chart) -> str:
    return f"{chart.view.metric.replace('_', ' ')} ({chart.rows[0].unit})".removesuffix(" ()")


def _finish(axes: Axes, chart: Chart, artists: Sequence[Any]) -> None:
    axes.set_ylabel(_quantity(chart))
    if chart.view.log_y:
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_minor_formatter(NullFormatter())
    else:
        axes.set_ylim(min(0, *(row.value or 0 for row in chart.rows)), axes.get_ylim()[1] * 1.04)
    axes.grid(axis="y")
    if any(chart.series):
        axes.legend(artists, chart.series, fontsize=8, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
