"""The unguessable URLs that other people's systems call."""

import re
from typing import Any

from django.conf import settings
from django.utils.crypto import salted_hmac

from apps.accounts.actors import Actor
from apps.accounts.models import Role
from apps.automations.models import Automation, new_token
from apps.credentials.masking import MASK, Masker

_TOKEN_LENGTH = 40
# All of a run's resume tokens begin alike, so that they can be found in its history.
_SHARED_LENGTH = 16


def resume_token(run_id: str, keys: dict[str, Any], step_path: str | None = None) -> str:
    """The token of one step's resume URL. With no step, that of the URL which 0.1.0 gave out for the whole run."""
    of_run = _signature(run_id, keys)
    if step_path is None:
        return of_run
    return of_run[:_SHARED_LENGTH] + _signature(f"{run_id}/{step_path}", keys)[_SHARED_LENGTH:]


def _signature(text: str, keys: dict[str, Any]) -> str:
    return salted_hmac("pollwright.resume", text, keys["resume_key"], algorithm="sha256").hexdigest()[:_TOKEN_LENGTH]


def resume_url(run_id: str, keys: dict[str, Any], step_path: str) -> str:
    return f"{settings.PUBLIC_URL}/hooks/resume/{run_id}/{step_path}/{resume_token(run_id, keys, step_path)}"


def without_resume_tokens(text: str, run_id: str, keys: dict[str, Any]) -> str:
    """The text as a viewer may read it. Whoever holds a token can resume the run, which a viewer may not."""
    start = resume_token(run_id, keys)[:_SHARED_LENGTH]
    text = re.sub(f"{start}[0-9a-f]{{{_TOKEN_LENGTH - _SHARED_LENGTH}}}", MASK, text)
    # The masker also knows other spellings, such as Base64.
    return Masker([start]).text(text)


def webhook_url(automation: Automation) -> str:
    return f"{settings.PUBLIC_URL}/hooks/{automation.pk}/{automation.keys['hook_token']}"


def rotate_webhook_url(actor: Actor, automation: Automation) -> None:
    actor.require(Role.EDITOR)
    automation.keys["hook_token"] = new_token()
    automation.save(update_fields=["keys"])
    actor.audit("replaced the webhook URL of", automation)
