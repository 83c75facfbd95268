"""Starting runs for the records that a baseline remembered and never sent."""

from collections.abc import Iterator
from functools import partial

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from msgspec.structs import replace

from apps.accounts.actors import Actor
from apps.accounts.models import Role
from apps.accounts.rates import spend
from apps.automation_services.on_demand import dry_run, spare_request_slots
from apps.automation_services.web_threads import wait_briefly
from apps.automations.compiled import CompiledVersion, compiled_version
from apps.automations.models import Automation
from apps.automations.triggers import MAX_PAGES
from apps.billing.metering import quota_of
from apps.common import jsontext
from apps.common.db.chunking import chunks
from apps.common.durations import HOUR
from apps.common.errors import ServiceError
from apps.credentials.loading import credentials_for
from apps.credentials.masking import Masker
from apps.polling import history
from apps.polling.lookup import records_of
from apps.polling.models import Seen
from apps.polling.trigger import CompiledTrigger, source_ids
from apps.runs.create import default_hold, insert_runs, new_runs

# The source is read in one go, and its records are held in memory meanwhile.
MAX_BACKFILL_RECORDS = 10_000
BACKFILLS_AN_HOUR = 20
BACKFILL_GOES_ON = "The source is taking a while, so this carries on by itself. The runs will show among the others."
_RUN_ALL = "To run every record, those that have run too, set `first_poll: run`, publish and reset."


def count_waiting(automation: Automation) -> int:
    """How many of the baseline's records a backfill could send. Raises ServiceError if it cannot be made."""
    compiled = compiled_version(automation.current_id)
    if not compiled.poll_trigger or compiled.poll_trigger.mode != "records" or compiled.poll_trigger.has_threshold:
        raise ServiceError("This trigger does not fire for each new record, so it has no existing ones to run.")
    if compiled.derived(CompiledTrigger).identity.follows_rows:
        raise ServiceError(f"Rows with no `key` cannot be told from those that have run. {_RUN_ALL}")
    count = _baseline(compiled).count()
    if count > MAX_BACKFILL_RECORDS:
        raise ServiceError(f"Up to {MAX_BACKFILL_RECORDS:,} existing records can be run this way. {_RUN_ALL}")
    return count


def backfill(actor: Actor, automation: Automation) -> int:
    """Reads the source, and starts a run for each baseline record that passes the filter and has none.

    Returns how many. Do not call it inside a transaction.
    """
    actor.require(Role.EDITOR)
    if not automation.poller.has_succeeded:
        raise ServiceError(
            "It has no baseline yet. To run the records that its first poll finds, set `first_poll: run`."
        )
    if not count_waiting(automation):
        return 0
    quota_of(actor.account.pk, timezone.now()).require_storage()
    spend(f"backfill:{actor.account.pk}", BACKFILLS_AN_HOUR, HOUR, "That is a lot of backfills. Try again in an hour.")
    return wait_briefly(actor, partial(_read_and_start, actor, automation), BACKFILL_GOES_ON)


def _baseline(compiled: CompiledVersion) -> QuerySet[Seen]:
    return Seen.objects.of(compiled.account_id).filter(source__in=source_ids(compiled), how=Seen.How.BASELINE)


def _read_and_start(actor: Actor, automation: Automation) -> int:
    compiled = compiled_version(automation.current_id)
    credentials = credentials_for(compiled.credential_refs)
    result = dry_run(
        _reading_every_page(compiled), credentials, 2 * MAX_BACKFILL_RECORDS, spare_request_slots(compiled)
    )
    if error := history.diagnostics_of(result).get("error"):
        raise ServiceError(f"The source could not be read. {error}")
    unsent = {event.key for event in result.events}
    unsent.difference_update(_keys_run_before_baseline(automation, compiled, result.context.masker))
    events = []
    with transaction.atomic():
        # Two backfills take turns here, so that the second finds nothing left.
        Automation.objects.of(actor.account).select_for_update(no_key=True).filter(pk=automation.pk).first()
        for some in chunks(result.events):
            remembered = _baseline(compiled).filter(key__in=[event.key for event in some])
            keys = unsent.intersection(remembered.values_list("key", flat=True))
            keys -= set(automation.runs.filter(key__in=keys, is_test=False).values_list("key", flat=True))
            remembered.filter(key__in=keys).update(how=Seen.How.LISTED)
            events += [replace(event, type="created", previous=None) for event in some if event.key in keys]
        insert_runs(new_runs(compiled, events, result.context.masker, timezone.now(), held=default_hold(compiled)))
        actor.audit(f"ran {len(events):,} existing records of", automation)
    return len(events)


def _keys_run_before_baseline(automation: Automation, compiled: CompiledVersion, masker: Masker) -> Iterator[str]:
    """The keys that the records of earlier runs have now. An edit to `key` makes them differ from the runs' own."""
    identity = compiled.derived(CompiledTrigger).identity
    taken_at = _baseline(compiled).order_by("-seen_at").values("seen_at")[:1]
    runs = automation.runs.filter(is_test=False, created_at__lte=taken_at).exclude(key="")
    for records in chunks(record for _, record in records_of(runs)):
        yield from identity.keys(records, masker)


def _reading_every_page(compiled: CompiledVersion) -> CompiledVersion:
    trigger = compiled.definition["trigger"]
    if not trigger.get("pagination"):
        return compiled
    trigger = trigger | {"pagination": trigger["pagination"] | {"max_pages": MAX_PAGES}}
    source = jsontext.dumps(compiled.definition | {"trigger": trigger})
    return CompiledVersion(compiled.version_id, compiled.automation_id, compiled.account_id, source)
