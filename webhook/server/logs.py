"""One JSON object a line, on standard error."""

import logging
import sys
import traceback
from datetime import UTC, datetime

import msgspec

from webhook.admission.pods import Answer

_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message"}


def write(level: str, message: str, **fields: object) -> None:
    record = {"time": datetime.now(UTC), "level": level, "message": message, **fields}
    sys.stderr.buffer.write(msgspec.json.encode(record, enc_hook=str) + b"\n")
    sys.stderr.buffer.flush()


def write_decision(answer: Answer) -> None:
    """Names only, never the pod's body. It skips `logging`, which would triple its cost."""
    level = "error" if answer.decision.outcome == "error" else "info"
    write(level, "decision", **answer.log_fields())


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        fields = {key: value for key, value in vars(record).items() if key not in _STANDARD_FIELDS}
        if record.exc_info:
            fields["traceback"] = "".join(traceback.format_exception(*record.exc_info))
        write(record.levelname.lower(), record.getMessage(), **fields)


def capture_logging() -> None:
    """Sends all of `logging` here: ours, gunicorn's and the libraries'."""
    logging.basicConfig(level=logging.INFO, handlers=[_Handler()], force=True)
    logging.captureWarnings(True)
    gunicorn = logging.getLogger("gunicorn.error")
    gunicorn.handlers.clear()
    gunicorn.propagate = True
    gunicorn.setLevel(logging.WARNING)  # It would announce an http:// address: TLS is our work.
