"""The three answers of `check`, the units that it follows, and what the scheduler adds to be safe."""

from pathlib import Path

import pytest

from sassbench import assemble, check, disassemble
from sassbench.analysis.latency import profile_of, required_distance
from sassbench.analysis.rules import Queues, Standard, queues_of
from sassbench.arch import ARCH_DIR, Arch, as_arch
from sassbench.assembly.assemble import source_kernels
from sassbench.cubin.read import read_kernels
from sassbench.sass.syntax import parse_instruction
from tests.cubin.compilers import cuda13
from tools.campaign.variants import rescheduled

BARRIER = "BAR.SYNC.DEFER_BLOCKING 0x0"
PRODUCT = "HGMMA.64x16x16.F32 R24, gdesc[UR4], R24"
ACQUIRE = "LDG.E.STRONG.GPU R0, desc[UR4][R2.64]"
COPY = "--:-:-:-:2 LDGSTS.E [R0], desc[UR4][R2.64]"


def kinds(text, arch="90a"):
    return [found.kind for found in check(f"{text}; --:-:-:-:5 EXIT;".encode(), arch=arch, strict=True)]


def scheduled(text, arch="90a"):
    return [each.control for each in source_kernels(f"{text}; EXIT;", as_arch(arch))[0].instructions]


@pytest.mark.parametrize(
    ("text", "safe", "unsafe", "kind"),
    [
        (f"--:0:-:-:2 STS [RZ], R4; --:-:-:-:6 {BARRIER}; {{}}:-:-:-:5 MOV R4, RZ", "01", "--", "scoreboard"),
        (f"--:{{}}:-:-:2 STS [RZ], R4; --:0:-:-:6 {BARRIER}; 01:-:-:-:5 MOV R4, RZ", "0", "-", "scoreboard"),
        (f"--:-:-:-:{{}} {BARRIER}; --:-:-:-:1 MOV R1, RZ; --:-:0:-:2 LDS R0, [RZ]", 5, 4, "stall"),
        ("--:-:-:-:{} UCGABAR_ARV; --:-:-:-:5 UCGABAR_WAIT", 6, 5, "stall"),
        ("--:-:-:-:1 UCGABAR_ARV; --:-:-:-:{} ENDCOLLECTIVE; --:-:-:-:5 UCGABAR_WAIT", 5, 4, "stall"),
        ("--:-:-:-:1 UCGABAR_ARV; --:-:0:-:{} LDS R0, [RZ]; --:-:-:-:5 UCGABAR_WAIT", 5, 4, "stall"),
        ("--:-:-:-:1 CCTL.IVALL; --:-:-:-:1 {}; --:-:0:-:2 LD.E R2, [R2]", "ENDCOLLECTIVE", "NOP", "cannot tell"),
        ("--:-:-:Y:{} IMMA.8816.S8.S8 R8, R6.ROW, R4.COL, RZ; --:-:-:Y:f IMMA.8816.S8.S8 R8, R6.ROW, R4.COL, R8",
         "e", "d", "stall"),
        (f"{COPY}; --:-:0:-:1 LDGDEPBAR; --:-:-:-:{{}} DEPBAR.LE SB0, 0x0", 4, 1, "stall"),
        (f"{COPY}; --:-:{{}}:-:1 LDGDEPBAR; --:-:-:-:4 DEPBAR.LE SB0, 0x0", 0, 1, "scoreboard"),
        (f"--:-:0:-:2 {ACQUIRE}; {{}}:-:-:-:5 CCTL.IVALL", "01", "--", "scoreboard"),
        (f"--:-:0:-:2 {ACQUIRE}; --:-:-:-:6 {{}}; --:-:-:-:5 CCTL.IVALL", "MEMBAR.SC.GPU", "NOP", "scoreboard"),
        (f"--:-:0:-:2 {ACQUIRE}; --:-:-:-:6 {{}}; --:-:-:-:5 CCTL.IVALL", "UCGABAR_WAIT", "NOP", "scoreboard"),
        (f"--:-:0:-:2 {ACQUIRE}; --:-:1:-:2 @P0 LDG.E.STRONG.GPU R30, desc[UR4][R2.64]; {{}}:-:-:-:5 CCTL.IVALL",
         "02", "01", "scoreboard"),
        (f"--:-:0:-:2 {ACQUIRE}; --:-:1:-:2 LDS R30, [RZ]; {{}}:-:-:-:5 CCTL.IVALL", "03", "02", "cannot tell"),
        ("--:-:0:-:2 LDS R4, [RZ]; {}:-:-:-:5 CALL.ABS.NOINC R6", "01", "--", "scoreboard"),
        ("--:-:0:-:2 LDC R1, c[0x0][0x28]; {}:-:-:-:5 CALL.ABS.NOINC R6", "01", "--", "scoreboard"),
        ("--:-:0:-:2 LDS R4, [RZ]; {}:-:-:-:5 @P0 RET.ABS.NODEC R20 0x0", "01", "--", "scoreboard"),
        ("--:-:-:Y:{} LDS R4, [RZ]; --:-:-:-:5 MOV R5, R4", 0, "f", "scoreboard"),
        ("--:-:0:-:{} LDS R4, [RZ]; 01:-:-:-:5 MOV R6, RZ; --:-:-:-:5 MOV R5, R4", 2, 1, "scoreboard"),
        ("--:-:0:Y:{} LDS R4, [RZ]; 01:-:-:-:5 MOV R6, RZ; --:-:-:-:5 MOV R5, R4", 2, 1, "cannot tell"),
        # A counted wait says nothing of a load that a later one from another queue can overtake.
        ("--:-:0:-:2 {}; --:-:0:-:2 LDS R1, [RZ]; --:-:-:-:4 DEPBAR.LE SB0, 0x1; --:-:-:-:5 MOV R5, R0",
         "LDS R0, [RZ]", "MUFU.EX2 R0, R9", "scoreboard"),
        (f"--:-:-:-:3 {PRODUCT}, gsb0; --:-:-:-:2 {{}}; --:-:-:-:5 MOV R0, R31",
         "WARPGROUP.DEPBAR.LE gsb0, 0x0", "WARPGROUP.DEPBAR.LE gsb0, 0x1", "scoreboard"),
        (f"--:-:-:-:3 {PRODUCT}{{}}; --:-:-:-:2 WARPGROUP.DEPBAR.LE gsb0, 0x0; --:-:-:-:5 MOV R0, R24",
         ", gsb0", "", "scoreboard"),
        (f"--:-:-:Y:0 {PRODUCT}, gsb0; --:-:-:-:5 MOV R0, {{}}", "R32", "R31", "scoreboard"),
        (f"--:-:-:-:{{}} WARPGROUP.ARRIVE; --:-:-:-:4 {PRODUCT}", 6, 5, "stall"),
        (f"--:-:-:-:{{}} UIADD3 UR7, UR8, 0x1, URZ; --:-:-:-:4 {PRODUCT}", 9, 8, "stall"),
        ("--:-:{}:-:2 TEX.LL R2, R0, R4, R6, UR4, 0x0, 2D; 01:-:-:-:5 MOV R9, R3", 0, "-", "scoreboard"),
        ("--:-:0:-:2 TEX.LL R2, R0, R4, R6, UR4, 0x0, 2D, {}; --:-:-:-:5 MOV R9, R3", "0x7", "0xf", "scoreboard"),
        ("--:0:-:-:2 SUST.D.BA.2D.64.STRONG.SM.TRAP [R2], R4, UR4, 0x0; {}:-:-:-:5 MOV R3, RZ",
         "01", "--", "scoreboard"),
        ("--:0:-:-:2 UTMALDG.2D [UR8], [UR4]; {}:-:-:-:5 UMOV UR11, URZ", "01", "--", "scoreboard"),
        ("--:-:0:-:2 SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [UR4], R3; {}:-:-:-:5 @P0 EXIT", "01", "--", "scoreboard"),
        (".registers 24\n--:-:0:-:2 USETMAXREG.TRY_ALLOC.CTAPOOL UP0, 0x40; --:-:-:-:5 MOV R{}, RZ",
         63, 64, "registers"),
        (f"--:-:0:-:2 FENCE.VIEW.ASYNC.S; {{}}:-:-:-:6 {BARRIER}", "01", "--", "scoreboard"),
        ("--:-:-:Y:{} UIADD3 UR4, UR8, 0x1, URZ; --:-:-:-:2 SYNCS.EXCH.64 URZ, [UR7], UR4", "c", "b", "stall"),
        ("--:-:0:Y:f DMMA.8x8x4 R8, R4, R6, R8; {}:-:-:-:2 DMMA.8x8x4 R8, R4, R6, R8", "01", "--", "scoreboard"),
        ("--:-:-:-:{} USEL UR4, UR5, URZ, UP0; --:-:-:-:5 VOTEU.ANY UP0, P1", 2, 1, "stall"),
        ("--:-:-:-:{} UISETP.GT.AND UP0, UPT, UR4, URZ, UPT; --:-:-:-:5 VOTEU.ANY UP0, P1", 7, 6, "stall"),
        ("--:0:-:-:2 STS [RZ], R0; --:0:-:-:2 {}; --:-:-:-:4 DEPBAR.LE SB0, 0x1; --:-:-:-:5 MOV R0, RZ",
         "STS [RZ], R9", "MUFU.EX2 RZ, R9", "scoreboard"),
        ("--:0:-:-:2 {0}R4]; --:0:-:-:2 {0}R5]; --:-:-:-:4 DEPBAR.LE SB0, 0x1; --:-:-:-:5 MOV R4, RZ",
         "LDS RZ, [", "LDC RZ, c[0x0][", "scoreboard"),
        ("--:-:0:-:2 LDC R0, c[0x0][0x0]; --:-:0:-:2 LDC R1, c[0x0][0x4]; --:-:-:-:4 DEPBAR.LE SB0, {};"
         "--:-:-:-:5 MOV R5, R0", "0x0", "0x1", "scoreboard"),
        ("--:-:0:-:2 LDS R0, [RZ]; --:{}:-:2 LDS R1, [R9]; --:-:-:-:4 DEPBAR.LE SB0, 0x1; --:-:-:-:5 MOV R5, R0",
         "-:0", "0:1", "scoreboard"),
        ("--:-:2:-:2 LDS R0, [RZ]; --:-:-:-:4 DEPBAR {{{}}}; --:-:-:-:5 MOV R5, R0", 2, 1, "scoreboard"),
        ("--:0:1:-:2 ATOM.E.ADD.STRONG.GPU P0, R0, desc[UR4][R2.64], R4; {}:-:-:-:5 @P0 EXIT",
         "01", "--", "scoreboard"),
        ("--:-:0:-:2 @P0 LDS R0, [RZ]; --:-:-:-:5 @{} MOV R1, R0", "!P0", "P0", "scoreboard"),
        ("--:-:-:-:1 @P0 MOV R0, RZ; --:-:-:-:5 @{} MOV R1, R0", "!P0", "P0", "stall"),
        ("--:-:-:-:{} WARPSYNC.ALL", 5, 1, "cannot tell"),
        ("--:-:-:Y:{} ERRBAR", 0, 5, "cannot tell"),
    ],
)  # fmt: skip
def test_one_change_makes_safe_code_unsafe(text, safe, unsafe, kind):
    assert (kinds(text.format(safe)), kinds(text.format(unsafe))) == ([], [kind])


