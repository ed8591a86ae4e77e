"""Recording and replaying the order of MPI and the one-sided models.

Each program prints a line for each scene, with a digest of every outcome that its ranks saw.
"""

import pytest

import cluster
from harness import MPI_ENV, execute, require, require_library

# Open MPI's default component for windows crashes in a compare-and-swap over shared memory.
# Naming the one for messages saves a third of each launch.
ENV = {**MPI_ENV, "OMPI_MCA_osc": "sm,pt2pt", "OMPI_MCA_pml": "ob1"}
MPIS = ("openmpi", "mpich")


def launch(mpi, program, *arguments, ranks=3):
    require(f"mpirun.{mpi}")
    return [f"mpirun.{mpi}", "-n", ranks, program, *arguments]


def with_mpi(build, mpi, name):
    return build(f"order_ranks/{name}.c", "-fopenmp", compiler=f"mpicc.{mpi}")


def scenes(result):
    return dict(line.split() for line in result.stdout.splitlines())


def record(weft, command, env=ENV):
    recording = weft.run(command, "--order", env=env)
    assert recording.result.status == 0, recording.result.stderr
    return recording


def replay(weft, recording, command, *options, env=ENV):
    return weft("replay", *options, recording.path, "--", *command, env=env)


def check_repeats(weft, command, count, *options, env=ENV):
    """That the scenes vary without Weft is the benchmark's to show."""
    recording = record(weft, command, env)
    assert len(scenes(recording.result)) == count
    again = replay(weft, recording, command, *options, env=env)
    assert (again.status, scenes(again)) == (0, scenes(recording.result)), again.stderr
    return recording


@pytest.mark.parametrize("mpi", MPIS)
def test_messages_come_in_the_recorded_order_and_a_trace_shows_the_program_s_calls(
        build, weft, mpi):
    command = launch(mpi, with_mpi(build, mpi, "messages"))
    check_repeats(weft, command, 15, "-o", "traced")
    traced = weft.open(weft.folder / "traced")
    assert traced.report["messages"]["unmatched"] == 0
    assert (traced.calls("MPI_Probe"), traced.calls("MPI_Startall")) == (8, 1)


@pytest.mark.parametrize("mpi", MPIS)
def test_locks_and_atomics_of_windows_repeat(build, weft, mpi):
    names = ["locks", "tickets", "swaps", "accumulates", "exposure"]
    names += ["fences"] * (mpi == "openmpi")  # MPICH puts those atomics off
    check_repeats(weft, launch(mpi, with_mpi(build, mpi, "windows"), *names, ranks=2), len(names))


def test_locks_that_the_library_puts_off_do_not_hang_the_program(build, weft):
    command = launch("openmpi", with_mpi(build, "openmpi", "put_off"))
    recording = record(weft, command, {**ENV, "OMPI_MCA_osc": "pt2pt"})
    assert "stopped waiting" in str(recording.report["notes"])


def test_threads_that_call_at_once_repeat(build, weft):
    check_repeats(weft, launch("openmpi", with_mpi(build, "openmpi", "hybrid")), 3,
                  env={**ENV, "OMP_WAIT_POLICY": "passive"})


@pytest.mark.parametrize("mpi, flags", [("openmpi", ()), ("mpich", ("-DF08",))])
def test_fortran_repeats_and_its_events_have_the_program_s_lines(build, weft, mpi, flags):
    program = build("order_ranks/farm.F90", *flags, compiler=f"mpif90.{mpi}")
    recording = check_repeats(weft, launch(mpi, program), 1)
    assert "farm.F90:" in weft("replay", "--list", recording.path).stdout


def test_openshmem_repeats(build, weft):
    require("oshrun")
    program = build("order_ranks/symmetric.c", compiler="oshcc")
    check_repeats(weft, ["oshrun", "--mca", "memory", "^patcher", "-n", 3, program], 6)


def test_armci_and_global_arrays_repeat(build, weft):
    names = ("libga-openmpi.a", "libarmci-openmpi.a", "libscalapack-openmpi.so.2.2",
             "liblapack.so.3", "libblas.so.3")
    program = build("order_ranks/arrays.c", *map(require_library, names), "-lgfortran", "-lm",
                    compiler="mpicc.openmpi")
    check_repeats(weft, launch("openmpi", program), 2)


def test_coarrays_repeat(build, weft):
    program = build("order_ranks/images.f90", "-fcoarray=lib",
                    require_library("libcaf_openmpi.so.3"))
    check_repeats(weft, launch("openmpi", program), 4)


def test_stand_ins_for_gaspi_and_gasnet_repeat(build, weft):
    command = [build("order_ranks/stand_ins.c", "-O0")]
    recording = check_repeats(weft, command, 4)
    assert execute(command).stdout != recording.result.stdout


def test_wildcards_that_were_never_waited_for_repeat_after_a_crash(build, weft):
    command = launch("mpich", with_mpi(build, "mpich", "messages"), "crash")
    recording = weft.run(command, "--order", env={"CRASH": 1})
    again = replay(weft, recording, command, env={"CRASH": 1})
    first, second = (result.stdout.splitlines()[0] for result in (recording.result, again))
    assert first.startswith("dying with") and first == second
    assert "diverged" not in again.stderr


def test_another_call_is_a_divergence_that_names_both(build, weft):
    program = with_mpi(build, "mpich", "messages")
    recording = record(weft, launch("mpich", program, "no_status"))
    again = replay(weft, recording, launch("mpich", program, "wait_all"))
    assert again.status != 0
    for words in ("diverged", "a wildcard receive", "no_status", "the post of a receive"):
        assert words in again.stderr


def test_wildcards_hold_across_hosts_and_atomics_are_checked(build, weft):
    with cluster.two_hosts(weft.folder) as hosts:
        def run(verb, program, scene):
            command = [*hosts.launcher("openmpi", 2, 1), with_mpi(build, "openmpi", program), scene]
            return execute(hosts.on_near([weft.binary, *verb, "--", *command]), cwd=weft.folder,
                           env={**hosts.env, "OMPI_MCA_osc": "pt2pt", "OMPI_MCA_pml": "ob1"})

        first = run(["run", "--order", "-q", "-o", "messages"], "messages", "any")
        assert first.status == 0 and run(["replay", "messages"], "messages", "any") == first
        first = run(["run", "--order", "-q", "-o", "atomics"], "windows", "tickets")
        again = run(["replay", "atomics"], "windows", "tickets")
        assert first.status == 0
        assert again == first or "atomics from other hosts take no turns" in again.stderr
