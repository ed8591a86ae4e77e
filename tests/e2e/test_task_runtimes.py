"""The adapters of runtimes of user-level threads, against the tasks' own clocks.

All but PHP and μC++ run the same waits, from tests/programs/tasks/scenario.h. Debian lacks
Argobots, Qthreads and μC++; docs/task-runtimes.md says how they are found.
"""

import collections
import os

import pytest
from harness import AMPLE, PROGRAMS, by_chance, execute, require, require_library, require_package
from records import Records

OFF = ("--budget", "off")
NO_OBJECT, MUTEX, CONDITION, CHANNEL, JOIN, TIMER, DESCRIPTOR = 0, 1, 4, 12, 13, 14, 15
RWLOCK, BARRIER, SEMAPHORE, FUTURE, FULL_EMPTY, ACCEPT = 2, 5, 6, 17, 18, 19
LINKED = {
    "boost_fiber": (
        "on_boost_fiber.cpp", "libboost_fiber.so", "-g1", "-lboost_fiber", "-lboost_context",
    ),
    "pth": ("on_pth.c", "libpth.so", "-lpth", "-lm"),
    "state_threads": ("on_state_threads.c", "libst.so", "-lst", "-lm"),
    "static_state_threads": ("on_state_threads.c", "libst.a", "-l:libst.a", "-lm"),
}
RUNTIMES = ["boost_fiber", "pth", "state_threads", "qemu", "argobots", "qthreads"]
STATES = ["running_s", "ready_s", "blocked_s"]
# What else a runtime's scenario has: the task that wakes them, and what each waits on.
OWN_WAITERS = {
    "pth": ("postman", {"addressee": CHANNEL}),
    "qemu": ("librarian", dict.fromkeys(["reader", "writer", "upgrader"], RWLOCK)),
    "argobots": (
        "kinds_conductor",
        {"heir": FUTURE, "member": BARRIER, "reader": RWLOCK, "suspender": NO_OBJECT},
    ),
    "qthreads": (
        "kinds_conductor",
        {"reader": FULL_EMPTY, "writer": FULL_EMPTY, "gatherer": BARRIER, "member": BARRIER},
    ),
}
UCPP = {"ucpp": ("-nomulti", "-debug"), "ucpp_multi": ("-multi", "-nodebug")}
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
    if runtime == "argobots":
        folder, = require_package("argobots", "--variable=libdir")
        flags = [*require_package("argobots", "--cflags", "--libs"), f"-Wl,-rpath,{folder}"]
        return [build("tasks/on_argobots.c", *flags, "-lm"), *arguments]
    if runtime == "qthreads":
        folder = os.path.dirname(require_library("libqthread.so"))
        flags = ["-lqthread", f"-Wl,-rpath,{folder}"]
        return [build("tasks/on_qthreads.c", *flags, "-lm"), *arguments]
    if runtime in UCPP:
        return [build("tasks/on_ucpp.cc", "-quiet", *UCPP[runtime], compiler="u++"), *arguments]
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


def check_waits(weft, recording, expected):
    waits = waits_of(weft, recording)
    assert {entry: waits[entry] for entry in expected} == expected


