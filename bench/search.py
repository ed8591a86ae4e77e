"""The benchmarks of --search: the time that it takes to find each planted bottleneck."""

import dataclasses
import math
import threading
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from measure import PROGRAMS, Bench, Command, Row, Usage, interleave, program

SOURCES = PROGRAMS.parents[1] / "tests" / "programs" / "search"
LIMIT_S = 40
CONTROL_S = 2


@dataclasses.dataclass
class Plant:
    source: str
    hypothesis: str
    title: str  # of the hypothesis, as the live lines have it
    steps: tuple[str, ...]  # of the focus that is to be found

    def is_told_in(self, text: str) -> bool:
        return any(f" s: {self.title} " in line and all(step in line for step in self.steps)
                   for line in text.splitlines())

    def row_in(self, rows: list[Any]) -> Any:
        """The first true experiment at that focus, or None."""
        found = (row for row in rows
                 if (row["hypothesis"], row["result"]) == (self.hypothesis, "true")
                 and all(step in row["focus"] for step in self.steps))
        return next(found, None)


CPU, SYNC, IO = ("cpu", "CPU-bound"), ("sync", "synchronisation"), ("io", "I/O")
COMM, SMALL = ("comm", "communication"), ("small", "many small operations")
PLANTS = {
    "cpu": Plant("threads", *CPU, ("function hot_spot", "line threads.c:")),
    "task": Plant("threads", *CPU, ("task render_task",)),
    "library": Plant("threads", *SMALL, ("function erf", "calls")),
    "lock": Plant("threads", *SYNC, ("lock ledger_lock", "function post_entry")),
    "barrier": Plant("threads", *SYNC, ("barriers", "barrier step_barrier", "function end_step")),
    "io": Plant("threads", *IO, ("slow.fifo", "function load_block")),
    "writes": Plant("threads", *SMALL, ("journal.log", "function log_byte")),
    "late": Plant("ranks", *COMM, ("communicator halo", "function receive_halo", "rank 1")),
    "chatter": Plant("ranks", *SMALL, ("messages", "function trade_word")),
    "window": Plant("ranks", *COMM, ("window table", "function fetch_table")),
}


def command_for(bench: Bench, source: str, name: str, seconds: float) -> Command:
    binary = bench.folder / source
    compiler = program("mpicc.openmpi" if source == "ranks" else "gcc")
    if not binary.exists():
        bench.run([compiler, "-O2", "-g", SOURCES / f"{source}.c", "-o", binary, "-pthread", "-lm"])
    launcher = [program("mpirun.openmpi"), "-n", 2] if source == "ranks" else []
    return [*launcher, binary, name, seconds]


def stop_when_told(plant: Plant, live: Path, ended: threading.Event) -> None:
    while not ended.wait(0.2):
        if plant.is_told_in(live.read_text()):
            (live.parent / "stop").touch()


def find(bench: Bench, name: str, budget: int) -> Any:
    """Runs the program until Weft tells of its bottleneck, and returns the report."""
    plant, live, ended = PLANTS[name], bench.folder / "live", threading.Event()
    live.write_text("")
    command = command_for(bench, plant.source, name, LIMIT_S)
    watcher = threading.Thread(target=stop_when_told, args=(plant, live, ended))
    watcher.start()
    try:
        bench.run(["sh", "-c", 'exec "$@" 2>live', "sh", bench.weft_binary, "run", "--search",
                   "--budget", budget, "--overwrite", "-o", bench.recording, "--", *command])
    finally:
        ended.set()
        watcher.join()
        (bench.folder / "stop").unlink(missing_ok=True)
    return bench.report()


def findings(budget: int, bench: Bench) -> Iterator[Row]:
    bench.weft(command_for(bench, "threads", "control", CONTROL_S), "--search", "--budget",
               str(budget))
    rows = bench.report()["search"]
    wrong = sum(row["result"] != "false" for row in rows)
    yield Row(f"at {budget}%, not false in the control", [wrong], 0, "", f"of {len(rows)}")
    for name, plant in PLANTS.items():
        report = find(bench, name, budget)
        row, cost = plant.row_in(report["search"]), report["cost"]
        if not row:
            yield Row(f"at {budget}%, finding {name}", [math.inf], LIMIT_S, " s", "not found")
            continue
        beside = (f"share {row['share']:.0%} ±{100 * row['share_error']:.0f}; cost "
                  f"{cost['observed']:.1%}, {cost['observed'] - cost['fixed']:.1%} after start-up")
        yield Row(f"at {budget}%, finding {name}", [row["at_s"]], LIMIT_S, " s", beside)


def rate(usage: Usage) -> float:
    return float(usage.stdout.split()[3])


def slowdown(bench: Bench) -> Iterator[Row]:
    """By the program's own rate of work, over the seconds in which the search is busiest."""
    for name in "cpu", "library":
        command = command_for(bench, "threads", name, 2.5)
        budgets = {f"at {budget}%": budget for budget in (1, 5, 20)}
        searches = {title: partial(bench.weft, command, "--search", "--budget", str(budget))
                    for title, budget in budgets.items()}
        rounds = interleave(4, alone=partial(bench.run, command), **searches)
        for title, budget in budgets.items():
            added = [100 * (rate(runs["alone"]) / rate(runs[title]) - 1) for runs in rounds]
            yield Row(f"slowdown of {name}, searching {title}", added, budget, "%")


BENCHMARKS = {f"search-{budget}": partial(findings, budget) for budget in (1, 5, 20)}
BENCHMARKS["search-cost"] = partial(slowdown)
