"""The reader for a trigger with `each`. The list of parents is one source, and each parent's records are another.

The list remembers each parent as any source remembers a record, so it knows which were there in the baseline. A *round*
lists the parents and then reads every one. It may take several polls, and its queue is kept in the list's state.
"""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from datetime import UTC, datetime
from typing import Any, NamedTuple

from msgspec.structs import replace

from apps.common.db.chunking import CHUNK, chunks
from apps.common.errors import ExecutionError
from apps.common.offload import RECORD_SIZE, offload
from apps.common.wording import counted
from apps.common.work import Work
from apps.outbound.request import OutboundRequest
from apps.polling import pacing
from apps.polling.context import PARENTS_OF_AN_UNCHARGED_POLL, Parent, PollContext, SourceResult
from apps.polling.diff import Filtered, PageDiff, apply_filter
from apps.polling.fetch import NotMatched
from apps.polling.fired_elsewhere import ANY_PARENT, note_fired
from apps.polling.identity import child_key
from apps.polling.models import Seen
from apps.polling.readers.base import SHOWN_REJECTIONS, SaveProgress, SourceReader
from apps.polling.readers.records import SECONDS_BETWEEN_COMMITS, RecordReader
from apps.polling.state import DedupState, PageCursor, StoredSource, load_sources
from apps.polling.trigger import PARENTS_AT_ONCE, Endpoint
from apps.runs.create import Event
from apps.runs.lanes import HeldBack

# A poll that reaches either limit leaves the other parents to the next, which follows at once.
PARENTS_A_POLL = 5000
SECONDS_A_POLL = 120
PARENTS_A_QUERY = 50
PARENTS_A_COMMIT = 250
NAMED_FAILURES = 5


class ParentListReader(RecordReader):
    """Reads the list of parents, and fires nothing for them."""

    def _fire(self, filtered: Filtered, request: OutboundRequest | None = None, body: Any = None) -> None:
        pass

    async def _check_fields(self, difference: PageDiff, is_baseline: bool) -> None:
        """The fields that the automation names are those of the parents' records."""

    async def _finish(self, cursor: PageCursor) -> None:
        is_baseline = not self.state.has_baseline
        await super()._finish(cursor)
        if is_baseline:
            self.state.parents_in_baseline = set(self.dedup.listing.keys)


class Child(NamedTuple):
    """The source of one parent's records, ready to be read."""

    parent: Parent
    endpoint: Endpoint
    stored: StoredSource | None
    # The parent came after the baseline, so all its records are new.
    is_new: bool


class ChildResult(NamedTuple):
    """What reading one parent's records gave."""

    key: str
    result: SourceResult
    is_unfinished: bool


