"""Committing the progress of many runs in one transaction, with what follows from it for other runs and for lanes."""

from collections import Counter
from datetime import datetime
from typing import NamedTuple

import msgspec
from django.db import transaction
from django.utils import timezone

from apps.automations.compiled import CompiledVersion
from apps.billing.metering import open_ledger
from apps.billing.storage import count_stored
from apps.common.db.bulk import BulkWriter
from apps.common.db.prepared import IDS, PreparedQuery
from apps.runs import order
from apps.runs.answers import remove_answers
from apps.runs.claim import ClaimedRun
from apps.runs.holds import note_hold, reason_to_hold
from apps.runs.models import FINISHED, LaneKey, Run, Status, StepRecord
from apps.runs.queues import HeldRun, enqueue
from apps.runs.retries import next_auto_retry
from apps.runs.step_state import Wait


class StepRow(NamedTuple):
    run_id: str
    path: str
    is_settled: bool
    state: bytes


class Checkpoint(msgspec.Struct):
    """A run's progress since its last commit."""

    claimed: ClaimedRun
    steps: list[StepRow]
    # The total that the run wants to have paid. As a total, it is safe to send again after an outage.
    actions: int
    # The numbers of the values that `wait` steps among `steps` have taken.
    taken_answers: tuple[int, ...] = ()
    status: str = Status.RUNNING.value
    due_at: datetime | None = None
    error: str = ""
    wait: Wait | None = None
    held_reason: str = ""
    # How much larger `steps` are than the rows that they replace.
    added_bytes: int = 0


class Receipt(NamedTuple):
    """The answer to a checkpoint: the actions that its run has paid, and why it may not go on, if it may not."""

    actions: int
    held_reason: str = ""
    # With any that came in while the run was executing.
    answers_given: int = 0


class _LockedRun(NamedTuple):
    id: str
    lease: str
    actions: int
    answers_given: int
    error: str
    failing_since: datetime | None
    superseded_by: str
    has_followers: bool


class _Progress(NamedTuple):
    """The columns that every checkpoint writes."""

    id: str
    status: str
    lease: str
    has_steps: bool
    actions: int
    finished_at: datetime | None


class _WaitColumns(NamedTuple):
    """The columns that only a run which waits or fails has a use for. Most of them are in an index."""

    id: str
    held_reason: str = ""
    waiting_reason: str | None = None
    is_sleeping: bool = False
    blocked_by: str | None = None
    due_at: datetime | None = None
    admission: str = ""
    error: str = ""
    failing_since: datetime | None = None
    superseded_by: str = ""
    auto_retry_at: datetime | None = None


_Leased = list[tuple[Checkpoint, _LockedRun]]
_ENDED_WELL = (Status.SUCCEEDED, Status.STOPPED)

_lock_runs = PreparedQuery(
    Run.unscoped.select_for_update().filter(pk__in=IDS).order_by("pk"),
    _LockedRun,
)
_step_rows = BulkWriter(StepRecord, StepRow._fields)
_progress_rows = BulkWriter(Run, _Progress._fields)
_wait_rows = BulkWriter(Run, _WaitColumns._fields)


@transaction.atomic
def save_checkpoints(checkpoints: list[Checkpoint]) -> list[Receipt | None]:
    """Commits checkpoints together. For each, returns its receipt, or None if its lease is gone."""
    now = timezone.now()
    # One batch can hold a run twice: under a lease that was lost, and under the one that replaced it.
    locked = {(run.id, run.lease): run for run in _lock_runs.rows(ids=[each.claimed.id for each in checkpoints])}
    runs = [locked.get((each.claimed.id, each.claimed.lease)) for each in checkpoints]
    leased = [(checkpoint, run) for checkpoint, run in zip(checkpoints, runs, strict=True) if run]
    for checkpoint, run in leased:
        if checkpoint.taken_answers:
            remove_answers(checkpoint.claimed.compiled.account_id, run.id, checkpoint.taken_answers)
        # A value that came in while the run was executing may have come after its `wait` step had looked.
        if checkpoint.status == Status.WAITING and run.answers_given != checkpoint.claimed.answers_given:
            checkpoint.status, checkpoint.due_at, checkpoint.wait = Status.QUEUED.value, None, None

    _count_storage(leased)
    receipts = _charge(leased, now)
    _step_rows.upsert([step for checkpoint, _ in leased for step in checkpoint.steps])
    _progress_rows.update([_progress(checkpoint, run, receipts[run.id].actions, now) for checkpoint, run in leased])
    _wait_rows.update([_wait_columns(*each, now) for each in leased if _wait_columns_change(*each)])
    _keep_order(leased, now)
    _join_queues(leased, now)
    for _, run in leased:
        if run.answers_given:
            receipts[run.id] = receipts[run.id]._replace(answers_given=run.answers_given)
    return [receipts[run.id] if run else None for run in runs]


