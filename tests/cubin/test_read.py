import random
import sys

import pytest

from sassbench import InputError, assemble, disassemble
from sassbench.arch import Arch
from sassbench.cubin.read import cubin_arch, read_kernels
from tests.cubin.compilers import cuda12, cuda13, register_count


@pytest.mark.parametrize("compiler", [cuda12, cuda13])
def test_what_a_kernel_declares(compiler):
    kernels = {kernel.name: kernel for kernel in read_kernels(compiler("90"))}
    assert set(kernels) == {"rotate", "subroutines", "jump_table", "pointers", "prints"}
    rotate = kernels["rotate"]
    assert [parameter[1:] for parameter in rotate.parameters] == [(0, 8), (8, 8), (16, 4)]
    assert (rotate.shared_bytes, rotate.max_threads) == (1024, 256)
    assert rotate.registers == register_count(compiler("90"), "rotate")
    assert len(kernels["subroutines"].functions) == 2
    ((branch, targets),) = kernels["jump_table"].indirect_targets.items()
    assert (kernels["jump_table"].instructions[branch].opcode, len(targets)) == ("BRX", 4)
    assert [name for name, kernel in kernels.items() if not kernel.needs_base] == ["subroutines"]


@pytest.mark.parametrize("compiler", [cuda12, cuda13])
def test_the_suffix_of_an_architecture(compiler):
    assert [cubin_arch(compiler(arch)) for arch in ("90", "90a")] == [Arch(90), Arch(90, "a")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (b"\x50\xed\x55\xba\x01\x00\x10\x00", "truncated.*header of a fat binary"),
        (b"!<arch>\nlib.o", "truncated.*static library"),
        (b".version 8.7\n.target sm_90\n", "PTX.*ptxas"),
        (b"EXIT;", "no ELF file"),
        (b"\x7fELF\x02\x01", "truncated"),
    ],
)
def test_says_what_else_a_file_is(tmp_path, content, message):
    (tmp_path / "a.cubin").write_bytes(content)
    with pytest.raises(InputError, match=f"a.cubin.*{message}"):
        disassemble(tmp_path / "a.cubin")


def test_a_host_program():
    with pytest.raises(InputError, match="no fat binary in it"):
        disassemble(sys.executable)


def test_an_architecture_with_no_tables():
    with pytest.raises(InputError, match="is for sm_85; compile it for one of sm_70"):
        disassemble(cuda13("80")[:49] + bytes([85]) + cuda13("80")[50:])


def test_no_code():
    with pytest.raises(InputError, match="holds no code"):
        disassemble(cuda13("90", source="__device__ int counter;"))


def test_every_truncation_is_named():
    cubin = assemble("EXIT;")
    for size in range(4, len(cubin), 13):
        with pytest.raises(InputError, match="truncated"):
            disassemble(cubin[:size])


def test_a_damaged_file_is_refused_or_survives_the_round_trip():
    cubin, rng, refused = assemble(".param a, 8\n.const b, 8\n.shared 64\nx: BRA x; EXIT;"), random.Random(1), 0
    for _ in range(600):
        damaged = bytearray(cubin)
        damaged[rng.randrange(len(cubin))] = rng.choice([0, 1, 0x10, 0x7F, 0xFF])
        try:
            listing = disassemble(bytes(damaged))
        except InputError:
            refused += 1
        else:
            assert assemble(listing, into=bytes(damaged)) == damaged
    assert 0 < refused < 600
