"""--counters, against planted page faults, context switches and CPU time."""

import csv
import io
import os
import resource
import shutil
import tempfile
from pathlib import Path

import pytest
from harness import NOBODY, Weft, by_chance, execute, require_library

EVENTS = ("--counters", "page-faults,context-switches,task-clock")
EVERY_CALL = ("--budget", "off", *EVENTS)
STRAY_FAULTS = 30  # of code and stack that a function is the first to touch

pytestmark = pytest.mark.usefixtures("perf_events")


@pytest.fixture
def planted(build):
    return build("counters/planted.c", "-pthread")


@pytest.fixture
def descriptors(build):
    return build("counters/descriptors.c", "-pthread")


def rows(report, kind, name=None):
    return [row for row in report["counts"]
            if row["kind"] == kind and name in (None, row.get("name"))]


def row(report, name, kind="function"):
    (found,) = rows(report, kind, name)
    return found


def metric(counts, name):
    (found,) = (each for each in counts["metrics"] if each["metric"].removesuffix(":u") == name)
    return found


def assert_faults(counts, part, expected, accuracy="exact", strays=STRAY_FAULTS):
    faults = metric(counts, "page-faults")
    assert expected <= faults[part] <= expected + strays, counts
    assert faults[f"{part}_accuracy"] == accuracy, counts


def check_planted(report):
    for name, own, total in [("inner", 900, 900), ("outer", 200, 800), ("annotated", 500, 800),
                             ("worker", 3000, 3000), ("in_child", 1000, 1000),
                             ("jumper", 150, 150), ("lander", 250, 400), ("straggler", 700, 700),
                             ("at_the_end", 120, 120)]:
        if name == "straggler" and report["counters"][1]["source"] == "getrusage":
            assert "total" not in metric(row(report, name), "page-faults")
            continue
        assert_faults(row(report, name), "self", own)
        assert_faults(row(report, name), "total", total)
    assert_faults(row(report, "fill", "annotation"), "self", 400)
    assert_faults(row(report, "fill", "annotation"), "total", 700)
    # Its events fill more than a thousand pages of the ring.
    assert_faults(row(report, "chatty"), "total", 0, strays=3)
    assert 38 <= metric(row(report, "sleeper"), "context-switches")["self"] <= 90
    assert metric(row(report, "sleeper"), "CPU-utilisation")["self"] < 0.5
    assert metric(row(report, "spinner"), "task-clock")["self"] >= 0.029
    threads = [each for each in rows(report, "thread") if each["number"] in (1, 2)]
    assert_faults(threads[0], "total", 1000)
    assert_faults(threads[1], "total", 2000)
    assert len({each["pid"] for each in rows(report, "thread")}) == 3
    assert metric(row(report, None, "run"), "page-faults")["total"] == sum(
        metric(each, "page-faults").get("total", 0) for each in rows(report, "thread"))


@pytest.mark.parametrize("options", [(), ("--profile-only",)], ids=["events", "profile-only"])
@by_chance
def test_planted_counts_are_found_where_they_were_planted(weft, planted, options):
    check_planted(weft.run_unharmed([planted], *EVERY_CALL, *options).report)


@pytest.fixture
def plain_user(weft, planted):
    """Weft and the program where a user without privileges can reach them, and how to be one."""
    if Path("/proc/sys/kernel/perf_event_paranoid").read_text().strip() != "2":
        pytest.skip("perf_event_paranoid is not 2")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for part in ("bin", "lib"):
            shutil.copytree(Path(weft.binary).parents[1] / part, folder / part)
        folder.chmod(0o777)
        options = {"env": {"HOME": folder, "XDG_CACHE_HOME": folder}}
        if not os.geteuid():
            options.update(user=NOBODY, group=NOBODY, extra_groups=[])
        yield Weft(folder / "bin" / "weft", folder), shutil.copy(planted, folder), options


@by_chance
def test_a_plain_user_counts_what_the_kernel_allows(plain_user):
    weft, program, options = plain_user
    report = weft.run([program], *EVERY_CALL, **options).report
    assert [(each["name"], each["source"]) for each in report["counters"]] == [
        ("page-faults:u", "perf"), ("context-switches", "getrusage"), ("task-clock", "perf")]
    check_planted(report)
    alone = weft.run([program], "--budget", "off", "--counters", "cs", **options).report
    assert metric(row(alone, "sleeper"), "context-switches")["self"] >= 38
    for event in ("migrations", "faults:k"):
        result = weft.run([program], "--counters", event, **options).result
        assert result.status == 2 and "perf_event_paranoid of 1 or less (it is 2)" in result.stderr


