"""Finds the API server's address and our credentials: in a kubeconfig, or in the pod."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kubernetes import client, config

from webhook.cluster.errors import ClusterError
from webhook.kube import Json
from webhook.yamlfile.manifests import read_documents

_FILE_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


def of_this_pod() -> Any:
    """The client's Configuration for the pod's ServiceAccount."""
    configuration = client.Configuration()
    try:
        config.load_incluster_config(configuration)
    except config.ConfigException as error:
        raise ClusterError(f"not running in a cluster: {error}") from None
    return configuration


def from_kubeconfig(path: str | None, context: str | None) -> Any:
    """The client's Configuration for a context. The files are only read, never written."""
    configuration = client.Configuration()
    try:
        chosen = _choose(_read_files(path), context)
        with _plugin_failure_raised():
            config.load_kube_config_from_dict(chosen, None, configuration, persist_config=False)
    except (config.ConfigException, OSError, ValueError) as error:
        raise ClusterError(f"cannot use the kubeconfig: {error}") from None
    except (TypeError, AttributeError, KeyError):
        raise ClusterError("cannot use the kubeconfig: it is not shaped like one") from None
    return configuration


def _read_files(path: str | None) -> dict[Path, Json]:
    listed = path or os.environ.get("KUBECONFIG") or "~/.kube/config"
    files = [Path(name).expanduser() for name in listed.split(os.pathsep) if name]
    contents = {}
    for file in filter(Path.exists, files):
        try:
            documents = read_documents(file.read_bytes())
        except ValueError as error:
            raise ValueError(f"{file} {error}") from None
        if documents and documents[0]:
            contents[file] = documents[0]
    if not contents:
        raise ValueError(f"{listed} is missing or empty; name one with --kubeconfig")
    return contents


def _choose(files: dict[Path, Json], context_name: str | None) -> Json:
    """A kubeconfig with one context, merged as kubectl merges: the first file to set a thing wins.

    The client would take the last file's current context, and so reach another cluster.
    """
    for content in files.values():
        context_name = context_name or content.get("current-context")
    if not context_name:
        raise ValueError("it has no current context; name one with --context")
    context = _entry(files, "context", context_name)
    if context is None:
        raise ValueError(f"it has no context named {context_name}")
    cluster = _entry(files, "cluster", context["cluster"])
    if not cluster or not cluster.get("server"):
        raise ValueError(f"it has no server for the cluster {context['cluster']}")
    if cluster.get("proxy-url"):
        # kubectl has the proxy look the server's name up. urllib3 calls that socks5h.
        cluster["proxy-url"] = cluster["proxy-url"].replace("socks5://", "socks5h://")
    user = _with_plain_token(_entry(files, "user", context.get("user")) or {})
    return {
        "current-context": "chosen",
        "contexts": [{"name": "chosen", "context": {"cluster": "chosen", "user": "chosen"}}],
        "clusters": [{"name": "chosen", "cluster": cluster}],
        "users": [{"name": "chosen", "user": user}],
    }


def _entry(files: dict[Path, Json], kind: str, name: str | None) -> Json | None:
    """The first context, cluster or user of this name, with its paths made absolute."""
    for file, content in files.items():
        for entry in content.get(f"{kind}s") or ():
            if entry["name"] == name:
                return _with_absolute_paths(entry.get(kind, {}), file.absolute().parent)
    return None


def _with_absolute_paths(entry: Json, directory: Path) -> Json:
    for field in _FILE_FIELDS:
        if entry.get(field):
            entry[field] = str(directory / entry[field])
    plugin = entry.get("exec")
    if plugin and os.sep in plugin["command"]:  # A bare name is looked up in $PATH.
        plugin["command"] = str(directory / plugin["command"])
    return entry


def _with_plain_token(user: Json) -> Json:
    if (user.get("auth-provider") or {}).get("name") == "oidc":
        # A refresh token works once. If the client used it, kubectl would be logged out.
        user["token"] = user.pop("auth-provider")["config"].get("id-token")
    if user.get("tokenFile"):
        user["token"] = Path(user.pop("tokenFile")).read_text()
    if user.get("token"):
        user["token"] = user["token"].strip()
    return user


@contextmanager
def _plugin_failure_raised() -> Iterator[None]:
    """When a credential plugin fails, the client only logs it, and continues anonymously."""
    failures: list[str] = []

    def hold_back(record: logging.LogRecord) -> bool:
        if isinstance(sys.exception(), AttributeError):
            # On a terminal the plugin prints its own error, and the client trips over its absence.
            failures.append("see its message above")
        elif record.levelno >= logging.ERROR:
            failures.append(record.getMessage())
        return False

    logging.root.addFilter(hold_back)
    try:
        yield
    finally:
        logging.root.removeFilter(hold_back)
    if failures:
        raise ValueError(f"its credential plugin failed: {failures[0]}")
