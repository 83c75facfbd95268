"""What differs between two versions of a record."""

from collections.abc import Hashable, Iterator
from typing import Any

from apps.expressions.paths import MISSING, format_path


def changes(old: Any, new: Any) -> dict[str, dict[str, Any]]:
    """The differences, as `{path: {"from": …, "to": …}}`. Lists are compared whole, and an absent field is null."""
    return {
        format_path(place): {"from": _or_null(before), "to": _or_null(after)}
        for place, before, after in _differences(old, new, ())
    }


def same(one: Any, other: Any) -> bool:
    """Equality as JSON means it: Python's own takes true for 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(map(same, one.values(), map(other.get, one)))
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    return one == other and isinstance(one, bool) == isinstance(other, bool)


def hashable(value: Any) -> Hashable:
    """A key that two values share if they are the `same`."""
    if isinstance(value, dict):
        return frozenset((name, hashable(each)) for name, each in value.items())
    if isinstance(value, list):
        return (list, *map(hashable, value))
    return (bool, value) if isinstance(value, bool) else value


def _differences(old: Any, new: Any, place: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            yield from _differences(old.get(name, MISSING), new.get(name, MISSING), (*place, name))
    elif not same(old, new):
        yield place, old, new


def _or_null(value: Any) -> Any:
    return None if value is MISSING else value
