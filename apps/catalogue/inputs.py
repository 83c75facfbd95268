"""The inputs of an event, an action or a sign-in: what each takes, and checking the values that are given."""

import html
import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Annotated, Any, Literal

from pydantic import Field

from apps.common import jsontext
from apps.common.errors import ExecutionError, Invalid
from apps.common.schema import StrictModel, as_list, checked_by, one_or_many
from apps.common.wording import did_you_mean
from apps.expressions.coercion import as_truth
from apps.expressions.jsonata import Expression
from apps.expressions.paths import MISSING, PathText
from apps.expressions.patterns import compile_pattern, is_found
from apps.expressions.scope import Scope
from apps.expressions.templates import DataTemplate, Template, as_text
from apps.outbound.escaping import Resolved, json_text
from apps.outbound.urls import parse_url

InputType = Literal["string", "integer", "number", "boolean", "array", "object"]

_EXPECTED = {
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "an object with keys and values",
}
_MOST_NAMED = 20
_ESCAPES: dict[str, Callable[[str], str]] = {
    "markup": partial(html.escape, quote=False),
    "slash_commands": partial(re.compile(r"^([ \t\r]*)/", re.MULTILINE).sub, r"\1\\/"),
}


class Choices(StrictModel):
    """Where the values that an input can take are fetched: one of the app's `lists`, and paths in its records."""

    list: str
    value: PathText = "id"
    # The first of these that a record has.
    label: Annotated[tuple[PathText, ...], one_or_many(PathText)] = ("name",)


class Input(StrictModel):
    """One value that a person gives."""

    title: str
    description: str = ""
    # None takes any value as it is.
    type: InputType | None = "string"
    # The type of a list's elements.
    items: InputType | None = None
    required: bool = False
    # Null is sent, as to clear a field. For any other input it counts as no value.
    nullable: bool = False
    # Sent when no value is given. It is no template.
    default: Any = None
    example: Any = None
    enum: tuple[Any, ...] = ()
    # An RE2 expression that the text must match. A refusal shows `example`.
    pattern: Annotated[str, checked_by(compile_pattern)] | None = None
    format: Literal["multiline", "uri", "email", "password"] | None = None
    choices: Choices | None = None
    # What the service would act on in text, and is escaped in what expressions insert: one of `_ESCAPES`.
    escapes: Literal["markup", "slash_commands"] | None = None
    # The service refuses longer text than this, so it is cut short, with an ellipsis.
    cut_at: int | None = Field(None, gt=3)
    cut_unit: Literal["characters", "bytes"] = "characters"
    # More JSON Schema keywords, such as an object's `properties`. They are shown, and left to the service to check.
    schema_: dict[str, Any] = Field({}, alias="schema")

    @property
    def help(self) -> str:
        """The description, and where long text is cut."""
        cut = f"It is cut short after {self.cut_at:,} {self.cut_unit}." if self.cut_at else ""
        return f"{self.description} {cut}".strip()

    def json_schema(self) -> dict[str, Any]:
        keywords = {
            "title": self.title,
            "description": self.help or None,
            "type": [self.type, "null"] if self.type and self.nullable else self.type,
            "items": {"type": self.items} if self.items else None,
            "default": self.default,
            "examples": None if self.example is None else [self.example],
            "enum": [*self.enum, None] if self.enum and self.nullable else list(self.enum) or None,
            "pattern": self.pattern,
            "format": self.format,
            "x-has-choices": bool(self.choices) or None,
        }
        return {name: value for name, value in keywords.items() if value is not None} | self.schema_

    def is_blank(self, value: Any) -> bool:
        """Whether the value counts as not given. Empty text is a value only where any text may be given."""
        takes_empty_text = self.type in ("string", None) and not (self.enum or self.pattern or self.format == "uri")
        if isinstance(value, str) and (self.required or not takes_empty_text):
            return not value.strip()
        return value is MISSING or (value is None and not self.nullable)

    def clean(self, value: Any) -> Any:
        """The value as this input's type. Raises ValueError."""
        if value is None:
            return None
        value = _as_type(value, self.type)
        if self.items:
            # An element that is an expression may give several values, or none.
            elements = value if self.items == "array" else chain.from_iterable(map(as_list, value))
            value = [_as_type(each, self.items) for each in elements if each not in (None, "")]
        if self.enum and value not in self.enum:
            raise ValueError(f"Expected one of: {', '.join(map(as_text, self.enum[:_MOST_NAMED]))}.")
        return self._clean_text(value) if isinstance(value, str) else value

    def _clean_text(self, value: str) -> str:
        if self.pattern or self.format in ("uri", "email"):
            value = value.strip()
        if self.pattern and not is_found(self.pattern, [value]):
            expected = f"a value such as {self.example}" if self.example else f"a match for {self.pattern}"
            raise ValueError(f"Expected {expected}.")
        if self.format == "uri":
            try:
                parse_url(value)
            except ExecutionError:
                raise ValueError("Expected a URL that starts with http:// or https://.") from None
        return self._cut(value, self.cut_at) if self.cut_at else value

    def _cut(self, text: str, length: int) -> str:
        if self.cut_unit == "characters":
            return text if len(text) <= length else text[: length - 1] + "…"
        encoded = text.encode(errors="replace")
        return text if len(encoded) <= length else encoded[: length - len("…".encode())].decode(errors="ignore") + "…"

    async def evaluate(self, given: Any, scope: Scope) -> Any:
        """What a given value comes to once its templates are filled in. Raises ExecutionError."""
        template = Template.parse(given) if isinstance(given, str) else None
        if template and self.escapes:
            escape = _ESCAPES[self.escapes]
            return "".join(
                escape(as_text(value)) if isinstance(piece, Expression) else as_text(value)
                for piece, value in await template.resolve(scope)
            )
        if template and self.type in ("array", "object") and not (template.is_constant or template.sole_expression):
            # Inserted values must not add to the structure that the author wrote.
            resolved = await template.resolve(scope)
            is_json = self.type == "object" or given.lstrip().startswith("[")
            return json_text(resolved) if is_json else _split_at_written_commas(resolved)
        value = await (template or DataTemplate.parse(given)).value(scope)
        if template and template.expressions and self.type == "array" and not self.items and isinstance(value, str):
            # A record's text is one element, unless the elements are known to be plain, as tags are.
            return [value]
        return value


