"""Reads an export with other people's readers, and pairs its records as Vampir and Scalasca do.

Making an Archive fails the test unless otf2-print accepts it and every record has its partners.
"""

import collections
import dataclasses
import re
import types

import pytest
from harness import execute, require

otf2 = pytest.importorskip("otf2", reason="python3-otf2 is not installed")

ACCESSES = ("RmaPut", "RmaGet", "RmaAtomic")


def word(value):
    """`OTF2_COLLECTIVE_OP_BCAST` and the like, as `BCAST`."""
    return str(value).rpartition(".")[2]


def require_exporter(weft_binary):
    if "built without OTF2" in execute([weft_binary, "export", "--to", "otf2"]).stderr:
        pytest.skip("Weft was built without OTF2")


def export(weft, recording, *options, **job_options):
    """Returns the folder, and how `weft export` ended."""
    folder = recording.path.with_name(recording.path.name + "".join(options) + ".out")
    result = weft("export", recording.path, "--to", "otf2", "-o", folder, *options, **job_options)
    return folder, result


def validate(folder):
    """Returns the archive's properties."""
    require("otf2-print")
    anchor = folder / "traces.otf2"
    result = execute(["otf2-print", "--warnings-as-errors", "--silent", anchor])
    assert (result.status, result.stderr) == (0, ""), result.stderr
    result = execute(["otf2-print", "--warnings-as-errors", "-I", "-G", anchor])
    assert (result.status, result.stderr) == (0, "") and "INVALID" not in result.stdout
    return dict(re.findall(r"Property name +(\S+)\nProperty value +(.*)", result.stdout))


def printed_events(folder):
    """Each event as otf2-print has it: its fields, with `kind`, `rank`, `time` and `inside`.

    python3-otf2 3.0.2 cannot open an archive that has an inter-communicator.
    """
    stacks = collections.defaultdict(list)
    printed = execute(["otf2-print", "--warnings-as-errors", folder / "traces.otf2"])
    assert printed.status == 0 and "INVALID" not in printed.stdout
    for kind, location, time, rest in re.findall(r"(?m)^(\w+) +(\d+) +(\d+) *(.*)", printed.stdout):
        fields, stack = dict(re.findall(r"([A-Z]\w+): ([^,]*)", rest)), stacks[location]
        yield types.SimpleNamespace(kind=kind, rank=int(location) % 2**32, time=int(time),
                                    inside=stack[-1] if stack else None, **fields)
        if kind == "ENTER":
            stack.append(rest.split('"')[1])
        elif kind == "LEAVE":
            stack.pop()


@dataclasses.dataclass
class Call:
    region: object
    time: int


class Record:
    """An event's own fields, and where it stands."""

    def __init__(self, location, event, call):
        self.__dict__.update(vars(event))
        self.kind = type(event).__name__
        self.location = location
        self.rank = location.group._ref
        self.call = call
        self.extras = {key.name: value for key, value in (event.attributes or {}).items()
                       if not key.name.startswith("weft: ")}

    @property
    def inside(self):
        return self.call.region.name if self.call else None

    def __repr__(self):
        return f"<{self.kind} of rank {self.rank} at {self.time} in {self.inside}>"


def ranks(group):
    return [location.group._ref for location in group.members]


def grouped(records, key):
    groups = collections.defaultdict(list)
    for record in records:
        groups[key(record)].append(record)
    return groups


