"""OpenMP on each compiler and runtime, against known counts and times that programs measured."""

import collections
import dataclasses
import signal

import pytest
from harness import AMPLE, PROGRAMS, Weft, by_chance, execute, require, require_library

BUDGET_OFF = ("--budget", "off")
# Waiting threads sleep, since there may be more of them than cores.
ENVIRONMENT = {"OMP_WAIT_POLICY": "passive", "OMP_CANCELLATION": "true", "KMP_WARNINGS": "off",
               "KMP_TEAMS_THREAD_LIMIT": "8"}
NOT_MEASURED = "OpenMP constructs were not measured"


@dataclasses.dataclass(frozen=True)
class Toolchain:
    name: str
    c: str
    cxx: str
    preloaded: bool = False
    flags: tuple = ()

    def environment(self):
        if self.c == "clang" or self.preloaded:
            require_library("libomp.so.5")
        return {**ENVIRONMENT, "LD_PRELOAD": "libomp.so.5" if self.preloaded else None}

    def build(self, build, source, *flags, **options):
        self.environment()
        compiler = self.cxx if source.endswith(".cpp") else self.c
        return build(f"openmp/{source}", "-fopenmp", *self.flags, *flags, compiler=compiler,
                     **options)


GOMP = Toolchain("gcc-libgomp", "gcc", "g++")
CLANG = Toolchain("clang-libomp", "clang", "clang++")
MIXED = Toolchain("gcc-libomp", "gcc", "g++", preloaded=True)
STATIC = Toolchain("gcc-static-libgomp", "gcc", "g++",
                   flags=("-Wl,-Bstatic", "-lgomp", "-Wl,-Bdynamic,--as-needed"))


@pytest.fixture(scope="module", params=[GOMP, CLANG, MIXED, STATIC], ids=lambda chain: chain.name)
def chain(request):
    return request.param


@pytest.fixture(scope="module")
def record(chain, build, weft_binary, tmp_path_factory):
    """Runs a program once for all the tests of one toolchain, unless a test wants it `afresh`."""
    weft = Weft(weft_binary, tmp_path_factory.mktemp("openmp"))
    made = {}

    def run(source, *arguments, options=BUDGET_OFF, afresh=False):
        key = (source, arguments, options)
        if afresh or key not in made:
            command = [chain.build(build, source), *arguments]
            made[key] = weft.run(command, *options, env=chain.environment())
        assert made[key].result.status == 0, made[key].result
        return made[key]

    return run


def constructs(recording, name, function=None):
    rows = [row for row in recording.report.get("constructs", []) if row["name"] == name]
    return [row for row in rows if function in (None, row.get("function"))]


def total(recording, name, function=None, field="calls"):
    return sum(row.get(field, 0) for row in constructs(recording, name, function))


def regions(recording, function):
    return [row for row in recording.report["parallel_regions"] if row["function"] == function]


def region(recording, function):
    (row,) = regions(recording, function)
    return row


def lock(recording, name):
    (row,) = [row for row in recording.report["locks"] if row.get("name") == name]
    return row


def line_of(source, text):
    lines = (PROGRAMS / "openmp" / source).read_text().splitlines()
    (number,) = [number for number, line in enumerate(lines, 1) if text in line]
    return number


def measured(recording):
    return [float(word) for word in recording.result.stdout.split()]


@pytest.fixture
def sharing(record, chain):
    return record("sharing.c", *(["portable"] if chain is MIXED else []))


def test_regions_have_their_function_line_count_and_team(sharing):
    plain = region(sharing, "plain")
    assert plain["file"].endswith("sharing.c")
    assert plain["line"] == line_of("sharing.c", "// plain")
    assert (plain["count"], plain["team_min"], plain["team_max"]) == (5, 3, 3)
    assert [member["count"] for member in plain["members"]] == [5, 5, 5]
    assert total(sharing, "omp implicit barrier", "plain") == 15
    assert region(sharing, "jumping")["line"] == line_of("sharing.c", "// jumping")
    alone = region(sharing, "alone")
    assert (alone["count"], alone["team_max"]) == (1, 1)


