"""weft compare: on Paraver traces whose every time is chosen, on real runs, and on EPOCH."""

import csv
import json
import os
import re
from pathlib import Path

import pytest
from harness import ROOT, TRACE_ALL
from otf2_archive import export, require_exporter
from pytest import approx


def trace(weft, name, *ranks):
    """Each rank runs its functions, given as {name: milliseconds}, and then waits at a barrier."""
    names = sorted({function for rank in ranks for function in rank})
    end = 1000 * max(sum(rank.values()) for rank in ranks)
    records = []
    for task, rank in enumerate(ranks, 1):
        who, now = f"{task}:1:{task}:1", 0
        for function, ms in rank.items():
            records += [(now, f"2:{who}:{now}:60000019:{names.index(function) + 1}"),
                        (now, f"1:{who}:{now}:{now + 1000 * ms}:1")]
            now += 1000 * ms
            records.append((now, f"2:{who}:{now}:60000019:0"))
        records += [(now, f"2:{who}:{now}:50000002:8:50100004:1"), (now, f"1:{who}:{now}:{end}:5"),
                    (end, f"2:{who}:{end}:50000002:0")]
    count = len(ranks)
    lines = [f"#Paraver (01/02/2024 at 10:00):{end}:1({count}):1:{count}"
             f"({','.join(['1:1'] * count)}),1",
             f"c:1:1:{count}:" + ":".join(str(task + 1) for task in range(count)),
             *(line for _, line in sorted(records, key=lambda record: record[0]))]
    (weft.folder / f"{name}.prv").write_text("\n".join(lines) + "\n")
    (weft.folder / f"{name}.pcf").write_text(
        "EVENT_TYPE\n0 60000019 User function\nVALUES\n"
        + "".join(f"{number} {function}\n" for number, function in enumerate(names, 1)),
        errors="surrogateescape")
    return f"{name}.prv"


def compare(weft, *arguments, status=0):
    result = weft("compare", "--json", *arguments)
    assert result.status == status, result.stderr
    return json.loads(result.stdout)


def text(weft, *arguments, status=0):
    """With single spaces, after a check of its width."""
    result = weft("compare", *arguments)
    assert result.status == status, result.stdout + result.stderr
    assert max(map(len, result.stdout.splitlines())) <= 100
    return " ".join(result.stdout.split())


def by(key, rows):
    return {row.get(key): row for row in rows}


@pytest.fixture
def pair(weft):
    """solve gets slower on one rank, which keeps the other waiting."""
    return (trace(weft, "old", {"tidy": 10, "io": 20, "solve": 70},
                  {"tidy": 10, "io": 20, "solve": 50}),
            trace(weft, "new", {"check": 5, "io": 20, "solve": 95},
                  {"check": 5, "io": 20, "solve": 55}))


def test_before_and_after(weft, pair):
    found = compare(weft, *pair)
    assert [(run["wall_s"], run["parallel"], run["waiting_s"]) for run in found["runs"]] == [
        approx((0.1, 0.9, 0.02)), approx((0.12, 100 / 120, 0.04))]
    assert (found["runs"][1]["change"], found["runs"][1]["verdict"]) == (approx(0.2), "more")
    assert [(row["name"], row.get("status"), row["verdict"], row["change_s"])
            for row in found["functions"] if row["kind"] == "function"] == [
        ("solve", None, "more", approx(0.03)), ("tidy", "vanished", "less", approx(-0.02)),
        ("check", "new", "more", approx(0.01)), ("io", None, "same", 0)]
    for table in "waits", "wait_kinds":
        assert by("kind", found[table])["barrier"]["change_s"] == approx(0.02)
    cause = found["wait_causes"][0]
    assert (cause["function"], cause["change"]) == ("solve", approx(1))
    assert found["scaling"] == [] and found["comparison"] == {"focus": 1, "passed": True}
    shown = text(weft, *pair)
    for line in ["run time 100 ms 120 ms change +20.0%", "parallel efficiency 90.00% 83.33%",
                 "120 ms 150 ms +30.0 ms +25.0% solve", "20.0 ms - -20.0 ms vanished tidy",
                 "20.0 ms 40.0 ms +20.0 ms +100.0% barrier", "that tool's cost"]:
        assert line in shown
    assert " io " not in shown and " io " in text(weft, *pair, "--rows", "all")


def test_a_selection_applies_to_every_run(weft, pair):
    for options, times in [(["--region", "solve"], [0.07, 0.095]),
                           (["--from", "50ms"], [0.05, 0.07])]:
        assert [run["wall_s"] for run in compare(weft, *pair, *options)["runs"]] == approx(times)


