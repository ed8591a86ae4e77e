"""weft report on real recordings: the text, selections, CSV and hostile names."""

import contextlib
import csv
import fcntl
import io
import json
import os
import pty
import shutil
import struct
import termios

import pytest

from harness import TRACE_ALL, Job, Weft, but_for_rounding, require_library, wait_until

HOSTILE = ["=cmd|' /C calc'!A0", 'a,"b"\nc', "\x1b[2J\u202e%s%n", "bad\udcff", "x" * 900, "日本語"]
HOSTILE_IN_CSV = {
    "'=cmd|' /C calc'!A0",
    'a,"b"\\x0ac',
    "\\x1b[2J\\xe2\\x80\\xae%s%n",
    "bad\\xff",
    "x" * 900,
    "日本語",
}
LEAF_CALLS = 100 + 20 + 3 + 4000


@pytest.fixture(scope="module")
def phases(build, weft_binary, tmp_path_factory):
    weft = Weft(weft_binary, tmp_path_factory.mktemp("report"))
    recording = weft.run([build("report/phases.c", "-O0", "-pthread"), *HOSTILE], *TRACE_ALL)
    assert recording.result.status == 0, recording.result.stderr
    return recording


def named(rows):
    return {row["name"]: row for row in rows}


def calls(report, name):
    return sum(row["calls"] for row in report["functions"] if row["name"] == name)


def table(recording, *options):
    text = recording.text("--csv", *options)
    assert text.endswith("\r\n")
    return list(csv.DictReader(io.StringIO(text, newline=""), strict=True))


def test_replayed_events_give_the_stored_totals(phases):
    stored, replayed = phases.report, phases.json("--from", "0")
    assert (stored["run"]["source"], replayed["run"]["source"]) == ("totals", "events")
    assert calls(stored, "leaf") == LEAF_CALLS
    for key in ("functions", "call_paths", "threads", "locks", "sync_objects", "regions", "values"):
        assert stored[key] and replayed[key] == but_for_rounding(stored[key]), key


def test_self_times_add_up_to_the_threads_time(phases):
    report = phases.report
    time = report["thread_time"]
    in_paths = sum(path.get("self_s", 0) for path in report["call_paths"])
    assert in_paths + time["outside_s"] + time["tool_s"] == pytest.approx(time["measured_s"])
    assert time["sleep_s"] >= 0.3


@pytest.mark.parametrize(
    "options, expected",
    [
        (["--thread", "0"], 120),
        (["--thread", "1-2"], 4003),
        (["--thread", "hold*,0"], 123),
        (["--thread", "contender", "--thread", "0"], 4120),
        (["--process", "phases"], LEAF_CALLS),
        (["--region", "early"], 100),
        (["--region", "late", "--region", "hol?"], 23),
        (["--region", "repeat", "--thread", "holder"], 3),
    ],
)
def test_selects_threads_and_regions(phases, options, expected):
    assert calls(phases.json(*options), "leaf") == expected


def test_a_cut_in_time_splits_every_figure(phases):
    # The first phase is over 100 ms before any other thread begins.
    cut_s = named(phases.report["threads"])["holder"]["begin_s"]
    for _ in range(100):
        before = phases.json("--to", f"{cut_s * 1e3}ms")
        if not calls(before, "late"):
            break
        cut_s -= 0.03
    after = phases.json("--from", f"{cut_s * 1e6}us")
    assert (calls(before, "leaf"), calls(after, "leaf")) == (100, LEAF_CALLS - 100)
    parts = [named(report["functions"])["main"] for report in (before, after)]
    assert [part["calls"] for part in parts] == [1, 0]
    whole_s = phases.function("main")["total_s"]
    assert sum(part["total_s"] for part in parts) == pytest.approx(whole_s)


def test_a_hold_that_began_earlier_counts_in_a_selection(phases):
    whole = named(phases.report["locks"])["table_lock"]
    sleep = named(phases.json("--region", "usleep")["locks"])["table_lock"]
    assert sleep["acquisitions"] == 0
    assert 0.2 <= sleep["hold_s"] <= whole["hold_s"]


