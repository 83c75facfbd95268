"""Values that are shown as several controls."""

import re
from typing import Any

from apps.common.durations import DAY, HOUR, MINUTE, parse_duration
from apps.common.schema import as_list
from apps.dashboard.editor.form.base import Field
from apps.dashboard.editor.form.groups import Group
from apps.dashboard.editor.form.inputs import CheckboxList, TextInput
from apps.expressions.paths import MISSING

_UNITS = {"d": DAY, "h": HOUR, "m": MINUTE, "s": 1}
_PRESETS = ("hourly", "daily")


class CompositeField(Group):
    """A group whose parts are controls for one value, and no keys of the document."""

    warns_of_losses = False

    @classmethod
    def fits(cls, value: Any) -> bool:
        return True

    def locate(self, path: str) -> tuple[Field, str]:
        if self._kept:
            return next(iter(self._kept.values())), ""
        inputs = [each for each in self.children if each.applies and each.spec.kind not in ("choice", "checks")]
        return inputs[-1].locate(path) if inputs else (self, path)


class IntervalField(CompositeField, kind="interval"):
    """An amount and a unit, or a preset such as `daily`."""

    def split(self, value: Any) -> dict[str, Any]:
        preset = str(value).strip().lower()
        if preset in _PRESETS:
            return {"unit": preset}
        try:
            seconds = parse_duration(value)
        except ValueError:
            return {"amount": value} if value else {}
        unit = next((unit for unit, size in _UNITS.items() if seconds % size == 0), "s")
        return {"unit": unit, "amount": f"{seconds / _UNITS[unit]:.12g}"}

    def join(self, parts: dict[str, Any]) -> Any:
        unit = parts.get("unit", self.fields["unit"].spec.default)
        amount = str(parts.get("amount", "")).strip()
        if unit in _PRESETS:
            return unit
        if amount[-1:].isdigit():
            return amount + unit
        return amount or MISSING


class StatusCodesField(CompositeField, kind="codes"):
    """The usual status codes to tick, and room for any other."""

    @classmethod
    def fits(cls, value: Any) -> bool:
        return CheckboxList.fits(value)

    def split(self, value: Any) -> dict[str, Any]:
        codes = [str(each) for each in as_list(value or self.spec.default or [])]
        usual = self.spec.fields["usual"].options
        return {
            "usual": [each for each in codes if each in usual],
            "other": ", ".join(each for each in codes if each not in usual),
        }

    def join(self, parts: dict[str, Any]) -> Any:
        codes = [*parts["usual"], *re.findall(r"[^\s,;]+", parts.get("other", ""))]
        if not codes:
            return MISSING
        # What is no status code stays text, for the schema to explain.
        return [int(each) if re.fullmatch("[0-9]{3}", each) else each for each in dict.fromkeys(codes)]


class ConditionField(CompositeField, kind="condition"):
    """A filter or any other condition: groups of rules, or JSONata."""

    template = "condition"

    def split(self, value: Any) -> dict[str, Any]:
        if value is MISSING or value is None:
            return {}
        if isinstance(value, list) and all(isinstance(group, list) for group in value):
            return {"rules": value}
        return {"expression": value}

    def join(self, parts: dict[str, Any]) -> Any:
        return parts.get("expression", parts.get("rules", MISSING))


class RuleField(Group, kind="rule"):
    """One rule of a condition."""

    warns_of_losses = False


class NeedsField(CompositeField, kind="needs"):
    """A step's `needs`, with a mode, since leaving it out and leaving it empty mean different things."""

    def split(self, value: Any) -> dict[str, Any]:
        if value == []:
            return {"mode": "nothing"}
        if value:
            return {"mode": "named", "steps": value}
        return {}

    def join(self, parts: dict[str, Any]) -> Any:
        mode = self.fields["mode"]
        if isinstance(mode, TextInput) and mode.text == "nothing":
            return []
        return parts.get("steps", MISSING)
