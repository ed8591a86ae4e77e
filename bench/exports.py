"""The benchmarks of `weft export`, beside `uftrace dump --chrome`."""

import shutil
from collections.abc import Iterator
from functools import partial
from statistics import median

from measure import Bench, Failed, Row, Usage, bytes_in, interleave
from messages import ONLY_MPI, compile_exchange, launch
from tasks import NO_FUNCTIONS, compile_switches
from tracing import TRACE_ALL

ROUNDS = 3
CALLS, PEER_CALLS, TURNS = 5_000_000, 1_000_000, 500_000
TARGET = 10  # million events a second
# Without a selection, folded stacks come from the stored totals, and no event is read.
FORMATS: dict[str, list[str]] = {
    "otf2": [], "paraver": [], "perfetto": [], "folded": ["--from", "0s"]}


def export(bench: Bench, name: str) -> Usage:
    folder = bench.folder / f"to-{name}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    tool = [bench.weft_binary, "export", "-q", bench.recording]
    return bench.run([*tool, "--to", name, "-o", folder / "out", *FORMATS[name]])


def rates(bench: Bench, what: str, least_events: int, peer: str = "") -> Iterator[Row]:
    run = bench.report()["run"]
    events = run["events"]
    if not run["complete"] or events < least_events:
        raise Failed("the recording does not hold every event")
    rounds = interleave(ROUNDS, **{name: partial(export, bench, name) for name in FORMATS})
    for name in FORMATS:
        folder = bench.folder / f"to-{name}"
        size = bytes_in(folder) / events
        shutil.rmtree(folder)
        of_cpu = median(events / runs[name].cpu_s / 1e6 for runs in rounds)
        beside = f"{of_cpu:.1f} by CPU time; {size:.0f} bytes an event{peer}"
        each = [events / runs[name].wall_s / 1e6 for runs in rounds]
        yield Row(f"events exported, {what} to {name}", each, TARGET, " M/s", beside, at_least=True)


def export_calls(bench: Bench) -> Iterator[Row]:
    loop = bench.compile("loop", "-pthread")
    bench.uftrace([loop, "call", PEER_CALLS], "--no-libcall", "-P", "^leaf$")
    events = 2 * bench.peer_calls()
    dump = ["sh", "-c", 'uftrace dump --chrome -d "$0" > chrome.json', bench.peer_recording]
    peer = median(events / bench.run(dump).wall_s / 1e6 for _ in range(ROUNDS))
    (bench.folder / "chrome.json").unlink()
    bench.weft([loop, "call", CALLS], *TRACE_ALL)
    yield from rates(bench, "calls", 2 * CALLS, f"; uftrace {peer:.1f} M/s")


def export_messages(bench: Bench) -> Iterator[Row]:
    bench.weft(launch(2, [compile_exchange(bench), "pingpong", TURNS]), *ONLY_MPI)
    yield from rates(bench, "messages", 12 * TURNS)


def export_tasks(bench: Bench) -> Iterator[Row]:
    bench.weft([compile_switches(bench), "pair", TURNS, 0], *NO_FUNCTIONS)
    yield from rates(bench, "switches", 2 * TURNS)


BENCHMARKS = {run.__name__: run for run in (export_calls, export_messages, export_tasks)}
