"""What people can do to runs."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from apps.accounts.actors import Actor
from apps.accounts.models import Role
from apps.automations.compiled import CompiledVersion, compiled_version, compiled_versions
from apps.automations.models import Automation
from apps.billing.metering import quota_of
from apps.billing.services import count_test
from apps.billing.storage import ROW_BYTES, count_stored
from apps.common.db.chunking import CHUNK, update_in_chunks
from apps.common.errors import Conflict
from apps.expressions.changes import same
from apps.expressions.paths import MISSING
from apps.runs.answers import kept_for
from apps.runs.create import default_hold, masker_of, read_events, start_run
from apps.runs.files import share_event_files
from apps.runs.models import AWAKE, UNFINISHED, Admission, Answer, HeldReason, Page, Run, Status, WaitingReason, woken
from apps.runs.order import supersede, wake_followers
from apps.runs.retries import MAY_BE_RESENT, requeued, retry_waiting_runs
from apps.runs.step_state import StepState, read_states
from apps.runs.storage import delete_runs, delete_unused_pages
from apps.runs.waits import TIMING_OUT, are_other_elements, is_wait, is_within, waits_of

_NOT_WAITING = "This run is not waiting for a value."


def released(compiled: CompiledVersion) -> dict[str, Any]:
    """The columns that let a run held by `limit` or as a flood go on."""
    held = default_hold(compiled)
    return {"status": Status.HELD if held else Status.QUEUED, "held_reason": held}


def retry(actor: Actor, run: Run) -> Run:
    """Sends a run that has failed, or waits to retry, at once. It is the only way to send one that is superseded."""
    actor.require(Role.EDITOR)
    in_trouble = Q(status=Status.FAILED) | Q(waiting_reason=WaitingReason.RETRY)
    if not _row(run).filter(in_trouble).update(**requeued(Admission.ASKED)):
        raise Conflict("Only a run that has failed or waits to retry can be retried. To send it again, replay it.")
    actor.audit("retried run", run.pk)
    return _row(run).get()


def retry_failed(actor: Actor, automation: Automation, since: datetime | None = None) -> int:
    """Sends the runs that wait to retry, and those that have failed and are not superseded."""
    actor.require(Role.EDITOR)
    now = timezone.now()
    failed = automation.runs.filter(MAY_BE_RESENT, is_test=False, finished_at__lte=now)
    if since:
        failed = failed.filter(finished_at__gte=since)
    count = retry_waiting_runs(automation, now) + update_in_chunks(failed, **requeued(Admission.RETRY))
    actor.audit(f"retried {count:,} failed runs of", automation)
    return count


def release_flood(actor: Actor, automation: Automation) -> int:
    actor.require(Role.EDITOR)
    held = automation.runs.filter(status=Status.HELD, held_reason=HeldReason.FLOOD)
    count = update_in_chunks(held, version=automation.current_id, **released(compiled_version(automation.current_id)))
    actor.audit(f"released {count:,} held runs of", automation)
    return count


def cancel(actor: Actor, run: Run) -> Run:
    """Ends a run, or a failed run's automatic retries. A request in flight still goes out, but nothing follows."""
    actor.require(Role.EDITOR)
    if not _cancel(_row(run).filter(status__in=(*UNFINISHED, Status.FAILED))):
        raise Conflict("This run has finished already.")
    actor.audit("cancelled run", run.pk)
    return _row(run).get()


def discard_flood(actor: Actor, automation: Automation) -> int:
    actor.require(Role.EDITOR)
    count = _cancel(automation.runs.filter(status=Status.HELD, held_reason=HeldReason.FLOOD))
    actor.audit(f"cancelled {count:,} held runs of", automation)
    return count


def cancel_failed(actor: Actor, automation: Automation) -> int:
    """Gives up on the failed runs, so that they no longer count against the automation's health."""
    actor.require(Role.EDITOR)
    count = _cancel(automation.runs.filter(MAY_BE_RESENT, is_test=False))
    actor.audit(f"cancelled {count:,} failed runs of", automation)
    return count


def _cancel(runs: QuerySet[Run]) -> int:
    cleared = {"held_reason": "", "lease": "", "auto_retry_at": None, "failing_since": None, **AWAKE}
    count = 0
    while run_ids := list(runs.values_list("pk", flat=True)[:CHUNK]):
        with transaction.atomic():
            count += runs.filter(pk__in=run_ids).update(status=Status.CANCELLED, finished_at=timezone.now(), **cleared)
            wake_followers(run_ids)
    return count


def resume(actor: Actor, run: Run, value: Any, wait: str | None = None) -> Run:
    """Gives the value to the `wait` step with that path or, with none, to the next that asks."""
    actor.require(Role.EDITOR)
    if run.status not in UNFINISHED:
        raise Conflict(_NOT_WAITING)
    if wait is not None and wait not in waits_without_value(run):
        raise Conflict("That step is not waiting for a value.")
    answer(run, value, wait)
    actor.audit("resumed run", run.pk)
    return _row(run).get()


