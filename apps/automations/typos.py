"""Names that find nothing. They are valid, and would leave a gap in what is sent, or a condition that never holds."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from apps.automations.compiled import CompiledVersion
from apps.automations.references import expressions_of
from apps.common.wording import closest_name, did_you_mean, quoted
from apps.expressions.conditions import Condition
from apps.expressions.fields import find_fields
from apps.expressions.jsonata import Expression
from apps.expressions.names import Usable, variables_in
from apps.expressions.paths import MISSING, Path, format_path
from apps.expressions.templates import expressions_in

_MOST_NAMED = 5
_MOST_COMPARED = 500
_DEEPEST_COMPARED = 4

# Stands for a value of which there is no sample, and which may have any fields.
UNKNOWN = object()


def unknown_variables(compiled: CompiledVersion) -> list[str]:
    """A notice for each name that steps read and that is no variable."""
    known = [*compiled.variables(None), *variables_in(Usable.STEPS, Usable.LOOP)]
    if compiled.document.batch or not (compiled.poll_trigger and compiled.poll_trigger.each):
        known.remove("parent")
    # Conditions are left out, because they may name a response's fields bare.
    expressions = expressions_of(compiled.definition.get("steps", ()), conditions=False)
    unknown = sorted({name for each in expressions for name in each.names}.difference(known))
    notices = []
    for name in unknown[:_MOST_NAMED]:
        hint = did_you_mean(name, known) or f"A field of the record is written {quoted('trigger.' + name)}."
        notices.append(f"{quoted(name)} is not a variable, so it is always empty. {hint}")
    return notices


def absent_fields(compiled: CompiledVersion, records: Sequence[Any]) -> list[str]:
    """A notice for each field that steps read and that none of these records has."""
    present = dict.fromkeys(name for record in records if isinstance(record, dict) for name in record)
    if not present:
        return []
    variables = compiled.variables(None).keys() - {"context"}
    expressions = expressions_of(compiled.definition.get("steps", ()))
    named = {name for each in expressions for variable in variables for name in each.fields_of(variable)}
    return [
        f"A step reads the field {quoted(name)}, which none of these records has. {did_you_mean(name, present)}".strip()
        for name in sorted(named.difference(present))[:_MOST_NAMED]
    ]


@dataclass(frozen=True)
class KnownFields:
    """What samples show of the names that one part of a document can read. A list stands for each of its elements."""

    variables: Mapping[str, Any]
    # What lends its fields to a condition as bare names: a response, or the records that a filter tests.
    bare: Any = MISSING

    def warnings_in_condition(self, condition: Any, *, is_filter: bool = False) -> Iterator[tuple[str, str]]:
        """A message for each name that finds nothing, with its place in the condition."""
        if isinstance(condition, str):
            with suppress(ValueError):
                yield from (("", warning) for warning in self.warnings_in(Condition.parse(condition).expression))
        elif isinstance(condition, list):
            for index, each in enumerate(condition):
                for place, warning in self.warnings_in_condition(each, is_filter=is_filter):
                    yield f"{index}.{place}".rstrip("."), warning
        elif isinstance(condition, dict):
            for warning in self._warnings_in_field(condition.get("field"), is_filter):
                yield "field", warning
            # A rule's value reads no bare names.
            for warning in KnownFields(self.variables).warnings_in_templates(condition.get("value")):
                yield "value", warning

    def warnings_in_templates(self, value: Any) -> list[str]:
        return list(dict.fromkeys(warning for each in expressions_in(value) for warning in self.warnings_in(each)))

    def warnings_in(self, expression: Expression) -> list[str]:
        warnings = []
        for name, inner in expression.fields.items():
            is_compared = re.search(rf"=\s*{re.escape(name)}\s*($|\)|and\b|or\b)", expression.text)
            if is_compared and name not in self.variables and name not in _names_in([self.bare]):
                warnings.append(f"{quoted(name)} is read as a field. For the text, put it in quotes: `'{name[:80]}'`.")
            else:
                warnings += _absent({name: inner}, self._holders_of(name))
        return warnings[:_MOST_NAMED]

    def _warnings_in_field(self, field: Any, is_filter: bool) -> list[str]:
        try:
            names = [part for part in Path.parse(str(field)).parts if isinstance(part, str)]
        except ValueError:
            return []
        if field is None or not names:
            return []
        tree: Any = True
        for name in reversed(names):
            tree = {name: tree}
        values = [self.bare] if is_filter else self._holders_of(names[0])
        return list(_absent(tree, values, any_case=True))

    def _holders_of(self, name: str) -> list[Any]:
        """Where a path that starts with this name is looked up. A bare field never shadows a variable."""
        return [self.variables] if name in self.variables else [self.variables, self.bare]


def _absent(
    tree: Mapping[str, Any], values: list[Any], above: tuple[str, ...] = (), *, any_case: bool = False
) -> Iterator[str]:
    """A message for each path in the tree that none of the values has. Nulls and empty lists prove nothing."""
    values = [each for each in _elements(values) if each is not None and each is not MISSING]
    if not values or any(each is UNKNOWN for each in values):
        return
    objects = [each for each in values if isinstance(each, Mapping)]
    for name, inner in tree.items():
        path = Path((name,))
        found = [path.get_in_any_case(each) if any_case else path.get(each) for each in objects]
        if all(each is MISSING for each in found):
            yield _absence(above, name, objects)
        elif isinstance(inner, dict):
            yield from _absent(inner, found, (*above, name), any_case=any_case)


def _absence(above: tuple[str, ...], name: str, objects: list[Any]) -> str:
    if above in (("results",), ("steps",)):
        return f"No step called {quoted(name)} runs before this one."
    problem = f"The samples have no {quoted(format_path([*above, name]))}."
    fields = find_fields(objects, max_depth=_DEEPEST_COMPARED, max_fields=_MOST_COMPARED, enter_lists=True)
    deeper = next(([part for part in parts if part != 0] for parts in fields if parts[-1] == name), None)
    names = [str(parts[0]) for parts in fields if len(parts) == 1]
    if deeper:
        return f"{problem} Did you mean {quoted(format_path([*above, *deeper]))}?"
    if closest := closest_name(name, names):
        return f"{problem} Did you mean {quoted(format_path([*above, closest]))}?"
    if above and 0 < len(names) <= _MOST_NAMED:
        return f"{problem} {quoted(format_path(above))} has {', '.join(map(quoted, names))}."
    return problem


def _elements(values: list[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, list):
            yield from _elements(value[:_MOST_COMPARED])
        else:
            yield value


def _names_in(values: list[Any]) -> set[str]:
    return {name for each in _elements(values) if isinstance(each, Mapping) for name in each}
