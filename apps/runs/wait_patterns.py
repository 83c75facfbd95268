"""Matching the steps of a document that use `${RESUME_URL}`, its askers, with the `wait` steps that they ask for.

An asker's waits are those after it and before the next asker. A loop that asks and does not wait is a starter, and a
later loop over the same list that waits is its collector: each element of the one asks for that element of the other.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from apps.automations.compiled import CompiledVersion
from apps.automations.graph import Graph
from apps.automations.steps import Step
from apps.common import jsontext
from apps.runs.loop_items import has_same_items, is_over_inner_results, is_over_results

_PLACEHOLDER = b"${RESUME_URL}"

# A step's id, after those of the loops around it.
_Ids = tuple[str, ...]
# A pattern is a path such as `loop/*/wait`, where this stands for the number of the asker's element at that depth.
SAME_ELEMENT = "*"


class LoopPair(NamedTuple):
    """A starter and its collector. That has the same `items`, or else loops over the starter's results."""

    starter: _Ids
    collector: _Ids
    has_same_items: bool


def waits_by_asker(compiled: CompiledVersion) -> dict[_Ids, list[str]]:
    """The patterns of each asker's waits."""
    if _PLACEHOLDER not in compiled.source:
        return {}
    document = compiled.document
    all_waits = [step.id for step in document.steps if has_wait(step)]
    return _in_list(document.steps, document.graph, compiled.definition["steps"], (), all_waits)


def loop_pairs(compiled: CompiledVersion) -> list[LoopPair]:
    """Each starter with its collector, where the two are in one list of steps."""
    steps = compiled.document.steps
    pairs = []
    for ids, patterns in compiled.derived(waits_by_asker).items():
        starter = step_at(steps, f"/{SAME_ELEMENT}/".join(ids).split("/"))
        for pattern in patterns:
            head = pattern.split("/")[: 2 * len(ids) - 1]
            later, later_ids = step_at(steps, head), tuple(head[::2])
            is_neighbour = later_ids != ids and later_ids[:-1] == ids[:-1]
            if is_neighbour and starter and later and starter.children and _is_over_same_list(starter, later):
                pairs.append(LoopPair(ids, later_ids, has_same_items(starter, later)))
    return pairs


def inner_collectors(compiled: CompiledVersion) -> dict[_Ids, str]:
    """The id of the starter, for each inner loop that has that starter's results as `item` and waits for its jobs."""
    found = {}
    for ids, patterns in compiled.derived(waits_by_asker).items():
        for pattern in patterns:
            later_ids = tuple(pattern.split("/")[::2][: len(ids)])
            if _is_over_inner_results(compiled.document.steps, ids, later_ids):
                found[later_ids] = ids[-1]
    return found


def _in_list(
    top_steps: Sequence[Step], graph: Graph, written: list[dict[str, Any]], loops: _Ids, outer: list[str]
) -> dict[_Ids, list[str]]:
    """The waits of each asker in one list of steps. One that no wait follows there gets the `outer` ones."""
    prefix = "".join(f"{id}/{SAME_ELEMENT}/" for id in loops)
    askers = _askers(written)
    collectors = _collectors(graph, askers)
    reserved = {later.id for each in collectors.values() for later in each}
    following = _following(graph, askers, reserved)
    outer = [pattern for pattern in outer if pattern.removeprefix(prefix) not in reserved]
    found: dict[_Ids, list[str]] = {}
    for step in graph.order:
        if step.id not in askers:
            continue
        ids = (*loops, step.id)
        collected = [path for later in collectors.get(step.id, ()) for path in _first_waits(later, askers)]
        found[ids] = [prefix + path for path in collected or following[step.id]] or outer
        if step.children:
            paired = [each for pattern in found[ids] for each in _paired(top_steps, step, loops, pattern)]
            found |= _in_list(top_steps, Graph.of(step.children), askers[step.id]["steps"], ids, paired)
    return found


def _collectors(graph: Graph, askers: dict[str, Any]) -> dict[str, list[Step]]:
    """For each loop that starts jobs, the later loops over the same list that wait for them, and for nothing else."""
    following = _following(graph, askers)
    starters = [step for step in graph.order if step.children and _leaves_waiting_to_others(step, askers)]
    loops = [step for step in graph.order if step.children and _begins_with_wait(step, askers)]
    after = {starter.id: _steps_after(graph, starter) for starter in starters}
    pairs = [(each.id, loop.id) for loop in loops for each in starters if _is_over_same_list(each, loop)]
    pairs = [(starter, loop) for starter, loop in pairs if loop in after[starter]]
    direct = [(starter, loop) for starter, loop in pairs if any(is_within(path, loop) for path in following[starter])]
    named = [(each.id, loop.id) for each in starters for loop in loops if is_over_results(each, loop)]

    # Where several have the same list, the first loop that waits is for the first that starts jobs, and so on.
    matched: dict[str, str] = {}
    for starter, loop in [*(pair for pair in named if pair in pairs), *direct, *pairs]:
        if starter not in matched and loop not in matched.values():
            matched[starter] = loop
    # A loop that is left over shares with its neighbour: two ask for one value, or each job calls back twice.
    shared = [(starter, loop) for starter, loop in direct if starter not in matched or loop not in matched.values()]
    chosen = {*matched.items(), *shared}
    return {each.id: [loop for loop in loops if (each.id, loop.id) in chosen] for each in starters}


