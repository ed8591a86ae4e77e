"""weft export: the command, and threads, OpenMP, I/O and metrics as other readers see them."""

import collections
import os
import resource
import shutil
import signal

import pytest
from harness import AMPLE, ROOT, Job, Weft, by_chance, execute, require_library, wait_until
from otf2_archive import Archive, export, grouped, require_exporter, validate, word

OFF = ("--budget", "off")
NO_FUNCTIONS = ("--exclude", "*")
OPENMP = {"OMP_WAIT_POLICY": "passive", "OMP_CANCELLATION": "true", "KMP_WARNINGS": "off"}


@pytest.fixture(scope="module")
def tool(weft_binary, tmp_path_factory):
    require_exporter(weft_binary)
    return Weft(weft_binary, tmp_path_factory.mktemp("export"))


@pytest.fixture(scope="module")
def large(record, build):
    """Four threads take one mutex 30,000 times each."""
    return record([build("threads/counts.c", "-pthread"), "four_threads"], *OFF)


def limit(kind, value):
    return {"preexec_fn": lambda: resource.setrlimit(kind, (value, value))}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_regions_values_and_the_clock(tool, small):
    archive = Archive(tool, small)
    expected = {"main": 1, "outer": 1, "step 0": 2, "step 1": 1, "cut": 1, "usleep": 3}
    assert {name: archive.calls[name] for name in expected} == expected
    assert [value for _, value in archive.values("residual")] == [0, 1.5, 3]
    main, step = archive.region("main"), archive.region("step 0")
    assert main.source_file.endswith("annotations/regions.c") and main.begin_line_number > 90
    assert (word(main.paradigm), word(step.paradigm)) == ("COMPILER", "USER")
    assert word(archive.region("Weft").paradigm) == "MEASUREMENT_SYSTEM"

    ticks = sum(leave.time - leave.call.time for leave in archive.of("Leave")
                if leave.inside == "usleep")
    seconds = ticks / archive.definitions.clock_properties.timer_resolution
    assert 0.0295 < seconds == pytest.approx(small.function("usleep")["total_s"], rel=0.01)
    assert archive.total("weft: observed cost") > 0 < archive.total("weft: predicted cost")
    assert archive.of("ProgramEnd")[0].exit_status == 0
    assert "left out" not in archive.remarks


def test_measuring_is_switched(tool, record, annotated):
    archive = Archive(tool, record([annotated, "switched"], *OFF))
    modes = [word(each.measurement_mode) for each in archive.of("MeasurementOnOff")]
    assert modes == ["OFF", "ON"]
    assert [archive.calls[name] for name in ("restarted", "stopped", "main")] == [1, 0, 1]


def test_names_stay_text(tool, record, annotated):
    archive = Archive(tool, record([annotated, "unbalanced"], *OFF))
    assert archive.calls['quote " escape \\x1b[2J byte \\xff'] == 1


def test_transfers_have_their_handles_and_bytes(tool, record, build):
    archive = Archive(tool, record([build("threads/blocking.c", "-pthread"), "transfers"], *OFF))
    modes = {begin.matching_id: word(begin.mode) for begin in archive.of("IoOperationBegin")}
    moved = collections.Counter()
    for done in archive.of("IoOperationComplete"):
        moved[done.inside, modes[done.matching_id]] += done.bytes_result
        assert done.handle.io_paradigm.identification == "POSIX"
    assert moved == {("pwrite", "WRITE"): 1000, ("writev", "WRITE"): 30, ("pread", "READ"): 900,
                     ("sendfile", "READ"): 500, ("sendfile", "WRITE"): 500, ("recv", "READ"): 500,
                     ("sendmmsg", "WRITE"): 40, ("write", "WRITE"): 222}
    assert word(archive.region("pwrite").region_role) == "FILE_IO"


def test_threads_and_the_order_of_a_lock(tool, record, build):
    archive = Archive(tool, record([build("threads/waits.c", "-pthread"), "mutex"], *OFF))
    created = archive.calls["pthread_create"]
    assert {len(archive.of(f"Thread{step}")) for step in ("Create", "Begin", "Wait")} == {created}
    holders = grouped(archive.of("ThreadAcquireLock"), lambda hold: hold.lock_id).values()
    assert any(len({hold.location for hold in holds}) == 2 for holds in holders)


