"""A description's bytes as data."""

import math
import re
from collections.abc import Callable
from typing import Any

import yaml

from apps.common import jsontext
from apps.common.charsets import decode
from apps.common.documents import without_code_fence
from apps.common.errors import ServiceError

MAX_DEPTH = 200

_EVENTS_BETWEEN_REPORTS = 20_000
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,99})")
_FLOAT = re.compile(r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+|[1-9][0-9]*(?=[eE]))([eE][-+]?[0-9]+)?")
# YAML forbids these, and prose that was pasted into a description often has one.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_NO_KEY = object()


class BadDescription(ServiceError):
    """A description that cannot be made into an app."""


def read_description(data: bytes | str, report: Callable[[float], None] = lambda fraction: None) -> Any:
    """Reads JSON or YAML, and reports how far it is. Raises BadDescription."""
    text = without_code_fence(decode(data) if isinstance(data, bytes) else data)
    if text.lstrip().startswith("<"):
        raise BadDescription("This is a web page. Give the description itself, which is a JSON or YAML file.")
    try:
        return jsontext.loads(text)
    except RecursionError:
        raise _too_deep() from None
    except ValueError:
        pass
    try:
        return _read_yaml(_UNPRINTABLE.sub(" ", text), report)
    except yaml.MarkedYAMLError as error:
        place = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise BadDescription(f"This is not valid JSON or YAML{place}: {error.problem}.") from None


def _read_yaml(text: str, report: Callable[[float], None]) -> Any:
    """Builds the first document from libyaml's events.

    `yaml.load` follows YAML 1.1, where the field `on` and the country `NO` are booleans, and OpenAPI prescribes 1.2. It
    also holds a node for every value, which for a large description is gigabytes.
    """
    anchors: dict[str | None, Any] = {}
    documents: list[Any] = []
    # The collection that is being filled, its anchor, and the key that waits for a value.
    collection: Any = documents
    anchor: str | None = None
    key = _NO_KEY
    outer: list[tuple[Any, str | None, Any]] = []
    for number, event in enumerate(yaml.parse(text, yaml.CSafeLoader)):
        if number % _EVENTS_BETWEEN_REPORTS == 0 and event.start_mark:
            report(event.start_mark.index / len(text or " "))
        if isinstance(event, yaml.CollectionStartEvent):
            if len(outer) == MAX_DEPTH:
                raise _too_deep()
            outer.append((collection, anchor, key))
            collection = {} if isinstance(event, yaml.MappingStartEvent) else []
            anchor, key = event.anchor, _NO_KEY
            continue
        if isinstance(event, yaml.ScalarEvent):
            is_key = key is _NO_KEY and isinstance(collection, dict)
            value = anchors[event.anchor] = event.value if is_key or not event.implicit[0] else _scalar(event.value)
        elif isinstance(event, yaml.CollectionEndEvent):
            # An anchor is known only once its value is whole, so that nothing can contain itself.
            value = anchors[anchor] = collection
            collection, anchor, key = outer.pop()
        elif isinstance(event, yaml.AliasEvent):
            value = anchors.get(event.anchor)
        else:
            continue
        key = _add(collection, key, value)
        if documents:
            return documents[0]
    return None


def _add(collection: Any, key: Any, value: Any) -> Any:
    """Adds a value to a list, or a key or value to a mapping. Returns the key that now waits for its value."""
    if isinstance(collection, list):
        collection.append(value)
    elif key is _NO_KEY:
        return "" if isinstance(value, dict | list) else str(value)
    elif key == "<<":
        for merged in value if isinstance(value, list) else [value]:
            for name, each in dict_of(merged).items():
                collection.setdefault(name, each)
    else:
        collection[key] = value
    return _NO_KEY


def _scalar(text: str) -> Any:
    if len(text) <= 5 and text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text)
    if _FLOAT.fullmatch(text) and math.isfinite(float(text)):
        return float(text)
    return text


def _too_deep() -> BadDescription:
    return BadDescription(f"A description can be nested at most {MAX_DEPTH} deep.")


def dict_of(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def list_of(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def text_of(value: Any, most: int = 2000) -> str:
    """Text or a number on one line, cut to a length. Anything else is empty."""
    if not isinstance(value, str | int | float):
        return ""
    text = " ".join(_UNPRINTABLE.sub(" ", str(value)[: 2 * most]).split())
    return text if len(text) <= most else text[: most - 1] + "…"
