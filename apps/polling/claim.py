"""Leasing polls that are due, and loading all that making them needs."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import msgspec
from django.db import transaction
from django.db.models import Exists, OuterRef
from django.db.models.functions import Coalesce

from apps.accounts import rates
from apps.automations.compiled import CompiledVersion, compiled_version, compiled_versions
from apps.automations.models import Automation
from apps.automations.versions import published_version_ids
from apps.billing.metering import Quota, quota_of, quotas_for
from apps.common.concurrency import AccountSlots
from apps.common.db.bulk import BulkWriter
from apps.common.db.prepared import IDS, NOW, PreparedQuery, PrimaryKey
from apps.common.durations import HOUR
from apps.common.errors import Conflict, OverPlanLimit
from apps.credentials.loading import LoadedCredentials, load_credentials
from apps.polling.models import Poller, Source, StagedEvent
from apps.polling.state import StoredSource
from apps.polling.trigger import CompiledTrigger
from apps.runs.create import is_missed
from apps.runs.in_flight import RequestSlots
from apps.runs.lanes import load_known_lanes
from apps.runs.queues import CalledPoll
from apps.runs.retries import NO_FAILED_RUNS, FailedRuns, failed_runs_for_polls
from apps.schedules.timetable import Timetable

BATCH = 1000
BATCHES_A_CLAIM = 4
WAIT_FOR_STORAGE = timedelta(seconds=5)
# What Run now, publishing and resuming may add to the schedules of an account that has no actions left.
EXTRA_UNCHARGED_POLLS_AN_HOUR = 100


class PollerRow(NamedTuple):
    """The columns of a `Poller` that a poll reads and writes."""

    automation_id: str
    account_id: str
    due_at: datetime | None
    lease: str
    not_before: datetime | None
    polls: int
    bodies: int
    body_digest: str
    failures: int
    failing_since: datetime | None
    has_backlog: bool
    has_succeeded: bool
    is_taking_baseline: bool
    last_event_at: datetime | None


class ReplacedSource(NamedTuple):
    """A source of an earlier version, which is owed one last pass."""

    stored: StoredSource
    compiled: CompiledVersion
    credentials: LoadedCredentials


class ClaimedPoll(msgspec.Struct):
    """A leased poll, with all that making it needs from the database."""

    lease: str
    poller: PollerRow
    compiled: CompiledVersion
    credentials: LoadedCredentials
    quota: Quota
    sources: dict[str, StoredSource]
    replaced_sources: Sequence[ReplacedSource]
    failed: FailedRuns
    is_scheduled: bool
    known_lanes: set[str]
    has_staged_events: bool
    request_slots: int
    # By the monotonic clock.
    claimed_at: float


class DueTime(NamedTuple):
    automation_id: str
    due_at: datetime | None


class _Chosen(NamedTuple):
    """A poll that is about to be leased."""

    poller: PollerRow
    compiled: CompiledVersion
    request_slots: int


class _Lease(NamedTuple):
    automation_id: str
    lease: str
    request_slots: int


_lock_due = PreparedQuery(
    Poller.unscoped.select_for_update(skip_locked=True)
    .filter(lease="", due_at__lte=NOW)
    .exclude(account_id__in=IDS)
    .order_by("due_at"),
    PollerRow,
)
_lock_pollers = PreparedQuery(Poller.unscoped.select_for_update().filter(pk__in=IDS), PollerRow)
# The sources of a trigger's parents may be thousands, and are loaded as their turns come. Until PostgreSQL has
# analyzed the table it expects `= ''` to leave one row, and would compare every source with every id.
_sources = PreparedQuery(Source.unscoped.filter(automation__in=IDS, parent_key__lte=""), StoredSource)
_with_staged_events = PreparedQuery(
    Poller.unscoped.filter(Exists(StagedEvent.unscoped.filter(automation=OuterRef("pk"))), pk__in=IDS), PrimaryKey
)
_leases = BulkWriter(Poller, _Lease._fields)
set_due_times = BulkWriter(Poller, DueTime._fields).update


def poll_timetable(compiled: CompiledVersion, quota: Quota) -> Timetable:
    timetables, terms = compiled.derived(_timetables), (quota.zone, quota.min_interval)
    if terms not in timetables:
        assert compiled.document.effective_schedule is not None
        timetables[terms] = quota.timetable(compiled.document.effective_schedule, compiled.automation_id)
    return timetables[terms]


def _timetables(compiled: CompiledVersion) -> dict[tuple[str, int], Timetable]:
    """A version's timetables, by its account's time zone and shortest interval, both of which can change."""
    return {}


@transaction.atomic
def claim_due_polls(lease: str, slots: AccountSlots, now: datetime) -> list[ClaimedPoll]:
    due_polls = _due_polls(slots, now)
    published = published_version_ids(due.automation_id for due in due_polls)
    versions = compiled_versions(published.values())
    quotas = quotas_for((due.account_id for due in due_polls), now)
    request_slots = RequestSlots(quotas.values())

    chosen: list[_Chosen] = []
    skipped = []
    for due in due_polls:
        compiled, quota = versions.get(published.get(due.automation_id, "")), quotas[due.account_id]
        if compiled is None or compiled.poll_trigger is None:
            # A periodic task finds it by its lack of a next fire, and records why.
            skipped.append(DueTime(due.automation_id, None))
        elif not quota.may_poll(now) or is_missed(due.due_at or now, poll_timetable(compiled, quota), now):
            skipped.append(DueTime(due.automation_id, poll_timetable(compiled, quota).next_after(now)))
        elif quota.is_full:
            skipped.append(DueTime(due.automation_id, _next_look_for_room(poll_timetable(compiled, quota), now)))
        elif slots.has_room(due.account_id) and request_slots.has_room(due.account_id):
            slots.take(due.account_id)
            chosen.append(_Chosen(due, compiled, take_request_slots(request_slots, compiled)))
    if refused := _past_their_uncharged_polls([each.poller.account_id for each in chosen], quotas):
        skipped += [
            DueTime(compiled.automation_id, poll_timetable(compiled, quotas[compiled.account_id]).next_after(now))
            for _, compiled, _ in chosen
            if compiled.account_id in refused
        ]
        chosen = [each for each in chosen if each.poller.account_id not in refused]
    set_due_times(skipped)
    return _lease(chosen, quotas, lease, now, is_scheduled=True) if chosen else []


def _next_look_for_room(timetable: Timetable, now: datetime) -> datetime | None:
    soon = now + WAIT_FOR_STORAGE
    return soon if timetable.is_open(soon) else timetable.next_after(now)


def take_request_slots(request_slots: RequestSlots, compiled: CompiledVersion) -> int:
    """One for each URL, but no more than half of those that are free: one slow URL keeps them all."""
    urls = compiled.derived(CompiledTrigger).parallel_requests
    if compiled.account_id in request_slots.limits:
        urls = min(urls, (request_slots.free[compiled.account_id] + 1) // 2)
    return request_slots.take(compiled.account_id, urls)


def _past_their_uncharged_polls(account_ids: list[str], quotas: dict[str, Quota]) -> set[str]:
    """Counts a poll for each of `account_ids`, and returns the accounts that may not make theirs."""
    refused = set()
    for account_id, polls in Counter(account_ids).items():
        try:
            _count_if_uncharged(quotas[account_id], polls)
        except rates.RateLimited:
            refused.add(account_id)
    return refused


def _count_if_uncharged(quota: Quota, polls: int) -> None:
    """No allowance bounds these polls, so the plan's shortest interval has to. Raises RateLimited."""
    if not quota.can_pay_for_poll:
        scheduled = Automation.objects.of(quota.account_id).count() * math.ceil(HOUR / quota.min_interval)
        message = "The account has no actions left, and has made all the uncharged polls that it may in this hour."
        rates.spend(f"uncharged:{quota.account_id}", scheduled + EXTRA_UNCHARGED_POLLS_AN_HOUR, HOUR, message, polls)


