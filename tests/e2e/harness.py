"""Compile test programs, run them alone and under Weft, and read the report.

conftest.py offers these as the fixtures `build` and `weft`:

    def test_counts_calls(build, weft):
        program = build("command/calls.c", "-O2", "-pthread")
        recording = weft.run([program, 100], "--budget", "off", "--functions", "*")
        assert recording.result == execute([program, 100])
        assert recording.function("leaf")["calls"] == 100
"""

import contextlib
import dataclasses
import functools
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
import traceback
import warnings
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "tests" / "programs"
TIME_LIMIT_S = 60
NOBODY = 65534  # the user and the group
AMPLE = ("--budget", "1000%")  # hot calls are counted, and no group of hooks goes out
TRACE_ALL = ("--budget", "off", "--functions", "*")
COMPILERS = {".c": "gcc", ".cpp": "g++", ".f90": "gfortran", ".rs": "rustc", ".S": "gcc"}
# Lets Open MPI run as root, on few cores, and without a network.
MPI_ENV = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "UCX_TLS": "sm,self",
    "OPENBLAS_NUM_THREADS": "1",
}


def by_chance(test):
    """For a test of an estimate, of the governor's choices or of two clocks against each other,
    which a noisy machine may spoil. The test must make its own recording.

    Error bars promise 9 in 10, so it gets three tries. A wrong status or output fails it at once.
    """

    @functools.wraps(test)
    def tries(*arguments, **fixtures):
        for _ in range(2):
            try:
                return test(*arguments, **fixtures)
            except (AssertionError, ArithmeticError, LookupError, StopIteration,
                    ValueError) as error:
                failed = traceback.extract_tb(error.__traceback__)[-1]
                if failed.name == "run_unharmed" or re.search(r"\.result(\.\w+)? ==", failed.line):
                    raise
                warnings.warn(f"trying again after: {error}")
                # Prices that were measured at a bad moment would spoil every try.
                for prices in Path(os.environ["XDG_CACHE_HOME"]).glob("weft/prices-*"):
                    prices.unlink()
        return test(*arguments, **fixtures)

    return tries


def but_for_rounding(value):
    """Equals JSON whose real numbers were added up in another order."""
    if isinstance(value, dict):
        return {key: but_for_rounding(item) for key, item in value.items()}
    if isinstance(value, list):
        return [but_for_rounding(item) for item in value]
    return pytest.approx(value, rel=1e-9, abs=1e-15) if isinstance(value, float) else value


def require(*tools):
    """Skips the test unless every tool is on the PATH."""
    for tool in tools:
        if not shutil.which(tool):
            pytest.skip(f"{tool} is not installed")


def require_library(name):
    """Returns the path of a library file such as libomp.so.5, or skips the test."""
    path = execute(["gcc", f"-print-file-name={name}"]).stdout.strip()
    if not os.path.isabs(path):
        pytest.skip(f"{name} is not installed")
    return os.path.normpath(path)


def require_package(name, *options):
    """Returns the words that `pkg-config OPTIONS NAME` prints, or skips the test."""
    require("pkg-config")
    result = execute(["pkg-config", *options, name])
    if result.status:
        pytest.skip(f"{name} is not installed: pkg-config does not find it")
    return result.stdout.split()


def wait_until(condition, what, timeout=TIME_LIMIT_S):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.01)


@dataclasses.dataclass
class Result:
    """How a command ended. Two are equal when the status and the standard output are."""

    status: int  # as a shell gives it: 128+N for signal N
    stdout: str
    stderr: str = dataclasses.field(compare=False)


class Job:
    """A command in a session of its own. Leaving the `with` block ends its process group.

    Output goes to files, so that a child that outlives the command cannot block the test.
    `env` is added to the environment; a value of None removes a variable.
    """

    def __init__(self, command, env=None, stdin=b"", **popen_options):
        self.command = [str(word) for word in command]
        merged = {**os.environ, **(env or {})}
        self._files = [tempfile.TemporaryFile() for _ in range(3)]
        streams = dict(zip(("stdin", "stdout", "stderr"), self._files))
        if stdin == subprocess.PIPE:
            streams["stdin"] = stdin
        else:
            self._files[0].write(stdin.encode() if isinstance(stdin, str) else stdin)
            self._files[0].seek(0)
        self.process = subprocess.Popen(
            self.command,
            env={name: str(value) for name, value in merged.items() if value is not None},
            start_new_session=True,
            **{**streams, **popen_options},
        )
        self.pid = self.process.pid

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.process.wait()
        for file in self._files:
            file.close()

    def _text(self, stream):
        descriptor = self._files[stream].fileno()
        data = os.pread(descriptor, os.fstat(descriptor).st_size, 0)
        return data.decode(errors="surrogateescape")

    @property
    def stdout(self):
        return self._text(1)

    @property
    def stderr(self):
        return self._text(2)

    def wait_for_output(self, text):
        wait_until(lambda: text in self.stdout, f"{text!r} from {self.command}")

    def wait(self, timeout=TIME_LIMIT_S):
        try:
            code = self.process.wait(timeout)
        except subprocess.TimeoutExpired:
            pytest.fail(f"{self.command} still ran after {timeout} s\n{self.stderr[-2000:]}")
        return Result(code if code >= 0 else 128 - code, self.stdout, self.stderr)


