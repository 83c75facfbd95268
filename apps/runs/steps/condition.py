from typing import Literal

from apps.expressions.filters import StepCondition, holds
from apps.runs.steps.base import BaseStep, Done, StepContext


class ConditionStep(BaseStep):
    """Stops the run unless `when` holds."""

    type: Literal["condition"]
    when: StepCondition

    async def perform(self, context: StepContext) -> Done:
        return Done(stop=not await holds(self.when, context.scope))
