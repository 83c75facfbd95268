"""Sending runs again: by hand, after a publish, and by the polls that still list their records.

These only queue a run. It moves onto the current version when it is claimed, if `can_move` allows.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.db.models import Q

from apps.automations.compiled import CompiledVersion
from apps.automations.models import Automation
from apps.common.backoff import backoff
from apps.common.db.chunking import update_in_chunks
from apps.common.db.prepared import IDS, NOW, PreparedQuery
from apps.common.durations import HOUR
from apps.runs.models import Admission, Run, Status, WaitingReason, woken
from apps.runs.order import RESPONSE_EVENTS
from apps.runs.queues import reopen_lanes
from apps.runs.step_paths import StepPath
from apps.runs.step_state import StepState
from apps.runs.waits import TAKEN_VALUE

AUTO_RETRY_FOR = timedelta(days=7)
# No later poll can list the record of such an event.
UNLISTED_EVENTS = ("removed", "response", *RESPONSE_EVENTS)
MAY_BE_RESENT = Q(status=Status.FAILED, superseded_by="")


class FailedRun(NamedTuple):
    id: str
    automation_id: str
    origin: str
    key: str
    auto_retries: int
    created_at: datetime


class FailedRuns(NamedTuple):
    """The failed runs that one poll may retry, if it lists their records."""

    runs: Sequence[FailedRun] = ()
    # Those with an id below this are not retried, since a later run has been delivered.
    overtaken_before: str = ""


NO_FAILED_RUNS = FailedRuns()

_runs = Run.unscoped.filter(automation__in=IDS)
_due_for_retry = PreparedQuery(_runs.filter(auto_retry_at__lte=NOW), FailedRun)
_all_failed = PreparedQuery(
    _runs.filter(MAY_BE_RESENT).exclude(origin="").exclude(event_type__in=UNLISTED_EVENTS), FailedRun
)


def requeued(admission: str = "") -> dict[str, Any]:
    """The columns that send a run on from the step that failed."""
    return {"auto_retry_at": None, "finished_at": None, **woken(admission)}


def retry_waiting_runs(automation: Automation, now: datetime) -> int:
    """Has all of an automation's runs that wait to retry tried at once, and returns how many there are."""
    waiting = automation.runs.filter(waiting_reason=WaitingReason.RETRY, is_test=False)
    count = waiting.count()
    reopen_lanes(automation.pk, now, with_shared=count > 0)
    # Those with no due time are in the queues of lanes, which release them.
    update_in_chunks(waiting.filter(due_at__isnull=False), **woken(Admission.RETRY))
    return count


def retry_on_new_version(
    automation: Automation, before: CompiledVersion | None, after: CompiledVersion, now: datetime
) -> None:
    """Lets a new version, which may have mended what they wait for, have the runs that wait."""
    retry_waiting_runs(automation, now)
    # Its first poll then retries the failed ones together and in order, ahead of the records that it finds.
    update_in_chunks(automation.runs.filter(auto_retry_at__gt=now), auto_retry_at=now)
    if before and before.document.concurrency == 1 < after.document.concurrency:
        automation.runs.filter(waiting_reason=WaitingReason.TURN).update(**woken(Admission.TURN))


def can_move(states: Mapping[str, StepState], version: CompiledVersion) -> bool:
    """Whether the version has every step that a run has finished. One that it lacks may be there under a new name."""
    for path, state in states.items():
        has_result = state.settled_steps or TAKEN_VALUE in state.memo or (state.finished and state.state != "skipped")
        if has_result and StepPath.parse(path).step_in(version.document.steps) is None:
            return False
    return True


def failed_runs_for_polls(
    versions: Sequence[CompiledVersion], now: datetime, *, is_scheduled: bool
) -> dict[str, FailedRuns]:
    """By automation: for a scheduled poll those whose retry is due, and for Run now all."""
    compiled_by_id = {compiled.automation_id: compiled for compiled in versions}
    found = defaultdict(list)
    for run in (_due_for_retry if is_scheduled else _all_failed).rows(ids=compiled_by_id, now=now):
        found[run.automation_id].append(run)
    failed = {}
    for id, runs in found.items():
        last_delivered = overtaken_before(compiled_by_id[id])
        if is_scheduled and compiled_by_id[id].document.concurrency == 1:
            runs = _due_with_the_oldest(id, runs, last_delivered)
        failed[id] = FailedRuns(runs, last_delivered)
    return failed


def _due_with_the_oldest(automation_id: str, due: list[FailedRun], last_delivered: str) -> list[FailedRun]:
    """The failed runs for one poll under `concurrency: 1`: all when the oldest is due, and else only the overtaken."""
    # By their own times a later run could succeed first, and no poll would then retry those before it.
    overtaken = [run for run in due if run.id < last_delivered]
    pending = Run.unscoped.filter(automation=automation_id, auto_retry_at__isnull=False, pk__gt=last_delivered)
    oldest = pending.order_by("pk").values_list("pk", flat=True).first()
    if all(run.id != oldest for run in due):
        return overtaken
    return overtaken + [FailedRun(*row) for row in pending.values_list(*FailedRun._fields)]


def overtaken_before(compiled: CompiledVersion) -> str:
    """Under `concurrency: 1`, the id of the last run delivered. Retrying an earlier one would break the order."""
    if compiled.document.concurrency > 1:
        return ""
    delivered = Run.unscoped.filter(
        automation=compiled.automation_id, status=Status.SUCCEEDED, is_test=False, replay_of=""
    )
    return delivered.order_by("-pk").values_list("pk", flat=True).first() or ""


def next_auto_retry(auto_retries: int, created_at: datetime, now: datetime) -> datetime | None:
    """When a poll may next retry a failed run: at once, then after 5 s, 25 s, 2 min and so on. None after a week."""
    moment = now
    if auto_retries:
        moment += timedelta(seconds=backoff(auto_retries, first=5, factor=5, longest=6 * HOUR))
    return moment if moment - created_at < AUTO_RETRY_FOR else None
