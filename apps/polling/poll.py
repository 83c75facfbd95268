"""Making a poll: read each source, compare it with its memory, and commit the identities together with their runs.

`poll` is the entry point for a worker and for Run now, and `dry_run` for tests and `try`. A reader (`readers/`) takes
one source through `fetch`, `extract` and `diff`, and `commit` stores what it returns.
"""

import asyncio
import logging
import math
import time
import traceback
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from django.utils import timezone

from apps.automations.compiled import CompiledVersion
from apps.common import metrics
from apps.common.db.batcher import DbBatcher
from apps.common.ids import new_id
from apps.common.offload import RECORD_SIZE, offload
from apps.common.work import Work
from apps.credentials.loading import LoadedCredentials
from apps.outbound.client import HttpClient
from apps.polling.auto_retry import plan_auto_retries
from apps.polling.claim import ClaimedPoll, poll_timetable
from apps.polling.commit import (
    commit_fault,
    commit_held_back,
    commit_interrupted,
    commit_progress,
    last_commit,
    submit_commit,
)
from apps.polling.context import PollContext, PollResult, SourceResult
from apps.polling.history import PollRow
from apps.polling.interruption import Interrupted, InterruptionCheck
from apps.polling.models import Poll
from apps.polling.pacing import FAILURES_BEFORE_BACKING_OFF
from apps.polling.readers import READERS
from apps.polling.readers.base import SaveProgress, SourceReader
from apps.polling.readers.parents import ParentsReader
from apps.polling.staging import in_order
from apps.polling.state import DedupState, StoredSource, owes_existing
from apps.polling.trigger import CompiledTrigger
from apps.polling.version_change import read_replaced_sources
from apps.runs.create import Event
from apps.runs.in_flight import limit_to
from apps.runs.lanes import LaneGuard
from apps.runs.models import Admission
from apps.runs.state import LeaseLost

logger = logging.getLogger(__name__)

# Enough to tell which fields the records have.
KEPT_DRY_EVENTS = 100


class CommittedPoll(NamedTuple):
    """A poll's row in the history, and its result if someone waits for that and it met no fault."""

    row: PollRow
    result: PollResult | None


async def poll(
    claimed: ClaimedPoll, http_client: HttpClient, batcher: DbBatcher, deadline: float = math.inf
) -> CommittedPoll | None:
    """Makes and commits the poll. None if it was held back, interrupted or lost its lease; the next makes up.

    A poll that someone waits for raises ServiceError if it is interrupted.
    """
    context = PollContext(
        id=new_id("poll"),
        started_at=timezone.now(),
        compiled=claimed.compiled,
        compiled_trigger=claimed.compiled.derived(CompiledTrigger),
        credentials=claimed.credentials,
        http_client=http_client,
        batcher=batcher,
        lane_guard=_lane_guard(claimed, batcher),
        is_scheduled=claimed.is_scheduled,
        deadline=deadline,
        request_slot=limit_to(None if claimed.quota.in_flight is None else claimed.request_slots),
        check_for_interruption=InterruptionCheck(claimed, batcher),
        is_uncharged=not claimed.quota.can_pay_for_poll,
    )
    if context.compiled_trigger.parents:
        context.timetable = poll_timetable(claimed.compiled, claimed.quota)
        context.retried_keys = frozenset(run.key for run in claimed.failed.runs)
    try:
        with Work(claimed.compiled.account_id):
            committed = await _poll_or_record_fault(claimed, context)
    except LeaseLost:
        return None
    if committed is None:
        return None
    row = committed.row
    metrics.count("polls", row.result)
    if claimed.is_scheduled and claimed.poller.due_at:
        metrics.count_lateness((row.started_at - claimed.poller.due_at).total_seconds())
    if row.fired or row.result in (Poll.Result.ERROR, Poll.Result.NOT_MATCHED):
        fields = {"automation": row.automation_id, "session": row.id}
        logger.debug("Poll %s: %s, %d of %d records fired.", row.id, row.result, row.fired, row.records, extra=fields)
    return committed


def _lane_guard(claimed: ClaimedPoll, batcher: DbBatcher) -> LaneGuard:
    return LaneGuard(
        claimed.compiled,
        batcher,
        claimed.known_lanes,
        admission="" if claimed.is_scheduled else Admission.ASKED,
        wants_next_turn=claimed.is_scheduled and claimed.poller.failures < FAILURES_BEFORE_BACKING_OFF,
    )


