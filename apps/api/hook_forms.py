"""Splitting a webhook's form into its values, with every byte kept.

Django's parsers replace what is not UTF-8, and drop a part whose name or file name they cannot use.
"""

import binascii
from collections import deque
from collections.abc import Iterable, Iterator
from email.message import Message
from email.utils import collapse_rfc2231_value
from itertools import takewhile
from typing import Any, NamedTuple, cast
from urllib.parse import parse_qsl

from django.conf import settings
from django.core.exceptions import TooManyFieldsSent
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError

from apps.common.charsets import decode
from apps.common.errors import Invalid
from apps.outbound.local_file import LocalFile
from apps.outbound.parsers.body import charset_label

_CUT_SHORT = "The body was cut short, or its Content-Type does not name its boundary."

# A part's headers, a piece of its content, or None at its end.
_Event = dict[str, str] | bytes | None


class Part(NamedTuple):
    """One part of a multipart form. Its headers are named in lower case."""

    name: str
    headers: dict[str, str]
    has_file_name: bool
    content: LocalFile


def as_object(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """A repeated name gives a list."""
    values: dict[str, list[Any]] = {}
    for name, value in pairs:
        values.setdefault(name, []).append(value)
    return {name: each if len(each) > 1 else each[0] for name, each in values.items()}


def url_encoded(body: bytes, content_type: str = "") -> dict[str, Any]:
    """Raises TooManyFieldsSent."""
    charset, limit = charset_label(content_type), settings.DATA_UPLOAD_MAX_NUMBER_FIELDS
    try:
        # Latin-1 keeps the bytes as they are.
        pairs = parse_qsl(body.decode("latin-1"), keep_blank_values=True, encoding="latin-1", max_num_fields=limit)
    except ValueError:
        raise TooManyFieldsSent from None
    return as_object(
        (decode(name.encode("latin-1"), charset), decode(value.encode("latin-1"), charset)) for name, value in pairs
    )


def parts(body: Iterable[bytes], boundary: str) -> Iterator[Part]:
    """The parts in their order. The caller closes the content of each. Raises Invalid."""
    if not (boundary and boundary.isascii()):
        raise Invalid.at("", _CUT_SHORT)
    events = _events(body, boundary)
    try:
        for headers in cast(Iterator[dict[str, str]], events):
            chunks = cast(Iterator[bytes], takewhile(lambda event: event is not None, events))
            if headers.get("content-transfer-encoding", "").lower() == "base64":
                chunks = _from_base64(chunks)
            message = Message()
            message["Content-Disposition"] = headers.get("content-disposition", "")
            name = collapse_rfc2231_value(message.get_param("name", "", "Content-Disposition"))
            yield Part(name, headers, bool(message.get_filename()), LocalFile.from_chunks(chunks))
    except (FormParserError, binascii.Error) as error:
        raise Invalid.at("", f"The body is not valid multipart. {error}") from None


def _events(body: Iterable[bytes], boundary: str) -> Iterator[_Event]:
    events: deque[_Event] = deque()
    name, value, headers, is_whole = bytearray(), bytearray(), {}, False

    def end_header() -> None:
        headers[name.decode("latin-1").lower()] = decode(bytes(value)).strip()
        name.clear()
        value.clear()

    def end_form() -> None:
        nonlocal is_whole
        is_whole = True

    parser = MultipartParser(
        boundary,
        {
            "on_part_begin": headers.clear,
            "on_header_field": lambda data, start, end: name.extend(data[start:end]),
            "on_header_value": lambda data, start, end: value.extend(data[start:end]),
            "on_header_end": end_header,
            "on_headers_finished": lambda: events.append(headers.copy()),
            "on_part_data": lambda data, start, end: events.append(data[start:end]),
            "on_part_end": lambda: events.append(None),
            "on_end": end_form,
        },
    )
    for chunk in body:
        parser.write(chunk)
        while events:
            yield events.popleft()
    if not is_whole:
        raise Invalid.at("", _CUT_SHORT)


def _from_base64(chunks: Iterable[bytes]) -> Iterator[bytes]:
    rest = b""
    for chunk in chunks:
        rest += b"".join(chunk.split())
        whole = len(rest) // 4 * 4
        yield binascii.a2b_base64(rest[:whole])
        rest = rest[whole:]
    yield binascii.a2b_base64(rest)
