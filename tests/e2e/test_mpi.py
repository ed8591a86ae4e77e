"""The MPI adapter under Open MPI and MPICH, held against what the programs say that they did."""

import collections
import re
import sys
import types

import pytest

from harness import AMPLE, MPI_ENV, PROGRAMS, Weft, execute, require
from records import PEER_ALL, PEER_NONE, Records

OFF = ("--budget", "off")
TAG_FREED, TAG_TRUNCATED, TAG_LOST = 80, 90, 100  # of messages.c
DONE, CANCELLED, ABANDONED = range(3)
TRAFFIC_SENT, TRAFFIC_RECEIVED = range(2)


class Mpi:
    def __init__(self, name, build, weft_binary, folders):
        require(f"mpicc.{name}", f"mpirun.{name}")
        if not re.search(rf"^{name} ", execute([weft_binary, "doctor"]).stdout, re.MULTILINE):
            pytest.skip(f"Weft was built without {name}")
        self.name, self._build, self._binary, self._folders = name, build, weft_binary, folders

    def build(self, source, *flags, **options):
        compiler = "mpif90" if source.endswith(".f90") else "mpicc"
        return self._build(f"mpi/{source}", *flags, compiler=f"{compiler}.{self.name}", **options)

    def run(self, ranks, command, *options, status=0, env=None):
        """Without Weft if there are no options. `truth[RANK][WORD]` has the lines of truth.h."""
        folder = self._folders.mktemp("mpi")
        command = [f"mpirun.{self.name}", "-n", ranks, *command]
        run, env = types.SimpleNamespace(), MPI_ENV | (env or {})
        if options:
            weft = Weft(self._binary, folder)
            run.recording = weft.run(command, *options, env=env)
            run.result = run.recording.result
        else:
            run.result = execute(command, cwd=folder, env=env)
        assert run.result.status == status, run.result.stderr
        run.records = Records(weft, run.recording) if options else None
        run.truth = [collections.defaultdict(list) for _ in range(ranks)]
        for path in folder.glob("truth.*"):
            for word, *rest in map(str.split, path.read_text().splitlines()):
                row = tuple(int(each) if re.fullmatch(r"-?\d+", each) else each for each in rest)
                run.truth[int(path.suffix[1:])][word].append(row)
        return run


@pytest.fixture(scope="module")
def mpis(build, weft_binary, tmp_path_factory):
    return lambda name: Mpi(name, build, weft_binary, tmp_path_factory)


@pytest.fixture(scope="module", params=["openmpi", "mpich"])
def mpi(request, mpis):
    return mpis(request.param)


def counted_calls(run):
    counts = collections.Counter()
    for row in run.recording.functions:
        if row["name"].startswith("MPI_"):
            counts[row["name"]] += row["calls"]
    return counts


def true_calls(run):
    counts = collections.Counter()
    for truth in run.truth:
        for name, calls in truth["calls"]:
            counts[name] += calls
    return counts


def mispaired(pairs):
    return [pair for pair in pairs if pair[0].bytes != pair[1].bytes]


@pytest.fixture(scope="module", params=[[], ["multiple"]], ids=["single", "multiple"])
def messages(request, mpi):
    return mpi.run(2, [mpi.build("messages.c"), *request.param], *OFF)


@pytest.fixture(scope="module")
def messages_alone(mpi):
    return mpi.run(2, [mpi.build("messages.c")])


def test_statuses_and_errors_are_as_without_weft(messages, messages_alone):
    for truth, alone in zip(messages.truth, messages_alone.truth):
        assert truth["saw"] == alone["saw"] and len(alone["saw"]) > 30


def test_each_call_is_counted_once(messages):
    assert counted_calls(messages) == true_calls(messages)


def test_sends_have_their_world_peer_tag_and_size(messages):
    for rank, truth in enumerate(messages.truth):
        assert [(r.peer, r.tag, r.bytes) for r in messages.records.of_rank("SEND", rank)] == truth[
            "sent"
        ]


def test_each_message_pairs_with_its_own_receive(messages):
    records = messages.records
    pairs = records.pairs()
    whole = [pair for pair in pairs if pair[0].tag != TAG_TRUNCATED]
    assert not mispaired(whole)
    cut = [pair for pair in pairs if pair[0].tag == TAG_TRUNCATED]
    assert len(cut) == 18 and [receive.bytes for _, receive in mispaired(cut)] == [0] * 12

    paired = {id(record) for pair in pairs for record in pair}
    abandoned = sum(len(truth["abandoned"]) for truth in messages.truth)
    lone_sends = collections.Counter(r.tag for r in records["SEND"] if id(r) not in paired)
    assert lone_sends == {TAG_FREED: abandoned, TAG_LOST: 4}
    lone_receives = [(r.tag, r.sequence) for r in records["RECEIVE"] if id(r) not in paired]
    assert lone_receives == [(TAG_LOST, 0)] * 2
    assert records["RECEIVE_NUMBER"]


