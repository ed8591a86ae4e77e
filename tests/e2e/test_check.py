"""weft check, on programs with planted faults and on their sound forms."""

import collections
import json
import re

import pytest
from harness import MPI_ENV, PROGRAMS, execute, require, require_library

OFF = ("--budget", "off")
ENV = {**MPI_ENV, "OMPI_MCA_osc": "sm,pt2pt"}
BUILT_IN = ["deadlocks", "lock-order", "messages", "requests", "collectives", "rma"]


class Verdicts:
    def __init__(self, weft, recording, *options):
        result = weft("check", recording.path, "--json", *options)
        assert result.status in (0, 1), result.stderr
        self.status = result.status
        self.all = json.loads(result.stdout)
        self.rows = {row["name"]: row for row in self.all["checks"]}
        self.results = {name: row["result"] for name, row in self.rows.items()}
        self.faults = self.all["faults"]
        assert self.status == ("failed" in self.results.values())

    def lines(self, check):
        """The source lines of each fault of one check."""
        return sorted(sorted({step["line"] for step in fault["steps"]})
                      for fault in self.faults if fault["check"] == check and fault["certain"])


def planted(source, *names):
    """The source lines of each of these faults, or of all."""
    lines = collections.defaultdict(list)
    for number, line in enumerate((PROGRAMS / "check" / source).read_text().splitlines(), 1):
        for remark in re.findall(r"(?://|!) planted: (.*)", line):
            for name in remark.split(", "):
                lines[name].append(number)
    assert all(lines[name] for name in names)
    return sorted(lines[name] for name in names or lines)


def only_failures(*names):
    return {name: "failed" if name in names else "passed" for name in BUILT_IN}


@pytest.fixture(scope="module")
def locks(build):
    return build("check/locks.c", "-pthread", "-fno-optimize-sibling-calls")


def test_finds_locks_taken_in_a_cycle(weft, locks):
    recording = weft.run([locks, "faulty"], *OFF)
    found = Verdicts(weft, recording)
    assert found.results == only_failures("lock-order")
    # The last loop takes the first pair's locks too, from another place.
    wanted = planted("locks.c", "pair", "ring", "writer", "wait")
    assert [lines for lines in found.lines("lock-order") if lines in wanted] == wanted
    assert len(found.faults) == len(wanted) + 1
    text = weft("check", recording.path).stdout
    assert "The mutex left and the mutex right are taken in both orders." in text
    assert "5 locks are taken in a cycle" in text and "right_first (locks.c:" in text


def test_gates_tries_readers_and_new_locks_are_no_inversions(weft, locks):
    found = Verdicts(weft, weft.run([locks, "sound"], *OFF), "--strict")
    assert found.results == only_failures() and not found.faults


def test_untraced_locks_leave_the_order_unknown(weft, locks):
    recording = weft.run([locks, "sound", 500_000])
    found = Verdicts(weft, recording)
    assert found.results["lock-order"] == "unknown" and found.results["deadlocks"] == "passed"
    assert "--budget off" in found.rows["lock-order"]["text"]
    assert weft("check", recording.path, "--strict").status == 1
    assert weft("check", recording.path, "--strict", "--only", "Deadlocks").status == 0


def test_a_recording_without_events_passes_nothing_that_needs_them(weft, locks):
    found = Verdicts(weft, weft.run([locks, "faulty"], *OFF, "--profile-only"))
    assert found.results["lock-order"] == "unknown"


def test_finds_a_deadlock_of_threads(weft, locks):
    found = Verdicts(weft, weft.run([locks, "hang"]))
    assert found.lines("deadlocks") == planted("locks.c", "hang")
    assert found.lines("lock-order") == planted("locks.c", "pair")


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_openmp_locks_are_in_a_cycle_unless_made_anew(weft, build, compiler):
    if compiler == "clang":
        require_library("libomp.so.5")
    found = Verdicts(weft, weft.run([build("check/teams.c", "-fopenmp", compiler=compiler)], *OFF))
    assert found.lines("lock-order") == planted("teams.c") and len(found.faults) == 1


def test_unoptimised_cpp_has_a_fault_for_each_pair_of_functions(weft, build):
    found = Verdicts(weft, weft.run([build("check/guards.cpp", "-O0", "-pthread")], *OFF))
    paths = sorted(sorted({step["path"] for step in fault["steps"]}) for fault in found.faults)
    assert paths == [["a_then_b", "b_then_a"], ["c_then_d", "d_then_c"]]


