"""What the tests of ARMCI, Global Arrays and coarrays share."""

import collections

from harness import AMPLE, MPI_ENV, PROGRAMS, Weft, execute, require

OFF = ("--budget", "off")
# More calls than a thread may trace at once, so that under a budget some are only added up.
ROUNDS = {OFF: 200, AMPLE: 200_000}


def launch(ranks, *command):
    require("mpirun.openmpi")
    return ["mpirun.openmpi", "-n", ranks, *command]


def record(weft_binary, folders, command, budget):
    """Runs the command alone and under Weft, to the same result."""
    weft = Weft(weft_binary, folders.mktemp("pgas"))
    recording = weft.run_unharmed(command, *budget, env=MPI_ENV)
    assert recording.result.status == 0, recording.result.stderr
    assert "could not be hooked" not in recording.notes
    return recording


def line_of(source, text):
    lines = (PROGRAMS / source).read_text().splitlines()
    [number] = [number for number, line in enumerate(lines, 1) if line.endswith(text)]
    return number


def rma(recording):
    """{(model, op, origin, target): (count, bytes)}"""
    return {(row["model"], row["op"], row["origin"], row["target"]): (row["count"], row["bytes"])
            for row in recording.report["rma"]}


def windows(recording, model):
    return [row for row in recording.report["windows"] if row["model"] == model]


def accesses(window):
    """{(op, origin, target): (count, bytes, low, high)}"""
    return {(row["op"], row["origin"], row["target"]):
            (row["count"], row["bytes"], row["low"], row["high"])
            for row in window.get("accesses", [])}


def to_next(ranks, step=1, **by_op):
    return {(op, rank, (rank + step) % ranks): figures
            for op, figures in by_op.items() for rank in range(ranks)}


def matrix_of(model, tables):
    """What rma() gives for windows with these accesses."""
    sums = collections.defaultdict(lambda: (0, 0))
    for table in tables:
        for key, (count, size, *_) in table.items():
            sums[model, *key] = (sums[model, *key][0] + count, sums[model, *key][1] + size)
    return dict(sums)


def collectives(recording, model):
    """{(operation, members): (calls, bytes sent, bytes received)}"""
    members = {row["id"]: row["members"] for row in recording.report["communicators"]}
    return {(row["operation"], members[row["communicator"]]):
            (row["calls"], row["sent_bytes"], row["received_bytes"])
            for row in recording.report["collectives"] if row["model"] == model}


def sites(recording, name):
    """{(file's name, line): calls}"""
    return {(row.get("file", "").rpartition("/")[2], row.get("line")): row["calls"]
            for row in recording.report["call_sites"] if row["name"] == name}


def own_functions(recording):
    start_up = {"_init", "_fini", "frame_dummy", "register_tm_clones", "deregister_tm_clones",
                "__do_global_dtors_aux"}
    return {row["name"] for row in recording.functions if row["model"] == "program"} - start_up


def otf2_events(weft, recording):
    """{region: its own records' lines}, as OTF2's reader prints them."""
    require("otf2-print")
    folder = weft.new_path()
    result = weft("export", recording.path, "--to", "otf2", "-o", folder)
    assert result.status == 0, result.stderr
    printed = execute(["otf2-print", folder / "traces.otf2"])
    assert printed.status == 0, printed.stderr
    stacks, found = collections.defaultdict(list), collections.defaultdict(list)
    for line in printed.stdout.splitlines():
        kind, location, *_ = *line.split(), "", ""
        if kind == "ENTER":
            stacks[location].append(line.split('"')[1])
        elif kind == "LEAVE":
            stacks[location].pop()
        elif stacks[location]:
            found[stacks[location][-1]].append(line)
    return found


def count_events(lines, kind, *words):
    return sum(line.split()[0] == kind and all(word in line for word in words) for line in lines)