def execute(command, timeout=TIME_LIMIT_S, **job_options):
    """Runs a command to its end, without Weft."""
    with Job(command, **job_options) as job:
        return job.wait(timeout)


class Builder:
    """Compiles each program once in a test session."""

    def __init__(self, folders):
        self._folders = folders
        self._built = {}

    def __call__(self, source, *flags, compiler=None, name=None):
        """Returns the path of `source` (relative to tests/programs) compiled with `flags`.

        Flags follow the source, so libraries can be among them. C, C++ and Fortran start from
        -O2 -g with warnings as errors, and see include/.
        """
        source = PROGRAMS / source
        compiler = compiler or COMPILERS[source.suffix]
        key = (source, flags, compiler, name)
        if key not in self._built:
            require(compiler)
            output = self._folders.mktemp("build") / (name or source.stem)
            if source.suffix == ".rs":
                common = ["-g", "-Dwarnings"]
            else:
                common = ["-O2", "-g", "-Wall", "-Wextra", "-Werror", f"-I{ROOT / 'include'}"]
            command = [compiler, *common, source, "-o", output, *flags]
            result = execute(command, cwd=output.parent)
            assert result.status == 0, f"cannot compile {source}:\n{result.stderr}"
            self._built[key] = output
        return self._built[key]


class Recording:
    """A recording's folder, and in `result` how the run that made it ended."""

    def __init__(self, weft, path, result=None):
        self._weft = weft
        self.path = path
        self.result = result

    def text(self, *options):
        """The output of `weft report REC OPTIONS`, which must succeed."""
        result = self._weft("report", self.path, *options)
        assert result.status == 0, result.stderr
        return result.stdout

    def json(self, *options):
        return json.loads(self.text("--json", *options))

    @functools.cached_property
    def report(self):
        return self.json()

    @property
    def functions(self):
        return self.report.get("functions", [])

    @property
    def notes(self):
        return "\n".join(note["text"] for note in self.report.get("notes", []))

    def rows(self, name):
        """Functions of one name have a row each when they lie in different modules."""
        return [row for row in self.functions if row["name"] == name]

    def function(self, name):
        rows = self.rows(name)
        names = sorted(row["name"] for row in self.functions)
        assert len(rows) == 1, f"{len(rows)} rows for {name} among {names[:60]}"
        return rows[0]

    def calls(self, name):
        """Calls of all functions of this name; 0 if there is none."""
        return sum(row.get("calls", 0) for row in self.rows(name))


class Weft:
    """The weft command, run in one test's own folder."""

    def __init__(self, binary, folder):
        self.binary = binary
        self.folder = folder
        self._recordings = 0

    def __call__(self, *arguments, **job_options):
        return execute([self.binary, *arguments], **{"cwd": self.folder, **job_options})

    def new_path(self):
        self._recordings += 1
        return self.folder / f"recording-{self._recordings}"

    def command(self, path, command, *options):
        """The words of `weft run`, for a test that starts its own Job."""
        return [self.binary, "run", "-q", "-o", path, *options, "--", *command]

    def open(self, path):
        return Recording(self, path)

    def run(self, command, *options, **job_options):
        """Runs `weft run -q -o REC OPTIONS -- COMMAND` to its end."""
        path = self.new_path()
        job_options.setdefault("cwd", self.folder)
        return Recording(self, path, execute(self.command(path, command, *options), **job_options))

    def run_unharmed(self, command, *options, **job_options):
        """Like run, and checks that the command prints and exits as it does alone."""
        job_options.setdefault("cwd", self.folder)
        alone = execute(command, **job_options)
        recording = self.run(command, *options, **job_options)
        assert recording.result == alone, recording.result.stderr
        return recording
