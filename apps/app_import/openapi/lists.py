"""Whether an operation lists records and, as far as its description tells, where they are and how it is paged.

The description's example of a response is read by the code that reads a real one when a URL is inspected.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import filterfalse
from typing import Any

import httpx

from apps.app_import.openapi.description import VARIABLE, ApiOperation, Parameter
from apps.app_import.openapi.reading import dict_of, text_of
from apps.expressions.paths import Path, format_path
from apps.polling.discovery import pages
from apps.polling.discovery.fields import normalize_name, propose_key
from apps.polling.discovery.listings import RecordList, listings_in, subject_of
from apps.polling.discovery.proposals import STATE_PARAM

MAX_PAGINATIONS = 4
LARGEST_PAGE = 100

# Each is matched against a whole normalized name.
_CURSOR = re.compile(
    r".*(cursor|(page|paging|next|pagination|continuation|skip)token|marker)"
    r"|(page)?after|next|continu(e|ation)|iterator|bookmark"
)
_LAST_ID = re.compile(r"startingafter|afterid|after")
_PAGE = re.compile(r"(current)?page(number|num|no|nr|index)?")
_OFFSET = re.compile(r"(page)?offset|skip(count)?|start(at|index|position)")
# These are as often times, so they count only beside a page size.
_MAYBE_OFFSET = re.compile(r"start|from|first")
_SIZE = re.compile(r"(page)?(limit|size|len)|(items|results|records)?perpage|count|max(results|items)|top|take")
_LIMIT = re.compile(r"limit|perpage")
_ORDER = re.compile(r".*(sort|order|direction|reverse).*|dir|asc|desc")
_LIST_VERB = re.compile(r"(?i)\W*(list|search|get[ _-]?all)")


@dataclass(frozen=True)
class Listing:
    items: str | None
    key: str | list[str] | None
    # The likeliest first.
    paginations: list[dict[str, Any]]
    sample: Any


def listing_of(operation: ApiOperation, example: Any, api_uses_links: bool) -> Listing | None:
    """None unless it lists records. `example` is one of its response, or None if the description gives no idea.

    `api_uses_links` is whether any of the description's operations has a `Link` header.
    """
    if operation.method != "GET" or (operation.response and not operation.response.is_json):
        return None
    is_paged = bool(_named(operation, _PAGE, _OFFSET, _CURSOR, _LAST_ID, _LIMIT))
    names_a_list = any(_LIST_VERB.match(text_of(operation.written.get(key))) for key in ("operationId", "summary"))
    # Discovery takes the last word of a URL for the name of what it lists.
    words = re.findall(r"[\w.-]{1,100}", VARIABLE.sub("", operation.path))
    url = httpx.URL("https://example.com", path="/" + "".join(words[-1:]))
    best = _best_list(example, url)
    if best and (is_paged or names_a_list or _stands_for_the_response(best, example, url)):
        record = _first_record(best, example)
        key = propose_key([record], [*reversed(best.parts), subject_of(url)]) if record else None
        return Listing(best.items, key, _paginations(operation, example, best, key, api_uses_links), record or None)
    # Many a description leaves a list's response out, or describes one record. A real response will tell.
    paginations = _paginations(operation, example, None, None, api_uses_links)
    says_nothing = len(dict_of(example)) <= 1
    if (paginations and not operation.path.endswith("}")) or (says_nothing and (is_paged or names_a_list)):
        return Listing(None, None, paginations, None)
    return None


def _best_list(example: Any, url: httpx.URL) -> RecordList | None:
    if not isinstance(example, dict | list):
        return None
    found = [each for each in listings_in(example, "json", url) if each.shape == "list"]
    # In an example every list has one element, so its size cannot tell the records from the rest, and its fields can.
    with_fields = [each for each in found if _first_record(each, example) and not each.is_auxiliary]
    if found and found[0].has_usual_name:
        return found[0]
    return next(iter(with_fields or (each for each in found if len(each.parts) <= 1 or each.has_fields)), None)


def _first_record(listing: RecordList, example: Any) -> dict[str, Any]:
    records = Path(listing.parts).get(example) if listing.parts else example
    return dict_of(records[0]) if records else {}


def _stands_for_the_response(listing: RecordList, example: Any, url: httpx.URL) -> bool:
    """Whether the list is what was asked for, and not a part of one record, as the lines of an order are."""
    if not listing.parts:
        return True
    is_named_so = listing.has_usual_name or listing.name == normalize_name(subject_of(url))
    return len(listing.parts) <= 2 and (is_named_so or (len(example) <= 3 and len(listing.parts) == 1))


def _paginations(
    operation: ApiOperation, example: Any, listing: RecordList | None, key: Any, api_uses_links: bool
) -> list[dict[str, Any]]:
    items = listing.items if listing else None
    fields = [each for each in pages.values_in(example, skip=items) if not isinstance(each.value, list)]
    flags = [each.path for each in fields if pages.HAS_MORE.fullmatch(each.name) and isinstance(each.value, bool)]
    found = [*_by_url(operation, fields), *_by_cursor(operation, fields), *_by_number(operation)]
    if listing and key == "id":
        last_id = format_path((*listing.parts, -1, "id"))
        found += [{"type": "cursor", "path": last_id, "param": each.name} for each in _last_id_parameters(operation)]
    if not found and api_uses_links and _named(operation, _CURSOR):
        found = [{"type": "link"}]
    return [each | ({"has_more": flags[0]} if flags else {}) for each in found[:MAX_PAGINATIONS]]


def has_link_header(operation: ApiOperation) -> bool:
    return "link" in map(str.lower, operation.response_headers)


def _by_url(operation: ApiOperation, fields: list[pages.Value]) -> Iterator[dict[str, Any]]:
    if has_link_header(operation):
        yield {"type": "link"}
    takes_a_cursor = bool(_named(operation, _CURSOR))
    for field in fields:
        if pages.NEXT_URL.fullmatch(field.name) and isinstance(field.value, str):
            # A bare `next` or `next_page` may as well be a cursor or a number.
            is_named_so = field.name.endswith(("url", "uri", "link", "href"))
            may_be_url = field.name.endswith("next") and not takes_a_cursor
            if is_named_so or may_be_url or pages.is_url(field.value):
                yield {"type": "next_url", "path": field.path}


def _by_cursor(operation: ApiOperation, fields: list[pages.Value]) -> Iterator[dict[str, Any]]:
    parameters = _named(operation, _CURSOR) + list(filter(_is_cursor, _named(operation, _OFFSET, _PAGE)))
    parameters = [each for each in parameters if not re.search("before|prev|ending", each.name.lower())]
    for parameter in parameters:
        name = normalize_name(parameter.name)
        cursors = [
            field
            for field in fields
            if not isinstance(field.value, bool)
            and not pages.is_url(field.value)
            and "prev" not in field.name
            and (pages.NEXT_CURSOR.fullmatch(field.name) or field.name.rpartition(".")[2] in (name, f"next{name}"))
        ]
        # One that does not say that it leads on may be the position of this page.
        cursors.sort(key=lambda field: not re.search("next|end|after|continu", field.name))
        if cursors:
            yield {"type": "cursor", "path": cursors[0].path, "param": parameter.name}
        for header in operation.response_headers:
            if pages.header_meaning(header) == "next":
                yield {"type": "cursor", "header": header, "param": parameter.name}


def _by_number(operation: ApiOperation) -> Iterator[dict[str, Any]]:
    for parameter in filterfalse(_is_cursor, _named(operation, _PAGE)):
        keywords = parameter.shape.keywords
        counts_from_zero = keywords.get("default", keywords.get("minimum")) in (0, "0")
        for start in (0, 1) if counts_from_zero else (1, 0):
            yield {"type": "page", "param": parameter.name, "start": start}
    offsets = list(filterfalse(_is_cursor, _named(operation, _OFFSET)))
    if _named(operation, _SIZE):
        offsets += [each for each in _named(operation, _MAYBE_OFFSET) if _is_number(each) and not _is_time(each)]
    for parameter in offsets:
        keywords = parameter.shape.keywords
        counts_from_one = keywords.get("default", keywords.get("minimum")) in (1, "1")
        yield {"type": "offset", "param": parameter.name, "start": int(counts_from_one)}


def _last_id_parameters(operation: ApiOperation) -> list[Parameter]:
    """Those that take the id of a page's last record. A bare `after` is as often a time, so it has to say so."""
    return [
        each
        for each in _named(operation, _LAST_ID)
        if each.name != "after" or re.search(r"\b(ID|id|identifier)\b", each.description)
    ]


