"""The first pass over a source that release 0.1 last read.

That release misread some text, and named rows and feed entries differently, so what it stored cannot be migrated
without the source's records. Here each listed record takes over what was remembered about it, and none fires again.
"""

import html
import re
from collections import defaultdict
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from apps.common import jsontext
from apps.outbound.parsers.feed_entries import has_own_id
from apps.outbound.parsers.sanitize_feed import with_entities_replaced
from apps.polling.context import PollContext
from apps.polling.extract import Record
from apps.polling.identity import HASH_PREFIX, storable_key
from apps.polling.rows import cells_of
from apps.polling.state import DedupState, SeenRecord

# The fields of a feed entry that are now cleaned up, or made absolute.
_REREAD_FIELDS = ("id", "link", "published", "updated", "enclosures")
_MARKUP_AND_SPACING = re.compile(r"<[^<>]*>|\W+")


async def match_remembered(records: list[Record], dedup: DedupState, context: PollContext) -> None:
    identity, listing = context.compiled_trigger.identity, dedup.listing
    if identity.follows_rows:
        await _follow_numbered_rows(records, dedup, context)
        return
    is_feed = context.compiled_trigger.trigger.format == "feed"
    page = dict(zip(identity.keys(records, context.masker), records, strict=True))
    unclaimed = listing.keys.keys() - listing.met - page.keys()
    hashed = [key for key in unclaimed if key.startswith(HASH_PREFIX)]
    by_content = defaultdict(list)
    for key, seen in (await dedup.recall(hashed, context.batcher, context.credentials)).items():
        by_content[_content(seen.record, is_feed)].append(key)

    # It left the entities that a feed declares as they were written.
    entities = dedup.state.guesses.get("entities", {})
    as_written = {storable_key(with_entities_replaced(key, entities)): key for key in unclaimed} if entities else {}

    old_keys = {}
    # From the end: where entries share a link, the remembered one is the oldest.
    for key, record in reversed(page.items()):
        if key in listing.keys:
            old_keys[key] = key
            continue
        candidates = [*by_content[_content(record, is_feed)], _as_windows_1252(key), *_links(record, is_feed)]
        candidates += [as_written[each] for each in (key, *candidates) if each in as_written]
        if old_key := next((each for each in candidates if each in unclaimed), None):
            old_keys[key] = old_key
            unclaimed.remove(old_key)

    remembered = await dedup.recall(old_keys.values(), context.batcher, context.credentials)
    for key, old_key in old_keys.items():
        if old_key in remembered:
            dedup.forget(old_key)
            dedup.write(key, _as_read_today(remembered[old_key], page[key], is_feed))
    listing.rename({old_key: key for key, old_key in old_keys.items()})


async def _follow_numbered_rows(records: list[Record], dedup: DedupState, context: PollContext) -> None:
    """A row's key was its number. Its content is the stored version or, failing that, what stands there now."""
    listing = dedup.listing
    numbers = sorted(filter(str.isdecimal, listing.keys.keys() - listing.rows.keys()), key=int)
    remembered = await dedup.recall(numbers, context.batcher, context.credentials)
    listed = {str(record["_row"]): record for record in records}
    for number in numbers:
        stored = remembered[number].record if number in remembered else None
        if record := stored or listed.get(number):
            listing.rows[number] = cells_of(record)


def _as_read_today(seen: SeenRecord, record: Record, is_feed: bool) -> SeenRecord:
    if seen.record is not None and _content(seen.record, is_feed) == _content(record, is_feed):
        return replace(seen, record=record)
    return seen


def _content(record: Any, is_feed: bool) -> bytes:
    """What both releases read alike in a record."""
    record = _repaired(record)
    if is_feed:
        record = {name: value for name, value in record.items() if name not in _REREAD_FIELDS}
        # Feeds often escape a title twice.
        record["title"] = _MARKUP_AND_SPACING.sub("", html.unescape(html.unescape(record.get("title") or "")))
    return jsontext.dumps(record, sort_keys=True)


def _repaired(value: Any) -> Any:
    """Undoes reading UTF-8 as Windows-1252, which one bad byte anywhere in a body used to cause."""
    if isinstance(value, dict):
        return {_repaired(name): _repaired(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_repaired(each) for each in value]
    if isinstance(value, str):
        with suppress(UnicodeError):
            return value.encode("cp1252").decode()
    return value


def _as_windows_1252(key: str) -> str:
    return key.encode(errors="replace").decode("cp1252", errors="replace")


def _links(record: Record, is_feed: bool) -> list[str]:
    """An entry with no guid was known by its link, as the feed wrote it or as its `xml:base` completed it."""
    if not is_feed or not record["id"] or has_own_id(record):
        return []
    return [storable_key(record["id"].rpartition("#")[0]), storable_key(record["link"])]
