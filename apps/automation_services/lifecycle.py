"""Making, editing, publishing and removing automations. Each verb returns the notices that go with it."""

from typing import Any

from django.db import IntegrityError, transaction
from django.utils import timezone

from apps.accounts.actors import Actor
from apps.accounts.models import Role
from apps.automation_services.baseline import new_source_fires_existing
from apps.automation_services.list_confirmation import confirm_on_first_use
from apps.automation_services.scheduling import check_schedules, reschedule
from apps.automation_services.secret_hosts import bind_secrets
from apps.automation_services.storage import measure_soon, size_without_runs
from apps.automation_services.switch_version import (
    adds_a_source,
    drops_a_source,
    keeps_replaced_sources,
    note_missing_baseline,
    poll_first_time,
    poll_one_last_time,
    switch_version,
)
from apps.automation_services.web_threads import StillRunning, wait_briefly
from apps.automation_services.written_credentials import move_path_tokens
from apps.automations.compiled import CompiledVersion, compiled_version, current_version
from apps.automations.document import Document
from apps.automations.models import Automation, Version
from apps.automations.notices import cost_notice, missing_credentials
from apps.automations.slugs import without_slug
from apps.automations.versions import check_definition, give_number, new_version, save_version
from apps.billing.metering import Quota, quota_of
from apps.billing.services import check_room
from apps.billing.storage import count_stored
from apps.common.errors import Conflict, Invalid
from apps.common.wording import counted
from apps.polling.models import Poller
from apps.polling.rejected import count_newly_passing
from apps.runs.models import Status, StoreEntry, WebhookKey
from apps.runs.storage import delete_entries, delete_runs, delete_webhook_keys

BASELINE_ON_NEXT_POLL = "The next poll takes a new baseline."
BASELINE_ON_PUBLISHING = "This edit changes what is read, so publishing it will take a new baseline."
BASELINE_AFTER_EDIT = "This edit changes what is read, so it takes a new baseline: existing records start no runs."
PUBLISHING_GOES_ON = "The source is taking a while, so publishing carries on by itself."
FAILED_RUNS_AFTER_EDIT = "Some runs have failed, and polls may no longer find their records. Retry them to be sure."


def check_draft(definition: Any, quota: Quota, automation_id: str) -> Document:
    """The parsed document, if the quota's account could save it. Raises Invalid."""
    document = check_definition(definition, quota.account_id)
    check_schedules(document, quota, automation_id)
    return document


@transaction.atomic
def create(actor: Actor, definition: Any) -> tuple[Automation, list[str]]:
    """Makes a draft."""
    actor.require(Role.EDITOR)
    automation = Automation(account=actor.account)
    document = check_draft(definition, quota_of(actor.account.pk, timezone.now()), automation.pk)
    check_room(actor.account, "automations", Automation.objects.of(actor.account))
    definition, moved = move_path_tokens(actor, without_slug(definition))
    version = new_version(actor, automation, definition)
    automation.name, automation.draft_id = document.name, version.pk
    automation.save(force_insert=True)
    save_version(version)
    _store_slug(automation, document.slug or "")
    Poller.unscoped.create(automation=automation, account_id=actor.account.pk)
    actor.audit("created", automation)
    return automation, moved + bind_secrets(actor, definition) + missing_credentials(compiled_version(version.pk))


def duplicate(actor: Actor, automation: Automation) -> Automation:
    return create(actor, automation.draft.definition | {"name": f"{automation.name[:190]} (copy)"})[0]


def save_draft(actor: Actor, automation: Automation, definition: Any, *, replacing: str | None = None) -> list[str]:
    """Stores the draft, and adds what publishing it would send to the notices. Do not call it inside a transaction."""
    return store_draft(actor, automation, definition, replacing=replacing) + looser_filter_notice(automation)


@transaction.atomic
def store_draft(actor: Actor, automation: Automation, definition: Any, *, replacing: str | None = None) -> list[str]:
    """Replaces the draft. Raises Conflict if `replacing`, the draft that the edit started from, is no longer it.

    A document that does not mention `slug` leaves it as it is, so restoring a version never changes it.
    """
    actor.require(Role.EDITOR)
    document = check_draft(definition, quota_of(actor.account.pk, timezone.now()), automation.pk)
    _lock(automation)
    if "slug" in definition:
        set_slug(actor, automation, document.slug or "")
    definition, moved = move_path_tokens(actor, without_slug(definition))
    if replacing not in (None, automation.draft_id) and automation.draft.definition != definition:
        raise Conflict("Someone has saved another draft since you opened this one.")
    before = current_version(automation)
    version = new_version(actor, automation, definition)
    # Going back to the published text leaves nothing to publish.
    known = (each for each in (automation.draft, automation.published) if each and bytes(each.source) == version.source)
    version = next(known, version)
    if version._state.adding:
        save_version(version)
        actor.audit("edited", document.name)
    automation.draft, automation.name = version, document.name
    automation.save(update_fields=["draft", "name", "updated_at"])

    compiled = compiled_version(version.pk)
    notices = moved + bind_secrets(actor, definition) + missing_credentials(compiled)
    if _passes_over_existing(automation, before, compiled):
        notices.append(BASELINE_ON_PUBLISHING if automation.published_id else BASELINE_AFTER_EDIT)
    if not automation.published_id:
        switch_version(automation, before, compiled)
    return notices


