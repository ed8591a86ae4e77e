"""weft run --heap, against programs whose allocations are known."""

import re

import pytest
from harness import (AMPLE, MPI_ENV, PROGRAMS, TRACE_ALL, by_chance, execute, require,
                     require_library)
from paraver_trace import Export
from perfetto_trace import Trace

EXACT = ("--heap", "--budget", "off")
FIGURES = ("allocations", "bytes", "peak_bytes", "never_freed_blocks", "never_freed_bytes")
TABLES = ("heap_processes", "heap_tasks", "heap_threads", "heap_lines", "heap_paths")
PYTHON = ["/usr/bin/python3", "-S", "-c",
          "kept = [str(n) * 300 for n in range(9000)]\n"
          "print(sum(len(bytes(600 + n % 900)) + sum(range(40)) for n in range(150000)))"]


@pytest.fixture
def known(build):
    return build("heap/known.c", "-pthread", "-fno-optimize-sibling-calls")


def exact(row):
    assert {row[f"{name}_accuracy"] for name in FIGURES} == {"exact"}, row
    return tuple(row[name] for name in FIGURES)


def figures_of(report):
    return [[row[name] for name in FIGURES] for table in TABLES for row in report[table]]


def functions_of(row):
    return " < ".join(call.split(" (")[0] for call in row["path"].split(" < "))


def paths(report):
    """The exact figures, by a path's functions and its allocator. Lines of one function add up."""
    found = {}
    for row in report["heap_paths"]:
        key = functions_of(row), row["allocator"]
        found[key] = tuple(map(sum, zip(found.get(key, (0,) * len(FIGURES)), exact(row))))
    return found


def path_of(report, function):
    return max((row for row in report["heap_paths"] if row.get("function") == function),
               key=lambda row: row["allocations"])


def holds(row, name, truth):
    """A quarter more than the 95% interval, so that several can be asked at once."""
    assert row[f"{name}_accuracy"] in ("estimate", "exact"), (name, row)
    return abs(row[name] - truth) <= 1.25 * row.get(f"{name}_error", 0)


@pytest.mark.parametrize("allocator", ["glibc", "glibc under a budget", "jemalloc", "own"])
def test_every_form_of_allocation_is_exact(weft, build, known, allocator):
    env = {"LD_PRELOAD": require_library("libjemalloc.so.2")} if allocator == "jemalloc" else {}
    if allocator == "own":
        known = build("heap/known.c", PROGRAMS / "heap/allocator.c", "-pthread", "-fno-builtin",
                      "-fno-optimize-sibling-calls")
    options = ("--heap", *AMPLE) if "budget" in allocator else EXACT
    recording = weft.run_unharmed([known, "forms"], *options, env=env)
    assert recording.result.status == 0
    found = paths(recording.report)
    assert found["fill < forms < main", "malloc"] == (100, 100_000, 100_000, 0, 0)
    assert found["zeroed < forms < main", "calloc"] == (1, 3000, 3000, 0, 0)
    assert found["aligned < forms < main", "aligned_alloc"][:2] == (2, 700)
    assert found["aligned < forms < main", "valloc"] == (1, 5000, 5000, 0, 0)
    assert found["aligned < forms < main", "posix_memalign"] == (1, 300, 300, 0, 0)
    assert found["copied < forms < main", "strdup"] == (1, 10, 10, 0, 0)
    peak = 1_100_000 if allocator == "own" else 1_000_000  # which calls malloc before free
    assert found["grown < forms < main", "realloc"] == (4, 1_111_000, peak, 1, 1_000_000)
    assert found["leak < forms < main", "malloc"] == (1, 111, 111, 1, 111)
    assert found["leak < descend < descend < forms < main", "malloc"] == (2, 14, 14, 2, 14)
    assert found["leak < descend < descend < ...", "malloc"] == (1, 7, 7, 1, 7)

    whole = recording.report["heap"]
    for name in ("allocations", "bytes", "never_freed_bytes"):
        for table in ("heap_paths", "heap_lines", "heap_threads"):
            assert sum(row[name] for row in recording.report[table]) == whole[name]
    at_peak = sum(row["at_peak_bytes"] for row in recording.report["heap_paths"])
    assert at_peak == whole["peak_bytes"]
    assert "stray_frees" not in whole


