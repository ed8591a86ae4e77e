"""Jobs on one host: how ranks are told apart, meet in one recording, and end."""

import os
import re
import signal

import pytest

from harness import MPI_ENV, PROGRAMS, Job, execute, require, wait_until

SRUN = PROGRAMS / "launch" / "srun"
OFF = ("--budget", "off")


@pytest.fixture
def task(build):
    return build("launch/task.c")


def as_task(rank, tasks, step=0):
    return {"SLURM_JOB_ID": 4711, "SLURM_STEP_ID": step, "SLURM_PROCID": rank,
            "SLURM_STEP_NUM_TASKS": tasks, "SLURM_STEP_NUM_NODES": 1}


def srun(weft, tasks, *arguments, **job_options):
    return execute([SRUN, "-n", tasks, weft.binary, "run", *arguments], cwd=weft.folder,
                   **job_options)


def summaries(result):
    return len(re.findall(r"^Run  ", result.stderr, re.MULTILINE))


def ranks_of(recording):
    return [(row.get("job"), row["rank"], row["name"]) for row in recording.report["ranks"]]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_two_steps_of_a_script_are_two_jobs(weft, task):
    script = f"{SRUN} -n 2 -o {task} {task} 10 && {SRUN} -n 3 {task} 100"
    recording = weft.run(["sh", "-c", script], *OFF)
    assert recording.result.status == 0, recording.result.stderr
    assert ranks_of(recording) == [(1, 0, "task"), (1, 1, "task"),
                                   (2, 0, "task"), (2, 1, "task"), (2, 2, "task")]
    assert len(recording.report["processes"]) == 15  # each rank, its fork, and that one's exec
    assert recording.calls("step") == 320
    assert recording.report["run"]["complete"] and "launchers" not in recording.notes


def test_a_task_gets_no_variable_of_wefts(weft):
    command = [SRUN, "-n", 1, "env", "-u", "_", "printenv"]
    assert "SLURM_PROCID=0" in weft.run_unharmed(command, env={"STEP": 3}).result.stdout


def test_a_command_that_srun_does_not_run_itself_is_left_alone(weft, task):
    recording = weft.run_unharmed([SRUN, "-n", 1, "--multi-prog", task, 1])
    assert "start each rank under 'weft run'" in recording.notes


def test_the_program_is_the_rank_and_not_its_wrapper_or_the_helpers(build, weft):
    require("mpirun.mpich")
    ring = build("launch/ring.c", compiler="mpicc.mpich")
    job = f"mpirun.mpich -n 2 sh -c 'uname; {ring}; uname'"
    # With one port, the two jobs' proxies look the same.
    script = f"export MPIEXEC_PORT_RANGE=23471:23479; {job}; {job}"
    recording = weft.run(["sh", "-c", script], env=MPI_ENV)
    assert ranks_of(recording) == [(1, 0, "ring"), (1, 1, "ring"), (2, 0, "ring"), (2, 1, "ring")]
    assert sorted(row["name"] for row in recording.report["processes"]) == (
        ["ring"] * 4 + ["uname"] * 8)


def test_cafrun_and_its_helpers_stay_out_and_the_longest_process_is_the_rank(weft):
    require("cafrun")
    recording = weft.run(["cafrun", "-n", 2, "sh", "-c", "uname; sleep 0.5; uname"], env=MPI_ENV)
    assert {row["name"] for row in recording.report["processes"]} == {"uname", "sleep"}
    assert ranks_of(recording) == [(None, 0, "sleep"), (None, 1, "sleep")]


def test_tasks_meet_without_a_name_and_each_command_gets_its_own_folder(weft, task):
    twice = f"{weft.binary} run -- {task} 1; {weft.binary} run -- {task} 10"
    result = execute([SRUN, "-n", 4, "sh", "-c", twice], cwd=weft.folder)
    assert (result.status, summaries(result)) == (0, 2), result.stderr
    first, second = (weft.open(path) for path in sorted(weft.folder.glob("weft-job-*")))
    assert (first.calls("step"), second.calls("step")) == (4, 40)
    assert [row["rank"] for row in first.report["ranks"]] == [0, 1, 2, 3]
    assert not list(weft.folder.glob("*/.*"))


