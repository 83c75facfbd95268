"""Accepting a value for a run's `wait` step, from a resume URL, the site or the API."""

from collections.abc import Collection
from typing import Any

from django.db import transaction
from django.utils import timezone

from apps.accounts.actors import Actor
from apps.accounts.models import Role
from apps.automations.compiled import CompiledVersion, compiled_version, compiled_versions
from apps.billing.metering import quota_of
from apps.billing.storage import ROW_BYTES, count_stored
from apps.common.errors import Conflict
from apps.runs.answers import kept_for
from apps.runs.create import masker_of
from apps.runs.models import UNFINISHED, Answer, Run, Status, woken
from apps.runs.step_paths import StepPath
from apps.runs.step_state import StepState, read_states
from apps.runs.waits import TAKEN_VALUE, TIMING_OUT, is_wait, waits_for_callback, waits_of

_NOT_WAITING = "This run is not waiting for a value."


def resume(actor: Actor, run: Run, value: Any, wait: str | None = None) -> Run:
    """Gives the value to the `wait` step with that path or, with none, to the next that asks."""
    actor.require(Role.EDITOR)
    if run.status not in UNFINISHED:
        raise Conflict(_NOT_WAITING)
    if wait is not None and wait not in waits_without_value(run):
        raise Conflict("That step is not waiting for a value.")
    answer(run, value, wait)
    actor.audit("resumed run", run.pk)
    return Run.objects.of(run.account_id).get(pk=run.pk)


@transaction.atomic
def answer(run: Run, value: Any, to: str | None = None) -> None:
    """Gives a `wait` step its value. A callback may outrun the step, so the value is kept until the step asks.

    `to` is the path of the step whose resume URL the value came to, or of the `wait` step itself.
    """
    row = Run.objects.of(run.account_id).filter(pk=run.pk)
    run = row.select_for_update().get()
    require_answerable(run, to)
    packed = masker_of(compiled_version(run.version_id)).pack(value)
    number = run.answers_given + 1
    Answer.unscoped.create(run=run, number=number, to=to or "", value=packed)
    row.update(answers_given=number, **(woken() if run.status == Status.WAITING else {}))
    count_stored({run.account_id: ROW_BYTES + len(packed)})


def require_answerable(run: Run, to: str | None = None) -> None:
    """Raises ServiceError unless the run would take a value now."""
    compiled = compiled_version(run.version_id)
    # The jobs that a failed run has started go on, and will not call back again after its retry.
    may_be_retried = run.status == Status.FAILED and not run.superseded_by
    if not (run.status in UNFINISHED or may_be_retried) or not _unfinished(run, waits_of(compiled, None)):
        raise Conflict(_NOT_WAITING)
    waits = waits_of(compiled, to)
    if not waits:
        raise Conflict("No wait step is for this URL.")
    waits = _unfinished(run, waits, open_only=True)
    if not waits:
        raise Conflict("The wait that this URL was for is over.")
    wait = _next_of(run, waits)
    if may_be_retried and _has_failed_at_timeout(run, wait):
        raise Conflict(_NOT_WAITING)
    if _has_value(run, compiled, wait):
        raise Conflict("This wait has its value already.")
    quota_of(run.account_id, timezone.now()).require_headroom()


def waits_without_value(run: Run) -> list[str]:
    """The paths of the `wait` steps that the run stands at and keeps no value for."""
    if run.status not in UNFINISHED:
        return []
    compiled = compiled_versions([run.version_id]).get(run.version_id)
    if compiled is None:
        return []
    paths = run.step_records.filter(is_settled=False).values_list("path", flat=True)
    states = _states(run, [path for path in paths if is_wait(compiled, path)])
    return [wait for wait, state in states.items() if state.state == "waiting" and not _has_value(run, compiled, wait)]


def is_for_callback(run: Run, wait: str) -> bool:
    """Whether a value that a person gives to this wait would take the place of another system's callback."""
    return waits_for_callback(compiled_version(run.version_id), wait)


def _has_value(run: Run, compiled: CompiledVersion, wait: str) -> bool:
    """Whether a value is kept for which this wait is the next."""
    for _, to in kept_for(run.pk, compiled, wait):
        waits = _unfinished(run, waits_of(compiled, to))
        if waits and _next_of(run, waits) == wait:
            return True
    return False


def _next_of(run: Run, waits: list[StepPath]) -> str:
    """The path of the first of these that the run will come to."""
    current = [_at_current_element(run, wait) for wait in waits]
    return str((_unfinished(run, current) or current)[0])


def _at_current_element(run: Run, wait: StepPath) -> StepPath:
    """The wait with any numbers that it lacks: those of the elements that its loops have got to."""
    while not wait.is_one_step:
        loop = _state(run, str(wait))
        remaining = loop.element_numbers[len(loop.memo.get("outputs", ())) :]
        wait = StepPath(wait.ids, (*wait.numbers, remaining[0] if remaining else 0))
    return wait


def _has_failed_at_timeout(run: Run, wait: str) -> bool:
    """Whether the wait has failed without a value, so that one which comes now is late."""
    state = _state(run, wait)
    return state.state == "failed" and not _is_over(state)


def _state(run: Run, path: str) -> StepState:
    return _states(run, [path]).get(path, StepState())


def _states(run: Run, paths: Collection[str]) -> dict[str, StepState]:
    return read_states(run.step_records.filter(path__in=paths).values_list("path", "state"), masked=True)


def _unfinished(run: Run, waits: list[StepPath], *, open_only: bool = False) -> list[StepPath]:
    """With `open_only`, a wait that is timing out counts as over: it may take a kept value, but no new one."""
    states = _states(run, {path for wait in waits for path in wait.from_the_top})
    over = {path for path, state in states.items() if _is_over(state) or (open_only and TIMING_OUT in state.memo)}
    return [wait for wait in waits if over.isdisjoint(wait.from_the_top)]


def _is_over(state: StepState) -> bool:
    return state.finished or TAKEN_VALUE in state.memo
