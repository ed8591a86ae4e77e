"""Each runtime in a program that was running before Weft came. Most are attached to twice, and the
second recording is the one that is checked, so that anything stale shows."""

import collections
import contextlib
import os

import otf2_archive
import paraver_trace
import perfetto_trace
import pytest
from attaching import Running, all_asleep, attach, attached
from harness import MPI_ENV, by_chance, require, require_library, wait_until
from records import Records

OFF = ("--budget", "off")
ENV = {**MPI_ENV, "OMP_WAIT_POLICY": "passive"}
LATE, BACKLOG, POSTED, TWINS, PERSISTENT, BRIDGE, FRESH = range(1, 8)  # the tags of talk.c
BROADCAST = 1
THREADS, ITERATIONS = 3, 12  # of teams.c


@contextlib.contextmanager
def running(weft, command):
    """The program checks its own results."""
    with Running(command, cwd=weft.folder, env=ENV) as job:
        job.wait_for_output("running")
        yield job
        for name in "stop", "end":
            (weft.folder / name).touch()
        result = job.finish()
        assert result.status == 0, result.stderr
    for name in "stop", "end":
        (weft.folder / name).unlink()


def record_steps(weft, job, step, *options, least=20, milliseconds=200):
    """Records for longer if a loaded machine has left too few calls with `step` in their names.
    Ranks that spin there take a time slice for each message."""
    for factor in 1, 5, 25:
        recording = attach(weft, job.pid, *options, duration=f"{factor * milliseconds}ms")
        if any(step in row["name"] and row.get("calls", 0) >= least for row in recording.functions):
            break
    return recording


def second_recording(weft, command, step, *options, **length):
    with running(weft, command) as job:
        attach(weft, job.pid, *options)
        return record_steps(weft, job, step, *options, **length)


def export_all(weft, recording):
    """Each reader checks what it reads. Returns the OTF2 folder."""
    paraver_trace.Export(weft, recording)
    perfetto_trace.Trace(weft, recording)
    assert weft("view", recording.path, "-o", weft.new_path().with_suffix(".html")).status == 0
    otf2_archive.require_exporter(weft.binary)
    folder, result = otf2_archive.export(weft, recording)
    assert result.status == 0, result.stderr
    otf2_archive.validate(folder)
    return folder


def longest_wait(recording, kind):
    return max((row for row in recording.report["waits"] if row["kind"] == kind),
               key=lambda row: row["seconds"])


def launch(library, ranks, program):
    require(f"mpirun.{library}")
    return [f"mpirun.{library}", "-n", ranks, program]


@by_chance
@pytest.mark.parametrize("library", ["openmpi", "mpich"])
def test_messages_are_paired_rightly_or_not_at_all(weft, build, library):
    program = build("late/talk.c", "-Wno-stringop-overflow", compiler=f"mpicc.{library}")
    recording = second_recording(weft, launch(library, 2, program), "dawdle", *OFF,
                                 least=60, milliseconds=500)
    records = Records(weft, recording)
    names = {row.id: row.name for row in records["communicator"]}

    def channel(record):
        return names[record.communicator] if names[record.communicator] == "steps" else record.tag

    pairs = records.pairs()
    if wrong := [pair for pair in pairs if pair[0].bytes != pair[1].bytes]:
        pytest.fail(f"{len(wrong)} wrong pairs, such as {wrong[0]}")
    paired = collections.Counter(channel(send) for send, _ in pairs)
    received = collections.Counter(map(channel, records["RECEIVE"]))
    assert received[BACKLOG] and not paired[BACKLOG]
    assert paired[POSTED] + paired[TWINS]  # these need a look at a lucky moment
    for each in LATE, PERSISTENT, BRIDGE, FRESH, "steps":
        assert paired[each] > received[each] / 2, each
    assert {send.bytes for send in records["SEND"] if send.tag == PERSISTENT} == {120}
    assert {"first twin", "second twin", "persistent"} < set(names.values())

    broadcasts = collections.defaultdict(list)
    for record in records["COLLECTIVE"]:
        if record.operation == BROADCAST:
            broadcasts[record.sequence].append(record.sent + record.received)
    assert 0 not in broadcasts and all(len(set(sizes)) == 1 for sizes in broadcasts.values())

    report = recording.report
    assert report["messages"]["unmatched"] == 0
    assert report["messages"]["not_paired"] >= received[BACKLOG]
    assert "not paired" in recording.notes and "does not show" not in recording.notes
    assert ("late_sender", "dawdle") in {(row["kind"], row.get("cause")) for row in report["waits"]}
    assert sorted((row["label"], row["size_bytes"]) for row in report["windows"]) == [
        ("counter", 16), ("table", 64)]
    [file] = report["files"]
    assert os.path.basename(file["name"]) == "results.bin" and file["opens"] == 0
    assert file["written_bytes"] == 8 * recording.calls("MPI_File_write_at")
    events = collections.Counter(
        event.kind for event in otf2_archive.printed_events(export_all(weft, recording)))
    sends = events["MPI_SEND"] + events["MPI_ISEND"]
    assert len(pairs) / 2 < sends == events["MPI_RECV"] + events["MPI_IRECV"]


