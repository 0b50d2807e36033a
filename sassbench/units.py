"""Parse and format sizes and figures as people write them."""

import re
from fractions import Fraction

KIB, MIB, GIB = 2**10, 2**20, 2**30


def format_size(size: float) -> str:
    for unit, scale in (("TiB", 2**40), ("GiB", GIB), ("MiB", MIB), ("KiB", KIB)):
        if size >= scale:
            return f"{size / scale:.4g} {unit}"
    return f"{size:.4g} B"


def parse_size(text: str) -> int:
    """Parse a byte count such as "4096", "4K", "4 KiB" or "1.5GB". Prefixes are binary, as in NVIDIA's cache sizes."""
    match = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) *(?:([kmgt])i?)?b?", text.strip().lower())
    size = match and Fraction(match[1]) * 1024 ** " kmgt".index(match[2] or " ")
    if size is None or size.denominator != 1:
        raise ValueError("is not a whole number of bytes, such as 4096, 64KiB or 1.5GiB")
    return int(size)


def format_value(value: float, unit: str = "") -> str:
    """Format a figure with as many digits as a reader can use. Only a size in bytes is shown with its unit."""
    if unit == "bytes":
        return format_size(value)
    if isinstance(value, int):
        return str(value)
    return f"{value:.{0 if abs(value) >= 1000 else 1 if abs(value) >= 100 else 2}f}"
