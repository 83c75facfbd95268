"""Looking at what `store` steps have kept, and deleting it."""

from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from apps.accounts.actors import Actor
from apps.accounts.models import Role
from apps.automations.models import Automation
from apps.credentials.masking import unpack_masked
from apps.runs.models import StoreEntry, StoreScope
from apps.runs.storage import delete_entries
from apps.runs.store import StoreKey


def entries_of(automation: Automation, scope: str, search: str = "") -> QuerySet[StoreEntry]:
    """The entries that the automation's steps see in a scope, if their keys contain the text."""
    entries = _owned(automation, scope).exclude(expires_at__lte=timezone.now())
    return entries.filter(key__icontains=search) if search else entries


def entry_as_data(entry: StoreEntry) -> dict[str, Any]:
    assert entry.value is not None
    value = unpack_masked(entry.value)
    return {"key": entry.key, "value": value, "updated_at": entry.updated_at, "expires_at": entry.expires_at}


def delete_value(actor: Actor, automation: Automation, scope: str, key: str) -> int:
    actor.require(Role.EDITOR)
    digest = StoreKey(_owner_id(automation, scope), key).digest
    count = delete_entries(_owned(automation, scope).filter(pk=digest))
    if count:
        actor.audit("deleted a stored value of", _owner_name(automation, scope))
    return count


def clear(actor: Actor, automation: Automation, scope: str) -> int:
    actor.require(Role.EDITOR)
    count = delete_entries(_owned(automation, scope))
    actor.audit(f"cleared {count:,} stored values of", _owner_name(automation, scope))
    return count


def _owned(automation: Automation, scope: str) -> QuerySet[StoreEntry]:
    return StoreEntry.objects.of(automation.account_id).filter(owner_id=_owner_id(automation, scope))


def _owner_id(automation: Automation, scope: str) -> str:
    return automation.account_id if scope == StoreScope.ACCOUNT else automation.pk


def _owner_name(automation: Automation, scope: str) -> str:
    return "the account" if scope == StoreScope.ACCOUNT else automation.name
