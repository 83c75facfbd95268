"""Whether an account's messages may go to the language model."""

from django.conf import settings

from apps.accounts.actors import Actor
from apps.accounts.models import Account, Role


def has_language_model(account: Account) -> bool:
    return bool(settings.LLM_API) and account.allows_language_model


def allow_language_model(actor: Actor, allowed: bool) -> None:
    actor.require(Role.OWNER)
    if allowed != actor.account.allows_language_model:
        actor.account.allows_language_model = allowed
        actor.account.save(update_fields=["allows_language_model"])
        actor.audit(f"switched the language model {'on' if allowed else 'off'}")
