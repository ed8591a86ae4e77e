"""Calibration, its cache, and what weft doctor makes of the prices."""

import json
import shutil

import pytest
from harness import by_chance, execute

CALLS = "command/calls.c"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "weft"


def findings(weft, *arguments):
    result = weft("doctor", "--json", *arguments)
    assert result.status == 0, result.stderr
    return json.loads(result.stdout)


def stamp(cache):
    [file] = cache.glob("prices-*")
    return file.stat().st_ino, file.stat().st_mtime_ns


@by_chance
def test_the_price_of_a_traced_call_is_what_a_program_sees(weft, build, cache):
    program = build("doctor/timed_calls.c")
    added_ns = (float(weft.run([program], "--budget", "off").result.stdout)
                - float(execute([program]).stdout))
    prices = findings(weft)["prices"]
    assert prices["calibrated"]
    assert added_ns / 3 < prices["traced_ns"] < 3 * added_ns
    assert prices["bypassed_ns"] <= prices["counted_ns"] < prices["traced_ns"]
    assert max(prices["hooked_ns"]["mutex"], prices["hooked_ns"]["heap"]) < prices["event_ns"]


def test_prices_are_kept_until_the_user_asks_for_new_ones(weft, cache):
    # A trial that noise spoils is left to the next command, so the file takes a few to settle.
    seen = []
    for _ in range(30):
        prices = findings(weft)["prices"]
        seen += [(stamp(cache), prices["traced_ns"])] if prices["calibrated"] else []
        if len(seen) > 1 and seen[-1][0] == seen[-2][0]:
            break
    (before, kept_ns), (after, read_ns) = seen[-2:]
    assert after == before and read_ns == pytest.approx(kept_ns, abs=0.01)
    assert any(findings(weft, "--calibrate") and stamp(cache) != before for _ in range(10))


@pytest.mark.parametrize("spoil", [
    lambda file: file.write_bytes(file.read_bytes()[:-1]),
    lambda file: file.write_bytes(b"\xff" * 100000),
    lambda file: file.chmod(0o666),
], ids=["cut", "junk", "writable by others"])
@by_chance
def test_a_bad_cache_file_is_replaced(weft, cache, spoil):
    findings(weft)
    spoil(*cache.glob("prices-*"))
    before = stamp(cache)
    assert findings(weft)["prices"]["calibrated"]
    assert stamp(cache) != before


def test_another_build_has_prices_of_its_own(weft, cache, tmp_path):
    findings(weft)
    for part in ("bin", "lib"):
        shutil.copytree(weft.binary.parents[1] / part, tmp_path / part, copy_function=shutil.copy)
    weft.binary = tmp_path / "bin" / "weft"
    findings(weft)
    assert len(list(cache.glob("prices-*"))) == 2


def test_a_cache_that_cannot_be_written_does_not_matter(weft, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", "/dev/null/cache")
    assert findings(weft)["prices"]["calibrated"]


def test_a_small_limit_on_the_stack_does_not_matter(weft, cache):
    result = execute(["sh", "-c", 'ulimit -s 32; exec env -i "$0" doctor --json', weft.binary])
    assert json.loads(result.stdout)["prices"]["calibrated"]


def test_without_perf_events_only_samples_are_guessed(weft, build, cache):
    denied = json.loads(
        execute([build("command/without_perf.c"), weft.binary, "doctor", "--json"]).stdout)
    [perf] = [check for check in denied["checks"] if check["name"] == "perf"]
    assert denied["ready"] and perf["status"] == "limited" and "too hot" in perf["text"]
    assert denied["prices"]["calibrated"] and not denied["prices"]["samples_calibrated"]

    later = findings(weft)
    [perf] = [check for check in later["checks"] if check["name"] == "perf"]
    assert later["prices"]["samples_calibrated"] == (perf["status"] == "ok")


def test_a_traced_program_cannot_start_a_calibration(weft, build):
    recording = weft.run([build("doctor/open_trial.c")])
    assert recording.result.stdout == "refused\ndone\n"
    assert recording.function("afterwards")["calls"] == 1


@by_chance
def test_budgets_buy_calls_at_the_price(weft, build):
    program = findings(weft, build(CALLS))
    assert [row["budget"] for row in program["budgets"]] == [0.02, 0.05, 0.2]
    for row in program["budgets"]:
        for kind in ("traced", "counted"):
            spent = row[f"{kind}_per_s"] * program["prices"][f"{kind}_ns"] * 1e-9
            assert spent == pytest.approx(row["budget"], rel=1e-4)
    assert "tracing" not in program
    assert "'weft run'" in weft("doctor", build(CALLS)).stdout


def test_call_rates_come_from_the_newest_recording_of_that_build(weft, build):
    program = build(CALLS)
    older = weft.run([program, 100], "--budget", "off")
    newer = weft.run([program, 50000], "--budget", "off")
    other = weft.run([build(CALLS, "-O1"), 700], "--budget", "off")

    tracing = findings(weft, program)["tracing"]
    dearest, second = tracing["functions"][:2]
    assert tracing["recording"] == newer.path.name
    assert (dearest["name"], dearest["calls"], second["calls"]) == ("hot_leaf", 50000, 10)
    assert dearest["slowdown"] == pytest.approx(5000 * second["slowdown"], rel=1e-4)
    assert dearest["calls_per_s"] == pytest.approx(50000 / newer.report["run"]["wall_s"], rel=1e-3)
    assert 0 < dearest["slowdown"] < tracing["slowdown"]
    assert "hot_leaf" in weft("doctor", program).stdout

    named = findings(weft, "--recording", older.path, program)["tracing"]
    assert named["functions"][0]["calls"] == 100
    refused = weft("doctor", "--recording", other.path, program)
    assert refused.status == 2 and "another build" in refused.stderr
    assert weft("doctor", "--recording", "absent", program).status == 2
    assert "needs a program" in weft("doctor", "--recording", older.path).stderr