@transaction.atomic
def answer(run: Run, value: Any, to: str | None = None) -> None:
    """Gives a `wait` step its value. A callback may outrun the step, so the value is kept until the step asks.

    `to` is the path of the step whose resume URL the value came to, or of the `wait` step itself.
    """
    run = _row(run).select_for_update().get()
    require_answerable(run, to)
    packed = masker_of(compiled_version(run.version_id)).pack(value)
    number = run.answers_given + 1
    Answer.unscoped.create(run=run, number=number, to=to or "", value=packed)
    _row(run).update(answers_given=number, **(woken() if run.status == Status.WAITING else {}))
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
    if may_be_retried and _has_failed_at_wait(run, compiled, place):
        raise Conflict(_NOT_WAITING)
    if _has_value(run, compiled, place, to):
        raise Conflict("This wait has its value already.")
    quota_of(run.account_id, timezone.now()).require_headroom()


def waits_without_value(run: Run) -> list[str]:
    """The paths of the `wait` steps that the run stands at and keeps no value for."""
    if run.status not in UNFINISHED:
        return []
    compiled = compiled_versions([run.version_id]).get(run.version_id)
    if compiled is None:
        return []
    records = run.step_records.filter(is_settled=False)
    waits = [path for path in records.values_list("path", flat=True) if is_wait(compiled, path)]
    states = _states(run, waits)
    return [wait for wait, state in states.items() if state.state == "waiting" and not _has_value(run, compiled, wait)]


def _has_value(run: Run, compiled: CompiledVersion, place: str, asker: str | None = None) -> bool:
    """Whether this wait, or this element of a loop, is the first that one of the run's values may end."""
    is_in_loop_of_waits = not is_wait(compiled, place)
    for _, other in kept_for(run.pk, compiled, place):
        # A loop of waits takes a value from each element that asked.
        if is_in_loop_of_waits and are_other_elements(other, asker):
            continue
        if waits := _unfinished(run, waits_of(compiled, other)):
            first = _next_place(run, compiled, waits[0])
            if is_within(place, first) or is_within(first, place):
                return True
    return False


def _next_place(run: Run, compiled: CompiledVersion, path: str) -> str:
    """The path of a `wait` step as it is, and for that of a loop, the path of the element that it has got to."""
    if is_wait(compiled, path):
        return path
    loop = _states(run, [path]).get(path, StepState())
    return f"{path}/{len(loop.memo.get('outputs', ()))}"


def _has_failed_at_wait(run: Run, compiled: CompiledVersion, place: str) -> bool:
    """Whether the wait there has failed. Its time ran out, say, and so a value for it is late."""
    paths = run.step_records.filter(path__startswith=place, is_settled=False).values_list("path", flat=True)
    waits = [path for path in paths if is_within(path, place) and is_wait(compiled, path)]
    return any(state.state == "failed" and not state.tolerated for state in _states(run, waits).values())


def _states(run: Run, paths: Collection[str]) -> dict[str, StepState]:
    return read_states(run.step_records.filter(path__in=paths).values_list("path", "state"), masked=True)


def _unfinished(run: Run, paths: Collection[str], *, open_only: bool = False) -> list[str]:
    """With `open_only`, a wait that is timing out counts as over: it may take a kept value, but no new one."""
    states = _states(run, {each for path in paths for each in _with_loops_around(path)})
    over = {path for path, state in states.items() if state.finished or (open_only and TIMING_OUT in state.memo)}
    return [path for path in paths if over.isdisjoint(_with_loops_around(path))]


def _with_loops_around(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[:end]) for end in range(1, len(parts) + 1, 2)]


@transaction.atomic
def replay(actor: Actor, run: Run, record: Any = MISSING) -> Run:
    """Starts a new run from the first step, with the same record or an edited one. It supersedes a failing original."""
    actor.require(Role.EDITOR)
    quota_of(run.account_id, timezone.now()).require_storage()
    if run.is_test:
        count_test(actor.account)
    [event] = read_events([run])
    event.origin = run.origin
    if record is not MISSING:
        [shown] = read_events([run], masked=True)
        event.record = _unmasked(record, shown.record, event.record)
    compiled = compiled_version(run.automation.draft_id if run.is_test else run.automation.current_id)
    replays = Run.objects.of(actor.account).filter(pk=start_run(compiled, event, is_test=run.is_test, alone=True))
    replays.update(replay_of=run.pk)
    new_run = replays.get()
    share_event_files([run.pk], new_run.pk)
    supersede([run.pk], new_run.pk, timezone.now())
    actor.audit("replayed run", run.pk)
    return new_run


def _unmasked(edited: Any, shown: Any, real: Any) -> Any:
    """The edited value, with whatever was left as it was shown as it really is, rather than as its mask."""
    if same(edited, shown):
        return real
    if isinstance(edited, dict) and isinstance(shown, dict):
        known = shown.keys() & real.keys()
        return {key: _unmasked(each, shown[key], real[key]) if key in known else each for key, each in edited.items()}
    if isinstance(edited, list) and isinstance(shown, list):
        return [*map(_unmasked, edited, shown, real), *edited[len(shown) :]]
    return edited


def clear_finished(actor: Actor) -> int:
    """Frees storage by deleting the account's runs that nothing more can come of. Failed ones stay."""
    actor.require(Role.OWNER)
    over = Q(status__in=[Status.SUCCEEDED, Status.STOPPED, Status.CANCELLED], finished_at__lte=timezone.now())
    count = delete_runs(Run.objects.of(actor.account).filter(over))
    delete_unused_pages(Page.objects.of(actor.account))
    actor.audit(f"cleared {count:,} finished runs")
    return count


def _row(run: Run) -> QuerySet[Run]:
    return Run.objects.of(run.account_id).filter(pk=run.pk)
