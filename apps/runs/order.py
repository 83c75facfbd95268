"""Order: the runs of one record take turns, and a later delivery makes an earlier failure obsolete.

A run whose turn has not come is `waiting`, with `blocked_by` naming an earlier run that wakes it. It only ever waits
behind an earlier one, so no two can wait for each other. Any batch may hold an event of any record, so an automation's
batches take turns too.
"""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from django.db.models import Case, CharField, Exists, OuterRef, Q, QuerySet, Subquery, When
from django.db.models.expressions import RawSQL
from django.db.models.functions import Coalesce

from apps.automations.compiled import CompiledVersion
from apps.common.db.bulk import BulkWriter
from apps.common.db.prepared import IDS, Param, PreparedQuery
from apps.runs.models import AWAKE, IS_OPEN, Admission, HeldReason, Run, Status, StepRecord, WaitingReason, woken
from apps.runs.step_paths import StepPath
from apps.runs.step_state import read_states

BLOCKED_AT_ONCE = 500
# These events have no key, because the whole response is their record.
RESPONSE_EVENTS = ("response_changed", "status_changed")
BATCH_EVENT = "batch"

_HAS_RECORD = Q(is_test=False) & (~Q(key="") | Q(event_type__in=RESPONSE_EVENTS))
_HAS_ORDER = _HAS_RECORD | Q(is_test=False, event_type=BATCH_EVENT)
_TAKES_TURN = Q(finished_at=None, is_sleeping=False, is_test=False) & ~Q(held_reason=HeldReason.BATCH)
_of_record = Run.unscoped.filter(automation=OuterRef("automation"), key=OuterRef("key"), is_test=False)
_earlier_of_record = _of_record.filter(IS_OPEN, pk__lt=OuterRef("pk"))

# After an edit has taken `batch` away, the last batches may still hold events of any record.
_earlier_batches = Run.unscoped.filter(
    IS_OPEN, _TAKES_TURN, automation=OuterRef("automation"), key="", event_type=BATCH_EVENT, pk__lt=OuterRef("pk")
)


def _last_of(runs: QuerySet[Run]) -> Subquery:
    return Subquery(runs.order_by("-pk").values("pk")[:1])


# An annotation for the claim's own query. Where it is false for a new run, order needs no query at all.
HAS_EARLIER_RUN = Case(When(_HAS_ORDER, then=Exists(_earlier_of_record) | Exists(_earlier_batches)), default=False)
_EARLIER_RUN_OF_RECORD = Case(
    When(_HAS_ORDER, then=Coalesce(_last_of(_earlier_of_record.filter(_TAKES_TURN)), _last_of(_earlier_batches)))
)
# The last earlier run that is queued, or else waiting. Both are read in one statement, because a waiting run may be
# woken at any moment. Comparing rows makes each a step into an index: asked with `=`, PostgreSQL may prefer to read
# all runs in id order. The `|| ''` keeps SQLite from stepping in by the first column alone.
_EARLIER_RUN_OF_AUTOMATION = RawSQL(
    """
    COALESCE((
        SELECT CASE WHEN e.status = 'queued' AND e.automation_id = runs_run.automation_id THEN e.id END
        FROM runs_run e
        WHERE (e.status, e.automation_id, e.id) < ('queued', runs_run.automation_id || '', runs_run.id || '')
            AND NOT e.is_test
        ORDER BY e.status DESC, e.automation_id DESC, e.id DESC LIMIT 1
    ), (
        SELECT CASE WHEN e.automation_id = runs_run.automation_id THEN e.id END
        FROM runs_run e
        WHERE (e.automation_id, e.id) < (runs_run.automation_id || '', runs_run.id || '')
            AND e.waiting_reason IS NOT NULL AND NOT e.is_sleeping AND NOT e.is_test
        ORDER BY e.automation_id DESC, e.id DESC LIMIT 1
    ))
    """,
    [],
    CharField(),
)


class _Follower(NamedTuple):
    id: str
    earlier_id: str | None


class RecordTurn(NamedTuple):
    """What keeps a queued run from starting: an earlier run of its record, or one that is executing now."""

    id: str
    earlier_id: str | None
    is_busy: bool


class _BlockedRow(NamedTuple):
    id: str
    blocked_by: str
    status: str = Status.WAITING.value
    waiting_reason: str = WaitingReason.TURN.value


_queued = Run.unscoped.filter(status=Status.QUEUED, automation=Param("id"), is_test=False).order_by("pk")
_queued_by_record = PreparedQuery(_queued.annotate(earlier_id=_EARLIER_RUN_OF_RECORD), _Follower)
_queued_in_line = PreparedQuery(_queued.annotate(earlier_id=_EARLIER_RUN_OF_AUTOMATION), _Follower)
_in_line = PreparedQuery(
    Run.unscoped.filter(pk__in=IDS, is_test=False).annotate(earlier_id=_EARLIER_RUN_OF_AUTOMATION), _Follower
)
_by_record = PreparedQuery(
    Run.unscoped.filter(_HAS_ORDER, pk__in=IDS).annotate(
        earlier_id=_EARLIER_RUN_OF_RECORD, is_busy=Exists(_of_record.filter(status=Status.RUNNING))
    ),
    RecordTurn,
)
_blocked_rows = BulkWriter(Run, _BlockedRow._fields)


def record_turns(run_ids: Collection[str]) -> list[RecordTurn]:
    return _by_record.rows(ids=run_ids) if run_ids else []


