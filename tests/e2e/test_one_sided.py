"""MPI's one-sided calls and OpenSHMEM, against programs whose accesses are known."""

import re
import shutil
from collections import Counter, defaultdict

import pytest
from harness import AMPLE, MPI_ENV, PROGRAMS, Weft, execute, require

OFF = ("--budget", "off")
# Open MPI's default component for windows crashes in a compare-and-swap over shared memory.
ENV = {**MPI_ENV, "OMPI_MCA_osc": "sm,pt2pt"}
OSHRUN = ["oshrun", "--mca", "memory", "^patcher", "-n"]
ROUNDS = 60_000


@pytest.fixture(scope="module")
def record(weft_binary, tmp_path_factory):
    weft = Weft(weft_binary, tmp_path_factory.mktemp("one_sided"))

    def run(command, *options, status=0):
        require(command[0])
        recording = weft.run(command, *options, env=ENV)
        assert recording.result.status == status, recording.result.stderr
        return recording

    return run


def traffic(recording, model):
    """(op, origin, target) -> (count, bytes)"""
    rows = recording.report["rma"]
    assert all(row["model"] == model and row["exact"] for row in rows)
    return {(row["op"], row["origin"], row["target"]): (row["count"], row["bytes"]) for row in rows}


def window(recording, **fields):
    windows = recording.report["windows"]
    found = [row for row in windows if all(row.get(key) == fields[key] for key in fields)]
    assert len(found) == 1, [row["label"] for row in windows]
    return found[0]


def made_at(recording, source, remark):
    """The window that was made on the line that ends with this remark."""
    lines = (PROGRAMS / "one_sided" / source).read_text().splitlines()
    endings = (f"// {remark}", f"! {remark}")
    (line,) = [number for number, text in enumerate(lines, 1) if text.endswith(endings)]
    return window(recording, line=line)


def accesses(of_window, origin):
    """(op, target) -> (count, bytes, low, high)"""
    return {
        (row["op"], row.get("target")): (row["count"], row["bytes"], row["low"], row["high"])
        for row in of_window["accesses"]
        if row["origin"] == origin
    }


def records_by_call(weft, recording):
    """The RMA records of each call over all ranks, counted, as otf2-print shows the export."""
    require("otf2-print")
    assert weft("export", recording.path, "--to", "otf2", "-o", "out").status == 0
    stacks, found = defaultdict(list), defaultdict(Counter)
    for line in execute(["otf2-print", weft.folder / "out" / "traces.otf2"]).stdout.splitlines():
        kind, location = (line.split() + ["", ""])[:2]
        if kind == "ENTER":
            stacks[location].append(re.search(r'Region: "(.*?)"', line)[1])
        elif kind == "LEAVE":
            stacks[location].pop()
        elif kind.startswith("RMA_"):
            detail = re.search(r", Type: (\w+)", line)
            found[stacks[location][-1]][kind[4:] + (f" {detail[1]}" if detail else "")] += 1
    return found


@pytest.fixture(scope="module", params=["openmpi", "mpich"])
def mpi_command(request, build):
    program = build("one_sided/mpi_rma.c", compiler=f"mpicc.{request.param}")
    return [f"mpirun.{request.param}", "-n", 2, program]


@pytest.fixture(scope="module")
def mpi(record, mpi_command):
    recording = record(mpi_command, *OFF)
    assert recording.result.stdout == "all arrived\n"
    return recording


def test_mpi_traffic_is_between_world_ranks(mpi):
    assert traffic(mpi, "mpi") == {
        ("put", 0, 1): (5, 64),
        ("put", 1, 0): (3, 24),
        ("get", 0, 1): (1, 16),
        ("get", 1, 0): (4, 28),
        ("atomic", 0, 1): (6, 56),
        ("atomic", 1, 0): (6, 56),
    }
    assert mpi.calls("MPI_Put") == 8  # one is to MPI_PROC_NULL, and one fails
    assert mpi.calls("MPI_Win_shared_query") == 2
    assert "pointers from MPI_Win_shared_query" in mpi.notes


