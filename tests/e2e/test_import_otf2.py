"""OTF2 archives as input: written by libotf2, damaged, by Score-P and EZTrace, and by Weft."""

import os
import shutil
from pathlib import Path

import pytest
from harness import AMPLE, MPI_ENV, execute, require
from otf2_archive import export, otf2, require_exporter

OFF = ("--budget", "off")
START = 5_000_000  # a tick is a microsecond


class Job:
    """Two ranks. With no `creator` the archive is as EZTrace writes it."""

    def __init__(self, writer, creator):
        writer.creator = creator
        self.definitions = definitions = writer.definitions
        self.regions = {}
        if not creator:
            definitions.region("EZTrace finalize")
        node = definitions.system_tree_node("node7")
        locations = [
            definitions.location("Master thread", group=definitions.location_group(
                f"MPI Rank {rank}", system_tree_parent=node)) for rank in range(2)]
        definitions.group("", otf2.GroupType.COMM_LOCATIONS, otf2.Paradigm.MPI, members=locations)
        self.world = definitions.comm("MPI_COMM_WORLD", definitions.group(
            "world", otf2.GroupType.COMM_GROUP, otf2.Paradigm.MPI, members=locations))
        self.ranks = [writer.event_writer_from_location(location) for location in locations]

    def call(self, rank, name, begin, end, at_start=lambda *_: 0, at_end=lambda *_: 0):
        if name not in self.regions:
            self.regions[name] = self.definitions.region(name, source_file="grid.c",
                                                         begin_line_number=40)
        events = self.ranks[rank]
        events.enter(begin, self.regions[name])
        at_start(events, begin)
        at_end(events, end)
        events.leave(end, self.regions[name])


def write(folder, creator="Score-P 8.0", skew=0, barrier=True, repeats=1):
    """After a barrier, rank 0 works for 3 ms and sends to rank 1, which answers at once."""
    with otf2.writer.open(str(folder), timer_resolution=10**6, chunk_size_events=256 << 10) as out:
        job = Job(out, creator)
        world = job.world
        for rank, start in enumerate([START, START + skew]):
            if barrier:
                job.call(rank, "MPI_Barrier", start, start + 100,
                         lambda events, time: events.mpi_collective_begin(time),
                         lambda events, time: events.mpi_collective_end(
                             time, otf2.CollectiveOp.BARRIER, world, 0, 0, 0))
            for base in range(start + 100, start + 100 + 4000 * repeats, 4000):
                def send(begin, size):
                    job.call(rank, "MPI_Send", base + begin, base + begin + 5,
                             lambda events, time: events.mpi_send(time, 1 - rank, world, 7, size))

                def receive(begin, end, size):
                    job.call(rank, "MPI_Recv", base + begin, base + end, at_end=lambda events, time:
                             events.mpi_recv(time, 1 - rank, world, 7, size))

                if rank == 0:
                    job.call(0, "double ns::solve<int>(int, char)", base, base + 3000,
                             lambda events, time: events.omp_fork(time, 2))
                    send(3000, 4096)
                    receive(3005, 3020, 8)
                else:
                    receive(0, 3010, 4096)
                    send(3010, 8)
    return folder / "traces.otf2"


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return write(tmp_path_factory.mktemp("whole") / "archive")


@pytest.fixture
def copy(weft, whole):
    return shutil.copytree(whole.parent, weft.folder / "archive")


def test_an_archive_has_its_known_figures(weft, whole):
    trace = weft.open(whole)
    run, messages = trace.report["run"], trace.report["messages"]
    assert (run["wall_s"], run["tool"], run["complete"]) == (
        pytest.approx(0.00312), "Score-P 8.0", True)
    assert (messages["count"], messages["bytes"], messages["unmatched"]) == (2, 4104, 0)
    solve = trace.function("ns::solve<int>")
    assert (solve["total_s"], solve["file"], solve["line"]) == (pytest.approx(0.003), "grid.c", 40)
    assert trace.function("MPI_Recv")["total_s"] == pytest.approx(0.003025)
    assert [(row["call"], row["calls"]) for row in trace.report["collectives"]] == [
        ("MPI_Barrier", 2)]
    assert [row["host"] for row in trace.report["ranks"]] == ["node7"] * 2
    assert "1 of the trace's records: OmpFork (1)" in trace.notes
    assert weft.open(whole.parent).report == trace.report


def test_events_of_several_chunks(weft):
    trace = weft.open(write(weft.folder / "long", repeats=3500))
    assert (weft.folder / "long/traces/0.evt").stat().st_size > 256 << 10
    assert (trace.report["messages"]["count"], trace.calls("MPI_Recv")) == (7000, 7000)


