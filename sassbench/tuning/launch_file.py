"""Read the TOML description of a launch that `sassbench verify` takes. docs/tuning.md has its format."""

import tomllib
from typing import Any

import numpy as np

from sassbench.errors import InputError
from sassbench.files import StrPath, read_text
from sassbench.tuning.trial import Value
from sassbench.units import GIB, MIB, format_size

_TYPES = ("float16", "float32", "float64", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)))
_MOST_BUFFER_BYTES = 4 * GIB  # for all buffers together
_REQUIRED = {"kernel", "grid", "block", "arguments"}


def read_launch(path: StrPath, seed: int = 0) -> dict[str, Any]:
    """Return a launch file as keyword arguments for `verify`, with buffers filled. Raise InputError if it is bad."""
    try:
        return launch_from(tomllib.loads(read_text(path, MIB)), seed)
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"{path} is not a launch description: {error}") from None


def launch_from(description: dict[str, Any], seed: int = 0) -> dict[str, Any]:
    _require_keys(description, _REQUIRED, {"shared_bytes", "variables"}, "it")
    shared, arguments = description.get("shared_bytes", 0), description["arguments"]
    if not isinstance(description["kernel"], str) or not isinstance(shared, int) or shared < 0:
        raise ValueError("kernel takes a name, and shared_bytes a whole number")
    sizes = [_checked_size(argument, f"argument {position}") for position, argument in enumerate(arguments)]
    if not isinstance(variables := description.get("variables", {}), dict):
        raise TypeError('variables must be a table, such as { scale = { type = "float32", value = 2 } }')
    sizes += [_checked_size(value, f"the variable {name}") for name, value in variables.items()]
    if sum(sizes) > _MOST_BUFFER_BYTES:
        raise ValueError(f"its buffers may hold {format_size(_MOST_BUFFER_BYTES)} at most")
    random = np.random.default_rng(seed)
    made: dict[str, Any] = {"arguments": [_made(argument, random) for argument in arguments]}
    if variables:
        made["variables"] = {name: _made(value, random) for name, value in variables.items()}
    return description | made


def _require_keys(table: object, required: set[str], optional: set[str], name: str) -> None:
    if not isinstance(table, dict):
        raise TypeError(f'{name} must be a table, such as {{ type = "int32", value = 5 }}')
    if missing := required - table.keys():
        raise ValueError(f"{name} lacks {', '.join(sorted(missing))}")
    if unknown := table.keys() - required - optional:
        raise ValueError(f"{name} cannot have {', '.join(sorted(unknown))}")


def _checked_size(argument: Any, name: str) -> int:
    is_buffer = isinstance(argument, dict) and "count" in argument
    _require_keys(
        argument, {"type", "count" if is_buffer else "value"}, {"value", "low", "high"} if is_buffer else set(), name
    )
    if argument["type"] not in _TYPES:
        raise ValueError(f"the type of {name} must be one of {', '.join(_TYPES)}")
    wanted = int | float if argument["type"].startswith("float") else int
    if not all(isinstance(argument.get(key, 0), wanted) for key in ("value", "low", "high")):
        raise ValueError(f"{name} has a number that is no {argument['type']}")
    if not isinstance(count := argument.get("count", 1), int) or count < 1:
        raise ValueError(f"the count of {name} must be a positive whole number")
    return count * int(np.dtype(argument["type"]).itemsize)


def _made(argument: dict[str, Any], random: np.random.Generator) -> Value:
    kind, count = np.dtype(argument["type"]), argument.get("count")
    if "value" in argument:
        value: np.generic = kind.type(argument["value"])
        return np.full(count, value) if count else value
    if kind.kind == "f":
        return np.asarray(random.uniform(argument.get("low", -1), argument.get("high", 1), count), kind)
    low, high = argument.get("low", np.iinfo(kind).min), argument.get("high", np.iinfo(kind).max)
    return np.asarray(random.integers(low, high, count, kind, endpoint=True))
