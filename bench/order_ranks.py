"""The benchmarks of replaying ranks, and of exploring.

BENCH_SHARE=0.1 in the environment makes a tenth of the runs.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import workloads
from measure import PROGRAMS, Bench, Command, Failed, Row, Usage, program

SOURCES = PROGRAMS.parents[1] / "tests/programs"
# More ranks than cores; and the default component for windows crashes in a compare-and-swap.
OPEN_MPI = ("--oversubscribe", "--bind-to", "none", "--mca", "mpi_yield_when_idle", 1,
            "-x", "OMP_WAIT_POLICY=passive", "--mca", "odls_base_sigkill_timeout", 0,
            "--mca", "osc", "sm,pt2pt", "-n", 3)
THREAD_BUGS = ("unready", "overdraft", "inversion", "lost_wakeup", "first_chunk", "tasks")
RANK_BUGS = ("arrival", "stolen", "lost_update")
ALONE_RUNS = 3
SEEDS = 3


def share_of(count: int) -> int:
    return max(1, round(count * float(os.environ.get("BENCH_SHARE", 1))))


def compile_test(bench: Bench, source: str, compiler: str) -> Path:
    output = bench.folder / Path(source).stem
    bench.run([program(compiler), "-O2", "-g", "-fopenmp", SOURCES / source, "-o", output])
    return output


def run_to_any_end(bench: Bench, command: Command) -> tuple[int, str]:
    usage = bench.run(["sh", "-c", '"$@" >&2; echo $?', "sh", *command])
    return int(usage.stdout), usage.stderr


def replay(bench: Bench, command: Command) -> Usage:
    return bench.run([bench.weft_binary, "replay", bench.recording, "--", *command])


def replay_gives(bench: Bench, command: Command, recorded: bytes) -> bool:
    # Launchers that start together would race for one session folder.
    with tempfile.TemporaryDirectory() as folder:
        try:
            return replay(bench, ["env", f"TMPDIR={folder}", *command]).stdout == recorded
        except Failed as reason:
            print(f"    {reason}", flush=True)
            return False


def repeats(bench: Bench, what: str, command: Command) -> Iterator[Row]:
    """Each line of the output is a scene."""
    alone = [bench.run(command).stdout.splitlines() for _ in range(ALONE_RUNS)]
    varying = sum(len(set(lines)) > 1 for lines in zip(*alone))
    if not varying:
        raise Failed(f"{what} did not vary when run alone")
    recorded, count = bench.weft(command, "--order").stdout, share_of(100)
    with ThreadPoolExecutor(2) as pool:
        same = sum(pool.map(lambda _: replay_gives(bench, command, recorded), range(count)))
    yield Row(f"same replays: {what}", [same], count, "", at_least=True,
              beside=f"{varying} of {len(alone[0])} scenes vary alone")


def on_open_mpi(bench: Bench, source: str) -> Command:
    return [program("mpirun.openmpi"), *OPEN_MPI, compile_test(bench, source, "mpicc.openmpi")]


def replay_messages(bench: Bench) -> Iterator[Row]:
    return repeats(bench, "MPI messages", on_open_mpi(bench, "order_ranks/messages.c"))


def replay_windows(bench: Bench) -> Iterator[Row]:
    return repeats(bench, "MPI windows", on_open_mpi(bench, "order_ranks/windows.c"))


def replay_hybrid(bench: Bench) -> Iterator[Row]:
    return repeats(bench, "MPI and threads", on_open_mpi(bench, "order_ranks/hybrid.c"))


def replay_shmem(bench: Bench) -> Iterator[Row]:
    launcher = [program("oshrun"), "--mca", "memory", "^patcher", *OPEN_MPI]
    return repeats(bench, "OpenSHMEM",
                   [*launcher, compile_test(bench, "order_ranks/symmetric.c", "oshcc")])


def runs_to_find(bench: Bench, command: Command, runs: int, seed: int) -> int:
    """One more than `runs` if nothing fails."""
    shutil.rmtree(bench.recording, ignore_errors=True)
    status, errors = run_to_any_end(bench, [bench.weft_binary, "explore", "-o", bench.recording,
                                            "--runs", runs, "--seed", seed, "--", *command])
    found = re.search(r"^weft: run (\d+) of", errors, re.M)
    if status != (1 if found else 0):
        raise Failed(f"weft explore gave status {status}: {errors[-300:]}")
    return int(found[1]) if found else runs + 1


def finds(bench: Bench, command: Command, plain_runs: int, at_once: int) -> Row:
    with ThreadPoolExecutor(at_once) as pool:
        ends = pool.map(lambda _: run_to_any_end(bench, ["timeout", 10, *command]),
                        range(plain_runs))
        failed = sum(status != 0 for status, _ in ends)
    runs = [float(runs_to_find(bench, command, 100, seed)) for seed in range(share_of(SEEDS))]
    return Row(f"runs to find {command[-1]}", runs, 100, "",
               f"at most {max(runs):.0f}; {failed} of {plain_runs} plain runs fail")


def false_alarms(bench: Bench, command: Command, bugs: tuple[str, ...], runs: int) -> Row:
    alarms = sum(runs_to_find(bench, [*command, bug, "fixed"], runs, 0) <= runs for bug in bugs)
    return Row("corrected programs that fail", [alarms], 0, "", f"of {len(bugs)}, in {runs} runs")


def explore_threads(bench: Bench) -> Iterator[Row]:
    command = [compile_test(bench, "explore/threads.c", "gcc")]
    for bug in THREAD_BUGS:
        yield finds(bench, [*command, bug], share_of(1000), 4)
    yield false_alarms(bench, command, THREAD_BUGS, share_of(40))


def explore_ranks(bench: Bench) -> Iterator[Row]:
    """MPICH's ranks spin, so with too few cores its plain runs would fail too."""
    command = on_open_mpi(bench, "explore/ranks.c")
    for bug in RANK_BUGS:
        yield finds(bench, [*command, bug], share_of(10), 1)
    yield false_alarms(bench, command, RANK_BUGS, share_of(10))


def speed(bench: Bench, name: str) -> Iterator[Row]:
    command = workloads.prepare(bench, name).command
    runs: dict[str, Callable[[], Usage]] = {
        "alone": lambda: bench.run(command),
        "usual": lambda: bench.weft(command),
        "order": lambda: bench.weft(command, "--order"),
        "replay": lambda: replay(bench, command),
    }

    def afresh(variant: str) -> Usage:
        for file in bench.folder.glob("water.*"):  # NWChem would start from its last Hessian
            file.unlink()
        return runs[variant]()

    # A replay needs the recording just before it, so the order does not rotate.
    rounds = [{variant: afresh(variant) for variant in runs} for _ in range(share_of(3))]

    def percents(variant: str, base: str) -> list[float]:
        return [100 * (each[variant].wall_s / each[base].wall_s - 1) for each in rounds]

    yield Row(f"--order adds to weft run: {name}", percents("order", "usual"), 5, "%",
              f"{median(percents('order', 'alone')):.1f}% over the plain run")
    yield Row(f"replay / plain run: {name}",
              [each["replay"].wall_s / each["alone"].wall_s for each in rounds], 2, "x")


def order_lammps_mpi(bench: Bench) -> Iterator[Row]:
    return speed(bench, "lammps-mpi")


def order_nwchem(bench: Bench) -> Iterator[Row]:
    return speed(bench, "nwchem")


BENCHMARKS = {run.__name__.replace("_", "-"): run
              for run in (replay_messages, replay_windows, replay_hybrid, replay_shmem,
                          explore_threads, explore_ranks, order_lammps_mpi, order_nwchem)}
