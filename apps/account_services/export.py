"""All that an account holds, as JSON Lines. Credentials are named and never included."""

from collections.abc import Iterator
from typing import Any

from django.db.models import F, QuerySet
from django.utils import timezone

from apps.accounts import rates
from apps.accounts.actors import Actor
from apps.accounts.models import Account, ApiKey, AuditEntry, Member, Role
from apps.automation_services.stored_values import entry_as_data
from apps.automations.models import Automation, DraftSamples, Version
from apps.catalogue.models import ImportedApp, ImportedOperation
from apps.common import jsontext
from apps.common.durations import HOUR
from apps.credentials.models import Connection, Secret
from apps.oauth_provider.models import Grant
from apps.runs import reports
from apps.runs.files import as_value
from apps.runs.models import Run, StoredFile, StoreEntry

EXPORTS_AN_HOUR = 5
PAGE = 100


def export_account(actor: Actor) -> Iterator[bytes]:
    """The export's lines. The checks are made at once, and the rows are read as the lines are consumed."""
    actor.require(Role.OWNER, even_if_suspended=True)
    message = f"An account can be exported {EXPORTS_AN_HOUR} times an hour."
    rates.spend(f"export:{actor.account.pk}", EXPORTS_AN_HOUR, HOUR, message)
    actor.audit("exported the account")
    return (jsontext.dumps({"kind": kind} | row) + b"\n" for kind, row in _rows(actor.account))


def _rows(account: Account) -> Iterator[tuple[str, dict[str, Any]]]:
    yield "account", _fields(account, "id", "name", "timezone", "allows_language_model", "created_at")
    grants = Grant.objects.of(account).annotate(name=F("client__name"), email=F("member__user__email"))
    for kind, rows, names in (
        ("member", Member.objects.of(account).annotate(email=F("user__email")), ("email", "role", "joined_at")),
        ("api_key", ApiKey.objects.of(account), ("name", "role", "created_at", "last_used_at")),
        ("mcp_client", grants, ("name", "email", "role", "created_at", "last_used_at")),
        ("secret", Secret.objects.of(account).defer("value"), ("name", "hosts", "any_host")),
        ("connection", Connection.objects.of(account).defer("settings", "tokens"), ("name", "type", "hosts")),
        ("app", ImportedApp.objects.of(account), ("id", "slug", "definition")),
        ("app_operation", ImportedOperation.objects.of(account), ("app_id", "definition")),
        ("automation", Automation.objects.of(account), ("id", "slug", "name", "status", "draft_id", "published_id")),
        ("version", Version.objects.of(account), ("id", "automation_id", "number", "author", "definition")),
        ("samples", DraftSamples.objects.of(account), ("automation_id", "samples")),
        ("audit", AuditEntry.objects.of(account), ("at", "actor", "action", "subject")),
    ):
        for page in _pages(rows):
            yield from ((kind, _fields(row, *names)) for row in page)
    for page in _pages(StoreEntry.objects.of(account).exclude(expires_at__lte=timezone.now())):
        for entry in page:
            automation_id = None if entry.owner_id == account.pk else entry.owner_id
            yield "stored_value", {"automation_id": automation_id} | entry_as_data(entry)
    for page in _pages(StoredFile.objects.of(account).filter(delete_after=None)):
        yield from (("file", as_value(file)) for file in page)
    for page in _pages(Run.objects.of(account)):
        for run, summary in zip(page, reports.summaries(page), strict=True):
            yield "run", summary | {"steps": reports.steps(run)}
    # A download that was cut short lacks this line.
    yield "end", {}


def _fields(row: object, *names: str) -> dict[str, Any]:
    return {name: getattr(row, name) for name in names}


def _pages(rows: QuerySet) -> Iterator[list[Any]]:
    """The rows, a page at a time. No cursor stays open, so a slow download holds nothing in the database."""
    rest = rows = rows.order_by("pk")
    while page := list(rest[:PAGE]):
        yield page
        rest = rows.filter(pk__gt=page[-1].pk)
