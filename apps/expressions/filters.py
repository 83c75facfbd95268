"""A trigger's filter and a step's conditions. Each is groups of rules, or one JSONata condition.

`Rule`, `FilterField` and `StepCondition` are how a document writes them. `Filter` tests records, and `holds` tests a
step's condition.
"""

import asyncio
from collections.abc import Mapping, Sequence
from time import perf_counter
from typing import TYPE_CHECKING, Annotated, Any, Literal, Protocol, Self

from pydantic import Field, PlainSerializer, WrapValidator, field_validator, model_validator

from apps.common import jsontext
from apps.common.errors import ExecutionError
from apps.common.schema import StrictModel, misplaced
from apps.common.wording import quoted
from apps.expressions.coercion import Column
from apps.expressions.conditions import Condition
from apps.expressions.jsonata import Expression
from apps.expressions.operators import OPERATORS, FieldTest, LongSearch
from apps.expressions.paths import Path, PathText
from apps.expressions.sandbox.pool import sandbox
from apps.expressions.sandbox.protocol import SEARCH
from apps.expressions.scope import Scope
from apps.expressions.templates import DataTemplate, TemplateData, as_text

MAX_GROUPS = MAX_RULES = 50
MAX_RULE_SECONDS = 5

_LONG_REASON = 200
_SLICE_SECONDS = 0.01

if TYPE_CHECKING:
    OperatorName = str
else:
    OperatorName = Literal[tuple(OPERATORS)]


class Rule(StrictModel):
    """One test of one field, such as `total at_least 100`."""

    field: PathText
    op: OperatorName
    value: TemplateData = None

    @field_validator("value", mode="before")
    @classmethod
    def _as_json(cls, value: Any) -> Any:
        """YAML reads a bare 2024-02-01 as a date, and records hold dates as text."""
        try:
            return jsontext.loads(jsontext.dumps(value))
        except (TypeError, RecursionError):
            raise ValueError("Expected text, a number, true, false or a list of them.") from None

    @model_validator(mode="after")
    def _check_value(self) -> Self:
        if problem := self._problem_with_value():
            raise misplaced((("value",), problem))
        return self

    def _problem_with_value(self) -> str | None:
        operator, template = OPERATORS[self.op], DataTemplate.parse(self.value)
        if not operator.takes_value:
            return None if self.value in (None, "") else f"`{self.op}` takes no value."
        if self.value is None:
            return f"`{self.op}` needs a value. To test for none, use `is_empty` or `is_not_empty`."
        if template.secret_names:
            return "A rule cannot read secrets."
        try:
            if template.is_constant:
                operator.build(self.value)
        except ValueError as error:
            return jsontext.storable(str(error))
        return None

    def __str__(self) -> str:
        operator = OPERATORS[self.op]
        return f"{self.field} {operator.label}" + (f" {as_text(self.value)}" if operator.takes_value else "")


Group = Annotated[list[Rule], Field(min_length=1, max_length=MAX_RULES)]
Groups = Annotated[list[Group], Field(max_length=MAX_GROUPS)]


def _text_or_groups(value: Any, validate_groups: Any) -> Any:
    """Picks the form itself, where a union would report the errors of both."""
    if isinstance(value, str):
        Condition.parse(value)
        return value
    if not isinstance(value, list | tuple) or any(isinstance(group, dict) for group in value):
        raise ValueError("Expected a JSONata condition, or a list of groups: [[{field: …, op: …, value: …}]].")
    return validate_groups(value)


if TYPE_CHECKING:
    FilterField = list[list[Rule]] | str
else:
    FilterField = Annotated[
        Groups,
        WrapValidator(_text_or_groups, json_schema_input_type=Groups | str),
        PlainSerializer(lambda value: value, return_type=Groups | str),
    ]


def _step_condition(value: Any, validate_groups: Any) -> Any:
    """YAML reads `if: true` as a boolean, which is taken as the expression `true`."""
    if isinstance(value, bool):
        return str(value).lower()
    if value == []:
        raise ValueError("A condition needs at least one rule.")
    return _text_or_groups(value, validate_groups)


