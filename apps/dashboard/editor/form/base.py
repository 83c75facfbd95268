"""The base class of the editor's fields, and the registry of their kinds."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

from django.http import QueryDict

from apps.automation_services.sample_scopes import OUTCOME_KEYS
from apps.dashboard.editor.form.specs import Spec
from apps.expressions.paths import MISSING

_KINDS: dict[str, type["Field"]] = {}


class Preview(NamedTuple):
    """A line below a field. `tone` is `value` for what it would become, or `yes`, `no` or `hint`."""

    text: str
    tone: str = "value"


class Field:
    """One place in a document: the value that it opened with, and what has been typed over it since.

    A field that was left alone gives back the very value it opened with, so the forms never respell a document.
    """

    template: ClassVar[str]
    children: Sequence["Field"] = ()
    # The controls that decide whether it applies, by name, with the values at which it does.
    conditions: dict[str, list[str]] | None = None
    applies = True
    # Its name within its group, or what identifies it among the rows of its list.
    key = ""

    def __init_subclass__(cls, kind: str = "") -> None:
        _KINDS[kind] = cls

    def __init__(self, spec: Spec, name: str, initial: Any, data: QueryDict) -> None:
        self.spec, self.name, self.initial, self.data = spec, name, initial, data
        self.errors: list[str] = []
        # What is worth a look and stops nothing, and what the value would become on the chosen sample.
        self.warnings: list[str] = []
        self.preview: Preview | None = None

    @classmethod
    def fits(cls, value: Any) -> bool:
        """Whether this kind of control can show the value."""
        return True

    @property
    def changed(self) -> bool:
        raise NotImplementedError

    def read(self) -> Any:
        """The value as typed, or MISSING. Adds to `errors` what cannot be read at all."""
        raise NotImplementedError

    @cached_property
    def value(self) -> Any:
        return self.read() if self.changed else self.initial

    @property
    def has_value(self) -> bool:
        return self.value is not MISSING and self.value is not None

    @property
    def is_set(self) -> bool:
        return self.applies and self.has_value

    @property
    def is_tested_on_the_answer(self) -> bool:
        return self.key in OUTCOME_KEYS and self.spec.kind in ("condition", "paths")

    @property
    def id(self) -> str:
        return "f-" + re.sub(r"\W", "-", self.name)

    def child(self, key: str, spec: Spec, initial: Any) -> "Field":
        """A field below this one. A value that its usual control cannot show is shown as JSON."""
        if initial is not MISSING and initial is not None and not _KINDS[spec.kind].fits(initial):
            spec = replace(spec, kind="json", lines=3)
        child = _KINDS[spec.kind](spec, f"{self.name}.{key}".lstrip("."), initial, self.data)
        child.key = key
        return child

    def places(self) -> Iterator[tuple[str, "Field"]]:
        """The fields below this one, by the names that an error's path gives them."""
        return iter(())

    def locate(self, path: str) -> tuple["Field", str]:
        """The field that is nearest to a place below this one, and the rest of the path."""
        for place, child in sorted(self.places(), key=lambda pair: -len(pair[0])):
            if path == place or path.startswith(place + "."):
                return child.locate(path[len(place) + 1 :])
        return self, path

    def walk(self) -> Iterator["Field"]:
        """This field, and all below it that apply."""
        yield self
        for child in self.children:
            if child.applies:
                yield from child.walk()

    @property
    def has_errors(self) -> bool:
        return any(each.errors for each in self.walk())

    @property
    def has_warnings(self) -> bool:
        return any(each.warnings for each in self.walk())