class ParentsReader(SourceReader):
    """Reads the records of many parents, and gives one result for them all."""

    def __init__(
        self, context: PollContext, endpoint: Endpoint, dedup: DedupState, save_progress: SaveProgress | None = None
    ) -> None:
        context = replace(context, deadline=min(context.deadline, time.monotonic() + SECONDS_A_POLL))
        super().__init__(context, endpoint, dedup, save_progress)
        assert self.compiled_trigger.parents is not None
        self.parents = self.compiled_trigger.parents
        self.listed: set[str] = set()
        self._unread = dict.fromkeys(self.state.pending_parents)
        self._unfinished: list[str] = []
        # The memories that have changed since the last commit.
        self._children: list[DedupState] = []
        self._committed_at = time.monotonic()
        # What reading the list gave, and the parent's result that stands for them all.
        self._listing: SourceResult | None = None
        self._shown: SourceResult | None = None
        self._is_cut_short = False
        self._failures = 0
        self._rate_limited_in_a_row = 0

    async def _read(self) -> None:
        began_at, list_error = self.state.round_began_at, None
        if self._is_round_due():
            began_at = self.context.started_at.timestamp()
            list_error = await self._list_parents()
            if self.state.cursor and not list_error:
                return
            await self._queue_parents()
        try:
            await self._read_children()
        finally:
            self._note_queue(began_at)
        if error := list_error or self._error_of_parents():
            raise error

    def _is_round_due(self) -> bool:
        """False for a poll that only carries on with a round, between two fires of the schedule."""
        state, context = self.state, self.context
        if not (state.pending_parents and context.is_scheduled and context.timetable) or state.cursor:
            return True
        next_fire = context.timetable.next_after(datetime.fromtimestamp(state.round_began_at, UTC))
        return next_fire is None or next_fire <= context.started_at

    async def _list_parents(self) -> ExecutionError | None:
        """Returns the error that cut the list short, if any. Raises it if no parent was listed."""
        context = replace(self.context, compiled_trigger=self.parents)
        # A dry run stores nothing, so it has to keep the parents in memory.
        save_progress = None if context.is_dry_run else self.save_progress
        with Work(context.compiled.account_id):
            reader = ParentListReader(context, self.parents.endpoints[0], self.dedup, save_progress)
            listing = await reader.read_and_commit()
        self._listing, self.is_baseline = listing, listing.is_baseline
        self._warn(f"`each`: {warning}" for warning in listing.diagnostics.warnings)
        if listing.error is None:
            return None
        self._shown = listing
        listing.error.args = (f"`each` could not list the parents. {listing.error}",)
        if not listing.diagnostics.records:
            raise listing.error
        return listing.error

    async def _queue_parents(self) -> None:
        """Those that the last round has not read yet keep their places."""
        state, has_changes = self.state, self.dedup.has_changes
        listed = await offload(self.dedup.listing_size, lambda: self.dedup.listing.keys)
        if not has_changes:
            self.dedup.unload()
        state.parents_in_baseline.intersection_update(listed)
        state.failing_parents = {key: error for key, error in state.failing_parents.items() if key in listed}
        waiting = [key for key in self._unread if key in listed]
        # One that fails may do so slowly.
        self._unread = dict.fromkeys([*waiting, *sorted(listed, key=state.failing_parents.__contains__)])
        if not (self.dedup.is_stored or self.context.is_dry_run):
            # Its children's rows are deleted with its own, so they must not be there without it.
            await self._commit_progress()

    async def _read_children(self) -> None:
        reading: set[asyncio.Task[ChildResult]] = set()
        try:
            async with aclosing(self._children_to_read()) as children:
                async for child in children:
                    reading.add(asyncio.create_task(self._read_child(child)))
                    while len(reading) >= PARENTS_AT_ONCE:
                        await self._collect_next(reading)
            while reading:
                await self._collect_next(reading)
        finally:
            for task in reading:
                task.cancel()
            await asyncio.gather(*reading, return_exceptions=True)

    async def _children_to_read(self) -> AsyncGenerator[Child]:
        """The queue's parents, loaded a few at a time, until this poll has read enough."""
        started = 0
        for keys in chunks(list(self._unread), PARENTS_A_QUERY):
            for child in await self._load(keys):
                if self._rate_limited_in_a_row >= PARENTS_AT_ONCE:
                    return
                if started and self._has_read_enough(started):
                    self._is_cut_short = True
                    return
                started += 1
                yield child

    def _has_read_enough(self, started: int) -> bool:
        context = self.context
        if context.enough is not None and len(self.events) >= context.enough:
            return True
        # While another version is being read, what has been found cannot be committed until the poll ends.
        is_full = len(self._children) >= 4 * PARENTS_A_COMMIT or len(self.events) >= 10 * CHUNK
        most = PARENTS_OF_AN_UNCHARGED_POLL if context.is_uncharged else PARENTS_A_POLL
        return (is_full and not context.is_dry_run) or started >= most or time.monotonic() > context.deadline

    async def _load(self, keys: list[str]) -> list[Child]:
        context = self.context
        remembered = await self.dedup.recall(keys, context.batcher, context.credentials)
        events = [Event("created", remembered[key].record, key) for key in keys if key in remembered]
        passed = (await apply_filter(context, events, filter=self.compiled_trigger.parent_filter)).passed
        for key in set(keys).difference(each.key for each in passed):
            self._leave_queue(key)
            self.state.parents_in_baseline.discard(key)
        parents = [Parent(each.key, each.record) for each in passed]
        endpoints = {parent.key: self.endpoint.of_parent(parent.key) for parent in parents}
        ids = [each.source_id for each in endpoints.values()]
        stored = await context.batcher.submit(load_sources, ids, len(ids)) if self.dedup.is_stored and ids else {}
        children = []
        for parent in filter(self._is_ready, parents):
            endpoint, is_new = endpoints[parent.key], remembered[parent.key].how != Seen.How.BASELINE
            children.append(Child(parent, endpoint, stored.get(endpoint.source_id), is_new))
        return children

    def _is_ready(self, parent: Parent) -> bool:
        """Whether the parent is read now, or stays in the queue."""
        return True

    async def _read_child(self, child: Child) -> ChildResult:
        context = replace(self.context, parent=child.parent)
        dedup = DedupState(child.endpoint.source_id, child.stored)
        dedup.parent_source_id, dedup.parent_key = self.dedup.source_id, child.parent.key
        if child.stored is None:
            dedup.state.fires_existing = child.is_new
            # However late it is first read, `created_at` and `poll.…` count from when the parents were first listed.
            dedup.state.baseline_at = self.state.baseline_at
            dedup.state.last_success_at = self.state.baseline_at if child.is_new else None
        # It keeps its slot between requests, as the reader of one URL among several does.
        async with context.request_slot:
            with Work(context.compiled.account_id):
                return await self._read_records(context, child.endpoint, dedup)

    async def _read_records(self, context: PollContext, endpoint: Endpoint, dedup: DedupState) -> ChildResult:
        # It may have been a replaced source, until its version was restored.
        dedup.state.last_passes = 0
        await self._pass_on_fired(context, dedup, is_replaced=False)
        result = await RecordReader(context, endpoint, dedup, self.save_progress).read_and_commit()
        return ChildResult(dedup.parent_key, result, pacing.is_unfinished(result))

    async def _pass_on_fired(self, context: PollContext, dedup: DedupState, *, is_replaced: bool) -> None:
        for key in (ANY_PARENT, dedup.parent_key):
            if fired := self.state.fired_by_parent.get(key):
                await note_fired(fired, context, dedup, is_replaced=is_replaced, by_content=key == ANY_PARENT)

    async def _collect_next(self, reading: set[asyncio.Task[ChildResult]]) -> None:
        """Takes in the children that end next. It does not wait long, so that a slow one holds up nobody's runs."""
        done, _ = await asyncio.wait(reading, timeout=SECONDS_BETWEEN_COMMITS, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            reading.remove(task)
            self._collect(task.result())
        is_large = len(self._children) >= PARENTS_A_COMMIT or self._held_records() >= CHUNK
        is_slow = bool(self.events) and time.monotonic() - self._committed_at > SECONDS_BETWEEN_COMMITS
        if (is_large or is_slow) and await self._commit_progress():
            self._children, self._committed_at = [], time.monotonic()

    def _held_records(self) -> int:
        return len(self.events) + sum(each.listing_size for each in self._children) // RECORD_SIZE

    def _collect(self, child: ChildResult) -> None:
        key, result, state = child.key, child.result, self.state
        self.events += result.events
        self.pages |= result.pages
        self.committed += result.committed
        self.committed_keys += result.committed_keys
        self.is_baseline |= result.is_baseline
        self._add_diagnostics(key, result)
        if self.context.retried_keys:
            self.listed.update(self.context.retried_keys.intersection(child_key(key, each) for each in result.keys))
        if result.dedup.has_changes and not self.context.is_dry_run:
            self._children.append(result.dedup)
        if self._shown is None or result.rank < self._shown.rank:
            self._shown = result

        self._leave_queue(key)
        state.fired_by_parent.pop(key, None)
        if result.dedup.state.has_baseline:
            state.parents_in_baseline.discard(key)
        if result.error:
            self._failures += 1
            is_named = self._failures <= NAMED_FAILURES
            state.failing_parents[key] = self.context.masked(str(result.error)) if is_named else ""
        is_rate_limited = _is_rate_limit(result.error)
        self._rate_limited_in_a_row = self._rate_limited_in_a_row + 1 if is_rate_limited else 0
        if child.is_unfinished or is_rate_limited:
            self._unfinished.append(key)
            self._is_cut_short |= not result.error

    def _leave_queue(self, key: str) -> None:
        del self._unread[key]
        self.state.failing_parents.pop(key, None)

    def _add_diagnostics(self, key: str, result: SourceResult) -> None:
        total, own = self.diagnostics, result.diagnostics
        total.records += own.records
        total.rejected += own.rejected
        for each in own.rejections[: SHOWN_REJECTIONS - len(total.rejections)]:
            total.rejections.append(each | {"key": child_key(key, each["key"])})
        for warning in own.warnings:
            # Most warnings hold for every parent.
            if not any(each.endswith(warning) for each in total.warnings):
                self._warn([f"{key}: {warning}"])

    def _note_queue(self, began_at: float) -> None:
        state = self.state
        if not self._unread and began_at > state.fired_by_parent_at:
            # What is left is about parents that this version does not read.
            state.fired_by_parent = {}
        state.pending_parents = [*self._unread, *self._unfinished]
        # A round that ends in its poll then changes nothing that would have to be stored.
        state.round_began_at = began_at if state.pending_parents else 0

    def _error_of_parents(self) -> ExecutionError | None:
        """It includes those that failed in the round's earlier polls, so that health shows them until they recover."""
        failing, lane_guard = self.state.failing_parents, self.context.lane_guard
        if not failing:
            return None
        if lane_guard and not lane_guard.has_passed and self._shown and isinstance(self._shown.error, HeldBack):
            return self._shown.error
        named = sorted(failing, key=lambda key: not failing[key])[:NAMED_FAILURES]
        causes = " ".join(f"{key}: {failing[key] or 'It failed too.'}" for key in named)
        return ExecutionError(f"{counted(len(failing), 'parent')} could not be read. {causes}")

    def _result(self, error: ExecutionError | None = None) -> SourceResult:
        result = super()._result(error)
        result.children = self._children
        result.is_partial_error = error is not None and not (self._listing and self._listing.error)
        result.has_parents_left = self._is_cut_short
        if shown := self._shown or self._listing:
            result.response, result.digest = shown.response, shown.digest
            if shown.error or not error:
                result.result = shown.result
        return result


def _is_rate_limit(error: ExecutionError | None) -> bool:
    if isinstance(error, NotMatched):
        return error.retryable and error.status in (400, 403, 429)
    return isinstance(error, HeldBack)
