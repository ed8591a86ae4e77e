"""weft check on sound stock programs: its verdicts and its speed."""

import json
from collections.abc import Iterator

import workloads
from measure import Bench, Row
from messages import ONLY_MPI


def checks(bench: Bench) -> Iterator[Row]:
    for name in ("xz", "lammps-mpi", "nwchem"):
        bench.weft(workloads.prepare(bench, name).command, *ONLY_MPI)
        usage = bench.run([bench.weft_binary, "check", bench.recording, "--json"])
        found = json.loads(usage.stdout)
        undecided = [row["name"] for row in found["checks"] if row["result"] != "passed"]
        events = bench.report()["run"]["events"]
        beside = f"{events:,} events in {usage.wall_s:.2f} s"
        yield Row(f"alarms and unknown verdicts, {name}", [len(found["faults"]) + len(undecided)],
                  0, "", " ".join([beside, *undecided]))


BENCHMARKS = {"check": checks}
