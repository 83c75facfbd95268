from collections.abc import Iterator
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from apps.automations.graph import Graph
from apps.automations.steps import Step, Steps
from apps.common.errors import ExecutionError
from apps.common.schema import as_list, misplaced
from apps.common.wording import counted
from apps.expressions.jsonata import path_expression
from apps.expressions.templates import DataTemplate, TemplateData, with_braces
from apps.runs.steps.base import BaseStep, Defer, Done, StepContext, check_size, without_secrets
from apps.runs.waits import is_list_shared, starter_in_item, starters_of

MAX_ELEMENTS = 10_000
MAX_NESTING = 2


class ForEachStep(BaseStep):
    """Runs its own steps for each element of a list, one element after another."""

    wakes_on_answer: ClassVar[bool] = True

    type: Literal["for_each"]
    items: TemplateData
    steps: Steps = Field(min_length=1)

    @field_validator("items")
    @classmethod
    def _braces_are_optional(cls, items: Any) -> Any:
        if isinstance(items, str):
            items = with_braces(items)
            DataTemplate.parse(items)
        return without_secrets(items)

    @model_validator(mode="after")
    def _steps_form_a_graph(self) -> Self:
        if _nesting(self) > MAX_NESTING:
            raise misplaced((("steps",), f"Loops can be nested at most {MAX_NESTING} deep."))
        self.graph  # noqa: B018 (building it is the check)
        return self

    @property
    def children(self) -> tuple[Step, ...]:
        return self.steps

    @cached_property
    def graph(self) -> Graph:
        return Graph.of(self.steps)

    async def perform(self, context: StepContext) -> Done | Defer:
        memo = context.state.memo
        if "items" not in memo:
            elements = await self._elements(context)
            if not await context.run.has_room_for(check_size(elements, "The list")):
                return Defer(held=True)
            # Kept, so that after a crash or a retry each element is still the one its idempotency key stands for.
            memo["items"] = elements
            context.run.step_changed(context.path)
        outputs: list[Any] = list(memo.get("outputs", ()))
        for index, item in enumerate(memo["items"][len(outputs) :], len(outputs)):
            outcome = await context.execute_graph(
                self.graph, f"{context.path}/{index}/", context.scope.with_variables(item=item)
            )
            if outcome.status == "failed":
                raise ExecutionError(f"element {index + 1}, {outcome.error}")
            if outcome.status == "stopped":
                return Done(outputs, stop=True)
            if outcome.status != "succeeded":
                memo["outputs"] = outputs
                context.run.settle(context.path, index)
                return Defer(outcome.due_at, held=outcome.status == "held", wait=outcome.wait)
            outputs.append(outcome.last_output)
            await context.run.yield_to_others()
        is_shared = is_list_shared(context.run.claimed.compiled, context.path)
        return Done(outputs, memo={"items": memo["items"]} if is_shared else {})

    async def _elements(self, context: StepContext) -> list[Any]:
        value = _list_of_started_jobs(context)
        if value is None:
            value = await DataTemplate.parse(self.items).value(context.scope)
        # JSONata gives a lone match without its list, and no match as nothing.
        elements = [] if value is None else as_list(value)
        limit = min(MAX_ELEMENTS, context.run.steps_left // len(self.steps))
        if len(elements) > limit:
            raise ExecutionError(
                f"The list has {len(elements):,} elements, more than the limit of {limit:,} for this loop."
            )
        _check_one_for_each_job(context, elements)
        return elements


def _list_of_started_jobs(context: StepContext) -> list[Any] | None:
    """The list that this loop's jobs were started for. After an edit, or as time passes, `items` may give another."""
    for path in starters_of(context.run.claimed.compiled, context.path, with_same_items=True):
        memo = context.run.step(path).memo
        if "items" in memo:
            return memo["items"]
    return None


def _check_one_for_each_job(context: StepContext, elements: list[Any]) -> None:
    """A job's URL ends the wait of the element with its number, so a list with a gap would mix up their values."""
    for id, expression, results in _results_of_starters(context):
        if isinstance(results, list) and len(results) != len(elements):
            raise ExecutionError(
                f"The list has {counted(len(elements), 'element')} and “{id}” had {len(results):,}, so its jobs cannot "
                f"be told apart. Loop over {expression} instead."
            )


def _results_of_starters(context: StepContext) -> Iterator[tuple[str, str, Any]]:
    """For each loop whose jobs this one waits for: its id, the expression for its results, and those results."""
    compiled = context.run.claimed.compiled
    for path in starters_of(compiled, context.path):
        id = path.rpartition("/")[2]
        yield id, path_expression(("results", id)), context.run.step(path).output
    if inner := starter_in_item(compiled, context.path):
        yield inner, "item", context.scope.variables["item"]


def _nesting(step: Step) -> int:
    return 1 + max(map(_nesting, step.children)) if step.children else 0
