"""The way in: a message becomes requests, with every word accounted for, or a question."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from apps.assistant.language.costs import Costs
from apps.assistant.language.fields import Fields
from apps.assistant.language.meanings import read_requests
from apps.assistant.language.parser import best_readings
from apps.assistant.language.requests import Context, Question, Request
from apps.assistant.language.text import Message, Node, Unclear

MAX_LENGTH = 1000
MAX_WORDS = 120

_PICKS = {"first": 0, "former": 0, "second": 1, "latter": 1, "third": 2, "last": -1}
_ANSWER = re.compile(
    r"(?:(?:i meant?|oh|sorry|use|make it|it is|,) )*(.*?)(?: (?:please|thanks|[,.!]))* ?", re.I | re.S
)


def understand(
    message: str, context: Context | None = None, pending: Mapping[str, Any] | None = None
) -> list[Request] | Question:
    """`pending` is that of the last Question. A message that does not answer it is read on its own."""
    context = context or Context()
    if len(message) > MAX_LENGTH:
        return _too_long()
    fields = Fields(context.samples)
    completed = _read(_completed(pending, message), context, fields) if pending else None
    if isinstance(completed, list):
        return completed
    alone = _read(message, context, fields)
    is_progress = completed and completed.pending and isinstance(alone, Question)
    return completed if completed and is_progress else alone


def _read(text: str, context: Context, fields: Fields) -> list[Request] | Question:
    message = Message.of(text)
    if not message.plain:
        return Question("What would you like to do? Say “help” for examples.")
    if len(message.plain.split()) > MAX_WORDS or len(text) > MAX_LENGTH:
        return _too_long()
    readings: list[tuple[Node, ...]] = [()]
    try:
        readings = best_readings(message, Costs(fields, context.names))
        first, *others = (read_requests(reading, context, fields) for reading in readings)
    except Unclear as unclear:
        return _with_topic(_question(unclear), readings[0])
    except (OverflowError, RecursionError):
        return Question("That is too much for me to follow at once. Can you split it up?")
    if any(other != first for other in others):
        return Question("I can read that in more than one way. Can you say it in shorter sentences?")
    return first


def _too_long() -> Question:
    return Question(f"I can read up to {MAX_WORDS} words or {MAX_LENGTH:,} characters at once. Can you split that up?")


def _question(unclear: Unclear) -> Question:
    if not (at := unclear.at):
        return Question(str(unclear), unclear.choices)
    prefix, _, suffix = unclear.form.partition("{}")
    before, after = at.message.shown[: at.start], at.message.shown[at.end :]
    pending = {"before": before, "prefix": prefix, "after": f"{suffix} {after}", "choices": unclear.choices}
    return Question(str(unclear), unclear.choices, pending)


def _with_topic(question: Question, reading: tuple[Node, ...]) -> Question:
    nodes = {node.name: node for request in reading for node in request.walk()}
    return replace(
        question,
        automation=nodes["name"].joined().literal if "name" in nodes else None,
        url=nodes["source"].shown if "source" in nodes and "partial" not in nodes else None,
        is_unread=bool(reading) and reading[0].name == "partial",
        is_about_records=bool(nodes.keys() & {"field", "group", "conditions"}),
    )


def picked_choice(reply: str, choices: Sequence[str]) -> str:
    """The words of a reply that tell `choices` apart: "the second one" or "the Orders automation, please"."""
    if reply.strip() in choices or len(reply) > MAX_LENGTH:
        return reply.strip()
    words = re.sub(r"(?i)^(for )?(the )?| (one|automation)$", "", _answer(reply))
    place = _PICKS.get(words.lower(), len(choices))
    return choices[place] if place < len(choices) else words


def _answer(reply: str) -> str:
    return _ANSWER.fullmatch(Message.of(reply).shown)[1]  # type: ignore[index]


def _completed(pending: Mapping[str, Any], reply: str) -> str:
    """The message that was asked about, with the answer written into the gap."""
    answer = _answer(reply)
    words, choices = answer.lower().removeprefix("the ").removesuffix(" one"), pending["choices"]
    if choices == ["am", "pm"]:
        answer = _half(words) or answer
    elif words in _PICKS and _PICKS[words] < len(choices) and choices and f"{words}s" not in choices:
        answer = choices[_PICKS[words]]
    elif words in ("yes", "no") and choices and choices[0].startswith("from "):
        answer = choices[words == "no"]
    elif words == "yes" and len(choices) == 1:
        answer = choices[0]
    # To "Is 9 am or pm?" the answer may be "pm" or "9pm".
    repeats = answer.lower().startswith(pending["prefix"]) or (answer[:1] + pending["prefix"][:1] + "x")[:2].isdigit()
    prefix = "" if repeats else pending["prefix"]
    return f"{pending['before']} {prefix}{answer} {pending['after']}"


def _half(words: str) -> str | None:
    if re.fullmatch(r"(in the )?morning", words):
        return "am"
    return "pm" if re.fullmatch(r"(in the |at )?(afternoon|evening|night)", words) else None
