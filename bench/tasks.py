"""The benchmarks of user-level threads."""

from collections.abc import Iterator
from pathlib import Path
from statistics import median

from measure import PROGRAMS, Bench, Command, Failed, Missing, Row, interleave, program
from tracing import added, turn_ns

TURNS = 1_000_000
SWITCHES_A_TURN = 2
NO_FUNCTIONS = ("--budget", "off", "--exclude", "*")


def compile_switches(bench: Bench) -> Path:
    if not bench.run(["gcc", "-print-file-name=libboost_context.so"]).stdout.startswith(b"/"):
        raise Missing("libboost_context is not installed")
    return bench.compile("switches", "-lboost_context")


def added_to_switch(bench: Bench, what: str, steps: int) -> Row:
    command = [compile_switches(bench), "pair", TURNS, steps]
    rounds = interleave(
        7, alone=lambda: bench.run(command), weft=lambda: bench.weft(command, *NO_FUNCTIONS)
    )
    if [row["switches"] for row in bench.report()["tasks"]] != [TURNS]:
        raise Failed("Weft did not trace every switch")
    alone = median(turn_ns(runs["alone"]) for runs in rounds) / SWITCHES_A_TURN
    each = [ns / SWITCHES_A_TURN for ns in added(rounds, "weft", turn_ns)]
    return Row(f"added to a switch, {what}", each, 40, " ns", f"one alone takes {alone:.0f}")


def switch(bench: Bench) -> Iterator[Row]:
    """With no work between switches, the program waits for the monitor."""
    yield added_to_switch(bench, "with work", 300)
    yield added_to_switch(bench, "tight loop", 0)


def crowd(bench: Bench) -> Iterator[Row]:
    """The peak is that of the largest process, which is the monitor."""
    switches = compile_switches(bench)

    def peak_mib(count: int) -> float:
        timer = [program("time"), "-f", "%M"]
        run = [bench.weft_binary, "run", "-q", "--overwrite", "-o", bench.recording]
        usage = bench.run([*timer, *run, "--budget", "off", "--", switches, "crowd", count])
        if sum(row["count"] for row in bench.report()["tasks"]) != count:
            raise Failed("Weft did not see every task")
        return int(usage.stderr.split()[-1]) / 1024

    few, many = peak_mib(100_000), peak_mib(1_000_000)
    beside = f"{many:.0f} MiB against {few:.0f}"
    yield Row("memory, a million tasks / 100,000", [many / few], 2, "x", beside)


def slowdown(bench: Bench, what: str, command: Command, rounds: int) -> Row:
    """At the default budget, with warm caches."""
    bench.weft(command)
    results = interleave(rounds, alone=lambda: bench.run(command), weft=lambda: bench.weft(command))
    report = bench.report()
    if not report.get("tasks"):
        raise Failed("Weft saw no task")
    each = [100 * (runs["weft"].wall_s / runs["alone"].wall_s - 1) for runs in results]
    alone_s = median(runs["alone"].wall_s for runs in results)
    cost = report["cost"]
    beside = f"alone {alone_s:.2f} s; observed {cost['observed']:.1%}, fixed {cost['fixed']:.1%}"
    return Row(f"slowdown, {what}", each, 5, "%", beside)


def fibers(bench: Bench) -> Iterator[Row]:
    for yields, rounds in (200_000, 9), (2_000_000, 3):
        command = [program("php"), PROGRAMS / "fibers.php", yields]
        yield slowdown(bench, f"PHP, {yields:,} yields", command, rounds)


def coroutines(bench: Bench) -> Iterator[Row]:
    tool = program("qemu-img")
    bench.run([tool, "create", "-f", "qcow2", "disk.qcow2", "256M"])
    for writes, rounds in (50_000, 9), (300_000, 3):
        command = [tool, "bench", "-w", "-c", writes, "-d", 8, "-f", "qcow2", "disk.qcow2"]
        yield slowdown(bench, f"qemu-img, {writes:,} writes", command, rounds)


BENCHMARKS = {run.__name__: run for run in (switch, crowd, fibers, coroutines)}
