"""Fetches Kubernetes and other programs from conda-forge into .cache/."""

import fcntl
import os
import subprocess
import sys
from pathlib import Path

from hack import ROOT

KUBERNETES = {"1.24": "1.24.3", "1.29": "1.29.4", "1.32": "1.32.3", "1.34": "1.34.3"}
NEWEST = "1.34"
_TOOLS = {
    "etcd": "etcd=3.4.16",
    "kubectl": f"kubernetes-client={KUBERNETES[NEWEST]}",
    "helm": "kubernetes-helm=4.2.0",
    "helm3": "kubernetes-helm=3.19",
    "opa": "opa=1.17.0",
    "prometheus": "prometheus=2.34.0",
    "wrk": "wrk=4.2.0",
}


def tool(name: str) -> Path:
    return _fetched(_TOOLS[name]) / name.removesuffix("3")


def kubernetes(program: str, version: str = NEWEST) -> Path:
    return _fetched(f"kubernetes-server={KUBERNETES[version]}") / program


def _fetched(package: str) -> Path:
    prefix = ROOT / ".cache" / package.replace("=", "-")
    prefix.mkdir(parents=True, exist_ok=True)
    with (prefix / ".lock").open("w") as lock:  # Test processes start at the same time.
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / ".complete").exists():
            print(f"Fetching {package} from conda-forge", file=sys.stderr)
            command = [sys.executable, "-m", "hack.binaries", package, str(prefix)]
            subprocess.run(command, cwd=ROOT, check=True)
            (prefix / ".complete").touch()
    return prefix / "bin"


async def _install(package: str, prefix: str) -> None:
    from rattler import VirtualPackage, install, solve

    records = await solve(["conda-forge"], [package], virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=False)


if __name__ == "__main__":
    import asyncio

    asyncio.run(_install(*sys.argv[1:]))
    os._exit(0)  # rattler's native threads can crash an interpreter that is shutting down.
