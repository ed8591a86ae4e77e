"""The memory monitor on one-sided accesses, against the programs' own brute-force counts."""

import contextlib
import csv
import io
from collections import Counter

import pytest
from browser import Browser, find_chromium
from harness import AMPLE, MPI_ENV, Weft, require, require_library
from pages import head_of, view

OFF = ("--budget", "off")
ENV = {**MPI_ENV, "OMPI_MCA_osc": "sm,pt2pt"}
GRANULES = {"word": 8, "line": 64, "page": 4096}
BLOCK_BYTES = 16384 * 8


def launch(ranks, *command, launcher="mpirun.openmpi"):
    require(launcher)
    return [launcher, *(["--mca", "memory", "^patcher"] if launcher == "oshrun" else []),
            "-n", ranks, *command]


def run(weft, command, *options):
    recording = weft.run(command, *options, env=ENV)
    assert recording.result.status == 0, recording.result.stderr
    return recording


def window(report):
    [row] = [row for row in report["memory"] if row.get("rma")]
    return row


def histogram(row):
    """(origin, target, op, offset) -> count"""
    counts = Counter()
    for step in row["histogram"]:
        if step["source"] == "rma":
            for offset in range(step["begin"], step["end"], row["bin_bytes"]):
                counts[step["rank"], step["owner_rank"], step["op"], offset] += step["count"]
    return counts


def brute_force(folder):
    accesses, counts = 0, Counter()
    for path in folder.glob("truth.*"):
        first, *lines = path.read_text().splitlines()
        accesses += int(first)
        for target, op, offset, count in map(str.split, lines):
            counts[int(path.suffix[1:]), int(target), op, int(offset)] = int(count)
    return accesses, counts


def check_against_brute_force(weft, command, unit, counters, budget):
    recording = run(weft, command, "--memory-granularity", unit, "--memory-counters", counters,
                    *budget)
    row = window(recording.report)
    accesses, counts = brute_force(weft.folder)
    assert (row["accesses"], row["exact"], row["histogram_exact"]) == (accesses, True, True)
    assert row["bin_bytes"] == GRANULES[unit]
    assert histogram(row) == counts
    assert row["bytes"] == sum(pair["bytes"] for pair in recording.report["rma"])
    return recording


@pytest.mark.parametrize("library, unit, counters, threaded, rounds, budget", [
    ("openmpi", "word", 1, 0, 100, OFF),
    ("mpich", "word", 7, 1, 100, OFF),
    ("openmpi", "line", 32768, 0, 200_000, AMPLE),
])
def test_derived_datatypes(build, weft, library, unit, counters, threaded, rounds, budget):
    program = build("traffic/mpi_shapes.c", compiler=f"mpicc.{library}")
    command = launch(2, program, GRANULES[unit], rounds, threaded, launcher=f"mpirun.{library}")
    recording = check_against_brute_force(weft, command, unit, counters, budget)
    assert window(recording.report)["name"] == "field"
    assert bool(recording.function("MPI_Put").get("summed_calls")) == (budget == AMPLE)


def test_openshmem_strides(build, weft):
    command = launch(2, build("traffic/shmem_shapes.c", compiler="oshcc"), 64, launcher="oshrun")
    row = window(check_against_brute_force(weft, command, "line", 16, AMPLE).report)
    assert (row["name"], row["model"]) == ("field", "shmem")


def test_armci_strides_and_vectors_count_for_the_outer_layer_alone(build, weft):
    program = build("traffic/armci_shapes.c", require_library("libarmci-openmpi.a"),
                    compiler="mpicc.openmpi")
    recording = check_against_brute_force(weft, launch(2, program, 8), "word", 256, OFF)
    assert window(recording.report)["model"] == "armci"


def test_coarray_sections(build, weft):
    def cells(op, rows, columns):
        return Counter((0, 1, op, 8 * (row - 1) + 80 * (column - 1))
                       for row in rows for column in columns)

    command = launch(2, build("traffic/sections.f90", compiler="caf.openmpi"))
    row = window(run(weft, command, "--memory-granularity", "word", *OFF).report)
    assert (row["name"], row["accesses"], row["histogram_exact"]) == ("field", 4, True)
    assert histogram(row) == (cells("write", (2, 5, 8), (4, 9)) + cells("write", [5], (10, 7, 4, 1))
                              + cells("read", (1, 2, 3), (1, 2)) + cells("read", (9, 2, 7), [3]))


@pytest.fixture(scope="module")
def distributed(build, weft_binary, tmp_path_factory):
    program = build("traffic/distributed.c", compiler="mpicc.openmpi")
    weft = Weft(weft_binary, tmp_path_factory.mktemp("distributed"))
    return lambda pattern, *options: run(weft, launch(3, program, pattern), *AMPLE, *options)


@pytest.fixture(scope="module")
def hot(distributed):
    return distributed("hot", "--memory")


def test_a_hot_range_is_found_and_not_moved(hot):
    row = hot.report["memory"][0]
    assert (row["name"], row["accesses"], row["exact"]) == ("matrix", 12_000, True)
    assert (row["hot_rank"], row["hot_begin"], row["hot_end"]) == (2, 4096 * 8, 4128 * 8)
    assert 0.5 <= row["hot_share"] < 0.51
    assert not row["placement"]
    assert sum(step["accesses"] for step in row["over_time"]) == pytest.approx(12_000)
    assert "bytes 32768-33023 of rank 2 have 50." in hot.text("--show", "memory")


