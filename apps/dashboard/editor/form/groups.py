"""Fields with named parts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.http import QueryDict

from apps.dashboard.editor.form.base import Field
from apps.dashboard.editor.form.inputs import TextInput
from apps.dashboard.editor.form.specs import Spec
from apps.expressions.paths import MISSING


@dataclass
class Section:
    """Fields that are folded away under a heading."""

    title: str
    fields: Sequence[Field]

    @property
    def has_errors(self) -> bool:
        return any(each.has_errors for each in self.fields if each.applies)

    @property
    def has_warnings(self) -> bool:
        return any(each.has_warnings for each in self.fields if each.applies)

    @property
    def is_filled(self) -> bool:
        return any(each.is_set and each.spec.is_notable for each in self.fields)


class Group(Field, kind="group"):
    """An object in the document, with a field for each key."""

    template = "group"
    # Whether a choice says which of the group's values it leaves out.
    warns_of_losses = True

    def __init__(self, spec: Spec, name: str, initial: Any, data: QueryDict) -> None:
        super().__init__(spec, name, initial, data)
        # The labels of the values that a choice leaves out, once it has been read.
        self.left_out: list[str] = []
        self.opening = self.split(initial)
        self.fields = {key: self.child(key, part, self._opening_value(key, part)) for key, part in spec.fields.items()}
        self.children = [each for each in self.fields.values() if each.initial or not each.spec.only_if_set]
        applied_at_opening: dict[str, bool] = {}
        for key, child in self.fields.items():
            self._apply_conditions(child)
            applied_at_opening[key] = all(
                applied_at_opening.get(name, True) and self._opening_text(name) in values
                for name, values in child.spec.when.items()
            )
            if isinstance(child, TextInput) and child.spec.starter and not applied_at_opening[key]:
                child.suggested_text = child.show(child.spec.starter)

    @classmethod
    def fits(cls, value: Any) -> bool:
        return isinstance(value, dict)

    def split(self, value: Any) -> dict[str, Any]:
        """The parts of a value. With `join`, this lets one value be shown as several controls."""
        return value or {}

    def join(self, parts: dict[str, Any]) -> Any:
        return parts or MISSING

    def _opening_value(self, key: str, spec: Spec) -> Any:
        if spec.picks_neighbour:
            return next((each for each in spec.options if self.opening.get(each) is not None), MISSING)
        return self.opening.get(key, MISSING)

    def _opening_text(self, key: str) -> str:
        control = self.fields[key]
        return control.opening_text if isinstance(control, TextInput) else ""

    def _apply_conditions(self, child: Field) -> None:
        child.conditions = {}
        for key, values in child.spec.when.items():
            control = self.fields[key]
            if isinstance(control, TextInput):
                allowed = list(values)
                # What the document holds stays in view even where it is unusual, such as a body on a GET.
                if child.initial is not MISSING and child.initial is not None:
                    allowed.append(control.opening_text)
                child.conditions[control.name] = allowed
                child.applies &= control.applies and control.text in allowed

    @cached_property
    def changed(self) -> bool:
        return any(each.changed for each in self.children if each.applies)

    def read(self) -> Any:
        parts = dict(self.opening)
        for key, child in self.fields.items():
            if not child.spec.picks_neighbour:
                parts[key] = child.value if child.applies or key in self._kept else MISSING
        self._explain_choices()
        return self.join({key: value for key, value in parts.items() if value is not MISSING})

    @cached_property
    def _kept(self) -> dict[str, Field]:
        """The neighbours that stay in force because the one picked instead is still empty, each with that choice.

        A look at another way to write a filter or a body must not erase it.
        """
        kept = {}
        for choice in self.children:
            if choice.spec.picks_neighbour and choice.applies:
                filled = [self.fields[key] for key in choice.spec.options if self.fields[key].has_value]
                if filled and not any(each.applies for each in filled):
                    kept[filled[0].key] = choice
        return kept

    def _explain_choices(self) -> None:
        for key, choice in self._kept.items():
            name = choice.spec.options[key]
            choice.warnings.append(f"What is under “{name}” stays in use until you fill this in, or remove it there.")
            if self.fields[key].has_errors:
                choice.errors.append(f"What is under “{name}” cannot be read. Switch back to fix it.")
        if not self.warns_of_losses:
            return
        hidden = [each for each in self.children if not each.applies and each.key not in self._kept]
        for control in self.children:
            lost = [f"“{each.spec.label}”" for each in hidden if control.key in each.spec.when and each.initial]
            if lost and control.applies and control.changed:
                self.left_out += lost
                control.warnings.append(f"This choice leaves out {', '.join(lost)}. Switch back to keep that.")

    def places(self) -> Iterator[tuple[str, Field]]:
        yield from ((child.key, child) for child in self.children if child.applies)
        yield from self._kept.items()

    @property
    def main_fields(self) -> list[Field]:
        """The fields that are in no section."""
        return [each for each in self.children if not each.spec.section and not each.spec.placed_apart]

    @property
    def sections(self) -> list[Section]:
        titles = dict.fromkeys(each.spec.section for each in self.children if each.spec.section)
        return [Section(title, [each for each in self.children if each.spec.section == title]) for title in titles]
