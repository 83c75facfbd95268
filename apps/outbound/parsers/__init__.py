"""Bodies as data. Each format has a function that takes a Body, and raises ExecutionError if it cannot be read."""

from collections.abc import Callable
from typing import Any, Literal

from apps.outbound.parsers import csv, feed, html, json, text, xml
from apps.outbound.parsers.body import Body
from apps.outbound.parsers.counting import refuse_too_many_values
from apps.outbound.parsers.sniff_format import sniff_format
from apps.outbound.parsers.tables import table_to_records

__all__ = ["FORMATS", "Body", "Format", "parse", "parse_body", "sniff_format", "table_to_records"]

Format = Literal["json", "ndjson", "xml", "text", "feed", "csv", "html"]

FORMATS: dict[str, Callable[[Body], Any]] = {
    "json": json.parse,
    "ndjson": json.parse_lines,
    "xml": xml.parse,
    "text": text.parse,
    "feed": feed.parse,
    "csv": csv.parse,
    "html": html.parse,
}


def parse(data: bytes, format: str, content_type: str = "") -> Any:
    """Parses a body that stands alone. For the response to a configured request, use `read_body`."""
    return parse_body(Body(data, content_type), format)


def parse_body(body: Body, format: str) -> Any:
    refuse_too_many_values(body, format)
    return FORMATS[format](body)
