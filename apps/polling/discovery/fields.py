"""What the fields of sample records suggest: their key, their creation time and their order.

A wrong guess would hide records, so a field is only proposed if both its name and its values fit.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

from apps.common import jsontext
from apps.expressions.coercion import as_number, as_time
from apps.expressions.fields import find_fields
from apps.expressions.paths import Path, format_path
from apps.polling.extract import Record
from apps.polling.identity import key_text

MAX_FIELDS = 200
MAX_FIELD_DEPTH = 4
MAX_PATH_LENGTH = 200
SAMPLE_SIZE = 20
# Fewer values than this are in descending order by chance too often.
MIN_VALUES_FOR_ORDER = 5

_ID_NAMES = ("id", "uuid", "guid", "gid", "uid", "sid", "oid", "objectid", "sysid", "key", "sha")
_OTHER_KEY_NAMES = ("number", "sku", "slug", "permalink", "link", "url", "href", "ts")
# Objects that hold a record's own fields. Any other object, such as `customer`, describes something else.
_WRAPPERS = frozenset({"node", "data", "source", "attributes", "properties", "fields", "sys", "id"})
_CREATED = re.compile(r"(date|time)?(created?|creation|inserted)(at|on|time|date|datetime|timestamp)?(utc|gmt)?")
_PUBLISHED = re.compile(r"(date)?published(at|on|time|date|utc)?|pubdate")


@lru_cache(maxsize=1024)
def normalize_name(name: str | int) -> str:
    """The name in lower case without punctuation, so that `nextPageToken` and `Next-Page-Token` are equal."""
    return re.sub(r"[^a-z0-9]", "", str(name).lower())


def fields_of(records: Sequence[Record]) -> list[str]:
    """The path of every value in the records, in the order of first appearance. A list counts as one value."""
    fields = find_fields(records, max_depth=MAX_FIELD_DEPTH, max_fields=MAX_FIELDS)
    parents = {parts[:-1] for parts in fields}
    return [format_path(parts) for parts in fields if parts not in parents]


def _own_fields(records: Sequence[Record]) -> list[Path]:
    """The fields that describe the record itself, the least nested first."""
    paths = [Path.parse(field) for field in fields_of(records[:SAMPLE_SIZE]) if len(field) < MAX_PATH_LENGTH]
    own = [path for path in paths if _WRAPPERS.issuperset(map(normalize_name, path.parts[:-1]))]
    return sorted(own, key=lambda path: len(path.parts))


def propose_key(records: Sequence[Record], subjects: Sequence[str]) -> str | list[str] | None:
    """The field, or pair of fields, that identifies a record.

    `subjects` are words for what is listed: among `orders`, `order_id` is a key and `customer_id` is not.
    """
    records = list({jsontext.dumps(record): record for record in records}.values())
    paths = _own_fields(records)
    for name in (*_ID_NAMES, *_id_names_for(subjects), *_OTHER_KEY_NAMES):
        for path in paths:
            if normalize_name(path.parts[-1]) == name and is_unique([path], records):
                return str(path)
    # Kubernetes, and the APIs that follow it. Elsewhere `metadata` is the user's own, so it is no wrapper.
    if records and is_unique([Path.parse("metadata.uid")], records):
        return "metadata.uid"
    # With no `key`, the trigger would take a repeated `id` and see only the first of the records that share it.
    for default in paths:
        if default.parts in (("id",), ("key",)):
            return next(([str(default), str(path)] for path in paths if is_unique([default, path], records)), None)
    return None


def _id_names_for(subjects: Sequence[str]) -> list[str]:
    singulars = []
    for word in map(normalize_name, subjects):
        singulars += [word[:-1], word[:-2], word[:-3] + "y", word]
    return [word + ending for ending in ("id", "number", "no") for word in singulars if len(word) > 2]


def is_unique(paths: list[Path], records: Sequence[Record]) -> bool:
    keys = {tuple(key_text(path.get(record)) for path in paths) for record in records}
    return len(keys) == len(records) and all(map(all, keys))


def propose_created_at(records: Sequence[Record]) -> str | None:
    """The field that says when each record was made. A date of publication will not do, as it can be set back."""
    for path in _fields_named(_CREATED, records):
        if all(as_time(path.get(record)) for record in records[:SAMPLE_SIZE]):
            return str(path)
    return None


def is_newest_first(records: Sequence[Record]) -> bool:
    """Whether the records descend by creation time or, if they have none, by a numeric id."""
    dated = _fields_named(_CREATED, records) or _fields_named(_PUBLISHED, records)
    values: list[Any]
    if dated:
        values = [as_time(dated[0].get(record)) for record in records]
    else:
        values = [as_number(record.get("id")) for record in records]
    if None in values or len(set(values)) < MIN_VALUES_FOR_ORDER:
        return False
    return all(earlier >= later for earlier, later in pairwise(values))


def _fields_named(pattern: re.Pattern[str], records: Sequence[Record]) -> list[Path]:
    return [path for path in _own_fields(records) if pattern.fullmatch(normalize_name(path.parts[-1]))]
