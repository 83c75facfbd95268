"""The reader for records: it makes a pass through a source's pages, carrying on where the last poll left off."""

import time
from typing import Any, NamedTuple, TypeGuard

from apps.automations.record_fields import named_fields
from apps.automations.triggers import MAX_PAGES, Pagination
from apps.common.db.chunking import CHUNK, chunks
from apps.common.durations import HOUR
from apps.common.errors import ExecutionError
from apps.common.offload import LARGE, RECORD_SIZE, offload
from apps.common.work import ACCOUNT_SHARE, GUARANTEED, Work, current_work
from apps.expressions.coercion import as_time
from apps.outbound.request import OutboundRequest
from apps.outbound.response import OutboundResponse
from apps.polling import pagination, staging
from apps.polling.context import PollContext
from apps.polling.diff import ListingDiff, PageDiff
from apps.polling.discovery.pages import FirstPage, more_pages_warning, round_count_warning
from apps.polling.discovery.probing import find_pagination
from apps.polling.extract import Extracted, find_records, lacks_listing
from apps.polling.fetch import NotMatched
from apps.polling.missing_fields import describe_missing, presence_after
from apps.polling.models import SourceProblem
from apps.polling.readers.base import SHOWN_REJECTIONS, SaveProgress, SourceReader
from apps.polling.shape_change import has_never_found_items, refuse_changed_shape
from apps.polling.state import CachedResponse, DedupState, Diagnostics, PageCursor
from apps.polling.thresholds import ThresholdDiff
from apps.polling.trigger import Endpoint
from apps.runs.lanes import HeldBack

MAX_RECORDS_A_PASS = 500_000
ERRORS_BEFORE_RESTART = 3
ERRORS_THAT_END_A_BACKFILL = 5
# How sources turn down a page that lies too deep, or a cursor that has expired.
REFUSALS = frozenset({400, 404, 410, 416, 422})
# Refusals of one page that show a limit on depth. A pass that is catching up allows more, over several polls.
REFUSALS_OF_A_LIMIT = 2
REFUSALS_WHILE_CATCHING_UP = 4
SECONDS_BETWEEN_COMMITS = 2
# A source that lists only its latest records seldom lists fewer.
SHORTEST_FULL_LISTING = 10
# The Date header is good to a second, so only a larger difference says that the source's clock is another.
CLOCK_TOLERANCE = 2
EMPTY_BODY = "The response has no body. That is not an empty list, so no record counts as removed."
OVERFLOW = (
    "Every record was new, and the earlier ones were gone. If the source lists only its latest, others may have come "
    "and gone between two polls. Poll more often, or ask for more."
)


class _Page(NamedTuple):
    request: OutboundRequest
    response: OutboundResponse
    body: Any
    extracted: Extracted
    next_position: pagination.Position

    @property
    def size(self) -> int:
        return max(len(self.response.body), RECORD_SIZE * len(self.extracted.records))


class _TooManyRecords(ExecutionError):
    def __init__(self) -> None:
        super().__init__(
            f"The source lists more records than the limit of {MAX_RECORDS_A_PASS:,}, so those beyond it are not "
            "seen. Narrow the request, or have it list the newest first and use `read: until_known`."
        )


def _is_refusal(error: ExecutionError) -> TypeGuard[NotMatched]:
    """Whether the source refuses this page as such. A rate limit can have the same status."""
    return isinstance(error, NotMatched) and error.status in REFUSALS and not error.retryable


