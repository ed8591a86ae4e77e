"""weft export --to otf2: messages, collectives, files and one-sided access, against known counts.

Reading an Archive already checks that every record has its partners.
"""

import collections
import re

import pytest
from cluster import FAR_NAME, two_hosts
from harness import AMPLE, MPI_ENV, Weft, execute, require
from otf2_archive import (ACCESSES, Archive, export, grouped, printed_events, ranks,
                          require_exporter, validate, word)

OFF = ("--budget", "off", "--exclude", "*")
TAG_FREED, TAG_TRUNCATED, TAG_LOST = 80, 90, 100  # of messages.c
# Open MPI's default component for windows crashes in a compare-and-swap over shared memory.
ENV = {**MPI_ENV, "OMPI_MCA_osc": "sm,pt2pt"}


@pytest.fixture(scope="module")
def run(build, weft_binary, tmp_path_factory):
    require_exporter(weft_binary)

    def record(source, count, *arguments, options=OFF, flags=(), compiler="mpicc.openmpi",
               launcher=("mpirun.openmpi",), env=ENV):
        require(launcher[0])
        weft = Weft(weft_binary, tmp_path_factory.mktemp("ranks"))
        program = build(source, *flags, compiler=compiler)
        recording = weft.run([*launcher, "-n", count, program, *arguments], *options, env=env)
        assert recording.result.status == 0, recording.result.stderr
        return weft, recording

    return record


def truth(weft, rank, first_word):
    """The lines that a program of tests/programs/mpi wrote about itself."""
    lines = map(str.split, (weft.folder / f"truth.{rank}").read_text().splitlines())
    return [tuple(int(each) if re.fullmatch(r"-?\d+", each) else each for each in rest)
            for first, *rest in lines if first == first_word]


def traffic(archive, inner=False):
    """{(record, origin, target): (count, bytes of the target's)}"""
    groups = grouped([each for each in archive.of(*ACCESSES) if ("Inner" in each.extras) == inner],
                     lambda access: (access.kind, access.rank, access.target))
    return {key: (len(group), sum(map(target_bytes, group))) for key, group in groups.items()}


def target_bytes(access):
    if access.kind == "RmaAtomic":
        return access.bytes_received or access.bytes_sent
    return access.bytes


def reported_traffic(recording):
    kinds = {"put": "RmaPut", "get": "RmaGet", "atomic": "RmaAtomic"}
    return {(kinds[row["op"]], row["origin"], row["target"]): (row["count"], row["bytes"])
            for row in recording.report["rma"]}


def completions(archive, rank, call):
    """For each access of these calls: where it completed locally, and where remotely."""
    return [[step.inside for step in access.steps] for access in archive.of(*ACCESSES)
            if (access.rank, access.inside) == (rank, call)]


def inside(archive, rank, call):
    """The one-sided records in the first of these calls."""
    records = [each for each in archive.records
               if (each.rank, each.inside) == (rank, call) and each.kind.startswith("Rma")]
    return [each for each in records if each.call is records[0].call]


def export_and_print(weft, recording):
    folder, result = export(weft, recording)
    assert result.status == 0, result.stderr
    return folder, validate(folder), list(printed_events(folder))


def location(text):
    """The world rank that otf2-print found for a peer, in `0 ("Master thread" <2>)`."""
    return int(re.search(r"<(\d+)>", text)[1])


@pytest.fixture(scope="module")
def message_run(run):
    return run("mpi/messages.c", 2)


@pytest.fixture(scope="module")
def messages(message_run):
    return message_run[0], Archive(*message_run, "--older-readers", truncated_tag=TAG_TRUNCATED)


def test_every_message_is_there_but_those_that_nobody_saw_arrive(message_run):
    _, properties, events = export_and_print(*message_run)
    for rank in range(2):
        missing = collections.Counter(truth(message_run[0], rank, "sent"))
        missing.subtract((location(each.Receiver), int(each.Tag), int(each.Length))
                         for each in events if each.rank == rank and hasattr(each, "Receiver"))
        assert min(missing.values()) == 0 and len(missing) > 200
        assert sorted(tag for _, tag, _ in missing.elements()) == [TAG_FREED, TAG_LOST, TAG_LOST]
    receives = [each for each in events if hasattr(each, "Sender")]
    assert len(receives) == sum(hasattr(each, "Receiver") for each in events)
    assert all(location(each.Sender) == 1 - each.rank for each in receives)
    assert (properties["WEFT::LEFT_OUT_SENDS"], properties["WEFT::LEFT_OUT_RECEIVES"]) == ("6", "2")
    assert "WEFT::LEFT_OUT_SEND_REQUESTS" not in properties


