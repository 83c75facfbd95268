"""What runs and stored values count for against a plan's storage, and deleting them to free the room at once."""

from collections.abc import Callable

from django.db import transaction
from django.db.models import QuerySet

from apps.billing.storage import count_stored, size_of
from apps.runs.files import release_files_of
from apps.runs.models import Page, Run, StepRecord, StoreEntry, WebhookKey

_DELETED_AT_ONCE = 500


def size_of_runs(runs: QuerySet[Run]) -> int:
    steps = StepRecord.unscoped.filter(run__in=runs.values("pk"))
    return size_of(runs, "payload", "answer") + size_of(steps, "state")


def size_of_pages(pages: QuerySet[Page]) -> int:
    return size_of(pages, "body")


def size_of_entries(entries: QuerySet[StoreEntry]) -> int:
    return size_of(entries, "key", "value")


def delete_entries(account_id: str, entries: QuerySet[StoreEntry]) -> int:
    """Deletes some of an account's stored values, and returns their number."""
    return _delete(account_id, entries, size_of_entries)


def delete_runs(account_id: str, runs: QuerySet[Run]) -> int:
    """Deletes some of an account's runs with their files, and returns their number."""
    return _delete(account_id, runs, size_of_runs, then=release_files_of)


def delete_webhook_keys(account_id: str, keys: QuerySet[WebhookKey]) -> None:
    _delete(account_id, keys, size_of)


def delete_unused_pages(pages: QuerySet[Page]) -> None:
    # Staged events have no runs yet, and may need their pages.
    pages = pages.exclude(automation__staged_events__isnull=False)
    for account_id, automation_id in set(pages.values_list("automation__account", "automation")):
        in_use = Run.unscoped.filter(automation=automation_id).values("page_id")
        _delete(account_id, pages.filter(automation=automation_id).exclude(pk__in=in_use), size_of_pages)


def _delete(
    account_id: str, rows: QuerySet, size: Callable[[QuerySet], int], then: Callable[[list[str]], None] | None = None
) -> int:
    """With a transaction for each chunk, so that SQLite's one writer is never held for long."""
    deleted = 0
    while keys := list(rows.values_list("pk", flat=True)[:_DELETED_AT_ONCE]):
        with transaction.atomic():
            # A row may have changed since, and no longer be one of these.
            keys = list(rows.filter(pk__in=keys).select_for_update(no_key=True).values_list("pk", flat=True))
            # By key alone: with the other conditions, PostgreSQL may read all of an automation's rows for each chunk.
            chunk = rows.model.unscoped.filter(pk__in=keys)
            count_stored({account_id: -size(chunk)})
            chunk.only("pk").delete()
            if then:
                then(keys)
        deleted += len(keys)
    return deleted
