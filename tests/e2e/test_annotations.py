"""weft/annotate.h and the Fortran module, with Weft and without."""

import pytest

from harness import ROOT, execute, require

C89 = ("-std=c89", "-pedantic")


def regions(recording):
    return {row["name"]: row for row in recording.report.get("regions", [])}


def counts(recording):
    return {name: row["calls"] for name, row in regions(recording).items()}


def assert_residuals(recording):
    (row,) = [row for row in recording.report["values"] if row["name"] == "residual"]
    assert (row["count"], row["min"], row["max"], row["sum"]) == (3, 0, 3, 4.5)


@pytest.fixture
def program(build):
    return build("annotations/regions.c", *C89)


@pytest.mark.parametrize(
    "compiler, flags",
    [
        ("gcc", ()),
        ("gcc", ("-no-pie", "-fno-pie", "-O0")),
        ("gcc", ("-flto", "-s", "-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections")),
        ("clang", ()),
    ],
    ids=["pie", "fixed", "stripped", "clang"],
)
def test_regions_and_values(build, weft, compiler, flags):
    recording = weft.run_unharmed([build("annotations/regions.c", *C89, *flags, compiler=compiler)])
    assert counts(recording) == {"outer": 1, "step 0": 2, "step 1": 1, "cut": 1}
    rows = regions(recording)
    assert rows["step 0"]["total_s"] > 0.0195
    assert rows["outer"]["total_s"] >= rows["step 0"]["total_s"] + rows["step 1"]["total_s"]
    assert_residuals(recording)


@pytest.mark.parametrize("flag", ["-DWEFT_DISABLE", "-static"])
def test_does_nothing_when_disabled_or_static(build, weft, flag):
    recording = weft.run_unharmed([build("annotations/regions.c", *C89, flag)])
    assert (recording.result.stdout, counts(recording)) == ("done\n", {})


@pytest.mark.parametrize("target", ["aarch64", "armv7", "i386", "powerpc64le", "riscv64", "s390x"])
def test_header_compiles_for_other_cpus(build, target):
    flags = f"--target={target}-linux-gnu", "-ffreestanding", "-fPIC", "-c", "-w"
    code = build("annotations/plugin.c", *flags, compiler="clang")
    assert b"Weft\0" in code.read_bytes()


def test_library_that_is_loaded_twice(build, weft, program):
    plugin = build("annotations/plugin.c", "-shared", "-fPIC", "-s", name="plugin.so")
    assert counts(weft.run_unharmed([program, plugin])) == {"plugin": 2}


def test_scope_ends_with_an_exception(build, weft):
    program = build("annotations/scope.cpp", "-std=c++98", "-Wold-style-cast")
    recording = weft.run_unharmed([program])
    assert counts(recording) == {"whole": 1, "failing": 4}
    rows = regions(recording)
    assert rows["whole"]["total_s"] - rows["failing"]["total_s"] > 0.0039


def test_hot_regions_are_sampled_and_counted_by_name(weft, program):
    recording = weft.run_unharmed([program, "hot"])
    assert counts(recording) == {"outer": 1, "often": 150000, "seldom": 50000}
    rows = regions(recording)
    assert not rows["often"]["times_exact"]
    tool_s = recording.report["thread_time"]["tool_s"]  # which is priced, and taken out
    assert rows["outer"]["total_exact"] and rows["outer"]["total_s"] + tool_s > 0.05


def test_more_names_than_tallies(weft, program):
    recording = weft.run_unharmed([program, "many_names"])
    assert counts(recording) == {f"name {i}": 100 for i in range(600)}


def test_unbalanced_regions_and_odd_names(weft, program):
    recording = weft.run_unharmed([program, "unbalanced"])
    found = counts(recording)
    assert (found["first"], found["second"], found["never ended"]) == (1, 1, 100)
    assert "never begun" not in found and "from the future" not in found
    text = recording.text("--show", "regions")
    assert "escape" in text and "\033[2J" not in text


@pytest.mark.parametrize("paused", [False, True])
def test_start_and_stop(weft, program, paused):
    recording = weft.run_unharmed([program, "switched"], *(["--paused"] if paused else []))
    expected = {"started", "restarted"} | (set() if paused else {"before"})
    assert counts(recording) == dict.fromkeys(expected, 1)
    assert recording.calls("usleep") == len(expected)


def test_fortran_module(build, weft, tmp_path):
    require("gfortran")
    module = build(ROOT / "include/weft/weft.f90", "-std=f2008", "-c", name="weft.o")
    program = build("annotations/regions.f90", f"-I{module.parent}", module)
    assert execute([program]).stdout == "done\n"
    recording = weft.run_unharmed([program])
    assert counts(recording) == {"outer": 1, "step": 3}
    assert_residuals(recording)
