"""What makes a record the same record, when it was created, and what counts as a change to it."""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import time
from typing import Any, NamedTuple

from xxhash import xxh3_64_intdigest, xxh3_128_hexdigest

from apps.automations.triggers import PollTrigger
from apps.common import jsontext
from apps.common.durations import DAY, HOUR, MINUTE
from apps.credentials.masking import Masker
from apps.expressions.changes import changes
from apps.expressions.coercion import as_time
from apps.expressions.paths import MISSING, Path, only, without
from apps.polling.text_changes import with_line_diffs

HASH_PREFIX = "hash:"
_COPY_MARK = "#"
MAX_KEY_LENGTH = 200
# The key of a source's only record, where that has none of its own.
SINGLE_KEY = "response"
# The usual names of a creation time.
CREATED_FIELDS = (
    *("created_at", "createdAt", "created", "created_on", "createdOn", "created_time", "createdTime"),
    *("created_date", "createdDate", "CreatedDate", "createdDateTime", "date_created", "dateCreated", "creation_date"),
)

_KEY_PATHS_BY_SHAPE = {"list": [Path.parse("id"), Path.parse("key")], "map": [Path.parse("_key")], "rows": []}
_STATES_ITS_ZONE = re.compile(
    r"^[0-9]{9,}(\.[0-9]+)?$|Date\(|:[0-9.]+ ?([AP]M )?(Z|[-+][0-9]|(?![AP]M)[A-Z]{2,5})", re.I
)
_STATES_SECONDS = re.compile(r"[0-9]{9}|:[0-9]{2}:")


class CreationTime(NamedTuple):
    """The span in which a record was created, in seconds since the epoch. A rough time gives a wide span."""

    earliest: float
    latest: float


class Identity:
    """A trigger's rules for telling records apart."""

    def __init__(self, trigger: PollTrigger, asks_for_changes: bool = False) -> None:
        self.paths = tuple(map(Path.parse, trigger.key))
        self.watch = tuple(map(Path.parse, trigger.watch))
        self.ignore = tuple(map(Path.parse, trigger.ignore))
        rules = [trigger.watch, trigger.ignore]
        self.rules = xxh3_128_hexdigest(jsontext.dumps(rules)) if any(rules) else ""
        self.description = " and ".join(f"`{each}`" for each in trigger.key) or "`id` or `key`"
        # People type a table's header, in any letter case.
        self._is_table = trigger.reads_table
        # Such rows get their keys from `rows.match_rows`. Here they are known by their content alone.
        self.follows_rows = trigger.shape == "rows" and not trigger.key
        # An API or a web page may show one record twice, but each row of a table is an entry of its own.
        self.counts_copies = self._is_table and not (self.follows_rows or self.rules)
        # Of several pages, an entry that one lacks may be on another.
        self.follows_entries = trigger.format == "feed" and trigger.shape == "list"
        self.follows_entries &= not (trigger.key or trigger.items or trigger.pagination)
        self._is_page = trigger.format == "html"
        # Such a record would otherwise be another one each time that it changes.
        self.follows_single = trigger.has_threshold or (self._is_page and "updated" in trigger.fires_on)
        self._default_paths = _KEY_PATHS_BY_SHAPE[trigger.shape]
        if self.follows_rows:
            self.ignore += (Path.parse("_row"),)
        self._created_paths: tuple[Path, ...] = ()
        if trigger.created_at:
            self._created_paths = (Path.parse(trigger.created_at),)
        elif asks_for_changes and "updated" in trigger.fires_on:
            self._created_paths = tuple(map(Path.parse, CREATED_FIELDS))

    def keys(self, records: Sequence[dict[str, Any]], masker: Masker) -> list[str]:
        """The records' keys. They are stored and shown, so one that holds a secret gives way to its digest."""
        keys = self._plain_keys(records) or [self.key(record) for record in records]
        if masker.longest:
            joined = "\n".join(keys)
            if masker.text(joined) != joined:
                return [key if masker.text(key) == key else digest_key(key) for key in keys]
        return keys

    def _plain_keys(self, records: Sequence[dict[str, Any]]) -> list[str]:
        """The keys if all are plain ids in one field, as in nearly every source; otherwise nothing."""
        paths = self.paths or self._default_paths[:1]
        if len(paths) != 1 or len(paths[0].parts) != 1:
            return []
        name: Any = paths[0].parts[0]
        return _as_plain_keys([record.get(name) for record in records])

    def key(self, record: dict[str, Any]) -> str:
        parts = [key_text(self._field(record, path)) for path in self.paths or self._default_paths]
        if len(self.paths) > 1:
            key = jsontext.dumps(parts).decode() if all(parts) else ""
        else:
            key = next(filter(None, parts), "")
        return storable_key(key) if key else self.hash(record)

    def _field(self, record: dict[str, Any], path: Path) -> Any:
        value = path.get(record)
        if value is MISSING and self._is_table and len(path.parts) == 1:
            wanted = str(path.parts[0]).casefold()
            return next((each for name, each in record.items() if name.casefold() == wanted), MISSING)
        return value

    def hash(self, record: Any) -> str:
        return HASH_PREFIX + xxh3_128_hexdigest(jsontext.dumps(self._watched(record), sort_keys=True))

    def changes(self, old: Any, new: Any) -> dict[str, Any]:
        found = changes(self._watched(old), self._watched(new))
        return with_line_diffs(found) if self._is_page else found

    def _watched(self, record: Any) -> Any:
        watched = only(record, self.watch) if self.watch else record
        return without(watched, self.ignore) if self.ignore else watched

    @property
    def reads_creation_time(self) -> bool:
        return bool(self._created_paths)

    def creation_time(self, record: dict[str, Any]) -> CreationTime | None:
        for path in self._created_paths:
            if span := _time_span(self._field(record, path)):
                return span
        return None


