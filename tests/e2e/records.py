"""A recording's records of communication, one by one, through tests/tools/list_records.c."""

import collections
import json
import types

import pytest

from harness import execute

PEER_ALL, PEER_NONE = 2**32 - 1, 2**32 - 2


class Records:
    """records["SEND"] lists those records, each thread's in its own order."""

    def __init__(self, weft, recording):
        tool = weft.binary.parents[1] / "tests" / "list_records"
        if not tool.exists():
            pytest.skip(f"{tool} is not built")
        result = execute([tool, recording.path])
        assert result.status == 0, result.stderr
        self._by_kind = collections.defaultdict(list)
        for line in result.stdout.splitlines():
            record = types.SimpleNamespace(**json.loads(line))
            self._by_kind[record.record].append(record)
        late = {(r.rank, r.request): r.sequence for r in self["RECEIVE_NUMBER"]}
        for receive in self["RECEIVE"]:
            receive.sequence = receive.sequence or late.get((receive.rank, receive.request), 0)

    def __getitem__(self, kind):
        return self._by_kind[kind]

    def of_rank(self, kind, rank):
        return [record for record in self[kind] if record.rank == rank]

    def pairs(self):
        """Each SEND and RECEIVE that have one number. None may have it twice."""
        sends = [r for r in self["SEND"] if r.sequence]
        receives = [r for r in self["RECEIVE"] if r.sequence]
        sent = {(r.communicator, r.rank, r.peer, r.tag, r.sequence): r for r in sends}
        received = {(r.communicator, r.peer, r.rank, r.tag, r.sequence): r for r in receives}
        assert (len(sent), len(received)) == (len(sends), len(receives))
        return [(send, received[key]) for key, send in sent.items() if key in received]
