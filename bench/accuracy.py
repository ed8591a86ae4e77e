"""How near Weft's shares of time and call counts come to the truth, at the default budget.

A record is one run: Weft's figure and the true one for each function that is judged.
"""

import collections
import os
import statistics
from collections.abc import Iterator, Mapping
from typing import Any

from measure import Bench
from reference import KERNEL, Binaries, Function, Stacks, perf_stacks
from workloads import Workload

ROUNDS = 3
TOP = 10
SHARE_POINTS = 3
COUNT_PERCENT = 20
BARS_PERCENT = 90
HEADINGS = {
    "Program": 10, "Sampled share, points": 21, "Self share, points": 18,
    "Worst count, %": 14, "Estimates": 9, "Within 20%": 10, "Bars hold": 9, "Wrong exact": 11,
}
Weights = collections.defaultdict[Function, float]
Record = dict[str, Any]


class Report:
    """Weft's JSON, with functions named as the reference names them."""

    def __init__(self, bench: Bench, binaries: Binaries) -> None:
        self.json = bench.report()
        self.binaries = binaries
        self.paths = {row["name"]: row["path"] for row in self.json["modules"]}
        self.probed = {
            os.path.realpath(row["path"]) for row in self.json["modules"] if row["probed"]
        }
        self.skipped = {self.function(row) for row in self.json["skipped"]}

    def function(self, row: Any) -> Function:
        path = self.paths.get(row.get("module"), "")
        if row.get("kind") == "call" or "address" not in row or not os.path.isfile(path):
            return Function("", row["name"])
        return self.binaries[path].function_at(int(row["address"], 16))

    def is_probed(self, function: Function) -> bool:
        return function.path in self.probed and function not in self.skipped

    def sampled_times(self) -> Weights:
        times = Weights(float)
        for row in self.json.get("sampled_functions", []):
            if row["name"] != "(Weft)":
                times[self.function(row)] += row["self_s"]
        return times

    def self_times(self) -> Weights:
        """Calls into runtimes go to their callers, but for those that mostly wait."""
        times = Weights(float)
        by_name, working = {}, set()
        for row in self.json["functions"]:
            if row["kind"] == "function":
                by_name[row["name"], row.get("module")] = self.function(row)
                times[self.function(row)] += row.get("self_s", 0)
            elif row.get("state") in ("running", "overhead"):
                working.add(row["name"])

        owners: dict[int | None, Function | None] = {}
        for row in self.json["call_paths"]:
            caller = owners.get(row.get("parent"))
            owners[row["id"]] = by_name.get((row["name"], row.get("module")), caller)
            if caller and row["kind"] == "call" and row["name"] in working:
                times[caller] += row.get("self_s", 0)
        return times

    def counts(self) -> dict[Function, Record]:
        counts: dict[Function, Record] = {}
        for row in self.json["functions"]:
            count = counts.setdefault(self.function(row), {"weft": 0, "error": 0, "exact": True})
            count["weft"] += row.get("calls", 0)
            count["error"] += row.get("calls_error", 0)
            count["exact"] &= row["calls_exact"]
        return counts


def leaf_times(stacks: Stacks) -> Weights:
    times = Weights(float)
    for stack, samples in stacks.items():
        times[stack[0]] += samples if stack[0] != KERNEL else 0
    return times


def probed_times(stacks: Stacks, report: Report) -> Weights:
    """Samples go to the nearest probed function. OpenMP's spinning is no function's self time."""
    times = Weights(float)
    for stack, samples in stacks.items():
        for function in stack:
            if "/libgomp" in function.path:
                break
            if report.is_probed(function):
                times[function] += samples
                break
    return times


def top(weights: Mapping[Function, float]) -> set[Function]:
    return set(sorted(weights, key=weights.__getitem__, reverse=True)[:TOP])


def label(function: Function) -> str:
    return f"{function.name}@{os.path.basename(function.path)}".rstrip("@")


def shares(weft: Weights, true: Weights) -> list[Record]:
    """For the heaviest functions of either side, so that one which Weft overrates is seen too."""
    weft_total, true_total = sum(weft.values()) or 1, sum(true.values()) or 1
    return [
        {
            "name": label(function),
            "weft": 100 * weft.get(function, 0) / weft_total,
            "true": 100 * true.get(function, 0) / true_total,
        }
        for function in sorted(top(weft) | top(true))
    ]


