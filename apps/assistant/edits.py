"""Requests that write to a document or to the account. Call them inside a transaction."""

from typing import Any

from django.utils import timezone

from apps.accounts.actors import Actor
from apps.accounts.services import update_account
from apps.assistant.language.logic import edited
from apps.assistant.language.requests import Create, RemoveFilter, SetFilter
from apps.assistant.language.text import Unclear
from apps.assistant.phrasing import filter_of, schedule_of, zone_of
from apps.assistant.results import Result
from apps.assistant.topics import New, Topic
from apps.automation_services import lifecycle
from apps.automations.compiled import compiled_version
from apps.automations.models import Automation, Version
from apps.automations.notices import cost_notice
from apps.billing.metering import quota_of
from apps.common.errors import Invalid, ServiceError
from apps.common.wording import counted
from apps.schedules.wording import describe_window, listed


def set_schedule(actor: Actor, automation: Automation, schedule: dict[str, Any]) -> Result:
    """A spoken schedule is the whole schedule, so the reply names what the old one loses."""
    document = compiled_version(automation.draft_id).document
    if not (old := document.effective_schedule):
        raise ServiceError(f"“{automation}” has a {document.trigger.type} trigger, which takes no schedule.")
    cost = lifecycle.set_schedule(actor, automation, schedule)
    lines = schedule_of(actor, automation) + cost
    if old.windows and not schedule.get("windows"):
        lines.append(f"It is no longer limited to running {listed([describe_window(each) for each in old.windows])}.")
    if old.timezone and not schedule.get("timezone"):
        lines.append(f"It now follows the account's time zone, {zone_of(actor)}, in place of {old.timezone}.")
    return Result(lines)


def set_filter(actor: Actor, topic: Topic, request: SetFilter | RemoveFilter) -> Result:
    automation = topic.automation
    before = automation.draft
    if not compiled_version(before.pk).poll_trigger:
        raise ServiceError("Only a polling trigger takes a filter. Use a condition as the first step instead.")
    existing = before.definition["trigger"].get("filter") or []
    groups = _edited(existing, request)
    if groups == existing and (isinstance(request, RemoveFilter) or request.mode == "widen"):
        return Result([f"There is nothing to change: “{automation}” runs {filter_of(before)}."], applied=False)
    had_other_changes = automation.published and _but_filter(before) != _but_filter(automation.published)
    lifecycle.store_draft(actor, automation, with_filter(before.definition, groups), replacing=before.pk)

    lines = [f"The draft of “{automation}” now runs {filter_of(automation.draft)}."]
    if existing and existing != groups:
        lines.append(f"Before, it ran {filter_of(before)}.")
    if isinstance(request, SetFilter) and not topic.samples.records:
        lines.append("The source gave me no records, so I could not check those field names.")
    if not (automation.published_id and automation.has_unpublished_changes):
        return Result(lines)
    others = ", with the other changes in the draft" if had_other_changes else ""
    lines.append(f"Say “publish” to make it live{others}.")
    return Result(lines, choices=["publish", "undo"])


def _edited(existing: Any, request: SetFilter | RemoveFilter) -> Any:
    starts_afresh = request.mode == "replace" if isinstance(request, SetFilter) else not request.field
    if isinstance(existing, str) and not starts_afresh:
        raise ServiceError("Its filter is a JSONata expression, which I can replace or remove, but not edit.")
    try:
        return edited(existing, request)
    except Unclear as unclear:
        raise ServiceError(str(unclear)) from None


def with_filter(definition: dict[str, Any], written: Any) -> dict[str, Any]:
    trigger = {key: value for key, value in definition["trigger"].items() if key != "filter"}
    return definition | {"trigger": trigger | ({"filter": written} if written else {})}


def _but_filter(version: Version) -> dict[str, Any]:
    return with_filter(version.definition, None)


def set_time_zone(actor: Actor, zone: str) -> Result:
    update_account(actor, timezone=zone)
    return Result([f"The account's time zone is now {zone_of(actor)}. Schedules that name no zone follow it."])


def create(actor: Actor, topic: New, request: Create) -> Result:
    found = topic.inspection
    definition = {
        "name": request.name or topic.default_name,
        "trigger": {"type": "poll"} | ({"url": request.url} if isinstance(found, Invalid) else found.trigger),
        "steps": _steps(request),
    } | ({"schedule": request.schedule} if request.schedule else {})
    automation, notices = lifecycle.create(actor, definition)
    topic.automation = automation

    lines = [f"I made “{automation}” as a draft."]
    if isinstance(found, Invalid):
        lines.append(f"I could not read its source, so check the trigger in the editor. {found}")
    else:
        lines += [f"Its source lists {counted(found.count, 'record')}.", *found.warnings]
    deliveries = [f"posted to {request.post_to}"] * bool(request.post_to)
    deliveries += [f"emailed to {request.email_to}"] * bool(request.email_to)
    lines.append(f"Each new record is {listed(deliveries)}." if deliveries else "It has no steps yet.")
    cost = cost_notice(compiled_version(automation.draft_id), quota_of(actor.account.pk, timezone.now()))
    lines += [*schedule_of(actor, automation), *cost, *notices, "Say “publish” to switch it on."]
    return Result(lines, choices=["publish", "test it", "undo"])


def _steps(request: Create) -> list[dict[str, Any]]:
    steps = []
    if request.post_to:
        steps.append({"id": "post", "type": "http", "method": "POST", "url": request.post_to, "json": "{{ trigger }}"})
    if request.email_to:
        words = {"subject": "New record {{ event.key }}", "text": "{{ $string(trigger, true) }}"}
        steps.append({"id": "email", "type": "email", "to": request.email_to} | words)
    return steps
