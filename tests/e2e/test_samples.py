"""Functions that are too hot to trace get their time from timer samples."""

import pytest
from harness import PROGRAMS, TRACE_ALL, but_for_rounding, by_chance, execute

SOURCE = "command/shares.c"


def sampled(recording):
    if "perf_event_open" in recording.notes:
        pytest.skip("this machine denies perf_event_open")
    return {row["name"]: row for row in recording.report["sampled_functions"]}


@pytest.mark.parametrize("flags", [(), ("-O0",), ("-fno-omit-frame-pointer", "-no-pie")])
@by_chance
def test_shares_match_the_programs_own_clock(weft, build, flags):
    recording = weft.run([build(SOURCE, *flags), "wait"], "--budget", "15%")  # for more samples
    assert recording.result.status == 0, "a wait was interrupted"
    rows, heavy = sampled(recording), float(recording.result.stdout)
    assert not recording.function("heavy_leaf")["times_exact"]
    assert rows["heavy_leaf"]["limited"]
    for name, truth in (("heavy_middle", heavy), ("light_middle", 1 - heavy)):
        assert abs(rows[name]["total_share"] - truth) < 3 * rows[name]["total_share_error"] < 0.2
    assert rows["heavy_leaf"]["self_share"] > 5 * rows["heavy_middle"]["self_share"]
    assert rows["phase"]["total_share"] > 0.95
    # Only unwinding through the traced calls' thunks reaches the C library's frame under main.
    assert rows["__libc_start_main"]["total_share"] > 0.9
    assert sum(row["self_share"] for row in rows.values()) == pytest.approx(1)


@by_chance
def test_the_hot_line_comes_first(weft, build):
    recording = weft.run([build(SOURCE)])
    rows = sampled(recording)
    lines = (PROGRAMS / SOURCE).read_text().splitlines()
    hottest = recording.report["sampled_lines"][0]
    assert lines[hottest["line"] - 1].endswith("the hot line")
    assert hottest["self_samples"] == rows["heavy_leaf"]["self_samples"]
    assert "sampled function" in recording.text("--show", "samples")
    assert f"shares.c:{hottest['line']}" in recording.text("--show", "samples")

    replayed = recording.json("--from", "0s")
    assert replayed["sampled_functions"] == but_for_rounding(recording.report["sampled_functions"])
    inside = {row["name"] for row in recording.json("--region", "phase")["sampled_functions"]}
    assert "heavy_leaf" in inside


def test_a_run_without_a_budget_is_not_sampled(weft, build):
    recording = weft.run([build(SOURCE)], *TRACE_ALL)
    assert recording.function("heavy_leaf")["calls_exact"]
    assert "sampling" not in recording.report


def test_without_perf_events_the_run_goes_on_and_says_so(weft, build):
    path = weft.new_path()
    result = execute([build("command/without_perf.c"), *weft.command(path, [build(SOURCE)])])
    assert result.status == 0
    recording = weft.open(path)
    assert "perf_event_open: Operation not permitted" in recording.notes
    assert "sampling" not in recording.report
    assert recording.function("heavy_leaf")["total_accuracy"] == "at_least"
    assert recording.function("heavy_leaf")["untraced_calls"] > 0
    assert recording.function("phase")["calls"] == 300
