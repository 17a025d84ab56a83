"""The only place where a kubelet may run: on a real host it sets tunables and makes cgroups.

It is a user namespace mapped to unprivileged ids, with its own mounts, processes, host name and a
network that has no route out. When its first process ends, everything in it is gone.
"""

import ctypes
import os
import stat
import subprocess
from collections.abc import Sequence
from pathlib import Path

from hack import ROOT

_ID_MAP = "0 200000 70000"
_CLONE_NEWNS = 0x20000
_ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/run", "TMPDIR": "/var/tmp"}
# The shell stays as process 1, to reap orphans.
_INIT = """
set -e
for folder in /run /var/lib /var/log /var/tmp; do mount -t tmpfs tmpfs $folder; done
ip link set lo up
"$@"
exit
"""


def is_inside() -> bool:
    return Path("/proc/self/uid_map").read_text().split() == _ID_MAP.split()


def run(command: Sequence[str], folders: Sequence[Path]) -> int:
    """Runs a command in a new sandbox that can read these folders. It needs root."""
    _make_reachable(folders)
    # Only a process outside a user namespace can map a range of ids, so another holds it open.
    hold = ["unshare", "--user", "sh", "-c", "echo; read _"]
    with subprocess.Popen(hold, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout
        if not holder.stdout.readline():
            raise RuntimeError("this machine does not allow user namespaces")
        for name in ("uid_map", "gid_map"):
            Path(f"/proc/{holder.pid}/{name}").write_text(_ID_MAP)
        enter = ["nsenter", "--user", f"--target={holder.pid}", "setpriv", "--pdeathsig=KILL"]
        isolate = ["unshare", "--net", "--uts", "--ipc", "--pid", "--mount-proc", "--kill-child"]
        init = ["sh", "-c", _INIT, "init"]
        return subprocess.call([*enter, *isolate, *init, *command], cwd=ROOT, env=_ENVIRONMENT)


def _make_reachable(folders: Sequence[Path]) -> None:
    """Shows folders that lie under a closed one, such as /root, to the sandbox's ids.

    In mounts private to this process, an empty folder covers the closed one, and holds only these.
    """
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNS):
        raise OSError(ctypes.get_errno(), "cannot make a mount namespace")
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    handles = {folder.resolve(): os.open(folder, os.O_PATH) for folder in folders}
    for folder, handle in sorted(handles.items()):
        for parent in reversed(folder.parents):
            if parent.exists() and not parent.stat().st_mode & stat.S_IXOTH:
                subprocess.run(
                    ["mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", parent], check=True
                )
        if not folder.exists():
            folder.mkdir(parents=True)
            bind = ["mount", "--no-canonicalize", "--bind", f"/proc/self/fd/{handle}", str(folder)]
            subprocess.run(bind, pass_fds=[handle], check=True)
        os.close(handle)