@pytest.mark.parametrize("runtime", ["libgomp.so.1", "libomp.so.5"])
@by_chance
def test_openmp_constructs(weft, build, runtime):
    env = {"LD_PRELOAD": require_library(runtime), "OMP_WAIT_POLICY": "passive"}
    report = weft.run([build("counters/teams.c", "-fopenmp")], *EVERY_CALL, env=env).report
    assert_faults(row(report, "before_barrier"), "total", 1800)
    assert_faults(row(report, "omp for dynamic", "loop"), "total", 1200)
    assert_faults(row(report, "omp barrier", "barrier"), "total", 0)
    faults = metric(row(report, "omp parallel", "parallel"), "page-faults")
    assert 3000 <= faults["total"] <= 3200 and faults["total_accuracy"] in ("exact", "estimate")
    # Each team's first two arrivals have to wait, here or at its end.
    assert sum(metric(each, "context-switches")["total"] for each in rows(report, "barrier")) >= 1
    assert all(each["coverage"] > 0.9 for each in rows(report, "thread"))


def test_selections(weft, planted):
    recording = weft.run([planted], *EVERY_CALL)
    inside = recording.json("--region", "fill")
    assert_faults(row(inside, "inner"), "total", 300)
    assert_faults(row(inside, None, "run"), "total", 700)
    assert_faults(row(recording.json("--thread", "2"), "worker"), "total", 2000)


def test_only_measured_time_is_counted(weft, planted):
    report = weft.run([planted, "exec"], *EVERY_CALL).report
    assert_faults(row(report, "inner"), "total", 600)
    assert not rows(report, "function", "outer")
    assert 900 <= metric(row(report, "main"), "page-faults")["self"] <= 900 + 2 * STRAY_FAULTS


def test_a_killed_program_leaves_lower_bounds(weft, planted):
    report = weft.run([planted, "killed"], *EVERY_CALL).report
    assert_faults(row(report, "inner"), "total", 300)
    assert_faults(row(report, "main"), "total", 300, "at_least")
    assert row(report, "main")["coverage"] < 1


def test_signal_handlers_keep_their_own_counts(weft, planted):
    recording = weft.run_unharmed([planted, "signals"], *EVERY_CALL)
    assert recording.calls("tiny") == 30000 and recording.calls("on_alarm") > 0
    assert_faults(row(recording.report, "on_alarm"), "self", recording.calls("on_alarm"))
    assert_faults(row(recording.report, "tiny"), "self", 0)


@by_chance
def test_a_hot_functions_counts_go_to_its_caller_and_say_so(weft, planted):
    recording = weft.run([planted, "hot"], *EVENTS)
    hot, caller = row(recording.report, "hot"), row(recording.report, "hot_caller")
    assert_faults(caller, "total", 1000)
    assert hot["lacks_calls"] and metric(hot, "page-faults")["total_accuracy"] == "at_least"
    assert caller["self_has_untraced"]
    assert metric(caller, "page-faults")["self_accuracy"] == "at_most"
    assert row(recording.report, "brief", "annotation")["lacks_calls"]
    (brief,) = recording.report["regions"]
    assert brief["calls"] == 300000 and brief["calls"] - brief["untraced_calls"] < 3000
    assert "nearest traced caller" in " ".join(recording.text("--show", "counters").split())


@by_chance
def test_the_readings_own_time_is_not_the_programs(weft, planted):
    report = weft.run([planted], *EVERY_CALL).report
    readings_s = 40000 * report["counters"][0]["reading_s"]
    assert metric(row(report, "chatty"), "task-clock")["total"] < readings_s / 2
    assert report["thread_time"]["tool_s"] > readings_s / 4


def test_a_row_with_no_ratios_is_left_out_of_their_table(weft, build):
    recording = weft.run([build("budget/tiers.c"), "p1", "c1"], "--counters",
                         "page-faults,task-clock,context-switches", "--budget", "off")
    lines = recording.text("--show", "counters", "--rows", "all").splitlines()
    names = [line.split() for line in lines if "crowd_" in line]
    assert len(names) >= 2 * 64 and all(len(words) > 1 for words in names)


def test_text_and_csv(weft, planted):
    recording = weft.run([planted], *EVERY_CALL)
    faults = metric(row(recording.report, "worker"), "page-faults")["self"]
    text = recording.text("--show", "counters")
    assert any(line.split()[0] == f"{faults:,.0f}" and line.endswith("worker")
               for line in text.splitlines() if line)
    assert all(word in text for word in ("by region", "by thread", "faults/s", "switches/s"))
    table = csv.DictReader(io.StringIO(recording.text("--csv", "count_metrics")))
    assert [float(each["self"]) for each in table
            if each["name"] == "worker" and each["metric"].startswith("page-faults")] == [faults]


