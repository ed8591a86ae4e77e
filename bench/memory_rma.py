"""The benchmarks of --memory on one-sided accesses."""

import os
from collections.abc import Callable, Iterator
from statistics import median
from typing import Any

from measure import PROGRAMS, Bench, Failed, Row, Usage, interleave, program
from tracing import added

PATTERNS = ("sweep", "skewed", "uniform")
UNITS = ("word", "line", "page")
SIZES = (16, 256, 4096, 32768)
PUTS = 200_000
AMPLE = ("--budget", "1000%")
DISTRIBUTED = PROGRAMS.parents[1] / "tests/programs/traffic/distributed.c"


def windows_of(bench: Bench) -> dict[str, Any]:
    return {row["name"]: row for row in bench.report()["memory"] if row.get("rma")}


def spills(bench: Bench) -> Iterator[Row]:
    """Prints the table of docs/performance.md."""
    command = ["env", "OMPI_MCA_osc=sm", bench.compile("spills", "-lm", compiler="mpicc.openmpi"),
               PUTS]
    rates: dict[tuple[str, str], list[float]] = {}
    lost = 0
    for unit in UNITS:
        for size in SIZES:
            bench.weft(command, "--memory-granularity", unit, "--memory-counters", str(size),
                       "--profile-only", *AMPLE)
            rows = windows_of(bench)
            for pattern in PATTERNS:
                lost += abs(rows[pattern]["rma"] - PUTS)
                rates.setdefault((pattern, unit), []).append(1000 * rows[pattern]["spills"] / PUTS)
    print("| Pattern | Granularity |", " | ".join(f"{size:,}" for size in SIZES), "|")
    for pattern in PATTERNS:
        for unit in UNITS:
            cells = (f"{rate:,.{0 if rate >= 10 else 2}f}" for rate in rates[pattern, unit])
            print(f"| {pattern} | {unit} |", " | ".join(cells), "|")
    yield Row("counts lost, at any array size", [lost], 0, "")

    def put_ns(usage: Usage) -> float:
        return float(usage.stdout)

    rounds = interleave(5, alone=lambda: bench.weft(command, *AMPLE),
                        placed=lambda: bench.weft(command, "--memory", *AMPLE))
    beside = f"without it {median(put_ns(runs['alone']) for runs in rounds):.0f} ns"
    yield Row("--memory, for each put", added(rounds, "placed", put_ns), 200, " ns", beside)


def is_hot(row: Any) -> bool:
    found = tuple(row.get(f"hot_{key}") for key in ("rank", "begin", "end"))
    return found == (1, 4096 * 8, 4128 * 8) and not row["placement"]


def is_misplaced(row: Any) -> bool:
    return {(move["owner_rank"], move["to_rank"]) for move in row["placement"]} == {(0, 1), (1, 0)}


def is_quiet(row: Any) -> bool:
    return "advice" not in row and "hot_share" not in row


def windows(bench: Bench) -> Iterator[Row]:
    """Under the default budget. WEFT_BENCH_RUNS=3 makes it short."""
    runs = int(os.environ.get("WEFT_BENCH_RUNS", 20))
    binary = bench.folder / "distributed"
    bench.run([program("mpicc.openmpi"), "-O2", "-g", DISTRIBUTED, "-o", binary])
    cases: dict[str, tuple[str, Callable[[Any], bool], float]] = {
        "hot": ("a hot RMA range, found", is_hot, 95),
        "misplaced": ("a misplaced array, found", is_misplaced, 95),
        "placed": ("a well placed one, no alarm", is_quiet, 100),
        "uniform": ("random accesses, no alarm", is_quiet, 100),
    }
    for pattern, (title, is_right, target) in cases.items():
        right = 0
        for _ in range(runs):
            bench.weft([program("mpirun.openmpi"), "--oversubscribe", "-n", 2, binary, pattern],
                       "--memory")
            rows = windows_of(bench)
            if "matrix" not in rows:
                raise Failed("the window has no row")
            right += is_right(rows["matrix"])
        yield Row(title, [100 * right / runs], target, "%", f"{right} of {runs}", at_least=True)


BENCHMARKS = {run.__name__: run for run in (spills, windows)}
