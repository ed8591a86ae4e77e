"""weft attach: what it records, and that the program never notices."""

import os
import random
import shutil
import signal
import sys
import time
from pathlib import Path

import pytest

from attaching import FLAGS, Running, all_asleep, attach, attached, children, require_ptrace
from harness import MPI_ENV, TRACE_ALL, Job, by_chance, require, wait_until

EVERYTHING = ("compute", "allocate", "lock", "threads", "forks", "loads", "signals", "alarms",
              "waits")


@pytest.fixture(scope="module")
def busy(build):
    return build("attach/busy.c", *FLAGS)


@pytest.fixture(scope="module")
def blocked(build):
    return build("attach/blocked.c", *FLAGS)


@pytest.fixture
def stages(build):
    with Running([build("attach/stages.cpp")]) as job:
        job.wait_for_output("ready")
        wait_until(lambda: all_asleep(job.pid, 1), "the read")
        yield job


def go_through_stage(job, line):
    before = job.stdout.count("sum")
    job.tell(line)
    wait_until(lambda: job.stdout.count("sum") > before and all_asleep(job.pid, 1), "the stage")


def test_counts_calls_and_shows_those_already_open(weft, stages):
    for _ in range(2):
        with attached(weft, stages.pid, *TRACE_ALL) as recording:
            go_through_stage(stages, "g\n")
        assert recording.result.status == 0
        counts = {name: (recording.function(name)["calls"],
                         recording.function(name).get("already_open", 0))
                  for name in ("main", "outer", "inner", "read", "after", "leaf")}
        assert counts == {"main": (0, 1), "outer": (1, 1), "inner": (1, 1), "read": (1, 1),
                          "after": (1, 0), "leaf": (1000, 0)}
        run = recording.report["run"]
        assert run["attached"] and run["complete"] and run["ending"] == "detached"
        assert recording.report["threads"][0]["found_in"] == "main > outer > inner > read"
        text = recording.text()
        assert "main > outer > inner > read" in text and "outer [already open]" in text
        # The return of the call that was already open was seen: the naps are not inside it.
        naps = [row for row in recording.report["call_paths"] if row["name"] == "usleep"]
        assert [row["depth"] for row in naps] == [1]
    assert stages.finish().status == 7


def test_exceptions_pass_through_calls_that_were_open(weft, stages):
    with attached(weft, stages.pid, *TRACE_ALL) as recording:
        go_through_stage(stages, "t\n")
    go_through_stage(stages, "t\n")
    assert recording.calls("leaf") == 999
    assert stages.finish().stdout == "ready\n" + "thrown\nsum 999\n" * 2


def test_ends_with_the_program(weft, stages):
    with attached(weft, stages.pid) as recording:
        assert stages.finish().status == 7
        assert recording.job.wait().status == 0
    run = recording.report["run"]
    assert (run["ending"], run["exit_status"], run["complete"]) == ("exited", 7, True)


def test_cycles_leave_results_code_and_memory_as_they_were(weft, busy):
    with Running([busy, *EVERYTHING]) as job:
        before = job.state()
        states = []
        for cycle in range(8):
            recording = attach(weft, job.pid, duration="30ms" if cycle % 4 == 0 else "3ms")
            states.append(job.state())
        assert {(state["code"], state["faults"]) for state in states} == {(before["code"], 0)}
        assert recording.report["run"]["threads"] > len(EVERYTHING)
        assert job.finish().status == 0


def test_memory_is_flat(weft, busy):
    with Running([busy, "compute", "waits"]) as job:
        states = []
        for _ in range(10):
            with attached(weft, job.pid, "--functions", "compute", "--budget", "off"):
                job.await_work()  # so that each thread takes a ring
            states.append(job.state())
        assert states[-1]["virtual_kb"] <= states[4]["virtual_kb"] + 2048
        assert states[-1]["private_kb"] <= states[4]["private_kb"] + 64
        assert states[-1]["mappings"] <= states[4]["mappings"] + 1


@pytest.mark.parametrize("place", ["allocate", "loads", "handler", "threads", "signals"])
def test_attaches_where_it_is_awkward(weft, busy, place):
    # The thread that answers would be the easy one to borrow, so it is not started.
    with Running([busy, place], env={"BUSY_ALONE": 1}) as job:
        job.wait_for_output("ready")
        for _ in range(2):
            attach(weft, job.pid, duration="5ms")
        job.process.send_signal(signal.SIGTERM)
        assert job.wait().status == 0, job.stderr


@by_chance
def test_a_sleeping_thread_appears_and_a_busy_one_is_sampled(weft, busy, perf_events):
    with Running([busy, "compute", "waits"]) as job:
        job.state()
        with attached(weft, job.pid) as recording:
            time.sleep(0.3)
            job.await_work(20000)
    sleeper = next(row for row in recording.report["threads"] if "waits" in row["found_in"])
    assert sleeper["found_in"] == "work > waits > pthread_cond_wait"
    assert sleeper["sync_s"] > 0.25 and sleeper["running_s"] < 0.01
    assert "series" in [row["name"] for row in recording.report["sampled_functions"]]


