"""Templates: text and JSON with `${…}` placeholders and `{{ … }}` expressions in them.

`Template` is one text, split into pieces. `DataTemplate` is a JSON value whose strings are templates.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any

from apps.common import jsontext
from apps.common.errors import ExecutionError
from apps.common.schema import Place, checked_by, misplaced
from apps.common.wording import quoted
from apps.expressions.jsonata import MAX_LENGTH, Expression
from apps.expressions.names import PLACEHOLDERS
from apps.expressions.paths import MISSING
from apps.expressions.sandbox.limits import MEGABYTE
from apps.expressions.scope import Scope
from apps.expressions.tokens import tokenize

MAX_NESTING = 200
MAX_INSERTED = 20 * MEGABYTE

_LONGEST_CACHED = 10_000

# Anything that looks like an attempt at a placeholder is caught, so that a mistyped one is never sent as it stands.
_OPENING = re.compile(r"\{\{|\$\{(?: *[\w.-][\w. -]*+\}|[\w-]++\.(?i:secret)\b)")
# Wider than the rule for names, so that a version with a wrong one still opens, and a notice can explain it.
_SECRET = re.compile(r"\$\{([A-Za-z0-9_-]+)\.SECRET\}")


@dataclass(frozen=True, slots=True)
class Placeholder:
    """`${RUN_ID}`, or another of the built-in placeholders."""

    name: str

    def look_up(self, scope: Scope) -> Any:
        return scope.placeholders.get(self.name, MISSING)


@dataclass(frozen=True, slots=True)
class SecretPlaceholder:
    """`${NAME.SECRET}`."""

    name: str

    def look_up(self, scope: Scope) -> str:
        if self.name not in scope.secrets:
            raise ExecutionError(f"The secret {self.name} does not exist, or cannot be used here.")
        return scope.secrets[self.name]


Piece = str | Placeholder | SecretPlaceholder | Expression


Results = Mapping[Expression, Any]


@dataclass(frozen=True, slots=True)
class Template:
    """A text, split into its literal parts, placeholders and expressions."""

    pieces: tuple[Piece, ...]
    is_constant: bool
    secret_names: tuple[str, ...]
    expressions: tuple[Expression, ...]

    @staticmethod
    def parse(text: str) -> "Template":
        """The template for this text. Raises ValueError."""
        if len(text) > _LONGEST_CACHED:
            return _parse(text)
        return _parse_cached(text)

    @property
    def sole_expression(self) -> Expression | None:
        """The expression, if the text is exactly one."""
        if self.expressions and len(self.pieces) == 1:
            return self.expressions[0]
        return None

    async def resolve(self, scope: Scope) -> list[tuple[Piece, Any]]:
        """Each piece with its value, which may be MISSING. Raises ExecutionError."""
        return self._resolved(scope, await _evaluate_all(self.expressions, scope))

    async def text(self, scope: Scope) -> str:
        return "".join(as_text(value) for _, value in await self.resolve(scope))

    async def value(self, scope: Scope) -> Any:
        """Text, except that exactly one expression keeps its type and may be MISSING."""
        expression = self.sole_expression
        if expression:
            return await expression.evaluate(scope)
        return await self.text(scope)

    def filled(self, scope: Scope, results: Results) -> Any:
        """What `value` gives, from results that are known already."""
        expression = self.sole_expression
        if expression:
            return results[expression]
        return "".join(as_text(value) for _, value in self._resolved(scope, results))

    def _resolved(self, scope: Scope, results: Results) -> list[tuple[Piece, Any]]:
        resolved: list[tuple[Piece, Any]] = []
        for piece in self.pieces:
            if isinstance(piece, Expression):
                resolved.append((piece, results[piece]))
            elif isinstance(piece, str):
                resolved.append((piece, piece))
            else:
                resolved.append((piece, piece.look_up(scope)))
        return resolved


@dataclass(frozen=True, slots=True)
class DataTemplate:
    """JSON whose strings, keys included, are templates."""

    data: Any
    templates: Mapping[str, Template]
    """Those that are not constant, by their text."""
    expressions: tuple[Expression, ...]

    @staticmethod
    def parse(data: Any) -> "DataTemplate":
        """The template for this value. Raises a ValueError that names the place of each problem."""
        templates, problems = {}, []
        expressions: list[Expression] = []
        for place, text in _texts(data):
            try:
                template = Template.parse(text)
            except ValueError as error:
                problems.append((place, str(error)))
            else:
                expressions += template.expressions
                if not template.is_constant:
                    templates[text] = template
        if problems:
            raise misplaced(*problems)
        return DataTemplate(data, templates, tuple(expressions))

    @property
    def is_constant(self) -> bool:
        return not self.templates

    @property
    def secret_names(self) -> frozenset[str]:
        return frozenset(name for template in self.templates.values() for name in template.secret_names)

    async def value(self, scope: Scope) -> Any:
        """The data filled in, with null for a missing value. It may share parts with its sources: do not change it."""
        if self.is_constant:
            return self.data
        return self._substituted(scope, await _evaluate_all(self.expressions, scope))

    def filled(self, scope: Scope, results: Results) -> Any:
        """What `value` gives, from outcomes that are known already. Raises the first that is an ExecutionError."""
        size = 0
        for expression in self.expressions:
            if isinstance(results[expression], ExecutionError):
                raise results[expression]
            if len(self.expressions) > 1:
                size = _add_inserted_size(size, results[expression])
        return self._substituted(scope, results)

    def _substituted(self, scope: Scope, results: Results) -> Any:
        def fill(text: Any) -> Any:
            template = self.templates.get(text)
            return template.filled(scope, results) if template else text

        return _replace_texts(self.data, fill)


# The types of a schema's fields that hold templates.
TemplateText = Annotated[str, checked_by(Template.parse)]
TemplateData = Annotated[Any, checked_by(DataTemplate.parse)]


def as_text(value: Any) -> str:
    """A value as it reads inside text: nothing for null, and JSON for what is no string."""
    if isinstance(value, str):
        return value
    if value is None or value is MISSING:
        return ""
    return jsontext.dumps(value).decode()


def literal(text: str) -> str:
    """A template that gives exactly this text, whatever is written after it."""
    return re.sub(r"\$\{+|\{\{+|\{\Z", lambda opening: "{{ '" + opening[0] + "' }}", text)


def with_braces(text: str) -> str:
    """The template for a field that takes either one or a bare expression."""
    return text if "{{" in text else "{{ " + text + " }}"


def secret_names_in(data: Any) -> set[str]:
    """The secrets that any template in this JSON value names."""
    return {name for template in _templates_in(data) for name in template.secret_names}


def placeholders_in(data: Any) -> set[str]:
    """The built-in placeholders that any template in this JSON value has."""
    pieces = (piece for template in _templates_in(data) for piece in template.pieces)
    return {piece.name for piece in pieces if isinstance(piece, Placeholder)}


def placeholders_as_text(text: str) -> list[str]:
    """What would be placeholders, if this text were a template."""
    found = {match[0] for match in _SECRET.finditer(text)}
    return sorted(found | {written for name in PLACEHOLDERS if (written := "${" + name + "}") in text})


def expressions_in(data: Any) -> list[Expression]:
    """The expressions of every template in this JSON value."""
    return [expression for template in _templates_in(data) for expression in template.expressions]


# Parsing


def _parse(text: str) -> Template:
    pieces = tuple(_split(text))
    return Template(
        pieces,
        is_constant=all(isinstance(piece, str) for piece in pieces),
        secret_names=tuple({piece.name for piece in pieces if isinstance(piece, SecretPlaceholder)}),
        expressions=tuple(piece for piece in pieces if isinstance(piece, Expression)),
    )


_parse_cached = lru_cache(maxsize=4096)(_parse)


def _split(text: str) -> Iterator[Piece]:
    """The pieces of a text, in order. Raises ValueError."""
    position = 0
    while opening := _OPENING.search(text, position):
        if opening.start() > position:
            yield text[position : opening.start()]
        if opening[0] == "{{":
            end = _end_of_expression(text, opening.end())
            yield Expression.parse(text[opening.end() : end])
            position = end + len("}}")
        else:
            yield _placeholder(opening[0])
            position = opening.end()
    if position < len(text):
        yield text[position:]


def _end_of_expression(text: str, start: int) -> int:
    for token in tokenize(text, start):
        if token.start - start > MAX_LENGTH:
            raise ValueError(f"An expression can be at most {MAX_LENGTH:,} characters long.")
        if token.depth < 0 and text.startswith("}}", token.start):
            return token.start
    raise ValueError(
        f"{quoted(text[start - 2 :])} is not closed: check its brackets and quotes, and end it with }}}}. "
        "For the characters themselves, write {{ '{{' }}."
    )


def _placeholder(text: str) -> Placeholder | SecretPlaceholder:
    secret = _SECRET.fullmatch(text)
    if secret:
        return SecretPlaceholder(secret[1])
    if text.endswith("}") and text[2:-1] in PLACEHOLDERS:
        return Placeholder(text[2:-1])
    *others, last = ["${" + name + "}" for name in ("NAME.SECRET", *PLACEHOLDERS)]
    raise ValueError(
        f"{quoted(text)} is not a placeholder. Use {', '.join(others)} or {last}, "
        "or {{ trigger.id }} for data. For the characters themselves, write {{ '${' }}."
    )


def _templates_in(data: Any) -> Iterator[Template]:
    for _, text in _texts(data):
        with suppress(ValueError):  # a document also holds text that is no template, such as its name
            yield Template.parse(text)


def _texts(data: Any, place: Place = ()) -> Iterator[tuple[Place, str]]:
    """Every string that may hold more than plain text, with its place."""
    if len(place) > MAX_NESTING:
        raise ValueError(f"A value can be nested at most {MAX_NESTING} deep.")
    if isinstance(data, str):
        if "{" in data:
            yield place, data
    elif isinstance(data, Mapping):
        for key, value in data.items():
            inner = (*place, jsontext.storable(str(key)))
            yield from _texts(key, inner)
            yield from _texts(value, inner)
    elif isinstance(data, list | tuple):
        for index, element in enumerate(data):
            yield from _texts(element, (*place, index))


# Filling in


class _Results(dict[Expression, Any]):
    """Each expression's result. One that is random, such as `$uuid()`, has another for each place where it stands."""

    def __init__(self) -> None:
        self.random: dict[Expression, list[Any]] = {}

    def __missing__(self, expression: Expression) -> Any:
        return self.random[expression].pop()


async def _evaluate_all(expressions: Sequence[Expression], scope: Scope) -> Results:
    results = _Results()
    size = 0
    for expression in expressions:
        if expression in results:
            value = results[expression]
        elif expression.is_random:
            value = await expression.evaluate(scope)
            results.random.setdefault(expression, []).append(value)
        else:
            value = results[expression] = await expression.evaluate(scope)
        if len(expressions) > 1:  # a short template could otherwise insert one large value thousands of times
            size = _add_inserted_size(size, value)
    return results


def _add_inserted_size(size: int, inserted: Any) -> int:
    """The size of all that is inserted, with one more value. Raises ExecutionError past the limit."""
    size += len(as_text(inserted))
    if size > MAX_INSERTED:
        raise ExecutionError(f"The inserted values are larger than the limit of {MAX_INSERTED // MEGABYTE} MB.")
    return size


def _replace_texts(data: Any, fill: Callable[[Any], Any]) -> Any:
    if isinstance(data, str):
        value = fill(data)
        return None if value is MISSING else value
    if isinstance(data, dict):
        return {as_text(fill(key)): _replace_texts(value, fill) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_replace_texts(element, fill) for element in data]
    return data
