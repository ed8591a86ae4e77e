"""weft report on programs with user-level threads: findings, selections, text and CSV."""

import csv
import io
import math

import pytest

from cluster import two_hosts
from harness import TRACE_ALL, Weft, by_chance, execute, require

STATES = ("running_s", "ready_s", "blocked_s")


@pytest.fixture(scope="module")
def mailbox(build, weft_binary, tmp_path_factory):
    """Two producers, named a and b, feed two consumers on two threads."""
    weft = Weft(weft_binary, tmp_path_factory.mktemp("tasks"))
    recording = weft.run([build("tasks/runtime.c", "-pthread"), 2], *TRACE_ALL)
    assert recording.result.status == 0, recording.result.stderr
    return recording


def by(key, rows):
    return {row.get(key): row for row in rows}


def test_makers_wakers_names_and_values(mailbox):
    report = mailbox.report
    tasks = by("entry", report["tasks"])
    assert tasks["producer"]["file"].endswith("runtime.c") and tasks["producer"]["line"]
    assert {(row["entry"], row["parent"], row["function"], row["count"])
            for row in report["task_origins"]} == {
        (entry, "(no task)", "spawn", 2) for entry in ("producer", "consumer")}
    assert {(row["entry"], row["name"], row["waker"]) for row in report["task_waits"]} == {
        ("consumer", "mailbox", "producer")}
    assert report["task_waits"][0]["blocked_s"] == pytest.approx(tasks["consumer"]["blocked_s"])
    assert {row["task"]: row.get("name") for row in report["task_list"]} == {
        1: "a", 2: None, 3: "b", 4: None}
    assert [(row["entry"], row["name"], row["count"], row["sum"])
            for row in report["task_values"]] == [("producer", "made", 20, 90)]
    switches = sum(row["switches"] for row in report["task_threads"])
    assert switches == sum(row["switches"] for row in report["tasks"])


def test_time_switched_out_is_kept_apart(mailbox):
    tasks = by("entry", mailbox.report["tasks"])
    consumer, leave = mailbox.function("consumer"), mailbox.function("leave")
    assert consumer["total_s"] <= tasks["consumer"]["running_s"] * 1.01
    away_s = tasks["consumer"]["blocked_s"] + tasks["consumer"]["ready_s"]
    assert tasks["consumer"]["blocked_s"] <= consumer["switched_out_s"] <= away_s
    assert leave["switched_out_s"] == pytest.approx(
        consumer["switched_out_s"] + mailbox.function("producer")["switched_out_s"])
    assert "switched_out_s" not in mailbox.function("make_item")
    assert not leave.get("self_has_untraced") and "swapcontext" not in mailbox.notes


@pytest.mark.parametrize(
    "words, made, used",
    [("1", 10, 0), ("b", 10, 0), ("cons*", 0, 20), ("2-3", 10, 10), ("producer,4", 20, 10)],
)
def test_selects_tasks_on_any_thread(mailbox, words, made, used):
    report = mailbox.json("--task", words)
    calls = {row["name"]: row["calls"] for row in report["functions"]}
    assert (calls.get("make_item", 0), calls.get("use_item", 0)) == (made, used)
    assert "schedule" not in calls and report["selection"]["task"] == words
    assert bool(report["task_states"]) == (made + used == 10)


def test_one_tasks_states_follow_each_other_and_add_up(mailbox):
    whole = by("task", mailbox.report["task_list"])[2]
    states = mailbox.json("--task", "2")["task_states"]
    assert (states[0]["state"], states[-1]["state"]) == ("ready", "ended")
    for before, after in zip(states, states[1:]):
        assert after["begin_s"] == pytest.approx(before["begin_s"] + before["duration_s"], abs=1e-6)
    for state in ("ready", "blocked"):
        spent_s = sum(row["duration_s"] for row in states if row["state"] == state)
        assert spent_s == pytest.approx(whole[f"{state}_s"])
    assert sum(row["state"] == "running" for row in states) == whole["switches"]
    assert {row["waker_task"] for row in states if row["state"] == "blocked"} <= {1}


def test_a_cut_in_time_splits_every_figure(mailbox):
    states = mailbox.json("--task", "a")["task_states"]
    stretch = [row for row in states if row["state"] == "running"][4]
    cut = f"{stretch['begin_s'] + stretch['duration_s'] / 2:.9f}"
    parts = [by("entry", mailbox.json(option, cut)["tasks"]) for option in ("--to", "--from")]
    for row in mailbox.report["tasks"]:
        for figure in (*STATES, "switches", "migrations", "ended"):
            total = sum(part[row["entry"]][figure] for part in parts)
            assert total == pytest.approx(row[figure], rel=1e-3), figure


