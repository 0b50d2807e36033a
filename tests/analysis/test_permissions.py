"""The evidence for each permission of arch/latency.toml.

A trial is the same few lines three times: with every wait, with only what the permission asks for, and with less.
At full occupancy the second must give the first one's bits, and the third, the control, must not.
"""

from itertools import product
from typing import NamedTuple

import pytest

from sassbench import assemble
from sassbench.analysis.latency import required_distance
from sassbench.analysis.rules import evidence
from sassbench.arch import Arch, known_archs
from sassbench.sass.syntax import parse_instruction
from tests.analysis.under_load import hashes, line, source

PAUSE = line("NOP", 15) * 3


class Trial(NamedTuple):
    name: str
    safe: str
    relying: str
    control: str


def scoreboards(text):
    """Stores can take only a read scoreboard."""
    return {"read": 1} if text.removeprefix("@P1 ").startswith(("ST", "RED")) and "REDUX" not in text else {"write": 1}


def in_order(first, second, use, side):
    """Only `second` is waited for, and `use` then touches a register of `first`."""
    held = {"write": 1} if side == "write" or second == "LDGDEPBAR" else {"read": 1, "write": None}
    if "write" in scoreboards(second):
        held["write"] = held["write"] or 2
    own = {"write": 3} if side == "read" and "write" in scoreboards(first) else {}
    then = line(second, **held)
    return Trial(
        f"{first}; {second}",
        line(first, **own, **{side: 0}) + line("NOP", 15, wait=[0]) + then + line(use, 6, wait=[1]),
        line(first, 1, **own) + then + line(use, 6, wait=[1]),
        line(first, 1, **own) + line(use, 6) + then,
    )


def memory_reads():
    data, shared, pointer = (f"IADD3 R{n}, R{n}, 0x4, RZ" for n in (8, 16, 18))
    firsts = {
        "STS [R4], R8": data,
        "STS.128 [R4], R8": "IADD3 R11, R11, 0x4, RZ",
        "STG.E desc[UR4][R2.64], R8": data,
        "STG.E.128 desc[UR4][R2.64], R8": "IADD3 R11, R11, 0x4, RZ",
        "STG.E desc[UR4][R18.64], R8": pointer,
        "REDG.E.ADD.STRONG.GPU desc[UR4][R2.64], R8": data,
        "ATOMG.E.ADD.STRONG.GPU PT, R9, desc[UR4][R2.64], R8": data,
        "ATOMS.ADD R9, [R4], R8": data,
        "STSM.16.M88 [R4], R8": data,
        "LDS R9, [R16]": shared,
        "SHFL.BFLY PT, R9, R8, 0x1, 0x1f": data,
    }
    seconds = (
        *("STS [R4+0x20], R12", "@P1 STS [R4+0x20], R12", "LDS R12, [R4+0x30]", "SHFL.BFLY PT, R12, R13, 0x1, 0x1f"),
        *("STG.E desc[UR4][R2.64+0x20], R12", "LDG.E R12, desc[UR4][R2.64+0x30]", "@P1 LDG.E R12, desc[UR4][R2.64]"),
        *("MOVM.16.MT88 R12, R13", "QSPC.E.S P3, RZ, [R2]", "LDGDEPBAR"),
    )
    for (first, use), second in product(firsts.items(), seconds):
        yield in_order(first, second, use, "read")
    loads = "LDS R8, [R4+0x30]", "LDG.E R8, desc[UR4][R2.64+0x30]", "SHFL.BFLY PT, R8, R13, 0x1, 0x1f"
    for store, load in product(("STS [R4], R8", "STG.E desc[UR4][R2.64], R8"), loads):
        yield overwritten_in_order(store, load, "read")


def overwritten_in_order(first, second, side):
    """`second` writes R8, which `first` uses, with no wait. In the control an instruction of no queue does."""
    safe = line(first, **{side: 0}) + line(second, write=1, wait=[0])
    moved = line(second.replace("R8", "R22"), write=1) + line("NOP", wait=[1])
    return Trial(
        f"{first}; {second}", safe, line(first, 1) + line(second, write=1), moved + line(first, 1) + line("MOV R8, R22")
    )


