"""Starts programs that wait on their input, and attaches to them."""

import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import Job, wait_until

FLAGS = ("-pthread",)


def require_ptrace():
    """Weft is a sibling of the programs here, which Yama allows only to root."""
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    if scope.exists() and int(scope.read_text()) > (2 if os.getuid() == 0 else 0):
        pytest.skip("Yama does not let this user attach")


def children(pid):
    return [int(word) for path in Path(f"/proc/{pid}/task").glob("*/children")
            for word in path.read_text().split()]


def all_asleep(pid, threads):
    states = [path.read_text().rpartition(")")[2].split()[0]
              for path in Path(f"/proc/{pid}/task").glob("*/stat")]
    return states == ["S"] * threads


class Running(Job):
    """A job whose standard input is a pipe."""

    def __init__(self, command, **options):
        require_ptrace()
        super().__init__(command, stdin=subprocess.PIPE, **options)

    def tell(self, text="\n"):
        self.process.stdin.write(text.encode())
        self.process.stdin.flush()

    def state(self):
        """What attach/busy.c says of itself."""
        before = self.stdout.count("\n")
        self.tell()
        wait_until(lambda: self.stdout.count("\n") > before or self.process.poll() is not None,
                   "an answer")
        assert self.process.poll() is None, self.stderr
        return json.loads(self.stdout.splitlines()[-1])

    def await_work(self, rounds=64):
        before = self.state()["rounds"]
        wait_until(lambda: self.state()["rounds"] > before + rounds, "more work")

    def finish(self):
        self.process.stdin.close()
        return self.wait()


def attach(weft, pid, *options, duration="20ms", **job_options):
    """Records for a while, which must succeed."""
    path = weft.new_path()
    result = weft("attach", pid, "-q", "-o", path, "--for", duration, *options, **job_options)
    assert result.status == 0, result.stderr
    return weft.open(path)


@contextlib.contextmanager
def attached(weft, pid, *options):
    """Records for the length of a `with` block. The recording's `job` is the command."""
    recording = weft.open(weft.new_path())
    with Job([weft.binary, "attach", pid, "-o", recording.path, *options]) as job:
        wait_until(lambda: "Ctrl-C" in job.stderr or job.process.poll() is not None, "weft attach")
        assert "Ctrl-C" in job.stderr, job.stderr
        recording.job = job
        yield recording
        job.process.send_signal(signal.SIGINT)
        recording.result = job.wait()
