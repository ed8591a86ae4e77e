"""ARMCI-MPI, and Global Arrays on it."""

import pytest

import pgas
from harness import AMPLE, require_library
from pgas import OFF, ROUNDS, accesses, launch, line_of, to_next

CALLS = "pgas/armci_calls.c"


def armci_program(build, source):
    return build(source, require_library("libarmci-openmpi.a"), compiler="mpicc.openmpi")


def ga_program(build, source, compiler):
    names = "libga-openmpi.a", "libarmci-openmpi.a", "libscalapack-openmpi.so.2.2"
    libraries = map(require_library, (*names, "liblapack.so.3", "libblas.so.3"))
    return build(source, *libraries, "-lgfortran", "-lm", compiler=compiler)


@pytest.fixture(scope="module")
def runs(build, weft_binary, tmp_path_factory):
    program = armci_program(build, CALLS)
    return {budget: pgas.record(weft_binary, tmp_path_factory, launch(3, program, rounds), budget)
            for budget, rounds in ROUNDS.items()}


def expected_accesses(rounds):
    return {
        "plain": to_next(3, put=(4, 164, 64, 604), get=(2, 80, 128, 440), atomic=(2, 48, 256, 480)),
        "grid": to_next(3, put=(2, 192, 8, 344), get=(2, 192, 512, 848),
                        atomic=(2, 192, 1024, 1360)),
        "pieces": to_next(3, put=(2, 144, 80, 424), get=(1, 16, 80, 408), atomic=(1, 72, 80, 424)),
        "scalars": to_next(3, put=(4, 24, 4, 32), get=(4, 24, 4, 32), atomic=(2, 12, 4, 16)),
        "hot": to_next(3, step=0, put=(rounds, 8 * rounds, 0, 800)),
        "first": {},
        "second": {("put", 0, 2): (1, 16, 496, 512)},
    }


@pytest.mark.parametrize("budget", ROUNDS)
def test_each_window_has_its_targets_bytes_and_offsets(runs, budget):
    by_line = {row["line"]: row for row in pgas.windows(runs[budget], "armci")}
    for name, expected in expected_accesses(ROUNDS[budget]).items():
        assert accesses(by_line[line_of(CALLS, f"window: {name}")]) == expected, name
    assert by_line[line_of(CALLS, "window: plain")]["size_bytes"] == 1024 + 1088 + 1152


@pytest.mark.parametrize("budget", ROUNDS)
def test_traffic_counts_once_and_both_layers_show(runs, budget):
    recording, rounds = runs[budget], ROUNDS[budget]
    assert pgas.rma(recording) == pgas.matrix_of("armci", expected_accesses(rounds).values())
    assert recording.calls("ARMCI_Put") == 3 * (rounds + 1) + 1
    assert recording.calls("ARMCI_Rmw") == recording.calls("MPI_Fetch_and_op") == 6
    assert recording.calls("ARMCI_Test") == 3


def test_a_budget_adds_hot_calls_up(runs):
    assert runs[AMPLE].report["run"]["events"] < 3 * 3 * ROUNDS[AMPLE]


@pytest.mark.parametrize("budget", ROUNDS)
def test_collectives_are_on_the_world_or_their_group(runs, budget):
    found = pgas.collectives(runs[budget], "armci")
    assert found["barrier", "0-2"] == (3, 0, 0)
    assert found["allreduce", "0-2"] == (3, 24, 24)
    assert found["broadcast", "0-2"] == (3, 8, 16)
    assert found["barrier", "2-0/2"] == (2, 0, 0)
    assert found["destroy_and_deallocate", "2-0/2"] == (4, 0, 0)


