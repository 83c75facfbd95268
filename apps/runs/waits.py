"""Which `wait` steps a resume URL ends. Each step that uses `${RESUME_URL}`, an asker, has a URL of its own."""

from typing import Any

from apps.automations.compiled import CompiledVersion
from apps.automations.graph import Graph
from apps.automations.steps import Step
from apps.common import jsontext
from apps.expressions.templates import with_braces

# In the memo of a `wait` step whose time is over, and for which no more values are accepted.
TIMING_OUT = "timing_out"

_PLACEHOLDER = b"${RESUME_URL}"

# A step's id, after those of the loops around it. A wait's may be a path into a later loop, such as `loop/0/wait`.
_Ids = tuple[str, ...]
# In such a path, the number of the element that asked.
_SAME_ELEMENT = "*"


def waits_of(compiled: CompiledVersion, asker: str | None) -> list[str]:
    """The paths of the `wait` steps, or of the loops with some, that a value given to this step's URL may end.

    A value with no asker may end any, and one that is given to a `wait` step itself ends only that.
    """
    if asker is None:
        return [step.id for step in compiled.document.steps if _waits(step)]
    if is_wait(compiled, asker):
        return [asker]
    parts = asker.split("/")
    return [_path_of(wait, parts) for wait in compiled.derived(waits_by_asker).get(tuple(parts[::2]), ())]


def _path_of(wait: _Ids, asker: list[str]) -> str:
    """A wait in the asker's own loop, or in a later one over the same list, is that of the asker's element."""
    shared = 2 * (len(wait) - 1)
    rest = [asker[shared + 1] if part == _SAME_ELEMENT else part for part in wait[-1].split("/")]
    return "/".join([*asker[:shared], *rest])


def may_end(compiled: CompiledVersion, asker: str | None, wait: str) -> bool:
    return any(is_within(wait, path) for path in waits_of(compiled, asker))


def is_wait(compiled: CompiledVersion, path: str) -> bool:
    steps, found = compiled.document.steps, None
    for id in path.split("/")[::2]:
        found = next((step for step in steps if step.id == id), None)
        steps = found.children if found else ()
    return found is not None and found.type == "wait"


def is_within(path: str, outer: str) -> bool:
    """Whether the path is that of the step `outer`, or of one inside it."""
    return f"{path}/".startswith(f"{outer}/")


def are_other_elements(asker: str | None, other: str | None) -> bool:
    """Whether these are the paths of one step for two elements of its loop."""
    return asker is not None and other is not None and asker != other and asker.split("/")[::2] == other.split("/")[::2]


def waits_by_asker(compiled: CompiledVersion) -> dict[_Ids, list[_Ids]]:
    if _PLACEHOLDER not in compiled.source:
        return {}
    all_waits: list[_Ids] = [(id,) for id in waits_of(compiled, None)]
    return _in_list(compiled.document.graph, compiled.definition.get("steps") or [], (), all_waits)


def _in_list(graph: Graph, written: list[dict[str, Any]], loops: _Ids, outer: list[_Ids]) -> dict[_Ids, list[_Ids]]:
    """The waits of each asker in one list of steps. One that no wait follows there gets the `outer` ones."""
    askers = _askers(written)
    following = _following(graph, askers)
    found: dict[_Ids, list[_Ids]] = {}
    for step in graph.order:
        if step.id in askers:
            ids = (*loops, step.id)
            found[ids] = [(*loops, path) for path in following[step.id]] or outer
            if step.children:
                paired = [(*loops, each) for path in following[step.id] for each in _paired(graph, step, path)]
                found |= _in_list(Graph.of(step.children), askers[step.id]["steps"], ids, paired or outer)
    return found


def _paired(graph: Graph, loop: Step, path: str) -> list[str]:
    """A wait that follows a loop, as one element sees it: in a later loop over the same list, only its own."""
    id, _, inside = path.partition("/")
    later = next(step for step in graph.order if step.id == id)
    if _list_of(later) not in (_list_of(loop), _without_spaces(with_braces(f"results.{loop.id}"))):
        return [path]
    waits = [inside.partition("/")[2]] if inside else [step.id for step in later.children if _waits(step)]
    return [f"{id}/{_SAME_ELEMENT}/{wait}" for wait in waits]


def _list_of(step: Step) -> str:
    return _without_spaces(getattr(step, "items", None))


def _without_spaces(items: Any) -> str:
    return "".join(jsontext.dumps(items).decode().split())


def _askers(written: list[dict[str, Any]]) -> dict[str, Any]:
    return {step["id"]: step for step in written if _PLACEHOLDER in jsontext.dumps(step)}


def _following(graph: Graph, askers: dict[str, Any]) -> dict[str | None, list[str]]:
    """The paths of the waits that follow each asker in one list of steps, and under None those that it begins with."""
    following: dict[str | None, list[str]] = {}
    for start in [*(step.id for step in reversed(graph.order) if step.id in askers), None]:
        waits, next_askers = _up_to_next_askers(graph, start, askers)
        # Steps that ask one after another, by email and in a chat say, ask for the same value.
        for each in () if waits else next_askers:
            waits += _first_waits(each, askers[each.id]) or following[each.id]
        following[start] = list(dict.fromkeys(waits))
    return following


def _first_waits(asker: Step, written: dict[str, Any]) -> list[str]:
    """The waits in an asker that an earlier URL may end. In a loop that asks, the later ones have URLs of their own."""
    inner_askers = _askers(written.get("steps") or [])
    if not inner_askers:
        return [asker.id] if _waits(asker) else []
    return [f"{asker.id}/0/{path}" for path in _following(Graph.of(asker.children), inner_askers)[None]]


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
        if _waits(step):
            waits.append(step.id)
    return waits, next_askers


def _waits(step: Step) -> bool:
    return any(each.type == "wait" for each in step.walk())