def shared_writes():
    writers = (
        *("LDS R8, [R4]", "LDS.128 R8, [R4]", "ATOMS.ADD R8, [R4], R24", "LDSM.16.M88.4 R8, [R4]"),
        *("SHFL.BFLY PT, R8, R24, 0x1, 0x1f", "MOVM.16.MT88 R8, R24"),
    )
    seconds = *(text.replace("R8", "R12") for text in writers), "@P1 LDS R12, [R4]", "QSPC.E.S P3, RZ, [R2]"
    for first, second in product(writers, seconds):
        yield in_order(first, second, "MOV R28, R8", "write")
    yield overwritten_in_order("LDS.128 R8, [R4]", "SHFL.BFLY PT, R8, R24, 0x1, 0x1f", "write")


def special_functions():
    kinds = "MUFU.EX2", "MUFU.RCP64H", "POPC", "BREV", "FLO.U32", "F2I.NTZ", "FRND", "F2F.F64.F32", "I2F.S64", "F2I.F64"
    seconds = *(f"{kind} R12, R14" for kind in kinds), "@P1 MUFU.EX2 R12, R14"
    queued = line("MUFU.SIN R30, R31", 1, write=4) * 3
    for kind, second in product(kinds, seconds):
        for side, use in ("write", "MOV R28, R8"), ("read", "IMAD.WIDE R24, R1, R1, RZ"):
            name, *versions = in_order(f"{kind} R8, R24", second, use, side)
            yield Trial(f"{name}, {side}", *(queued + version for version in versions))


def uniform_results():
    yield in_order("S2UR UR8, SR_CTAID.X", "S2UR UR9, SR_CgaCtaId", "MOV R8, UR8", "write")
    yield in_order("S2UR UR8, SR_CgaCtaId", "S2UR UR9, SR_CTAID.X", "MOV R8, UR8", "write")
    for first, second in product(("REDUX.SUM", "REDUX.MAX", "REDUX.XOR"), repeat=2):
        yield in_order(f"{first} UR8, R8", f"{second} UR9, R9", "MOV R10, UR8", "write")


def fp64_products():
    first = "DMMA.8x8x4 R8, R24, R26, R8"
    yield in_order(first, "DMMA.8x8x4 R12, R28, R30, R12", "MOV R25, R11", "write")
    yield in_order("DMMA.16x8x4 R8, R24, R28, R8", "DMMA.8x8x4 R32, R30, R30, RZ", "MOV R30, R15", "write")


def warpgroup_products():
    def product_of(columns, factor, last=""):
        return line(f"HGMMA.64x{columns}x16.F32 R24, R{factor}, gdesc[UR12], R24{last}", 3)

    arrive, use = line("WARPGROUP.ARRIVE", 6), line("MOV R8, R27", 6)
    wait = line("WARPGROUP.DEPBAR.LE gsb0, 0x0")
    copies = "".join(line(f"MOV R{32 + n}, R{8 + n}", 6) for n in range(8))
    for columns in 8, 16:
        chained = copies + arrive + product_of(columns, 32) + product_of(columns, 36, ", gsb0")
        apart = copies + "".join(arrive + product_of(columns, factor, ", gsb0") + wait for factor in (32, 36))
        yield Trial(f"{columns} columns", apart + use, chained + wait + use, chained + use + wait)
    other = line("HGMMA.64x8x16.F32 R28, R36, gdesc[UR12], R28, gsb0", 4)
    both = copies + arrive + product_of(8, 32, ", gsb0") + other
    all_but_one = line("WARPGROUP.DEPBAR.LE gsb0, 0x1")
    yield Trial("counted", both + wait + use, both + all_but_one + use + wait, both + use + wait)


def read_at_issue():
    """The control overwrites a general register instead, which shows that the instruction was still queued."""
    flip, move = "ISETP.NE.AND P0, PT, RZ, RZ, PT", "UMOV UR8, 0xc"
    for text, change in (
        *((f"@P0 {each}", flip) for each in ("STS [R4], R8", "STG.E desc[UR4][R2.64], R8", "ATOMS.ADD R9, [R4], R8")),
        ("@P0 MUFU.EX2 R9, R8", flip),
        ("STS [R4+UR8], R8", move),
    ):
        queued = line("MUFU.SIN R30, R31", 1, write=4) * 3 + line(text, 2, read=0, write=2 if "R9" in text else None)
        waited, hasty = line(change, wait=[0]), line(change)
        yield Trial(text, queued + waited, queued + hasty, queued + line("MOV R8, R12") + waited)


