"""What a message can ask for, and the question that comes back when it is not clear."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal

Rule = dict[str, Any]
Groups = list[list[Rule]]


@dataclass(frozen=True)
class Context:
    """What the speaker can be expected to know."""

    samples: Sequence[Any] = ()
    """Records from the source, for field names and the spelling of values."""
    schedule: Mapping[str, Any] | None = None
    """The schedule of the automation under discussion, which "only on weekdays" narrows."""
    names: Sequence[str] = ()
    """The account's automations. A name that fits none of them is asked about."""
    name: str | None = None
    """The one of `names` that `samples` and `schedule` belong to."""


@dataclass(frozen=True, kw_only=True)
class Request:
    automation: str | None = None
    """The name as it was spoken. None means the automation under discussion."""


class Action(StrEnum):
    PAUSE = "pause"
    RESUME = "resume"
    PUBLISH = "publish"
    RUN_NOW = "run_now"
    TEST = "test"
    RETRY_FAILURES = "retry_failures"
    RELEASE = "release"
    WHY_FAILED = "why_failed"
    NEXT_POLL = "next_poll"
    USAGE = "usage"
    LIST = "list"
    STATUS = "status"
    SHOW_SCHEDULE = "show_schedule"
    SHOW_FILTER = "show_filter"
    RESET = "reset"
    DELETE = "delete"
    UNDO = "undo"
    YES = "yes"
    NO = "no"
    HELP = "help"


@dataclass(frozen=True)
class Command(Request):
    action: Action


@dataclass(frozen=True)
class ChangeSchedule(Request):
    schedule: dict[str, Any]


@dataclass(frozen=True)
class SetFilter(Request):
    """`add`: records must also pass these groups. `widen`: they may pass these instead of the existing ones."""

    groups: Groups
    mode: Literal["replace", "add", "widen"]


@dataclass(frozen=True)
class RemoveFilter(Request):
    field: str | None = None
    """None removes the whole filter."""


@dataclass(frozen=True)
class SetTimeZone(Request):
    zone: str


@dataclass(frozen=True)
class Create(Request):
    url: str
    schedule: dict[str, Any] | None = None
    post_to: str | None = None
    email_to: str | None = None
    name: str | None = None


@dataclass(frozen=True)
class Question:
    """`pending` is JSON. Given back with the next message, it lets a short answer complete this one."""

    text: str
    choices: list[str] = field(default_factory=list)
    pending: dict[str, Any] | None = None
    # What the message seemed to be about. With the right samples and schedule there may be nothing to ask.
    automation: str | None = None
    url: str | None = None
    is_about_records: bool = False
    # Whether some of the words are outside the grammar.
    is_unread: bool = False
