"""Names in expressions that find nothing. Such an expression is valid, and would leave a gap in what is sent."""

from collections.abc import Collection, Sequence
from difflib import get_close_matches
from typing import Any

from apps.automations.compiled import CompiledVersion
from apps.automations.references import expressions_of
from apps.expressions.jsonata import quoted
from apps.expressions.names import Usable, variables_in

_MOST_NAMED = 5
_MOST_COMPARED = 500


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
        hint = _suggestion(name, known) or f"A field of the record is written {quoted('trigger.' + name)}."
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
        f"A step reads the field {quoted(name)}, which none of these records has. {_suggestion(name, present)}".strip()
        for name in sorted(named.difference(present))[:_MOST_NAMED]
    ]


def _suggestion(name: str, known: Collection[str]) -> str:
    close = get_close_matches(name[:100], [each[:100] for each in known][:_MOST_COMPARED], 1, 0.75)
    return f"Did you mean {quoted(close[0])}?" if close else ""
