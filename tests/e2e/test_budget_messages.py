"""Under a budget, hot MPI calls are added up; only when that is too dear do they take turns."""

import pytest
from harness import MPI_ENV, by_chance

ALONE = {**MPI_ENV, "OMPI_MCA_ess_singleton_isolated": "1", "OMPI_MCA_pml": "ob1"}


@pytest.fixture
def talk(weft, build):
    def run(phases, *options):
        program = build("budget/talk.c", compiler="mpicc.openmpi")
        recording = weft.run([program, *phases.split()], *options, env=ALONE)
        count, size = map(int, recording.result.stdout.split())
        return recording, count, size

    return run


def assert_exact(recording, count, size):
    messages = recording.report["messages"]
    assert (messages["count"], messages["bytes"], messages["unmatched"]) == (count, size, 0)
    assert (messages["received"], messages["received_bytes"]) == (count, size)
    assert messages["exact"]
    for name in ("MPI_Irecv", "MPI_Send", "MPI_Wait"):
        row = recording.function(name)
        assert row["calls"] == count and row["calls_exact"]
        assert row["untraced_calls"] > count / 3


def test_sums_are_exact_and_outlast_a_kill(talk):
    recording, count, size = talk("p40000 k0", "--budget", "20%")
    assert recording.result.status == 137
    assert_exact(recording, count, size)


def test_sums_stay_exact_when_their_tables_are_full(talk):
    assert_exact(*talk("p4000 s6", "--budget", "20%"))


@by_chance
def test_a_long_call_among_hot_ones_is_traced(talk):
    recording, _, _ = talk("w100", "--budget", "20%", "--exclude", "nap")
    row = recording.function("MPI_Reduce_local")
    assert row["calls"] == 20000 and row["untraced_calls"] > 5000
    (path,) = [row for row in recording.report["call_paths"] if row["name"] == "MPI_Reduce_local"]
    assert path["total_s"] >= 0.09


def test_a_polling_loop_is_one_record(talk):
    recording, _, _ = talk("l200000", "--budget", "off")
    assert recording.function("MPI_Iprobe")["calls"] == 200000
    assert recording.report["run"]["events"] < 1000


@by_chance
def test_a_flood_takes_turns_and_says_so(talk):
    recording, count, _ = talk("f1500000 p10", "--budget", "1%")
    assert recording.result.status == 0
    messages, row = recording.report["messages"], recording.function("MPI_Send")
    assert not messages["exact"] and 0 < messages["count"] < count
    assert not messages.get("unmatched")
    assert not row["calls_exact"] and row["calls"] >= messages["count"]
    assert "lower bounds" in recording.notes