def test_a_recursive_mutex_passes_under_a_budget(weft, build):
    recording = weft.run([build("check/guards.cpp", "-O0", "-pthread"), "recursive"])
    assert Verdicts(weft, recording).results["lock-order"] == "passed"


def mpi_job(build, source, mpi="openmpi"):
    require(f"mpirun.{mpi}")
    flags = ("-fno-optimize-sibling-calls", "-fno-crossjumping", "-fno-tree-tail-merge")
    return [f"mpirun.{mpi}", "-n", 3, build(f"check/{source}", *flags, compiler=f"mpicc.{mpi}")]


def test_finds_faults_of_messages_requests_and_collectives(weft, build):
    found = Verdicts(weft, weft.run([*mpi_job(build, "messages.c"), "faulty"], *OFF, env=ENV))
    assert found.results == only_failures("messages", "requests", "collectives")
    assert found.lines("messages") == planted("messages.c", "unread")
    assert found.lines("requests") == planted("messages.c", "leak", "send")
    assert found.lines("collectives") == planted("messages.c", "size", "root", "call", "skipped")


@pytest.mark.parametrize("mpi", ["openmpi", "mpich"])
def test_sound_messages_pass(weft, build, mpi):
    found = Verdicts(weft, weft.run([*mpi_job(build, "messages.c", mpi), "sound"], *OFF, env=ENV))
    assert found.results == only_failures() and not found.faults


def test_calls_that_were_added_up_still_show_what_they_can(weft, build):
    command = [*mpi_job(build, "messages.c"), "faulty", 20_000]
    found = Verdicts(weft, weft.run(command, "--budget", "30%", env=ENV))
    if "added up" not in weft("report", weft.folder / "recording-1").stdout:
        assert found.results["requests"] != "passed"
    assert found.results["messages"] != "passed" and found.results["collectives"] != "passed"
    certain = [fault for fault in found.faults if fault["certain"]]
    assert {fault["line"] for fault in certain} <= set(sum(planted("messages.c"), []))


@pytest.mark.parametrize("hang, check", [("ring", "deadlocks"), ("crossed", "collectives")])
def test_finds_why_ranks_hang(weft, build, hang, check):
    found = Verdicts(weft, weft.run([*mpi_job(build, "messages.c"), hang], env=ENV))
    assert found.results["deadlocks"] == "failed"
    assert found.lines(check) == planted("messages.c", hang)


def one_sided_job(build, source):
    if source == "windows.c":
        return mpi_job(build, source)
    require("mpirun.openmpi", "oshrun")
    flags = ("-fno-optimize-sibling-calls",)
    if source == "symmetric.c":
        program = build(f"check/{source}", *flags, compiler="oshcc")
        return ["oshrun", "--mca", "memory", "^patcher", "-n", 3, program]
    if source == "remote.c":
        library = require_library("libarmci-openmpi.a")
        program = build(f"check/{source}", *flags, library, compiler="mpicc.openmpi")
    else:
        program = build(f"check/{source}", *flags, compiler="caf.openmpi")
    return ["mpirun.openmpi", "-n", 3, program]


@pytest.mark.parametrize("source", ["windows.c", "symmetric.c", "remote.c", "images.f90"])
def test_finds_conflicting_accesses_in_each_model(weft, build, source):
    job = one_sided_job(build, source)
    found = Verdicts(weft, weft.run([*job, "faulty"], *OFF, env=ENV))
    assert found.results == only_failures("rma")
    assert found.lines("rma") == planted(source) and all(f["certain"] for f in found.faults)
    sound = Verdicts(weft, weft.run([*job, "sound"], *OFF, env=ENV))
    assert sound.results == only_failures() and not sound.faults


@pytest.fixture(scope="module")
def server(build):
    return build("check/server.c", "-pthread", "-fno-optimize-sibling-calls")


@pytest.fixture(scope="module")
def served(record, server):
    return record([server], *OFF)


