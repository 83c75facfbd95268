"""Where a message goes when the grammar cannot account for it."""

from collections.abc import Sequence
from typing import Any

from django.conf import settings
from django.core.cache import cache
from django.db import transaction

from apps.accounts.actors import Actor
from apps.assistant.llm.access import has_language_model
from apps.assistant.llm.agent import Agent, Transcript, system_prompt
from apps.assistant.models import Conversation
from apps.assistant.results import DraftChange, Result
from apps.assistant.undoing import Changes, snapshot
from apps.automations.models import Version
from apps.common.durations import HOUR

MAX_MESSAGE_LENGTH = 10_000
# The model may have saved several drafts since the one that it started from.
_SEARCHED_VERSIONS = 50


def answer(actor: Actor, conversation: Conversation, message: str, confirmed: Any = None) -> Result | None:
    """None leaves the reply to the grammar. `confirmed` is the last Result's `pending`, if this is its yes."""
    if not has_language_model(actor.account) or not message.strip() or len(message) > MAX_MESSAGE_LENGTH:
        return None
    if confirmed is None:
        return Agent(actor, conversation, Transcript(system_prompt(actor, conversation))).start(message)
    transcript = Transcript.from_json(confirmed)
    # The conversation is saved only afterwards, so a yes that is sent again meanwhile finds the same question.
    is_first_yes = cache.add(f"answered:{transcript.question_id}", True, HOUR)
    if not is_first_yes or transcript.api != settings.LLM_API:
        return None
    return Agent(actor, conversation, transcript).go_on()


@transaction.atomic
def undoable(actor: Actor, edited: Sequence[DraftChange]) -> Changes:
    """What there is to undo of the model's edits to drafts."""
    states, changes = snapshot(actor, [each.automation_id for each in edited]), {}
    for id, definition, _ in (each for each in edited if each.automation_id in states):
        recent = Version.objects.of(actor.account).filter(automation=id).order_by("-pk")[:_SEARCHED_VERSIONS]
        if definition is None and not states[id]["published"]:
            changes[id] = [None, states[id]]
        elif version := next((each for each in recent if each.definition == definition), None):
            changes[id] = [states[id] | {"draft": version.pk}, states[id]]
    return changes
