"""weft explore: planted ordering bugs, and how it treats its runs."""

import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from harness import MPI_ENV, Job, require, wait_until

# Open MPI then starts and ends sooner, and its windows need no help from their target.
ENV = {**MPI_ENV, "OMP_WAIT_POLICY": "passive", "OMPI_MCA_pml": "ob1", "OMPI_MCA_osc": "sm",
       "OMPI_MCA_odls_base_sigkill_timeout": "0"}


@pytest.fixture
def threads(build):
    return build("explore/threads.c", "-fopenmp")


def ranks(build, mpi):
    require(f"mpirun.{mpi}")
    return [f"mpirun.{mpi}", "-n", 3, build("explore/ranks.c", compiler=f"mpicc.{mpi}")]


def explore(weft, command, *options, **job_options):
    return weft("explore", "-o", "found", "--seed", 1, *options, "--", *command, env=ENV,
                **job_options)


def replay_as_told(weft, result):
    [line] = re.findall(r"^weft: to repeat it: weft (.*)$", result.stderr, re.M)
    return weft(*shlex.split(line), env=ENV)


def is_gone(pid):
    return not Path(f"/proc/{pid}").exists()


@pytest.mark.parametrize("bug, status, words", [
    ("unready", 139, "(SIGSEGV)"),
    ("overdraft", 9, "planted: overdrawn"),
    ("tasks", 9, "planted: a task ran"),
])
def test_a_bug_among_threads_is_found_and_repeats(weft, threads, bug, status, words):
    result = explore(weft, [threads, bug])
    assert result.status == 1
    assert words in result.stderr and f"ended with status {status}" in result.stderr
    assert replay_as_told(weft, result).status == status


def test_a_deadlock_is_detected_and_repeats(weft, threads):
    result = explore(weft, [threads, "inversion"])
    assert result.status == 1 and "deadlocked" in result.stderr and "threads.c:" in result.stderr
    assert "has repeated a deadlock" in replay_as_told(weft, result).stderr


@pytest.mark.parametrize("mpi, bug, words", [("mpich", "arrival", "misfiled"),
                                             ("openmpi", "last_store", "overwritten")])
def test_a_bug_among_ranks_is_found_and_repeats(build, weft, mpi, bug, words):
    """A seed does not fix the priorities of ranks, so these are bugs that every other run finds."""
    result = explore(weft, [*ranks(build, mpi), bug], "--depth", 1)
    assert result.status == 1 and words in result.stderr
    assert words in replay_as_told(weft, result).stderr


@pytest.mark.parametrize("bug", ["overdraft", "lost_wakeup", "tasks"])
def test_a_corrected_program_passes_and_leaves_nothing(weft, threads, bug):
    result = explore(weft, [threads, bug, "fixed"], "--runs", 4)
    assert result.status == 0 and "no failure in 4 runs" in result.stderr
    assert not list(weft.folder.iterdir())


def test_every_order_of_messages_is_a_legal_one(build, weft):
    """The program checks each message against its status."""
    require("mpirun.mpich")
    program = build("order_ranks/messages.c", "-fopenmp", compiler="mpicc.mpich")
    command = ["mpirun.mpich", "-n", 3, program, "matched_probes", "any", "sendrecv"]
    result = explore(weft, command, "--runs", 2)
    assert result.status == 0, result.stderr


THIRD_FAILS = 'cat >>inputs; echo out; echo err >&2; echo >>runs; [ "$(wc -l <runs)" != 3 ]'


@pytest.mark.parametrize("is_pipe", [False, True])
def test_each_run_gets_the_input_and_only_the_failing_one_is_heard(weft, is_pipe):
    text = "".join(f"{number}\n" for number in range(40_000))  # more than a pipe holds
    words = [weft.binary, "explore", "-o", "found", "--", "sh", "-c", THIRD_FAILS]
    command = ["sh", "-c", 'cat | "$@"', "sh", *words] if is_pipe else words
    with Job(command, stdin=text, cwd=weft.folder) as job:
        result = job.wait()
    assert (result.status, result.stdout) == (1, "out\n")
    assert result.stderr.startswith("err\nweft: run 3 of 100 ended with status 1")
    assert (weft.folder / "inputs").read_text() == 3 * text
    assert (" < found/stdin" in result.stderr) == is_pipe
    assert not is_pipe or (weft.folder / "found/stdin").read_text() == text
    assert weft("run", "-q", "-o", "found", "--overwrite", "--", "true").status == 0
    assert not (weft.folder / "found/stdout").exists()


def test_an_input_that_never_ends_is_not_waited_for(weft):
    reader, writer = os.pipe()
    with open(reader) as source, open(writer, "w"):
        result = subprocess.run([weft.binary, "explore", "--runs", "2", "--", "true"], stdin=source,
                                cwd=weft.folder, capture_output=True, text=True, timeout=60)
    assert result.returncode == 0 and "no order to vary" in result.stderr


def test_the_time_limit_ends_a_run_and_all_that_it_started(weft):
    script = "setsid sleep 100 & echo $! >pid; exec sleep 100"
    result = explore(weft, ["sh", "-c", script], "--time-limit", "300ms")
    assert result.status == 1 and "was still running after 300 ms" in result.stderr
    assert is_gone(int((weft.folder / "pid").read_text()))


def test_an_interruption_is_no_finding(weft):
    command = [weft.binary, "explore", "-o", "found", "--", "sh", "-c",
               "echo $$ >new; mv new pid; exec sleep 100"]
    with Job(command, cwd=weft.folder) as job:
        wait_until((weft.folder / "pid").exists, "the run")
        os.kill(job.pid, signal.SIGTERM)
        assert job.wait().status == 128 + signal.SIGTERM
    assert is_gone(int((weft.folder / "pid").read_text()))
    assert not (weft.folder / "found").exists()


@pytest.mark.parametrize("arguments, words", [
    ([], "name the command"),
    (["--runs", "0", "--", "true"], "--runs: '0' is not a whole number from 1"),
    (["--seed", "-1", "--", "true"], "--seed: '-1' is not"),
    (["--depth", "17", "--", "true"], "from 1 to 16"),
    (["--time-limit", "0", "--", "true"], "above 0"),
    (["--", "no-such-program"], "command not found"),
    (["-o", "/", "--", "true"], "holds other files"),
])
def test_bad_usage_is_refused(weft, arguments, words):
    result = weft("explore", *arguments)
    assert result.status == 2 and words in result.stderr
    assert not list(weft.folder.iterdir())
