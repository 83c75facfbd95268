"""A response, read to its end."""

import re
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from typing import Any, NamedTuple

import httpx

from apps.common.durations import DAY
from apps.common.offload import offload
from apps.outbound.local_file import LocalFile
from apps.outbound.parsers import Body, parse_body
from apps.outbound.schema import RequestFields
from apps.outbound.urls import parse_url

# httpx's reading of Link splits a URL at `;` and misses `rel="next last"`.
_LINK = re.compile(r"<([^<>]*)>([^<]*)")
_RELATIONS = re.compile(r""";\s*rel\s*=\s*("[^"]*"|[^\s,;]+)""", re.IGNORECASE)
_SECONDS = re.compile(r"[0-9]+(\.[0-9]+)?")
# Last-Modified counts whole seconds, and a source may take a few more between reading its data and dating its answer.
_SETTLING_SECONDS = 5


@dataclass(slots=True, repr=False)
class OutboundResponse:
    status: int
    headers: Mapping[str, str]
    body: bytes
    url: httpx.URL
    content_was_dropped: bool = False
    """A redirect said that the address has moved, and the request's body could not go along. Nobody received it."""
    redirects: tuple[int, ...] = ()
    """The statuses of the redirects that were followed to get here, in order."""
    file: LocalFile | None = None
    """In place of `body`, if the request's `file_rule` makes it a file. Whoever sent the request closes it."""

    @property
    def retryable(self) -> bool:
        return self.status in (408, 429) or self.status >= 500

    @property
    def content_type(self) -> str:
        return self.headers.get("content-type", "")

    @property
    def text(self) -> str:
        return Body(self.body, self.content_type).text()

    @property
    def next_link(self) -> str | None:
        """Absolute, because after a redirect it is relative to another URL than the one that was asked for."""
        for target, parameters in _LINK.findall(self.headers.get("link", "")):
            relations = _RELATIONS.search(parameters)
            if target and relations and "next" in relations[1].strip("\"'").lower().split():
                return str(parse_url(target, self.url))
        return None

    @property
    def retry_after(self) -> float | None:
        value = self.headers.get("retry-after", "").strip()
        if not value:
            return None
        if _SECONDS.fullmatch(value):
            return min(float(value), DAY)
        if (moment := _timestamp(value)) is None:
            return None
        return min(max(moment - time.time(), 0), DAY)

    @property
    def was_just_modified(self) -> bool:
        """Whether its Last-Modified is so recent, by the source's clock, that a later change could have the same."""
        value = self.headers.get("last-modified")
        if not value or (modified_at := _timestamp(value)) is None:
            return False
        return (_timestamp(self.headers.get("date", "")) or time.time()) - modified_at < _SETTLING_SECONDS

    def header_dict(self) -> dict[str, str]:
        return {name.lower(): value for name, value in self.headers.items()}


def _timestamp(http_date: str) -> float | None:
    try:
        parts = parsedate_tz(http_date)
        return float(mktime_tz(parts)) if parts else None
    except (ValueError, OverflowError):
        return None


class Parsed(NamedTuple):
    """A response's body as data."""

    value: Any
    guesses: dict[str, Any]
    """What the parser had to guess, such as a CSV's separator. Given back with a later response, it is kept to."""
    warnings: list[str]


async def read_body(
    response: OutboundResponse,
    fields: RequestFields,
    guesses: dict[str, Any] | None = None,
    known_ids: Collection[str] = (),
) -> Parsed:
    """Parses the body as the request says. Raises ExecutionError."""
    body = Body(
        response.body, response.content_type, response.url, fields.columns, fields.delimiter, dict(guesses or {})
    )
    body.items, body.fields, body.known_ids = fields.items_selector, fields.fields, known_ids
    value = await offload(len(response.body), parse_body, body, fields.format)
    return Parsed(value, body.guesses, body.warnings)