@pytest.mark.parametrize(
    "options, cause",
    [
        (["--thread", "9"], "no thread matches '9'"),
        (["--process", "other"], "no process matches 'other'"),
        (["--region", "nowhere"], "no function or region matches 'nowhere'"),
        (["--region", "early", "--thread", "1"], "matches nothing"),
        (["--from", "1h"], "the run ended"),
        (["--from", "20ms", "--to", "10ms"], "empty"),
        (["--from", "-1"], "not a time"),
        (["--to", "5 parsecs"], "not a time"),
        (["--rows", "0"], "above 0"),
        (["--sort", "size"], "not self, total"),
        (["--show", "lock"], "no section 'lock'"),
        (["--csv", "lcoks"], "no table 'lcoks'"),
        (["--csv", "metrics"], "count_metrics"),
        (["--rank", "0"], "needs a parallel job"),
        (["--csv", "--json"], "one of"),
        (["--json", "--rows", "3"], "never cut"),
        (["."], "one recording"),
    ],
)
def test_bad_requests_say_why(weft, phases, options, cause):
    result = weft("report", phases.path, *options)
    assert (result.status, result.stdout) == (2, "")
    assert cause in result.stderr


def test_csv_has_the_figures_of_the_json(weft, phases):
    rows = table(phases)
    assert [row["name"] for row in rows] == [row["name"] for row in phases.functions]
    assert float(named(rows)["main"]["total_s"]) == phases.function("main")["total_s"]
    assert named(table(phases, "functions", "--thread", "0"))["leaf"]["calls"] == "120"
    assert weft("report", "--csv", phases.path).stdout == phases.text("--csv")
    for key, value in phases.report.items():
        assert len(table(phases, key)) == (len(value) if isinstance(value, list) else 1), key
    shares = [row for row in table(phases, "thread_functions") if row["name"] == "leaf"]
    assert {row["thread_name"]: int(row["calls"]) for row in shares}["contender"] == 4000


def test_hostile_names_stay_text(phases):
    assert set(named(table(phases, "regions"))) == HOSTILE_IN_CSV
    assert set(named(phases.report["regions"])) == set(HOSTILE) - {"bad\udcff"} | {"bad\\xff"}
    text = phases.text("--rows", "all")
    assert "\\x1b[2J" in text
    for line in text.split("\n"):
        assert line.isprintable() and len(line) <= 100, line


