"""Waits between ranks, in every model: each planted delay is found and blamed on its function."""

import functools

import pytest
from harness import MPI_ENV, require, require_library
from planted import DEFAULT, OFF, Expected, Stage, close_to, seconds_of

# Open MPI's windows need the target's help only with the component pt2pt.
ENV = {**MPI_ENV, "OMPI_MCA_osc": "sm,pt2pt", "OMP_WAIT_POLICY": "passive"}

MESSAGES = {
    "late_sender": Expected("late_sender", "MPI_Recv"),
    "any_source": Expected("late_sender", "MPI_Recv"),
    "in_wait": Expected("late_sender", "MPI_Wait"),
    "in_waitall": Expected("late_sender", "MPI_Waitall"),
    "in_sendrecv": Expected("late_sender", "MPI_Sendrecv"),
    "in_probe": Expected("late_sender", "MPI_Probe"),
    "matched_probe": Expected("late_sender", "MPI_Mprobe"),
    "test_loop": Expected("late_sender", "MPI_Test"),
    "probe_loop": Expected("late_sender", "MPI_Iprobe"),
    "sleepy_loop": Expected("late_sender", "MPI_Test"),
    "persistent": Expected("late_sender", "MPI_Wait"),
    "halo": Expected("late_sender", "MPI_Waitall"),
    "wrong_order": Expected("late_sender", "MPI_Recv", "wrong_order_same_source"),
    "wrong_source": Expected("late_sender", "MPI_Recv", "wrong_order_other_source"),
    "large_send": Expected("late_receiver", "MPI_Send"),
    "synchronous_send": Expected("late_receiver", "MPI_Ssend"),
    "send_in_wait": Expected("late_receiver", "MPI_Wait"),
    "posted_late": Expected("late_receiver", "MPI_Send"),
    "no_progress": Expected("progress", "MPI_Send"),
    "at_barrier": Expected("barrier", "MPI_Barrier"),
    "at_allreduce": Expected("all_to_all", "MPI_Allreduce"),
    "at_alltoall": Expected("all_to_all", "MPI_Alltoall"),
    "at_broadcast": Expected("late_broadcast", "MPI_Bcast"),
    "at_scatter": Expected("late_broadcast", "MPI_Scatter"),
    "at_reduce": Expected("early_reduce", "MPI_Reduce"),
    "at_gather": Expected("early_reduce", "MPI_Gather"),
    "at_scan": Expected("early_scan", "MPI_Scan"),
    "at_split": Expected("create", "MPI_Comm_split"),
    "at_finalize": Expected("finalize", "MPI_Finalize"),
    "neighbours": Expected("all_to_all", "MPI_Neighbor_allgather"),
    "started_allreduce": Expected("all_to_all", "MPI_Wait"),
    "started_broadcast": Expected("late_broadcast", "MPI_Test"),
    "chain": Expected("late_sender", "MPI_Recv"),
    "tail_calls": Expected("barrier", "MPI_Barrier", cause="slow_then_jumps"),
}
WINDOWS = {
    "at_create": Expected("create", "MPI_Win_create"),
    "at_free": Expected("free", "MPI_Win_free"),
    "at_fence": Expected("fence", "MPI_Win_fence"),
    "early_fence": Expected("fence", "MPI_Win_fence", "early_fence"),
    "late_post": Expected("late_post"),
    "early_wait": Expected("early_wait", "MPI_Win_wait"),
    "late_complete": Expected("early_wait", "MPI_Win_wait", "late_complete"),
    "window_test_loop": Expected("early_wait", "MPI_Win_test", "late_complete"),
    "window_lock": Expected("lock"),
    "no_progress": Expected("progress", "MPI_Win_unlock"),
}
SYMMETRIC = {
    "at_barrier": Expected("barrier", "shmem_barrier_all"),
    "at_malloc": Expected("create", "shmem_malloc"),
    "at_free": Expected("free", "shmem_free"),
    "at_sum": Expected("all_to_all", "shmem_long_sum_to_all"),
    "at_broadcast": Expected("late_broadcast", "shmem_broadcast64"),
    "for_put": Expected("change", "shmem_long_wait_until"),
    "for_atomic": Expected("change", "shmem_long_wait_until"),
    "test_loop": Expected("change", "shmem_long_test"),
    "set_lock": Expected("lock", "shmem_set_lock"),
}
ARRAYS = {
    "at_barrier": Expected("barrier", "ARMCI_Barrier"),
    "at_malloc": Expected("create", "ARMCI_Malloc"),
    "held_mutex": Expected("lock", "ARMCI_Lock"),
    "at_sync": Expected("barrier", "GA_Sync"),
    "at_sum": Expected("all_to_all", "GA_Gop"),
    "at_broadcast": Expected("late_broadcast", "GA_Brdcst"),
    "at_dot": Expected("barrier"),
}
IMAGES = {
    pattern: Expected(kind, f"_gfortran_caf_{call}", cause="slow_image")
    for pattern, kind, call in [
        ("sync_all", "barrier", "sync_all"),
        ("sync_images", "pairwise_sync", "sync_images"),
        ("at_sum", "all_to_all", "co_sum"),
        ("at_broadcast", "late_broadcast", "co_broadcast"),
        ("for_event", "notification", "event_wait"),
        ("held_lock", "lock", "lock"),
    ]
}
HYBRID = {
    "loop_delays_receive": Expected("late_sender", "MPI_Recv", cause="uneven_loop._omp_fn.0"),
    "sender_delays_team": Expected("barrier", "omp implicit barrier", "implicit"),
    "hot_sites": Expected("late_sender", "MPI_Wait"),
}


