"""The benchmarks of tracing itself, beside uftrace: calls, size, coverage, start-up and locks."""

import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

from measure import (
    PROGRAMS, Bench, Command, Failed, Missing, Row, Usage, bytes_in, interleave, program,
)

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


def traced_share_of_locks(bench: Bench) -> float | None:
    """Of the last recording; None if the wrappers were not in throughout."""
    rows = [row for row in bench.report()["functions"] if row["name"] == "pthread_mutex_lock"]
    if not rows or not rows[0]["calls_exact"]:
        return None
    return float(1 - rows[0].get("untraced_calls", 0) / rows[0]["calls"])


def lock(bench: Bench) -> Iterator[Row]:
    """The largest budget keeps the wrappers in. It also traces a few calls."""
    loop = bench.compile("loop", "-pthread")
    command = [loop, "lock", 10_000_000]
    shares = []

    def wrapped() -> Usage:
        usage = bench.weft(command, "--budget", "1000%")
        share = traced_share_of_locks(bench)
        if share is None:
            raise Failed("the wrappers took turns even at the largest budget")
        shares.append(share)
        return usage

    rounds = interleave(
        7,
        alone=lambda: bench.run(command),
        wrapped=wrapped,
        default=lambda: bench.weft(command),
        peer=lambda: bench.uftrace([loop, "lock", 500_000], "--force"),
    )
    own, default, peer = (added(rounds, name, turn_ns) for name in ("wrapped", "default", "peer"))
    beside = (
        f"{median(shares):.2%} traced; {median(default):.1f} ns at the default budget; "
        f"uftrace {median(peer):.0f}"
    )
    yield Row("uncontended lock and unlock", own, 15, " ns", beside)


BENCHMARKS = {run.__name__: run for run in (call, size, coverage, startup, lock)}
