import asyncio
import time
from typing import Any, ClassVar, Literal

from pydantic import Field, field_validator

from apps.automations.steps import Conditions
from apps.common.durations import Duration
from apps.common.errors import ExecutionError
from apps.runs.lanes import HeldBack
from apps.runs.models import WaitingReason
from apps.runs.step_state import StepState, Wait
from apps.runs.steps.base import Defer, Done, StepContext
from apps.runs.steps.request import RequestStep

OVERDUE_SECONDS = 10


class PollStep(RequestStep):
    """Asks again and again until `until` holds or `max_wait` is over."""

    waits_for: ClassVar[WaitingReason] = WaitingReason.JOB
    output_fields: ClassVar[tuple[str, ...]] = ("response", "done", "elapsed_s")

    type: Literal["poll"]
    every: Duration = Field(5, ge=0.1)
    max_wait: Duration = Field(90, gt=0)
    until: Conditions = Field(("response.done = true",), min_length=1)

    @field_validator("method")
    @classmethod
    def _safe_to_repeat(cls, method: str) -> str:
        if method != "GET":
            raise ValueError("A poll step sends GET. To repeat another method, use an http step with `until`.")
        return method

    def asks_again(self, state: StepState) -> bool:
        now = time.time()
        deadline, due_at = state.memo.get("since", now) + self.max_wait, state.due_at or now
        # After a hold or downtime it asks once more, so that a job which finished meanwhile is not missed.
        return now < deadline or due_at < min(deadline, now - OVERDUE_SECONDS)

    async def perform(self, context: StepContext) -> Done | Defer:
        memo = context.state.memo
        if context.state.tries == 1:
            memo.update(since=time.time(), response=None)
        deadline = memo["since"] + self.max_wait
        done, pause = False, context.run.pause_before_asking_again(self.every)
        if self.asks_again(context.state):
            time_left = deadline - time.time()
            try:
                async with asyncio.timeout(time_left if time_left > 0 else None):
                    memo["response"] = await self.exchange(context)
                done = await self.all_hold(self.until, context, memo["response"], _output(memo, done=False))
            except TimeoutError:
                context.attempt.error = "There was no answer before `max_wait` was over."
            except HeldBack as held:
                if context.state.tries == 1:
                    # `max_wait` counts from the first request that is sent.
                    raise
                context.state.retract_attempt()
                return Defer(deadline, wait=Wait(self.waits_for, sleeps=True, lane=held.lane, is_held_back=True))
            except ExecutionError as error:
                if not error.retryable:
                    raise
                context.attempt.error = context.masked_error(error)
                pause = max(pause, error.retry_after or 0)
        else:
            context.state.retract_attempt()
        now = time.time()
        if not done and now < deadline:
            return Defer(min(now + pause, deadline))
        return Done(_output(memo, done=done), response=memo["response"])


def _output(memo: dict[str, Any], *, done: bool) -> dict[str, Any]:
    return {"response": memo["response"], "done": done, "elapsed_s": round(time.time() - memo["since"], 3)}
