"""Finding what is stored about a record that someone names: its entry in the trigger's memory, and its runs."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec
from django.db.models import QuerySet

from apps.automations.compiled import CompiledVersion
from apps.automations.models import Automation
from apps.common import jsontext
from apps.common.ids import first_id_at
from apps.credentials.masking import unpack
from apps.polling.extract import Record
from apps.polling.identity import MAX_KEY_LENGTH, Identity, digest_key, key_text, storable_key
from apps.polling.models import Seen, Source
from apps.polling.rows import cells_of
from apps.polling.state import Listing
from apps.polling.trigger import CompiledTrigger, source_ids
from apps.runs import queries
from apps.runs.create import read_events
from apps.runs.models import Run

SHOWN_RUNS = 10
USUAL_POLL_RUNS = 500
# How many of the newest runs are read to find a row by its content.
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


def trace_record(automation: Automation, compiled: CompiledVersion, text: str) -> Trace:
    """Looks up a key, the parts of a compound key with commas between, or a record as JSON."""
    identity = compiled.derived(CompiledTrigger).identity
    value = _as_json(text)
    pasted = without_extras(value) if isinstance(value, dict) else None
    if identity.follows_rows:
        return _trace_row(automation, compiled, text, pasted)
    keys = _keys_of_text(text, value, identity)
    if pasted is not None:
        key = identity.key(pasted)
        keys |= {key, digest_key(key)}
    return _trace_keys(automation, compiled, keys, pasted)


def without_extras(record: Record) -> Record:
    """A run's record as the source listed it, before `include_body` and `include_request` added to it."""
    return {name: value for name, value in record.items() if name not in ("raw__body", "__request")}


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


def _trace_keys(automation: Automation, compiled: CompiledVersion, keys: set[str], pasted: Record | None) -> Trace:
    remembered = list(Seen.unscoped.filter(source__in=source_ids(compiled), key__in=keys))
    arrivals = [seen.seen_at for seen in remembered if seen.how not in (Seen.How.BASELINE, Seen.How.REJECTED)]
    latest = max(remembered, key=lambda seen: seen.seen_at, default=None)
    return Trace(keys, pasted, latest, _runs_with_keys(automation, keys, arrivals))


def _trace_row(automation: Automation, compiled: CompiledVersion, text: str, pasted: Record | None) -> Trace:
    """A key such as `row:7` names a row only within one baseline, so any older run is found by its content."""
    rows = _listed_rows(compiled)
    if pasted is None:
        keys = {storable_key(text.strip())}
        cells = next((each for key, each in rows if key in keys), None)
    else:
        cells = sorted(cells_of(pasted))
        keys = set([key for key, each in rows if each == cells][-SHOWN_RUNS:])
    trace = _trace_keys(automation, compiled, keys, pasted)
    if trace.seen:
        trace.runs = [run for run in trace.runs if run.created_at >= trace.seen.seen_at]
    if cells and not trace.runs:
        trace.runs = _runs_with_cells(automation, cells)
    return trace


def _listed_rows(compiled: CompiledVersion) -> list[tuple[str, list[int]]]:
    """The key of each row in the latest listings, with its cells sorted."""
    rows = []
    for packed in Source.unscoped.filter(pk__in=source_ids(compiled)).values_list("listing", flat=True):
        listing = msgspec.convert(unpack(packed), Listing)
        rows += [(key, sorted(cells)) for key, cells in listing.rows.items()]
    return rows


def _runs_with_cells(automation: Automation, cells: list[int]) -> list[Run]:
    runs = list(automation.runs.filter(is_test=False).exclude(key="").order_by("-pk")[:COMPARED_RUNS])
    ids = [
        run.id
        for run, event in zip(runs, read_events(runs), strict=True)
        if isinstance(event.record, dict) and sorted(cells_of(without_extras(event.record))) == cells
    ]
    return _newest(ids)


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
