"""Paraver traces as input: one written by hand, damaged copies of it, and Extrae's own."""

import csv
import gzip
import os
from pathlib import Path

import pytest
from harness import ROOT
from paraver_trace import RUNNING, Trace

# Rank 0 works in two threads and then sends to rank 1. Form feeds part the .prv, .pcf and .row.
PRV, PCF, ROW = (ROOT / "tests/fuzz/seeds/paraver/hybrid").read_text().split("\f")
LINES = PRV.splitlines()
SEND = next(number for number, line in enumerate(LINES, 1) if line.startswith("3:"))


def save(folder, name="run.prv", prv=PRV, pcf=PCF, row=ROW):
    data = prv.encode() if isinstance(prv, str) else prv
    (folder / name).write_bytes(data)
    for suffix, text in (".pcf", pcf), (".row", row):
        if text is not None:
            (folder / f"run{suffix}").write_bytes(text.encode())
    return folder / name


def assert_figures(report):
    assert (report["run"]["wall_s"], report["run"]["tool"]) == (pytest.approx(0.01), "Extrae")
    running = {(row["rank"], row["number"]): row["running_s"] for row in report["threads"]}
    assert running == pytest.approx({(0, 0): 0.0078, (0, 1): 0.002, (1, 0): 0.002})
    messages = report["messages"]
    assert (messages["count"], messages["bytes"], messages["unmatched"]) == (1, 4096, 0)
    assert [(row["call"], row["calls"]) for row in report["collectives"]] == [("MPI_Allreduce", 2)]
    assert [(row["count"], len(row["members"])) for row in report["parallel_regions"]] == [(1, 2)]
    assert [row["acquisitions"] for row in report["locks"]] == [1]


def test_a_trace_with_its_labels(weft):
    trace = weft.open(save(weft.folder))
    assert_figures(trace.report)
    assert trace.function("MPI_Recv")["total_s"] == pytest.approx(0.0065)
    assert (trace.calls("solve"), trace.calls("relax")) == (1, 2)
    (region,) = trace.report["parallel_regions"]
    assert (region["file"], region["line"]) == ("grid.c", 40)
    assert [row["host"] for row in trace.report["ranks"]] == ["left", "right"]
    assert "3 of the trace's records: event 777 Phase (2), record kind 4 (1)" in trace.notes


@pytest.mark.parametrize("text", [None, ""], ids=["missing", "empty"])
def test_a_trace_without_labels(weft, text):
    trace = weft.open(save(weft.folder, pcf=text, row=text))
    assert_figures(trace.report)
    assert (trace.calls("MPI_Recv"), trace.calls("user function 1")) == (1, 1)
    assert ".pcf file is missing" in trace.notes and "event 777 (2)" in trace.notes


def untidy(text):
    return "\ufeff# a remark\r\n\r\n" + text.replace("\n", " \r\n\r\n").rstrip()


@pytest.mark.parametrize("name, files", [
    ("run.prv", {"prv": untidy(PRV), "pcf": untidy(PCF), "row": untidy(ROW)}),
    ("run.prv.gz", {"prv": gzip.compress(PRV.encode())}),
    ("run.PRV", {}),
    ("run", {"prv": gzip.compress(f"\ufeff{PRV}".encode())}),
], ids=["untidy", "compressed", "capitals", "nameless"])
def test_other_ways_to_save_it_change_nothing(weft, name, files):
    clean = weft.open(save(weft.folder)).report
    assert weft.open(save(weft.folder, name, **files)).report == clean


def with_line(number, text):
    return "\n".join([*LINES[:number - 1], text, *LINES[number:], ""])


