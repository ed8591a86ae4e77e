"""Threads, exceptions, extension modules and a child process."""

import concurrent.futures
import decimal
import json
import subprocess
import zlib


def work(seed):
    try:
        return zlib.crc32(json.dumps([str(1 / decimal.Decimal(seed % 7))] * 50).encode())
    except ZeroDivisionError:
        return 0


with concurrent.futures.ThreadPoolExecutor(3) as pool:
    print("done", sum(pool.map(work, range(300))), subprocess.check_output(["echo", "child"]))