def test_mpi_window_is_known_by_its_place(mpi):
    cells = made_at(mpi, "mpi_rma.c", "cells")
    assert (cells["kind"], cells["size_bytes"]) == ("allocated", 512)
    assert accesses(cells, 1) == {
        ("put", 0): (3, 24, 24, 136),
        ("get", 0): (1, 16, 56, 72),
        ("atomic", 0): (6, 56, 56, 152),
    }


def test_mpi_offsets_allow_for_the_target_datatype(mpi):
    grid = window(mpi, name="grid", kind="exposed")
    assert accesses(grid, 0) == {("put", 1): (2, 40, 10 * 4, 58 * 4)}
    touched = {offset for row in grid["bins"] for offset in range(row["low"], row["high"])}
    assert touched == {*range(10 * 4, 14 * 4), *range(42 * 4, 58 * 4)}


def test_mpi_offsets_are_in_the_targets_unit(mpi):
    shared, unequal = window(mpi, name="shared", kind="shared"), window(mpi, name="unequal")
    assert accesses(shared, 1) == {("get", 0): (1, 4, 24, 28)}
    assert shared["accesses"][0]["range_exact"]
    assert unequal["accesses"][0]["low"] == 20
    assert not unequal["accesses"][0]["range_exact"]


def test_mpi_dynamic_offsets_are_addresses(mpi):
    address = int(re.search(r"attached at (\d+)", mpi.result.stderr)[1])
    dynamic = window(mpi, name="dynamic", kind="dynamic")
    assert accesses(dynamic, 1) == {("get", 0): (1, 4, address, address + 4)}


def test_mpi_synchronisation_completes_accesses(weft, mpi):
    found = records_by_call(weft, mpi)
    local, remote = "OP_COMPLETE_NON_BLOCKING", "OP_COMPLETE_REMOTE"
    expected = {
        "post": {"GROUP_SYNC": 4},
        "start": {"GROUP_SYNC": 4},
        "complete": {"GROUP_SYNC": 4, local: 4},
        "wait": {"GROUP_SYNC": 2},
        "test": {"GROUP_SYNC": 2},
        "lock": {"REQUEST_LOCK EXCLUSIVE": 2},
        "lock_all": {"REQUEST_LOCK SHARED": 2},
        "flush_local": {local: 2},
        "unlock": {local: 4, remote: 6, "RELEASE_LOCK": 2},
        "flush_all": {remote: 6},
        "unlock_all": {"RELEASE_LOCK": 2},
        "sync": {"SYNC": 2},
        "fence": {"COLLECTIVE_BEGIN": 16, "COLLECTIVE_END": 16, local: 5, remote: 3},
    }
    assert {name: found[f"MPI_Win_{name}"] for name in expected} == expected
    assert found["MPI_Waitall"] == {local: 8, remote: 2}


def test_mpi_short_and_empty_puts_have_only_what_they_moved(record, mpi_command):
    odd = made_at(record([*mpi_command, "odd"], *OFF), "mpi_rma.c", "odd")
    assert accesses(odd, 0) == {
        ("put", 1): (3, 8, 32, 40),
        ("get", 1): (1, 12, 80, 92),
        ("atomic", 1): (2, 20, 120, 164),
    }


