#!/usr/bin/env python3
"""Usage: tidy.py BUILD FILE...   Runs clang-tidy on every core.

What CMake builds is checked with its real flags. Programs that tests and benchmarks compile for
themselves get common flags, once for each part that a case's `build` lines select with -D.
"""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TIDY = ["clang-tidy", "--quiet", "--extra-arg=-Wno-unknown-warning-option"]
# The analyzer spends nearly all of the time, on the few functions that exhaust its default budget.
ANALYZER = ["-Xclang", "-analyzer-config", "-Xclang", "max-nodes=7500"]
TIDY += [f"--extra-arg={word}" for word in ANALYZER]
COMMON_FLAGS = ["-Wall", "-Wextra", "-Werror", "-Iinclude", "-Isrc", "-fopenmp"]
# Headers of runtimes that Debian lacks, and their pkg-config names.
OPTIONAL_HEADERS = {"<GASPI.h>": "GPI2", "<gasnetex.h>": "gasnet-smp-seq",
                    "<gasnet.h>": "gasnet-smp-seq", "<abt.h>": "argobots"}
UNPACKAGED_HEADERS = ["qthread/qthread.h"]  # with no pkg-config file, so on the compiler's path


def optional_flags(text: str) -> list[str] | None:
    """None if the source needs a runtime that is not installed."""
    for header in UNPACKAGED_HEADERS:
        check = ["gcc", "-E", "-include", header, "-xc", os.devnull]
        if f"<{header}>" in text and subprocess.run(check, capture_output=True).returncode:
            return None
    packages = [package for header, package in OPTIONAL_HEADERS.items() if header in text]
    if not packages:
        return []
    found = subprocess.run(["pkg-config", "--cflags", *packages], capture_output=True, text=True)
    if found.returncode:
        return None
    return [re.sub("^-I", "-isystem", flag)
            for flag in found.stdout.split() if flag.startswith(("-I", "-D"))]


def flags_of(source: Path, text: str) -> list[str]:
    flags = COMMON_FLAGS + (["-std=gnu++17"] if source.suffix == ".cpp" else [])
    if "<mpi.h>" in text or "<shmem.h>" in text:
        folders = subprocess.check_output(["mpicc.openmpi", "--showme:incdirs"], text=True)
        flags += [f"-isystem{folder}" for folder in folders.split()]
    return flags


def commands(build: Path, sources: list[Path]) -> Iterator[list[str]]:
    database = json.loads((build / "compile_commands.json").read_text())
    built = {Path(entry["file"]).resolve() for entry in database}
    for source in sources:
        if source.resolve() in built:
            yield [*TIDY, "-p", str(build), str(source)]
        elif source.suffix != ".h":
            text = source.read_text()
            optional = optional_flags(text)
            if optional is None:
                print(f"clang-tidy: skipping {source}, whose runtime is not installed")
                continue
            parts = set(re.findall(r" (-D[A-Z]\S*)", text.partition("#include")[0]))
            for part in [[], *([part] for part in sorted(parts))]:
                yield [*TIDY, str(source), "--", *flags_of(source, text), *optional, *part]


def passes(command: list[str]) -> bool:
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        print(" ".join(command), result.stdout or result.stderr, sep="\n", flush=True)
    return result.returncode == 0


if __name__ == "__main__":
    build_folder, *files = map(Path, sys.argv[1:])
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(passes, commands(build_folder, files)))
    print(f"clang-tidy: {sum(results)} of {len(results)} runs clean")
    sys.exit(not all(results))
