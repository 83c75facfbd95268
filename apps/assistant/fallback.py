"""Where a message goes when the grammar cannot account for it."""

from typing import Any

from django.conf import settings
from django.core.cache import cache

from apps.accounts.actors import Actor
from apps.assistant.llm.access import has_language_model
from apps.assistant.llm.agent import Agent, Transcript, system_prompt
from apps.assistant.models import Conversation
from apps.assistant.results import Result
from apps.common.durations import HOUR

MAX_MESSAGE_LENGTH = 10_000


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
