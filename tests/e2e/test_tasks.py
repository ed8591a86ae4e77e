"""User-level threads: ucontext, Boost.Context, the annotations, and tasks found by their stacks."""

import json

import pytest
from harness import AMPLE, TRACE_ALL, by_chance, require_library
from records import Records

both_budgets = pytest.mark.parametrize("budget", [AMPLE, ("--budget", "off")], ids=["on", "off"])


def tasks_of(recording):
    return {row["entry"]: row for row in recording.report.get("tasks", [])}


def within_5_percent(seconds):
    return pytest.approx(seconds, rel=0.05, abs=0.001)


@pytest.mark.parametrize("threads", [1, 2])
@by_chance
def test_an_annotated_runtime_agrees_with_its_own_clock(weft, build, threads):
    program = build("tasks/runtime.c", "-pthread")
    recording = weft.run([program, threads], *TRACE_ALL)
    assert recording.result.status == 0
    tasks = tasks_of(recording)
    assert set(tasks) == {"producer", "consumer"}
    for entry, truth in json.loads(recording.result.stdout).items():
        row = tasks[entry]
        assert (row["count"], row["ended"]) == (2, 2)
        assert (row["switches"], row["migrations"]) == (truth["switches"], truth["migrations"])
        for state in ("running_s", "ready_s", "blocked_s"):
            assert row[state] == within_5_percent(truth[state]), (entry, state)

    records = Records(weft, recording)
    assert {row["file"].split("/")[-1] for row in recording.report["task_origins"]} == {"runtime.c"}
    # Each switch is told twice, by the annotation and by the C library, and counts once.
    switches = sum(row["switches"] for row in tasks.values())
    assert recording.calls("swapcontext") == 2 * switches
    assert sum(bool(r.task) for r in records["TASK_IN"]) == switches
    assert {r.name for r in records["TASK_NAME"]} == {"a", "b", ""}
    waits = [r for r in records["TASK_IN"] if r.task and r.object]
    assert waits and {(r.entry, r.waker_entry) for r in waits} == {("consumer", "producer")}


@both_budgets
@pytest.mark.parametrize("scenario", ["turns", "carved"])
@by_chance
def test_a_task_that_only_waits_gets_no_time(weft, build, scenario, budget):
    recording = weft.run([build("tasks/contexts.c"), scenario], *budget)
    worked_s, tasks = float(recording.result.stdout), tasks_of(recording)
    assert {entry: (row["count"], row["switches"]) for entry, row in tasks.items()} == {
        "worker": (1, 11), "idler": (1, 11),
    }
    assert tasks["worker"]["running_s"] == within_5_percent(worked_s)
    assert tasks["idler"]["ready_s"] + tasks["idler"]["blocked_s"] == within_5_percent(worked_s)
    for name in ("idler", "give_way", "main"):
        assert recording.function(name)["total_s"] < worked_s / 10
    assert recording.function("main")["switched_out_s"] == within_5_percent(worked_s)
    assert recording.calls("swapcontext") == 42


def test_a_hog_is_named_by_its_work_and_a_parked_task_is_switched_out(weft, build):
    recording = weft.run([build("tasks/contexts.c"), "hog"], *TRACE_ALL, "--counters", "task-clock")
    longest = max((row for row in recording.report["task_stretches"] if row["entry"] == "hog"),
                  key=lambda row: row["longest_s"])
    assert (longest["worked_in"], longest["function"]) == ("crunch", "give_way")
    tasks = tasks_of(recording)
    assert tasks["idler"]["blocked_s"] >= recording.function("crunch")["total_s"]
    for report in recording.report, recording.json("--task", "idler"):
        (idler,) = (row for row in report["functions"] if row["name"] == "idler")
        assert idler["switched_out_s"] == pytest.approx(tasks["idler"]["blocked_s"])

    def cpu_s(report):
        return {row["name"]: row["metrics"][0]["total"]
                for row in report["counts"] if row["kind"] == "task"}

    whole = cpu_s(recording.report)
    assert set(whole) == {"hog", "idler"} and 0 < whole["hog"] < 1.1 * tasks["hog"]["running_s"]
    assert cpu_s(recording.json("--task", "hog")) == pytest.approx({"hog": whole["hog"]}, rel=0.05)


def test_a_reused_stack_is_a_new_task_and_gets_all_its_arguments(weft, build):
    recording = weft.run_unharmed([build("tasks/contexts.c"), "reuse", 500], *AMPLE)
    row = tasks_of(recording)["add_eight"]
    assert (row["count"], row["ended"], row["switches"]) == (500, 500, 500)


@both_budgets
@by_chance
def test_hand_written_switches_are_inferred(weft, build, budget):
    recording = weft.run([build("tasks/by_hand.c")], *budget)
    tasks = tasks_of(recording)
    assert {entry: (row["count"], row["inferred"]) for entry, row in tasks.items()} == {
        "worker": (3, 3), "idler": (3, 3),
    }
    assert tasks["worker"]["running_s"] == within_5_percent(float(recording.result.stdout))
    assert recording.function("worker")["total_s"] == within_5_percent(tasks["worker"]["running_s"])
    assert (recording.calls("fill"), recording.calls("on_signal")) == (8, 4)


def test_boost_tasks_are_named_after_the_users_code(weft, build):
    require_library("libboost_context.so")
    program = build("tasks/coroutines.cpp", "-Wl,--no-as-needed", "-lboost_context")
    tasks = tasks_of(weft.run_unharmed([program], *AMPLE))
    assert {entry: (r["count"], r["ended"], r["switches"]) for entry, r in tasks.items()} == {
        "count_up": (3, 3, 36),  # its start, ten resumptions, and the unwinding
        "main::{lambda(boost::context::fiber&&)#1}": (1, 1, 1),
        "never_ends": (1, 1, 5),
    }
    # With no function of the user's to go by, it is still not the library's `fiber_entry`.
    tasks = tasks_of(weft.run([program], "--budget", "off", "--functions", "main"))
    assert {entry: row["count"] for entry, row in tasks.items()} == {
        "(made in main)": 4, "main::{lambda(boost::context::fiber&&)#1}": 1,
    }


@by_chance
def test_hot_switches_take_turns_and_are_estimated(weft, build):
    turns = 3_000_000  # for enough windows: on a crowded machine, one may see nothing
    recording = weft.run([build("tasks/contexts.c"), "hot", turns], "--budget", "3%")
    assert recording.result.status == 0
    assert [row["state"] for row in recording.report["probes"]] == ["turns"]
    tasks = tasks_of(recording)
    for row in tasks.values():
        assert row["count"] == 1 and turns / 3 < row["switches"] < 2 * turns
    assert tasks["heavy"]["running_s"] > tasks["light"]["running_s"] > 0
    assert recording.function("light")["self_accuracy"] != "exact"


@by_chance
def test_measuring_can_stop_and_start_inside_a_task(weft, build):
    program = build("tasks/contexts.c", "-DANNOTATED")
    recording = weft.run([program, "turns"], *TRACE_ALL)
    worked_s, tasks = float(recording.result.stdout), tasks_of(recording)
    assert tasks["worker"]["count"] == 1 and recording.calls("give_way") == 20
    off_s = recording.report["thread_time"]["off_s"]
    assert off_s > 0.2 and tasks["worker"]["running_s"] >= 0.95 * worked_s
    wall_s = recording.report["run"]["wall_s"]
    assert tasks["idler"]["ready_s"] + tasks["idler"]["blocked_s"] < wall_s - 0.2
