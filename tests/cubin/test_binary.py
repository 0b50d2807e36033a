import os
import random
import shutil
import subprocess
import tracemalloc
from functools import cache
from pathlib import Path

import pytest

from sassbench import AsmError, InputError, analyze, assemble, check, disassemble, tune
from sassbench.arch import Arch
from sassbench.cubin.binary import cubin_with
from sassbench.cubin.kernel_names import chosen_names
from sassbench.editing import rewrite
from tests.cubin.compilers import cuda13
from tests.cubin.fatbins import archive, entry, fatbin, host, payloads

SOURCE = """
namespace acme { template <class T, int N> __global__ void fill(T* p, int n) {
#pragma unroll 1
  while (n--) p[n] = p[n] * N + 0x1234; } }
template __global__ void acme::fill<int, 3>(int*, int);
template __global__ void acme::fill<int, 5>(int*, int);
extern "C" __global__ void refill(int* p) { __shared__ int s[64]; s[*p] = 1; __syncthreads(); *p = s[threadIdx.x]; }
"""
FILL_3, FILL_5 = (f"_ZN4acme4fillIiLi{n}EEEvPT_i" for n in (3, 5))
PTX = b".version 9.0\n.target sm_90\n.visible .entry k() { ret; }\n"
METHODS = ["none", "lz4", "zstd"]
WRAPPERS = {
    "fatbin": lambda fat: fat,
    "program": lambda fat: host({".text": b"\xc3", ".nv_fatbin": bytes(8) + fat + bytes(24)}),
    "relocatable": lambda fat: host({"__nv_relfatbin": fat}, type=1),
    "archive": lambda fat: archive(b"odd", host({".text": b"\xc3"}, type=1), host({".nv_fatbin": fat}, type=1)),
}


def cubin(arch="90"):
    return cuda13(arch, source=SOURCE)


@cache
def fat(method):
    return fatbin(entry(cubin("80"), method), entry(cubin(), method), entry(PTX, method, kind=1, arch=90))


def edited(listing, added=0):
    return listing.replace("0x1234", "0x4321").replace("    /*0010*/", "--:-:-:-:1 NOP;\n" * added + "    /*0010*/")


def program(*cubins):
    return host({".nv_fatbin": b"".join(fatbin(entry(each, "zstd")) for each in cubins)})


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_reads_and_writes_back_every_kind_of_file(wrapper, method):
    file, listing = WRAPPERS[wrapper](fat(method)), disassemble(cubin())
    assert disassemble(file, arch=90) == listing
    assert assemble(listing, into=file) == file
    for added in 0, 40:
        new = assemble(edited(listing, added), into=file)
        older, ours, ptx = payloads(new)
        assert ours.rstrip(b"\0") == assemble(edited(listing, added), into=cubin()).rstrip(b"\0")
        assert [older, ptx] == payloads(file)[::2]
        if wrapper != "fatbin":
            before, _, after = file.partition(fat(method))
            assert (len(new), new[: len(before)], new[-len(after) :]) == (len(file), before, after)


def test_an_edit_can_be_edited_again():
    once = assemble(edited(disassemble(cubin()), 40), into=WRAPPERS["program"](fat("none")))
    twice = assemble(disassemble(once, arch=90).replace("0x4321", "0x77"), into=once)
    assert (len(twice), disassemble(twice, arch=90).count("0x77")) == (len(once), 2)


def bulky(listing, count=40):
    numbers = random.Random(0)
    noise = "".join(f"--:-:-:-:1 MOV R0, {numbers.getrandbits(32):#x};\n" for _ in range(count))
    return listing.replace("    /*0000*/", noise + "    /*0000*/", 1)


def test_room_is_taken_from_other_entries_and_else_the_edit_is_refused():
    listing = bulky(disassemble(cubin()))
    roomy = host({".nv_fatbin": fatbin(entry(cubin(), "tightest"), entry(cubin("80")))})
    assert disassemble(new := assemble(listing, into=roomy), arch=90) == disassemble(assemble(listing, into=cubin()))
    assert (len(new), payloads(new)[1]) == (len(roomy), payloads(roomy)[1])
    tight = fatbin(entry(cubin(), "tightest"))
    with pytest.raises(InputError, match=r"needs \d+ bytes more than its fat binary has"):
        assemble(listing, into=host({".nv_fatbin": tight}))
    assert len(assemble(listing, into=tight)) > len(tight)


