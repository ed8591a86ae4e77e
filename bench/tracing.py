"""The benchmarks of tracing itself, beside uftrace: calls, size, coverage, start-up and locks."""

import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

from measure import PROGRAMS, Bench, Command, Failed, Missing, Row, Usage, interleave, program

TRACE_ALL = ("--budget", "off", "--functions", "*")
Rounds = list[dict[str, Usage]]


def added(rounds: Rounds, name: str, figure: Callable[[Usage], float]) -> list[float]:
    """For each round, how much larger a figure is in one variant than in the program alone."""
    return [figure(runs[name]) - figure(runs["alone"]) for runs in rounds]


def ratios(tops: list[float], bottoms: list[float]) -> list[float]:
    return [top / bottom for top, bottom in zip(tops, bottoms)]


def turn_ns(usage: Usage) -> float:
    return float(usage.stdout)


def wall_ms(usage: Usage) -> float:
    return usage.wall_s * 1e3


def shared_python(bench: Bench) -> Path:
    library = "libpython3.11.so.1.0"
    if not bench.run(["gcc", f"-print-file-name={library}"]).stdout.startswith(b"/"):
        raise Missing(f"{library} is not installed")
    return bench.compile("python", f"-l:{library}")


def real_cargo(bench: Bench) -> str:
    """With rustup, the cargo on the PATH is only a small launcher."""
    if shutil.which("rustup"):
        return bench.run(["rustup", "which", "cargo"]).stdout.decode().strip()
    return program("cargo")


def call(bench: Bench) -> Iterator[Row]:
    loop, calls = bench.compile("loop", "-pthread"), 10_000_000
    command = [loop, "call", calls]
    rounds = interleave(
        5,
        alone=lambda: bench.run(command),
        floor=lambda: bench.run([loop, "clocks", calls]),
        weft=lambda: bench.weft(command, *TRACE_ALL),
        peer=lambda: bench.uftrace(command, "--no-libcall", "-P", "^leaf$"),
    )
    if bench.report()["run"]["events"] < 2 * calls or bench.peer_calls() != calls:
        raise Failed("a tool did not record every call")

    weft, floor, peer = (added(rounds, name, turn_ns) for name in ("weft", "floor", "peer"))
    beside = f"{median(weft):.1f} ns; floor {median(floor):.1f}; uftrace {median(peer):.0f}"
    yield Row("traced call in the thread / two rdtsc", ratios(weft, floor), 1.6, "x", beside)

    weft, peer = (added(rounds, name, lambda u: u.cpu_s * 1e9 / calls) for name in ("weft", "peer"))
    beside = f"{median(weft):.1f} ns; uftrace {median(peer):.0f}"
    yield Row("traced call, total CPU / uftrace's", ratios(weft, peer), 0.25, "x", beside)


def size(bench: Bench) -> Iterator[Row]:
    def bytes_in(folder: Path) -> int:
        return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())

    command = [shared_python(bench), PROGRAMS / "work.py", 5]
    bench.weft(command, *TRACE_ALL)
    run = bench.report()["run"]
    if not run["complete"]:
        raise Failed("the recording does not hold every event")
    events = run["events"]
    bench.uftrace(command, "--no-libcall", "-P", ".@libpython")
    peer = bytes_in(bench.peer_recording) / (2 * bench.peer_calls())
    beside = f"{events / 1e6:.1f} million events; uftrace {peer:.1f}"
    yield Row("bytes an event, CPython", [bytes_in(bench.recording) / events], 2, "", beside)


def coverage(bench: Bench) -> Iterator[Row]:
    subjects: dict[str, Callable[[], Command]] = {
        "libpython": lambda: [shared_python(bench), "-V"],
        "liblammps": lambda: [program("lmp"), "-h"],
        "cargo": lambda: [real_cargo(bench), "-V"],
    }
    for name, find in subjects.items():
        command = find()
        bench.weft(command, "--functions", "*")
        modules = [row for row in bench.report()["modules"] if row["name"].startswith(name)]
        if not modules:
            raise Failed(f"the report does not list {name}")
        probed, functions = modules[0]["probed"], modules[0]["functions"]
        beside = f"{probed} of {functions}; uftrace {peer_coverage(bench, command, name)}"
        share = 100 * probed / functions
        yield Row(f"functions probed, {name}", [share], 99, "%", beside, at_least=True)


