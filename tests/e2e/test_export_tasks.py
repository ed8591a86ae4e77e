"""weft export --to otf2: the tracks of user-level threads, against known counts and times."""

import collections
import json
import os
import resource
import shutil

import pytest
from harness import MPI_ENV, TRACE_ALL, Weft, by_chance, require
from otf2_archive import Archive, export, grouped, require_exporter, validate

OFF = ("--budget", "off")


@pytest.fixture(scope="module")
def tool(weft_binary, tmp_path_factory):
    require_exporter(weft_binary)
    return Weft(weft_binary, tmp_path_factory.mktemp("tracks"))


@pytest.fixture(scope="module")
def record(tool):
    def run(command, *options, **job_options):
        recording = tool.run(command, *(options or TRACE_ALL), **job_options)
        assert recording.result.status == 0, recording.result.stderr
        return recording

    return run


@pytest.fixture(scope="module")
def contexts(build):
    return build("tasks/contexts.c")


@pytest.fixture(scope="module")
def turns(record, contexts):
    return record([contexts, "turns"])


@pytest.fixture(scope="module")
def runtime(build):
    return build("tasks/runtime.c", "-pthread")


Span = collections.namedtuple("Span", "name begin end path extras")


def spans(archive):
    """{location's name: its regions, in the order of their ends}"""
    found = collections.defaultdict(list)
    for location, records in grouped(archive.of("Enter", "Leave"), lambda r: r.location).items():
        stack = []
        for each in records:
            if each.kind == "Enter":
                stack.append(each)
                continue
            enter = stack.pop()
            found[location.name].append(Span(enter.region.name, enter.time, each.time,
                                             [outer.region.name for outer in stack], enter.extras))
    return found


def named(track, prefix):
    return [span for span in track if span.name.startswith(prefix)]


def ticks(some):
    return sum(span.end - span.begin for span in some)


def waits(track):
    return named(track, ("task ready", "task blocked", "task state unknown"))


def per_second(archive):
    return archive.definitions.clock_properties.timer_resolution


def test_regions_stay_open_while_a_task_is_away(tool, turns):
    archive = Archive(tool, turns)
    tracks = spans(archive)
    assert sorted(tracks) == ["Master thread", "idler #2", "worker #1"]
    assert "2 tasks, on 2 tracks" in archive.remarks
    assert not any("Resumed" in each.extras for each in archive.of("Enter")
                   if each.region.name in ("main", "take_turns", "worker", "idler", "give_way"))
    for number, entry in enumerate(("worker", "idler"), 1):
        track = tracks[f"{entry} #{number}"]
        life = track[-1]
        assert (life.name, life.path, life.extras["Task"]) == (f"task {entry}", [], number)
        assert life.extras["SOURCE_CODE_LOCATION"].file.endswith("contexts.c")
        assert len(named(track, "give_way")) == 10
        assert [span.path for span in named(track, "task blocked")] == (
            [[life.name, entry, "give_way"]] * 10)
        runs = named(tracks["Master thread"], f"run {entry} #{number}")
        assert [(run.path, run.extras) for run in runs] == (
            [(["main", "take_turns"], {"Task": number})] * 11)
        assert ticks(runs) == ticks([life]) - ticks(waits(track))
    worked = ticks(named(tracks["Master thread"], "run worker")) / per_second(archive)
    assert worked >= 0.99 * float(turns.result.stdout)


@by_chance
def test_times_and_values_follow_tasks_between_threads(tool, record, runtime):
    recording = record([runtime, 2])
    archive = Archive(tool, recording)
    tracks = spans(archive)
    names = {"producer": ["producer #1 [a]", "producer #3 [b]"],
             "consumer": ["consumer #2", "consumer #4"]}
    runs = [span for track in tracks.values() for span in named(track, "run ")]
    for entry, truth in json.loads(recording.result.stdout).items():
        own = [span for name in names[entry] for span in tracks[name]]
        assert len(named(runs, f"run {entry}")) == truth["switches"]
        assert len([each for each, _ in archive.values("weft: task's thread")
                    if each.location.name in names[entry]]) == 2 + truth["migrations"]
        assert ticks(named(runs, f"run {entry}")) + ticks(waits(own)) == (
            ticks(named(own, f"task {entry}")))
        for state, some in [("running_s", named(runs, f"run {entry}")),
                            ("ready_s", named(own, "task ready")),
                            ("blocked_s", named(own, "task blocked"))]:
            assert ticks(some) / per_second(archive) == pytest.approx(truth[state], 0.05, 0.002)
    for name in names["producer"]:
        assert len(named(tracks[name], "make_item")) == 10
        assert [value for each, value in archive.values("made")
                if each.location.name == name] == list(range(10))
    assert {(span.name, span.extras["WokenBy"]) for span in named(
        tracks["consumer #4"], "task blocked")} == {("task blocked on object mailbox", 3)}


def test_counters_go_with_the_task(tool, record, contexts, perf_events):
    archive = Archive(tool, record([contexts, "turns"], *TRACE_ALL, "--counters", "task-clock"))
    counted = {each.location.name: value for each, value in archive.values("task-clock")}
    assert counted["worker #1"] > 3 * counted["idler #2"] > 0


