"""Leasing the queued runs whose turn has come, within each automation's share of slots, and loading what they need."""

import math
import random
import sys
import time
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
from django.db import transaction
from django.db.models import Count, OuterRef, Subquery
from django.db.models.functions import Coalesce

from apps.automations.compiled import CompiledVersion, compiled_versions
from apps.automations.models import Automation
from apps.billing.metering import Quota, open_ledger, quotas_for
from apps.common.concurrency import AccountSlots
from apps.common.db.bulk import BulkWriter
from apps.common.db.prepared import IDS, Param, PreparedQuery, PrimaryKey, fetch_rows
from apps.credentials.loading import LoadedCredentials, load_credentials
from apps.runs import order
from apps.runs.holds import note_hold, reason_to_hold
from apps.runs.in_flight import RequestSlots, parallel_requests
from apps.runs.lanes import load_known_lanes
from apps.runs.models import HeldReason, Run, Status, woken
from apps.runs.retries import UNLISTED_EVENTS, can_move
from apps.runs.step_state import StepState, read_states
from apps.runs.stored_events import StoredEvent, stored_events
from apps.runs.stored_steps import packed_states, state_sizes

WOKEN_AT_ONCE = 2000


class ClaimedRun(msgspec.Struct):
    """A leased run, with all that executing it needs from the database."""

    id: str
    lease: str
    compiled: CompiledVersion
    credentials: LoadedCredentials
    # The automation's own secrets; loaded only if a step needs them.
    keys: dict[str, Any]
    event: StoredEvent
    # The bytes that the state of each step takes in the database.
    state_sizes: dict[str, int]
    poll_id: str
    is_test: bool
    actions: int
    answers_given: int
    can_auto_retry: bool
    auto_retries: int
    created_at: datetime
    admission: str
    known_lanes: set[str]
    # Whether an earlier run of its record has failed, so that this one may supersede it.
    has_earlier_run: bool
    depth: int
    quota: Quota
    request_slots: int
    # Whether its end may let another run start: one that follows it, or one of its account's that found no room.
    has_runs_behind: bool
    # By the monotonic clock.
    claimed_at: float = msgspec.field(default_factory=time.monotonic)


class _Queue(NamedTuple):
    """The ids of an automation's oldest and newest queued runs."""

    first: str
    last: str


class _AutomationRow(NamedTuple):
    id: str
    account_id: str
    version_id: str
    draft_id: str


class _RunningCount(NamedTuple):
    id: str
    running: int


class _RunRow(NamedTuple):
    id: str
    automation_id: str
    status: str
    version_id: str
    is_test: bool
    event_type: str
    key: str
    origin: str
    poll_id: str
    payload: bytes
    page_id: str
    depth: int
    has_steps: bool
    actions: int
    answers_given: int
    auto_retries: int
    created_at: datetime
    admission: str
    failing_since: datetime | None
    has_earlier_run: bool
    has_followers: bool


class _LeaseUpdate(NamedTuple):
    id: str
    status: str
    held_reason: str = ""
    lease: str = ""
    actions: int = 0
    request_slots: int = 1


# Hops through the index from one automation to the next, so a long queue costs no more than a short one. For a MIN,
# PostgreSQL reads the whole queue if its statistics say that there is none.
_QUEUES = """
    WITH RECURSIVE queues (id) AS (
        SELECT (SELECT automation_id FROM runs_run WHERE status = 'queued' ORDER BY 1 LIMIT 1)
        UNION ALL
        SELECT (
            SELECT automation_id FROM runs_run WHERE status = 'queued' AND automation_id > queues.id ORDER BY 1 LIMIT 1
        )
        FROM queues WHERE queues.id IS NOT NULL
    )
    SELECT
        id,
        (SELECT id FROM runs_run WHERE status = 'queued' AND automation_id = queues.id ORDER BY 1 LIMIT 1),
        (SELECT id FROM runs_run WHERE status = 'queued' AND automation_id = queues.id ORDER BY 1 DESC LIMIT 1)
    FROM queues WHERE id IS NOT NULL
"""
# The lock keeps two workers from both filling an automation's last places.
_lock_automations = PreparedQuery(
    Automation.unscoped.select_for_update(no_key=True, skip_locked=True, of=["self"])
    .filter(pk__in=IDS)
    .annotate(version_id=Coalesce("published", "draft")),
    _AutomationRow,
)
# Counted for each automation. For all at once PostgreSQL prefers a bitmap scan, which cannot mark index entries as dead
# and so visits every run that has ended since the last vacuum.
_running_runs = Run.unscoped.filter(status=Status.RUNNING, automation=OuterRef("pk")).values("automation")
_running = PreparedQuery(
    Automation.unscoped.filter(pk__in=IDS).annotate(
        running=Coalesce(Subquery(_running_runs.annotate(count=Count("*")).values("count")), 0)
    ),
    _RunningCount,
)
_oldest_queued = PreparedQuery(
    Run.unscoped.filter(status=Status.QUEUED, automation=Param("id")).order_by("pk"), PrimaryKey
)
_lock_runs = PreparedQuery(
    Run.unscoped.select_for_update(skip_locked=True)
    .filter(pk__in=IDS)
    .annotate(has_earlier_run=order.HAS_EARLIER_RUN)
    .order_by("pk"),
    _RunRow,
)
_leases = BulkWriter(Run, _LeaseUpdate._fields)
_versions = BulkWriter(Run, ["id", "version_id"])


