"""Two hosts on one machine: two network namespaces that a veth pair joins.

A command runs on the near host. Its launcher's remote shell is a script that enters the far one,
which has another name, another CLOCK_MONOTONIC, and only the environment that a login would give.
"""

import contextlib
import os
import secrets
import shlex
import signal

import pytest

from harness import MPI_ENV, execute, require

NEAR, FAR = "10.77.0.1", "10.77.0.2"
FAR_ALIAS = "10.77.0.3"  # only a name, by which the remote shell enters the far host again
FAR_NAME = "far"
SHIFT_S = 1000

# It skips ssh's options and the host. HIDE is a folder that the far host is not to see.
REMOTE_SHELL = """#!/bin/sh
while [ "${{1#-}}" != "$1" ]; do shift; done
[ "$1" = {alias} ] && name=third || name={name}
shift
exec setsid --wait env -i {login} ip netns exec {namespace} \\
    unshare --uts --time --fork --monotonic {shift} \\
    bash -c 'hostname $2; [ -z "$1" ] || mount -t tmpfs none "$1"; eval "$0"' "$*" "$HIDE" $name
"""


class Cluster:
    def __init__(self, folder):
        tag = secrets.token_hex(4)
        self.near, self.far = f"weft-{tag}-near", f"weft-{tag}-far"
        self.remote_shell = folder / "remote-shell"
        login = {name: os.environ[name] for name in ("PATH", "XDG_CACHE_HOME", "DEBUGINFOD_URLS")}
        login.update({"HOME": str(folder), "dropped.by.dash": "\1 \n"})
        self.remote_shell.write_text(REMOTE_SHELL.format(
            login=shlex.join(f"{name}={value}" for name, value in login.items()),
            namespace=self.far, shift=SHIFT_S, name=FAR_NAME, alias=FAR_ALIAS))
        self.remote_shell.chmod(0o755)
        self.env = {**MPI_ENV, "OMPI_MCA_btl": "self,tcp", "OMPI_MCA_oob_tcp_if_include": "wire",
                    "OMPI_MCA_btl_tcp_if_include": "wire"}

    def on_near(self, command):
        return ["ip", "netns", "exec", self.near, *command]

    def launcher(self, mpi, near=1, far=1):
        """The words that start `near` ranks here, and the next `far` ones there."""
        hosts = ",".join(f"{host}:{count}" for host, count in ((NEAR, near), (FAR, far)) if count)
        if mpi == "openmpi":
            return ["mpirun.openmpi", "--mca", "plm_rsh_agent", self.remote_shell,
                    "--host", hosts, "-n", near + far]
        return ["mpirun.mpich", "-launcher", "rsh", "-launcher-exec", self.remote_shell,
                "-iface", "wire", "-hosts", hosts, "-n", near + far]

    def pids(self, namespace):
        return [int(pid) for pid in execute(["ip", "netns", "pids", namespace]).stdout.split()]

    def connect(self):
        steps = [["netns", "add", self.near], ["netns", "add", self.far],
                 ["-n", self.near, "link", "add", "wire", "type", "veth",
                  "peer", "name", "wire", "netns", self.far]]
        for namespace, address in ((self.near, NEAR), (self.far, FAR)):
            steps += [["-n", namespace, "address", "add", f"{address}/24", "dev", "wire"],
                      ["-n", namespace, "link", "set", "wire", "up"],
                      ["-n", namespace, "link", "set", "lo", "up"]]
        for command in [*(["ip", *step] for step in steps), [self.remote_shell, FAR, "true"]]:
            result = execute(command)
            if result.status:
                pytest.skip(f"cannot make a second host here: {result.stderr.strip()}")

    def remove(self):
        for namespace in (self.near, self.far):
            for pid in self.pids(namespace):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            execute(["ip", "netns", "delete", namespace])


@contextlib.contextmanager
def two_hosts(folder):
    require("ip", "unshare", "hostname", "bash")
    cluster = Cluster(folder)
    try:
        cluster.connect()
        yield cluster
    finally:
        cluster.remove()
