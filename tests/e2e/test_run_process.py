"""`weft run` leaves a program's process, signals and exit status as they are."""

import contextlib
import ctypes
import fcntl
import os
import re
import resource
import shutil
import signal
import termios

import pytest
from harness import NOBODY, TRACE_ALL, Job, execute, require, wait_until

SYS_RT_SIGACTION, SYS_RT_SIGPROCMASK = 13, 14


@pytest.fixture
def observe(build):
    return build("command/observe.c")


@pytest.fixture
def two_stages(build):
    return build("command/two_stages.c", "-pthread")


def unusual_state():
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1, signal.SIGTERM})
    for ignored in (signal.SIGHUP, signal.SIGINT, signal.SIGPIPE, signal.SIGCHLD):
        signal.signal(ignored, signal.SIG_IGN)
    os.umask(0o27)
    resource.setrlimit(resource.RLIMIT_NOFILE, (200, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))


@pytest.mark.parametrize(
    "job_options",
    [
        {},
        {"env": {"LD_PRELOAD": ""}},
        {"env": {"LD_PRELOAD": "libm.so.6", "AFTER": "it"}},
        {"preexec_fn": unusual_state},
        {"preexec_fn": lambda: (os.close(0), os.close(2))},
        {"preexec_fn": lambda: os.dup2(0, 7), "close_fds": False},
    ],
    ids=["plain", "empty_preload", "preload", "signals_and_limits", "closed", "inherited"],
)
def test_program_sees_the_same_process(weft, observe, job_options):
    command = [observe, "", "two words", "-q", "--", "\udcff"]
    recording = weft.run_unharmed(command, *TRACE_ALL, **job_options)
    assert "Threads:\t1\n" in recording.result.stdout
    assert recording.calls("observe") == 1


def reserved_signals_taken():
    """Ignores and blocks 32 and 33, which the C library's own functions refuse to touch."""
    call, word = ctypes.CDLL(None).syscall, ctypes.c_uint64
    for number in (32, 33):
        assert call(SYS_RT_SIGACTION, number, (word * 4)(signal.SIG_IGN), None, word(8)) == 0
    assert call(SYS_RT_SIGPROCMASK, signal.SIG_BLOCK, (word * 1)(3 << 31), None, word(8)) == 0


def test_threads_of_weft_leave_no_mark_on_the_signals(weft, observe, tmp_path):
    """With an empty cache, a thread measures the prices before the program starts."""
    recording = weft.run_unharmed(
        [observe], preexec_fn=reserved_signals_taken, env={"XDG_CACHE_HOME": str(tmp_path)}
    )
    assert "SigBlk:\t0000000180000000" in recording.result.stdout


@pytest.mark.parametrize(
    "launcher", [["sh", "-c", '"$0"; "$0"'], ["env", "-i", "A=1"], ["nice", "env", "-u", "PATH"]]
)
def test_descendants_see_the_same_process(weft, observe, launcher):
    recording = weft.run_unharmed([*launcher, observe], *TRACE_ALL)
    assert recording.calls("observe") == recording.result.stdout.count("secure: 0")


def test_stdin_reaches_the_program_whole(weft, observe):
    text = "".join(f"line {number}\n" for number in range(20000))
    assert weft.run([observe], stdin=text).result.stdout.endswith("\n" + text)


def test_quiet_run_adds_nothing_to_stderr(weft):
    assert weft.run(["sh", "-c", "echo mine >&2"]).result.stderr == "mine\n"


def test_first_screen_goes_to_stderr(weft, build):
    command = [build("command/calls.c"), 100]
    result = weft("run", "--", *command)
    assert result == execute(command)
    assert "main" in result.stderr


def test_program_dies_of_a_closed_pipe(weft):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        assert weft.run(["seq", "100000"], stdout=pipe).result.status == 128 + signal.SIGPIPE


@pytest.mark.parametrize(
    "script, status",
    [("exit 0", 0), ("exit 2", 2), ("exit 255", 255), ("kill -TERM $$", 143), ("kill -9 $$", 137)],
)
def test_exit_status_is_the_programs(weft, script, status):
    assert weft.run(["sh", "-c", script]).result.status == status


@pytest.mark.parametrize(
    "name, status", [("no-such-command", 127), ("./missing", 127), ("./data", 126), ("./", 126)]
)
def test_command_that_cannot_start(weft, tmp_path, name, status):
    (tmp_path / "data").write_text("not executable\n")
    recording = weft.run([name])
    assert recording.result.status == status
    assert name in recording.result.stderr
    assert not recording.path.exists()


@pytest.mark.parametrize("first_line", ["#!/bin/sh\n", ""])
def test_script_is_followed_but_not_measured(weft, build, tmp_path, first_line):
    program = build("command/calls.c")
    script = tmp_path / "job"
    script.write_text(f"{first_line}{program} 100\n{program} 200\nexit 4\n")
    script.chmod(0o755)
    recording = weft.run([script], *TRACE_ALL)
    assert recording.result.status == 4
    assert recording.calls("hot_leaf") == 300
    assert recording.report["run"]["processes"] == 2
    assert not [row["name"] for row in recording.functions if "sh+0x" in row["name"]]


