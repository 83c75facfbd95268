"""Deleting an account. Access, credentials and billing end at once; the history, which may be huge, follows."""

from django.db import transaction
from django.utils import timezone

from apps.accounts.actors import Actor
from apps.accounts.members import lock_members
from apps.accounts.models import Account, ApiKey, AuditEntry, Invitation, Role, User
from apps.accounts.signals import quota_changed
from apps.automation_services import lifecycle
from apps.automations.models import Automation
from apps.billing.stripe.subscriptions import end_subscription
from apps.common.db.chunking import delete_in_chunks
from apps.credentials.models import Connection, Secret
from apps.runs.files import delete_files
from apps.runs.models import StoredFile, StoreEntry


def close_account(actor: Actor) -> None:
    """Ends an account's subscription, members, keys and credentials. A periodic task then erases the rest."""
    actor.require(Role.OWNER, even_if_suspended=True)
    account = actor.account
    # First, so that if Stripe cannot be reached nobody is left paying for an account that is gone.
    end_subscription(account)
    with transaction.atomic():
        members = lock_members(account)
        # So that its owners can start afresh on a server whose sign-up is closed.
        User.objects.filter(memberships__in=members.filter(role=Role.OWNER)).update(may_open_accounts=True)
        members.delete()
        for model in (ApiKey, Invitation, Secret, Connection):
            model.objects.of(account).delete()
        account.suspended, account.closed_at = True, timezone.now()
        account.save(update_fields=["suspended", "closed_at"])
        quota_changed.send(Account, account=account)


def erase_account(account: Account) -> None:
    """Deletes a closed account with all of its history. It is safe to cut short and repeat."""
    for automation in Automation.objects.of(account):
        lifecycle.erase(automation)
    delete_files(StoredFile.objects.of(account))
    delete_in_chunks(StoreEntry.objects.of(account))
    delete_in_chunks(AuditEntry.objects.of(account))
    account.delete()
