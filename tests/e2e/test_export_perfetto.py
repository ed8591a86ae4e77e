"""weft export --to perfetto and --to folded, against known counts and the report."""

import collections
import json
import os
import re
import resource

import pytest
from harness import AMPLE, MPI_ENV, execute, require
from perfetto_trace import Trace

OFF = ("--budget", "off")
# Each as the program has it, as Perfetto does, and as folded stacks do if that differs.
NAMES = [("</script>", "</script>"), ('"a": \'b\'', '"a": \'b\''), ("naïve", "naïve"),
         ("two\nlines\x1b[2J", "two\\x0alines\\x1b[2J"), ("byte \udcff", "byte \\xff"),
         ("a;b", "a;b", "a\\x3bb"), ("step 12", "step 12", "step_12"),
         ("# note ", "# note ", "\\x23 note_"), ("f_[k]", "f_[k]", "f\\x5f[k]"),
         ("long" * 40, "long" * 40)]


@pytest.fixture(scope="module")
def hostile(record, build):
    return record([build("annotations/named.c"), 600, *(name[0] for name in NAMES)], *OFF)


@pytest.fixture(scope="module")
def messages(record, build):
    require("mpirun.openmpi")
    program = build("mpi/messages.c", compiler="mpicc.openmpi")
    return record(["mpirun.openmpi", "-n", 2, program], *OFF, "--exclude", "*", env=MPI_ENV)


@pytest.fixture(scope="module")
def tasks(record, build):
    return record([build("tasks/runtime.c", "-pthread"), 2], *OFF, "--exclude", "schedule")


@pytest.fixture(scope="module")
def sampled(record, build, perf_events):
    return record([build("command/shares.c")])


def test_regions_values_and_the_clock(tool, small):
    trace = Trace(tool, small)
    assert [(each.name, each.path) for each in trace.named("step")] == [
        (f"step {number}", ["main", "outer"]) for number in (0, 1, 0)]
    (main,) = trace.named("main")
    assert (main.track, main.category) == ("regions/thread 0 regions", "program")
    assert main.source["file"].endswith("annotations/regions.c") and main.source["line"] > 90
    assert trace.values("residual") == {main.track: [0, 1.5, 3]}
    assert 0.0295 < trace.seconds("usleep") == pytest.approx(
        small.function("usleep")["total_s"], rel=0.01)
    (cost,) = trace.values("weft: observed cost (estimate)").values()
    assert cost == sorted(cost) and cost[-1] > 0


def test_a_pause_is_shown(tool, record, annotated):
    trace = Trace(tool, record([annotated, "switched"], *OFF))
    assert trace.seconds("(not measured)") > 0.001 and not trace.named("stopped")
    assert [each.args for each in trace.named("main")] == [{}, {"resumed": 1}]


def test_names_stay_text_and_depth_is_limited(tool, hostile):
    trace = Trace(tool, hostile)
    assert [each.path[-1] for each in trace.named("usleep")] == [name[1] for name in NAMES]
    for number, name in enumerate(NAMES, 2):
        assert list(trace.values(name[1]).values()) == [[number]]
    assert len(trace.named("descend")) == 499 and "left out: 101" in trace.remarks
    assert "such as NaN: 1" in trace.remarks


def test_perfettos_own_schema_has_every_field(weft, hostile, messages, tasks, sampled):
    if "WEFT_PERFETTO_PROTO" not in os.environ:
        pytest.skip("WEFT_PERFETTO_PROTO does not name a copy of perfetto_trace.proto")
    require("protoc")
    folder, name = os.path.split(os.environ["WEFT_PERFETTO_PROTO"])
    for recording in hostile, messages, tasks, sampled:
        weft("export", recording.path, "--to", "perfetto", "-o", "out", "--overwrite")
        result = execute(["protoc", "-I", folder or ".", "--decode=perfetto.protos.Trace", name],
                         stdin=(weft.folder / "out").read_bytes())
        assert (result.status, result.stderr) == (0, "")
        assert "TYPE_SLICE_BEGIN" in result.stdout and not re.search(r"(?m)^ *\d", result.stdout)


