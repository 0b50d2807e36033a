import re

import pytest

from sassbench import AsmError, analyze, assemble, check, disassemble
from sassbench.assembly.assemble import source_kernels
from sassbench.cubin.image import open_cubin
from sassbench.cubin.read import read_kernels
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


@pytest.mark.parametrize("arch", ["75", "90"])
def test_a_whole_file_from_nvdisasm_goes_back_into_its_cubin(arch):
    image = cuda13(arch)
    assert assemble(nvdisasm_text(image, arch, "-hex"), into=image) == image


def test_a_whole_file_from_nvdisasm_keeps_its_calls_and_jump_tables():
    ours = {kernel.name: kernel for kernel in read_kernels(cuda13("90"))}
    for pasted in source_kernels(nvdisasm_text(cuda13("90"), "90", "-hex")):
        assert (pasted.functions, pasted.indirect_targets) == (
            ours[pasted.name].functions,
            ours[pasted.name].indirect_targets,
        )
    caller = next(each for each in source_kernels(nvdisasm_text(cuda13("90"), "90")) if each.name == "subroutines")
    calls = {index + 1 for index, each in enumerate(caller.instructions) if each.opcode == "CALL"}
    moves = [each.operands[1] for each in caller.instructions if each.opcode == "MOV"]
    assert {caller.labels[operand.pattern] for operand in moves if operand.kind == "label"} == calls != set()


def test_a_pasted_listing_that_has_moved_needs_its_anchors():
    text = nvdisasm_text(cuda13("90"), "90", "-hex").replace("\n        /*0010*/  ", "\nNOP;\n        /*0010*/  ")
    with pytest.raises(AsmError, match=r"anchor|label"):
        assemble(text, into=cuda13("90"))


CUASM = """// --------------------- FileHeader --------------------------
\t.__elf_ident_osabi      51
\t.__elf_flags            0x4b054b \t\t// Flags, SM_75(0x4b), COMPUTE_75(0x4b)
\t.section  "", 0, SHT_NULL
\t.section  ".shstrtab", 0, SHT_STRTAB
    /*0000*/ .byte 0x00, 0x2e
\t.section\t.text.k,"ax",@progbits
\t.__section_size         0x200 \t// maybe updated by assembler
  \t.sectioninfo\t@"SHI_REGISTERS=12"
        .type           k,@function
        .other          k,@"STO_CUDA_ENTRY STV_DEFAULT"
  k:
  .text.k:
      [B------:R-:W-:Y:S08]         /*0000*/                   MOV R2, 32@lo(table) ;
      [B------:R-:W-:-:S05]         /*0010*/                   EXIT ;
\t.section\t.nv.global,"aw",@nobits
  table:
  \t.zero\t\t4
"""
PROFILE = """==PROF== Connected to process 1
"Kernel Name","void acme::halve<(int)4>(float *)",
"Address","Source","# Samples"
"0x7fa000001200","      S2R R0, SR_TID.X","3"
"0x7fa000001210","      SHF.R.U32.HI R0, RZ, 0x1, R0","41"
"0x7fa000001220","      ISETP.NE.AND P0, PT, R0, RZ, PT","38"
"0x7fa000001230","@P0   BRA 0x7fa000001210","90"
"0x7fa000001240","      EXIT","1"
"""
DEBUGGER = """(cuda-gdb) disassemble
Dump of assembler code for function halve(float*):
   0x00007fa000001200 <+0>:\tS2R R0, SR_TID.X
=> 0x00007fa000001210 <+16>:\tSHF.R.U32.HI R0, RZ, 0x1, R0
*> 0x00007fa000001220 <+32>:\tISETP.NE.AND P0, PT, R0, RZ, PT
   0x00007fa000001230 <+48>:\t@P0 BRA 0x10
   0x00007fa000001240 <+64>:\tEXIT
End of assembler dump.
"""


def test_a_whole_file_from_cuassembler():
    (kernel,) = source_kernels(CUASM)
    assert (kernel.name, str(kernel.arch), kernel.registers, kernel.relocated) == ("k", "sm_75", 12, {0})
    assert [(each.line, each.control.stall) for each in kernel.instructions] == [(14, 8), (15, 5)]