def traced_counts(bench: Bench, binaries: Binaries, workload: Workload) -> dict[Function, int]:
    """The counts that two runs without a budget agree on, to a thousandth."""

    def once() -> dict[Function, int]:
        bench.weft(workload.command, "--budget", "off", "--profile-only")
        counts = Report(bench, binaries).counts()
        return {function: count["weft"] for function, count in counts.items() if count["exact"]}

    first, second = once(), once()
    return {
        function: calls
        for function, calls in first.items()
        if calls and abs(calls - second.get(function, 0)) <= calls / 1000
    }


def printed_counts(bench: Bench, workload: Workload) -> dict[Function, int]:
    path = os.path.realpath(str(workload.command[0]))
    lines = map(str.split, bench.run(workload.command).stdout.decode().splitlines())
    return {
        Function("" if name.startswith("pthread_") else path, name): int(calls)
        for name, calls in lines
    }


def measure(bench: Bench, workload: Workload, rounds: int) -> Iterator[Record]:
    binaries = Binaries(bench)
    stacks = perf_stacks(bench, binaries, workload.command)
    if workload.prints_calls:
        truth = printed_counts(bench, workload)
        bench.weft(workload.command)  # Warms the caches, as the runs without a budget do.
    else:
        truth = traced_counts(bench, binaries, workload)

    for _ in range(rounds):
        bench.weft(workload.command, "--budget", "5%")
        report = Report(bench, binaries)
        true_self = probed_times(stacks, report)
        leading = top(true_self) | top(truth)
        counts = report.counts()
        judged = []
        for function, calls in truth.items():
            count = counts.get(function, {"weft": 0, "error": 0, "exact": False})
            # Only a printed count is sure enough to call an exact one wrong.
            wrong = count["exact"] and workload.prints_calls and count["weft"] != calls
            if function in leading or wrong or not count["exact"]:
                flags = {"leading": function in leading, "wrong": wrong}
                judged.append({"name": label(function), "true": calls, **count, **flags})
        yield {
            "sampled": shares(report.sampled_times(), leaf_times(stacks)),
            "self": shares(report.self_times(), true_self),
            "counts": judged,
        }


def points_off(row: Record) -> float:
    return float(abs(row["weft"] - row["true"]))


def percent_off(row: Record) -> float:
    return float(100 * abs(row["weft"] / row["true"] - 1))


def worst_cell(errors: list[float], limit: float) -> str:
    """The median run's error, with a ? when runs fell on both sides of the limit."""
    middle = statistics.median(errors)
    unsure = min(errors) <= limit < max(errors)
    return f"{middle:.1f} {'yes' if middle <= limit else 'NO'}{'?' if unsure else ''}"


def table(name: str, runs: list[Record]) -> list[list[str]]:
    cells = [name]
    for kind in ("sampled", "self"):
        errors = [max(map(points_off, run[kind]), default=100) for run in runs]
        cells.append(worst_cell(errors, SHARE_POINTS))
    errors = [max(percent_off(row) for row in run["counts"] if row["leading"]) for run in runs]
    cells.append(worst_cell(errors, COUNT_PERCENT))

    counts = [row for run in runs for row in run["counts"]]
    estimates = [row for row in counts if not row["exact"]]
    cells.append(str(len(estimates)))
    if estimates:
        near = statistics.mean(percent_off(row) <= COUNT_PERCENT for row in estimates)
        held = statistics.mean(abs(row["weft"] - row["true"]) <= row["error"] for row in estimates)
        cells += [f"{near:.0%}", f"{held:.0%} {'yes' if 100 * held >= BARS_PERCENT else 'NO'}"]
    else:
        cells += ["", ""]
    return [[*cells, str(sum(row["wrong"] for row in counts))]]


def worst_functions(run: Record) -> Iterator[str]:
    """Where a run misses a target, the function that misses it by most."""
    for kind in ("sampled", "self"):
        row = max(run[kind], key=points_off, default=None)
        if row and points_off(row) > SHARE_POINTS:
            yield f"{kind} share of {row['name']}: {row['weft']:.1f}%, by perf {row['true']:.1f}%"
    row = max((row for row in run["counts"] if row["leading"] or row["wrong"]), key=percent_off)
    if percent_off(row) > COUNT_PERCENT or row["wrong"]:
        estimate = f"{row['weft']:,} ± {row['error']:,.0f}"
        yield f"calls of {row['name']}: {estimate}, truly {row['true']:,}"
