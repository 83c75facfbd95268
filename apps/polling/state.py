"""What a source remembers between polls, and one poll's changes to it. The structs' field names are a stored format."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, NamedTuple

import msgspec
from django.db import connection

from apps.automations.triggers import PollTrigger
from apps.common import jsontext
from apps.common.db.batcher import DbBatcher
from apps.common.db.chunking import CHUNK, chunks
from apps.common.db.prepared import IDS, PreparedQuery
from apps.common.durations import DAY
from apps.common.offload import RECORD_SIZE
from apps.credentials.loading import LoadedCredentials
from apps.credentials.masking import Masker, secrets_in, unpack, unpack_as
from apps.polling.identity import HASH_PREFIX
from apps.polling.models import Seen, Source

LARGEST_LISTING_DAYS = 7
# How many pages a record is looked for in, when deletions have moved it up.
MAX_PAGES_SHIFTED = 5


class Diagnostics(msgspec.Struct, omit_defaults=True):
    """What a poll's history says about one source, besides its result."""

    records: int = 0
    warnings: list[str] = []
    rejected: int = 0
    rejections: list[dict[str, str]] = []

    def copy(self) -> "Diagnostics":
        return Diagnostics(self.records, list(self.warnings), self.rejected, list(self.rejections))


class CachedResponse(msgspec.Struct, omit_defaults=True):
    """A first page whose return would mean that nothing has happened, so that it need not be parsed again."""

    digest: str
    # Another version may filter the same records differently.
    version_id: str
    etag: str = ""
    last_modified: str = ""
    # A change in the same second keeps Last-Modified, and an ETag that a file server makes from it and the size.
    may_hide_changes: bool = False
    diagnostics: Diagnostics = msgspec.field(default_factory=Diagnostics)


class PageCursor(msgspec.Struct, omit_defaults=True):
    """How far one pass through a source's pages has come. A pass may take several polls."""

    began_at: float
    # The next page and the last few before it, as `pagination` names them, and how many pages lie above the next.
    position: Any = None
    pages_above: list[Any] = []
    depth: int = 0
    # The pages into which a deletion may have moved records, the nearest last, and whether the pass ends after them.
    to_read_again: list[Any] = []
    is_at_end: bool = False
    # How many records those pages listed.
    records: int = 0
    # False once a page has given reason to think that the pass has not met every record.
    is_whole: bool = True
    was_interrupted: bool = False
    errors_in_a_row: int = 0
    polls: int = 0
    restarts: int = 0
    # The depth of the page that last failed, until the pass gets beyond it.
    failed_depth: int = 0

    def advance(self, next_position: Any) -> None:
        self.pages_above = [*self.pages_above, self.position][-MAX_PAGES_SHIFTED:]
        self.position = next_position
        self.depth += 1
        if self.depth > self.failed_depth:
            self.errors_in_a_row = 0

    def note_error(self) -> None:
        self.was_interrupted = True
        self.failed_depth = self.depth
        self.errors_in_a_row += 1

    def restart(self) -> None:
        """Goes back to the first page. The listing still knows what the pass has met and discovered."""
        self.position, self.pages_above, self.to_read_again = None, [], []
        self.depth = self.records = self.failed_depth = self.errors_in_a_row = 0
        self.restarts += 1
        self.was_interrupted = True


class FiredRecord(NamedTuple):
    """A record that another version has fired."""

    event_type: str
    record: dict[str, Any]


class Presence(StrEnum):
    """Which of a source's records have had a field."""

    ALWAYS = "always"
    OPTIONAL = "optional"
    # All but the latest.
    MISSING = "missing"


