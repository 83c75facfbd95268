"""Finding the records in a parsed body."""

from collections.abc import Iterator
from typing import Any

import msgspec

from apps.automations.triggers import PollTrigger
from apps.common.errors import ExecutionError
from apps.common.offload import LARGE
from apps.expressions.paths import MISSING, Path, format_path
from apps.expressions.templates import as_text
from apps.outbound.parsers import table_to_records
from apps.outbound.parsers.json import is_lines_type
from apps.outbound.response import OutboundResponse

Record = dict[str, Any]
MAX_SEARCH_DEPTH = 6
MAX_RECORDS_A_PAGE = 100_000
_COLUMN_LISTS = ("columns", "fields", "headers", "columnheaders", "columnnames", "cols")
_SELECTOR_HINT = "Compare the selector with the page's source: what its scripts add is not seen."


class Extracted(msgspec.Struct):
    """The records of one page."""

    records: list[Record]
    # False where the lack of a record says nothing about it.
    is_whole: bool = True
    warning: str = ""
    # The source gave one object, rather than a list that has one record so far.
    is_single: bool = False


def find_records(body: Any, trigger: PollTrigger) -> Extracted:
    """The records at `items`. Raises ExecutionError if the body reports an error instead."""
    if body is None or body == "":
        return Extracted([], is_whole=not trigger.items)
    if trigger.format == "html":
        return _records_of_page(body, trigger)
    if not trigger.items:
        _refuse_error(body)
        return Extracted(_as_records(body, trigger), is_single=_is_single(body, trigger))

    path = Path.parse(trigger.items)
    value = path.get(body)
    if value is MISSING or not value:
        _refuse_error(body)
    if value is MISSING or value is None or value is False or value == "":
        return _nothing_at(path, body, trigger)
    if trigger.columns:
        trigger = _with_current_columns(trigger, Path(path.parts[:-1]).get(body) if len(path.parts) > 1 else body)
    if trigger.format != "xml":  # There an object is one record of a list, and may have any field.
        _refuse_error(value)
    if error := _error_in(body):
        return Extracted(_as_records(value, trigger), False, f"The response also reports an error: {error}")
    return Extracted(_as_records(value, trigger), is_single=trigger.format != "xml" and _is_single(value, trigger))


def lacks_listing(response: OutboundResponse, trigger: PollTrigger) -> bool:
    """Whether a response has no body, where its format has a way to write an empty list. Failing servers do that."""
    is_lines = trigger.format in ("ndjson", "text") or is_lines_type(response.content_type)
    if response.status == 204 or is_lines or (trigger.format == "csv" and trigger.columns):
        return False
    return len(response.body) < LARGE and not response.text.strip()


def without_extras(record: Record) -> Record:
    """A run's record as the source listed it, before `include_body` and `include_request` added to it."""
    return {name: value for name, value in record.items() if name not in ("raw__body", "__request")}


def _is_single(value: Any, trigger: PollTrigger) -> bool:
    return trigger.shape == "list" and not isinstance(value, list)


def _records_of_page(page: dict[str, Any], trigger: PollTrigger) -> Extracted:
    """A sign-in page, an error page or a new design has none of the elements, and says nothing about the records."""
    records = _as_records(page["items"], trigger) if trigger.items else [page]
    if not records:
        warning = f"`items` found no element for `{trigger.items}`. {_SELECTOR_HINT}"
        return Extracted([], page.get("is_emptied", False), warning)
    unfound = [name for name in trigger.fields if all(record[name] is None for record in records)]
    if not unfound:
        return Extracted(records, is_single=not trigger.items)
    warning = f"`fields` found nothing for {', '.join(f'`{name}`' for name in unfound)}. {_SELECTOR_HINT}"
    if len(unfound) == len(trigger.fields):
        return Extracted([], False, warning)
    return Extracted(records, warning=warning, is_single=not trigger.items)


