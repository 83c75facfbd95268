"""The executor: it takes a claimed run through its steps until the run ends or has to wait.

`execute` is the entry point. `_GraphExecutor` decides which steps are ready, and `_execute_step` runs one of them with
its `if`, its cost, its retry policy and its closing conditions.
"""

import asyncio
import logging
import time
import traceback
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any, cast

from msgspec.structs import replace

from apps.automations.graph import Graph
from apps.automations.wait_links import wait_links
from apps.common import metrics
from apps.common.db.batcher import DbBatcher
from apps.common.errors import ExecutionError
from apps.common.work import Work
from apps.expressions.filters import StepCondition, holds, in_words
from apps.expressions.paths import MISSING
from apps.expressions.scope import Scope
from apps.outbound.client import HttpClient
from apps.runs.claim import ClaimedRun
from apps.runs.create import Event
from apps.runs.hook_urls import resume_url, without_resume_tokens
from apps.runs.lanes import HeldBack
from apps.runs.models import WaitingReason
from apps.runs.state import LeaseLost, RunState
from apps.runs.step_paths import StepPath
from apps.runs.step_state import Attempt, StepState, Wait
from apps.runs.steps.base import BaseStep, Defer, Done, NotYet, Outcome, StepContext, check_size

logger = logging.getLogger(__name__)

_MOST_PRESSING_FIRST: list[str] = [
    WaitingReason.RETRY,
    WaitingReason.RATE,
    WaitingReason.VALUE,
    WaitingReason.JOB,
    WaitingReason.TIMER,
]


async def execute(claimed: ClaimedRun, http_client: HttpClient, batcher: DbBatcher) -> None:
    """Executes the run and releases its lease. If the lease is lost meanwhile, nothing more is stored."""
    run = RunState(claimed, batcher)
    with suppress(LeaseLost), Work(claimed.compiled.account_id) as work:
        try:
            event = await claimed.event.read(work)
            if event.secrets:
                claimed.credentials.hide(*event.secrets)
            if claimed.state_sizes:
                await run.load_steps(work)
            scope = _scope(claimed, event)
            outcome = await _execute_graph(run, http_client, claimed.compiled.document.graph, "", scope)
            error = outcome.wait.error if outcome.wait else outcome.error
            if error and claimed.keys:
                # A receiver's complaint may quote the URL that resumes the run.
                error = without_resume_tokens(error, claimed.id, claimed.keys)
            await run.release(outcome.status, outcome.due_at, error, outcome.wait)
        except LeaseLost:
            raise
        except Exception:
            details = run.masker.sent(traceback.format_exc())
            logger.error("Run %s met a fault.\n%s", claimed.id, details, extra=_log_fields(claimed))
            outcome = Outcome("failed", error="Pollwright met a fault of its own. The record is kept; retry it.")
            run.discard_changes()
            await run.release(outcome.status, None, outcome.error)
        metrics.count("runs", outcome.status)
        if outcome.status == "failed":
            logger.info("Run %s failed.", claimed.id, extra=_log_fields(claimed))


def _scope(claimed: ClaimedRun, event: Event) -> Scope:
    placeholders = {"SESSION_ID": claimed.poll_id or claimed.id, "RUN_ID": claimed.id}
    variables = claimed.compiled.variables(event.record)
    variables |= {"event": event.summary(), "results": {}, "steps": {}}
    if event.parent is not None:
        variables["parent"] = event.parent
    return Scope(claimed.compiled.account_id, variables, placeholders, claimed.credentials.secrets)


def _with_resume_url(scope: Scope, claimed: ClaimedRun, path: str) -> Scope:
    askers = claimed.compiled.derived(wait_links).by_asker
    if not askers or StepPath.parse(path).ids not in askers:
        return scope
    url = resume_url(claimed.id, claimed.keys, path)
    return Scope(scope.tenant, scope.variables, {**scope.placeholders, "RESUME_URL": url}, scope.secrets)


def _problem_with_resume_url(context: StepContext) -> str | None:
    """Why the step must not begin, if a value for the URL that it gives out could end the wrong wait."""
    problems = context.run.claimed.compiled.derived(wait_links).problems
    if not problems or context.state.started_at:
        return None
    return problems.get(StepPath.parse(context.path).ids)


def _log_fields(claimed: ClaimedRun) -> dict[str, str]:
    return {"automation": claimed.compiled.automation_id, "run": claimed.id, "session": claimed.poll_id}


async def _execute_graph(run: RunState, http_client: HttpClient, graph: Graph, prefix: str, scope: Scope) -> Outcome:
    return await _GraphExecutor(run, http_client, graph, prefix, scope).execute()


