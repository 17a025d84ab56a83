"""The HTTPS paths."""

import time
from typing import Any

import gevent
from flask import Flask, Request, Response, request
from gunicorn.http.errors import ParseException
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge
from werkzeug.routing import MapAdapter

from webhook.admission.pods import review_pod
from webhook.admission.review import MAX_REVIEW_BYTES, Malformed, envelope
from webhook.admission.rules_edit import review_rules_edit
from webhook.placement.facts import Companion, Facts
from webhook.server import logs
from webhook.server.metrics import Metrics
from webhook.server.state import State

_TOO_LARGE = "a review may be at most 8 MiB"


class _App(Flask):
    def create_url_adapter(self, request: Request | None) -> MapAdapter | None:
        """Routes by path and method alone. flask's own also works out hosts, to build links."""
        if request is None:
            return None
        return MapAdapter(self.url_map, "", "/", "", "https", request.path, request.method)


class _Review(Response):
    def get_wsgi_response(self, environ: Any) -> Any:
        """As it is. werkzeug's own copies the headers to mend redirects and empty replies."""
        return self.response, self.status, self.headers.to_wsgi_list()


def create_app(state: State, metrics: Metrics) -> Flask:
    app = _App("jobpack", static_folder=None)

    @app.post("/mutate")
    def mutate() -> Response:
        started = time.perf_counter()
        body = _body()
        companion = Companion(
            state.scheduler_name, None if state.scheduler_alive() else "scheduler-down"
        )
        answer = review_pod(body, state.rules.rules, Facts(companion, state.namespace_labels))
        metrics.record(answer.decision, time.perf_counter() - started)
        logs.write_decision(answer)
        return _Review(answer.body, content_type="application/json")

    @app.post("/validate")
    def validate() -> Response:
        body = _body()
        uid = envelope(body).uid
        # In a thread, so that pods are not kept waiting while a large file is checked.
        reply, error = gevent.get_hub().threadpool.apply(review_rules_edit, (uid, body))
        if error:
            logs.write("error", "a rules edit went through unchecked", error=repr(error))
        return _Review(reply, content_type="application/json")

    @app.get("/healthz")
    def healthz() -> Response:
        return _text("ok", 200)

    @app.get("/readyz")
    def readyz() -> Response:
        reason = state.unready()
        return _text(reason, 503) if reason else _text("ok", 200)

    @app.errorhandler(Malformed)
    def malformed(error: Malformed) -> Response:
        logs.write("warning", "malformed request", error=str(error)[:300])
        return _text(str(error), 400)

    @app.errorhandler(HTTPException)
    def refused(error: HTTPException) -> Response:
        return _text(_TOO_LARGE if error.code == 413 else error.name, error.code or 400)

    return app


def _body() -> bytes:
    """Straight from gunicorn, which knows where a body ends. flask would copy it twice more."""
    environ = request.environ
    if int(environ["CONTENT_LENGTH"] or 0) > MAX_REVIEW_BYTES:
        raise RequestEntityTooLarge
    try:
        body: bytes = environ["wsgi.input"].read(MAX_REVIEW_BYTES + 1)
    except (OSError, ParseException) as error:
        raise Malformed(f"the body could not be read: {type(error).__name__}") from None
    if len(body) > MAX_REVIEW_BYTES:
        raise RequestEntityTooLarge
    return body


def _text(message: str, status: int) -> Response:
    return Response(message + "\n", status, content_type="text/plain; charset=utf-8")