if TYPE_CHECKING:
    StepCondition = list[list[Rule]] | str
else:
    StepCondition = Annotated[
        Groups,
        WrapValidator(_step_condition, json_schema_input_type=Groups | str | bool),
        PlainSerializer(lambda value: value, return_type=Groups | str),
    ]


async def holds(condition: StepCondition, scope: Scope) -> bool:
    """Whether a step's condition holds. A rule's field starts at a variable. Raises ExecutionError."""
    if isinstance(condition, str):
        return await Condition.parse(condition).holds(scope)
    for group in condition:
        for rule in group:
            if not await RuleCheck(rule).holds(scope):
                break
        else:
            return True
    return False


def in_words(condition: StepCondition) -> str:
    if isinstance(condition, str):
        return condition
    return " or ".join(" and ".join(map(str, group)) for group in condition)


class Undecided(str):
    """The reason for rejecting a record that could not be judged, such as one whose amount has two readings."""

    __slots__ = ()


class Filter:
    """Passes a record if all the checks of any one group do. With no groups, every record passes."""

    def __init__(self, groups: Sequence[Sequence["Check"]]) -> None:
        self._groups = groups
        self.depends_on_time = any(check.depends_on_time for group in groups for check in group)
        # The variables that it reads.
        self.names = {name for group in groups for check in group for name in check.names}

    @classmethod
    def compile(cls, field: FilterField | None, always: Sequence[Rule] = ()) -> Self:
        """The filter. A record must also pass all the rules in `always`."""
        first: list[Check] = [RuleCheck(rule) for rule in always]
        if isinstance(field, str):
            return cls([[*first, ConditionCheck(Condition.parse(field))]])
        groups = [first + [RuleCheck(Rule.model_validate(rule)) for rule in group] for group in field or ()]
        return cls(groups or ([first] if first else []))

    async def rejections(self, scopes: Sequence[Scope], page: Sequence[Any] = ()) -> list[str | None]:
        """For each scope, None if its `trigger` passes, else why not. Raises ExecutionError for a runaway.

        `page` is all the records that were listed with these. They settle an amount or a date that has two readings.
        """
        budget = Budget()
        records = page or [scope.variables["trigger"] for scope in scopes]
        rejected: dict[int, str] = dict.fromkeys(range(len(scopes)), "") if self._groups else {}
        undecided = set()
        for group in self._groups:
            passing = list(rejected)
            for check in group:
                reasons = await check.rejections([scopes[index] for index in passing], records, budget)
                for index, reason in zip(passing, reasons, strict=True):
                    if reason and len(rejected[index]) < _LONG_REASON:
                        rejected[index] += f"; {reason}" if rejected[index] else reason
                    if isinstance(reason, Undecided):
                        undecided.add(index)
                passing = [index for index, reason in zip(passing, reasons, strict=True) if not reason]
            for index in passing:
                del rejected[index]
        rejected |= {index: Undecided(rejected[index]) for index in undecided & rejected.keys()}
        return [rejected.get(index) for index in range(len(scopes))]


class Budget:
    """The time that one filtering may spend on rules, which run on the event loop."""

    def __init__(self) -> None:
        self._spent = self._slice_start = self.slice_end = 0.0

    async def next_slice(self) -> None:
        """Counts the time since the last call, and lets other tasks run."""
        self.stop()
        await asyncio.sleep(0)
        self.start()

    def start(self) -> None:
        self._slice_start = perf_counter()
        self.slice_end = self._slice_start + _SLICE_SECONDS - self._spent % _SLICE_SECONDS

    def stop(self) -> None:
        self._spent += perf_counter() - self._slice_start
        if self._spent > MAX_RULE_SECONDS:
            raise ExecutionError(f"The filter ran longer than the time limit of {MAX_RULE_SECONDS} seconds.")


