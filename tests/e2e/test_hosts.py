"""Both ways of starting a job, across two hosts, under Open MPI and MPICH."""

import os
import re
import shutil
import signal
import socket

import pytest

from cluster import FAR, FAR_ALIAS, FAR_NAME, two_hosts
from harness import Job, execute, require, wait_until

# What differs between any two jobs: ids, ports, pids and the folders that are named after them.
VARYING = re.compile(r"(OMPI_MCA_(orte|ess|pmix)_|OMPI_FILE_LOCATION|PMIX_|PMI_FD|HYDI_|_=)")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with two_hosts(tmp_path_factory.mktemp("cluster")) as hosts:
        yield hosts


@pytest.fixture(params=["openmpi", "mpich"])
def mpi(request):
    require(f"mpirun.{request.param}")
    return request.param


def ring_for(build, mpi):
    return build("launch/ring.c", compiler=f"mpicc.{mpi}")


def run(cluster, weft, command, **env):
    return execute(cluster.on_near(command), env={**cluster.env, **env}, stdin="5", cwd=weft.folder)


def under_weft(weft, command, *options):
    return [weft.binary, "run", "-o", "rec", *options, "--", *command]


def recording_in(weft):
    return weft.open(weft.folder / "rec")


def files_of(recording):
    return sorted(path.name for path in recording.path.iterdir())


def summaries(result):
    return len(re.findall(r"^Run  ", result.stderr, re.MULTILINE))


def environments(weft, ranks):
    texts = [(weft.folder / f"environment-{rank}").read_text() for rank in range(ranks)]
    return [[item.split("=")[0] if VARYING.match(item) else item for item in text.split("\0")]
            for text in texts]


def check_whole_job(recording):
    report = recording.report
    assert files_of(recording) == ["0.events", "0.totals", "1.events", "1.totals"]
    assert [(row["rank"], row["host"]) for row in report["ranks"]] == [
        (0, socket.gethostname()), (1, FAR_NAME), (2, FAR_NAME)]
    assert [(job["ranks"], job["recorded"]) for job in report["jobs"]] == [(3, 3)]
    assert [row["name"] for row in report["processes"]] == ["ring"] * 3
    assert (recording.calls("next_token"), recording.calls("save_environment")) == (3, 0)
    assert report["messages"]["count"] == 3
    assert report["run"]["complete"]


def test_weft_before_the_launcher_reaches_the_other_host(build, weft, cluster, mpi):
    agents = ["--launch-agent", "env LAUNCHED=yes orted", "--mca", "orte_fork_agent",
              "env FORKED=yes"] if mpi == "openmpi" else []
    script = ["sh", "-c", '"$@"; exit', "script",
              *cluster.launcher(mpi, 1, 2), *agents, ring_for(build, mpi)]
    alone = run(cluster, weft, script)
    expected = environments(weft, 3)
    assert {"dropped.by.dash=\1 \n", *(["LAUNCHED=yes", "FORKED=yes"] if agents else [])} <= set(
        expected[2])

    (weft.folder / "chosen").write_text("next_*\nsave_*\n")
    result = run(cluster, weft,
                 under_weft(weft, script, "--functions", "@chosen", "--exclude", "save_*"))
    assert (result, result.stdout, summaries(result)) == (alone, "token 8\n", 1)
    assert environments(weft, 3) == expected
    check_whole_job(recording_in(weft))


def test_weft_on_every_rank_gives_one_recording(build, weft, cluster, mpi):
    (weft.folder / "rec").mkdir()
    (weft.folder / "rec" / "7.totals").write_text("of an earlier run")
    rank = under_weft(weft, [ring_for(build, mpi)], "--overwrite", "--functions", "next_*")
    result = run(cluster, weft, [*cluster.launcher(mpi, 1, 2), *rank])
    assert (result.status, result.stdout, summaries(result)) == (0, "token 8\n", 1)
    check_whole_job(recording_in(weft))


