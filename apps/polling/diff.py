"""Comparing a source's pages with what it remembers, to find the records that were created, updated or removed."""

from collections.abc import Collection, Iterable, Sequence
from itertools import filterfalse, islice
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from apps.common.jsontext import storable
from apps.common.offload import RECORD_SIZE, offload
from apps.expressions.filters import Filter, Undecided
from apps.expressions.scope import Scope
from apps.polling import upgrade
from apps.polling.context import PollContext
from apps.polling.entries import entry_of, follow_entries
from apps.polling.extract import Extracted, Record
from apps.polling.identity import HASH_PREFIX, SINGLE_KEY, content_key, fingerprint, original_key, with_copies_numbered
from apps.polling.models import Seen
from apps.polling.rows import cells_of, match_rows
from apps.polling.state import MAX_PAGES_SHIFTED, DedupState, SeenRecord
from apps.runs.create import Event

BASELINE, LISTED, REJECTED = Seen.How.BASELINE.value, Seen.How.LISTED.value, Seen.How.REJECTED.value
WARNED_DUPLICATES = 3


class Filtered(NamedTuple):
    """The events that passed the filter, and for each key that did not, the reason."""

    passed: list[Event]
    rejected: dict[str, str]
    # Those of the rejected that the filter could not judge.
    undecided: frozenset[str] = frozenset()


class PageDiff(msgspec.Struct):
    """What one page holds that the source's memory did not. `ListingDiff.compare` fills it in, from the top."""

    records: dict[str, Record]
    # Further records with the same hash.
    collisions: dict[str, list[Record]] = {}
    # A few of the keys that different records have, of which only the first counts.
    shared_keys: list[str] = []
    warnings: list[str] = []
    fingerprints: dict[str, int] = {}
    # The keys that the listing does not hold as they are now, and what is known of them.
    changed: list[str] = []
    known: dict[str, SeenRecord] = {}
    # Those among them that were there before the baseline, and the events of the others.
    existing: set[str] = set()
    candidates: dict[str, Event] = {}
    # For each event that the filter rejected, the reason.
    rejected: dict[str, str] = {}
    # For a threshold: the rejected keys that the filter could not judge, and the changed keys that count as matching.
    undecided: frozenset[str] = frozenset()
    matching: set[str] = set()
    # Whether the source had listed every record of the page, unchanged, before this pass began.
    all_known: bool = False


async def apply_filter(
    context: PollContext, events: list[Event], page: Sequence[Record] = (), filter: Filter | None = None
) -> Filtered:
    """Applies the trigger's filter, unless another is given. Raises ExecutionError if it cannot be evaluated."""
    filter = filter or context.compiled_trigger.filter
    if filter is None or not events:
        return Filtered(events, {})
    scopes = await offload(RECORD_SIZE * len(events), _scopes, context, events)
    verdicts = list(zip(events, await filter.rejections(scopes, page), strict=True))
    return Filtered(
        passed=[event for event, reason in verdicts if not reason],
        rejected={event.key: context.masked(reason) for event, reason in verdicts if reason},
        undecided=frozenset(event.key for event, reason in verdicts if isinstance(reason, Undecided)),
    )


def _scopes(context: PollContext, events: list[Event]) -> list[Scope]:
    compiled = context.compiled
    parent = {"parent": context.parent.record} if context.parent else {}
    return [
        Scope(compiled.account_id, compiled.variables(each.record) | {"event": each.summary(), **parent})
        for each in events
    ]


