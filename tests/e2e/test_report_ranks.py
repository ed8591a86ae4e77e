"""The report of a parallel job, against what tests/programs/report/job.c is known to do."""

import csv
import io
import re

import pytest
from harness import AMPLE, MPI_ENV, PROGRAMS, Recording, Weft, require

HOT_CALLS = 100_000
ROW_BYTES = 512


@pytest.fixture(scope="module")
def jobs(build, weft_binary, tmp_path_factory):
    """One recording with events, and one of totals alone that also printed its first screen."""
    require("mpirun.openmpi")
    command = ["mpirun.openmpi", "-n", 3, build("report/job.c", compiler="mpicc.openmpi")]
    weft = Weft(weft_binary, tmp_path_factory.mktemp("job"))
    events = weft.run(command, *AMPLE, env=MPI_ENV)
    path = weft.new_path()
    result = weft("run", "-o", path, *AMPLE, "--profile-only", "--", *command, env=MPI_ENV)
    assert events.result.status == 0 and result.status == 0, events.result.stderr + result.stderr
    return {"events": events, "totals": Recording(weft, path, result)}


@pytest.fixture(params=["events", "totals"])
def job(jobs, request):
    return jobs[request.param]


def only(rows, **wanted):
    found = [row for row in rows if all(row.get(key) == value for key, value in wanted.items())]
    assert len(found) == 1, f"{len(found)} rows with {wanted} among {rows}"
    return found[0]


def test_traffic_is_exact_whether_it_was_traced_or_not(job):
    report = job.report
    pairs = {(row["sender"], row["receiver"]): row["bytes"] for row in report["message_pairs"]}
    own = {(rank, rank): 4 * HOT_CALLS for rank in range(3)}
    assert pairs == {**own, (0, 1): 1000, (1, 0): 0, (2, 0): 4}
    assert report["messages"]["count"] == 3 * HOT_CALLS + 3 and report["messages"]["exact"]
    assert only(report["sizes"], kind="message", min_bytes=512)["count"] == 1
    barriers = only(report["collectives"], operation="barrier")
    assert (barriers["calls"], barriers["window_calls"]) == (9, 6)
    both = "MPI_Barrier, MPI_Win_fence|MPI_Win_fence, MPI_Barrier"
    assert "call" not in barriers and re.search(both, job.text("--show", "collectives"))
    assert only(report["files"], name="table.out")["written_bytes"] == 3 * ROW_BYTES
    assert only(report["polling_loops"], name="MPI_Iprobe")["polls"] >= 40
    assert report["run"]["complete"] and [row["rank"] for row in report["ranks"]] == [0, 1, 2]


def test_the_lost_message_is_the_only_one_unmatched(job):
    assert job.report["messages"]["unmatched"] == 1
    assert only(job.report["unmatched_messages"], sender=2, receiver=0)["unreceived"] == 1
    (site,) = job.report["unmatched_sites"]
    assert (site["sender"], site["count"], site["bytes"], site["last_exact"]) == (2, 1, 4, True)
    assert only(job.report["ranks"], rank=2)["begin_s"] < site["last_s"] < site["sender_end_s"]
    assert f"{site['file'].split('/')[-1]}:{site['line']}" in job.text("--show", "messages")


def test_a_selection_does_not_say_that_other_ranks_sent_nothing(jobs):
    text = jobs["events"].text("--rank", "1", "--show", "messages")
    matrix = text.split("Bytes of messages\n")[1].split("\n\n")[0]
    assert [line.split()[0] for line in matrix.splitlines()] == ["from", "1"]
    assert ">=" not in text


def test_a_window_shows_who_wrote_where(job):
    rows = list(csv.DictReader(io.StringIO(job.text("--csv", "window_accesses"))))
    ranges = [(row["window_label"], row["origin"], row["low"], row["high"]) for row in rows]
    assert ranges == [
        ("table", str(rank), str(rank * ROW_BYTES), str((rank + 1) * ROW_BYTES))
        for rank in range(3)
    ]
    assert re.search(r"put +1 +512 B +512-1023 +\| {10}\S{12} {10}\|", job.text("-s", "windows"))


def test_summed_time_is_the_call_s_and_not_its_caller_s_too(job):
    call, caller = job.function("MPI_Sendrecv"), job.function("hot_loop")
    assert call["calls"] == 3 * HOT_CALLS and call["calls_exact"]
    assert call["summed_calls"] > 0 and "time_coverage" not in call
    loops_s = sum(map(float, job.result.stdout.split()))
    assert call["self_s"] + call.get("self_removed_s", 0) > 3 * HOT_CALLS * 5e-9
    assert call["self_s"] + caller["self_s"] < 1.02 * loops_s + 0.001


def test_a_wait_is_found_at_its_rank_and_line(job):
    source = (PROGRAMS / "report/job.c").read_text().splitlines()
    line = 1 + next(i for i, text in enumerate(source) if "MPI_Recv(block, sizeof" in text)
    site = only(job.report["call_sites"], name="MPI_Recv", line=line)
    assert site["max_rank"] == 1 and site["received_bytes"] == 1000
    # Rank 0 spins until its clock shows 0.2 s, so what Weft costs it meanwhile is part of those.
    late = only(job.report["ranks"], rank=0)
    assert late["computing_s"] > 0 and late["computing_s"] + late["tool_s"] > 0.99 * 0.2


def test_ranks_can_be_selected(jobs, weft):
    report = jobs["events"].json("--rank", "0-1")
    assert {row["rank"] for row in report["threads"]} == {0, 1}
    assert report["messages"]["count"] == 2 * HOT_CALLS + 2
    assert jobs["events"].json("--rank", "1")["messages"]["unmatched"] == 0
    refused = weft("report", jobs["events"].path, "--rank", "3")
    assert refused.status == 2 and "no rank matches '3'" in refused.stderr


def test_the_first_screen_gives_the_share_its_spread_and_the_top_calls(jobs):
    screen = " ".join(jobs["totals"].result.stderr.split())
    assert re.search(r"% of the time in MPI.* on rank \d to .* on rank \d", screen)
    assert "300,003 messages" in screen and re.search(r"MPI_\w+ +\w+ \(job\.c:\d+\)", screen)
