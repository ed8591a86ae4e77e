"""Runs the programs of tests/programs/waits, and holds a diagnosis against what they timed."""

import collections
import dataclasses
import math
import warnings
from pathlib import Path

import pytest
from harness import Weft

OFF, DEFAULT = ("--budget", "off"), ()
# The first run has all patterns. One that a noisy machine spoils runs again alone, for longer.
DELAYS_MS = (20, 200, 1000)
TOLERANCE = 0.05
ALONE_MS = 100
MOST = 1 - TOLERANCE

Stamp = collections.namedtuple("Stamp", "what pattern function line rank thread begin end")


@dataclasses.dataclass(frozen=True)
class Expected:
    kind: str
    call: str | None = None
    detail: str | None = None
    cause: str | None = None  # if it is not slow_PATTERN
    has_function: bool = True
    has_line: bool = True


class Run:
    def __init__(self, recording, folder, delay_s):
        self.recording = recording
        self.delay_s = delay_s
        self.stamps = [
            Stamp(*words[:3], *map(int, words[3:6]), *map(float, words[6:]))
            for path in folder.glob("truth.*")
            for words in map(str.split, path.read_text().splitlines())
        ]

    def true_waits(self, pattern):
        """Stamp -> seconds, until the last that came to free it before it returned."""
        own = [stamp for stamp in self.stamps if stamp.pattern == pattern]
        frees = [stamp.begin for stamp in own if stamp.what == "free"]
        return {stamp: max((at for at in frees if at < stamp.end), default=-math.inf) - stamp.begin
                for stamp in own if stamp.what == "wait"}


class Stage:
    """One way of running one program."""

    def __init__(self, weft_binary, folders, command, mode, budget, env=None):
        def run(delay_ms, *pattern):
            weft = Weft(weft_binary, folders.mktemp("waits"))
            recording = weft.run([*command, mode, delay_ms, *pattern], *budget, env=env)
            if recording.result.status:
                pytest.fail(recording.result.stderr)
            return Run(recording, weft.folder, delay_ms / 1e3)

        self.run = run
        self.whole = run(DELAYS_MS[0])

    def holds(self, pattern, check, alone=False):
        """`check` takes a Run."""
        run = self.run(ALONE_MS, pattern) if alone else self.whole
        for delay_ms in DELAYS_MS[1:]:
            try:
                return check(run)
            except AssertionError as error:
                warnings.warn(f"trying again after: {error}")
            run = self.run(delay_ms, pattern)
        return check(run)

    def check(self, pattern, expected):
        self.holds(pattern, lambda run: check_wait(run, pattern, expected))

    def check_finding(self, pattern, kind, function, remedy):
        def check(run):
            report = run.recording.report
            own = [row["function"] for row in report["critical_path"] if "imbalance_s" in row]
            assert own[0] == function, brief(report["critical_path"])
            assert report["findings"], report["diagnosis"]["verdict"]
            first = report["findings"][0]
            assert (first["kind"], first.get("function")) == (kind, function), first["text"]
            assert function in first["text"] and remedy in first["remedy"]
            assert Path(first["file"]).parent.name == "waits" and first["line"]

        self.holds(pattern, check, alone=True)


def close_to(seconds):
    return pytest.approx(seconds, rel=TOLERANCE)


def seconds_of(rows, **fields):
    return sum(row["seconds"] for row in rows
               if all(row.get(key) == value for key, value in fields.items()))


def brief(rows, *more):
    keys = "kind", "detail", "function", "line", "call", "cause", "rank", "number", *more
    return "\n".join(" ".join([f"{row['seconds']:.4f}", *(str(row[k]) for k in keys if k in row)])
                     for row in rows if row["seconds"] > 1e-3)


def check_wait(run, pattern, expected):
    report, truth = run.recording.report, run.true_waits(pattern)
    assert truth and min(truth.values()) > 0, truth
    cause = expected.cause or f"slow_{pattern}"
    places = collections.Counter()
    for stamp, seconds in truth.items():
        place = {"function": stamp.function if expected.has_function else None,
                 "kind": expected.kind, "detail": expected.detail}
        place |= {"line": stamp.line} if expected.has_line else {}
        place |= {"call": expected.call} if expected.call else {}
        # What the scheduler adds to the delay has causes of its own.
        places[tuple(place.items())] += min(seconds, run.delay_s)
        rows = [row for row in report["wait_threads"]
                if row.get("rank", -1) == stamp.rank and bool(row["number"]) == stamp.thread]
        near = [row for row in report["wait_threads"] if row.get("function") == place["function"]]
        assert seconds_of(rows, **place) == close_to(seconds), f"{stamp}\n{brief(near)}"
    for place, seconds in places.items():
        near = [row for row in report["waits"]
                if row.get("cause") == cause or row.get("function") == place[0][1]]
        assert seconds_of(near, **dict(place), cause=cause) >= MOST * seconds, brief(near)
    path = report["critical_path"]
    assert seconds_of(path, function=cause) >= MOST * min(run.delay_s, *truth.values()), brief(path)
