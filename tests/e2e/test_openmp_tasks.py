"""OpenMP's tasks as tasks: their states against the program's own clock, and hot ones."""

import json

import pytest
from harness import by_chance, require_library
from otf2_archive import Archive, require_exporter

PASSIVE = {"OMP_WAIT_POLICY": "passive", "KMP_WARNINGS": "off"}


@pytest.fixture(scope="module", params=["gcc", "clang"])
def program(request, build):
    if request.param == "clang":
        require_library("libomp.so.5")
    return build("tasks/on_openmp.c", "-fopenmp", compiler=request.param)


def by_function(rows):
    return {row["entry"].split(":")[0]: row for row in rows}


def close_to(seconds):
    return pytest.approx(seconds, rel=0.05, abs=0.001)


@by_chance
def test_states_agree_with_the_programs_clock(weft, program):
    recording = weft.run([program], env=PASSIVE)
    tasks = by_function(recording.report["tasks"])
    truths = json.loads(recording.result.stdout)
    assert set(tasks) == set(truths)
    for name, truth in truths.items():
        row = tasks[name]
        assert (row["count"], row["ended"]) == (1, 1) and row["entry"].endswith(" (omp task)")
        assert row["running_s"] == close_to(truth["running_s"]), name
        assert row["blocked_s"] == close_to(truth["blocked_s"]), name
        assert row["ready_s"] + row["blocked_s"] == close_to(truth["away_s"]), name
    assert {name: (row["type"], row.get("name"), row["waker"].split(":")[0])
            for name, row in by_function(recording.report["task_waits"]).items()} == {
        "make_reader": ("dependence", "datum", "make_writer"),
        "make_parent": ("join", None, "make_child"),
    }
    assert {name: row["sum"] for name, row in by_function(recording.report["task_values"]).items()
            } == {"make_writer": 0.03, "make_reader": 0.01, "make_parent": 0.01, "make_child": 0.02}

    # The child may have run on top of its parent, but is no part of it.
    parent = recording.json("--task", "make_parent*")
    work = next(row for row in parent["functions"] if row["name"] == "work")
    assert work["calls"] == 1 and work["total_s"] == close_to(truths["make_parent"]["running_s"])
    assert [row["state"] for row in parent["task_states"] if row["state"] != "ready"] == [
        "running", "blocked", "running", "ended"]


def test_each_task_has_a_track_and_its_records_stay_with_the_team(weft, program):
    require_exporter(weft.binary)
    archive = Archive(weft, weft.run([program], env=PASSIVE))
    entered = {(each.location.name.split(":")[0], each.region.name) for each in archive.of("Enter")}
    assert {name for name, region in entered if region == "task ready"} == {
        "make_writer", "make_reader", "make_parent", "make_child"}
    assert len(archive.of("ThreadTaskCreate")) == len(archive.of("ThreadTaskComplete")) == 4


def test_tasks_that_are_only_counted_are_in_the_count(weft, program):
    recording = weft.run([program, "tree", 14], "--budget", "50%", env=PASSIVE)
    (row,) = recording.report["tasks"]
    (construct,) = (row for row in recording.report["constructs"] if row["name"] == "omp task")
    assert row["count"] == construct["calls"]
    if construct["calls_exact"]:
        assert row["count"] == 2 ** 15 - 2
    if construct.get("untraced_calls"):
        assert row["running_accuracy"] == "estimate"
