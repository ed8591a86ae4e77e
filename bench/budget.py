"""The true slowdown at each budget, against the budget and against Weft's own two figures.

A record is one round: plain runs, with a run under Weft between each two. The first plain run of a
round is the last of the round before.
"""

import dataclasses
import math
import os
import random
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from estimate import Estimate, estimate
from measure import Bench, Failed
from workloads import Workload

BUDGETS = (2.0, 5.0, 20.0)
ROUNDS = 5
OVER_BUDGET_POINTS = 1
OBSERVED_POINTS = 2
PREDICTED_FACTOR = 1.5
IDLE_CORES = 0.1  # what the rest of the machine may use without a warning
HEADINGS = {
    "Program": 10, "Alone": 14, "Budget": 6, "Runs": 4, "True slowdown, %": 22, "Held": 4,
    "Observed, %": 11, "Near true": 9, "Predicted, %": 12, "Near observed": 13,
}
Run = dict[str, Any]


def machine_busy_s() -> float:
    """The time of all cores that was not idle, with what the hypervisor took."""
    user, nice, system, _, _, irq, softirq, steal = Path("/proc/stat").read_text().split()[1:9]
    return sum(map(int, (user, nice, system, irq, softirq, steal))) / os.sysconf("SC_CLK_TCK")


def measure(
    bench: Bench, workload: Workload, budgets: Sequence[float], rounds: int
) -> Iterator[list[Run]]:
    output = bench.weft(workload.command).stdout  # This also warms the caches.

    def timed(budget: float | None) -> Run:
        before_s = machine_busy_s()
        if budget is None:
            usage = bench.run(workload.command)
        else:
            usage = bench.weft(workload.command, "--budget", f"{budget:g}%")
        others_s = machine_busy_s() - before_s - usage.cpu_s
        if usage.stdout != output and not workload.prints_times:
            raise Failed("the program's output differs between runs")
        run = {"wall_s": usage.wall_s, "cpu_s": usage.cpu_s, "others_s": others_s}
        return run if budget is None else {**run, "budget": budget, "cost": cost_of(bench)}

    plain = timed(None)
    for _ in range(rounds):
        runs = [plain]
        for budget in random.sample(budgets, len(budgets)):
            runs += [timed(budget), timed(None)]
        plain = runs[-1]
        yield runs


def cost_of(bench: Bench) -> Any:
    report = bench.report()
    if not report["run"]["complete"] or not any(row["probed"] for row in report["modules"]):
        raise Failed("the program was not recorded in full")
    return report["cost"]


@dataclasses.dataclass
class Result:
    """One program at one budget. Each list has a percentage for each run."""

    budget: float
    true: list[float]
    observed: list[float]
    predicted: list[float | None]

    @property
    def slowdown(self) -> Estimate:
        return estimate(self.true)

    def cells(self) -> list[str]:
        misses = [observed - true for observed, true in zip(self.observed, self.true)]
        return [
            f"{self.budget:g}%",
            str(len(self.true)),
            self.slowdown.text(),
            self.slowdown.verdict(-math.inf, self.budget + OVER_BUDGET_POINTS),
            f"{estimate(self.observed).value:.1f}",
            estimate(misses).verdict(-OBSERVED_POINTS, OBSERVED_POINTS),
            *self.predicted_cells(),
        ]

    def predicted_cells(self) -> list[str]:
        predicted = [value for value in self.predicted if value]
        if len(predicted) < len(self.predicted) or not all(self.observed):
            return ["none", "NO"]
        logs = [math.log(top / bottom) for top, bottom in zip(predicted, self.observed)]
        limit = math.log(PREDICTED_FACTOR)
        return [f"{estimate(predicted).value:.1f}", estimate(logs).verdict(-limit, limit)]


def results(rounds: list[list[Run]]) -> list[Result]:
    """Each run is compared with the mean of its two neighbours, which cancels a steady drift."""
    by_budget: dict[float, Result] = {}
    for runs in rounds:
        for before, run, after in zip(runs[::2], runs[1::2], runs[2::2]):
            result = by_budget.setdefault(run["budget"], Result(run["budget"], [], [], []))
            alone_s = (before["wall_s"] + after["wall_s"]) / 2
            predicted = run["cost"].get("predicted")
            result.true.append(100 * (run["wall_s"] / alone_s - 1))
            result.observed.append(100 * run["cost"]["observed"])
            result.predicted.append(None if predicted is None else 100 * predicted)
    return [by_budget[budget] for budget in sorted(by_budget)]


def alone_text(rounds: list[list[Run]]) -> str:
    """The plain runs' time, how much one differs from the next, and a ! if the machine was busy."""
    pairs = [pair for runs in rounds for pair in zip(runs[::2], runs[2::2])]
    wall_s = statistics.median(after["wall_s"] for _, after in pairs)
    step = statistics.median(abs(after["wall_s"] - before["wall_s"]) for before, after in pairs)
    others = statistics.median(after["others_s"] / after["wall_s"] for _, after in pairs)
    return f"{wall_s:.2f} s ±{step / wall_s:.1%}{'!' if others > IDLE_CORES else ''}"


def table(name: str, rounds: list[list[Run]]) -> list[list[str]]:
    return [
        ([name, alone_text(rounds)] if index == 0 else ["", ""]) + result.cells()
        for index, result in enumerate(results(rounds))
    ]