@pytest.mark.parametrize("preload", [None, "libjemalloc.so.2"])
def test_each_operator_counts_once(weft, build, preload):
    program = build("heap/operators.cpp", "-std=c++17", "-fno-optimize-sibling-calls")
    recording = weft.run_unharmed([program], *EXACT,
                                  env={"LD_PRELOAD": preload and require_library(preload)})
    assert recording.result.stdout == "caught\n"
    found = paths(recording.report)
    assert found["each_form<Plain> < main", "operator new"] == (4, 600, 600, 0, 0)
    assert found["each_form<Wide> < main", "operator new"] == (4, 768, 768, 0, 0)
    assert found["unsized < main", "operator new"] == (2, 74, 74, 0, 0)
    count, total, _, *left = found["after_failure < main", "operator new"]
    assert (count, left) == (3, [1, 100]) and 600 < total < 800  # the third is the exception


def test_threads_that_free_each_others_blocks(weft, known):
    report = weft.run_unharmed([known, "market"], *EXACT).report
    found = paths(report)
    made, grown = found["trade", "malloc"], found["trade", "realloc"]
    assert made[:2] + made[3:] == (40_000, 80_000_000, 1, 2000) and made[2] <= 5 * 2000
    assert grown[:2] + grown[3:] == (39_999, 39_999 * 3000, 0, 0) and grown[2] <= 4 * 3000
    assert "stray_frees" not in report["heap"]


@pytest.mark.parametrize("options", [TRACE_ALL, (*AMPLE, "--exclude", "*")], ids=["traced", "bare"])
def test_a_block_belongs_to_the_task_that_made_it(weft, known, options):
    recording = weft.run_unharmed([known, "tasks"], "--heap", *options)
    assert {row["entry"]: exact(row) for row in recording.report["heap_tasks"]} == {
        "producer": (300, 60_000, 20_000, 0, 0), "consumer": (3, 150, 150, 3, 150),
    }
    assert [exact(row) for row in recording.report["heap_threads"]] == [(1, 9, 9, 1, 9)]
    assert paths(recording.json("--task", "producer")) == {
        ("fill < producer", "malloc"): (300, 60_000, 20_000, 0, 0)
    }


def test_a_task_keeps_its_blocks_as_it_migrates(weft, known):
    report = weft.run_unharmed([known, "migration"], *EXACT).report
    assert report["tasks"][0]["migrations"] == 3
    assert {row["entry"]: exact(row) for row in report["heap_tasks"]} == {
        "traveller": (403, 120_063, 30_063, 103, 30_063)
    }
    assert [exact(row) for row in report["heap_threads"] if row["number"]] == [(1, 4, 4, 1, 4)] * 4


def test_the_walk_stops_at_the_end_of_a_handmade_stack(weft, known):
    report = weft.run_unharmed([known, "stray"], *EXACT).report
    assert paths(report) == {("leak < stray", "malloc"): (1, 13, 13, 1, 13)}


def test_fork_exec_and_pauses_each_start_afresh(weft, known):
    report = weft.run_unharmed([known, "family"], *EXACT).report
    assert [(exact(row), row.get("stray_frees")) for row in report["heap_processes"]] == [
        ((100, 100_000, 100_000, 0, 0), 100),
        ((1, 333, 333, 1, 333), None),
        ((1, 222, 222, 1, 222), 100),
    ]
    assert exact(report["heap"]) == (102, 100_555, 100_000, 2, 555)


def test_an_mpi_librarys_helper_threads_are_followed(weft, build):
    require("mpirun.openmpi")
    program = build("mpi/hot.c", compiler="mpicc.openmpi")
    recording = weft.run(["mpirun.openmpi", "-np", 1, program, 1, "self"], *EXACT, env=MPI_ENV)
    assert recording.result.status == 0
    assert len(recording.report["heap_threads"]) > 1
    assert "stray_frees" not in recording.report["heap"]


def test_totals_events_and_selections_agree(weft, known):
    recording = weft.run([known, "forms"], "--heap", *TRACE_ALL)
    whole = figures_of(recording.report)
    assert set(paths(recording.json("--region", "fill"))) == {("fill < forms < main", "malloc")}
    assert exact(recording.json("--region", "fill")["heap"]) == (100, 100_000, 100_000, 0, 0)
    brief = weft.run([known, "forms"], "--heap", *TRACE_ALL, "--profile-only")
    assert paths(brief.report) == paths(recording.report)
    (recording.path / "0.totals").unlink()
    assert figures_of(recording.json()) == whole


def test_the_text_names_what_was_never_freed(weft, known):
    recording = weft.run([known, "tasks"], *EXACT)
    text = recording.text("--show", "heap")
    assert re.search(r"Heap +304 allocations of 60.2 kB; peak 20.1 kB; never freed: 159 B", text)
    assert re.search(r"300 +60.0 kB +20.0 kB +0 B +producer", text)
    assert re.search(r"3 +150 B +leak \(known.c:\d+\) < consumer", text.split("Never freed")[1])