async def _poll_or_record_fault(claimed: ClaimedPoll, context: PollContext) -> CommittedPoll | None:
    try:
        result = await _read_trigger(claimed, context)
        if claimed.is_scheduled and result.was_held_back:
            await commit_held_back(claimed, context)
            return None
        auto_retries = await plan_auto_retries(claimed, result) if claimed.failed.runs else None
        commit, row = await last_commit(claimed, result, auto_retries)
        committed = CommittedPoll(row, None if claimed.is_scheduled else result)
        # Hundreds of polls wait for one transaction, and need not keep their responses and listings meanwhile.
        del result
        await submit_commit(commit, context)
        return committed
    except Interrupted as interruption:
        await commit_interrupted(claimed, context)
        if claimed.is_scheduled:
            return None
        raise interruption.refusal from None
    except LeaseLost:
        raise
    except Exception:
        details = context.masker.sent(traceback.format_exc())
        logger.error("A poll met a fault.\n%s", details, extra={"automation": claimed.compiled.automation_id})
        return CommittedPoll(await commit_fault(claimed, context), None)


async def _read_trigger(claimed: ClaimedPoll, context: PollContext) -> PollResult:
    started = time.monotonic()
    save_progress = partial(_save_progress, claimed, context)
    sources = await _read_sources(context, claimed.sources, save_progress, has_succeeded=claimed.poller.has_succeeded)
    events = await _events_in_order(sources, context)
    if not claimed.replaced_sources:
        return PollResult(context, _milliseconds_since(started), sources, events)
    replaced, retired_ids, warnings = await read_replaced_sources(claimed, context, sources)
    return PollResult(context, _milliseconds_since(started), sources, events, replaced, retired_ids, warnings)


async def _save_progress(claimed: ClaimedPoll, context: PollContext, so_far: SourceResult) -> bool:
    trigger = context.compiled_trigger.trigger
    # The sources of other versions have yet to be told of these events.
    if so_far.events and claimed.replaced_sources:
        return False
    if so_far.events and (trigger.sort or trigger.hold_above is not None):
        claimed.has_staged_events = True
    await commit_progress(claimed, PollResult(context, 0, [so_far], so_far.events))
    return True


async def dry_run(
    compiled: CompiledVersion,
    credentials: LoadedCredentials,
    http_client: HttpClient,
    enough: int | None = None,
    request_slots: int | None = None,
) -> PollResult:
    """Reads the trigger as if every record were new. It needs no database unless the trigger uses a connection."""
    started = time.monotonic()
    context = PollContext(
        new_id("poll"),
        timezone.now(),
        compiled,
        compiled.derived(CompiledTrigger),
        credentials,
        http_client,
        DbBatcher(),
        is_dry_run=True,
        enough=enough,
        request_slot=limit_to(request_slots),
    )
    with Work(compiled.account_id):
        sources = await _read_sources(context, {}, partial(_drop_surplus, context), has_succeeded=False)
    for source in sources:
        for event in source.events:
            if event.page_id:
                event.record, event.page_id = event.record | {"raw__body": source.pages[event.page_id]}, ""
    events = await _events_in_order(sources, context)
    return PollResult(context, _milliseconds_since(started), sources, events)


async def _drop_surplus(context: PollContext, so_far: SourceResult) -> bool:
    """A dry run's stand-in for committing: it keeps only the events that it may be asked for."""
    so_far.dedup.written.clear()
    if context.enough is not None:
        so_far.events[:] = (await _events_in_order([so_far], context))[: max(context.enough, KEPT_DRY_EVENTS)]
    return False


async def _read_sources(
    context: PollContext, stored: dict[str, StoredSource], save_progress: SaveProgress, *, has_succeeded: bool
) -> list[SourceResult]:
    compiled_trigger = context.compiled_trigger
    reader_class = ParentsReader if compiled_trigger.parents else READERS[compiled_trigger.trigger.mode]
    readers = []
    for endpoint in compiled_trigger.endpoints:
        dedup = DedupState(endpoint.source_id, stored.get(endpoint.source_id))
        if not dedup.state.has_baseline:
            is_owed = owes_existing(compiled_trigger.trigger, [dedup.state], has_succeeded=has_succeeded)
            dedup.state.fires_existing = is_owed or context.is_dry_run
        readers.append(reader_class(context, endpoint, dedup, save_progress))
    if len(readers) == 1:
        return [await readers[0].read()]
    tasks = [asyncio.create_task(_read_beside_others(reader)) for reader in readers]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


async def _read_beside_others(reader: SourceReader) -> SourceResult:
    # It keeps its slot between requests. Otherwise it could wait for one while the slot's holder waits for its memory.
    async with reader.context.request_slot:
        with Work(reader.context.compiled.account_id):
            return await reader.read_and_commit()


def _milliseconds_since(started: float) -> int:
    return int((time.monotonic() - started) * 1000)


async def _events_in_order(sources: Sequence[SourceResult], context: PollContext) -> list[Event]:
    events = [event for source in sources for event in source.events]
    sort = context.compiled_trigger.trigger.sort
    return await offload(RECORD_SIZE * len(events), in_order, events, sort) if sort else events
