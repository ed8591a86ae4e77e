"""Jobs that hang in known ways: who waits for whom, at which line, and the cycle."""

import contextlib
import os
import signal

import pytest

from harness import MPI_ENV, Job, require, require_library
from live import Live, cycles_of, line_of, running

TIGHT = ("--budget", "0.2%")
WAYS = ["--budget=off", "--profile-only"]
LOCK, JOIN = "pthread_mutex_lock", "pthread_join"
THREAD_CYCLES = {
    "mutex": {(LOCK, "forwards"), (LOCK, "backwards")},
    "writer": {(LOCK, "writer"), ("pthread_rwlock_rdlock", "late_reader")},
    "reader": {(LOCK, "reader"), ("pthread_rwlock_wrlock", "late_writer")},
    "join": {(LOCK, "taker"), (JOIN, "main")},
    "condition": {(LOCK, "taker"), ("pthread_cond_wait", "consumer")},
    "barrier": {(LOCK, "taker"), ("pthread_barrier_wait", "early")},
}


def at_lines(source, cycle):
    return {(call, line_of(source, mark)) for call, mark in cycle}


def stance_in(report, function):
    return next(row for row in report["stances"] if row.get("function") == function)


def assert_thread_cycle(live, scene):
    report = live.until_stuck(2 if scene == "join" else 3)
    assert cycles_of(report) == [at_lines("threads.c", THREAD_CYCLES[scene])]
    return report


@pytest.fixture(scope="module")
def threads(build):
    return build("live/threads.c", "-pthread")


@contextlib.contextmanager
def side_by_side(jobs):
    """Hanging takes time and no CPU."""
    with contextlib.ExitStack() as stack:
        yield {name: stack.enter_context(job) for name, job in jobs.items()}


@pytest.fixture(scope="module")
def hung(tool, threads):
    scenes = [*THREAD_CYCLES, "orphan", "asleep", "timed"]
    with side_by_side({**{scene: running(tool, [threads, scene]) for scene in scenes},
                       **{way: running(tool, [threads, "mutex"], way) for way in WAYS}}) as jobs:
        yield jobs


@pytest.mark.parametrize("scene", THREAD_CYCLES)
def test_a_cycle_of_threads_is_named_while_they_hang(hung, scene):
    report = assert_thread_cycle(hung[scene], scene)
    assert report["run"]["live"] and not report["run"]["complete"]
    assert report["standstill"]["deadlock"] == "certain"


def test_the_text_says_who_holds_what(hung):
    report = assert_thread_cycle(hung["mutex"], "mutex")
    holder = stance_in(report, "backwards")["label"]
    assert stance_in(report, "forwards")["waits_for"] == f"mutex right, held by {holder}"
    text = " ".join(hung["mutex"].recording.text().split())
    assert "still running" in text and "Deadlock 3 of 3 threads" in text
    assert f"(threads.c:{line_of('threads.c', 'forwards')}) for mutex right, held by" in text
    frame = hung["mutex"].weft("top", hung["mutex"].path, "-n", 1).stdout
    assert "Deadlock" in frame and "for mutex left" in " ".join(frame.split())


def test_a_holder_that_has_ended_is_a_deadlock_with_no_cycle(hung):
    report = hung["orphan"].until_stuck(2, cycles=0)
    assert "which has ended" in report["standstill"]["text"]


@pytest.mark.parametrize("scene, last", [("asleep", "sleeper"), ("timed", "patient")])
def test_a_wait_that_will_end_is_no_deadlock(hung, scene, last):
    report = hung[scene].until(lambda report: [row.get("for_s", 0) > 0.5 for row in
                                               report.get("stances", [])] == [True] * 3, "waits")
    assert report["standstill"]["deadlock"] == "none"
    assert any(stance_in(report, last)["label"] in row.get("waits_for", "")
               for row in report["stances"])


def test_a_thread_that_is_awake_in_its_call_is_not_stuck(weft, threads):
    with running(weft, [threads, "roused"], "--exclude", "on_signal") as live:
        report = live.until(lambda report: [row["state"] for row in report.get("stances", [])
                                            if row.get("call") == "pthread_cond_wait"]
                            == ["running"], "the handler")
    assert report["standstill"]["deadlock"] == "none"


@pytest.mark.parametrize("way", WAYS)
def test_the_cycle_outlasts_the_job(hung, way):
    live = hung[way]
    assert_thread_cycle(live, "mutex")
    os.kill(int(live.job.stdout.split()[1]), signal.SIGKILL)
    assert live.job.wait().status == 128 + signal.SIGKILL
    report = live.recording.report
    assert "live" not in report["run"] and report["standstill"]["deadlock"] == "certain"
    assert cycles_of(report) == [at_lines("threads.c", THREAD_CYCLES["mutex"])]
    if "off" in way:
        assert report["findings"][0]["kind"] == "hang"


def test_threads_hang_while_their_hooks_are_out(weft, threads):
    with side_by_side({scene: running(weft, [threads, scene, "hot"], *TIGHT)
                       for scene in ("writer", "reader")}) as jobs:
        for live in jobs.values():
            live.until_in_turns("pthread_rwlock_rdlock")
            live.say("go")
        for scene, live in jobs.items():
            assert_thread_cycle(live, scene)


@contextlib.contextmanager
def attached(weft, command):
    folder = weft.new_path()
    folder.mkdir()
    with Job(command) as program:
        program.wait_for_output("ready")
        with Job([weft.binary, "attach", "-q", "-o", folder / "rec", program.pid]) as job:
            yield Live(weft, job, folder)


