"""Finding what is stored about a record that someone names: its entry in the trigger's memory, and its runs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import F, QuerySet

from apps.automations.compiled import CompiledVersion
from apps.automations.models import Automation
from apps.automations.triggers import MAX_URLS
from apps.common import jsontext
from apps.common.db.chunking import CHUNK
from apps.common.ids import first_id_at
from apps.credentials.masking import unpack, unpack_as
from apps.polling.extract import Record, without_extras
from apps.polling.identity import MAX_KEY_LENGTH, Identity, child_key, digest_key, key_text, storable_key
from apps.polling.models import Seen, Source
from apps.polling.rows import Row, cells_of
from apps.polling.state import Listing
from apps.polling.trigger import CompiledTrigger, record_sources
from apps.runs import queries
from apps.runs.models import Run

SHOWN_RUNS = 10
USUAL_POLL_RUNS = 500
# How many of the newest runs are read to find a record by its content.
COMPARED_RUNS = 500


@dataclass
class Trace:
    """What is stored about one record."""

    keys: set[str]
    # The record, if it was given whole.
    pasted: Record | None
    seen: Seen | None
    # The newest first.
    runs: list[Run]
    # Under `each`: whose record it is, and how many other parents have one with the same key.
    parent_key: str = ""
    other_parents: int = 0


def trace_record(automation: Automation, compiled: CompiledVersion, text: str) -> Trace:
    """Looks up a key, the parts of a compound key with commas between, or a record as JSON.

    Under `each`, the parent's key may come first.
    """
    compiled_trigger, sources = compiled.derived(CompiledTrigger), record_sources(compiled)
    identity, parent_key = compiled_trigger.identity, ""
    if compiled_trigger.parents:
        first, rest = _first_part(text)
        if first and sources.filter(parent_key=first).exists():
            sources, parent_key, text = sources.filter(parent_key=first), first, rest
    value = _as_json(text)
    pasted = without_extras(value) if isinstance(value, dict) else None
    if identity.follows_rows:
        return _trace_row(automation, sources, parent_key, text, pasted)
    keys = _keys_of_text(text, value, identity)
    if pasted is not None:
        key = identity.key(pasted)
        keys |= {key, digest_key(key)}
    trace = _trace_keys(automation, sources, parent_key, keys, pasted)
    if trace.seen and trace.seen.how == Seen.How.BASELINE and not (trace.runs or compiled_trigger.parents):
        # Before an edit to `key`, it may have run under another one.
        trace.runs = _runs_of_record(automation, lambda record: identity.key(record) in keys)
    return trace


def records_of(runs: QuerySet[Run]) -> Iterator[tuple[str, Record]]:
    """The id of each run that has a record, with that record as the source listed it."""
    for id, payload in runs.values_list("pk", "payload").iterator(CHUNK):
        if isinstance(record := unpack(payload)[0], dict):
            yield id, without_extras(record)


def _first_part(text: str) -> tuple[str, str]:
    """The first part of a compound key as it would be stored, and the rest."""
    value = _as_json(text)
    if isinstance(value, list) and len(value) == 2:
        return storable_key(key_text(value[0])), key_text(value[1])
    first, comma, rest = text.partition(",")
    return storable_key(first.strip()) if comma else "", rest


def _as_json(text: str) -> Any:
    try:
        return jsontext.loads(text.strip().lstrip("\ufeff"))
    except (ValueError, RecursionError):
        return None


def _keys_of_text(text: str, value: Any, identity: Identity) -> set[str]:
    """Every stored key that the text could mean. One that holds a secret is stored as a digest."""
    plain = text.strip()
    keys = {storable_key(text), storable_key(plain), digest_key(plain)}
    if len(plain) <= MAX_KEY_LENGTH:
        keys.add(jsontext.storable(plain))  # A key that was copied from a run is in its stored form already.
    if len(identity.paths) > 1 and not isinstance(value, dict):
        parts = value if isinstance(value, list) else [part.strip() for part in plain.split(",")]
        keys.add(storable_key(jsontext.dumps([key_text(part) for part in parts]).decode()))
    return keys


def _trace_keys(
    automation: Automation, sources: QuerySet[Source], parent_key: str, keys: set[str], pasted: Record | None
) -> Trace:
    found = Seen.unscoped.filter(source__in=sources, key__in=keys).annotate(parent_key=F("source__parent_key"))
    remembered = list(found.order_by("-seen_at")[:MAX_URLS])
    trace = Trace(keys, pasted, None, [], parent_key)
    if remembered:
        trace.seen, trace.parent_key = remembered[0], remembered[0].parent_key
    if trace.parent_key:
        trace.keys = {child_key(trace.parent_key, key) for key in keys}
        trace.other_parents = found.exclude(parent_key=trace.parent_key).count()
    arrivals = [seen.seen_at for seen in remembered if seen.how not in (Seen.How.BASELINE, Seen.How.REJECTED)]
    trace.runs = _runs_with_keys(automation, trace.keys, arrivals)
    return trace


def _trace_row(
    automation: Automation, sources: QuerySet[Source], parent_key: str, text: str, pasted: Record | None
) -> Trace:
    """A key such as `row:7` names a row only within one baseline, so any older run is found by its content."""
    rows = _listed_rows(sources)
    if pasted is None:
        keys = {storable_key(text.strip())}
        cells = next((row.cells for row in rows if row.key in keys), None)
    else:
        cells = sorted(cells_of(pasted))
        same = [row for row in rows if row.cells == cells][-SHOWN_RUNS:]
        keys, sources = {row.key for row in same}, sources.filter(pk__in={row.source_id for row in same})
    trace = _trace_keys(automation, sources, parent_key, keys, pasted)
    if trace.seen:
        trace.runs = [run for run in trace.runs if run.created_at >= trace.seen.seen_at]
    if cells and not trace.runs:
        trace.runs = _runs_of_record(automation, lambda record: sorted(cells_of(record)) == cells)
    return trace


class _ListedRow(NamedTuple):
    source_id: str
    key: str
    # Sorted.
    cells: Row


def _listed_rows(sources: QuerySet[Source]) -> Iterator[_ListedRow]:
    """The rows of the latest listings."""
    for source_id, packed in sources.values_list("pk", "listing").iterator(20):
        for key, cells in unpack_as(packed, Listing).rows.items():
            yield _ListedRow(source_id, key, sorted(cells))


def _runs_of_record(automation: Automation, is_it: Callable[[Record], bool]) -> list[Run]:
    """Those of the newest runs whose record is the one sought, whatever their key."""
    runs = automation.runs.filter(is_test=False).exclude(key="").order_by("-pk")[:COMPARED_RUNS]
    return _newest([id for id, record in records_of(runs) if is_it(record)])


def _runs_with_keys(automation: Automation, keys: set[str], arrivals: list[datetime]) -> list[Run]:
    """Keys have no index, so this looks among the newest runs and among those of the polls that found the record."""
    recent, edge = queries.search_window(automation.runs.all())
    ids = _matching(recent, keys)
    if edge:
        for moment in arrivals:
            ids += _matching_in_poll_at(moment, automation, keys)
    return _newest(ids)


def _matching_in_poll_at(moment: datetime, automation: Automation, keys: set[str]) -> list[str]:
    start, size = first_id_at("run", moment), min(USUAL_POLL_RUNS, queries.SEARCH_WINDOW)
    while True:
        later = automation.runs.filter(pk__gt=start)
        last = later.order_by("pk").values_list("pk", "created_at")[size - 1 : size].first()
        ids = _matching(later.filter(pk__lte=last[0]) if last else later, keys)
        # A poll's runs all bear the time at which it began.
        if ids or last is None or last[1] > moment:
            return ids
        start, size = last[0], queries.SEARCH_WINDOW


def _matching(runs: QuerySet[Run], keys: set[str]) -> list[str]:
    return sorted(runs.filter(key__in=keys, is_test=False).values_list("pk", flat=True))[-SHOWN_RUNS:]


def _newest(ids: list[str]) -> list[Run]:
    return list(Run.unscoped.filter(pk__in=ids).order_by("-pk")[:SHOWN_RUNS])
