"""Waits inside a process: each planted delay is found and blamed on its function."""

import dataclasses
import functools

import pytest
from harness import require_library
from planted import DEFAULT, OFF, Expected, Stage

THREADS = {
    "on_mutex": Expected("lock", "pthread_mutex_lock"),
    "on_writer": Expected("lock", "pthread_rwlock_rdlock"),
    "on_reader": Expected("lock", "pthread_rwlock_wrlock"),
    "on_spinlock": Expected("lock", "pthread_spin_lock"),
    "on_condition": Expected("condition", "pthread_cond_wait"),
    "on_semaphore": Expected("semaphore", "sem_wait"),
    "at_barrier": Expected("barrier", "pthread_barrier_wait"),
    "at_join": Expected("join", "pthread_join"),
    "chain": Expected("lock", "pthread_mutex_lock"),
}
IDLE = Expected("idle", "omp idle", has_function=False, has_line=False)
LIBOMP = {
    "explicit_barrier": Expected("barrier", "omp barrier", "explicit"),
    "end_of_region": Expected("barrier", "omp implicit barrier", "implicit"),
    "end_of_loop": Expected("barrier", "omp implicit barrier", "implicit"),
    "in_body": Expected("barrier", "omp implicit barrier", "implicit", cause="in_body"),
    "in_critical": Expected("lock", "omp critical"),
    "set_lock": Expected("lock", "omp_set_lock"),
    "in_ordered": Expected("lock", "omp ordered"),
    "task_wait": Expected("task_wait", "omp taskwait"),
    "task_group": Expected("task_wait", "omp taskgroup", has_line=False),
    "dependence": Expected("task_wait", "omp taskwait"),  # an undeferred task's have no records
    "late_task": Expected("no_task", "omp implicit barrier"),
    "idle_threads": IDLE,
    "small_team": dataclasses.replace(IDLE, detail="limited_parallelism"),
}
# GCC ends a static loop with a plain barrier, and gives some calls a neighbour's line.
LIBGOMP = LIBOMP | {
    "in_body": dataclasses.replace(LIBOMP["in_body"], cause="in_body._omp_fn.0"),
    "dependence": Expected("dependence", "omp taskwait"),
    "end_of_loop": Expected("barrier", "omp barrier", "explicit", has_line=False),
    "in_ordered": Expected("lock", "omp ordered", has_line=False),
}
FIBERS = {
    "on_mutex": Expected("task_blocked", has_line=False),
    "on_channel": Expected("task_blocked", has_line=False),
    "at_join": Expected("task_blocked", has_line=False),
    "while_ready": Expected("task_ready", has_line=False),
}
BOOST = "-g1", "-lboost_fiber", "-lboost_context"
PROGRAMS = {
    "pthreads": (THREADS, "threads.c", ("-pthread",), "gcc", None),
    "libgomp": (LIBGOMP, "teams.c", ("-fopenmp",), "gcc", None),
    "libomp": (LIBOMP, "teams.c", ("-fopenmp",), "clang", "libomp.so.5"),
    "fibers": (FIBERS, "fibers.cpp", BOOST, "g++", "libboost_fiber.so"),
}
BUDGETS = {"spin": DEFAULT, "sleep": OFF}


@pytest.fixture(scope="module")
def stage(build, weft_binary, tmp_path_factory):
    @functools.cache
    def make(name, mode):
        _, source, flags, compiler, library = PROGRAMS[name]
        if library:
            require_library(library)
        program = build(f"waits/{source}", *flags, compiler=compiler)
        return Stage(weft_binary, tmp_path_factory, [program], mode, BUDGETS[mode],
                     {"OMP_WAIT_POLICY": "passive"})

    return make


@pytest.mark.parametrize("mode", BUDGETS)
@pytest.mark.parametrize("name, pattern", [(name, pattern) for name, row in PROGRAMS.items()
                                           for pattern in row[0]])
def test_finds_the_wait_and_its_cause(stage, name, pattern, mode):
    stage(name, mode).check(pattern, PROGRAMS[name][0][pattern])


@pytest.mark.parametrize("name, pattern, kind, remedy", [
    ("pthreads", "in_turn", "lock", "out of the lock"),
    ("libgomp", "end_of_loop", "imbalance", "schedule(dynamic)"),
    ("libomp", "idle_threads", "serial", "in parallel"),
])
def test_the_delay_is_the_first_finding(stage, name, pattern, kind, remedy):
    stage(name, "spin").check_finding(pattern, kind, f"slow_{pattern}", remedy)


def test_the_fibers_scheduler_does_not_count_as_blocked(stage):
    def check(run):
        rows = [row for row in run.recording.report["waits"] if row.get("cause") == "slow_at_join"]
        assert [row.get("function") for row in rows if row["seconds"] > 0.005] == ["at_join"]

    stage("fibers", "spin").holds("at_join", check)
