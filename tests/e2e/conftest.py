"""Fixtures of the end-to-end tests. harness.py shows how to use them."""

import os
import resource
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import ROOT, Builder, Weft, execute  # noqa: E402


@pytest.fixture(scope="session", autouse=True)
def private_environment(tmp_path_factory):
    """Keeps the tests away from the user's plan cache, the network and core files."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["DEBUGINFOD_URLS"] = ""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


@pytest.fixture(scope="session")
def weft_binary():
    path = Path(os.environ.get("WEFT", ROOT / "build" / "bin" / "weft")).resolve()
    assert path.is_file(), f"{path} is missing: run make, or set WEFT"
    return path


@pytest.fixture
def weft(weft_binary, tmp_path):
    return Weft(weft_binary, tmp_path)


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    return Builder(tmp_path_factory)


@pytest.fixture(scope="session")
def perf_events(weft_binary):
    if "Events that you can count" not in execute([weft_binary, "run", "--list-counters"]).stdout:
        pytest.skip("perf_event_open is denied here")


@pytest.fixture(scope="module")
def tool(weft_binary, tmp_path_factory):
    """Like `weft`, for recordings that a module's tests share."""
    return Weft(weft_binary, tmp_path_factory.mktemp("shared"))


@pytest.fixture(scope="module")
def record(tool):
    def run(command, *options, **job_options):
        recording = tool.run(command, *options, **job_options)
        assert recording.result.status == 0, recording.result.stderr
        return recording

    return run


@pytest.fixture(scope="module")
def annotated(build):
    return build("annotations/regions.c", "-std=c89", "-pedantic")


@pytest.fixture(scope="module")
def small(record, annotated):
    return record([annotated], "--budget", "off")
