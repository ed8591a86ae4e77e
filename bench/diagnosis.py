"""The benchmarks of the diagnosis: its speed, its memory, and predictions against real changes."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from measure import PROGRAMS, Bench, Command, Failed, Missing, Row, Usage, interleave, program
from messages import ONLY_MPI, compile_exchange, launch

ROUNDS, PREDICTION_ROUNDS = 5, 9
TARGET = 10  # million events a second and core
HALO_EVENTS_A_STEP = 20


def make_halo(bench: Bench, ranks: int, events: int) -> Path:
    tool = bench.weft_binary.parents[1] / "tests/make_halo"
    if not tool.is_file():
        raise Missing(f"{tool} is not built")
    shutil.rmtree(bench.recording, ignore_errors=True)
    bench.run([tool, bench.recording, ranks, events // ranks // HALO_EVENTS_A_STEP])
    return bench.recording


def diagnose(bench: Bench, *before: object) -> Usage:
    return bench.run([*before, bench.weft_binary, "report", bench.recording, "--csv", "diagnosis"])


def rate(bench: Bench, what: str) -> Row:
    """Everything counts, from opening the recording to the findings."""
    report = bench.report()
    events = report["diagnosis"]["events"]
    if not report["diagnosis"]["exact"] or not report["waits"]:
        raise Failed("the diagnosis did not match every message")
    runs = [diagnose(bench) for _ in range(ROUNDS)]
    beside = f"{median(events / run.wall_s / 1e6 for run in runs):.1f} by wall time"
    each = [events / run.cpu_s / 1e6 for run in runs]
    return Row(f"events diagnosed a core, {what}", each, TARGET, " M/s", beside, at_least=True)


def diagnosis(bench: Bench) -> Iterator[Row]:
    bench.weft(launch(2, [compile_exchange(bench), "pingpong", 1_000_000]), *ONLY_MPI)
    yield rate(bench, "ping-pong")
    for ranks in (16, 1000):
        make_halo(bench, ranks, 10_000_000)
        yield rate(bench, f"{ranks} ranks")

    def peak_mib(events: int) -> float:
        make_halo(bench, 16, events)
        return int(diagnose(bench, program("time"), "-f", "%M").stderr.split()[-1]) / 1024

    short, long = peak_mib(5_000_000), peak_mib(50_000_000)
    yield Row("memory, ten times the events", [long / short], 1.2, "", f"{short:.0f} MiB before")


def check(bench: Bench, what: str, command: Command, mended: Command, *change: str) -> Row:
    """The prediction is from a run at the default budget; the mended program runs alone."""
    predictions = []

    def predict() -> Usage:
        usage = bench.weft(command)
        tool = [bench.weft_binary, "report", bench.recording, "--json", *change]
        predictions.append(json.loads(bench.run(tool).stdout)["predictions"][0])
        return usage

    rounds = interleave(PREDICTION_ROUNDS, weft=predict, mended=lambda: bench.run(mended))
    real = [runs["mended"].wall_s for runs in rounds]
    predicted = [row["predicted_s"] for row in predictions]
    error = median(100 * (guess / truth - 1) for guess, truth in zip(predicted, real))
    before = median(row["baseline_s"] for row in predictions)
    beside = (f"{error:+.1f}%: {before:.2f} s to {median(predicted):.2f} s predicted, "
              f"{median(real):.2f} s real ({min(real):.2f} to {max(real):.2f})")
    return Row(f"prediction's error, {what}", [abs(error)], 5, "%", beside)


def whatif(bench: Bench) -> Iterator[Row]:
    changes = bench.compile("changes", "-g", "-fopenmp", compiler="mpicc.openmpi")
    for mode, ranks, change in (
        ("loop", 0, ["--balance", "triangle"]),
        ("lock", 0, ["--free-lock", "table_lock"]),
        ("pipeline", 0, ["--faster", "produce=50%"]),
        ("halo", 2, ["--faster", "boundary=75%"]),
        ("network", 2, ["--ideal-network"]),
    ):
        start = launch(ranks, [changes]) if ranks else [changes]
        yield check(bench, mode, [*start, mode, 0], [*start, mode, 1], *change)
    slab = launch(2, [program("lmp"), "-in", PROGRAMS / "slab.lammps", "-log", "none"])
    yield check(bench, "LAMMPS", slab, [*slab, "-var", "balanced", 1], "--balance", "*Verlet::run")


BENCHMARKS = {run.__name__: run for run in (diagnosis, whatif)}
