"""Makes and serves the pages of `weft view`, and reads their data."""

import base64
import contextlib
import json
import re
import zlib

from harness import Job


def view(weft, source, *options):
    page = weft.new_path().with_suffix(".html")
    result = weft("view", source, "-o", page, *options)
    assert result.status == 0, result.stderr
    return page


def head_of_packet(compressed):
    packet = zlib.decompress(compressed)
    return json.loads(packet[4:4 + int.from_bytes(packet[:4], "little")])


def head_of(html):
    return head_of_packet(base64.b64decode(re.search(r'id="data"[^>]*>([^<]*)<', html)[1]))


@contextlib.contextmanager
def serving(weft, source, *options):
    """Gives the job, and the address that it printed."""
    with Job([weft.binary, "view", "--serve", source, *options], cwd=weft.folder) as job:
        job.wait_for_output("\n")
        yield job, job.stdout.strip()
