"""Architectures that share another's tables, and Blackwell's own instructions."""

import pytest

from sassbench import AsmError, assemble, check, decode, disassemble, encode
from sassbench.arch import Arch, as_arch, known_archs
from sassbench.cubin.read import cubin_arch
from sassbench.sass.tables import table_owner
from sassbench.toolchain.nvdisasm import find_nvdisasm, read_words
from tests.cubin.compilers import cuda13, elf, nvdisasm_text
from tests.sass.test_encode import random_words

SHARING = [arch for arch in known_archs() if table_owner(arch) != arch]
EMPTY = 'extern "C" __global__ void k(int* p) { *p = 1; }'


@pytest.mark.slow
@pytest.mark.parametrize("arch", SHARING, ids=str)
def test_tables_are_shared_only_where_nvdisasm_reads_both_alike(arch, monkeypatch):
    if not (program := find_nvdisasm(max(arch, table_owner(arch)))):
        pytest.skip(f"no nvdisasm here reads {arch}")
    # Two versions name some special registers differently, so one version must read both.
    monkeypatch.setattr("sassbench.toolchain.nvdisasm.find_nvdisasm", lambda _: program)
    words = list(random_words(table_owner(arch), 2))
    assert read_words(words, arch) == read_words(words, table_owner(arch))


@pytest.mark.parametrize("name", ["87", "88", "103", "110", "121", "100a", "120a"])
def test_a_compiled_cubin_is_read_and_written_anew(name):
    compiled = cuda13(name, source=EMPTY)
    listing = disassemble(compiled)
    assert ".raw" not in listing
    assert list(check(compiled, strict=True)) == []
    assert assemble(listing, into=compiled) == compiled
    fresh = assemble("EXIT;", arch=name)
    assert cubin_arch(fresh) == cubin_arch(compiled) == as_arch(name)
    assert f"sm{name}" in nvdisasm_text(fresh, name).lower().replace("sm_", "sm")
    assert elf(compiled)["e_flags"] == elf(fresh)["e_flags"] or name in ("87", "88")  # those have the older ABI


def test_a_listing_that_names_the_plain_architecture_still_goes_into_its_cubin():
    compiled = cuda13("120a", source=EMPTY)
    assert assemble(disassemble(compiled).replace(".arch sm_120a", ".arch sm_120"), into=compiled) == compiled


def test_names_and_binary_compatibility():
    assert as_arch("sm_120f") == Arch(120)
    assert Arch(100).runs_on(Arch(103))
    assert not any(Arch(a).runs_on(Arch(b)) for a, b in [(86, 87), (87, 89), (70, 72), (72, 75), (100, 101)])


@pytest.mark.parametrize(
    ("arch", "line"),
    [
        ("120a", "OMMA.SF.16864.F32.E2M1.E2M1.E8 R12, R8, R12, RZ, R4, R4, URZ"),
        ("120", "QMMA.16832.F32.E3M2.E3M2 R12, R8, R16, R12"),
        ("100a", "UTCHMMA gdesc[UR8], gdesc[UR10], tmem[UR6], tmem[UR20], idesc[UR21], UP0"),
        ("100a", "LDTM.x32 R32, tmem[UR4+0x20]"),
        ("110a", "STTM.x4 tmem[UR4], R4"),
    ],
)
def test_blackwells_tensor_instructions(arch, line):
    word = encode(line, arch)
    assert line.upper() in decode(word, arch).upper()
    assert read_words([int.from_bytes(word, "little")], as_arch(arch)) == [line]


def test_a_load_from_tensor_memory_is_followed_and_a_product_is_not():
    load = "--:-:0:-:2 LDTM.x8 R8, tmem[UR4]; {}:-:-:-:5 MOV R0, R15; --:-:-:-:5 EXIT;"
    assert [len(list(check(assemble(load.format(wait), arch=100)))) for wait in ("01", "--")] == [0, 1]
    product = assemble("UTCBAR [UR4], URZ; EXIT;", arch=100)
    assert "cannot tell" in str(next(iter(check(product, strict=True))))


@pytest.mark.parametrize(
    ("short", "whole"),
    [
        ("IADD3 R0, R1.reuse, -R2, RZ", "IADD3 R0, PT, PT, R1.reuse, -R2, RZ"),
        ("IADD3.X R0, P1, R1, 0x4, ~R3, P0, !PT", "IADD3.X R0, P1, PT, R1, 0x4, ~R3, P0, !PT"),
        ("UIADD3 UR4, UR5, 0x1, URZ", "UIADD3 UR4, UPT, UPT, UR5, 0x1, URZ"),
    ],
)
def test_unused_carries_may_be_left_out_on_blackwell(short, whole):
    assert encode(short, 120) == encode(whole, 120)


@pytest.mark.parametrize(
    ("written", "right"),
    [
        ("LDG.E R0, [R2.64]", "LDG.E R0, desc[UR4][R2.64]"),
        ("RED.E.ADD.STRONG.GPU [R2.64], R0", "REDG.E.ADD.STRONG.GPU desc[UR4][R2.64], R0"),
        ("ATOMG.E.ADD.GPU R0, [R2.64], R1", "ATOMG.E.ADD.STRONG.GPU PT, R0, desc[UR4][R2.64], R1"),
    ],
)
def test_a_refusal_suggests_a_spelling_that_assembles(written, right):
    with pytest.raises(AsmError) as refused:
        encode(written, 90)
    assert str(refused.value).endswith(f"; write {right}")
    assert encode(right, 90)