class Check(Protocol):
    """One member of a group. It gives, for each scope, None or the reason for rejecting it."""

    depends_on_time: bool
    names: frozenset[str]

    async def rejections(self, scopes: Sequence[Scope], page: Sequence[Any], budget: Budget) -> list[str | None]: ...


class ConditionCheck:
    """A JSONata condition, compiled."""

    def __init__(self, condition: Condition) -> None:
        self._condition = condition
        self._reason = quoted(condition.expression.text)
        self.depends_on_time = condition.expression.depends_on_time
        self.names = frozenset(condition.expression.names)

    async def rejections(self, scopes: Sequence[Scope], page: Sequence[Any], budget: Budget) -> list[str | None]:
        expression = self._condition.expression
        if expression.names != {"trigger"}:
            scopes = [scope.with_fields(scope.variables["trigger"]) for scope in scopes]
        return [self._rejection(outcome) for outcome in await expression.outcomes(scopes)]

    def _rejection(self, outcome: Any) -> str | None:
        if isinstance(outcome, ExecutionError):
            return Undecided(outcome)
        try:
            return None if self._condition.verdict(outcome) else self._reason
        except ExecutionError as error:
            return Undecided(error)


class RuleCheck:
    """A rule, compiled."""

    def __init__(self, rule: Rule) -> None:
        self._path = Path.parse(rule.field)
        self._operator = OPERATORS[rule.op]
        self._value = DataTemplate.parse(rule.value)
        self._reason = jsontext.storable(str(rule)[:_LONG_REASON])
        self._constant_test = self._operator.build(self._value.data) if self._value.is_constant else None
        self._last_built: tuple[Any, FieldTest] | None = None
        self.depends_on_time = any(expression.depends_on_time for expression in self._value.expressions)
        self.names = frozenset(name for expression in self._value.expressions for name in expression.names)

    async def rejections(self, scopes: Sequence[Scope], page: Sequence[Any], budget: Budget) -> list[str | None]:
        outcomes = {expression: await expression.outcomes(scopes) for expression in self._value.expressions}
        column = Column(lambda: map(self._path.gather, page))
        reasons: list[str | None] = []
        budget.start()
        for index, scope in enumerate(scopes):
            try:
                test = self._constant_test or self._test_for(scope, {key: outcomes[key][index] for key in outcomes})
                passes = test(self._path.gather(scope.variables["trigger"]), column)
            except (ValueError, ExecutionError) as error:
                reasons.append(Undecided(f"{self._reason}: {error}"))
            else:
                if isinstance(passes, LongSearch):
                    passes = await self._search(scope.tenant, passes)
                reasons.append(None if passes else self._reason)
            if perf_counter() > budget.slice_end:
                await budget.next_slice()
        budget.stop()
        return reasons

    async def holds(self, scope: Scope) -> bool:
        """Tests a field of the scope's variables. Raises ExecutionError if that cannot be compared with the value."""
        try:
            test = self._constant_test or self._operator.build(await self._value.value(scope))
            passes = test(self._path.gather(scope.variables), Column())
        except ValueError as error:
            raise ExecutionError(f"The rule {quoted(self._reason)} failed. {error}") from None
        if isinstance(passes, LongSearch):
            return await self._search(scope.tenant, passes)
        return passes

    def _test_for(self, scope: Scope, results: Mapping[Expression, Any]) -> FieldTest:
        wanted = self._value.filled(scope, results)
        last = self._last_built  # most records get the very same value, such as a long list from `context`
        if not last or last[0] is not wanted:
            last = self._last_built = wanted, self._operator.build(wanted)
        return last[1]

    async def _search(self, tenant: str, search: LongSearch) -> bool:
        try:
            return await sandbox.ask(tenant, SEARCH, search.pattern, [jsontext.dumps(search.texts)]) == [b"true"]
        except ExecutionError as error:
            raise ExecutionError(
                f"The rule {quoted(self._reason)} failed: {error}.", retryable=error.retryable
            ) from None
