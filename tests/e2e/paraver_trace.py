"""Reads a Paraver trace without Weft's code, and checks what Paraver asks of one."""

import collections
import gzip
import re

RUNNING = 1
HEADER = re.compile(r"#Paraver \(\d\d/\d\d/\d{4} at \d\d:\d\d\):(\d+)_ns:\d+\(([\d,]+)\):(\d+)"
                    r"((?::\d+\([\d:,]+\))+),(\d+)")

State = collections.namedtuple("State", "row begin end state")
Event = collections.namedtuple("Event", "row time type value")
Message = collections.namedtuple("Message", "sender began sent receiver asked received size tag")


class Trace:
    """A row is (application, task, thread), each from 1. Times are nanoseconds."""

    def __init__(self, path):
        self.path = path
        self.states, self.events, self.messages, self.communicators = [], [], [], []
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as lines:
            end, _, applications, tasks, communicators = HEADER.fullmatch(next(lines)[:-1]).groups()
            self.end = int(end)
            self.rows = [(application, task, thread)
                         for application, each in enumerate(re.findall(r"\((.*?)\)", tasks), 1)
                         for task, count in enumerate(re.findall(r"(\d+):", each), 1)
                         for thread in range(1, int(count) + 1)]
            self._times = [self._take(*line.split(":")) for line in lines]
        assert self.rows[-1][0] == int(applications)
        assert len(self.communicators) == int(communicators)

    def _take(self, kind, *words):
        fields = list(map(int, words))
        if kind == "c":
            assert fields[2] == len(fields[3:])
            self.communicators.append(fields[3:])
            return 0
        row, time = tuple(fields[1:4]), fields[4]
        if kind == "1":
            self.states.append(State(row, *fields[4:]))
        elif kind == "2":
            self.events += [Event(row, time, *pair)
                            for pair in zip(fields[5::2], fields[6::2], strict=True)]
        else:
            assert kind == "3"
            self.messages.append(Message(row, *fields[4:6], tuple(fields[7:10]), *fields[10:]))
        return time

    def seconds(self, state):
        """{row: its time in that state}"""
        total = collections.Counter()
        for each in self.states:
            if each.state == state:
                total[each.row] += (each.end - each.begin) / 1e9
        return total


class Export(Trace):
    """What `weft export --to paraver` wrote, with its labels."""

    def __init__(self, weft, recording, *options):
        stem = weft.new_path()
        result = weft("export", recording.path, "--to", "paraver", "-o", stem, *options)
        assert result.status == 0, result.stderr
        super().__init__(stem.with_suffix(".prv"))
        self.remarks = result.stderr
        self.read_back = weft.open(self.path)
        self._read_labels(stem.with_suffix(".pcf").read_text())
        self.names = {}
        for section in stem.with_suffix(".row").read_text().split("\n\n"):
            heading, *names = section.strip("\n").split("\n")
            level, size = re.fullmatch(r"LEVEL (\w+) SIZE (\d+)", heading).groups()
            assert len(names) == int(size)
            self.names[level] = names
        self._check()

    def _read_labels(self, text):
        self.types, self.labels = {}, {}
        for block in text.split("\n\n"):
            head, _, values = block.strip("\n").partition("\nVALUES\n")
            if head.startswith("EVENT_TYPE"):
                for number, label in re.findall(r"^\d+ (\d+) (.*)", head, re.M):
                    assert int(number) not in self.types
                    self.types[int(number)] = label
                    pairs = (line.split(" ", 1) for line in values.split("\n") if line)
                    self.labels[int(number)] = {int(value): name for value, name in pairs}

    def _check(self):
        assert self._times == sorted(self._times) and self._times[-1] <= self.end
        assert len(self.names["THREAD"]) == len(self.rows)
        reached = dict.fromkeys(self.rows, 0)
        for state in self.states:
            assert reached[state.row] == state.begin < state.end
            reached[state.row] = state.end
        assert set(reached.values()) == {self.end}
        for event in self.events:
            labels = self.labels[event.type]
            assert event.row in reached and (not labels or event.value in labels), event
        for message in self.messages:
            assert message.began <= message.sent and message.asked <= message.received <= self.end

    def values(self, type_, row=None):
        return [each.value for each in self.events
                if each.type == type_ and row in (None, each.row)]

    def entered(self, *types):
        """How often each label of these types opens. As many close."""
        opened = [self.labels[each][value] for each in types
                  for value in self.values(each) if value]
        assert 2 * len(opened) == sum(len(self.values(each)) for each in types)
        return collections.Counter(opened)
