"""The API server, on plain dicts.

The client's typed models are left out: they drop unknown fields, and cost up to 70 MiB.
"""

import logging
import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any, Generic, TypedDict, TypeVar

import msgspec
import urllib3
import yaml
from kubernetes import client, config

from webhook.kube import Json

_PAGE_SIZE = 500
_CONNECT_SECONDS = 5
_READ_SECONDS = 15
# A watch is ended this often, so that a silent connection is noticed within a minute.
_WATCH_SECONDS = 30

T = TypeVar("T")


class _Page(TypedDict, Generic[T]):
    metadata: Json
    items: list[T]


class _Version(TypedDict):
    gitVersion: str


class ClusterError(Exception):
    """One line for an operator. `status` is the HTTP status, or 0 if there was no answer."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(" ".join(message.split()))
        self.status = status
        self.warnings: list[str] = []  # Admission's, which come with a refusal too.


class Api:
    def __init__(self, configuration: Any) -> None:
        configuration.retries = False  # Callers know better whether to wait.
        self.host: str = configuration.host
        self._client = client.ApiClient(configuration)
        if configuration.verify_ssl and configuration.ssl_ca_cert:
            # Python 3.13 verifies strictly, and refuses the CAs of older EKS and GKE clusters.
            context = urllib3.util.create_urllib3_context()
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
            self._client.rest_client.pool_manager.connection_pool_kw["ssl_context"] = context

    @classmethod
    def from_kubeconfig(cls, path: str | None = None, context: str | None = None) -> "Api":
        """With no path it reads $KUBECONFIG, or else ~/.kube/config."""
        configuration = client.Configuration()
        try:
            files = _kubeconfig_files(path)
            with _logged_errors_raised():
                config.load_kube_config(
                    os.pathsep.join(map(str, files)),
                    context or next(filter(None, files.values()), None),
                    configuration,
                    persist_config=False,
                )
        except yaml.YAMLError:  # Its message quotes the file, which holds credentials.
            raise ClusterError("cannot use the kubeconfig: it is not valid YAML") from None
        except (config.ConfigException, OSError, ValueError) as error:
            raise ClusterError(f"cannot use the kubeconfig: {error}") from None
        except (TypeError, AttributeError, KeyError):
            raise ClusterError("cannot use the kubeconfig: it is not shaped like one") from None
        return cls(configuration)

    @classmethod
    def in_cluster(cls) -> "Api":
        configuration = client.Configuration()
        try:
            config.load_incluster_config(configuration)
        except config.ConfigException as error:
            raise ClusterError(f"not running in a cluster: {error}") from None
        return cls(configuration)

    def version_and_time(self) -> tuple[str, datetime]:
        """The API server's own clock is the one to hold against the timestamps that it wrote."""
        with self._open("GET", "/version", {}, None, _READ_SECONDS) as response:
            version = msgspec.json.decode(response.data, type=_Version)["gitVersion"]
            return version, parsedate_to_datetime(response.headers["Date"])

    def get(self, path: str, *, shape: Any = Json, **query: object) -> Json:
        """With a TypedDict as `shape`, the fields that it lacks are never decoded."""
        return self._call("GET", path, query, shape=shape)

    def find(self, path: str, *, shape: Any = Json) -> Json | None:
        try:
            return self.get(path, shape=shape)
        except ClusterError as error:
            if error.status == 404:
                return None
            raise

    def create(self, collection: str, body: Json, **query: object) -> Json:
        return self._call("POST", collection, query, body)

    def dry_run(self, collection: str, body: Json) -> tuple[Json, list[str]]:
        """The object as it would be created, and admission's warnings."""
        with self._open("POST", collection, {"dryRun": "All"}, body, _READ_SECONDS) as response:
            return msgspec.json.decode(response.data, type=Json), _warnings(response)

    def update(self, path: str, body: Json) -> Json:
        """Fails with status 409 if the object has changed since `body` was read."""
        return self._call("PUT", path, {}, body)

    def pages(self, collection: str, *, shape: Any = Json, **query: object) -> Iterator[Json]:
        """`shape` is that of an item."""
        query["limit"] = _PAGE_SIZE
        while True:
            page = self.get(collection, shape=_Page[shape], **query)
            yield page
            if not (token := page["metadata"].get("continue")):
                return
            query["continue"] = token

    def items(self, collection: str, *, shape: Any = Json, **query: object) -> Iterator[Json]:
        for page in self.pages(collection, shape=shape, **query):
            yield from page["items"]

    def watch(self, collection: str, version: str, **query: object) -> Iterator[tuple[str, Json]]:
        """(type, object) for each event. Fails with status 410 if `version` is too old."""
        query |= {
            "watch": "true",
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": _WATCH_SECONDS,
        }
        with self._open("GET", collection, query, None, _WATCH_SECONDS + _READ_SECONDS) as response:
            for line in response:
                event = msgspec.json.decode(line)
                if event["type"] == "ERROR":
                    raise ClusterError(event["object"]["message"], event["object"]["code"])
                yield event["type"], event["object"]

    def _call(
        self, method: str, path: str, query: Json, body: Json | None = None, shape: Any = Json
    ) -> Json:
        with self._open(method, path, query, body, _READ_SECONDS) as response:
            decoded: Json = msgspec.json.decode(response.data, type=shape)
            return decoded

    @contextmanager
    def _open(
        self, method: str, path: str, query: Json, body: Json | None, seconds: float
    ) -> Iterator[Any]:
        try:
            request = self._client.param_serialize(
                method,
                path,
                query_params=[(key, value) for key, value in query.items() if value is not None],
                header_params={"Accept": "application/json", "Content-Type": "application/json"},
                body=body,
                auth_settings=["BearerToken"],
            )
            timeout = (_CONNECT_SECONDS, seconds)
            with self._client.call_api(*request, _request_timeout=timeout).response as response:
                if response.status >= 300:
                    raise _refusal(response)
                yield response
        except (urllib3.exceptions.HTTPError, client.ApiException, OSError) as error:
            cause = error.__cause__ or getattr(error, "reason", error)
            raise ClusterError(f"cannot reach {self.host}: {cause}") from None
        except msgspec.DecodeError:
            raise ClusterError(
                f"{self.host} does not answer like a Kubernetes API server"
            ) from None