def test_nested_regions(sharing):
    assert region(sharing, "nested")["count"] == 10
    assert total(sharing, "omp barrier", "nested") == 30
    inner = region(sharing, "inner")
    assert (inner["count"], inner["nested_count"]) == (30, 30)
    assert [member["count"] for member in inner["members"]] == [30, 30]


def test_every_schedule_hands_out_each_iteration_once(sharing, chain):
    cases = ["dynamic", "dynamic_monotonic", "guided", "guided_monotonic", "runtime",
             "runtime_monotonic", "runtime_nonmonotonic", "static_ordered", "dynamic_ordered",
             "guided_ordered", "runtime_ordered"]
    expected, found = {}, {}
    for function in cases + [f"{case}_ull" for case in cases]:
        name = f"omp for {function.split('_')[0]}"
        found[function] = [total(sharing, name, function, key) for key in ("calls", "iterations")]
        expected[function] = [3, 60]
        # libomp gives GCC's static loops one chunk a thread, whatever they ask for.
        if "guided" not in function and not (chain is MIXED and "static" in function):
            found[function].append(total(sharing, name, function, "chunks"))
            expected[function].append(15)
    assert found == expected


def test_loops_started_in_other_ways(sharing, chain):
    loops = {"combined": 12, "in_order": 60}
    if chain is not MIXED:
        loops["conditional_last"] = 15
    for function, chunks in loops.items():
        assert total(sharing, "omp for dynamic", function) == 3, function
        assert total(sharing, "omp for dynamic", function, "chunks") == chunks, function
        assert total(sharing, "omp for dynamic", function, "iterations") == 60, function
    assert total(sharing, "omp for dynamic", "doacross") == 3
    assert total(sharing, "omp doacross wait") >= 2 * 59
    assert total(sharing, "omp ordered") == 60


def test_sections_single_and_barriers(sharing, chain):
    assert total(sharing, "omp sections", "sections") == 3
    assert total(sharing, "omp sections", "combined_sections") == 3
    assert total(sharing, "omp implicit barrier", "sections") == 2 * 3
    assert total(sharing, "omp barrier", "barriers") == 7 * 3
    assert total(sharing, "omp single", "single") == 4
    assert total(sharing, "omp single", "copied") == (0 if chain is MIXED else 1)


def test_cancelled_constructs_end(sharing):
    assert [row["count"] for row in regions(sharing, "cancelled")] == [1, 1]
    assert total(sharing, "omp for dynamic", "cancelled") == 3
    assert total(sharing, "omp for dynamic", "cancelled", "chunks") <= 3
    # Whatever they left open would have the later regions inside it.
    teams = [row for row in regions(sharing, "league") if row["name"] == "omp teams"]
    assert [(row["count"], row.get("nested_count")) for row in teams] == [(1, None)]


def test_a_league_has_the_regions_that_the_program_wrote(sharing):
    counts = collections.Counter()
    for row in sharing.report["parallel_regions"]:
        if row.get("nested_count") and row["function"] != "inner":
            counts[row["name"]] += row["count"]
    assert counts == {"omp parallel": 2}


@by_chance
def test_a_worker_waits_until_the_region_ends_and_then_idles(record):
    uneven = record("uneven.c", options=(), afresh=True)
    forker_s, worker_s, region_s, waited_s, serial_s = measured(uneven)
    row = region(uneven, "uneven")
    assert forker_s <= row["total_s"] * 1.01 and row["total_s"] <= region_s * 1.01
    forker, worker = row["members"]
    assert forker["running_s"] == pytest.approx(forker_s, abs=0.02)
    assert worker["running_s"] == pytest.approx(worker_s, abs=0.02)
    assert worker["sync_s"] == pytest.approx(waited_s, abs=0.02)
    balance = (forker_s + worker_s) / 2 / max(forker_s, worker_s)
    assert row["load_balance"] == pytest.approx(balance, abs=0.1)
    (thread,) = [row for row in uneven.report["threads"] if row["number"] == 1]
    assert thread["idle_s"] >= serial_s * 0.99
    assert thread["sync_s"] <= waited_s + 0.02
    assert not [row for row in uneven.functions if row["name"].startswith("pthread_cond")]