def test_the_matrix_agrees_with_the_calls(hot):
    pairs = Counter()
    for row in hot.report["rma"]:
        pairs[row["origin"], row["target"]] += row["count"]
    assert pairs == {(row["from_rank"], row["to_rank"]): row["count"]
                     for row in hot.report["memory_matrix"] if row["via"] == "rma"}
    local = sum(pairs[rank, rank] for rank in range(3)) / 12_000
    assert window(hot.report)["local_share"] == pytest.approx(local)


def test_a_selection_narrows_it_and_says_what_is_exact(hot):
    row = window(hot.json("--rank", "1"))
    assert (row["accesses"], row["exact"]) == (4000, True)
    assert {origin for origin, *_ in histogram(row)} == {1}
    assert window(hot.json("--from", "1us"))["accesses_accuracy"] == "estimate"


def test_csv_has_the_same_histogram(hot):
    rows = list(csv.DictReader(io.StringIO(hot.text("--csv", "memory_histogram"))))
    assert ([int(row["count"]) for row in rows if row["object_name"] == "matrix"]
            == [step["count"] for step in window(hot.report)["histogram"]])


@pytest.mark.parametrize("to, name", [("otf2", "out/traces.otf2"), ("paraver", "out.prv")])
def test_exports_bring_the_counts_back(hot, weft, to, name):
    result = weft("export", hot.path, "--to", to, "-o", "out")
    if "OTF2" in result.stderr and result.status:
        pytest.skip("this build has no OTF2")
    assert result.status == 0, result.stderr
    back = window(weft.open(weft.folder / name).report)
    assert (back["name"], histogram(back)) == ("matrix", histogram(window(hot.report)))


def test_the_page_draws_every_owner(hot, weft, tmp_path):
    page = view(weft, hot.path)
    bands = head_of(page.read_text())["report"]["memory"][0]["heat"]["bands"]
    assert {band["rank"] for band in bands} == {0, 1, 2}
    chromium = find_chromium() or pytest.skip("chromium is not installed")
    with contextlib.closing(Browser(chromium, tmp_path / "profile")) as browser:
        browser.open(page.as_uri() + "#memory")
        assert "rank 2: 32,768–33,023" in " ".join(browser.texts(".tiles"))
        assert browser.box(".heatmap")["height"] > 300
        assert not browser.problems


def test_a_misplaced_array_gets_new_owners(distributed):
    recording = distributed("misplaced", "--memory")
    row = window(recording.report)
    assert (row["local_share"], row["placed_local_share"]) == (0, pytest.approx(1))
    assert ({(move["owner_rank"], move["to_rank"], move["begin"], move["end"])
             for move in row["placement"]}
            == {((rank + 1) % 3, rank, 0, BLOCK_BYTES) for rank in range(3)})
    assert "hot_share" not in row
    summary = recording.text("--show", "summary")
    assert "3,075 one-sided accesses to matrix, 100.0% remote" in summary


def test_totals_alone_keep_the_counts(distributed):
    recording = distributed("placed", "--memory", "--profile-only")
    row = window(recording.report)
    assert (row["accesses"], row["exact"], row["histogram_exact"]) == (3075, True, False)
    assert row["local_share"] == pytest.approx(1024 / 1025)
    assert "no histograms" in recording.notes


def test_watches_filter_and_trigger(distributed):
    """Each rank does fill(100), check(50), patch() with fill(7) and check(3), and fill(20)."""
    expected = {
        "matrix": 3 * 180,
        "window:mat*,op=put": 3 * 127,
        "window:main, OP = get , rank=1-": 2 * 53,
        "matrix,target=1+2": 2 * 127,
        "matrix@80+16": 3 * 6,
        "matrix,in=patch": 3 * 10,
        "matrix,in=fill,rank=0": 127,
        "matrix,start=check,stop=fill": 3 * 53,
        "matrix,stop=patch": 3 * 150,
        "matrix,after=170": 3 * 10,
        "matrix,op=read,after=10,limit=5": 3 * 5,
        "matrix,op=atomic": 0,
    }
    options = [word for text in (*expected, "window:none") for word in ("--watch", text)]
    recording = distributed("phases", *options)
    *rows, missing = recording.report["memory_watches"]
    assert {row["watch"]: row.get("rma", 0) for row in rows} == expected
    assert all(row["exact"] for row in rows)
    assert not missing["found"] and "'window:none' matched no" in recording.notes
    assert window(recording.report)["accesses"] == 3 * 180


def test_static_mode_counts_nothing_else(distributed):
    recording = distributed("phases", "--watch", "matrix@16-32,op=get,rank=2",
                            "--memory-granularity", "word")
    assert histogram(window(recording.report)) == {(2, 0, "read", 16): 2, (2, 0, "read", 24): 1}


def test_counts_that_the_budget_cannot_afford_are_lower_bounds(build, weft):
    program = build("traffic/mpi_shapes.c", compiler="mpicc.openmpi")
    recording = run(weft, launch(1, program, 64, 6_000_000, 0), "--memory", "--budget", "0.1%")
    row = window(recording.report)
    assert 0 < row["rma"] < brute_force(weft.folder)[0]
    assert not row["exact"] and not row["histogram_exact"]


@pytest.mark.parametrize("option, value, cause", [
    ("--watch", "total,op=poke", "'poke' is not one of"),
    ("--watch", "", "a name is missing"),
    ("--memory-granularity", "byte", "word, line and page"),
    ("--memory-counters", "0", "from 1 to 32768"),
])
def test_bad_options_are_refused(weft, option, value, cause):
    result = weft("run", option, value, "--", "true")
    assert result.status == 2 and cause in result.stderr and option in result.stderr