def test_threads_that_hung_before_weft_came(weft, threads):
    with side_by_side({scene: attached(weft, [threads, scene])
                       for scene in ("mutex", "condition", "barrier")}) as jobs:
        for scene, live in jobs.items():
            assert_thread_cycle(live, scene)
            live.job.process.send_signal(signal.SIGINT)
            live.job.wait()
            assert cycles_of(live.recording.report) == [at_lines("threads.c", THREAD_CYCLES[scene])]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_team_hangs(build, weft, compiler):
    if compiler == "clang":
        require_library("libomp.so.5")
    program = build("live/openmp.c", "-fopenmp", compiler=compiler)
    with side_by_side({"lock": running(weft, [program, "lock"]),
                       "barrier": running(weft, [program, "barrier"]),
                       "hot": running(weft, [program, "barrier", "hot"], *TIGHT)}) as jobs:
        jobs["hot"].until_in_turns("omp_set_lock")
        jobs["hot"].say("go")
        for scene, live in jobs.items():
            marks = ["crosswise"] if scene == "lock" else ["early", "taker"]
            assert {line for _, line in cycles_of(live.until_stuck(2))[0]} == \
                {line_of("openmp.c", mark) for mark in marks}, scene


def test_fibers_hang(build, weft):
    require_library("libboost_fiber.so")
    program = build("live/fibers.cpp", "-g1", "-lboost_fiber", "-lboost_context", "-pthread")
    with side_by_side({"cold": running(weft, [program]),
                       "hot": running(weft, [program, "", "hot"], *TIGHT)}) as jobs:
        jobs["hot"].until_in_turns("boost::fibers::context::suspend")
        jobs["hot"].say("go")
        for scene, live in jobs.items():
            report = live.until_stuck(3)
            assert {line for _, line in cycles_of(report)[0]} == \
                {line_of("fibers.cpp", mark) for mark in ("forwards", "backwards")}, scene
            assert all(row["task"] for row in report["stances"] if "cycle" in row)


def ranks(build, mpi, scenes, *words):
    require(f"mpirun.{mpi}")
    program = build("live/ranks.c", "-pthread", compiler=f"mpicc.{mpi}")
    return [f"mpirun.{mpi}", "-n", 2 * len(scenes), program, scenes, *words]


RANK_CYCLES = {
    "r": {("MPI_Recv", "receive")},
    "s": {("MPI_Ssend", "send")},
    "w": {("MPI_Waitall", "wait_all")},
    "c": {("MPI_Recv", "receive"), ("MPI_Barrier", "meet")},
    "l": {("MPI_Win_lock", "lock_crosswise")},
    "m": {("MPI_Recv", "receive"), (LOCK, "send_under_lock")},
}


@pytest.mark.parametrize("mpi, scenes", [("openmpi", "rswclm"), ("mpich", "wc")])
def test_each_pair_of_ranks_has_its_cycle(build, weft, mpi, scenes):
    with running(weft, ranks(build, mpi, scenes), env=MPI_ENV) as live:
        report = live.until_stuck(2 * len(scenes) + scenes.count("m"), cycles=len(scenes))
    for pair, scene in enumerate(scenes):
        own = {row["cycle"] for row in report["stances"]
               if row["rank"] // 2 == pair and "cycle" in row}
        assert len(own) == 1
        assert cycles_of(report)[own.pop() - 1] <= at_lines("ranks.c", RANK_CYCLES[scene])
    waiter = stance_in(report, "wait_all")
    assert waiter["waits_for"].startswith(f"rank {waiter['rank'] ^ 1} to send (tag 2 on pair)")
    assert report["standstill"]["deadlock"] == "certain"


def test_a_sleeper_and_workers_go_on_and_a_loop_of_polls_names_its_peer(build, weft):
    def has_lasted(report):
        return {row.get("call") for row in report.get("stances", [])
                if row.get("for_s", 0) > 0.5} >= {"MPI_Recv", "MPI_Iprobe"}
    with running(weft, ranks(build, "mpich", "zpb"), env=MPI_ENV) as live:
        report = live.until(has_lasted, "the waits")
    receiver = stance_in(report, "receive")
    assert receiver["waits_for"] == "rank 1 to send (tag 7 on pair)" and not receiver["stuck"]
    pollers = [row for row in report["stances"] if row["state"] == "polling"]
    assert pollers and report["standstill"]["deadlock"] != "certain"
    for poller in pollers:
        assert poller["rank"] in (2, 3)
        assert poller["waits_for"] == f"rank {poller['rank'] ^ 1} to send (tag 3 on pair)"


def test_ranks_that_hung_before_weft_came(build, weft):
    with Job(ranks(build, "openmpi", "c"), env=MPI_ENV) as launcher:
        try:
            launcher.wait_for_output("ready")
            with Job([weft.binary, "attach", "-q", "-o", weft.folder / "rec", launcher.pid]) as job:
                report = Live(weft, job, weft.folder).until_stuck(2)
        finally:
            launcher.process.terminate()
            launcher.wait()
    assert cycles_of(report) == [at_lines("ranks.c", RANK_CYCLES["c"])]


def test_ranks_hang_while_their_hooks_are_out(build, weft, perf_events):
    with running(weft, ranks(build, "openmpi", "r", "hot"), "--budget", "1%", env=MPI_ENV) as live:
        live.until_in_turns("MPI_Sendrecv")
        live.say("go")
        report = live.until_stuck(2)
    assert cycles_of(report) == [at_lines("ranks.c", RANK_CYCLES["r"])]
