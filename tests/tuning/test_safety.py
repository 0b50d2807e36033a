"""A rewrite keeps whatever protection it does not understand."""

from dataclasses import replace

import pytest

from sassbench import InputError, tune
from sassbench.analysis.rules import Standard
from sassbench.analysis.scoreboards import unfinished
from sassbench.analysis.usage import usage_of
from sassbench.arch import Arch
from sassbench.assembly.assemble import source_kernels
from sassbench.tuning.controls import with_controls
from sassbench.tuning.kept import kept_positions
from sassbench.tuning.proof import refutation
from sassbench.tuning.regions import graph, regions
from sassbench.tuning.search import Unchanged, require_understood


def kernel(text, arch=90):
    return source_kernels(f"{text}; --:-:-:-:5 EXIT;", Arch(arch, "a" * (arch == 90)))[0]


def changed(old, index, **control):
    code = list(old.instructions)
    code[index] = code[index]._replace(control=code[index].control._replace(**control))
    return replace(old, instructions=tuple(code))


def test_a_store_keeps_its_register_across_a_barrier():
    text = "--:-:-:-:6 MOV R4, RZ; --:-:-:-:2 STS [RZ], R4; --:-:-:-:6 BAR.SYNC.DEFER_BLOCKING 0x0;"
    with pytest.raises(InputError, match="before STS"):
        tune(f"{text} --:-:-:-:6 MOV R5, RZ; --:-:-:-:5 EXIT;".encode(), rename={"R5": "R4"})


@pytest.mark.parametrize(
    ("index", "control", "reason"),
    [
        (1, {"wait": 0}, "a wait before STS"),
        (3, {"wait": 0}, "a wait before EXIT"),
        (2, {"read": None}, "other scoreboards"),
        (2, {"stall": 3}, "shorter stall"),
        (3, {"stall": 2}, "shorter stall"),
    ],
)
def test_the_proof_refuses_to_lose_what_no_register_needs(index, control, reason):
    old = kernel("--:-:0:-:2 LDS R0, [RZ]; 01:-:-:-:1 MOV R2, RZ; --:1:-:-:4 STS [RZ], R3; 02:-:-:-:9 MOV R5, RZ")
    assert refutation(old, old, range(5)) is None
    assert reason in refutation(old, changed(old, index, **control), range(5))


def test_a_wait_may_not_move_above_the_instruction_that_it_is_for():
    old = kernel("--:-:-:-:1 MOV R2, RZ; --:-:0:-:2 LDS R0, [RZ]; 01:-:-:-:4 STS [RZ], R3")
    assert "would be lost" in refutation(old, changed(changed(old, 2, wait=0), 0, wait=1), range(4))


def test_the_proof_holds_a_rewrite_to_the_strict_rules():
    text = "--:-:-:-:1 MOV R2, RZ; --:-:-:-:2 MOV R{}, 0x1"
    assert "would have a hazard" in refutation(kernel(text.format(3)), kernel(text.format(2)), range(3))


def test_a_stall_with_no_known_purpose_stays_where_it_is():
    old = kernel("--:-:-:-:4 FADD R0, R1, R2; --:-:-:-:7 FADD R3, R0, R2; --:-:-:-:1 FADD R4, R1, R2")
    usage = usage_of(old, Standard.REWRITE)
    assert (kept := kept_positions(usage)) == {1}
    assert list(regions(usage, 0, kept)) == [range(1), range(2, 4)]
    assert with_controls(old, [range(4)], kept).instructions[1].control.stall == 7
    assert "has moved" in refutation(old, old.reordered([0, 2, 1, 3]), [0, 2, 1, 3])


def test_arithmetic_just_after_a_barrier_is_left_alone():
    old = kernel("--:-:-:-:6 BAR.SYNC.DEFER_BLOCKING 0x0;" + ";".join(f"--:-:-:-:2 MOV R{n}, RZ" for n in range(8)))
    assert kept_positions(usage_of(old, Standard.REWRITE)) == {1, 2, 3, 4, 5}


@pytest.mark.parametrize(
    ("arch", "producer"),
    [(75, "HMMA.1688.F32 R4, R8, R10, R4"), (80, "DADD R4, R8, R10"), (90, "FADD R4, R8, R10")],
)
def test_a_reader_stays_below_the_wait_for_its_producer(arch, producer):
    old = kernel(f"--:-:0:Y:f {producer}; 01:-:-:-:2 MOV R0, RZ; --:-:-:-:2 MOV R1, R4", arch)
    usage = usage_of(old, Standard.REWRITE)
    _, wait, _, reader, _ = graph(usage, unfinished(usage), range(4))
    assert (wait.wait, 1 in reader.after) == (1, True)


@pytest.mark.parametrize(
    ("arch", "text", "reason"),
    [
        (75, "--:-:-:-:2 STS [RZ], R0; --:-:-:-:6 BAR.SYNC 0x0; --:-:-:-:2 MOV R0, RZ", "no GPU test backs"),
        (90, "--:-:-:-:1 FADD R0, R1, R2; --:-:-:-:1 FADD R3, R0, R2", "already finds a hazard"),
        (90, "TEX.LL R2, R0, R4, R6, UR4, 0x0, 2D", "which registers TEX can take"),
        (90, ".raw 0x000fe20000000000000000000000ffff", "not fully known"),
        (90, "USETMAXREG.DEALLOC.CTAPOOL 0x28", "trade registers"),
        (90, "--:-:-:-:5 BRX R2 0x0", "targets are not known"),
    ],
)
def test_what_cannot_be_proven_is_not_touched(arch, text, reason):
    with pytest.raises(Unchanged, match=reason):
        require_understood(kernel(text, arch))


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("MOV R0, RZ", "MOV R0, RZ; NOP", "control flow differs"),
        ("a: NOP; b: NOP; @P0 BRA a", "a: NOP; b: NOP; @P0 BRA b", "control flow differs"),
        ("NOP; a: NOP", "a: NOP; NOP", "control flow differs"),
        ("MOV R0, 0x1", "MOV R0, 0x2", "not the instruction that it was"),
    ],
)
def test_the_proof_refuses_other_code(old, new, reason):
    assert reason in refutation(kernel(old), kernel(new), range(len(kernel(old).instructions)))


def test_the_proof_lets_plain_arithmetic_move_and_stall_less():
    old = kernel("--:-:-:-:2 MOV R0, RZ; --:-:-:-:2 MOV R1, RZ")
    assert refutation(old, changed(old, 0, stall=1).reordered([1, 0, 2]), [1, 0, 2]) is None
