"""JSONata expressions, parsed when a document is saved and evaluated for each record.

The sandbox evaluates them, except for the simplest, which the fast path at the end of this module answers.
"""

import json
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from typing import Any

import jlens

from apps.common import jsontext
from apps.common.errors import ExecutionError
from apps.common.wording import quoted
from apps.expressions.changes import same
from apps.expressions.functions import compile_expression, well_formed
from apps.expressions.paths import MISSING, Parts
from apps.expressions.sandbox.limits import MEGABYTE
from apps.expressions.sandbox.pool import sandbox
from apps.expressions.sandbox.protocol import ERROR, EVALUATE
from apps.expressions.scope import Scope
from apps.expressions.tokens import Token, tokenize

MAX_LENGTH = 10_000
MAX_NESTING = 50
MAX_INPUT = 200 * MEGABYTE

_RECORDS_PER_REQUEST = 2000
_BYTES_PER_REQUEST = 4 * MEGABYTE
_MAX_TRACED_VARIABLES = 100
_RANDOM = frozenset({"$random", "$shuffle", "$uuid"})
_NONDETERMINISTIC = _RANDOM | {"$now", "$millis", "$eval"}
_VARIABLE = re.compile(r"\$\w+")
_PLAIN_NAME = re.compile(r"(?!(and|or|in|true|false|null|function)$)[A-Za-z_][A-Za-z0-9_]*")
_MISTAKEN_OPERATORS = {"==": "=", "&&": "and", "||": "or"}


FastPath = Callable[[Mapping[str, Any]], Any]
"""Evaluates on the variables, or gives NotImplemented where JSONata has rules of its own, as for a name on a list."""


class _EveryName(frozenset[str]):
    """The names that an expression reads if it reads them all."""

    def __contains__(self, name: object) -> bool:
        return True