@pytest.mark.parametrize(
    "runtime, budget",
    [(runtime, budget) for runtime in RUNTIMES for budget in ("5%", "off")]
    + [("static_state_threads", "off")],
)
@by_chance
def test_each_kind_of_wait_agrees_with_the_tasks_own_clock(weft, build, runtime, budget):
    recording = weft.run(command_for(build, runtime), "--budget", budget)
    assert recording.result.status == 0 and recording.result.stdout.endswith("50\n")
    message = {
        "boost_fiber": (CHANNEL, "conductor"), "qemu": (NO_OBJECT, "conductor"),
        "argobots": (FUTURE, "conductor"), "qthreads": (FULL_EMPTY, "conductor"),
    }
    expected = {
        "contender": {(MUTEX, "conductor")},
        "listener": {(CONDITION, "conductor")},
        "receiver": {message.get(runtime, (DESCRIPTOR, ""))},
        "joiner": {({"qemu": NO_OBJECT, "qthreads": FULL_EMPTY}.get(runtime, JOIN), "finisher")},
        "yielder": set(),
    }
    others = ["conductor", "finisher"] + ["victim"] * (runtime == "pth")
    if runtime not in ("argobots", "qthreads"):
        expected["sleeper"] = {(TIMER, "")}
    if runtime in ("pth", "qemu"):
        waker, types = OWN_WAITERS[runtime]
        expected.update({entry: {(kind, waker)} for entry, kind in types.items()})
        others.append(waker)
    once = dict.fromkeys([*expected, *others], (1, 1))
    assert counts_of(recording) == {"brief": (50, 50), **once}
    assert tasks_of(recording)["brief"]["switches"] == 50
    check_diaries(recording, expected)
    check_waits(weft, recording, expected)
    if runtime == "pth":
        names = {(r.entry, r.name) for r in Records(weft, recording)["TASK_NAME"] if r.name}
        assert names == {("victim", "doomed")}


@both_budgets
@by_chance
def test_stolen_fibers_keep_their_times(weft, build, budget):
    recording = weft.run_unharmed(command_for(build, "boost_fiber", "steal"), *budget)
    producer, consumer = lambdas = [f"steal::{{lambda()#{number}}}" for number in (1, 2)]
    assert counts_of(recording) == {**dict.fromkeys(lambdas, (3, 3)), "errand::operator()": (1, 1)}
    check_diaries(recording, lambdas)
    assert waits_of(weft, recording)[consumer] == {(CHANNEL, producer)}
    assert sum(row["migrations"] for row in tasks_of(recording).values()) > 0


@pytest.mark.parametrize(
    "runtime, stackless, others",
    [
        ("argobots", "tasklet", {"tasklet": 4, "brief": 5, "cancelled": 1}),
        ("qthreads", "simple", {"simple": 1, "iteration": 1}),
    ],
)
@by_chance
def test_other_waits_and_ways_to_make_a_task(weft, build, runtime, stackless, others):
    recording = weft.run_unharmed(command_for(build, runtime, "kinds"), *OFF)
    waker, types = OWN_WAITERS[runtime]
    counts = {**dict.fromkeys([waker, *types], 1), **others}
    assert counts_of(recording) == {entry: (count, count) for entry, count in counts.items()}
    check_diaries(recording, [*types, stackless])
    check_waits(weft, recording, {entry: {(kind, waker)} for entry, kind in types.items()})
    names = Records(weft, recording)["TASK_NAME"]
    assert {r.parent_entry for r in names if r.entry != waker} == {waker}


@pytest.mark.parametrize("runtime", UCPP)
@by_chance
def test_each_kind_of_wait_in_ucpp(weft, build, runtime):
    recording = weft.run_unharmed(command_for(build, runtime), *OFF)
    woken = {
        "Contender": MUTEX, "Listener": CONDITION, "Acceptor": ACCEPT, "Taker": SEMAPHORE,
        "Locker": MUTEX, "Waiter": CONDITION, "Reader": RWLOCK,
    }
    expected = {
        **{f"{name}::main": {(kind, "uMain::main")} for name, kind in woken.items()},
        "Sleeper::main": {(TIMER, "")},
        "Quitter::main": {(SEMAPHORE, "")},
        "Joiner::main": {(JOIN, "Finisher::main")},
        "Yielder::main": set(),
    }
    check_diaries(recording, expected)
    expected["Generator::main"] = {(SEMAPHORE, "uMain::main"), (NO_OBJECT, "Resumer::main")}
    expected["Receiver::main"] = {(DESCRIPTOR, "Poller::main")}
    expected["Poller::main"] = set()
    expected["Resumer::main"] = {(NO_OBJECT, "Generator::main")}
    check_waits(weft, recording, expected)
    once = dict.fromkeys([*expected, "Finisher::main", "uMain::main"], (1, 1))
    assert counts_of(recording) == {"Brief::main": (50, 50), **once}
    names = {(r.entry, r.name) for r in Records(weft, recording)["TASK_NAME"] if r.name}
    assert names == {("uMain::main", "program main"), ("Finisher::main", "last")}