def test_locks_are_counted_by_name(record, chain):
    locking = record("locking.c")
    for name in "ledger", "simple_lock", "nest_lock":
        assert lock(locking, name)["acquisitions"] == 100, name
        assert not lock(locking, name)["unfinished"], name
    assert total(locking, "omp critical") == 202
    assert total(locking, "omp atomic") == (0 if chain is CLANG else 100)
    calls = {"omp_set_lock": 101, "omp_test_lock": 2, "omp_set_nest_lock": 200,
             "omp_test_nest_lock": 100}
    assert {name: locking.calls(name) for name in calls} == calls


@by_chance
def test_a_wait_for_a_lock_has_its_length_and_holder(record):
    locking = record("locking.c", afresh=True)
    for name, waited_s in zip(("awaited_lock", "gate"), measured(locking)):
        row = lock(locking, name)
        assert (row["acquisitions"], row["contended"]) == (2, 1)
        assert waited_s - 0.02 <= row["wait_s"] <= waited_s * 1.01
        assert row["hold_s"] >= 0.049
        assert [holder["number"] for holder in row["holders"]] == [0]
        assert {site["function"] for site in row["sites"]} == {"awaited"}


@pytest.fixture
def tasking(record, chain):
    return record("tasking.cpp", *(["portable"] if chain is MIXED else []))


def test_tasks_run_once_each_with_their_data(tasking, chain):
    expected = {"scalars": 40, "untied": 40, "chained": 10, "exclusive": 10, "grouped": 8,
                "looped": 5, "looped_reduction": 4,
                "region_reduction": 3, "loop_reduction": 6, "discarded": 1}
    if chain is not MIXED:
        expected.update(objects=6, aligned=6, looped_objects=8, detached=2, depend_objects=4)
    assert {name: total(tasking, "omp task", name) for name in expected} == expected
    in_loops = sum(count for name, count in expected.items() if name.startswith("looped"))
    assert tasking.calls("omp task create") == sum(expected.values()) - in_loops + 1  # discarded
    assert total(tasking, "omp taskloop", "looped") == 1
    assert total(tasking, "omp taskgroup", "grouped") == 1
    assert total(tasking, "omp taskwait", "chained") == 2
    assert total(tasking, "omp taskyield") == 40


def test_dependences(tasking, chain):
    found = collections.Counter()
    for row in tasking.report["task_sites"]:
        found[row["function"]] += row["dependences"]
    assert (found["chained"], found["exclusive"], found["scalars"]) == (20, 20, 0)
    assert found["depend_objects"] == (0 if chain is MIXED else 4)


def test_fine_grained_constructs_are_counted_exactly_but_not_all_traced(record):
    count = 200_000
    fine = record("fine.c", count, options=AMPLE)
    assert lock(fine, "hot")["acquisitions"] == count
    assert fine.calls("omp_set_lock") == count
    assert fine.calls("omp next chunk") == count + 2
    assert total(fine, "omp task", "tasks") == count
    assert total(fine, "omp barrier", "regions") == count
    row = region(fine, "regions")
    assert (row["count"], row["count_exact"], row["times_exact"]) == (count, True, False)
    assert lock(fine, "hot")["untraced"] > count / 2
    assert total(fine, "omp task", "tasks", "untraced_calls") > 0
    assert "counted but not timed" in fine.notes


@by_chance
def test_waits_for_a_hot_critical_are_added_up(record):
    count = 30_000
    fine = record("fine.c", count, "contended", options=AMPLE, afresh=True)
    busy, team = lock(fine, "busy"), region(fine, "contended")
    assert (busy["acquisitions"], busy["unfinished"]) == (2 * count, 0)
    closing_s = total(fine, "omp implicit barrier", "contended", "total_s")
    # Only some of these times have the tracing taken out.
    assert team["sync_s"] == pytest.approx(busy["wait_s"] + closing_s, rel=0.2)
    assert sum(holder["waits"] for holder in busy["holders"]) == busy["contended"]


