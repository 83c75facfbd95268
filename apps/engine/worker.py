"""The worker: one event loop that claims due polls and runs as it has room, and executes them.

A record's way starts here. `Claimer.claim` leases the work, `polling.poll.poll` finds the records and stores a run for
each, and `runs.executor.execute` takes a run through its steps.
"""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable, Coroutine, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeVar

from asgiref.sync import sync_to_async
from django.db import connection, models, transaction
from django.utils import timezone

from apps.common import activity
from apps.common.concurrency import AccountSlots, LoopThrottle
from apps.common.db.batcher import DbBatcher
from apps.common.db.outages import is_outage, log_outage, reconnect_if_broken, retry_on_db_outage
from apps.common.db.prepared import fetch_rows
from apps.credentials.tokens import finish_refreshes
from apps.engine import faults, leases
from apps.engine.worker_slots import WorkerSlot
from apps.outbound.client import HttpClient
from apps.polling.claim import BATCH, ClaimedPoll, claim_due_polls, make_due
from apps.polling.poll import poll
from apps.runs.claim import ClaimedRun, claim_runs, wake_due_runs
from apps.runs.create import fire_timers
from apps.runs.executor import execute
from apps.runs.holds import release_where_there_is_room
from apps.runs.queues import release_due_lanes

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

POLL_SLOTS = 4000
RUN_SLOTS = 2000
# A quiet worker claims each poll at its own time. A busy one claims on the clock's half seconds, so that enough polls
# leave together to share their queries and commits. Each keeps its point of the second, so intervals stay even.
POLL_TICK = 0.5
BUSY_POLLS, BUSY_SECONDS = 100, 10
RUN_TICK = 0.125
# The event loop's timers are good to a millisecond, and one that fires early would miss its tick.
_TIMER_SLACK = 0.002
COMMIT_LINGER = 0.03
# Polls start a few at a time, so that each response is read into memory that an earlier poll has just given back.
POLLS_STARTED_AT_ONCE = 48
MAINTENANCE_SECONDS = 2
STARVED_AFTER_SECONDS = 5
# How long work in flight may take to finish: when the worker is stopping, and when another has replaced it.
STOP_SECONDS = 5
DRAIN_SECONDS = 600


