"""Jobs that are looked at, and steered, while Weft records them."""

import contextlib
import json
import time

from harness import PROGRAMS, TIME_LIMIT_S, Job


def line_of(source, mark):
    """The line of tests/programs/live/SOURCE that ends with "waits: MARK"."""
    lines = (PROGRAMS / "live" / source).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f"waits: {mark}"))


class Live:
    """`weft run` in a folder of its own, where the files "go" and "stop" steer the program."""

    def __init__(self, weft, job, folder):
        self.weft, self.job, self.folder = weft, job, folder
        self.path = folder / "rec"
        self.recording = weft.open(self.path)

    def until(self, condition, what):
        """Returns the first report for which the condition holds."""
        deadline = time.monotonic() + TIME_LIMIT_S
        while True:
            result = self.weft("report", self.path, "--json", "--no-diagnosis")
            report = json.loads(result.stdout) if result.status == 0 else None
            if report and condition(report):
                return report
            assert time.monotonic() < deadline, \
                f"timed out waiting for {what}: {report and report.get('stances')}{result.stderr}"
            time.sleep(0.2)

    def until_stuck(self, count, cycles=1):
        def is_settled(report):
            stuck = [row for row in report.get("stances", []) if row["stuck"]]
            return (len(stuck) == count and len(report.get("cycles", [])) == cycles
                    and all("line" in row for row in stuck))
        return self.until(is_settled, f"{count} to be stuck")

    def until_in_turns(self, name):
        self.until(lambda report: any(name in (row["name"], row.get("group"))
                                      and row["state"] == "turns"
                                      for row in report.get("probes", [])), f"{name} to take turns")

    def control(self, *words):
        result = self.weft("control", self.path, "--timeout", f"{TIME_LIMIT_S - 10}s", *words)
        assert result.status == 0, result.stderr
        return result.stdout

    def say(self, word):
        (self.folder / word).touch()

    def finish(self):
        self.say("stop")
        result = self.job.wait()
        assert result.status == 0, result.stderr
        return result


@contextlib.contextmanager
def running(weft, command, *options, env=None, around=lambda words: words):
    folder = weft.new_path()
    folder.mkdir()
    words = around(weft.command(folder / "rec", command, *options))
    with Job(words, cwd=folder, env=env) as job:
        try:
            yield Live(weft, job, folder)
        finally:
            # A launcher's ranks are in groups of their own, so it has to end them itself.
            if job.process.poll() is None:
                job.process.terminate()
                job.wait()


def cycles_of(report):
    """For each cycle, the set of its members' calls and lines."""
    return [{(row["call"], row["line"]) for row in report["stances"]
             if row.get("cycle") == cycle["number"]} for cycle in report["cycles"]]
