"""Runtime calls that are too hot to count take turns: estimates against the programs' counts."""

import json

import pytest
from harness import AMPLE, by_chance
from test_openmp import CLANG, GOMP, MIXED, constructs

TIGHT = ("--budget", "2%")
SECONDS = 1.5
BRIEF_S = 0.5  # enough for hooks to go out, though not for many windows
TRANSFER_BYTES = 3


@pytest.fixture
def run(build, weft):
    def run_scenario(scenario, budget=TIGHT, seconds=SECONDS):
        program = build("threads/turns.c", "-pthread")
        recording = weft.run([program, scenario, seconds], "--functions", "main", *budget)
        assert recording.result.status == 0, recording.result.stderr
        return recording, json.loads(recording.result.stdout)

    return run_scenario


@pytest.fixture(params=[GOMP, CLANG, MIXED], ids=lambda chain: chain.name)
def chain(request):
    return request.param


@pytest.fixture
def run_openmp(chain, build, weft):
    def run_scenario(scenario, budget=TIGHT, threads=2, seconds=SECONDS):
        program = chain.build(build, "turns.c")
        recording = weft.run([program, scenario, seconds], "--functions", "main", *budget,
                             env={**chain.environment(), "OMP_NUM_THREADS": threads})
        assert recording.result.status == 0, recording.result.stderr
        return recording, int(recording.result.stdout)

    return run_scenario


def named(recording, name):
    rows = recording.report.get("locks", []) + recording.report.get("sync_objects", [])
    (row,) = [row for row in rows if row.get("name") == name]
    return row


def assert_true_or_near(row, field, exact, error, truth):
    """The bounds allow for a loaded machine, on which a thread may miss most windows."""
    if row[exact]:
        assert row[field] == truth
    elif error in row:
        assert abs(row[field] - truth) <= 2 * row[error] or 1 / 4 < row[field] / truth < 4, row
    else:
        assert row[field] <= truth


def assert_acquisitions(lock, truth):
    assert_true_or_near(lock, "acquisitions", "acquisitions_exact", "acquisitions_error", truth)


@pytest.mark.parametrize("kind", ["mutex", "rwlock", "spinlock"])
@by_chance
def test_a_lock_in_a_tight_loop_is_estimated(run, kind):
    recording, truth = run(kind)
    lock = named(recording, f"the_{kind}")
    assert not lock["acquisitions_exact"] and not lock["hold_exact"]
    assert 0 < lock["acquisitions_coverage"] < 0.9 and lock["acquisitions_error"] > 0
    assert_acquisitions(lock, truth["rounds"])
    assert lock.get("hold_s", 0) <= recording.report["run"]["wall_s"]
    assert (lock["contended"], lock["unfinished"]) == (0, 0)
    assert "too many locks" not in recording.notes


@by_chance
def test_real_waits_stay_exact_while_a_hot_mutex_takes_turns(run):
    recording, truth = run("planted")
    assert not named(recording, "the_mutex")["acquisitions_exact"]
    lock = named(recording, "slow_mutex")
    assert lock["waits_exact"] and lock["contended"] == truth["waits"] == 3
    assert truth["waited_s"] * 0.7 <= lock["wait_s"] <= truth["waited_s"] * 1.01
    (site,) = [site for site in lock["sites"] if site["waits"]]
    assert (site["function"], site["line"]) == ("wait_slowly", truth["wait_line"])
    assert [(holder["name"], holder["waits"]) for holder in lock["holders"]] == [("holder", 3)]


@by_chance
def test_a_fight_over_a_mutex(run):
    recording, truth = run("fight")
    lock = named(recording, "the_mutex")
    assert_acquisitions(lock, truth["rounds"])
    assert lock["unfinished"] == 0 and lock["contended"] <= lock["acquisitions"]
    assert all(site["file"].endswith("turns.c") for site in lock["sites"])


@by_chance
def test_posts_in_a_tight_loop_are_estimated(run):
    recording, truth = run("semaphore")
    row = named(recording, "the_semaphore")
    assert row["notifies_error"] > 0
    assert_true_or_near(row, "notifies", "notifies_exact", "notifies_error", truth["rounds"])


