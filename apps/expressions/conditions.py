"""Expressions that answer yes or no."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from apps.common.errors import ExecutionError
from apps.common.wording import quoted
from apps.expressions.jsonata import Expression
from apps.expressions.paths import MISSING
from apps.expressions.scope import Scope
from apps.expressions.templates import Template

_KINDS = {str: "text", int: "a number", float: "a number", list: "a list", dict: "an object", type(None): "null"}


@dataclass(frozen=True, slots=True)
class Condition:
    """An expression whose result must be true or false. No result at all counts as false."""

    expression: Expression

    @staticmethod
    @lru_cache(maxsize=4096)
    def parse(text: str) -> "Condition":
        """The condition for this text, whose braces are optional. Raises ValueError."""
        text = text.strip()
        if not text.startswith("{{"):
            return Condition(Expression.parse(text))
        expression = Template.parse(text).sole_expression
        if expression:
            return Condition(expression)
        raise ValueError("A condition is one expression: put all of it between the braces, or leave them out.")

    async def holds(self, scope: Scope) -> bool:
        return self.verdict(await self.expression.evaluate(scope))

    def verdict(self, result: Any) -> bool:
        """Whether a result of the expression means that it holds. Raises ExecutionError."""
        if result is MISSING or isinstance(result, bool):
            return result is True
        raise ExecutionError(
            f"The condition {quoted(self.expression.text)} gave {_KINDS.get(type(result), 'a value')}, "
            "not a boolean. Compare it with something, so that it is true or false."
        )