def limits(soft, hard):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))}


@pytest.mark.parametrize("company", [[], ["with a thread"]], ids=["alone", "threaded"])
@pytest.mark.parametrize("action, soft", [
    ("closefrom", 1024), ("closefrom", 2048), ("close", 1024), ("dup2", 1024), ("fill", 1024),
    ("threads", 1024), ("threads", 2048)])
def test_descriptors_stay_out_of_the_way(weft, descriptors, action, soft, company):
    recording = weft.run_unharmed([descriptors, action, *company], *EVERY_CALL,
                                  **limits(soft, 2048))
    assert_faults(row(recording.report, "afterwards"), "total", 300 * (1 + len(company)))


@pytest.mark.parametrize("action", ["close", "dup2", "raw-dup2"])
def test_a_thread_that_is_robbed_alone_opens_its_counters_again(weft, descriptors, action):
    recording = weft.run_unharmed([descriptors, action], *EVERY_CALL, **limits(1024, 1024))
    if action == "close":
        assert_faults(row(recording.report, "afterwards"), "total", 300)
        assert row(recording.report, "main")["coverage"] < 1
    else:
        assert "for lack of descriptors" in recording.notes


@pytest.mark.parametrize("action", ["close", "dup2"])
def test_threads_that_are_robbed_go_on_without_counters(weft, descriptors, action):
    recording = weft.run_unharmed([descriptors, action, "with a thread"], *EVERY_CALL,
                                  **limits(1024, 1024))
    assert "lost their counters" in recording.notes
    assert "total" not in metric(row(recording.report, "afterwards"), "page-faults")


def test_with_no_room_above_the_limit_the_last_numbers_are_taken(weft, descriptors):
    recording = weft.run([descriptors, "fill"], "--counters", "faults,task-clock",
                         **limits(256, 256))
    assert recording.result.stdout == "full at 253\nnext is 3 of 256\n"
    assert "for lack of descriptors" in recording.notes


def test_descriptors_do_not_outlive_their_thread(weft, descriptors):
    command = [descriptors, "stages", "with a thread"]
    counting = weft.run(command, "--counters", "faults,task-clock").result.stdout
    assert counting.splitlines()[:4] == ["4 at first", "4 after a thread", "2 in a child",
                                         "0 after exec"]
    assert weft.run(command).result == execute(command)


def test_spellings(weft):
    recording = weft.run(["true"], "--launchers", "--counters", " Faults ,  TASK-CLOCK,",
                         "--counters=CS,perf::PERF_COUNT_SW_PAGE_FAULTS", "--counters",
                         "minor-faults:U")
    assert [each["name"].removesuffix(":u") for each in recording.report["counters"]] == [
        "page-faults", "task-clock", "context-switches", "minor-faults"]
    assert recording.report["counters"][3]["modes"] == "user"


@pytest.mark.parametrize("events, message", [
    ("page-fault", "no event is called 'page-fault'. Did you mean page-faults"),
    ("cylces", "Did you mean cycles"),
    ("switches", "Did you mean context-switches"),
    ("zzzzzz", "no event is called 'zzzzzz'. 'weft run --list-counters'"),
    (" , ", "name some events"),
    ("faults:zz", "'faults:zz' cannot be used"),
    ("cs:u", "only in the kernel"),
    ("x" * 500, "too long"),
    ("faults,cs,task-clock,cpu-clock,minor-faults,major-faults,migrations,cycles,branches",
     "'branches' is one too many"),
], ids=lambda value: value[:12])
def test_a_bad_list_is_refused_before_the_program_starts(weft, events, message):
    recording = weft.run(["echo", "ran"], "--counters", events)
    assert (recording.result.status, recording.result.stdout) == (2, "")
    assert message in recording.result.stderr
    assert not recording.path.exists()


def test_the_list_agrees_with_what_runs(weft):
    available, _, missing = weft("run", "--list-counters").stdout.partition("Not available")
    assert "task-clock" in available
    result = weft.run(["echo", "ran"], "--counters", "instructions").result
    if "  instructions\n" in missing:
        assert (result.status, result.stdout) == (2, "")
        assert "cannot count 'instructions'" in result.stderr
    else:
        assert (result.status, result.stdout) == (0, "ran\n")


def test_a_denied_perf_event_open_is_named(weft, build):
    result = execute([build("command/without_perf.c"),
                      *weft.command(weft.new_path(), ["echo", "ran"], *EVENTS)])
    assert (result.status, result.stdout) == (2, "")
    assert "perf_event_open is denied" in result.stderr
