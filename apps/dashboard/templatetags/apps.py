"""An app's icon, and the words that a search of the grid finds it by."""

from functools import cache
from pathlib import Path

from django import template
from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe

from apps.catalogue.lookup import words_of_app
from apps.catalogue.schema import App

register = template.Library()
register.filter("search_words", words_of_app)

ICONS = Path(__file__).parent.parent / "static/vendor/simple-icons"


@register.simple_tag
def app_icon(app: App) -> SafeString:
    """A tile with the app's mark, or else the first letter of its name."""
    content = _drawing(app.icon) if app.icon else app.name[0].upper()
    return format_html('<span class="app-icon" data-app="{}" aria-hidden="true">{}</span>', app.slug, content)


@cache
def _drawing(name: str) -> SafeString:
    # Without the file's title, which would be a second name for what stands beside it.
    paths = (ICONS / f"{name}.svg").read_text().partition("</title>")[2]
    return format_html('<svg viewBox="0 0 24 24" fill="currentColor">{}', mark_safe(paths))
