import random
import re

import pytest

from sassbench import InputError, assemble, disassemble
from sassbench.cubin.image import open_cubin
from sassbench.cubin.lines import source_lines
from tests.cubin.compilers import cuda13, nvdisasm_text


@pytest.mark.parametrize("arch", ["75", "90"])
def test_the_lines_are_those_that_nvdisasm_shows(arch):
    cubin = cuda13(arch, "-lineinfo")
    listing = disassemble(cubin, lines=True)
    theirs = re.findall(r'File "(.*?)", line (\d+).*\n\s*/\*(\w+)\*/', nvdisasm_text(cubin, arch, "-c", "-g"))
    assert re.findall(r"// (\S+):(\d+).*\n\s*/\*(\w+)\*/", listing) == theirs != []
    assert assemble(listing, into=cubin) == cubin


def test_the_text_of_a_line_comes_from_its_file(tmp_path):
    (file := tmp_path / "k.cu").write_text("first\n  the */ second; /* line\n")
    cubin = cuda13("90", "-lineinfo", source=f'#line 2 "{file}"\n__global__ void k(int* p) {{ *p = 1; }}')
    assert f"// {file}:2  the */ second; /* line\n" in disassemble(cubin, lines=True)
    assert assemble(disassemble(cubin, lines=True), into=cubin) == cubin


def test_missing_and_damaged_tables():
    with pytest.raises(InputError, match="nvcc -lineinfo"):
        disassemble(cuda13("90"), lines=True)
    numbers, cubin, refused = random.Random(0), open_cubin(cuda13("90", "-lineinfo")), 0
    table = next(section for section in cubin.elf.sections if section.name == ".debug_line")
    for _ in range(100):
        broken = bytearray(cubin.elf.image)
        broken[table.offset + numbers.randrange(60)] = numbers.choice([0, 5, 0xFF])
        try:
            source_lines(open_cubin(bytes(broken)))
        except InputError:
            refused += 1
    assert refused
