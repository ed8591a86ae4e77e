"""GASNet, if it is installed: what is seen on each conduit, and that the rest is owned up to."""

import json

import pytest
from harness import AMPLE, MPI_ENV, PROGRAMS, Weft, execute, require, require_package

RANKS = 3
OFF = ("--budget", "off")
ENV = {**MPI_ENV, "GASNET_HOST_DETECT": "hostname", "GASNET_SMP_SPAWNER": "fork"}


def command_for(build, source, conduit, ranks):
    """Returns the words that start the program, and their environment."""
    require("pkg-config")
    package = f"gasnet-{conduit}-par"
    if execute(["pkg-config", "--exists", package]).status:
        package = f"gasnet-{conduit}-seq"
    linker = require_package(package, "--variable=GASNET_LD")[0]
    program = build(source, *require_package(package, "--cflags", "--libs"), "-w", compiler=linker)
    if conduit == "smp":
        return [program], {**ENV, "GASNET_PSHM_NODES": ranks}
    require("mpirun.openmpi")
    # With one rank to a supernode, none shares memory with another.
    return ["mpirun.openmpi", "-n", ranks, program], {**ENV, "GASNET_SUPERNODE_MAXSIZE": 1}


def traffic(recording):
    rows = recording.report["rma"]
    assert {row["model"] for row in rows} == {"gasnet"}
    return {(row["op"], row["origin"], row["target"]): (row["count"], row["bytes"]) for row in rows}


@pytest.fixture(scope="module", ids=lambda case: f"{case[0]}-{case[1][1]}",
                params=[("smp", OFF, 100), ("smp", AMPLE, 12_000), ("mpi", OFF, 100),
                        ("mpi", AMPLE, 12_000)])
def run(request, build, weft_binary, tmp_path_factory):
    conduit, options, rounds = request.param
    command, env = command_for(build, "gasnet/traffic.c", conduit, RANKS)
    weft = Weft(weft_binary, tmp_path_factory.mktemp("gasnet"))
    recording = weft.run([*command, rounds], *options, env=env)
    result = recording.result
    assert (result.status, result.stdout) == (0, "done\n" * RANKS), result.stderr
    return recording, conduit, rounds


def test_counts_the_programs_transfers_and_none_of_gasnets(run):
    recording, conduit, rounds = run
    parts = {"put": [(3, 144), (9 + rounds, 384)], "get": [(3, 144)], "atomic": [(3, 20)]}
    if conduit == "mpi":  # and what is inlined over shared memory
        parts["put"].append((rounds + 2, 8 * rounds + 116))
        parts["get"].append((2, 40))
        parts["atomic"].append((1, 4))
    expected = {("get", 0, 2): (1, 600)}  # by its rank in a team
    for origin in range(RANKS):
        expected["put", origin, (origin - 1) % RANKS] = (4 + rounds, 104 + 24 * rounds)  # replies
        for op, sums in parts.items():
            expected[op, origin, (origin + 1) % RANKS] = tuple(map(sum, zip(*sums)))
    assert traffic(recording) == expected


def test_counts_calls(run):
    recording, conduit, rounds = run
    assert recording.calls("gex_Client_Init") == RANKS
    assert recording.calls("gex_AM_ReplyLong") == RANKS
    assert recording.calls("gex_Coll_BarrierNB") == 3 * RANKS + 2
    assert recording.calls("gex_RMA_PutNBI") == (RANKS * rounds if conduit == "mpi" else 0)


def test_offsets_are_those_in_the_targets_segment(run):
    recording, conduit, _ = run
    windows = {window["name"]: window for window in recording.report["windows"]}
    ranges = {(row["op"], row["origin"], row["target"]): (row["low"], row["high"])
              for row in windows["segment"]["accesses"]}
    first = 64 if conduit == "mpi" else 1024
    assert ranges["put", 1, 2] == (first, 8400 + 88)
    assert ranges["get", 1, 2] == (first, 4000 + 512 + 8)
    assert ranges["atomic", 1, 2] == (6000, 6016)
    assert ranges["put", 1, 0] == (9000, 9072)  # the long reply
    assert ranges["get", 0, 2] == (10_000, 11_000)
    assert windows["segment"]["size_bytes"] == RANKS * 8 * 2**20


