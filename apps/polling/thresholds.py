"""`starts_matching` and `stops_matching`: comparing the filter's verdict on each record with the one remembered."""

from msgspec.structs import replace

from apps.common.jsontext import storable
from apps.common.offload import offload
from apps.polling.diff import Filtered, ListingDiff, PageDiff, apply_filter
from apps.polling.extract import Record
from apps.polling.identity import fingerprint
from apps.polling.models import Seen
from apps.polling.state import SeenRecord
from apps.runs.create import Event

STARTS, STOPS = "starts_matching", "stops_matching"
MATCHING, UNMATCHED = Seen.How.MATCHING.value, Seen.How.UNMATCHED.value
_VERDICTS = {MATCHING: True, UNMATCHED: False, Seen.How.REJECTED.value: False}


class ThresholdDiff(ListingDiff):
    """Finds the records that have begun or ceased to pass the filter."""

    async def _compare(self, page: PageDiff, size: int, is_baseline: bool) -> dict[str, SeenRecord]:
        if self.compiled_trigger.verdicts_can_change:
            _, page.rejected, page.undecided = await self._judge(page.records, page)
            await offload(size, self._find_changed, page)
        else:
            await offload(size, self._find_changed, page)
            changed = {key: page.records[key] for key in page.changed}
            _, page.rejected, page.undecided = await self._judge(changed, page)
        remembered = await self._recall(page.changed)
        page.known = remembered | self._fired_elsewhere(page.records, remembered)
        matched_before = await self._earlier_verdicts(page)
        await offload(size, self._find_crossings, page, matched_before, is_baseline)
        return remembered

    async def _judge(self, records: dict[str, Record], page: PageDiff) -> Filtered:
        events = [Event(STARTS, record, key) for key, record in records.items()]
        return await apply_filter(self.context, events, list(page.records.values()))

    def _fingerprints(self, page: PageDiff) -> dict[str, int]:
        """They cover the version, whose filter may be another, and any verdict that is known already."""
        version = self.compiled_trigger.cache_tag
        return {key: fingerprint([record, version, page.rejected.get(key)]) for key, record in page.records.items()}

    async def _earlier_verdicts(self, page: PageDiff) -> dict[str, bool]:
        """Whether each record matched. One that was read for other events is judged by its last version, if any."""
        known = page.known
        unjudged = {key: seen.record for key, seen in known.items() if seen.how not in _VERDICTS and seen.record}
        rejected = (await self._judge(unjudged, page)).rejected
        verdicts = {key: _VERDICTS[seen.how] for key, seen in known.items() if seen.how in _VERDICTS}
        return verdicts | {key: key not in rejected for key in unjudged}

    def _find_crossings(self, page: PageDiff, matched_before: dict[str, bool], is_baseline: bool) -> None:
        for key in page.changed:
            record, before = page.records[key], page.known.get(key)
            # A record that cannot be judged stays on its side, so that an unreadable value is never a recovery.
            matches = matched_before.get(key, False) if key in page.undecided else key not in page.rejected
            if matches:
                page.matching.add(key)
            if self.context.is_dry_run:
                matched = STARTS not in self.fires_on
            elif before or (is_baseline and self._is_existing(record, is_baseline)):
                matched = matched_before.get(key, matches)
            else:
                matched = False
            event_type = STARTS if matches else STOPS
            if matches != matched and event_type in self.fires_on:
                event = page.candidates[key] = Event(event_type, record, key)
                if before and before.record:
                    event.previous, event.changes = before.record, self.identity.changes(before.record, record)

    def _eventful_keys(self, page: PageDiff) -> list[str]:
        edited = [key for key in page.changed if key in page.known and page.known[key].record != page.records[key]]
        return [*edited, *page.candidates]

    def remember(self, page: PageDiff, keys: list[str]) -> Filtered:
        for key in keys:
            how, before = MATCHING if key in page.matching else UNMATCHED, page.known.get(key)
            seen = SeenRecord(how, self.now, page.records[key], storable(page.rejected.get(key, "")))
            self.listing.keys[key] = page.fingerprints[key]
            self.listing.rejected.pop(key, None)
            self.dedup.write(key, replace(seen, seen_at=before.seen_at) if before and before.how == how else seen)
        events = [page.candidates[key] for key in keys if key in page.candidates]
        # To be on the other side is no rejection, except in a test, which says why a record was not run.
        shown = page.rejected if self.context.is_dry_run and STARTS in self.fires_on else page.undecided
        return Filtered(events, {key: page.rejected[key] for key in keys if key in shown})