def test_a_wait_in_the_next_cycle_does_not_stand_for_a_stall():
    text = "--:-:0:-:{} DADD R4, R8, R8; 01:-:-:-:1 NOP; --:-:-:-:5 MOV R0, R4"
    assert (kinds(text.format(2), 80), kinds(text.format(1), 80)) == ([], ["stall"])


def test_a_missing_wait_names_the_other_instruction_and_the_cure():
    def message(text):
        return check(f"{text};\n--:-:-:-:5 EXIT;".encode())[0].message.partition(": ")[2]

    assert message("--:-:3:-:2 LDS R0, [RZ];\n--:-:-:-:5 MOV R1, R0") == (
        "reads R0 before LDS on line 1 has written it: wait for scoreboard 3"
    )
    assert message(f"--:-:-:-:2 {ACQUIRE};\n--:-:-:-:5 CCTL.IVALL") == (
        "may run before LDG on line 1 has finished: give that instruction a write scoreboard and wait for it"
    )


def test_copies_that_nothing_waits_for_are_no_hazard():
    assert kinds(f"{COPY}; --:-:0:-:1 LDGDEPBAR") == []


def test_only_the_blocking_barrier_of_older_chips_frees_the_registers_of_a_store():
    text = "--:-:-:-:2 STS [RZ], R0; --:-:-:-:6 {}BAR.SYNC 0x0; --:-:-:-:5 MOV R0, RZ"
    assert kinds(text.format(""), 75) == []
    assert kinds(text.format("@P0 "), 75) == kinds(text.format(""), 80) == ["scoreboard"]
    assert scheduled("STS [RZ], R0; BAR.SYNC 0x0; MOV R0, RZ", 75)[0].read is not None


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (".raw 0x000fe20000000000000000000000ffff", "reads and writes is not known"),
        ("--:-:-:-:5 @P0 BRX R2 0x0", "where this jump leads"),
    ],
)
def test_it_never_says_no_hazards_of_code_that_it_did_not_follow(text, reason, tmp_path, cli):
    (path := tmp_path / "k.sass").write_text(f"--:-:-:-:5 NOP;\n{text};\n--:-:-:-:5 EXIT;\n")
    code, out, error = cli("check", path)
    assert (code, "no hazards" in out + error) == (0, False)
    assert out.startswith(f"{path}:2: ") and "cannot tell" in out and reason in out
    assert cli("check", path, "--strict")[0] == 1
    found = check(path)
    assert (found, [doubt.line for doubt in found.cannot_tell]) == ([], [2])


