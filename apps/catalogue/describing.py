"""Apps as the API and the tools show them."""

from typing import Any

from apps.catalogue.inputs import json_schema
from apps.catalogue.lookup import Entry
from apps.catalogue.schema import Event, Kind, Operation
from apps.catalogue.sign_in import ways_to_sign_in

# Of each kind, for each app in a list of apps. An imported one can have thousands.
LISTED_OPERATIONS = 50


def describe_app(entry: Entry, search: str = "", limit: int | None = None) -> dict[str, Any]:
    """The app with its events and actions, or the first `limit` of each that match `search`."""
    app = entry.app
    return {
        "slug": app.slug,
        "name": app.name,
        "summary": app.summary,
        "is_imported": bool(entry.imported_id),
        "checked": app.checked and app.checked.model_dump(),
        "needs_connection": app.needs_connection,
        "sign_in": [
            {"id": each.id, "title": each.title, "help": each.help, "inputs": json_schema(each.inputs)}
            for each in ways_to_sign_in(entry)
        ],
        "event_count": entry.count(Kind.EVENT),
        "action_count": entry.count(Kind.ACTION),
        "events": [describe_operation(each) for each in entry.operations(Kind.EVENT, search, limit)],
        "actions": [describe_operation(each) for each in entry.operations(Kind.ACTION, search, limit)],
    }


def describe_operation(operation: Operation) -> dict[str, Any]:
    return {
        "id": operation.id,
        "title": operation.title,
        "description": operation.description,
        "inputs": json_schema(operation.inputs),
        "sample": operation.sample,
        "reading": describe_reading(operation) if isinstance(operation, Event) and operation.described else None,
    }


def describe_reading(event: Event) -> dict[str, Any]:
    """How an imported event's list is read, and whether a real response has borne that out."""
    reading = {name: event.trigger.get(name) for name in ("items", "key", "pagination")}
    return reading | {"confirmed": not event.is_unconfirmed}