def test_several_architectures_need_a_choice():
    for read in disassemble, check, analyze, tune:
        with pytest.raises(InputError, match="sm_80, sm_90: choose one with --arch"):
            read(fat("lz4"))
    with pytest.raises(InputError, match="choose one with --arch"):
        assemble(".kernel refill\nEXIT;", into=fat("lz4"))
    with pytest.raises(InputError, match="is for sm_80, sm_90, but sm_75"):
        disassemble(fat("lz4"), arch=75)
    assert disassemble(fat("lz4"), arch=80) == disassemble(cubin("80"))


def test_code_that_never_runs_is_passed_over():
    stub = cuda13("75", source="__device__ int x;")
    file = host({"__nv_relfatbin": fat("none"), ".nv_fatbin": fatbin(entry(stub)) + fatbin(entry(cubin()))})
    assert disassemble(file) == disassemble(cubin())


def test_identical_copies_are_one_kernel_and_different_ones_are_numbered():
    other = assemble(edited(disassemble(cubin(), kernel=FILL_3)), into=cubin())
    file = program(cubin(), other, cubin())
    listing = disassemble(file, kernel="fill<int, 3>")
    assert [line for line in listing.splitlines() if ".kernel" in line] == [f".kernel {FILL_3}", f".kernel {FILL_3}.2"]
    assert assemble(disassemble(file), into=file) == file
    assert "0x1234" not in disassemble(file, kernel=f"{FILL_3}.2")
    new = assemble(listing.replace("0x1234", "0x77"), into=file)
    assert ["0x77" in disassemble(each, kernel=FILL_3) for each in payloads(new)] == [True, False, True]
    with pytest.raises(AsmError, match="no such kernel"):
        assemble(listing.replace(f"{FILL_3}.2", f"{FILL_3}.3"), into=file)


def test_cubins_with_different_constants_share_a_listing():
    sources = (f".kernel {name}\n.const {name}_data, 4\nMOV R0, {name}_data;\nEXIT;" for name in "ab")
    file = program(*(assemble(source, arch=80) for source in sources))
    assert assemble(listing := disassemble(file), into=file) == file
    assert listing.count(".base") == 2


@pytest.mark.parametrize(
    ("wanted", "names"),
    [
        (FILL_3, {FILL_3}),
        ("void acme::fill<int, 5>(int*, int)", {FILL_5}),
        ("fill<int,3>", {FILL_3}),
        ("fill", {FILL_3, FILL_5}),
        ("acme::fill", {FILL_3, FILL_5}),
        ("fil", {FILL_3, FILL_5, "refill"}),
        ("Li5E", {FILL_5}),
        ("int, 5", {FILL_5}),
    ],
)
def test_a_kernel_is_chosen_by_any_spelling_of_its_name(wanted, names):
    assert chosen_names([FILL_3, FILL_5, "refill", "_Zbroken"], wanted) == names


def test_every_command_takes_a_kernel_of_a_program(cli, tmp_path):
    (file := tmp_path / "app").write_bytes(WRAPPERS["program"](fat("zstd")))
    file.chmod(0o755)
    choice = "--arch", "90", "--kernel", "fill<int, 5>"
    assert "no hazards in 1 kernel" in cli("check", file, *choice)[2]
    assert {row.params["kernel"] for row in analyze(file, arch=90, kernel="fill<int, 5>").rows} == {FILL_5}
    assert cli("disasm", file, *choice, "-o", tmp_path / "k.sass")[0] == 0
    assert cli("asm", tmp_path / "k.sass", "--into", file, "-o", tmp_path / "same")[0] == 0
    assert cli("tune", file, *choice, "--rename", "R0=R20", "-o", tmp_path / "tuned")[0] == 0
    assert (tmp_path / "same").read_bytes() == file.read_bytes() == rewrite(file, id, arch=90, kernel="fill")
    assert "R20" in disassemble(tmp_path / "tuned", arch=90, kernel=FILL_5)
    assert [os.access(tmp_path / name, os.X_OK) for name in ("same", "tuned", "k.sass")] == [True, True, False]
    code, _, error = cli("disasm", file, "--arch", "90", "--kernel", "nothing")
    assert (code, "acme::fill<int, 3>(int*, int)" in error) == (2, True)