def test_clean_code_passes_the_strict_check(tmp_path, cli):
    (path := tmp_path / "k.sass").write_text("EXIT;")
    assert cli("check", path, "--strict") == (0, "", "no hazards in 1 kernel, 1 instruction\n")


def test_a_missing_scoreboard_that_ptxas_always_sets_is_a_doubt():
    text = "--:-:{}:Y:f HMMA.1688.F32 R4, R8, R10, R4; 01:-:-:-:5 MOV R0, R4"
    assert (kinds(text.format(0), 75), kinds(text.format("-"), 75)) == ([], ["cannot tell"])


def test_a_permission_with_no_gpu_test_is_not_used_for_generating():
    assert queues_of(Arch(86), "slow_fp64", Standard.COMPILER) == Queues("fp64", "fp64")
    assert queues_of(Arch(86), "slow_fp64", Standard.REWRITE) == Queues()
    assert queues_of(Arch(90), "copy", Standard.REWRITE) == Queues(late_uniforms=True)


@pytest.mark.parametrize(
    ("arch", "first", "second", "cycles"),
    [
        (100, "HMMA.1688.F32 R4, R8, R10, R4", "FADD R0, R4, R4", 19),
        (120, "HMMA.16816.F32 R4, R8, R12, R4", "FADD R0, R4, R4", 28),
        (120, "IMMA.16816.S8.S8 R4, R8.ROW, R10.COL, R4", "MOV R0, R4", 26),
        (120, "VOTE.ANY P0, P1", "SEL R0, R1, R2, P0", 5),
        (120, "MOV R4, RZ", "DADD R0, R4, R4", 6),
    ],
)
def test_distances_on_blackwell(arch, first, second, cycles):
    assert required_distance(parse_instruction(first), parse_instruction(second), Arch(arch)) == cycles


