"""One version of an automation giving way to the next, with no record falling between them."""

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from apps.automation_services import dropped_webhooks
from apps.automation_services.on_demand import poll_now
from apps.automation_services.scheduling import reschedule
from apps.automations.compiled import CompiledVersion, current_version
from apps.automations.models import Automation
from apps.common.errors import ServiceError
from apps.polling import history
from apps.polling.models import Poller, Source
from apps.polling.state import unpack_state
from apps.polling.trigger import source_ids
from apps.runs.create import send_batch
from apps.runs.models import HeldReason, Status
from apps.runs.retries import retry_on_new_version
from apps.runs.services import released

# Enough to finish a pass that is a few times `max_pages` long.
LAST_POLLS = 10
# How long publishing waits for a baseline of many pages. A worker reads the rest.
FIRST_POLL_SECONDS = 5


def adds_a_source(before: CompiledVersion | None, after: CompiledVersion) -> bool:
    return bool(before and source_ids(after) - source_ids(before))


def drops_a_source(before: CompiledVersion | None, after: CompiledVersion) -> bool:
    return bool(before and source_ids(before) - source_ids(after))


def reads_records(compiled: CompiledVersion | None) -> bool:
    return compiled is not None and compiled.poll_trigger is not None and compiled.poll_trigger.mode == "records"


def keeps_replaced_sources(before: CompiledVersion | None, after: CompiledVersion) -> bool:
    """Whether the new version's polls read the old sources one last time, as `polling.version_change` describes."""
    return reads_records(before) and reads_records(after)


def poll_first_time(automation: Automation) -> list[str]:
    """Begins the new baseline at once, because a worker may be behind. Returns the warnings about the old version."""
    try:
        result = poll_now(automation, FIRST_POLL_SECONDS).result
    except ServiceError:
        with transaction.atomic():
            reschedule([automation], poll_now=True)
        return []
    return list(result.warnings) if result else []


def poll_one_last_time(automation: Automation) -> list[str]:
    """Reads the current version's sources to their end, and returns a notice if that fails."""
    for _ in range(LAST_POLLS):
        try:
            row, result = poll_now(automation)
        except ServiceError as error:
            return [f"The previous version could not poll one last time. {error}"]
        if result is None or result.shown.error:
            return [f"The previous version's last poll failed. {history.report(row)['error']}"]
        if not any(source.dedup.state.cursor or source.has_parents_left for source in result.sources):
            return []
    return ["The previous version had not finished reading its source."]


def switch_version(automation: Automation, before: CompiledVersion | None, after: CompiledVersion) -> None:
    """Moves an automation's sources and held runs from the version that is giving way to the next."""
    _switch_sources(automation, before, after)
    retry_on_new_version(automation, before, after, timezone.now())
    if before and before.poll_trigger and not after.poll_trigger:
        automation.runs.filter(status=Status.HELD, held_reason=HeldReason.LIMIT).update(**released(after))
    if after.document.trigger.type != "webhook":
        dropped_webhooks.clear(automation)
    if before and before.document.batch and not after.document.batch:
        # Nor may it collect for a batch that is never sent again.
        Poller.objects.of(automation.account_id).filter(pk=automation.pk).update(lease="")
        send_batch(before)
        left_out = automation.runs.filter(status=Status.HELD, held_reason=HeldReason.BATCH)
        left_out.update(version=after.version_id, **released(after))


def _switch_sources(automation: Automation, before: CompiledVersion | None, after: CompiledVersion) -> None:
    if before and source_ids(before) == source_ids(after):
        return
    # A poll in flight would commit a memory that no longer applies.
    Poller.objects.of(automation.account_id).filter(pk=automation.pk).update(lease="")
    automation.sources.filter(pk__in=source_ids(after)).update(replaced_version_id="")
    dropped = automation.sources.filter(parent_source=None).exclude(pk__in=source_ids(after))
    if before and automation.published_id and keeps_replaced_sources(before, after):
        # One that has no baseline has nothing to find.
        dropped = dropped.filter(replaced_version_id="")
        dropped.filter(pk__in=_with_baseline(dropped)).update(replaced_version_id=before.version_id)
    dropped.delete()


def note_missing_baseline(automation: Automation) -> None:
    """Has an active automation say that it is taking a baseline, from now until a poll has finished it."""
    compiled, is_missing = current_version(automation), False
    if compiled and reads_records(compiled) and automation.status == Automation.Status.ACTIVE:
        states = automation.sources.filter(pk__in=source_ids(compiled)).values_list("state", flat=True)
        is_missing = sum(not unpack_state(each).is_taking_baseline for each in states) < len(source_ids(compiled))
    Poller.objects.of(automation.account_id).filter(pk=automation.pk).update(is_taking_baseline=is_missing)


def _with_baseline(sources: QuerySet[Source]) -> set[str]:
    return {id for id, state in sources.values_list("pk", "state") if unpack_state(state).has_baseline}
