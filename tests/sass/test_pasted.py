import re

import pytest

from sassbench import AsmError, analyze, assemble, check, disassemble
from sassbench.assembly.assemble import source_kernels
from sassbench.cubin.image import open_cubin
from sassbench.sass.pasted import in_native_dialect
from tests.cubin.compilers import cuda13, nvdisasm_text

SUM = 'extern "C" __global__ void k(float* p, int n) { float s = 0;\n#pragma unroll 1\nwhile (n--) s += p[n]; *p = s; }'
HASTY = """
/*0000*/ S2R R0, SR_TID.X ;      /* 0x0000000000007919 */
                                 /* 0x000e220000002100 */
/*0010*/ IADD3 R5, R0, 0x7, RZ ; /* 0x0000000700057810 */
                                 /* 0x000fe20007ffe0ff */
/*0020*/ EXIT ;                  /* 0x000000000000794d */
                                 /* 0x000fea0003800000 */
"""
EXCERPT = "/*0030*/ NOP ;\n/*0040*/ NOP ;\n/*0050*/ @P0 BRA 0x40 ;\n/*0060*/ EXIT ;\n"


def controls(text):
    return [str(each.control) for each in source_kernels(text)[0].instructions]


def code(image):
    return open_cubin(image).code["k"].section.data


@pytest.mark.parametrize("arch", ["75", "90"])
def test_a_listing_with_hex_words_gives_the_compilers_code(arch):
    image = cuda13(arch, source=SUM)
    lines = re.findall(r"^(?:\s+/\*.*|\.L_x.*)$", nvdisasm_text(image, arch, "-c", "-hex"), re.MULTILINE)
    header = (
        f'Fatbin elf code:\n=====\narch = sm_{arch}\n\tcode for sm_{arch}\n\t\tFunction : k\n\t.headerflags\t@"X"\n'
    )
    text = header + "\n".join(lines) + "\n\t\t..........\n"
    assert code(assemble(text, into=image)) == code(assemble(text.replace("\n", "\r\n"), into=image)) == code(image)


def test_check_judges_the_control_codes_in_the_hex_words():
    assert [(hazard.kind, hazard.line) for hazard in check(HASTY.encode())] == [("scoreboard", 4)]


def test_a_written_prefix_wins_over_hex_words_and_one_word_alone_is_a_comment():
    assert controls(HASTY.replace("IADD3", "01:-:-:-:3 IADD3"))[1] == "[B0-----:R-:W-:-:S03]"
    assert check(re.sub(r"\n +/\*.*", "", HASTY).encode()) == []


def test_annotations_are_control_codes():
    text = "LDS R4, [R2] &rd=0x1 &wr=0x2 ?trans2;\nIMAD R5, R4, R4, RZ &req={1,2} ?WAIT5_END_GROUP;\nEXIT ?trans5;"
    assert controls(text) == ["[B------:R1:W2:-:S02]", "[B-12---:R-:W-:Y:S05]", "[B------:R-:W-:-:S05]"]


@pytest.mark.parametrize(("notes", "reason"), [("&wr=0x9 ?trans1", "cannot read"), ("&wr=0x1", "need a stall")])
def test_an_annotation_is_never_dropped(notes, reason):
    with pytest.raises(AsmError, match=f"2.*{reason}"):
        assemble(f"NOP;\nLDS R4, [R2] {notes};\nEXIT;")


def test_the_older_prefix_and_a_listing_from_triton():
    assert controls("[----:B------:R-:W1:-:S02] /*0000*/ LDS R6, [R2] ;") == ["[B------:R-:W1:-:S02]"]
    assert source_kernels("Function:count\n--:-:-:-:5\tEXIT;\n")[0].name == "count"


@pytest.mark.parametrize("text", [EXCERPT, "NOP ;\n" + EXCERPT.replace("0030", "0000")])
def test_a_jump_goes_by_the_address_comments(text):
    assert [row.details["instructions"] for row in analyze(text).select(metric="cycles_per_iteration")] == [2]


def test_a_jump_out_of_the_listing_is_never_let_pass():
    with pytest.raises(AsmError, match="L_at_10"):
        assemble(EXCERPT.replace("0x40", "0x10"))
    (hazard,) = check(b"@P0 BRA 0x900; EXIT;", strict=True)
    assert "outside the kernel" in hazard.message


def test_native_text_is_left_as_it_is():
    for text in disassemble(cuda13("90")), "/*\nWhy? Because a & b;\n*/ EXIT; // Function : k":
        assert in_native_dialect(text, "") == text