class SourceState(msgspec.Struct, omit_defaults=True):
    """The small part of a source's memory, which every poll reads."""

    has_baseline: bool = False
    # When the baseline began, by the source's clock.
    baseline_at: float | None = None
    # If the source refused to go deeper, the number of pages that the baseline covers.
    baseline_depth: int | None = None
    # The pages below an `until_known` baseline that have yet to be remembered.
    backfill: PageCursor | None = None
    # Whether `first_poll: run` is still owed to this source.
    fires_existing: bool = False
    cached: CachedResponse | None = None
    cursor: PageCursor | None = None
    # The depth at which the source last refused a page, and how often in a row it has done so there.
    refused_depth: int = 0
    refusals: int = 0
    # For an imported list with no known paging: the `pagination` that a poll has found, and when one last tried to.
    found_pagination: dict[str, Any] = {}
    pagination_sought_at: float = 0
    has_missing: bool = False
    checkpoint: Any = None
    last_success_at: float | None = None
    # A digest of the `watch` and `ignore` that the stored hashes were made with.
    hash_rules: str = ""
    # Whether a pass under those rules has given equal rows with no key a key each.
    has_counted_copies: bool = False
    # What the parser had to guess, such as a CSV's header.
    guesses: dict[str, Any] = {}
    # Roughly how many remembered identities are no longer listed.
    unlisted: int = 0
    # The size of the largest listing on each recent day, by the day's ordinal.
    largest_listings: dict[str, int] = {}
    # The highest key that it has ever remembered, by `_rank`. None if it was first read before that was noted.
    highest_key: str | None = None
    is_up: bool | None = None
    # The fields that the automation names, by their paths.
    fields: dict[str, Presence] = {}
    # By the kind of `SourceProblem`: the causes of those that last, and when each kind of loss was last stored.
    problems: dict[str, str] = {}
    losses_noted_at: dict[str, float] = {}
    # For a source whose version was replaced: the passes that it has made since, and its failures in a row.
    last_passes: int = 0
    last_pass_errors: int = 0
    # Whether its own request has been given up, and the new version's stands in.
    uses_new_request: bool = False
    # Set by a migration, until the remembered records have been matched with today's reading of them.
    needs_upgrade: bool = False

    # The rest is for the source that lists parents, which it names by their keys.
    # Those that are still to be read in the round that began then, in their order.
    pending_parents: list[str] = []
    round_began_at: float = 0
    # Those of its baseline whose records have yet to get their own.
    parents_in_baseline: set[str] = set()
    # Those whose last reading failed, and for the first few why.
    failing_parents: dict[str, str] = {}
    # What another version has fired, until each parent's source has been told, and when the latest was added.
    fired_by_parent: dict[str, list[FiredRecord]] = {}
    fired_by_parent_at: float = 0

    @property
    def is_taking_baseline(self) -> bool:
        """A parent that fails is not waited for: it may never recover, and the others' records fire meanwhile."""
        return not self.has_baseline or not self.parents_in_baseline <= self.failing_parents.keys()

    def switch_to_new_request(self) -> None:
        """Forgets what only made sense to the old request, and keeps what is known of the records."""
        self.uses_new_request = True
        self.cached = self.cursor = self.backfill = self.checkpoint = None
        self.guesses = {}
        self.last_passes = self.last_pass_errors = 0

    def note_listing(self, size: int, now: datetime) -> None:
        today = now.toordinal()
        recent = {day: n for day, n in self.largest_listings.items() if today - int(day) <= LARGEST_LISTING_DAYS}
        self.largest_listings = recent | {str(today): max(size, recent.get(str(today), 0))}

    def memory_size(self, of_plan: int) -> int:
        """How many unlisted identities to keep: enough for a listing that has shrunk to come back whole."""
        return max(of_plan, *self.largest_listings.values(), 1)


class Listing(msgspec.Struct, omit_defaults=True):
    """The latest listing in one value, so that only the difference from it is looked up."""

    # Each key with its record's fingerprint, or 0 where no version is stored.
    keys: dict[str, int] = {}
    # Those that the filter has not let through yet, and why.
    rejected: dict[str, str] = {}
    # Further records with the same hash, which other `watch` or `ignore` paths might tell apart.
    collisions: dict[str, list[Any]] = {}
    # Those that the last whole listing lacked.
    missing: set[str] = set()
    # During an unfinished pass: the keys it has met, and those among them that were new or changed.
    met: set[str] = set()
    discovered: set[str] = set()
    # For rows with no key: the digests of each row's cells, in the listing's order, and the last number given out.
    # Feed entries with no guid are kept here too.
    rows: dict[str, list[int | str]] = {}
    last_row_number: int = 0
    # The records that another version's source has fired, or None for a removal, and when the latest was added.
    fired_elsewhere: dict[str, Any] = {}
    fired_elsewhere_at: float = 0

    def drop(self, key: str) -> None:
        del self.keys[key]
        self.rejected.pop(key, None)
        self.collisions.pop(key, None)
        self.rows.pop(key, None)

    def rename(self, new_keys: dict[str, str]) -> None:
        self.keys = {new_keys.get(key, key): mark for key, mark in self.keys.items()}
        self.rejected = {new_keys.get(key, key): reason for key, reason in self.rejected.items()}
        self.missing = {new_keys.get(key, key) for key in self.missing}
        self.met = {new_keys.get(key, key) for key in self.met}
        self.discovered = {new_keys.get(key, key) for key in self.discovered}


