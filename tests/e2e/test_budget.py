"""The governor: hot functions are counted or take turns, come back, and do the program no harm."""

import os
import signal

import pytest
from harness import PROGRAMS, Job, by_chance, execute, wait_until

TIERS = "budget/tiers.c"
WARM_PER_STEP, HOT_PER_STEP = 500, 50_000


def probe(recording, name):
    (row,) = [row for row in recording.report["probes"] if row["name"] == name]
    return row


def assert_estimates(row, truth):
    """Twice the error bar, since a test must pass on a loaded machine every time."""
    assert row["calls_accuracy"] == "estimate" and not row["calls_exact"]
    assert abs(row["calls"] - truth) < 2 * row["calls_error"] < 3 * truth
    assert 0 < row["coverage"] < 0.5


@by_chance
def test_each_function_gets_what_its_rate_affords(weft, build):
    steps = 2000
    recording = weft.run_unharmed([build(TIERS), f"s{steps}", "c1"], "--budget", "2%")
    assert_estimates(recording.function("hot"), steps * HOT_PER_STEP + 1)
    assert probe(recording, "hot")["windows"] >= 3

    warm = recording.function("warm")
    assert warm["calls"] == steps * WARM_PER_STEP and warm["calls_exact"]
    assert probe(recording, "warm")["counted_share"] > 0.3

    assert {row["name"] for row in recording.report["probes"]} == {"hot", "warm"}
    assert recording.function("step")["calls"] == steps
    nap = recording.function("nap")
    assert nap["total_s"] >= 0.01 and nap["total_accuracy"] == "exact"


@by_chance
def test_a_steady_program_is_judged_once(weft, build):
    recording = weft.run([build(TIERS), "s2500"])
    assert probe(recording, "hot")["state"] == "turns"
    assert max(row["changes"] for row in recording.report["probes"]) <= 4


@by_chance
def test_a_function_that_cools_down_is_traced_again(weft, build):
    recording = weft.run_unharmed([build(TIERS), "s300", "c450"])
    row = probe(recording, "hot")
    assert row["turns_share"] > 0 and row["state"] == "traced"
    end = recording.report["run"]["wall_s"]
    late = recording.json("--from", f"{end - 0.3}s")["functions"]
    calls = {row["name"]: row["calls"] for row in late}
    assert calls["nap"] > 5 and abs(calls["hot"] - calls["nap"]) <= 1


@by_chance
def test_a_new_phase_is_met_before_it_costs_much(weft, build):
    recording = weft.run([build(TIERS), "c30", "s300"])
    hot = recording.function("hot")
    traced = hot["calls"] - hot["untraced_calls"] - hot["unseen_calls"]
    assert 30 < traced < 0.04 * 300 * HOT_PER_STEP


@pytest.mark.parametrize("flags", [(), ("-O0",), ("-O1", "-no-pie")])
def test_counted_calls_are_exact_in_threads_handlers_and_children(weft, build, flags):
    recording = weft.run([build("budget/counted.c", "-pthread", *flags)], "--budget", "60%")
    row = recording.function("counted")
    assert row["untraced_calls"] > row["calls"] / 2
    assert row["calls"] == int(recording.result.stdout) and row["calls_exact"]


def test_counted_calls_survive_a_kill(weft, build):
    recording = weft.run([build(TIERS), "s400", "k"], "--budget", "2%")
    assert recording.result.status == 128 + signal.SIGKILL
    assert recording.function("warm")["untraced_calls"] > 0
    assert recording.calls("warm") == 400 * WARM_PER_STEP


@by_chance
def test_a_named_function_comes_first(weft, build):
    command = [build(TIERS), "p50000"]
    options = ("--budget", "15%", "--functions", "*")
    plain = weft.run(command, *options).function("favourite")
    assert plain["calls"] == 100_000 and plain["untraced_calls"] > 0
    recording = weft.run(command, *options, "--functions", "fav*")
    assert recording.calls("favourite") == 100_000
    # Where the monitor has to share the program's CPU, even that one may not fit all the time.
    untraced = recording.function("favourite").get("untraced_calls", 0)
    assert 2 * untraced < plain["untraced_calls"]
    assert any(row["name"].startswith("crowd") for row in recording.report["probes"])


