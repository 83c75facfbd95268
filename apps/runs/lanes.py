"""Lanes: the rows through which all workers agree on when a request may be sent.

A request passes a `LaneGuard` before it is sent, and reports its outcome. It can be in five lanes:
its step's circuit breaker, a rate limit that its step or its origin has met, and the `rate` of its step and of its
connection. A lane in good health has no row, and a request that is in no lane makes no query. What a guard holds
back waits in `queues`.
"""

import asyncio
import hashlib
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

import msgspec
from django.db import transaction

from apps.automations.compiled import CompiledVersion
from apps.common.backoff import backoff
from apps.common.db.batcher import DbBatcher
from apps.common.db.bulk import BulkWriter
from apps.common.db.prepared import IDS, PreparedQuery
from apps.common.durations import MINUTE
from apps.common.errors import ExecutionError
from apps.credentials.loading import LoadedCredentials
from apps.outbound.rate_limits import Throttled, seconds_between
from apps.outbound.request import OutboundRequest
from apps.outbound.schema import RequestFields
from apps.runs.models import (
    FAILURES_TO_HOLD_ALL,
    Admission,
    Lane,
    LaneKey,
    LaneKind,
    LaneQueue,
    Run,
    Status,
    WaitingReason,
)

# The longest time between probes, and the longest pause after a rate limit that names no time.
LONGEST_PAUSE = 30
# The time between probes while fewer runs have failed than it takes to hold any back.
SLOW_PROBE_SECONDS = 55

# After a rate-limit answer requests are spaced out. Each further one doubles the interval, and each success shortens
# it a little.
FIRST_INTERVAL = 0.01
SHORTEST_INTERVAL = 0.001
LONGEST_INTERVAL = 5
# Successes halve the interval in about this time, so that a backlog does not crawl long after a limit has gone.
HALVING_SECONDS = 10
# They take at least and at most this many requests to, so that a limit which stays is met again only that often.
FEWEST_TO_HALVE, MOST_TO_HALVE = 35, 230

# How long a request waits in its worker for its time to come, rather than in a queue.
BRIEF_WAIT = 0.25
WAIT_IN_TURN = 1.5
WAIT_OF_A_BEGUN_POLL = 5 * MINUTE
WAIT_OF_A_PERSON = 30


def _key(kind: LaneKind, account_id: str, owner_id: str, name: str) -> LaneKey:
    # A digest, because a host name may be a secret.
    digest = hashlib.blake2b(f"{owner_id} {name}".encode(), digest_size=12).hexdigest()
    return LaneKey(f"{kind}_{digest}", account_id, owner_id)


class HeldBack(ExecutionError):
    """A request was not sent, because a lane has no room for it now."""

    def __init__(self, lane: Lane) -> None:
        super().__init__(
            f"The request was held back. {lane.error or 'Its rate has no room for it yet.'}", retryable=True
        )
        self.lane = lane.key
        # The failure that the lane is recovering from; empty for a `rate`.
        self.cause = lane.error


@dataclass(slots=True)
class Route:
    """The lanes of one request."""

    breaker: LaneKey | None
    sender_limit: LaneKey
    origin_limit: LaneKey
    # The seconds between requests for each `rate`; zero where none is set.
    rates: dict[LaneKey, float]

    @property
    def keys(self) -> list[LaneKey]:
        return [key for key in (self.breaker, self.sender_limit, self.origin_limit, *self.rates) if key]


class RetryDecision(NamedTuple):
    """What a failed request means for its run."""

    # The breaker that may try the run again ahead of its own time.
    breaker: LaneKey | None = None
    # It waited for its turn and met the rate limit again, which is no fault of its record.
    is_free: bool = False


USUAL_RETRY = RetryDecision()


