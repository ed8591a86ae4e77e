"""The benchmarks of --order and weft replay. ORDER_ROUNDS and ORDER_REPLAYS make them shorter."""

import os
from collections.abc import Iterator
from functools import partial
from statistics import median

import workloads
from measure import PROGRAMS, Bench, Command, Row, Usage, interleave, program

ROUNDS = int(os.environ.get("ORDER_ROUNDS", "3"))
REPLAYS = int(os.environ.get("ORDER_REPLAYS", "100"))
PLAIN_RUNS = 10
VARYING = PROGRAMS.parents[1] / "tests/programs/order"
# Two fifths of each workload, since it is run a dozen times. Start-up then weighs more, not less.
SHORTER = {"5000x5000": ["3200x3200"], "numbers": ["fewer-numbers"], "140": ["56"],
           "-log": ["-var", "steps", "340", "-log"]}


def shortened(bench: Bench, name: str) -> Command:
    command = workloads.prepare(bench, name).command
    if "numbers" in command:
        numbers = (bench.folder / "numbers").read_bytes()
        (bench.folder / "fewer-numbers").write_bytes(numbers[: len(numbers) * 2 // 5])
    return [word for given in map(str, command) for word in SHORTER.get(given, [given])]


def replay(bench: Bench, command: Command) -> Usage:
    return bench.run([bench.weft_binary, "replay", bench.folder / "ordered", "--", *command])


def record(bench: Bench, command: Command) -> Usage:
    tool = [bench.weft_binary, "run", "-q", "--overwrite", "-o", bench.folder / "ordered"]
    return bench.run([*tool, "--order", "--", *command])


def repeats(bench: Bench) -> Iterator[Row]:
    """Waiting threads sleep, since the programs have more of them than there may be cores."""
    for name, source, compiler, flag in (
        ("pthreads and C11", "threads.c", "gcc", "-pthread"),
        ("C++ threads", "standard.cpp", "g++", "-pthread"),
        ("OpenMP on libgomp", "openmp.c", "gcc", "-fopenmp"),
        ("OpenMP on libomp", "openmp.c", "clang", "-fopenmp"),
    ):
        binary = bench.folder / "varying"
        bench.run([program(compiler), "-O2", "-g", flag, VARYING / source, "-o", binary])
        command = ["env", "OMP_WAIT_POLICY=passive", binary]
        runs = [bench.run(command).stdout.splitlines() for _ in range(PLAIN_RUNS)]
        varying = sum(len(set(lines)) > 1 for lines in zip(*runs))
        recorded = record(bench, command).stdout
        same = sum(replay(bench, command).stdout == recorded for _ in range(REPLAYS))
        beside = f"alone, {varying} of {len(runs[0])} lines vary in {PLAIN_RUNS} runs"
        yield Row(f"same replays, {name}", [same], REPLAYS, "", beside, at_least=True)


def speed(name: str, bench: Bench) -> Iterator[Row]:
    command = shortened(bench, name)
    record(bench, command)
    rounds = interleave(
        ROUNDS,
        alone=lambda: bench.run(command),
        measured=lambda: bench.weft(command),
        ordered=lambda: record(bench, command),
        replayed=lambda: replay(bench, command),
    )

    def added(runs: dict[str, Usage], to: str) -> float:
        return 100 * (runs["ordered"].wall_s - runs[to].wall_s) / runs["alone"].wall_s

    stored = sum(file.stat().st_size for file in (bench.folder / "ordered").glob("*.order"))
    events = int(rounds[-1]["replayed"].stderr.rsplit("weft: replayed", 1)[1].split()[0])
    beside = (f"{median(added(runs, 'alone') for runs in rounds):.1f}% with the measuring; "
              f"{events:,} events in {stored:,} bytes")
    yield Row(f"--order on {name}", [added(runs, "measured") for runs in rounds], 5, "%", beside)
    yield Row(f"replay of {name}",
              [runs["replayed"].wall_s / runs["alone"].wall_s for runs in rounds], 2, "x")


BENCHMARKS = {"replays": repeats} | {
    f"order-{name}": partial(speed, name) for name in workloads.STOCK
}