@dataclass(frozen=True)
class Expression:
    """One JSONata expression that is known to parse."""

    text: str
    depends_on_time: bool = field(compare=False, repr=False)
    """Whether the same variables can give another result later."""
    _fast_path: FastPath | None = field(compare=False, repr=False)

    @staticmethod
    @lru_cache(maxsize=4096)
    def parse(text: str) -> "Expression":
        """The expression for this text. Raises ValueError."""
        text = text.strip()
        if not text:
            raise ValueError("The expression is empty.")
        if len(text) > MAX_LENGTH:
            raise ValueError(f"An expression can be at most {MAX_LENGTH:,} characters long.")
        tokens = list(tokenize(text))
        if any(token.depth > MAX_NESTING for token in tokens):
            raise ValueError(f"An expression can nest brackets at most {MAX_NESTING} deep.")
        try:
            jlens.Expression(well_formed(text))
        except jlens.JlensError as error:
            raise ValueError(_syntax_message(text, error)) from None
        depends_on_time = any(token.text in _NONDETERMINISTIC for token in tokens)
        return Expression(text, depends_on_time, _compile_fast_path(text))

    @cached_property
    def _reads(self) -> jlens.Read:
        """The tree of fields that it may read, or True for everything."""
        if self.text.count("$") > _MAX_TRACED_VARIABLES:  # tracing each one can take half a millisecond
            return True
        return compile_expression(well_formed(self.text)).reads().get("input", {})

    @cached_property
    def is_random(self) -> bool:
        return self.depends_on_time and any(token.text in _RANDOM for token in self._tokens())

    @cached_property
    def sole_call(self) -> str | None:
        """The function's name, if the whole expression is one call: `$sum` for `$sum(a)`, but not for `$sum(a) + 1`."""
        outermost = [token.text for token in self._tokens() if token.depth == 0]
        return outermost[0] if outermost[1:] == ["(", ")"] else None

    @property
    def is_one_token(self) -> bool:
        return len(self._tokens()) == 1

    @property
    def unknown_functions(self) -> list[str]:
        """The functions that it calls, and that are neither built in nor given a name within it."""
        tokens = self._tokens()
        called: set[str] = set()
        named: set[str] = set()
        texts = ["", *(token.text for token in tokens), ""]
        for before, token, after in zip(texts, tokens, texts[2:], strict=False):
            if token.kind in ("word", "signature"):
                # Any other use of a variable may be the one that gives it a value.
                is_call = token.kind == "word" and (after == "(" or before == "~>")
                (called if is_call else named).update(_VARIABLE.findall(token.text))
        return sorted(name for name in called - named if not _is_built_in(name))

    def _tokens(self) -> list[Token]:
        return [token for token in tokenize(self.text) if token.kind != "space"]

    @property
    def names(self) -> frozenset[str]:
        """The variables that it may read. `name in names` is always true if it reads them all, as `$` does."""
        if self._reads is True:
            return _EveryName()
        return frozenset(self._reads)

    def fields_of(self, name: str) -> frozenset[str]:
        """The fields of one variable that it names: `a` for `results.a.id`."""
        if self._reads is True:
            return frozenset()
        fields = self._reads.get(name)
        if isinstance(fields, dict):
            return frozenset(fields)
        return frozenset()

    @property
    def fields(self) -> Mapping[str, Any]:
        """The tree of all the fields that it names, with True at its ends: `{"a": {"b": True}}` for `a.b`."""
        return {} if self._reads is True else self._reads

    async def evaluate(self, scope: Scope) -> Any:
        """The result, or MISSING. Raises ExecutionError."""
        if self._fast_path:
            value = self._fast_path(scope.variables)
            if value is not NotImplemented:
                return value
        [outcome] = await self.outcomes([scope])
        if isinstance(outcome, ExecutionError):
            raise outcome
        return outcome

    async def outcomes(self, scopes: Sequence[Scope]) -> list[Any]:
        """The result or the ExecutionError for each of one tenant's scopes. Only passing a limit raises."""
        if self._fast_path:
            outcomes = [self._fast_path(scope.variables) for scope in scopes]
        else:
            outcomes = [NotImplemented] * len(scopes)
        unanswered = [index for index, outcome in enumerate(outcomes) if outcome is NotImplemented]
        try:
            answers = await self._ask_sandbox([scopes[index] for index in unanswered])
        except ExecutionError as error:
            raise self._error(str(error), retryable=error.retryable) from None
        for index, answer in zip(unanswered, answers, strict=True):
            outcomes[index] = self._decoded(answer)
        return outcomes

    async def _ask_sandbox(self, scopes: Sequence[Scope]) -> list[bytes]:
        """The sandbox's answer for each scope, asked for in batches."""
        answers: list[bytes] = []
        inputs: list[bytes] = []
        size = sent = 0
        for scope in scopes:
            inputs.append(jsontext.dumps(dict(_pruned(scope.variables, self._reads))))
            size += len(inputs[-1])
            if size > MAX_INPUT:
                raise ExecutionError(f"it reads more than the limit of {MAX_INPUT // MEGABYTE} MB")
            is_full = size - sent > _BYTES_PER_REQUEST or len(inputs) == _RECORDS_PER_REQUEST
            is_last = len(answers) + len(inputs) == len(scopes)
            if is_full or is_last:
                answers += await sandbox.ask(scope.tenant, EVALUATE, well_formed(self.text), inputs)
                inputs, sent = [], size
        return answers

    def _decoded(self, answer: bytes) -> Any:
        if answer.startswith(ERROR):
            return self._error(jsontext.loads(answer.removeprefix(ERROR)))
        return jsontext.loads(answer) if answer else MISSING

    def _error(self, reason: str, *, retryable: bool = False) -> ExecutionError:
        return ExecutionError(f"The expression {quoted(self.text)} failed: {reason.rstrip('.')}.", retryable=retryable)


@lru_cache(maxsize=1024)
def _is_built_in(name: str) -> bool:
    return compile_expression(f"$type({name})").evaluate() == "function"


