"""Which `wait` steps a resume URL ends. Each step that uses `${RESUME_URL}`, an asker, has a URL of its own."""

from typing import Any

from apps.automations.compiled import CompiledVersion
from apps.automations.graph import Graph
from apps.automations.steps import Step
from apps.common import jsontext

_PLACEHOLDER = b"${RESUME_URL}"

# A step's id, after those of the loops around it.
_Ids = tuple[str, ...]


def waits_of(compiled: CompiledVersion, asker: str | None) -> list[str]:
    """The paths of the `wait` steps, or of the loops with some, that a value given to this step's URL may end.

    A value with no asker may end any.
    """
    if asker is None:
        return [step.id for step in compiled.document.steps if _waits(step)]
    parts = asker.split("/")
    # A wait in the asker's own loop is that of the same element.
    return [
        "/".join([*parts[: 2 * (len(wait) - 1)], wait[-1]])
        for wait in compiled.derived(waits_by_asker).get(tuple(parts[::2]), ())
    ]


def may_end(compiled: CompiledVersion, asker: str | None, wait: str) -> bool:
    return any(f"{wait}/".startswith(f"{path}/") for path in waits_of(compiled, asker))


def waits_before(compiled: CompiledVersion, wait: str) -> set[str]:
    """The paths of the waits in the same list of steps that must be over before this one begins."""
    *prefix, id = wait.split("/")
    graph = compiled.document.graph
    for loop in prefix[::2]:
        graph = Graph.of(next(step for step in graph.order if step.id == loop).children)
    needed = set(graph.needs[id])
    for step in reversed(graph.order):
        if step.id in needed:
            needed.update(graph.needs[step.id])
    return {"/".join([*prefix, step.id]) for step in graph.order if step.id in needed and _waits(step)}


def waits_by_asker(compiled: CompiledVersion) -> dict[_Ids, list[_Ids]]:
    if _PLACEHOLDER not in compiled.source:
        return {}
    all_waits: list[_Ids] = [(id,) for id in waits_of(compiled, None)]
    return _in_list(compiled.document.graph, compiled.definition.get("steps") or [], (), all_waits)


def _in_list(graph: Graph, written: list[dict[str, Any]], loops: _Ids, outer: list[_Ids]) -> dict[_Ids, list[_Ids]]:
    """The waits of each asker in one list of steps. One that no wait follows there gets the `outer` ones."""
    askers = {step["id"]: step for step in written if _PLACEHOLDER in jsontext.dumps(step)}
    following: dict[str, list[str]] = {}
    found: dict[_Ids, list[_Ids]] = {}
    for step in reversed(graph.order):
        if step.id not in askers:
            continue
        waits, next_askers = _up_to_next_askers(graph, step.id, askers)
        # Steps that ask one after another, by email and in a chat say, ask for the same value.
        for each in () if waits else next_askers:
            waits += [each.id] if _waits(each) else following[each.id]
        following[step.id] = list(dict.fromkeys(waits))
        ids = (*loops, step.id)
        found[ids] = [(*loops, id) for id in following[step.id]] or outer
        if step.children:
            found |= _in_list(Graph.of(step.children), askers[step.id]["steps"], ids, found[ids])
    return found


def _up_to_next_askers(graph: Graph, start: str, askers: dict[str, Any]) -> tuple[list[str], list[Step]]:
    """The waits that come after `start` with no asker between, and the askers at which that ends."""
    reached, waits, next_askers = {start}, [], []
    for step in graph.order:
        if reached.isdisjoint(graph.needs[step.id]):
            continue
        if step.id in askers:
            next_askers.append(step)
            continue
        reached.add(step.id)
        if _waits(step):
            waits.append(step.id)
    return waits, next_askers


def _waits(step: Step) -> bool:
    return any(each.type == "wait" for each in step.walk())
