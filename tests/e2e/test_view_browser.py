"""The page of weft view in headless Chromium: real clicks and keys, against known times."""

import contextlib
import os
import re
import shutil
import time
from pathlib import Path
from urllib.parse import parse_qs

import pytest
from browser import CONTROL, SHIFT, Browser, find_chromium
from harness import PROGRAMS, TRACE_ALL, Weft, by_chance
from pages import head_of, serving, view
from ring import write_ring

GUTTER, MARGIN = 200, 12  # beside the timeline's plot
FIRST_BAR, GAUGE = 16, 36  # below its top; and that of Weft's cost, which comes first
PITCH, MIDDLE = 40, 24  # of up to 15 bars; and the middle of the first
PATH = [0x1B, 0x23, 0x30, 255]
RUNNING, WAITING = [0x00, 0x72, 0xB2, 255], [0xE6, 0x9F, 0x00, 255]


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    path = find_chromium() or pytest.skip("chromium is not installed")
    with contextlib.closing(Browser(path, tmp_path_factory.mktemp("chromium"))) as opened:
        yield opened


@pytest.fixture
def browser(chromium):
    chromium.problems.clear()
    yield chromium
    assert not chromium.problems


@pytest.fixture(scope="module")
def tool(weft_binary, tmp_path_factory):
    return Weft(weft_binary, tmp_path_factory.mktemp("pages"))


def ring_page(tool, *sizes):
    path = tool.new_path().with_suffix(".prv")
    write_ring(path, *sizes)
    return view(tool, path).as_uri()


@pytest.fixture(scope="module")
def ring(tool):
    """200 ms. In each 10 ms rank 5 works for 9 ms, and the other eleven for 4 ms."""
    return ring_page(tool, 12, 20, 5)


def interval(browser, name="view"):
    query = parse_qs(browser.evaluate("location.hash").partition("?")[2])
    return pytest.approx([float(end) for end in query[name][0].split(",")], abs=3e-4)


def point(browser, share, y=FIRST_BAR):
    box = browser.box(".rows")
    return box["x"] + GUTTER + share * (box["width"] - GUTTER - MARGIN), box["y"] + y


def hover(browser, at):
    browser.mouse("Moved", at)
    return " ".join(" ".join(browser.texts("#tooltip")).split())


def pixels(browser, at, width=1):
    box = browser.box(".rows")
    place = f"{at[0] - box['x']}, {at[1] - box['y']}, {width}, 1"
    return browser.evaluate(
        f"[...document.querySelector('.rows').getContext('2d').getImageData({place}).data]"
    )


def lines(browser, selector):
    return [" ".join(text.split()) for text in browser.texts(selector)]


def test_the_timeline_zooms_pans_and_adds_up(browser, ring):
    browser.open(ring)
    browser.click("nav a", "Timeline")
    assert browser.requests == [ring]
    assert "running 1.06 s 44.2%" in lines(browser, "aside li")
    assert "240 messages, 960 kB" in lines(browser, "aside p")
    assert pixels(browser, point(browser, 0.01)) == RUNNING
    assert pixels(browser, point(browser, 0.035)) == WAITING
    assert hover(browser, point(browser, 0.01)).startswith("Running rank 0 lasted 4.00 ms")

    browser.mouse("Wheel", point(browser, 0.25), deltaX=0, deltaY=-400, modifiers=CONTROL)
    browser.wait_for("!location.hash.includes('view=0%2C')")
    assert interval(browser) == [0.0375, 0.0875]
    browser.drag(point(browser, 0.75), point(browser, 0.5))
    assert interval(browser) == [0.05, 0.1]
    browser.drag(point(browser, 0.3), point(browser, 0.5), SHIFT)
    assert interval(browser, "select") == [0.065, 0.075]
    assert any(line.startswith("refine 9.0") for line in lines(browser, "aside li"))
    browser.click("button", "Whole run")
    assert interval(browser) == [0, 0.2]


def test_the_keyboard_alone_finds_a_call_and_changes_the_theme(browser, ring):
    browser.open(ring)
    browser.press("2")
    browser.press("/", *"REFI", "Enter", "Enter", "Escape")
    assert interval(browser, "select") == [0.01, 0.019]
    assert lines(browser, "aside h3")[0] == "rank 5"
    browser.press("]")
    assert lines(browser, "#tooltip")[0].startswith("MPI_Send rank 5 lasted 100 µs")
    browser.press("0", "w", "d")
    assert interval(browser) == [0.0625, 0.1625]

    colour = "getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0] / 255"
    assert browser.evaluate(colour) > 0.9
    browser.press("t", "?")
    assert browser.evaluate(colour) < 0.1 and "Zoom" in browser.texts("dialog")[0]