def test_inferred_tasks_are_marked(tool, record, build):
    archive = Archive(tool, record([build("tasks/by_hand.c")]))
    tracks = spans(archive)
    runs = named(tracks.pop("Master thread"), "run ")
    assert sorted(tracks) == sorted(f"{entry} #{number} (inferred)" for number, entry
                                    in enumerate(("worker", "idler") * 3, 1))
    assert len(runs) == 60 and all(run.name.endswith("(unsure)") for run in runs)
    for track in tracks.values():
        assert track[-1].name.endswith(" (inferred)") and len(named(track, "give_way")) == 10
        assert {span.name for span in waits(track)} <= {
            "task blocked (unsure)", "task ready (unsure)", "task state unknown"}
    assert [value for _, value in archive.values("weft: task unsure")] == [1] * 6


def test_a_selection_shows_a_task_that_has_no_event_in_it(tool, turns):
    whole = Archive(tool, turns, "-q")
    wait = named(spans(whole)["idler #2"], "task blocked")[4]
    run = next(span for span in named(spans(whole)["Master thread"], "run worker")
               if span.begin > wait.begin)
    times = [(run.begin + share * (run.end - run.begin)) / per_second(whole)
             for share in (0.4, 0.6)]
    archive = Archive(tool, turns, "--from", f"{times[0]:.9f}", "--until", f"{times[1]:.9f}s")
    tracks = spans(archive)
    assert {name: track[0].path + [track[0].name] for name, track in tracks.items()} == {
        "Master thread": ["main", "take_turns", "run worker #1"],
        "worker #1": ["task worker", "worker"],
        "idler #2": ["task idler", "idler", "give_way", "task blocked"]}
    for span in sum(tracks.values(), []):
        assert span.extras["Resumed"]
        assert [span.begin, span.end] == pytest.approx([per_second(whole) * t for t in times], 1e-5)


@pytest.mark.parametrize("options, text", [
    (("--from", "2ms", "--until", "1ms"), "selection is empty"),
    (("--from", "1h"), "but the run ended at"),
    (("--until", "soon"), "not a time"),
    (("--task-tracks", "-1"), "not a number"),
    (("--share-after", "1000001"), "not a number")])
def test_bad_choices_are_explained(tool, turns, options, text):
    folder, result = export(tool, turns, *options)
    assert result.status == 2 and text in result.stderr and not folder.exists()


def test_many_tasks_share_tracks(tool, record, contexts):
    recording = record([contexts, "reuse", 700])
    few_files = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (16, 16))}
    folder, result = export(tool, recording, **few_files)
    assert result.status == 0 and "700 tasks, on 500 tracks" in result.stderr
    shutil.rmtree(folder)
    tracks = spans(Archive(tool, recording, "--share-after", "0"))
    shared = tracks["add_eight, 700 tasks from #1"]
    assert len(tracks) == 2 and len(named(shared, "add_eight")) == 700
    for some in named(shared, "task add_eight"), named(tracks["Master thread"], "run add_eight"):
        assert [span.extras["Task"] for span in some] == list(range(1, 701))


def test_tasks_past_the_last_track_stay_on_their_thread(tool, turns):
    archive = Archive(tool, turns, "--task-tracks", "1")
    assert archive.left_out("TASK_TRACKS") == 1 and archive.calls["give_way"] == 20
    assert {tuple(span.path) for span in named(spans(archive)["Master thread"], "give_way")} == {
        ("main", "take_turns", "run idler", "idler")}
    assert list(spans(Archive(tool, turns, "--older-readers"))) == ["Master thread"]


def test_a_cut_recording_keeps_its_tasks(tool, record, contexts):
    recording = record([contexts, "busy", 40000])
    events = recording.path / "0.events"
    os.truncate(events, events.stat().st_size // 2)
    folder, result = export(tool, recording)
    assert result.status == 0 and "2 tasks, on 2 tracks" in result.stderr, result.stderr
    assert any("cut short" in value for value in validate(folder).values())


def test_messages_locks_and_teams_inside_tasks(tool, record, build):
    require("mpirun.openmpi")
    program = build("tasks/guests.c", "-fopenmp", compiler="mpicc.openmpi")
    recording = record(["mpirun.openmpi", "-n", 2, program], *OFF,
                       env={**MPI_ENV, "OMP_WAIT_POLICY": "passive"})
    archive = Archive(tool, recording)
    talkers = {"talker #1", "talker #2"}
    assert len(archive.messages) == 12
    for send, receive in archive.messages:
        assert send.location.name == receive.location.name == receive.start.location.name
        assert send.location.name in talkers
    barriers = [end for end in archive.of("MpiCollectiveEnd") if end.inside == "MPI_Barrier"]
    assert len(barriers) == 4 and {end.location.name for end in barriers} == talkers
    for kind in "ThreadAcquireLock", "ThreadReleaseLock":
        holds = [hold for hold in archive.of(kind) if hold.location.name in talkers]
        assert len(holds) == 12 and len({(hold.location, hold.lock_id) for hold in holds}) == 4
    assert collections.Counter(fork.location.name for fork in archive.of("ThreadFork")) == {
        "talker #1": 2, "talker #2": 2, "Master thread": 2}
    assert archive.left_out("BARRIERS") == 2  # a task's track is no member of its thread's team

    older = Archive(tool, recording, "--older-readers")
    assert {send.location.name for send, _ in older.messages} == {"Master thread"}
    assert len(older.messages) == 12 and not older.left_out("BARRIERS")