@pytest.mark.parametrize(
    "text",
    [
        PROFILE,
        PROFILE.replace("BRA 0x7fa000001210", "BRA 0x10").replace("\n", "\r\n"),
        DEBUGGER,
        DEBUGGER.replace("<+", "<halve(float*)+").replace("BRA 0x10", "BRA 0x7fa000001210 <halve(float*)+16>"),
    ],
    ids=["profiler", "profiler with offsets", "debugger", "debugger with names"],
)
def test_code_at_its_loaded_addresses(text):
    (row,) = analyze(text).select(metric="cycles_per_iteration")
    assert (row.params["kernel"], row.details["instructions"]) == ("halve", 3)


def test_a_profile_of_several_launches_and_one_that_cannot_be_read():
    assert [kernel.name for kernel in source_kernels(PROFILE * 2)] == ["halve", "halve_2"]
    with pytest.raises(AsmError, match="--print-source sass"):
        assemble(PROFILE.replace('"Address"', '"Line No","Source","Address"'))
    with pytest.raises(AsmError, match=r"5: this row"):
        assemble(PROFILE.replace("0x7fa000001210", "...", 1))


def test_a_listing_of_several_architectures():
    text = "\tcode for sm_52\n" + "".join(f"\tcode for sm_{n}\n\tFunction : k\nMOV R0, {n};\nEXIT;\n" for n in (80, 90))
    with pytest.raises(AsmError, match="sm_80, sm_90: choose one with --arch"):
        assemble(text)
    assert "MOV R0, 0x50" in disassemble(assemble(text, arch=80))


@pytest.mark.parametrize("command", ["asm", "check", "analyze", "tune"])
def test_every_command_names_ptx_and_gives_advice_on_turingas_that_works(command, cli, tmp_path):
    arguments = command, (file := tmp_path / "a"), *(["-o", tmp_path / "out"] if command in ("asm", "tune") else [])
    file.write_text("// Generated\n.version 9.0\n.target sm_90\n.entry k() { mov.b64 %rd1, {%r1, %r2}; }\n")
    assert "this is PTX, not SASS: compile it with `ptxas -arch sm_90" in cli(*arguments)[2]
    file.write_text("<regs>\n0-3 : a, b, c, d\n</regs>\n--:-:-:-:2 FFMA a, b, c, d;\n--:-:-:-:2 EXIT;\n")
    assert cli(*arguments)[2].endswith("add --dialect turingas\n")
    assert cli(*arguments, "--dialect", "turingas")[0] == 0


@pytest.mark.parametrize(
    ("line", "declaration", "warning"),
    [
        ("STS [0x400], RZ;", ".shared 4", "uses shared memory and declares none"),
        ("LDC R0, c[0x0][0x218];", ".param p, 12", "c[0x0][0x218], a parameter"),
        ("LDC R0, c[0x3][0x0];", ".const table, 4", "c[0x3], a constant bank"),
    ],
)
@pytest.mark.parametrize("count", [1, 40])
def test_undeclared_memory_gives_a_warning(line, declaration, warning, count, cli, tmp_path):
    file, output = tmp_path / "a.sass", tmp_path / "a.cubin"
    for head in "", declaration:
        file.write_text(head + f"\n{line}" * count + "\nEXIT;")
        results = cli("check", file), cli("asm", file, "-o", output)
        assert [(code, warning in error) for code, _, error in results] == [(0, not head)] * 2


@pytest.mark.parametrize(
    ("addresses", "message"),
    [("x 0x1010 0x1020", "has no address"), ("0x1010 0x1000 0x1020", "unsorted"), ("0x1000 0x1020 0x1030", "unsorted")],
)
def test_no_row_of_a_profilers_table_is_lost_or_moved_in_silence(addresses, message):
    def table(addresses):
        rows = zip(addresses.split(), ("MOV R0, RZ", "MOV R1, R0", "EXIT"), strict=True)
        return '"Address","Source"\n' + "".join(f'" {address} ","{code}"\n,\n' for address, code in rows)

    assert "MOV R0, RZ" in disassemble(assemble(table("0x1000 0x1010 0x1020"), arch=90))
    with pytest.raises(AsmError, match=message):
        assemble(table(addresses), arch=90)


def test_analyze_finds_a_kernel_whatever_its_line_ends():
    lines = ["// a comment", ".kernel own", "MOV R0, RZ;", "EXIT;"]
    assert {analyze(end.join(lines)).rows[0].params["kernel"] for end in ("\n", "\r\n", "\r")} == {"own"}