def test_children_are_recorded_and_let_go(weft, busy):
    with Running(["sh", "-c", f"read line; exec 3<&0; {busy} compute <&3 & wait"]) as job:
        wait_until(lambda: all_asleep(job.pid, 1), "the shell")
        with attached(weft, job.pid, "--launchers") as recording:
            job.tell()
            probed = job.state()
            job.await_work()
        assert recording.calls("compute") > 0
        with Running([busy, "compute"]) as alone:
            assert job.state()["code"] == alone.state()["code"] != probed["code"]
        assert job.finish().status == 0


def test_backtraces_and_descriptors_are_as_before(weft, busy, perf_events):
    with Running([busy, "backtraces", "compute"]) as job:
        wait_until(lambda: job.state()["stack_depth"], "a backtrace")
        before = job.state()
        for _ in range(2):
            with attached(weft, job.pid, "--counters", "page-faults"):
                wait_until(lambda: job.state()["descriptors"], "the counters")
            assert job.state()["descriptors"] == 0
        wait_until(lambda: job.state()["stack_depth"] == before["stack_depth"], "the same depth")


def outcomes(job):
    result = job.finish()
    assert result.status == 0
    return {name: (int(status), float(seconds))
            for name, status, seconds in map(str.split, result.stdout.splitlines())}


TIMED = ("epoll_wait", "sigtimedwait", "semtimedop", "nanosleep", "poll", "select")
ENDLESS = ("read", "pause", "write", "writev", "sendmsg", "sendfile", "splice", "recv")


@by_chance
@pytest.mark.parametrize("calls", [TIMED, ["epoll_wait"]], ids="+".join)
def test_time_outs_keep_their_length(weft, blocked, calls):
    with Running([blocked, *calls], env={"TIMEOUT_MS": 1500}) as job:
        wait_until(lambda: all_asleep(job.pid, len(calls)), "the calls")
        time.sleep(0.4)
        result = weft("attach", job.pid, "-q", "--functions", "block", "--for", "1ms")
        if "has ended" in result.stderr:
            pytest.skip("the time-outs ran out before Weft could attach")
        assert result.status == 0, result.stderr
        for name, (status, seconds) in outcomes(job).items():
            assert status == 0 and 1.499 < seconds < 1.85, name


@pytest.mark.parametrize("calls", [ENDLESS, ["write"], ["pause"]], ids="+".join)
def test_blocking_calls_end_as_they_would(weft, blocked, calls):
    with Running([blocked, *calls]) as job:
        # Each call but the read has a child that will end it, and one more child reads the line.
        helpers = 1 + len(set(calls) - {"read"})
        wait_until(lambda: len(children(job.pid)) == helpers and all_asleep(job.pid, len(calls)),
                   "the calls")
        for _ in range(2):
            recording = attach(weft, job.pid, duration="1ms")
        assert not job.stdout
        statuses = {name: status for name, (status, _) in outcomes(job).items()}
    assert statuses == dict.fromkeys(calls, 0)
    assert sum("block > " in row["found_in"] for row in recording.report["threads"]) == len(calls)


def test_probes_come_out_when_weft_is_killed(weft, busy):
    with Running([busy, "compute", "waits"]) as job:
        before = job.state()
        with attached(weft, job.pid) as recording:
            assert job.state()["code"] != before["code"]
            os.killpg(recording.job.pid, signal.SIGKILL)
            wait_until(lambda: job.state()["code"] == before["code"], "the code to be put back")
        assert job.finish().status == 0


