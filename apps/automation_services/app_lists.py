"""Reading from an app's service while someone waits: the choices for an input, and the test of a connection."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from apps.accounts.actors import Actor
from apps.accounts.models import Role
from apps.automation_services.on_demand import sample_records
from apps.catalogue.lookup import Catalogue, Entry, ListCatalogue
from apps.catalogue.schema import Kind
from apps.common.errors import Conflict, Invalid
from apps.expressions.paths import MISSING, Path
from apps.expressions.templates import DataTemplate, as_text

MAX_CHOICES = 500


class Choice(NamedTuple):
    value: Any
    label: str


def fetch_choices(
    actor: Actor, slug: str, kind: Kind, id: str, name: str, connection: str | None, given: Mapping[str, Any]
) -> list[Choice]:
    """What the service offers for the input `name` of an event or action. Raises ServiceError.

    `given` is the `with` so far, because a choice can depend on another input, as a sheet does on its spreadsheet.
    """
    actor.require(Role.EDITOR)
    entry = Catalogue(actor.account.pk).get(slug)
    operation = entry.operation(kind, id)
    if operation is None:
        raise Invalid.at(kind, f"{entry.app.name} has no such {kind}.")
    choices = operation.inputs[name].choices if name in operation.inputs else None
    if choices is None:
        raise Invalid.at("input", "This is no input whose choices are fetched.")
    value_path, label_paths = Path.parse(choices.value), [Path.parse(each) for each in choices.label]
    found = {}
    for record in _read_list(actor, entry, choices.list, connection, given, MAX_CHOICES):
        value = value_path.get(record)
        if value is not MISSING and value is not None:
            labels = (as_text(path.get(record)) for path in label_paths)
            found[as_text(value)] = Choice(value, next(filter(None, labels), as_text(value)))
    return sorted(found.values(), key=lambda choice: choice.label.casefold())


def try_connection(actor: Actor, slug: str, connection: str) -> str:
    """Who the service says has signed in, which may be empty. Raises ServiceError if it refuses the connection."""
    actor.require(Role.EDITOR)
    entry = Catalogue(actor.account.pk).get(slug)
    test = entry.app.test
    if test is None:
        raise Conflict(f"{entry.app.name} has no way to test a connection other than to use it.")
    records = _read_list(actor, entry, test.list, connection, {}, 1)
    return as_text(Path.parse(test.label).get(records[0]))[:200] if records and test.label else ""


def _read_list(
    actor: Actor, entry: Entry, id: str, connection: str | None, given: Mapping[str, Any], count: int
) -> list[Any]:
    listing = entry.listing(id)
    if listing is None:
        raise Conflict(f"{entry.app.name} has no list called `{id}`.")
    if entry.app.needs_connection and not connection:
        raise Conflict("Choose a connection first.")
    known = {name: given[name] for name in listing.inputs if name in given and _is_constant(given[name])}
    for name, each in listing.inputs.items():
        if each.required and each.is_blank(known.get(name)):
            raise Conflict(f"Choose the {each.title.lower()} first.")
    trigger = {"type": "app", "app": entry.app.slug, "event": id, "connection": connection, "with": known}
    return sample_records(actor, {"trigger": trigger}, count, ListCatalogue(actor.account.pk))


def _is_constant(value: Any) -> bool:
    try:
        return DataTemplate.parse(value).is_constant
    except ValueError:
        return False
