"""Accepting a value for a run's `wait` step, from a resume URL, the site or the API."""

from collections.abc import Collection, Iterator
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
from apps.runs.step_state import StepState, read_states
from apps.runs.wait_patterns import is_within
from apps.runs.waits import TAKEN_VALUE, TIMING_OUT, are_other_elements, is_wait, waits_of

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
    waits = _unfinished(run, waits_of(compiled, to), open_only=True)
    if not waits:
        raise Conflict("The wait that this URL was for is over.")
    place = _next_place(run, compiled, waits[0])
    if may_be_retried and _has_failed_at_timeout(run, compiled, place):
        raise Conflict(_NOT_WAITING)
    # Steps that share several waits, as two jobs do that are started together, may each have a value kept.
    earlier = list(_askers_of_kept_values(run, compiled, place, to))
    if len(earlier) >= len(waits) or any(None in (other, to) or other == to for other in earlier):
        raise Conflict("This wait has its value already.")
    quota_of(run.account_id, timezone.now()).require_headroom()


def waits_without_value(run: Run) -> list[str]:
    """The paths of the `wait` steps that the run stands at and keeps no value for."""
    if run.status not in UNFINISHED:
        return []
    compiled = compiled_versions([run.version_id]).get(run.version_id)
    if compiled is None:
        return []
    waiting = [wait for wait, state in _unsettled_waits(run, compiled).items() if state.state == "waiting"]
    return [wait for wait in waiting if not list(_askers_of_kept_values(run, compiled, wait))]


def _askers_of_kept_values(
    run: Run, compiled: CompiledVersion, place: str, asker: str | None = None
) -> Iterator[str | None]:
    """The `to` of each value for which this wait, or this element of a loop, is the first that it may end."""
    is_in_loop_of_waits = not is_wait(compiled, place)
    for _, other in kept_for(run.pk, compiled, place):
        # A loop of waits takes a value from each element that asked.
        if is_in_loop_of_waits and are_other_elements(other, asker):
            continue
        if waits := _unfinished(run, waits_of(compiled, other)):
            first = _next_place(run, compiled, waits[0])
            if is_within(place, first) or is_within(first, place):
                yield other


def _next_place(run: Run, compiled: CompiledVersion, path: str) -> str:
    """The path of a `wait` step as it is, and for that of a loop, the path of the element that it has got to."""
    if is_wait(compiled, path):
        return path
    loop = _states(run, [path]).get(path, StepState())
    return f"{path}/{len(loop.memo.get('outputs', ()))}"


def _has_failed_at_timeout(run: Run, compiled: CompiledVersion, place: str) -> bool:
    """Whether the wait there has failed without a value, so that one which comes now is late."""
    states = [state for wait, state in _unsettled_waits(run, compiled).items() if is_within(wait, place)]
    return any(state.state == "failed" and not _is_over(state) for state in states)


def _unsettled_waits(run: Run, compiled: CompiledVersion) -> dict[str, StepState]:
    paths = run.step_records.filter(is_settled=False).values_list("path", flat=True)
    return _states(run, [path for path in paths if is_wait(compiled, path)])


def _states(run: Run, paths: Collection[str]) -> dict[str, StepState]:
    return read_states(run.step_records.filter(path__in=paths).values_list("path", "state"), masked=True)


def _unfinished(run: Run, paths: Collection[str], *, open_only: bool = False) -> list[str]:
    """With `open_only`, a wait that is timing out counts as over: it may take a kept value, but no new one."""
    states = _states(run, {each for path in paths for each in _with_loops_around(path)})
    over = {path for path, state in states.items() if _is_over(state) or (open_only and TIMING_OUT in state.memo)}
    return [path for path in paths if over.isdisjoint(_with_loops_around(path))]


def _is_over(state: StepState) -> bool:
    return state.finished or TAKEN_VALUE in state.memo


def _with_loops_around(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[:end]) for end in range(1, len(parts) + 1, 2)]
