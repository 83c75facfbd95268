"""What a description's JSON Schemas say: a value's type and fields, and an example of it."""

import re
from collections import deque
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from apps.app_import.openapi.reading import dict_of, list_of, text_of
from apps.app_import.openapi.references import References

MAX_PROPERTIES = 1000
# Of `allOf`, `oneOf` and `anyOf` within each other.
MAX_COMBINED_DEPTH = 12
MAX_COMBINED = 50
EXAMPLE_DEPTH = 6
EXAMPLE_VALUES = 150

TYPES = ("string", "integer", "number", "boolean", "array", "object")
_SAYS_URL = re.compile(r"(?i)(the |an? )?(url|uri|link)\b")
_PLACEHOLDERS = {"integer": 1, "number": 1.5, "boolean": True}
_PLACEHOLDERS_BY_FORMAT = {
    "date-time": "2027-01-31T09:00:00Z",
    "date": "2027-01-31",
    "uri": "https://example.com/",
    "url": "https://example.com/",
    "email": "name@example.com",
}


@dataclass(frozen=True)
class Shape:
    """A schema with its reference followed and its `allOf`, `oneOf` and `anyOf` merged. Those inside it are not."""

    # None where it may be of several types.
    type: str | None = None
    properties: dict[str, Any] = field(default_factory=dict)
    required: frozenset[str] = frozenset()
    # All its other keywords.
    keywords: dict[str, Any] = field(default_factory=dict)
    is_nullable: bool = False


class Schemas:
    """Reads each schema of one description once, so that the work grows only with the description's size."""

    def __init__(self, references: References) -> None:
        self._references = references
        # The schema is kept beside its shape, so that its id cannot pass to another object.
        self._shapes: dict[int | str, tuple[Any, Shape]] = {}

    def shape(self, schema: Any, depth: int = 0) -> Shape:
        if not isinstance(schema, dict) or depth > MAX_COMBINED_DEPTH:
            return Shape()
        is_bare_reference = len(schema) == 1 and isinstance(schema.get("$ref"), str)
        key = schema["$ref"] if is_bare_reference else id(schema)
        if key not in self._shapes:
            # A schema that combines itself finds this, and adds nothing.
            self._shapes[key] = schema, Shape()
            self._shapes[key] = schema, self._merged(self._references.follow(schema), depth)
        return self._shapes[key][1]

    def _merged(self, schema: dict[str, Any], depth: int) -> Shape:
        def shapes(keyword: str) -> list[Shape]:
            return [self.shape(each, depth + 1) for each in list_of(schema.get(keyword))[:MAX_COMBINED]]

        required = frozenset(name for name in list_of(schema.get("required")) if isinstance(name, str))
        own = Shape(_type_of(schema), dict_of(schema.get("properties")), required, schema, _allows_null(schema))
        choices = shapes("oneOf") + shapes("anyOf")
        alternatives = [each for each in choices if each.keywords.get("type") != "null"]
        parts = [own, *shapes("allOf"), *([_any_of(alternatives)] if alternatives else [])]
        if len(parts) == 1:
            return own
        return Shape(
            next((part.type for part in parts if part.type), None),
            _properties_of(parts, "allOf"),
            frozenset().union(*(part.required for part in parts)),
            {key: value for part in reversed(parts) for key, value in part.keywords.items()},
            any(each.is_nullable for each in parts + choices),
        )

    def example(self, schema: Any) -> Any:
        """A value that fits the schema, of a bounded size. The outer fields get their values first."""
        holder: dict[str, Any] = {}
        waiting: deque[tuple[Any, Any, Any, int]] = deque([(holder, "", schema, 0)])
        for _ in range(EXAMPLE_VALUES):
            if not waiting:
                break
            parent, name, each, depth = waiting.popleft()
            shape = self.shape(each)
            value: Any
            if shape.type == "array":
                value = []
                if depth < EXAMPLE_DEPTH:
                    waiting.appendleft((value, None, shape.keywords.get("items"), depth + 1))
            elif shape.properties or shape.type == "object" or (shape.type is None and name is None):
                value = {}
                fields = islice(shape.properties.items(), EXAMPLE_VALUES if depth < EXAMPLE_DEPTH else 0)
                waiting += ((value, key, inner, depth + 1) for key, inner in fields)
            else:
                value = _scalar_example(shape)
            if isinstance(parent, list):
                parent.append(value)
            else:
                parent[name] = value
        return holder[""]


def shortened(example: Any) -> Any:
    """A description's own example, within the bounds of one that is made from a schema."""
    values_left = EXAMPLE_VALUES

    def copy(value: Any, depth: int) -> Any:
        nonlocal values_left
        values_left -= 1
        # An object that is past the bounds keeps its plain fields, among which its id is.
        is_past_bounds = depth >= EXAMPLE_DEPTH or values_left < 0
        if isinstance(value, list):
            return [] if is_past_bounds else [copy(each, depth + 1) for each in value[:1]]
        if isinstance(value, dict):
            fields = islice(value.items(), 0 if is_past_bounds else EXAMPLE_VALUES)
            return {key[:200]: copy(each, depth + 1) for key, each in fields}
        return text_of(value, 100) if isinstance(value, str) else value

    return copy(example, 0)


def is_scalar(value: Any) -> bool:
    return isinstance(value, str | int | float)


def _type_of(schema: dict[str, Any]) -> str | None:
    written = schema.get("type")
    if written is None:
        return "object" if "properties" in schema else "array" if "items" in schema else None
    types = [each for each in (written if isinstance(written, list) else [written]) if each != "null"]
    return types[0] if len(types) == 1 and types[0] in TYPES else None


def _allows_null(schema: dict[str, Any]) -> bool:
    """As OpenAPI 3.1, 3.0 or 2 says so."""
    written = schema.get("type")
    return written == "null" or "null" in list_of(written) or True in (schema.get("nullable"), schema.get("x-nullable"))


def _any_of(alternatives: list[Shape]) -> Shape:
    """What holds whichever of the alternatives a value takes."""
    if len(alternatives) == 1:
        return alternatives[0]
    types = {each.type for each in alternatives}
    shared = ("description", "items", "example")
    return Shape(
        types.pop() if len(types) == 1 else None,
        _properties_of(alternatives, "anyOf"),
        frozenset.intersection(*(each.required for each in alternatives)),
        {key: each.keywords[key] for each in reversed(alternatives) for key in shared if key in each.keywords},
    )


def _properties_of(parts: list[Shape], combined_by: str) -> dict[str, Any]:
    """The fields of all the parts. One that several have gets a schema that combines theirs in the same way."""
    schemas: dict[str, list[Any]] = {}
    for part in parts:
        for name, schema in islice(part.properties.items(), MAX_PROPERTIES):
            schemas.setdefault(name, []).append(schema)
    kept = islice(schemas.items(), MAX_PROPERTIES)
    return {name: each[0] if len(each) == 1 else {combined_by: each[::-1]} for name, each in kept}


def _scalar_example(shape: Shape) -> Any:
    keywords = shape.keywords
    given = [keywords.get("example"), *list_of(keywords.get("examples"))[:1], *list_of(keywords.get("enum"))[:1]]
    for value in given:
        if is_scalar(value) and value != "":
            return shortened(value)
    if shape.type == "string" and _SAYS_URL.match(text_of(keywords.get("description"), 40)):
        return _PLACEHOLDERS_BY_FORMAT["url"]
    return _PLACEHOLDERS.get(shape.type or "") or _PLACEHOLDERS_BY_FORMAT.get(text_of(keywords.get("format")), "text")
