"""Measures Weft against its targets. docs/performance.md gives the method."""

import argparse
import signal
import sys
import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import accuracy
import attach
import budget
import checks
import diagnosis
import exports
import heap
import memory_rma
import messages
import order
import order_ranks
import search
import sharing
import tasks
import tracing
import view
import workloads
from measure import DEFAULT_WEFT, Bench, Failed, Missing
from samples import Samples

SAVING = {"budget": budget, "accuracy": accuracy}
TRACING = tracing.BENCHMARKS | messages.BENCHMARKS | tasks.BENCHMARKS | exports.BENCHMARKS
TRACING |= diagnosis.BENCHMARKS | heap.BENCHMARKS | view.BENCHMARKS
TRACING |= memory_rma.BENCHMARKS
TRACING |= search.BENCHMARKS
TRACING |= checks.BENCHMARKS
TRACING |= order.BENCHMARKS
TRACING |= attach.BENCHMARKS
TRACING |= order_ranks.BENCHMARKS
TRACING |= sharing.BENCHMARKS
NAMES = (*TRACING, *SAVING)
TRACING_HEADINGS = {"": 38, "Target": 8, "Measured": 10, "Noise": 8, "Met": 4, "Beside": 0}


def print_row(headings: dict[str, int], cells: Iterable[str]) -> None:
    padded = (cell.ljust(width) for cell, width in zip(cells, headings.values()))
    print("  ".join(padded).rstrip(), flush=True)


def succeeds(name: str, job: Callable[[], None]) -> bool:
    try:
        job()
    except Missing as reason:
        print(f"{name}: skipped: {reason}", flush=True)
    except Failed as reason:
        print(f"{name}: failed: {reason}", flush=True)
        return False
    return True


def run_tracing(bench: Bench, name: str) -> None:
    for row in TRACING[name](bench):
        print_row(TRACING_HEADINGS, row.cells())


def run_program(bench: Bench, options: argparse.Namespace, name: str, program: str) -> None:
    benchmark = SAVING[name]
    samples = Samples(bench.weft_binary, name)
    if not options.saved:
        workload = workloads.prepare(bench, program)
        samples.begin(program, keep=options.add)
        rounds = options.rounds or benchmark.ROUNDS
        budgets = [options.budgets] if benchmark is budget else []
        for record in benchmark.measure(bench, workload, *budgets, rounds):
            samples.add(program, record)

    records = samples.of(program)
    if not records:
        raise Missing("there are no saved samples")
    for cells in benchmark.table(program, records):
        print_row(benchmark.HEADINGS, cells)
    if benchmark is accuracy:
        for line in accuracy.worst_functions(records[-1]):
            print(f"    last run: {line}", flush=True)


def percentages(text: str) -> list[float]:
    return sorted({float(word.removesuffix("%")) for word in text.split(",")})


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    parser.add_argument("--weft", type=Path, default=DEFAULT_WEFT)
    group = parser.add_argument_group("for budget and accuracy")
    group.add_argument("--programs", metavar="A,B", type=lambda text: text.split(","),
                       default=workloads.NAMES, help=", ".join(workloads.NAMES))
    group.add_argument("--budgets", metavar="2,5,20", type=percentages, default=budget.BUDGETS,
                       help="for budget only")
    group.add_argument("--rounds", metavar="N", type=int,
                       help=f"by default {budget.ROUNDS} and {accuracy.ROUNDS}")
    mode = group.add_mutually_exclusive_group()
    mode.add_argument("--add", action="store_true", help="keep the programs' saved samples")
    mode.add_argument("--saved", action="store_true", help="run nothing; print the saved samples")
    options = parser.parse_args()

    for name in set(options.names) - set(NAMES):
        parser.error(f"no benchmark is named {name}; there are {', '.join(NAMES)}")
    for name in set(options.programs) - set(workloads.NAMES):
        parser.error(f"no program is named {name}; there are {', '.join(workloads.NAMES)}")
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be 1 or more")
    if options.saved and set(options.names) - set(SAVING):
        parser.error("only budget and accuracy save their samples")
    if not options.weft.is_file():
        parser.error(f"{options.weft} is not built")
    options.names = options.names or (SAVING if options.saved or options.add else NAMES)
    return options


def main() -> int:
    options = parse_options()
    weft = options.weft.resolve()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it cleans up, as for Ctrl-C
    passed, last_headings = True, None
    # Recordings go beside the build, since the temporary folder may be in memory.
    with tempfile.TemporaryDirectory(prefix="bench-", dir=weft.parents[1]) as folder:
        bench = Bench(weft, Path(folder))
        for name in options.names:
            headings = SAVING[name].HEADINGS if name in SAVING else TRACING_HEADINGS
            if headings is not last_headings:
                print()
                print_row(headings, headings)
                last_headings = headings
            if name in SAVING:
                for program in options.programs:
                    if name == "accuracy" and program in workloads.RANKED:
                        continue
                    passed &= succeeds(program, partial(run_program, bench, options, name, program))
            else:
                passed &= succeeds(name, partial(run_tracing, bench, name))
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
