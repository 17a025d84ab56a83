"""The API server, on plain dicts.

The client's typed models are left out: they drop unknown fields, and cost up to 70 MiB.
"""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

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


class ClusterError(Exception):
    """One line for an operator. `status` is the HTTP status, or 0 if there was no answer."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(" ".join(message.split()))
        self.status = status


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
            config.load_kube_config(path, context, configuration, persist_config=False)
        except yaml.YAMLError:  # Its message quotes the file, which holds credentials.
            raise ClusterError("cannot use the kubeconfig: it is not valid YAML") from None
        except (config.ConfigException, OSError, ValueError, TypeError, AttributeError) as error:
            raise ClusterError(f"cannot use the kubeconfig: {error}") from None
        return cls(configuration)

    @classmethod
    def in_cluster(cls) -> "Api":
        configuration = client.Configuration()
        try:
            config.load_incluster_config(configuration)
        except config.ConfigException as error:
            raise ClusterError(f"not running in a cluster: {error}") from None
        return cls(configuration)

    def get(self, path: str, **query: object) -> Json:
        return self._call("GET", path, query)

    def find(self, path: str) -> Json | None:
        try:
            return self.get(path)
        except ClusterError as error:
            if error.status == 404:
                return None
            raise

    def create(self, collection: str, body: Json, **query: object) -> Json:
        return self._call("POST", collection, query, body)

    def update(self, path: str, body: Json) -> Json:
        """Fails with status 409 if the object has changed since `body` was read."""
        return self._call("PUT", path, {}, body)

    def pages(self, collection: str, **query: object) -> Iterator[Json]:
        query["limit"] = _PAGE_SIZE
        while True:
            page = self.get(collection, **query)
            yield page
            if not (token := page["metadata"].get("continue")):
                return
            query["continue"] = token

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

    def _call(self, method: str, path: str, query: Json, body: Json | None = None) -> Json:
        with self._open(method, path, query, body, _READ_SECONDS) as response:
            return msgspec.json.decode(response.data, type=Json)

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
    return ClusterError(
        msgspec.json.decode(response.data, type=Json).get("message", ""), response.status
    )
