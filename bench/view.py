"""The benchmarks of `weft view`: a page's size, and how fast Chromium opens and pans it."""

import contextlib
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from browser import Browser, find_chromium
from measure import Bench, Failed, Missing, Row
from ring import write_ring
from tracing import TRACE_ALL

EVENTS = 100_000_000
RANKS = 1000
# Presses a key at every frame, and gives the milliseconds from each frame to the next.
PAN = """(async () => {
    const frame = () => new Promise(requestAnimationFrame).then(() => performance.now());
    const times = [];
    for (let i = 0, last = await frame(); i < 60; i++) {
        dispatchEvent(new KeyboardEvent('keydown', {key: i % 12 < 6 ? 'd' : 'a'}));
        times.push(-last + (last = await frame()));
    }
    return times;
})()"""


@contextlib.contextmanager
def browsing(bench: Bench) -> Iterator[Browser]:
    chromium = find_chromium()
    if not chromium:
        raise Missing("chromium is not installed")
    with contextlib.closing(Browser(chromium, bench.folder / "chromium")) as browser:
        yield browser
        if browser.problems:
            raise Failed(browser.problems[0])


def open_s(browser: Browser, page: Path) -> float:
    """Until the timeline is drawn and has its statistics."""
    browser.open(f"{page.as_uri()}#timeline")
    return float(browser.evaluate("performance.now()")) / 1e3


def measure_page(browser: Browser, page: Path, what: str, mode: str) -> Iterator[Row]:
    yield Row(f"open the timeline, {what}", [open_s(browser, page) for _ in range(3)], 2, " s")
    browser.click("button", mode)
    frames: list[float] = []
    for _ in range(3):
        browser.press("w", "w")
        frames += browser.evaluate(PAN)
    beside = f"the slowest frame took {max(frames):.0f} ms"
    yield Row(f"pan, {what}", [1e3 / median(frames)], 30, " fps", beside, at_least=True)


def detail_s(bench: Bench, browser: Browser) -> list[float]:
    """From a jump to a millisecond of the run until its every call is drawn."""
    command = [str(bench.weft_binary), "view", "-q", "--serve", str(bench.recording)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            browser.open(f"{server.stdout.readline().strip()}#timeline")
            times = []
            for begin_s in (0.2, 0.4, 0.6, 0.8, 1.0):
                start_s = time.perf_counter()
                browser.evaluate(f"location.hash = 'timeline?view={begin_s},{begin_s + 1e-3}'")
                browser.settle()
                times.append(time.perf_counter() - start_s)
        finally:
            server.terminate()
    if sum("/scene/" in request for request in browser.requests) < len(times):
        raise Failed("the page did not ask for detail")
    return times


def view(bench: Bench) -> Iterator[Row]:
    page = bench.folder / "page.html"
    with browsing(bench) as browser:
        bench.weft([bench.compile("tree", "-pthread"), EVENTS // 2], *TRACE_ALL)
        if bench.report()["run"]["events"] < EVENTS:
            raise Failed("Weft did not record every call")
        usage = bench.run([bench.weft_binary, "view", bench.recording, "-o", page])
        beside = f"written in {usage.wall_s:.1f} s"
        yield Row("page of 100 million events", [page.stat().st_size / 1e6], 20, " MB", beside)
        yield from measure_page(browser, page, "100M events", "Calls")
        yield Row("detail from --serve, 100M events", detail_s(bench, browser), 2, " s")

        trace = bench.folder / "ring.prv"
        write_ring(trace, RANKS, steps=100, slow=RANKS // 2)
        bench.run([bench.weft_binary, "view", trace, "-o", page])
        yield from measure_page(browser, page, "1,000 ranks", "Fit all")


BENCHMARKS = {"view": view}
