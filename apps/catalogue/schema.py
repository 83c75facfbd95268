"""The format of an app. CONTRIBUTING.md describes it, and `definitions/` holds the apps that are built in.

A request is written with the keys of any request. Its templates read `input.NAME`, and a `url` that is empty or starts
with `/` is below the app's `url`, or the connection's `base_url` if it has one.
"""

from collections.abc import Mapping
from enum import StrEnum
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from apps.catalogue.inputs import Input
from apps.common import jsontext
from apps.common.schema import StrictModel, checked_by
from apps.expressions.filters import Rule
from apps.expressions.paths import Path, PathText
from apps.expressions.patterns import compile_pattern, is_found
from apps.expressions.templates import as_text

SLUG = r"[a-z0-9][a-z0-9_-]{0,63}"
MAX_OPERATION_ID = 300
# The keys of a trigger that say how its response is read.
READING_KEYS = ("items", "shape", "columns", "key", "pagination", "sort")
# For an imported list with no known paging. Descriptions often leave the header out, and a short list has none.
FOLLOW_LINKS = {"type": "link", "read": "all"}

Slug = Annotated[str, Field(pattern=f"^{SLUG}$")]
OperationId = Annotated[str, Field(min_length=1, max_length=MAX_OPERATION_ID, pattern=r"^[^\x00-\x1f]+$")]


class Kind(StrEnum):
    """The kinds of operation that an app has."""

    EVENT = "event"
    ACTION = "action"
    # Read only for an input's choices, or to test a sign-in.
    LIST = "list"


class Failure(StrictModel):
    """A way in which a service reports failure with a status that means success."""

    # One of the two: a response header, or a path in the body.
    header: str | None = None
    path: PathText | None = None
    # By default, any value at all is a failure.
    matches: Annotated[str, checked_by(compile_pattern)] = "."
    message: str

    def found_in(self, headers: Mapping[str, str], body: Any) -> str | None:
        """The message, with what the service said, if the response reports this failure."""
        value = Path.parse(self.path).get(body) if self.path else headers.get((self.header or "").lower())
        said = as_text(value)
        return f"{self.message} ({said})" if is_found(self.matches, [said]) else None


class Operation(StrictModel):
    """What events and actions have in common."""

    id: OperationId
    title: str
    description: str = ""
    inputs: dict[str, Input] = {}
    # A record of the event, or an answer to the action, to show fields by before there is a real one.
    sample: Any = None
    failures: tuple[Failure, ...] = ()


def words_of(operation: Operation) -> str:
    """What a search looks through."""
    return jsontext.storable(f"{operation.id} {operation.title} {operation.description[:300]}").lower()


def source_of(model: StrictModel) -> bytes:
    """An imported app or operation as it is stored."""
    return jsontext.dumps(model.model_dump(by_alias=True, exclude_defaults=True))


class Described(StrictModel):
    """What an OpenAPI description says of an event's list. A real response confirms or corrects it."""

    reading: dict[str, Any] = {}
    # Those that it suggests, the likeliest first.
    paginations: tuple[dict[str, Any], ...] = ()
    # With any of these a new record can be on any page, so every page is read.
    ordering_inputs: tuple[str, ...] = ()
    is_confirmed: bool = False
    # Raising it makes the event's automations take a new baseline.
    baseline_number: int = 0


class Event(Operation):
    """Something that happens in a service, and the poll trigger that finds it."""

    # The keys of a poll trigger, other than those that an app trigger takes.
    trigger: dict[str, Any]
    # Records that fail any of these are not this event, as a pull request is no issue.
    only: tuple[Rule, ...] = ()
    # The interval of an automation that has no schedule.
    every: str = "15m"
    # Only in an imported app.
    described: Described | None = None

    @property
    def is_unconfirmed(self) -> bool:
        return self.described is not None and not self.described.is_confirmed

    @property
    def reading(self) -> dict[str, Any]:
        return {name: self.trigger[name] for name in READING_KEYS if name in self.trigger}

    def may_find_old_records(self, former: Self) -> bool:
        """Whether this imported event may take records for new that were there while `former` was in use."""
        names = ["key", "pagination"]
        if former.is_unconfirmed:
            # It may have looked in the wrong place, and so remember nothing.
            names += ["items", "shape", "columns"]
        old, new = former._full_reading, self._full_reading
        return any(old.get(name) != new.get(name) for name in names)

    @property
    def _full_reading(self) -> dict[str, Any]:
        """`reading` with its defaults, as if every page were read."""
        reading: dict[str, Any] = {"key": "id", "pagination": FOLLOW_LINKS} | self.reading
        return reading | {"pagination": reading["pagination"] | {"read": "all"}}

    def in_place_of(self, former: Self) -> Self:
        """A copy of an imported event that keeps the baselines of `former`, unless old records would then fire."""
        assert self.described
        assert former.described
        number = former.described.baseline_number + self.may_find_old_records(former)
        return self.model_copy(update={"described": self.described.model_copy(update={"baseline_number": number})})

    def reading_by(self, reading: dict[str, Any], is_confirmed: bool) -> Self:
        """A copy of an imported event that reads its response in this way."""
        assert self.described
        request = {name: value for name, value in self.trigger.items() if name not in READING_KEYS}
        described = self.described.model_copy(update={"is_confirmed": is_confirmed})
        return self.model_copy(update={"trigger": request | reading, "described": described})


class Action(Operation):
    """Something that a step can do in a service."""

    # The request keys of an `http` step.
    request: dict[str, Any]


OPERATION_TYPES: dict[Kind, type[Event | Action]] = {Kind.EVENT: Event, Kind.ACTION: Action, Kind.LIST: Event}


class SignIn(StrictModel):
    """One way to sign in: what a person is asked, and the connection that is made of it."""

    id: Slug
    title: str
    # Where to get the credentials.
    help: str = ""
    inputs: dict[str, Input] = {}
    # The fields of a connection, with templates that read `input`. `hosts` defaults to the host of the base URL.
    connection: dict[str, Any]


class SignInTest(StrictModel):
    """The list that is read to test a connection, and the path in its first record that says who has signed in."""

    list: str
    label: PathText | None = None


class Checked(StrictModel):
    """What an app's events and actions were checked against."""

    # `code` is the maker's own library or server, where no description of the API could be had.
    against: Literal["program", "description", "code", "docs"]
    note: str


class App(StrictModel):
    """A service. Its operations are kept apart, because an imported one can have thousands."""

    slug: Slug
    name: str = Field(min_length=1, max_length=200)
    summary: str = ""
    # More words that a search finds it by.
    keywords: tuple[str, ...] = ()
    # A file in the site's icon library. Without one, the tile shows a letter.
    icon: Slug | None = None
    docs: str = ""
    checked: Checked | None = None
    # The base URL. A service that has no home of its own leaves it to the connection.
    url: str = ""
    # Request keys for all of its operations, such as `headers`.
    defaults: dict[str, Any] = {}
    failures: tuple[Failure, ...] = ()
    sign_in: tuple[SignIn, ...] = ()
    needs_connection: bool = False
    # For importing it again: the URL of its description, and the base URL that was given with that.
    imported_from: str = ""
    given_url: str = ""
    test: SignInTest | None = None