def test_paraver_has_the_bytes_in_use_and_reads_back(weft, known):
    recording = weft.run([known, "forms"], *EXACT)
    export, whole = Export(weft, recording), recording.report["heap"]
    (in_use,) = (export.values(number) for number, label in export.types.items()
                 if "heap in use" in label)
    assert (max(in_use), in_use[-1]) == (whole["peak_bytes"], whole["never_freed_bytes"])
    assert paths(export.read_back.report) == paths(recording.report)


def test_perfetto_has_the_bytes_in_use(weft, known):
    (in_use,) = Trace(weft, weft.run([known, "tasks"], *EXACT)).values("heap in use").values()
    assert (len(in_use), max(in_use), in_use[-1]) == (604, 20_100, 159)


def test_otf2_has_the_bytes_in_use_and_reads_back(weft, weft_binary, known):
    import otf2_archive  # which skips without its reader

    otf2_archive.require_exporter(weft_binary)
    recording = weft.run([known, "tasks"], *EXACT)
    archive = otf2_archive.Archive(weft, recording)
    in_use = [value for _, value in archive.values("heap in use")]
    assert (len(in_use), max(in_use), in_use[-1]) == (604, 20_100, 159)
    read_back = weft.open(archive.folder / "traces.otf2").report
    assert figures_of(read_back) == figures_of(recording.report) and not read_back["values"]


def test_nothing_is_hooked_unless_asked(weft, known):
    report = weft.run([known, "forms"], "--budget", "off").report
    assert "heap" not in report and not report["heap_paths"]


@by_chance
def test_estimates_under_the_default_budget_hold_the_truth(weft, known):
    turns = 320_000
    recording = weft.run([known, "churn", turns, 2000], "--heap")
    assert recording.result.status == 0
    whole, leaks = recording.report["heap"], turns // 8
    assert "stopped" not in whole and whole["recorded"] < turns / 4
    assert (whole["allocations"], whole["allocations_accuracy"]) == (turns + leaks + 1, "exact")
    assert whole["bytes"] == turns * 95.5 + leaks * 400 + 2**26
    assert holds(whole, "peak_bytes", leaks * 400 + 2**26)

    leak = path_of(recording.report, "leak")
    assert leak["never_freed_bytes_accuracy"] == "estimate"
    assert holds(leak, "never_freed_bytes", leaks * 400) and holds(leak, "allocations", leaks)
    churn = path_of(recording.report, "churn")
    assert holds(churn, "allocations", turns) and churn["never_freed_bytes"] == 0
    assert "~" in recording.text("--show", "heap")


@by_chance
def test_hooks_that_cost_too_much_take_turns_and_claim_no_leak(weft, known):
    turns = 24_000_000
    recording = weft.run([known, "spin", turns], "--heap", "--exclude", "*")
    assert recording.result.status == 0
    for report in recording.report, recording.json("--thread", "0"):
        whole = report["heap"]
        assert whole["stopped"] and "never_freed_bytes" not in whole
        assert whole["peak_bytes_accuracy"] == "at_least" and whole["peak_bytes"] == 3000
        if whole["allocations_accuracy"] == "estimate":
            assert holds(whole, "allocations", turns)
            assert holds(path_of(report, "spin"), "bytes", turns * 100)
        else:  # a crowded machine left too few windows
            assert whole["allocations_accuracy"] in ("at_least", "unbounded")
    assert "its hooks took turns" in recording.notes


@by_chance
def test_python_agrees_with_glibcs_own_count(weft):
    require(PYTHON[0])
    env = {"PYTHONHASHSEED": "0"}
    peer = execute(PYTHON, env={**env, "LD_PRELOAD": require_library("libmemusage.so")})
    table = re.sub(r"\x1b\[[0-9;]*m", "", peer.stderr)
    calls = sum(map(int, re.findall(r"(?:m|re|c)alloc\| *(\d+)", table)))
    peak = int(re.search(r"heap peak: (\d+)", table)[1])

    recording = weft.run(PYTHON, "--heap", "--budget", "20%", "--exclude", "*", env=env)
    assert recording.result.stdout == peer.stdout
    whole = recording.report["heap"]
    assert whole["allocations"] == pytest.approx(calls, abs=20) and calls > 150_000
    assert whole["peak_bytes_accuracy"] == "estimate" and holds(whole, "peak_bytes", peak)
