"""Stock programs and language runtimes give the same output under Weft."""

import pytest
from harness import PROGRAMS, TRACE_ALL, execute, require, require_library

RUNTIMES = PROGRAMS / "runtimes"
BLUR = "gm convert -size 400x400 gradient: -blur 0x4"
budgeted = pytest.mark.parametrize("options", [(), ("--functions", "*")], ids=["defaults", "all"])
every_way = pytest.mark.parametrize(
    "options", [(), ("--functions", "*"), TRACE_ALL], ids=["defaults", "all", "no_budget"]
)


def check_done(recording):
    assert recording.result.status == 0, recording.result.stderr
    assert "done" in recording.result.stdout
    assert recording.report["run"]["complete"]


@every_way
@pytest.mark.parametrize("command", ["xz -T2 -1 --block-size=1MiB -c", "zstd -T2 -6 -B1M -c"])
def test_compressor(weft, tmp_path, command, options):
    require(command.split()[0])
    (tmp_path / "numbers").write_text("".join(f"{number}\n" for number in range(400_000)))
    recording = weft.run_unharmed([*command.split(), "numbers"], *options)
    assert recording.result.status == 0
    assert recording.report["run"]["threads"] >= 3
    assert any("+0x" in row["name"] for row in recording.functions)


@every_way
@pytest.mark.parametrize("runtime", ["libgomp", "libomp"])
def test_graphicsmagick(weft, runtime, options):
    require("gm")
    env = {"OMP_NUM_THREADS": 2}
    if runtime == "libomp":
        env["LD_PRELOAD"] = require_library("libomp.so.5")
    recording = weft.run_unharmed([*BLUR.split(), "pgm:-"], *options, env=env)
    assert recording.result.stdout.startswith("P5")
    assert recording.report["parallel_regions"]


@every_way
def test_python(weft, options):
    recording = weft.run_unharmed(["/usr/bin/python3", RUNTIMES / "work.py"], *options)
    check_done(recording)
    assert recording.calls("Py_BytesMain") == 1


@budgeted
def test_node(weft, options):
    require("node")
    check_done(weft.run_unharmed(["node", RUNTIMES / "work.js"], *options))


@pytest.fixture(scope="module")
def java_classes(tmp_path_factory):
    require("javac", "java")
    folder = tmp_path_factory.mktemp("java")
    result = execute(["javac", "-Xlint", "-Werror", "-d", folder, RUNTIMES / "Work.java"])
    assert result.status == 0, result.stderr
    return folder


@budgeted
def test_java(weft, java_classes, options):
    check_done(weft.run_unharmed(["java", "-cp", java_classes, "Work"], *options))


@pytest.fixture(scope="module", params=["work.go", "work.go with_c.go"], ids=["pure", "cgo"])
def go_program(request, tmp_path_factory):
    require("go")
    program = tmp_path_factory.mktemp("go") / "work"
    command = ["go", "build", "-o", program, *request.param.split()]
    result = execute(command, cwd=RUNTIMES, timeout=300)
    assert result.status == 0, result.stderr
    return program


@every_way
def test_go(weft, go_program, options):
    check_done(weft.run_unharmed([go_program], *options))