def page_size(operation: ApiOperation) -> tuple[str, int] | None:
    """The parameter for a page's size and a good value for it, if the description says how large that may be."""
    for parameter in filter(_is_number, _named(operation, _SIZE)):
        maximum = parameter.shape.keywords.get("maximum")
        if isinstance(maximum, int | float) and maximum >= 1:
            return parameter.name, int(min(maximum, LARGEST_PAGE))
    return None


def changes_the_order(name: str) -> bool:
    """Whether a parameter can put a new record anywhere in the list, by sorting it or by selecting on a state."""
    return any(pattern.fullmatch(normalize_name(name)) for pattern in (_ORDER, STATE_PARAM))


def _named(operation: ApiOperation, *patterns: re.Pattern[str]) -> list[Parameter]:
    in_query = (each for each in operation.parameters if each.place == "query" and len(each.name) <= 100)
    return [each for each in in_query if any(pattern.fullmatch(normalize_name(each.name)) for pattern in patterns)]


def _is_cursor(parameter: Parameter) -> bool:
    """Whether a parameter that is named as a number is one in name only."""
    words = f"{parameter.description} {text_of(parameter.shape.keywords.get('description'))}"
    return not _is_number(parameter) and bool(re.search(r"(?i)cursor|token|opaque", words))


def _is_time(parameter: Parameter) -> bool:
    return bool(re.search(r"(?i)time|date|created|epoch", parameter.description))


def _is_number(parameter: Parameter) -> bool:
    return parameter.shape.type in ("integer", "number")