def test_locks_under_a_budget_are_written_or_counted(tool, record, build):
    program = build("threads/counts.c", "-pthread")
    archive = Archive(tool, record([program, "rare_among_hot"], *AMPLE, *NO_FUNCTIONS))
    untraced = archive.total("untraced calls: pthread_mutex_lock")
    assert untraced and untraced + archive.calls["pthread_mutex_lock"] == 300020
    assert untraced <= archive.left_out("CALLS")
    assert len(archive.of("ThreadAcquireLock")) == archive.calls["pthread_mutex_lock"]
    assert {hold.inside for hold in archive.of("ThreadAcquireLock")} == {"pthread_mutex_lock"}


def test_openmp_teams_and_untied_tasks(tool, record, build):
    require_library("libomp.so.5")
    program = build("openmp/tasking.cpp", "-fopenmp", compiler="clang++")
    recording = record([program], *OFF, *NO_FUNCTIONS, env=OPENMP)
    archive = Archive(tool, recording)
    teams = sum(row["count"] for row in recording.report["parallel_regions"])
    assert len(archive.of("ThreadFork")) == teams > 0
    assert not archive.of("ThreadCreate") and not archive.left_out("TEAMS")
    tasks = sum(row["calls"] for row in recording.report["constructs"] if row["name"] == "omp task")
    assert len(archive.of("ThreadTaskCreate")) == tasks >= 153
    for done in archive.of("ThreadTaskComplete"):
        assert done.location in done.thread_team.group.members


def test_openmp_constructs_are_named_as_scalasca_expects(tool, record, build):
    archive = Archive(tool, record([build("openmp/small.c", "-fopenmp"), 1], *OFF, env=OPENMP))
    assert archive.calls["!$omp parallel @small.c:11"] == 15
    assert archive.calls["!$omp implicit barrier @small.c:11"] == 12
    assert sorted(fork.number_of_requested_threads
                  for fork in archive.of("ThreadFork")) == [1] * 3 + [2] * 6
    holds = grouped(archive.of("ThreadAcquireLock"), lambda hold: hold.lock_id)
    assert sorted(map(len, holds.values())) == [3, 12]
    assert {word(hold.model) for hold in archive.of("ThreadAcquireLock")} == {"OPENMP"}
    parent, child = archive.definitions.location_groups
    assert child.creating_location_group is parent


@by_chance
def test_openmp_under_a_budget_has_only_whole_barriers(tool, record, build):
    recording = record([build("openmp/fine.c", "-fopenmp"), 5000], *AMPLE, *NO_FUNCTIONS,
                       env=OPENMP)
    archive = Archive(tool, recording)
    arrivals = [each for each in archive.of("Enter") if "BARRIER" in word(each.region.region_role)]
    for enters in grouped(arrivals, lambda enter: enter.region).values():
        assert len(set(collections.Counter(enter.location for enter in enters).values())) == 1
    assert len(archive.of("ThreadTaskCreate")) + archive.total("untraced calls: omp task") == 5000
    assert arrivals and archive.total("untraced calls: omp parallel") > 0


@pytest.mark.usefixtures("perf_events")
def test_counters_come_just_before_their_boundaries(tool, record, build):
    recording = record([build("counters/planted.c", "-pthread"), "switched"], *OFF,
                       "--counters", "page-faults")
    archive = Archive(tool, recording)
    (name,) = [each.name for each in archive.definitions.metric_members if "faults" in each.name]
    before = {archive.records[archive.records.index(reading) + 1]: value
              for reading, value in archive.values(name)}
    faults = [value for boundary, value in before.items()
              if getattr(boundary, "region", None) is archive.region("inner")]
    assert len(faults) == 4
    assert 300 <= faults[1] - faults[0] < 330 and 300 <= faults[3] - faults[2] < 330


@pytest.mark.usefixtures("perf_events")
def test_samples_carry_their_stacks(tool, record, build):
    archive = Archive(tool, record([build("command/shares.c")], *NO_FUNCTIONS))
    stacks = collections.Counter()
    for sample, _ in archive.values("weft: sampled time"):
        context, names = sample.extras["SampledStack"], []
        while context:
            names.append(context.region.name)
            context = context.parent
        stacks[" < ".join(names)] += 1
    assert any("heavy_middle < phase < main" in stack for stack in stacks), stacks


def test_more_threads_than_descriptors(tool, record, build):
    program = build(ROOT / "tests" / "cases" / "thread_thousands.c", "-pthread")
    folder, result = export(tool, record([program], *OFF, *NO_FUNCTIONS),
                            **limit(resource.RLIMIT_NOFILE, 16))
    assert result.status == 0 and " of 4511 threads" in result.stderr, result.stderr
    result = execute(["otf2-print", "-Werror", "-L", 4510 << 32, folder / "traces.otf2"])
    assert (result.status, result.stderr) == (0, "") and "THREAD_END" in result.stdout
    shutil.rmtree(folder)