class LaneGuard:
    """Checks the requests of one poll, or of one attempt at a step, against their lanes."""

    def __init__(
        self,
        compiled: CompiledVersion,
        batcher: DbBatcher,
        known_lanes: set[str],
        *,
        run_id: str = "",
        step_id: str = "",
        admission: str = "",
        is_first_try: bool = False,
        wants_probes: bool = False,
        wants_next_turn: bool = True,
    ) -> None:
        self.account_id, self.automation_id = compiled.account_id, compiled.automation_id
        self.batcher = batcher
        # The lanes that had rows when the work was claimed, and those that it has made since.
        self.known_lanes = known_lanes
        # Both are empty for a poll.
        self.run_id, self.step_id = run_id, step_id
        self.admission = admission
        self.is_first_try = is_first_try
        # Whether the run is probed even if it is the only one that fails.
        self.wants_probes = wants_probes
        # Whether a poll that meets a rate limit is repeated when that is over, rather than at its next fire.
        self.wants_next_turn = wants_next_turn
        self.has_passed = False
        self._one_at_a_time = asyncio.Lock()

    @property
    def is_poll(self) -> bool:
        return not self.step_id

    async def enter(
        self, request: OutboundRequest, fields: RequestFields, credentials: LoadedCredentials
    ) -> "GuardedRequest":
        """Returns when the request may be sent. Raises HeldBack."""
        connection = credentials.connections.get(fields.connection or "")
        connection_rate = connection.settings.get("rate") if connection else None
        return await self._enter(GuardedRequest(self, request, fields.rate, fields.connection, connection_rate))

    async def enter_for_email(self) -> "GuardedRequest":
        """Like `enter`. An email has no origin and no `rate`, so only its step's breaker can hold it back."""
        return await self._enter(GuardedRequest(self))

    async def _enter(self, guarded: "GuardedRequest") -> "GuardedRequest":
        if (self.known_lanes or guarded.rate or guarded.connection_rate) and guarded.lanes_in_use():
            async with self._one_at_a_time:
                await guarded.wait_for_slot()
        self.has_passed, guarded.sent_at = True, time.time()
        return guarded


class GuardedRequest(msgspec.Struct, dict=True):
    """Leave to send one request, and the place to report how it went."""

    guard: LaneGuard
    request: OutboundRequest | None = None
    rate: str | None = None
    connection: str | None = None
    connection_rate: str | None = None
    has_waited: bool = False
    has_own_slot: bool = False
    # For a poll that a lane has called, its place in the queue. It keeps that if it does not get through after all.
    queued_since: float = 0
    sent_at: float = 0
    error: ExecutionError | None = None
    masked_error: str = ""

    @cached_property
    def route(self) -> Route:
        account_id, automation_id, step_id = self.guard.account_id, self.guard.automation_id, self.guard.step_id
        origin = "email"
        if self.request:
            url = self.request.url
            origin = f"{url.scheme} {url.host} {url.port}"
        rates = {_key(LaneKind.RATE, account_id, automation_id, step_id): self.rate}
        if self.connection:
            rates[_key(LaneKind.RATE, account_id, account_id, self.connection)] = self.connection_rate
        return Route(
            breaker=_key(LaneKind.FAILING, account_id, automation_id, step_id) if step_id else None,
            sender_limit=_key(LaneKind.LIMITED, account_id, automation_id, step_id),
            origin_limit=_key(LaneKind.LIMITED, account_id, account_id, origin),
            rates={key: seconds_between(rate) if rate else 0 for key, rate in rates.items()},
        )

    def lanes_in_use(self) -> list[LaneKey]:
        return [key for key in self.route.keys if key.id in self.guard.known_lanes or self.route.rates.get(key)]

    async def wait_for_slot(self) -> None:
        """Raises HeldBack if the wait would be long."""
        batcher = self.guard.batcher
        while True:
            slot = await batcher.submit(_admit_all, self)
            if isinstance(slot, Lane):
                raise HeldBack(slot)
            seconds = slot.send_at - time.time()
            await asyncio.sleep(seconds)
            self.has_waited, self.has_own_slot = True, slot.is_partial
            if seconds > 0 and slot.limit_ids and await batcher.submit(_are_paused, slot.limit_ids):
                self.has_own_slot = False
            elif not slot.is_partial:
                return

    async def report(self, error: ExecutionError | None = None, masked_error: str = "") -> RetryDecision:
        """Tells the lanes how the request went."""
        if not (error or self.guard.known_lanes):
            return USUAL_RETRY
        self.error, self.masked_error = error, masked_error
        return await self.guard.batcher.submit(_record_all, self) if _affected_lanes(self) else USUAL_RETRY