def path_expression(parts: Parts) -> str:
    """The JSONata that reads the field at this path."""
    text = ""
    for part in parts:
        if isinstance(part, int):
            text += f"[{part}]"
        elif _PLAIN_NAME.fullmatch(part):
            text += f".{part}"
        else:
            text += f".`{part}`"
    return text.removeprefix(".")


def _syntax_message(text: str, error: jlens.JlensError) -> str:
    message = f"{quoted(text)} is not valid JSONata: {jsontext.storable(str(error)[:200])}"
    if error.position:
        message += f" (at character {error.position})"
    message += "."
    for wrong, right in _MISTAKEN_OPERATORS.items():
        if wrong in text:
            message += f" Write `{right}` for `{wrong}`."
    return message


def _pruned(value: Any, reads: jlens.Read) -> Any:
    """The value without the fields that the expression cannot read."""
    if reads is True:
        return value
    if isinstance(value, list):
        return [_pruned(element, reads) for element in value]
    if type(value) is dict or isinstance(value, Mapping):
        return {name: _pruned(value[name], inner) for name, inner in reads.items() if name in value}
    return value


# The fast path. Most expressions are a path, or a path compared with a literal, and need no sandbox.

_NAME = r"(?!(?:true|false|null)\b)[A-Za-z_][A-Za-z0-9_]*|`[^`]*`"
_STEP = rf"(?:{_NAME})(?:\[-?[0-9]{{1,9}}\])*"
_LITERAL = r"""true|false|null|-?[0-9]{1,100}|-?[0-9]{1,15}\.[0-9]+|"[^"\\]*"|'[^'\\]*'"""
_SIMPLE = re.compile(rf"(?P<path>{_STEP}(?:\.{_STEP})*)(?: *(?P<sign>!=|<=|>=|[=<>]) *(?P<literal>{_LITERAL}))?")
_URL_PATH_CALL = re.compile(r"\$urlPath\(([^()]*)\)")
_PART = re.compile(r"`([^`]*)`|\[(-?[0-9]+)\]|(\w+)")
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def _compile_fast_path(source: str) -> FastPath | None:
    """A function that evaluates the expression in this process, if it is simple enough."""
    # Most polls of an app have one in their URL, and it gives text back as it is.
    if (call := _URL_PATH_CALL.fullmatch(source)) and (argument := _compile_fast_path(call[1])):
        return partial(_if_text, argument)
    match = _SIMPLE.fullmatch(source)
    if not match:
        return None
    parts: list[str | int] = []
    for quoted_name, index, name in _PART.findall(match["path"]):
        if index:
            parts.append(int(index))
        else:
            parts.append(name or quoted_name)
    literal = match["literal"]
    if not literal:
        return partial(_follow, tuple(parts))
    value = literal[1:-1] if literal[0] in "'\"" else json.loads(literal)
    return partial(_compare, tuple(parts), match["sign"], value)


def _if_text(evaluate: FastPath, variables: Mapping[str, Any]) -> Any:
    value = evaluate(variables)
    return value if isinstance(value, str) else NotImplemented


def _follow(parts: Parts, variables: Mapping[str, Any]) -> Any:
    value = variables.get(parts[0], MISSING)  # type: ignore[arg-type]
    for part in parts[1:]:
        if value is MISSING:
            return MISSING
        if isinstance(part, int):
            if not isinstance(value, list):
                return NotImplemented
            if not -len(value) <= part < len(value):
                return MISSING
            value = value[part]
        elif isinstance(value, dict):
            value = value.get(part, MISSING)
        elif isinstance(value, list | tuple | Mapping):
            return NotImplemented
        else:
            return MISSING
    return value


def _compare(parts: Parts, sign: str, literal: Any, variables: Mapping[str, Any]) -> Any:
    value = _follow(parts, variables)
    if value is NotImplemented:
        return value
    if sign not in _ORDERINGS:
        return value is not MISSING and same(value, literal) == (sign == "=")
    if type(literal) in (int, float) and type(value) in (int, float):
        return _ORDERINGS[sign](value, literal)
    return NotImplemented
