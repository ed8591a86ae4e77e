"""--memory on loads and stores: names, verdicts on sharing, --watch, and pages."""

import json
import os
import re

import pytest

from harness import MPI_ENV, PROGRAMS, Job, by_chance, execute, wait_until
from pgas import launch, line_of

SUITE = json.loads((PROGRAMS / "sharing" / "suite.json").read_text())
LENGTH_MS = "150"
CPUS = sorted(os.sched_getaffinity(0))

pytestmark = pytest.mark.usefixtures("perf_events")


def compiled(build, source, *flags, **options):
    return build(f"sharing/{source}", "-pthread", *flags, **options)


def row_of(recording, pattern):
    rows = recording.report["memory"]
    found = [row for row in rows if re.search(pattern, row["name"])]
    assert found, [row["name"] for row in rows]
    return found[0]


def alarms(recording):
    return [row for row in recording.report["findings"] if row["kind"].endswith("_sharing")]


def both(row, field):
    return sorted({row["pairs"][0][f"{side}_{field}"] for side in ("one", "other")})


def require_watchpoints(recording):
    if "hardware watchpoints are not to be had" in recording.notes:
        pytest.skip("this machine has no watchpoints")


def record_case(weft, build, case, *options):
    compiler = "mpicc.openmpi" if "ranks" in case else None
    command = [compiled(build, case["source"], *case.get("flags", []), compiler=compiler),
               case.get("length", LENGTH_MS), *case.get("arguments", [])]
    recording = weft.run(launch(case["ranks"], *command) if compiler else command, "--memory",
                         *options, env=MPI_ENV)
    assert (recording.result.status, recording.result.stdout) == (0, "done\n")
    return recording


def skip_if_crowded(recording, row):
    """Threads that seldom ran at once may leave too little evidence, but never the wrong one."""
    if "crowded" in recording.result.stderr and row["sharing"] == "none":
        pytest.skip("the machine is too crowded for the threads to meet")


@pytest.mark.parametrize("case", [case for case in SUITE if case["sharing"] in ("true", "false")],
                         ids=lambda case: case["name"])
@by_chance
def test_contention_is_found_with_its_fields_and_lines(weft, build, case):
    recording = record_case(weft, build, case)
    row = row_of(recording, case["object"])
    skip_if_crowded(recording, row)
    assert row["sharing"] == case["sharing"] and not row["exact"]
    if "fields" in case:
        assert both(row, "field") == case["fields"]
    if "lines" in case:
        source = f"sharing/{case['source']}"
        assert both(row, "line") == sorted(line_of(source, f"// {mark}") for mark in case["lines"])
    assert {alarm["kind"] for alarm in alarms(recording)} <= {f"{case['sharing']}_sharing"}
    for alarm in alarms(recording):
        assert "at most" in alarm["text"]
        if case["name"] in ("struct", "array"):
            assert ("may save nothing" in alarm["text"]) == (case["name"] == "struct")
    if "crowded" not in recording.result.stderr and "ranks" not in case:
        assert row["evidence"] != "weak" and row["gain_s"] > 0


@pytest.mark.parametrize("case", [case for case in SUITE if case["sharing"] in ("none", "read")],
                         ids=lambda case: case["name"])
@by_chance
def test_harmless_sharing_raises_no_alarm(weft, build, case):
    """Without a budget there are many more samples and turns to go wrong."""
    recording = record_case(weft, build, case, "--budget", "off")
    if alarms(recording):
        pytest.fail(str(alarms(recording)))  # which gets no second try
    row = row_of(recording, case["object"])
    assert row["sharing"] == case["sharing"]
    assert row.get("migratory", False) == case["name"].startswith("migratory")


@by_chance
def test_threads_on_one_cpu_have_a_weak_verdict_and_lose_nothing(weft, build):
    program = compiled(build, "false_array.c")
    recording = weft.run(["taskset", "-c", CPUS[0], program, "60"], "--memory", "--budget", "off")
    row = row_of(recording, "^counts$")
    assert (row["sharing"], row["evidence"]) == ("false", "weak")
    assert not row.get("gain_s") and not alarms(recording)


@by_chance
def test_without_watchpoints_samples_give_the_verdict(weft, build):
    recording = weft.run([compiled(build, "hoarder.c"), LENGTH_MS], "--memory", "--budget", "off")
    require_watchpoints(recording)
    assert "the program holds them" in recording.notes
    row = row_of(recording, "^counts$")
    skip_if_crowded(recording, row)
    assert row["sharing"] == "false" and row["evidence"] != "strong"


def test_without_perf_events_a_note_says_so(weft, build):
    path = weft.new_path()
    command = weft.command(path, [compiled(build, "false_array.c"), "40"], "--watch", "counts")
    assert execute([build("command/without_perf.c"), *command]).stdout == "done\n"
    recording = weft.open(path)
    assert "hardware watchpoints are not to be had" in recording.notes
    assert not recording.report["memory_watches"][0]["exact"]


