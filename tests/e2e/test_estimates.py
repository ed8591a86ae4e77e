"""The report's estimates, compensation and cost, against a program's own counts and clock."""

import csv
import io
import json

import pytest
from harness import by_chance, execute

SOURCE = "command/planted.c"


def record(weft, build, *arguments, options=()):
    recording = weft.run([build(SOURCE), *arguments], *options)
    assert recording.result.status == 0, recording.result.stderr
    return recording, json.loads(recording.result.stdout)


def require_samples(recording):
    if "perf_event_open" in recording.notes:
        pytest.skip("this machine denies perf_event_open")


def assert_sums_hold(report):
    time = report["thread_time"]
    inside = time["measured_s"] - time["outside_s"] - time["tool_s"]
    for rows in (report["functions"], report["call_paths"], report["threads"][0]["functions"]):
        assert sum(row.get("self_s", 0) for row in rows) == pytest.approx(inside, rel=1e-3)


@pytest.mark.parametrize("budget", ["2%", "5%", "20%"])
@by_chance
def test_hot_functions_keep_their_calls_and_time(weft, build, budget):
    recording, truth = record(weft, build, options=("--budget", budget))
    require_samples(recording)
    whole_s = sum(seconds for _, seconds in truth.values())
    # Samples are of CPU time, so what a loaded machine adds to an untraced call stays with main.
    descheduled_s = max(float(recording.result.stderr), 0)
    for name, (calls, seconds) in truth.items():
        row = recording.function(name)
        if row["calls_exact"]:
            assert row["calls"] == calls
        elif any(probe["out_share"] for probe in recording.report["probes"]):
            assert row["calls_accuracy"] == "at_least" and row["calls"] < calls
        else:
            assert row["calls_accuracy"] == "estimate" and 0 < row["coverage"] < 1
            assert abs(row["calls"] - calls) <= max(2 * row["calls_error"], 0.2 * calls)
        # The program's clock has Weft's cost in it, and the loop around the calls.
        slack_s = 2 * row.get("self_error_s", 0) + 0.15 * whole_s + descheduled_s
        assert abs(row["self_s"] - seconds) <= slack_s + recording.report["cost"]["added_s"]
    assert recording.function("tiny")["self_accuracy"] != "exact"
    assert recording.function("rare")["calls_exact"] and recording.function("rare")["total_exact"]
    assert recording.function("main")["self_s"] < 0.25 * whole_s + descheduled_s
    assert ("tiny", 1) in {(row["name"], row["depth"]) for row in recording.report["call_paths"]}
    assert_sums_hold(recording.report)


@by_chance
def test_time_blocked_in_an_unhooked_call_stays_with_the_caller(weft, build):
    recording, truth = record(weft, build, "block")
    require_samples(recording)
    assert recording.function("main")["self_s"] > 0.85
    assert recording.function("tiny")["self_s"] < 1.3 * truth["tiny"][1]


@by_chance
def test_without_samples_the_times_are_bounds(weft, build):
    path = weft.new_path()
    result = execute([build("command/without_perf.c"), *weft.command(path, [build(SOURCE)])])
    recording, truth = weft.open(path), json.loads(result.stdout)
    tiny, main = recording.function("tiny"), recording.function("main")
    assert tiny["self_accuracy"] == "at_least" and tiny["self_s"] < truth["tiny"][1]
    assert main["self_accuracy"] == "at_most"
    assert "there are no samples" in recording.text("--show", "summary").replace("\n     ", "")
    assert_sums_hold(recording.report)


@by_chance
def test_traced_calls_have_their_price_taken_out(weft, build):
    options = ("--budget", "off", "--profile-only")
    recording, truth = record(weft, build, options=options)
    cost, tiny = recording.report["cost"], recording.function("tiny")
    calls, seconds = truth["tiny"]
    assert tiny["calls"] == calls
    assert tiny["self_removed_s"] == pytest.approx(calls * cost["price_inside_s"], rel=0.01)
    assert tiny["self_s"] + tiny["self_removed_s"] < seconds
    assert tiny["self_accuracy"] == "estimate"
    assert tiny["self_error_s"] == pytest.approx(tiny["self_removed_s"] / 4)
    assert tiny["trace_cost"] > 10 * recording.function("small")["trace_cost"] > 0
    assert recording.function("rare")["times_exact"]
    assert_sums_hold(recording.report)


@by_chance
def test_the_cost_tables_agree(weft, build):
    recording, _ = record(weft, build)
    report, cost = recording.report, recording.report["cost"]
    assert cost["predicted"] > 0
    assert cost["trace_all"] == pytest.approx(sum(row["trace_cost"] for row in recording.functions))
    assert sum(row["slowdown"] for row in cost["sources"]) == pytest.approx(cost["observed"])
    by_thread = sum(row["observed_s"] for row in report["thread_costs"])
    over_time = sum(row["observed_s"] for row in report["cost_over_time"])
    assert over_time == pytest.approx(by_thread, rel=1e-3) and by_thread > 0
    assert report["probes"][0]["name"] == "tiny"
    assert report["larger_budgets"][-1]["budget"] == cost["budget_to_trace"]
    for table in ("cost_sources", "thread_costs", "cost_over_time", "probes", "larger_budgets"):
        rows = list(csv.DictReader(io.StringIO(recording.text("--csv", table))))
        assert len(rows) == len(report.get(table, cost["sources"])) and all(rows[0])
    text = recording.text("--show", "cost")
    assert "Cost over time" in text and "tiny" in text
    assert "predicted" in recording.text("--show", "summary")


@by_chance
def test_a_selection_has_sampled_times_and_bounds_for_counts(weft, build):
    recording, truth = record(weft, build)
    require_samples(recording)
    wall_s = recording.report["run"]["wall_s"]
    part = recording.json("--from", f"{wall_s / 4}s", "--to", f"{wall_s * 3 / 4}s")
    tiny = next(row for row in part["functions"] if row["name"] == "tiny")
    assert tiny["calls_accuracy"] == "at_least" and tiny["calls"] < truth["tiny"][0]
    assert 0.2 < tiny["self_s"] / recording.function("tiny")["self_s"] < 0.8
    assert_sums_hold(part)
    assert recording.json("--thread", "0")["functions"] == recording.functions
