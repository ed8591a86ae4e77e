"""Waits that are too many to trace are added up: exact counts from few events."""

import os
import signal

import pytest

from harness import AMPLE, Job, by_chance, wait_until

ROUNDS = 200000
KEPT = 0.5  # of a brief wait, once the thread's states have the timing's own cost taken out
LOCKS = {
    "mutex": "pthread_mutex_lock",
    "rwlock": "pthread_rwlock_wrlock",
    "spinlock": "pthread_spin_lock",
}


@pytest.fixture
def program(build):
    return build("threads/hot_waits.c", "-pthread")


@pytest.fixture
def run(program, weft):
    def run_scenario(scenario, *options, status=0):
        budget = () if "--budget" in options else AMPLE
        recording = weft.run([program, scenario], "--functions", "main", *budget, *options)
        assert recording.result.status == status, recording.result.stderr
        return recording

    return run_scenario


def the(report, kind):
    rows = report.get("locks", []) + report.get("sync_objects", [])
    return next((row for row in rows if row.get("name") == f"the_{kind}"), {})


def assert_few_events(recording):
    # For each thread, a first burst and then, in each 40,960 cycles of a clock of at most 6 GHz,
    # one sampled call, one long wait and one wake. None takes more than 7 events.
    run = recording.report["run"]
    assert run["events"] < 7 * run["threads"] * (8192 + 3 * run["wall_s"] * 6e9 / 40960)


@pytest.mark.parametrize("kind", LOCKS)
@by_chance
def test_a_fight_over_a_lock(run, kind):
    recording = run(kind)
    lock = the(recording.report, kind)
    assert (lock["acquisitions"], lock["unfinished"]) == (2 * ROUNDS, 0)
    assert recording.calls(LOCKS[kind]) == 2 * ROUNDS
    assert sum(site["waits"] for site in lock["sites"]) == lock["contended"]
    assert all(site["file"].endswith("hot_waits.c") for site in lock["sites"])
    joined_s = recording.function("pthread_join")["total_s"]
    sync_s = sum(thread["sync_s"] for thread in recording.report["threads"])
    assert sync_s >= (lock["wait_s"] + joined_s) * KEPT
    assert_few_events(recording)


def test_a_fight_over_a_semaphore(run):
    recording = run("semaphore")
    assert recording.calls("sem_wait") == recording.calls("sem_post") == 2 * ROUNDS
    assert the(recording.report, "semaphore")["notifies"] == 2 * ROUNDS
    assert_few_events(recording)


def test_a_fight_inside_the_c_library(run):
    recording = run("stream")
    waits = [row["waits"] for row in recording.report["sync_objects"] if row["type"] == "futex"]
    assert sum(waits) == recording.calls("__lll_lock_wait_private")
    assert_few_events(recording)


@pytest.mark.parametrize(
    "scenario, options, status, waits",
    [
        ("futex", (), 0, ROUNDS),
        ("futex_then_killed", (), 128 + signal.SIGKILL, ROUNDS),
        ("futex_in_threads", (), 0, 3 * ROUNDS),
        ("futex_in_a_phase", ("--paused",), 0, ROUNDS),
        ("futex_then_slow", (), 0, 2 * ROUNDS + 1),
    ],
)
@by_chance
def test_every_brief_wait_is_in_the_sum(run, scenario, options, status, waits):
    recording = run(scenario, *options, status=status)
    row, calls = the(recording.report, "futex"), recording.function("futex")
    assert (row["waits"], row["notifies"], row["unfinished"]) == (waits, 0, 0)
    assert calls["calls"] == waits and calls["untraced_calls"] > 0
    assert row["wait_s"] > calls["total_s"]
    assert sum(thread["sync_s"] for thread in recording.report["threads"]) >= row["wait_s"] * KEPT
    assert_few_events(recording)


def test_more_objects_than_sums(run):
    rows = run("futexes_in_turn").report["sync_objects"]
    assert [row["waits"] for row in rows] == [1000] * 200


def test_every_wait_is_traced_without_a_budget(run):
    recording = run("futex", "--budget", "off")
    assert not recording.function("futex").get("untraced_calls")
    assert recording.report["run"]["events"] >= 4 * ROUNDS


@by_chance
def test_hot_yields_count_as_sleep(run):
    recording = run("yield")
    calls, (thread,) = recording.function("sched_yield"), recording.report["threads"]
    assert calls["calls"] == ROUNDS
    assert calls["total_s"] < thread["sleep_s"] <= float(recording.result.stdout) * 1.02
    assert_few_events(recording)


@pytest.mark.parametrize("kind", [*LOCKS, "semaphore"])
def test_a_deadlock_on_a_hot_lock_shows_while_it_lasts_and_afterwards(program, weft, kind):
    path = weft.new_path()
    command = weft.command(path, [program, f"{kind}_deadlock"], *AMPLE)
    with Job(command, cwd=weft.folder) as job:
        job.wait_for_output("\n")

        def is_shown():
            row = the(weft.open(path).json(), kind) if weft("report", path).status == 0 else {}
            return row.get("unfinished") == 1 and row["wait_max_s"] > 0.1

        wait_until(is_shown, "the deadlock in the report", timeout=20)
        os.kill(int(job.stdout.split()[1]), signal.SIGKILL)
        job.wait()
    row = the(weft.open(path).report, kind)
    assert row["unfinished"] == 1
    # A spinlock knows its untraced holders only once it has been waited for.
    if kind != "semaphore" and (kind != "spinlock" or row["contended"] > 100):
        (holder,) = [each for each in row["holders"] if each.get("name") == "holder"]
        assert holder["wait_s"] > 0.1
