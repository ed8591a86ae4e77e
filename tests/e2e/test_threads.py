"""Locks and waits: known counts, planted delays, and behaviour that must not change."""

import pytest

from harness import AMPLE, by_chance, execute, require, require_library

OFF = ("--budget", "off")
both_budgets = pytest.mark.parametrize("budget", [AMPLE, OFF], ids=["counted", "off"])


def named(recording, section, name):
    rows = [row for row in recording.report[section] if row.get("name") == name]
    assert len(rows) == 1, recording.report[section]
    return rows[0]


def main_thread(recording):
    return min(recording.report["threads"], key=lambda row: row["begin_s"])


@pytest.fixture
def run(build, weft):
    def run_scenario(program, scenario, *options):
        recording = weft.run([build(f"threads/{program}.c", "-pthread"), scenario], *options)
        assert recording.result.status == 0, recording.result.stderr
        return recording

    return run_scenario


@both_budgets
def test_every_kind_is_counted_exactly(run, budget):
    recording = run("counts", "every_kind", *budget)
    once = """pthread_mutex_lock pthread_mutex_unlock pthread_rwlock_rdlock pthread_rwlock_wrlock
        pthread_rwlock_trywrlock pthread_spin_lock pthread_spin_unlock pthread_cond_signal
        sem_post sem_wait""".split()
    expected = {**dict.fromkeys(once, 30000), "pthread_rwlock_unlock": 60000}
    assert {name: recording.function(name)["calls"] for name in expected} == expected
    for name, count in ("hot_mutex", 30000), ("hot_rwlock", 60000), ("hot_spinlock", 30000):
        lock = named(recording, "locks", name)
        assert (lock["acquisitions"], lock["contended"]) == (count, 0)
        assert lock["hold_exact"] == (budget == OFF)
    assert main_thread(recording)["sync_s"] == 0


def test_a_hot_lock_is_sampled_and_a_rare_one_is_not(run):
    recording = run("counts", "rare_among_hot", *AMPLE)
    hot, rare = (named(recording, "locks", name) for name in ("hot_mutex", "rare_mutex"))
    assert (hot["acquisitions"], rare["acquisitions"]) == (300000, 20)
    assert rare["hold_exact"] and not hot["hold_exact"]
    # The first burst, and then one call in 40,960 cycles of a clock of at most 6 GHz.
    traced = hot["acquisitions"] - hot["untraced"]
    assert 4000 < traced < 8192 + recording.report["run"]["wall_s"] * 6e9 / 40960


def test_threads_share_their_first_bursts(run):
    recording = run("counts", "threads_in_turn", *AMPLE)
    lock = named(recording, "locks", "hot_mutex")
    earned = recording.report["run"]["wall_s"] * 6e9 / 40960
    assert 16000 < lock["acquisitions"] - lock["untraced"] < 16384 + 40 * 256 + earned


@both_budgets
def test_contended_and_free_acquisitions_add_up(run, budget):
    recording = run("counts", "four_threads", *budget)
    assert recording.result.stdout == "120000\n"
    assert named(recording, "locks", "hot_mutex")["acquisitions"] == 120000
    assert recording.function("pthread_mutex_lock")["calls"] == 120000
    assert recording.function("pthread_mutex_unlock")["calls"] == 120000
    assert recording.function("pthread_join")["calls"] == 4


@pytest.mark.parametrize(
    "scenario, count",
    [("threads_in_turn", 1200000), ("forked", 90000), ("more_locks_than_tallies", 300000)],
)
def test_no_acquisition_is_lost_or_repeated(run, scenario, count):
    recording = run("counts", scenario, *AMPLE)
    assert recording.function("pthread_mutex_lock")["calls"] == count
    assert sum(lock["acquisitions"] for lock in recording.report["locks"]) == count


def test_a_lock_that_was_counted_with_others_claims_no_exact_count(run):
    locks = run("counts", "more_locks_than_tallies", *AMPLE).report["locks"]
    short = [lock for lock in locks if "address" in lock and lock["acquisitions"] != 100]
    assert short and not any(lock["acquisitions_exact"] for lock in short)


@both_budgets
def test_every_hold_ends_when_many_overlap(run, budget):
    recording = run("counts", "all_held_at_once", *budget)
    locks = recording.report["locks"]
    assert sum(lock["acquisitions"] for lock in locks) == 100
    awake_s = recording.report["run"]["wall_s"] - 0.3
    assert max(lock.get("hold_max_s", 0) for lock in locks) < awake_s


@both_budgets
def test_a_recursive_mutex_is_held_from_first_lock_to_last_unlock(run, budget):
    recording = run("counts", "recursive", *budget)
    lock = named(recording, "locks", "recursive_mutex")
    assert lock["acquisitions"] == 1
    assert 0.049 < lock["hold_s"] < recording.report["run"]["wall_s"]
    assert recording.function("pthread_mutex_lock")["calls"] == 30001


def test_c11_mutexes_are_seen(run):
    assert named(run("counts", "c11"), "locks", "c11_mutex")["acquisitions"] == 25


def assert_is_planted_wait(seconds, recording):
    assert 0.055 < seconds <= float(recording.result.stdout) * 1.02