def counted_waits():
    def loads(stall):
        return "".join(line(f"LDS R{8 + n}, [R4+{4 * n:#x}]", stall, write=0) for n in range(3))

    def copies(stall):
        spoiled = line("STS.128 [R4], R8") + line("LDS R13, [R4]", write=1) + line("NOP", 15, wait=[1])
        copy = "LDGSTS.E [R4+{0:#x}], desc[UR4][R6.64+{1:#x}]"
        commit = line("LDGDEPBAR", stall, write=0)
        return spoiled + "".join(line(copy.format(4 * n, 0x200 * n), read=1) + commit for n in range(3))

    uses = {loads: line("MOV R12, R9", 6), copies: line("LDS R12, [R4+0x4]", write=2)}
    for (start, use), stall in product(uses.items(), (1, 2)):
        waits = (line(f"DEPBAR.LE SB0, {allowed:#x}", 4) for allowed in (0, 1, 3))
        yield Trial(f"{start.__name__}, stall {stall}", *(start(stall) + wait + use for wait in waits))


def distances():
    producers = (
        *("IADD3 R8, R24, R25, RZ", "FFMA R8, R24, R25, R26", "IMAD R8, R24, R25, R26", "IMAD.WIDE R8, R24, R25, R26"),
        *("HFMA2 R8, R24, R25, R26", "HFMA2.MMA R8, R24, R25, R26", "DADD R8, R24, R26", "IMAD.HI R8, R24, R25, R26"),
        *(
            "HMMA.16816.F32 R8, R24, R28, RZ",
            "HMMA.1688.F32 R8, R24, R28, RZ",
            "IMMA.16832.S8.S8 R8, R24.ROW, R28.COL, RZ",
        ),
    )
    consumers = (
        *("IADD3 R12, R8, R9, RZ", "FFMA R12, R8, R9, R30", "IMAD.WIDE R12, R30, R31, R8", "HFMA2 R12, R8, R9, R30"),
        *("DADD R12, R8, R30", "HMMA.16816.F32 R12, R8, R30, RZ", "STS.64 [R4], R8", "POPC R12, R8"),
    )
    pairs = list(product(producers, consumers))
    for accumulation in (
        *("IMMA.8816.S8.S8 {}, R24.ROW, R28.COL, {}", "IMMA.16816.S8.S8 {}, R24.ROW, R28.COL, {}"),
        *("IMMA.16832.S8.S8 {}, R24.ROW, R28.COL, {}", "HMMA.1688.F32 {}, R24, R28, {}"),
        *("HMMA.16816.F32 {}, R24, R28, {}", "HMMA.1688.F32.TF32 {}, R24, R28, {}"),
    ):
        pairs.append((accumulation.format("R8", "RZ"), accumulation.format("R12", "R8")))
    tests = "ISETP.LE.AND P0, PT, R8, RZ, PT", "DSETP.GT.AND P0, PT, R24, R26, PT"
    pairs += product(tests, ("SEL R12, R13, R14, P0", "@P0 FADD R12, R13, R14", "@P0 STS [R4], R8"))
    pairs += product(("UIADD3 UR8, UR9, 0x4, URZ", "R2UR UR8, R4"), ("IADD3 R12, R13, UR8, RZ",))
    carries = "IMAD.WIDE.U32 R8, P0, R24, R25, R26", "IADD3 R8, P0, R24, R25, RZ"
    pairs += product(carries, ("IADD3.X R12, R13, R14, RZ, P0, !PT", "IMAD.X R12, R13, R14, R15, P0"))
    for first, second in pairs:
        cycles = required_distance(parse_instruction(first), parse_instruction(second), Arch(90))
        if cycles <= 2:  # a busy pipe forces that much anyway, so no control could fail
            continue
        held = {"STS": {"read": 1}, "POP": {"write": 1}}.get(second.removeprefix("@P0 ")[:3], {})
        listed = line(first, min(cycles, 11)) + "".join(
            line("NOP", min(rest, 11)) for rest in range(cycles - 11, 0, -11)
        )
        versions = line(first, 15) + PAUSE, listed, line(first, 1)
        trial = Trial(f"{first}; {second}", *(version + line(second, 15, **held) for version in versions))
        yield trial
        if second.startswith(("IADD3", "@P0 FADD")):
            yield trial._replace(name=f"{trial.name}, drained", relying=line(first, 0) + line(second, 15, **held))


