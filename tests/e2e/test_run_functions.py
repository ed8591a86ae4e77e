"""Which functions `weft run` measures, what it calls them, and what the budget does to them."""

import re
import shutil

import pytest
from harness import TRACE_ALL, execute, require

COUNTS = {"main": 1, "hot_leaf": 100, "rare_first": 10, "rare_second": 10}


@pytest.fixture
def calls(build):
    return build("command/calls.c")


def counts(recording, names):
    return {name: recording.calls(name) for name in names if recording.rows(name)}


def tool(*command):
    require(command[0])
    result = execute(command)
    assert result.status == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize(
    "options, measured",
    [
        ("", "main hot_leaf rare_first rare_second"),
        ("--functions hot_leaf", "hot_leaf"),
        ("--functions rare_*", "rare_first rare_second"),
        ("--functions ma?n --functions *_[f]irst", "main rare_first"),
        ("--functions rare", ""),
        ("--exclude hot_*", "main rare_first rare_second"),
        ("--exclude *second --functions rare_*", "rare_first"),
    ],
)
def test_globs_choose_the_functions(weft, calls, options, measured):
    recording = weft.run_unharmed([calls, 100], "--budget", "off", *options.split())
    assert counts(recording, COUNTS) == {name: COUNTS[name] for name in measured.split()}


@pytest.mark.parametrize(
    "text",
    [
        b"hot_leaf\n*_first\n",
        b"hot_leaf\r\n*_first",
        b"\xef\xbb\xbfhot_leaf\r\n*_first\r\n",
        b"# main\n\nhot_leaf\n\r\n#*\n*_first\n\n",
    ],
    ids=["plain", "crlf", "bom", "comments"],
)
@pytest.mark.parametrize(
    "option, measured",
    [("--functions", ["hot_leaf", "rare_first"]), ("--exclude", ["main", "rare_second"])],
)
def test_globs_come_from_a_file(weft, calls, tmp_path, text, option, measured):
    (tmp_path / "list").write_bytes(text)
    recording = weft.run([calls, 100], "--budget", "off", option, "@list")
    assert counts(recording, COUNTS) == {name: COUNTS[name] for name in measured}


def test_glob_that_matches_nothing_is_pointed_out(weft, calls):
    assert "hot_laef" in weft.run([calls, 100], "--functions", "hot_laef").notes


def test_star_leaves_out_the_c_library_unless_named(weft, calls):
    assert not weft.run([calls, 100], *TRACE_ALL).rows("strtol")
    assert weft.run([calls, 100], *TRACE_ALL, "--functions", "strtol").calls("strtol") == 1


def test_function_without_room_for_a_probe_is_listed_with_the_reason(weft, build):
    recording = weft.run_unharmed([build("command/one_byte.c")], *TRACE_ALL)
    reasons = {row["name"]: row["reason"] for row in recording.report["skipped"]}
    assert "too short" in reasons["hemmed_in"]
    assert counts(recording, ["hemmed_in", "neighbour", "padded"]) == {"neighbour": 1, "padded": 1}


def test_budget_drops_a_hot_function_and_keeps_rare_ones(weft, calls):
    recording = weft.run_unharmed([calls, 100_000_000])
    assert recording.function("hot_leaf")["calls_exact"] is False
    for name in ("main", "rare_first", "rare_second"):
        row = recording.function(name)
        assert (row["calls"], row["calls_exact"]) == (COUNTS[name], True)


@pytest.mark.parametrize(
    "how, flags",
    [
        ("longjmp", []),
        ("longjmp", ["-D_FORTIFY_SOURCE=2"]),
        ("throw", []),
        ("throw", ["-static-libstdc++", "-static-libgcc"]),
    ],
)
def test_abandoned_frames_end_at_once(weft, build, how, flags):
    recording = weft.run([build("command/abandon.cpp", *flags), how], *TRACE_ALL)
    at_most_s = float(recording.result.stdout) + 0.01
    assert recording.function("inner")["total_s"] <= at_most_s
    assert recording.function("outer")["total_s"] <= at_most_s
    assert recording.function("landing")["self_s"] >= 0.19


@pytest.mark.parametrize("flags", [["-pie"], ["-fno-pie", "-no-pie"]], ids=["pie", "fixed"])
def test_stripped_functions_are_named_by_address(weft, build, tmp_path, flags):
    original = build("command/calls.c", *flags)
    address = int(re.search(r"(\w+) T hot_leaf", tool("nm", original))[1], 16)
    tool("strip", "-o", tmp_path / "app", original)
    name = f"app+{address:#x}"
    assert weft.run(["./app", 100], *TRACE_ALL).calls(name) == 100
    assert weft.run(["./app", 100], "--budget", "off", "--functions", name).calls(name) == 100


@pytest.mark.parametrize("place", [".", ".debug"])
def test_separate_debug_file_gives_names_and_lines(weft, calls, tmp_path, place):
    debug = tmp_path / place / "app.debug"
    debug.parent.mkdir(exist_ok=True)
    tool("objcopy", "--only-keep-debug", "--compress-debug-sections", calls, debug)
    tool("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", calls, tmp_path / "app")
    row = weft.run(["./app", 100], *TRACE_ALL).function("hot_leaf")
    assert row["calls"] == 100 and row["file"].endswith("calls.c")


def test_rebuilt_program_gets_a_fresh_plan(weft, build, tmp_path):
    for level in ("-O0", "-O2"):
        shutil.copy(build("command/calls.c", level, "-Wl,--build-id=none"), tmp_path / "app")
        assert counts(weft.run_unharmed(["./app", 100], *TRACE_ALL), COUNTS) == COUNTS


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_cpp_names_have_no_argument_list(weft, build, compiler):
    program = build("names/shapes.cpp", "-O0", compiler=compiler)
    expected = {
        "geometry::Grid::refine": 1,
        "geometry::Grid::operator()": 2,
        "geometry::scale<int>": 3,
        "file_local": 4,
    }
    assert counts(weft.run([program], *TRACE_ALL), expected) == expected
    chosen = weft.run([program], "--budget", "off", "--functions", "geometry::Grid::*")
    assert sorted(counts(chosen, expected).values()) == [1, 2]


def test_fortran_names_are_the_sources(weft, build):
    recording = weft.run_unharmed([build("names/solver.f90", "-O0")], *TRACE_ALL)
    found = {row["name"].split("::")[-1]: row["calls"] for row in recording.functions}
    assert found.items() >= {"solver": 1, "advance": 3, "smooth": 5, "tally": 7}.items()


@pytest.mark.parametrize("folder_name", ["l", "l" * 250], ids=["short", "long"])
def test_each_of_many_libraries_is_probed_before_it_runs(weft, build, tmp_path, folder_name):
    folder = tmp_path / folder_name
    folder.mkdir()
    library = build("command/greeter.c", "-shared", "-fPIC")
    copies = [str(shutil.copy(library, folder / f"lib{i}.so")) for i in range(40)]
    program = build("command/calls.c", "-Wl,--no-as-needed", *copies)
    recording = weft.run_unharmed([program, 100], *TRACE_ALL)
    greeted = {row["module"]: row["calls"] for row in recording.rows("greet")}
    assert greeted == {f"lib{i}.so": 1 for i in range(40)}