@pytest.mark.parametrize("name", ["otf2", "paraver", "perfetto", "folded"])
def test_a_selection_counts_only_the_threads_that_it_has(message_run, tmp_path, name):
    weft, recording = message_run
    result = weft("export", recording.path, "--to", name, "-o", tmp_path / "out", "--rank", "1",
                  "--thread", "0")
    assert result.status == 0 and " of 1 thread to " in result.stderr, result.stderr


def test_requests_end_in_the_calls_that_end_them(messages):
    _, archive = messages
    assert [each.inside for each in archive.of("MpiRequestCancelled")] == ["MPI_Wait"] * 4
    assert {each.inside for each in archive.of("MpiSend")} >= {
        f"MPI_{name}" for name in "Send Ssend Bsend Rsend Sendrecv Sendrecv_replace".split()}
    assert {"MPI_Start", "MPI_Startall", "MPI_Irecv"} <= {
        each.inside for each in archive.of("MpiIrecvRequest")}
    assert {"MPI_Wait", "MPI_Waitall"} <= {
        each.inside for each in archive.of("MpiIsendComplete")}


def test_a_call_has_one_region_and_its_site_as_an_attribute(messages):
    weft, archive = messages
    for name, calls in truth(weft, 0, "calls"):
        calls += dict(truth(weft, 1, "calls"))[name]
        assert archive.calls[name] + archive.total(f"untraced calls: {name}") == calls, name
    send = archive.region("MPI_Send")
    assert (word(send.region_role), word(send.paradigm), send.source_file) == (
        "POINT2POINT", "MPI", "MPI")
    sites = {each.extras["SOURCE_CODE_LOCATION"] for each in archive.of("Enter")
             if each.region is send}
    assert len(sites) > 5 and all(site.file.endswith("messages.c") for site in sites)
    assert [group.name for group in archive.definitions.location_groups] == ["Rank 0", "Rank 1"]


@pytest.fixture(scope="module")
def collectives(run):
    weft, recording = run("mpi/collectives.c", 3)
    return weft, recording, Archive(weft, recording, "--older-readers")


@pytest.fixture(scope="module")
def printed_collectives(collectives):
    return export_and_print(*collectives[:2])


def collectives_of(events, rank):
    """(the call that began it, its end) for each."""
    starts = {}
    for each in events:
        if each.rank == rank and each.kind == "NON_BLOCKING_COLLECTIVE_REQUEST":
            starts[each.Request] = each
        elif each.rank == rank and hasattr(each, "Root"):
            yield starts.get(getattr(each, "Request", None), each).inside, each


def test_collectives_have_their_roots_and_bytes(collectives, printed_collectives):
    _, properties, events = printed_collectives
    for rank in range(3):
        roots = {"NONE": -1, "THIS_GROUP": -1, "SELF": rank}
        assert [(call, roots[end.Root] if end.Root in roots else location(end.Root), int(end.Sent),
                 int(end.Received)) for call, end in collectives_of(events, rank)
                ] == [row for row in truth(collectives[0], rank, "collective")
                      if "eighbor" not in row[0]]
    for call, end in collectives_of(events, 0):
        if "HANDLE" not in end.Operation:
            assert call.upper() in (f"MPI_{end.Operation}", f"MPI_I{end.Operation}")
    assert properties["WEFT::LEFT_OUT_NEIGHBOURHOODS"] == "36"
    assert "WEFT::LEFT_OUT_COLLECTIVES" not in properties
    assert word(collectives[-1].region("MPI_Bcast").region_role) == "COLL_ONE2ALL"


