"""A profile by `perf record`, with functions found by binutils, so that it owes nothing to Weft."""

import bisect
import collections
import os
import re
from typing import NamedTuple

from measure import Bench, Command, Failed, Missing, program

# A prime, so as not to fall into step with the program.
SAMPLES_A_SECOND = 2999


class Function(NamedTuple):
    path: str
    name: str  # Overloads and clones have one, as in Weft's report. Stripped code has its address.


class Binary:
    """Function bounds come from the unwind tables, which a stripped file still has."""

    def __init__(self, bench: Bench, path: str) -> None:
        def text(*command: str) -> str:
            return bench.run(command).stdout.decode(errors="replace")

        self.path = path
        loads = re.findall(r"LOAD +(\S+) (\S+) \S+ (\S+)", text("readelf", "-lW", path))
        self.segments = [[int(word, 16) for word in load] for load in loads]
        frames = re.findall(r" FDE .*pc=(\w+)\.\.(\w+)", text("readelf", "-wN", "-wf", path))
        self.bounds = sorted((int(start, 16), int(end, 16)) for start, end in frames)

        listing = bench.folder / "symbols"
        listing.write_text(text("nm", "-D", path) + text("nm", path))
        symbols = text("sh", "-c", 'c++filt -p <"$0"', str(listing))
        # A clone goes by its function's name, but the body of a parallel region does not.
        named = re.findall(r"^(\w+) [TtWi] ([^.@\n]+(?:\._omp_fn\.\d+)?)", symbols, re.MULTILINE)
        self.names = {int(address, 16): name for address, name in named}

    def address_of(self, offset: int) -> int:
        for start, address, size in self.segments:
            if start <= offset < start + size:
                return address + offset - start
        return offset

    def function_at(self, address: int) -> Function:
        index = bisect.bisect_right(self.bounds, address, key=lambda bounds: bounds[0]) - 1
        if index >= 0 and address < self.bounds[index][1]:
            address = self.bounds[index][0]
        return Function(self.path, self.names.get(address, hex(address)))


class Binaries:
    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.by_path: dict[str, Binary] = {}

    def __getitem__(self, path: str) -> Binary:
        if path not in self.by_path:
            real = os.path.realpath(path)
            self.by_path[path] = Binary(self.bench, path) if real == path else self[real]
        return self.by_path[path]


Stacks = collections.Counter[tuple[Function, ...]]
KERNEL = Function("", "kernel")


def perf_stacks(bench: Bench, binaries: Binaries, command: Command) -> Stacks:
    """How many samples of the program alone had each stack, the innermost function first.

    Of the kernel's time, only managing memory is kept, which is part of a function's own time.
    """
    data = bench.folder / "perf.data"
    record = [program("perf"), "record", "-q", "-N", "-e", "cpu-clock", "-o", data]
    try:
        bench.run([*record, "true"])
    except Failed as reason:
        raise Missing(f"perf cannot record here: {reason}") from None
    bench.run([*record, "-F", SAMPLES_A_SECOND, "--call-graph", "dwarf,4096", "--", *command])
    script = ["perf", "script", "-i", data, "--no-inline", "--max-stack", 48, "-F", "ip,sym,dso"]
    samples = bench.run(script).stdout.decode().split("\n\n")
    data.unlink()

    def function(offset: str, path: str) -> Function:
        if not path.startswith("/") or not os.path.isfile(path):
            return Function(path, "unknown")
        # In a call stack, perf prints offsets in the file.
        return binaries[path].function_at(binaries[path].address_of(int(offset, 16)))

    stacks = Stacks()
    for sample in samples:
        frames = re.findall(r"^\s*(\w+) .* \((.*)\)$", sample, re.MULTILINE)
        stack = tuple(function(*frame) for frame in frames if not frame[0].startswith("ffff"))
        if stack and not frames[0][0].startswith("ffff"):
            stacks[stack] += 1
        elif stack and re.search("page_fault|sys_(munmap|mmap|mremap|brk|madvise)", sample):
            stacks[(KERNEL, *stack)] += 1
    if stacks.total() < SAMPLES_A_SECOND / 10:
        raise Failed(f"perf took only {stacks.total()} samples")
    return stacks