@pytest.mark.parametrize(
    ("first", "then"),
    [
        ("LDS R0, [RZ]", BARRIER),
        ("STS [RZ], R0", "MEMBAR.SC.GPU"),
        ("LDS R0, [RZ]", "CALL.ABS.NOINC R6"),
        ("LDS R0, [RZ]", "BRX R6 0x0"),
        ("MEMBAR.ALL.CTA", "FENCE.VIEW.ASYNC.S"),
        ("FENCE.VIEW.ASYNC.S", "WARPGROUP.ARRIVE"),
        (ACQUIRE, "LDS R8, [RZ]"),
        ("TEX.LL R2, R0, R4, R6, UR4, 0x0, 2D", "STG.E desc[UR4][R8.64], R10"),
        ("STG.E desc[UR4][R8.64], R10", "TEX.LL R2, R0, R4, R6, UR4, 0x0, 2D"),
    ],
)
def test_the_scheduler_waits_where_no_register_is_shared(first, then):
    earlier, later, *_ = scheduled(f"{first}; {then}")
    assert {earlier.read, earlier.write} & set(later.waits)


@pytest.mark.parametrize(
    "text",
    [
        "LDS R0, [RZ]; MOV R5, RZ; --:-:-:-:5 MOV R1, R0",
        "LDS R0, [RZ]; --:-:-:-:5 MOV R1, R0",
        "STS [RZ], R0; --:-:-:-:5 MOV R0, RZ",
        "HMMA.16816.F32 R4, R8, R12, R4; --:-:-:-:1 MOV R1, R4",
        "--:-:-:-:1 ISETP.GT.AND P0, PT, R0, RZ, PT; @P0 MOV R1, R4",
        f"{ACQUIRE}; --:-:-:-:5 CCTL.IVALL",
        "MOV R0, RZ; ERRBAR; MOV R1, R0",
    ],
)
def test_the_scheduler_protects_prefixed_lines_and_leaves_them_as_written(text):
    assert kinds(text) == []
    written = [parse_instruction(line).control for line in text.split(";") if ":" in line]
    assert set(written) <= set(scheduled(text))


