"""What the open panel offers to insert: the fields that its part of the document can read, with their values."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from apps.automation_services.app_connections import connections_for
from apps.automation_services.sample_scopes import SampleScopes
from apps.automations.flow import loops_around
from apps.automations.typos import UNKNOWN
from apps.common.jsontext import storable
from apps.credentials.models import Connection, Secret
from apps.dashboard.editor.diagram import Diagram
from apps.dashboard.editor.form.app_inputs import operation_named_by
from apps.dashboard.editor.state import TRIGGER, EditorState
from apps.dashboard.editor.tables import example_values, excerpt
from apps.expressions.jsonata import path_expression
from apps.expressions.names import PLACEHOLDERS, VARIABLES, Usable
from apps.expressions.paths import Parts, format_path

_IN_STEPS = (Usable.STEPS, Usable.OUTCOME)


class Offer(NamedTuple):
    """One entry in the picker."""

    label: str
    hint: str
    # What is inserted: into a text, into JSONata, and as a rule's field. Empty where it cannot be.
    template: str
    expression: str = ""
    path: str = ""
    # Its name as a member of a JSON body.
    key: str = ""


class OfferGroup(NamedTuple):
    """A heading in the picker. `editor-picker.js` shows it for the fields of the parts that it is `usable_in`."""

    title: str
    usable_in: Sequence[Usable]
    offers: list[Offer]
    note: str = ""


def suggestions(editor: EditorState, scopes: SampleScopes, diagram: Diagram) -> dict[str, Any]:
    """The sources of values to insert, and the lists that plain inputs choose from."""
    account_id = editor.automation.account_id
    sources = [*_data(editor, scopes, diagram), *_constants(scopes), _placeholders(account_id)]
    card = diagram.by_place.get(editor.panel)
    connections = list(Connection.objects.of(account_id).order_by("name").defer("settings", "tokens"))
    if card and card.app:
        connections = connections_for(editor.automation.account, card.app)
    fields = example_values(scopes.samples.records)
    hints = {storable(format_path(parts)): _hint(value) for parts, value in fields.items()}
    field_offers = [Offer(path, hint, path) for path, hint in hints.items()]
    connection_offers = [Offer(each.name, each.type, each.name) for each in connections]
    lists = {
        "fields": OfferGroup("", (), field_offers, "" if fields else "Fetch samples to see their fields."),
        "connections": OfferGroup("", (), connection_offers, "" if connections else "Add one under Connections."),
    }
    return {"sources": list(map(_as_data, sources)), "lists": {name: _as_data(each) for name, each in lists.items()}}


def _data(editor: EditorState, scopes: SampleScopes, diagram: Diagram) -> Iterator[OfferGroup]:
    """The nearest first: the step's own answer, the loop's element, the record, and the steps before."""
    place = editor.panel
    is_step = place in scopes.tests.steps
    if is_step:
        scope, own = scopes.of_step(place), scopes.of_outcome(place).variables["response"]
        if own is not None:
            note = "Test this step to see the fields of its answer." if own is UNKNOWN else ""
            yield OfferGroup(
                "This step’s answer", (Usable.OUTCOME,), _offers(("response",), [own], "The whole answer"), note
            )
        if loops_around(place):
            elements = scope.known.variables["item"]
            yield OfferGroup("The loop’s element", _IN_STEPS, _offers(("item",), elements, "The whole element"))
    yield _record(editor, scopes, diagram)
    if parent := scopes.of_request().variables.get("parent"):
        offers = _offers(("parent",), [parent], "The whole parent")
        yield OfferGroup("The record’s parent", tuple(Usable), offers if is_step else _not_for_rules(offers))
    if is_step:
        for node in scopes.tests.flow.steps_before(place):
            card, output = diagram.by_place[node.place], scopes.output_of(node.place)
            if output is not None:
                test, note = scopes.tests.results.get(node.place), ""
                if not (test and test.has_succeeded):
                    output, note = _example(editor, node.step, output, "Test that step to see what it gives.")
                offers = _offers(("results", node.step["id"]), [output], "The whole output")
                yield OfferGroup(f"{card.number}. {card.title}", _IN_STEPS, offers, note)
    for name, variable in VARIABLES.items():
        offers = [_offer((name, field), hint) for field, hint in variable.fields.items()]
        if offers:
            usable_in = (*variable.usable_in, *(_IN_STEPS if Usable.STEPS in variable.usable_in else ()))
            yield OfferGroup(variable.description, usable_in, offers if is_step else _not_for_rules(offers))


def _record(editor: EditorState, scopes: SampleScopes, diagram: Diagram) -> OfferGroup:
    samples, note = scopes.samples, ""
    if samples.event:
        records = [samples.event.record, *samples.records]
    else:
        example, note = _example(editor, scopes.definition["trigger"], UNKNOWN, "Give the trigger a sample to see it.")
        records = [example]
    offers = _offers(("trigger",), records, "The whole record")
    if editor.panel == TRIGGER:
        offers = [offer._replace(path=offer.path.removeprefix("trigger").removeprefix(".")) for offer in offers]
    return OfferGroup(f"1. {diagram.trigger.title}", (Usable.FILTER, *_IN_STEPS), offers, note)


def _example(editor: EditorState, part: dict[str, Any], otherwise: Any, advice: str) -> tuple[Any, str]:
    """What stands in for a real record or output, and the note that says so."""
    found = operation_named_by(part, editor.catalogue)
    if found and found.operation.sample:
        return found.operation.sample, f"These values are examples. {advice}"
    return otherwise, advice


def _constants(scopes: SampleScopes) -> Iterator[OfferGroup]:
    offers = _offers(("context",), [scopes.definition.get("context")], "")[:-1]
    if offers:
        yield OfferGroup("Constants", tuple(Usable), _not_for_rules(offers))


def _placeholders(account_id: str) -> OfferGroup:
    names = Secret.objects.of(account_id).order_by("name").values_list("name", flat=True)
    offers = [Offer(name, "Secret", "${" + name + ".SECRET}", key=name) for name in names]
    offers += [
        Offer(name, each.description, "${" + name + "}", key=name.lower()) for name, each in PLACEHOLDERS.items()
    ]
    return OfferGroup("Secrets and IDs", (Usable.REQUEST, Usable.STEPS), offers)


def _offers(start: Parts, values: list[Any], whole: str) -> list[Offer]:
    """The fields of some values, and then the value itself."""
    offers = [
        _offer((*start, *parts), _hint(value))._replace(label=storable(format_path(parts)))
        for parts, value in example_values(values).items()
    ]
    return [
        *offers,
        _offer(start, _hint(values[0]))._replace(label=whole, key="" if start == ("trigger",) else str(start[-1])),
    ]


def _offer(parts: Parts, hint: str) -> Offer:
    expression = storable(path_expression(parts))
    name = storable(str(parts[-1]))
    return Offer(name, hint, "{{ " + expression + " }}", expression, storable(format_path(parts)), name)


def _not_for_rules(offers: list[Offer]) -> list[Offer]:
    """The offers without their paths, because a filter's rule can name only a record's fields."""
    return [offer._replace(path="") for offer in offers]


def _hint(value: Any) -> str:
    if isinstance(value, list):
        return f"A list of {len(value):,}"
    if isinstance(value, dict):
        return excerpt(", ".join(value))
    return "" if value is UNKNOWN else excerpt(value)


def _as_data(source: OfferGroup) -> dict[str, Any]:
    return source._asdict() | {"offers": [offer._asdict() for offer in source.offers]}
