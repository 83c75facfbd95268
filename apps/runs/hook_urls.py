"""The unguessable URLs that other people's systems call."""

from typing import Any

from django.conf import settings
from django.utils.crypto import salted_hmac

from apps.accounts.actors import Actor
from apps.accounts.models import Role
from apps.automations.models import Automation, new_token


def resume_token(run_id: str, keys: dict[str, Any]) -> str:
    return salted_hmac("pollwright.resume", run_id, keys["resume_key"], algorithm="sha256").hexdigest()[:40]


def resume_url(run_id: str, step_path: str, token: str) -> str:
    return f"{settings.PUBLIC_URL}/hooks/resume/{run_id}/{step_path}/{token}"


def webhook_url(automation: Automation) -> str:
    return f"{settings.PUBLIC_URL}/hooks/{automation.pk}/{automation.keys['hook_token']}"


def rotate_webhook_url(actor: Actor, automation: Automation) -> None:
    actor.require(Role.EDITOR)
    automation.keys["hook_token"] = new_token()
    automation.save(update_fields=["keys"])
    actor.audit("replaced the webhook URL of", automation)
