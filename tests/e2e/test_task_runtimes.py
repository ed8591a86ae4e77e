"""The adapters of Boost.Fiber, GNU Pth, State Threads, QEMU and PHP, against the tasks' own clocks.

The first four run the same waits, from tests/programs/tasks/scenario.h.
"""

import collections

import pytest
from harness import AMPLE, PROGRAMS, by_chance, execute, require, require_library
from records import Records

OFF = ("--budget", "off")
NO_OBJECT, MUTEX, CONDITION, CHANNEL, JOIN, TIMER, DESCRIPTOR = 0, 1, 4, 12, 13, 14, 15
LINKED = {
    "boost_fiber": (
        "on_boost_fiber.cpp", "libboost_fiber.so", "-g1", "-lboost_fiber", "-lboost_context",
    ),
    "pth": ("on_pth.c", "libpth.so", "-lpth", "-lm"),
    "state_threads": ("on_state_threads.c", "libst.so", "-lst", "-lm"),
    "static_state_threads": ("on_state_threads.c", "libst.a", "-l:libst.a", "-lm"),
}
RUNTIMES = ["boost_fiber", "pth", "state_threads", "qemu"]
STATES = ["running_s", "ready_s", "blocked_s"]
WAITERS = ["contender", "listener", "receiver", "sleeper", "joiner", "yielder"]
both_budgets = pytest.mark.parametrize("budget", [(), OFF], ids=["default", "off"])


def command_for(build, runtime, *arguments):
    if runtime == "php":
        require("php")
        return ["php", "-n", PROGRAMS / "tasks/fibers.php", *arguments]
    if runtime == "qemu":
        require("qemu-img")
        library = build("tasks/on_qemu.c", "-shared", "-fPIC", "-lm")
        script = 'HOT_ROUNDS=$1 LD_PRELOAD="$LD_PRELOAD $0" exec qemu-img --version'
        return ["sh", "-c", script, library, *arguments]
    source, library, *flags = LINKED[runtime]
    require_library(library)
    return [build(f"tasks/{source}", *flags), *arguments]


def tasks_of(recording):
    return {row["entry"]: row for row in recording.report["tasks"]}


def counts_of(recording):
    return {entry: (row["count"], row["ended"]) for entry, row in tasks_of(recording).items()}


def check_diaries(recording, entries):
    truths = collections.defaultdict(collections.Counter)
    for line in recording.result.stderr.splitlines():
        if line.startswith("diary "):
            _, entry, *times = line.split()
            truths[entry].update(dict(zip(STATES, map(float, times))))
    assert set(truths) == set(entries)
    for entry, truth in truths.items():
        row = dict(tasks_of(recording)[entry])
        row["running_s"] += row.get("running_removed_s", 0)  # its own clock counts the probes' time
        for state, seconds in truth.items():
            assert row[state] == pytest.approx(seconds, rel=0.05, abs=0.0005), (entry, state)


def waits_of(weft, recording):
    """For each entry, the types of what it was blocked on, with who woke it."""
    waits = collections.defaultdict(set)
    for record in Records(weft, recording)["TASK_IN"]:
        if record.blocked:
            waits[record.entry].add((record.object_type, record.waker_entry))
    return waits


@pytest.mark.parametrize(
    "runtime, budget",
    [(runtime, budget) for runtime in RUNTIMES for budget in ("5%", "off")]
    + [("static_state_threads", "off")],
)
@by_chance
def test_each_kind_of_wait_agrees_with_the_tasks_own_clock(weft, build, runtime, budget):
    recording = weft.run(command_for(build, runtime), "--budget", budget)
    assert recording.result.status == 0 and recording.result.stdout.endswith("50\n")
    once = [*WAITERS, "conductor", "finisher"] + ["victim"] * (runtime == "pth")
    assert counts_of(recording) == {"brief": (50, 50), **dict.fromkeys(once, (1, 1))}
    assert tasks_of(recording)["brief"]["switches"] == 50
    check_diaries(recording, WAITERS)

    message = {"boost_fiber": (CHANNEL, "conductor"), "qemu": (NO_OBJECT, "conductor")}
    waits = waits_of(weft, recording)
    assert {entry: waits[entry] for entry in WAITERS} == {
        "contender": {(MUTEX, "conductor")},
        "listener": {(CONDITION, "conductor")},
        "receiver": {message.get(runtime, (DESCRIPTOR, ""))},
        "sleeper": {(TIMER, "")},
        "joiner": {(NO_OBJECT if runtime == "qemu" else JOIN, "finisher")},
        "yielder": set(),
    }
    if runtime == "pth":
        names = {(r.entry, r.name) for r in Records(weft, recording)["TASK_NAME"] if r.name}
        assert names == {("victim", "doomed")}


@both_budgets
@by_chance
def test_stolen_fibers_keep_their_times(weft, build, budget):
    recording = weft.run_unharmed(command_for(build, "boost_fiber", "steal"), *budget)
    producer, consumer = lambdas = [f"steal()::{{lambda()#{number}}}" for number in (1, 2)]
    assert counts_of(recording) == dict.fromkeys(lambdas, (3, 3))
    check_diaries(recording, lambdas)
    assert waits_of(weft, recording)[consumer] == {(CHANNEL, producer)}
    assert sum(row["migrations"] for row in tasks_of(recording).values()) > 0


@both_budgets
@by_chance
def test_php_fibers_are_named_after_their_php_functions(weft, build, budget):
    command = command_for(build, "php")
    if not execute(["php", "-n", "-v"]).stdout.startswith("PHP 8.2."):
        pytest.skip("fibers have names only in PHP 8.2")
    recording = weft.run_unharmed(command, *budget, "--functions", "zend_call_function")
    lines = command[-1].read_text().splitlines()
    line = next(number for number, text in enumerate(lines, 1) if "__LINE__" in text)
    workers = ["work", "Job::run", f"{{closure:fibers.php:{line}}}"]
    assert counts_of(recording) == {
        "brief": (50, 50), "Fiber": (1, 1), **dict.fromkeys(workers, (1, 1)),
    }
    assert [tasks_of(recording)[entry]["switches"] for entry in workers] == [4, 4, 4]
    check_diaries(recording, workers)


@pytest.mark.parametrize("runtime", [*RUNTIMES, "php"])
@by_chance
def test_hot_switches_take_turns_and_harm_nothing(weft, build, runtime):
    rounds = 8_000 if runtime == "pth" else 80_000  # Pth makes system calls at each switch
    recording = weft.run_unharmed(command_for(build, runtime, rounds), "--budget", "2%")
    tasks = tasks_of(recording)
    for row in (tasks["heavy"], tasks["light"]):
        assert row["count"] == 1 and row["switches_accuracy"] != "exact"
        assert rounds / 3 < row["switches"] < 3 * rounds
    if runtime != "pth":
        assert tasks["heavy"]["running_s"] > tasks["light"]["running_s"]


def test_qemu_img_has_a_task_for_each_request(weft):
    require("qemu-img")
    image = weft.folder / "disk.qcow2"
    assert execute(["qemu-img", "create", "-f", "qcow2", image, "16M"]).status == 0
    bench = ["qemu-img", "bench", "-w", "-c", 1000, "-d", 8, "-f", "qcow2", image]
    recording = weft.run(bench, *AMPLE)
    assert recording.result.status == 0
    assert max(counts_of(recording).values()) == (1000, 1000)
    assert not any(row["inferred"] for row in tasks_of(recording).values())
    assert execute(["qemu-img", "check", image]).status == 0
