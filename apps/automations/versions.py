"""Checking a document, and making and numbering versions of it."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any, NamedTuple

from django.db.models import Max
from django.utils import timezone

from apps.accounts.actors import Actor
from apps.automations.document import Document
from apps.automations.expansion import parse_expanded
from apps.automations.models import Automation, Version
from apps.automations.references import check_expressions, check_references
from apps.automations.wait_links import check_waits
from apps.billing.storage import take_storage
from apps.catalogue.lookup import Catalogue
from apps.common import jsontext
from apps.common.db.prepared import IDS, PreparedQuery
from apps.common.documents import plain
from apps.common.durations import parse_duration


def check_definition(definition: Any, account_id: str | None = None) -> Document:
    """The parsed document, after every check that saving makes. Raises Invalid.

    With no account it needs no database, and passes over the parts that name an app which is not built in.
    """
    definition = plain(definition)
    document = parse_expanded(definition, Catalogue(account_id))
    check_references(definition.get("steps", ()))
    check_expressions(definition)
    check_waits(document.steps, definition.get("steps", ()))
    return document


def new_version(actor: Actor, automation: Automation, definition: dict[str, Any]) -> Version:
    """A version that is not saved yet, because an automation and its first version refer to each other."""
    source = jsontext.dumps(definition)
    return Version(account=actor.account, automation_id=automation.pk, source=source, author=actor.name)


def save_version(version: Version) -> None:
    """Stores a new version, and counts its size. Raises StorageFull."""
    take_storage(version.account_id, len(version.source))
    version.save(force_insert=True)


def give_number(version: Version) -> None:
    """Marks a version as published, with its automation's next number, unless it has been before."""
    if version.number is not None:
        return
    versions = Version.objects.of(version.account_id).filter(automation=version.automation_id)
    version.number = versions.aggregate(latest=Max("number", default=0))["latest"] + 1
    version.published_at = timezone.now()
    if silence := version.definition.get("alert_after_silence"):
        version.alert_after_silence = timedelta(seconds=parse_duration(silence))
    version.save(update_fields=["number", "published_at", "alert_after_silence"])


class _Published(NamedTuple):
    id: str
    published_id: str


_published = PreparedQuery(Automation.unscoped.filter(pk__in=IDS, published__isnull=False), _Published)


def published_version_ids(automation_ids: Iterable[str]) -> dict[str, str]:
    """The id of each automation's published version. A claim asks once it has its locks.

    Joined to the statement that locks, PostgreSQL would give the version from before a publish that ended meanwhile.
    """
    return dict(_published.rows(ids=automation_ids))
