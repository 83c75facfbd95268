"""Run now, Test and samples: polls made while someone waits, by the code that makes scheduled ones."""

import math
import time
from functools import partial
from typing import Any

from django.db import transaction
from django.utils import timezone
from msgspec.structs import replace

from apps.accounts.actors import Actor
from apps.accounts.models import Role
from apps.accounts.rates import spend
from apps.automation_services.list_confirmation import confirm_on_first_use
from apps.automation_services.web_threads import TOO_SLOW, WAIT_SECONDS, wait_briefly
from apps.automations.compiled import CompiledVersion, compiled_version
from apps.automations.models import Automation
from apps.automations.triggers import THRESHOLD_EVENTS
from apps.automations.typos import absent_fields
from apps.billing.metering import quota_of
from apps.billing.services import count_test
from apps.catalogue.lookup import Catalogue
from apps.common import jsontext
from apps.common.db.batcher import DbBatcher
from apps.common.documents import plain
from apps.common.durations import MINUTE
from apps.common.errors import Conflict, Invalid, ServiceError
from apps.common.schema import as_list
from apps.credentials.loading import LoadedCredentials, credentials_for
from apps.credentials.sending import run_with_client
from apps.engine.leases import LeaseOwner, free_abandoned_work, heartbeat
from apps.polling import history, poll
from apps.polling.claim import ClaimedPoll, claim_poll, take_request_slots
from apps.polling.context import PollResult
from apps.polling.poll import CommittedPoll
from apps.runs.create import Event, insert_runs, new_runs, send_batch, start_run
from apps.runs.in_flight import RequestSlots
from apps.runs.models import Run

# So that a poll which is said to go on has begun.
WAIT_FOR_TURN_SECONDS = WAIT_SECONDS - 2
MAX_TEST_RECORDS = 25
FETCHES_A_MINUTE = 30
POLL_GOES_ON = "The source is taking a while, so the poll carries on by itself. It will show among the polls."
TEST_GOES_ON = "The source is taking a while, so the test carries on by itself. Any runs will show among the runs."


def run_now(actor: Actor, automation: Automation, input: Any = None) -> dict[str, Any] | Run:
    """The poll, for a poll trigger. For any other, the run that `input` starts."""
    actor.require(Role.EDITOR)
    confirm_on_first_use(actor, compiled_version(automation.current_id))
    compiled = compiled_version(automation.current_id)
    if compiled.poll_trigger:
        return wait_briefly(actor, partial(_poll_and_report, automation, compiled), POLL_GOES_ON)
    quota_of(actor.account.pk, timezone.now()).require_storage()
    with transaction.atomic():
        # With no input it only sends what has been collected, to which an empty record must not be added.
        if compiled.document.batch and not input and (batch_id := send_batch(compiled)):
            return automation.runs.get(pk=batch_id)
        run_id = start_run(compiled, Event("manual", {} if input is None else input))
        if compiled.document.batch:
            run_id = send_batch(compiled) or run_id
        return automation.runs.get(pk=run_id)


def _poll_and_report(automation: Automation, compiled: CompiledVersion) -> dict[str, Any]:
    row, result = poll_now(automation)
    if compiled.document.batch:
        send_batch(compiled)
    return history.report(row, history.body_excerpt(result) if result else b"")


def poll_now(automation: Automation, seconds: float = math.inf) -> CommittedPoll:
    """Polls the current version in this thread, and turns no page after `seconds`. Raises ServiceError."""
    with heartbeat() as owner:
        claimed = _wait_for_turn(automation, owner)
        deadline = time.monotonic() + seconds
        committed = run_with_client(lambda http_client: poll.poll(claimed, http_client, DbBatcher(), deadline))
    if committed is None:
        raise Conflict("The automation was reset, changed or deleted during the poll.")
    return committed


def _wait_for_turn(automation: Automation, owner: LeaseOwner) -> ClaimedPoll:
    started, freed_at = time.monotonic(), 0.0
    while not (claimed := claim_poll(automation.pk, owner.new_lease(), timezone.now())):
        waited = time.monotonic() - started
        if waited > WAIT_FOR_TURN_SECONDS:
            raise Conflict("Another poll of this automation is still in flight. Try again when it has ended.")
        if waited - freed_at > 1:
            free_abandoned_work()
            freed_at = waited
        time.sleep(0.02 if waited < 2 else 0.1)
    return claimed