RULES = {
    "never enter give_up": "passed",
    "never enter reply outside handle": "passed",
    "never enter handle in handle": "passed",
    "never value depth where value > 4": "passed",
    "leave load_config always before write": "passed",
    "unlock eventually follows lock within 1 min per thread, name": "passed",
    "never enter reply between lock queue_lock and unlock queue_lock": "passed",
    "never write holding queue_lock": "failed",
    "never write not holding *": "failed",
    "never enter log_line in handle": "failed",
    "never leave handle where duration >= 399ms": "failed",
    "never value depth where value > 3": "failed",
    "leave load_config always before enter handle": "failed",
    "leave load_config before write within 100ms": "failed",
    "enter reply eventually follows enter handle": "failed",
    "unlock queue_lock follows lock queue_lock within 399ms": "failed",
    "never enter usleep between lock and unlock": "failed",
    "never enter misspelt": "unknown",
    "never enter qsort": "unknown",
    "never write holding misspelt": "unknown",
    "enter misspelt always before enter handle": "unknown",
}


def judge(weft, recording, rules):
    (weft.folder / "rules").write_text("".join(f"{rule}\n" for rule in rules))
    return Verdicts(weft, recording, "--spec", "rules", "--only", "rules")


def test_judges_rules(weft, served):
    found = judge(weft, served, RULES)
    assert {row["rule"]: row["result"] for row in found.rows.values()} == RULES
    assert [row["line"] for row in found.rows.values()] == list(range(1, len(RULES) + 1))


def test_a_counterexample_has_its_events_and_lines(weft, served):
    [fault] = judge(weft, served, ["never write between lock queue_lock and unlock *"]).faults
    lock, write = fault["steps"]
    line = (PROGRAMS / "check/server.c").read_text().splitlines()[lock["line"] - 1]
    assert line.endswith("// takes the lock") and lock["text"] == "lock mutex queue_lock"
    assert write["path"] == "main > handle > log_line" and "7 B" in write["text"]
    assert write["time_s"] - lock["time_s"] >= 0.399


def test_a_rule_on_calls_that_the_budget_hid_is_unknown(weft, server):
    rules = {
        "never enter tick in handle": "unknown",
        "enter tick always before enter reply": "unknown",
        "never enter tick": "failed",
        "never enter log_line in handle": "failed",
    }
    found = judge(weft, weft.run([server, 30_000_000]), rules)
    assert {row["rule"]: row["result"] for row in found.rows.values()} == rules


def test_a_rule_file_reads_as_users_save_it(weft, served):
    clean = "# logs\nquiet: never write holding queue_lock\nnever enter give_up\n"
    forms = [
        b"\xef\xbb\xbf" + clean.replace("\n", "\r\n").encode(),
        clean.encode("utf-16"),
        clean.replace("never", "\tNEVER").replace(" holding", "\u00a0Holding").rstrip().encode(),
        clean.replace("queue_lock", "\u201cqueue_lock\u201d ; # why").encode(),
    ]
    for form in forms:
        result = weft("check", served.path, "--json", "--spec", "-", stdin=form)
        rows = json.loads(result.stdout)["checks"][len(BUILT_IN):]
        assert [(row["name"], row["result"]) for row in rows] == [("quiet", "failed"),
                                                                  ("line 3", "passed")]


def test_bad_input_is_named(weft, served):
    (weft.folder / "bad").write_text("never enter f\n\n  é: never lock where tag = 1\n")
    cases = [
        (["--spec", "bad"], "bad:3:23: 'lock' events have no tag"),
        (["--spec", "absent"], "cannot open absent"),
        (["--spec", "."], "cannot read ."),
        (["--spec", "/dev/zero"], "over the 1 MiB"),
        (["--only", "races"], "there is no check 'races'"),
        (["--only", "rules"], "needs --spec"),
        (["bad"], "one recording"),
    ]
    for options, message in cases:
        result = weft("check", served.path, *options)
        assert (result.status, result.stdout) == (2, "") and message in result.stderr


def test_names_stay_text(weft, served):
    (weft.folder / "rules").write_text('"a\x1b[2Jb": never enter handle or enter "\x1b]0;x"\n')
    for options in ([], ["--json"]):
        result = weft("check", served.path, "--spec", "rules", *options)
        assert result.status == 1 and "\x1b" not in result.stdout


def test_xz_raises_no_alarm(weft):
    require("xz")
    data = execute(["seq", "400000"]).stdout.encode()
    command = ["sh", "-c", "xz -1 -T2 --block-size=100KiB >/dev/null"]
    found = Verdicts(weft, weft.run(command, *OFF, "--exclude", "*", stdin=data))
    assert found.results == only_failures() and found.rows["lock-order"]["examined"] > 20