def test_a_daemon_takes_weft_on_to_the_daemons_that_it_starts(build, weft, cluster):
    require("mpirun.openmpi")
    command = ["mpirun.openmpi", "--mca", "plm_rsh_agent", cluster.remote_shell,
               "--mca", "routed_radix", 1, "--host", f"{FAR},{FAR_ALIAS}", "-n", 2,
               build("launch/task.c"), 10]
    result = run(cluster, weft, under_weft(weft, command))
    assert result.status == 0, result.stderr
    recording = recording_in(weft)
    assert len(files_of(recording)) == 6
    assert recording.calls("step") == 20 and recording.report["run"]["complete"]


@pytest.mark.parametrize("mpi, hidden", [("openmpi", "folder"), ("mpich", "weft")],
                         indirect=["mpi"])
def test_a_host_that_lacks_something_runs_its_ranks_unmeasured(build, weft, cluster, mpi, hidden):
    command = [*cluster.launcher(mpi), ring_for(build, mpi)]
    hide = weft.folder / "rec" if hidden == "folder" else weft.binary.parent
    result = run(cluster, weft, under_weft(weft, command, "-q"), HIDE=hide)
    assert (result.status, result.stdout, result.stderr) == (0, "token 7\n", "")
    recording = recording_in(weft)
    assert recording.report["jobs"][0]["missing"] == "1"
    assert not recording.report["run"]["complete"]
    assert f"to run {weft.binary} and to write to {recording.path}" in recording.notes


def test_a_crash_on_the_other_host_is_named_with_its_signal(build, weft, cluster):
    require("mpirun.mpich")
    command = [*cluster.launcher("mpich"), ring_for(build, "mpich"), "crash"]
    assert run(cluster, weft, under_weft(weft, command)).status != 0
    recording = recording_in(weft)
    assert [(row["rank"], row.get("signal")) for row in recording.report["ranks"]] == [
        (0, signal.SIGKILL), (1, signal.SIGSEGV)]
    assert recording.calls("next_token") == 2


def test_the_far_part_is_finished_when_all_its_process_groups_are_killed(build, weft, cluster):
    require("mpirun.mpich")
    command = under_weft(weft, [*cluster.launcher("mpich"), ring_for(build, "mpich"), "stay"])
    with Job(cluster.on_near(command), env=cluster.env, stdin="5", cwd=weft.folder) as job:
        job.wait_for_output("token 7")
        names = {pid: open(f"/proc/{pid}/comm").read().strip() for pid in cluster.pids(cluster.far)}
        assert list(names.values()).count("weft-monitor") == 1
        for group in {os.getpgid(pid) for pid, name in names.items() if name != "weft-monitor"}:
            assert group != job.pid
            os.killpg(group, signal.SIGKILL)
        assert job.wait().status != 0
    wait_until(lambda: not cluster.pids(cluster.far), "the far monitor to end")
    recording = recording_in(weft)
    assert recording.report["ranks"][1]["signal"] == signal.SIGKILL
    assert recording.calls("next_token") == 2
    assert "unfinished" not in recording.notes


def test_the_hosts_share_the_size_cap(build, weft, cluster):
    require("mpirun.mpich")
    # Both a quote and a space must survive the remote shell.
    task = shutil.copy(build("launch/task.c"), weft.folder)
    recording = weft.open(weft.folder / "it's here")
    command = [*cluster.launcher("mpich", 1, 3), task, 100000]
    result = run(cluster, weft,
                 weft.command(recording.path, command, "--budget", "off", "--max-size", "400K"))
    assert result.status == 0, result.stderr
    near, far = (sum(path.stat().st_size for path in recording.path.glob(f"{part}.*"))
                 for part in (0, 1))
    assert 50 << 10 < near <= 101 << 10 and 150 << 10 < far <= 300 << 10
    assert near + far <= 400 << 10
    assert recording.calls("step") == 400000
