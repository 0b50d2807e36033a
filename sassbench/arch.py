"""Architectures and their facts, read from arch/.

`arch/sm_XX.toml` holds the facts about a chip and `extends` its predecessor. A topic file, `arch/TOPIC.toml`, holds
one `[sm_XX]` section for each architecture where that topic changes, and inherits along the same line.
Every table of facts has a `basis` that starts with "measured", "documented" or "assumed". A measured fact
becomes an assumed one where another chip inherits it.
"""

import re
import tomllib
from functools import cache
from typing import Any, NamedTuple

from sassbench.errors import InputError
from sassbench.files import DATA

ARCH_DIR = DATA / "arch"

Facts = dict[str, Any]


class Arch(NamedTuple):
    """A compile target. The suffix is the "a" of sm_90a."""

    number: int
    suffix: str = ""

    def __str__(self) -> str:
        return f"sm_{self.number}{self.suffix}"

    def facts(self, topic: str = "") -> Facts:
        """The chip's facts, or those of one topic file. Callers turn them into a typed record and never edit them."""
        return _facts(self, topic)

    def lineage(self) -> tuple["Arch", ...]:
        """Its predecessors, oldest first, then itself."""
        if self not in known_archs():  # a device that is newer than arch/
            return max(arch for arch in known_archs() if arch < self and not arch.suffix).lineage()
        parent = _read(str(self)).get("extends")
        return (*as_arch(parent).lineage(), self) if parent else (self,)

    def runs_on(self, device: "Arch") -> bool:
        """NVIDIA's binary compatibility rule: the same major version, and a minor version at least as high."""
        if self.suffix or any(
            each in known_archs() and each.facts()["support"]["integrated"] for each in (self, device)
        ):
            return self.number == device.number
        return self.number // 10 == device.number // 10 and self.number <= device.number


ArchLike = Arch | int | float | str


@cache
def known_archs() -> tuple[Arch, ...]:
    return tuple(sorted(_spelled(path.stem) for path in ARCH_DIR.glob("sm_*.toml")))


def as_arch(value: ArchLike) -> Arch:
    """Return the architecture that 75, "sm_75", "SM75" or "7.5" names. The cubins of sm_120f are those of sm_120."""
    arch = value if isinstance(value, Arch) else _spelled(str(value))
    if arch not in known_archs():
        raise _unknown(value)
    return arch


def best_arch_for(device: Arch) -> Arch:
    """The newest known architecture whose code runs on a device, or else the device's own."""
    return max((arch for arch in known_archs() if not arch.suffix and arch.runs_on(device)), default=device)


def _spelled(text: str) -> Arch:
    match = re.fullmatch(r"(?:sm[_-]?)?([0-9]{1,2})\.?([0-9])(?:(a)|(?<=[0-9]{3})f)?", text.strip().lower())
    if not match:
        raise _unknown(text)
    return Arch(int(match[1] + match[2]), match[3] or "")


def _unknown(value: ArchLike) -> InputError:
    return InputError(f"unknown architecture '{value}'; choose one of {', '.join(map(str, known_archs()))}")


@cache
def _read(name: str) -> Facts:
    return tomllib.loads((ARCH_DIR / f"{name}.toml").read_text(encoding="utf-8"))


@cache
def _facts(arch: Arch, topic: str) -> Facts:
    facts: Facts = {}
    chip = arch.lineage()[0]
    for ancestor in arch.lineage():
        if ancestor.number != chip.number:
            facts, chip = _inherited(facts, chip), ancestor
        facts = _overlaid(facts, _read(topic).get(str(ancestor), {}) if topic else _read(str(ancestor)))
    return facts if arch.number == chip.number else _inherited(facts, chip)


def _inherited(facts: Facts, chip: Arch) -> Facts:
    """What was measured on one chip is only assumed of the next."""
    return facts | {
        name: table | {"basis": f"assumed: as on {chip} ({table['basis']})"}
        for name, table in facts.items()
        if isinstance(table, dict) and table.get("basis", "").startswith("measured")
    }


def _overlaid(base: Facts, changes: Facts) -> Facts:
    return base | {
        key: _overlaid(base[key], value) if isinstance(value, dict) and key in base else value
        for key, value in changes.items()
    }
