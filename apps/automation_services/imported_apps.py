"""Saving and deleting an account's own apps."""

from collections.abc import Iterable

from django.db import transaction
from django.utils import timezone

from apps.accounts.actors import Actor
from apps.accounts.models import Account, Role
from apps.automation_services.storage import size_of_apps
from apps.automations.expansion import parse_expanded
from apps.automations.models import Automation
from apps.billing.metering import quota_of
from apps.billing.storage import count_stored
from apps.catalogue.lookup import Catalogue, Entry, built_in_slugs, words_of
from apps.catalogue.models import ImportedApp, ImportedOperation
from apps.catalogue.schema import Action, App, Event, Kind
from apps.common import jsontext
from apps.common.errors import Conflict, Invalid
from apps.common.schema import StrictModel

ROWS_A_STATEMENT = 500


def save_app(actor: Actor, app: App, operations: Iterable[tuple[Kind, Event | Action]]) -> Entry:
    """Stores an app, in place of any of its slug. Automations that use it follow from their next poll or run.

    Raises Conflict, and changes nothing, if one of them would no longer be valid.
    """
    actor.require(Role.EDITOR)
    row = ImportedApp(account=actor.account, slug=app.slug, source=_source(app))
    rows = [
        ImportedOperation(app=row, kind=kind, name=each.id, words=words_of(each), source=_source(each))
        for kind, each in operations
    ]
    with transaction.atomic():
        _lock(actor.account)
        quota_of(actor.account.pk, timezone.now()).require_storage()
        same_slug = ImportedApp.objects.of(actor.account).filter(slug=app.slug)
        if app.slug in built_in_slugs() and not same_slug.exists():
            raise Invalid.at("slug", "A built-in app has this slug. Choose another.")
        users = _valid_users(actor.account, app.slug)
        freed = size_of_apps(same_slug)
        same_slug.delete()
        row.save(force_insert=True)
        ImportedOperation.unscoped.bulk_create(rows, batch_size=ROWS_A_STATEMENT)
        count_stored({actor.account.pk: size_of_apps(same_slug) - freed})
        for automation in users:
            if problem := _problem_of(automation):
                raise Conflict(f"“{automation}” uses this app, and would no longer work. {problem}")
        actor.audit("imported app", app.slug)
    return Catalogue(actor.account.pk).get(app.slug)


@transaction.atomic
def delete_app(actor: Actor, slug: str) -> None:
    """Raises Conflict for an app that is built in or in use."""
    actor.require(Role.EDITOR)
    _lock(actor.account)
    rows = ImportedApp.objects.of(actor.account).filter(pk=Catalogue(actor.account.pk).get(slug).imported_id)
    if not rows.exists():
        raise Conflict("A built-in app cannot be deleted.")
    users = _valid_users(actor.account, slug)
    count_stored({actor.account.pk: -size_of_apps(rows)})
    rows.delete()
    for automation in users:
        if _problem_of(automation):
            raise Conflict(f"“{automation}” uses this app. Change or delete that first.")
    actor.audit("deleted app", slug)


def _source(model: StrictModel) -> bytes:
    return jsontext.dumps(model.model_dump(by_alias=True, exclude_defaults=True))


def _lock(account: Account) -> None:
    """Makes an account's imports take turns."""
    Account.objects.select_for_update(no_key=True).get(pk=account.pk)


def _valid_users(account: Account, slug: str) -> list[Automation]:
    """The valid automations whose current version may name the app."""
    automations = Automation.objects.of(account).select_related("draft", "published").defer("keys")
    quoted = jsontext.dumps(slug)
    likely = (each for each in automations if quoted in bytes((each.published or each.draft).source))
    return [each for each in likely if not _problem_of(each)]


def _problem_of(automation: Automation) -> str:
    # Past the cache, which must not keep what was compiled from rows that may be rolled back.
    try:
        parse_expanded((automation.published or automation.draft).definition, Catalogue(automation.account_id))
    except Invalid as error:
        return str(error)
    return ""
