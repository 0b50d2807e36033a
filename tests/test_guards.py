"""One test for each guard against wrong code, so that removing the guard fails it."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from sassbench import AsmError, assemble
from sassbench.analysis.hazards import find_hazards
from sassbench.arch import Arch
from sassbench.assembly.assemble import source_kernels
from sassbench.assembly.snippet import read_snippet
from sassbench.device.job import Job, Launch
from sassbench.probes.probe import Experiment, Point
from sassbench.probes.runner import Runner
from sassbench.probes.target import Target, typical_device
from sassbench.tuning.controls import with_controls
from sassbench.tuning.proof import refutation
from sassbench.tuning.search import Candidate
from sassbench.tuning.tune import tune


def kernel(text):
    return source_kernels(text, Arch(90))[0]


def kinds(text):
    return [hazard.kind for hazard in find_hazards(kernel(text))]


def test_a_wrong_search_result_is_never_written(monkeypatch):
    original = assemble("S2R R0, SR_TID.X; FADD R2, R0, R0; STS [R0], R2; EXIT;")

    def wrong(old):
        code = list(old.instructions)
        code[1] = code[1]._replace(opcode="FMUL")
        return Candidate(replace(old, instructions=tuple(code)), range(len(code)), {})

    monkeypatch.setattr("sassbench.tuning.tune.search", wrong)
    tuned = tune(original)
    assert tuned.content == original
    assert "proof failed" in tuned.unchanged["kern"]


def test_an_instruction_may_not_leave_its_block():
    old = kernel("--:-:-:-:6 MOV R0, 0x1; --:-:-:-:6 @P0 EXIT; --:-:-:-:6 MOV R2, 0x2; --:-:-:-:6 EXIT;")
    assert "left its block" in refutation(old, old.reordered([2, 1, 0, 3]), [2, 1, 0, 3])


def test_stores_keep_their_order():
    old = kernel("--:-:-:-:6 STS [R0], R2; --:-:-:-:6 STS [R0], R3; --:-:-:-:6 EXIT;")
    assert "side effects" in refutation(old, old.reordered([1, 0, 2]), [1, 0, 2])


def test_a_guarded_write_keeps_the_old_value():
    text = "MOV R2, 0x1; @P0 MOV R{0}, 0x2; STS [RZ], R{0}; EXIT;"
    assert "would not read" in refutation(kernel(text.format(2)), kernel(text.format(3)), range(4))


def test_a_stale_reuse_flag_is_removed():
    old = kernel("--:-:-:-:5 FFMA R0, R0.reuse, R1, R2; --:-:-:-:5 FFMA R3, R0, R1, R2; --:-:-:-:5 EXIT;")
    assert find_hazards(with_controls(old, ())) == []


@pytest.mark.parametrize(
    ("text", "found"),
    [
        # The wait comes one cycle after the scoreboard is taken; the yield keeps the other rule quiet.
        ("--:-:0:Y:1 LDS R0, [RZ]; 01:-:-:-:5 MOV R1, R0", "scoreboard"),
        # DEPBAR lets the youngest load stay outstanding.
        ("--:-:0:-:2 LDS R0, [RZ]; --:-:0:-:2 LDS R1, [RZ]; --:-:-:-:4 DEPBAR.LE SB0, 0x1;"
         "--:-:-:-:5 MOV R2, R1", "scoreboard"),
        # P0 changes, so @P0 and @!P0 no longer exclude each other.
        ("--:-:0:-:2 @P0 LDS R0, [RZ]; --:-:-:Y:f ISETP.NE.AND P0, PT, R4, RZ, PT;"
         "--:-:-:-:5 @!P0 MOV R1, R0", "scoreboard"),
        # A guarded write may not happen, so the first result is still read too early.
        ("--:-:-:-:1 @P1 FADD R0, R2, R3; --:-:-:-:1 @P0 FADD R0, R2, R3; --:-:-:-:5 @!P0 FADD R4, R0, R3", "stall"),
        # A load inside a subroutine is still outstanding after the return.
        ("--:-:-:-:5 CALL.REL.NOINC f; --:-:-:-:5 MOV R1, R0; --:-:-:-:5 EXIT; f: --:-:0:-:2 LDS R0, [RZ];"
         "--:-:-:-:5 RET.REL.NODEC R4 0x0", "scoreboard"),
    ],
)  # fmt: skip
def test_hazards_that_must_be_found(text, found):
    assert found in kinds(text + "; --:-:-:-:5 EXIT;")


def test_running_past_the_end():
    assert kinds("--:-:-:-:5 MOV R0, RZ;") == ["exit"]


def test_a_guarded_load_does_not_make_a_descriptor_sure():
    with pytest.raises(AsmError, match="no register is sure"):
        assemble("@UP0 ULDC.64 UR8, c[0x0][0x118]; LDG.E R0, [R2.64]; EXIT;", arch=80)


def test_a_snippet_has_hazards_between_iterations():
    assert [hazard.kind for hazard in read_snippet("--:-:-:-:1 FADD R0, R0, R1;", Arch(90)).hazards()] == ["stall"]


@pytest.mark.parametrize(
    "code",
    ["--:-:-:-:1 FADD R0, R2, R3; --:-:-:-:5 FADD R4, R0, R3", "--:-:-:-:1 WARPSYNC.ALL"],
    ids=["a hazard", "less than ptxas gives"],
)
def test_a_hazard_blocks_the_launch(code):
    target = Target(Arch(90), "sass", typical_device(Arch(90)))
    program = target.from_source(f".kernel probe\n{code}; EXIT;", "bad")
    launched = []
    runner = Runner(target, SimpleNamespace(run=launched.append))
    experiment = Experiment(Job([], [Launch(program.binary, [])]), program, lambda outcome: [])
    runner.run_point("bad", Point({}, {"cpi": "cycles"}, lambda: experiment))
    assert launched == []
    assert "hazard" in runner.rows[0].reason
