"""Reads a Perfetto trace by the rules of its trace processor.

Making a Trace fails the test on a field that is not in SCHEMA, text that is not UTF-8, a name or a
track that is used before its definition, and slices that do not nest.
"""

import collections
import dataclasses
import struct

TEXT, REAL, FIXED = "text", "real", "fixed"
ENTRY = {1: "iid", 2: ("text", TEXT)}
SCHEMA = {
    6: ("clocks", {1: ("clock", {1: "id", 2: "time"})}),
    8: "time", 10: "sequence", 13: "flags",
    11: ("event", {
        3: "category", 9: "type", 10: "name", 11: "track", 30: "value", 34: "source",
        44: ("value", REAL), 47: ("flow_out", FIXED), 48: ("flow_in", FIXED), 56: "stack",
        4: ("annotation", {1: "name", 2: "flag", 3: "number", 17: "string"})}),
    12: ("interned", {
        1: ("category", ENTRY), 2: ("name", ENTRY), 3: ("annotation", ENTRY),
        4: ("source", {1: "iid", 2: ("file", TEXT), 3: ("function", TEXT), 4: "line"}),
        5: ("function", ENTRY), 6: ("frame", {1: "iid", 2: "function"}),
        7: ("stack", {1: "iid", 2: "frame"}), 29: ("string", ENTRY)}),
    60: ("track", {
        1: "uuid", 2: ("name", TEXT), 5: "parent", 8: ("counter", {3: "unit"}),
        11: "child_order", 12: "rank", 15: "merging", 19: "process_order", 20: "thread_order",
        3: ("process", {1: "pid", 2: ("command", TEXT), 6: ("name", TEXT), 8: ("label", TEXT)}),
        4: ("thread", {1: "pid", 2: "tid", 5: ("name", TEXT)})}),
}
BEGIN, END, INSTANT, COUNTER = range(1, 5)
MAX_DEPTH = 512


def varint(data, at):
    value = shift = 0
    while data[at] & 0x80:
        value, shift, at = value | (data[at] & 0x7f) << shift, shift + 7, at + 1
    return value | data[at] << shift, at + 1


def decode(data, schema):
    """{field: its last value}, and under "all" each field's values"""
    at, found = 0, collections.defaultdict(list)
    while at < len(data):
        tag, at = varint(data, at)
        field = schema[tag >> 3]
        name, kind = (field, None) if isinstance(field, str) else field
        assert tag & 7 == (0 if kind is None else 1 if kind in (REAL, FIXED) else 2)
        if kind in (REAL, FIXED):
            (value,), at = struct.unpack_from("<d" if kind == REAL else "<Q", data, at), at + 8
        else:
            value, at = varint(data, at)
        if tag & 7 == 2:
            content, at = data[at:at + value], at + value
            assert len(content) == value
            value = content.decode() if kind == TEXT else decode(content, kind)
        found[name].append(value)
    return {**{name: values[-1] for name, values in found.items()}, "all": found}


@dataclasses.dataclass
class Slice:
    name: str
    track: str  # with the names of those above it, as in "rank 0 app/thread 1"
    begin: int
    end: int
    path: list
    args: dict
    category: str
    source: dict
    stack: list


class Trace:
    def __init__(self, weft, recording, *options):
        self.path = weft.folder / f"{recording.path.name}{''.join(options)}.pftrace"
        result = weft("export", recording.path, "--to", "perfetto", "-o", self.path, *options)
        assert result.status == 0, result.stderr
        self.remarks = result.stderr
        self.tracks, self.slices, self.instants, self.arrows = {}, [], [], []
        self.counters = collections.defaultdict(list)  # by track: the values
        self._interned, self._flows = {}, {}
        packets = decode(self.path.read_bytes(), {1: ("packet", SCHEMA)})["all"]["packet"]
        assert packets[0]["flags"] == 1 and {packet["sequence"] for packet in packets} == {1}
        events = [event for packet in packets for event in self._take(packet)]
        stacks = collections.defaultdict(list)
        for event, found in sorted(events, key=lambda pair: pair[1].begin):
            self._play(event, found, stacks[event["track"]])
        assert not any(stacks.values())

    def _take(self, packet):
        for kind, (entry,) in packet.get("interned", {"all": {}})["all"].items():
            assert self._interned.setdefault((kind, entry["iid"]), entry) is entry
        if "track" in packet:
            self._define(packet["track"])
        if "event" in packet:
            event = packet["event"]
            assert ("counter" in self.tracks[event["track"]]) == (event["type"] == COUNTER)
            assert "name" not in event or packet["flags"] == 2
            yield event, self._describe(event, packet["time"])

    def _define(self, track):
        assert self.tracks.setdefault(track["uuid"], track) is track
        above = self.tracks[track["parent"]] if "parent" in track else None
        if "thread" in track:
            (above,) = [each for each in self.tracks.values()
                        if each.get("process", {}).get("pid") == track["thread"]["pid"]]
            tids = [each["thread"]["tid"] for each in self.tracks.values() if "thread" in each]
            assert len(set(tids)) == len(tids)
        name = (track.get("thread") or track.get("process") or track).get("name")
        track["title"] = f"{above['title']}/{name}" if above else name

    def _text(self, kind, iid):
        return iid and self._interned[kind, iid]["text"]

    def _describe(self, event, time):
        args = {self._text("annotation", each["name"]):
                self._text("string", each.get("string")) or each.get("number", each.get("flag"))
                for each in event["all"]["annotation"]}
        frames = self._interned["stack", event["stack"]]["all"]["frame"] if "stack" in event else []
        stack = [self._text("function", self._interned["frame", iid]["function"]) for iid in frames]
        source = self._interned["source", event["source"]] if "source" in event else None
        return Slice(self._text("name", event.get("name")), self.tracks[event["track"]]["title"],
                     time, time, [], args, self._text("category", event.get("category")), source,
                     stack)

    def _play(self, event, found, stack):
        if event["type"] == COUNTER:
            self.counters[found.track].append(event["value"])
        elif event["type"] == END:
            stack.pop().end = found.begin
        else:
            assert len(stack) < MAX_DEPTH
            found.path = [outer.name for outer in stack]
            (self.instants if event["type"] == INSTANT else self.slices).append(found)
            if event["type"] == BEGIN:
                stack.append(found)
        if "flow_out" in event:
            assert self._flows.setdefault(event["flow_out"], found) is found
        if event.get("flow_in") in self._flows:
            self.arrows.append((self._flows.pop(event["flow_in"]), found))

    def named(self, prefix):
        return [each for each in self.slices + self.instants if each.name.startswith(prefix)]

    def seconds(self, prefix):
        return sum(each.end - each.begin for each in self.named(prefix)) / 1e9

    def values(self, name):
        """{the track above: the values} of the counters of this name"""
        return {track[:-len(name) - 1]: values for track, values in self.counters.items()
                if track.endswith(f"/{name}")}