def test_an_earlier_recording_goes_only_when_told(weft, task):
    assert srun(weft, 2, "-o", "rec", "--", task, 1).status == 0
    folder = weft.folder / "rec"
    before = contents(folder)
    refused = srun(weft, 6, "-o", "rec", "--", task, 10)
    assert (refused.status, refused.stderr.count("already holds a recording")) == (2, 6)
    assert contents(folder) == before
    for steps in (10, 100):
        result = srun(weft, 6, "-o", "rec", "--overwrite", *OFF, "--", task, steps)
        assert (result.status, summaries(result)) == (0, 1), result.stderr
        assert weft.open(folder).calls("step") == 6 * steps


def test_a_late_rank_joins_and_a_job_with_the_same_id_does_not(weft, task):
    def rank(number, *options):
        return weft("run", "-o", "rec", *options, "--", "sh", "-c", f"{task} 10; exit 3",
                    env=as_task(number, 3))

    assert summaries(rank(0)) == 1
    assert summaries(rank(2)) == 0
    assert "already holds a recording" in rank(0).stderr
    recording = weft.open(weft.folder / "rec")
    assert (recording.report["jobs"][0]["missing"], recording.calls("step")) == ("1", 20)
    assert rank(0, "--overwrite").status == 3
    assert weft.open(recording.path).report["jobs"][0]["missing"] == "1-2"


def test_ranks_share_a_monitor_and_keep_their_streams_signals_and_statuses(weft):
    path = weft.new_path()
    reading, writing = os.pipe()
    scripts = [f"cat; echo own >/dev/fd/{writing}; trap 'exit 9' USR1; echo up; "
               "while :; do sleep 0.02; done",
               "echo up; exec sleep 60", "echo up; exec sleep 60"]

    def start(rank, **options):
        return Job(weft.command(path, ["sh", "-c", scripts[rank]]), env=as_task(rank, 3), **options)

    with start(0, stdin="in ", pass_fds=[writing]) as first, start(1) as second, start(2) as third:
        os.close(writing)
        for job in (first, second, third):
            job.wait_for_output("up")
        wait_until(lambda: (path / "0.totals").exists()
                   and len(weft.open(path).report.get("ranks", [])) == 3, "the ranks")
        second.process.terminate()
        assert second.process.wait(60) == -signal.SIGTERM
        third.process.kill()  # only weft, which takes its command along
        first.process.send_signal(signal.SIGUSR1)
        assert (first.wait().status, first.stdout, first.stderr) == (9, "in up\n", "")
    with os.fdopen(reading) as pipe:
        assert pipe.read() == "own\n"
    wait_until(lambda: sorted(os.listdir(path)) == ["0.events", "0.totals"], "the roll to go")
    assert [row.get("signal") for row in weft.open(path).report["ranks"]][1:] == [
        signal.SIGTERM, signal.SIGKILL]


def test_hydra_sees_the_signal_that_killed_a_rank(build, weft):
    require("mpirun.mpich")
    ring = build("launch/ring.c", compiler="mpicc.mpich")
    command = ["mpirun.mpich", "-n", 2, *weft.command(weft.new_path(), [ring, "crash"])]
    assert execute(command, env=MPI_ENV, cwd=weft.folder).status == signal.SIGSEGV


def test_an_abort_is_named(build, weft):
    require("mpirun.mpich")
    ring = build("launch/ring.c", compiler="mpicc.mpich")
    recording = weft.run(["mpirun.mpich", "-n", 2, ring, "abort"], env=MPI_ENV)
    assert recording.result.status == 7
    assert [row.get("abort_code") for row in recording.report["ranks"]] == [None, 7]


@pytest.mark.parametrize("env", [as_task(0, 1), {**as_task(0, 4), "SLURM_PTY_PORT": 1},
                                 {"SLURM_JOB_ID": 1, "SLURM_PROCID": 0, "SLURM_NTASKS": 4}],
                         ids=["one task", "interactive shell", "batch script"])
def test_slurm_variables_alone_do_not_make_a_rank(weft, task, env):
    assert weft("run", "-q", "--", task, 1, env=env).status == 0
    (folder,) = weft.folder.glob("weft-task-*")
    assert not weft.open(folder).report.get("ranks")
