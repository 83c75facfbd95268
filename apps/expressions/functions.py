"""The functions that expressions have besides JSONata's own.

A sandbox process is started often and seldom calls one, so each imports what it needs when it is called.
"""

import re
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

import jlens

from apps.expressions.sandbox.rewriting import LARGEST_EXACT

if TYPE_CHECKING:
    from datetime import datetime

# An expression that is one call of these is not escaped as others are. The call is what counts, and not its result, so
# that no record can ask for this.
URL_PATH, RAW_HTML, NESTED = "$urlPath", "$rawHtml", "$nested"

_NOT_BASE64 = re.compile(r"[\s=]")


def compile_expression(source: str) -> jlens.Expression:
    """The expression, able to call these functions. Raises JlensError."""
    expression = jlens.Expression(source)
    for name, (function, signature) in FUNCTIONS.items():
        expression.register_function(name, function, signature)
    return expression


def well_formed(text: str) -> str:
    """The text with U+FFFD for each lone surrogate, which jlens would refuse."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _of_text(function: Callable[[str], str]) -> tuple[Callable[[str | float | None], str | None], str]:
    """A function of one text, or of a number such as an id, with its signature. It gives nothing for nothing."""
    return (lambda value: None if value is None else function(_as_text(value))), "<(snl)-:s>"


def _as_text(value: str | float) -> str:
    if isinstance(value, str):
        return value
    if abs(value) > LARGEST_EXACT:
        # Only `$string` knows which integer such a float stands for.
        raise ValueError("so large a number needs $string around it")
    return str(int(value) if value == int(value) else value)


def _sha256(text: str) -> str:
    from hashlib import sha256

    return sha256(text.encode()).hexdigest()


def _uuid() -> str:
    from uuid import uuid4

    return str(uuid4())


def _base64_encode(text: str) -> str:
    from base64 import b64encode

    return b64encode(text.encode()).decode()


def _base64_decode(text: str) -> str:
    """Also reads the alphabet for URLs, and text with line breaks or without padding."""
    from base64 import b64decode

    from apps.common.charsets import decode

    digits = _NOT_BASE64.sub("", text)
    try:
        return decode(b64decode(digits + "=" * (-len(digits) % 4), altchars="-_", validate=True))
    except ValueError:
        raise ValueError("$base64decode was given text that is not base64") from None


def _escape_html(text: str) -> str:
    from html import escape

    return escape(text)


def _html_to_text(html: str | float | None, with_urls: bool | None) -> str | None:
    from apps.common.html_text import html_to_text

    return None if html is None else html_to_text(_as_text(html), with_urls=bool(with_urls))


def _read_time(value: Any) -> "datetime | None":
    from datetime import UTC

    from apps.expressions.coercion import as_time

    if value is None or not str(value).strip():
        return None
    moment = as_time(value)
    if moment is None:
        raise ValueError(f'"{value}" is not a time, or could be read two ways')
    return moment.astimezone(UTC)


def _parse_time(value: Any) -> str | None:
    moment = _read_time(value)
    if moment is None:
        return None
    precision = "milliseconds" if moment.microsecond else "seconds"
    return moment.isoformat(timespec=precision).replace("+00:00", "Z")


def _format_time(value: Any, picture: str | None, zone: str | None) -> str | None:
    from zoneinfo import ZoneInfo

    moment = _read_time(value)
    if moment is None:
        return None
    try:
        time_zone = ZoneInfo(zone or "UTC")
    except (KeyError, ValueError, OSError):
        raise ValueError(f'"{zone}" is not a time zone such as Europe/Berlin') from None
    offset = int(moment.astimezone(time_zone).strftime("%z")[:5])
    if offset < 0 and offset % 100:
        # $fromMillis rounds the hours down, so it reads -0330 as four and a half hours behind.
        offset += 100
    arguments = {"millis": round(moment.timestamp() * 1000), "offset": f"{offset:+05}"}
    return _from_millis().evaluate(arguments | ({"picture": picture} if picture else {}))


@cache
def _from_millis() -> jlens.Expression:
    return jlens.Expression("$fromMillis(millis, picture, offset)")


FUNCTIONS: dict[str, tuple[Callable[..., Any], str]] = {
    "sha256": _of_text(_sha256),
    "uuid": (_uuid, "<:s>"),
    # JSONata's own keep only one byte of each character.
    "base64encode": _of_text(_base64_encode),
    "base64decode": _of_text(_base64_decode),
    "parseTime": (_parse_time, "<(snl)-:s>"),
    "formatTime": (_format_time, "<(snl)s?s?:s>"),
    "htmlToText": (_html_to_text, "<(snl)-b?:s>"),
    "escapeHtml": _of_text(_escape_html),
    "rawHtml": _of_text(str),
    "urlPath": _of_text(str),
    "nested": (lambda value: value, "<x:x>"),
}