def patch(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def test_an_event_of_a_later_version_is_counted(weft, copy):
    events = copy / "traces/0.evt"
    patch(events, events.read_bytes().index(b"\x16\x00"), b"\xc8")  # MpiCollectiveBegin
    assert "events of type 200 (1)" in weft.open(copy).notes


# A chunk's header has 18 bytes, and ends with its count of events. A time of 9 bytes follows.
@pytest.mark.parametrize("name, damage, text", [
    ("traces/1.evt", lambda path: os.truncate(path, 60), ", byte 60: the file is cut short"),
    ("traces/1.evt", lambda path: os.truncate(path, 0), ", byte 0: the file is cut short"),
    ("traces/1.evt", os.unlink, ": No such file"),
    ("traces/1.evt", lambda path: patch(path, 0, b"X"), ", byte 0: no chunk begins here"),
    ("traces/1.evt", lambda path: patch(path, 10, b"\x63"), "but its header says 99"),
    ("traces/1.evt", lambda path: patch(path, 18, b"\x0c\x00"), ", byte 18: an event has no time"),
    ("traces/1.evt", lambda path: patch(path, 27, b"\x0c\x01\x63"), ", byte 27: region 99 is not"),
    ("traces/1.evt", lambda path: patch(path, 27, b"\x0e\x01"), ", byte 27: the event MpiSend"),
    ("traces/1.evt", lambda path: patch(path, 27, b"\x0e" + b"\xff" * 9), "end of its chunk"),
    ("traces.def", lambda path: os.truncate(path, 100), ", byte 100: the file is cut short"),
    ("traces.def", os.unlink, ": No such file"),
    ("traces.otf2", lambda path: os.truncate(path, 20), ", byte 20: the file is cut short"),
    ("traces.otf2", lambda path: path.write_text("Killed\n"), ", byte 0: it is not an OTF2 anchor"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_damage_gets_its_offset_and_cause(weft, copy, tmp_path_factory, name, damage, text):
    damage(copy / name)
    scratch = tmp_path_factory.mktemp("scratch")
    result = weft("report", copy / "traces.otf2", env={"TMPDIR": scratch})
    assert (result.status, result.stdout, os.listdir(scratch)) == (2, "", [])
    assert text in result.stderr.partition(": ")[2].partition(": ")[2].partition(name)[2]


def test_an_archive_that_was_never_finished(weft, copy):
    (copy / "traces.otf2").unlink()
    result = weft("report", copy)
    assert result.status == 2 and "no anchor file" in result.stderr


# Without a collective, the messages leave 10 us of doubt.
@pytest.mark.parametrize("skew, barrier, doubt_s", [(70000, True, 0), (-9000, False, 1e-5)])
def test_eztraces_ranks_are_put_on_one_clock(weft, skew, barrier, doubt_s):
    trace = weft.open(write(weft.folder / "skewed", "", skew, barrier))
    begins = [row["begin_s"] for row in trace.report["threads"]]
    assert begins == pytest.approx([0, 0], abs=doubt_s + 1e-9)
    assert trace.report["run"]["tool"] == "EZTrace" and "no common clock" in trace.notes


def test_a_rank_that_leaves_the_first_barrier_late_is_not_misplaced(weft):
    folder = weft.folder / "late"
    with otf2.writer.open(str(folder), timer_resolution=10**6, chunk_size_events=256 << 10) as out:
        job = Job(out, "")
        for rank, skew in enumerate([0, 70000]):
            for step in range(5):  # rank 1 waits 30 ms for rank 0, but 27 ms after its lapse
                last = START + skew + 40000 * step + 40000
                lapse = 3000 if rank else 0
                job.call(rank, "MPI_Barrier", last - 30000 * rank + lapse * (step == 1),
                         last + 10 + lapse * (step == 0),
                         lambda events, time: events.mpi_collective_begin(time),
                         lambda events, time: events.mpi_collective_end(
                             time, otf2.CollectiveOp.BARRIER, job.world, 0, 0, 0))
    diagnosis = weft.open(folder).report["diagnosis"]
    assert diagnosis["coverage"] == 1
    assert diagnosis["waiting_s"] == pytest.approx(0.147, abs=1e-4)


def eztrace(weft, module, command, *launcher):
    require("eztrace", *launcher[:1])
    result = execute([*launcher, "eztrace", "-t", module, *command], cwd=weft.folder, env=MPI_ENV,
                     stdin="40")
    assert result.status == 0, result.stderr
    (anchor,) = weft.folder.glob("*_trace/*.otf2")
    return weft.open(anchor), result


def test_eztrace_on_mpi(weft, build):
    program = build("launch/ring.c", compiler="mpicc.openmpi")
    trace, _ = eztrace(weft, "openmpi", [program], "mpirun.openmpi", "-n", 3)
    assert sorted((row["sender"], row["receiver"], row["count"], row["bytes"])
                  for row in trace.report["message_pairs"]) == [
        (0, 1, 1, 4), (1, 2, 1, 4), (2, 0, 1, 4)]
    assert (trace.report["messages"]["unmatched"], trace.calls("MPI_Recv")) == (0, 3)


def test_eztrace_on_threads(weft, build):
    trace, result = eztrace(weft, "pthread", [build("threads/waits.c", "-pthread"), "mutex"])
    lock = trace.report["locks"][0]
    assert (trace.report["run"]["threads"], lock["acquisitions"], lock["contended"]) == (2, 2, 1)
    assert 0 < lock["wait_s"] <= float(result.stdout.split()[-1]) + 1e-6


def test_score_ps_ping_pong(weft):
    if "WEFT_TRACES" not in os.environ:
        pytest.skip("WEFT_TRACES does not name a folder of public traces")
    trace = weft.open(Path(os.environ["WEFT_TRACES"]) / "ping-pong/traces.otf2")
    messages = trace.report["messages"]
    assert (messages["count"], messages["bytes"], messages["unmatched"]) == (16, 8355840, 0)
    assert (trace.calls("main"), trace.report["run"]["tool"]) == (2, "Score-P 7.1")


def assert_reads_back(weft, recording, *tables):
    """An archive has no cost, its ids are others, and its tick is rounded."""
    def rows(table, real):
        flat = [{key: item for key, item in row.items() if not isinstance(item, list)
                 and key not in ("trace_cost", "id", "parent", "variants")}
                for row in (table if isinstance(table, list) else [table])]
        flat.sort(key=lambda row: [repr(item) for item in row.values() if type(item) is not float])
        return [{key: real(item) if type(item) is float else item for key, item in row.items()}
                for row in flat]

    require_exporter(weft.binary)
    assert recording.result.status == 0, recording.result.stderr
    folder, result = export(weft, recording)
    assert result.status == 0, result.stderr
    before, after = recording.json("--from", "0"), weft.open(folder).report
    assert after["run"]["wall_s"] == pytest.approx(before["run"]["wall_s"])
    assert after["run"]["complete"]
    for table in ("functions", "threads", *tables):
        assert before[table] and rows(after[table], float) == rows(
            before[table], lambda value: pytest.approx(value, rel=1e-5, abs=1e-7)), table


@pytest.mark.parametrize("source, flags, arguments, options, tables", [
    ("annotations/regions.c", ("-std=c89", "-pedantic"), [], OFF, ["regions", "values"]),
    ("openmp/small.c", ("-fopenmp",), [], OFF, ["parallel_regions", "constructs", "locks"]),
    ("threads/blocking.c", ("-pthread",), ["transfers"], OFF, ["io"]),
    ("threads/counts.c", ("-pthread",), ["rare_among_hot"], (*AMPLE, "--exclude", "*"), ["locks"]),
    ("tasks/runtime.c", ("-pthread",), [1], OFF, ["tasks", "task_stretches"]),
], ids=["annotations", "openmp", "io", "budget", "tasks"])
def test_an_export_reads_back(weft, build, source, flags, arguments, options, tables):
    recording = weft.run([build(source, *flags), *arguments], *options,
                         env={"OMP_WAIT_POLICY": "passive"})
    assert_reads_back(weft, recording, *tables)


def test_an_export_of_counters_reads_back(weft, build, perf_events):
    recording = weft.run([build("counters/planted.c", "-pthread"), "switched"], *OFF,
                         "--counters", "page-faults")
    assert_reads_back(weft, recording, "counters")


@pytest.mark.parametrize("source, tables", [
    ("launch/ring.c", ["messages", "message_pairs", "call_sites"]),
    ("one_sided/mpi_rma.c", ["rma", "windows", "collectives"])], ids=["messages", "rma"])
def test_an_export_of_ranks_reads_back(weft, build, source, tables):
    require("mpirun.openmpi")
    recording = weft.run(["mpirun.openmpi", "-n", 2, build(source, compiler="mpicc.openmpi")],
                         *OFF, "--exclude", "*", env={**MPI_ENV, "OMPI_MCA_osc": "sm,pt2pt"})
    assert_reads_back(weft, recording, "ranks", *tables)
