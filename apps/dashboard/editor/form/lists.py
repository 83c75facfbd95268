"""Fields with rows.

A row keeps one name for as long as the page is open: its place in the list as it was opened, or a random one if it
is new. The page posts those names in their present order, so it removes and moves rows without asking the server.
"""

import re
import secrets
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

from django.http import QueryDict

from apps.common.schema import as_list
from apps.dashboard.editor.form.base import Field
from apps.dashboard.editor.form.groups import Group
from apps.dashboard.editor.form.specs import Spec
from apps.expressions.paths import MISSING

# A longer list is shown as JSON text.
MAX_ROWS = 100
_MAX_NAME_PARTS = 40
_ROW_NAME = re.compile(r"[0-9]{1,3}|n[0-9a-f]{1,8}")


class Rows(Field, kind="rows"):
    """A list in the document, with a field for each element."""

    template = "rows"
    children: list[Field]

    def __init__(self, spec: Spec, name: str, initial: Any, data: QueryDict) -> None:
        super().__init__(spec, name, initial, data)
        self.opening: dict[str, Any] = {}
        if initial is not MISSING and initial is not None:
            self.opening = {str(index): entry for index, entry in enumerate(self.split(initial))}
        keys = list(self.opening)
        if name in data and name.count(".") < _MAX_NAME_PARTS:
            keys = data.getlist(name)
        self.children = [
            self.row(key, self.opening.get(key, MISSING)) for key in dict.fromkeys(keys) if _ROW_NAME.fullmatch(key)
        ]

    @classmethod
    def fits(cls, value: Any) -> bool:
        return isinstance(value, list) and len(value) <= MAX_ROWS

    def split(self, value: Any) -> list[Any]:
        return as_list(value)

    def join(self, values: list[Any]) -> Any:
        return values

    def row(self, key: str, initial: Any) -> Field:
        assert self.spec.item
        return self.child(key, replace(self.spec.item, label=self.spec.item.label or self.spec.label), initial)

    def new_row(self) -> Field:
        return self.row(_new_key(), self.spec.starter)

    @cached_property
    def filled(self) -> list[Field]:
        return [each for each in self.children if each.value is not MISSING]

    @property
    def changed(self) -> bool:
        return [each.key for each in self.filled] != list(self.opening) or any(each.changed for each in self.filled)

    def read(self) -> Any:
        if not self.filled:
            return MISSING
        return self.join([each.value for each in self.filled])

    def places(self) -> Iterator[tuple[str, Field]]:
        return ((str(index), row) for index, row in enumerate(self.filled))


class OneOrMany(Rows, kind="many"):
    """One value or a list of them. It looks like a single input until a second is added."""

    def __init__(self, spec: Spec, name: str, initial: Any, data: QueryDict) -> None:
        super().__init__(spec, name, initial, data)
        self.children = self.children or [self.row("n0", MISSING)]

    @classmethod
    def fits(cls, value: Any) -> bool:
        return super().fits(as_list(value))

    def join(self, values: list[Any]) -> Any:
        if len(values) > 1 or isinstance(self.initial, list):
            return values
        return values[0]

    def locate(self, path: str) -> tuple[Field, str]:
        if path or len(self.children) > 1:
            return super().locate(path)
        return self.children[0], ""


class Pairs(Rows, kind="pairs"):
    """Names and values. Where a name can have several values, each has a row."""

    @classmethod
    def fits(cls, value: Any) -> bool:
        return isinstance(value, dict) and len(value) <= MAX_ROWS

    @property
    def repeats_names(self) -> bool:
        return self.spec.item is not None and self.spec.item.kind == "many"

    def split(self, value: Any) -> list[Any]:
        if self.repeats_names:
            return [{"name": name, "value": each} for name, values in value.items() for each in as_list(values)]
        return [{"name": name, "value": each} for name, each in value.items()]

    def row(self, key: str, initial: Any) -> Field:
        value = self.spec.item
        if value and self.repeats_names:
            value = value.item
        assert value
        fields = {
            "name": Spec(label="Name", placeholder=self.spec.placeholder, width=4),
            "value": replace(value, label="Value", placeholder="Value", width=8),
        }
        return self.child(key, Spec("group", label=self.spec.label, fields=fields), initial)

    def join(self, values: list[Any]) -> Any:
        gathered: dict[str, list[Any]] = {}
        for row, pair in zip(self.filled, values, strict=True):
            name = pair.get("name", "")
            if not name and row.changed:
                row.children[0].errors.append("Give this value a name.")
            elif name in gathered and not self.repeats_names:
                row.children[0].errors.append("Another row has this name already.")
            gathered.setdefault(name, []).append(pair.get("value", ""))
        return {name: each if len(each) > 1 else each[0] for name, each in gathered.items()}

    def places(self) -> Iterator[tuple[str, Field]]:
        return ((row.value.get("name", ""), row) for row in self.filled)


class Paths(Rows, kind="paths"):
    """A step's `continue_to`. Adding or removing a path rearranges the steps, so the page leaves that to the server."""

    template = "paths"

    def row(self, key: str, initial: Any) -> Field:
        assert self.spec.item
        return self.child(key, replace(self.spec.item, kind="path"), initial)


class PathField(Group, kind="path"):
    """One path, which is still there when nothing is said of it."""

    def join(self, parts: dict[str, Any]) -> Any:
        return parts


def _new_key() -> str:
    return "n" + secrets.token_hex(4)