def test_text_and_csv(weft, mailbox):
    summary = mailbox.text("--show", "summary")
    assert "4 tasks, " in summary and "consumer" in summary and len(summary.splitlines()) <= 26
    text = mailbox.text("--task", "4")
    assert "--task 4" in text and "The task's states" in text
    assert max(map(len, text.splitlines())) <= 100
    rows = list(csv.DictReader(io.StringIO(mailbox.text("--csv", "tasks"), newline="")))
    assert [float(row["ready_s"]) for row in rows] == [
        row["ready_s"] for row in mailbox.report["tasks"]]
    for options, cause in [(["--task", "5"], "no task matches '5'"),
                           (["--task", "1", "--to", "1us"], "no such task was alive")]:
        result = weft("report", mailbox.path, *options)
        assert result.status == 2 and cause in result.stderr


def test_the_parts_of_two_hosts_add_up(weft, build):
    require("mpirun.mpich")
    path, program = weft.new_path(), build("tasks/runtime.c", "-pthread")
    with two_hosts(weft.folder) as cluster:
        job = weft.command(path, [*cluster.launcher("mpich"), program, 1], *TRACE_ALL)
        assert execute(cluster.on_near(job), env=cluster.env, cwd=weft.folder).status == 0
    recording = weft.open(path)
    assert len(list(path.glob("*.events"))) == 2
    for report in recording.report, recording.json("--from", "0"):  # the totals, and the events
        assert {row["entry"]: row["count"] for row in report["tasks"]} == {
            "producer": 4, "consumer": 4}
        assert [(row["entry"], row["count"], row["sum"]) for row in report["task_values"]] == [
            ("producer", 40, 180)]
        assert len({(row["pid"], row["task"]) for row in report["task_list"]}) == 8
        assert [(row["entry"], row["name"], row["waker"]) for row in report["task_waits"]] == [
            ("consumer", "mailbox", "producer")] * 2
    for words in "b", "3":
        report = recording.json("--task", words)
        assert by("name", report["functions"])["make_item"]["calls"] == 20
        assert [row["name"] for row in report["task_list"]] == ["b", "b"]


def test_a_program_without_tasks_says_nothing_of_them(weft):
    recording = weft.run(["true"])
    assert "task" not in recording.text().lower() and "task_summary" not in recording.report
    assert "had none" in weft("report", recording.path, "--task", "1").stderr


def test_inferred_tasks_are_marked(weft, build):
    recording = weft.run([build("tasks/by_hand.c")], *TRACE_ALL)
    worker = by("entry", recording.report["tasks"])["worker"]
    assert (worker["running_accuracy"], worker["switches_accuracy"]) == ("estimate", "at_least")
    assert "worker [inferred]" in recording.text("--show", "summary")


@by_chance
def test_a_hog_is_named(weft, build):
    recording = weft.run([build("report/yielding.c"), "hog", 10])
    top = recording.report["task_stretches"][0]
    assert (top["entry"], top["task"], top["function"]) == ("worker", 1, "crunch")
    assert top["longest_s"] == pytest.approx(float(recording.result.stdout), rel=0.05)
    assert "Hog: worker (task 1) ran for" in recording.text("--show", "summary")


@pytest.mark.parametrize("scenario", ["starved", "held"])
@by_chance
def test_a_starved_scheduler_is_explained(weft, build, scenario):
    recording = weft.run([build("report/yielding.c"), scenario, 10])
    assert recording.report["task_summary"]["finding"] == scenario
    assert "Starved: tasks waited" in recording.text("--show", "summary")


@by_chance
def test_turns_leave_the_profile_sound(weft, build):
    recording = weft.run([build("report/yielding.c"), "hot", 150000])
    worker = by("entry", recording.report["tasks"])["worker"]
    assert worker["switches_accuracy"] == worker["running_accuracy"] == "estimate"
    # It never blocks, and lives as long as main's loop.
    main = recording.function("main")
    life_s = main["total_s"] + main["switched_out_s"]
    assert worker["blocked_s"] == 0
    assert worker["running_s"] + worker["ready_s"] == pytest.approx(life_s, rel=0.1)
    function = recording.function("worker")
    assert function["self_accuracy"] == "estimate" and not function.get("self_has_untraced")
    assert "swapcontext" not in recording.notes
    error = math.ceil(100 * worker["switches_error"] / worker["switches"])
    assert f" {error}%  worker" in recording.text("--show", "tasks")
    assert "swapcontext (switching tasks)" in recording.text("--show", "cost")
