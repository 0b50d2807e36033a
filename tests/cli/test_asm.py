import signal

import pytest

from sassbench import assemble
from sassbench.cubin.read import read_kernels
from tests.cubin.compilers import cuda13


def test_disasm_then_asm_into_gives_the_same_file(cli, tmp_path):
    base, listing, again = (tmp_path / name for name in ("base.cubin", "base.sass", "again.cubin"))
    base.write_bytes(cuda13("90"))
    assert cli("disasm", base, "-o", listing) == (0, "", "")
    assert cli("disasm", base) == (0, listing.read_text(), "")
    code, out, err = cli("asm", listing, "--into", base, "-o", again)
    assert (code, out, "warning" in err) == (0, "", False)
    assert again.read_bytes() == base.read_bytes()


def test_errors_name_the_file_and_leave_the_output_alone(cli, tmp_path):
    source, output = tmp_path / "k.sass", tmp_path / "k.cubin"
    source.write_text("MOV R300, RZ;\nFROB;\n")
    output.write_bytes(b"earlier")
    code, _, err = cli("asm", source, "-o", output)
    assert code == 2
    assert f"{source}:1:5: " in err
    assert f"{source}:2:1: " in err
    assert output.read_bytes() == b"earlier"


def test_a_hazard_is_a_warning(cli, tmp_path):
    source, output = tmp_path / "k.sass", tmp_path / "k.cubin"
    source.write_text("--:-:-:-:1 IADD3 R0, R1, R1, RZ;\n--:-:-:-:1 IADD3 R2, R0, R0, RZ;\n--:-:-:-:5 EXIT;\n")
    code, _, err = cli("asm", source, "-o", output, "--arch", "7.5")
    assert code == 0
    assert f"warning: {source}:2" in err
    assert output.read_bytes() == assemble(source, arch=75)


def test_the_input_is_never_overwritten(cli, tmp_path):
    source = tmp_path / "k.sass"
    source.write_text("EXIT;")
    code, _, err = cli("asm", source, "-o", source)
    assert (code, "would overwrite the input" in err, source.read_text()) == (2, True, "EXIT;")


def test_turingas_options_and_the_flags_that_an_error_names(cli, tmp_path):
    source, helper, output = tmp_path / "k.sass", tmp_path / "helper.py", tmp_path / "k.cubin"
    source.write_text("<params>\np, 8\n</params>\n--:-:-:-:1 MOV R0, {twice(4)};\n--:-:-:-:5 EXIT;\n")
    helper.write_text("def twice(n): return 2 * n")
    assert "--dialect turingas --allow-python" in cli("asm", source, "-o", output)[2]
    assert "--allow-python" in cli("asm", source, "-o", output, "--dialect", "turingas")[2]
    assert not output.exists()
    options = ("--dialect", "turingas", "--allow-python", "-arch", "70", "-name", "copy", "-inc", helper)
    assert cli("asm", source, "-o", output, *options)[0] == 0
    (kernel,) = read_kernels(output.read_bytes())
    assert (kernel.name, kernel.arch.number, kernel.instructions[0].operands[1].numbers) == ("copy", 70, (8,))


@pytest.mark.parametrize(("count", "has_more"), [(20, False), (21, True), (300, True)])
@pytest.mark.parametrize("producer", ["LDS R0, [R1]", "FADD R0, R1, R1"])
def test_twenty_hazards_are_shown_and_check_has_the_rest(cli, tmp_path, count, has_more, producer):
    source = tmp_path / "many.sass"
    source.write_text(f"--:-:-:-:2 {producer};\n--:-:-:Y:f FFMA R2, R0, R0, R0;\n" * count + "--:-:-:-:5 EXIT;\n")
    code, _, err = cli("asm", source, "-o", tmp_path / "out.cubin")
    assert (code, err.count("reads R0"), "more hazards" in err) == (0, 20, has_more)
    assert cli("check", source)[1].count("reads R0") == count


def test_an_interrupt_exits_with_130(cli, tmp_path, monkeypatch, interruptible):
    monkeypatch.setattr("sassbench.files.require_writable", lambda _: signal.raise_signal(signal.SIGINT))
    assert cli("asm", tmp_path / "in.sass", "-o", tmp_path / "out.cubin")[0] == 130