Inputs = Mapping[str, Input]


def input_template(name: str) -> str:
    """The template that gives an input's value. The name may hold any character but a backtick."""
    return "{{ input.`" + name + "` }}"


def json_schema(inputs: Inputs) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": {name: each.json_schema() for name, each in inputs.items()},
        "required": [name for name, each in inputs.items() if each.required and each.default is None],
        "additionalProperties": False,
    }


def check_given(inputs: Inputs, given: Mapping[str, Any]) -> None:
    """Checks a `with` as far as can be before its templates are filled in. Raises Invalid, keyed by input."""
    constants = {name: value for name, value in given.items() if DataTemplate.parse(value).is_constant}
    computed = given.keys() - constants.keys()
    problems = {name: [_unknown_input(name, inputs)] for name in given if name not in inputs}
    for name in given.keys() & inputs.keys():
        if inputs[name].type in ("string", "integer", "number", "boolean") and isinstance(given[name], list | dict):
            problems[name] = ["Expected one value, not a list or an object."]
    try:
        cleaned({name: each for name, each in inputs.items() if name not in computed}, constants)
    except Invalid as error:
        problems |= error.fields
    if problems:
        raise Invalid(problems)


def cleaned(inputs: Inputs, values: Mapping[str, Any]) -> dict[str, Any]:
    """The values as their inputs' types, with defaults, and without the blank ones. Raises Invalid, keyed by input."""
    result, problems = {}, {}
    for name, each in inputs.items():
        value = values.get(name, MISSING)
        if not each.is_blank(value):
            try:
                result[name] = each.clean(value)
            except ValueError as error:
                problems[name] = [str(error)]
        elif each.default is not None:
            result[name] = each.default
        elif each.required:
            problems[name] = ["This field is required."]
    if problems:
        raise Invalid(problems)
    return result


async def evaluated(inputs: Inputs, given: Mapping[str, Any], scope: Scope) -> dict[str, Any]:
    """The cleaned values of a checked `with`, for one poll or one try of a step. Raises ExecutionError."""
    values = {name: await inputs[name].evaluate(value, scope) for name, value in given.items()}
    try:
        return cleaned(inputs, values)
    except Invalid as error:
        name, [problem] = next(iter(error.fields.items()))
        if inputs[name].is_blank(values.get(name, MISSING)):
            raise ExecutionError(f"The input `{name}` is required, and its expression found nothing.") from None
        raise ExecutionError(f"The input `{name}` has a value that it cannot take. {problem}") from None


def _unknown_input(name: str, inputs: Inputs) -> str:
    if hint := did_you_mean(name, inputs):
        return f"Unknown input. {hint}"
    return f"Unknown input. The inputs are: {', '.join(list(inputs)[:_MOST_NAMED]) or 'none'}."


def _as_type(value: Any, wanted: InputType | None) -> Any:
    """A form's field and a sheet's cell give text, so text is read as the type that it spells. Raises ValueError."""
    if wanted is None:
        return value
    if wanted == "string":
        return as_text(value)
    if wanted == "boolean":
        value = as_truth(value)
    elif wanted == "array":
        value = _read_list(value)
    elif isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = jsontext.loads(value)
    if wanted == "integer" and isinstance(value, float) and value.is_integer():
        value = int(value)
    types = {"integer": (int,), "number": (int, float), "boolean": (bool,), "array": (list,), "object": (dict,)}
    if type(value) not in types[wanted] or (isinstance(value, float) and not math.isfinite(value)):
        raise ValueError(f"Expected {_EXPECTED[wanted]}.")
    return value


def _read_list(value: Any) -> list[Any]:
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            if isinstance(parsed := jsontext.loads(value), list):
                return parsed
        return [each.strip() for each in value.split(",") if each.strip()]
    # JSONata gives a lone match without its list.
    return as_list(value)


def _split_at_written_commas(resolved: Resolved) -> list[str]:
    elements = [""]
    for piece, value in resolved:
        first, *rest = value.split(",") if isinstance(piece, str) else [as_text(value)]
        elements[-1] += first
        elements += rest
    return [each.strip() for each in elements]
