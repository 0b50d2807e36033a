"""Make a full run the shipped reference, and write its instruction table.

sassbench run all --json h100.json && python -m tools.keep_reference h100.json
"""

import csv
import gzip
import io
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import click

from sassbench.analysis.instruction_table import Entry
from sassbench.analysis.latency import required_distance
from sassbench.arch import Arch
from sassbench.files import write_whole
from sassbench.reporting.report import REFERENCE
from sassbench.results import Results, Row, load_results
from sassbench.sass.syntax import parse_instruction


def table_text(results: Results) -> str:
    forms: dict[tuple[object, object], dict[str, Row]] = defaultdict(dict)
    for row in results.select("instructions"):
        if "form" in row.params:
            forms[row.params["op"], row.params["form"]][row.metric] = row
    levels = {str(row.params["level"]): row.value for row in results.select("memory_latency") if row.headline}
    loads = "a load takes {l1:.0f} cycles from L1, {l2:.0f} from L2 and {dram:.0f} from DRAM".format_map(levels)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(Entry._fields)
    for names, rows in forms.items():
        to_reader = "latency_to_reader" in rows and rows["latency_to_reader"].value is not None
        shown = [rows["latency_to_reader" if to_reader else "latency"], rows["issue_interval"], rows["throughput"]]
        figures = ["" if row.value is None else f"{round(row.value, 1):g}" for row in shown]
        note = "latency into a plain reader" if to_reader else shown[0].reason
        note = note and note.replace("see memory_latency", loads)
        note = "; ".join(filter(None, (note, _compilers_stall(shown[0]))))
        writer.writerow([*names, *figures, shown[2].details.get("pipe"), note])
    return text.getvalue()


def _compilers_stall(latency: Row) -> str:
    """Return a note if ptxas leaves more cycles between the two timed lines than the hardware was seen to need."""
    if latency.value is None or "first" not in latency.details:
        return ""
    first, second = (parse_instruction(str(latency.details[line])) for line in ("first", "second"))
    written = required_distance(first, second, Arch(latency.arch))
    return f"ptxas writes a stall of {written}, and `check` asks for that" if written > latency.value else ""


@click.command(help=__doc__)
@click.argument("file", type=Path)
def main(file: Path) -> None:
    results = load_results(file)
    device = {name: value for name, value in (results.device or {}).items() if name not in ("host", "uuid")}
    write_whole(REFERENCE, gzip.compress(replace(results, device=device).to_json().encode(), mtime=0))
    write_whole(REFERENCE.with_name(f"sm_{device['arch']}_instructions.csv"), table_text(results))


if __name__ == "__main__":
    main()