def make_due(called: list[CalledPoll], now: datetime) -> None:
    """Makes the polls that a lane has called due, unless they are paused or their window has closed meanwhile."""
    if not called:
        return
    held_since = dict(called)
    pollers = Poller.unscoped.select_for_update(of=["self"]).filter(pk__in=held_since, due_at__isnull=False)
    versions = compiled_versions(pollers.order_by("pk").values_list("automation__published", flat=True)).values()
    quotas = quotas_for((compiled.account_id for compiled in versions), now)
    due: list[DueTime] = []
    for compiled in sorted(versions, key=lambda compiled: held_since[compiled.automation_id]):
        timetable = compiled.poll_trigger and poll_timetable(compiled, quotas[compiled.account_id])
        if timetable and not is_missed(held_since[compiled.automation_id], timetable, now):
            # Polls are claimed in the order of their due times.
            due.append(DueTime(compiled.automation_id, now - timedelta(microseconds=len(called) - len(due))))
    set_due_times(due)


def _due_polls(slots: AccountSlots, now: datetime) -> list[PollerRow]:
    """The longest overdue, and then those of other accounts, so that nobody queues behind one account's backlog."""
    found: list[PollerRow] = []
    passed_accounts = set(slots.full_accounts())
    while len(found) < BATCH * BATCHES_A_CLAIM:
        batch = _lock_due.rows(BATCH, now=now, ids=passed_accounts)
        if len(batch) < BATCH:
            return found + batch
        accounts = {due.account_id for due in batch}
        passed_accounts |= accounts
        # The backlogs of accounts that are at their plans' limits must not use up the batches.
        request_slots = RequestSlots(quotas_for(accounts, now).values(), lock=False)
        found += [due for due in batch if request_slots.has_room(due.account_id)]
    return found


