"""Making a tool's result short enough for a model to read."""

import string
from typing import Any

from apps.common import jsontext

MAX_RESULT_BYTES = 24_000
TOO_LONG = "The result is too long to read here. Ask for less, or leave it to the person in the site."
# The characters of a text and the elements of a list that are kept, tried in turn.
_ATTEMPTS = ((2000, 20), (500, 10), (200, 3))
_INSIDE_A_TOKEN = string.ascii_letters + string.digits + "_-+/=%.~:"


def abridged(result: Any) -> Any:
    """The result as plain JSON values, with long texts and lists cut if need be."""
    encoded = jsontext.dumps(result)
    result = jsontext.loads(encoded)
    if len(encoded) <= MAX_RESULT_BYTES:
        return result
    for characters, elements in _ATTEMPTS:
        shorter = _cut(result, characters, elements)
        if len(jsontext.dumps(shorter)) <= MAX_RESULT_BYTES:
            return shorter
    return TOO_LONG


def cut_text(text: str, characters: int) -> str:
    if len(text) <= characters:
        return text
    # Half a credential would no longer be recognised as one.
    return text[:characters].rstrip(_INSIDE_A_TOKEN) + "… (cut short)"


def _cut(value: Any, characters: int, elements: int) -> Any:
    if isinstance(value, str):
        return cut_text(value, characters)
    if isinstance(value, list):
        kept = [_cut(each, characters, elements) for each in value[:elements]]
        return kept if len(value) <= elements else [*kept, f"… ({len(value) - elements} more are left out)"]
    if isinstance(value, dict):
        # The model writes a document back whole, so it must have read all of it.
        return {key: each if key == "definition" else _cut(each, characters, elements) for key, each in value.items()}
    return value
