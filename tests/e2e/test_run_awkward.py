"""Processes that start, stop and end in awkward ways."""

import pytest
from harness import TRACE_ALL


@pytest.fixture
def awkward(build):
    return build("command/awkward.c", "-pthread")


def test_main_thread_ends_at_its_pthread_exit(weft, awkward):
    recording = weft.run_unharmed([awkward, "main_exits"], *TRACE_ALL)
    first, second = recording.report["threads"]
    assert first["end_s"] <= second["end_s"] - 0.5