@transaction.atomic
def claim_poll(automation_id: str, lease: str, now: datetime) -> ClaimedPoll | None:
    """Leases a poll for Run now. None while another poll of this trigger is in flight."""
    # Locked first and read after: a join that waited for a publish would still see the version before it.
    poller = next(iter(_lock_pollers.rows(ids=[automation_id])), None)
    version_id = (
        Automation.unscoped.filter(pk=automation_id).values_list(Coalesce("published", "draft"), flat=True).first()
    )
    compiled = compiled_version(version_id) if version_id else None
    if poller is None or compiled is None or compiled.poll_trigger is None:
        raise Conflict("The automation was changed or deleted meanwhile.")
    quota = quota_of(compiled.account_id, now)
    if refusal := quota.refusal_to_read():
        raise refusal
    if not quota.may_poll(now):
        raise OverPlanLimit("The account has been out of actions for seven days, so polling has stopped.")
    if poller.lease:
        return None
    _count_if_uncharged(quota, 1)
    # Someone is waiting, so it gets one slot even if none is free.
    taken = take_request_slots(RequestSlots([quota]), compiled)
    return _lease([_Chosen(poller, compiled, taken)], {compiled.account_id: quota}, lease, now, is_scheduled=False)[0]


def _lease(
    chosen: list[_Chosen],
    quotas: dict[str, Quota],
    lease: str,
    now: datetime,
    *,
    is_scheduled: bool,
) -> list[ClaimedPoll]:
    claimed_at = time.monotonic()
    versions = [each.compiled for each in chosen]
    ids = [compiled.automation_id for compiled in versions]
    _leases.update([_Lease(poller.automation_id, lease, request_slots) for poller, _, request_slots in chosen])
    credentials = load_credentials(compiled.credential_refs for compiled in versions)
    stored_sources = _sources.rows(ids=ids)
    sources: dict[str, dict[str, StoredSource]] = defaultdict(dict)
    for stored in stored_sources:
        sources[stored.automation_id][stored.id] = stored
    replaced = _replaced_sources([stored for stored in stored_sources if stored.replaced_version_id])
    known_lanes = load_known_lanes(versions)
    with_staged_events = {row.pk for row in _with_staged_events.rows(ids=ids)}
    failed = failed_runs_for_polls(versions, now, is_scheduled=is_scheduled)
    return [
        ClaimedPoll(
            lease=lease,
            poller=poller,
            compiled=compiled,
            credentials=credentials[compiled.credential_refs],
            quota=quotas[compiled.account_id],
            sources=sources[compiled.automation_id],
            replaced_sources=replaced.get(compiled.automation_id, ()),
            failed=failed.get(compiled.automation_id, NO_FAILED_RUNS),
            is_scheduled=is_scheduled,
            known_lanes=known_lanes[compiled.automation_id],
            has_staged_events=compiled.automation_id in with_staged_events,
            request_slots=request_slots,
            claimed_at=claimed_at,
        )
        for poller, compiled, request_slots in chosen
    ]


def _replaced_sources(sources: list[StoredSource]) -> dict[str, list[ReplacedSource]]:
    """By automation, the oldest version's first."""
    if not sources:
        return {}
    versions = compiled_versions(stored.replaced_version_id for stored in sources)
    credentials = load_credentials(compiled.credential_refs for compiled in versions.values())
    replaced = defaultdict(list)
    for stored in sorted(sources, key=lambda stored: stored.replaced_version_id):
        if compiled := versions.get(stored.replaced_version_id):
            source = ReplacedSource(stored, compiled, credentials[compiled.credential_refs])
            replaced[stored.automation_id].append(source)
    return replaced
