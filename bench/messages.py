"""The benchmarks of MPI calls, beside EZTrace."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from measure import Bench, Command, Failed, Row, Usage, bytes_in, interleave, program
from tracing import added, ratios, turn_ns

ROUNDS = 7
TURNS = 1_000_000
CALLS_A_TURN = 2
ONLY_MPI = ("--budget", "off", "--exclude", "*")


def launch(ranks: int, command: Command) -> Command:
    return [program("mpirun.openmpi"), "-np", ranks, *command]


def compile_exchange(bench: Bench) -> Path:
    return bench.compile("exchange", compiler="mpicc.openmpi")


def check_recorded(bench: Bench, name: str, calls: int) -> None:
    rows = [row for row in bench.report()["functions"] if row["name"] == name]
    if [(row["calls"], row.get("untraced_calls", 0)) for row in rows] != [(calls, 0)]:
        raise Failed(f"Weft did not trace every {name}")


def added_to_calls(bench: Bench, command: Command, name: str, other: str) -> Row:
    """One rank leaves the other core to the monitor."""
    rounds = interleave(
        ROUNDS, alone=lambda: bench.run(command), weft=lambda: bench.weft(command, *ONLY_MPI)
    )
    check_recorded(bench, name, TURNS)
    alone = median(turn_ns(runs["alone"]) for runs in rounds) / CALLS_A_TURN
    each = [ns / CALLS_A_TURN for ns in added(rounds, "weft", turn_ns)]
    return Row(f"added to {name}, {other}", each, 60, " ns", f"a call alone takes {alone:.0f}")


def mpi(bench: Bench) -> Iterator[Row]:
    exchange = compile_exchange(bench)
    yield added_to_calls(bench, launch(1, [exchange, "self", TURNS]), "MPI_Send", "MPI_Recv")
    yield added_to_calls(bench, launch(1, [exchange, "put", TURNS]), "MPI_Put", "MPI_Win_flush")


def shmem(bench: Bench) -> Iterator[Row]:
    # With its memory hooks, Debian's OpenSHMEM crashes as it ends.
    launcher = [program("oshrun"), "--mca", "memory", "^patcher", "-np", 1]
    command = [*launcher, bench.compile("shmem_put", compiler="oshcc"), TURNS]
    yield added_to_calls(bench, command, "shmem_long_p", "shmem_long_g")


def roundtrip(bench: Bench) -> Iterator[Row]:
    """Two ranks take both cores, so the monitor's time is theirs."""
    command = [compile_exchange(bench), "pingpong", TURNS]
    folder = bench.folder / "eztrace"

    def peer() -> Usage:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        usage = bench.run(launch(2, [program("eztrace"), "-o", folder, "-t", "openmpi", *command]))
        usage.stdout = next(line for line in usage.stdout.splitlines() if line[:1].isdigit())
        return usage

    rounds = interleave(
        ROUNDS,
        alone=lambda: bench.run(launch(2, command)),
        weft=lambda: bench.weft(launch(2, command), *ONLY_MPI),
        peer=peer,
    )
    check_recorded(bench, "MPI_Send", 2 * TURNS)
    alone = median(turn_ns(runs["alone"]) for runs in rounds)
    ours, theirs = (added(rounds, name, turn_ns) for name in ("weft", "peer"))
    beside = f"{median(ours):.0f} ns; EZTrace {median(theirs):.0f}; alone {alone:.0f}"
    yield Row("added to a round trip / EZTrace's", ratios(ours, theirs), 0.5, "x", beside)

    size, peer_size = bytes_in(bench.recording) / TURNS, bytes_in(folder) / TURNS
    beside = f"{size:.1f} bytes; EZTrace {peer_size:.0f}"
    yield Row("bytes a round trip / EZTrace's", [size / peer_size], 0.25, "x", beside)


BENCHMARKS = {run.__name__: run for run in (mpi, shmem, roundtrip)}
