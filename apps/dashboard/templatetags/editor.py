"""Template filters for the editor."""

import json
import re
from typing import Any

from django import template
from django.utils.html import escape
from django.utils.safestring import SafeString, mark_safe

from apps.automations.models import Version
from apps.common.jsontext import storable

register = template.Library()

_STEP_ICONS = {
    "webhook": "webhook",
    "http": "world",
    "email": "mail",
    "condition": "filter",
    "poll": "refresh",
    "set": "variable",
    "store": "book",
    "for_each": "repeat",
    "delay": "clock",
    "wait": "user-check",
}


@register.filter
def with_code(text: Any) -> SafeString:
    """A message as HTML, with what stands between backticks as code."""
    return mark_safe(re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(storable(str(text)))))


@register.filter
def as_json(value: Any) -> str:
    return json.dumps(value)


@register.filter
def step_icon(step_type: str) -> str:
    return _STEP_ICONS.get(step_type, "bolt")


@register.filter
def version_name(version: Version) -> str:
    return f"Version {version.number}" if version.number else "Draft"


register.filter("storable", storable)