class SeenRecord(msgspec.Struct):
    """A `Seen` row, with its record as data."""

    how: str
    seen_at: datetime
    record: Any = None
    reason: str = ""
    left_at: datetime | None = None
    # The secrets that the stored record echoes.
    secrets: Sequence[str] = ()


class StoredSource(NamedTuple):
    """A `Source` row, still packed."""

    id: str
    automation_id: str
    state: Any
    listing: Any
    replaced_version_id: str


_sources_by_id = PreparedQuery(Source.unscoped.filter(pk__in=IDS), StoredSource)


def load_sources(requests: list[list[str]]) -> list[dict[str, StoredSource]]:
    """For each list of ids, the sources that are stored."""
    found = {row.id: row for row in _sources_by_id.rows(ids=[id for ids in requests for id in ids])}
    return [{id: found[id] for id in ids if id in found} for ids in requests]


def asks_for_existing(trigger: PollTrigger | None) -> bool:
    return trigger is not None and trigger.first_poll == "run"


def owes_existing(trigger: PollTrigger | None, states: Iterable[SourceState], *, has_succeeded: bool) -> bool:
    """Whether the first reading of these sources starts runs for the records that they have already."""
    # A poll that failed has stored its sources too, and `first_poll` may have been edited since.
    return asks_for_existing(trigger) and (not has_succeeded or any(state.fires_existing for state in states))


def unpack_state(packed: Any) -> SourceState:
    return unpack_as(packed, SourceState)


class DedupState:
    """One source's memory during a poll. Changes gather here, and reach the database only when the poll commits."""

    # Set for the source of one parent's records.
    parent_source_id: str | None = None
    parent_key = ""

    def __init__(self, source_id: str, stored: StoredSource | None) -> None:
        self.source_id = source_id
        self.is_stored = stored is not None
        self.state = unpack_state(stored.state) if stored else SourceState(highest_key="")
        self._stored_state = jsontext.dumps(self.state)
        self._packed_listing = stored.listing if stored else b""
        self._listing: Listing | None = None
        self.written: dict[str, SeenRecord] = {}
        self.unlisted: set[str] = set()
        self.forgotten: set[str] = set()
        # Causes by kind. An empty one ends the problem.
        self.changed_problems: dict[str, str] = {}

    @property
    def listing(self) -> Listing:
        """The listing, unpacked on first use. A poll that finds the same response again never needs it."""
        if self._listing is None:
            self._listing = unpack_as(self._packed_listing, Listing) if self._packed_listing else Listing()
        return self._listing

    @property
    def listing_size(self) -> int:
        """About what the listing weighs, in the terms of `offload`. Asking does not unpack it."""
        if self._listing is None:
            cursor = self.state.cursor
            return RECORD_SIZE * max(cursor.records if cursor else 0, *self.state.largest_listings.values(), 0)
        return RECORD_SIZE * max(len(self._listing.keys), len(self._listing.met))

    @property
    def has_changes(self) -> bool:
        return self._listing is not None or bool(self.written) or jsontext.dumps(self.state) != self._stored_state

    def pack_listing(self, masker: Masker) -> bytes:
        if self._listing is None and self._packed_listing:
            return bytes(self._packed_listing)
        return masker.pack(self.listing)

    def note_committed(self, packed_listing: bytes) -> None:
        self.is_stored = True
        self._packed_listing = packed_listing

    def unload(self) -> None:
        """Frees the unpacked listing. Everything must have been committed."""
        self._stored_state = jsontext.dumps(self.state)
        self._listing = None

    def write(self, key: str, seen: SeenRecord) -> None:
        if self._is_above_all_remembered(key):
            self.state.highest_key = key
        self.written[key] = seen
        self.unlisted.discard(key)
        self.forgotten.discard(key)

    def unlist(self, keys: set[str]) -> None:
        """Takes keys out of the listing, and goes on remembering them."""
        for key in keys:
            self.listing.drop(key)
        self.unlisted |= keys
        self.state.unlisted += len(keys)

    def forget(self, key: str) -> None:
        self.written.pop(key, None)
        self.unlisted.discard(key)
        self.forgotten.add(key)

    def note_problem(self, kind: str, cause: str) -> None:
        """Notes whether the source has a problem of this kind now. With no cause, it has not."""
        if self.state.problems.get(kind, "") == cause:
            return
        self.changed_problems[kind] = cause
        if cause:
            self.state.problems[kind] = cause
        else:
            del self.state.problems[kind]

    def note_loss(self, kind: str, cause: str, now: datetime) -> None:
        """Notes that records may have been missed. It is stored once a day at most, as it may happen on every poll."""
        if now.timestamp() > self.state.losses_noted_at.get(kind, 0) + DAY:
            self.state.losses_noted_at[kind] = now.timestamp()
            self.changed_problems[kind] = cause

    async def recall(
        self, keys: Iterable[str], batcher: DbBatcher, credentials: LoadedCredentials
    ) -> dict[str, SeenRecord]:
        """What is remembered about those of the keys that the source has listed before."""
        found, wanted = {}, []
        for key in keys:
            if key in self.written:
                found[key] = self.written[key]
            elif self.is_stored and key not in self.forgotten and not self._is_above_all_remembered(key):
                wanted.append(key)
        for chunk in chunks(wanted):
            found |= await batcher.submit(_look_up, _Lookup(self.source_id, chunk), len(chunk))
        return _masking_echoes(found, credentials)

    def _is_above_all_remembered(self, key: str) -> bool:
        """Most sources count their ids upwards, so most new records are known to be new without a query."""
        return self.state.highest_key is not None and _rank(key) > _rank(self.state.highest_key)

    async def recall_hashed(self, batcher: DbBatcher, credentials: LoadedCredentials) -> dict[str, SeenRecord]:
        """All the remembered records that are identified by their content."""
        return _masking_echoes(await batcher.submit(_look_up_hashed, self.source_id, CHUNK), credentials)