def test_the_scheduler_waits_for_everything_around_what_it_does_not_understand():
    load, move, unknown, after, _ = scheduled("LDS R0, [RZ]; MOV R1, RZ; TXD R6, R2, R2, R4, UR4, 0x0, 1D; MOV R9, RZ")
    assert (load.write in unknown.waits, unknown.write in after.waits, move.stall >= 11) == (True, True, True)


def test_the_scheduler_lets_a_commit_be_counted_before_the_wait():
    assert scheduled("LDGDEPBAR; DEPBAR.LE SB0, 0x0")[0].stall == 2


def test_the_scheduler_lets_results_land_before_a_call():
    *before, _, _ = scheduled("HMMA.16816.F32 R4, R8, R12, R4; CALL.ABS.NOINC R20")
    assert sum(control.stall for control in before) >= 24


def test_the_scheduler_gives_no_scoreboard_that_an_instruction_cannot_take():
    image = assemble(
        f".arch sm_90a\nWARPGROUP.ARRIVE; {PRODUCT}; {PRODUCT}, gsb0; WARPGROUP.DEPBAR.LE gsb0, 0x0; EXIT;"
    )
    assert [each.control.stall for each in read_kernels(image)[0].instructions[:4]] == [6, 3, 3, 2]
    recursion = (Path(__file__).parents[2] / "tools" / "campaign" / "kernels" / "recursion.cu").read_text()
    for options in (), ("-G",):
        assert ".raw" not in disassemble(rescheduled(cuda13("90", *options, source=recursion)))


@pytest.mark.parametrize("arch", [Arch(70), Arch(90), Arch(120)], ids=str)
def test_every_opcode_has_an_entry_and_all_but_blackwells_tensor_control_are_followed(arch):
    examples = (
        line.split(None, 2)
        for path in (ARCH_DIR / "encoding").glob("[A-Z]*.txt")
        for line in path.read_text().splitlines()
        if line.startswith("example")
    )
    instructions = [parse_instruction(text.removesuffix(";")) for _, _, text in examples]
    assert len({each.opcode for each in instructions}) > 160
    entries = {opcode for names in arch.facts("opcodes")["opcodes"] for opcode in names.split()}
    assert {each.opcode for each in instructions} <= entries
    unknown = {each.mnemonic for each in instructions if not profile_of(each, arch).understood}
    assert {each for each in unknown if not each.startswith(("UTC", "UVIRTCOUNT", "LDTM.STAT"))} == set()