def test_completions_and_locks_are_in_their_calls(runs, weft):
    events = pgas.otf2_events(weft, runs[OFF])
    expected = {
        ("ARMCI_NbPut", "RMA_OP_COMPLETE_BLOCKING"): 0,
        ("ARMCI_Wait", "RMA_OP_COMPLETE_NON_BLOCKING"): 3,
        ("ARMCI_Test", "RMA_OP_COMPLETE_NON_BLOCKING"): 3,
        ("ARMCI_WaitProc", "RMA_OP_COMPLETE_NON_BLOCKING"): 3,
        ("ARMCI_WaitAll", "RMA_OP_COMPLETE_NON_BLOCKING"): 9,
        ("ARMCI_Barrier", "RMA_OP_COMPLETE_REMOTE"): 3 * ROUNDS[OFF],
        ("ARMCI_Rmw", "RMA_ATOMIC", "FETCH_AND_ADD"): 3,
        ("ARMCI_Rmw", "RMA_ATOMIC", "SWAP"): 3,
        ("ARMCI_Lock", "RMA_ACQUIRE_LOCK", '"mutexes"', "Lock: 1"): 3,
        ("ARMCI_Unlock", "RMA_RELEASE_LOCK", '"mutexes"', "Lock: 1"): 3,
    }
    assert {key: pgas.count_events(events[key[0]], *key[1:]) for key in expected} == expected


def test_the_runtime_is_not_probed_as_the_program(runs):
    own = {"main", "contiguous", "strided", "vectors", "values", "in_a_group"}
    assert {"main"} <= pgas.own_functions(runs[OFF]) <= own


def test_a_few_members_of_the_archive_on_a_part_of_the_world(build, weft_binary, tmp_path_factory):
    program = armci_program(build, "pgas/armci_least.c")
    recording = pgas.record(weft_binary, tmp_path_factory, launch(3, program), OFF)
    assert pgas.rma(recording) == {("armci", "put", 2, 1): (1, 10)}
    assert pgas.collectives(recording, "armci")["barrier", "2-1"] == (2, 0, 0)


@pytest.mark.parametrize("budget", ROUNDS)
def test_global_arrays_from_c(build, weft_binary, tmp_path_factory, budget):
    source = "pgas/ga_arrays.c"
    program = ga_program(build, source, "mpicc.openmpi")
    recording = pgas.record(weft_binary, tmp_path_factory, launch(2, program), budget)
    arrays = {row.get("name"): row for row in pgas.windows(recording, "armci")}
    assert {"field", "copy of it", "product", "tickets"} <= arrays.keys()
    assert arrays["field"]["line"] == line_of(source, "made: field")
    # Rows 1 and 2, and columns 2 to 4, of the target's four rows of 8.
    assert accesses(arrays["field"]) == to_next(
        2, put=(5, 240, 80, 168), get=(1, 48, 80, 168), atomic=(1, 48, 80, 168))
    assert accesses(arrays["tickets"]) == to_next(2, atomic=(3, 24, 0, 8))
    assert {model for model, *_ in pgas.rma(recording)} == {"armci"}
    assert pgas.rma(recording)["armci", "put", 0, 1] == (5, 240)

    puts = {("ga_arrays.c", line_of(source, "// puts")): 10}
    assert pgas.sites(recording, "NGA_Put") == puts
    assert pgas.sites(recording, "ARMCI_PutS") == puts
    calls = {"GA_Sync": 4, "GA_Gemm": 2, "GA_Dot": 2, "NGA_Create": 2, "GA_Allocate": 2,
             "GA_Duplicate": 4, "NGA_NbWait": 2, "ga_fitness": 2}
    assert {name: recording.calls(name) for name in calls} == calls
    assert not [name for name in pgas.own_functions(recording)
                if name.startswith(("pnga_", "gai_", "NGA_", "GA_", "gmr_"))]


def test_global_arrays_from_fortran(build, weft_binary, tmp_path_factory):
    source = "pgas/ga_fortran.f90"
    program = ga_program(build, source, "mpif90.openmpi")
    recording = pgas.record(weft_binary, tmp_path_factory, launch(2, program), OFF)
    [density] = [row for row in pgas.windows(recording, "armci") if row.get("name") == "density"]
    assert accesses(density) == to_next(2, put=(3, 384, 64, 192), get=(1, 64, 64, 128))
    assert pgas.sites(recording, "NGA_Put") == {("ga_fortran.f90", line_of(source, "! puts")): 6}
    assert [recording.calls(name) for name in ("NGA_Get", "GA_Sync", "GA_Dot")] == [2, 2, 2]
