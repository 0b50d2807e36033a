"""Cubins from NVIDIA's own compilers, made from this project's sources, and NVIDIA's reading of ours."""

import io
import os
import re
import shutil
import struct
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from sassbench.arch import as_arch
from sassbench.toolchain.nvdisasm import find_nvdisasm
from sassbench.toolchain.nvrtc import compile_cuda
from tools.older_compiler import through_ptx

KERNELS = Path(__file__).with_name("kernels.cu").read_text()
PTXAS_12 = shutil.which("ptxas", path=os.pathsep.join(f"{folder}/nvidia/cuda_nvcc/bin" for folder in sys.path))


@cache
def cuda13(arch, *options, source=KERNELS):
    """ELF ABI 8."""
    return compile_cuda(source, as_arch(arch), options=options)


@cache
def cuda12(arch, source=KERNELS):
    """ELF ABI 7, up to sm_90."""
    if not PTXAS_12:
        pytest.skip("CUDA 12's ptxas is not installed")
    return through_ptx(source, Path(PTXAS_12), as_arch(arch))


def nvdisasm_text(cubin, arch, *options):
    program = find_nvdisasm(as_arch(arch))
    if program is None:
        pytest.skip(f"no nvdisasm here knows sm_{arch}")
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        return subprocess.run([program, *options, file.name], capture_output=True, text=True, check=True).stdout


def instruction_lines(listing):
    return [" ".join(line.split()) for line in re.findall(r"^\s*/\*[0-9a-f]{4,}\*/\s+([@A-Z].*?)\s*;", listing, re.M)]


def elf(cubin):
    return ELFFile(io.BytesIO(cubin))


def section(cubin, name):
    return elf(cubin).get_section_by_name(name)


def attributes(cubin, name):
    """(code, value or words) of each record, read apart from the code under test."""
    data, records = section(cubin, name).data(), []
    while data:
        kind, code, value = struct.unpack_from("<BBH", data)
        size = value if kind == 4 else 0
        records.append((code, struct.unpack_from(f"<{size // 4}I", data, 4) if kind == 4 else value))
        data = data[4 + size :]
    return records


def symbol_index(cubin, name):
    return [symbol.name for symbol in section(cubin, ".symtab").iter_symbols()].index(name)


def register_count(cubin, name):
    index = symbol_index(cubin, name)
    return next(words[1] for code, words in attributes(cubin, ".nv.info") if code == 0x2F and words[0] == index)