class Worker:
    """The event loop's side of a worker. All its queries run in one other thread, through `Claimer` and `DbBatcher`."""

    def __init__(self, owner: leases.LeaseOwner, slot: WorkerSlot) -> None:
        self.slot = slot
        self.loop = asyncio.get_running_loop()
        self.claimer = Claimer(owner)
        self.poll_slots = AccountSlots(POLL_SLOTS)
        self.run_slots = AccountSlots(RUN_SLOTS)
        self.tasks: set[asyncio.Task] = set()
        self.poll_starts = LoopThrottle(POLLS_STARTED_AT_ONCE)
        self.http_client = HttpClient()
        self.batcher = DbBatcher(COMMIT_LINGER, lambda: len(self.tasks))
        # Set when runs may have become claimable, so that they need not wait for the tick.
        self.wake_up = asyncio.Event()
        self._polls_started_at: deque[float] = deque(maxlen=BUSY_POLLS)

    @property
    def is_busy(self) -> bool:
        started_at = self._polls_started_at
        return len(started_at) == BUSY_POLLS and time.monotonic() - started_at[0] < BUSY_SECONDS

    async def run(self) -> None:
        self.loop.set_task_factory(activity.create_noting_task)
        async with self.http_client:
            polled_tick = None
            while not (self.slot.is_taken_over or self.slot.is_stopping):
                self.slot.report_alive()
                tick = time.time() // POLL_TICK
                claimed = await self._claim_and_start(with_polls=tick != polled_tick or not self.is_busy)
                if len(claimed.polls) < BATCH:
                    polled_tick = tick
                    await self._sleep_until_next_claim(tick, None if self.is_busy else claimed.next_poll_at)
            # The slot may be a successor's now.
            activity.report_to(None)
            await self._drain()

    async def _claim_and_start(self, with_polls: bool) -> "ClaimedWork":
        self.wake_up.clear()
        # The claim works on copies, because tasks release their slots meanwhile.
        poll_slots, run_slots = self.poll_slots.copy(), self.run_slots.copy()
        # A claim queues behind all the worker's other queries, so it shows when any of them is kept waiting.
        warning = self.loop.call_later(STARVED_AFTER_SECONDS, _log_starvation)
        claimed = await sync_to_async(self.claimer.claim)(poll_slots if with_polls else None, run_slots)
        warning.cancel()
        for claimed_run in claimed.runs:
            self._start(self._execute(claimed_run), claimed_run.id, self.run_slots, claimed_run.compiled.account_id)
        self._polls_started_at.extend([time.monotonic()] * len(claimed.polls))
        for claimed_poll in claimed.polls:
            compiled = claimed_poll.compiled
            self._start(self._poll(claimed_poll), compiled.automation_id, self.poll_slots, compiled.account_id)
        return claimed

    async def _poll(self, claimed: ClaimedPoll) -> None:
        await self.poll_starts.wait_for_turn(claimed.compiled.account_id)
        try:
            committed = await poll(claimed, self.http_client, self.batcher)
        except Exception:
            logger.exception("A poll of %s could not be committed, and is put off.", claimed.poller.automation_id)
            await retry_on_db_outage(lambda: sync_to_async(faults.postpone_poll)(claimed))
        else:
            if committed and committed.row.fired:
                self.wake_up.set()

    async def _execute(self, claimed: ClaimedRun) -> None:
        try:
            await execute(claimed, self.http_client, self.batcher)
        except Exception:
            logger.exception("Run %s could not be committed, and has failed.", claimed.id)
            await retry_on_db_outage(lambda: sync_to_async(faults.fail_run)(claimed))
        # Other runs start on the tick, when enough of them share a claim and a commit.
        if claimed.has_runs_behind:
            self.wake_up.set()

    def _start(self, work: Coroutine[Any, Any, None], work_id: str, slots: AccountSlots, account_id: str) -> None:
        slots.take(account_id)
        context = activity.context_of(work_id)
        self.tasks.add(self.loop.create_task(self._run_in_slot(work, slots, account_id), context=context))

    async def _run_in_slot(self, work: Coroutine[Any, Any, None], slots: AccountSlots, account_id: str) -> None:
        try:
            await work
        except Exception:
            logger.exception("Work could not be released. It keeps its lease until this worker ends.")
        finally:
            slots.release(account_id)
            self.tasks.discard(asyncio.current_task(self.loop))

    async def _sleep_until_next_claim(self, poll_tick: float, next_poll_at: datetime | None) -> None:
        now = time.time()
        seconds = RUN_TICK - now % RUN_TICK if now // POLL_TICK == poll_tick else 0
        if next_poll_at:
            seconds = min(seconds, max(next_poll_at.timestamp() - now, 0))
        timer = self.loop.call_later(seconds + _TIMER_SLACK, self.wake_up.set)
        await self.wake_up.wait()
        timer.cancel()

    async def _drain(self) -> None:
        """Gives the work in flight its time to finish, and cancels the rest."""
        deadline = time.monotonic() + DRAIN_SECONDS
        while self.tasks and time.monotonic() < deadline:
            if self.slot.is_stopping:
                deadline = min(deadline, time.monotonic() + STOP_SECONDS)
            await asyncio.wait(self.tasks, timeout=RUN_TICK)
        unfinished = list(self.tasks)
        for task in unfinished:
            task.cancel()
        await asyncio.gather(*unfinished, return_exceptions=True)
        await finish_refreshes()


class ClaimedWork(NamedTuple):
    polls: Sequence[ClaimedPoll] = ()
    runs: Sequence[ClaimedRun] = ()
    next_poll_at: datetime | None = None


