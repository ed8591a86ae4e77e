"""I/O and sleeps are told apart from work, and each call is recorded once."""

import pytest

from harness import AMPLE, by_chance

HOT = 30000


@pytest.fixture
def run(build, weft):
    def run_scenario(scenario, *options, flags=()):
        program = build("threads/blocking.c", "-pthread", *flags)
        recording = weft.run([program, scenario], *options)
        assert recording.result.status == 0, recording.result.stderr
        return recording

    return run_scenario


def assert_calls(recording, **expected):
    assert {name: recording.calls(name) for name in expected} == expected


def test_sleeps_are_sleep(run):
    recording = run("sleeps")
    names = "sleep usleep nanosleep clock_nanosleep thrd_sleep poll select".split()
    assert_calls(recording, **dict.fromkeys(names, 1))
    (thread,) = recording.report["threads"]
    assert 0.059 < thread["sleep_s"] <= float(recording.result.stderr) * 1.02


def test_a_call_through_another_is_recorded_once(run):
    recording = run("nested")
    assert_calls(recording, lockf=1, fcntl=0, wait=1, waitpid=1, wait4=0)
    assert_calls(recording, sigwait=1, sigwaitinfo=1, sigtimedwait=0)


@pytest.mark.parametrize("flags", [(), ("-D_FORTIFY_SOURCE=2",)], ids=["plain", "fortified"])
def test_bytes_are_those_transferred(run, flags):
    rows = run("transfers", flags=flags).report["io"]
    assert {
        row["name"]: (row["calls"], row["read_bytes"], row["written_bytes"])
        for row in rows
        if row["read_bytes"] or row["written_bytes"]
    } == {
        "pwrite": (1, 0, 1000),
        "writev": (1, 0, 30),
        "pread": (2, 900, 0),
        "sendfile": (1, 500, 500),
        "recv": (2, 500, 0),
        "sendmmsg": (1, 0, 40),
        "write": (2, 0, 222),
    }


@pytest.mark.parametrize("ending", ["slow", "stuck", "cancelled"])
@by_chance
def test_a_hot_call_that_blocks_is_traced(run, ending):
    recording = run(f"hot_then_{ending}", *AMPLE)
    read = recording.function("read")
    assert read["calls"] == HOT + 1 and not read["times_exact"]
    (reader,) = [row for row in recording.report["threads"] if row["name"] == "reader"]
    assert reader["io_s"] > 0.2


@by_chance
def test_a_hot_call_that_is_left_by_a_jump_ends_there(run):
    recording = run("hot_then_jump", *AMPLE)
    assert recording.function("read")["calls"] == HOT + 1
    (thread,) = recording.report["threads"]
    assert thread["io_s"] > 0.2 and thread["running_s"] + thread["tool_s"] > 0.29


def test_every_call_is_traced_without_a_budget(run):
    recording = run("hot_then_slow", "--budget", "off")
    (row,) = [row for row in recording.report["io"] if row["name"] == "read"]
    assert (row["calls"], row["read_bytes"], row["exact"]) == (HOT + 1, HOT + 1, True)


@pytest.mark.parametrize("functions", ["write_byte", "main"], ids=["probed", "unprobed"])
def test_counts_hold_when_signal_handlers_do_io_too(run, functions):
    recording = run("hot_under_signals", "--functions", functions, *AMPLE)
    handled = int(recording.result.stdout)
    assert handled > 0
    assert_calls(recording, read=5 * HOT, write=handled + 1)
