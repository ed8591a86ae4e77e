"""weft run --order and weft replay, on programs whose output is the order that they ran in."""

import os
import re
import signal

import pytest
from harness import MPI_ENV, PROGRAMS, Job, execute, require, require_library, wait_until

OPENMP = {"OMP_WAIT_POLICY": "passive", "KMP_WARNINGS": "off"}
LIMITS = "plain data races, inline atomics, time or input"
LATE = 1  # for the first thread of endings.c, which then loses the race


def place(comment):
    lines = (PROGRAMS / "order/endings.c").read_text().splitlines()
    (number,) = [n for n, line in enumerate(lines, 1) if line.endswith(f"// {comment}")]
    return f"(endings.c:{number})"


def replay(weft, recording, command, *options, **job_options):
    return weft("replay", recording.path, *options, "--", *command, **job_options)


def events(weft, recording, *options):
    result = weft("replay", recording.path, "--list", *options)
    assert result.status == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def endings(build):
    return build("order/endings.c", "-pthread", "-O1")


@pytest.fixture(scope="module")
def crashed(tool, endings):
    recording = tool.run([endings, "crash", LATE], "--order")
    assert recording.result.status == 128 + signal.SIGSEGV
    return recording


@pytest.fixture(scope="module")
def counted(record, endings):
    return record([endings, "count"], "--order")


@pytest.mark.parametrize("source, compiler, preload", [
    ("threads.c", "gcc", None), ("standard.cpp", "g++", None), ("openmp.c", "gcc", None),
    ("openmp.c", "clang", None), ("openmp.c", "gcc", "libomp.so.5"),
])
def test_what_varies_alone_replays_the_same(build, weft, source, compiler, preload):
    if preload or compiler == "clang":
        require_library("libomp.so.5")
    flag = "-fopenmp" if source == "openmp.c" else "-pthread"
    command = [build(f"order/{source}", flag, compiler=compiler)]
    if preload:
        command = ["env", f"LD_PRELOAD={preload}", *command]
    recording = weft.run(command, "--order", env=OPENMP)
    assert recording.result.status == 0, recording.result.stderr
    assert any(execute(command, env=OPENMP) != recording.result for _ in range(5))
    for options in ([], [], ["-o", weft.new_path()]):
        result = replay(weft, recording, command, "-q", *options, env=OPENMP)
        assert (result, result.stderr) == (recording.result, "")


@pytest.mark.parametrize("source, compiler", [("sharing.c", "gcc"), ("tasking.cpp", "clang++")])
def test_every_construct_keeps_its_meaning(build, weft, source, compiler):
    """These programs check their own results, through cancellations and copied objects too."""
    if compiler == "clang++":
        require_library("libomp.so.5")
    command = [build(f"openmp/{source}", "-fopenmp", compiler=compiler)]
    environment = {**OPENMP, "OMP_CANCELLATION": "true", "KMP_TEAMS_THREAD_LIMIT": "8"}
    recording = weft.run(command, "--order", env=environment)
    result = replay(weft, recording, command, env=environment)
    assert (result.status, result) == (0, recording.result), result.stderr


def test_ranks_with_threads_replay_under_either_way_of_launching(build, weft):
    require("mpirun.mpich")
    program = build("order/standard.cpp", "-pthread", compiler="g++")
    launcher = ["mpirun.mpich", "-prepend-rank", "-np", 2]
    recording = weft.run([*launcher, program], "--order", env=MPI_ENV)
    lines = sorted(recording.result.stdout.splitlines())
    assert len(lines) == 8 and "(standard, rank 1)" in events(weft, recording)
    outside = replay(weft, recording, [*launcher, program], env=MPI_ENV)
    inside = execute([*launcher, weft.binary, "replay", recording.path, "--", program],
                     env={**MPI_ENV, "TMPDIR": weft.folder}, cwd=weft.folder)
    for result in (outside, inside):
        assert (result.status, sorted(result.stdout.splitlines())) == (0, lines), result.stderr
    assert list(weft.folder.iterdir()) == [recording.path]


def test_input_output_and_status_stay_the_programs(weft, endings):
    recording = weft.run([endings, "copy"], "--order", stdin="before")
    result = replay(weft, recording, [endings, "copy"], stdin="after", env={"TMPDIR": weft.folder})
    assert (result.status, result.stdout) == (7, "after")
    assert re.fullmatch(r"weft: replayed \d+ events in the recorded order\n", result.stderr)
    assert list(weft.folder.iterdir()) == [recording.path]


def test_the_log_is_whole_whatever_the_budget_does(weft, endings, counted):
    full = weft.new_path()
    assert replay(weft, counted, [endings, "count"], "-q", "-o", full).status == 0
    row = weft.open(full).function("pthread_mutex_lock")
    assert (row["calls"], row["calls_exact"]) == (300001, True)
    (lock,) = weft.open(full).report["locks"]
    assert "endings.c" in str(lock)
    assert events(weft, counted).count("a mutex lock in count") == 300000


def test_a_crash_comes_again_without_its_luck(weft, endings, crashed):
    assert replay(weft, crashed, [endings, "crash"]) == crashed.result


def test_what_comes_before_the_first_thread_may_differ(weft, endings, crashed):
    assert replay(weft, crashed, [endings, "crash", 0, "warm"]) == crashed.result


@pytest.mark.parametrize("how, recorded, replayed", [
    ("outlive", 1, 2), ("outlive", 0, 1), ("outlive", 2, 0), ("cancel", 0, 1), ("cancel", 1, 0),
])
def test_threads_end_as_recorded_whichever_is_slow(build, weft, how, recorded, replayed):
    program = build("order/leaving.c", "-pthread")
    recording = weft.run([program, how, recorded], "--order")
    result = replay(weft, recording, [program, how, replayed], "-q")
    assert (result.status, result.stdout, result.stderr) == (0, recording.result.stdout, "")


