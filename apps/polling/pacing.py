"""When a trigger is next polled: on its schedule, later after failures, and sooner while a pass is unfinished."""

from datetime import datetime, timedelta

from django.utils import timezone

from apps.common.backoff import backoff
from apps.polling.claim import ClaimedPoll, poll_timetable
from apps.polling.context import PollResult, SourceResult

FAILURES_BEFORE_BACKING_OFF = 5
LONGEST_BACK_OFF = timedelta(minutes=15)
CARRY_ON_SECONDS = 1
# A lane calls the polls that it held back. They come unasked after this, in case another of their URLs is free.
WAIT_FOR_A_LANE = timedelta(minutes=1)
# A pass that has taken this many polls, or restarts, may never end, and goes on at the schedule's pace.
MAX_HURRIED_POLLS = 1000
MAX_HURRIED_RESTARTS = 4


def next_due(claimed: ClaimedPoll, started_at: datetime, not_before: datetime | None = None) -> datetime | None:
    """The next fire. It counts from the poll's start, so a fire that met the poll in flight is due at once."""
    due_at = claimed.poller.due_at
    if due_at is None or not (claimed.is_scheduled or not_before):
        return due_at
    return poll_timetable(claimed.compiled, claimed.quota).next_after(max(started_at, not_before or started_at))


def carry_on_at(result: PollResult, failures: int, not_before: datetime | None) -> datetime | None:
    """When to go on with a baseline or a pass that was cut short, if any was. Waiting would let cursors expire."""
    if result.context.is_uncharged:
        # Nothing but the schedule limits polls that cost nothing.
        return None
    if not any(map(is_unfinished, result.sources)) and not any(map(_is_in_last_pass, result.replaced)):
        return None
    if any(source.has_parents_left for source in (*result.sources, *result.replaced)):
        # The parents that fail are no reason to keep the others waiting.
        failures = 0
    pause = backoff(failures + 1, first=CARRY_ON_SECONDS, longest=LONGEST_BACK_OFF.total_seconds())
    soon = timezone.now() + timedelta(seconds=pause)
    return max(soon, not_before or soon)


def is_unfinished(source: SourceResult) -> bool:
    state = source.dedup.state
    if state.cursor:
        return state.cursor.polls < MAX_HURRIED_POLLS and state.cursor.restarts < MAX_HURRIED_RESTARTS
    if state.pending_parents:
        return True
    return state.backfill is not None or (is_taking_baseline(source) and bool(source.error and source.error.retryable))


def _is_in_last_pass(source: SourceResult) -> bool:
    state = source.dedup.state
    if source.has_parents_left:
        return True
    has_been_read = source.response is not None and not source.error
    return has_been_read and state.cursor is not None and state.cursor.polls < MAX_HURRIED_POLLS


def is_taking_baseline(source: SourceResult) -> bool:
    if not source.dedup.state.is_taking_baseline:
        return False
    trigger = source.compiled.poll_trigger
    return trigger is not None and trigger.mode == "records"


def rest_until(result: PollResult, failures: int, failing_since: datetime | None) -> datetime | None:
    """After a failure, the time before which no scheduled poll starts."""
    now = timezone.now()
    pause = timedelta(seconds=max(source.error.retry_after or 0 for source in result.sources if source.error))
    have_all_failed = all(source.has_failed for source in result.sources)
    if failing_since and failures >= FAILURES_BEFORE_BACKING_OFF and have_all_failed:
        # A quarter of the outage so far, so that recovery is noticed soon after a short one.
        pause = max(pause, min((now - failing_since) / 4, LONGEST_BACK_OFF))
    return now + pause if pause else None
