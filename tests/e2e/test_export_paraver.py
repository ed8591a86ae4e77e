"""weft export --to paraver: Extrae's numbers against known counts, and reading the trace back.

Opening an Export already checks its order, its states and that the .pcf names every event.
"""

import collections
import json
import os
import re
import resource

import pytest
from harness import AMPLE, MPI_ENV, ROOT, TRACE_ALL, require
from paraver_trace import RUNNING, Export

OFF = ("--budget", "off")
MPI_POINT, MPI_OTHER, MPI_RMA = 50000001, 50000003, 50000004
PARALLEL, UNNAMED_LOCK = 60000001, 60000007
OUTLINED, USER_FUNCTION, PTHREAD_CALL = 60000018, 60000019, 61000000
ASKING, HELD, RELEASING, FREE = 3, 6, 5, 0
FIRST_THREAD = (1, 1, 1)


@pytest.fixture(scope="module")
def ranks(record, build):
    def run(source, count):
        require("mpirun.openmpi")
        return record(["mpirun.openmpi", "-n", count, build(source, compiler="mpicc.openmpi")],
                      *OFF, "--exclude", "*", env={**MPI_ENV, "OMPI_MCA_osc": "sm,pt2pt"})

    return run


@pytest.fixture(scope="module")
def messages(ranks):
    return ranks("mpi/messages.c", 2)


def assert_reads_back(recording, trace, *tables):
    """Times were rounded to nanoseconds on the way."""
    def near(value):
        if isinstance(value, dict):
            return {key: near(item) for key, item in value.items()}
        return pytest.approx(value, rel=0.01, abs=1e-5) if isinstance(value, float) else value

    def rows(table):
        """By what they say apart from times, which may rank them otherwise."""
        flat = [{key: item for key, item in row.items() if not isinstance(item, list)}
                for row in (table if isinstance(table, list) else [table])]
        return sorted(flat, key=lambda row: [repr(item) for item in row.values()
                                             if not isinstance(item, float)])

    before, after = recording.json("--from", "0"), trace.read_back.report
    assert after["run"]["events"] == before["run"]["events"]
    assert trace.end == pytest.approx(before["run"]["wall_s"] * 1e9, abs=1000)
    for table in ("functions", "threads", "cost", *tables):
        assert before[table] and rows(after[table]) == list(map(near, rows(before[table]))), table


def test_functions_values_and_states(tool, small):
    trace = Export(tool, small)
    entered = trace.entered(USER_FUNCTION)
    assert [entered[name] for name in ("main", "outer", "step 0", "step 1")] == [1, 1, 2, 1]
    assert any(re.fullmatch(r"\d+ \(.*annotations/regions\.c, regions\)", place)
               for place in trace.entered(USER_FUNCTION + 100))
    (residual,) = [number for number, label in trace.types.items() if label == "residual"]
    assert trace.values(residual) == [0, 1.5e9, 3e9]
    assert "residual\nPRECISION 9\n" in trace.path.with_suffix(".pcf").read_text()
    assert trace.seconds(9)[FIRST_THREAD] == pytest.approx(
        small.function("usleep")["total_s"], rel=0.01)
    assert_reads_back(small, trace, "regions", "values")


def test_openmp_regions_and_the_four_phases_of_a_lock(tool, record, build):
    recording = record([build("openmp/small.c", "-fopenmp")], *OFF,
                       env={"OMP_WAIT_POLICY": "passive"})
    trace = Export(tool, recording)
    assert trace.rows == [FIRST_THREAD, (1, 1, 2)]
    assert trace.values(PARALLEL) == trace.values(PARALLEL, FIRST_THREAD) == [3, 0] * 3
    assert trace.entered(OUTLINED) == {"run_regions": 6}
    (place,) = trace.entered(OUTLINED + 100)
    assert re.fullmatch(r"11 \(.*small\.c, small\)", place)
    for row in trace.rows:
        assert trace.values(UNNAMED_LOCK, row) == [ASKING, HELD, RELEASING, FREE] * 3
    assert all(trace.seconds(state) for state in (0, RUNNING, 5, 7))
    assert_reads_back(recording, trace, "parallel_regions", "locks")

    # With no .pcf, only what Extrae would have written is left to go by.
    trace.path.with_suffix(".pcf").unlink()
    plain = tool.open(trace.path).report
    assert [(row["count"], len(row["members"])) for row in plain["parallel_regions"]] == [(3, 2)]
    assert [row["acquisitions"] for row in plain["locks"]] == [6]


