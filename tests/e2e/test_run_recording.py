"""Where `weft run` writes, and what it does when there is no room."""

import os
import resource
import shutil
import tempfile
from pathlib import Path

import pytest
from harness import NOBODY, TRACE_ALL, Weft, execute, require

MANY = 3_000_000


@pytest.fixture
def calls(build):
    return build("command/calls.c")


def size_of(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def test_existing_recording_is_kept_unless_told(weft, calls):
    first = weft.run([calls, 100], *TRACE_ALL)
    refused = execute(weft.command(first.path, [calls, 200], *TRACE_ALL))
    assert (refused.status, refused.stdout) == (2, "")
    assert "--overwrite" in refused.stderr
    assert weft.open(first.path).calls("hot_leaf") == 100

    assert execute(weft.command(first.path, [calls, 200], "--overwrite", *TRACE_ALL)).status == 0
    assert weft.open(first.path).calls("hot_leaf") == 200


def test_overwrite_spares_other_files(weft, calls, tmp_path):
    thesis = tmp_path / "papers" / "thesis.tex"
    thesis.parent.mkdir()
    thesis.write_text("years of work")
    execute(weft.command(thesis.parent, [calls, 100], "--overwrite"))
    assert thesis.read_text() == "years of work"


def test_runs_without_a_name_get_a_recording_each(weft, calls, tmp_path):
    for count in (100, 200):
        assert weft("run", "-q", *TRACE_ALL, "--", calls, count).status == 0
    by_count = {weft.open(path).calls("hot_leaf"): weft.open(path) for path in tmp_path.iterdir()}
    assert sorted(by_count) == [100, 200]
    assert weft("report", "--json").stdout == by_count[200].text("--json")


@pytest.mark.parametrize(
    "options, named",
    [
        (["-o", "/dev/null/recording"], "/dev/null/recording"),
        (["--budget", "plenty"], "plenty"),
        (["--budget", "-5%"], "-5%"),
        (["--max-size", "huge"], "huge"),
        (["--functions", "@missing.txt"], "missing.txt"),
        (["--no-such-option"], "no-such-option"),
    ],
)
def test_bad_usage_does_not_start_the_program(weft, tmp_path, options, named):
    result = weft("run", *options, "--", "echo", "started")
    assert (result.status, result.stdout) == (2, "")
    assert named in result.stderr
    assert not list(tmp_path.iterdir())


def test_totals_go_on_past_the_size_cap(weft, calls):
    recording = weft.run_unharmed([calls, MANY], "--max-size", "256K", *TRACE_ALL)
    assert size_of(recording.path) <= 256 * 1024
    assert recording.function("hot_leaf")["calls"] == MANY
    assert recording.function("hot_leaf")["calls_exact"]
    assert recording.calls("rare_second") == 10
    assert recording.report["run"]["totals_complete"] and "size cap" in recording.notes
    assert "ncomplete" not in recording.text()


@pytest.mark.parametrize("limit", [1 << 12, 1 << 16, 1 << 20])
def test_file_size_limit_leaves_the_program_unharmed(weft, calls, limit):
    limited = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))}
    recording = weft.run_unharmed([calls, MANY], *TRACE_ALL, **limited)
    assert recording.result.stderr or recording.notes, "the loss is not mentioned"
    assert recording.calls("hot_leaf") == MANY or not recording.report["run"]["complete"]


def test_full_disk_leaves_the_program_unharmed(weft, calls, tmp_path):
    require("unshare")
    (tmp_path / "disk").mkdir()
    # The mount exists only in the command's own namespace, so the recording is copied out.
    script = 'mount -t tmpfs -o size=128k tmpfs disk && "$@" && cp -r disk/. saved'
    on_small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    if execute([*on_small_disk, "true"], cwd=tmp_path).status != 0:
        pytest.skip("this machine does not allow a private tmpfs")
    command = weft.command("disk/recording", [calls, MANY], *TRACE_ALL)
    result = execute([*on_small_disk, *command], cwd=tmp_path)
    assert result == execute([calls, MANY])
    recording = weft.open(tmp_path / "saved" / "recording")
    assert "No space left" in recording.notes
    assert recording.calls("hot_leaf") == MANY or not recording.report["run"]["complete"]


def test_recording_reads_without_its_binary(weft, calls, tmp_path):
    program = Path(shutil.copy(calls, tmp_path))
    recording = weft.run([program, 100], *TRACE_ALL)
    program.unlink()
    moved = recording.path.rename(tmp_path / "moved")
    row = weft.open(moved).function("hot_leaf")
    assert (row["calls"], Path(row["file"]).name) == (100, "calls.c")


def test_installed_copy_serves_a_plain_user(weft_binary, calls):
    """Also one without a home folder, and from a prefix with a space in its name."""
    require("cmake")
    user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        prefix = folder / "my tools"
        installed = execute(["cmake", "--install", weft_binary.parents[1], "--prefix", prefix])
        assert installed.status == 0, installed.stderr
        recording = Weft(prefix / "bin" / "weft", folder).run_unharmed(
            [shutil.copy(calls, folder), 1000],
            *TRACE_ALL,
            env={"HOME": "/nonexistent", "XDG_CACHE_HOME": None},
            **user,
        )
        assert recording.result.stderr == ""
        assert recording.calls("hot_leaf") == 1000


def test_small_stack_limit_is_the_programs_alone(weft, calls):
    def limit_stack():
        resource.setrlimit(resource.RLIMIT_STACK, (96 << 10, 96 << 10))

    recording = weft.run([calls, 100], *TRACE_ALL, preexec_fn=limit_stack)
    assert recording.result.status == 0
    assert recording.function("hot_leaf")["file"].endswith("calls.c")


def test_profile_only_keeps_exact_totals_in_constant_space(weft, calls):
    short, long = (
        weft.run([calls, count], *TRACE_ALL, "--profile-only") for count in (1000, 10 * MANY)
    )
    assert long.calls("hot_leaf") == 10 * MANY and long.function("hot_leaf")["calls_exact"]
    assert long.report["run"]["complete"] and long.report["run"]["profile_only"]
    assert any(path["name"] == "hot_leaf" for path in long.report["call_paths"])
    assert "not stored" not in long.notes
    assert long.report["run"]["size_bytes"] < short.report["run"]["size_bytes"] + 1000
    refused = weft("report", long.path, "--from", "0s")
    assert refused.status == 2 and "--profile-only" in refused.stderr
