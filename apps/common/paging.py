"""Pages of rows, newest first. Ids sort by time, so the last id of a page is the cursor for the next."""

from collections.abc import Sequence
from typing import Any

from django.db.models import QuerySet


def page_of(rows: QuerySet, limit: int, before: str | None = None) -> tuple[list[Any], str | None]:
    """The newest rows below the id `before`, and the `before` of the next page if there is one."""
    if before:
        rows = rows.filter(id__lt=before)
    found = list(rows.order_by("-id")[: limit + 1])
    return found[:limit], next_cursor([row.id for row in found], limit)


def next_cursor(ids: Sequence[str], limit: int) -> str | None:
    """The `before` of the next page, given the ids of this one and of at least one more row if there is one."""
    return ids[limit - 1] if len(ids) > limit else None
