"""The benchmarks of --memory on loads and stores. SHARING_ROUNDS=N shortens them."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

import workloads
from measure import PROGRAMS, Bench, Command, Row, Usage, interleave, program

SOURCES = PROGRAMS.parents[1] / "tests/programs/sharing"
SUITE = json.loads((SOURCES / "suite.json").read_text())
LENGTH_MS = "250"
PADDED = {"array": "x2000", "struct": "x8000", "heap": "x2000"}


def rounds_or(usual: int) -> int:
    return int(os.environ.get("SHARING_ROUNDS", usual))


def build(bench: Bench, case: Any, *flags: str) -> Path:
    output = bench.folder / "-".join((case["name"], *flags))
    compiler = program("mpicc.openmpi" if "ranks" in case else "gcc")
    bench.run([compiler, "-O2", "-g", "-pthread", *case.get("flags", []), *flags,
               SOURCES / case["source"], "-o", output])
    return output


def is_right(case: Any, report: Any) -> bool:
    """The object has its verdict, and a finding exactly if it is contended."""
    rows = [row for row in report["memory"] if re.search(case["object"], row["name"])]
    kinds = {row["kind"] for row in report["findings"] if row["kind"].endswith("_sharing")}
    is_control = case["sharing"] in ("none", "read")
    # `pair` holds the progress counters, which the threads do share.
    others = [row for row in report["memory"] if row["name"] != "pair"]
    if is_control and any(row["sharing"] in ("true", "false") for row in others):
        return False
    wanted = set() if is_control else {f"{case['sharing']}_sharing"}
    return bool(rows) and rows[0]["sharing"] == case["sharing"] and kinds == wanted


def sharing(bench: Bench) -> Iterator[Row]:
    rounds = rounds_or(20)
    for case in SUITE:
        command = [build(bench, case), case.get("length", LENGTH_MS), *case.get("arguments", [])]
        if "ranks" in case:
            command = [program("mpirun.openmpi"), "-n", case["ranks"], *command]
        right = crowded = 0
        for _ in range(rounds):
            crowded += "crowded" in bench.weft(command, "--memory").stderr
            right += is_right(case, bench.report())
        target = 100 if case["sharing"] in ("none", "read") else 95
        beside = f"{case['sharing']} in {right} of {rounds} runs"
        if crowded:
            beside += f"; in {crowded}, a busy machine kept the threads from running at once"
        yield Row(f"verdict: {case['name']}", [100 * right / rounds], target, "%", beside,
                  at_least=True)


def padding_of(bench: Bench, case: Any) -> Row:
    plain, padded = ([build(bench, case, *flags), PADDED[case["name"]]]
                     for flags in ((), ("-DPADDED",)))
    weft_s = bench.weft(plain, "--memory").wall_s
    gain_s = sum(row.get("gain_s") or 0 for row in bench.report()["memory"])
    rounds = interleave(rounds_or(3), plain=lambda: bench.run(plain),
                        padded=lambda: bench.run(padded))
    speedups = [runs["plain"].wall_s / runs["padded"].wall_s for runs in rounds]
    beside = f"saved {1 - 1 / median(speedups):.0%}; Weft said at most {gain_s / weft_s:.0%}"
    return Row(f"padding speeds up: {case['name']}", speedups, 1.2, "x", beside, at_least=True)


def padding(bench: Bench) -> Iterator[Row]:
    return (padding_of(bench, case) for case in SUITE if case["name"] in PADDED)


def slowdown(bench: Bench, name: str, command: Command) -> Iterator[Row]:
    reports = []

    def measured() -> Usage:
        usage = bench.weft(command, "--memory")
        reports.append(bench.report())
        return usage

    bench.weft(command, "--memory")  # warms the caches
    rounds = interleave(rounds_or(3), alone=lambda: bench.run(command), weft=measured)
    predicted = median(report["cost"]["predicted"] for report in reports)
    coverage = median(report["memory_summary"]["address_coverage"] for report in reports)
    yield Row(f"--memory on {name}",
              [100 * (runs["weft"].wall_s / runs["alone"].wall_s - 1) for runs in rounds], 5, "%",
              f"{coverage:.0%} of samples had an address")
    yield Row(f"--memory on {name}, observed",
              [100 * report["cost"]["observed"] for report in reports], 5, "%",
              f"predicted {predicted:.1%}")


def memory_budget(bench: Bench) -> Iterator[Row]:
    for name in ("gm", "nwchem"):
        yield from slowdown(bench, name, workloads.prepare(bench, name).command)


BENCHMARKS = {run.__name__: run for run in (sharing, padding, memory_budget)}
