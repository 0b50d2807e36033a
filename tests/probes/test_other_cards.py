"""Cards and drivers that the tests cannot run on, described by their published properties."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import sassbench
from sassbench.arch import Arch, best_arch_for
from sassbench.probes.axes import configure
from sassbench.probes.banks.reg_bankconflict import RegBankconflict
from sassbench.probes.catalogue import load_probes
from sassbench.probes.latency.memory_latency import _footprints
from sassbench.probes.probe import Skip
from sassbench.probes.run import plan
from sassbench.probes.target import Target, typical_device
from sassbench.results import Row
from sassbench.toolchain import nvrtc
from sassbench.units import GIB, MIB


def card(arch, **changes):
    device = typical_device(Arch(arch))._replace(**changes)
    return device._replace(free_bytes=device.memory_bytes * 9 // 10)


CARDS = {
    "V100": card(70),
    "Xavier": card(72),
    "T4": card(75, sms=40, memory_bytes=15 * GIB),
    "RTX 2070": card(75, has_watchdog=True, memory_clock_mhz=7001, memory_bus_bits=256),
    "A100": card(80),
    "A100, a MIG slice": card(80, sms=14, l2_bytes=5 * MIB, memory_bytes=4864 * MIB),
    "RTX 3090": card(86, has_watchdog=True, memory_clock_mhz=9751, memory_bus_bits=384),
    "Orin": card(87),
    "RTX 4090": card(89),
    "B200": card(100),
    "RTX 5090": card(120),
}


def planned(device, probes="all"):
    target = Target(best_arch_for(Arch(device.arch)), "sass", device, measuring=True)
    return plan(configure(load_probes(probes), {}), target)


@pytest.mark.slow
@pytest.mark.parametrize("name", CARDS)
def test_every_probe_can_be_planned_and_fits_in_memory(name):
    device, plans = CARDS[name], planned(CARDS[name])
    assert list(plans) == list(load_probes("all"))
    for points in plans.values():
        for point in points[0], max(points, key=lambda point: point.memory), points[-1]:
            try:
                job = point.prepare().job
            except Skip:
                continue
            assert sum(buffer.size for buffer in job.buffers) <= device.free_bytes // (1 + device.is_integrated)
            assert max(launch.shared_bytes for launch in job.launches) <= device.shared_per_block


@pytest.mark.parametrize("name", CARDS)
def test_the_l2_point_lies_between_the_l1_and_the_l2(name):
    assert CARDS[name].shared_per_sm < _footprints(CARDS[name])["l2"] < 0.7 * CARDS[name].l2_bytes


def test_gups_is_shortened_on_a_card_that_drives_a_display():
    def most_accesses(device):
        shapes = (point.prepare.args[1] for point in planned(device, "gups")["gups"])
        return max(shape.accesses for shape in shapes if shape.memory == "global")

    watched = CARDS["RTX 2070"]
    assert most_accesses(watched) < 1e9 < 1e10 < most_accesses(watched._replace(has_watchdog=False))


@pytest.mark.parametrize(("one_read", "said"), [(1, "is not free"), (2, "only a third read of one bank costs time")])
def test_two_reads_of_a_bank_are_called_a_conflict_only_where_they_cost_time(one_read, said):
    def row(value, **params):
        return Row("reg_bankconflict", {"op": "FFMA", **params}, "cpi", value, "cycles", "measured", "sass", 75)

    rows = [row(3 - (anchor + n) % 2, anchor=anchor, register=n) for anchor in (32, 33) for n in range(8, 16)]
    target = Target(Arch(75), "sass", CARDS["T4"], measuring=True)
    assert said in list(RegBankconflict().conclude(target, [*rows, row(one_read, case="double_reuse")]))[-1]


def test_a_driver_older_than_the_compiler_is_caught():
    major = int(nvrtc.version().partition(".")[0])
    nvrtc.require_loadable(f"CUDA {major}.0")
    with pytest.raises(nvrtc.CompileError, match="cuda12"):
        nvrtc.require_loadable(f"CUDA {major - 1}.8")


@pytest.mark.skipif(not shutil.which("cc"), reason="no C compiler is installed")
def test_the_bindings_ask_for_nothing_newer_than_driver_525_has(tmp_path):
    """A library stands in for the driver, only to record which version of each call the bindings want."""
    recorder = """int printf(const char*, ...);
    int cuGetProcAddress_v2(const char* name, void** found, int version) {
        *found = 0; printf("%s %d\\n", name, version); return 0; }"""
    compiler = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", tmp_path / "libcuda.so.1"]
    subprocess.run(compiler, input=recorder, text=True, check=True)
    script = [sys.executable, "-c", "from cuda.bindings import driver; driver.cuInit(0)"]
    asked = subprocess.run(script, env=os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}, capture_output=True, text=True)
    old = {name for name, version in map(str.split, asked.stdout.splitlines()) if int(version) <= 12_000}
    used = set(re.findall(r"driver\.(cu\w+)", (Path(sassbench.__file__).parent / "device" / "cuda.py").read_text()))
    assert len(used) > 20
    assert used - old == set()
