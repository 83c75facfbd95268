"""Template filters for runs, their steps and the bodies of requests and responses."""

import re
from datetime import datetime
from typing import Any

from django import template
from django.utils.html import format_html
from django.utils.safestring import SafeString

from apps.common import jsontext
from apps.common.durations import DAY, HOUR, MINUTE
from apps.credentials.masking import unpack_masked
from apps.dashboard.templatetags.automations import due
from apps.dashboard.templatetags.ui import badge, pretty_json
from apps.runs.models import UNDER_WAY, Run, Status, WaitingReason
from apps.runs.titles import event_title

register = template.Library()

MAX_SHOWN_LENGTH = 20_000
MAX_TITLED_BYTES = 64 * 1024
MAX_INDENT = 20
STEP_ICONS = {
    "succeeded": "check",
    "failed": "x",
    "running": "loader-2",
    "waiting": "hourglass",
    "held": "player-pause",
    "stopped": "hand-stop",
    "skipped": "player-skip-forward",
}
# What a run waits for, and what happens at its due time.
WAITS: dict[str, tuple[str, str]] = {
    WaitingReason.RETRY: ("Waits to retry", "next try"),
    WaitingReason.TIMER: ("In a delay", "goes on"),
    WaitingReason.JOB: ("Waits for a job", "next check"),
    WaitingReason.VALUE: ("Waits for an approval or a callback", "times out"),
    WaitingReason.TURN: ("Waits for an earlier run", "goes on"),
    WaitingReason.RATE: ("Waits for a rate limit", "goes on"),
}

_LOOKS_LIKE_JSON = re.compile(r'\s*(\{\s*["}]|\[\s*([\[\]{"]|(-?[\d.]+|true|false|null)\s*[,\]]))')
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"?|\{\s*\}|\[\s*\]|[{}\[\],:]|[^"{}\[\],:\s][^"{}\[\],:\n]*', re.DOTALL)


@register.filter
def indented(body: str) -> str:
    """Lays JSON out token by token, so a body that was cut short reads as well as a whole one. Other text stays."""
    if not _LOOKS_LIKE_JSON.match(body):
        return jsontext.storable(body)
    parts, depth = [], 0
    for token in _TOKEN.findall(body):
        if token in ("{", "["):
            depth += 1
            parts += [token, _new_line(depth)]
        elif token in ("}", "]"):
            depth -= 1
            parts += [_new_line(depth), token]
        elif token == ",":
            parts += [token, _new_line(depth)]
        else:
            parts.append(": " if token == ":" else token)
    return jsontext.storable("".join(parts))


def _new_line(depth: int) -> str:
    return "\n" + "  " * min(depth, MAX_INDENT)


@register.filter
def as_data(value: Any) -> str:
    text = pretty_json(value)
    return text if len(text) <= MAX_SHOWN_LENGTH else f"{text[:MAX_SHOWN_LENGTH]}\n… The API has the rest."


@register.filter
def run_title(run: Run) -> str:
    """The title of the run's record. A list does not unpack a very large record for it."""
    return event_title(run.event_type, unpack_masked(run.payload)[0]) if len(run.payload) <= MAX_TITLED_BYTES else ""


@register.filter
def span(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    size, unit = next(each for each in ((DAY, "d"), (HOUR, "h"), (MINUTE, "min"), (1, "s")) if seconds >= each[0])
    return f"{seconds / size:.1f}".removesuffix(".0") + f" {unit}"


@register.filter
def until(start: datetime | None, end: datetime | None) -> str:
    return span(max((end - start).total_seconds(), 0)) if start and end else ""


@register.filter
def run_badge(run: Run) -> SafeString:
    """The run's status, told more exactly where the bare word would mislead."""
    if run.status == Status.FAILED and run.superseded_by:
        return badge("superseded")
    if run.status in UNDER_WAY and run.failing_since:
        return badge("retrying")
    if run.waiting_reason == WaitingReason.VALUE:
        return badge("needs_attention", "Needs an answer")
    return badge(run.status)


@register.filter
def wait_in_words(run: Run) -> SafeString | str:
    """What a waiting run waits for, and until when."""
    if not run.waiting_reason:
        return ""
    what, ending = WAITS[run.waiting_reason]
    if not run.due_at:
        return what
    # A lane lets its runs through as soon as the receiver is back.
    return format_html("{} · {} {}{}", what, ending, due(run.due_at), " or sooner" if run.blocked_by else "")


@register.filter
def name_in(automation_id: str, names: dict[str, str]) -> str:
    return names.get(automation_id, "")


@register.filter
def step_icon(state: str) -> str:
    return STEP_ICONS.get(state, "circle-dashed")


@register.filter
def as_message(message: dict[str, Any]) -> str:
    """An attempt's request or response, as it would look on the wire. Of an email, its recipients and subject."""
    if "url" not in message and "status" not in message:
        return pretty_json(message)
    start = " ".join(str(message[part]) for part in ("method", "url", "status") if part in message)
    head = f"{start}\n{header_lines(message)}".strip()
    return jsontext.storable(f"{head}\n\n{indented(message.get('body') or '')}".strip())


@register.filter
def header_lines(message: dict[str, Any]) -> str:
    return jsontext.storable("\n".join(f"{name}: {value}" for name, value in message.get("headers", {}).items()))
