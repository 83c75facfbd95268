"""Setting when an automation next fires, and noticing one that is active but never will: a stalled one."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from django.db import transaction
from django.db.models import OuterRef, QuerySet, Subquery
from django.db.models.functions import Coalesce
from django.utils import timezone

from apps.accounts.actors import Actor
from apps.accounts.models import Account
from apps.automations.compiled import CompiledVersion, compiled_versions
from apps.automations.document import Document
from apps.automations.expansion import parse_expanded
from apps.automations.models import Automation, Version
from apps.billing.metering import Quota, quota_of, quotas_for
from apps.catalogue.lookup import Catalogue
from apps.common.db.chunking import chunks
from apps.common.documents import plain
from apps.common.errors import Invalid
from apps.common.jsontext import storable
from apps.polling.claim import DueTime, poll_timetable, set_due_times
from apps.polling.models import Poller
from apps.runs.create import timer_timetable
from apps.runs.models import Timer
from apps.schedules.schema import Schedule


def check_schedules(document: Document, quota: Quota, automation_id: str) -> None:
    """Raises Invalid for a schedule that never fires. The document cannot tell: it depends on the account's zone."""
    for name, reason in _unusable_schedules(document, quota, automation_id, timezone.now()):
        raise Invalid.at(name, reason)


def _unusable_schedules(
    document: Document, quota: Quota, automation_id: str, now: datetime
) -> Iterator[tuple[str, str]]:
    """The key of each schedule that has no next fire, with the reason."""
    for name, schedule in (("schedule", document.effective_schedule), ("batch", document.batch)):
        if schedule is None:
            continue
        timetable = quota.timetable(schedule, automation_id)
        if timetable.next_after(now) is None:
            yield name, f"This {name} never fires in {timetable.zone.key}: the clocks there skip all of its times."


def _stall_reason(automation: Automation, compiled: CompiledVersion | None, quota: Quota, now: datetime) -> str:
    if automation.status != Automation.Status.ACTIVE:
        return ""
    if compiled is None:
        return _why_invalid(automation.current_id)
    return " ".join(reason for _, reason in _unusable_schedules(compiled.document, quota, automation.pk, now))


def _why_invalid(version_id: str) -> str:
    version = Version.unscoped.get(pk=version_id)
    try:
        parse_expanded(version.definition, Catalogue(version.account_id))
    except Invalid as error:
        return storable(f"Its published version is no longer valid, so edit and publish it again. {error}")
    return ""


def _store_stalls(reasons: dict[str, str], now: datetime) -> None:
    for automation_id, stored in Automation.unscoped.filter(pk__in=reasons).values_list("pk", "stall_reason"):
        reason = reasons[automation_id]
        if reason != stored:
            row = Automation.unscoped.filter(pk=automation_id)
            row.update(stall_reason=reason, stalled_since=now if reason else None)


def update_stalls(automations: QuerySet[Automation], now: datetime) -> None:
    """Reschedules those of the automations that have stalled, or could start again."""
    for chunk in chunks(with_next_fire(automations).defer("keys").order_by("pk")):
        versions = compiled_versions(each.current_id for each in chunk)
        quotas = quotas_for((each.account_id for each in chunk), now)
        for automation in chunk:
            compiled = versions.get(automation.current_id)
            reason = _stall_reason(automation, compiled, quotas[automation.account_id], now)
            has_schedule = compiled is not None and compiled.document.effective_schedule is not None
            lacks_next_fire = has_schedule and automation.next_fire_at is None  # type: ignore[attr-defined]
            if reason != automation.stall_reason or (lacks_next_fire and not reason):
                _lock_and_reschedule(automation.pk)


@transaction.atomic
def _lock_and_reschedule(automation_id: str) -> None:
    automation = Automation.unscoped.select_for_update(no_key=True).defer("keys").filter(pk=automation_id).first()
    if automation:
        reschedule([automation])


def reschedule(automations: Sequence[Automation], *, poll_now: bool = False) -> None:
    """Sets the next fire of automations of one account. One that is due stays due. Use it inside a transaction."""
    now, ids = timezone.now(), [each.pk for each in automations]
    account_id = automations[0].account_id
    quota = quota_of(account_id, now)
    active = compiled_versions(each.current_id for each in automations if each.status == Automation.Status.ACTIVE)
    compiled_by_id = {compiled.automation_id: compiled for compiled in active.values()}
    reasons = {each.pk: _stall_reason(each, compiled_by_id.get(each.pk), quota, now) for each in automations}
    _store_stalls(reasons, now)

    due_times = []
    for poller in Poller.objects.of(account_id).select_for_update().filter(pk__in=ids).order_by("pk"):
        compiled = compiled_by_id.get(poller.pk)
        if compiled is None or compiled.poll_trigger is None:
            due_times.append(DueTime(poller.pk, None))
        elif poll_now:
            due_times.append(DueTime(poller.pk, now))
        elif poller.due_at is None or poller.due_at > now or poller.lease:
            due_times.append(
                DueTime(poller.pk, poll_timetable(compiled, quota).next_after(max(now, poller.not_before or now)))
            )
    set_due_times(due_times)

    timers = Timer.objects.of(account_id).filter(automation__in=ids)
    overdue = {
        (each.automation_id, each.kind): each.due_at for each in timers.select_for_update() if each.due_at <= now
    }
    timers.delete()
    Timer.unscoped.bulk_create(
        Timer(automation_id=id, kind=kind, due_at=due_at)
        for id, compiled in compiled_by_id.items()
        for kind in Timer.Kind.values
        if (timetable := timer_timetable(kind, compiled, quota))
        and (due_at := overdue.get((id, kind)) or timetable.next_after(now))
    )


def reschedule_account(account: Account) -> None:
    active = Automation.objects.of(account).filter(status=Automation.Status.ACTIVE).defer("keys").order_by("pk")
    for chunk in chunks(active):
        reschedule(chunk)


def with_next_fire(automations: QuerySet[Automation]) -> QuerySet[Automation]:
    """Adds `next_fire_at`."""
    timer = Timer.unscoped.filter(automation=OuterRef("pk"), kind=Timer.Kind.SCHEDULE).values("due_at")
    return automations.annotate(next_fire_at=Coalesce("poller__due_at", Subquery(timer)))


def preview_schedule(
    actor: Actor, schedule: Any, count: int, after: datetime | None = None, automation: str | None = None
) -> dict[str, Any]:
    """A schedule's next fires, with windows and the plan's minimum applied. `automation` gives them its own slot."""
    now = timezone.now()
    quota = quota_of(actor.account.pk, now)
    timetable = quota.timetable(Schedule.parse(plain(schedule), at=["schedule"]), automation or quota.account_id)
    return {
        "description": timetable.description,
        "next": timetable.upcoming(after or now, count),
        "notices": timetable.notices,
        "fires_per_month": timetable.fires_per_month,
    }