@by_chance
@pytest.mark.parametrize("library", ["openmpi", "mpich"])
def test_hot_messages_from_fortran_are_paired_under_a_budget(weft, build, library):
    program = build("late/ring.f90", compiler=f"mpif90.{library}")
    with running(weft, launch(library, 2, program)) as job:
        recording = record_steps(weft, job, "MPI_Sendrecv", "--budget", "1000%", least=100)
    pairs = Records(weft, recording).pairs()
    if any(send.bytes != receive.bytes for send, receive in pairs):
        pytest.fail("a message was paired with another's receive")
    assert pairs and {send.function for send, _ in pairs} <= {"ring", "MAIN__", "main"}


def test_what_mpi_calls_inside_an_open_call_is_not_the_programs(weft, build):
    command = launch("openmpi", 2, build("late/waiting.c", compiler="mpicc.openmpi"))
    with running(weft, ["env", "OMPI_MCA_mpi_yield_when_idle=1", *command]) as job:
        attach(weft, job.pid)
        with attached(weft, job.pid, *OFF) as recording:
            (weft.folder / "stop").touch()
            job.wait_for_output("yielded")
    assert recording.function("MPI_Recv")["already_open"] == 1
    assert (recording.calls("sched_yield"), recording.calls("poll")) == (7, 0)


def spans(recording, model):
    """How many windows of the model have each set of offsets accessed."""
    return collections.Counter(
        tuple(sorted({(access["low"], access["high"]) for access in window["accesses"]}))
        for window in recording.report["windows"]
        if window["model"] == model and window.get("accesses"))


def origins(recording, model):
    return collections.Counter(
        len({access["origin"] for access in window["accesses"]})
        for window in recording.report["windows"]
        if window["model"] == model and window.get("accesses"))


@by_chance
def test_openshmem(weft, build):
    require("oshrun")
    program = build("late/symmetric.c", compiler="oshcc")
    recording = second_recording(weft, ["oshrun", "--mca", "memory", "^patcher", "-n", 2, program],
                                 "usleep")
    assert spans(recording, "shmem")[(24, 32),] > 1 and origins(recording, "shmem")[2] > 2
    assert "level" in {window["label"] for window in recording.report["windows"]}
    assert longest_wait(recording, "barrier")["cause_call"] == "usleep"
    export_all(weft, recording)


@by_chance
def test_armci(weft, build):
    program = build("late/arrays.c", require_library("libarmci-openmpi.a"),
                    compiler="mpicc.openmpi")
    recording = second_recording(weft, launch("openmpi", 2, program), "usleep", *OFF)
    found = spans(recording, "armci")
    assert found.pop(((56, 64),)) > 1 and found == {((8, 16),): 1, ((320, 336),): 1}
    assert origins(recording, "armci")[2] > 3
    assert longest_wait(recording, "barrier")["cause_call"] == "usleep"
    export_all(weft, recording)


@by_chance
def test_coarrays(weft, build):
    program = build("late/images.f90", compiler="caf.openmpi")
    recording = second_recording(weft, launch("openmpi", 2, program), "caf_send", *OFF)
    found = spans(recording, "caf")
    assert found.pop(((4, 8),)) > 1 and found == {((8, 12),): 1}
    assert origins(recording, "caf")[2] > 2
    assert any("board" in window["label"] for window in recording.report["windows"])
    export_all(weft, recording)


def openmp_program(build, flavour):
    if flavour == "libgomp":
        return [build("late/teams.c", "-fopenmp")]
    libomp = require_library("libomp.so.5")
    if flavour == "clang":
        return [build("late/teams.c", "-fopenmp", compiler="clang")]
    return ["env", f"LD_PRELOAD={libomp}", build("late/teams.c", "-fopenmp")]


def construct_totals(recording, field):
    totals = collections.Counter()
    for row in recording.report["constructs"]:
        totals[row["name"]] += row.get(field, 0)
    return totals


