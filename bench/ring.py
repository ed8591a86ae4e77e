"""Writes the Paraver trace of a made-up job of any size, whose every time is known.

In each step a rank computes, sends to the next rank, receives from the one before, and joins a
reduction. One rank computes for longer, so the others wait for it.
"""

from pathlib import Path

STEP_NS = 10_000_000
WORK_NS, SLOW_WORK_NS = 4_000_000, 9_000_000
CALL_NS = 100_000
MESSAGE_BYTES = 4000
FUNCTION, POINT_TO_POINT, COLLECTIVE = 60000019, 50000001, 50000002
LABELS = f"""EVENT_TYPE
0 {FUNCTION} User function
VALUES
1 relax
2 refine

EVENT_TYPE
9 {POINT_TO_POINT} MPI Point-to-point
VALUES
1 MPI_Send
2 MPI_Recv

EVENT_TYPE
9 {COLLECTIVE} MPI Collective Comm
VALUES
10 MPI_Allreduce
"""


def write_ring(path: Path, ranks: int, steps: int, slow: int) -> None:
    """`path` ends in .prv. Rank `slow` calls refine, and the others relax."""

    def who(rank: int) -> str:
        return f"0:1:{rank % ranks + 1}:1"

    def work_ns(rank: int) -> int:
        return SLOW_WORK_NS if rank % ranks == slow else WORK_NS

    lines: list[tuple[int, str]] = []
    for rank in range(ranks):
        for begin in range(0, steps * STEP_NS, STEP_NS):
            send = begin + work_ns(rank)
            received = begin + max(work_ns(rank), work_ns(rank - 1)) + 2 * CALL_NS
            delivered = begin + max(work_ns(rank), work_ns(rank + 1)) + 2 * CALL_NS
            for start, end, state, kind, value in (
                (begin, send, 1, FUNCTION, "2" if rank == slow else "1"),
                (send, send + CALL_NS, 4, POINT_TO_POINT, "1"),
                (send + CALL_NS, received, 3, POINT_TO_POINT, "2"),
                (received, begin + STEP_NS, 13, COLLECTIVE, "10:50100004:1"),
            ):
                lines.append((start, f"1:{who(rank)}:{start}:{end}:{state}"))
                lines.append((start, f"2:{who(rank)}:{start}:{kind}:{value}"))
                lines.append((end, f"2:{who(rank)}:{end}:{kind}:0"))
            receipt = f"{who(rank + 1)}:{begin + work_ns(rank + 1) + CALL_NS}:{delivered}"
            dispatch = f"{who(rank)}:{send}:{send + CALL_NS}"
            lines.append((send, f"3:{dispatch}:{receipt}:{MESSAGE_BYTES}:0"))

    tasks = ",".join(["1:1"] * ranks)
    head = [
        f"#Paraver (01/01/2000 at 00:00):{steps * STEP_NS}_ns:1({ranks}):1:{ranks}({tasks}),1",
        f"c:1:1:{ranks}:" + ":".join(str(rank + 1) for rank in range(ranks)),
    ]
    lines.sort(key=lambda line: line[0])
    path.write_text("\n".join([*head, *(text for _, text in lines), ""]))
    path.with_suffix(".pcf").write_text(LABELS)