@pytest.mark.parametrize(
    "scenario, name, function",
    [
        ("mutex", "the_mutex", "pthread_mutex_lock"),
        ("hot_mutex", "the_mutex", "pthread_mutex_lock"),
        ("robust_mutex", "the_mutex", "pthread_mutex_lock"),
        ("inheriting_mutex", "the_mutex", "pthread_mutex_lock"),
        ("timed_mutex", "the_mutex", "pthread_mutex_timedlock"),
        ("clock_mutex", "the_mutex", "pthread_mutex_clocklock"),
        ("c11", "the_mtx", "pthread_mutex_lock"),
        ("reader", "the_rwlock", "pthread_rwlock_rdlock"),
        ("writer", "the_rwlock", "pthread_rwlock_wrlock"),
        ("spinlock", "the_spinlock", "pthread_spin_lock"),
    ],
)
@by_chance
def test_a_wait_for_a_lock_names_its_holder(run, scenario, name, function):
    recording = run("waits", scenario, *AMPLE)
    lock = named(recording, "locks", name)
    assert lock["contended"] == 1
    assert_is_planted_wait(lock["wait_s"], recording)
    assert lock["hold_max_s"] > 0.059
    assert [holder["name"] for holder in lock["holders"]] == ["holder"]
    assert recording.function(function)["total_s"] >= lock["wait_s"] * 0.9  # less samples
    assert main_thread(recording)["sync_s"] >= lock["wait_s"] * 0.9
    assert [site["file"].endswith("waits.c") for site in lock["sites"] if site["waits"]] == [True]


@by_chance
def test_a_wait_that_times_out_is_no_acquisition(run):
    recording = run("waits", "timeout")
    lock = named(recording, "locks", "the_mutex")
    assert (lock["acquisitions"], lock["failed"]) == (1, 1)
    assert 0 < lock["wait_s"] <= float(recording.result.stdout) * 1.02


@pytest.mark.parametrize(
    "kind, waits, notifies",
    [("condition", 1, 1), ("barrier", 2, 0), ("semaphore", 1, 1), ("futex", 1, 1)],
)
@by_chance
def test_other_waits(run, kind, waits, notifies):
    recording = run("waits", kind)
    row = named(recording, "sync_objects", f"the_{kind}")
    assert (row["waits"], row["notifies"], row["failed"]) == (waits, notifies, 0)
    assert_is_planted_wait(row["wait_max_s"], recording)
    assert main_thread(recording)["sync_s"] >= row["wait_max_s"] * 0.99


def test_a_mutex_is_not_held_during_a_wait_for_a_condition(run):
    recording = run("waits", "condition")
    lock = named(recording, "locks", "the_mutex")
    waited_s = named(recording, "sync_objects", "the_condition")["wait_s"]
    assert lock["acquisitions"] == 2
    assert lock["hold_s"] + waited_s < recording.report["run"]["wall_s"]


@pytest.mark.parametrize(
    "scenario, function",
    [
        ("join", "pthread_join"),
        ("stream", "__lll_lock_wait_private"),
        ("once", "pthread_once wait"),
    ],
)
@by_chance
def test_waits_inside_the_c_library(run, scenario, function):
    recording = run("waits", scenario)
    assert_is_planted_wait(recording.function(function)["total_s"], recording)
    assert main_thread(recording)["sync_s"] > 0.055


def test_a_counted_once_is_not_put_down_to_the_budget(run):
    recording = run("waits", "once", *OFF)
    assert recording.calls("pthread_once") and "--budget off" not in recording.notes


@both_budgets
@pytest.mark.parametrize(
    "scenario",
    """mutex_kinds robust rwlock_kinds waiting_errors cancellation interruption
    between_processes""".split(),
)
def test_results_and_errno_are_unchanged(build, weft, scenario, budget):
    recording = weft.run_unharmed([build("threads/behaviour.c", "-pthread"), scenario], *budget)
    assert recording.result.status == 0 and "errno" in recording.result.stdout
    assert any(row["name"].startswith(("pthread_", "sem_")) for row in recording.functions)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_jump_from_a_parallel_body_is_the_programs_call(build, weft, compiler):
    if compiler == "clang":
        require_library("libomp.so.5")
    recording = weft.run([build("threads/tail_call.c", "-fopenmp", compiler=compiler)])
    assert (recording.calls("usleep"), recording.calls("nanosleep")) == (2, 0)
    assert named(recording, "locks", "the_mutex")["acquisitions"] == 2
    assert [lock.get("name") for lock in recording.report["locks"]] == ["the_mutex"]
    assert recording.calls("pthread_mutex_unlock") == recording.calls("pthread_mutex_lock")


def test_the_agent_takes_little_of_each_stack(weft_binary):
    # Thread-local storage comes out of a thread's stack, which may be as small as 16 KiB.
    require("readelf")
    (agent,) = (weft_binary.parents[1] / "lib" / "weft").glob("*agent.so")
    headers = execute(["readelf", "-lW", agent]).stdout.splitlines()
    (size,) = [line.split()[5] for line in headers if line.split()[:1] == ["TLS"]]
    assert int(size, 16) <= 1024


def test_rust_mutex_waits_on_a_futex(build, weft):
    recording = weft.run_unharmed([build("threads/mutex.rs", "-O")])
    assert max(row["wait_s"] for row in recording.report["sync_objects"]) > 0.02
    assert recording.function("futex")["total_s"] > 0.02


@pytest.mark.parametrize("tool, options", [("xz", ["-0"]), ("zstd", ["-3", "-B1M"])])
def test_stock_compressors(weft, tmp_path, tool, options):
    require(tool)
    text = "".join(f"{n}\n" for n in range(500000))
    (tmp_path / "numbers").write_text(text)
    recording = weft.run([tool, "-T2", *options, "-c", "numbers"])
    assert recording.result == execute([tool, "-T2", *options, "-c", "numbers"], cwd=tmp_path)
    assert recording.report["run"]["threads"] >= 3
    assert recording.report["locks"] and recording.calls("pthread_cond_wait") > 0
    assert named(recording, "io", "read")["read_bytes"] >= len(text)