@transaction.atomic
def set_slug(actor: Actor, automation: Automation, slug: str) -> list[str]:
    """Gives it a valid slug, or none. That holds at once, with nothing to publish."""
    actor.require(Role.EDITOR)
    if slug != automation.slug:
        _store_slug(automation, slug)
        actor.audit("changed the slug of", automation)
    return []


def _store_slug(automation: Automation, slug: str) -> None:
    if slug == automation.slug:
        return
    try:
        with transaction.atomic():
            Automation.objects.of(automation.account_id).filter(pk=automation.pk).update(slug=slug)
    except IntegrityError:
        raise Invalid.at("slug", f"Another automation has the slug `{slug}`.") from None
    automation.slug = slug


def looser_filter_notice(automation: Automation) -> list[str]:
    """How many rejected records the draft would let through, if any. Do not call it inside a transaction."""
    draft = compiled_version(automation.draft_id)
    live = current_version(automation) if automation.published_id else None
    if draft.poll_trigger is None or (live and _filter_inputs(live) == _filter_inputs(draft)):
        return []
    estimate = count_newly_passing(draft)
    if not estimate.records:
        return []
    records = ("" if estimate.is_exact else "up to ") + counted(estimate.records, "record")
    hold_above = draft.poll_trigger.hold_above
    if hold_above is not None and estimate.records > hold_above:
        advice = f"If one poll finds more than {hold_above:,}, they are held until you release them."
    else:
        advice = "Set `hold_above` to look them over first."
    return [f"Publishing this draft will start runs for {records} that the filter rejected before. {advice}"]


def _filter_inputs(compiled: CompiledVersion) -> tuple[Any, ...]:
    trigger = compiled.definition["trigger"]
    return trigger.get("filter"), trigger.get("fires_on"), compiled.document.context


def restore(actor: Actor, automation: Automation, version: Version) -> list[str]:
    return save_draft(actor, automation, version.definition)


def publish(actor: Actor, automation: Automation, *, keep_paused: bool = False) -> list[str]:
    """Makes the draft live. It polls if the edit changes what is read, so do not call this inside a transaction.

    With `keep_paused`, a paused automation gets the version, and polls only once it is resumed.
    """
    actor.require(Role.EDITOR)
    notices = confirm_on_first_use(actor, compiled_version(automation.draft_id))
    return notices + publish_without_confirming(actor, automation, keep_paused=keep_paused)


def publish_without_confirming(actor: Actor, automation: Automation, *, keep_paused: bool = False) -> list[str]:
    """`publish`, without confirming an imported event. For a first version it sends no request."""
    actor.require(Role.EDITOR)
    version, before = automation.draft, current_version(automation)
    compiled = compiled_version(version.pk)
    notices = []
    # Publishing may poll, which changes the answer.
    passes_over_existing = _passes_over_existing(automation, before, compiled)
    stays_paused = keep_paused and automation.status == Automation.Status.PAUSED
    if drops_a_source(before, compiled) and automation.published_id and not stays_paused:
        try:
            notices += wait_briefly(
                actor, lambda: _make_live_between_polls(actor, automation, version, keep_paused), PUBLISHING_GOES_ON
            )
        except StillRunning as still_running:
            notices.append(str(still_running))
    else:
        _make_live(actor, automation, version, is_due=True, keep_paused=keep_paused)
    if passes_over_existing:
        notices.append(BASELINE_AFTER_EDIT)
    if drops_a_source(before, compiled) and automation.runs.filter(status=Status.FAILED, is_test=False).exists():
        notices.append(FAILED_RUNS_AFTER_EDIT)
    if not compiled.document.steps:
        notices.append("This automation has no steps, so its runs do nothing.")
    return notices + missing_credentials(compiled) + cost_notice(compiled, quota_of(actor.account.pk, timezone.now()))


def _passes_over_existing(automation: Automation, before: CompiledVersion | None, after: CompiledVersion) -> bool:
    """Whether an edit adds a source whose existing records start no runs."""
    return adds_a_source(before, after) and not new_source_fires_existing(automation, after)


