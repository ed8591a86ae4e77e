"""weft doctor: what it says of the machine, and of programs that it must never run."""

import json
import os
import re
import shutil

import pytest
from harness import NOBODY, execute, require, require_library

MARKER = "doctor/marker.c"


def findings(weft, *arguments, **options):
    result = weft("doctor", "--json", *arguments, **options)
    assert result.status == 0, result.stderr
    return json.loads(result.stdout)


def by_name(rows):
    return {row["name"]: row for row in rows}


def refused(module):
    return {function["name"]: refusal["reason"]
            for refusal in module["refusals"] for function in refusal["functions"]}


def test_this_machine_can_record(weft):
    machine = findings(weft)
    checks = by_name(machine["checks"])
    assert machine["ready"]
    assert checks["glibc"]["text"] == os.confstr("CS_GNU_LIBC_VERSION").split()[1]
    assert os.path.isfile(checks["agent"]["text"])
    assert {"libc", "gomp", "omp"} <= {adapter["runtime"] for adapter in machine["adapters"]}
    assert "can record" in weft("doctor").stdout


def test_notices_that_rseq_is_off(weft):
    machine = findings(weft, env={"GLIBC_TUNABLES": "glibc.pthread.rseq=0"})
    assert by_name(machine["checks"])["rseq"]["status"] == "limited"
    assert machine["ready"]


def test_notices_a_missing_agent(weft, tmp_path):
    (tmp_path / "bin").mkdir()
    weft.binary = shutil.copy(weft.binary, tmp_path / "bin")
    machine = findings(weft)
    assert by_name(machine["checks"])["agent"]["status"] == "failed"
    assert not machine["ready"]


def test_describes_a_program_without_running_it(build, weft, tmp_path):
    path = build(MARKER)
    program = findings(weft, path)
    modules = by_name(program["modules"])
    own = modules["marker"]
    assert program["measurable"] and not program["static"] and not program["go"]
    assert own["default"] and own["symbols"] and own["lines"]
    assert not modules["libc.so.6"]["default"]
    assert refused(own) == {"_start": "the entry point of a program or thread",
                            "mid_frame": "not entered by an ordinary call"}
    assert own["can_probe"] == own["functions"] - 2
    assert [function["name"] for function in own["untimed"]] == ["who_called"]
    assert "mid_frame" not in weft("doctor", path).stdout
    assert "\n  mid_frame\n" in weft("doctor", "--refusals", path).stdout
    assert not (tmp_path / "was-run").exists()


def test_a_stripped_program_keeps_its_functions(build, weft):
    own = findings(weft, build(MARKER, "-s"))["modules"][0]
    assert not own["symbols"] and not own["lines"]
    assert [re.sub("0x.*", "", function["name"]) for function in own["untimed"]] == ["marker+"]


@pytest.mark.parametrize("link", ["-static", "-static-pie"])
def test_a_static_program_cannot_be_measured(build, weft, link):
    program = findings(weft, build(MARKER, link))
    assert program["static"] and not program["measurable"]
    assert "statically linked" in program["obstacle"]


def test_a_32_bit_program_cannot_be_measured(weft, tmp_path):
    source = ".globl _start\n_start: hlt\n"
    command = ["gcc", "-m32", "-nostdlib", "-x", "assembler", "-", "-o", tmp_path / "old"]
    assert execute(command, stdin=source).status == 0
    program = findings(weft, "./old")
    assert not program["native"] and "not a 64-bit" in program["obstacle"]


def test_setuid_matters_only_for_another_user(build, weft, tmp_path):
    path = shutil.copy(build(MARKER), tmp_path)
    os.chmod(path, 0o4700)
    program = findings(weft, path)
    assert program["setuid"] and program["measurable"]
    if os.getuid():
        pytest.skip("only root can give a file away")
    os.chown(path, NOBODY, NOBODY)
    os.chmod(path, 0o4700)
    assert "setuid" in findings(weft, path)["obstacle"]


def test_recognises_go(weft):
    require("go")
    assert findings(weft, "go")["go"]


def test_a_shell_is_followed_but_not_probed(weft):
    program = findings(weft, "sh")
    assert program["launcher"] and not any(module["default"] for module in program["modules"])