class ListingDiff:
    """Compares the pages of one poll with a source's memory, and brings the memory up to date."""

    def __init__(self, context: PollContext, dedup: DedupState) -> None:
        self.context = context
        self.dedup = dedup
        self.state = dedup.state
        self.listing = dedup.listing
        self.compiled_trigger = context.compiled_trigger
        self.identity = self.compiled_trigger.identity
        self.fires_on = self.compiled_trigger.trigger.fires_on
        self.now = context.started_at
        # The keys that this poll has seen listed.
        self.listed: set[str] = set()

    def keys_of(self, records: Sequence[Record]) -> list[str]:
        return self.identity.keys(records, self.context.masker)

    def settled_keys(self) -> Collection[str]:
        """The keys of records whose content cannot matter any more."""
        listing = self.listing
        if not self.compiled_trigger.needs_only_ids_of_known or listing.fired_elsewhere or self.state.needs_upgrade:
            return ()
        # A fingerprint means that a record is stored, and so has to be compared.
        return () if any(listing.keys.values()) else listing.keys

    def unmet_at_end(self, records: list[Record]) -> list[Record]:
        """For a page that is read a second time: its records after the last that this pass has met."""
        if self.identity.follows_rows:
            # The listing ends with the rows that were met last.
            latest = islice(reversed(self.listing.rows.items()), (MAX_PAGES_SHIFTED + 1) * len(records))
            met_rows = {tuple(cells) for key, cells in latest if key in self.listing.met}
            are_met = [tuple(cells_of(record)) in met_rows for record in records]
        else:
            are_met = [key in self.listing.met for key in self.keys_of(records)]
        return records[max((number for number, is_met in enumerate(are_met, 1) if is_met), default=0) :]

    def start_from_top(self) -> None:
        """Expects the records that this poll has met to be listed once more."""
        self.listed.clear()

    async def compare(self, extracted: Extracted, size: int, *, is_baseline: bool) -> PageDiff:
        """Notes the page as listed, unless this fails. The caller then has to `remember` all that has changed."""
        if self.state.needs_upgrade:
            await upgrade.match_remembered(extracted.records, self.dedup, self.context)
        page = await offload(size, self._identify, extracted)
        remembered = await self._compare(page, size, is_baseline)
        await offload(size, self._note_listed, page, remembered)
        return page

    async def _compare(self, page: PageDiff, size: int, is_baseline: bool) -> dict[str, SeenRecord]:
        """Finds the page's events, and returns what was remembered of its changed records."""
        await offload(size, self._find_changed, page)
        remembered = await self._recall(page.changed)
        await offload(size, self._find_events, page, remembered, is_baseline)
        events = list(page.candidates.values())
        page.rejected = (await apply_filter(self.context, events, list(page.records.values()))).rejected
        return remembered

    def remember(self, page: PageDiff, keys: list[str]) -> Filtered:
        """Remembers some of the page's changed records, and returns their events."""
        events = Filtered([], {})
        for key in keys:
            record, before, event = page.records[key], page.known.get(key), page.candidates.get(key)
            if key in page.rejected:
                events.rejected[key] = page.rejected[key]
            elif event:
                events.passed.append(event)
            if event and event.type == "created" and key in page.rejected:
                self._remember_rejected(key, record, page.rejected[key], before)
            else:
                self._remember(key, record, page.fingerprints[key], before, key in page.existing)
        return events

    def _find_changed(self, page: PageDiff) -> None:
        page.fingerprints = self._fingerprints(page)
        page.changed = self._changed_keys(page.fingerprints)

    def _find_events(self, page: PageDiff, remembered: dict[str, SeenRecord], is_baseline: bool) -> None:
        page.known = remembered | self._fired_elsewhere(page.records, remembered)
        for key in page.changed:
            record = page.records[key]
            is_first_sight = is_baseline or self._is_uncounted_copy(key)
            if key not in page.known and self._is_existing(record, is_first_sight):
                page.existing.add(key)
                event = None if is_first_sight else self._update_of_unseen(key, record)
            else:
                event = self._event(key, record, page.known.get(key))
            if event:
                page.candidates[key] = event

    def _is_uncounted_copy(self, key: str) -> bool:
        """Whether it repeats a row that was listed when equal rows were one record, and so may be just as old."""
        if self.state.has_counted_copies or not self.identity.counts_copies:
            return False
        original = original_key(key)
        return original != key and original in self.listing.keys

    def _identify(self, extracted: Extracted) -> PageDiff:
        records = extracted.records
        keys = self._row_keys(records) if self.identity.follows_rows else self.keys_of(records)
        if self.identity.follows_entries and self.listing.rows:
            keys = follow_entries(self.listing.rows, keys, records)
        if extracted.is_single and self.identity.follows_single:
            keys = [SINGLE_KEY if key.startswith(HASH_PREFIX) else key for key in keys]
        identified = PageDiff(dict(zip(keys, records, strict=True)))
        if len(identified.records) < len(records):
            keys = with_copies_numbered(keys) if self.identity.counts_copies else keys
            identified = _first_of_each_key(keys, records)
        if HASH_PREFIX in "".join(keys) and (count := sum(key.startswith(HASH_PREFIX) for key in identified.records)):
            identified.warnings.append(
                f"{count:,} of the records have no {self.identity.description}, so their content identifies them "
                "and a changed one counts as new. Set `key` to a field that they all have."
            )
        return identified

    def _row_keys(self, records: list[Record]) -> list[str]:
        """The key of the remembered row that each row is, or a new one."""
        unmet = {key: cells for key, cells in self.listing.rows.items() if key not in self.listed}
        is_one_page = self.compiled_trigger.trigger.pagination is not None
        keys = []
        for key in match_rows(unmet, [cells_of(record) for record in records], is_one_page=is_one_page):
            if key is None:
                self.listing.last_row_number += 1
            keys.append(key or f"row:{self.listing.last_row_number}")
        return keys

    def _fingerprints(self, page: PageDiff) -> dict[str, int]:
        """For each key, its record's fingerprint if the record is to be stored, and otherwise 0."""
        records = page.records
        if self.compiled_trigger.keeps_versions:
            return {key: fingerprint(record) for key, record in records.items()}
        if HASH_PREFIX not in "".join(records):
            return dict.fromkeys(records, 0)
        return {key: fingerprint(record) if key.startswith(HASH_PREFIX) else 0 for key, record in records.items()}

    def _changed_keys(self, fingerprints: dict[str, int]) -> list[str]:
        """The keys that the listing does not already hold just as they are, in the page's order."""
        known, rejected = self.listing.keys, self.listing.rejected
        if self.listing.fired_elsewhere:
            keys = list(fingerprints)
        elif rejected or any(fingerprints.values()) or any(known.values()):
            keys = [key for key, mark in fingerprints.items() if known.get(key) != mark or key in rejected]
        else:
            keys = list(filterfalse(known.__contains__, fingerprints))
        return [key for key in keys if key not in self.listed]

    async def _recall(self, keys: Iterable[str]) -> dict[str, SeenRecord]:
        return await self.dedup.recall(keys, self.context.batcher, self.context.credentials)

    def _fired_elsewhere(self, page: dict[str, Record], remembered: dict[str, SeenRecord]) -> dict[str, SeenRecord]:
        """Those of the page's records that another version has fired, as if this source had."""
        if not self.listing.fired_elsewhere:
            return {}
        found = {}
        for (key, record), own_key in zip(page.items(), self.keys_of(list(page.values())), strict=True):
            fired = self.listing.fired_elsewhere.pop(own_key, None)
            fired = fired or self.listing.fired_elsewhere.pop(content_key(record), None)
            if fired is not None:
                # The other version may ask for other fields, and only those that both have can have changed.
                version = {name: fired.get(name, value) for name, value in record.items()}
                seen_at = remembered[key].seen_at if key in remembered else self.now
                found[key] = SeenRecord(LISTED, seen_at, version)
        return found

    def _is_existing(self, record: Record, is_baseline: bool) -> bool:
        """Whether a record that is not remembered was there before the baseline, rather than being new."""
        if self.state.fires_existing:
            return False
        created = self.identity.creation_time(record)
        if created is None or self.state.baseline_at is None:
            return is_baseline
        # Where the time is too rough to tell, it is the same as having none.
        if is_baseline:
            return created.earliest < self.state.baseline_at
        return created.latest <= self.state.baseline_at

    def _update_of_unseen(self, key: str, record: Record) -> Event | None:
        return Event("updated", record, key) if "updated" in self.fires_on else None

    def _event(self, key: str, record: Record, before: SeenRecord | None) -> Event | None:
        if self.context.is_dry_run:
            kind = self.fires_on[0]
            return Event(kind, record, key, None if kind == "created" else record)
        if "created" in self.fires_on and (before is None or before.how == REJECTED):
            return Event("created", record, key)
        if "updated" not in self.fires_on or before is None or before.record is None:
            return None
        changes = self.identity.changes(before.record, record)
        return Event("updated", record, key, before.record, changes) if changes else None

    def _remember(self, key: str, record: Record, mark: int, before: SeenRecord | None, is_existing: bool) -> None:
        self.listing.keys[key] = mark
        self.listing.rejected.pop(key, None)
        version = record if mark else None
        if before and before.how != REJECTED:
            self.dedup.write(key, SeenRecord(before.how, before.seen_at, version))
        else:
            self.dedup.write(key, SeenRecord(BASELINE if is_existing else LISTED, self.now, version))

    def _remember_rejected(self, key: str, record: Record, reason: str, before: SeenRecord | None) -> None:
        """Stores the record too, so that a draft's filter can be tried on it."""
        mark = fingerprint(record)
        is_same_reason = self.listing.rejected.get(key) == reason
        if is_same_reason and self.listing.keys.get(key) == mark:
            return
        self.listing.keys[key] = mark
        self.listing.rejected[key] = reason
        seen_at = before.seen_at if before and is_same_reason else self.now
        self.dedup.write(key, SeenRecord(REJECTED, seen_at, record, storable(reason)))

    def _note_listed(self, page: PageDiff, remembered: dict[str, SeenRecord]) -> None:
        listing, records = self.listing, page.records
        self.listed.update(records)
        listing.met.update(records)
        listing.collisions |= page.collisions
        if listing.missing:
            listing.missing.difference_update(records)
        if self.compiled_trigger.reads_until_known:
            listing.discovered.update(key for key in page.changed if key not in remembered and key not in listing.keys)
            # Sources that list by last change move edited records to the top, and a burst of edits can fill a page.
            listing.discovered.update(self._eventful_keys(page))
        page.all_known = bool(records) and listing.discovered.isdisjoint(records)
        if self.identity.follows_rows:
            for key, record in records.items():
                # Inserted anew, so that the rows stay in the listing's order.
                listing.rows.pop(key, None)
                listing.rows[key] = cells_of(record)
        elif self.identity.follows_entries:
            for key, record in records.items():
                if "link" in record and (entry := entry_of(record)):
                    listing.rows[key] = list(entry)

    def _eventful_keys(self, page: PageDiff) -> list[str]:
        """The keys of the page's records that were edited, or that fire."""
        return [key for key, event in page.candidates.items() if event.type == "updated" or key not in page.rejected]

    async def remember_unknown(self, records: list[Record], listing_size: int) -> None:
        """Adds records from below the listing to the baseline."""
        size = RECORD_SIZE * len(records)
        page = dict(zip(await offload(size, self.keys_of, records), records, strict=True))
        fingerprints = await offload(size, self._fingerprints, PageDiff(page))
        unknown = page.keys() - self.listing.keys.keys() - (await self._recall(page)).keys()
        for key in unknown:
            version = page[key] if fingerprints[key] else None
            self.dedup.write(key, SeenRecord(BASELINE, self.now, version, left_at=self.now))
        self.state.unlisted += len(unknown)
        self.state.note_listing(listing_size, self.now)

    def removed_keys(self) -> list[str]:
        """The keys that the last whole listing lacked and that have not come back, in their order."""
        listing = self.listing
        if not listing.missing or not self.compiled_trigger.notices_removals:
            return []
        return [key for key in listing.keys if key in listing.missing]

    async def remove(self, keys: list[str]) -> Filtered:
        """Forgets some of the `removed_keys`, and returns their events."""
        remembered = await self._recall(keys)
        events = []
        for key in keys:
            last = remembered.get(key)
            if (
                last
                and last.how != REJECTED
                and last.record is not None
                and not self._was_removed_elsewhere(last.record)
            ):
                events.append(Event("removed", last.record, key, last.record))
        removals = await apply_filter(self.context, events)
        for key in keys:
            self.listing.drop(key)
            self.dedup.forget(key)
        self.listing.missing.difference_update(keys)
        return removals

    def dropped_keys(self) -> set[str]:
        """The keys that this pass did not meet, where that makes them unlisted rather than missing."""
        # A sheet that is loading has no rows for a moment, and those that come back are not new.
        if self.compiled_trigger.notices_removals or (self.identity.follows_rows and not self.listing.met):
            return set()
        return self.listing.keys.keys() - self.listing.met

    def finish(self, began_at: float, is_whole: bool) -> None:
        """Ends a pass, once its removed and dropped keys have been dealt with."""
        listing = self.listing
        if not self.compiled_trigger.notices_removals:
            listing.missing.clear()
        elif is_whole:
            listing.missing = listing.keys.keys() - listing.met
        if listing.fired_elsewhere and began_at > listing.fired_elsewhere_at:
            # This pass has met all that both versions list. Only a removal takes a second pass to notice.
            removed = [key for key, fired in listing.fired_elsewhere.items() if fired is None]
            listing.fired_elsewhere = dict.fromkeys(removed if listing.missing else ())
        listing.met, listing.discovered = set(), set()
        self.state.has_missing = bool(listing.missing)
        self.state.has_counted_copies = self.identity.counts_copies

    def finish_the_same_again(self) -> None:
        """Ends a pass that has met what the last one did."""
        self.listing.met = self.listing.keys.keys() - self.listing.missing
        self.dedup.unlist(self.dropped_keys())
        self.finish(self.now.timestamp(), is_whole=True)

    def _was_removed_elsewhere(self, record: Record) -> bool:
        fired = self.listing.fired_elsewhere
        return bool(fired) and fired.get(self.keys_of([record])[0], record) is None

    async def follow_hash_rules(self) -> None:
        """After an edit to `watch` or `ignore`, gives remembered records the hashes that they now have."""
        if self.dedup.is_stored and (self.state.hash_rules != self.identity.rules or self.state.needs_upgrade):
            hashed = await self.dedup.recall_hashed(self.context.batcher, self.context.credentials)
            await offload(RECORD_SIZE * len(hashed), self._rehash, hashed)
            self.state.has_counted_copies = False
        self.state.hash_rules = self.identity.rules

    def _rehash(self, hashed: dict[str, SeenRecord]) -> None:
        new_keys = dict(zip(hashed, self.keys_of([seen.record for seen in hashed.values()]), strict=True))
        for key in hashed:
            self.dedup.forget(key)
        # Where several become one, the one that has fired is written last, and wins.
        for key, seen in sorted(hashed.items(), key=lambda entry: entry[1].how != REJECTED):
            others = self.listing.collisions.pop(key, [])
            for other_key, other in zip(self.keys_of(others), others, strict=True):
                self.dedup.write(other_key, replace(seen, record=other))
            self.dedup.write(new_keys[key], seen)
        self.listing.rename(new_keys)


def _first_of_each_key(keys: list[str], records: list[Any]) -> PageDiff:
    identified = PageDiff({})
    for key, record in zip(keys, records, strict=True):
        if identified.records.setdefault(key, record) == record:
            continue
        if key.startswith(HASH_PREFIX):
            identified.collisions.setdefault(key, []).append(record)
        elif len(identified.shared_keys) < WARNED_DUPLICATES:
            identified.shared_keys.append(key)
    return identified
