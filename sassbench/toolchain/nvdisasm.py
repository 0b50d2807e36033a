"""NVIDIA's disassembler, as an independent reader of instruction words. Only tests and tools need it."""

import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from sassbench.arch import Arch
from sassbench.errors import SassbenchError

_LINE = re.compile(r"^\s*/\*([0-9a-f]{4,})\*/\s+(.*?)\s*;", re.MULTILINE)
_ILLEGAL = re.compile(r"at address 0x([0-9a-f]+)")
_NOP = 0x000FC000000000000000000000007918


@cache
def find_nvdisasm(arch: Arch | None = None) -> Path | None:
    """Return the first nvdisasm that knows `arch` in $SASSBENCH_NVDISASM (a list, like PATH), the wheel or PATH."""
    listed = os.environ.get("SASSBENCH_NVDISASM", "").split(os.pathsep)
    wheels = sorted(Path(sysconfig.get_path("platlib")).glob("nvidia/*/bin/nvdisasm"))
    for name in filter(None, (*listed, *wheels, shutil.which("nvdisasm"))):
        program = Path(name)
        if program.is_file() and (arch is None or _run(program, [_NOP], arch).returncode == 0):
            return program
    return None


def read_words(words: Sequence[int], arch: Arch) -> list[str | None]:
    """Return nvdisasm's text for each word (word n is at address 16 n), or None where it finds no instruction."""
    program = find_nvdisasm(arch)
    if program is None:
        raise SassbenchError(f"found no nvdisasm that knows {arch}: name one in SASSBENCH_NVDISASM")
    legal = list(words)
    illegal: set[int] = set()
    # One illegal word stops all output, but a pass names every one of them.
    while legal and (done := _run(program, legal, arch)).returncode:
        named = {int(address, 16) // 16 for address in _ILLEGAL.findall(done.stderr)} - illegal
        if not named:
            raise SassbenchError(f"nvdisasm failed: {done.stderr.strip()[-500:]}")
        illegal |= named
        for index in named:
            legal[index] = _NOP
    lines = {int(address, 16) // 16: text for address, text in _LINE.findall(done.stdout)} if legal else {}
    return [
        None if index in illegal or index not in lines else " ".join(lines[index].split())
        for index in range(len(words))
    ]


def _run(program: Path, words: Sequence[int], arch: Arch) -> subprocess.CompletedProcess[str]:
    with tempfile.NamedTemporaryFile(suffix=".bin") as file:
        file.write(b"".join(word.to_bytes(16, "little") for word in words))
        file.flush()
        command = [str(program), "--no-dataflow", "--binary", f"SM{arch.number}{arch.suffix}", file.name]
        return subprocess.run(command, capture_output=True, text=True, check=False)
