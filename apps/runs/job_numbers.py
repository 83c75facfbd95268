"""Matching the elements of a loop that waits with the jobs that an earlier loop, its starter, has started.

A job's URL ends the wait of the element with the job's number. So each element takes the number of its own job, and a
list that is filtered or sorted has gaps in its numbers or has them out of order.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Hashable
from typing import Any

from apps.automations.wait_links import Starter, wait_links
from apps.common.errors import ExecutionError
from apps.common.schema import as_list
from apps.expressions.changes import hashable, same
from apps.expressions.jsonata import Expression, path_expression
from apps.expressions.paths import MISSING
from apps.expressions.scope import Scope
from apps.runs.step_paths import StepPath
from apps.runs.step_state import StepState
from apps.runs.steps.base import StepContext

Starters = dict[Starter, StepState]


def starts_jobs(context: StepContext) -> bool:
    """Whether a step in this loop gives out a URL, so that a later loop may need its list."""
    ids = StepPath.parse(context.path).ids
    return any(asker[: len(ids)] == ids for asker in context.run.claimed.compiled.derived(wait_links).by_asker)


def starter_names(context: StepContext) -> list[str]:
    """The loops whose jobs this one waits for in the run's present version, in a form that can be stored."""
    return sorted("/".join(starter.ids) for starter in _linked_starters(context))


def _linked_starters(context: StepContext) -> list[Starter]:
    return context.run.claimed.compiled.derived(wait_links).starters.get(StepPath.parse(context.path).ids, [])


async def starters_of(context: StepContext) -> Starters:
    """The loops whose jobs this one waits for, without any that was skipped."""
    path = StepPath.parse(context.path)
    starters = {}
    for starter in _linked_starters(context):
        state = await context.run.earlier_step(str(path.moved_to(starter.ids)))
        if state and state.state != "skipped":
            starters[starter] = state
    return starters


def shared_list(context: StepContext, starters: Starters) -> list[Any] | None:
    """The list of a starter with the same `items`. After an edit, or as time passes, they may give another."""
    loops_around = StepPath.parse(context.path).ids[:-1]
    for starter, state in starters.items():
        # Inside two different loops, `item` and `results` may mean different things.
        if starter.has_same_items and starter.ids[:-1] == loops_around:
            return state.memo.get("items")
    return None


async def job_numbers(elements: list[Any], items: Expression | None, scope: Scope, starters: Starters) -> list[int]:
    """The number of each element's job. Raises ExecutionError unless each has one. `items` gave the elements."""
    numbers: list[int] = []
    for starter, state in starters.items():
        own = await _numbers_in(starter, state, elements, items, scope)
        if own is None and not state.finished:
            raise ExecutionError(f"“{starter.id}” has still to start its jobs. Name it in this loop's `needs`.")
        if own is None:
            results = path_expression(("results", starter.id))
            raise ExecutionError(
                f"The elements of the list cannot be matched with the jobs that “{starter.id}” started. "
                f"Loop over the same list or over {results}, and filter or sort it in `items`."
            )
        if numbers and own != numbers:
            raise ExecutionError(
                f"“{next(iter(starters)).id}” and “{starter.id}” started their jobs for different lists, or in "
                "different orders. Wait for the jobs of each in a loop of its own."
            )
        numbers = own
    return numbers


async def _numbers_in(
    starter: Starter, state: StepState, elements: list[Any], items: Expression | None, scope: Scope
) -> list[int] | None:
    if starter.has_same_items and "items" not in state.memo:
        # It runs beside this loop and has not begun, or was not known to start jobs when it ran.
        return list(range(len(elements)))
    results = state.output or []
    if items and (scopes := _with_one_result_each(items, scope, starter.id, results)):
        values = [_only_element(outcome) for outcome in await items.outcomes(scopes)]
    else:
        values = _items_to_match(starter, state)
    # A filter by position, or one that compares the results with each other, may pass none of them on its own.
    for candidates in (values, results):
        if (positions := _positions(elements, candidates)) is not None:
            numbers = state.element_numbers
            return [numbers[position] for position in positions]
    return None


def _items_to_match(starter: Starter, state: StepState) -> list[Any]:
    items = state.memo.get("items", [])
    if starter.may_give_the_list:
        # A job's id may happen to equal another job's item, which a whole object does not.
        return [each if isinstance(each, dict) else MISSING for each in items]
    return items


def _with_one_result_each(items: Expression, scope: Scope, starter_id: str, results: list[Any]) -> list[Scope]:
    """If the expression reads the starter's results, a scope for each of them in which it is the only one."""
    variables = scope.variables
    if starter_id in items.fields_of("results") and same(variables["results"].get(starter_id), results):
        return [scope.with_variables(results=variables["results"] | {starter_id: [each]}) for each in results]
    # Where a loop ends with a loop, each of its results is those of the inner one.
    if "item" in items.names and same(variables.get("item"), results):
        return [scope.with_variables(item=[each]) for each in results]
    return []


def _only_element(outcome: Any) -> Any:
    elements = as_list(outcome)
    return elements[0] if len(elements) == 1 and not isinstance(outcome, ExecutionError) else MISSING


def _positions(elements: list[Any], values: list[Any]) -> list[int] | None:
    """The position of each element among the values, or None if one has none. Equal ones go in their order."""
    positions: dict[Hashable, deque[int]] = defaultdict(deque)
    for position, value in enumerate(values):
        positions[hashable(value)].append(position)
    keys = [hashable(element) for element in elements]
    # With more equal values than elements, there is no telling which were left out.
    if any(len(positions[key]) != count for key, count in Counter(keys).items()):
        return None
    return [positions[key].popleft() for key in keys]
