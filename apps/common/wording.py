"""Wording that messages in several apps share."""

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice

from apps.common.jsontext import storable

# Names come from users and sources, and comparing takes time in proportion to both of these.
_MOST_NAMES_COMPARED = 500
_LONGEST_NAME_COMPARED = 100


def counted(count: int, noun: str) -> str:
    """A count with its noun: `1 poll`, `2,880 polls`."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}s"


def quoted(text: str) -> str:
    """The start of an expression or a name, fit for a message."""
    line = storable(" ".join(text[:200].split()))
    if len(line) > 80:
        line = line[:79] + "…"
    return f"`{line}`"


def closest_name(name: str, known: Iterable[str]) -> str | None:
    """The known name of which this one is most likely a misspelling, if any."""
    candidates = [each[:_LONGEST_NAME_COMPARED] for each in islice(known, _MOST_NAMES_COMPARED)]
    matches = get_close_matches(name[:_LONGEST_NAME_COMPARED], candidates, n=1, cutoff=0.75)
    return matches[0] if matches else None


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A question that suggests the closest known name, or empty text if none is close."""
    closest = closest_name(name, known)
    return f"Did you mean {quoted(closest)}?" if closest else ""