def run_test(actor: Actor, automation: Automation, records: int = 3, input: Any = None) -> dict[str, Any] | Run:
    """Really runs the draft, free of charge, and remembers nothing of the source."""
    actor.require(Role.EDITOR)
    if not 0 <= records <= MAX_TEST_RECORDS:
        raise Invalid.at("records", f"A test takes up to {MAX_TEST_RECORDS} records.")
    quota_of(actor.account.pk, timezone.now()).require_storage()
    count_test(actor.account)
    confirm_on_first_use(actor, compiled_version(automation.draft_id))
    compiled = compiled_version(automation.draft_id)
    if not compiled.poll_trigger:
        record = {} if input is None else input
        event = Event("batch", [record]) if compiled.document.batch else Event("manual", record)
        return automation.runs.get(pk=start_run(compiled, event, is_test=True))
    return wait_briefly(actor, partial(_test_poll, compiled, records), TEST_GOES_ON)


def _test_poll(compiled: CompiledVersion, records: int) -> dict[str, Any]:
    credentials = credentials_for(compiled.credential_refs)
    result = dry_run(compiled, credentials, max(records, 1), spare_request_slots(compiled))
    warnings = absent_fields(compiled, [event.record for event in result.events])
    events = result.events[:records]
    if compiled.document.batch and events:
        events = [Event("batch", [event.in_batch() for event in events])]
    context = result.context
    with transaction.atomic():
        insert_runs(new_runs(compiled, events, context.masker, context.started_at, poll_id=context.id, is_test=True))
    result = replace(result, events=events, warnings=[context.masked(warning) for warning in warnings])
    return history.report(history.row_for(result), history.body_excerpt(result))


def dry_run(
    compiled: CompiledVersion,
    credentials: LoadedCredentials,
    enough: int | None = None,
    request_slots: int | None = None,
) -> PollResult:
    """Reads the trigger as if every record were new, and remembers nothing."""
    return run_with_client(lambda http_client: poll.dry_run(compiled, credentials, http_client, enough, request_slots))


def spare_request_slots(compiled: CompiledVersion) -> int:
    """How many requests a dry run may have in flight. It has no lease, so they are not reserved."""
    return take_request_slots(RequestSlots([quota_of(compiled.account_id, timezone.now())], lock=False), compiled)


def sample_records(
    actor: Actor, definition: dict[str, Any], count: int, catalogue: Catalogue | None = None
) -> list[Any]:
    return [event.record for event in sample_events(actor, definition, count, catalogue)]


def sample_events(
    actor: Actor, definition: dict[str, Any], count: int, catalogue: Catalogue | None = None
) -> list[Event]:
    """Reads the trigger as it stands, without its filter. Masks secrets and remembers nothing. Raises ServiceError."""
    actor.require(Role.EDITOR)
    count_fetch(actor)
    trigger = definition.get("trigger")
    if isinstance(trigger, dict):
        has_threshold = any(each in as_list(trigger.get("fires_on")) for each in THRESHOLD_EVENTS)
        left_out = ("filter", "fires_on") if has_threshold else ("filter",)
        trigger = {key: value for key, value in trigger.items() if key not in left_out}
    reading = {"name": "Sample", "trigger": trigger, "context": definition.get("context", {})}
    compiled = CompiledVersion("", "", actor.account.pk, jsontext.dumps(plain(reading)), catalogue)
    if not compiled.poll_trigger:
        raise ServiceError("Only a polling trigger has records to fetch.")
    credentials = credentials_for(compiled.credential_refs)
    result = wait_briefly(
        actor, partial(dry_run, compiled, credentials, count, spare_request_slots(compiled)), TOO_SLOW
    )
    diagnostics = history.diagnostics_of(result)
    if not result.events and (problem := diagnostics.get("error") or " ".join(diagnostics.get("warnings", ()))):
        raise ServiceError(problem)
    masker = credentials.masker
    return [
        Event(event.type, masker.data(event.record), masker.text(event.key), parent=masker.data(event.parent))
        for event in result.events[:count]
    ]


def count_fetch(actor: Actor) -> None:
    """Counts a reading of a source that no plan charges for. Raises RateLimited."""
    spend(f"samples:{actor.account.pk}", FETCHES_A_MINUTE, MINUTE, "That is a lot of tries. Try again in a minute.")
