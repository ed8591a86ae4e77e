"""weft top, weft control, and reports on a recording that is still being written."""

import os
import re
import signal
import time

import pytest

from cluster import two_hosts
from harness import Job, execute, require, wait_until
from live import cycles_of, line_of, running


@pytest.fixture(scope="module")
def steady(build):
    return build("live/steady.c", "-pthread")


@pytest.fixture(scope="module")
def shared(tool, steady):
    with running(tool, [steady]) as live:
        live.until(lambda report: calls(report, "odd\033[2J*") > 10, "some work")
        yield live


def function(report, name):
    return next((row for row in report.get("functions", []) if row["name"] == name), {})


def calls(report, name):
    return function(report, name).get("calls", 0)


def probe(report, name):
    return next((row["state"] for row in report.get("probes", []) if row["name"] == name), "traced")


def refusal(weft, *words):
    result = weft("control", *words)
    assert result.status == 2 and not result.stdout
    return result.stderr


def test_a_report_counts_open_calls_up_to_its_moment(shared):
    report = shared.recording.json()
    assert report["run"]["live"] and report["run"]["ending"] == "running"
    assert not [note for note in report["notes"] if note["level"] == "lost"]
    main, thread = function(report, "main"), report["threads"][0]
    assert main["calls"] == 1 and main["calls_exact"]
    assert thread["end_s"] == pytest.approx(report["run"]["wall_s"])
    assert main["total_s"] > thread["running_s"] / 2
    assert "Still running" in shared.recording.text("--show", "functions")


def test_estimates_keep_up_with_the_run(shared):
    def is_close(report):
        return 0.5 < calls(report, "tiny") / (50000 * calls(report, "step")) < 2
    shared.until(lambda report: report["run"]["wall_s"] > 2 and is_close(report), "a fair estimate")


@pytest.mark.parametrize("words", [["view", "-o", "page.html"], ["report", "--csv"],
                                   ["export", "--to", "perfetto", "-o", "out"]], ids=lambda w: w[0])
def test_other_readers_say_that_it_goes_on(shared, weft, words):
    result = weft(words[0], shared.path, *words[1:])
    assert result.status == 0 and "still being written" in result.stderr


def test_plain_frames_keep_names_as_text(shared, weft):
    result = weft("top", "-n", 2, "--rows", "all", cwd=shared.folder)
    first, second = result.stdout.split("\nRun ")[1:]
    assert "since the start" in first and "over the last" in second
    assert "\033" not in result.stdout
    assert "odd\\x1b[2J*" in second and "nap\\x1b[31m" in second
    assert re.search(r"Cost +~[\d.]+%, budget 5%", second) and "mutex ledger" in second
    assert re.search(r"(\S +(traced|counted)|~\S+ +turns) +tiny", second)


@pytest.mark.parametrize("words, cause", [
    ([], "say what to change"), (["--budget", "off"], "cannot do without"),
    (["--budget", "0"], "from 0.01%"), (["--on", "a\nb"], "one line"),
    (["--off", "absent"], "no probed function matches"), (["--start"], "not paused")])
def test_control_names_the_cause(shared, weft, words, cause):
    assert cause in refusal(weft, shared.path, *words)


def test_changes_are_recorded_and_the_counts_stay_true(weft, steady):
    with running(weft, [steady]) as live:
        live.until(lambda report: calls(report, "step"), "some work")
        assert "1 function is not measured" in live.control("--off", "step")
        before = live.until(lambda report: probe(report, "step") == "out", "the probe to go")
        later = live.until(lambda report: report["run"]["wall_s"] > before["run"]["wall_s"], "more")
        assert calls(later, "step") == calls(before, "step")
        assert not function(later, "step")["calls_exact"]
        live.control("--auto", "step", "--on", "tiny", "--budget", "20%")
        live.until(lambda report: calls(report, "step") > calls(before, "step")
                   and probe(report, "tiny") == "traced", "the probes to come back")
        steps = int(live.finish().stdout.split()[0])
    report = live.recording.report
    assert [row["request"] for row in report["controls"]] == ["off", "auto", "on", "budget"]
    step = function(report, "step")
    assert step["calls"] < steps and step["calls_accuracy"] == "at_least"
    odd = function(report, "odd\033[2J*")
    assert odd["calls"] == steps or not odd["calls_exact"]
    share = report["controls"][-1]["at_s"] / report["run"]["wall_s"]
    assert report["cost"]["budget"] == pytest.approx(0.05 * share + 0.2 * (1 - share), rel=1e-3)
    assert report["cost"]["last_budget"] == 0.2
    assert "its run is over" in refusal(weft, live.path, "--budget", "1")
    assert "exit status 0" in weft("top", live.path).stdout