def _refusal(response: Any) -> ClusterError:
    if response.status == 401:
        return ClusterError("the API server does not accept these credentials; log in again", 401)
    message = msgspec.json.decode(response.data, type=Json).get("message")
    error = ClusterError(str(message or f"HTTP {response.status}"), response.status)
    error.warnings = _warnings(response)
    return error


def _warnings(response: Any) -> list[str]:
    """Each header reads: 299 - "text"."""
    headers = response.headers.getlist("Warning")
    return [header.partition('"')[2].removesuffix('"') for header in headers]


def _kubeconfig_files(path: str | None) -> dict[Path, str | None]:
    """The files that kubectl would merge, each with its current context.

    The client alone would take the last file's context where kubectl takes the first's, and so
    reach another cluster.
    """
    listed = path or os.environ.get("KUBECONFIG") or "~/.kube/config"
    files = (Path(name).expanduser() for name in listed.split(os.pathsep) if name)
    contents = {file: yaml.safe_load(file.read_bytes()) for file in files if file.exists()}
    if not any(contents.values()):
        raise ValueError(f"{listed} is missing or empty; name one with --kubeconfig")
    return {file: content.get("current-context") for file, content in contents.items() if content}


@contextmanager
def _logged_errors_raised() -> Iterator[None]:
    """Where a credential plugin fails, the client only logs it, and goes on as nobody."""
    records: list[logging.LogRecord] = []

    def hold_back(record: logging.LogRecord) -> bool:
        records.append(record)
        return False

    logging.root.addFilter(hold_back)
    try:
        yield
    finally:
        logging.root.removeFilter(hold_back)
    if errors := [record for record in records if record.levelno >= logging.ERROR]:
        raise ValueError(f"its credential plugin failed: {errors[0].getMessage()}")