@by_chance
def test_each_kind_of_memory_has_its_name_and_the_program_notices_nothing(weft, build):
    recording = weft.run([compiled(build, "places.c"), "mapped.dat"], "--memory", "--budget", "off")
    assert (recording.result.status, recording.result.stdout) == (0, "done\n")
    for kind, pattern in (("global", "^shared_count$"), ("global", "^own_count$"),
                          ("stack", "thread 1"), ("heap", "grow_block"), ("file", "mapped.dat$"),
                          ("mapping", "anonymous memory")):
        row = row_of(recording, pattern)
        assert (row["kind"], row["sharing"]) == (kind, "none") and row["atomics"] > 0
    [place] = {row["begin"] // 64 for row in row_of(recording, "grow_block")["histogram"]}
    assert place in (8000 // 64 - 1, 8000 // 64)
    assert "heap" not in recording.report


@by_chance
def test_symmetric_allocations_are_named_with_their_owner(weft, build):
    program = compiled(build, "symmetric.c", compiler="oshcc")
    recording = weft.run(["oshrun", "--mca", "memory", "^patcher", "-n", 2, program], "--memory",
                         "--budget", "off", env=MPI_ENV)
    assert recording.result.status == 0, recording.result.stderr
    names = ["own"] if "no pointer" in recording.result.stdout else ["own", "next"]
    for shift, name in enumerate(names):
        row = row_of(recording, f"symmetric.c:{line_of('sharing/symmetric.c', f'// {name}')}\\)")
        assert row["kind"] == "window"
        assert ({(step["rank"], step["owner_rank"]) for step in row["histogram"]}
                == {(rank, (rank + shift) % 2) for rank in range(2)})


@pytest.mark.parametrize("watches", [
    {"grid.id": 1, "grid.cells[2],op=read": 1, "grid.cells[2],op=write": 2},
    {"grid.cells[2],in=inner": 1, "wide": 1},
    {"grid.cells,op=write": 3, "grid@0+8": 1},
], ids=["operations", "function", "ranges"])
def test_watchpoints_count_every_access_of_every_thread(weft, build, watches):
    options = [word for watch in watches for word in ("--watch", watch)]
    recording = weft.run([compiled(build, "watched.c"), 200], "--budget", "off", *options)
    assert (recording.result.status, recording.result.stdout) == (0, "done\n")
    require_watchpoints(recording)
    found = {row["watch"]: (row["accesses"], row["exact"])
             for row in recording.report["memory_watches"]}
    assert found == {watch: (3 * 200 * each, True) for watch, each in watches.items()}


def test_a_trigger_that_is_never_seen_makes_no_exact_count(weft, build):
    recording = weft.run([compiled(build, "watched.c"), 5], "--watch", "grid.id,in=iner",
                         "--watch", "grid.id,stop=iner", "--budget", "off")
    require_watchpoints(recording)
    assert [(row["exact"], "never seen" in row["doubt"])
            for row in recording.report["memory_watches"]] == [(False, True)] * 2


def test_a_watch_says_why_it_is_not_exact(weft, build):
    recording = weft.run([compiled(build, "watched.c"), 60_000], "--watch", "grid.id",
                         "--watch", "large", "--watch", "grid.ib")
    require_watchpoints(recording)
    busy, large, wrong = recording.report["memory_watches"]
    assert not busy["exact"] and "too often" in busy["doubt"] and busy["watched"] < 180_000
    assert not large["exact"] and "larger" in large["doubt"] and "watched" not in large
    assert not wrong["found"] and "there is no field 'ib'" in recording.notes


@pytest.mark.skipif(len(CPUS) < 2, reason="it takes two CPUs")
@by_chance
def test_pages_have_their_node_and_first_toucher(weft, build):
    recording = weft.run([compiled(build, "first_touch.c"), "x1500"], "--memory", "--budget", "off",
                         env={"WEFT_TOPOLOGY": f"{CPUS[0]};{CPUS[1]}"})
    row = row_of(recording, "^cells$")
    assert row["local_share"] < 0.1 and row["placement"]
    for move in row["placement"]:
        assert (move["node"], move["to_node"]) == (0, 1)
        assert (move["first_thread"], move["user_thread"]) == (0, 1)


def test_a_busy_daemon_is_sampled_to_its_end(weft, build):
    """The copy of the monitor that goes on in the background has none of the perf rings."""
    path = weft.new_path()
    with Job(weft.command(path, [compiled(build, "daemon.c"), "stop"], "--memory"),
             cwd=weft.folder) as job:
        assert job.wait().status == 0
        (weft.folder / "stop").touch()
        wait_until(lambda: weft.open(path).report["run"]["complete"], "the recording's end")
    assert row_of(weft.open(path), "^count$")["samples"] > 0


@by_chance
def test_attach_finds_it_too(weft, build):
    with Job([compiled(build, "false_array.c"), "x100000000"]) as job:
        wait_until(lambda: len(os.listdir(f"/proc/{job.pid}/task")) == 2, "the second thread")
        path = weft.new_path()
        result = weft("attach", job.pid, "-o", path, "--for", "1s", "--memory", "--budget", "off")
        assert result.status == 0, result.stderr
        row = row_of(weft.open(path), "^counts$")
        assert row["sharing"] == "false" and both(row, "field") == ["counts[0]", "counts[1]"]
        assert job.process.poll() is None
