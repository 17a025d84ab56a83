"""The YAML that ships inside the package."""

from importlib.resources import files

import yaml

from webhook.kube import Json


def _read(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


SHIPPED_RULES = _read("shipped.yaml")
PRESETS: dict[str, Json] = yaml.load(_read("presets.yaml"), yaml.CSafeLoader)
WORKLOADS: dict[str, Json] = yaml.load(_read("workloads.yaml"), yaml.CSafeLoader)
