"""--search on programs with a planted bottleneck, which they time themselves.

Each runs until Weft tells of it, so a loaded machine only makes a test longer.
"""

import contextlib
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
from browser import Browser, find_chromium
from cluster import FAR_NAME, two_hosts
from harness import MPI_ENV, PROGRAMS, Job, by_chance, require, wait_until
from pages import view
from search import CPU, IO, PLANTS, Plant

LIMIT_S = 50
HYPOTHESES = ["cpu", "sync", "comm", "io", "small"]


@pytest.fixture(scope="module")
def threads(build, perf_events):
    return build("search/threads.c", "-pthread", "-lm")


@pytest.fixture(scope="module")
def ranks(build, perf_events):
    require("mpirun.openmpi")
    return build("search/ranks.c", compiler="mpicc.openmpi")


def let_settle(job, plant):
    """A finding is withdrawn if the phase turns out to have changed just before it."""
    while job.process.poll() is None:
        phases = job.stderr.count("changed phase")
        is_told = plant.is_told_in(job.stderr.split("changed phase")[-1])
        time.sleep(1 if is_told else 0.05)
        if is_told and job.stderr.count("changed phase") == phases:
            return


def search(weft, command, *plants, budget="20%", wrap=list, env=MPI_ENV, settles=False):
    """Tells the program to stop each time that one of the plants has been found."""
    path, stop = weft.new_path(), weft.folder / "stop"
    stop.unlink(missing_ok=True)
    words = [weft.binary, "run", "--search", "--budget", budget, "-o", path, "--", *command,
             LIMIT_S]
    with Job(wrap(words), cwd=weft.folder, env=env) as job:
        for plant in plants:
            wait_until(lambda: plant.is_told_in(job.stderr) or job.process.poll() is not None,
                       plant.steps)
            assert plant.is_told_in(job.stderr), job.stderr
            if settles:
                let_settle(job, plant)
            stop.touch()
        recording = weft.open(path)
        recording.result = job.wait()
    assert recording.result.status == 0, recording.result.stderr
    return recording


def found(recording, plant):
    row = plant.row_in(recording.report["search"])
    assert row, recording.text("--show", "search")
    return row


def true_roots(recording, phase=None):
    rows = recording.report["search"]
    phase = phase or rows[-1]["phase"]
    return {row["hypothesis"] for row in rows
            if row["phase"] == phase and not row["depth"] and row["result"] == "true"}


def check_share(recording, row, leeway=0.12):
    planted = float(recording.result.stdout.split()[1])
    assert row["share"] == pytest.approx(planted, abs=row["share_error"] + leeway)


def check_rate(recording, row, each_round):
    per_s = each_round * float(recording.result.stdout.split()[3])
    # Where the CPUs are crowded, the thread is off its CPU in most windows.
    least = per_s / (10 if os.getloadavg()[0] > os.cpu_count() else 2.5)
    assert least < row["operations_per_s"] < 2.5 * per_s


def line_with(text):
    lines = (PROGRAMS / "search" / "threads.c").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


@by_chance
def test_finds_a_line_and_then_a_lock_when_the_phase_changes(weft, threads):
    recording = search(weft, [threads, "phases"], PLANTS["cpu"], PLANTS["lock"])
    line, lock = found(recording, PLANTS["cpu"]), found(recording, PLANTS["lock"])
    assert (line["function"], line["line"]) == ("hot_spot", line_with("the hot line"))
    assert found(recording, Plant("threads", *CPU, ("cpu > solve > hot_spot",)))
    assert line["at_s"] <= line["phase_to_s"] <= lock["phase_from_s"] < lock["at_s"]
    assert true_roots(recording, line["phase"]) == {"cpu"}
    assert true_roots(recording, lock["phase"]) == {"sync"}
    assert "changed phase" in recording.result.stderr
    assert re.search(r"^Search .*\d+% \+-\d+ ", recording.result.stderr, re.MULTILINE)
    assert re.search(r"\ntrue +\d+% +\+-\d+ .* {6}lock ledger_lock\n", recording.text())

    rows = {row["id"]: row for row in recording.report["search"]}
    assert {row["result"] for row in rows.values()} <= {"true", "false", "deferred"}
    assert all(("reason" in row) == (row["result"] == "deferred") for row in rows.values())
    assert all(rows[row["parent"]]["depth"] == row["depth"] - 1
               for row in rows.values() if row["depth"])
    check_page(weft, recording)


def check_page(weft, recording):
    path = find_chromium()
    if not path:
        return
    with contextlib.closing(Browser(path, weft.new_path())) as browser:
        browser.open(view(weft, recording.path).as_uri() + "#search")
        nested = browser.texts(".experiments > li > ul > li > ul > li > .experiment.is-true")
        assert any("lock ledger_lock" in text for text in nested)
        browser.click("input[type=checkbox]")
        assert len(browser.texts("li > .experiment")) == len(recording.report["search"])
        assert not browser.problems


@by_chance
def test_tells_the_file_and_the_function_of_reads_that_no_hook_sees(weft, threads):
    recording = search(weft, [threads, "raw"], PLANTS["io"], budget="1%")
    check_share(recording, found(recording, PLANTS["io"]))
    assert true_roots(recording) == {"io"}