class Claimer:
    """The ORM thread's side of a worker: it sees what is due and leases it. A fault in one kind stops no other."""

    def __init__(self, owner: leases.LeaseOwner) -> None:
        self.owner = owner
        self._next_maintenance = 0.0
        self._leases_to_free: list[str] = []

    def claim(self, poll_slots: AccountSlots | None, run_slots: AccountSlots) -> ClaimedWork:
        if self._leases_to_free or time.monotonic() >= self._next_maintenance:
            _logging_errors(self._maintain)
        due = _logging_errors(_what_is_due, timezone.now())
        if due is None:
            return ClaimedWork()
        if due.timers:
            _logging_errors(fire_timers, timezone.now())
        if due.waiting_runs:
            _logging_errors(wake_due_runs, timezone.now())
        if due.lanes:
            _logging_errors(_release_lanes, timezone.now())
        runs: list[ClaimedRun] = []
        if due.timers or due.waiting_runs or due.lanes or due.queued_runs:
            runs = self._lease(claim_runs, run_slots)
        if poll_slots is None:
            return ClaimedWork(runs=runs)
        polls = self._lease(claim_due_polls, poll_slots) if due.polls or due.lanes else []
        return ClaimedWork(polls, runs, due.next_poll_at)

    def _lease(self, claim: Callable[[str, AccountSlots, datetime], list[Result]], slots: AccountSlots) -> list[Result]:
        lease = _logging_errors(self.owner.new_lease)
        if lease is None:
            return []
        claimed = _logging_errors(claim, lease, slots, timezone.now())
        if claimed is None:
            # The claim's commit may have gone through all the same, and nobody is doing its work.
            self._leases_to_free.append(lease)
        return claimed or []

    def _maintain(self) -> None:
        self._next_maintenance = time.monotonic() + MAINTENANCE_SECONDS
        if to_free := list(self._leases_to_free):
            leases.free(to_free)
            del self._leases_to_free[: len(to_free)]
        if self.owner.is_steady:
            leases.free_abandoned_work()
        release_where_there_is_room(timezone.now())


@transaction.atomic
def _release_lanes(now: datetime) -> None:
    make_due(release_due_lanes(now), now)


class _Due(NamedTuple):
    polls: bool
    timers: bool
    waiting_runs: bool
    lanes: bool
    queued_runs: bool
    next_poll_at: datetime | None


# An idle worker asks this several times a second, so it is one statement that takes no lock. For a MIN, PostgreSQL
# reads the whole backlog if its statistics say that there is none.
_WHAT_IS_DUE = """
    SELECT
        (SELECT due_at FROM polling_poller WHERE lease = '' AND due_at IS NOT NULL ORDER BY due_at LIMIT 1) <= %s,
        (SELECT due_at FROM runs_timer ORDER BY due_at LIMIT 1) <= %s,
        (SELECT due_at FROM runs_run WHERE due_at IS NOT NULL ORDER BY due_at LIMIT 1) <= %s,
        (SELECT due_at FROM runs_lane WHERE due_at IS NOT NULL ORDER BY due_at LIMIT 1) <= %s,
        (SELECT automation_id FROM runs_run WHERE status = 'queued' ORDER BY automation_id LIMIT 1) IS NOT NULL,
        (SELECT due_at FROM polling_poller WHERE lease = '' AND due_at > %s ORDER BY due_at LIMIT 1)
"""


def _what_is_due(now: datetime) -> _Due:
    [(*are_due, next_poll_at)] = fetch_rows(_WHAT_IS_DUE, [connection.ops.adapt_datetimefield_value(now)] * 5)
    if next_poll_at:
        # Outside the ORM, SQLite gives a time as text without its zone.
        next_poll_at = models.DateTimeField().to_python(next_poll_at).replace(tzinfo=UTC)
    return _Due._make([*map(bool, are_due), next_poll_at])


def _log_starvation() -> None:
    hint = "Look for a long transaction or an overloaded server."
    if connection.vendor == "sqlite":
        hint = "SQLite has one writer at a time. If this keeps happening, run fewer processes or move to PostgreSQL."
    logger.warning("A worker has waited %d s for the database, so work is late. %s", STARVED_AFTER_SECONDS, hint)


def _logging_errors(function: Callable[..., Result], *arguments: Any) -> Result | None:
    """The function's result, or None if it failed."""
    try:
        return function(*arguments)
    except Exception as error:
        if is_outage(error):
            log_outage(error)
        else:
            logger.exception("Claiming work failed.")
        reconnect_if_broken()
        time.sleep(0.25)
        return None
