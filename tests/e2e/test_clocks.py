"""Two hosts that are one machine: their true offset is 0, and the fit has to find that."""

import json

from cluster import FAR_NAME, two_hosts
from harness import execute, require


def test_the_far_clock_is_fitted_to_the_messages(build, weft, tmp_path):
    require("mpirun.openmpi")
    ring = build("launch/ring.c", compiler="mpicc.openmpi")
    (tmp_path / "cluster").mkdir()
    with two_hosts(tmp_path / "cluster") as cluster:
        command = [weft.binary, "run", "-o", "rec", "--", *cluster.launcher("openmpi", 1, 1), ring]
        result = execute(cluster.on_near(command), env=cluster.env, stdin="5", cwd=weft.folder)
    assert result.status == 0, result.stderr

    for options, basis in ([], "real_time"), (["--from", "0"], "messages"):
        report = json.loads(
            execute([weft.binary, "report", "rec", "--json", *options], cwd=weft.folder).stdout)
        near, far = report["clocks"]
        assert (near["basis"], far["host"], far["basis"]) == ("reference", FAR_NAME, basis)
        # A monitor may be held up between reading its counter and the real-time clock.
        assert abs(far["offset_s"]) <= far["uncertainty_s"] + 0.05
        assert (report["messages"]["count"], report["messages"]["unmatched"]) == (2, 0)
        assert report["run"]["complete"]
