"""The base of every step type, the context that it is given, and what it returns."""

import hashlib
from collections.abc import Awaitable, Callable
from typing import Any, ClassVar, Literal, get_args

import msgspec

from apps.automations.graph import Graph
from apps.automations.steps import Step, registry
from apps.common import jsontext
from apps.common.errors import ExecutionError
from apps.credentials.loading import LoadedCredentials
from apps.credentials.masking import Masker
from apps.expressions.paths import MISSING
from apps.expressions.scope import Scope
from apps.expressions.templates import secret_names_in
from apps.outbound.client import HttpClient
from apps.runs.lanes import USUAL_RETRY, GuardedRequest, LaneGuard, RetryDecision
from apps.runs.models import Admission, WaitingReason
from apps.runs.state import RunState
from apps.runs.step_paths import StepPath
from apps.runs.step_state import Attempt, StepState, Wait

MAX_ERROR_LENGTH = 1000
MAX_OUTPUT_BYTES = 20 * 1024 * 1024


class NotYet(ExecutionError):
    """A good answer for which `until` does not hold. The step is repeated like one that failed, but is not failing."""


class Done(msgspec.Struct):
    """The step has finished. With `stop`, the run ends here."""

    output: Any = None
    # What the step's conditions see as `response`, where that is not the output.
    response: Any = MISSING
    stop: bool = False
    # The output can be worked out again, so an account that is out of storage need not keep it.
    is_repeatable: bool = False
    # What stays in the step's memo, for a later step to read.
    memo: dict[str, Any] = {}


class Defer(msgspec.Struct):
    """The step goes on at `until` (seconds since the epoch) or, if `held`, when its account has room."""

    until: float | None = None
    held: bool = False
    # What it waits for, where that is not the step's own `waits_for`.
    wait: Wait | None = None


class Outcome(msgspec.Struct):
    """How a list of steps ended, or why it cannot go on now."""

    status: Literal["succeeded", "stopped", "failed", "waiting", "held"]
    due_at: float | None = None
    error: str = ""
    last_output: Any = None
    wait: Wait | None = None


class StepContext(msgspec.Struct):
    """What one attempt at one step can read and use."""

    path: str
    state: StepState
    attempt: Attempt
    scope: Scope
    run: RunState
    http_client: HttpClient
    # Executes a list of steps inside this one, with a prefix for their paths.
    execute_graph: Callable[[Graph, str, Scope], Awaitable[Outcome]]
    # What the lanes made of this attempt's request, if it failed.
    retry_decision: RetryDecision = USUAL_RETRY

    @property
    def account_id(self) -> str:
        return self.scope.tenant

    @property
    def credentials(self) -> LoadedCredentials:
        return self.run.claimed.credentials

    @property
    def masker(self) -> Masker:
        return self.run.masker

    @property
    def earlier_paths(self) -> list[str]:
        """The paths at which the steps that this one can read may stand: beside it, or beside a loop around it."""
        path, ids = StepPath.parse(self.path), self.scope.variables["steps"]
        return [str(path.moved_to((*path.ids[:depth], id))) for depth in range(len(path.ids)) for id in ids]

    @property
    def automation_keys(self) -> dict[str, Any]:
        return self.run.claimed.keys

    @property
    def idempotency_key(self) -> str:
        place = hashlib.blake2b(f"{self.path}#{self.state.repeats}".encode(), digest_size=8).hexdigest()
        return f"{self.run.claimed.id}-{place}"

    def scope_with_own_result(self, step_id: str, outcome: str, output: Any) -> Scope:
        """The scope of the conditions on how a step has gone."""
        variables = self.scope.variables
        return self.scope.with_variables(
            results=variables["results"] | {step_id: output},
            steps=variables["steps"] | {step_id: self.state.summary(outcome)},
        )

    def masked_error(self, error: ExecutionError) -> str:
        return self.masker.text(str(error))[:MAX_ERROR_LENGTH]

    def lane_guard(self, step: Step) -> LaneGuard:
        claimed = self.run.claimed
        return LaneGuard(
            claimed.compiled,
            self.run.batcher,
            claimed.known_lanes,
            run_id=claimed.id,
            step_id=step.id,
            admission=Admission.ASKED if claimed.is_test else claimed.admission,
            is_first_try=self.state.tries == 1 or claimed.admission == Admission.RETRY,
            wants_probes=not step.retry.has_own_pauses,
        )

    async def report(self, guarded: GuardedRequest, error: ExecutionError | None = None) -> None:
        """Tells the lanes how sending went. A test tries a draft, which says nothing of the published version."""
        if not self.run.claimed.is_test:
            self.retry_decision = await guarded.report(error, self.masked_error(error) if error else "")


class BaseStep(Step):
    """A step type. Giving a subclass a literal `type` registers it."""

    # Whether a `wait` answer wakes it before it is due.
    wakes_on_answer: ClassVar[bool] = False
    # What it waits for when it defers.
    waits_for: ClassVar[WaitingReason] = WaitingReason.TIMER

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        for name in get_args(cls.model_fields["type"].annotation):
            registry[name] = cls

    async def perform(self, context: StepContext) -> Done | Defer:
        """Makes one attempt. Raises ExecutionError."""
        raise NotImplementedError

    def asks_again(self, state: StepState) -> bool:
        """Whether its next attempt is one of a series of requests for an answer that will do, which plans meter."""
        return False

    def error_in(self, response: Any, state: StepState) -> str | None:
        """Why the step counts as failed, when it has no `fail_when` of its own."""
        return None


def without_secrets(value: Any) -> Any:
    """A validator for fields whose values expressions or people can read."""
    if secret_names_in(value):
        raise ValueError("A secret can only be sent in a request.")
    return value


def check_size(value: Any, what: str) -> int:
    """The value's size as JSON. Raises ExecutionError past the limit."""
    size = len(jsontext.dumps(value))
    if size > MAX_OUTPUT_BYTES:
        raise ExecutionError(f"{what} is larger than the limit of {MAX_OUTPUT_BYTES // 2**20} MB.")
    return size
