"""What the forms hold. The document's schema says which fields there are, and `wording.yaml` how they read."""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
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

_FORMS_OF_THEIR_OWN = ("trigger", "steps")
_KINDS = {"string": "text", "integer": "number", "number": "number", "boolean": "switch"}


@dataclass(frozen=True)
class Spec:
    """The description of one field: its kind of control, its words, and the fields below it."""

    kind: str = "text"
    label: str = ""
    help: str = ""
    # What a type of step or trigger is for, as the menu says it.
    purpose: str = ""
    placeholder: str = ""
    default: Any = MISSING
    required: bool = False
    options: Mapping[str, str] = field(default_factory=dict)
    # If there are any, the sets of options that can be chosen together. Any other option stands alone.
    compatible: Sequence[Sequence[str]] = ()
    fields: Mapping[str, "Spec"] = field(default_factory=dict)
    item: "Spec | None" = None
    # The heading that it is folded away under. Without one it is always in view.
    section: str = ""
    # It applies only while each of these neighbours holds one of these values.
    when: Mapping[str, list[str]] = field(default_factory=dict)
    # For a choice that is no part of the document: it picks which of its neighbours is given.
    picks_neighbour: bool = False
    # It is left out of the form unless the document has it.
    only_if_set: bool = False
    # The page gives it a place of its own, outside its group.
    placed_apart: bool = False
    # Of 12 columns.
    width: int = 12
    lines: int = 1
    # What can be picked for it: `placeholders`, an `expression`, a `rule_field`, or one of a named list.
    offers: str = ""
    # Whether an app's service can be asked for its values.
    has_choices: bool = False
    # The words on the button that adds a row, and what a new row holds, or a field that a choice brings into view.
    add: str = "Add"
    starter: Any = MISSING
    # That button's words once there is a row, if they differ.
    add_more: str = ""
    # The name of a live preview to show below it.
    preview: str = ""

    @property
    def is_notable(self) -> bool:
        """Whether having a value sets it apart from the usual."""
        return not self.required and self.kind != "needs"

    def with_field(self, key: str, **changes: Any) -> "Spec":
        return replace(self, fields={**self.fields, key: replace(self.fields[key], **changes)})


@cache
def document_spec() -> Spec:
    """The spec of a document, without its trigger and its steps."""
    return _group("Document")


@cache
def trigger_specs() -> dict[str, Spec]:
    return _specs_of_types(TRIGGER_TYPES, _wording()["trigger types"])


@cache
def step_specs() -> dict[str, Spec]:
    return _specs_of_types(step_types(), _wording()["step types"])


def new_step_keys(step_type: str) -> dict[str, Any]:
    """What a step of this type holds when it is added."""
    return deepcopy(_wording()["new steps"].get(step_type, {}))


def _specs_of_types(models: Mapping[str, type[StrictModel]], labels: Mapping[str, str]) -> dict[str, Spec]:
    """The spec of each type. Those with a label come first, in the labels' order."""
    specs = {}
    for name in dict.fromkeys([*labels, *models]):
        spec = _group(models[name].__name__)
        specs[name] = replace(
            spec,
            fields={key: each for key, each in spec.fields.items() if key != "type"},
            label=labels.get(name) or _in_words(name),
            purpose=(models[name].__doc__ or "").partition("\n")[0],
        )
    return specs


def _group(name: str) -> Spec:
    """The spec of the schema's class with this name."""
    schema, wording = _schemas()[name], _wording_for(name)
    properties = {key: each for key, each in schema["properties"].items() if key not in _FORMS_OF_THEIR_OWN}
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
        return Spec("rule", fields=fields)
    return Spec("group", fields=fields)


def _from_schema(schema: Schema) -> Spec:
    """The spec that a JSON Schema implies, before any wording."""
    alternatives = list(_alternatives(schema))
    default = MISSING if schema.get("default") is None else schema["default"]
    names = [each["$ref"].rpartition("/")[2] for each in alternatives if "$ref" in each]
    by_type = {each.get("type"): each for each in alternatives}
    if names:
        return _group(names[0])
    if groups := next(filter(_is_groups_of_rules, alternatives), None):
        takes_several = sum(each.get("type") == "array" for each in alternatives) > 1
        return _condition(_list(groups["items"], takes_one=False), takes_several=takes_several)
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
    item = _from_schema(items)
    if item.kind == "choice":
        return Spec("checks", options=item.options)
    kind = "many" if takes_one and item.kind != "rows" else "rows"
    return Spec(kind, item=item, add="Add another")


def _is_groups_of_rules(schema: Schema) -> bool:
    return schema.get("items", {}).get("items", {}).get("$ref", "").endswith("/Rule")


def _condition(rules: Spec, *, takes_several: bool) -> Spec:
    """The one builder, for every place that takes a condition."""
    spec = _with_wording(Spec("condition", fields={"mode": Spec(), "rules": rules}), _wording()["condition"])
    if takes_several:
        return spec.with_field("expression", kind="many", item=spec.fields["expression"], add="Add another")
    return spec


def _with_wording(spec: Spec, words: Mapping[str, Any]) -> Spec:
    """The spec with the overrides of its entry in `wording.yaml`."""
    inner: dict[str, Any] = {}
    if "item" in words:
        inner["item"] = _with_wording(spec.item or Spec(), words["item"])
    if "fields" in words:
        own = {key: spec.fields.get(key, Spec()) for key in words["fields"]}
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
