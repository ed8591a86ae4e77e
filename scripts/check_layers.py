#!/usr/bin/env python3
"""Checks that includes point one way between the folders of src/."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A layer may include these, and whatever they may include.
BELOW: dict[str, list[str]] = {
    "base": [],
    "format": ["base"],
    "protocol": ["format"],
    "agent": ["protocol"],
    "binary": ["protocol"],
    "totals": ["format"],
    "trace": ["format"],
    "import": ["trace"],
    "analysis": ["totals", "trace"],
    "output": ["analysis", "import"],
    "monitor": ["binary", "totals"],
    "cli": ["monitor", "output", "import"],
}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)')


def visible_from(layer: str) -> set[str]:
    return {layer}.union(*map(visible_from, BELOW[layer]))


def violations(src: Path) -> Iterator[str]:
    for path in sorted(src.glob("*/**/*")):
        if path.suffix not in (".c", ".h", ".def", ".S"):
            continue
        layer = path.relative_to(src).parts[0]
        if layer not in BELOW:
            yield f"{path}: {layer} is not a known layer"
            continue
        for number, line in enumerate(path.read_text().splitlines(), 1):
            match = INCLUDE.match(line)
            if not match:
                continue
            beside = path.parent / match[1]
            header = os.path.relpath(beside, src) if beside.exists() else match[1]
            target = header.split("/")[0]
            if target in BELOW and target not in visible_from(layer):
                yield f"{path}:{number}: {layer} may not include {header}"


if __name__ == "__main__":
    found = list(violations(Path(__file__).resolve().parents[1] / "src"))
    sys.exit("\n".join(found) or 0)
