"""The format of a body that nobody has named one for. Its content counts for more than its Content-Type."""

import re
from collections.abc import Callable
from typing import Any

from apps.common.errors import ExecutionError
from apps.outbound.parsers import json, json_feed
from apps.outbound.parsers.body import Body
from apps.outbound.parsers.csv import guess_delimiter
from apps.outbound.parsers.feed import FEED_ROOT
from apps.outbound.parsers.text import is_web_page

_FIRST_ELEMENT = re.compile(r"<[^?!]")
_HTML_ELEMENT = re.compile(r"<(meta|title|link|script|style|div|main|section|article|table|ul|h1|h2|p)[\s>]", re.I)
_SAMPLE_SIZE = 10_000


def sniff_format(data: bytes, content_type: str = "") -> str:
    body, media_type = Body(data, content_type), content_type.lower()
    start = body.text().lstrip()[:_SAMPLE_SIZE]
    is_fragment = "text/html" in media_type and _HTML_ELEMENT.match(start)
    if is_web_page(start) or is_fragment:
        return "html"
    if start.startswith("<") and (root := _FIRST_ELEMENT.search(start)):
        return "feed" if FEED_ROOT.match(start, root.start()) else "xml"
    if start.startswith(("{", "[")):
        for format, parse in (("feed", json_feed.parse), ("json", json.parse), ("ndjson", json.parse_lines)):
            if _can_parse(parse, body):
                return format
    if "json" in media_type:
        return "json"
    if "csv" in media_type or "tab-separated" in media_type or _is_table(start):
        return "csv"
    return "text" if start else "json"


def _can_parse(parse: Callable[[Body], Any], body: Body) -> bool:
    try:
        parse(body)
    except ExecutionError:
        return False
    return True


def _is_table(start: str) -> bool:
    delimiter, lines = guess_delimiter(start), [line for line in start.splitlines() if line][:5]
    return len(lines) > 1 and all(delimiter in line for line in lines)