def _count_storage(leased: _Leased) -> None:
    sizes: Counter[str] = Counter()
    for checkpoint, _ in leased:
        sizes[checkpoint.claimed.compiled.account_id] += checkpoint.added_bytes
    count_stored(sizes)


def _charge(leased: _Leased, now: datetime) -> dict[str, Receipt]:
    """Charges the actions that are asked for, where there is room, and tells the runs that go on where they stand."""
    receipts = {run.id: Receipt(run.actions) for _, run in leased}
    unfinished = [(checkpoint, run) for checkpoint, run in leased if checkpoint.status in (Status.RUNNING, Status.HELD)]
    with open_ledger((checkpoint.claimed.compiled.account_id for checkpoint, _ in unfinished), now) as ledger:
        for checkpoint, run in unfinished:
            compiled = checkpoint.claimed.compiled
            if checkpoint.status == Status.HELD:
                note_hold(ledger, compiled.account_id, checkpoint.held_reason)
            elif reason := reason_to_hold(ledger.quota[compiled.account_id]):
                receipts[run.id] = Receipt(run.actions, reason)
            elif checkpoint.actions > run.actions and ledger.charge(compiled.account_id, compiled.automation_id):
                receipts[run.id] = Receipt(run.actions + 1)
    return receipts


def _progress(checkpoint: Checkpoint, run: _LockedRun, paid: int, now: datetime) -> _Progress:
    lease = run.lease if checkpoint.status == Status.RUNNING else ""
    return _Progress(run.id, checkpoint.status, lease, True, paid, now if checkpoint.status in FINISHED else None)


def _wait_columns_change(checkpoint: Checkpoint, run: _LockedRun) -> bool:
    if checkpoint.status in _ENDED_WELL:
        return bool(run.error or run.superseded_by or checkpoint.claimed.admission)
    return checkpoint.status != Status.RUNNING


def _wait_columns(checkpoint: Checkpoint, run: _LockedRun, now: datetime) -> _WaitColumns:
    claimed, status, wait = checkpoint.claimed, checkpoint.status, checkpoint.wait
    if status in _ENDED_WELL:
        return _WaitColumns(run.id)
    failing_since = (run.failing_since or now) if checkpoint.error else None
    columns = _WaitColumns(run.id, error=checkpoint.error, failing_since=failing_since, superseded_by=run.superseded_by)
    if status == Status.HELD:
        return columns._replace(held_reason=checkpoint.held_reason)
    if status == Status.FAILED and run.superseded_by:
        return columns._replace(failing_since=None)
    if status == Status.FAILED and claimed.can_auto_retry:
        return columns._replace(auto_retry_at=next_auto_retry(claimed.auto_retries, claimed.created_at, now))
    if wait is None:
        return columns
    return columns._replace(
        waiting_reason=str(wait.reason),
        is_sleeping=wait.sleeps,
        blocked_by=LaneKey(*wait.lane).id if wait.lane else None,
        due_at=checkpoint.due_at,
    )


def _keep_order(leased: _Leased, now: datetime) -> None:
    for checkpoint, run in leased:
        claimed = checkpoint.claimed
        if claimed.has_earlier_run:
            order.supersede_earlier_runs(run.id, claimed.compiled, now)
        if checkpoint.status == Status.FAILED and not claimed.auto_retries and claimed.compiled.derived(_may_sleep):
            order.supersede_if_overtaken(run.id, claimed.compiled, now)
    order.wake_followers([run.id for checkpoint, run in leased if run.has_followers and _gives_way(checkpoint)])


def _may_sleep(compiled: CompiledVersion) -> bool:
    return any(step.type in ("delay", "wait", "poll") for step in compiled.document.all_steps)


def _gives_way(checkpoint: Checkpoint) -> bool:
    return checkpoint.status in FINISHED or bool(checkpoint.wait and checkpoint.wait.sleeps)


def _join_queues(leased: _Leased, now: datetime) -> None:
    held = [
        HeldRun(LaneKey(*wait.lane), checkpoint.claimed.compiled.automation_id, is_untried=not run.error)
        for checkpoint, run in leased
        if (wait := checkpoint.wait) and wait.lane and wait.is_held_back
    ]
    if held:
        enqueue(held, now)
