"""Remembering what a message changed, and putting it back."""

from typing import Any

from django.db import transaction
from xxhash import xxh3_128_hexdigest

from apps.accounts.actors import Actor
from apps.accounts.models import Account, Role
from apps.accounts.services import update_account
from apps.assistant.edits import with_filter
from apps.assistant.phrasing import filter_of, schedule_of, zone_of
from apps.assistant.results import Result
from apps.automation_services import lifecycle
from apps.automations.models import Automation, Version
from apps.common import jsontext
from apps.common.errors import Conflict
from apps.schedules.wording import listed

KEPT = 10
# The account's time zone is one more thing that has a state before and after.
ZONE = "zone"

State = dict[str, Any]


def state_of(automation: Automation) -> State:
    """All that the assistant can change, and a digest that any other edit would change too."""
    versions: list[Version] = list(filter(None, (automation.draft, automation.published)))
    return {
        "status": automation.status,
        "filter": versions[0].definition["trigger"].get("filter"),
        "schedules": [version.definition.get("schedule") for version in versions],
        "digest": xxh3_128_hexdigest(jsontext.dumps([each.definition for each in versions], sort_keys=True)),
    }


def undo(actor: Actor, undoable: list[dict[str, Any]]) -> Result:
    """Takes the last entry off `undoable`. Its `changes` are a state before and after for each id."""
    actor.require(Role.EDITOR)
    if not undoable:
        return Result(["There is nothing to undo in this conversation."], applied=False)
    changes, lasting = undoable[-1]["changes"], undoable[-1]["lasting"]
    with transaction.atomic():
        lines = [line for id, (before, after) in changes.items() for line in _put_back(actor, id, before, after)]
    undoable.pop()
    if lasting:
        lines.append(f"I can't undo {listed(lasting, 'or')}.")
    if undoable and not changes:
        lines.append("Say “undo” again for the change before that.")
    return Result(lines, applied=bool(changes))


def _put_back(actor: Actor, id: str, before: Any, after: Any) -> list[str]:
    if id == ZONE:
        if Account.objects.select_for_update(no_key=True).get(pk=actor.account.pk).timezone != after:
            raise Conflict("The time zone has been changed again since.")
        update_account(actor, timezone=before)
        return [f"The account's time zone is {zone_of(actor)} again."]
    automation = Automation.objects.of(actor.account).select_for_update(no_key=True).filter(pk=id).first()
    if automation is None:
        raise Conflict("That automation has been deleted since.")
    if state_of(automation) != after:
        raise Conflict(f"“{automation}” has been edited since, and undoing would lose that.")
    return _restore(actor, automation, before, after) if before else _unmake(actor, automation)


def _unmake(actor: Actor, automation: Automation) -> list[str]:
    if automation.runs.filter(is_test=False).exists():
        raise Conflict(f"“{automation}” has runs by now. Say “delete it” to remove it with them.")
    lifecycle.delete(actor, automation)
    return [f"I removed the draft “{automation}”."]


def _restore(actor: Actor, automation: Automation, before: State, after: State) -> list[str]:
    if before["schedules"] != after["schedules"]:
        lifecycle.set_schedule(actor, automation, before["schedules"][-1])
    draft = {key: value for key, value in automation.draft.definition.items() if key != "schedule"}
    draft |= {"schedule": before["schedules"][0]} if before["schedules"][0] else {}
    if (draft := with_filter(draft, before["filter"])) != automation.draft.definition:
        # A draft that equals the published text only in meaning would still count as unpublished.
        live = automation.published.definition if automation.published else None
        lifecycle.store_draft(actor, automation, live if live == draft else draft)

    lines = ["Undone."]
    if before["status"] != after["status"]:
        is_on = before["status"] == Automation.Status.ACTIVE
        (lifecycle.resume if is_on else lifecycle.pause)(actor, automation)
        lines.append(f"“{automation}” is {'on' if is_on else 'paused'} again.")
    if before["schedules"] != after["schedules"]:
        lines += schedule_of(actor, automation)
    if before["filter"] != after["filter"]:
        lines.append(f"The draft of “{automation}” runs {filter_of(automation.draft)}.")
    return lines
