"""What runs and stored values count for against a plan's storage, and deleting them to free the room at once."""

from collections import Counter
from collections.abc import Callable

from django.db import transaction
from django.db.models import QuerySet

from apps.billing.storage import count_stored, size_of, sizes_by_account
from apps.runs.files import release_files_of
from apps.runs.models import Answer, Page, Run, StepRecord, StoreEntry, WebhookKey

DELETED_AT_ONCE = 500
# The columns that hold each model's payloads.
_RUN, _STEP, _ANSWER, _PAGE, _ENTRY = ("payload",), ("state",), ("value",), ("body",), ("key", "value")


def size_of_runs(runs: QuerySet[Run]) -> int:
    return size_of(runs, *_RUN) + size_of(_steps_of(runs), *_STEP) + size_of(_answers_of(runs), *_ANSWER)


def _steps_of(runs: QuerySet[Run]) -> QuerySet[StepRecord]:
    return StepRecord.unscoped.filter(run__in=runs.values("pk"))


def _answers_of(runs: QuerySet[Run]) -> QuerySet[Answer]:
    return Answer.unscoped.filter(run__in=runs.values("pk"))


def size_of_pages(pages: QuerySet[Page]) -> int:
    return size_of(pages, *_PAGE)


def size_of_entries(entries: QuerySet[StoreEntry]) -> int:
    return size_of(entries, *_ENTRY)


def delete_entries(entries: QuerySet[StoreEntry]) -> int:
    """Deletes stored values, and returns their number."""
    return _delete(entries, lambda chunk: sizes_by_account(chunk, *_ENTRY))


def delete_runs(runs: QuerySet[Run]) -> int:
    """Deletes runs with their files, and returns their number."""

    def sizes(chunk: QuerySet[Run]) -> Counter[str]:
        steps, answers = sizes_by_account(_steps_of(chunk), *_STEP), sizes_by_account(_answers_of(chunk), *_ANSWER)
        return sizes_by_account(chunk, *_RUN) + steps + answers

    return _delete(runs, sizes, then=release_files_of)


def delete_webhook_keys(keys: QuerySet[WebhookKey]) -> None:
    _delete(keys, sizes_by_account)


def delete_unused_pages(pages: QuerySet[Page]) -> None:
    # Staged events have no runs yet, and may need their pages.
    pages = pages.exclude(automation__staged_events__isnull=False)
    for automation_id in set(pages.values_list("automation", flat=True)):
        in_use = Run.unscoped.filter(automation=automation_id).values("page_id")
        unused = pages.filter(automation=automation_id).exclude(pk__in=in_use)
        _delete(unused, lambda chunk: sizes_by_account(chunk, *_PAGE))


def _delete(
    rows: QuerySet, sizes: Callable[[QuerySet], Counter[str]], then: Callable[[list[str]], None] | None = None
) -> int:
    """With a transaction for each chunk, so that SQLite's one writer is never held for long."""
    deleted = 0
    while keys := list(rows.values_list("pk", flat=True)[:DELETED_AT_ONCE]):
        with transaction.atomic():
            # A row may have changed since, and no longer be one of these.
            keys = list(rows.filter(pk__in=keys).select_for_update(no_key=True).values_list("pk", flat=True))
            # By key alone: with the other conditions, PostgreSQL may read all of an automation's rows for each chunk.
            chunk = rows.model.unscoped.filter(pk__in=keys)
            count_stored({account_id: -size for account_id, size in sizes(chunk).items()})
            chunk.only("pk").delete()
            if then:
                then(keys)
        deleted += len(keys)
    return deleted
