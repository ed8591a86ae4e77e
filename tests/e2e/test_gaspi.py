"""GASPI on GPI-2, if it is installed: known transfers on three ranks."""

import json

import pytest
from harness import AMPLE, Recording, Weft, execute, require, require_package

RANKS = 3
ROUNDS = {"off": 200, "budget": 12_000}  # more than a thread may trace at once
# GPI-2 listens on fixed ports of every interface, so it gets a loopback device of its own.
ISOLATED = ["unshare", "--map-root-user", "--net",
            "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
LAUNCH = """
printf '127.0.0.1\\n%.0s' 0 1 2 >hosts
for rank in 0 1 2; do
    GASPI_NRANKS=3 GASPI_RANK=$rank GASPI_SOCKET=$rank GASPI_MFILE=hosts "$@" &
done
wait
"""


@pytest.fixture(scope="module")
def program(build):
    folder, = require_package("GPI2", "--variable=libdir")
    return build("gaspi/traffic.c", *require_package("GPI2", "--cflags", "--libs"),
                 f"-Wl,-rpath,{folder}")


@pytest.fixture(scope="module", params=ROUNDS)
def run(request, program, weft_binary, tmp_path_factory):
    require("unshare", "ip")
    if execute([*ISOLATED, "true"]).status:
        pytest.skip("a network namespace cannot be made here")
    weft = Weft(weft_binary, tmp_path_factory.mktemp("gaspi"))
    path, rounds = weft.new_path(), ROUNDS[request.param]
    options = ("--budget", "off") if request.param == "off" else AMPLE
    launch = ["sh", "-c", LAUNCH, "-", program, rounds]
    result = execute([*ISOLATED, *weft.command(path, launch, *options)], cwd=weft.folder)
    assert (result.status, result.stdout) == (0, "done\n" * RANKS), result.stderr
    return Recording(weft, path, result), rounds


def test_counts_every_transfer_once(run):
    recording, rounds = run
    expected = {}
    for origin in range(RANKS):
        target = (origin + 1) % RANKS
        expected["put", origin, target] = (rounds + 5, 8 * rounds + 160)
        expected["get", origin, target] = (6, 160)
        expected["atomic", origin, target] = (2, 16)
    expected["put", 0, 2] = (1, 200)  # in the pair
    expected["put", 2, 0] = (rounds + 6, 8 * rounds + 360)
    expected["get", 0, 1] = (7, 1160)  # from the lone segment
    rows = recording.report["rma"]
    assert {row["model"] for row in rows} == {"gaspi"}
    assert {(row["op"], row["origin"], row["target"]): (row["count"], row["bytes"])
            for row in rows} == expected


def test_counts_calls_that_time_out_or_fail(run):
    recording, rounds = run
    assert recording.calls("gaspi_write") == RANKS * rounds
    assert recording.calls("gaspi_write_notify") == 2 * RANKS + 2
    assert recording.calls("gaspi_notify_waitsome") == RANKS * (1001 + 5) + 3
    assert recording.calls("gaspi_barrier") == RANKS * 5 + 2  # none of GPI-2's own
    assert recording.report["run"]["events"] < RANKS * (1000 + 4 * rounds)


def test_segments_are_windows(run):
    windows = {window["name"]: window for window in run[0].report["windows"]}
    ranges = {(name, row["op"], row["origin"], row["target"]): (row["low"], row["high"])
              for name, window in windows.items() for row in window.get("accesses", [])}
    expected = {("segment 12", "put", 0, 2): (800, 1000), ("segment 12", "put", 2, 0): (800, 1000),
                ("segment 20", "get", 0, 1): (3000, 4000)}
    for origin in range(RANKS):
        for op, offsets in (("put", (64, 560)), ("get", (128, 560)), ("atomic", (1024, 1032))):
            expected["segment 7", op, origin, (origin + 1) % RANKS] = offsets
    assert ranges == expected
    assert [(windows[name]["kind"], windows[name]["size_bytes"], windows[name].get("function"))
            for name in ("segment 7", "segment 12", "segment 20")] == [
        ("allocated", 3 * 4096, "main"), ("exposed", 2 * 4096, "main"), ("allocated", 4096, "main")]


def test_a_collective_that_times_out_counts_once(run):
    report = run[0].report
    members = {row["id"]: row["members"] for row in report["communicators"]}
    rows = {(row["operation"], members[row["communicator"]]): (row["calls"], row["sent_bytes"])
            for row in report["collectives"]}
    assert rows["barrier", "0-2"] == (RANKS * 5, 0)
    assert rows["allreduce", "0-2/2"] == (2, 48)


def test_passive_messages_are_paired(run):
    messages = run[0].report["messages"]
    assert (messages["count"], messages["bytes"], messages["unmatched"]) == (4, 160, 0)


@pytest.mark.parametrize("run", ["off"], indirect=True)
def test_the_export_has_every_access_notification_and_collective(run, weft):
    from otf2_archive import ACCESSES, Archive, require_exporter, word
    require_exporter(weft.binary)
    recording, rounds = run
    archive = Archive(weft, recording)
    assert len(archive.of(*ACCESSES)) == RANKS * (rounds + 13) + 3
    assert len(archive.of("RmaCollectiveEnd")) == 24
    kinds = [word(record.sync_type) for record in archive.of("RmaSync")]
    assert kinds.count("NOTIFY_OUT") == kinds.count("NOTIFY_IN") == RANKS * 5 + 3


def test_doctor_names_the_model(program, weft):
    assert json.loads(weft("doctor", "--json", program).stdout)["models"] == ["gaspi"]