def overtaking_votes():
    """VOTEU writes its predicate sooner than the other uniform instructions read, or write, theirs."""
    true, vote = "UISETP.EQ.AND UP0, UPT, URZ, URZ, UPT", "VOTEU.ANY UP0, P1"
    select = "USEL UR8, UR9, URZ, UP0"
    for first, before, after in (select, line(true, 15), ""), (true, "", line(select, 15)):
        cycles = required_distance(parse_instruction(first), parse_instruction(vote), Arch(90))
        rest = line(vote, 15) + after + line("MOV R8, UR8")
        yield Trial(first, *(before + line(first, stall) + rest for stall in (15, cycles, 1)))


def drained():
    for text in "LDS R8, [R4]", "LDG.E R8, desc[UR4][R6.64]", "MUFU.EX2 R8, R24", "S2R R8, SR_TID.X", "STS [R4], R8":
        use = line("IADD3 R8, R8, 0x1, RZ", 6, wait=[1])
        yield Trial(text, line(text, **scoreboards(text)) + use, line(text, 0) + use, line(text, 1) + use)


def assert_holds(gpu, trials):
    if gpu.info.arch != 90:
        pytest.skip("the trials are written for sm_90")
    broken, toothless = [], []
    for name, *versions in (trials := list(trials)):
        safe, relying, control = (hashes(gpu, version) for version in versions)
        broken += [name] * bool((relying != safe).any())
        toothless += [name] * bool((control == safe).all())
    print(f"{len(trials)} trials; broken: {broken}; with a control that did not go wrong: {toothless}")
    assert (broken, toothless) == ([], [])


@pytest.mark.gpu
def test_memory_instructions_read_their_sources_in_order(gpu):
    assert_holds(gpu, memory_reads())


@pytest.mark.gpu
def test_shared_memory_instructions_write_their_results_in_order(gpu):
    assert_holds(gpu, shared_writes())


@pytest.mark.gpu
def test_special_functions_keep_their_order(gpu):
    assert_holds(gpu, special_functions())


@pytest.mark.gpu
def test_uniform_results_arrive_in_order(gpu):
    assert_holds(gpu, uniform_results())


@pytest.mark.gpu
def test_fp64_matrix_products_keep_their_order(gpu):
    assert_holds(gpu, fp64_products())


@pytest.mark.gpu
def test_warpgroup_products_keep_their_order(gpu):
    assert_holds(gpu, warpgroup_products())


@pytest.mark.gpu
def test_guards_and_uniform_registers_are_read_at_issue(gpu):
    assert_holds(gpu, read_at_issue())


@pytest.mark.gpu
def test_a_counted_wait_leaves_only_the_latest_unfinished(gpu):
    assert_holds(gpu, counted_waits())


@pytest.mark.gpu
def test_the_listed_distances_hold_under_load(gpu):
    assert_holds(gpu, [*distances(), *overtaking_votes()])


@pytest.mark.gpu
def test_a_stall_of_zero_with_a_yield_waits_for_the_instruction(gpu):
    assert_holds(gpu, drained())


@pytest.mark.gpu
def test_a_deferred_barrier_does_not_free_the_registers_of_a_store(gpu):
    barrier = line("BAR.SYNC.DEFER_BLOCKING 0x0", 6)
    waited = line("STS.128 [R4], R8", read=0) + barrier + line("MOV R11, RZ", wait=[0])
    hasty = line("STS.128 [R4], R8") + barrier + line("MOV R11, RZ")
    overtaken = (
        line("STS.128 [R4], R8") + line("BAR.SYNC.DEFER_BLOCKING 0x0", 6, read=0) + line("MOV R11, RZ", wait=[0])
    )
    assert_holds(gpu, [Trial("no wait", waited, waited, hasty), Trial("the barrier's wait", waited, waited, overtaken)])


@pytest.mark.parametrize("arch", known_archs(), ids=str)
def test_all_evidence_names_a_gpu_test_in_this_file(arch):
    tests = [globals()[name] for name in evidence(arch).values()]
    assert tests and all(test.pytestmark[0].name == "gpu" for test in tests)


@pytest.mark.parametrize(
    "trials",
    [
        *(memory_reads, shared_writes, special_functions, uniform_results, fp64_products, warpgroup_products),
        *(read_at_issue, counted_waits, distances, overtaking_votes, drained),
    ],
)
def test_the_versions_of_a_trial_assemble_to_different_code(trials):
    for _, *versions in list(trials())[::-7]:
        assert len({assemble(source(version)) for version in versions}) == 3