def test_messages_and_mpi_calls(tool, messages):
    trace = Export(tool, messages)
    sent, calls = collections.Counter(), collections.Counter()
    for rank in range(2):
        for first, *rest in map(str.split, (tool.folder / f"truth.{rank}").open()):
            if first == "sent":
                sent[(rank, *map(int, rest))] += 1
            elif first == "calls":
                calls[rest[0]] += int(rest[1])
    lines = collections.Counter((each.sender[1] - 1, each.receiver[1] - 1, each.tag, each.size)
                                for each in trace.messages)
    # Those of messages.c whose receives are freed or never made.
    assert not lines - sent and {key[2] for key in sent - lines} == {80, 100}
    assert "for lack of the other end: 8" in trace.remarks
    entered = trace.entered(MPI_POINT)
    for value, name in enumerate(["MPI_Send", "MPI_Recv", "MPI_Isend", "MPI_Irecv"], 1):
        assert trace.labels[MPI_POINT][value] == name and entered[name] == calls[name] > 0
    assert trace.values(MPI_OTHER).count(31) == trace.values(MPI_OTHER).count(32) == 2
    assert [1, 2] in trace.communicators and all(trace.seconds(state) for state in (3, 4, 8, 10))
    assert_reads_back(messages, trace, "messages", "message_pairs", "collectives")


def test_one_sided_access(tool, ranks):
    recording = ranks("one_sided/mpi_rma.c", 2)
    trace = Export(tool, recording)
    assert [trace.labels[MPI_RMA][value] for value in (65, 66, 68)] == [
        "MPI_Put", "MPI_Get", "MPI_Win_fence"]
    for task, count, size in (1, 12, 136), (2, 13, 108):
        sizes = trace.values(50001000, (1, task, 1))
        assert (len(sizes), sum(sizes)) == (count, size)
        assert 2 - task in trace.values(50001001, (1, task, 1))
    assert_reads_back(recording, trace, "rma")


