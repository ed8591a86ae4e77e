"""The example of docs/adding-a-model.md works with no change to the rest of Weft."""

import re
import shutil

import pytest

import pgas
from harness import ROOT, Weft, execute

AGENT = ROOT / "src" / "agent"


def agent_with_ferry(weft_binary, folder):
    """A copy of Weft whose agent has the example. It borrows the name of a model that is there."""
    page = (ROOT / "docs" / "adding-a-model.md").read_text()
    for name, code in re.findall(r"```c\n// (\S+)\n(.*?)```", page, re.DOTALL):
        (folder / name).write_text(code)
    built = weft_binary.parents[1] / "src" / "agent" / "CMakeFiles" / "weft_agent.dir"
    sources = [path.relative_to(AGENT) for path in AGENT.rglob("*.[cS]")]
    objects = [path for source in sources if (path := built / f"{source}.o").exists()]
    if not objects:
        pytest.skip("the agent's object files are not beside weft")
    objects += [path for path in built.parent.glob("*.dir/**/*.o") if built not in path.parents]
    for part in ("bin", "lib/weft"):
        (folder / part).mkdir(parents=True)
    result = execute([
        "gcc", "-O2", "-Wall", "-Wextra", "-Werror", "-D_GNU_SOURCE", "-DMODEL_FERRY=MODEL_GASPI",
        "-fPIC", "-fvisibility=hidden", "-mgeneral-regs-only", "-fno-stack-protector",
        f"-I{ROOT / 'src'}", "-shared", "-nostdlib", "-Wl,-z,now,-z,initfirst,-z,nodelete",
        f"-Wl,--version-script={AGENT / 'exports.map'}", folder / "ferry.c", *objects,
        "-o", folder / "lib" / "weft" / "libweft-agent.so"])
    assert result.status == 0, result.stderr
    return Weft(shutil.copy(weft_binary, folder / "bin"), folder)


def test_the_example_is_reported_and_exported(build, weft_binary, tmp_path):
    weft = agent_with_ferry(weft_binary, tmp_path)
    program = build("pgas/ferry.c", "-include", "stddef.h", "-include", tmp_path / "ferry.h")
    recording = weft.run_unharmed([program], *pgas.OFF)
    assert recording.result.stdout == "42\n"
    expected = pgas.to_next(2, put=(10, 160, 32, 48))
    expected.update({(op, rank, 0): (1, 8, 32, 40) for op in ("get", "atomic") for rank in (0, 1)})
    [window] = recording.report["windows"]
    assert pgas.accesses(window) == expected
    assert pgas.rma(recording) == pgas.matrix_of("gaspi", [expected])
    assert recording.calls("ferry_barrier") == 4
    assert pgas.count_events(pgas.otf2_events(weft, recording)["ferry_put"], "RMA_PUT") == 20
