"""Prints the saved samples of budget and accuracy as Markdown tables, and draws the plot."""

import argparse
import math
import sys
from pathlib import Path

import accuracy
import budget
import workloads
from measure import DEFAULT_WEFT, PROGRAMS
from samples import Samples

try:
    from matplotlib import pyplot  # type: ignore
except ImportError:
    sys.exit("The plot needs matplotlib. On Debian: python3-matplotlib, and /usr/bin/python3.")

# Okabe and Ito's colours, but for black and yellow, each of which vanishes on one background.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
MARKERS = "os^DvPX*"
INK = "#7b8089"  # Text and axes are as clear on white as on black.
STYLE = {
    "svg.fonttype": "none", "svg.hashsalt": "weft", "font.family": "sans-serif", "font.size": 11,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"], "axes.spines.top": False,
    "axes.spines.right": False, "text.color": INK, "axes.labelcolor": INK, "axes.edgecolor": INK,
    "xtick.color": INK, "ytick.color": INK,
}
Results = dict[str, list[budget.Result]]


def print_markdown(headings: list[str], rows: list[list[str]]) -> None:
    for cells in (headings, ["---"] * len(headings), *rows):
        print(f"| {' | '.join(cells)} |")
    print()


def draw_panel(axes: pyplot.Axes, title: str, programs: Results, budgets: list[float]) -> None:
    for index, (name, results) in enumerate(programs.items()):
        # Side by side, so that the bars do not hide each other.
        shift = 1.035 ** (index - (len(programs) - 1) / 2)
        places = [result.budget * shift for result in results]
        slowdowns = [result.slowdown for result in results]
        colour = COLOURS[index % len(COLOURS)]
        axes.plot(places, [slowdown.value for slowdown in slowdowns], label=name, color=colour,
                  marker=MARKERS[index % len(MARKERS)], markersize=5.5, linewidth=1.1)
        for place, slowdown in zip(places, slowdowns):
            if math.isfinite(slowdown.low):
                axes.vlines(place, slowdown.low, slowdown.high, color=colour, linewidth=1)

    # The limit is a step at each budget, since the shifted points share it.
    for index, value in enumerate(budgets):
        axes.hlines(value + budget.OVER_BUDGET_POINTS, value / 1.22, value * 1.22, color=INK,
                    linestyles="dashed", linewidth=1.6, label=None if index else "budget + 1")
    axes.axhline(0, color=INK, linewidth=0.5)
    axes.set(title=title, xscale="log", xlabel="Budget")
    axes.set_xticks(budgets, [f"{value:g}%" for value in budgets])
    axes.minorticks_off()
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.15), ncol=3, frameon=False,
                columnspacing=1, fontsize=10)


def draw(programs: Results, path: Path) -> None:
    pyplot.switch_backend("svg")
    pyplot.rcParams.update(STYLE)
    budgets = sorted({result.budget for results in programs.values() for result in results})
    figure, panels = pyplot.subplots(1, 3, figsize=(12, 5.2), sharey=True, layout="constrained")
    groups = {"Stock programs": workloads.STOCK, "Hostile programs": workloads.HOSTILE,
              "Two ranks": workloads.RANKED}
    for axes, (title, names) in zip(panels, groups.items()):
        own = {name: results for name, results in programs.items() if name in names}
        draw_panel(axes, title, own, budgets)
    panels[0].set_ylabel("True slowdown, with its 90% interval")
    panels[0].yaxis.set_major_formatter("{x:g}%")
    figure.savefig(path, transparent=True, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weft", type=Path, default=DEFAULT_WEFT)
    parser.add_argument("--plot", type=Path, default=PROGRAMS.parents[1] / "docs/budget.svg")
    options = parser.parse_args()
    timings, runs = (Samples(options.weft.resolve(), name) for name in ("budget", "accuracy"))
    if not timings.programs:
        sys.exit(f"{timings.path} has no samples; run the budget benchmark first")
    if len(timings.builds() | runs.builds()) > 1:
        print("The samples come from different builds of Weft.", file=sys.stderr)

    for benchmark, samples in ((budget, timings), (accuracy, runs)):
        names = [name for name in workloads.NAMES if samples.of(name)]
        rows = [row for name in names for row in benchmark.table(name, samples.of(name))]
        if rows:
            print_markdown(list(benchmark.HEADINGS), rows)
    names = [name for name in workloads.NAMES if timings.of(name)]
    draw({name: budget.results(timings.of(name)) for name in names}, options.plot)


if __name__ == "__main__":
    main()
