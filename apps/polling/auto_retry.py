"""Automatic retries: a poll gives a failed run another try while the source still lists its record."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime

from django.db.models import F
from django.utils import timezone

from apps.automations.compiled import CompiledVersion
from apps.common.db.chunking import chunks
from apps.polling.claim import ClaimedPoll
from apps.polling.context import PollContext, PollResult
from apps.polling.extract import Record
from apps.polling.lookup import records_of
from apps.runs.models import Run
from apps.runs.queues import reopen_lanes
from apps.runs.retries import MAY_BE_RESENT, FailedRun, next_auto_retry, overtaken_before, requeued

RECORDS_AT_ONCE = 100


@dataclass(slots=True)
class AutoRetries:
    """What one poll does with the failed runs that were due, by their ids."""

    compiled: CompiledVersion
    is_asked_for: bool
    retried: list[str] = field(default_factory=list)
    overtaken: list[str] = field(default_factory=list)
    # After a Reset with `first_poll: run` the record has a new run, which must not be doubled.
    superseded: list[str] = field(default_factory=list)
    postponed: dict[datetime | None, list[str]] = field(default_factory=lambda: defaultdict(list))

    def save(self) -> None:
        failed = Run.unscoped.filter(MAY_BE_RESENT)
        if self.retried and self.is_asked_for:
            reopen_lanes(self.compiled.automation_id, timezone.now())
        # A later run may have been delivered while the poll went on.
        last_delivered = overtaken_before(self.compiled) if self.retried else ""
        for chunk in chunks(self.retried):
            failed.filter(pk__in=chunk, pk__gt=last_delivered).update(auto_retries=F("auto_retries") + 1, **requeued())
        for chunk in chunks(self.retried + self.overtaken):
            failed.filter(pk__in=chunk).update(auto_retry_at=None)
        for chunk in chunks(self.superseded):
            Run.unscoped.filter(pk__in=chunk).update(origin="", auto_retry_at=None)
        for due_at, run_ids in self.postponed.items():
            for chunk in chunks(run_ids):
                failed.filter(pk__in=chunk).update(auto_retries=F("auto_retries") + 1, auto_retry_at=due_at)


async def plan_auto_retries(claimed: ClaimedPoll, result: PollResult) -> AutoRetries:
    listed = {source.endpoint.origin: source.keys for source in result.sources}
    fired = {(event.origin, event.key) for event in result.events if event.type == "created"}
    fired.update((source.endpoint.origin, key) for source in result.sources for key in source.committed_keys)
    may_postpone = claimed.is_scheduled and not any(source.error for source in result.sources)
    # An edit to `key`, `watch` or `ignore` may have given a record another key than its run has.
    unlisted = [run for run in claimed.failed.runs if listed.get(run.origin) and run.key not in listed[run.origin]]
    new_keys = await _keys_today(unlisted, result.context)

    plan = AutoRetries(claimed.compiled, is_asked_for=not claimed.is_scheduled)
    for run in claimed.failed.runs:
        key = new_keys.get(run.id, run.key)
        if (run.origin, key) in fired:
            plan.superseded.append(run.id)
        elif key in listed.get(run.origin, ()):
            (plan.overtaken if run.id < claimed.failed.overtaken_before else plan.retried).append(run.id)
        elif may_postpone:
            due_at = next_auto_retry(run.auto_retries + 1, run.created_at, result.context.started_at)
            plan.postponed[due_at].append(run.id)
    return plan


async def _keys_today(runs: list[FailedRun], context: PollContext) -> dict[str, str]:
    """For each run, the key that the trigger would give its record today."""
    keys: dict[str, str] = {}
    for run_ids in chunks((run.id for run in runs), RECORDS_AT_ONCE):
        records = await context.batcher.submit(_stored_records, run_ids, len(run_ids))
        today = context.compiled_trigger.identity.keys(list(records.values()), context.masker)
        keys.update(zip(records, today, strict=True))
    return keys


def _stored_records(requests: list[list[str]]) -> list[dict[str, Record]]:
    """For each list of runs, their records as the source listed them."""
    return [dict(records_of(Run.unscoped.filter(pk__in=ids))) for ids in requests]
