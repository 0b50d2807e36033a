"""Reading in bulk must never differ from reading a line at a time: not in bytes, hazards or errors."""

import random
import re

import pytest

from sassbench import AsmError
from sassbench.analysis.hazards import find_hazards
from sassbench.arch import Arch, known_archs
from sassbench.assembly.assemble import assemble_source, source_kernels
from sassbench.cubin.code import encode_kernel, register_count
from sassbench.sass import bulk, tables
from sassbench.sass.batches import parts
from sassbench.sass.control import Control
from sassbench.sass.decode import decode_word
from sassbench.sass.encode import encode_word
from sassbench.sass.instruction import branch_target
from sassbench.sass.operands import common_operand, parse_operand
from sassbench.sass.syntax import format_instruction
from sassbench.sass.tables import table_owner
from tools.bench_assembler import varied_lines

TURING = Arch(75)
EXIT = "--:-:-:-:5 EXIT;\n"


def outcome(text, arch, dialect):
    try:
        (kernel,), cubin = assemble_source(text, arch, dialect=dialect)
    except AsmError as error:
        return error.problems
    hazards = find_hazards(kernel)
    return cubin, hazards, [instruction._replace(text="") for instruction in kernel.instructions]


def both_ways(text, arch=TURING, dialect="native"):
    in_bulk = outcome(text, arch, dialect)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bulk, "FEWEST_ROWS", len(text))
        assert outcome(text, arch, dialect) == in_bulk
    return in_bulk


def batched_share(kernel):
    return 1 - len(parts(kernel.instructions)[1]) / len(kernel.instructions)


@pytest.mark.parametrize("arch", sorted(set(map(table_owner, known_archs()))), ids=str)
def test_every_form_gets_its_own_words_back(arch):
    rng, words = random.Random(arch.number), []
    for example in rng.sample(list(tables.examples(arch)), 250):
        if branch_target(example) is None:
            shapes = tuple(operand.shape for operand in example.operands)
            varying = tables.forms(example.opcode, arch, shapes)[0].field_mask & ~(
                3 << 16 | 3 << 24 | 3 << 32 | 3 << 64
            )
            word = encode_word(example._replace(control=Control(5)), arch)
            words += [word ^ rng.getrandbits(128) & rng.getrandbits(128) & varying for _ in range(14)]
    words = [
        word for word in words if not decode_word(word, arch).is_raw and "desc" not in str(decode_word(word, arch))
    ]
    rng.shuffle(words)
    (kernel,) = source_kernels("".join(format_instruction(decode_word(word, arch)) + "\n" for word in words), arch)
    assert batched_share(kernel) > 0.5
    assert encode_kernel(kernel) == b"".join(word.to_bytes(16, "little") for word in words)


@pytest.mark.parametrize(("dialect", "arch"), [("native", 75), ("turingas", 75), ("turingas", 90)])
@pytest.mark.parametrize("seed", range(3))
def test_a_program_with_hazards(dialect, arch, seed):
    rng = random.Random(seed)
    text = "\n".join(varied_lines(600, seed)).replace("@!P2", "@!PT") + "\n"
    text = re.sub(r"R1\d\d", lambda _: f"R{2 * rng.randrange(30)}", text)
    if dialect == "turingas":
        text = text.replace(":3  ", ":-  ").replace(", !PT", "")
    assert batched_share(source_kernels(text, TURING, dialect=dialect)[0]) > 0.6
    _, hazards, _ = both_ways(text, Arch(arch), dialect)
    assert {"stall", "scoreboard"} <= {hazard.kind for hazard in hazards}


@pytest.mark.parametrize("dialect", ["native", "turingas"])
def test_a_slip_of_one_key(dialect):
    rng, refused = random.Random(0), 0
    lines = [line for line in varied_lines(500) if re.search(r"FFMA|LDS|IADD3", line)]
    for _ in range(80):
        text = "\n".join(lines) + "\n" + EXIT
        place = rng.randrange(len(text) - len(EXIT))
        slipped = text[:place] + rng.choice(["", *"019af-Y!,; @R.:\n["]) + text[place + 1 :]
        refused += not isinstance(both_ways(slipped, dialect=dialect)[0], bytes)
    assert 20 < refused < 80


@pytest.mark.parametrize(
    ("usual", "odd", "message"),
    [
        ("LDS.U.64 R4, [R0+0x8]", "LDS.U.64 R5, [R0+0x8]", "multiple of 2"),
        ("LDS.U.64 R4, [R0+0x8]", "LDS.U.128 R6, [R0+0x8]", "multiple of 4"),
        ("LDS R4, [R0+0x8]", "LDS R4, [R0+0x8000000]", "out of range"),
        ("IMAD.IADD R0, R1, 0x1, R2", "IMAD.IADD R0, R1, 0x2, R2", "does not describe"),
        ("FADD R0, R1, 1", "FADD R0, R1, ", "missing"),
        ("BAR.SYNC R1, R1", "BAR.SYNC R1, R2", "must be the same"),
        ("@P0 MOV R0, R1", "@P7 MOV R0, R1", "P7"),
    ],
)
def test_one_wrong_row_is_named(usual, odd, message):
    rows = [usual] * 7 + [odd] + [usual] * 2
    (problem,) = both_ways("".join(f"--:-:-:-:5 {row};\n" for row in rows) + EXIT)
    assert problem.line == 8
    assert message in problem.message


def test_the_widest_row_sets_the_register_count():
    rows = [f"--:-:0:-:5 LDS.U.128 R{first}, [R0];\n" for first in (4, 8, 12, 100, 16, 20, 24)]
    (kernel,) = source_kernels("".join(rows) + EXIT, TURING)
    assert batched_share(kernel) > 0.8
    assert register_count(kernel) == 106


def test_a_name_holds_only_after_its_directive():
    rows = "--:-:-:-:5 MOV R0, total;\n" * 8
    assert [problem.line for problem in both_ways(f"{rows}.reg total, R4\n{rows}{EXIT}")] == list(range(1, 9))


@pytest.mark.parametrize("text", ["0x1f", " [R2+0x10]", "[R2.64+0x0]", "desc[UR4][R2.64+0xfc] ", "c[0x3][0x160]"])
def test_the_quick_reading_of_an_operand_is_the_full_one(text):
    assert common_operand(text) == parse_operand(text)
