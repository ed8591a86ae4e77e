"""weft attach names what stands in its way, and leaves the program alone."""

import os
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from attaching import FLAGS, Running, attach, attached, children
from harness import NOBODY, Weft, execute, require

AS_NOBODY = {"user": NOBODY, "group": NOBODY, "extra_groups": []}


@pytest.fixture(scope="module")
def guarded(build):
    return build("attach/guarded.c", *FLAGS)


def refusal(weft, pid, **options):
    path = weft.new_path()
    result = weft("attach", pid, "-o", path, "--for", "10ms", **options)
    assert result.status == 2 and not path.exists()
    return result.stderr


def refusal_untouched(weft, guarded, way):
    with Running([guarded, way]) as job:
        job.wait_for_output("ready")
        message = refusal(weft, job.pid)
        assert "weft" not in Path(f"/proc/{job.pid}/maps").read_text().replace(str(guarded), "")
        assert job.finish().status == 0
    return message


@pytest.fixture(scope="module", autouse=True)
def giving_up(weft_binary, guarded, tmp_path_factory):
    """Waits out Weft's time limit while the other tests run. The last one takes the message."""
    with ThreadPoolExecutor() as pool:
        yield pool.submit(refusal_untouched, Weft(weft_binary, tmp_path_factory.mktemp("limit")),
                          guarded, "forking")


@pytest.mark.parametrize("words, cause", [
    ([], "name one process"),
    (["xz"], "not a process id"),
    (["1", "2"], "name one process"),
    (["4194305"], "there is no process 4194305"),
    (["4194305", "--for", "0"], "not a time"),
    (["4194305", "--order"], "use weft run"),
])
def test_bad_usage(weft, words, cause):
    result = weft("attach", *words)
    assert result.status == 2 and cause in result.stderr
    assert not list(weft.folder.iterdir())


@pytest.mark.parametrize("way, cause", [
    ("traced", "a debugger or tracer is already attached"),
    ("seccomp", "seccomp filter"),
])
def test_programs_out_of_reach(weft, guarded, way, cause):
    assert cause in refusal_untouched(weft, guarded, way)


def test_a_static_program(weft, build):
    with Running([build("attach/guarded.c", *FLAGS, "-static")]) as job:
        job.wait_for_output("ready")
        assert "statically linked" in refusal(weft, job.pid)


def test_another_weft(weft, guarded):
    with Running(weft.command(weft.new_path(), [guarded])) as job:
        job.wait_for_output("ready")
        assert f"another weft (process {job.pid})" in refusal(weft, job.pid)
    with Running([guarded]) as job:
        job.wait_for_output("ready")
        with attached(weft, job.pid):
            assert "another weft" in refusal(weft, job.pid)
        assert job.finish().status == 0


def test_another_pid_namespace(weft, guarded):
    require("unshare")
    if execute(["unshare", "--pid", "--fork", "true"]).status:
        pytest.skip("this user cannot make a PID namespace")
    with Running(["unshare", "--pid", "--fork", guarded]) as job:
        job.wait_for_output("ready")
        assert "nsenter" in refusal(weft, children(job.pid)[0])


@pytest.fixture(scope="module")
def public(weft_binary, guarded):
    """A copy of Weft, and of the program, that any user can run."""
    if os.getuid():
        pytest.skip("only root can be another user")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        (folder / "bin").mkdir()
        shutil.copy(guarded, folder)
        shutil.copytree(weft_binary.parents[1] / "lib" / "weft", folder / "lib" / "weft")
        yield Weft(shutil.copy(weft_binary, folder / "bin"), folder)


def test_other_users(public):
    program = public.folder / "guarded"
    with Running([program]) as job:
        job.wait_for_output("ready")
        assert "another user or group (user root)" in refusal(public, job.pid, **AS_NOBODY)
    with Running([program, "undumpable"], **AS_NOBODY) as job:
        job.wait_for_output("ready")
        assert "not dumpable" in refusal(public, job.pid, **AS_NOBODY)
        assert "main" in attach(public, job.pid).report["threads"][0]["found_in"]
        assert job.finish().status == 0


def test_no_safe_point(giving_up):
    assert "gave up after 5 s, and left it as it was" in giving_up.result()
