"""Load users' own probes, from a Python file or from an installed package."""

import re
import sys
import traceback
from dataclasses import fields
from functools import cache
from inspect import getdoc
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from sassbench.errors import InputError
from sassbench.files import read_text
from sassbench.units import MIB

if TYPE_CHECKING:
    from sassbench.probes.probe import Probe

ENTRY_POINT_GROUP = "sassbench.probes"


def from_file(file: str) -> dict[str, type["Probe"]]:
    """Run the file, and return each probe that it defines. The class MufuRate is the probe mufu_rate."""
    text = read_text(file, MIB)
    module = ModuleType(f"probe in {Path(file).resolve()}")
    module.__file__ = str(Path(file).resolve())
    sys.modules[module.__name__] = module  # dataclasses look their module up there
    try:
        exec(compile(text, file, "exec", dont_inherit=True), vars(module))
    except Exception as error:  # a user's program can raise anything
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
        raise InputError(f"{file}{f':{lines[-1]}' if lines else ''}: {type(error).__name__}: {error}") from None
    found = {
        re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower(): _checked(value, file)
        for name, value in vars(module).items()
        if _is_probe(value) and value.__module__ == module.__name__ and not name.startswith("_")
    }
    if not found:
        raise InputError(f"{file} defines no probe: it needs a subclass of sassbench.probing.Probe")
    return found


@cache
def installed_names() -> dict[str, str]:
    """Return the name of each installed probe as it is typed, with the name of its entry point."""
    from importlib.metadata import entry_points  # slow to import

    return {name.lower().replace("-", "_"): name for name in sorted(entry_points(group=ENTRY_POINT_GROUP).names)}


def from_package(name: str) -> type["Probe"]:
    from importlib.metadata import entry_points

    entry = entry_points(group=ENTRY_POINT_GROUP)[installed_names()[name]]
    place = f"the installed probe {name} ({entry.value})"
    try:
        probe = entry.load()
    except Exception as error:
        raise InputError(f"{place} cannot be loaded: {type(error).__name__}: {error}") from None
    if not _is_probe(probe):
        raise InputError(f"{place} is not a subclass of sassbench.probing.Probe")
    return _checked(probe, place)


def installed_summary(name: str) -> str:
    """Return an installed probe's summary, or its load error, so that one broken package cannot stop the listing."""
    try:
        return summary_of(from_package(name))
    except InputError as error:
        return str(error)


def summary_of(probe: type["Probe"]) -> str:
    return (getdoc(probe) or "").partition("\n")[0]


def _is_probe(value: object) -> bool:
    from sassbench.probes.probe import Probe

    return isinstance(value, type) and issubclass(value, Probe)


def _checked(probe: type["Probe"], place: str) -> type["Probe"]:
    from sassbench.probes.probe import Probe

    if "__dataclass_fields__" not in vars(probe):
        raise InputError(f"{place}: put @dataclass(frozen=True) above {probe.__name__}")
    if probe.points is Probe.points:
        raise InputError(f"{place}: {probe.__name__} needs a method `points`")
    if plain := [each.name for each in fields(probe) if "kind" not in each.metadata]:
        raise InputError(f"{place}: the field {plain[0]} of {probe.__name__} must be made with axis(...)")
    return probe
