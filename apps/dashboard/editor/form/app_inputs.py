"""The inputs of an app's event or action, as ordinary fields in place of `with`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from apps.catalogue.inputs import Input
from apps.catalogue.lookup import Catalogue
from apps.catalogue.schema import App, Kind, Operation
from apps.dashboard.editor.form.specs import Spec
from apps.expressions.templates import as_text

# Optional inputs past this many inputs are folded away.
INPUTS_IN_VIEW = 5

_KINDS = {"string": "text", "integer": "number", "number": "number", "array": "data", "object": "json", None: "json"}


class NamedOperation(NamedTuple):
    app: App
    kind: Kind
    operation: Operation


def operation_named_by(part: Mapping[str, Any], catalogue: Catalogue) -> NamedOperation | None:
    """What a trigger or step names, if it is of an app and names something that exists."""
    if part.get("type") != "app":
        return None
    kind = Kind.EVENT if "event" in part else Kind.ACTION
    entry = catalogue.find(str(part.get("app")))
    operation = entry.operation(kind, str(part.get(kind))) if entry else None
    return NamedOperation(entry.app, kind, operation) if entry and operation else None


def with_app_inputs(spec: Spec, part: Mapping[str, Any], catalogue: Catalogue) -> Spec:
    found = operation_named_by(part, catalogue)
    if found is None or "with" not in spec.fields:
        return spec
    inputs = enumerate(found.operation.inputs.items())
    fields = {name: _spec_of(each, is_in_view=index < INPUTS_IN_VIEW) for index, (name, each) in inputs}
    spec = spec.with_field("with", kind="group", label="", fields=fields)
    return spec.with_field("connection", required=found.app.needs_connection)


def _spec_of(each: Input, *, is_in_view: bool) -> Spec:
    is_required = each.required and each.default is None
    shared: dict[str, Any] = {
        "label": each.title,
        "help": each.help,
        "required": is_required,
        "section": "" if is_required or is_in_view else "More inputs",
    }
    if each.enum or each.type == "boolean":
        options = {as_text(value): as_text(value) for value in each.enum} or {"true": "Yes", "false": "No"}
        blank = "Choose…" if each.default is None else f"Default ({as_text(each.default)})"
        return Spec("choice", options={"": blank} | options, **shared)
    return Spec(
        _KINDS[each.type],
        placeholder=as_text(each.example if each.default is None else each.default),
        lines=4 if each.format == "multiline" else 1,
        offers="placeholders",
        has_choices=each.choices is not None,
        **shared,
    )