class Archive:
    def __init__(self, weft, recording, *options, truncated_tag=None):
        self._truncated_tag = truncated_tag
        self.folder, result = export(weft, recording, *options)
        assert result.status == 0, result.stderr
        self.remarks = result.stderr
        self.properties = validate(self.folder)
        with otf2.reader.open(str(self.folder / "traces.otf2"), batch_events=1000) as reader:
            self.definitions = reader.definitions
            self.records = list(self._read(reader))
        self._by_kind = grouped(self.records, lambda record: record.kind)
        self._check_locations()
        self._check_requests()
        self.messages = self._pair_messages()
        self.collectives = self._pair_collectives()
        self._check_accesses()
        self._check_threads()
        self._check_locks()
        self._check_tasks()
        self._check_transfers()

    def of(self, *kinds):
        """The records of these kinds, in order of time."""
        if len(kinds) == 1:
            return self._by_kind.get(kinds[0], [])
        return [record for record in self.records if record.kind in kinds]

    @property
    def calls(self):
        return collections.Counter(record.region.name for record in self.of("Enter")
                                   if "Resumed" not in record.extras)

    def region(self, name):
        (found,) = [region for region in self.definitions.regions if region.name == name]
        return found

    def values(self, name):
        """(record, value) for each value of one metric."""
        return [(record, value) for record in self.of("Metric")
                for member, value in zip(record.metric.members, record.values)
                if member.name == name]

    def total(self, name):
        """The last values of a running total, summed over the locations."""
        return sum({record.location: value for record, value in self.values(name)}.values())

    def left_out(self, what):
        count = int(self.properties.get(f"WEFT::LEFT_OUT_{what}", 0))
        assert not count or f"({count})" in self.remarks
        return count

    @staticmethod
    def _read(reader):
        stacks = collections.defaultdict(list)
        for location, event in reader.events:
            stack = stacks[location]
            record = Record(location, event, stack[-1] if stack else None)
            if record.kind == "Enter":
                stack.append(Call(record.region, record.time))
            elif record.kind == "Leave":
                assert stack.pop().region is record.region
            yield record
        assert not any(stacks.values())

    def _check_locations(self):
        clock = self.definitions.clock_properties
        assert clock.global_offset <= self.records[0].time
        assert self.records[-1].time <= clock.global_offset + clock.trace_length
        counts = collections.Counter(record.location for record in self.records)
        assert all(counts[each] == each.number_of_events for each in self.definitions.locations)
        for records in grouped(self.records, lambda record: record.rank).values():
            begin, end = [record for record in records if record.kind.startswith("Program")]
            assert (begin.kind, begin.time, end.time) == (
                "ProgramBegin", records[0].time, records[-1].time)

    def _check_requests(self):
        ends = {"MpiIsend": ("MpiIsendComplete", "MpiRequestCancelled"),
                "MpiIrecvRequest": ("MpiIrecv", "MpiRequestCancelled"),
                "NonBlockingCollectiveRequest": ("NonBlockingCollectiveComplete",)}
        started = {}
        for record in self.records:
            key = record.rank, getattr(record, "request_id", None)
            if record.kind in ends:
                assert key not in started and record.time == record.call.time
                started[key] = record
            elif record.kind == "MpiRequestTest":
                assert key in started
            elif key[1] is not None:
                record.start = started.pop(key)
                record.start.end = record
                assert record.kind in ends[record.start.kind]
        assert not started

    def _pair_messages(self):
        """(send, receive) for each message, paired by order alone."""
        sends = grouped(
            [send for send in self.of("MpiSend", "MpiIsend")
             if getattr(send, "end", send).kind != "MpiRequestCancelled"],
            lambda send: (send.communicator, send.msg_tag, send.rank,
                          ranks(send.communicator.group)[send.receiver]))
        receives = grouped(
            [getattr(post, "end", post) for post in self.of("MpiRecv", "MpiIrecvRequest")
             if getattr(post, "end", post).kind != "MpiRequestCancelled"],
            lambda got: (got.communicator, got.msg_tag,
                         ranks(got.communicator.group)[got.sender], got.rank))
        assert ({key: len(each) for key, each in sends.items()}
                == {key: len(each) for key, each in receives.items()})
        messages = [pair for key in sends for pair in zip(sends[key], receives[key])]
        for send, receive in messages:
            assert send.msg_length == receive.msg_length or send.msg_tag == self._truncated_tag
            assert send.call.time == send.time <= receive.time
        return messages

    def _pair_collectives(self):
        """The ends of each collective, by rank, paired by order alone."""
        for layer in "Mpi", "Rma":
            marks = self.of(f"{layer}CollectiveBegin", f"{layer}CollectiveEnd")
            for call in grouped(marks, lambda mark: id(mark.call)).values():
                assert call[0].time == call[0].call.time
                assert [mark.kind[-3:] for mark in call] == ["gin", "End"] * (len(call) // 2)
        ends = [getattr(record, "end", record) for record in
                self.of("MpiCollectiveEnd", "RmaCollectiveEnd", "NonBlockingCollectiveRequest")]
        found = []
        for scope, all_ends in grouped(ends, lambda end: getattr(end, "win", None)
                                       or end.communicator).items():
            by_rank = grouped(all_ends, lambda end: end.rank)
            members = sorted(ranks(getattr(scope, "comm", scope).group))
            assert sorted(by_rank) == members
            assert len({len(each) for each in by_rank.values()}) == 1
            for collective in zip(*(by_rank[rank] for rank in members)):
                assert len({word(end.collective_op) for end in collective}) == 1
                found.append(collective)
        return found

    def _check_accesses(self):
        issued = {}
        for record in self.records:
            if record.kind in ACCESSES:
                assert record.time == record.call.time
                assert (record.rank, record.matching_id) not in issued
                issued[record.rank, record.matching_id] = record
                record.target = ranks(record.win.comm.group)[record.remote]
                record.steps = []
            elif record.kind.startswith("RmaOp"):
                access = issued[record.rank, record.matching_id]
                assert access.win is record.win
                access.steps.append(record)
        for access in issued.values():
            steps = " ".join(step.kind.removeprefix("RmaOp") for step in access.steps)
            assert re.fullmatch(r"(Test )?Complete(Non)?Blocking( CompleteRemote)?", steps), access

    def _check_threads(self):
        def key(record):
            assert record.location in record.thread_contingent.group.members
            return record.thread_contingent, record.sequence_count

        for first, second in ("ThreadCreate", "ThreadBegin"), ("ThreadEnd", "ThreadWait"):
            earlier = {key(record) for record in self.of(first) if record.sequence_count < 1 << 63}
            assert earlier == {key(record) for record in self.of(second)}
        assert len(self.of("ThreadBegin")) == len(self.of("ThreadEnd"))

        begins = self.of("ThreadTeamBegin")
        for team, records in grouped(begins, lambda record: record.thread_team).items():
            counts = collections.Counter(record.location for record in records)
            assert set(counts) == set(team.group.members) and len(set(counts.values())) == 1
        letters = {"ThreadFork": "f", "ThreadTeamBegin": "b", "ThreadTeamEnd": "e",
                   "ThreadJoin": "j", "Enter": "(", "Leave": ")"}
        marks = [record for record in self.of(*letters)
                 if record.kind[0] == "T" or word(record.region.region_role) == "PARALLEL"]
        for records in grouped(marks, lambda record: record.location).values():
            story = "".join(letters[record.kind] for record in records)
            while (shorter := re.sub(r"fb\(\)ej|(?<!f)b\(\)e", "", story)) != story:
                story = shorter
            assert not story

    def _check_locks(self):
        for kind in "ThreadAcquireLock", "ThreadReleaseLock":
            for holds in grouped(self.of(kind), lambda hold: hold.lock_id).values():
                orders = [hold.acquisition_order for hold in holds]
                assert sorted(orders) == list(range(1, len(holds) + 1))
                if kind == "ThreadAcquireLock":
                    assert holds == sorted(holds, key=lambda h: (h.time, h.acquisition_order))
        assert len(self.of("ThreadAcquireLock")) == len(self.of("ThreadReleaseLock"))

    def _check_tasks(self):
        def tasks(kind):
            return sorted((record.thread_team._ref, record.creating_thread,
                           record.generation_number) for record in self.of(kind))

        created = tasks("ThreadTaskCreate")
        assert created == tasks("ThreadTaskComplete") and len(set(created)) == len(created)
        assert set(created) == {task for task in tasks("ThreadTaskSwitch") if task[2]}

    def _check_transfers(self):
        def operations(kind):
            return sorted((record.handle._ref, record.matching_id) for record in self.of(kind))

        assert operations("IoOperationBegin") == operations("IoOperationComplete")
        assert all(begin.time == begin.call.time for begin in self.of("IoOperationBegin"))
