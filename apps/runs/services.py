"""What people can do to runs."""

from datetime import datetime
from typing import Any

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from apps.accounts.actors import Actor
from apps.accounts.models import Role
from apps.automations.compiled import CompiledVersion, compiled_version
from apps.automations.models import Automation
from apps.billing.metering import quota_of
from apps.billing.services import count_test
from apps.common.db.chunking import CHUNK, update_in_chunks
from apps.common.errors import Conflict
from apps.expressions.changes import same
from apps.expressions.paths import MISSING
from apps.runs.create import default_hold, read_events, start_run
from apps.runs.files import share_event_files
from apps.runs.models import AWAKE, UNFINISHED, Admission, HeldReason, Page, Run, Status, WaitingReason
from apps.runs.order import supersede, wake_followers
from apps.runs.retries import MAY_BE_RESENT, requeued, retry_waiting_runs
from apps.runs.storage import delete_runs, delete_unused_pages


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
