"""Showing sample records: their fields with example values, and a table of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from apps.common import jsontext
from apps.expressions.fields import find_fields
from apps.expressions.paths import Parts, Path, format_path
from apps.expressions.templates import as_text

_MAX_FIELDS = 300
_MAX_DEPTH = 5
_COLUMNS = 6
_CELL_LENGTH = 80


def example_values(records: Sequence[Any]) -> dict[Parts, Any]:
    """Each field that an expression can name, with the first value other than null that a record gives it."""
    examples = {}
    for parts, values in find_fields(records, max_depth=_MAX_DEPTH, max_fields=_MAX_FIELDS, enter_lists=True).items():
        if all(name != "" and "`" not in str(name) for name in parts):
            examples[parts] = next((value for value in values if value is not None), None)
    return examples


def excerpt(value: Any, length: int = _CELL_LENGTH) -> str:
    """The start of a value, as text."""
    text = as_text(value)
    if len(text) > length:
        text = text[:length] + "…"
    return jsontext.storable(text)


@dataclass
class Table:
    """A few fields of some records, as text."""

    columns: list[str]
    rows: list[list[str]]

    @classmethod
    def of(cls, records: Sequence[Any], first: Sequence[Path] = ()) -> "Table":
        """The table whose columns are `first`, and then the shallowest fields that hold a plain value."""
        simple = (parts for parts, value in example_values(records).items() if not isinstance(value, dict | list))
        paths = [*first, *(Path.parse(format_path(parts)) for parts in islice(sorted(simple, key=len), _COLUMNS))]
        shown = list({path.parts: path for path in paths}.values())[:_COLUMNS]
        rows = [[excerpt(path.gather(record)) for path in shown] for record in records]
        return cls([excerpt(str(path)) for path in shown], rows)
