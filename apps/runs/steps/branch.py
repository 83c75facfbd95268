from typing import Literal

from pydantic import Field

from apps.automations.steps import MAX_BRANCHES, Branch
from apps.runs.steps.base import BaseStep, Done, StepContext


class BranchStep(BaseStep):
    """Takes the first of several paths whose condition holds."""

    type: Literal["branch"]
    continue_to: tuple[Branch, ...] = Field(min_length=1, max_length=MAX_BRANCHES)

    async def perform(self, context: StepContext) -> Done:
        # The executor chooses the path, as it does after any step that has `continue_to`.
        return Done()