@contextlib.contextmanager
def signal_counter(weft, build, number, **job_options):
    """Yields a job that waits for a signal, and checks that exactly one reached it."""
    path = weft.new_path()
    command = weft.command(path, [build("command/count_signals.c"), int(number)], *TRACE_ALL)
    with Job(command, **job_options) as job:
        job.wait_for_output("ready")
        yield job
        result = job.wait()
    assert (result.status, result.stdout) == (5, "ready\nreceived=1\n")
    assert weft.open(path).calls("on_signal") == 1


def test_ctrl_c_at_a_terminal_arrives_once(weft, build):
    keyboard, terminal = os.openpty()
    with open(keyboard, "wb", buffering=0) as keys, open(terminal, "rb"):
        take_terminal = {"preexec_fn": lambda: fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)}
        with signal_counter(weft, build, signal.SIGINT, **take_terminal):
            keys.write(b"\x03")


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to_weft", "to_the_group"])
@pytest.mark.parametrize(
    "name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGABRT", "SIGRTMAX", "SIGTSTP"]
)
def test_signal_arrives_once(weft, build, name, send):
    with signal_counter(weft, build, signal.Signals[name]) as job:
        send(job.pid, signal.Signals[name])


def test_interrupted_run_keeps_its_recording(weft, two_stages, tmp_path):
    path = weft.new_path()
    default_action = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with Job(weft.command(path, [two_stages], *TRACE_ALL), cwd=tmp_path, **default_action) as job:
        job.wait_for_output("ready")
        os.killpg(job.pid, signal.SIGINT)
        assert job.wait().status == 130
    recording = weft.open(path)
    assert recording.calls("early") == 100
    assert recording.report["run"]["complete"] is False


def test_program_outlives_a_killed_monitor(weft, two_stages, tmp_path):
    path = weft.new_path()
    with Job(weft.command(path, [two_stages], *TRACE_ALL), cwd=tmp_path) as job:
        job.wait_for_output("ready")
        wait_until(lambda: '"early"' in weft("report", path, "--json").stdout, "the first flush")
        job.process.kill()
        job.wait()
        (tmp_path / "go").touch()
        job.wait_for_output("finished")
        assert job.stderr == ""
    recording = weft.open(path)
    assert recording.calls("early") == 100
    assert recording.report["run"]["complete"] is False


def test_daemon_outlives_the_run(weft, two_stages, tmp_path):
    path = weft.new_path()
    with Job(weft.command(path, [two_stages, "daemon"], *TRACE_ALL), cwd=tmp_path) as job:
        try:
            assert job.wait(timeout=20).status == 0
        finally:
            (tmp_path / "go").touch()
        job.wait_for_output("finished")
    assert weft.open(path).calls("early") == 100


def test_gdb_unwinds_through_probed_calls(weft, two_stages, tmp_path):
    require("gdb")
    with Job(weft.command(weft.new_path(), [two_stages], *TRACE_ALL), cwd=tmp_path) as job:
        job.wait_for_output("ready")
        pid = re.search(r"pid (\d+)", job.stdout)[1]
        steps = ["backtrace", "shell touch go", "frame function wait_for_go", "finish", "backtrace"]
        gdb = execute(["gdb", "-nx", "-batch", "-p", pid, *(f"-ex={step}" for step in steps)],
                      cwd=tmp_path)
        if "ptrace:" in gdb.stderr:
            pytest.skip("this machine does not let gdb attach")
        assert job.wait().status == 0
    frames = re.findall(r"^#\d+ +(?:\S+ in )?(wait_for_go|first_stage|main) ", gdb.stdout, re.M)
    before, selected, after = "wait_for_go first_stage main", "wait_for_go", "first_stage main"
    assert " ".join(frames) == f"{before} {selected} {after}", gdb.stdout + gdb.stderr


@pytest.mark.parametrize("linking", ["-static", "-static-pie"])
def test_static_program_runs_with_a_note(weft, build, linking):
    recording = weft.run_unharmed([build("command/observe.c", linking)])
    assert "static" in recording.notes


def test_setuid_program_runs_with_a_note(weft, observe, tmp_path):
    if os.geteuid() != 0:
        pytest.skip("only root can give a program to another user")
    program = shutil.copy(observe, tmp_path)
    os.chown(program, NOBODY, NOBODY)
    os.chmod(program, 0o4755)
    if "secure: 1" not in execute([program]).stdout:
        pytest.skip("this file system ignores the setuid bit")
    recording = weft.run_unharmed([program])
    assert re.search("set-?u", recording.notes)
    assert "LD_PRELOAD" not in recording.result.stderr