def test_each_view_has_the_known_figures(browser, ring):
    browser.open(f"{ring}#profile")
    assert lines(browser, "tbody tr")[1].startswith("relax 36.7% 880 ms 880 ms 220")
    browser.click("th button", "Name")
    assert lines(browser, "td.name") == ["MPI_Allreduce", "MPI_Recv", "MPI_Send", "refine", "relax"]

    browser.click("nav a", "Flame graph")
    whole = browser.box(".flame")["width"]
    assert browser.box(".flame button", "relax")["width"] == pytest.approx(whole * 88 / 240, abs=2)
    browser.click(".flame button", "relax")
    assert browser.texts(".flame button") == ["all threads", "relax"]

    browser.click("nav a", "Balance")
    assert lines(browser, ".tiles dd")[:2] == ["49.1% mean over most", "180 ms rank 5"]

    browser.click("nav a", "Traffic")
    assert lines(browser, ".tiles dd") == ["240", "960 kB", "4.00 kB"]
    browser.evaluate("document.querySelector('#traffic-view .heatmap').focus()")
    browser.press("ArrowRight", "ArrowRight")
    assert lines(browser, "#tooltip") == ["rank 0 → rank 1 count 20 bytes 80.0 kB"]

    browser.click("nav a", "Durations")
    browser.click(".list button", "MPI_Recv")
    figures = lines(browser, ".tiles dd")
    assert (figures[0], figures[-1]) == ("240", "5.10 ms rank 6")
    browser.click("a.action")
    assert lines(browser, "aside :is(h2, h3)")[:2] == ["Selection 5.10 ms", "rank 6"]


def test_a_finding_leads_to_its_wait_and_the_critical_path_is_the_slow_rank(browser, ring):
    browser.open(ring)
    assert lines(browser, ".finding h3")[0] == "Imbalance"
    assert "refine" in browser.texts(".finding p")[0]
    assert lines(browser, ".halves tbody tr")[0] == "refine 180 ms"
    browser.click("nav a", "Efficiency")
    assert lines(browser, ".factor h3")[:3] == [
        "Parallel efficiency 44.2%", "Load balance 49.1%", "Communication 90.0%",
    ]
    assert lines(browser, ".worst h3") == ["Load balance 49.1%"]

    browser.click("nav a", "Findings")
    browser.click(".finding a", "worst case")
    assert re.fullmatch(r"waiting [\d.]+ ms 100.0%", lines(browser, "aside li")[0])
    browser.press("Escape", "0")
    below = [pixels(browser, point(browser, 0.51, PITCH * (rank + 1) + 1)) for rank in range(12)]
    assert [rank for rank, pixel in enumerate(below) if pixel == PATH] == [5]
    browser.evaluate("location.hash = 'timeline?view=0,0.01'")
    browser.settle()
    tip = hover(browser, point(browser, 0.92, PITCH * 11 + MIDDLE))
    assert re.fullmatch(r"All to all rank [56] → rank 11 ended a wait of 5.00 ms", tip)
    tip = hover(browser, point(browser, 0.42, PITCH * 2 + MIDDLE))
    assert tip == "Message rank 1 → rank 2 size 4.00 kB from send to receipt 200 µs"


@by_chance
def test_a_finding_has_its_source_lines_unless_told(browser, tool, build):
    copy = Path(shutil.copy(PROGRAMS / "view/lopsided.c", tool.new_path().with_suffix(".c")))
    program = build(copy, "-fopenmp")
    recording = tool.run([program], *TRACE_ALL, env={"OMP_WAIT_POLICY": "passive"})
    browser.open(view(tool, recording.path).as_uri())
    finding = recording.report["findings"][0]
    source = Path(finding["file"]).read_text().splitlines()[finding["line"] - 1]
    assert "<b>" in source
    assert browser.texts(".source mark")[0] == f"{finding['line']}{source}"

    def source_in_page(*options):
        head = head_of(view(tool, recording.path, *options).read_text())
        return head["report"]["findings"][0].get("source")

    assert source_in_page("--no-source") is None
    os.utime(copy, (0, time.time() + 60))
    assert source_in_page()["changed"]
    copy.symlink_to(copy.rename(copy.with_suffix(".key")))
    assert source_in_page() is None


