"""GASNet, if it is installed: what is seen on each conduit, and that the rest is owned up to."""

import json

import pytest
from harness import AMPLE, MPI_ENV, Weft, execute, require, require_package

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
                params=[("smp", OFF, 100), ("smp", AMPLE, 100), ("mpi", OFF, 100),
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
    parts = {"put": [(3, 144), (9, 384)], "get": [(3, 144)], "atomic": [(3, 20)]}
    if conduit == "mpi":  # and what is inlined over shared memory
        parts["put"].append((rounds + 2, 8 * rounds + 116))
        parts["get"].append((2, 40))
        parts["atomic"].append((1, 4))
    expected = {("get", 0, 2): (1, 600)}  # by its rank in a team
    for origin in range(RANKS):
        expected["put", origin, (origin - 1) % RANKS] = (4, 104)  # the replies
        for op, sums in parts.items():
            expected[op, origin, (origin + 1) % RANKS] = tuple(map(sum, zip(*sums)))
    assert traffic(recording) == expected


def test_counts_calls(run):
    recording, conduit, rounds = run
    assert recording.calls("gex_Client_Init") == RANKS
    assert recording.calls("gex_AM_ReplyLong") == RANKS
    assert recording.calls("gex_Coll_BarrierNB") == 3 * RANKS + 2
    assert recording.calls("gex_RMA_PutNBI") == (RANKS * rounds if conduit == "mpi" else 0)


def test_says_what_went_unseen(run):
    recording, conduit, _ = run
    assert ("between ranks that share memory" in recording.notes) == (conduit == "smp")
    assert ("from a rank to itself" in recording.notes) == (conduit == "mpi")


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
    assert {"gaspi", "gasnet"} <= set(models())
    assert "gasnet, gaspi" in weft("doctor").stdout
    assert models(program) == ["gasnet"]
    assert "Models   gasnet\n" in weft("doctor", program).stdout
    assert models("true") == []
