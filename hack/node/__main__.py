"""Fetches what tests/node needs, and runs it in the sandbox. Arguments go to pytest."""

import os
import sys
from pathlib import Path

from hack import ROOT, binaries
from hack.node import cluster, images, sandbox


def main() -> int:
    if os.geteuid() != 0:
        sys.exit("make test-node needs root, to give its user namespace 70,000 unprivileged ids.")
    # The sandbox has no network.
    for name in ("etcd", "helm", "kubectl"):
        binaries.tool(name)
    cluster.container_runtime()
    images.fetch()
    pytest = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "-x", "tests/node"]
    folders = [ROOT, ROOT / ".cache", Path(sys.prefix), Path(sys.base_prefix)]
    return sandbox.run([*pytest, *sys.argv[1:]], folders)


if __name__ == "__main__":
    sys.exit(main())