def test_one_slow_rank_shows_among_a_thousand(browser, tool):
    browser.open(ring_page(tool, 1000, 2, 637) + "#timeline")
    assert browser.evaluate("(({scrollHeight, clientHeight}) => scrollHeight - clientHeight)"
                            "(document.querySelector('.scroller'))") <= 1
    browser.evaluate("document.querySelector('select').focus()")
    browser.press("B")  # Busiest first
    browser.click("button", "States")
    assert hover(browser, point(browser, 0.4)).startswith("Running rank 637 lasted 9.00 ms")
    assert pixels(browser, point(browser, 0.4)) == RUNNING


@by_chance
def test_summaries_and_gaps_are_marked_and_the_server_has_each_call(browser, tool, build):
    recording = tool.run([build("view/stretches.c"), 100_000], *TRACE_ALL)
    off_s = recording.report["thread_time"]["off_s"]

    def steps_to(text):
        """A call that was interrupted, or a pause of Weft's, may come first."""
        browser.press("n", "f")
        return any(browser.press("]") or text in lines(browser, "#tooltip")[0] for _ in range(9))

    browser.open(view(tool, recording.path, "--detail", "16K").as_uri() + "#timeline?find=tick")
    gap = next(line for line in lines(browser, "aside li") if line.startswith("not measured"))
    assert float(re.search(r"([\d.]+%)", gap)[1][:-1]) / 100 == pytest.approx(
        off_s / (off_s + recording.report["thread_time"]["measured_s"]), abs=0.002
    )
    end_s = recording.report["threads"][0]["end_s"]
    assert steps_to("calls, summarised")
    assert "weft view --serve" in browser.texts(".remark")[0]

    browser.evaluate(f"location.hash = 'timeline?view={end_s - off_s},{end_s}'")
    browser.settle()

    at = point(browser, 0.1, FIRST_BAR + GAUGE)
    assert "Measuring was off" in hover(browser, at)
    assert len(set(pixels(browser, at, 12)[3::4])) == 2  # a pattern, not a plain colour

    with serving(tool, recording.path, "--detail", "16K") as (_, address):
        browser.open(f"{address}#timeline?find=tick")
        assert steps_to("tick thread 0") and browser.requests[1:]
        assert all(request.startswith(address) for request in browser.requests)


def test_tasks_have_tracks_and_wake_each_other(browser, tool, build):
    recording = tool.run([build("tasks/runtime.c", "-pthread"), 1], *TRACE_ALL)
    browser.open(view(tool, recording.path).as_uri() + "#timeline")
    assert "Tasks" in browser.texts("aside h3")
    assert {"ready", "blocked"} <= {line.split()[0] for line in lines(browser, "aside li")}
    browser.click("button", "States")
    # Arrows have no elements, so the pointer looks for one along the bars.
    found = browser.evaluate("""(([left, top], pitch) => {
        const rows = document.querySelector('.rows');
        for (let clientY = top; clientY < top + 7 * pitch; clientY += pitch)
            for (let clientX = left; clientX < rows.clientWidth; clientX += 8) {
                rows.dispatchEvent(new PointerEvent('pointermove', {clientX, clientY}));
                const text = document.querySelector('#tooltip')?.textContent;
                if (text?.startsWith('Wake-up')) return text;
            }
    })(%s, %d)""" % (list(point(browser, 0, GAUGE + PITCH + MIDDLE)), PITCH))
    assert re.match(r"Wake-upproducer #\d.* → consumer #\d", found)


def test_hostile_names_stay_text(browser, tool, build):
    names = {
        "</script><script>window.harmed = 1</script>": None,
        "<img src=x onerror='window.harmed = 1'>": None,
        "<!-- \"a\": ${b} & __proto__ #c?d=%zz": None,
        "__proto__": None,
        "two\nlines \udcff": "two\\x0alines \\xff",
    }
    recording = tool.run([build("view/stretches.c"), 1, *names], *TRACE_ALL)
    page = view(tool, recording.path)
    assert "harmed" not in page.read_text()
    browser.open(page.as_uri())
    shown = {escaped or name for name, escaped in names.items()}
    for tab in browser.texts("nav a"):
        browser.click("nav a", tab)
    browser.click("nav a", "Profile")
    assert shown <= set(browser.texts("td.name"))
    browser.click("td a", "%zz")
    assert browser.evaluate("document.querySelector('.plot input').value") in shown
    assert browser.evaluate("[window.harmed, document.images.length]") == [None, 0]


def test_a_profile_has_no_timeline(browser, tool, build):
    recording = tool.run([build("view/stretches.c"), 10], *TRACE_ALL, "--profile-only")
    browser.open(view(tool, recording.path).as_uri())
    tabs = browser.texts("nav a")
    assert "Timeline" not in tabs and {"Flame graph", "Profile"} <= set(tabs)
    for tab in tabs:
        browser.click("nav a", tab)
