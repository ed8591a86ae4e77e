"""Measures Weft against its speed targets, beside uftrace. docs/performance.md gives the method."""

import argparse
import re
import shutil
import sys
import tempfile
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


def lock(bench: Bench) -> Iterator[Row]:
    loop = bench.compile("loop", "-pthread")
    rounds = interleave(
        5,
        alone=lambda: bench.run([loop, "lock", 10_000_000]),
        weft=lambda: bench.weft([loop, "lock", 10_000_000]),
        peer=lambda: bench.uftrace([loop, "lock", 500_000], "--force"),
    )
    beside = f"uftrace {median(added(rounds, 'peer', turn_ns)):.0f} ns"
    yield Row("uncontended lock and unlock", added(rounds, "weft", turn_ns), 15, " ns", beside)


def slowdown(bench: Bench, name: str, command: Command) -> Row:
    bench.weft(command)
    rounds = interleave(7, alone=lambda: bench.run(command), weft=lambda: bench.weft(command))
    bench.weft(command)
    estimate = f"Weft's estimate {bench.report()['cost']['observed']:.1%}"
    alone = [wall_ms(runs["alone"]) for runs in rounds]
    percents = [100 * ratio for ratio in ratios(added(rounds, "weft", wall_ms), alone)]
    beside = f"{median(alone):.0f} ms alone; {estimate}"
    return Row(f"default budget, {name}", percents, 5, "%", beside)


def budget(bench: Bench) -> Iterator[Row]:
    (bench.folder / "numbers").write_text("".join(f"{n}\n" for n in range(1_500_000)))
    loop = bench.compile("loop", "-pthread")
    yield slowdown(bench, "hot tiny function", [loop, "call", 2**29])
    yield slowdown(bench, "nothing but locking", [loop, "lock", 2**25])
    yield slowdown(bench, "python3", [program("/usr/bin/python3"), PROGRAMS / "work.py", 60])
    for line in (
        "gm convert -size 2000x2000 gradient: -blur 0x8 -resize 50% null:",
        "xz -T2 -2 -c numbers",
        "zstd -T2 -12 -B2M -c numbers",
    ):
        name, *arguments = line.split()
        yield slowdown(bench, name, [program(name), *arguments])


BENCHMARKS = {run.__name__: run for run in (call, size, coverage, startup, lock, budget)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--weft", type=Path, default=PROGRAMS.parents[1] / "build/bin/weft")
    arguments = parser.parse_args()
    for name in set(arguments.names) - set(BENCHMARKS):
        parser.error(f"no benchmark is named {name}; there are {', '.join(BENCHMARKS)}")

    layout = "{:38} {:>8} {:>10} {:>8}  {:4}  {}"
    print(layout.format("", "target", "measured", "noise", "met", "beside"))
    status = 0
    # Recordings go beside the build, since the temporary folder may be in memory.
    weft = arguments.weft.resolve()
    with tempfile.TemporaryDirectory(prefix="bench-", dir=weft.parents[1]) as folder:
        for name in arguments.names or BENCHMARKS:
            try:
                for row in BENCHMARKS[name](Bench(weft, Path(folder))):
                    print(layout.format(*row.cells()), flush=True)
            except Missing as reason:
                print(f"{name}: skipped: {reason}")
            except Failed as reason:
                print(f"{name}: failed: {reason}")
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