def wake_due_runs(now: datetime) -> None:
    """Queues the waiting runs whose time has come."""
    due = Run.unscoped.filter(due_at__lte=now).order_by("due_at").values("pk")[:WOKEN_AT_ONCE]
    Run.unscoped.filter(pk__in=due, due_at__lte=now).update(**woken())


@transaction.atomic
def claim_runs(lease: str, slots: AccountSlots, now: datetime) -> list[ClaimedRun]:
    queues = _queues()
    if not queues:
        return []
    automations = {automation.id: automation for automation in _lock_automations.rows(ids=queues)}
    versions = compiled_versions(automation.version_id for automation in automations.values())
    concurrency = {
        id: versions[automation.version_id].document.concurrency if automation.version_id in versions else 1
        for id, automation in automations.items()
    }
    widths = {compiled.automation_id: compiled.derived(parallel_requests) for compiled in versions.values()}
    quotas = quotas_for((automation.account_id for automation in automations.values()), now)
    request_slots = RequestSlots(quotas.values())
    request_slots.leave_room_for_polls(now)
    chosen = _choose(list(automations.values()), queues, concurrency, widths, slots, request_slots)
    if not chosen:
        return []
    rows = [row for row in _lock_runs.rows(ids=chosen) if row.status == Status.QUEUED]
    rows = _whose_turn_has_come(rows, concurrency)
    ids = {row.id for row in rows}
    backlogged = {each.account_id for each in automations.values() if not ids.issuperset(queues[each.id])}
    runs = _load(rows, automations, quotas, chosen, backlogged, lease)
    if unreadable := ids - {run.id for run in runs}:
        error = "This run's version can no longer be read."
        Run.unscoped.filter(pk__in=unreadable).update(
            status=Status.FAILED, finished_at=now, error=error, failing_since=now
        )
        order.wake_followers(unreadable)

    held = _hold_or_prepay(runs, now)
    started = [run for run in runs if run.id not in held]
    updates = [_LeaseUpdate(run.id, Status.RUNNING.value, "", lease, run.actions, run.request_slots) for run in started]
    updates += [_LeaseUpdate(id, Status.HELD.value, reason) for id, reason in held.items()]
    _leases.update(updates)
    return started


def _queues() -> dict[str, _Queue]:
    return {automation_id: _Queue(first, last) for automation_id, first, last in fetch_rows(_QUEUES)}


def _choose(
    automations: list[_AutomationRow],
    queues: dict[str, _Queue],
    concurrency: dict[str, int],
    widths: dict[str, int],
    slots: AccountSlots,
    request_slots: RequestSlots,
) -> dict[str, int]:
    """The oldest queued runs of each automation, each with its request slots. The least busy automation goes first."""
    running = Counter(dict(_running.rows(ids=[automation.id for automation in automations])))
    rivals = Counter(automation.account_id for automation in automations)
    # Among equals chance decides, because by age a long backlog would win every slot.
    random.shuffle(automations)
    chosen = {}
    for automation in sorted(automations, key=lambda automation: running[automation.id]):
        account_id = automation.account_id
        share = _fair_share(request_slots.limits.get(account_id), rivals[account_id])
        share -= request_slots.held_by_runs_of[automation.id]
        free = min(concurrency[automation.id] - running[automation.id], share)
        if free <= 0 or not (slots.has_room(account_id) and request_slots.has_room(account_id)):
            continue
        queue = queues[automation.id]
        oldest = [PrimaryKey(queue.first)] if queue.first == queue.last else _oldest_queued.rows(free, id=automation.id)
        for run in oldest:
            if share > 0 and slots.has_room(account_id) and request_slots.has_room(account_id):
                slots.take(account_id)
                chosen[run.pk] = request_slots.take(account_id, min(widths.get(automation.id, 1), share))
                share -= chosen[run.pk]
    return chosen


def _fair_share(in_flight: int | None, automations: int) -> int:
    """How many of its account's request slots one of so many busy automations may hold. One is kept for a newcomer."""
    if in_flight is None:
        return sys.maxsize
    return max(math.ceil((in_flight - 1) / automations), 1)