@pytest.mark.parametrize("options, failure", [
    ("--threshold 19.9", "the run time grew by 20.0%, from 100 ms to 120 ms, over the threshold "
                         "of 19.9%"),
    ("--threshold 20%", None),
    ("--threshold 5 --ignore-below 21ms", None),
    ("--threshold 5 --ignore-below 19ms", "the run time"),
    ("--threshold 50 --threshold sol*=24%", "solve grew by 25.0%, from 120 ms to 150 ms"),
    ("--threshold solve=25 --threshold io=0 --threshold tidy=0", None),
    ("--threshold check=1000", "check grew from nothing to 10.0 ms"),
    ("--wait-threshold 99", "waiting grew by 100.0%"),
    ("--wait-threshold Barrier=99", "barrier grew by 100.0%"),
    ("--wait-threshold barrier=100 --wait-threshold late-sender=0 --wait-threshold io=0", None),
])
def test_thresholds(weft, pair, options, failure):
    shown = text(weft, *pair, *options.split(), status=int(bool(failure)))
    assert failure in shown.partition("Failed: new.prv: ")[2] if failure else "Passed" in shown
    result = weft("compare", "--json", *pair, *options.split())
    assert json.loads(result.stdout)["comparison"]["passed"] == (not failure) == (not result.status)
    assert failure in result.stderr if failure else not result.stderr


def test_every_later_run_is_held_to_the_first(weft, pair):
    found = compare(weft, *pair, pair[0], "--threshold", "5", status=1)
    assert [(row["run"], row["result"]) for row in found["thresholds"]] == [
        (1, "exceeded"), (2, "passed")]
    compare(weft, *reversed(pair), "--threshold", "0")


@pytest.mark.parametrize("arguments, cause", [
    ("old.prv", "two recordings or more"),
    ("old.prv gone", "gone: No such file"),
    ("old.prv new.pcf", "new.pcf"),
    ("old.prv new.prv --threshold fast", "'fast' is not a percentage"),
    ("old.prv new.prv --threshold -5", "not a percentage"),
    ("old.prv new.prv --threshold =5", "not a percentage"),
    ("old.prv new.prv --threshold solve=5s", "not a percentage"),
    ("old.prv new.prv --threshold slove=5", "no function or region of any run matches 'slove'"),
    ("old.prv new.prv --wait-threshold barier=5", "no kind of wait"),
    ("old.prv new.prv --wait-threshold 5 --no-diagnosis", "finds no waits"),
    ("old.prv new.prv --region tidy", "new.prv"),
    ("old.prv new.prv --json --rows 3", "never cuts"),
])
def test_bad_usage_and_input(weft, pair, arguments, cause):
    result = weft("compare", *arguments.split())
    assert (result.status, result.stdout) == (2, "") and cause in result.stderr


