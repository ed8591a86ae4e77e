"""The benchmarks of --heap."""

from collections.abc import Iterator
from statistics import median

from measure import PROGRAMS, Bench, Command, Failed, Row, Usage, interleave, program
from tracing import added

NO_FUNCTIONS = ("--heap", "--exclude", "*")


def mean_ns(usage: Usage) -> float:
    return float(usage.stdout.split()[0])


def median_ns(usage: Usage) -> float:
    return float(usage.stdout.split()[1])


def allocation(bench: Bench) -> Iterator[Row]:
    """So few batches have a drawn block that the median one has none."""
    allocate = bench.compile("allocate")
    command = [allocate, 1 << 20]
    rounds = interleave(
        5,
        alone=lambda: bench.run(command),
        counted=lambda: bench.weft(command, *NO_FUNCTIONS, "--budget", "10%"),
        recorded=lambda: bench.weft(command, *NO_FUNCTIONS, "--budget", "off"),
    )
    beside = f"alone {median(median_ns(runs['alone']) for runs in rounds):.0f} ns"
    yield Row("malloc and free, counted", added(rounds, "counted", median_ns), 10, " ns", beside)
    yield Row("malloc and free, recorded", added(rounds, "recorded", mean_ns), 500, " ns", beside)

    def peak_mib(turns: int) -> float:
        run = [bench.weft_binary, "run", "-q", "--overwrite", "-o", bench.recording, *NO_FUNCTIONS]
        timer = [program("time"), "-f", "%M"]
        usage = bench.run([*timer, *run, "--budget", "off", "--", allocate, turns])
        if bench.report()["heap"]["recorded"] < turns:
            raise Failed("Weft did not record every allocation")
        return int(usage.stderr.split()[-1]) / 1024

    few, many = peak_mib(1 << 19), peak_mib(10 << 19)
    beside = f"{many:.0f} MiB against {few:.0f}"
    yield Row("memory, ten times the allocations", [many / few], 2, "x", beside)


def under_budget(bench: Bench, name: str, command: Command) -> Iterator[Row]:
    bench.weft(command, *NO_FUNCTIONS, "--budget", "off", "--profile-only")
    truth, found = bench.report()["heap"], []

    def measured() -> Usage:
        usage = bench.weft(command, *NO_FUNCTIONS)
        found.append(bench.report()["heap"])
        return usage

    rounds = interleave(5, alone=lambda: bench.run(command), weft=measured)
    slowdowns = [100 * (runs["weft"].wall_s / runs["alone"].wall_s - 1) for runs in rounds]
    rate = truth["allocations"] / median(runs["alone"].wall_s for runs in rounds) / 1e6
    turns = sum("stopped" in row for row in found)
    beside = f"{rate:.2g} million allocations a second; turns in {turns} of {len(found)} runs"
    yield Row(f"--heap on {name}", slowdowns, 5, "%", beside)
    for figure in ("allocations", "peak_bytes", "never_freed_bytes"):
        value = truth[figure]
        rows = [row for row in found if row.get(f"{figure}_accuracy") == "estimate"]
        if rows:
            errors = [row[f"{figure}_error"] for row in rows]
            offs = [abs(row[figure] - value) / error for row, error in zip(rows, errors)]
            beside = f"the truth is {value:,}, and the error {median(errors):,.0f}"
            yield Row(f"  {figure}: miss / error", offs, 1, "x", beside)


def heap(bench: Bench) -> Iterator[Row]:
    """The interpreters' own pools are switched off, so that every object is a block."""
    bench.env.update(PYTHONMALLOC="malloc", USE_ZEND_ALLOC="0")
    try:
        yield from under_budget(bench, "a tight loop", [bench.compile("allocate"), 1 << 26])
        yield from under_budget(bench, "python3", ["/usr/bin/python3", PROGRAMS / "work.py", 80])
        yield from under_budget(bench, "php", [program("php"), PROGRAMS / "work.php", 25])
    finally:
        del bench.env["PYTHONMALLOC"], bench.env["USE_ZEND_ALLOC"]


BENCHMARKS = {run.__name__: run for run in (allocation, heap)}
