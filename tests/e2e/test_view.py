"""weft view without a browser: its files, its options and its server."""

import http.client
import re
import signal
import socket
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from harness import TRACE_ALL, but_for_rounding
from pages import head_of, head_of_packet, serving, view
from ring import write_ring


@pytest.fixture(scope="module")
def ring(tmp_path_factory):
    path = tmp_path_factory.mktemp("ring") / "ring.prv"
    write_ring(path, ranks=8, steps=20, slow=5)
    return path


def test_the_page_is_named_after_the_newest_recording_and_has_its_report(weft, build):
    recording = weft.run([build("view/stretches.c"), 100], *TRACE_ALL)
    page = weft.folder / f"{recording.path.name}.html"
    for _ in range(2):  # its own page may be replaced
        result = weft("view")
        assert (result.status, result.stdout) == (0, "") and page.name in result.stderr
    assert sorted(weft.folder.iterdir()) == [recording.path, page]
    report = head_of(page.read_text())["report"]
    for table in ("functions", "call_paths", "thread_time"):
        assert report[table] == but_for_rounding(recording.report[table])


def test_another_file_is_replaced_only_on_request(weft, ring):
    mine = weft.folder / "mine.html"
    mine.write_text("<p>mine</p>")
    result = weft("view", ring, "-o", mine)
    assert result.status == 2 and "--overwrite" in result.stderr
    assert mine.read_text() == "<p>mine</p>"
    assert weft("view", ring, "-o", mine, "--overwrite").status == 0
    assert len(head_of(mine.read_text())["tracks"]) == 8


@pytest.mark.parametrize("options, cause", [
    (["--serve", "-o", "page.html"], "one of --serve and --output"),
    (["--port", "8000"], "needs --serve"),
    (["--serve", "--port", "65536"], "not a port"),
    (["--detail", "1K"], "between 16K and 256M"),
    (["-o", "absent/page.html"], "absent"),
    (["--rank", "99"], "99"),
])
def test_bad_usage_names_its_cause_and_leaves_nothing(weft, ring, options, cause):
    result = weft("view", ring, *options)
    assert result.status == 2 and cause in result.stderr
    assert not list(weft.folder.iterdir())


def test_a_selection_cuts_tracks_time_and_arrows(weft, ring):
    part = ("--rank", "2-4", "--from", "50ms", "--to", "0.1s")
    head = head_of(view(weft, ring, *part, "--no-diagnosis").read_text())
    assert [track["rank"] for track in head["tracks"]] == [2, 3, 4]
    assert (head["scene"]["begin"], head["scene"]["end"]) == (50_000_000, 100_000_000)
    assert head["scene"]["arrows"]["seen"] == 2 * 5


def test_the_detail_bounds_the_size(weft, build):
    recording = weft.run([build("view/stretches.c"), 200_000], *TRACE_ALL)
    small, large = (view(weft, recording.path, "--detail", size) for size in ("16K", "12M"))
    assert [head_of(page.read_text())["scene"]["whole"] for page in (small, large)] == [False, True]
    data = re.search(r'id="data"[^>]*>([^<]*)<', small.read_text())[1]
    assert len(data) * 3 / 4 < 16384 + 4000  # and the tables


def ask(address, path, method="GET", **headers):
    connection = http.client.HTTPConnection(urlsplit(address).netloc, timeout=60)
    connection.request(method, path, headers=headers)
    with connection.getresponse() as response:
        return response.status, response.read()


def test_the_server_gives_only_the_recording_and_only_for_its_token(weft, ring):
    (weft.folder / "private.txt").write_text("private")
    with serving(weft, ring) as (job, address), serving(weft, ring) as (_, another):
        port, root = urlsplit(address).port, urlsplit(address).path
        assert re.fullmatch(r"/[0-9a-f]{32}/", root)
        rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
        listening = [row[1] for row in rows if row[3] == "0A" and row[1].endswith(f":{port:04X}")]
        assert listening == [f"0100007F:{port:04X}"]

        # Clients that say nothing hold nobody up.
        idle = [socket.create_connection(("127.0.0.1", port)) for _ in range(70)]
        status, page = ask(address, root)
        assert status == 200 and head_of(page.decode())["served"]
        for connection in idle:
            connection.close()
        status, body = ask(address, root + "scene/10000000-20000000/1-2,7-4000000000")
        assert status == 200
        assert [lane["track"] for lane in head_of_packet(body)["scene"]["lanes"]] == [2, 3, 8]

        for path in ("/", "/private.txt", urlsplit(another).path, root[:-2] + "/"):
            assert ask(address, path)[0] == 403
        for path in ("private.txt", "../private.txt", "%2e%2e/", "scene/999999999-9999999999/0-0"):
            assert ask(address, root + path)[0] == 404
        assert ask(address, root, Host="rebound.example")[0] == 403
        assert ask(address, root, "DELETE")[0] == 405

        taken = weft("view", ring, "--serve", "--port", port)
        assert taken.status == 2 and "Address already in use" in taken.stderr
        job.process.send_signal(signal.SIGTERM)
        assert job.wait().status == 128 + signal.SIGTERM
    assert [path.name for path in weft.folder.iterdir()] == ["private.txt"]
