"""Attaching to a running program, and leaving it again.

ATTACH_CYCLES and ATTACH_ROUNDS in the environment make it shorter.
"""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import workloads
from measure import PROGRAMS, Bench, Command, Failed, Row, program

CYCLES = int(os.environ.get("ATTACH_CYCLES", 1000))
ROUNDS = int(os.environ.get("ATTACH_ROUNDS", 5))
JOBS = ("compute", "allocate", "lock", "threads", "forks", "loads", "signals", "alarms", "waits")
RATE_S = 0.25
Process = subprocess.Popen[bytes]


def build_busy(bench: Bench) -> Path:
    source, binary = PROGRAMS.parents[1] / "tests/programs/attach/busy.c", bench.folder / "busy"
    bench.run([program("gcc"), "-O2", "-pthread", source, "-o", binary])
    return binary


@contextlib.contextmanager
def started(bench: Bench, command: Command, output: int = subprocess.PIPE,
            **variables: str) -> Iterator[Process]:
    with subprocess.Popen([str(word) for word in command], cwd=bench.folder,
                          env=bench.env | variables, stdin=subprocess.PIPE, stdout=output,
                          start_new_session=True) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def state(busy: Process) -> Any:
    assert busy.stdin and busy.stdout
    busy.stdin.write(b"\n")
    busy.stdin.flush()
    line = busy.stdout.readline()
    if not line:
        raise Failed(f"the program ended with status {busy.wait()}")
    return json.loads(line)


def attach_command(bench: Bench, pid: int, duration: str) -> Command:
    shutil.rmtree(bench.recording, ignore_errors=True)
    return [bench.weft_binary, "attach", pid, "-q", "-o", bench.recording, "--for", duration]


def first_data_ms(bench: Bench, pid: int) -> float:
    """From starting the command until a report has figures to show."""
    command = attach_command(bench, pid, "200ms")
    began = time.perf_counter()
    with started(bench, command) as weft:
        while not (bench.recording / "0.totals").exists() and weft.poll() is None:
            time.sleep(0.002)
        took_ms = 1000 * (time.perf_counter() - began)
        if weft.wait() or not bench.report()["functions"]:
            raise Failed("attaching recorded nothing")
    return took_ms


def rate(busy: Process) -> float:
    before, began = state(busy)["rounds"], time.perf_counter()
    time.sleep(RATE_S)
    return float(state(busy)["rounds"] - before) / (time.perf_counter() - began)


def cycles(bench: Bench) -> Iterator[Row]:
    # With more busy threads than CPUs, Weft would spend most of each cycle waiting for its turn.
    with started(bench, [program("nice"), "-n", 19, build_busy(bench), *JOBS]) as busy:
        states = [state(busy)]
        for cycle in range(CYCLES):
            # The longer ones give the governor time to open gates.
            bench.run(attach_command(bench, busy.pid, "80ms" if cycle % 20 == 0 else "2ms"))
            if cycle % 10 == 9:
                states.append(state(busy))
    settled = states[len(states) // 5:]
    early, late = settled[:len(settled) // 4 + 1], settled[-(len(settled) // 4 + 1):]

    def growth(key: str) -> list[float]:
        return [max(each[key] for each in late) - max(each[key] for each in early)]

    yield Row(f"Wrong results in {CYCLES:,} cycles", [states[-1]["faults"]], 0, "",
              f"{states[-1]['rounds']:,} checked")
    differed = sum(each["code"] != states[0]["code"] for each in states)
    yield Row("  times that its code differed", [differed], 0, "", f"of {len(states) - 1} looks")
    yield Row("  growth of private memory", growth("private_kb"), 256, " KB",
              f"{states[0]['private_kb']:,} KB before, {states[-1]['private_kb']:,} KB after")
    # Each thread that has ended and is yet to be seen to holds a ring, so the most varies.
    yield Row("  growth of mappings", growth("mappings"), 32, "",
              f"{states[-1]['mappings']} after")


def ordinary(bench: Bench) -> Iterator[Row]:
    binary = build_busy(bench)
    first, pauses, after, paused = [], [], [], []
    for _ in range(ROUNDS):
        with started(bench, [binary, "clock", "waits"]) as busy:
            state(busy)
            before = rate(busy)
            state(busy)
            first.append(first_data_ms(bench, busy.pid))
            pauses.append(state(busy)["longest_gap_ns"] / 1e6)
            after.append(100 * (before / rate(busy) - 1))
        shutil.rmtree(bench.recording)
        tool = [bench.weft_binary, "run", "-q", "--paused", "-o", bench.recording, "--"]
        with started(bench, [*tool, binary, "clock", "waits"]) as busy:
            paused.append(100 * (before / rate(busy) - 1))
    yield Row("First data after attaching", first, 200, " ms")
    yield Row("Longest pause of a busy thread", pauses, 10, " ms", f"most {max(pauses):.2g} ms")
    yield Row("Slowdown after detaching", after, 1, "%")
    yield Row("Slowdown under run --paused", paused, 1, "%")


def stock(bench: Bench, name: str) -> Iterator[Row]:
    command = workloads.prepare(bench, name).command
    sentry = bench.compile("sentry", "-shared", "-fPIC", "-pthread")
    gap = bench.folder / "gap"
    first, pauses = [], []
    for _ in range(ROUNDS):
        gap.write_bytes(bytes(8))
        with started(bench, command, subprocess.DEVNULL, LD_PRELOAD=str(sentry)) as process:
            time.sleep(0.7)
            with gap.open("r+b") as file:
                file.write(bytes(8))
            first.append(first_data_ms(bench, process.pid))
            pauses.append(int.from_bytes(gap.read_bytes(), "little") / 1e6)
            if process.poll() is not None:
                raise Failed(f"{name} ended early, with status {process.returncode}")
    yield Row(f"First data, {name}", first, 200, " ms", f"{first[0]:.0f} ms with no cached plans")
    yield Row("  longest stop", pauses, 10, " ms", f"most {max(pauses):.2g} ms")


def speed(bench: Bench) -> Iterator[Row]:
    yield from ordinary(bench)
    for name in ("xz", "python3", "lammps"):
        yield from stock(bench, name)


BENCHMARKS: dict[str, Callable[[Bench], Iterator[Row]]] = {"attach": speed, "attach-cycles": cycles}