class RecordReader(SourceReader):
    """Fires for records that are created, updated or removed."""

    def __init__(
        self, context: PollContext, endpoint: Endpoint, dedup: DedupState, save_progress: SaveProgress | None = None
    ) -> None:
        super().__init__(context, endpoint, dedup, save_progress)
        found = self.state.found_pagination
        self.pagination = Pagination.parse(found) if found else self.trigger.pagination
        self.pages_left = context.max_pages
        self._committed_at = time.monotonic()
        self._work = current_work() or Work(context.compiled.account_id)
        self._is_loaded = False
        # The first page's response, from when it has proved to be new until it is read.
        self._first_response: OutboundResponse | None = None
        # Of the pass under way: its first page, if that can be cached, and the checkpoint in its latest.
        self._head: CachedResponse | None = None
        self._checkpoint: Any = None
        self._has_just_resumed = False
        self._is_listed_in_reverse = False

    async def _read(self) -> None:
        self.request = await self.fetch.first_request(self.state)
        resumed = self.state.cursor
        if resumed:
            await self._resume(resumed)
        else:
            first = pagination.request_for(self.request, self.pagination, None)
            self._first_response = await self.fetch.send(first, unless=self._cached())
            if self._is_unchanged(self._first_response):
                self._first_response = None
                await self._list_the_same_again()
            else:
                await self._prepare()
                await self._read_pass(self._new_cursor())
        if self.state.backfill and self.context.is_scheduled and not (self.state.cursor or self.is_baseline):
            await self._backfill(self.state.backfill)

    async def _load_listing(self) -> None:
        """Makes `diff`, which a poll that finds the same response again has no need of."""
        if self._is_loaded:
            return
        size = self.dedup.listing_size
        if size > LARGE:
            await self._work.reserve(size)
        diff_class: type[ListingDiff] = ThresholdDiff if self.trigger.has_threshold else ListingDiff
        self.diff = await offload(size, diff_class, self.context, self.dedup)
        self._is_loaded = True

    async def _prepare(self) -> None:
        await self._load_listing()
        self.listed = self.diff.listed
        if self.compiled_trigger.reads_until_known and not self.state.has_baseline:
            # New records shift the pages. Only two pages of known records are sure to fill one, where a pass stops.
            self.pages_left = max(self.pages_left, 2)
        await self.diff.follow_hash_rules()

    def _new_cursor(self) -> PageCursor:
        return PageCursor(began_at=self.context.started_at.timestamp())

    async def _list_the_same_again(self) -> None:
        self.listed = None
        if cached := self._cached():
            self.diagnostics = cached.diagnostics.copy()
        if self.state.has_missing:
            await self._load_listing()
            await self._fire_removals()
            await offload(self.dedup.listing_size, self.diff.finish_the_same_again)
        if self.compiled_trigger.asks_for_changes:
            self._advance(self.context.started_at.timestamp(), None)

    async def _resume(self, cursor: PageCursor) -> None:
        await self._prepare()
        cursor.polls += 1
        self._has_just_resumed = True
        await self._read_pass(cursor)
        if self.state.cursor or not self.pages_left or self.compiled_trigger.asks_for_changes:
            return
        # This poll has only finished an old pass, and should also look at what has come since.
        if self.compiled_trigger.reads_until_known or cursor.was_interrupted or not self.diagnostics.records:
            self.diff.start_from_top()
            await self._read_pass(self._new_cursor())

    async def _read_pass(self, cursor: PageCursor) -> None:
        """Reads on from the cursor, until the pass ends or this poll's pages are used up."""
        self._head = self._checkpoint = None
        loop_guard = pagination.LoopGuard()
        while self.pages_left:
            self.pages_left -= 1
            try:
                is_last = await self._read_page(cursor, loop_guard)
            except _TooManyRecords:
                self._give_up_below(cursor)
                await self._finish(cursor)
                raise
            except ExecutionError as error:
                is_last = self._recover(cursor, error)
                loop_guard = pagination.LoopGuard()
            if is_last:
                await self._finish(cursor)
                return
            if self._has_enough():
                return
            if self.pages_left and not await self._make_room():
                return
        if self.compiled_trigger.reads_until_known and not self.state.has_baseline:
            # New records are all at the top, so they can fire while the rest of the source is being remembered.
            if not self.trigger.created_at:
                self.state.backfill = PageCursor(cursor.began_at, cursor.position, depth=cursor.depth)
            cursor.is_whole = False
            await self._finish(cursor)

    def _has_enough(self) -> bool:
        if self.context.enough is not None and len(self.events) >= self.context.enough:
            return True
        return time.monotonic() > self.context.deadline

    async def _make_room(self) -> bool:
        """Frees the pages read so far, where they can be committed. Returns whether there is room for another."""
        await self._commit_if_due(self._work.reserved - self.dedup.listing_size > GUARANTEED)
        if self.context.is_dry_run or not (self.events or self.dedup.written):
            size = self.dedup.listing_size
            self._work.keep_only(size if size > LARGE else 0)
        return self._work.reserved - self.dedup.listing_size <= ACCOUNT_SHARE

    async def _fetch_page(self, position: pagination.Position) -> _Page | None:
        """None for the page after the last."""
        request = pagination.request_for(self.request, self.pagination, position)
        response = self._first_response or await self.fetch.send(request)
        self._first_response = None
        may_be_past_the_end = position is not None and pagination.is_numbered(self.pagination)
        if may_be_past_the_end and response.status == 404:
            return None
        body = await self._parse(response, self.diff.settled_keys())
        extracted = await offload(len(response.body), find_records, body, self.trigger)
        if may_be_past_the_end and self.trigger.items_selector and not body["items"]:
            # A web page has no way to write an empty list but to leave its elements out.
            return None
        if position is None:
            await offload(len(response.body), self._check_shape, body, extracted)
        if not (extracted.records or may_be_past_the_end) and lacks_listing(response, self.trigger):
            extracted = Extracted([], is_whole=False, warning=EMPTY_BODY)
            if self.compiled_trigger.notices_removals and self.dedup.listing.keys:
                self._note_problem(SourceProblem.Kind.EMPTY_BODY, EMPTY_BODY)
        following = pagination.next_position(self.pagination, position, response, body, len(extracted.records))
        return _Page(request, response, body, extracted, following)

    def _check_shape(self, body: Any, extracted: Extracted) -> None:
        """Raises ExecutionError if a first page shows that the source has changed shape."""
        refuse_changed_shape(body, extracted, self.compiled_trigger, self.dedup)
        looks_wrong = has_never_found_items(body, extracted, self.trigger, self.dedup)
        self._note_problem(SourceProblem.Kind.NO_ITEMS, extracted.warning if looks_wrong else "")

    def _note_problem(self, kind: SourceProblem.Kind, cause: str) -> None:
        self.dedup.note_problem(kind.value, cause and self.context.masked(cause))

    def _warn_of_loss(self, kind: SourceProblem.Kind, cause: str) -> None:
        self._warn([cause])
        self.dedup.note_loss(kind.value, self.context.masked(cause), self.context.started_at)

    async def _is_repeat(self, page: _Page, loop_guard: pagination.LoopGuard) -> bool:
        return loop_guard.is_repeat(await offload(page.size, self.diff.keys_of, page.extracted.records))

    async def _read_page(self, cursor: PageCursor, loop_guard: pagination.LoopGuard) -> bool:
        """Reads the page at the cursor and moves the cursor on. Returns whether that was the last."""
        # The cursor notes both stages, so that a pass gets further even if a rate limit allows each poll one request.
        is_first_of_poll = self._has_just_resumed
        if not cursor.to_read_again:
            cursor.is_at_end = await self._read_next_page(cursor, loop_guard)
        await self._read_shifted_records(cursor, loop_guard if is_first_of_poll else None)
        return cursor.is_at_end

    async def _read_next_page(self, cursor: PageCursor, loop_guard: pagination.LoopGuard) -> bool:
        page = await self._fetch_page(cursor.position)
        if page and self.pagination and await self._is_repeat(page, loop_guard):
            if self.compiled_trigger.has_known_paging or cursor.depth > 1:
                return True
            # The source has ignored the parameter that its description names.
            page, _ = await self._with_further_pages(page._replace(next_position=None))
            cursor.position = page.next_position
            return page.next_position is None
        to_read_again = list(cursor.pages_above) if self._must_look_back(cursor) else []
        self._has_just_resumed = False
        if page is None:
            cursor.to_read_again = to_read_again
            return True
        is_cut_short = False
        if not self.compiled_trigger.has_known_paging and cursor.position is None and page.next_position is None:
            page, is_cut_short = await self._with_further_pages(page)
        records = page.extracted.records
        if cursor.records + len(records) > MAX_RECORDS_A_PASS:
            raise _TooManyRecords
        if self.state.baseline_at is None:
            self.state.baseline_at = self._source_time(page.response)
        had_records = self.state.has_baseline and bool(self.dedup.listing.keys)
        difference = await self._take_records(page, cursor)
        self.diagnostics.records += len(records)

        self._checkpoint = self._checkpoint_in(page.body)
        if cursor.position is None and (self.pagination is None or self.compiled_trigger.reads_until_known):
            self._head = self._cacheable(page.response, self._lasting_diagnostics(len(records), difference))
        # Not part of what is cached: if the page comes again, none of its records is new.
        if had_records and self._may_have_overflowed(difference):
            self._warn_of_loss(SourceProblem.Kind.OVERFLOW, OVERFLOW)
        cursor.advance(page.next_position)
        cursor.to_read_again = to_read_again
        cursor.records += len(records)
        if is_cut_short:
            self._give_up_below(cursor)
        if cursor.depth > self.state.refused_depth:
            self.state.refused_depth = self.state.refusals = 0
        if page.next_position is None or loop_guard.leads_back(cursor.pages_above[-1], page.next_position):
            return True
        return difference.all_known and self.compiled_trigger.reads_until_known

    async def _take_records(self, page: _Page, cursor: PageCursor) -> PageDiff:
        """Compares the page's records with the source's memory, remembers them and fires their events."""
        is_baseline = not self.state.has_baseline or self._is_below_baseline(cursor)
        # What another version has fired is used up by comparing, so such a page is committed whole or not at all.
        can_be_split = not self.dedup.listing.fired_elsewhere
        difference = await self.diff.compare(page.extracted, page.size, is_baseline=is_baseline)

        self.is_baseline |= is_baseline
        self._warn([page.extracted.warning, *difference.warnings])
        for key in difference.shared_keys:
            cause = f"Different records share the key {key}; only the first counts. Check `key`."
            self._warn_of_loss(SourceProblem.Kind.SHARED_KEY, cause)
        await self._check_fields(difference, is_baseline)
        self.state.cached = None
        self.state.cursor = cursor
        cursor.is_whole &= page.extracted.is_whole
        if len(difference.changed) > 1:
            await self._note_direction(page)
        # A large page is committed in parts, so that nobody waits for it. After a crash it is read again.
        for number, keys in enumerate(chunks(difference.changed, CHUNK)):
            if number and can_be_split:
                await self._commit_if_due()
            events = await offload(RECORD_SIZE * len(keys), self.diff.remember, difference, keys)
            for event in events.passed:
                event.is_listed_in_reverse = self._is_listed_in_reverse
            self._fire(events, page.request, page.body)
        return difference

    async def _note_direction(self, page: _Page) -> None:
        """Notes whether the source lists against `sort`. Known records count, since the new ones may share a time."""
        if self.trigger.sort and not self._is_listed_in_reverse:
            self._is_listed_in_reverse = await offload(
                page.size, staging.is_listed_in_reverse, page.extracted.records, self.trigger.sort
            )

    async def _check_fields(self, difference: PageDiff, is_baseline: bool) -> None:
        """Notes whether the page's records lack a field that the automation names, and that earlier ones had."""
        # A feed's entries all have the same fields.
        if self.trigger.format == "feed":
            return
        fields = self.context.compiled.derived(named_fields)
        if not (fields or self.state.fields):
            return
        self.state.fields = await offload(
            RECORD_SIZE * len(difference.records), presence_after, self.state.fields, fields, difference, is_baseline
        )
        warning = describe_missing(self.state.fields)
        self._warn([warning])
        self._note_problem(SourceProblem.Kind.MISSING_FIELDS, warning)

    def _may_have_overflowed(self, difference: PageDiff) -> bool:
        """Whether a listing of one page, such as a feed, has nothing in common with the one before."""
        if self.pagination or self.compiled_trigger.asks_for_changes or difference.known:
            return False
        return len(difference.changed) == len(difference.records) >= SHORTEST_FULL_LISTING

    def _must_look_back(self, cursor: PageCursor) -> bool:
        """Whether a deletion could move a record up to a page that has been read, and no later pass put that right."""
        trigger = self.compiled_trigger
        if self.context.is_dry_run or not pagination.can_shift(self.pagination, cursor.position):
            return False
        if self._has_just_resumed:
            # Between two polls that is likely enough to happen twice, which would make a record seem removed.
            return True
        if not self.state.has_baseline and not self.state.fires_existing:
            # It would be taken for new, unless its creation time says otherwise.
            return not trigger.identity.reads_creation_time
        # The next pass reads the first page in any case.
        return trigger.asks_for_changes or (trigger.reads_until_known and cursor.depth > 1)

    async def _read_shifted_records(self, cursor: PageCursor, loop_guard: pagination.LoopGuard | None) -> None:
        """Reads the page above once more, and takes the records that have moved up into its end since.

        Give `loop_guard` if an earlier poll read that page, so that a source which repeats its last one is noticed.
        """
        while cursor.to_read_again:
            page = await self._fetch_page(cursor.to_read_again[-1])
            if page and loop_guard and await self._is_repeat(page, loop_guard):
                cursor.is_at_end = True
            records = page.extracted.records if page else []
            shifted = await offload(RECORD_SIZE * len(records), self.diff.unmet_at_end, records)
            if page and shifted:
                await self._take_records(page._replace(extracted=Extracted(shifted)), cursor)
            cursor.to_read_again.pop()
            # Only if all its records are others can more have moved further up.
            if len(shifted) < len(records):
                cursor.to_read_again.clear()

    async def _with_further_pages(self, page: _Page) -> tuple[_Page, bool]:
        """For a source with no known paging: its first page, and whether more are said to exist and cannot be reached.

        An imported list may show how it is paged only once it has outgrown one page, so the second is sought then.
        """
        count, app_call = len(page.extracted.records), self.compiled_trigger.app_call
        cure = "Write a poll trigger with `pagination`" if app_call else "Set `pagination`"
        warning = more_pages_warning(page.response, page.body, count, cure)
        if warning and app_call and await self._find_pagination(page):
            following = pagination.next_position(self.pagination, None, page.response, page.body, count)
            return page._replace(next_position=following), False
        if not warning and self.trigger.format == "csv":
            self._warn([round_count_warning(page.response, count)])
        self._warn([warning])
        return page, bool(warning and app_call)

    async def _find_pagination(self, page: _Page) -> bool:
        now = self.context.started_at.timestamp()
        if self.context.is_scheduled and now < self.state.pagination_sought_at + HOUR:
            return False
        self.state.pagination_sought_at = now
        choice = await find_pagination(
            FirstPage({}, page.response, page.body, self.trigger.items, page.extracted.records),
            self.trigger,
            lambda tried, position: self.fetch.send(pagination.request_for(self.request, tried, position)),
        )
        if choice.pagination:
            self.state.found_pagination = choice.pagination | {"read": "all"}
            self.pagination = Pagination.parse(self.state.found_pagination)
        return choice.pagination is not None

    def _source_time(self, response: OutboundResponse) -> float:
        """When this poll began, by the clock that dates the source's records."""
        stated = as_time(response.headers.get("date", ""))
        offset = stated.timestamp() - time.time() if stated else 0
        return self.context.started_at.timestamp() + (offset if abs(offset) > CLOCK_TOLERANCE else 0)

    def _is_below_baseline(self, cursor: PageCursor) -> bool:
        """Whether the page is one that the source refused while the baseline was taken, and now gives."""
        return self.state.baseline_depth is not None and cursor.depth >= self.state.baseline_depth

    def _lasting_diagnostics(self, records: int, difference: PageDiff) -> Diagnostics:
        """What would be true of the first page if it came again. An update is rejected only once."""
        still_rejected = self.dedup.listing.rejected
        rejections = [
            {"key": key, "reason": reason} for key, reason in difference.rejected.items() if key in still_rejected
        ]
        return Diagnostics(records, list(self.diagnostics.warnings), len(rejections), rejections[:SHOWN_REJECTIONS])

    async def _commit_if_due(self, needs_room: bool = False) -> None:
        """Commits what has been read so far, so that a long pass holds little in memory and delivers as it goes."""
        changes = len(self.dedup.written) + len(self.dedup.forgotten) + len(self.dedup.unlisted)
        # Each commit rewrites the listing, so they come less often as it grows.
        is_large = changes >= max(CHUNK, len(self.dedup.listing.keys) // 16)
        is_slow = time.monotonic() - self._committed_at > SECONDS_BETWEEN_COMMITS
        if changes and (is_large or is_slow or needs_room) and await self._commit_progress():
            self._committed_at = time.monotonic()

    async def _fire_removals(self) -> None:
        for number, keys in enumerate(chunks(self.diff.removed_keys(), CHUNK)):
            if number:
                await self._commit_if_due()
            self._fire(await self.diff.remove(keys))

    async def _unlist_dropped_keys(self) -> None:
        dropped = await offload(self.dedup.listing_size, self.diff.dropped_keys)
        for number, keys in enumerate(chunks(dropped, CHUNK)):
            if number:
                await self._commit_if_due()
            self.dedup.unlist(set(keys))

    async def _finish(self, cursor: PageCursor) -> None:
        state = self.state
        is_whole = cursor.is_whole and not cursor.was_interrupted
        state.note_listing(len(self.dedup.listing.keys), self.context.started_at)
        if is_whole:
            await self._fire_removals()
        await self._unlist_dropped_keys()
        await offload(self.dedup.listing_size, self.diff.finish, cursor.began_at, is_whole)
        if cursor.is_whole:
            state.baseline_depth, state.refusals = None, 0
        if cursor.is_whole or not self.compiled_trigger.notices_removals:
            self._note_problem(SourceProblem.Kind.EMPTY_BODY, "")
        self.is_baseline |= not state.has_baseline
        state.cursor = None
        state.has_baseline = True
        state.fires_existing = state.needs_upgrade = False
        self._advance(cursor.began_at, self._checkpoint)
        if self._head and cursor.is_whole:
            self._cache(self._head)

    def _recover(self, cursor: PageCursor, error: ExecutionError) -> bool:
        """Decides what a failed page means: True ends the pass, False reads on. Otherwise it raises the error."""
        if self.state.cursor is None or isinstance(error, HeldBack):
            raise error
        if _is_refusal(error) and cursor.position is not None:
            return self._recover_from_refusal(cursor, error)
        cursor.note_error()
        if cursor.errors_in_a_row >= ERRORS_BEFORE_RESTART:
            cursor.restart()
        raise error

    def _recover_from_refusal(self, cursor: PageCursor, error: NotMatched) -> bool:
        """Restarts the pass, which cures an expired cursor. A page that is refused again is the source's limit."""
        state = self.state
        state.refusals = state.refusals + 1 if cursor.depth == state.refused_depth else 1
        state.refused_depth = cursor.depth
        # Such a pass is the only one that will meet the records below, so it is not given up in one poll.
        is_catching_up = self._is_catching_up()
        if state.refusals < (REFUSALS_WHILE_CATCHING_UP if is_catching_up else REFUSALS_OF_A_LIMIT):
            cursor.restart()
            if is_catching_up or not self.pages_left:
                raise error
            self.diff.start_from_top()
            self.fetch.show(None)
            self.diagnostics.records = 0
            return False
        if is_catching_up:
            state.refusals = 0
        self._give_up_below(cursor)
        self._warn_of_loss(
            SourceProblem.Kind.OVERFLOW,
            f"The source refuses to list more than {cursor.depth:,} pages ({error.status}), so any records "
            "beyond them are not seen. Narrow the request, or have it list the newest first.",
        )
        return True

    def _is_catching_up(self) -> bool:
        return self.state.has_baseline and not self.compiled_trigger.reads_everything

    def _give_up_below(self, cursor: PageCursor) -> None:
        """Leaves the pages from the cursor on out of this pass, and out of its baseline if it is one."""
        state = self.state
        if not self._is_catching_up() and (state.baseline_depth is not None or not state.has_baseline):
            state.baseline_depth = max(cursor.depth, state.baseline_depth or 0)
        cursor.is_whole = False

    async def _backfill(self, cursor: PageCursor) -> None:
        """Remembers more records below an `until_known` baseline, so that none fires if it moves to the top."""
        await self._load_listing()
        loop_guard = pagination.LoopGuard()
        for _ in range(self.context.max_pages):
            if not await self._make_room():
                return
            try:
                page = await self._fetch_page(cursor.position)
            except HeldBack:
                raise
            except ExecutionError as error:
                cursor.note_error()
                if _is_refusal(error) or cursor.errors_in_a_row >= ERRORS_THAT_END_A_BACKFILL:
                    break
                raise
            if page is None or await self._is_repeat(page, loop_guard):
                break
            self.is_baseline = True
            await self.diff.remember_unknown(
                page.extracted.records, listing_size=cursor.depth * len(page.extracted.records)
            )
            cursor.advance(page.next_position)
            if page.next_position is None or cursor.depth >= MAX_PAGES:
                break
        else:
            return
        self.state.backfill = None