@by_chance
@pytest.mark.parametrize("flavour, shape", [
    ("libgomp", "short"), ("libgomp", "long"), ("clang", "short"), ("clang", "long"),
    ("gcc_on_libomp", "short")])
def test_openmp(weft, build, flavour, shape):
    with running(weft, [*openmp_program(build, flavour), shape]) as job:
        attach(weft, job.pid, *OFF)
        recording = record_steps(weft, job, "dawdle", *OFF, least=6)
        (weft.folder / "stop").touch()
        job.wait_for_output("resting")
        resting = attach(weft, job.pid, duration="100ms")
    steps = recording.calls("dawdle")
    assert steps > 5

    def about(each):  # a step may be cut at either end
        return pytest.approx(each * steps, abs=2 * each)

    calls = construct_totals(recording, "calls")
    assert calls["omp for dynamic"] == about(THREADS)
    assert construct_totals(recording, "iterations")["omp for dynamic"] == about(ITERATIONS)
    assert calls["omp single"] == about(1) and calls["omp taskwait"] == about(1)
    assert calls["omp task"] == about(5)
    assert [lock["acquisitions"] for lock in recording.report["locks"]] == [about(THREADS)] * 3
    region = max(recording.report["parallel_regions"], key=lambda row: row["count"])
    assert region["function"] == "main" and len(region["members"]) == THREADS
    assert not region.get("nested_count")
    assert region["total_s"] > recording.function("dawdle")["total_s"] / 2
    assert region["count"] <= 1 if shape == "long" else region["count"] == about(1)
    assert longest_wait(recording, "barrier")["cause"] == "dawdle"
    assert "OpenMP" not in recording.notes
    if shape == "long":
        export_all(weft, recording)

    workers = resting.report["threads"][1:]
    assert len(workers) == THREADS - 1
    assert all(row["idle_s"] > 0.9 * (row["end_s"] - row["begin_s"]) for row in workers)


@pytest.mark.parametrize("flavour", ["clang", "gcc_on_libomp"])
def test_the_end_of_a_running_region_is_seen_on_libomp(weft, build, flavour):
    with running(weft, [*openmp_program(build, flavour), "long"]) as job:
        with attached(weft, job.pid, *OFF) as recording:
            wait_until(lambda: recording.json().get("parallel_regions"), "the region")
            (weft.folder / "stop").touch()
            job.wait_for_output("resting")
    assert all(row["idle_s"] > 0 for row in recording.report["threads"][1:])


def test_locks_that_are_held_and_waits_under_way(weft, build):
    with running(weft, [build("late/holding.c", "-pthread")]) as job:
        wait_until(lambda: all_asleep(job.pid, 4), "the waits")
        attach(weft, job.pid)
        with attached(weft, job.pid, *OFF) as recording:
            (weft.folder / "stop").touch()
            job.process.wait(60)
    for name in "pthread_mutex_lock", "pthread_cond_wait", "pthread_barrier_wait":
        assert recording.function(name)["already_open"] == 1
    locks = {lock["name"]: lock for lock in recording.report["locks"]}
    assert (locks["gate"]["acquisitions"], locks["guard"]["acquisitions"]) == (5, 1)
    assert not any(lock.get("unfinished") for lock in locks.values())
    export_all(weft, recording)


@by_chance
@pytest.mark.parametrize("source, library, flags", [
    ("on_boost_fiber.cpp", "libboost_fiber.so", ("-g1", "-lboost_fiber", "-lboost_context")),
    ("on_pth.c", "libpth.so", ("-lpth", "-lm")),
    ("on_state_threads.c", "libst.so", ("-lst", "-lm")),
])
def test_fibers_that_exist_already(weft, build, source, library, flags):
    require_library(library)
    # Longer turns keep the exports small.
    with Running([build(f"tasks/{source}", "-DHEAVY_WORK=500000", *flags), 10**12]) as job:
        attach(weft, job.pid)
        recording = attach(weft, job.pid, *OFF, duration="100ms")
        assert job.process.poll() is None
    tasks = {row["entry"]: row for row in recording.report["tasks"] if row["switches"] > 2}
    assert set(tasks) == {"heavy", "light"}
    for row in tasks.values():
        assert (row["count"], row["inferred"], row.get("ended", 0)) == (1, 1, 0)
        assert row["blocked_s"] + row["ready_s"] > 0
    assert tasks["heavy"]["switches"] == pytest.approx(tasks["light"]["switches"], abs=2)
    export_all(weft, recording)