class _KnownLane(NamedTuple):
    id: str
    owner_id: str


_known_lanes = PreparedQuery(Lane.unscoped.filter(owner_id__in=IDS), _KnownLane)
_lane_keys = BulkWriter(Lane, LaneKey._fields)


def load_known_lanes(versions: Iterable[CompiledVersion]) -> dict[str, set[str]]:
    """For each automation, the ids of the lanes that it or its account has."""
    accounts = {compiled.automation_id: compiled.account_id for compiled in versions}
    by_owner = defaultdict(list)
    for lane in _known_lanes.rows(ids={*accounts, *accounts.values()}):
        by_owner[lane.owner_id].append(lane.id)
    return {id: {*by_owner.get(id, ()), *by_owner[account_id]} for id, account_id in accounts.items()}


def lock_lanes(keys: Iterable[LaneKey]) -> dict[str, Lane]:
    """The lanes by id, locked until the transaction ends. Those that had no row are made, in good health."""
    ordered = sorted(set(keys))
    _lane_keys.upsert(ordered)
    return Lane.unscoped.in_bulk([key.id for key in ordered])


def save_lane(lane: Lane, due_at: float) -> None:
    """Stores the lane, and has a worker look at it no later than `due_at`."""
    moment = datetime.fromtimestamp(due_at, UTC)
    lane.due_at = min(lane.due_at or moment, moment)
    lane.save(force_update=True)


def join_queue(lane: Lane, automation_id: str, since: float, *, is_poll: bool = False) -> None:
    """Gives an automation's runs, or its poll, a place in the queue of a locked lane, unless they have one."""
    place = LaneQueue(lane=lane, automation_id=automation_id, is_poll=is_poll, since=since)
    LaneQueue.unscoped.bulk_create(
        [place], update_conflicts=True, unique_fields=["lane", "automation", "is_poll"], update_fields=["is_called"]
    )
    lane.has_queue = True


def next_probe_pause(lane: Lane) -> float:
    if not lane.is_tripped:
        return SLOW_PROBE_SECONDS
    return backoff(lane.probes + 1, first=1, factor=1.5, longest=LONGEST_PAUSE)


def _save_all(lanes: Iterable[Lane], now: float) -> None:
    for lane in lanes:
        if lane.is_healthy and not lane.has_queue:
            lane.delete()
        else:
            lane.used_at = now
            save_lane(lane, lane.next_turn_at - BRIEF_WAIT / 2 if lane.has_queue else now + 1)


# Before a request


class _Slot(NamedTuple):
    """A time that is reserved for a request."""

    send_at: float
    # It holds for the automation's own lanes only.
    is_partial: bool
    # The lanes that a rate-limit answer may pause before then.
    limit_ids: list[str]


@transaction.atomic
def _admit_all(requests: list[GuardedRequest]) -> list[_Slot | Lane]:
    keys = [guarded.lanes_in_use() for guarded in requests]
    lanes = lock_lanes(key for each in keys for key in each)
    now = time.time()
    results = [
        _admit(guarded, [lanes[key.id] for key in each], now) for guarded, each in zip(requests, keys, strict=True)
    ]
    _save_all(lanes.values(), now)
    return results