def test_each_message_has_an_arrow_between_its_calls(tool, messages):
    trace = Trace(tool, messages)
    sent, drawn = collections.Counter(), collections.Counter()
    for rank in range(2):
        for first, *rest in map(str.split, (tool.folder / f"truth.{rank}").open()):
            sent[(rank, *map(int, rest)) if first == "sent" else None] += first == "sent"
    for start, end in trace.arrows:
        if start.name != "message sent":
            continue
        sender, receiver = (int(each.track.split()[1]) for each in (start, end))
        assert (start.args["peer"], end.args["peer"]) == (receiver, sender)
        assert start.path[-1].startswith("MPI_") and end.path[-1].startswith("MPI_")
        # No two messages have the same size. Those of tag 90 are truncated.
        assert start.args["bytes"] == end.args["bytes"] or start.args["tag"] == 90
        drawn[sender, receiver, start.args["tag"], start.args["bytes"]] += 1
    # The receives of tags 80 and 100 are freed or never made.
    assert not drawn - sent and {key[2] for key in sent - drawn} == {80, 100}
    assert len(trace.named("message sent")) == sent.total()


def test_threads_and_locks(tool, record, build):
    recording = record([build("threads/waits.c", "-pthread"), "mutex"], *OFF)
    trace = Trace(tool, recording)
    assert [(start.name, start.track, end.name, end.track)
            for start, end in trace.arrows] == [
        ("create thread", "waits/thread 0 waits", "thread begins", "waits/thread 1 holder"),
        ("thread ends", "waits/thread 1 holder", "joined", "waits/thread 0 waits")]
    (contended,) = [row for row in recording.report["locks"] if row["contended"]]
    (wait,) = trace.named("lock is taken")
    assert (wait.args["object"], wait.path[-1]) == (f"mutex {contended['name']}",
                                                    "pthread_mutex_lock")


def test_each_task_has_a_track_and_each_wake_an_arrow(tool, tasks):
    trace = Trace(tool, tasks)
    names = ["producer #1 [a]", "consumer #2", "producer #3 [b]", "consumer #4"]
    lives = trace.named("task producer") + trace.named("task consumer")
    assert {each.track: each.args["task"] for each in lives} == {
        f"runtime/tasks/{name}": number for number, name in enumerate(names, 1)}
    for entry, truth in json.loads(tasks.result.stdout).items():
        assert len(trace.named(f"run {entry}")) == truth["switches"]
    assert trace.values("made") == {f"runtime/tasks/{name}": list(range(10)) for name in names[::2]}
    wakes = [(start.track, end.track) for start, end in trace.arrows if start.name == "wake"]
    assert len(wakes) == len([each for each in trace.slices if "woken_by" in each.args]) > 0
    assert (f"runtime/tasks/{names[2]}", f"runtime/tasks/{names[3]}") in wakes
    assert not Trace(tool, tasks, "--task-tracks", "0").named("task ")


def test_an_exec_is_a_process_of_its_own(tool, record, annotated):
    trace = Trace(tool, record(["env", annotated], *OFF))
    pids = [each["process"]["pid"] for each in trace.tracks.values() if "process" in each]
    assert len(set(pids)) == len(pids) and trace.named("outer")[0].track.startswith("regions/")


def test_counters_are_running_totals(tool, record, build, perf_events):
    recording = record([build("counters/planted.c", "-pthread"), "switched"], *OFF,
                       "--counters", "page-faults")
    (totals,) = Trace(tool, recording).values("page-faults").values()
    steps = [after - before for before, after in zip(totals, totals[1:])]
    assert min(steps) >= 0 and len([step for step in steps if 300 <= step < 330]) >= 2


def test_under_a_budget_each_call_is_a_slice_or_counted(tool, record, build):
    program = build("threads/counts.c", "-pthread")
    trace = Trace(tool, record([program, "every_kind"], *AMPLE, "--exclude", "*"))
    counted = sum(each[-1] for each in trace.values("untraced calls: pthread_mutex_lock").values())
    assert counted and counted + len(trace.named("pthread_mutex_lock")) == 30000
    assert "only counted" in trace.remarks


def test_samples_show_what_was_too_hot_to_trace(tool, sampled):
    late = f"{sampled.report['run']['wall_s'] * 0.8:.6f}"  # when few calls are traced
    trace = Trace(tool, sampled, "--from", late)
    samples = [each for each in trace.instants if each.track.endswith("/samples")]
    assert len(samples) == sampled.json("--from", late)["sampling"]["samples"]
    assert any(each.stack[-4:] == ["main", "phase", "heavy_middle", "heavy_leaf"]
               for each in samples)
    assert max(trace.values("weft: functions not traced")["shares"]) >= 2