@pytest.mark.parametrize(
    "runtime, rover, emigrant, kind, waker",
    [
        ("argobots", "rover", "emigrant", FUTURE, "spread_conductor"),
        ("qthreads", "rover", "emigrant", FULL_EMPTY, "spread_conductor"),
        ("ucpp_multi", "Rover::main", "Emigrant::main", SEMAPHORE, "uMain::main"),
    ],
)
@by_chance
def test_tasks_move_and_wake_across_threads(weft, build, runtime, rover, emigrant, kind, waker):
    recording = weft.run_unharmed(command_for(build, runtime, "spread"), *OFF)
    assert counts_of(recording) == {rover: (3, 3), emigrant: (1, 1), waker: (1, 1)}
    assert tasks_of(recording)[rover]["migrations"] == 12
    check_diaries(recording, [rover, emigrant])
    check_waits(weft, recording, {rover: set(), emigrant: {(kind, waker)}})


@pytest.mark.parametrize("runtime", UCPP)
def test_preempted_tasks_are_ready_and_lose_no_call(weft, build, runtime):
    recording = weft.run_unharmed(command_for(build, runtime, "preempt"), *OFF)
    assert recording.calls("count_once") == int(recording.result.stdout)
    assert counts_of(recording) == {"Hog::main": (4, 4), "uMain::main": (1, 1)}
    hogs = tasks_of(recording)["Hog::main"]
    assert hogs["switches"] > 4 and hogs["ready_s"] > 0 and hogs["blocked_s"] == 0


@pytest.mark.parametrize("runtime", ["argobots", "qthreads"])
@by_chance
def test_hot_making_takes_turns_and_harms_nothing(weft, build, runtime):
    recording = weft.run_unharmed(command_for(build, runtime, "swarm"), "--budget", "5%")
    row, made = tasks_of(recording)["drone"], int(recording.result.stdout)
    assert row["count_accuracy"] != "exact" and made / 3 < row["count"] < 3 * made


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


@pytest.mark.parametrize("runtime", [*RUNTIMES, "php", "ucpp_multi"])
@by_chance
def test_hot_switches_take_turns_and_harm_nothing(weft, build, runtime):
    rounds = 8_000 if runtime == "pth" else 80_000  # Pth makes system calls at each switch
    recording = weft.run_unharmed(command_for(build, runtime, rounds), "--budget", "2%")
    tasks = tasks_of(recording)
    names = ("Heavy::main", "Light::main") if runtime in UCPP else ("heavy", "light")
    heavy, light = (tasks[name] for name in names)
    for row in (heavy, light):
        assert row["count"] == 1 and row["switches_accuracy"] != "exact"
        # So short a run has few windows, and wide errors. test_tasks has a longer one.
        within = abs(row["switches"] - rounds) <= row.get("switches_error", 0)
        assert within or rounds / 5 < row["switches"] < 3 * rounds
    if runtime != "pth":
        error_s = heavy.get("running_error_s", 0) + light.get("running_error_s", 0)
        assert heavy["running_s"] + error_s > light["running_s"]


def test_qemu_img_has_a_task_for_each_request(weft):
    require("qemu-img")
    image = weft.folder / "disk.qcow2"
    assert execute(["qemu-img", "create", "-f", "qcow2", image, "16M"]).status == 0
    bench = ["qemu-img", "bench", "-w", "-c", 1000, "-d", 8, "-f", "qcow2", image]
    recording = weft.run(bench, *AMPLE)
    assert recording.result.status == 0
    assert max(counts_of(recording).values()) == (1000, 1000)
    assert not any(row["inferred"] for row in tasks_of(recording).values())
    # A stack lies in the pool between two requests, and that time is neither's.
    requests = max(tasks_of(recording).values(), key=lambda row: row["count"])
    first = [r for r in Records(weft, recording)["TASK_IN"] if r.entry == requests["entry"]]
    first = {r.task: r for r in reversed(first)}
    assert len(first) == 1000 and not any(r.blocked for r in first.values())
    assert execute(["qemu-img", "check", image]).status == 0