def test_survives_the_monitor_being_killed_at_any_moment(weft, busy):
    chance = random.Random(8)
    with Running([busy, *EVERYTHING]) as job:
        before = job.state()
        began = time.monotonic()
        attach(weft, job.pid)
        cycle_s = time.monotonic() - began
        for _ in range(10):
            command = [weft.binary, "attach", job.pid, "-o", weft.new_path(), "--for", "20ms"]
            with Job(command) as one:
                time.sleep(chance.uniform(0, cycle_s))
                os.kill(one.pid, signal.SIGSTOP)  # so that its child's id stays taken
                os.waitid(os.P_PID, one.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
                for monitor in children(one.pid):
                    os.kill(monitor, signal.SIGKILL)
        attach(weft, job.pid)
        after = job.state()
        assert (after["code"], after["faults"]) == (before["code"], 0)
        assert job.finish().status == 0


def test_a_stopped_program_stays_stopped(weft, busy):
    with Running([busy, "compute"]) as job:
        job.state()
        job.process.send_signal(signal.SIGSTOP)
        os.waitpid(job.pid, os.WUNTRACED)
        recording = attach(weft, job.pid)
        wait_until(lambda: ") T" in Path(f"/proc/{job.pid}/stat").read_text(), "the stop")
        assert recording.report["run"]["threads"] == 2 and not recording.calls("compute")
        job.process.send_signal(signal.SIGCONT)
        assert job.finish().status == 0


def test_a_replaced_program_is_still_read(weft, busy, tmp_path):
    copy = shutil.copy(busy, tmp_path / "copy")
    with Running([copy, "compute"]) as job:
        job.state()
        os.unlink(copy)
        shutil.copy(sys.executable, copy)
        with attached(weft, job.pid) as recording:
            job.await_work()
        assert recording.calls("compute") > 0


def test_a_paused_run_has_no_probes_until_it_is_attached_to(weft, busy):
    with Running([busy, "compute"]) as alone:
        plain = alone.state()
    path = weft.new_path()
    with Running(weft.command(path, [busy, "compute"], "--paused")) as job:
        assert job.state()["own_code"] == plain["own_code"]
        with attached(weft, job.pid) as recording:
            assert job.state()["own_code"] != plain["own_code"]
            job.await_work()
        assert job.state()["code"] == plain["code"]
        assert job.finish().status == 0
    assert recording.calls("compute") > 0
    assert "never switched on" in weft.open(path).notes


def test_control_switches_a_paused_run_on(weft, busy):
    path = weft.new_path()
    with Running(weft.command(path, [busy, "compute"], "--paused")) as job:
        plain = job.state()
        assert weft("control", path, "--start").status == 0
        wait_until(lambda: job.state()["own_code"] != plain["own_code"], "the probes")
        job.await_work()
        assert job.finish().status == 0
    recording = weft.open(path)
    assert recording.calls("compute") > 0 and recording.function("main")["already_open"] == 1


def test_a_paused_interpreter_can_switch_itself_on(weft):
    require_ptrace()
    script = ("import ctypes, os; here = os.open('.', 0); os.fsync(here);"
              "ctypes.CDLL(None).weft_annotate_v1(4, None, 0, 0); os.fdatasync(here)")
    recording = weft.run(["/usr/bin/python3", "-c", script], "--paused", "--functions", "nothing")
    assert recording.result.status == 0, recording.result.stderr
    assert (recording.calls("fsync"), recording.calls("fdatasync")) == (0, 1)


@by_chance
def test_a_paused_program_with_annotations_is_switched_on_and_off(weft, build):
    program = build("attach/stages.cpp", "-DANNOTATED")
    path = weft.new_path()
    with Running(weft.command(path, [program], "--paused", *TRACE_ALL)) as job:
        job.wait_for_output("ready")
        job.tell("g\n")
        job.wait_for_output("sum")
        with attached(weft, job.pid) as switch:
            # The program's stage starts with naps, in which the run's monitor can obey.
            job.tell("g\n")
            wait_until(lambda: job.stdout.count("sum") == 2, "the second stage")
        assert job.finish().status == 7
    assert switch.result.status == 0 and not switch.path.exists()
    assert weft.open(path).calls("after") == 1


def test_python(weft):
    script = "import select, sys\nprint('ready', flush=True)\n" \
             "while not select.select([0], [], [], 0)[0]: assert sum(range(1000)) == 499500"
    with Running(["/usr/bin/python3", "-c", script]) as job:
        job.wait_for_output("ready")
        recording = attach(weft, job.pid, duration="100ms")
        assert job.finish().status == 0
    assert "Py_BytesMain" in recording.report["threads"][0]["found_in"]
    assert recording.function("_PyEval_EvalFrameDefault")["already_open"] == 1


def test_xz(weft, tmp_path):
    require("xz")
    data = bytes(random.Random(1).choices(b"weft and warp", k=400_000))
    with open(tmp_path / "out.xz", "wb") as out, \
            Running(["xz", "-T2", "-1", "--block-size=100000"], stdout=out) as job:
        job.process.stdin.write(data)
        with attached(weft, job.pid) as recording:
            job.process.stdin.write(data)
        job.process.stdin.write(data)
        assert job.finish().status == 0
    assert recording.calls("lzma_code") > 0
    with Job(["xz", "-dc", tmp_path / "out.xz"]) as check:
        assert check.wait().stdout == data.decode() * 3


@pytest.mark.parametrize("launcher", ["mpirun.openmpi", "mpiexec.hydra"])
def test_a_launcher_stands_for_its_ranks(weft, busy, launcher):
    require(launcher)
    with Running([launcher, "-n", "2", busy, "compute"], env={**MPI_ENV, "BUSY_ALONE": 1}) as job:
        wait_until(lambda: job.stdout.count("ready") == 2, "both ranks")
        report = attach(weft, job.pid).report
        for row in report["processes"]:
            os.kill(row["pid"], signal.SIGTERM)
        assert job.wait().status == 0
    ranks = sorted((row["rank"], row["name"]) for row in report["processes"])
    assert ranks == [(0, "busy"), (1, "busy")]
    assert report["run"]["complete"]