def _admit(guarded: GuardedRequest, lanes: list[Lane], now: float) -> _Slot | Lane:
    """Reserves the earliest time at which the lanes have room, or returns the one that holds the request back."""
    guard = guarded.guard
    rates = {key.id: seconds for key, seconds in guarded.route.rates.items()}
    for lane in lanes:
        lane.interval = rates.get(lane.pk, lane.interval)
    if guard.admission == Admission.ASKED:
        lanes = [lane for lane in lanes if lane.kind == LaneKind.RATE]
    own = [lane for lane in lanes if lane.owner_id == guard.automation_id]
    shared = [lane for lane in lanes if lane not in own]
    if guarded.has_own_slot:
        lanes = shared
    calls = LaneQueue.unscoped.filter(automation=guard.automation_id, is_poll=True, is_called=True)
    call = calls.first() if guard.is_poll else None
    if call:
        guarded.queued_since = call.since
        calls.delete()
    max_wait = _max_wait(guard, bool(call) or guarded.has_waited)

    blocking = [lane for lane in lanes if _holds_back(lane, guard, max_wait, now)]
    if blocking:
        lane = max(blocking, key=lambda lane: (lane.kind == LaneKind.FAILING, lane.opens_at))
        if guard.is_poll and guard.admission != Admission.ASKED and not guard.has_passed:
            join_queue(lane, guard.automation_id, guarded.queued_since or now, is_poll=True)
        return lane
    send_at = max([now, *(lane.opens_at for lane in lanes)])
    # A late slot in a shared lane would make others wait for this automation's slower pace, so it is taken later.
    is_partial = bool(shared) and send_at > max(now, *(lane.opens_at for lane in shared))
    for lane in own if is_partial else own + shared:
        lane.last_sent_at = max(lane.last_sent_at, send_at)
    return _Slot(send_at, is_partial, [lane.pk for lane in lanes if lane.kind == LaneKind.LIMITED])


def _are_paused(requests: list[list[str]]) -> list[bool]:
    paused = Lane.unscoped.filter(pk__in={id for ids in requests for id in ids}, paused_until__gt=time.time())
    paused_ids = set(paused.values_list("pk", flat=True))
    return [not paused_ids.isdisjoint(ids) for ids in requests]


def _max_wait(guard: LaneGuard, has_waited: bool) -> float:
    if guard.is_poll and guard.admission == Admission.ASKED:
        return WAIT_OF_A_PERSON
    if guard.is_poll and guard.has_passed:
        return WAIT_OF_A_BEGUN_POLL
    if has_waited or guard.admission in (Admission.TURN, Admission.PROBE, Admission.ASKED):
        return WAIT_IN_TURN
    return BRIEF_WAIT


def _holds_back(lane: Lane, guard: LaneGuard, max_wait: float, now: float) -> bool:
    if lane.kind == LaneKind.FAILING:
        is_exempt = guard.admission == Admission.PROBE or (guard.is_first_try and lane.failures < FAILURES_TO_HOLD_ALL)
        return lane.is_tripped and not is_exempt
    is_newcomer = max_wait == BRIEF_WAIT
    is_paused = lane.paused_until > now + WAIT_IN_TURN
    return is_paused or lane.opens_at > now + max_wait or (is_newcomer and lane.has_queue)


# After a request


def _lane_at_fault(guarded: GuardedRequest, route: Route) -> LaneKey | None:
    """The lane that the request's failure counts against. One that is not retryable says nothing of the receiver."""
    error = guarded.error
    if isinstance(error, Throttled):
        return route.sender_limit if error.retry_after is None else route.origin_limit
    return route.breaker if error and error.retryable else None


def _affected_lanes(guarded: GuardedRequest) -> list[LaneKey]:
    route = guarded.route
    if at_fault := _lane_at_fault(guarded, route):
        return [at_fault]
    if guarded.error and guarded.error.retryable:
        return []
    return [key for key in route.keys if key.id in guarded.guard.known_lanes and key not in route.rates]