def test_strong_scaling(weft):
    runs = [trace(weft, f"np{n}", *[{"setup": 10, "solve": 120 // n}] * n) for n in (1, 4, 2)]
    found = compare(weft, *runs)
    assert found["comparison"] == {"focus": 1, "scaling": "strong", "passed": True}
    assert [(row["speedup"], row["ideal_speedup"], row["global_efficiency"])
            for row in found["scaling"]] == [
        approx((1, 1, 1)), approx((130 / 40, 4, 130 / 160)), approx((130 / 70, 2, 130 / 140))]
    setup = found["functions"][0]
    assert (setup["name"], setup["scalability"], setup["lost_s"]) == (
        "setup", approx(0.25), approx(0.0075))
    shown = text(weft, *runs)
    assert "10.0 ms 40.0 ms 20.0 ms 7.50 ms 25.0% setup" in shown and "solve" not in shown
    assert "do not grow run 1 run 2 change function 40.0 ms 10.0 ms -30.0 ms -75.0% setup" in text(
        weft, runs[1], runs[0])
    assert "run 9" in text(weft, *runs * 3)


def test_weak_scaling(weft):
    runs = (trace(weft, "small", *[{"solve": 100, "pack": 10}] * 2),
            trace(weft, "large", *[{"solve": 100, "pack": 10}] * 3, {"solve": 100, "pack": 50}))
    found = compare(weft, *runs, "--weak", "--threshold", "solve=0")
    row = found["scaling"][1]
    assert (row["speedup"], row["computation_scalability"], row["global_efficiency"]) == approx(
        (2 * 110 / 150, 440 / 480, 110 / 150))
    functions = by("name", found["functions"])
    assert (functions["solve"]["verdict"], functions["pack"]["lost_s"]) == ("same", approx(0.01))
    assert (found["wait_causes"][0]["function"], found["waits"][0]["lost_s"]) == (
        "pack", approx(0.03))
    compare(weft, *runs, "--threshold", "solve=0", status=1)


def test_names_stay_text(weft):
    name = "operator=\x1b[2J\"%s\udcff" + "x" * 300
    runs = [trace(weft, f"a\x1b{ms}", {name: ms}, {name: 1}) for ms in (10, 20)]
    assert "\x1b" not in text(weft, *runs, "--threshold", "operator=*=5", status=1)
    result = weft("compare", "--json", *runs, "--threshold", "operator=*=5")
    assert "\x1b" not in result.stdout + result.stderr
    assert any('[2J"%s' in row["name"] for row in json.loads(result.stdout)["functions"])


def test_the_manual_names_every_field(weft, pair):
    def keys(value):
        if isinstance(value, dict):
            yield from value
        for item in value.values() if isinstance(value, dict) else value:
            if isinstance(item, (dict, list)):
                yield from keys(item)

    manual = set(re.findall(r"`(\w+)(?:\[\])?`", (ROOT / "docs/compare.md").read_text()))
    found = set(keys(compare(weft, *pair, "--weak", "--threshold", "99")))
    assert {key for key in found - manual
            if re.sub("^(total|net|waiting)_", "", key) not in manual} == set()


@pytest.fixture
def versions(build):
    return build("compare/versions.c"), build("compare/versions.c", "-DAFTER", name="rebuilt")


def test_functions_match_across_a_rebuild(weft, versions):
    runs = [weft.run([program, ms], *TRACE_ALL) for program, ms in zip(versions, (5, 150))]
    found = compare(weft, *(run.path for run in runs))
    functions = by("name", found["functions"])
    assert [functions[name].get("status") for name in ("solve", "check", "tidy")] == [
        None, "new", "vanished"]
    for run, row, cell in zip(runs, found["runs"], functions["solve"]["runs"]):
        assert (cell["calls"], cell["total_s"]) == (1, run.function("solve")["total_s"])
        assert row["wall_s"] == run.report["run"]["wall_s"] > float(run.result.stdout)
        assert row["net_s"] * (1 + run.report["cost"]["observed"]) == approx(row["wall_s"])
    assert "includes Weft's cost" in text(weft, *(run.path for run in runs))


@pytest.mark.parametrize("ending, problem", [("kill", "signal 9"), (3, "status 3")])
def test_a_run_that_ends_early_is_no_speed_up(weft, versions, ending, problem):
    whole = trace(weft, "whole", {"solve": 1000000, "later": 5})
    cut = weft.run([versions[0], 1, ending]).path
    found = compare(weft, whole, cut, "--weak")
    run = found["runs"][1]
    assert (run["complete"], run["accuracy"], run["verdict"]) == (False, "at_least", "incomplete")
    assert problem in run["problem"] and "speedup" not in found["scaling"][1]
    assert "status" not in by("name", found["functions"])["later"]
    shown = text(weft, whole, cut, "--threshold", "5", status=1)
    assert "Incomplete: after" in shown and "-100.0%" not in shown and "cannot be met" in shown
    compare(weft, cut, whole, "--threshold", "1000000000", status=1)


def test_a_run_without_events_has_no_waits(weft, versions, pair):
    totals = weft.run([versions[0], 1], "--profile-only").path
    barrier = by("kind", compare(weft, pair[0], totals)["waits"])["barrier"]
    assert not {"status", "verdict"} & set(barrier) and "seconds" not in barrier["runs"][1]
    result = weft("compare", pair[0], totals, "--wait-threshold", "5")
    assert result.status == 2 and "stored no events" in result.stderr


def test_a_recording_beside_an_otf2_archive(weft, weft_binary, versions):
    require_exporter(weft_binary)
    recording = weft.run([versions[0], 20], *TRACE_ALL)
    archive = weft.open(export(weft, recording)[0] / "traces.otf2")
    found = compare(weft, recording.path, archive.path)
    assert ["cost_s" in run for run in found["runs"]] == [True, False] and not found["scaling"]
    cells = by("name", found["functions"])["solve"]["runs"]
    assert [(cell["calls"], cell["self_s"]) for cell in cells] == [
        (1, run.function("solve")["self_s"]) for run in (recording, archive)]


def test_epoch_has_the_published_factors(weft):
    if "WEFT_TRACES" not in os.environ:
        pytest.skip("WEFT_TRACES does not name a folder of public traces")
    folder = Path(os.environ["WEFT_TRACES"]) / "epoch"
    with open(folder / "modelfactors.csv") as file:
        table = {name: cells for name, *cells in csv.reader(file, delimiter=";")}
    rows = compare(weft, *(folder / f"epoch_{n}proc.prv.gz" for n in (1, 2, 4)))["scaling"]
    for title, key, scale, tolerance in [
        ("Number of processes", "ranks", 1, 0),
        ("Parallel efficiency", "parallel", 100, 0.01),
        ("Load balance", "load_balance", 100, 0.01),
        ("Communication efficiency", "communication", 100, 0.01),
        ("Serialization efficiency", "serialization", 100, 0.5),
        ("Transfer efficiency", "transfer", 100, 0.5),
        ("Computation scalability", "computation_scalability", 100, 0.05),
        ("Global efficiency", "global_efficiency", 100, 0.05),
        ("IPC scalability", "ipc_scalability", 100, 0.05),
        ("Instruction scalability", "instruction_scalability", 100, 0.05),
        ("Frequency scalability", "frequency_scalability", 100, 0.05),
        ("Speedup", "speedup", 1, 0.001),
        ("Average IPC", "ipc", 1, 0.001),
        ("Average frequency (GHz)", "frequency_hz", 1e-9, 0.001),
    ]:
        published = [float(cell) for cell in table[title]]
        assert [scale * row[key] for row in rows] == approx(published, abs=tolerance), title
