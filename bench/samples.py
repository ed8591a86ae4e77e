"""Keeps a benchmark's raw samples beside the build, to be added to or printed later."""

import hashlib
import json
from pathlib import Path
from typing import Any

from measure import Failed


def build_of(weft: Path) -> str:
    files = [weft, *sorted(weft.parents[1].glob("lib/weft/*.so"))]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


class Samples:
    """For each program, a list of records and the build of Weft that they come from."""

    def __init__(self, weft: Path, benchmark: str) -> None:
        self.weft = weft
        self.path = weft.parents[1] / "bench" / f"{benchmark}.json"
        self.programs = json.loads(self.path.read_text()) if self.path.exists() else {}

    def of(self, program: str) -> list[Any]:
        return list(self.programs.get(program, {}).get("records", []))

    def begin(self, program: str, keep: bool) -> None:
        """The file keeps its old records until there is a new one."""
        build = build_of(self.weft)
        if not keep or program not in self.programs:
            self.programs[program] = {"build": build, "records": []}
        elif self.programs[program]["build"] != build:
            raise Failed("the saved samples are of another build of Weft; leave out --add")

    def add(self, program: str, record: Any) -> None:
        self.programs[program]["records"].append(record)
        self.path.parent.mkdir(exist_ok=True)
        draft = self.path.with_suffix(".new")
        draft.write_text(json.dumps(self.programs, indent=1))
        draft.replace(self.path)

    def builds(self) -> set[str]:
        return {entry["build"] for entry in self.programs.values() if entry["records"]}