class _GraphExecutor:
    """Executes one list of steps as far as it can go now: a run's own, or those of one element of a loop."""

    def __init__(self, run: RunState, http_client: HttpClient, graph: Graph, prefix: str, scope: Scope) -> None:
        self.run, self.http_client, self.graph, self.prefix = run, http_client, graph, prefix
        self.results = dict(scope.variables["results"])
        self.summaries = dict(scope.variables["steps"])
        self.scope = scope.with_variables(results=self.results, steps=self.summaries)
        self.states = {step.id: run.step(prefix + step.id) for step in graph.order}
        self.unfinished = {step.id: cast(BaseStep, step) for step in graph.order}
        self.tried: set[str] = set()
        self.in_flight: dict[asyncio.Task, str] = {}
        # Set once a step has failed or has stopped the run.
        self.ending: Outcome | None = None
        self.last_output = None

    async def execute(self) -> Outcome:
        try:
            while (ready := self._ready_steps()) or self.in_flight:
                if len(ready) == 1 and not self.in_flight and self._next_due() is None:
                    await self._execute(ready[0])
                else:
                    await self._execute_concurrently(ready)
        finally:
            for task in self.in_flight:
                task.cancel()
        if self.ending:
            return self.ending
        if not self.unfinished:
            return Outcome("succeeded", last_output=self.last_output)
        if any(self.states[name].state == "held" for name in self.unfinished):
            return Outcome("held")
        return Outcome("waiting", self._next_due(), wait=self._most_pressing_wait())

    def _most_pressing_wait(self) -> Wait:
        """What the run is said to wait for, when several of its steps wait side by side."""
        waits = []
        for name, step in self.unfinished.items():
            state = self.states[name]
            if state.state == "waiting":
                wait = state.wait or _usual_wait(step, state)
                waits.append(replace(wait, error=f"{name}: {wait.error}") if wait.error else wait)
        first = min(waits, key=lambda wait: (not wait.is_held_back, _MOST_PRESSING_FIRST.index(wait.reason)))
        return replace(first, sleeps=all(wait.sleeps for wait in waits))

    def _ready_steps(self) -> list[BaseStep]:
        """The steps that can execute now. On the way it collects the results of those that have finished."""
        ready, now = [], time.time()
        for name, step in list(self.unfinished.items()):
            state = self.states[name]
            if name in self.in_flight.values() or any(need in self.unfinished for need in self.graph.needs[name]):
                continue
            if state.state == "pending" and self._is_bypassed(name):
                state.state, state.bypassed = "skipped", True
                self.run.step_changed(self.prefix + name)
            if state.finished:
                self._collect(name, state)
            elif state.state == "failed":
                self.ending = Outcome("failed", error=f"{name}: {state.error}")
            elif self._is_due(step, state, now):
                ready.append(step)
        return [] if self.ending else ready

    def _is_due(self, step: BaseStep, state: StepState, now: float) -> bool:
        if state.state == "waiting" and state.due_at is not None and state.due_at <= now:
            return True
        if step.id in self.tried:
            return False
        if state.state != "waiting" or self.run.claimed.admission or (state.wait and state.wait.is_held_back):
            return True
        return step.wakes_on_answer and self.run.may_have_answer

    def _is_bypassed(self, name: str) -> bool:
        """Whether a `continue_to` went another way, or bypassed all that the step needs."""
        if not self.graph.choosers:
            return False
        choices = [self.states[chooser].chosen for chooser in self.graph.choosers.get(name, ())]
        if name not in choices and any(choice is not None for choice in choices):
            return True
        needs = self.graph.needs[name]
        return bool(needs) and all(self.states[need].bypassed for need in needs)

    def _collect(self, name: str, state: StepState) -> None:
        del self.unfinished[name]
        self.summaries[name] = state.summary(state.state)
        if state.state != "skipped":
            self.results[name] = self.last_output = state.output
        if state.state == "stopped" and not self.ending:
            self.ending = Outcome("stopped")

    def _next_due(self) -> float | None:
        idle = (self.states[name] for name in self.unfinished if name not in self.in_flight.values())
        return min((each.due_at for each in idle if each.state == "waiting" and each.due_at), default=None)

    async def _execute(self, step: BaseStep) -> None:
        self.tried.add(step.id)
        path, state = self.prefix + step.id, self.states[step.id]
        context = StepContext(
            path=path,
            state=state,
            attempt=Attempt(0, state.attempts + 1),
            scope=_with_resume_url(self.scope, self.run.claimed, path),
            run=self.run,
            http_client=self.http_client,
            execute_graph=partial(_execute_graph, self.run, self.http_client),
        )
        await _execute_step(step, context)

    async def _execute_concurrently(self, ready: list[BaseStep]) -> None:
        self.in_flight |= {asyncio.create_task(self._execute(step)): step.id for step in ready}
        timeout = None
        if not self.ending and (due_at := self._next_due()) is not None:
            timeout = max(due_at - time.time(), 0)
        done, _ = await asyncio.wait(self.in_flight, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            del self.in_flight[task]
            task.result()
        if done and self.in_flight:
            # What has finished must not wait for a slow neighbour to be committed.
            await self.run.save()


async def _execute_step(step: BaseStep, context: StepContext) -> None:
    """Makes one attempt, and leaves the step's state finished, failed, waiting or held."""
    state = context.state
    # Where the step stood, for an attempt that turns out not to count.
    wait, due_at = state.wait, state.due_at
    try:
        if state.started_at is None and step.if_ and not await holds(step.if_, context.scope):
            state.state = "skipped"
        elif problem := _problem_with_resume_url(context):
            raise ExecutionError(problem)
        elif step.paid:
            await _pay_and_perform(step, context)
        else:
            await _perform(step, context)
    except HeldBack as held:
        _hold_back(state, held, wait)
    except ExecutionError as error:
        await _fail(step, context, error, due_at)
    if state.finished or state.state == "failed":
        state.finished_at, state.due_at = time.time(), None
    context.run.step_changed(context.path)


async def _pay_and_perform(step: BaseStep, context: StepContext) -> None:
    async with context.run.request_slot:
        if await context.run.save_and_pay(context.state, asks_again=step.asks_again(context.state)):
            await _perform(step, context)
        else:
            context.state.state = "held"


async def _perform(step: BaseStep, context: StepContext) -> None:
    state, attempt = context.state, context.attempt
    attempt.started_at = time.time()
    # Waking from a delay is not another attempt; every request is.
    if step.paid or state.tries == 0:
        state.add_attempt(attempt)
    state.state, state.wait = "running", None
    state.started_at = state.started_at or attempt.started_at
    try:
        result = await step.perform(context)
    finally:
        attempt.seconds = round(time.time() - attempt.started_at, 4)
    if isinstance(result, Defer):
        state.state = "held" if result.held else "waiting"
        state.due_at, state.wait = result.until, result.wait or Wait(step.waits_for, sleeps=True)
    else:
        await _finish(step, context, result)


async def _finish(step: BaseStep, context: StepContext, done: Done) -> None:
    state = context.state
    size = check_size(done.output, "The step's output")
    if done.is_repeatable and not await context.run.has_room_for(size):
        state.state = "held"
        return
    context.run.count_output(state, size)
    state.output, state.error = done.output, None
    response = done.output if done.response is MISSING else done.response
    if step.fail_when is None and (problem := step.error_in(response, state)):
        raise ExecutionError(problem)
    stop = done.stop
    if step.fail_when or step.terminate_when or step.continue_to:
        scope = _closing_scope(step, context, response)
        if condition := await _first_that_holds(step.fail_when or (), scope):
            raise ExecutionError(f"`fail_when` holds: {in_words(condition)}")
        stop = stop or await _first_that_holds(step.terminate_when, scope) is not None
        if not stop:
            state.chosen = await _choose_branch(step, scope)
    state.state = "stopped" if stop else "succeeded"
    state.memo = done.memo


def _usual_wait(step: BaseStep, state: StepState) -> Wait:
    """What a step waits for if its state does not say."""
    return Wait(WaitingReason.RETRY, state.error) if state.error else Wait(step.waits_for, sleeps=True)


def _hold_back(state: StepState, held: HeldBack, before: Wait | None) -> None:
    state.retract_attempt()
    reason = WaitingReason.RETRY if held.cause else WaitingReason.RATE
    error = held.cause or (before.error if before else "")
    state.state, state.due_at = "waiting", None
    state.wait = Wait(reason, error, lane=held.lane, is_held_back=True)


async def _fail(step: BaseStep, context: StepContext, error: ExecutionError, was_due_at: float | None) -> None:
    state = context.state
    state.error = context.attempt.error = context.masked_error(error)
    # The retry policy does not count an attempt that was made ahead of its time, such as a probe.
    early_until = was_due_at if was_due_at and was_due_at > context.attempt.started_at else None
    if error.retryable and (early_until or context.retry_decision.is_free):
        state.tries -= 1
    if error.retryable and state.tries < step.retry.max_attempts:
        now = time.time()
        pause = step.retry.pause_after(max(state.tries, 1))
        if step.asks_again(state):
            pause = context.run.pause_before_asking_again(pause)
        due_at = early_until or now + pause
        state.state, state.due_at = "waiting", max(due_at, now + (error.retry_after or 0))
        if isinstance(error, NotYet):
            state.wait = Wait(WaitingReason.JOB)
        else:
            state.wait = Wait(WaitingReason.RETRY, state.error, lane=context.retry_decision.breaker)
        return
    state.state = "failed"
    if step.on_error == "continue":
        try:
            state.chosen = await _choose_branch(step, _closing_scope(step, context, state.output))
            state.tolerated = True
        except ExecutionError as another:
            state.error = context.masked_error(another)


async def _choose_branch(step: BaseStep, scope: Scope) -> str | None:
    """The target of the first `continue_to` that holds; empty if there is none, and None if the step has none."""
    for branch in step.continue_to:
        if await holds(branch.when, scope):
            return branch.to or ""
    return "" if step.continue_to else None


def _closing_scope(step: BaseStep, context: StepContext, response: Any) -> Scope:
    """The scope of the conditions at a step's end, which holds the step's own result already."""
    outcome = "failed" if context.state.state == "failed" else "succeeded"
    return context.scope_with_own_result(step.id, outcome, context.state.output).with_response(response)


async def _first_that_holds(conditions: Iterable[StepCondition], scope: Scope) -> StepCondition | None:
    for condition in conditions:
        if await holds(condition, scope):
            return condition
    return None
