import shutil
from pathlib import Path

import pytest

import sassbench
from sassbench.probes.external import installed_names

EXAMPLE = Path(__file__).parents[2] / "examples" / "mufu_rate.py"


def copied(folder, old="", new=""):
    folder.mkdir(exist_ok=True)
    shutil.copy(EXAMPLE.with_suffix(".sass.j2"), folder)
    (folder / EXAMPLE.name).write_text(EXAMPLE.read_text().replace(old, new))
    return folder / EXAMPLE.name


def test_each_probe_uses_the_template_beside_it(tmp_path):
    other = copied(tmp_path / "other", "MufuRate", "OtherRate")
    template = other.with_suffix(".sass.j2")
    template.write_text(template.read_text().replace("R8;", "R9;"))
    built = sassbench.build([EXAMPLE, other], tmp_path / "out", axes={"function": "SIN"})
    assert (built.failures, built.warnings) == ([], [])
    sources = {path.stem: path.with_suffix(".sass").read_text() for path in built.cubins}
    assert "MUFU.SIN R16, R8" in sources["mufu_rate-SIN"] and "MUFU.SIN R16, R9" in sources["other_rate-SIN"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("import partial", "import absent", r"mufu_rate.py:5: ImportError"),
        ("class MufuRate", "class (", "SyntaxError"),
        ("MufuRate(Probe)", "MufuRate", "defines no probe"),
        ("MufuRate", "Tlb", "already a probe named tlb"),
        ("@dataclass(frozen=True)", "", "put @dataclass"),
        ("def points", "def plan", "needs a method"),
        ("backends =", "backends: tuple =", "must be made with axis"),
    ],
)
def test_a_faulty_file_gets_its_reason(old, new, message, tmp_path):
    with pytest.raises(sassbench.InputError, match=message):
        sassbench.run(copied(tmp_path, old, new), predict=True, arch=90)


def test_a_missing_file_or_template_is_named(tmp_path, cli):
    code, _, error = cli("list", tmp_path / "absent.py")
    assert (code, "absent.py" in error) == (2, True)
    built = sassbench.build(copied(tmp_path, '"mufu_rate"', '"absent"'), tmp_path / "out")
    assert "absent.sass.j2" in built.failures[0]


def test_an_installed_package_adds_its_probe(tmp_path, monkeypatch, request):
    copied(tmp_path)
    (metadata := tmp_path / "mine-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[sassbench.probes]\nmy-rate = mufu_rate:MufuRate\nbroken = gone:Gone\n")
    monkeypatch.syspath_prepend(tmp_path)
    installed_names.cache_clear()
    request.addfinalizer(installed_names.cache_clear)
    listed = dict(sassbench.list_probes())
    assert (listed["my_rate"], "cannot be loaded" in listed["broken"]) == ("Cycles per special function.", True)
    assert len(sassbench.build("my-rate", tmp_path / "out").cubins) == 2
    assert "my_rate" not in [each.name for each in sassbench.describe_probes("all")]
    with pytest.raises(sassbench.InputError, match="No module named 'gone'"):
        sassbench.describe_probes("broken")


@pytest.mark.gpu
def test_the_example_measures(cli):
    rows = sassbench.run(EXAMPLE, backend="sass").select(metric="cpi")
    assert [(row.source, 2 <= row.value <= 16) for row in rows] == [("measured", True)] * 2
    code, out, _ = cli("run", EXAMPLE, "--backend", "sass")
    assert (code, "Cycles per instruction" in out) == (0, True)
