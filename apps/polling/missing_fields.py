"""Noticing that records no longer have a field that the automation names, as after the source has renamed it.

Many sources leave an empty field out, so only one that every earlier record had can be missing, and only once.
"""

from collections.abc import Mapping
from typing import Any

from apps.automations.record_fields import NamedField
from apps.common.wording import quoted
from apps.expressions.paths import MISSING, Path
from apps.polling.diff import PageDiff
from apps.polling.extract import Record
from apps.polling.state import Presence

NAMED_FIELDS = 5


def presence_after(
    before: Mapping[str, Presence], fields: Mapping[str, NamedField], page: PageDiff, is_baseline: bool
) -> dict[str, Presence]:
    """What is known of each field once a page has been read. Of a known field, only the changed records tell more."""
    after = {}
    for name, field in fields.items():
        presence = before.get(name)
        if presence != Presence.OPTIONAL:
            found = {_has(page.records[key], field) for key in (page.changed if presence else page.records)}
            presence = _next_presence(presence, True in found, False in found, is_baseline)
        if presence:
            after[name] = presence
    return after


def describe_missing(presences: Mapping[str, Presence]) -> str:
    """The warning, or empty text if no field is missing."""
    names = sorted(name for name, presence in presences.items() if presence == Presence.MISSING)
    if not names:
        return ""
    return (
        f"Earlier records all had {', '.join(map(quoted, names[:NAMED_FIELDS]))}, and the latest do not, so the "
        "automation reads nothing there. If the source has another name for it now, edit the automation."
    )


def _next_presence(before: Presence | None, some_have: bool, some_lack: bool, is_baseline: bool) -> Presence | None:
    if some_have:
        return Presence.OPTIONAL if some_lack or before == Presence.MISSING else Presence.ALWAYS
    if some_lack:
        return Presence.OPTIONAL if before is None or is_baseline else Presence.MISSING
    return before


def _has(record: Record, field: NamedField) -> bool | None:
    """None if the record has no object that the field could be in. The first element stands for a list."""
    value: Any = record
    for name in field.parts:
        if isinstance(value, list) and value:
            value = value[0]
        if not isinstance(value, dict):
            return None
        if name not in value and field.in_any_case:
            value = Path((name,)).get_in_any_case(value)
        else:
            value = value.get(name, MISSING)
    return value is not MISSING and (value is not None or field.can_be_null)
