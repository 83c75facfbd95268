"""Recipes: automations from one app to another, which lack only their connections and the inputs that are one's own."""

from functools import cache
from pathlib import Path
from typing import Any

from apps.common.documents import read_document
from apps.common.schema import StrictModel


class Recipe(StrictModel):
    slug: str
    title: str
    # An app trigger and an app step, without `type`.
    trigger: dict[str, Any]
    step: dict[str, Any]
    # Further keys of the document, such as `batch`.
    more: dict[str, Any] = {}


@cache
def recipes() -> dict[str, Recipe]:
    written = read_document(Path(__file__).with_suffix(".yaml").read_bytes())
    return {slug: Recipe.parse({"slug": slug} | each) for slug, each in written.items()}