def test_each_request_ends_once(messages):
    for rank, truth in enumerate(messages.truth):
        def requests(kind):
            return [r.request for r in messages.records.of_rank(kind, rank) if r.request]

        begun = requests("SEND") + requests("RECEIVE_POST")
        blocking = [r.request for r in messages.records.of_rank("RECEIVE", rank)
                    if r.call.startswith(("MPI_Recv", "MPI_Sendrecv"))]
        ended = [each for each in requests("RECEIVE") if each not in blocking]
        assert sorted(ended + requests("REQUEST_END")) == sorted(set(begun)) == sorted(begun)
        outcomes = [r.outcome for r in messages.records.of_rank("REQUEST_END", rank)]
        assert outcomes.count(CANCELLED) == truth["cancelled"].count((1,)) == 2
        assert outcomes.count(ABANDONED) == len(truth["abandoned"]) + 2  # a send and a wildcard
        assert {r.peer for r in messages.records.of_rank("RECEIVE_POST", rank)} == {
            1 - rank,
            PEER_ALL,
        }


@pytest.fixture(scope="module")
def collectives(mpi):
    return mpi.run(3, [mpi.build("collectives.c")], *OFF)


def test_collectives_have_their_root_and_bytes(collectives):
    assert counted_calls(collectives) == true_calls(collectives)
    for rank, truth in enumerate(collectives.truth):
        assert [
            (r.call, -1 if r.root == PEER_NONE else r.root, r.sent, r.received)
            for r in collectives.records.of_rank("COLLECTIVE", rank)
        ] == truth["collective"]


def members_of(communicator):
    ranks = []
    for first, last, stride in re.findall(r"(\d+)(?:-(\d+))?(?:/(\d+))?", communicator.members):
        first, last, stride = int(first), int(last or first), int(stride or 1)
        way = 1 if last >= first else -1
        ranks += range(first, last + way, stride * way)
    return ranks


def test_all_members_agree_on_each_collective(collectives):
    records = collectives.records
    members = {row.id: sorted(members_of(row)) for row in records["communicator"]}
    meetings = collections.defaultdict(list)
    for record in records["COLLECTIVE"]:
        assert record.sequence or record.call == "MPI_Start"
        if record.sequence:
            meetings[record.communicator, record.sequence].append(record)
    for (communicator, _), met in meetings.items():
        assert sorted(record.rank for record in met) == members[communicator]
        assert len({(record.call, record.operation) for record in met}) == 1
    started = {(r.rank, r.request) for r in records["COLLECTIVE"] if r.request}
    assert started == {(r.rank, r.request) for r in records["REQUEST_END"]} and started


def test_communicators_have_their_members_though_handles_are_reused(collectives):
    rows = collectives.records["communicator"]
    everyone = ["MPI_COMM_WORLD", "dup", "cart", "cart_sub", "graph", "adjacent", "dist_graph"]
    expected = {name: ([0, 1, 2], 0) for name in everyone}
    expected |= {name: ([2, 1, 0], 0) for name in ("reversed", "idup")}
    expected |= {name: ([2, 0], 0) for name in ("create", "create_group")}
    expected |= {name: ([1, 2], 0) for name in ("shared", "pair")}
    expected |= {name: ([0, 1, 2], 1) for name in ("inter", "inter_dup")}
    expected |= {"merged": ([1, 2, 0], 0), "single": ([0], 0)}
    assert {row.name: (members_of(row), row.split) for row in rows} == expected
    assert len(rows) == len(expected)
    names = {row.id: row.name for row in rows}
    parents = {row.name: names.get(row.parent) for row in rows}
    assert (parents["idup"], parents["merged"], parents["inter"]) == ("reversed", "inter", None)


def test_file_transfers_have_their_bytes_once(collectives):
    for rank, truth in enumerate(collectives.truth):
        (opened,) = collectives.records.of_rank("FILE_OPEN", rank)
        (closed,) = collectives.records.of_rank("FILE_CLOSE", rank)
        assert (opened.name, opened.reads, opened.writes) == ("data", 1, 1)
        assert closed.descriptor == opened.descriptor
        transfers = collectives.records.of_rank("IO", rank)
        assert [
            (("read", "write")[r.operation], r.bytes)
            for r in transfers
            if r.descriptor == opened.descriptor
        ] == truth["io"]
        assert not [r for r in transfers if r.call.startswith(("pread", "pwrite"))]