def test_a_wait_for_a_hot_critical_that_never_ends_names_its_holder(record):
    jammed = lock(record("fine.c", 30_000, "stuck", options=AMPLE), "jammed")
    assert (jammed["acquisitions"], jammed["unfinished"]) == (60_001, 1)
    (first,) = [holder for holder in jammed["holders"] if holder.get("number") == 0]
    assert first["wait_s"] > 0.1


def test_with_the_budget_off_everything_is_traced(record):
    fine = record("fine.c", 10_000)
    rows = fine.report["constructs"] + [row for row in fine.functions if "omp" in row["name"]]
    assert [row["name"] for row in rows if row.get("untraced_calls")] == []
    assert total(fine, "omp for dynamic", "chunks", "chunks") == 10_000
    assert "time_coverage" not in region(fine, "regions")


def test_a_forked_child_has_its_own_regions(record, chain):
    # libgomp's threads do not survive a fork, so its child can only run teams of one.
    threads = 2 if chain in (CLANG, MIXED) else 1
    forked = record("small.c", threads)
    assert region(forked, "run_regions")["count"] == 9
    assert total(forked, "omp critical") == 12 + 3 * threads


@pytest.mark.parametrize("toolchain", [GOMP, MIXED], ids=lambda chain: chain.name)
def test_the_abi_before_gcc_4_9(build, weft, toolchain):
    program = toolchain.build(build, "old_abi.c")
    old = weft.run_unharmed([program], *BUDGET_OFF, env=toolchain.environment())
    rows = sorted((row["count"], row.get("nested_count", 0), row["team_max"])
                  for row in old.report["parallel_regions"])
    assert rows == [(1, 0, 2), (3, 0, 2), (6, 6, 1)]
    assert total(old, "omp for dynamic", field="chunks") == 10


@pytest.mark.parametrize("toolchain", [GOMP, MIXED], ids=lambda chain: chain.name)
def test_fortran(build, weft, toolchain):
    program = build("openmp/relax.f90", "-fopenmp")
    run = weft.run_unharmed([program], *BUDGET_OFF, env=toolchain.environment())
    assert run.result.stdout == "ok\n"
    (row,) = run.report["parallel_regions"]
    assert "relax" in row["function"] and row["count"] == 2
    assert row["line"] == line_of("relax.f90", "!$omp parallel")
    assert total(run, "omp for dynamic", field="iterations") == 100
    assert lock(run, "tally")["acquisitions"] == 100
    calls = {"omp_set_lock": 100, "omp_test_lock": 1, "omp_set_nest_lock": 100,
             "omp_test_nest_lock": 100}
    assert {name: run.calls(name) for name in calls} == calls


@pytest.mark.parametrize("deep", [[], ["deep"]], ids=["local", "deepbind"])
@pytest.mark.parametrize("toolchain", [GOMP, CLANG], ids=lambda chain: chain.name)
def test_a_runtime_that_comes_with_a_plug_in(build, weft, toolchain, deep):
    plugin = toolchain.build(build, "small.c", "-shared", "-fPIC", name="small.so")
    host = build("openmp/host.c", "-D_GNU_SOURCE", "-ldl")
    run = weft.run_unharmed([host, plugin, *deep], env=toolchain.environment())
    assert region(run, "run_regions")["count"] == 3


@pytest.mark.parametrize("flags", [["-O0"], ["-g0"], ["-fno-pie", "-no-pie"]], ids=" ".join)
def test_clangs_nameless_bodies_are_traced_to_their_function(build, weft, flags):
    run = weft.run_unharmed([CLANG.build(build, "small.c", *flags)], env=CLANG.environment())
    assert region(run, "run_regions")["count"] == 3
    assert [site["function"] for site in lock(run, "(unnamed)")["sites"]] == ["run_regions"]


def test_a_static_runtime_does_not_hide_the_programs_own_calls(build, weft):
    run = weft.run_unharmed([STATIC.build(build, "small.c"), 1], env=STATIC.environment())
    assert run.calls("waitpid") == 1
    assert not [row for row in run.functions if row["name"].startswith(("gomp_", "omp_get_"))]