def _leaves_waiting_to_others(step: Step, askers: dict[str, Any]) -> bool:
    """Whether the step gives out a URL that no wait inside it follows."""
    if step.id not in askers or not step.children:
        return step.id in askers
    inner_askers = _inner_askers(step, askers)
    following = _following(Graph.of(step.children), inner_askers)
    return any(_leaves_waiting_to_others(each, inner_askers) and not following[each.id] for each in step.children)


def _begins_with_wait(loop: Step, askers: dict[str, Any]) -> bool:
    """Whether it has a wait that comes before any asker of its own."""
    waits, _ = _up_to_next_askers(Graph.of(loop.children), None, _inner_askers(loop, askers))
    return bool(waits)


def _steps_after(graph: Graph, start: Step) -> set[str]:
    reached = {start.id}
    for step in graph.order:
        if not reached.isdisjoint(graph.needs[step.id]):
            reached.add(step.id)
    return reached - {start.id}


def _paired(top_steps: Sequence[Step], loop: Step, around: _Ids, pattern: str) -> list[str]:
    """A wait of a loop, as one element sees it: in another loop over the same list, only its own."""
    parts, depth = pattern.split("/"), len(around)
    head, inside = parts[: 2 * depth + 1], "/".join(parts[2 * depth + 2 :])
    later = step_at(top_steps, head)
    if later is None or later is loop or head.count(SAME_ELEMENT) < depth:
        return [pattern]
    if not (_is_over_same_list(loop, later) or _is_over_inner_results(top_steps, (*around, loop.id), tuple(head[::2]))):
        return [pattern]
    waits = [inside] if inside else [step.id for step in later.children if has_wait(step)]
    return ["/".join([*head, SAME_ELEMENT, wait]) for wait in waits]


def _is_over_same_list(loop: Step, later: Step) -> bool:
    return has_same_items(loop, later) or is_over_results(loop, later)


def _is_over_inner_results(top_steps: Sequence[Step], starter: _Ids, later: _Ids) -> bool:
    loops, later_loops = _loops_along(top_steps, starter), _loops_along(top_steps, later)
    return len(loops) == len(starter) == len(later_loops) == 2 and is_over_inner_results(loops, later_loops)


def _loops_along(steps: Sequence[Step], ids: _Ids) -> list[Step]:
    """The loops among the steps with these ids, each inside the one before."""
    for step in steps:
        if ids and step.id == ids[0] and step.children:
            return [step, *_loops_along(step.children, ids[1:])]
    return []


def _askers(written: list[dict[str, Any]]) -> dict[str, Any]:
    return {step["id"]: step for step in written if _PLACEHOLDER in jsontext.dumps(step)}


def _inner_askers(step: Step, askers: dict[str, Any]) -> dict[str, Any]:
    return _askers(askers.get(step.id, {}).get("steps") or [])


def _following(graph: Graph, askers: dict[str, Any], reserved: Collection[str] = ()) -> dict[str | None, list[str]]:
    """The paths of the waits that follow each asker in one list of steps, and under None those that it begins with."""
    following: dict[str | None, list[str]] = {}
    for start in [*(step.id for step in reversed(graph.order) if step.id in askers), None]:
        waits, next_askers = _up_to_next_askers(graph, start, askers)
        waits = [id for id in waits if id not in reserved]
        # Steps that ask one after another, by email and in a chat say, ask for the same value.
        for each in () if waits else next_askers:
            own = [] if each.id in reserved else _first_waits(each, askers)
            waits += own or following[each.id]
        following[start] = list(dict.fromkeys(waits))
    return following


def _first_waits(step: Step, askers: dict[str, Any]) -> list[str]:
    """The waits in a step that an earlier URL may end. In a loop that asks, the later ones have URLs of their own."""
    inner_askers = _inner_askers(step, askers)
    if not inner_askers:
        return [step.id] if has_wait(step) else []
    return [f"{step.id}/0/{path}" for path in _following(Graph.of(step.children), inner_askers)[None]]


def _up_to_next_askers(graph: Graph, start: str | None, askers: dict[str, Any]) -> tuple[list[str], list[Step]]:
    """The waits that come after `start` with no asker between, and the askers at which that ends."""
    reached, waits, next_askers = {start}, [], []
    for step in graph.order:
        if reached.isdisjoint(graph.needs[step.id] or [None]):
            continue
        if step.id in askers:
            next_askers.append(step)
            continue
        reached.add(step.id)
        if has_wait(step):
            waits.append(step.id)
    return waits, next_askers


def has_wait(step: Step) -> bool:
    return any(each.type == "wait" for each in step.walk())


def step_at(steps: Sequence[Step], parts: list[str]) -> Step | None:
    found = None
    for id in parts[::2]:
        found = next((step for step in steps if step.id == id), None)
        steps = found.children if found else ()
    return found


def is_within(path: str, outer: str) -> bool:
    """Whether the path is that of the step `outer`, or of one inside it."""
    return f"{path}/".startswith(f"{outer}/")
