"""Processes that start, stop and end in awkward ways."""

import os
import re
import signal
import subprocess
import time

import pytest
from harness import TIME_LIMIT_S, TRACE_ALL, Job, wait_until

NOT_ALLOWED = 77


@pytest.fixture
def awkward(build):
    return build("command/awkward.c", "-pthread")


def test_main_thread_ends_at_its_pthread_exit(weft, awkward):
    recording = weft.run_unharmed([awkward, "main_exits"], *TRACE_ALL)
    first, second = recording.report["threads"]
    assert first["end_s"] <= second["end_s"] - 0.5


def test_relative_paths_are_followed_after_the_main_thread_ends(weft, awkward, build):
    plugin = build("command/awkward.c", "-shared", "-fPIC", name="plugin.so")
    command = ["./awkward", "main_exits", os.path.relpath(plugin, awkward.parent)]
    recording = weft.run_unharmed(command, *TRACE_ALL, cwd=awkward.parent)
    assert (recording.calls("plugged"), recording.calls("leaf")) == (1, 2)


def test_program_started_as_another_user_gets_a_note(weft, awkward):
    recording = weft.run_unharmed([awkward, "changes_user"])
    if recording.result.status == NOT_ALLOWED:
        pytest.skip("only root can change its user")
    assert recording.result.stderr == ""
    assert "change of user" in recording.notes


@pytest.mark.parametrize("how", ["fork", "vfork"])
def test_child_in_a_new_pid_namespace_gets_a_note(weft, awkward, how):
    recording = weft.run_unharmed([awkward, "new_pid_namespace", how])
    if recording.result.status == NOT_ALLOWED:
        pytest.skip("this machine allows no user namespaces")
    assert "PID namespace" in recording.notes
    assert recording.report["run"]["complete"] is True


def test_seccomp_filter_in_a_launcher_gets_a_note(weft, build):
    launcher = build("command/awkward.c", "-pthread", name="setpriv")
    recording = weft.run_unharmed([launcher, "filters_calls"])
    assert recording.result.stdout.startswith("leaf")
    assert "seccomp" in recording.notes


def test_vfork_child_goes_on_after_its_parent_is_killed(weft, awkward, tmp_path):
    path = weft.new_path()
    os.mkfifo(tmp_path / "end")
    script = f"{awkward} orphans_vfork; sleep 0.3; : > go; read _ < end"
    with Job(weft.command(path, ["sh", "-c", script], *TRACE_ALL), cwd=tmp_path) as job:
        job.wait_for_output("child")
        os.kill(int(job.stdout.split()[1]), signal.SIGKILL)
        job.wait_for_output("leaf")
        (tmp_path / "end").write_text("\n")
        assert job.wait().status == 0
    assert "vfork" in weft.open(path).notes


def test_ldd_does_not_list_the_agent(weft, awkward):
    weft.run_unharmed(["sh", "-c", 'ldd "$0" | cut -d"(" -f1', awkward])


def test_program_with_no_memory_for_the_agent_gets_a_note(weft, awkward):
    script = '"$0" leaf; ulimit -v 8000; "$0" leaf'
    recording = weft.run_unharmed(["sh", "-c", script, awkward])
    assert recording.calls("leaf") == 1
    assert re.search("not measured.*memory", recording.notes)


def test_failed_exec_is_no_loss(weft, awkward, tmp_path):
    (tmp_path / "text").write_text("true\n")
    (tmp_path / "text").chmod(0o755)
    recording = weft.run_unharmed(["sh", "-c", '"$0" fails_to_exec; true', awkward])
    assert recording.calls("leaf") == 1
    assert "not measured" not in recording.notes


def test_signal_to_the_parent_does_not_come_back(weft, awkward):
    assert weft.run([awkward, "signals_parent"]).result.status == 0


@pytest.mark.parametrize("continued", ["group", "weft", "command"])
def test_weft_is_suspended_with_the_command(weft, awkward, continued):
    path = weft.new_path()
    command = weft.command(path, [awkward, "stops_itself"], *TRACE_ALL)
    # As a shell's job: in a session of its own, the kernel would ignore SIGTSTP.
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, process_group=0) as job:
        try:
            pid = int(job.stdout.readline().split()[1])
            wait_until(lambda: os.waitid(os.P_PID, job.pid, os.WSTOPPED | os.WNOHANG), "the stop")
            os.kill({"group": -job.pid, "weft": job.pid, "command": pid}[continued], signal.SIGCONT)
            assert job.wait(TIME_LIMIT_S) == 0
        finally:
            if job.poll() is None:
                os.killpg(job.pid, signal.SIGKILL)
    assert weft.open(path).calls("leaf") == 1


def test_program_outlives_a_monitor_that_is_killed_during_dlopen(weft, awkward, build, tmp_path):
    plugin = build("command/awkward.c", "-shared", "-fPIC", name="plugin.so")
    command = weft.command(weft.new_path(), [awkward, "reuses_addresses", plugin], *TRACE_ALL)
    with Job(command, cwd=tmp_path) as job:
        job.wait_for_output("loaded")
        job.process.send_signal(signal.SIGSTOP)
        (tmp_path / "go").touch()
        job.wait_for_output("loading")
        time.sleep(0.1)  # for the request to be made
        job.process.kill()
        wait_until(lambda: "leaf 13023" in job.stdout, "the result", timeout=10)