def test_a_selection(tool, small, messages):
    first, second, third = Trace(tool, small, "-q").named("step")
    window = [f"{(each.begin + each.end) / 2e9:.9f}" for each in (first, third)]
    part = Trace(tool, small, "--from", window[0], "--until", window[1])
    assert [(each.args, each.end - each.begin) for each in part.named("step")] == [
        (args, pytest.approx((each.end - each.begin) * share, abs=10))
        for args, each, share in [({"resumed": 1}, first, 0.5), ({}, second, 1), ({}, third, 0.5)]]
    rank = Trace(tool, messages, "--rank", "1")
    assert {each.track.split("/")[0] for each in rank.slices} == {"rank 1 messages"}


def fold(weft, recording, *options):
    """{stack, without its marks: seconds}, and the text"""
    path = weft.folder / "stacks.folded"
    result = weft("export", recording.path, "--to", "folded", "-o", path, "--overwrite", *options)
    assert result.status == 0, result.stderr
    text = path.read_text()
    lines = [re.fullmatch(r"(\S.*\S) ([1-9]\d*)", line).groups() for line in text.splitlines()]
    stacks = {tuple(re.sub(r" \[(~|>=|<=|\?)\]$", "", frame) for frame in stack.split(";")):
              int(ns) / 1e9 for stack, ns in lines}
    assert len(stacks) == len(lines)
    return stacks, text


def inside(stacks, name):
    return sum(seconds for stack, seconds in stacks.items() if name in stack)


def test_folded_stacks_add_up_to_the_report(tool, small):
    stacks, _ = fold(tool, small)
    assert stacks["main", "outer", "step_0", "usleep"] > 0.0195
    assert stacks["main", "outer", "step_1", "usleep"] > 0.0095
    assert inside(stacks, "main") == pytest.approx(small.function("main")["total_s"], abs=1e-6)
    (thread,) = small.report["threads"]
    assert sum(stacks.values()) == pytest.approx(thread["measured_s"] - thread["tool_s"], abs=1e-6)


def test_folded_names_cannot_be_taken_for_syntax(tool, hostile):
    stacks, _ = fold(tool, hostile)
    assert sorted(stack[1] for stack in stacks if stack[-1] == "usleep") == sorted(
        name[-1] for name in NAMES)


def test_folded_estimates_are_marked(tool, sampled):
    stacks, text = fold(tool, sampled)
    assert inside(stacks, "heavy_leaf") > 0 and re.search(r";heavy_leaf \[[~>=<?]+\] \d", text)


def test_folded_stacks_take_every_selection_and_a_profile(tool, record, annotated, small, tasks,
                                                          messages):
    assert set(fold(tool, small, "--region", "step 1")[0]) == {("step_1",), ("step_1", "usleep")}
    stacks, _ = fold(tool, tasks, "--task", "consumer")
    assert inside(stacks, "use_item") > 0 == inside(stacks, "make_item")
    (receive,) = [row for row in messages.json("--rank", "1")["functions"]
                  if row["name"] == "MPI_Recv"]
    assert inside(fold(tool, messages, "--rank", "1")[0], "MPI_Recv") == pytest.approx(
        receive["total_s"], abs=1e-6)
    assert inside(fold(tool, record([annotated], "--profile-only"))[0], "usleep") > 0.0295


@pytest.mark.parametrize("name", ["perfetto", "folded"])
def test_a_failure_leaves_things_as_they_were(weft, hostile, name):
    def export(*options, **job_options):
        return weft("export", hostile.path, "--to", name, *options, **job_options)

    (weft.folder / "out").write_text("mine")
    (weft.folder / "folder").mkdir()
    # Standard error is a file too.
    full = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (400, 400))}
    for result, text in [
        (export("-o", "out"), "--overwrite"),
        (export("-o", "out", "--overwrite", **full), "too large"),
        (export("-o", "folder", "--overwrite"), "not a plain file"),
        (export("-o", "no/such"), "No such file"),
        (export("-o", "new", "--from", "100s"), "the run ended"),
        (export("-o", "new", "--thread", "7"), "no thread matches"),
        (export("-o", "new", "--region", "none"), "no function" if name == "folded" else "folded"),
    ]:
        assert result.status == 2 and text in result.stderr, result.stderr
    assert sorted(os.listdir(weft.folder)) == ["folder", "out"]
    assert (weft.folder / "out").read_text() == "mine"