def test_figures_from_damaged_events_are_lower_bounds(weft, phases, tmp_path):
    damaged = shutil.copytree(phases.path, tmp_path / "damaged")
    for file in damaged.iterdir():
        os.truncate(file, file.stat().st_size * 3 // 4)
    recording = weft.open(damaged)
    assert recording.functions and not any(row["calls_exact"] for row in recording.functions)
    assert recording.report["run"]["complete"] is False
    assert recording.text("--show", "paths").startswith("Incomplete: ")
    assert "weft: " in weft("report", damaged, "--csv").stderr


def test_totals_outlive_their_events_but_selections_do_not(weft, phases, tmp_path):
    damaged = shutil.copytree(phases.path, tmp_path / "damaged")
    os.truncate(damaged / "0.events", (damaged / "0.events").stat().st_size * 3 // 4)
    recording = weft.open(damaged)
    assert recording.functions == phases.functions
    part = recording.json("--process", "phases")
    assert not part["selection"]["complete"]
    assert part["functions"] and not any(row["calls_exact"] for row in part["functions"])
    assert not any(row["waits_exact"] for row in part["locks"] + part["sync_objects"])


def test_sections_order_and_rows(phases):
    lines = phases.text("--show", "functions", "--sort", "calls", "--rows", "2").splitlines()
    assert lines[0].startswith("Flat profile (2 of ")
    assert "4,123" in lines[2] and "leaf" in lines[2] and "repeat" in lines[3]
    summary = phases.text("--show", "summary")
    assert "exit status 0, 3 threads" in summary and len(summary.splitlines()) <= 26
    whole = phases.text()
    assert whole.startswith(summary)
    for title in ("Flat profile", "Call paths", "Threads", "Annotated regions", "Locks"):
        assert f"\n\n{title}" in whole


def test_overloads_are_one_row_and_long_names_fit(build, weft):
    recording = weft.run([build("report/overloads.cpp", "-O0")], *TRACE_ALL)
    store = recording.function("store")
    assert (store["calls"], store["variants"]) == (21, 2)
    assert store["total_s"] == pytest.approx(store["self_s"], rel=0.05)  # and not twice that
    assert max(len(row["name"]) for row in recording.functions) > 200
    lines = recording.text("--rows", "all").splitlines()
    assert max(map(len, lines)) <= 100
    assert any("holder<" in line and ">::visit" in line for line in lines)


def test_without_debug_information_only_overloads_share_a_row(build, weft):
    other = build("report/namesakes.c", "-O0", "-g0", "-DOTHER", "-c", name="other.o")
    recording = weft.run([build("report/namesakes.c", "-O0", "-g0", other)], *TRACE_ALL)
    assert sorted(row["calls"] for row in recording.rows("helper")) == [3, 7]
    assert "helper (namesakes+0x" in recording.text()
    recording = weft.run([build("report/overloads.cpp", "-O0", "-g0")], *TRACE_ALL)
    assert recording.function("store")["calls"] == 21


def test_a_process_lasts_as_long_as_its_threads(weft):
    report = weft.run(["sh", "-c", "sleep 0.05; sleep 0.05; sleep 0.05; true"]).report
    ends = {process["pid"]: process["end_s"] for process in report["processes"]}
    assert len(report["threads"]) >= 3
    for thread in report["threads"]:
        assert thread["end_s"] <= ends[thread["pid"]]


@pytest.mark.parametrize("runtime", ["libgomp.so.1", "libomp.so.5"])
def test_a_worker_is_idle_in_a_recording_that_has_not_ended(build, weft, tmp_path, runtime):
    def worker_is_idle():
        threads = json.loads(weft("report", path, "--json").stdout or "{}").get("threads", [])
        return any(thread["idle_s"] > max(thread["sync_s"], 0.1) for thread in threads)

    path = weft.new_path()
    command = weft.command(path, [build("report/serial_tail.c", "-fopenmp")], *TRACE_ALL)
    with Job(command, cwd=tmp_path, env={"LD_PRELOAD": require_library(runtime)}) as job:
        wait_until(worker_is_idle, "an idle worker")
        (tmp_path / "go").touch()
        assert job.wait().status == 0
    report = weft.open(path).report
    assert [member["count"] for member in report["parallel_regions"][0]["members"]] == [2, 2]
    idle = [row for row in report["call_paths"] if row["name"] == "omp idle"]
    assert len(idle) == 1 and idle[0]["self_s"] == pytest.approx(idle[0]["total_s"], rel=0.05)
    assert not any(row.get("parent") == idle[0]["id"] and row["kind"] == "parallel"
                   for row in report["call_paths"])


def on_terminal(weft, recording, columns, env):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    command = [weft.binary, "report", recording.path, "--show", "summary"]
    output = b""
    with Job(command, env={"TERM": "xterm", **env}, stdout=theirs) as job:
        os.close(theirs)
        with contextlib.suppress(OSError):  # EIO is a terminal's end of file
            while data := os.read(ours, 4096):
                output += data
        assert job.wait().status == 0
    os.close(ours)
    return output.decode()


def test_colour_needs_a_terminal_that_wants_it(weft, phases):
    assert "\x1b[1m" in on_terminal(weft, phases, 120, {"NO_COLOR": None})
    plain = on_terminal(weft, phases, 80, {"NO_COLOR": "1"})
    assert "\x1b" not in plain and max(map(len, plain.splitlines())) <= 80


@pytest.mark.parametrize("options", [[], ["--json"], ["--csv"]])
def test_a_failed_write_is_an_error(weft, phases, options):
    with open("/dev/full", "wb") as full:
        result = weft("report", phases.path, *options, stdout=full)
    assert result.status == 2 and "No space left" in result.stderr