def peer_coverage(bench: Bench, command: Command, module: str) -> str:
    pattern = f".@{module}" if module.startswith("lib") else "."
    try:
        usage = bench.uftrace(command, "--no-libcall", "-P", pattern, "--debug-domain=dynamic:1")
    except Failed:
        return "failed"
    counts = re.search(r"total: +(\d+)\n.*patched: +(\d+)", usage.stderr)
    return f"{counts[2]} of {counts[1]}" if counts else "gave no figure"


def start_times(bench: Bench, command: Command, count: int, *options: str) -> list[list[float]]:
    """Milliseconds added by Weft with a cold and a warm plan cache, and by uftrace."""
    bench.weft(command, *options)  # A cold run leaves the cache warm, too.
    rounds = interleave(
        count,
        alone=lambda: bench.run(command),
        cold=lambda: bench.weft(command, *options, cold=True),
        warm=lambda: bench.weft(command, *options),
        peer=lambda: bench.uftrace(command, "-P", "."),
    )
    return [added(rounds, name, wall_ms) for name in ("cold", "warm", "peer")]


def startup(bench: Bench) -> Iterator[Row]:
    *weft, peer = start_times(bench, [bench.compile("loop", "-pthread"), "call", 1], 21)
    for cache, times in zip(("cold", "warm"), weft):
        beside = f"uftrace {median(peer):.0f} ms"
        yield Row(f"start-up, small program, {cache}", times, 20, " ms", beside)

    *weft, peer = start_times(bench, [real_cargo(bench), "-V"], 3, "--functions", "*")
    for cache, times in zip(("cold", "warm"), weft):
        beside = f"{median(times):.0f} ms; uftrace {median(peer):.0f}"
        yield Row(f"start-up, cargo, {cache} / uftrace's", ratios(times, peer), 0.1, "x", beside)


def traced_share_of_locks(bench: Bench, command: Command, budget: str) -> float | None:
    """The share of the calls that were traced, or None if the wrappers were not in throughout."""
    bench.weft(command, "--budget", budget)
    rows = [row for row in bench.report()["functions"] if row["name"] == "pthread_mutex_lock"]
    if not rows or not rows[0]["calls_exact"]:
        return None
    return float(1 - rows[0].get("untraced_calls", 0) / rows[0]["calls"])


def lock(bench: Bench) -> Iterator[Row]:
    """Under a small budget the wrappers take turns, and under a large one they trace many calls."""
    loop = bench.compile("loop", "-pthread")
    command = [loop, "lock", 10_000_000]
    for budget in ("150%", "200%", "300%", "500%", "1000%"):
        share = traced_share_of_locks(bench, command, budget)
        if share is not None:
            break
    if share is None or share > 0.5:
        raise Failed("at no budget do the wrappers stay in and mostly count")

    rounds = interleave(
        5,
        alone=lambda: bench.run(command),
        mixed=lambda: bench.weft(command, "--budget", budget),
        traced=lambda: bench.weft([loop, "lock", 2_000_000], "--budget", "off"),
        default=lambda: bench.weft(command),
        peer=lambda: bench.uftrace([loop, "lock", 500_000], "--force"),
    )
    mixed, traced, default, peer = (
        added(rounds, name, turn_ns) for name in ("mixed", "traced", "default", "peer")
    )
    counted = [(both - share * full) / (1 - share) for both, full in zip(mixed, traced)]
    beside = (
        f"{median(mixed):.1f} ns at {budget} with {share:.0%} traced; all traced "
        f"{median(traced):.0f}; default budget {median(default):.1f}; uftrace {median(peer):.0f}"
    )
    yield Row("uncontended lock and unlock, counted", counted, 15, " ns", beside)


BENCHMARKS = {run.__name__: run for run in (call, size, coverage, startup, lock)}