def test_collectives_have_their_teams_and_bytes(run):
    report = run[0].report
    members = {row["id"]: row["members"] for row in report["communicators"]}
    rows = {(row["operation"], members[row["communicator"]]):
            (row["calls"], row["sent_bytes"], row["received_bytes"])
            for row in report["collectives"] if row["model"] == "gasnet"}
    assert rows == {("create_and_allocate", "0-2"): (3, 0, 0), ("create", "0-2"): (3, 0, 0),
                    ("barrier", "0-2"): (9, 0, 0), ("broadcast", "0-2"): (3, 200_000, 400_000),
                    ("allreduce", "0-2"): (3, 48, 48), ("barrier", "2-0/2"): (2, 0, 0),
                    ("reduce", "2-0/2"): (2, 48, 24)}


def test_mpi_is_the_layer_below(run):
    recording, conduit, rounds = run
    messages = recording.report.get("messages", {})
    assert not messages.get("count")
    assert (messages.get("inner_count", 0) > RANKS * rounds) == (conduit == "mpi")


def test_an_inlined_call_has_the_programs_line(run):
    source = PROGRAMS / "gasnet/traffic.c"
    lines = [number for number, text in enumerate(source.read_text().splitlines(), 1)
             if "gex_VIS_VectorGet" in text]
    assert sorted((site["file"], site["line"]) for site in run[0].report["call_sites"]
                  if site["name"] == "gex_VIS_VectorGet") == [(str(source), n) for n in lines]


def test_says_what_went_unseen(run):
    recording, conduit, _ = run
    assert ("between ranks that share memory" in recording.notes) == (conduit == "smp")
    assert ("from a rank to itself" in recording.notes) == (conduit == "mpi")
    assert {row["exact"] for row in recording.report["rma"]} == {conduit == "mpi"}
    assert not any(window["exact"] for window in recording.report["windows"])


@pytest.mark.parametrize("conduit", ["smp", "mpi"])
def test_every_access_and_collective_is_seen_to_end(build, weft, conduit):
    from otf2_archive import ACCESSES, Archive, require_exporter
    require_exporter(weft.binary)
    command, env = command_for(build, "gasnet/traffic.c", conduit, RANKS)
    recording = weft.run([*command, 1], *OFF, env=env)
    archive = Archive(weft, recording)
    assert len(archive.of(*ACCESSES)) == sum(row["count"] for row in recording.report["rma"])
    # The first rank to leave the last barrier may end the others while they are still in it.
    assert len(archive.of("RmaCollectiveEnd")) in (25, 25 - RANKS)


def test_hooks_that_take_turns_do_no_harm(build, weft):
    command, env = command_for(build, "gasnet/storm.c", "smp", 1)
    recording = weft.run(command, "--budget", "2%", "--functions", "main", env=env)
    assert recording.result.status == 0, recording.result.stderr
    assert "could not even count" in recording.notes
    (row,) = recording.report["rma"]
    assert 0 < row["count"] < int(recording.result.stdout) and not row["exact"]
    assert row["bytes"] == 8 * row["count"]


def test_the_calls_of_gasnet_1(build, weft):
    command, env = command_for(build, "gasnet/first_api.c", "mpi", 2)
    recording = weft.run(command, *OFF, env=env)
    assert (recording.result.status, recording.result.stdout) == (0, "1023\n" * 2)
    assert traffic(recording) == {("put", 0, 1): (2, 64), ("get", 0, 1): (1, 16),
                                  ("put", 1, 0): (2, 64), ("get", 1, 0): (1, 16)}
    assert recording.calls("gasnet_attach") == 2
    assert recording.calls("gasnet_barrier_notify") == 4
    assert recording.calls("gasnet_barrier") == 2


def test_an_unknown_release_is_left_alone(build, weft):
    program = build("gasnet/stranger.c", "-O0")
    recording = weft.run_unharmed([program], *OFF)
    assert "GASNet's calls and transfers were not recorded" in recording.notes
    assert not recording.report.get("rma") and not recording.calls("gex_RMA_PutNB")


def test_doctor_names_the_models(build, weft):
    def models(*arguments):
        return json.loads(weft("doctor", "--json", *arguments).stdout)["models"]

    program = build("gasnet/stranger.c", "-O0")
    assert {"armci", "caf", "ga", "gaspi", "gasnet", "shmem"} <= set(models())
    assert "gasnet, gaspi" in weft("doctor").stdout
    assert models(program) == ["gasnet"]
    assert "Models   gasnet\n" in weft("doctor", program).stdout
    assert models("true") == []