def behind_another(run_ids: Collection[str]) -> set[str]:
    """Those of these runs that must let an earlier run of their automation go first, under `concurrency: 1`."""
    return {run.id for run in _in_line.rows(ids=run_ids) if run.earlier_id} if run_ids else set()


def ready_for_batch(automation_id: str) -> QuerySet[Run]:
    """The collected events, without those that wait for an earlier run of their record, such as one of a flood."""
    collected = Run.unscoped.filter(automation=automation_id, status=Status.HELD, held_reason=HeldReason.BATCH)
    earlier = _earlier_of_record.filter(_TAKES_TURN).exclude(event_type=BATCH_EVENT)
    return collected.exclude(_HAS_RECORD & Exists(earlier))


def block_followers(automation_id: str, *, whole_automation: bool) -> None:
    """Takes the queued runs whose turn has not come out of the queue, so that they hide no others from the claim."""
    queued = (_queued_in_line if whole_automation else _queued_by_record).rows(BLOCKED_AT_ONCE, id=automation_id)
    followers = {run.id: run.earlier_id for run in queued if run.earlier_id}
    # With its row locked, the earlier run cannot end without seeing that it has a follower.
    involved = Run.unscoped.select_for_update(skip_locked=True).filter(
        _TAKES_TURN, pk__in={*followers, *followers.values()}
    )
    statuses = dict(involved.values_list("pk", "status"))
    rows = [
        _BlockedRow(id, earlier_id)
        for id, earlier_id in followers.items()
        if statuses.get(id) == Status.QUEUED and earlier_id in statuses
    ]
    Run.unscoped.filter(pk__in=[row.blocked_by for row in rows]).update(has_followers=True)
    _blocked_rows.update(rows)


def wake_followers(run_ids: Collection[str]) -> None:
    """Queues the runs behind these, to see if their turn has come. Call it in the transaction that ends these."""
    if run_ids:
        Run.unscoped.filter(blocked_by__in=run_ids).update(**woken(Admission.TURN))


def stranded_followers() -> QuerySet[Run]:
    """The runs that wait behind one which no longer takes turns, as when it has been merged into a batch."""
    earlier = Run.unscoped.filter(_TAKES_TURN, pk=OuterRef("blocked_by"))
    return Run.unscoped.filter(~Exists(earlier), waiting_reason=WaitingReason.TURN)


def supersede(run_ids: Collection[str], later_id: str, now: datetime) -> None:
    """Ends those of these runs that have failed or are retrying, in favour of a later one."""
    Run.unscoped.filter(pk__in=run_ids, failing_since__isnull=False).update(
        status=Status.FAILED,
        superseded_by=later_id,
        finished_at=Coalesce("finished_at", now),
        failing_since=None,
        auto_retry_at=None,
        held_reason="",
        lease="",
        **AWAKE,
    )
    wake_followers(run_ids)


def supersede_earlier_runs(run_id: str, compiled: CompiledVersion, now: datetime) -> None:
    """Supersedes the failing runs of this run's record that would now overwrite what it has delivered."""
    run = Run.unscoped.defer("payload").get(pk=run_id)
    if run.event_type == BATCH_EVENT:
        # An earlier batch has other records too, which this one has not delivered.
        return
    earlier = _same_record(run, compiled).filter(IS_OPEN, failing_since__isnull=False, pk__lt=run.pk)
    if run.replay_of:
        # A replay repeats an old event, so it replaces none that came after that.
        earlier = earlier.filter(Q(pk__lt=run.replay_of) | Q(replay_of=run.replay_of))
    run_ids = list(earlier.exclude(status=Status.RUNNING).values_list("pk", flat=True))
    if run.status != Status.SUCCEEDED:
        delivered = _delivered_steps(run.pk, compiled)
        run_ids = [id for id in run_ids if delivered and delivered - _delivered_steps(id, compiled)]
    supersede(run_ids, run.pk, now)


def supersede_if_overtaken(run_id: str, compiled: CompiledVersion, now: datetime) -> None:
    """Supersedes a run that has failed, if a later run of its record was delivered while it slept."""
    for run in Run.unscoped.defer("payload").filter(_HAS_RECORD, pk=run_id):
        later = _same_record(run, compiled).filter(status=Status.SUCCEEDED, replay_of="", pk__gt=run.pk)
        if later_id := later.order_by("pk").values_list("pk", flat=True).first():
            supersede([run.pk], later_id, now)


def _same_record(run: Run, compiled: CompiledVersion) -> QuerySet[Run]:
    runs = Run.unscoped.filter(automation=run.automation_id, key=run.key, is_test=False)
    if not run.key:
        runs = runs.filter(event_type=run.event_type)
    # Two URLs can list different records under one key. With one URL, another origin only means that it was edited.
    if run.origin and compiled.poll_trigger and len(compiled.poll_trigger.url) > 1:
        runs = runs.filter(origin__in=(run.origin, ""))
    return runs


def _delivered_steps(run_id: str, compiled: CompiledVersion) -> set[str]:
    """The paths of the run's steps that have changed something at a receiver."""
    writers = {step.id for step in compiled.document.all_steps if step.writes}
    states = read_states(StepRecord.unscoped.filter(run=run_id).values_list("path", "state"), masked=True)
    return {path for path, state in states.items() if state.has_succeeded and StepPath.parse(path).id in writers}