def test_an_earlier_export_is_replaced_only_when_told(weft, small, large):
    out = weft.folder / "out"
    assert weft("export", large.path, "--to", "otf2", "-o", out).status == 0
    (out / "notes.txt").write_text("mine")
    before = contents(out)
    refused = weft("export", small.path, "--to", "otf2", "-o", out)
    assert refused.status == 2 and "--overwrite" in refused.stderr
    failed = weft("export", large.path, "--to", "otf2", "-o", out, "--overwrite",
                  **limit(resource.RLIMIT_FSIZE, 10000))
    assert failed.status == 2 and contents(out) == before

    shutil.copytree(small.path, weft.folder / "newest")
    replaced = weft("export", "--to", "otf2", "-o", out, "--overwrite", "-q")
    assert (replaced.status, replaced.stderr) == (0, "")
    assert sorted(os.listdir(out)) == ["notes.txt", "traces", "traces.def", "traces.otf2"]
    assert sorted(os.listdir(out / "traces")) == ["0.def", "0.evt"]
    validate(out)


# The events when their file is closed, the definitions, and the events while they are written.
# For Paraver it is the temporary file, which another thread writes.
@pytest.mark.parametrize("name, which, room", [
    ("otf2", "small", 400), ("otf2", "small", 1500), ("otf2", "large", 300000),
    ("paraver", "large", 300000), ("perfetto", "large", 300000)])
def test_a_full_disk_leaves_nothing(request, weft, name, which, room):
    result = weft("export", request.getfixturevalue(which).path, "--to", name, "-o", "out",
                  **limit(resource.RLIMIT_FSIZE, room))
    assert result.status == 2 and "too large" in result.stderr, result.stderr
    assert not os.listdir(weft.folder)


@pytest.mark.parametrize("name, files", [
    ("otf2", ["out"]), ("paraver", ["out.pcf", "out.prv", "out.row"]), ("perfetto", ["out"])])
def test_an_interrupted_export_leaves_nothing(weft, large, name, files):
    with Job([weft.binary, "export", large.path, "--to", name, "-o", "out"],
             cwd=weft.folder) as job:
        wait_until(lambda: os.listdir(weft.folder), "the export to begin")
        os.kill(job.pid, signal.SIGINT)
        status = job.wait().status
    if status == 0:  # it was quicker
        assert sorted(os.listdir(weft.folder)) == files
        if name == "otf2":
            validate(weft.folder / "out")
    else:
        assert (status, os.listdir(weft.folder)) == (128 + signal.SIGINT, [])


def test_what_survives_damage_is_exported(weft, large):
    damaged = weft.open(shutil.copytree(large.path, weft.folder / "damaged"))
    events = damaged.path / "0.events"
    os.truncate(events, events.stat().st_size // 2)
    folder, result = export(weft, damaged)
    assert result.status == 0 and "cut short" in result.stderr
    assert any("cut short" in value for value in validate(folder).values())

    shutil.rmtree(folder)
    events.unlink()
    folder, result = export(weft, damaged)
    assert result.status == 2 and "no events" in result.stderr and not folder.exists()


def test_bad_requests_are_explained(weft, small, annotated):
    profile = weft.run([annotated], "--profile-only").path
    (weft.folder / "file").write_text("mine")
    for arguments, text in [
        ((small.path, "-o", "out"), "needs a format"),
        ((small.path, "--to", "otf2"), "needs a format and a place"),
        ((small.path, "--to", "pdf", "-o", "out"), "no format 'pdf'"),
        ((small.path, "--to", "otf2", "--to", "2s", "-o", "out"), "use --until 2s"),
        ((small.path, small.path, "--to", "otf2", "-o", "out"), "one recording"),
        ((profile, "--to", "otf2", "-o", "out"), "--profile-only"),
        (("file", "--to", "otf2", "-o", "out"), "not a recording"),
        ((small.path, "--to", "otf2", "-o", "file"), "needs a folder"),
        ((small.path, "--to", "otf2", "-o", "no/such/folder"), "cannot make the folder"),
        ((small.path, "--to", "otf2", "-o", profile, "--overwrite"), "holds other files"),
    ]:
        result = weft("export", *arguments)
        assert result.status == 2 and text in result.stderr, (arguments, result.stderr)
    assert sorted(os.listdir(weft.folder)) == ["file", profile.name]
    assert (weft.folder / "file").read_text() == "mine"
