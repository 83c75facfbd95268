"""The names that a document can use: variables in `{{ … }}`, and placeholders and secrets in `${…}`."""

import re
from collections.abc import Mapping
from enum import StrEnum
from typing import Any, NamedTuple


class Usable(StrEnum):
    """A part of a document, which decides what names are in scope."""

    REQUEST = "request"  # a poll trigger's request
    FILTER = "filter"
    STEPS = "steps"
    LOOP = "loop"  # the steps of a `for_each`
    OUTCOME = "outcome"  # a condition on how a step has ended


class Variable(NamedTuple):
    """What a name stands for, and where."""

    description: str
    usable_in: tuple[Usable, ...]
    # The fields that it always has, with their descriptions.
    fields: Mapping[str, str] = {}


VARIABLES = {
    "item": Variable("The loop’s element", (Usable.LOOP,)),
    "trigger": Variable("The whole record", (Usable.FILTER, Usable.STEPS)),
    "parent": Variable("The record that `each` listed", (Usable.REQUEST, Usable.FILTER, Usable.STEPS)),
    "results": Variable("The outputs of earlier steps", (Usable.STEPS,)),
    "steps": Variable("How earlier steps ended", (Usable.STEPS,)),
    "response": Variable("The body of the step’s response", (Usable.OUTCOME,)),
    "context": Variable("The document’s constants", (Usable.REQUEST, Usable.FILTER, Usable.STEPS)),
    "event": Variable(
        "What happened to the record",
        (Usable.FILTER, Usable.STEPS),
        {
            "type": "Such as created or updated",
            "key": "What identifies the record",
            "previous": "The record before it changed",
            "changes": "Each change, from and to",
            "headers": "A webhook’s headers, named in lower case",
            "query": "A webhook’s query parameters",
        },
    ),
    "poll": Variable(
        "What earlier polls have read",
        (Usable.REQUEST,),
        {"last_success_at": "When the source was last read", "checkpoint": "Kept from the last poll"},
    ),
}
# What a trigger's `output` cannot rename its record to. `parent` is a variable only where the trigger has `each`.
RESERVED_NAMES = frozenset(VARIABLES) - {"trigger", "parent"}

PLACEHOLDERS = {
    "SESSION_ID": Variable("This poll’s ID", (Usable.REQUEST, Usable.STEPS)),
    "RUN_ID": Variable("This run’s ID", (Usable.STEPS,)),
    "RESUME_URL": Variable("Ends this run’s wait", (Usable.STEPS,)),
}

MAX_SECRET_NAME = 64
SECRET_NAME_RULE = f"A name has up to {MAX_SECRET_NAME} letters, digits and underscores, and starts with no digit."


def variables_in(*parts: Usable) -> list[str]:
    """The names of the variables that any of these parts of a document can read."""
    return [name for name, variable in VARIABLES.items() if set(parts) & set(variable.usable_in)]


def record_variables(record: Any, alias: str | None, context: Mapping[str, Any]) -> dict[str, Any]:
    """The variables that filters and steps share. `alias` is the trigger's `output`."""
    return {"trigger": record, alias or "trigger": record, "context": context}


def to_secret_name(text: str) -> str:
    """The nearest name that a secret can have."""
    name = re.sub(r"[^A-Za-z0-9_]", "_", text)
    if not name or name[0].isdigit():
        name = "_" + name
    return name[:MAX_SECRET_NAME]


def is_secret_name(text: str) -> bool:
    return text == to_secret_name(text)


def secret_placeholder(name: str) -> str:
    """`${NAME.SECRET}`, for the nearest name that a secret can have."""
    return "${" + to_secret_name(name) + ".SECRET}"
