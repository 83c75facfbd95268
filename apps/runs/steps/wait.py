import time
from typing import ClassVar, Literal

from pydantic import Field

from apps.automations.steps import StepId
from apps.common.durations import Duration
from apps.credentials.masking import unpack
from apps.runs.models import Answer, WaitingReason
from apps.runs.steps.base import BaseStep, Defer, Done, StepContext
from apps.runs.waits import TAKEN_VALUE, TIMING_OUT


class WaitStep(BaseStep):
    """Waits for a person or another system to supply a value."""

    wakes_on_answer: ClassVar[bool] = True
    waits_for: ClassVar[WaitingReason] = WaitingReason.VALUE
    output_fields: ClassVar[tuple[str, ...]] = ("done", "value")

    type: Literal["wait"]
    timeout: Duration | None = None
    from_: StepId | None = Field(None, alias="from")

    async def perform(self, context: StepContext) -> Done | Defer:
        memo = context.state.memo
        if TAKEN_VALUE in memo:
            # Nobody sends it again, and waiting afresh would turn a job that failed into one that timed out.
            return Done({"done": True, "value": memo[TAKEN_VALUE]})
        answer = await context.run.take_answer(context.path)
        if answer is None:
            if self.timeout is None:
                return Defer()
            deadline = context.state.due_at or time.time() + self.timeout
            if time.time() < deadline:
                return Defer(deadline)
            answer = await _last_answer(context)
        if answer is None:
            return Done({"done": False, "value": None})
        memo[TAKEN_VALUE] = unpack(answer.value)
        return Done({"done": True, "value": memo[TAKEN_VALUE]})


async def _last_answer(context: StepContext) -> Answer | None:
    """Any value that was accepted while the run was executing. The commit that finds it also shuts out later ones."""
    context.state.memo[TIMING_OUT] = True
    context.run.step_changed(context.path)
    await context.run.save()
    del context.state.memo[TIMING_OUT]
    return await context.run.take_answer(context.path)
