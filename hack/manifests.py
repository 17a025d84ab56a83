"""Generates config/manifests from the chart: `make manifests`."""

import re
import subprocess
from collections import defaultdict
from pathlib import Path
from typing import Any

import yaml

from hack import ROOT, binaries
from hack.install import CHART
from webhook.kube import Json

DIRECTORY = ROOT / "config" / "manifests"
_HEADER = "# Generated from config/chart by `make manifests`. Do not edit.\n"
_VERSION = binaries.KUBERNETES[binaries.NEWEST]


def render(
    *arguments: object, version: str = _VERSION, chart: Path = CHART, helm: str = "helm"
) -> str:
    """Raises ValueError with Helm's message."""
    command = [binaries.tool(helm), "template", "jobpack", chart, "--namespace=jobpack"]
    words = map(str, [*command, f"--kube-version={version}", *arguments])
    result = subprocess.run(
        list(words), env={"HOME": "/nonexistent"}, capture_output=True, text=True
    )
    if result.returncode:
        raise ValueError(result.stderr)
    return result.stdout


def objects(*arguments: object, **options: Any) -> dict[str, Json]:
    """What `render` gives, by Kind/name."""
    documents = filter(None, yaml.load_all(render(*arguments, **options), yaml.CSafeLoader))
    return {f"{each['kind']}/{each['metadata']['name']}": each for each in documents}


def generate() -> dict[str, str]:
    """Text by file name: a file for each folder of templates."""
    files: defaultdict[str, str] = defaultdict(lambda: _HEADER)
    rendered = render("--no-hooks")  # kubectl would apply them like any other object.
    _, *parts = re.split(r"^---\n# Source: jobpack/templates/(\w+).*\n", rendered, flags=re.M)
    for source, document in zip(parts[::2], parts[1::2], strict=True):
        files[f"{source}.yaml"] += f"---\n{document.strip()}\n"
    # No Namespace, or `kubectl delete -k` would take the operator's rules with it.
    resources = "".join(f"  - {name}\n" for name in sorted(files))
    files["kustomization.yaml"] += (
        f"apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nresources:\n{resources}"
    )
    return files


if __name__ == "__main__":
    DIRECTORY.mkdir(exist_ok=True)
    for name, text in generate().items():
        (DIRECTORY / name).write_text(text)
