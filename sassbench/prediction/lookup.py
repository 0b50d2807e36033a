"""The function behind `sassbench lookup`."""

from sassbench.analysis.instruction_table import Entry, instruction_table
from sassbench.arch import ArchLike, as_arch, known_archs
from sassbench.errors import InputError
from sassbench.sass.instruction import is_named


def lookup(*names: str, arch: ArchLike = 90) -> list[Entry]:
    """Return the shipped measurements of these instructions, or of all. HMMA.F32 matches every HMMA with .F32.

    An entry has op, form, latency, issue_interval, throughput, pipe and note. Raises InputError.
    """
    table = instruction_table(as_arch(arch))
    if not table:
        measured = ", ".join(str(each) for each in known_archs() if instruction_table(each) and not each.suffix)
        raise InputError(f"only {measured} has a shipped table: `sassbench run instructions` measures your GPU's")
    found = []
    for name in names:
        if not (entries := [entry for entry in table if is_named(entry.op, name.strip())]):
            raise InputError(f"the table has no '{name}': `sassbench lookup` lists all that it has")
        found += entries
    return list(dict.fromkeys(found or table))
