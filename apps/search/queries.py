"""Answering a search."""

import re
import time
from collections.abc import Iterator
from dataclasses import replace

from django.db.models import QuerySet, Value
from django.db.models.functions import Concat

from apps.common.ids import PATTERN
from apps.common.jsontext import storable
from apps.common.paging import next_cursor
from apps.runs.models import Run, Status
from apps.runs.queries import LATEST, RunPage, RunQuery, find_runs, newest_id, search_window
from apps.search.indexing import BLOCK_RUNS, indexed_until, read_lines
from apps.search.models import SearchBlock
from apps.search.text import normalize

# After this long, a search answers with what it has found, and says where to go on.
SEARCH_SECONDS = 5
BLOCKS_AT_ONCE = 50
STATUSES_WITH_ERRORS = [status for status in Status if status not in (Status.SUCCEEDED, Status.STOPPED)]


def search_runs(query: RunQuery, text: str, limit: int) -> RunPage:
    """The query's runs that have the text in their record, key or error, or as their own or their poll's id.

    They come newest first. An empty text matches every run.
    """
    needle, text = normalize(text), storable(text).strip()
    if not needle:
        return find_runs(query, limit)
    kind, _, moment = text.partition("_") if re.fullmatch(PATTERN, text) else ("", "", "")
    if kind == "run" and (named := list(query.runs_among([text]))):
        return RunPage(named, None)
    if kind == "poll":
        # Ids sort by time, and a poll's runs are made after it.
        runs, stopped_at = search_window(query.runs().filter(pk__gte=f"run_{moment}"))
        run_ids = _ids_of(runs.filter(poll_id=text), limit + 1)
    else:
        run_ids, stopped_at = _search_records(query, needle, limit + 1)
        run_ids = sorted({*run_ids, *_search_errors(query, text, stopped_at, limit + 1)}, reverse=True)
    page = query.runs_among(run_ids[:limit]).order_by("-pk")
    return RunPage(list(page), next_cursor(run_ids, limit) or stopped_at)


def _search_records(query: RunQuery, needle: bytes, count: int) -> tuple[list[str], str | None]:
    """The ids of the newest matches, `count` or more if there are as many, and the id at which the search stopped."""
    deadline = time.monotonic() + SEARCH_SECONDS
    found: list[str] = []
    # Blocks hold all of an account's runs. Starting again from the query's next run skips those that it has none in.
    while next_id := newest_id(query):
        candidates, stopped_at = _scan(_blocks(query, next_id), needle, count, deadline)
        found += query.runs_among(candidates).values_list("pk", flat=True)
        if not stopped_at:
            break
        if len(found) >= count or time.monotonic() > deadline:
            return found, stopped_at
        query = replace(query, before=stopped_at)
    return found, None


def _scan(blocks: Iterator[SearchBlock], needle: bytes, count: int, deadline: float) -> tuple[list[str], str]:
    """Reads until it has `count` matches or the time is up. Returns them, and where it stopped unless at the end."""
    run_ids: list[str] = []
    for block in blocks:
        run_ids += block.matching_run_ids(needle)
        if len(run_ids) >= count or time.monotonic() > deadline:
            return run_ids, block.start
    return run_ids, ""


def _blocks(query: RunQuery, from_id: str) -> Iterator[SearchBlock]:
    """Blocks that hold all of the query's runs, from that one backwards."""
    runs = query.runs_with_status([query.status]) if query.status else query.runs()
    if not runs[BLOCK_RUNS:].exists():
        # They are so few that reading them is quicker than reading all of the account's blocks.
        yield from _unsaved_blocks(runs)
        return
    # A block that is stored meanwhile is left out, so that no run is read twice.
    boundary = indexed_until(query.account_id)
    yield from _unsaved_blocks(Run.objects.of(query.account_id).filter(pk__gte=boundary, pk__lte=from_id))
    stored = SearchBlock.objects.of(query.account_id).filter(end__lte=boundary).order_by("-start")
    blocks = list(stored.filter(start__lte=from_id)[:1])
    while blocks:
        yield from blocks
        blocks = list(stored.filter(start__lt=blocks[-1].start)[:BLOCKS_AT_ONCE])


def _unsaved_blocks(runs: QuerySet[Run]) -> Iterator[SearchBlock]:
    before = LATEST
    while lines := read_lines(runs.filter(pk__lt=before).order_by("-pk")):
        before = min(lines)
        block = SearchBlock(start=before)
        block.set_lines(lines)
        yield block


def _search_errors(query: RunQuery, text: str, oldest_id: str | None, count: int) -> list[str]:
    """An error changes as its run is retried, so errors are in no block, and are read from the runs."""
    runs = query.runs_with_status(STATUSES_WITH_ERRORS).filter(pk__gte=oldest_id or "")
    return _ids_of(runs.filter(error__icontains=text), count)


def _ids_of(runs: QuerySet[Run], count: int) -> list[str]:
    """The ids of the newest few."""
    # Sorted by the bare column, a database would read every run in id order, hoping for early matches.
    newest_first = Concat("pk", Value("")).desc()
    return list(runs.order_by(newest_first).values_list("pk", flat=True)[:count])