@pytest.mark.parametrize("prv, line, cause", [
    ("", 1, "no Paraver header"),
    (with_line(1, "#Paraver (01/02/2024 at 10:00):soon"), 1, "has no length"),
    (with_line(1, LINES[0].replace(",1:2)", ")")), 1, "no THREADS:NODE for task 1 of 2"),
    (with_line(1, LINES[0].replace("(2:1", "(2000000:1")), 1, "more than 1048576 threads"),
    (with_line(SEND, "1:1:1:3:1:7000:7500:1"), SEND, "there is no task 3"),
    (with_line(SEND, "1:1:1:1:1:7000:7.5e3:1"), SEND, 'the end time is "7.5e3"'),
    (with_line(SEND, "1:1:1:1:1:7500:7000:1"), SEND, "ends before it begins"),
    (with_line(SEND, "1:1:1:1:1:7000:7500:1:1"), SEND, "too many fields"),
    (with_line(SEND, "2:1:1:1:1:7000:777"), SEND, "ends before its event value"),
    (with_line(SEND, "2:1:1:1:1:5:777:1"), SEND, "must be sorted"),
    (with_line(SEND, "Segmentation fault"), SEND, "this is no record"),
    ("\n".join([*LINES[:SEND], ""]), SEND, "truncated: its records reach 0.007 s of the header's"),
    ("\n".join(LINES[:SEND])[:-7], SEND, "the file ends inside this line"),
    (PRV.replace("\n", "\r"), 1, "lines must end in LF or CRLF"),
    (PRV.encode("utf-16"), 1, "not UTF-8"),
    (gzip.compress(PRV.encode())[:-8], len(LINES) + 1, "the compressed file is truncated"),
], ids=lambda value: value if isinstance(value, str) and 0 < len(value) < 60 else "")
def test_damage_gets_its_line_and_cause(weft, tmp_path_factory, prv, line, cause):
    scratch = tmp_path_factory.mktemp("scratch")
    result = weft("report", save(weft.folder, prv=prv), env={"TMPDIR": scratch})
    assert (result.status, result.stdout, os.listdir(scratch)) == (2, "", [])
    assert f"run.prv: line {line}: " in result.stderr and cause in result.stderr


def test_damaged_labels_are_named(weft):
    result = weft("report", save(weft.folder, pcf="STATES\n1 Running\n\nEVENT_TYPE\n0 seven\n"))
    assert result.status == 2 and "run.pcf: line 5: an event type needs" in result.stderr


@pytest.fixture
def public():
    if "WEFT_TRACES" not in os.environ:
        pytest.skip("WEFT_TRACES does not name a folder of public traces")
    return Path(os.environ["WEFT_TRACES"])


@pytest.mark.parametrize("column, ranks", enumerate([1, 2, 4]))
def test_epoch_has_the_published_times(weft, public, column, ranks):
    with open(public / "epoch/modelfactors.csv") as file:
        table = {name: cells for name, *cells in csv.reader(file, delimiter=";")}
    path = public / f"epoch/epoch_{ranks}proc.prv.gz"
    report, lines = weft.open(path).report, Trace(path)
    running = [row["running_s"] for row in report["threads"]]
    for name, seconds in [("Runtime (us)", report["run"]["wall_s"]),
                          ("Useful duration (total)", sum(running)),
                          ("Useful duration (maximum)", max(running))]:
        assert seconds * 1e6 == pytest.approx(float(table[f"#{name}"][column]), abs=0.02), name
    messages = report["messages"]
    assert (messages["count"], messages["bytes"], messages["unmatched"]) == (
        len(lines.messages), sum(each.size for each in lines.messages), 0)


def test_absurd_counters_are_left_out(weft, public):
    path = public / "imagemagick/omp4.prv.gz"
    trace = weft.open(path)
    assert "PAPI_L3_TCM (521)" in trace.notes
    assert {"instructions", "cycles"} < {row["name"] for row in trace.report["counters"]}
    assert [row["running_s"] for row in trace.report["threads"]] == pytest.approx(
        [seconds for _, seconds in sorted(Trace(path).seconds(RUNNING).items())], abs=1e-8)
