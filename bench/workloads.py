"""The programs that the budget is measured on. Each runs for four or five seconds.

The coarray solver's size is fixed, at a fraction of a second.
"""

import dataclasses
from pathlib import Path

from measure import PROGRAMS, Bench, Command, program

# The words of each command. {programs} is the folder of inputs, and `numbers` is made here.
STOCK = {
    "gm": "gm convert -size 5000x5000 gradient: -blur 0x8 -resize 50% null:",
    "xz": "xz -T2 -3 -c numbers",
    "zstd": "zstd -T2 -12 -B2M -c numbers",
    "lammps": "lmp -in {programs}/liquid.lammps -log none -screen none",
    "python3": "/usr/bin/python3 {programs}/work.py 140",
}
HOSTILE = ("calls", "locking", "regions", "phases", "warm", "cores", "contended", "pingpong")
RANKED = {
    "lammps-mpi": "mpirun.openmpi -np 2 lmp -in {programs}/liquid.lammps -var steps 1700 -log none"
                  " -screen none",
    "netpipe": "mpirun.mpich -np 2 NPmpich2 -u 65536 -n 7000 -p 0 -o netpipe.out",
    "nwchem": "mpirun.openmpi -np 2 nwchem.openmpi {programs}/water.nw",
    "coarrays": "mpirun.openmpi -np 2 {coarray_tests}/coarray_burgers_pde",
}
NAMES = (*STOCK, *HOSTILE, *RANKED)


@dataclasses.dataclass
class Workload:
    name: str
    command: Command

    @property
    def prints_calls(self) -> bool:
        return self.name in HOSTILE

    @property
    def prints_times(self) -> bool:
        return self.name in ("netpipe", "nwchem", "coarrays")


def prepare(bench: Bench, name: str) -> Workload:
    if name in HOSTILE:
        binary = bench.folder / name
        if not binary.exists():
            bench.compile(name, "-pthread", *(["-fopenmp"] if name == "regions" else []))
        return Workload(name, [binary])

    tests = next(Path("/usr/lib").glob("*/open-coarrays/openmpi/bin/OpenCoarrays-*-tests"), "")
    first, *arguments = (
        word.format(programs=PROGRAMS, coarray_tests=tests)
        for word in (STOCK | RANKED)[name].split()
    )
    if name in RANKED:
        program(arguments[2])
    if "numbers" in arguments:
        write_numbers(bench.folder / "numbers")
    return Workload(name, [program(first), *arguments])


def write_numbers(path: Path) -> None:
    if not path.exists():
        path.write_text("".join(f"{n}\n" for n in range(7_500_000)))
