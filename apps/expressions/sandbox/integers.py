"""Exact integers past 2^53, although jlens's numbers are floats.

Each one is replaced by a float of its own, in the same order, so selecting, comparing and sorting need no help. The
floats are changed back in the result and wherever they become text, and whatever would calculate with one fails.
"""

import json
import math
import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

import jlens

from apps.expressions.functions import compile_expression
from apps.expressions.sandbox.nesting import evaluate_json
from apps.expressions.sandbox.rewriting import LARGEST_EXACT, guarded

_INTEGER = re.compile(r"(?<![0-9.])-?[0-9]{16,4000}")
_NEAR_INFINITY = 10**308
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)


class Substitutes:
    """A distinct float for each large number of one evaluation, and the guards that the expression calls."""

    def __init__(self, numbers: Iterable[int | float]) -> None:
        self.floats: dict[int | float, float] = {}
        last = 0.0
        for number in sorted(numbers, key=abs):
            last = max(float(min(abs(number), _NEAR_INFINITY)), math.nextafter(last, math.inf))
            self.floats.setdefault(number, last if number > 0 else -last)
        self.originals = {substitute: number for number, substitute in self.floats.items()}

    def substitute_in(self, value: Any) -> Any:
        return _map_large(value, self.floats.__getitem__)

    def restore(self, value: Any) -> Any:
        return _map_large(value, lambda number: self.originals.get(float(number), number))

    def as_text(self, value: Any, indented: bool) -> str | bool:
        """What `$string` should give, or false if jlens's own answer is right."""
        if not self._integers_in(value):
            return False
        layout: dict[str, Any] = {"indent": 2} if indented else {"separators": (",", ":")}
        return json.dumps(self.restore(value), ensure_ascii=False, default=lambda function: "", **layout)

    def as_number(self, value: Any) -> float | bool:
        """What `$number` should give, or false if jlens's own answer is right."""
        if not _spells_large_integer(value):
            return False
        if int(value) not in self.floats:
            raise _inexact(value)
        return self.floats[int(value)]

    def refuse(self, value: Any) -> bool:
        """Raises ArithmeticError if the value holds a large integer, and is otherwise false."""
        integers = self._integers_in(value)
        if integers:
            raise _inexact(integers[0])
        return False

    def _integers_in(self, value: Any) -> list[int]:
        originals = (self.originals.get(float(leaf)) for leaf in _leaves(value) if _is_large(leaf))
        return [number for number in originals if isinstance(number, int)]


def may_occur_in(text: bytes) -> bool:
    """Whether the text has sixteen digits in a row, the fewest that a float cannot always hold."""
    return b"0" * 16 in text.translate(_DIGITS_TO_ZERO)


def evaluate_exactly(source: str, text: str) -> str | None:
    """The result as JSON, as jlens's `evaluate_json` gives it. Raises ArithmeticError rather than round."""
    plain, with_guards, literals = _compile(source)
    data = json.loads(text)
    numbers = {*literals.values(), *filter(_is_large, _leaves(data))}
    if "$number" in source:
        numbers.update(_written_in(f"{source} {text}"))
    # These two read numbers out of text, where no guard sees them.
    if "$eval" in source or "$parseInteger" in source:
        written = _written_in(f"{source} {text}")
        if written:
            raise ArithmeticError(f"$eval and $parseInteger would round an integer as large as {written[0]}")
    if not numbers and "$number" not in source:
        return evaluate_json(plain, text)
    substitutes = Substitutes(numbers)
    guards = {"__text": substitutes.as_text, "__number": substitutes.as_number, "__refuse": substitutes.refuse}
    bindings = {name: guard for name, guard in guards.items() if name in with_guards.source}
    result = evaluate_json(
        with_guards, json.dumps(substitutes.substitute_in(data)), bindings | substitutes.substitute_in(literals)
    )
    if not result or not any(map(str.isdigit, result)):
        return result
    return json.dumps(substitutes.restore(json.loads(result)))


@lru_cache(maxsize=256)
def _compile(source: str) -> tuple[jlens.Expression, jlens.Expression, dict[str, int]]:
    rewritten, literals = guarded(source)
    return compile_expression(source), compile_expression(rewritten), literals


def _inexact(number: int | str) -> ArithmeticError:
    return ArithmeticError(
        f"{number} is too large to calculate with exactly; it can be compared, passed on or joined with &"
    )


def _is_large(value: Any) -> bool:
    return isinstance(value, int | float) and abs(value) > LARGEST_EXACT


def _written_in(text: str) -> list[int]:
    return [number for number in map(int, _INTEGER.findall(text)) if _is_large(number)]


def _spells_large_integer(value: Any) -> bool:
    return isinstance(value, str) and bool(_INTEGER.fullmatch(value)) and _is_large(int(value))


def _leaves(value: Any) -> list[Any]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [leaf for inner in value for leaf in _leaves(inner)]
    return [value]


def _map_large(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {name: _map_large(inner, change) for name, inner in value.items()}
    if isinstance(value, list):
        return [_map_large(inner, change) for inner in value]
    if _is_large(value):
        return change(value)
    return value
