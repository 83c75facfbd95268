"""Where a message goes when the grammar cannot account for it."""

from typing import Any

from apps.accounts.actors import Actor
from apps.assistant.models import Conversation
from apps.assistant.results import Result


def answer(actor: Actor, conversation: Conversation, message: str, confirmed: Any = None) -> Result | None:
    """None leaves the reply to the grammar. `confirmed` is the last Result's `pending`, if this is its yes."""
    return None
