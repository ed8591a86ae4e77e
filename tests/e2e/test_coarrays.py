"""Fortran's coarrays on OpenCoarrays."""

import pytest

import pgas
from harness import AMPLE, MPI_ENV, require_library
from pgas import OFF, ROUNDS, accesses, launch, line_of, to_next

SOURCE = "pgas/coarrays.f90"


@pytest.fixture(scope="module")
def runs(build, weft_binary, tmp_path_factory):
    """The runtime is static with no budget, and shared under one."""
    shared = require_library("libcaf_openmpi.so.3")
    programs = {OFF: build(SOURCE, compiler="caf.openmpi"),
                AMPLE: build(SOURCE, "-fcoarray=lib", shared)}
    return {budget: pgas.record(weft_binary, tmp_path_factory,
                                launch(3, programs[budget], rounds), budget)
            for budget, rounds in ROUNDS.items()}


def expected_accesses(rounds):
    components = to_next(3, put=(2, 64, 0, 40), get=(1, 40, 0, 40))
    components.update({("put", 0, 1): (3, 104, 0, 40), ("get", 0, 2): (1, 40, 0, 40)})
    return {
        "plain": to_next(3, put=(2, 104, 80, 424), get=(1, 40, 480, 520)),
        "shared::in_module": to_next(3, step=0, put=(1, 8, 72, 80)),
        "grid": to_next(3, put=(1, 48, 96, 232)),
        "backwards": to_next(3, put=(1, 32, 16, 72)),
        "narrow": to_next(3, put=(1, 12, 4, 16)),
        "word": to_next(3, put=(1, 6, 0, 6)),
        "picked": to_next(3, get=(1, 12, 8, 60)),
        "source": to_next(3, get=(1, 32, 16, 48)),
        "copied": to_next(3, step=2, put=(1, 32, 0, 32)),
        "single": to_next(3, get=(1, 16, 48, 64)),
        "cells": to_next(3, get=(1, 8, 272, 280)),  # a cell takes 200 bytes
        "allocatable components": components,
        "counters": {**to_next(3, atomic=(4, 16, 0, 12)),
                     **to_next(3, step=0, atomic=(1, 4, 12, 16))},
        "hot": to_next(3, step=0, put=(rounds, 8 * rounds, 0, 800)),
        "by_team": {("put", 0, 2): (1, 4, 4, 8)},
        "gate": {},
        "ready": {},
        "critical": {},
    }


OF_TEAM = {("put", 0, 2): (1, 8, 8, 16)}


@pytest.mark.parametrize("budget", ROUNDS)
def test_each_coarray_has_its_name_targets_bytes_and_offsets(runs, budget):
    windows = pgas.windows(runs[budget], "caf")
    by_name = {row.get("name"): row for row in windows}
    for name, expected in expected_accesses(ROUNDS[budget]).items():
        assert accesses(by_name[name]) == expected, name
    assert by_name["grid"]["size_bytes"] == 3 * 640
    assert by_name["grid"]["line"] == line_of(SOURCE, "single%loose(5))")
    of_teams = {row["ranks"]: accesses(row) for row in windows if row.get("name") == "of_team"}
    assert of_teams == {2: OF_TEAM, 1: {}}


@pytest.mark.parametrize("budget", ROUNDS)
def test_traffic_counts_once_and_both_layers_show(runs, budget):
    recording, rounds = runs[budget], ROUNDS[budget]
    tables = [*expected_accesses(rounds).values(), OF_TEAM]
    assert pgas.rma(recording) == pgas.matrix_of("caf", tables)
    assert recording.calls("_gfortran_caf_send") == 3 * (rounds + 8) + 2
    assert recording.calls("_gfortran_caf_sync_images") == 6
    assert recording.calls("MPI_Put") > 0
    assert recording.report["messages"]["count"] == recording.report["messages"]["unmatched"] == 0


@pytest.mark.parametrize("budget", ROUNDS)
def test_collectives_are_on_their_team(runs, budget):
    found = pgas.collectives(runs[budget], "caf")
    assert found["allreduce", "0-2"] == (3, 24, 24)
    assert found["reduce", "0-2"] == (3, 96, 32)
    assert found["broadcast", "0-2"] == (3, 12, 24)
    assert found["barrier", "0-2/2"][0] == 2 * found["barrier", "1"][0] >= 6


def test_locks_events_and_meetings_are_in_their_calls(runs, weft):
    events = pgas.otf2_events(weft, runs[OFF])
    expected = {
        ("lock", "RMA_ACQUIRE_LOCK", '"gate"', "Remote: 0"): 4,
        ("lock", "RMA_TRY_LOCK", '"gate"'): 1,
        ("lock", "RMA_ACQUIRE_LOCK", '"critical"'): 3,
        ("unlock", "RMA_RELEASE_LOCK"): 7,
        ("event_post", "RMA_SYNC", '"ready"', "Remote: 2", "NOTIFY_OUT"): 1,
        ("event_wait", "RMA_SYNC", '"ready"', "NOTIFY_IN"): 3,
        ("sync_images", "RMA_GROUP_SYNC"): 6,
        ("sync_memory", "RMA_SYNC", "MEMORY"): 3,
        ("atomic_op", "RMA_ATOMIC", "FETCH_AND_ADD"): 3,
        ("atomic_cas", "RMA_ATOMIC", "COMPARE_AND_SWAP"): 3,
    }
    assert {key: pgas.count_events(events["_gfortran_caf_" + key[0]], *key[1:])
            for key in expected} == expected


def test_the_runtime_is_not_probed_as_the_program(runs):
    own = pgas.own_functions(runs[OFF])
    assert "main" in own
    assert all(name in ("main", "coarrays", "MAIN__") or "_caf_init" in name for name in own), own


def test_error_stop_names_its_image(build, weft):
    program = build("pgas/coarray_stop.f90", compiler="caf.openmpi")
    recording = weft.run(launch(2, program), env=MPI_ENV)
    assert recording.result.status == 7
    ranks = recording.report["ranks"]
    assert [(row["rank"], row["abort_code"]) for row in ranks if row.get("aborted")] == [(1, 7)]
    assert pgas.rma(recording) == {("caf", "put", 0, 0): (1, 4), ("caf", "put", 1, 0): (1, 4)}
