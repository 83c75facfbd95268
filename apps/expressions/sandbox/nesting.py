"""Evaluating on input that is nested deeper than the 128 levels which jlens reads from JSON text."""

import json
from typing import Any

import jlens

from apps.expressions.functions import compile_expression


def evaluate_json(expression: jlens.Expression, text: str, bindings: dict[str, Any] | None = None) -> str | None:
    """As jlens's method of this name, at any depth."""
    try:
        return expression.evaluate_json(text, bindings)
    except ValueError as error:
        if "recursion limit" not in str(error):
            raise
    # Python's data has no such limit. Its None stands for null and for no result alike, which an object tells apart.
    outcome = compile_expression(f'{{"result": ({expression.source})}}').evaluate(json.loads(text), bindings)
    return json.dumps(outcome["result"], ensure_ascii=False) if "result" in outcome else None
