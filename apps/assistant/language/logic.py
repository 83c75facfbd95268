"""And, or and not over rules. Every result is in the document's form: groups of which any one must hold in full."""

import re
from collections.abc import Iterable
from itertools import product
from typing import Any, NamedTuple

from apps.assistant.language.text import Question
from apps.common.errors import Invalid
from apps.expressions import filters

Rule = dict[str, Any]
Groups = list[list[Rule]]

_OPPOSITES = {"equals": "not_equals", "contains": "not_contains", "in": "not_in", "is_empty": "is_not_empty"}
_OPPOSITES |= {opposite: op for op, opposite in _OPPOSITES.items()}
# A blank fails a comparison and also its reverse, so "not greater" is "at most, or blank".
_REVERSES = {
    "greater_than": "at_most", "at_most": "greater_than", "less_than": "at_least", "at_least": "less_than",
    "before": "at_least", "after": "at_most",
}  # fmt: skip


def rule(field: str, op: str, value: Any = None) -> Groups:
    written = {"field": field, "op": op} | ({} if value is None else {"value": value})
    try:
        filters.Rule.parse(written)
    except Invalid as error:
        raise Question(f"{next(iter(error.fields.values()))[0]} What should the filter be?") from None
    return [[written]]


def any_of(alternatives: Iterable[Groups]) -> Groups:
    groups = _distinct(group for groups in alternatives for group in groups)
    if len(groups) > filters.MAX_GROUPS or any(len(group) > filters.MAX_RULES for group in groups):
        raise Question("That filter has too many combinations. Can you say it more simply?")
    return groups


def all_of(requirements: Iterable[Groups]) -> Groups:
    groups: Groups = [[]]
    for more in requirements:
        groups = any_of([[_distinct(left + right) for left, right in product(groups, more)]])
    return groups


class FilterEdit(NamedTuple):
    """The groups `replace` the filter, or records must pass them too (`add`) or may pass them instead (`widen`)."""

    groups: Groups
    mode: str = "replace"
    # In the mode `remove`, the field whose rules go.
    field: str = ""

    def applied_to(self, existing: Groups) -> Groups:
        """Empty for no filter."""
        if self.mode == "remove":
            groups = ([each for each in group if each["field"] != self.field] for group in existing)
            return _distinct(filter(None, groups))
        if self.mode == "widen":
            return any_of([existing, self.groups]) if existing else []
        return all_of([existing, self.groups]) if existing and self.mode == "add" else self.groups


def lacking_pattern(op: str, text: str) -> str:
    """Finds text that does not start, or end, with `text`. No operator says that, and RE2 cannot look ahead."""
    pattern = ""
    for letter in map(re.escape, reversed(text) if op == "starts_with" else text):
        if op == "starts_with":
            pattern = f"(?:$|[^{letter}]{'|' + letter + pattern if pattern else ''})"
        else:
            pattern = f"(?:^|[^{letter}]{'|' + pattern + letter if pattern else ''})"
    return f"(?i)^{pattern}" if op == "starts_with" else f"(?i){pattern}$"


def _opposite(each: Rule) -> Groups:
    field, op, value = each["field"], each["op"], each.get("value")
    if op in ("is_true", "is_false"):
        return rule(field, "not_equals", op == "is_true")
    if op == "not_equals" and isinstance(value, bool):
        return rule(field, "is_true" if value else "is_false")
    if op in _OPPOSITES:
        return rule(field, _OPPOSITES[op], value)
    if op in _REVERSES:
        return rule(field, _REVERSES[op], value) + rule(field, "is_empty")
    if op in ("starts_with", "ends_with"):
        return rule(field, "matches", lacking_pattern(op, each["value"])) + rule(field, "is_empty")
    raise Question(f"A filter has no opposite of `{op}`. Say which records should pass by another test.")


def _distinct(items: Iterable[Any]) -> list[Any]:
    return list({repr(item): item for item in items}.values())


class Condition:
    """Rules, joined by `all`, `any` or `not`, with their opposites worked out only if the result needs them."""

    def __init__(self, kind: str, parts: Iterable["Condition | Groups"]) -> None:
        self._kind, self._parts = kind, list(parts)

    def __invert__(self) -> "Condition":
        return Condition("not", [self])

    def groups(self, *, holds: bool = True) -> Groups:
        holds ^= self._kind == "not"
        parts = [part.groups(holds=holds) for part in self._parts if isinstance(part, Condition)]
        parts += [part if holds else _opposite(part[0][0]) for part in self._parts if isinstance(part, list)]
        return any_of(parts) if (self._kind == "any") == holds else all_of(parts)
