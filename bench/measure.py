"""Runs commands alone, under Weft and under uftrace, and turns samples into table rows."""

import contextlib
import dataclasses
import json
import os
import resource
import shutil
import signal
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

PROGRAMS = Path(__file__).resolve().parent / "programs"
DEFAULT_WEFT = PROGRAMS.parents[1] / "build/bin/weft"
TIME_LIMIT_S = 60
Command = Sequence[object]


class Missing(Exception):
    """This machine lacks something that a benchmark needs."""


class Failed(Exception):
    """A run did not do the work that it was to be measured on."""


@dataclasses.dataclass
class Usage:
    wall_s: float
    cpu_s: float  # of the command and every process that it waited for
    stdout: bytes
    stderr: str


@dataclasses.dataclass
class Row:
    what: str
    samples: list[float]
    target: float
    unit: str
    beside: str = ""
    at_least: bool = False  # the target is a lower bound

    def meets(self, value: float) -> bool:
        return value >= self.target if self.at_least else value <= self.target

    def cells(self) -> list[str]:
        value = statistics.median(self.samples)
        noise = ""
        if len(self.samples) > 1:
            low, _, high = statistics.quantiles(self.samples, n=4, method="inclusive")
            noise = f"±{(high - low) / 2:.2g}"
        met = "yes" if self.meets(value) else "NO"
        if len(set(map(self.meets, self.samples))) > 1:
            met += "?"
        target = f"{'≥' if self.at_least else '≤'} {self.target:g}"
        return [self.what, target + self.unit, f"{value:.4g}{self.unit}", noise, met, self.beside]


def program(name: str) -> str:
    path = shutil.which(name)
    if not path:
        raise Missing(f"{name} is not installed")
    return path


def bytes_in(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def interleave(rounds: int, **variants: Callable[[], Usage]) -> list[dict[str, Usage]]:
    """Runs every variant once a round, in a rotating order, so that drift hits all alike."""
    names = list(variants)
    results = []
    for number in range(rounds):
        first = number % len(names)
        results.append({name: variants[name]() for name in names[first:] + names[:first]})
    return results


class Bench:
    """A scratch folder, which holds the last recording of each tool."""

    def __init__(self, weft: Path, folder: Path) -> None:
        self.weft_binary = weft
        self.folder = folder
        self.cache = folder / "cache"
        self.recording = folder / "weft"
        self.peer_recording = folder / "uftrace"
        self.env = {**os.environ, "XDG_CACHE_HOME": str(self.cache), "DEBUGINFOD_URLS": ""}
        self.env.update(OMP_NUM_THREADS="2", PYTHONHASHSEED="0")
        # So that lmp is one plain process, with no Open MPI daemon and no network.
        self.env.update(OMPI_MCA_ess_singleton_isolated="1", OMPI_MCA_btl="self,vader")
        self.env.update(OMPI_MCA_pml="ob1", OMPI_MCA_oob_tcp_if_include="lo", UCX_TLS="sm,self")
        self.env.update(OMPI_ALLOW_RUN_AS_ROOT="1", OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1")
        self.env.update(OPENBLAS_NUM_THREADS="1")

    def run(self, command: Command) -> Usage:
        words = [str(word) for word in command]
        pipe = subprocess.PIPE
        cpu_before_s, start_s = children_cpu_s(), time.perf_counter()
        with subprocess.Popen(
            words, cwd=self.folder, env=self.env, stdout=pipe, stderr=pipe, start_new_session=True
        ) as process:

            def kill() -> None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

            # With a time-out of its own, communicate() would poll, and notice the end late.
            watchdog = threading.Timer(TIME_LIMIT_S, kill)
            watchdog.start()
            try:
                stdout, stderr = process.communicate()
                wall_s = time.perf_counter() - start_s
            finally:
                watchdog.cancel()
                kill()
        if wall_s >= TIME_LIMIT_S:
            raise Failed(f"{' '.join(words)} took more than {TIME_LIMIT_S} s")
        errors = stderr.decode(errors="replace")
        if process.returncode:
            raise Failed(f"{' '.join(words)} gave status {process.returncode}: {errors[-300:]}")
        return Usage(wall_s, children_cpu_s() - cpu_before_s, stdout, errors)

    def compile(self, name: str, *flags: str, compiler: str = "gcc") -> Path:
        output = self.folder / name
        warnings = ["-Wall", "-Wextra", "-Werror"]
        source = PROGRAMS / f"{name}.c"
        self.run([program(compiler), "-O2", *warnings, source, "-o", output, *flags])
        return output

    def weft(self, command: Command, *options: str, cold: bool = False) -> Usage:
        shutil.rmtree(self.recording, ignore_errors=True)
        if cold:
            shutil.rmtree(self.cache, ignore_errors=True)
        tool = [self.weft_binary, "run", "-q", "-o", self.recording]
        return self.run([*tool, *options, "--", *command])

    def report(self) -> Any:
        return json.loads(self.run([self.weft_binary, "report", self.recording, "--json"]).stdout)

    def uftrace(self, command: Command, *options: str) -> Usage:
        shutil.rmtree(self.peer_recording, ignore_errors=True)
        tool = ["timeout", "--foreground", TIME_LIMIT_S - 5, program("uftrace"), "record"]
        return self.run([*tool, "-d", self.peer_recording, "--no-event", *options, *command])

    def peer_calls(self) -> int:
        table = self.run(["uftrace", "report", "-d", self.peer_recording, "-f", "call"]).stdout
        return sum(int(line.split()[0]) for line in table.splitlines()[2:])