def test_the_list_shows_every_architecture(cli, tmp_path):
    (file := tmp_path / "a.fatbin").write_bytes(fatbin(entry(cubin("80"), arch=52), entry(cubin(), "lz4")))
    _, old, new = (line.split() for line in cli("disasm", file, "--list", "--kernel", "refill")[1].splitlines())
    registers = disassemble(cubin(), kernel="refill").partition(".registers ")[2].split()[0]
    assert (old, new[0], new[2:]) == (["sm_52", *"-----", "refill"], "sm_90", [registers, "256", "0", "0", "refill"])
    assert f"acme::fill<int, 3>(int*, int)  {FILL_3}\n" in cli("disasm", file, "--list", "--arch", "90")[1]


def test_the_list_counts_spills(cli, tmp_path):
    source = """__global__ void k(volatile float* p) { float a[64];
        for (int i = 0; i < 64; i++) a[i] = p[i]; for (int i = 0; i < 64; i++) p[i] = a[63 - i]; }"""
    (file := tmp_path / "a.cubin").write_bytes(cuda13("90", "--maxrregcount=24", source=source))
    spills = int(cli("disasm", file, "--list")[1].splitlines()[1].split()[5])
    assert spills == disassemble(file).count("] STL") + disassemble(file).count("] LDL") > 0


@pytest.mark.parametrize(
    ("file", "message"),
    [
        (host({".text": b"\xc3"}), "no fat binary in it"),
        (fatbin(entry(PTX, "lz4", kind=1, arch=90)), "only PTX"),
        (b"!<thin>\n", "thin archive"),
        (fatbin(entry(b"no cubin", arch=90)), "damaged"),
        (fatbin(entry(bytes(99), "zstd", arch=90, claimed=98)), "not ZSTD data that unpacks to the 98 bytes"),
        (fatbin(entry(bytes(99), "lz4", arch=90, claimed=1 << 29)), "not LZ4 data"),
        (fatbin(entry(bytes(99), "zstd", arch=90, claimed=1 << 31)), "over the limit of 1024 MiB"),
        (fatbin(entry(bytes(99), "zstd", arch=90, claimed=1 << 30) * 33), "over the limit of 32 GiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_says_why_a_file_cannot_be_read(file, message):
    with pytest.raises(InputError, match=message):
        disassemble(file)


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_damage_gives_an_error_and_never_a_crash(wrapper):
    numbers, small = random.Random(0), assemble("EXIT;")
    file = WRAPPERS[wrapper](fatbin(entry(small, "lz4"), entry(small, "zstd")))
    for size in range(len(file) - 1, len(file) // 2, -37):
        with pytest.raises(InputError, match="truncated or damaged"):
            disassemble(file[:size])
    for _ in range(300):
        broken = bytearray(file)
        broken[numbers.randrange(len(file))] = numbers.choice([0, 1, 0x7F, 0xFF])
        try:
            assert ".arch" in disassemble(broken)
        except InputError as error:
            assert "\n" not in str(error)


def test_memory_does_not_follow_the_size_of_the_file(tmp_path):
    filler = assemble(".kernel filler\nEXIT;") + bytes(1 << 20)
    (file := tmp_path / "big.so").write_bytes(host({".nv_fatbin": fatbin(entry(filler)) * 24 + fat("zstd")}))
    expected = disassemble(cubin(), kernel="refill")
    tracemalloc.start()
    listing, (_, peak) = disassemble(file, arch=90, kernel="refill"), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (listing, peak < 6 << 20) == (expected, True)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_an_object_file_from_nvcc(tmp_path: Path):
    (source := tmp_path / "a.cu").write_text(SOURCE)
    file = tmp_path / "a.o"
    subprocess.run(["nvcc", "-arch=sm_90", "-Xfatbin=-compress-all", "-c", source, "-o", file], check=True)
    assert assemble(listing := disassemble(file), into=file) == file.read_bytes()
    assert disassemble(assemble(edited(listing), into=file)) == edited(listing) != listing


def test_verify_takes_the_cubin_out_of_a_program(cli, tmp_path, no_gpu):
    (file := tmp_path / "app").write_bytes(WRAPPERS["program"](fat("lz4")))
    launch = 'kernel = "refill"\ngrid = 1\nblock = 32\narguments = [{ type = "int32", count = 1, value = 0 }]'
    (tmp_path / "k.toml").write_text(launch)
    assert cubin_with(file, Arch(90), "refill") == cubin()
    assert cli("verify", file, file, tmp_path / "k.toml", "--arch", "90")[0] == 3
