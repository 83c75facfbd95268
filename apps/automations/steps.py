"""What every step has in common. The types themselves are found in the `steps` package of any installed app."""

from collections.abc import Iterator
from functools import cache
from typing import Annotated, Any, ClassVar, Literal

from django.utils.module_loading import autodiscover_modules
from pydantic import Field, StringConstraints, ValidatorFunctionWrapHandler, WrapValidator

from apps.common.backoff import JITTER, backoff
from apps.common.durations import HOUR, Duration
from apps.common.schema import OneOf, StrictModel, one_or_many, validate_as_list_of_one
from apps.expressions.filters import Groups, StepCondition

MAX_BRANCHES = 100

StepId = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
Name = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]*$")
]


def _one_or_many_conditions(value: Any, validate_list: ValidatorFunctionWrapHandler) -> Any:
    """Groups of rules are a list too, but they are one condition."""
    if isinstance(value, list | tuple) and not any(isinstance(each, list | tuple | dict) for each in value):
        return validate_list(value)
    return validate_as_list_of_one(value, validate_list)


Conditions = Annotated[
    tuple[StepCondition, ...],
    WrapValidator(_one_or_many_conditions, json_schema_input_type=Groups | str | bool | list[str | bool]),
    Field(max_length=20),
]


class Retry(StrictModel):
    """A step's retry policy. The defaults add up to about a day."""

    max_attempts: int = Field(36, ge=1, le=1000)
    initial_interval: Duration = 1
    backoff: float = Field(2, ge=1, le=100)
    max_interval: Duration | None = None

    @property
    def has_own_pauses(self) -> bool:
        return bool(self.model_fields_set - {"max_attempts"})

    def pause_after(self, tries: int) -> float:
        longest = max(HOUR, self.initial_interval * JITTER) if self.max_interval is None else self.max_interval
        return backoff(tries, first=self.initial_interval, factor=self.backoff, longest=longest)


class Branch(StrictModel):
    """One path out of a step. Without `to`, it has no steps of its own."""

    name: Name | None = None
    to: StepId | None = None
    when: StepCondition = "true"


DEFAULT_RETRY = Retry.model_construct()


class Step(StrictModel):
    """The keys that every step has. Each type of step adds its own."""

    # Whether the step costs an action.
    paid: ClassVar[bool] = False
    # The fields of its output, if they are always the same.
    output_fields: ClassVar[tuple[str, ...] | None] = None

    id: StepId
    type: str
    name: Name | None = None
    needs: Annotated[tuple[StepId, ...], one_or_many(StepId)] | None = None
    if_: StepCondition | None = Field(None, alias="if")
    fail_when: Conditions | None = None
    terminate_when: Conditions = ()
    continue_to: tuple[Branch, ...] = Field((), max_length=MAX_BRANCHES)
    on_error: Literal["fail", "continue"] = "fail"
    retry: Retry = DEFAULT_RETRY

    @property
    def children(self) -> tuple["Step", ...]:
        return ()

    @property
    def writes(self) -> bool:
        """Whether the step changes something at a receiver."""
        return self.paid

    def walk(self) -> Iterator["Step"]:
        """This step, and all those inside it."""
        yield self
        for child in self.children:
            yield from child.walk()


registry: dict[str, type[StrictModel]] = {}


@cache
def step_types() -> dict[str, type[StrictModel]]:
    """The class of each type of step, by its `type`."""
    autodiscover_modules("steps")
    return registry


Steps = tuple[Annotated[Step, OneOf(step_types)], ...]
