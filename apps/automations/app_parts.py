"""The triggers and steps that name an app, and the poll triggers that its events become."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, Field

from apps.automations.steps import Step
from apps.automations.triggers import PollTrigger
from apps.catalogue.inputs import check_given, evaluated
from apps.catalogue.lookup import Catalogue, Entry
from apps.catalogue.requests import base_url, request_keys, without_inputs
from apps.catalogue.schema import FOLLOW_LINKS, Action, App, Event, Failure, Kind, Operation, OperationId, Slug
from apps.common.errors import Invalid
from apps.common.schema import StrictModel
from apps.common.wording import did_you_mean
from apps.credentials.loading import LoadedCredentials
from apps.expressions.filters import FilterField
from apps.expressions.scope import Scope
from apps.expressions.templates import TemplateData, secret_names_in

_MOST_NAMED = 12


def _without_secrets(value: Any) -> Any:
    if secret_names_in(value):
        raise ValueError("An input cannot hold a secret. An app gets its credentials from its `connection`.")
    return value


class AppPart(StrictModel):
    """The keys that an app trigger and an app step share."""

    kind: ClassVar[Kind]

    app: Slug
    connection: str | None = None
    with_: dict[str, Annotated[TemplateData, AfterValidator(_without_secrets)]] = Field({}, alias="with")

    @property
    def operation_id(self) -> str:
        return getattr(self, self.kind)

    def find_in(self, catalogue: Catalogue) -> tuple[App, Any]:
        """The app and the operation that it names, once `with` is found to suit that. Raises Invalid."""
        entry = catalogue.find(self.app)
        if entry is None:
            hint = did_you_mean(self.app, catalogue.slugs())
            raise Invalid.at("app", f"There is no app called `{self.app}`. {hint}".strip())
        operation = catalogue.operation(entry, self.kind, self.operation_id)
        if operation is None:
            raise Invalid.at(self.kind, self._unknown_operation(entry))
        self.check(entry.app, operation)
        return entry.app, operation

    def check(self, app: App, operation: Operation) -> None:
        """Raises Invalid unless it gives the operation what that needs."""
        problems = {}
        if app.needs_connection and not self.connection:
            problems["connection"] = [f"{app.name} needs a connection."]
        try:
            check_given(operation.inputs, self.with_)
        except Invalid as error:
            problems |= {f"with.{name}": messages for name, messages in error.fields.items()}
        if problems:
            raise Invalid(problems)

    def _unknown_operation(self, entry: Entry) -> str:
        problem = f"{entry.app.name} has no {self.kind} called `{self.operation_id}`."
        ids = [each.id for each in entry.operations(self.kind, limit=_MOST_NAMED + 1)]
        if len(ids) > _MOST_NAMED:
            alike = [each.id for each in entry.operations(self.kind, self.operation_id[:-1], _MOST_NAMED)]
            return f"{problem} {did_you_mean(self.operation_id, alike)}".strip()
        return f"{problem} Its {self.kind}s are: {', '.join(ids) or 'none'}."


class AppCall(StrictModel):
    """An operation of an app, with the inputs and the connection that a trigger or step gives it."""

    app: App
    operation: Event | Action
    connection: str | None
    given: dict[str, Any]

    @property
    def failures(self) -> tuple[Failure, ...]:
        return self.app.failures + self.operation.failures

    @property
    def given_inputs(self) -> list[tuple[str, Any]]:
        """The names and values of `given`. In a Django template, `given.items` could be an input of that name."""
        return list(self.given.items())

    def request_for(self, written: Mapping[str, Any], present: set[str]) -> dict[str, Any]:
        """The operation's request, for when only the `present` inputs have a value."""
        absent = self.operation.inputs.keys() - present
        return without_inputs(request_keys(self.app, written, self.connection), absent)

    async def variables(self, scope: Scope, credentials: LoadedCredentials) -> dict[str, Any]:
        """What the app's own templates read. A tenant's never see `base_url`. Raises ExecutionError."""
        return {
            "input": await evaluated(self.operation.inputs, self.given, scope),
            "base_url": base_url(self.app, self.connection, credentials),
        }


class EventTrigger(PollTrigger):
    """The poll trigger that an app trigger stands for."""

    call: AppCall

    @property
    def event(self) -> Event:
        assert isinstance(self.call.operation, Event)
        return self.call.operation


class AppTrigger(AppPart):
    """Polls for one of an app's events."""

    kind = Kind.EVENT

    type: Literal["app"]
    event: OperationId
    filter: FilterField | None = None
    first_poll: Literal["baseline", "run"] = "baseline"
    limit: int | None = Field(None, ge=1, le=1_000_000)
    hold_above: int | None = Field(None, ge=0)

    def expanded(self, app: App, event: Event) -> EventTrigger:
        call = AppCall(app=app, operation=event, connection=self.connection, given=self.with_)
        present = {
            name
            for name, each in event.inputs.items()
            if each.default is not None or not each.is_blank(self.with_.get(name))
        }
        keys = call.request_for(event.trigger, present)
        if "each" in keys:
            keys["each"] = call.request_for(event.trigger["each"], present)
        if event.described:
            keys.setdefault("pagination", FOLLOW_LINKS)
            if present.intersection(event.described.ordering_inputs):
                keys["pagination"] = keys["pagination"] | {"read": "all"}
        own = {name: getattr(self, name) for name in ("filter", "first_poll", "limit", "hold_above")}
        return EventTrigger.parse(keys | own | {"call": call})


class ActionCaller(AppPart, Step):
    """The keys of an app step. What it does is in `apps.runs.steps.app`."""

    kind = Kind.ACTION

    action: OperationId

    def expanded(self, app: App, action: Action) -> Step:
        raise NotImplementedError