@by_chance
def test_probes_in_the_runtime_leave_idle_time_idle(build, weft):
    program = GOMP.build(build, "uneven.c")
    run = weft.run([program], "--functions", "omp_get_*", env=GOMP.environment())
    assert run.calls("omp_get_thread_num") >= 4
    assert run.report["thread_time"]["idle_s"] >= measured(run)[4] * 0.99


def test_a_stripped_program_names_regions_by_address(build, weft):
    run = weft.run_unharmed([GOMP.build(build, "small.c", "-s")], env=GOMP.environment())
    (row,) = run.report["parallel_regions"]
    assert row["count"] == 3 and row["function"].startswith("small+0x")


@pytest.mark.parametrize("way", ["program", "preload", "libraries", "linked", "plug-in"])
def test_the_users_own_tool_keeps_working(build, weft, way):
    source = PROGRAMS / "openmp" / "tool.c"
    tool = build("openmp/tool.c", "-shared", "-fPIC", name="tool.so")
    environment = CLANG.environment()
    command = [CLANG.build(build, "small.c")]
    if way == "program":
        command = [CLANG.build(build, "small.c", source)]
    elif way == "linked":
        command = [CLANG.build(build, "small.c", tool)]
    elif way == "plug-in":
        plugin = CLANG.build(build, "small.c", source, "-shared", "-fPIC", name="small.so")
        command = [build("openmp/host.c", "-D_GNU_SOURCE", "-ldl"), plugin]
    else:
        environment["LD_PRELOAD" if way == "preload" else "OMP_TOOL_LIBRARIES"] = tool
    run = weft.run_unharmed(command, env=environment)
    assert run.result.stdout.count("the tool saw a region") == 3
    assert NOT_MEASURED in run.notes
    assert not run.report.get("parallel_regions")


@by_chance
def test_a_killed_program_keeps_its_idle_time(build, weft):
    program = GOMP.build(build, "uneven.c")
    run = weft.run([program, "kill"], env=GOMP.environment())
    assert run.result.status == 128 + signal.SIGKILL
    assert run.report["thread_time"]["idle_s"] >= measured(run)[4] * 0.99


def test_archer_still_serves_thread_sanitizer(build, weft):
    program = CLANG.build(build, "small.c", "-fsanitize=thread")
    environment = {**CLANG.environment(), "ARCHER_OPTIONS": "verbose=1",
                   "TSAN_OPTIONS": "ignore_noninstrumented_modules=1"}
    alone = execute([program], env=environment)
    if alone.status or "Archer detected" not in alone.stdout:
        pytest.skip("Archer does not run here")
    run = weft.run([program], env=environment)
    assert run.result == alone
    assert NOT_MEASURED in run.notes


@pytest.mark.parametrize("toolchain", [CLANG, MIXED], ids=lambda chain: chain.name)
def test_tools_can_be_disabled(build, weft, toolchain):
    program = toolchain.build(build, "small.c")
    run = weft.run_unharmed([program], env={**toolchain.environment(), "OMP_TOOL": "disabled"})
    assert NOT_MEASURED in run.notes
    assert not run.report.get("parallel_regions")
    assert NOT_MEASURED not in weft.run([program], env=toolchain.environment()).notes


def test_our_declarations_of_ompt_match_its_header(build):
    program = CLANG.build(build, "interface.c", "-Wno-deprecated-declarations")
    if execute([program]).status:
        pytest.skip("omp-tools.h is not installed")


@pytest.mark.parametrize("toolchain", [GOMP, MIXED], ids=lambda chain: chain.name)
def test_graphicsmagick(weft, toolchain):
    require("gm")
    command = "gm convert -size 300x300 gradient: -blur 0x4 -format %# info:-".split()
    run = weft.run_unharmed(command, env={**toolchain.environment(), "OMP_NUM_THREADS": 2})
    assert run.result.status == 0 and run.result.stdout
    rows = [row for row in run.report["parallel_regions"] if "GraphicsMagick" in row["module"]]
    assert max(row["team_max"] for row in rows) == 2
    assert total(run, "omp for guided", field="iterations") >= 600  # each row, in two directions