def on_mpi(library, ranks, source, *flags):
    def command(build):
        require(f"mpirun.{library}")
        program = build(f"waits/{source}", *flags, compiler=f"mpicc.{library}")
        return [f"mpirun.{library}", "-n", ranks, program]

    return command


def on_shmem(build):
    require("oshrun")
    program = build("waits/symmetric.c", compiler="oshcc")
    return ["oshrun", "--mca", "memory", "^patcher", "-n", 2, program]


def on_arrays(build):
    names = "libga-openmpi.a", "libarmci-openmpi.a", "libscalapack-openmpi.so.2.2"
    libraries = map(require_library, (*names, "liblapack.so.3", "libblas.so.3"))
    return on_mpi("openmpi", 2, "arrays.c", *libraries, "-lgfortran", "-lm")(build)


def on_images(build):
    program = build("waits/images.f90", "-cpp", build("waits/stage.c", "-c", name="stage.o"),
                    compiler="caf.openmpi")
    return ["mpirun.openmpi", "-n", 2, program]


STAGES = {
    "messages-openmpi": (on_mpi("openmpi", 3, "messages.c"), MESSAGES, "spin", OFF),
    "messages-mpich": (on_mpi("mpich", 3, "messages.c"), MESSAGES, "sleep", DEFAULT),
    "windows-openmpi": (on_mpi("openmpi", 2, "windows.c"), WINDOWS, "sleep", DEFAULT),
    "windows-mpich": (on_mpi("mpich", 2, "windows.c"), WINDOWS, "spin", OFF),
    "shmem": (on_shmem, SYMMETRIC, "sleep", DEFAULT),
    "arrays": (on_arrays, ARRAYS, "sleep", DEFAULT),
    "images": (on_images, IMAGES, "sleep", OFF),
    "hybrid": (on_mpi("openmpi", 2, "hybrid.c", "-fopenmp"), HYBRID, "spin", DEFAULT),
}


@pytest.fixture(scope="module")
def stage(build, weft_binary, tmp_path_factory):
    @functools.cache
    def make(name):
        command, _, mode, budget = STAGES[name]
        return Stage(weft_binary, tmp_path_factory, command(build), mode, budget, ENV)

    return make


@pytest.mark.parametrize("name, pattern", [(name, pattern) for name, row in STAGES.items()
                                           for pattern in row[1]])
def test_finds_the_wait_and_its_cause(stage, name, pattern):
    stage(name).check(pattern, STAGES[name][1][pattern])


@pytest.mark.parametrize("name, pattern, function, remedy", [
    ("messages-openmpi", "chain", "slow_chain", "ranks"),
    ("hybrid", "loop_delays_receive", "uneven_loop._omp_fn.0", "schedule(dynamic)"),
])
def test_the_delay_is_the_first_finding(stage, name, pattern, function, remedy):
    stage(name).check_finding(pattern, "imbalance", function, remedy)


def test_a_chain_has_one_direct_wait(stage):
    def check(run):
        rows = [row for row in run.recording.report["waits"]
                if (row.get("function"), row.get("cause")) == ("chain", "slow_chain")]
        assert len({row["line"] for row in rows}) == 2
        first = min(row["line"] for row in rows)
        assert sum(row["direct_s"] for row in rows) == close_to(seconds_of(rows, line=first))

    stage("messages-openmpi").holds("chain", check)


@pytest.mark.parametrize("pattern, kind", [("leaves_barrier", "barrier_completion"),
                                           ("leaves_allreduce", "all_to_all_completion")])
def test_completion_is_the_time_after_the_first_has_left(stage, pattern, kind):
    def check(run):
        first, last = sorted(stamp.end for stamp in run.stamps if stamp.pattern == pattern)
        assert last - first > run.delay_s / 2
        rows = run.recording.report["waits"]
        assert seconds_of(rows, kind=kind, function=pattern) == close_to(last - first)

    stage("messages-openmpi").holds(pattern, check)


def test_counts_the_syncs_that_moved_nothing(stage):
    """Of the six halves of fences after the first, and four completions, six follow a put."""
    summary = stage("windows-mpich").whole.recording.report["diagnosis"]
    assert (summary["pairwise_syncs"], summary["unneeded_syncs"]) == (10, 4)