def test_mpi_hot_accesses_stay_exact_under_a_budget(record, mpi_command):
    recording = record([*mpi_command, ROUNDS], *AMPLE)
    cells = made_at(recording, "mpi_rma.c", "hot")
    for origin in 0, 1:
        assert accesses(cells, origin) == {
            ("put", origin): (ROUNDS, 16 * ROUNDS, 32, 120),
            ("get", 1 - origin): (ROUNDS // 1000, 8 * ROUNDS // 1000, 160, 168),
        }
    assert recording.calls("MPI_Put") == 2 * ROUNDS
    assert any(row["coverage"] < 1 for row in cells["accesses"])


@pytest.mark.parametrize("library", ["openmpi", "mpich"])
def test_mpi_from_fortran(record, build, library):
    program = build("one_sided/mpi_rma.f90", compiler=f"mpifort.{library}")
    recording = record([f"mpirun.{library}", "-n", 2, program], *OFF)
    assert traffic(recording, "mpi") == {("put", 0, 1): (1, 24), ("get", 1, 0): (1, 8)}
    cells = made_at(recording, "mpi_rma.f90", "cells")
    assert accesses(cells, 0) == {("put", 1): (1, 24, 32, 56)}
    assert recording.calls("MPI_Win_fence") == 4


@pytest.fixture(scope="module")
def shmem_program(build):
    return build("one_sided/shmem.c", compiler="oshcc")


@pytest.fixture(scope="module")
def shmem(record, shmem_program):
    recording = record([*OSHRUN, 3, shmem_program, "all"], *OFF)
    assert recording.result.stdout == "all arrived\n"
    return recording


def test_shmem_traffic(shmem):
    expected = {}
    for me in range(3):
        after, before = (me + 1) % 3, (me + 2) % 3
        expected["put", me, after] = (8 + (me == 0), 100 + 8 * (me == 0))
        expected["put", me, before] = (3 + (me == 1), 64 + 8 * (me == 1))
        expected["get", me, after] = (3, 36)
        expected["get", me, before] = (1, 8)
        expected["atomic", me, after] = (8, 60)
        expected["atomic", me, before] = (2, 8)
    assert traffic(shmem, "shmem") == expected
    assert not shmem.report.get("messages", {}).get("count")  # the runtime's are not the program's


def test_shmem_allocations_are_windows(shmem):
    ints, text, longer = (made_at(shmem, "shmem.c", name) for name in ("ints", "text", "longer"))
    assert [row["largest_part_bytes"] for row in (ints, text, longer)] == [400, 256, 4096]
    assert accesses(ints, 0) == {
        ("put", 1): (2, 60, 10 * 4, 63 * 4),
        ("get", 1): (1, 12, 10 * 4, 19 * 4),
        ("put", 2): (1, 16, 70 * 4, 77 * 4),
        ("get", 2): (1, 8, 12 * 4, 14 * 4),
    }
    assert accesses(text, 2) == {("put", 0): (2, 7, 7, 201), ("put", 1): (1, 32, 32, 64)}
    assert accesses(longer, 1) == {("put", 2): (1, 1, 4000, 4001)}


def test_shmem_variables_are_windows_of_all_ranks(shmem):
    table, counter = (window(shmem, name=name, kind="static") for name in ("table", "counter"))
    for me in range(3):
        assert accesses(table, me) == {("put", (me + 1) % 3): (1, 8, 40, 48)}
        assert accesses(counter, me) == {("atomic", (me + 1) % 3): (6, 48, 0, 8)}


def test_shmem_calls_count_once(shmem):
    expected = {"barrier_all": 24, "finalize": 3, "long_test": 101, "test_lock": 5, "quiet": 3}
    assert {name: shmem.calls(f"shmem_{name}") for name in expected} == expected


def test_shmem_active_sets_are_communicators(shmem):
    members = {row["id"]: row["members"] for row in shmem.report["communicators"]}
    found = {
        (row["operation"], members[row["communicator"]]):
        (row["calls"], row["sent_bytes"], row["received_bytes"])
        for row in shmem.report["collectives"] if row["model"] == "shmem"
    }
    assert found["broadcast", "0-2/2"] == (2, 24, 24)
    assert found["barrier", "1-2"] == (2, 0, 0)
    assert found["barrier", "0-2"] == (27, 0, 0)
    assert found["allreduce", "0-2"] == (3, 96, 96)
    assert found["allgather", "0-2"] == (3, 48, 144)
    assert found["alltoall", "0-2"] == (3, 72, 72)


def test_shmem_synchronisation_completes_accesses(weft, shmem):
    found = records_by_call(weft, shmem)
    local, remote = "OP_COMPLETE_NON_BLOCKING", "OP_COMPLETE_REMOTE"
    expected = {
        "putmem_nbi": {"PUT": 3},
        "fence": {},
        "quiet": {local: 3, remote: 21},
        "ctx_quiet": {local: 3, remote: 6},
        "ctx_destroy": {remote: 3},
        "long_atomic_inc": {"ATOMIC INCREMENT": 3, "OP_COMPLETE_BLOCKING": 3},
        "int_fadd": {"ATOMIC FETCH_AND_ADD": 3, "OP_COMPLETE_BLOCKING": 3, remote: 3},
        "set_lock": {"ACQUIRE_LOCK EXCLUSIVE": 1},
        "test_lock": {"TRY_LOCK EXCLUSIVE": 1},
        "clear_lock": {remote: 1, "RELEASE_LOCK": 1},
        "long_wait_until": {"WAIT_CHANGE": 1},
        "long_test": {"WAIT_CHANGE": 1},
    }
    assert {name: found[f"shmem_{name}"] for name in expected} == expected


def test_shmem_hot_accesses_stay_exact_under_a_budget(record, shmem_program):
    recording = record([*OSHRUN, 2, shmem_program, "hot", ROUNDS], *AMPLE)
    cells, table = made_at(recording, "shmem.c", "cells"), window(recording, name="table")
    for me in 0, 1:
        assert accesses(cells, me) == {
            ("put", 1 - me): (ROUNDS, 16 * ROUNDS, 800, 1608),
            ("get", 1 - me): (ROUNDS, 8 * ROUNDS, 4000, 4008),
        }
        assert accesses(table, me) == {("put", 1 - me): (ROUNDS, 8 * ROUNDS, 0, 64)}
    assert any(row["coverage"] < 1 for row in cells["accesses"])
    assert recording.calls("shmem_finalize") == 2


def test_shmem_global_exit_names_its_rank(record, shmem_program):
    recording = record([*OSHRUN, 2, shmem_program, "exit"], *OFF, status=7)
    ranks = recording.report["ranks"]
    assert [(row["rank"], row["abort_code"]) for row in ranks if row.get("aborted")] == [(1, 7)]


@pytest.fixture(scope="module")
def heap_program(build):
    library = build("one_sided/other_shmem.c", "-shared", "-fPIC", name="libother.so")
    return build("one_sided/heap.c", library, "-pthread")


def test_random_allocations_on_another_shmem(weft, heap_program):
    recording = weft.run_unharmed([heap_program], *OFF)
    expected = {}
    for line in recording.result.stdout.splitlines():
        size, *figures = map(int, line.split())
        expected[size] = {("put", 0): tuple(figures)}
    assert len(expected) > 300
    windows = [row for row in recording.report["windows"] if row["kind"] == "allocated"]
    assert {row["size_bytes"]: accesses(row, 0) for row in windows if row["count"]} == expected
    # A stride that runs backwards, and a context whose PEs are numbered within a team.
    assert accesses(window(recording, name="variable"), 0) == {
        ("put", 0): (1, 24, 4 * 8, 11 * 8),
        ("put", None): (1, 5, 0, 5),
    }
    for unseen in "contexts of OpenSHMEM teams", "Fortran interface", "pointers from shmem_ptr":
        assert unseen in recording.notes


def test_stripped_variables_have_the_offsets_of_their_file(weft, heap_program, tmp_path):
    require("nm", "strip")
    address = int(re.search(r"(\w+) b variable\n", execute(["nm", heap_program]).stdout)[1], 16)
    stripped = shutil.copy(heap_program, tmp_path / "stripped")
    assert execute(["strip", stripped]).status == 0
    variables = window(weft.run([stripped], *OFF), kind="static")
    assert accesses(variables, 0)["put", 0] == (1, 24, address + 4 * 8, address + 11 * 8)