@pytest.mark.parametrize("budget", [TIGHT, AMPLE], ids=["tight", "ample"])
@by_chance
def test_tiny_transfers_add_up(run, budget):
    recording, truth = run("transfers", budget)
    rows = {row["name"]: row for row in recording.report["io"]}
    assert rows["read"]["sums_exact"] == (budget == AMPLE)
    assert_true_or_near(rows["read"], "read_bytes", "sums_exact", "read_bytes_error",
                        truth["rounds"] * TRANSFER_BYTES)
    (thread,) = [row for row in recording.report["threads"] if row["number"] == 1]
    assert 0.05 * thread["measured_s"] < thread["io_s"] <= thread["measured_s"]


@pytest.mark.parametrize("budget", [TIGHT, AMPLE], ids=["tight", "ample"])
@pytest.mark.parametrize("kind", ["condition", "barrier"])
@by_chance
def test_hot_waits_are_counted(run, kind, budget):
    recording, truth = run(kind, budget)
    row = named(recording, f"the_{kind}")
    assert row["waits_exact"] or budget == TIGHT
    assert_true_or_near(row, "waits", "waits_exact", "waits_error", truth["waits"])
    if kind == "condition":
        assert_true_or_near(row, "notifies", "notifies_exact", "notifies_error", truth["rounds"])
        assert_acquisitions(named(recording, "the_mutex"), truth["waits"] + 2)


@pytest.mark.parametrize("budget", ["0.5%", "5%"])
def test_locks_still_exclude_while_groups_come_and_go(run, budget):
    recording, _ = run("mixed", ("--budget", budget))
    assert not any(lock["unfinished"] for lock in recording.report["locks"])
    assert "too many locks" not in recording.notes


@by_chance
def test_tiny_regions_have_a_count_and_a_time(run_openmp):
    recording, rounds = run_openmp("regions", threads=1)
    (region,) = recording.report["parallel_regions"]
    assert_true_or_near(region, "count", "count_exact", "count_error", rounds)
    assert not region["times_exact"] and region["total_s"] > region["total_traced_s"]
    assert region["total_s"] <= recording.report["run"]["wall_s"] + 2 * region["total_error_s"]


@by_chance
def test_refused_regions_count_their_barriers(chain, build, weft):
    program = chain.build(build, "turns.c")
    recording = weft.run([program, "regions", SECONDS], "--functions", "main", "--budget", "20%",
                         env={**chain.environment(), "OMP_NUM_THREADS": 2})
    rounds = int(recording.result.stdout)
    (region,) = recording.report["parallel_regions"]
    (barrier,) = constructs(recording, "omp implicit barrier")
    assert_true_or_near(region, "count", "count_exact", "count_error", rounds)
    assert_true_or_near(barrier, "calls", "calls_exact", "calls_error", 2 * rounds)


@by_chance
def test_a_critical_in_a_tight_loop_is_estimated(run_openmp, chain):
    recording, rounds = run_openmp("criticals", threads=1)
    lock = named(recording, "the_critical")
    assert lock["acquisitions_error"] > 0 and lock["contended"] == 0
    assert_acquisitions(lock, rounds)
    assert ("libomp calls its tool" in recording.notes) == (chain != GOMP)


@pytest.mark.parametrize("scenario", ["barriers", "chunks", "criticals", "tasks"])
@by_chance
def test_the_region_around_hot_constructs_stays_exact(run_openmp, scenario):
    recording, _ = run_openmp(scenario, seconds=BRIEF_S)
    (region,) = recording.report["parallel_regions"]
    assert (region["count"], region["count_exact"], region["times_exact"]) == (1, True, True)
    tool_s = recording.report["thread_time"]["tool_s"]
    assert region["total_s"] + tool_s > BRIEF_S * 0.9 and len(region["members"]) == 2
    assert any(row.get("untraced_calls") or not row["calls_exact"]
               for row in recording.functions + recording.report["constructs"])


@pytest.mark.parametrize("threads", [1, 3])
@by_chance
def test_constructs_still_work_while_groups_come_and_go(run_openmp, threads):
    recording, _ = run_openmp("mixed", ("--budget", "0.5%"), threads)
    assert not any(lock["unfinished"] for lock in recording.report["locks"])
    # A region whose close went unseen would last for the rest of the run.
    for name in "omp sections", "omp single", "omp for guided":
        for row in constructs(recording, name):
            assert row.get("total_s", 0) < 0.7 * threads * recording.report["run"]["wall_s"]