def test_a_paused_run_starts_and_a_killed_one_says_so(weft, steady):
    with running(weft, [steady], "--paused") as live:
        assert not calls(live.until(lambda report: True, "a report"), "step")
        live.control("--start")
        live.until(lambda report: calls(report, "step"), "calls")
        os.killpg(live.job.pid, signal.SIGKILL)
        live.job.wait()
    live.until(lambda report: "live" not in report["run"], "the end")
    assert "Weft was killed" in weft("top", live.path).stdout
    assert "monitor was killed" in refusal(weft, live.path, "--start")


def test_the_control_file_is_private_and_follows_no_link(weft):
    with running(weft, ["sleep", 1000], "--budget", "off") as live:
        live.until(lambda report: True, "a report")
        control, victim = live.path / ".control", weft.folder / "victim"
        victim.write_text("1 start\n")
        victim.chmod(0o600)
        for plant, cause in [(control.symlink_to, "not a regular file"),
                             (control.hardlink_to, "another name")]:
            plant(victim)
            assert cause in refusal(weft, live.path, "--start")
            live.until(lambda report: cause in str(report["notes"]), "the monitor's refusal")
            control.unlink()
        assert victim.read_text() == "1 start\n"
        assert "--budget off" in refusal(weft, live.path, "--budget", "1")
        assert control.stat().st_mode & 0o777 == 0o600
        control.chmod(0o620)
        assert "open to other users" in refusal(weft, live.path, "--start")


def test_every_host_is_reached_and_a_cycle_crosses_them(build, weft, tmp_path):
    require("mpirun.openmpi")
    program = build("live/ranks.c", "-pthread", compiler="mpicc.openmpi")
    with two_hosts(tmp_path) as cluster:
        with running(weft, [*cluster.launcher("openmpi"), program, "c"], env=cluster.env,
                     around=cluster.on_near) as live:
            report = live.until_stuck(2)
            assert cycles_of(report) == [{("MPI_Recv", line_of("ranks.c", "receive")),
                                          ("MPI_Barrier", line_of("ranks.c", "meet"))}]
            assert "2% (2 monitors)" in live.control("--budget", "2")
            assert "2 ranks on 2 hosts" in weft("top", live.path, "-n", 1).stdout


class Terminal:
    """A tmux server of the test's own."""

    def __init__(self, folder):
        self.words = ["tmux", "-f", "/dev/null", "-u", "-S", folder / "tmux"]

    def __call__(self, *words):
        result = execute([*self.words, *words])
        assert result.status == 0, result.stderr
        return result.stdout

    def shows(self, pattern, *options):
        deadline = time.monotonic() + 50
        while not re.search(pattern, screen := self("capture-pane", "-p", *options), re.MULTILINE):
            assert time.monotonic() < deadline, f"no {pattern} in\n{screen}"
            time.sleep(0.05)
        return screen


def test_keys_steer_the_job_in_a_terminal_of_any_size(shared, weft):
    require("tmux")
    terminal = Terminal(weft.folder)
    with Job([*terminal.words, "-D"], env={"SHELL": "/bin/sh", "LC_ALL": "C.UTF-8"}):
        wait_until((weft.folder / "tmux").exists, "tmux")
        terminal("new-session", "-d", "-x", 80, "-y", 24,
                 f"NO_COLOR=1 {weft.binary} top {shared.path}; echo status $?; read line")
        terminal.shows(r"odd\\x1b\[2J\*")
        terminal("send-keys", "+")
        terminal.shows("budget 10%")
        terminal("send-keys", "b", "7", ".", "5", "Enter")
        terminal.shows("the budget is now 7.5%")
        terminal("send-keys", "3", "Space", "Home")
        for _ in range(30):
            if re.search(r"^> .*odd", terminal.shows(r"^> "), re.MULTILINE):
                break
            chosen = re.search(r"^> .*", terminal.shows(r"^> "), re.MULTILINE).group()
            terminal("send-keys", "Down")
            terminal.shows(rf"^(?!{re.escape(chosen)}$)> ")
        terminal("send-keys", "x")
        screen = terminal.shows(r"^> .* out +odd")
        assert "[3:functions]" in screen
        assert not re.search(r"\033\[(\d+;)*3[0-7]m", terminal("capture-pane", "-p", "-e"))
        terminal("send-keys", "a")
        terminal.shows("left to the budget")
        for width, height in (1, 1), (30, 6):
            terminal("resize-window", "-x", width, "-y", height)
        terminal.shows(r"\ACost")
        terminal("resize-window", "-x", 120, "-y", 40)
        terminal("send-keys", "?")
        terminal.shows("choose a pane")
        terminal("send-keys", "q")
        terminal.shows("status 0")
        terminal("kill-server")
    shared.control("--budget", "5")