def test_follows_scripts_through_env_and_the_path(build, weft, tmp_path):
    path = build(MARKER)
    script = tmp_path / "tool"
    script.write_text("#!/usr/bin/env -S A=1 marker -x\n")
    script.chmod(0o755)
    program = findings(weft, "tool", env={"PATH": f"{tmp_path}:{path.parent}"})
    assert (program["scripts"], program["path"]) == ([str(script)], str(path.resolve()))


def test_names_the_openmp_runtime(build, weft):
    for library, runtime in (("libgomp.so.1", "gomp"), ("libomp.so.5", "omp")):
        path = build(MARKER, "-Wl,--no-as-needed", require_library(library))
        found = [row for row in findings(weft, path)["runtimes"] if "omp" in row["runtime"]]
        assert found == [{"runtime": runtime, "module": library}]


@pytest.mark.parametrize("tags", ["--enable-new-dtags", "--disable-new-dtags"])
@pytest.mark.parametrize("library_path", [None, "other"])
def test_finds_the_libraries_that_the_loader_does(build, weft, tmp_path, tags, library_path):
    inner = build(MARKER, "-shared", "-fPIC", name="libinner.so")
    outer = build(MARKER, "-shared", "-fPIC", "-Wl,--no-as-needed", f"-L{inner.parent}", "-linner",
                  name="libouter.so")
    for folder in ("lib", "other"):
        (tmp_path / folder).mkdir()
        shutil.copy(inner, tmp_path / folder)
        shutil.copy(outer, tmp_path / folder)
    path = shutil.copy(build(MARKER, f"-Wl,--no-as-needed,{tags},-rpath,$ORIGIN/lib",
                             f"-Wl,-rpath-link,{inner.parent}", f"-L{outer.parent}", "-louter"),
                       tmp_path)
    env = {"LD_LIBRARY_PATH": library_path and tmp_path / library_path}
    truth = dict(re.findall(r"(\S+) => (\S+)", execute(["ldd", path], env=env).stdout))
    program = findings(weft, path, env=env)
    found = {module["name"]: module["path"] for module in program["modules"][2:]}
    assert {**found, **dict.fromkeys(program["missing"], "not")} == truth


def test_names_stay_text(build, weft, tmp_path):
    path = os.fsencode(tmp_path) + b"/odd\xff\x1b[2J"
    shutil.copy(build(MARKER, "-s"), path)
    assert findings(weft, os.fsdecode(path))["modules"][0]["name"] == r"odd\xff\x1b[2J"
    assert "\x1b" not in weft("doctor", "--refusals", os.fsdecode(path)).stdout


@pytest.mark.parametrize("arguments, message", [
    (["no-such-program"], "not on the PATH"),
    (["./absent"], "No such file"),
    (["./text"], "not an ELF file"),
    (["./loop"], "interpret one another"),
    (["."], "not on the PATH"),
    (["./"], "not an ELF file"),
    (["ls", "extra"], "one program"),
    (["--refusals"], "needs a program"),
])
def test_bad_input_is_explained(weft, tmp_path, arguments, message):
    (tmp_path / "text").write_text("words\n" * 100)
    (tmp_path / "loop").write_text("#!./loop\n")
    result = weft("doctor", *arguments)
    assert result.status == 2 and message in result.stderr


@pytest.mark.parametrize("command, module", [("/usr/bin/python3", "python3"), ("lmp", "liblammps")])
def test_nearly_every_function_of_real_code_can_be_probed(weft, command, module):
    require(command)
    rows = [row for row in findings(weft, command)["modules"] if row["name"].startswith(module)]
    assert rows[0]["functions"] > 3000 and rows[0]["share"] >= 0.99


def test_tells_a_known_mpi_from_an_unknown_one(build, weft):
    path = build(MARKER, "-Wl,--defsym,PMPI_Init=main")
    program = findings(weft, path)
    assert program["unknown_runtimes"] == [{"runtime": "MPI", "module": "marker"}]
    assert program["models"] == ["mpi"]
    assert "Weft was not built for" in " ".join(weft("doctor", path).stdout.split())
    program = findings(weft, build(MARKER, "-Wl,--no-as-needed", require_library("libmpi.so.40")))
    assert {"runtime": "openmpi", "module": "libmpi.so.40"} in program["runtimes"]
    assert (program["models"], program["unknown_runtimes"]) == (["mpi"], [])