def _make_live_between_polls(actor: Actor, automation: Automation, version: Version, keep_paused: bool) -> list[str]:
    before, compiled = current_version(automation), compiled_version(version.pk)
    notices = []
    if automation.status == Automation.Status.ACTIVE and not keeps_replaced_sources(before, compiled):
        notices += poll_one_last_time(automation)
    _make_live(actor, automation, version, is_due=False, keep_paused=keep_paused)
    if compiled.poll_trigger and automation.status == Automation.Status.ACTIVE:
        notices += poll_first_time(automation)
    return notices


@transaction.atomic
def _make_live(actor: Actor, automation: Automation, version: Version, *, is_due: bool, keep_paused: bool) -> None:
    _lock(automation)
    switch_version(automation, current_version(automation), compiled_version(version.pk))
    give_number(version)
    automation.published = version
    if not (keep_paused and automation.status == Automation.Status.PAUSED):
        automation.status = Automation.Status.ACTIVE
    automation.save(update_fields=["published", "status", "updated_at"])
    reschedule([automation], poll_now=is_due)
    note_missing_baseline(automation)
    actor.audit(f"published version {version.number} of", automation)


@transaction.atomic
def set_schedule(actor: Actor, automation: Automation, schedule: dict[str, Any] | None) -> list[str]:
    """Changes the draft's schedule and the live one, without publishing anything else in the draft."""

    def scheduled(version: Version) -> dict[str, Any]:
        rest = {key: value for key, value in version.definition.items() if key != "schedule"}
        return rest if schedule is None else version.definition | {"schedule": schedule}

    actor.require(Role.EDITOR)
    _lock(automation)
    if (live := automation.published) and scheduled(live) != live.definition:
        check_definition(scheduled(live), actor.account.pk)
        version = new_version(actor, automation, scheduled(live))
        save_version(version)
        give_number(version)
        automation.published = version
        automation.save(update_fields=["published"])
        reschedule([automation])
    store_draft(actor, automation, scheduled(automation.draft))
    return cost_notice(compiled_version(automation.current_id), quota_of(actor.account.pk, timezone.now()))


@transaction.atomic
def pause(actor: Actor, automation: Automation) -> list[str]:
    """Switches it off. Runs that have been started go on."""
    actor.require(Role.EDITOR)
    _lock(automation)
    if automation.status == Automation.Status.ACTIVE:
        _switch(automation, Automation.Status.PAUSED)
        actor.audit("paused", automation)
    return []


def resume(actor: Actor, automation: Automation) -> list[str]:
    """Switches the published version on again, leaving the draft aside. Publishes if nothing is published yet."""
    actor.require(Role.EDITOR)
    if not automation.published_id:
        return publish(actor, automation)
    with transaction.atomic():
        _lock(automation)
        if automation.status != Automation.Status.ACTIVE:
            _switch(automation, Automation.Status.ACTIVE)
            actor.audit("resumed", automation)
    return []


@transaction.atomic
def reset(actor: Actor, automation: Automation) -> list[str]:
    """Forgets every identity. Runs and poll history stay."""
    actor.require(Role.EDITOR)
    _lock(automation)
    Poller.objects.of(automation.account_id).filter(pk=automation.pk).update(lease="", has_succeeded=False)
    automation.sources.all().delete()
    # What arrives before the new baseline never fires, so that is not left to the next fire.
    reschedule([automation], poll_now=True)
    note_missing_baseline(automation)
    actor.audit("reset", automation)
    return [BASELINE_ON_NEXT_POLL]


def delete(actor: Actor, automation: Automation) -> None:
    actor.require(Role.EDITOR)
    erase(automation)
    actor.audit("deleted", automation)


def erase(automation: Automation) -> None:
    with transaction.atomic():
        _lock(automation)
        _switch(automation, Automation.Status.PAUSED)
        Poller.objects.of(automation.account_id).filter(pk=automation.pk).delete()
    delete_runs(automation.runs.all())
    delete_entries(StoreEntry.objects.of(automation.account_id).filter(owner_id=automation.pk))
    delete_webhook_keys(WebhookKey.objects.of(automation.account_id).filter(automation=automation))
    row = Automation.objects.of(automation.account_id).filter(pk=automation.pk)
    freed = size_without_runs(row)
    with transaction.atomic():
        _lock(automation)
        row.delete()
        count_stored({automation.account_id: -freed})
    measure_soon(automation.account_id)


def _lock(automation: Automation) -> None:
    rows = Automation.objects.of(automation.account_id).select_for_update(no_key=True)
    try:
        automation.refresh_from_db(
            from_queryset=rows, fields=["name", "slug", "status", "draft", "published", "dropped_as"]
        )
    except Automation.DoesNotExist:
        raise Conflict("The automation has been deleted.") from None


def _switch(automation: Automation, status: str) -> None:
    automation.status = status
    automation.save(update_fields=["status", "updated_at"])
    reschedule([automation], poll_now=True)
