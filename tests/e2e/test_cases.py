"""Every program in tests/cases behaves as it does alone, and its calls are counted exactly."""

import dataclasses
import re
from pathlib import Path

import pytest
from harness import MPI_ENV, ROOT, TRACE_ALL, execute, require, require_library

COMPILERS = ("gcc", "g++", "clang", "clang++", "mpicc.openmpi", "mpif90.openmpi", "rustc")


def read_header(source):
    """Maps each field of the opening comment to the list of its values."""
    comment = re.match(r"((//|!) .*\n)+", source.read_text())[0]
    fields = {}
    for line in re.sub(r"\n(//|!)   ", " ", comment).splitlines():
        name, value = re.fullmatch(r"\S+ (\w+): (.*)", line).groups()
        fields.setdefault(name, []).append(value)
    return fields


def all_builds():
    for source in sorted((ROOT / "tests" / "cases").iterdir()):
        if source.suffix not in (".h", ".md"):
            for number, command in enumerate(read_header(source)["build"], 1):
                yield pytest.param((source, command), id=f"{source.stem}-{number}")


def require_prerequisites(text):
    require(*(word for word in text.split() if word in COMPILERS))
    for library in re.findall(r"(?:-l:|LD_PRELOAD=)(lib\S+)", text):
        require_library(library)
    for feature in re.findall(r"-m(avx\w*)", text):
        if feature not in Path("/proc/cpuinfo").read_text().split():
            pytest.skip(f"this CPU has no {feature}")


def with_strict_warnings(command):
    def strict(word):
        if word not in COMPILERS:
            return word
        return f"{word} -Dwarnings" if word == "rustc" else f"{word} -Wall -Wextra -Werror"

    return " ".join(map(strict, command.split()))


@dataclasses.dataclass
class Case:
    command: list
    job_options: dict
    calls: dict
    status: int

    def __post_init__(self):
        self.alone = execute(self.command, **self.job_options)

    def record(self, weft, *options):
        recording = weft.run(self.command, *options, **self.job_options)
        assert recording.result == self.alone, recording.result.stderr
        return recording

    def exact_counts(self, recording):
        """The counts that the report gives as exact, of the functions whose truth is known."""
        rows = {name: recording.rows(name) for name in self.calls}
        return {
            name: recording.calls(name)
            for name in self.calls
            if rows[name] and all(row["calls_exact"] for row in rows[name])
        }


@pytest.fixture(scope="module", params=all_builds())
def case(request, tmp_path_factory):
    source, build = request.param
    header = read_header(source)
    settings = " ".join(header.get("env", []))
    require_prerequisites(f"{build} {settings}")

    folder = tmp_path_factory.mktemp(source.stem)
    paths = {"src": source, "exe": folder / source.stem, "dir": folder}
    built = execute(["sh", "-c", with_strict_warnings(build).format(**paths)], cwd=folder)
    assert built.status == 0, built.stderr

    command = [paths["exe"]]
    env = dict(word.format(**paths).split("=") for word in settings.split())
    if "ranks" in header:
        require("mpirun.openmpi")
        command = ["mpirun.openmpi", "-np", header["ranks"][0], *command]
        env.update(MPI_ENV)
    calls = {name: int(count) for name, count in re.findall(r"(\S+)=(\d+)", header["calls"][0])}
    return Case(command, {"cwd": folder, "env": env}, calls, int(header["exit"][0]))


def test_alone(case):
    assert case.alone.status == case.status, case.alone.stderr
    assert case.alone.stdout


def test_every_call_traced(case, weft):
    assert case.exact_counts(case.record(weft, *TRACE_ALL)) == case.calls


def test_with_counters(case, weft, perf_events):
    exact = case.exact_counts(case.record(weft, "--counters", "page-faults,context-switches"))
    assert exact == {name: case.calls[name] for name in exact}


@pytest.mark.parametrize("options", [(), ("--functions", "*", "--heap")],
                         ids=["defaults", "all"])
def test_under_the_budget(case, weft, options):
    exact = case.exact_counts(case.record(weft, *options))
    assert exact == {name: case.calls[name] for name in exact}
