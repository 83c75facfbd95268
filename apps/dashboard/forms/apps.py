"""The forms for apps: signing in to one, and choosing an event or an action with its inputs."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from django import forms

from apps.accounts.models import Account
from apps.automation_services.app_connections import connections_for
from apps.catalogue.inputs import Input, Inputs
from apps.catalogue.lookup import Entry
from apps.catalogue.schema import Kind, Operation, SignIn
from apps.common import jsontext
from apps.dashboard.forms.credentials import CredentialField, LinesField
from apps.expressions.templates import as_text

# An imported app can have thousands of operations, and an operation dozens of inputs.
MAX_LISTED_OPERATIONS = 50
MAX_UNFOLDED_INPUTS = 8


class ListField(LinesField):
    """A list, typed with one element to a line."""

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(map(as_text, value)) if isinstance(value, list) else value

    def clean(self, value: Any) -> list[str]:
        text = super().clean(value)
        return [line.strip() for line in text.split("\n")] if text.strip() else []


class ObjectField(LinesField):
    """An object, typed as JSON or with `name: value` on each line."""

    def prepare_value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return "\n".join(f"{name}: {as_text(each)}" for name, each in value.items())
        return value

    def clean(self, value: Any) -> Any:
        text = super().clean(value)
        if text.startswith("{"):
            # JSON, or an expression. The input's own check reads either.
            with suppress(ValueError, RecursionError):
                return jsontext.loads(text)
            return text
        pairs = [line.partition(":") for line in text.split("\n") if line.strip()]
        if not all(colon for _, colon, _ in pairs):
            raise forms.ValidationError("Write a name, a colon and a value on each line.")
        return {name.strip(): each.strip() for name, _, each in pairs}


class OptionField(forms.ChoiceField):
    """One of a few values, which keeps its type."""

    def __init__(self, labels: list[tuple[Any, str]], **options: Any) -> None:
        super().__init__(choices=[("", ""), *((as_text(value), label) for value, label in labels)], **options)
        self._values = {as_text(value): value for value, _ in labels}

    def prepare_value(self, value: Any) -> str:
        return as_text(value)

    def clean(self, value: Any) -> Any:
        return self._values.get(super().clean(value))


def input_field(input: Input) -> forms.Field:
    """The control for an input. What is typed is checked by the service that it is given to."""
    options: dict[str, Any] = {"label": input.title, "help_text": input.help, "required": input.required}
    options["initial"] = input.default
    attrs = {"autocomplete": "off", "spellcheck": "false"}
    field: forms.Field
    if input.enum:
        return OptionField([(each, as_text(each)) for each in input.enum], **options)
    if input.type == "boolean":
        return OptionField([(True, "Yes"), (False, "No")], **options)
    if input.type == "array":
        options["help_text"] = f"{input.help} One to a line.".strip()
        field = ListField(widget=forms.Textarea(attrs | {"rows": 3}), strip=False, **options)
    elif input.type == "object":
        if input.format != "password":
            options["help_text"] = f"{input.help} Write name: value on each line, or JSON.".strip()
        field = ObjectField(widget=forms.Textarea(attrs | {"rows": 4}), **options)
    elif input.format == "password":
        field = CredentialField(**options)
    elif input.format == "multiline":
        field = LinesField(widget=forms.Textarea({"rows": 3}), **options)
    else:
        field = forms.CharField(widget=forms.TextInput(attrs), **options)
    if input.example is not None:
        field.widget.attrs["placeholder"] = as_text(field.prepare_value(input.example))
    return field


class InputsForm(forms.Form):
    """A form with a field `with.NAME` for each input, which is the place that services' errors name."""

    def add_inputs(self, inputs: Inputs) -> None:
        self.fields |= {f"with.{name}": input_field(each) for name, each in inputs.items()}

    def given(self) -> dict[str, Any]:
        """The inputs that were not left empty."""
        typed = {
            name.removeprefix("with."): value for name, value in self.cleaned_data.items() if name.startswith("with.")
        }
        return {name: value for name, value in typed.items() if value not in forms.Field.empty_values}


class SignInForm(InputsForm):
    def __init__(self, sign_in: SignIn, name: str, data: Any) -> None:
        super().__init__(data)
        self.add_inputs(sign_in.inputs)
        self.fields["name"] = forms.CharField(
            max_length=64, initial=name, help_text="Automations refer to the connection by this name."
        )