def test_communicators_have_their_members_and_lives(collectives, printed_collectives):
    named = {each.name: each for each in collectives[-1].definitions.comms}
    assert [ranks(named[name].group) for name in ("MPI_COMM_WORLD", "reversed", "create")] == [
        [0, 1, 2], [2, 1, 0], [2, 0]]
    assert named["reversed"].parent is named["MPI_COMM_WORLD"]
    folder, _, events = printed_collectives
    assert re.search(r'INTER_COMM.*"inter"',
                     execute(["otf2-print", "-G", folder / "traces.otf2"]).stdout)
    for kind in "COMM_CREATE", "COMM_DESTROY":
        assert sorted(each.rank for each in events
                      if each.kind == kind and '"create"' in each.Communicator) == [0, 2]
    assert [each.kind for each in events if (each.rank, each.inside) == (0, "MPI_Comm_create")
            and "CO" in each.kind] == ["MPI_COLLECTIVE_BEGIN", "COMM_CREATE", "MPI_COLLECTIVE_END"]


def test_a_shared_file_has_one_handle(collectives):
    weft, _, archive = collectives
    (handle,) = {each.handle for each in archive.of("IoCreateHandle", "IoDestroyHandle")}
    assert (handle.file.name, handle.io_paradigm.identification) == ("data", "MPI-IO")
    assert len(archive.of("IoCreateHandle")) == len(archive.of("IoDestroyHandle")) == 3
    modes = {each.matching_id: word(each.mode).lower() for each in archive.of("IoOperationBegin")}
    for rank in range(3):
        assert [(modes[each.matching_id], each.bytes_result)
                for each in archive.of("IoOperationComplete")
                if each.rank == rank and each.handle is handle] == truth(weft, rank, "io")
    assert word(archive.region("MPI_Wait").region_role) == "FUNCTION"


def test_older_readers_get_only_what_they_know(collectives, printed_collectives):
    kept = [end for _, end in collectives_of(printed_collectives[-1], 0)
            if "HANDLE" not in end.Operation and "inter" not in end.Communicator]
    archive = collectives[-1]
    assert len(archive.collectives) == len(kept) >= 38 and archive.left_out("NEWER")


def test_under_a_budget_each_message_is_written_or_counted(run):
    weft, recording = run("mpi/hot.c", 2, 30, "other", options=(*AMPLE, "--exclude", "*"))
    archive = Archive(weft, recording)
    ((sent, _),) = truth(weft, 0, "total")
    assert archive.messages and archive.total("untraced sends")
    for kind in "sends", "receives":
        assert (len(archive.messages) + archive.left_out(kind.upper())
                + archive.total(f"untraced {kind}")) == 2 * sent


def test_no_message_between_hosts_arrives_before_it_was_sent(weft, build):
    require_exporter(weft.binary)
    require("mpirun.openmpi")
    program = build("mpi/hot.c", compiler="mpicc.openmpi")
    with two_hosts(weft.folder) as cluster:
        command = [*cluster.launcher("openmpi"), program, 1, "other"]
        path = weft.new_path()
        result = execute(cluster.on_near(weft.command(path, command, *OFF)), cwd=weft.folder,
                         env=cluster.env)
    assert result.status == 0, result.stderr
    archive = Archive(weft, weft.open(path))
    near, far = (group.system_tree_parent.name for group in archive.definitions.location_groups)
    assert near != far == FAR_NAME and len(archive.messages) == 500


@pytest.fixture(scope="module")
def mpi_rma(run):
    return Archive(*run("one_sided/mpi_rma.c", 2))


def test_mpi_accesses_have_their_targets_in_the_window(mpi_rma):
    assert traffic(mpi_rma) == {
        ("RmaPut", 0, 1): (5, 64), ("RmaPut", 1, 0): (3, 24),
        ("RmaGet", 0, 1): (1, 16), ("RmaGet", 1, 0): (4, 28),
        ("RmaAtomic", 0, 1): (6, 56), ("RmaAtomic", 1, 0): (6, 56)}
    first = mpi_rma.of("RmaPut")[0]  # the ranks of this window are the other way round
    assert (first.win.name, first.remote, first.extras["WindowOffset"]) == ("grid", 0, 40)
    (unsure,) = [each for each in mpi_rma.of("RmaGet") if each.win.name == "unequal"]
    assert "WindowOffset" not in unsure.extras


