"""Processes that start, stop and end in awkward ways."""

import os

import pytest
from harness import TRACE_ALL


@pytest.fixture
def awkward(build):
    return build("command/awkward.c", "-pthread")


def test_main_thread_ends_at_its_pthread_exit(weft, awkward):
    recording = weft.run_unharmed([awkward, "main_exits"], *TRACE_ALL)
    first, second = recording.report["threads"]
    assert first["end_s"] <= second["end_s"] - 0.5


def test_relative_paths_are_followed_after_the_main_thread_ends(weft, awkward, build):
    plugin = build("command/awkward.c", "-shared", "-fPIC", name="plugin.so")
    command = ["./awkward", "main_exits", os.path.relpath(plugin, awkward.parent)]
    recording = weft.run_unharmed(command, *TRACE_ALL, cwd=awkward.parent)
    assert (recording.calls("plugged"), recording.calls("leaf")) == (1, 2)