@pytest.mark.parametrize("how, waiting, victim, lines", [
    ("deadlock", 3, signal.SIGTERM, ["first's second lock", "second's lock"]),
    ("lost", 2, signal.SIGKILL, ["the wait"]),
])
def test_a_deadlock_comes_again_and_is_ended(weft, endings, how, waiting, victim, lines):
    """SIGKILL takes Weft too, so that log has no proper end."""
    path = weft.new_path()
    with Job(weft.command(path, [endings, how, LATE], "--order")) as job:
        wanted = r"lock in second" if how == "deadlock" else r"(?s)a join.*lock in first"
        wait_until(lambda: re.search(wanted, weft("replay", path, "--list").stdout), "the hang")
        os.killpg(job.pid, victim)
        job.wait()
    result = replay(weft, weft.open(path), [endings, how])
    assert result.status == 128 + victim
    assert "repeated a deadlock" in result.stderr
    assert result.stderr.count("is blocked in") == waiting
    assert all(place(line) in result.stderr for line in lines)


@pytest.mark.parametrize("detour, found", [
    ("try", f"a mutex try in second {place('the try')}"),
    ("elsewhere", f"a mutex lock in second {place('the other lock')}"),
    ("exit", "the process's exit in second"),
])
def test_a_divergence_shows_both_sides(weft, endings, crashed, detour, found):
    result = replay(weft, crashed, [endings, "crash", 0, detour])
    assert result.status == 2
    assert re.search(r"diverged at event \d:2, in thread \d \(endings, started by", result.stderr)
    assert f"""recorded: a mutex lock in second {place("second's lock")}""" in result.stderr
    assert f"replayed: {found}" in result.stderr and LIMITS in result.stderr


def test_a_thread_that_never_comes_is_a_divergence(weft, endings, crashed):
    result = replay(weft, crashed, [endings, "crash", 0, "sleep"], "--patience", "1s")
    assert result.status == 2
    assert "is in no ordered call" in result.stderr and place("second's lock") in result.stderr
    assert re.search(r"waits for event \d:2 before a mutex lock in first", result.stderr)


def test_a_program_that_was_never_recorded_is_a_divergence(weft, crashed):
    result = replay(weft, crashed, ["sh", "-c", "exit 0"])
    assert result.status == 2 and "thread 0 (endings) never started" in result.stderr


def test_a_debugger_finds_the_program_before_the_chosen_event(weft, endings, counted):
    require("gdb")
    command = [weft.binary, "replay", counted.path, "--stop", "0:1003", "--", endings, "count"]
    with Job(command) as job:
        wait_until(lambda: "kill -CONT" in job.stderr, "the stop")
        assert "stopped before event 0:1003, a mutex lock in count" in job.stderr
        pid = int(re.search(r"gdb -p (\d+)", job.stderr)[1])
        wait_until(lambda: ") T" in open(f"/proc/{pid}/stat").read(), "the stopped process")
        seen = execute(["gdb", "-nx", "-batch", "-p", pid, "-ex", "bt", "-ex", "print turns"])
        os.kill(pid, signal.SIGCONT)
        assert job.wait().status == 0
    if "ptrace: Operation not permitted" in seen.stderr:
        pytest.skip("ptrace is denied here")
    assert "$1 = 999" in seen.stdout  # its first events are its start, a thread's and a join
    assert re.search(r"#\d+ .* in count .*\n#\d+ .* in main ", seen.stdout)


def test_a_divergence_can_be_held_for_a_debugger(weft, endings, crashed):
    command = [weft.binary, "replay", crashed.path, "--stop", "end"]
    with Job([*command, "--", endings, "crash", 0, "try"]) as job:
        wait_until(lambda: "kill -CONT" in job.stderr, "the stop")
        pid = int(re.search(r"gdb -p (\d+)", job.stderr)[1])
        wait_until(lambda: ") T" in open(f"/proc/{pid}/stat").read(), "the stopped process")
        os.kill(pid, signal.SIGCONT)
        assert job.wait().status == 2


@pytest.mark.parametrize("words, complaint", [
    ([], "name a recording and a command"),
    (["REC", "true"], "name a recording and a command"),
    (["missing", "--", "true"], "cannot open missing"),
    (["REC", "--stop", "soon", "--", "true"], "neither 'end' nor an event"),
    (["REC", "--stop", "9:1", "--", "true"], "no thread 9"),
    (["REC", "--stop", "0:0", "--", "true"], "numbered from 1 to"),
    (["REC", "--thread", "x"], "not a thread's number"),
    (["REC", "--list", "--", "true"], "no command"),
    (["REC", "-o", "REC", "--overwrite", "--", "true"], "is the recording to replay"),
    (["REC", "--", "gdb"], "attach after --stop"),
])
def test_bad_usage_is_named(weft, crashed, words, complaint):
    result = weft("replay", *[crashed.path if word == "REC" else word for word in words])
    assert result.status == 2 and complaint in result.stderr


def test_a_recording_with_no_order_or_a_damaged_one_is_refused(weft):
    recording = weft.run(["true"], "--order")
    log = recording.path / "0.order"
    log.write_bytes(log.read_bytes()[:-1] + b"\xff")
    assert re.search(r"0.order: the chunk at byte \d+ is damaged",
                     replay(weft, recording, ["true"]).stderr)
    assert weft("run", "-q", "--overwrite", "-o", recording.path, "--", "true").status == 0
    result = replay(weft, recording, ["true"])
    assert result.status == 2 and "weft run --order" in result.stderr
