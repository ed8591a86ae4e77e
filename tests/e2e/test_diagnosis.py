"""The diagnosis as a user meets it: its text, options and errors. test_waits has the patterns."""

import csv
import io
import json
import os
from pathlib import Path

import pytest

from harness import Weft, by_chance, execute

HOSTILE = "\x1b[2J</script>%s%n"


@pytest.fixture(scope="module")
def program(build):
    return build("diagnosis/uneven.c", "-O2", "-g", "-pthread")


@pytest.fixture(scope="module")
def uneven(program, weft_binary, tmp_path_factory):
    return Weft(weft_binary, tmp_path_factory.mktemp("uneven")).run([program, 10, 110, HOSTILE])


def test_the_report_opens_with_the_finding(uneven):
    text = " ".join(uneven.text().split())
    finding = uneven.report["findings"][0]
    waiter = finding["number"]  # threads are numbered as they appear
    assert text.index(f"1. Thread {waiter} waits") < text.index("self share")
    assert f"for thread {3 - waiter}, because step takes" in text and "uneven.c:1" in text
    assert "Try Hand the work out" in text
    assert (finding["kind"], finding["function"]) == ("imbalance", "step")
    assert finding["end_s"] > finding["begin_s"]


def test_the_first_screen_has_it_too(weft, program):
    result = weft("run", "-o", "rec", "--", program, 10, 110)
    assert "because step takes" in result.stderr and "Findings, waits" in result.stderr


@by_chance
def test_a_healthy_program_is_told_so(weft, program):
    recording = weft.run([program, 60, 60])
    assert not recording.report["findings"]
    assert "Healthy" in recording.text()


@by_chance
def test_predictions_are_what_the_changed_program_takes(weft, program):
    recording = weft.run([program, 20, 140])
    changes = ["--balance", "step", "--faster", "step=50%", "--faster", "nap=50", "--ideal-network"]
    balanced, faster, region, ideal = recording.json(*changes)["predictions"]
    assert balanced["gain_s"] == pytest.approx(4 * 0.060, rel=0.05)
    assert faster["gain_s"] == pytest.approx(4 * 0.070, rel=0.05)
    assert region["gain_s"] == pytest.approx(faster["gain_s"], rel=0.01)
    assert ideal["gain_s"] == 0 and ideal["predicted_s"] == ideal["baseline_s"]
    text = recording.text(*changes)
    assert "step takes 50% less time" in text and "Critical path" not in text


@pytest.mark.parametrize("options, message", [
    (["--faster", "step"], "as in solve=30%"),
    (["--faster", "=5%"], "as in solve=30%"),
    (["--faster", "step=-5%"], "as in solve=30%"),
    (["--faster", "step=2x"], "as in solve=30%"),
    (["--faster", "step=200%"], "twice as fast is 50%"),
    (["--balance", "nothing"], "no function or region matches 'nothing'"),
    (["--free-lock", "barrier"], "no lock matches 'barrier'"),
    (["--ideal-network"] * 7, "at most 6"),
    (["--ideal-network", "--no-diagnosis"], "--no-diagnosis"),
])
def test_a_bad_change_is_refused(weft, uneven, options, message):
    result = weft("report", uneven.path, *options)
    assert (result.status, result.stdout) == (2, "") and message in result.stderr


def test_it_can_be_left_out(uneven):
    without = uneven.json("--no-diagnosis")
    assert "diagnosis" not in without and "efficiency" not in without and not without["waits"]
    assert without["functions"] == uneven.report["functions"]


def test_every_table_of_waits_has_the_same_time(uneven):
    def seconds(table):
        rows = csv.DictReader(io.StringIO(uneven.text("--csv", table), newline=""))
        return sum(float(row["seconds"]) for row in rows)

    total = uneven.report["diagnosis"]["waiting_s"]
    assert total > 0.3
    for table in ("waits", "wait_paths", "wait_threads"):
        assert seconds(table) == pytest.approx(total)


def test_names_stay_text(uneven):
    change = HOSTILE.replace("[", "?") + "=1"
    text = uneven.text("--show", "findings,waits,critical", "--faster", change)
    assert "\x1b" not in text and "\\x1b?2J</script>%s%n takes 1% less" in text


def test_without_events_it_says_why(weft, program):
    recording = weft.run([program, 1, 1], "--profile-only")
    assert "--profile-only" in recording.report["diagnosis"]["verdict"]
    result = weft("report", recording.path, "--balance", "step")
    assert result.status == 2 and "stored no events" in result.stderr


def test_a_full_temporary_folder_costs_only_the_diagnosis(weft, weft_binary):
    path = weft.new_path()
    assert execute([weft_binary.parents[1] / "tests/make_halo", path, 4, 70000]).status == 0
    result = weft("report", path, env={"TMPDIR": "missing"})
    assert result.status == 0 and "MPI_Waitall" in result.stdout
    assert "cannot keep working data in missing" in " ".join(result.stdout.split())


@pytest.mark.parametrize("name, kind", [
    ("epoch/epoch_4proc.prv.gz", None), ("imagemagick/omp4.prv.gz", "serial")
])
def test_public_traces(weft, name, kind):
    if "WEFT_TRACES" not in os.environ:
        pytest.skip("WEFT_TRACES does not name a folder of public traces")
    whole = json.loads(weft("report", Path(os.environ["WEFT_TRACES"]) / name, "--json").stdout)
    assert [row["kind"] for row in whole["findings"]] == [kind] * bool(kind)
    path_s = sum(row["seconds"] for row in whole["critical_path"])
    assert path_s == pytest.approx(whole["run"]["wall_s"], rel=0.001)