def _whose_turn_has_come(rows: list[_RunRow], concurrency: dict[str, int]) -> list[_RunRow]:
    """Leaves out the runs that must let another go first, and has them wait behind it."""
    behind = order.behind_another([row.id for row in rows if concurrency[row.automation_id] == 1])
    for automation_id in {row.automation_id for row in rows if row.id in behind}:
        order.block_followers(automation_id, whole_automation=True)
    # A run that has executed before may have been overtaken by a later one, which can be executing now.
    turns = order.record_turns([row.id for row in rows if row.has_earlier_run or row.has_steps])
    followers = {turn.id for turn in turns if turn.earlier_id}
    for automation_id in {row.automation_id for row in rows if row.id in followers}:
        order.block_followers(automation_id, whole_automation=False)
    left_out = behind | followers | {turn.id for turn in turns if turn.is_busy}
    return [row for row in rows if row.id not in left_out]


def _hold_or_prepay(runs: list[ClaimedRun], now: datetime) -> dict[str, str]:
    """The runs to hold, with the reasons. Others that start with a paid step are charged now, which saves a commit."""
    payers = [run for run in runs if not (run.actions or run.is_test) and run.compiled.derived(_starts_with_paid_step)]
    stopped = [run for run in runs if reason_to_hold(run.quota)]
    held = {run.id: reason_to_hold(run.quota) for run in stopped}
    with open_ledger((run.compiled.account_id for run in payers + stopped), now) as ledger:
        for run in stopped:
            note_hold(ledger, run.compiled.account_id, held[run.id])
        for run in payers:
            if run.id in held:
                continue
            if ledger.charge(run.compiled.account_id, run.compiled.automation_id):
                run.actions += 1
            else:
                held[run.id] = HeldReason.ALLOWANCE.value
    return held


def _starts_with_paid_step(compiled: CompiledVersion) -> bool:
    graph = compiled.document.graph
    return any(step.paid and not step.if_ and not graph.needs[step.id] for step in graph.order)


def _load(
    rows: Sequence[_RunRow],
    automations: dict[str, _AutomationRow],
    quotas: dict[str, Quota],
    request_slots: dict[str, int],
    backlogged: set[str],
    lease: str,
) -> list[ClaimedRun]:
    """Leaves out the runs whose version can no longer be compiled."""
    sizes = state_sizes([row.id for row in rows if row.has_steps])
    rows = _on_current_versions(rows, automations)
    versions = compiled_versions(row.version_id for row in rows)
    rows = [row for row in rows if row.version_id in versions]
    credentials = load_credentials(compiled.credential_refs for compiled in versions.values())
    keys = _automation_keys({each.automation_id for each in versions.values() if each.derived(_needs_keys)})
    known_lanes = load_known_lanes(versions.values())
    runs = []
    for row, event in zip(rows, stored_events(rows), strict=True):
        compiled = versions[row.version_id]
        run = ClaimedRun(
            id=row.id,
            lease=lease,
            compiled=compiled,
            credentials=credentials[compiled.credential_refs],
            keys=keys.get(compiled.automation_id, {}),
            event=event,
            state_sizes=sizes[row.id],
            poll_id=row.poll_id,
            is_test=row.is_test,
            actions=row.actions,
            answers_given=row.answers_given,
            can_auto_retry=bool(row.origin) and row.event_type not in UNLISTED_EVENTS,
            auto_retries=row.auto_retries,
            created_at=row.created_at,
            admission=row.admission,
            has_earlier_run=row.has_earlier_run,
            known_lanes=known_lanes[row.automation_id],
            depth=row.depth,
            quota=quotas[compiled.account_id],
            request_slots=request_slots[row.id],
            has_runs_behind=row.has_followers or compiled.account_id in backlogged,
        )
        runs.append(run)
    return runs


def _on_current_versions(rows: Sequence[_RunRow], automations: dict[str, _AutomationRow]) -> Sequence[_RunRow]:
    """Moves runs that have failed or been kept waiting onto the current version, where that repeats nothing."""
    outdated = {}
    for row in rows:
        automation = automations[row.automation_id]
        current_id = automation.draft_id if row.is_test else automation.version_id
        if row.version_id != current_id and (row.failing_since or row.admission):
            outdated[row.id] = current_id
    if not outdated:
        return rows
    versions = compiled_versions(outdated.values())
    moves = {
        id: version_id
        for id, version_id in outdated.items()
        if version_id in versions and can_move(_states_of(id), versions[version_id])
    }
    _versions.update(list(moves.items()))
    return [row._replace(version_id=moves.get(row.id, row.version_id)) for row in rows]


def _states_of(run_id: str) -> dict[str, StepState]:
    """One run's at a time, because they may be large."""
    [packed] = packed_states([run_id])
    return read_states(packed.items())


def _needs_keys(compiled: CompiledVersion) -> bool:
    return b"RESUME_URL" in compiled.source or any(step.type == "webhook" for step in compiled.document.all_steps)


def _automation_keys(automation_ids: set[str]) -> dict[str, Any]:
    if not automation_ids:
        return {}
    return dict(Automation.unscoped.filter(pk__in=automation_ids).values_list("pk", "keys"))