def test_mpi_accesses_complete_where_score_p_has_them(mpi_rma):
    assert {call: completions(mpi_rma, 1, f"MPI_{call}")
            for call in ("Accumulate", "Fetch_and_op", "Compare_and_swap", "Rput", "Rget")} == {
        "Accumulate": [["MPI_Win_flush", "MPI_Win_flush"]],
        "Fetch_and_op": [["MPI_Win_flush_local", "MPI_Win_unlock"]],
        "Compare_and_swap": [["MPI_Win_unlock", "MPI_Win_unlock"]],
        "Rput": [["MPI_Waitall", "MPI_Win_flush_all"]],
        "Rget": [["MPI_Waitall", "MPI_Waitall"]]}


def test_mpi_synchronisation_has_score_ps_records(mpi_rma):
    def story(call):
        return " ".join(each.kind.removeprefix("Rma") for each in inside(mpi_rma, 0, f"MPI_{call}"))

    assert story("Win_allocate") == "CollectiveBegin WinCreate CollectiveEnd"
    assert story("Win_free") == "CollectiveBegin WinDestroy CollectiveEnd"
    assert story("Win_post") == story("Win_wait") == "GroupSync"
    assert story("Win_complete") == "OpCompleteNonBlocking GroupSync"
    assert story("Win_lock") == "RequestLock"
    assert story("Win_unlock").endswith("OpCompleteRemote ReleaseLock")
    assert story("Win_sync") == "Sync"
    assert all(ranks(each.group) == [1 - each.rank] for each in mpi_rma.of("RmaGroupSync"))
    (lock,) = inside(mpi_rma, 0, "MPI_Win_lock_all")
    assert (lock.remote, word(lock.lock_type)) == (2**32 - 1, "SHARED")


def test_under_a_budget_each_access_is_written_or_counted(run):
    archive = Archive(*run("one_sided/mpi_rma.c", 2, 20000, options=(*AMPLE, "--exclude", "*")))
    written, counted = len(archive.of(*ACCESSES)), archive.total("untraced accesses")
    assert written and counted and written + counted + archive.left_out("ACCESSES") == 2 * 20020


def test_openshmem(run):
    weft, recording = run("one_sided/shmem.c", 3, "all", compiler="oshcc",
                          launcher=("oshrun", "--mca", "memory", "^patcher"))
    archive = Archive(weft, recording)
    assert traffic(archive) == reported_traffic(recording) and len(archive.of("RmaAtomic")) == 30
    assert completions(archive, 0, "shmem_int_put") == [["shmem_int_put", "shmem_quiet"]]
    assert completions(archive, 0, "shmem_putmem_nbi") == [["shmem_quiet", "shmem_quiet"]]
    assert completions(archive, 0, "shmem_ctx_get32_nbi") == [["shmem_ctx_quiet"] * 2]
    assert completions(archive, 0, "shmem_double_g") == [["shmem_double_g"]]
    assert [(each.rank, each.kind) for each in archive.of("RmaAcquireLock", "RmaReleaseLock")] == [
        (0, "RmaAcquireLock"), (0, "RmaReleaseLock")]
    assert {each.rank for each in archive.of("RmaWaitChange")} == {0, 1}
    (broadcast,) = [ends for ends in archive.collectives if word(ends[0].collective_op) == "BCAST"]
    assert [(end.rank, end.root) for end in broadcast] == [(0, 1), (2, 1)]
    assert not archive.left_out("UNPLACED")
    assert word(broadcast[0].win.comm.group.paradigm) == "SHMEM"


def test_coarrays_show_both_layers(run):
    weft, recording = run("pgas/coarrays.f90", 3, 10, compiler="caf.openmpi", env=MPI_ENV)
    archive = Archive(weft, recording)
    assert traffic(archive) == reported_traffic(recording) and traffic(archive, inner=True)
    assert sorted((each.rank, each.remote) for each in archive.of("RmaSync")
                  if word(each.sync_type) == "NOTIFY_OUT") == [(0, 1), (1, 2), (2, 0)]
    assert [each.rank for each in archive.of("RmaTryLock")] == [1]
    assert not archive.left_out("ACCESSES") and not archive.left_out("UNPLACED")