def _rank(key: str) -> tuple[int, str]:
    """An order in which numbers, and ids that end in one, sort by their value."""
    return len(key), key


def _masking_echoes(found: dict[str, SeenRecord], credentials: LoadedCredentials) -> dict[str, SeenRecord]:
    # A stored record may echo a secret that has been replaced since.
    if secrets := {secret for seen in found.values() for secret in seen.secrets}:
        credentials.hide(*secrets)
    return found


class _Lookup(NamedTuple):
    source_id: str
    keys: list[str]


_SEEN_COLUMNS = ("how", "seen_at", "record", "reason", "left_at")


def _look_up(lookups: list[_Lookup]) -> list[dict[str, SeenRecord]]:
    found: dict[str, dict[str, SeenRecord]] = {lookup.source_id: {} for lookup in lookups}
    for pairs in chunks((lookup.source_id, key) for lookup in lookups for key in lookup.keys):
        # Joining the pairs probes the primary key once for each; the ORM would spell them as one long OR.
        sql = f"""
            WITH wanted (source_id, key) AS (VALUES {", ".join(["(%s, %s)"] * len(pairs))})
            SELECT seen.source_id, seen.key, {", ".join(_SEEN_COLUMNS)} FROM wanted CROSS JOIN polling_seen seen
            WHERE seen.source_id = wanted.source_id AND seen.key = wanted.key
        """
        with connection.cursor() as cursor:
            cursor.execute(sql, [part for pair in pairs for part in pair])
            for source_id, key, *columns in cursor.fetchall():
                found[source_id][key] = _seen_record(*columns)
    return [found[lookup.source_id] for lookup in lookups]


def _look_up_hashed(source_ids: list[str]) -> list[dict[str, SeenRecord]]:
    hashed = Seen.unscoped.filter(key__startswith=HASH_PREFIX, record__isnull=False).values_list("key", *_SEEN_COLUMNS)
    return [{key: _seen_record(*columns) for key, *columns in hashed.filter(source=each)} for each in source_ids]


def _seen_record(
    how: str, seen_at: datetime, record: bytes | None, reason: str, left_at: datetime | None
) -> SeenRecord:
    version = None if record is None else unpack(record)
    # Outside the ORM, SQLite gives times without their zone.
    return SeenRecord(how, seen_at.replace(tzinfo=UTC), version, reason, left_at, secrets_in(record))
