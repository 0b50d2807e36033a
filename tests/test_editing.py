import runpy
from pathlib import Path

import numpy as np
import pytest

from sassbench import AsmError, InputError, assemble, check, verify
from sassbench.cubin.read import read_kernels
from sassbench.editing import rewrite
from tests.cubin.compilers import cuda13

EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "balance_moves.py"))["balance_moves"]
LOOP = """
--:-:0:-:2 LDS R2, [RZ];
--:-:-:-:6 MOV R9, 0x1;
01:-:-:-:6 MOV R8, 0x2;
top: --:-:-:-:5 FADD R2, R2, R2;
--:-:-:Y:d FSETP.LT.AND P0, PT, R2, RZ, PT;
--:-:-:-:5 @P0 BRA top;
--:-:-:-:2 STS [RZ], R2;
--:-:-:-:5 EXIT;
"""
MOVES = """extern "C" __global__ void k(float* p, int n) {
    float *own = p + 4 * (blockIdx.x * blockDim.x + threadIdx.x), a = own[0], b = own[1], c = own[2], d = own[3];
#pragma unroll 1
    for (int i = 0; i < n; i++) { float next = a * b + c * d; a = b, b = c, c = d, d = next; }
    own[0] = a, own[1] = b, own[2] = c, own[3] = d;
}"""


def edited(edit):
    (kernel,) = read_kernels(image := rewrite(assemble(LOOP), edit))
    assert check(image, strict=True) == []
    return kernel


def opcodes(kernel):
    return " ".join(each.opcode for each in kernel.instructions).partition(" EXIT")[0]


def test_a_pass_sees_blocks_loops_and_dataflow():
    seen = []
    original = assemble(LOOP)
    assert rewrite(original, seen.append) == original
    (kernel,) = seen
    ((body,),) = kernel.loops
    add, compare, branch = body
    assert [len(block) for block in kernel.blocks[:3]] == [3, 3, 2]
    assert (add.text, add.operands, branch.guard) == ("FADD R2, R2, R2", ("R2", "R2", "R2"), "@P0")
    assert (compare.reads, compare.writes, compare.has_side_effects) == ({"R2"}, {"P0"}, False)
    assert (kernel.live_after(compare), kernel.live_after(kernel.lines[6])) == ({"R2", "P0"}, set())


def test_a_guarded_write_and_unseen_code_keep_a_register_live():
    seen = []
    rewrite(b"MOV R4, RZ; @P0 MOV R4, 0x1; CALL.ABS.NOINC R6; EXIT;", seen.append)
    assert "R4" in seen[0].live_after(seen[0].lines[0])


def test_removed_arithmetic_leaves_its_wait_behind():
    def remove_moves(kernel):
        for line in kernel.lines[1:3]:
            kernel.remove(line)

    kernel = edited(remove_moves)
    assert opcodes(kernel) == "LDS NOP NOP FADD FSETP BRA STS"
    assert kernel.instructions[2].control.wait == 1


def test_a_jump_lands_on_what_is_inserted_and_stalls_are_raised():
    kernel = edited(lambda kernel: kernel.insert(kernel.lines[3], "FMUL R2, R2, R9"))
    assert opcodes(kernel) == "LDS MOV MOV FMUL FADD FSETP BRA STS"
    assert kernel.labels[kernel.instructions[6].operands[-1].pattern] == 3
    assert [each.control.stall for each in kernel.instructions[1:4]] == [6, 6, 4]


def test_a_moved_load_makes_the_kernel_be_scheduled_anew():
    kernel = edited(lambda kernel: kernel.move(kernel.lines[0], kernel.lines[2]))
    assert opcodes(kernel) == "MOV LDS MOV FADD FSETP BRA STS"
    assert kernel.instructions[1].control.write in kernel.instructions[3].control.waits


def test_the_register_count_follows_an_edit_and_a_rename():
    assert edited(lambda kernel: kernel.replace(kernel.lines[1], "MOV R40, RZ")).registers == 43
    assert edited(lambda kernel: kernel.rename({"R2": "R50"})).registers == 53


@pytest.mark.parametrize(
    ("edit", "error", "message"),
    [
        (lambda k: k.remove(k.lines[7]), InputError, "does not pass the check"),
        (lambda k: k.insert(k.lines[0], "FMUL R2, R2"), AsmError, "FMUL"),
        (lambda k: k.insert(k.lines[0], "--:-:-:-:1 NOP"), InputError, "no control prefix"),
        (lambda k: [k.remove(k.lines[1]), k.remove(k.lines[1])], InputError, "already been"),
        (lambda k: k.rename({"R9": "R2"}), InputError, "cannot rename"),
    ],
)
def test_a_bad_edit_is_refused_and_nothing_is_written(edit, error, message, tmp_path):
    with pytest.raises(error, match=message):
        rewrite(LOOP.encode(), edit, tmp_path / "out.sass")
    assert list(tmp_path.iterdir()) == []


def test_the_example_changes_a_listing():
    result = rewrite(b"MOV R1, R0; @!P0 MOV R2, R1; EXIT;", EXAMPLE).decode()
    assert "MOV R1, R0" in result and "@!P0 IMAD.MOV.U32 R2, RZ, RZ, R1" in result


def respell_and_reload(kernel):
    EXAMPLE(kernel)
    load = next(line for line in kernel.lines if line.mnemonic.startswith("LDG") and not line.reads & line.writes)
    kernel.insert(load, load.text)


@pytest.mark.gpu
@pytest.mark.parametrize("edit", [EXAMPLE, respell_and_reload])
def test_an_edited_kernel_gives_the_same_bits(gpu, edit):
    original = cuda13(str(gpu.info.arch), source=MOVES)
    image, blocks = rewrite(original, edit), 16 * gpu.info.sms
    values = np.random.default_rng(0).uniform(-0.7, 0.7, 1024 * blocks).astype(np.float32)
    found = verify(original, image, kernel="k", grid=blocks, block=256, arguments=[values, np.int32(5)], repeats=3)
    assert (image != original, found.identical, found.wrote) == (True, True, True)