@transaction.atomic
def _record_all(requests: list[GuardedRequest]) -> list[RetryDecision]:
    keys = [_affected_lanes(guarded) for guarded in requests]
    lanes = lock_lanes(key for each in keys for key in each)
    now = time.time()
    decisions = []
    for guarded, each in zip(requests, keys, strict=True):
        if guarded.error and guarded.error.retryable:
            [key] = each
            guarded.guard.known_lanes.add(key.id)
            record = _record_failure if lanes[key.id].kind == LaneKind.FAILING else _record_limit
            decisions.append(record(lanes[key.id], guarded, now))
        else:
            for key in each:
                _record_success(lanes[key.id], guarded, now)
            decisions.append(USUAL_RETRY)
    _save_all(lanes.values(), now)
    return decisions


def _record_failure(breaker: Lane, guarded: GuardedRequest, now: float) -> RetryDecision:
    guard = guarded.guard
    # Counting runs and not requests keeps one record's retries from looking like an outage.
    breaker.failures += guard.is_first_try
    if not breaker.failures:
        return USUAL_RETRY
    breaker.since, breaker.error = breaker.since or now, guarded.masked_error
    if breaker.failures > 1 or guard.wants_probes:
        breaker.probe_at = guarded.sent_at + next_probe_pause(breaker)
    if breaker.is_tripped:
        join_queue(breaker, guard.automation_id, now)
    assert guarded.error is not None
    # No probe comes sooner than a `Retry-After` asks.
    return USUAL_RETRY if guarded.error.retry_after else RetryDecision(breaker.key)


def _record_limit(lane: Lane, guarded: GuardedRequest, now: float) -> RetryDecision:
    guard = guarded.guard
    assert guarded.error is not None
    asked = guarded.error.retry_after
    has_waited = guard.admission == Admission.TURN or not guard.is_first_try
    # A run that is refused all alone keeps to its retry policy.
    has_company = lane.has_queue or lane.last_run_id not in ("", guard.run_id)
    lane.last_run_id = guard.run_id
    # Requests that were on their way together are one refusal.
    if guarded.sent_at >= lane.paused_until:
        if not lane.failures:
            lane.interval = min(max(lane.interval * 2, FIRST_INTERVAL), LONGEST_INTERVAL)
        lane.failures += 1
        lane.paused_until = now + backoff(lane.failures, first=0.25, factor=1.5, longest=LONGEST_PAUSE)
    lane.paused_until = max(lane.paused_until, now + (asked or 0))
    lane.since, lane.error = lane.since or now, guarded.masked_error
    if not guard.is_poll:
        join_queue(lane, guard.automation_id, now)
    elif asked is not None and guard.wants_next_turn:
        join_queue(lane, guard.automation_id, guarded.queued_since or guarded.sent_at, is_poll=True)
    return RetryDecision(is_free=has_waited and (has_company or _others_wait_outside_queue(guard)))


def _others_wait_outside_queue(guard: LaneGuard) -> bool:
    """Whether other runs of the automation have just been let through, or pause before their next attempt."""
    if guard.is_poll:
        return False
    others = Run.unscoped.filter(automation=guard.automation_id).exclude(pk=guard.run_id)
    let_through = others.filter(status__in=[Status.QUEUED, Status.RUNNING], admission=Admission.TURN)
    return others.filter(waiting_reason=WaitingReason.RETRY).exists() or let_through.exists()


def interval_after_success(interval: float) -> float:
    requests = min(max(HALVING_SECONDS / max(interval, SHORTEST_INTERVAL), FEWEST_TO_HALVE), MOST_TO_HALVE)
    return interval * 0.5 ** (1 / requests)


def _record_success(lane: Lane, guarded: GuardedRequest, now: float) -> None:
    if lane.kind == LaneKind.FAILING:
        if guarded.guard.admission == Admission.PROBE:
            join_queue(lane, guarded.guard.automation_id, now)
        lane.failures = lane.probes = 0
        lane.since = lane.probe_at = 0
    elif guarded.sent_at >= lane.paused_until:
        lane.failures = 0
        lane.interval = interval_after_success(lane.interval)
        if lane.interval < SHORTEST_INTERVAL and not lane.has_queue:
            lane.interval = 0