@pytest.mark.parametrize("flags", [(), ("-no-pie",)])
@by_chance
def test_switching_probes_does_no_harm(weft, build, flags):
    program = build("budget/churn.c", PROGRAMS / "budget/shapes.S", "-pthread", *flags)
    plugin = build("budget/plugin.c", "-shared", "-fPIC")
    recording = weft.run_unharmed([program, plugin], "--budget", "10%")
    assert recording.result.status == 0
    parent = recording.report["processes"][0]["pid"]
    rows = {row["name"]: row for row in recording.report["probes"] if row["pid"] == parent}
    for name in ("many_pushes", "only_a_jump", "starts_with_a_call", "needs_a_tap"):
        assert rows[name]["windows"] > 0 and rows[name]["out_share"] == 0, name
    assert rows["across_a_line"]["windows"] > 0
    # It stays in for the sake of its return address, and so is counted exactly.
    assert recording.calls("reads_its_return") == (12 * 3 + 6) * 400_000 // 16


def test_the_program_outlives_the_monitor_in_the_middle_of_turns(weft, build, tmp_path):
    program, signal_file = build(TIERS), tmp_path / "go on"
    alone = execute([program, "s400", "s200"])
    command = weft.command(weft.new_path(), [program, "s400", f"w{signal_file}", "s200"])
    with Job(command) as job:
        job.wait_for_output("waiting")
        os.kill(job.pid, signal.SIGKILL)
        signal_file.touch()
        wait_until(lambda: job.stdout == "waiting\n" + alone.stdout, "the program to finish")


@by_chance
def test_where_code_cannot_be_written_from_outside_hot_probes_just_go(weft, build):
    path = weft.new_path()
    denier = build("command/without_perf.c", "-DNO_CODE_WRITES")
    command = [build(TIERS), "s1000"]
    assert execute([denier, *weft.command(path, command, "--budget", "2%")]) == execute(command)
    recording = weft.open(path)
    assert "/proc/PID/mem" in recording.notes
    hot = recording.function("hot")
    assert hot["calls_accuracy"] == "at_least" and hot["calls"] < 1000 * HOT_PER_STEP / 2
    assert recording.calls("warm") == 1000 * WARM_PER_STEP


@by_chance
def test_the_cost_adds_up(weft, build):
    report = weft.run([build(TIERS), "s1000"]).report
    cost = report["cost"]
    sources = {row["source"]: row for row in cost["sources"]}
    assert {"tracing", "counting", "start_up", "finish"} <= set(sources)
    assert sum(row["slowdown"] for row in cost["sources"]) == pytest.approx(cost["observed"], 0.02)
    in_threads = sum(row["time_s"] for row in cost["sources"] if row["source"] != "finish")
    for table in ("thread_costs", "cost_over_time"):
        assert sum(row["observed_s"] for row in report[table]) == pytest.approx(in_threads, 0.05)
    assert cost["trace_all"] > 0.5 > cost["predicted"] > 0


@by_chance
def test_profile_only_does_not_grow_under_a_budget(weft, build):
    short, long = (weft.run([build(TIERS), f"s{n}"], "--profile-only") for n in (500, 3000))
    hot = long.function("hot")
    assert abs(hot["calls"] - 3000 * HOT_PER_STEP) < 2 * hot["calls_error"]
    # A longer run fills more of the 128 intervals of cost, and samples a few more lines.
    assert long.report["run"]["size_bytes"] < short.report["run"]["size_bytes"] + 4000


def run_interrupted(weft, build, phases, *options):
    recording = weft.run([build("budget/interrupted.c", "-pthread"), *phases.split()], *options)
    assert recording.result.status == 0, recording.result.stderr
    return recording, recording.function("hot"), int(recording.result.stdout)


@pytest.mark.parametrize("phases", ["h30 - s2500", "h30 - s2500 + h5", "h30 z2500 h5"])
@by_chance
def test_no_calls_are_made_up_for_time_unmeasured_or_stopped(weft, build, phases):
    _, hot, truth = run_interrupted(weft, build, phases)
    assert hot["unseen_calls"] > 0 and truth / 3 < hot["calls"] < 2 * truth


@by_chance
def test_windows_see_threads_that_live_for_less_than_one(weft, build):
    _, hot, truth = run_interrupted(weft, build, "h5 t2500", "--budget", "3%")
    assert hot["unseen_calls"] > 0 and truth / 2 < hot["calls"] < 3 * truth


@by_chance
def test_a_child_forked_as_a_probe_leaves_is_not_taken_for_exact(weft, build):
    recording, hot, truth = run_interrupted(weft, build, "f", "--budget", "1%")
    child = recording.report["processes"][-1]["pid"]
    assert [row["state"] for row in recording.report["probes"] if row["pid"] == child] == ["turns"]
    assert hot["calls_accuracy"] == "at_least" or hot["calls"] > truth / 3


@by_chance
def test_a_child_that_has_ended_loses_no_probe(weft, build):
    recording, _, _ = run_interrupted(weft, build, "h10 c300")
    assert {row["state"] for row in recording.report["probes"]} >= {"turns"}
    assert "could not take turns" not in recording.notes
