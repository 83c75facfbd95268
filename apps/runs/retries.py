"""Sending runs again: by hand, after a publish, and by the polls that still list their records.

These only queue a run. It moves onto the current version when it is claimed, if `can_move` allows.
"""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Q

from apps.automations.compiled import CompiledVersion
from apps.automations.models import Automation
from apps.common.backoff import backoff
from apps.common.db.chunking import update_in_chunks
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
