import time
from typing import ClassVar, Literal

from apps.common.durations import Duration
from apps.runs.models import WaitingReason
from apps.runs.steps.base import BaseStep, Defer, Done, StepContext


class WaitStep(BaseStep):
    """Waits for a person or another system to supply a value."""

    wakes_on_answer: ClassVar[bool] = True
    waits_for: ClassVar[WaitingReason] = WaitingReason.VALUE
    output_fields: ClassVar[tuple[str, ...]] = ("done", "value")

    type: Literal["wait"]
    timeout: Duration | None = None

    async def perform(self, context: StepContext) -> Done | Defer:
        if context.run.has_answer_for(context.path):
            return Done({"done": True, "value": context.run.take_answer()})
        if self.timeout is None:
            return Defer()
        deadline = context.state.due_at or time.time() + self.timeout
        return Defer(deadline) if time.time() < deadline else Done({"done": False, "value": None})