def _nothing_at(path: Path, body: Any, trigger: PollTrigger) -> Extracted:
    parent = Path(path.parts[:-1]).get(body) if len(path.parts) > 1 else MISSING
    _refuse_error(parent)
    lists = [f"`{place}`" for place, _ in lists_in(body) if place][:5]
    if trigger.format == "xml" and parent is not MISSING and not lists:
        # XML has no way to write an empty list but to leave its elements out.
        return Extracted([])
    if lists:
        hint = f"The body has lists at {', '.join(lists)}."
    else:
        hint = "The body is itself a list, so leave `items` out." if isinstance(body, list) else "The body has no list."
    return Extracted([], False, f"`items` found nothing at `{trigger.items}`. {hint}")


def lists_in(value: Any, place: tuple[str, ...] = ()) -> Iterator[tuple[str, list[Any]]]:
    """The paths that `items` could be."""
    if isinstance(value, list):
        yield format_path(place) if place else "", value
    elif isinstance(value, dict) and len(place) < MAX_SEARCH_DEPTH:
        for name, each in value.items():
            yield from lists_in(each, (*place, name))


def _as_records(value: Any, trigger: PollTrigger) -> list[Record]:
    has_members = isinstance(value, list) or (trigger.shape == "map" and isinstance(value, dict))
    if has_members and len(value) > MAX_RECORDS_A_PAGE:
        raise ExecutionError(
            f"The response lists {len(value):,} records, more than the limit of {MAX_RECORDS_A_PAGE:,}. "
            "Narrow the request, or ask for pages with `pagination`."
        )
    if trigger.shape == "map":
        if not isinstance(value, dict | list):
            raise ExecutionError("`shape: map` expects an object of records, but found a single value.")
        # Some stores send an object whose names are all small numbers as a list with gaps.
        entries = value.items() if isinstance(value, dict) else enumerate(value)
        return [_as_record(each) | {"_key": str(name)} for name, each in entries if each is not None]
    if trigger.shape == "rows":
        return _rows(value, trigger.columns)
    if not isinstance(value, list):
        return [] if value == {} else [_as_record(value)]
    return value if set(map(type, value)) <= {dict} else [_as_record(each) for each in value]


def _rows(value: Any, columns: tuple[str, ...]) -> list[Record]:
    if not isinstance(value, list):
        raise ExecutionError("`shape: rows` expects a list of lists whose first names the columns. Check `items`.")
    # A CSV's rows are records already.
    if all(isinstance(row, dict) for row in value):
        records = value
    else:
        records = table_to_records([columns, *value] if columns else value)
    return [record | {"_row": number} for number, record in enumerate(records, 2) if record]


def column_names(parent: dict[str, Any]) -> tuple[str, ...]:
    """The names in a member such as `columns: [id, total]` or `columns: [{name: id}, {name: total}]`."""
    for name, columns in parent.items():
        if isinstance(columns, list) and name.lower().replace("_", "") in _COLUMN_LISTS:
            names = [column.get("name") if isinstance(column, dict) else column for column in columns]
            are_names = all(isinstance(each, str) and each.strip() for each in names)
            if are_names and len({str(each).strip() for each in names}) == len(names):
                return tuple(map(str, names))
    return ()


def _with_current_columns(trigger: PollTrigger, parent: Any) -> PollTrigger:
    """The trigger with the names that stand beside its table, if those show that columns have been moved or added."""
    names = column_names(parent) if isinstance(parent, dict) else ()
    kept = [name for name in trigger.columns if name in names]
    has_moved = any(names.index(name) != trigger.columns.index(name) for name in kept)
    if has_moved or (kept and len(names) != len(trigger.columns)):
        return trigger.model_copy(update={"columns": names})
    return trigger


def _as_record(value: Any) -> Record:
    return value if isinstance(value, dict) else {"value": value}


def _error_in(value: Any) -> str:
    error = isinstance(value, dict) and (value.get("error") or value.get("errors"))
    return as_text(error) if error else ""


def _refuse_error(value: Any) -> None:
    if error := _error_in(value):
        raise ExecutionError(f"The source answered with an error: {error}")
