from functools import cached_property
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from apps.automations.graph import Graph
from apps.automations.steps import Step, Steps
from apps.common.errors import ExecutionError
from apps.common.schema import as_list, misplaced
from apps.expressions.jsonata import Expression
from apps.expressions.templates import DataTemplate, Template, TemplateData, with_braces
from apps.runs.job_numbers import job_numbers, shared_list, starter_names, starters_of, starts_jobs
from apps.runs.steps.base import BaseStep, Defer, Done, StepContext, check_size, without_secrets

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
            elements, jobs = await self._elements(context)
            if not await context.run.has_room_for(check_size(elements, "The list")):
                return Defer(held=True)
            # Kept, so that after a crash or a retry each element is still the one its idempotency key stands for.
            memo["items"] = elements
            memo["starters"] = starter_names(context)
            if jobs:
                memo["numbers"] = jobs
            context.run.step_changed(context.path)
        await self._check_numbers(context)
        numbers = context.state.element_numbers
        outputs: list[Any] = list(memo.get("outputs", ()))
        for index in range(len(outputs), len(numbers)):
            scope = context.scope.with_variables(item=memo["items"][index])
            outcome = await context.execute_graph(self.graph, f"{context.path}/{numbers[index]}/", scope)
            if outcome.status == "failed":
                raise ExecutionError(f"element {numbers[index] + 1}, {outcome.error}")
            if outcome.status == "stopped":
                return Done(outputs, stop=True)
            if outcome.status != "succeeded":
                memo["outputs"] = outputs
                context.run.settle(context.path, set(numbers[:index]))
                return Defer(outcome.due_at, held=outcome.status == "held", wait=outcome.wait)
            outputs.append(outcome.last_output)
            await context.run.yield_to_others()
        if starts_jobs(context):
            return Done(outputs, memo={key: value for key, value in memo.items() if key != "outputs"})
        return Done(outputs)

    async def _elements(self, context: StepContext) -> tuple[list[Any], list[int]]:
        """The list and, if the loop waits for the jobs of another, the number of each element's job."""
        starters = await starters_of(context)
        value = shared_list(context, starters)
        if value is None:
            value = await DataTemplate.parse(self.items).value(context.scope)
        # JSONata gives a lone match without its list, and no match as nothing.
        elements = [] if value is None else as_list(value)
        limit = min(MAX_ELEMENTS, context.run.steps_left // len(self.steps))
        if len(elements) > limit:
            raise ExecutionError(
                f"The list has {len(elements):,} elements, more than the limit of {limit:,} for this loop."
            )
        return elements, await job_numbers(elements, self._expression, context.scope, starters)

    async def _check_numbers(self, context: StepContext) -> None:
        """Raises ExecutionError if an edit has made the loop wait for jobs whose numbers its elements do not have."""
        memo, names = context.state.memo, starter_names(context)
        # A loop that an earlier release began has no such record.
        if memo.get("starters", names) == names:
            return
        jobs = await job_numbers(memo["items"], self._expression, context.scope, await starters_of(context))
        # The numbers cannot change now: they are in the paths and idempotency keys of the steps that have begun.
        if jobs and jobs != list(context.state.element_numbers):
            raise ExecutionError(
                "The loop began before an edit made it wait for these jobs, and its elements would get each other's "
                "values. Replay the run."
            )
        memo["starters"] = names

    @property
    def _expression(self) -> Expression | None:
        return Template.parse(self.items).sole_expression if isinstance(self.items, str) else None


def _nesting(step: Step) -> int:
    return 1 + max(map(_nesting, step.children)) if step.children else 0