def test_tasks_have_rows_that_count_no_time_twice(tool, record, build):
    recording = record([build("tasks/runtime.c", "-pthread"), 2], *TRACE_ALL)
    trace = Export(tool, recording)
    assert [name for name in trace.names["THREAD"] if "task" in name] == [
        "task producer #1 [a]", "task consumer #2", "task producer #3 [b]", "task consumer #4"]
    assert {application for application, _, _ in trace.seconds(RUNNING)} == {1}
    truth = json.loads(recording.result.stdout)
    assert trace.entered(95000010) == {entry: truth[entry]["switches"] for entry in truth}
    for state, figure in (41, "ready_s"), (42, "blocked_s"):
        assert trace.seconds(state).total() == pytest.approx(
            sum(row[figure] for row in recording.report["tasks"]), rel=0.05, abs=0.001)
    types = {label: number for number, label in trace.types.items()}
    by_row = {name: trace.values(types["made, by task"], row)
              for name, row in zip(trace.names["THREAD"], trace.rows)}
    made = by_row.pop("task producer #1 [a]"), by_row.pop("task producer #3 [b]")
    assert made[0] == made[1] == list(range(len(trace.values(types["made"])) // 2)) != []
    assert not any(by_row.values())
    assert_reads_back(recording, trace, "tasks")


@pytest.mark.usefixtures("perf_events")
def test_counters_are_the_steps_between_readings(tool, record, build):
    recording = record([build("counters/planted.c", "-pthread"), "switched"], *OFF,
                       "--counters", "page-faults")
    trace = Export(tool, recording)
    (faults,) = [number for number, label in trace.types.items() if label == "page-faults"]
    assert faults // 1000000 == 44
    assert len([step for step in trace.values(faults) if 300 <= step < 330]) >= 2
    assert_reads_back(recording, trace, "counters")


def test_what_a_budget_left_out_is_marked_and_reads_back(tool, record, build):
    recording = record([build("threads/counts.c", "-pthread"), "every_kind"], *AMPLE)
    trace = Export(tool, recording)
    assert 0 < trace.entered(PTHREAD_CALL)["pthread_mutex_lock"] < 30000
    assert sum(trace.values(95000032)) > 0 and "only counted" in trace.remarks
    assert trace.read_back.calls("pthread_mutex_lock") == 30000


def test_a_selection(tool, small, messages):
    steps = [each.time / 1e9 for each in Export(tool, small).events if each.type == USER_FUNCTION]
    window = [f"{(steps[0] + share * (steps[-1] - steps[0])):.6f}" for share in (0.25, 0.75)]
    part = Export(tool, small, "--from", window[0], "--until", window[1])
    assert part.end == pytest.approx((float(window[1]) - float(window[0])) * 1e9, abs=1000)
    wanted = small.json("--from", window[0], "--to", window[1])["functions"]
    assert {row["name"]: row["calls"] for row in part.read_back.functions} == {
        row["name"]: row["calls"] for row in wanted}
    assert "is a selection" in part.read_back.notes

    rank = Export(tool, messages, "--rank", "1")
    assert {name.split(" thread")[0] for name in rank.names["THREAD"]} == {"rank 1"}
    assert all(each.sender[1] == each.receiver[1] == 1 for each in rank.messages)


def test_names_stay_text(tool, record, annotated):
    recording = record([annotated, "unbalanced"], *OFF)
    trace = Export(tool, recording)
    names = trace.labels[USER_FUNCTION].values()
    assert 'quote " escape \\x1b[2J byte \\xff' in names
    assert any(name.startswith("</script>") and "EVENT_TYPE" in name for name in names)
    assert_reads_back(recording, trace, "regions")


def test_a_trace_that_was_cut_or_edited_is_not_taken_for_the_recording(weft, small):
    trace = Export(weft, small)
    lines = trace.path.read_text().splitlines(keepends=True)
    trace.path.write_text("".join(lines[:-1]))
    result = weft("report", trace.path)
    assert result.status == 2 and f"line {len(lines) - 1}: the file is truncated" in result.stderr
    trace.path.write_text("".join([*lines, f"2:1:1:1:1:{trace.end}:777:1\n"]))
    edited = weft.open(trace.path)
    assert "has changed since" in edited.notes and edited.calls("step 0") == 2


def test_files_are_whole_or_absent(weft, small):
    def export(*options, room=resource.RLIM_INFINITY):
        return weft("export", small.path, "--to", "paraver", "-o", "out.prv", *options,
                    preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)))

    def contents():
        return {name: (weft.folder / name).read_bytes() for name in os.listdir(weft.folder)}

    assert export().status == 0
    before = contents()
    assert sorted(before) == ["out.pcf", "out.prv", "out.row"]
    assert "--overwrite" in export().stderr
    for room in 500, max(map(len, before.values())) - 1:
        failed = export("--overwrite", room=room)
        assert failed.status == 2 and "too large" in failed.stderr and contents() == before
    assert export("--overwrite", "--from", "1us").status == 0 and contents() != before


def test_our_configurations_use_types_that_are_written(tool, small):
    text = "".join(path.read_text() for path in (ROOT / "share" / "paraver").glob("*.cfg"))
    used = set(map(int, re.findall(r"evt_type 1 (\d+)", text)))
    assert len(used) >= 7 and used <= set(Export(tool, small).types)