class InputRow(NamedTuple):
    """An input as `PartForm` shows it."""

    name: str
    field: forms.BoundField
    takes_fields: bool
    # If its choices can be fetched: the inputs that they depend on.
    choices_need: list[str] | None


class PartForm(InputsForm):
    """A trigger or a step: its app, event or action, connection and inputs. Its prefix is its `Kind`.

    What it has fields for depends on what has been chosen, so it is given `values` even when it is not bound to them.
    """

    app = forms.CharField(required=False, widget=forms.HiddenInput)

    def __init__(
        self, account: Account, kind: Kind, entry: Entry | None, values: Mapping[str, Any], *, is_bound: bool
    ) -> None:
        start = f"{kind}-"
        initial = {name.removeprefix(start): value for name, value in values.items() if name.startswith(start)}
        super().__init__(values if is_bound else None, initial=initial, prefix=kind, use_required_attribute=False)
        self.kind, self.entry = kind, entry
        self.chosen: Operation | None = None
        self.has_connections = False
        if entry:
            self._add_operations(entry)
            self._add_connections(account, entry)
        if self.chosen:
            self.add_inputs(self.chosen.inputs)

    def _add_operations(self, entry: Entry) -> None:
        listed = entry.operations(self.kind, self.initial.get("search", ""), MAX_LISTED_OPERATIONS)
        self.chosen = entry.operation(self.kind, self.initial.get("operation", ""))
        choices = {each.id: each.title for each in filter(None, [*listed, self.chosen])}
        if entry.count(self.kind) > MAX_LISTED_OPERATIONS:
            self.fields["search"] = forms.CharField(
                label=f"Search the {self.kind}s", required=False, widget=forms.SearchInput
            )
            choices = {"": f"The first {len(listed)} that match…" if listed else "None matches"} | choices
        elif listed and not self.chosen:
            self.chosen = listed[0]
        self.initial["operation"] = self.chosen.id if self.chosen else ""
        self.fields["operation"] = forms.ChoiceField(
            label=self.kind.capitalize(),
            choices=list(choices.items()),
            help_text=self.chosen.description if self.chosen else "",
        )

    def _add_connections(self, account: Account, entry: Entry) -> None:
        app = entry.app
        names = [each.name for each in connections_for(account, app)]
        self.has_connections = bool(names)
        choices = [(name, name) for name in names]
        if not app.needs_connection:
            choices.append(("", "No connection"))
        if self.initial.get("connection") not in dict(choices):
            # An app with no sign-in of its own is offered every connection, and mostly needs none.
            self.initial["connection"] = names[0] if names and (app.sign_in or app.needs_connection) else ""
        self.fields["connection"] = forms.ChoiceField(choices=choices, required=False)

    def rows(self) -> list[InputRow]:
        if not (self.entry and self.chosen):
            return []
        can_fetch = self.initial["connection"] or not self.entry.app.sign_in
        rows = []
        for name, each in self.chosen.inputs.items():
            field = self[f"with.{name}"]
            listing = self.entry.listing(each.choices.list) if each.choices and can_fetch else None
            takes_fields = self.kind == Kind.ACTION and not isinstance(field.field, OptionField)
            rows.append(InputRow(name, field, takes_fields, list(listing.inputs) if listing else None))
        return rows

    def folds(self) -> tuple[list[InputRow], list[InputRow]]:
        """The rows in view, and the rest. Of many, only those that are required or have a value are in view."""
        rows = self.rows()
        if len(rows) <= MAX_UNFOLDED_INPUTS:
            return rows, []
        shown = [row for row in rows if row.field.field.required or row.field.value()]
        return shown, [row for row in rows if row not in shown]

    def typed(self) -> dict[str, Any]:
        """The inputs as they stand, unchecked."""
        return {row.name: row.field.value() for row in self.rows()}

    def part(self) -> dict[str, Any]:
        """The trigger, or the step without its id."""
        typed = self.cleaned_data
        keys = {"type": "app", "app": typed["app"], self.kind.value: typed["operation"]}
        optional = {"connection": typed["connection"], "with": self.given()}
        return keys | {name: value for name, value in optional.items() if value}