def test_threads_of_a_team_and_a_message_past_2_gib(mpi):
    run = mpi.run(2, [mpi.build("threads.c", "-fopenmp")], *OFF)
    assert counted_calls(run) == true_calls(run)
    for rank, truth in enumerate(run.truth):
        sent = [(r.peer, r.tag, r.bytes) for r in run.records.of_rank("SEND", rank)]
        assert sorted(sent) == sorted(truth["sent"])
    pairs = run.records.pairs()
    assert len(pairs) == len(run.records["SEND"]) and not mispaired(pairs)
    assert run.recording.report["messages"]["unmatched"] == 0
    assert max(receive.bytes for _, receive in pairs) > 2**31
    assert run.recording.report["run"]["threads"] == 6  # the library's own are left out
    assert sum(row["count"] for row in run.recording.report["parallel_regions"]) == 2 + 3


def moved(records, rank, kind, traffic_kind):
    traced = records.of_rank(kind, rank)
    added_up = [r for r in records.of_rank("TRAFFIC", rank) if r.kind == traffic_kind]
    count = len(traced) + sum(r.count for r in added_up)
    return count, sum(r.bytes for r in traced + added_up)


def test_under_a_budget_counts_are_exact_and_pairs_right_beside_another_tool(mpi):
    tool = mpi.build("tool.c", "-shared", "-fPIC", name="libtool.so")
    run = mpi.run(2, [mpi.build("hot.c", tool), 60, "other"], *AMPLE)
    assert run.result.stdout == "the tool saw 15000 sends\n" * 2
    assert counted_calls(run) == true_calls(run)
    for rank, truth in enumerate(run.truth):
        assert [moved(run.records, rank, "SEND", TRAFFIC_SENT)] == truth["total"]
        assert [moved(run.records, rank, "RECEIVE", TRAFFIC_RECEIVED)] == truth["total"]
    assert run.records["TRAFFIC"]
    totals = run.recording.report["messages"]
    assert (totals["count"], totals["received"], totals["unmatched"]) == (30000, 30000, 0)
    assert all(r.bytes == r.sequence % 61 for r in run.records["SEND"] + run.records["RECEIVE"])
    assert len(run.records.pairs()) > 100


def test_after_the_wrappers_have_been_out_no_number_is_wrong(mpi):
    run = mpi.run(1, [mpi.build("hot.c"), 12000, "self"], "--budget", "1%")
    ((count, _),) = run.truth[0]["total"]
    assert 0 < moved(run.records, 0, "SEND", TRAFFIC_SENT)[0] < count
    numbered = [r for r in run.records["SEND"] + run.records["RECEIVE"] if r.sequence]
    assert numbered and all(r.bytes == r.sequence % 61 for r in numbered)


def test_under_a_budget_freed_receives_and_cancelled_sends_are_accounted_for(mpis):
    mpi = mpis("mpich")  # Open MPI cancels no send
    run = mpi.run(1, [mpi.build("untraced.c"), "requests", 20000], *AMPLE)
    totals = run.recording.report["messages"]
    traced = [r for r in run.records["SEND"] if r.tag == 2]
    assert totals["unchecked"] == 20000
    assert totals.get("cancelled", 0) == len(traced) < 20000
    assert "sends were cancelled after the budget had added them up" in run.recording.notes


def test_the_budget_limits_hot_file_transfers_and_loses_no_bytes_unmarked(mpis):
    mpi = mpis("openmpi")
    run = mpi.run(1, [mpi.build("untraced.c"), "files", 300000], "--budget", "1%")
    report = run.recording.report
    calls = {row["name"]: row for row in report["io"]}
    assert calls["MPI_Wait"]["read_bytes"] == calls["MPI_Waitall"]["read_bytes"] == 500
    assert 0 < calls["MPI_File_read"]["reads"] < 300000
    assert not calls["MPI_File_read"]["sums_exact"] and not report["files"][0]["exact"]