@by_chance
def test_finds_small_writes_in_an_untraced_function(weft, threads):
    recording = search(weft, [threads, "writes"], PLANTS["writes"])
    row = found(recording, PLANTS["writes"])
    assert row["operation_bytes"] == 1
    check_rate(recording, row, 2000)


@by_chance
def test_puts_a_probe_into_a_library_that_has_none_and_stops_no_blocked_thread(weft, threads):
    recording = search(weft, [threads, "bystander"], PLANTS["library"])
    row = found(recording, PLANTS["library"])
    assert row["module"].startswith("libm.") and not recording.calls("erf")
    check_rate(recording, row, 20000)


@by_chance
def test_finds_a_task(weft, threads):
    recording = search(weft, [threads, "task"], PLANTS["task"])
    check_share(recording, found(recording, PLANTS["task"]), leeway=0.2)


@by_chance
def test_finds_the_rank_and_the_communicator_that_wait(weft, ranks):
    recording = search(weft, ["mpirun.openmpi", "-n", 2, ranks, "late"], PLANTS["late"],
                       settles=True)
    assert found(recording, PLANTS["late"])["of_focus"]
    check_share(recording, found(recording, Plant("ranks", "comm", "", ("communicator halo",))))
    assert true_roots(recording) == {"comm"}
    # The sender sleeps nearly all the time, and still counts.
    assert all(row["share"] < 0.8 for row in recording.report["search"]
               if row["result"] == "true" and row["focus"].endswith("communicator halo"))


@by_chance
def test_each_host_has_its_own_tree(weft, ranks):
    plant = Plant("ranks", "comm", "communication", (f"on {FAR_NAME}", "communicator halo"))
    with two_hosts(weft.folder) as hosts:
        recording = search(weft, [*hosts.launcher("openmpi"), ranks, "late"], plant,
                           wrap=hosts.on_near, env=hosts.env)
    rows = recording.report["search"]
    assert len({row["host"] for row in rows}) == 2
    assert {row["host"] for row in rows
            if row["result"] == "true" and row["hypothesis"] == "comm"} == {FAR_NAME}


@by_chance
def test_finds_nothing_in_a_program_that_sleeps_and_is_silent_if_quiet(weft, threads):
    recording = weft.run([threads, "control", 1], "--search", "--budget", "20%")
    assert (recording.result.status, recording.result.stderr) == (0, "")
    rows = recording.report["search"]
    assert [row["hypothesis"] for row in rows] == HYPOTHESES
    assert "true" not in {row["result"] for row in rows}


@by_chance
def test_attach_searches_too_and_leaves_the_library_as_it_was(weft, threads):
    path, plant = weft.new_path(), PLANTS["library"]
    with Job([threads, "library", LIMIT_S], cwd=weft.folder) as program:
        wait_until(lambda: code_of_libm(program.pid), "the program to start")
        before = code_of_libm(program.pid)
        command = [weft.binary, "attach", program.pid, "--search", "--budget", "20%", "-o", path]
        with Job(command, cwd=weft.folder) as job:
            wait_until(lambda: plant.is_told_in(job.stderr) or job.process.poll() is not None,
                       plant.steps)
            job.process.send_signal(signal.SIGINT)
            result = job.wait()
        if "ptrace" in result.stderr or "permission" in result.stderr:
            pytest.skip("this system does not allow attaching")
        assert plant.is_told_in(result.stderr), result.stderr
        assert code_of_libm(program.pid) == before
        (weft.folder / "stop").touch()
        assert program.wait().status == 0
        (weft.folder / "stop").unlink()
    assert found(weft.open(path), plant)


def code_of_libm(pid):
    ranges = re.findall(r"(\w+)-(\w+) r-xp .*/libm\.so", Path(f"/proc/{pid}/maps").read_text())
    with open(f"/proc/{pid}/mem", "rb") as memory:
        return [os.pread(memory.fileno(), int(end, 16) - int(start, 16), int(start, 16))
                for start, end in ranges]


def test_a_run_that_is_too_short_defers_everything(weft, threads):
    recording = weft.run([threads, "cpu", 0], "--search", "--budget", "0.1%")
    assert [(row["hypothesis"], row["result"], row["reason"])
            for row in recording.report["search"]] == [
        (name, "deferred", "the recording ended first") for name in HYPOTHESES]
    assert not weft.run([threads, "cpu", 0]).report["search"]


def test_a_closed_stderr_harms_neither_the_program_nor_the_recording(weft, threads):
    path = weft.new_path()
    command = [weft.binary, "run", "--search", "--budget", "20%", "-o", path, "--", threads, "io",
               LIMIT_S]
    with Job(command, cwd=weft.folder, stderr=subprocess.PIPE) as job:
        job.process.stderr.close()
        whole = Plant("threads", *IO, ("whole program",))
        wait_until(lambda: '"focus": "reads"' in weft("report", path, "--json").stdout,
                   "the live recording to have a refinement")
        (weft.folder / "stop").touch()
        job.wait_for_output("share")
        job.wait()
    assert found(weft.open(path), whole)


def test_needs_a_budget(weft):
    result = weft("run", "--search", "--budget", "off", "--", "true")
    assert result.status == 2 and "--search needs a budget" in result.stderr