def _time_span(value: Any) -> CreationTime | None:
    moment = as_time(value)
    if moment is None:
        return None
    text = str(value).strip()
    if moment.time() == time():
        precision = float(DAY)
    elif moment.microsecond:
        precision = 0.001
    else:
        precision = 1 if _STATES_SECONDS.search(text) else MINUTE
    # A time with no zone is read as UTC, and may be that of anywhere on Earth.
    zone_error = 0 if _STATES_ITS_ZONE.search(text) else 14 * HOUR
    return CreationTime(moment.timestamp() - zone_error, moment.timestamp() + precision + zone_error)


def _as_plain_keys(values: list[Any]) -> list[str]:
    """The values as keys, if they are all integers or all text that `storable_key` leaves as it is; else nothing."""
    types = set(map(type, values))
    if types == {int}:
        keys = jsontext.dumps(values)[1:-1].decode().split(",")
    elif types == {str} and _are_plain(values):
        keys = values
    else:
        return []
    return keys if max(map(len, keys)) <= MAX_KEY_LENGTH else []


def _are_plain(texts: list[str]) -> bool:
    joined = "".join(texts)
    return joined.isprintable() and HASH_PREFIX not in joined and all(map(str.strip, texts))


def with_copies_numbered(keys: list[str]) -> list[str]:
    """Gives the second and later of equal records with no key a key each, such as `hash:…#2`."""
    counts: Counter[str] = Counter()
    numbered = []
    for key in keys:
        counts[key] += 1
        numbered.append(f"{key}{_COPY_MARK}{counts[key]}" if counts[key] > 1 and key.startswith(HASH_PREFIX) else key)
    return numbered


def original_key(key: str) -> str:
    """For a numbered copy, the key of the first of its kind. Any other key stays as it is."""
    return key.partition(_COPY_MARK)[0] if key.startswith(HASH_PREFIX) else key


def key_text(value: Any) -> str:
    """A value as a key, or empty text if it is none."""
    if isinstance(value, str):
        return value if value.strip() else ""
    if value is None or value is MISSING or value == [] or value == {}:
        return ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return jsontext.dumps(value, sort_keys=True).decode()


def storable_key(key: str) -> str:
    """The key itself or, if no column could hold it, a digest."""
    if len(key) <= MAX_KEY_LENGTH and key.isprintable() and not key.startswith(HASH_PREFIX):
        return key
    return digest_key(key)


def digest_key(key: str) -> str:
    return "digest:" + xxh3_128_hexdigest(key.encode(errors="surrogatepass"))


def fingerprint(record: Any) -> int:
    """A digest of the whole record, ignored fields included, so that the stored version is always the last."""
    return xxh3_64_intdigest(jsontext.dumps(record)) or 1


def content_key(record: Any) -> str:
    """A key that only an equal record has."""
    return f"content:{fingerprint(record)}"


def child_key(parent_key: str, key: str) -> str:
    """What identifies a record among those of all parents. It is written as a compound key is."""
    return storable_key(jsontext.dumps([parent_key, key]).decode())
