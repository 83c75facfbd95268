"""Log lines, as JSON for collectors or as text for people."""

import json
import logging
import re
from datetime import UTC, datetime
from typing import Any

FIELDS = ("account", "automation", "session", "run")
_HOOK_TOKEN = re.compile(r"(/hooks/(?:resume/)?\w+/)[\w/-]+")


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(self.entry(record))

    def entry(self, record: logging.LogRecord) -> dict[str, Any]:
        message = record.getMessage()
        if record.exc_info:
            message += "\n" + self.formatException(record.exc_info)
        return {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": _without_tokens(message, getattr(record, "request", None)),
        } | {name: value for name in FIELDS if (value := getattr(record, name, None))}


class TextFormatter(JsonFormatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = self.entry(record)
        fields = "".join(f"{name}={entry[name]} " for name in FIELDS if name in entry)
        return f"{entry['time']} {record.levelname} {fields}{entry['message']}"


def _without_tokens(message: str, request: Any) -> str:
    """The message with its request named by view, because the URLs of hooks, invitations and resets hold tokens."""
    if match := getattr(request, "resolver_match", None):
        message = message.replace(request.path, f"<{match.view_name}>", 1)
    return _HOOK_TOKEN.sub(r"\1…", message)