def test_fortran_calls_count_once_at_the_programs_line(mpi):
    run = mpi.run(2, [mpi.build("bindings.f90", "-w", "-fno-inline")], *OFF)
    lines = (PROGRAMS / "mpi" / "bindings.f90").read_text().splitlines()
    written = re.findall(r"call (MPI_\w+)", "\n".join(lines))
    assert counted_calls(run) == collections.Counter(2 * written)
    records = run.records["SEND"] + run.records["RECEIVE"] + run.records["COLLECTIVE"]
    for record in records:
        assert f"call {record.call}(" in lines[record.line - 1], record
    assert {(r.function.rstrip("_"), r.bytes) for r in run.records["SEND"]} == {
        ("with_header", 4),
        ("with_module", 8),
        ("with_f08", 12),
    }
    assert len(run.records.pairs()) == 6
    sizes = {r.call: r.sent + r.received for r in run.records["COLLECTIVE"]}
    assert (sizes["MPI_Allreduce"], sizes["MPI_Bcast"], sizes["MPI_Alltoallw"]) == (32, 16, 16)


def test_mpi4py(mpis):
    probe = "import mpi4py; mpi4py.rc.initialize = False; from mpi4py import MPI; "
    found = execute([sys.executable, "-c", probe + "print(MPI.get_vendor()[0])"])
    if found.status:
        pytest.skip("mpi4py is not installed")
    mpi = mpis(found.stdout.strip().replace(" ", "").lower())
    run = mpi.run(2, [sys.executable, PROGRAMS / "mpi" / "objects.py"], *AMPLE)
    calls = counted_calls(run)
    assert [calls[f"MPI_{name}"] for name in ("Isend", "Mrecv", "Sendrecv")] == [10] * 3
    pairs = run.records.pairs()
    assert len(pairs) == 20 and not mispaired(pairs)


def test_an_abort_in_an_error_handler_names_its_rank(mpi):
    run = mpi.run(2, [mpi.build("ends.c"), "abort"], *OFF, status=42)
    ranks = run.recording.report["ranks"]
    assert [(row["rank"], row["abort_code"]) for row in ranks if row.get("aborted")] == [(1, 42)]


def test_a_spawned_process_is_a_stranger(mpis):
    mpi = mpis("openmpi")  # Debian's MPICH cannot spawn
    loopback = {"OMPI_MCA_btl": "self,tcp", "OMPI_MCA_btl_tcp_if_include": "lo"}
    records = mpi.run(1, [mpi.build("ends.c"), "spawn"], *OFF, env=loopback).records
    assert [(r.peer, r.sequence) for r in records["SEND"] + records["RECEIVE"]] == [
        (PEER_NONE, 0)
    ] * 2
    members = {row.name: row.members for row in records["communicator"]}
    assert (members["parent's"], members["child's"]) == ("0,?1", "?1,0")


def test_connected_ranks_pair_and_a_callbacks_communicator_does_not(mpis):
    mpi = mpis("openmpi")
    records = mpi.run(2, [mpi.build("ends.c"), "connect"], *OFF).records
    sends = sorted((r.tag, r.rank, r.peer, r.sequence) for r in records["SEND"])
    assert sends == [(1, 0, 1, 1), (1, 1, 0, 1), (2, 0, 1, 0), (2, 1, 0, 0)]
    assert len(records.pairs()) == 2 == len({r.communicator for r in records["SEND"]})


def test_a_thread_that_a_callback_starts_is_the_programs(mpi):
    run = mpi.run(2, [mpi.build("ends.c"), "thread"], *OFF)
    assert run.recording.report["run"]["threads"] == 4
    assert len(run.records.pairs()) == 2


def test_inter_communicators_that_threads_make_at_once_are_never_mixed_up(mpis):
    mpi = mpis("openmpi")  # MPICH's threads never yield
    pairs = mpi.run(2, [mpi.build("ends.c"), "rivals"], *OFF).records.pairs()
    assert len(pairs) >= 80 and not mispaired(pairs)


def test_a_program_with_only_a_session(mpis):
    mpi = mpis("mpich")
    pairs = mpi.run(2, [mpi.build("ends.c"), "session"], *OFF).records.pairs()
    assert sorted((send.rank, receive.rank) for send, receive in pairs) == [(0, 1), (1, 0)]


@pytest.mark.parametrize("flags", [[], ["-DOPEN_MPI_MARKER"]], ids=["kind", "version"])
def test_an_unknown_mpi_is_left_alone_with_a_note(build, weft, flags):
    name = "libmpi.so.99"
    library = build("mpi/foreign.c", "-shared", "-fPIC", f"-Wl,-soname,{name}", *flags, name=name)
    program = build("mpi/foreign.c", "-DPROGRAM", library, f"-Wl,-rpath,{library.parent}")
    recording = weft.run_unharmed([program])
    assert f"{name} is a kind or version of MPI that Weft was not built for" in recording.notes
    assert not [row for row in recording.functions if "MPI" in row["name"]]
