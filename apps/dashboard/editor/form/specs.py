"""What the forms hold. The document's schema says which fields there are, and `wording.yaml` how they read."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from apps.automations.document import TRIGGER_TYPES, Document
from apps.automations.steps import step_types
from apps.common.documents import read_document
from apps.common.schema import StrictModel
from apps.expressions.operators import OPERATORS
from apps.expressions.paths import MISSING

Schema = dict[str, Any]

_KINDS = {"string": "text", "integer": "number", "number": "number", "boolean": "switch"}


@dataclass(frozen=True)
class Spec:
    """The description of one field: its kind of control, its words, and the fields below it."""

    kind: str = "text"
    label: str = ""
    help: str = ""
    # What a step type is for, as the menu of steps says it.
    purpose: str = ""
    placeholder: str = ""
    default: Any = MISSING
    required: bool = False
    options: Mapping[str, str] = field(default_factory=dict)
    # The options that cannot be chosen together with another.
    alone: Sequence[str] = ()
    fields: Mapping[str, "Spec"] = field(default_factory=dict)
    item: "Spec | None" = None
    # The heading that it is folded away under. Without one it is always in view.
    section: str = ""
    # It applies only while each of these neighbours holds one of these values.
    when: Mapping[str, list[str]] = field(default_factory=dict)
    # For a choice that is no part of the document: it picks which of its neighbours is given.
    picks_neighbour: bool = False
    # Of the 12 columns of a wide screen.
    width: int = 12
    lines: int = 1
    # `placeholders`, or the name of a list of suggestions.
    offers: str = ""
    # The words on the button that adds a row, and what a new row holds.
    add: str = "Add"
    starter: Any = MISSING
    # The name of a live preview to show below it.
    preview: str = ""


@cache
def document_spec() -> Spec:
    return _group("Document")


@cache
def step_specs() -> dict[str, Spec]:
    """The spec of each type of step. Those with wording come first, in its order."""
    order = [*_wording()["step types"], *step_types()]
    return {
        name: replace(
            _group(step_types()[name].__name__),
            kind="step",
            label=_wording()["step types"].get(name) or _in_words(name),
            purpose=(step_types()[name].__doc__ or "").partition("\n")[0],
        )
        for name in dict.fromkeys(order)
    }


def _group(name: str) -> Spec:
    """The spec of the schema's class with this name."""
    schema, wording = _schemas()[name], _wording_for(name)
    properties = schema["properties"]
    fields = {}
    for key in dict.fromkeys([*wording, *properties]):
        words = wording.get(key, {})
        if key in properties:
            derived = replace(
                _from_schema(properties[key]), label=_in_words(key), required=key in schema.get("required", ())
            )
            fields[key] = _with_wording(derived, words)
        elif words.get("picks_neighbour"):
            fields[key] = _with_wording(Spec(), words)
    if name == "Rule":
        fields["op"] = replace(fields["op"], options={op: each.label for op, each in OPERATORS.items()})
        fields["value"] = replace(fields["value"], when={"op": [op for op in OPERATORS if OPERATORS[op].takes_value]})
    return Spec("group", fields=fields)


def _from_schema(schema: Schema) -> Spec:
    """The spec that a JSON Schema implies, before any wording."""
    alternatives = list(_alternatives(schema))
    default = MISSING if schema.get("default") is None else schema["default"]
    names = [each["$ref"].rpartition("/")[2] for each in alternatives if "$ref" in each]
    by_type = {each.get("type"): each for each in alternatives}
    if len(names) == 1:
        return _group(names[0])
    if names:
        return _trigger()
    if "array" in by_type:
        return replace(_list(by_type["array"]["items"], takes_one=len(alternatives) > 1), default=default)
    if "object" in by_type:
        values = by_type["object"].get("additionalProperties")
        if not isinstance(values, dict):
            values = {}
        return Spec("pairs", item=_from_schema(values))
    choices = alternatives[0].get("enum")
    if choices:
        return Spec("choice", options={str(each): _in_words(str(each)) for each in choices}, default=default)
    first = next(iter(by_type))
    placeholder = "" if default is MISSING or first == "boolean" else str(default)
    return Spec(_KINDS.get(first or "", "data"), default=default, placeholder=placeholder, offers=_offers(first))


def _offers(json_type: str | None) -> str:
    return "placeholders" if json_type in ("string", None) else ""


def _alternatives(schema: Schema) -> Iterator[Schema]:
    """The schemas that a value may match, other than null."""
    for each in schema.get("anyOf", ()):
        yield from _alternatives(each)
    if "anyOf" not in schema and schema.get("type") != "null":
        yield schema


def _list(items: Schema, *, takes_one: bool) -> Spec:
    if sum("$ref" in each for each in _alternatives(items)) > 1:
        return Spec("steps")
    item = _from_schema(items)
    if item.kind == "choice":
        return Spec("checks", options=item.options)
    kind = "many" if takes_one and item.kind != "rows" else "rows"
    return Spec(kind, item=item, add="Add another")


def _trigger() -> Spec:
    """One group for all types of trigger, so that a look at another type loses nothing."""
    fields = {"type": _with_wording(Spec(), _wording()["trigger type"])}
    for name, model in TRIGGER_TYPES.items():
        own = _group(model.__name__).fields
        for key in (key for key in own if key != "type"):
            spec = fields.get(key, own[key])
            fields[key] = replace(spec, when={**spec.when, "type": [*spec.when.get("type", ()), name]})
    return Spec("group", fields=fields)


def _with_wording(spec: Spec, words: Mapping[str, Any]) -> Spec:
    """The spec with the overrides of its entry in `wording.yaml`."""
    inner: dict[str, Any] = {}
    if "item" in words:
        inner["item"] = _with_wording(spec.item or Spec(), words["item"])
    if "fields" in words:
        # A field called `itself` is the derived one, now one of the parts of a larger control.
        own = {key: spec.fields.get(key, spec if key == "itself" else Spec()) for key in words["fields"]}
        inner["fields"] = {**spec.fields, **{key: _with_wording(own[key], words["fields"][key]) for key in own}}
    if "options" in words and spec.options:
        inner["options"] = {**words["options"], **{k: v for k, v in spec.options.items() if k not in words["options"]}}
    return replace(spec, **{**words, **inner})


def _wording_for(name: str) -> dict[str, dict[str, Any]]:
    """The wording of a class's fields, with what it inherits from its bases."""
    merged: dict[str, dict[str, Any]] = {}
    model = next(each for each in _descendants(StrictModel) if each.__name__ == name)
    for base in reversed(model.__mro__):
        for key, words in _wording().get(base.__name__, {}).items():
            merged[key] = merged.get(key, {}) | words
    return merged


def _descendants(model: type[StrictModel]) -> Iterator[type[StrictModel]]:
    for each in model.__subclasses__():
        yield each
        yield from _descendants(each)


def _in_words(key: str) -> str:
    return key if key.isupper() else key.replace("_", " ").capitalize()


@cache
def _schemas() -> dict[str, Schema]:
    schema = Document.model_json_schema()
    return schema["$defs"] | {"Document": schema}


@cache
def _wording() -> dict[str, Any]:
    return read_document(Path(__file__).with_name("wording.yaml").read_bytes())
