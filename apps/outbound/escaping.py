"""Escaping an inserted value for its place in a URL, header or body, so that it stays text."""

import re
from base64 import b64encode
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import quote
from xml.sax.saxutils import escape

from apps.common import jsontext
from apps.common.errors import ExecutionError
from apps.expressions.functions import RAW_HTML, URL_PATH
from apps.expressions.jsonata import Expression
from apps.expressions.paths import MISSING
from apps.expressions.templates import as_text

Resolved = Sequence[tuple[object, Any]]
"""A template's pieces with their values. A piece that is a str is the author's own text."""

_CONTROLS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]+")
_SURROGATES = re.compile(r"[\ud800-\udfff]")
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_XML_ENTITIES = {'"': "&quot;", "'": "&apos;", "\r": "&#13;"}
_JSON_QUOTE_OR_ESCAPE = re.compile(r'\\.|"')

_PAST_HOST = re.compile(r"[^/?#]*//[^/?#]*[/?#]")
_PATH_END = re.compile(r"[?#]")
_DOT_SEGMENT = re.compile(r"(?<=/)\.\.?(?=/|\Z)")
_BEFORE_HOST = re.compile(r"[^/?#]*@")
_HOST_PART = re.compile(r"[\w.-]*(:[0-9]+)?|\[[0-9A-Fa-f:.]+\](:[0-9]+)?")


def percent_encode(text: str) -> str:
    return quote(text, safe="", errors="replace")


def basic_authorization(username: str, password: str) -> str:
    return "Basic " + b64encode(f"{username}:{password}".encode(errors="replace")).decode()


def header_text(text: str) -> str:
    """A header's value, on one line. Text beyond ASCII is sent as UTF-8, as curl sends it."""
    if not text.isprintable():
        text = _SURROGATES.sub("\ufffd", _CONTROLS.sub(" ", text))
    return text.strip()


def url_text(resolved: Resolved) -> tuple[str, bool]:
    """The URL, and whether an expression had a say in its host."""
    url, host_is_computed = "", False
    inserted_spans = []
    for index, (piece, value) in enumerate(resolved):
        text = as_text(value)
        if isinstance(piece, str):
            url += text
        elif _PAST_HOST.match(url):
            segments = text.split("/") if _is_call_of(URL_PATH, piece) else [text]
            inserted = "/".join(map(percent_encode, segments))
            inserted_spans.append((len(url), len(url) + len(inserted)))
            url += inserted
        elif url and _is_in_login(resolved[index:]):
            url += percent_encode(text)
        else:
            host_is_computed |= isinstance(piece, Expression)
            url += _host_part(text) if index else text.strip()
    _refuse_dot_segments(url, inserted_spans)
    return url, host_is_computed


def _is_call_of(function: str, piece: object) -> bool:
    return isinstance(piece, Expression) and piece.sole_call == function


def _is_in_login(rest: Resolved) -> bool:
    """Whether these last pieces of a URL begin inside its `user:password@`."""
    return bool(_BEFORE_HOST.match("".join(piece for piece, _ in rest if isinstance(piece, str))))


def _host_part(text: str) -> str:
    text = text.strip()
    if not _HOST_PART.fullmatch(text):
        raise ExecutionError(
            "A value inserted into the URL's host has characters that a host cannot have. "
            "If it is meant for the path, write a / before it."
        )
    return text


def _refuse_dot_segments(url: str, inserted_spans: Sequence[tuple[int, int]]) -> None:
    """Refuses an inserted path segment of `.` or `..`. Escaping is no help: servers read `%2E%2E` as `..`."""
    for segment in _DOT_SEGMENT.finditer(_PATH_END.split(url, maxsplit=1)[0]):
        if any(start <= segment.end() and segment.start() <= end for start, end in inserted_spans):
            raise ExecutionError(
                "A value inserted into the URL's path is `.` or `..`, which would lead to another URL."
            )


def json_text(resolved: Resolved) -> str:
    """JSON text. Between quotes an inserted value is part of that string, and elsewhere it is one JSON value."""
    parts, is_quoted = [], False
    for piece, value in resolved:
        if isinstance(piece, str):
            parts.append(piece)
            is_quoted ^= _JSON_QUOTE_OR_ESCAPE.findall(piece).count('"') % 2 == 1
        elif is_quoted:
            parts.append(jsontext.dumps(as_text(value)).decode()[1:-1])
        else:
            parts.append(jsontext.dumps(None if value is MISSING else value).decode())
    return "".join(parts)


def xml_text(resolved: Resolved) -> str:
    """XML or HTML text, with inserted values escaped."""
    parts, in_cdata = [], False
    for piece, value in resolved:
        if isinstance(piece, str):
            parts.append(piece)
            opened, closed = piece.rfind("<![CDATA["), piece.rfind("]]>")
            if opened != closed:
                in_cdata = opened > closed
        elif _is_call_of(RAW_HTML, piece):
            parts.append(as_text(value))
        else:
            text = escape(_NOT_IN_XML.sub("\ufffd", as_text(value)), _XML_ENTITIES)
            # CDATA has no escapes, so the section is closed around a value that could end it.
            parts.append(f"]]>{text}<![CDATA[" if in_cdata and (text != value or "]" in text) else text)
    return "".join(parts)


def form_text(resolved: Resolved) -> str:
    return "".join(piece if isinstance(piece, str) else percent_encode(as_text(value)) for piece, value in resolved)


def plain_text(resolved: Resolved) -> str:
    return "".join(as_text(value) for _, value in resolved)


def writer_for(content_type: str) -> Callable[[Resolved], str]:
    """The function that writes a body of this content type."""
    media_type = content_type.partition(";")[0].strip().lower()
    if "json" in media_type:
        return json_text
    if media_type.endswith(("xml", "html")):
        return xml_text
    return form_text if media_type == "application/x-www-form-urlencoded" else plain_text
