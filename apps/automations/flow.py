"""A list of steps as it is drawn and rearranged: one below another, in lanes that part and join again.

A document says the same with `needs` and `continue_to`. `Flow` reads those, and `Flow.steps` writes them back. The
steps may be unfinished, as long as `check_outline` passes.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pydantic import ValidationError

from apps.automations.document import MAX_STEPS, TOO_MANY_STEPS
from apps.automations.graph import Graph
from apps.automations.steps import Step, step_types
from apps.common.errors import Invalid, ServiceError
from apps.common.schema import as_list

WrittenSteps = list[dict[str, Any]]
Ids = tuple[str, ...]

# Of lanes inside lanes. No screen has room for more.
MAX_DEPTH = 10


@dataclass(eq=False)
class Swimlane:
    """Nodes that follow one another. For one of a step's paths, `branch` is its entry in `continue_to`."""

    nodes: list["Node"] = field(default_factory=list)
    branch: dict[str, Any] = field(default_factory=dict)


@dataclass(eq=False)
class Node:
    """A step, and the lanes of its paths if it has any. With no step, lanes that all run side by side."""

    step: dict[str, Any] = field(default_factory=dict)
    # Where the step stands in the document, such as `steps.2.steps.0`.
    place: str = ""
    lanes: list[Swimlane] = field(default_factory=list)
    loop: "Flow | None" = None


class Flow:
    """One list of steps. If lanes cannot show their order, it is unstructured, and they stand in one lane."""

    def __init__(self, steps: WrittenSteps, place: str = "steps") -> None:
        self._nodes = {step["id"]: _node(step, f"{place}.{index}") for index, step in enumerate(steps)}
        self.needs: dict[str, Ids] = {}
        self.is_unstructured = False
        try:
            self.needs = Graph.of([_outline(step) for step in steps]).needs
            self.lane = _LaneReader(self._nodes, self.needs).read()
        except (ValidationError, _Unstructured):
            self.is_unstructured = True
            self.lane = Swimlane([_node(node.step, node.place) for node in self._nodes.values()])

    def lanes(self) -> list[tuple["Flow", Swimlane]]:
        """Every lane, in loops too, with the flow that it is in. The order is the same whenever a document is read."""
        return list(self._lanes_from(self.lane))

    def _lanes_from(self, lane: Swimlane) -> Iterator[tuple["Flow", Swimlane]]:
        yield self, lane
        for node in lane.nodes:
            if node.loop:
                yield from node.loop.lanes()
            for inner in node.lanes:
                yield from self._lanes_from(inner)

    def find(self, place: str) -> tuple["Flow", Swimlane, Node]:
        for flow, lane in self.lanes():
            for node in lane.nodes:
                if node.step and node.place == place:
                    return flow, lane, node
        raise ServiceError("That step is no longer there.")

    def insert(self, lane_number: int, index: int, step: dict[str, Any]) -> None:
        flow, lane = self._lane(lane_number)
        node = _node(step, "")
        if not flow.is_unstructured:
            node.lanes = [Swimlane(branch=branch) for branch in step.get("continue_to", ())]
        lane.nodes.insert(index, node)

    def move(self, place: str, lane_number: int, index: int) -> None:
        """Moves a step, with its paths and the steps inside it."""
        source, old_lane, node = self.find(place)
        flow, lane = self._lane(lane_number)
        if any(lane is inner for _, inner in source._lanes_from(Swimlane([node]))):
            raise ServiceError("A step cannot be moved into itself.")
        if flow is not source and (flow.is_unstructured or source.is_unstructured):
            raise ServiceError("These steps name what they start after, so move this one in the YAML.")
        if lane is old_lane and lane.nodes.index(node) < index:
            index -= 1
        old_lane.nodes.remove(node)
        lane.nodes.insert(index, node)

    def remove(self, place: str) -> None:
        """Removes a step, with its paths and the steps inside it."""
        flow, lane, node = self.find(place)
        lane.nodes.remove(node)
        if flow.is_unstructured:
            for other in lane.nodes:
                other.step = _without_links_to(other.step, node.step["id"], flow.needs)

    def add_path(self, place: str, branch: dict[str, Any]) -> None:
        """Adds an empty path after those that have a condition."""
        flow, _, node = self.find(place)
        branches = list(node.step.get("continue_to", ()))
        index = next((index for index, each in enumerate(branches) if "when" not in each), len(branches))
        branches.insert(index, branch)
        node.step = node.step | {"continue_to": branches}
        if not flow.is_unstructured:
            node.lanes.insert(index, Swimlane(branch=branch))

    def remove_path(self, place: str, index: int) -> None:
        """Removes one of a step's paths, with the steps in its lane."""
        _, _, node = self.find(place)
        branches = [each for number, each in enumerate(node.step.get("continue_to", ())) if number != index]
        node.step = node.step | {"continue_to": branches}
        del node.lanes[index : index + 1]

    def move_path_up(self, place: str, index: int) -> None:
        """Has one of a step's paths be tried before the one above it."""
        _, _, node = self.find(place)
        branches = list(node.step.get("continue_to", ()))
        if not 0 < index < len(branches):
            raise ServiceError("That path is no longer there.")
        branches.insert(index - 1, branches.pop(index))
        node.step = node.step | {"continue_to": branches}
        if node.lanes:
            node.lanes.insert(index - 1, node.lanes.pop(index))

    def _lane(self, number: int) -> tuple["Flow", Swimlane]:
        lanes = self.lanes()
        if not 0 <= number < len(lanes):
            raise ServiceError("That place is no longer there.")
        return lanes[number]

    def steps_before(self, place: str) -> list[Node]:
        """The steps whose outputs the one at this place can read: all that it waits for, and that its loops do."""
        own = next(node for node in self._nodes.values() if f"{place}.".startswith(f"{node.place}."))
        needs = self._real_needs
        before, waiting = set(), list(needs.get(own.step["id"], ()))
        while waiting:
            name = waiting.pop()
            if name not in before:
                before.add(name)
                waiting += needs[name]
        nodes = [node for name, node in self._nodes.items() if name in before]
        if own.loop and place != own.place:
            nodes += own.loop.steps_before(place)
        return nodes

    @cached_property
    def _real_needs(self) -> dict[str, Ids]:
        """What each step needs as `steps` writes it, which is never a step on another path."""
        return self.needs if self.is_unstructured else Graph.of([_outline(step) for step in self.steps()]).needs

    def steps(self) -> WrittenSteps:
        """The list for the document. A step says what it `needs` only where that is not the step above."""
        if self.is_unstructured:
            return [_own_keys(node) for node in self.lane.nodes]
        steps: WrittenSteps = []
        _write(self.lane, (), steps)
        return steps


def check_outline(steps: Any, place: str = "steps") -> None:
    """Raises Invalid unless each step has a known type and an id of its own, and names others by their ids."""
    if not isinstance(steps, list) or not all(isinstance(step, dict) for step in steps):
        raise Invalid.at(place, "Expected a list of steps.")
    if len(steps) > MAX_STEPS:
        raise Invalid.at(place, TOO_MANY_STEPS)
    ids = set()
    for index, step in enumerate(steps):
        here = f"{place}.{index}"
        step_id = _outline(step, here).id
        if step["type"] not in step_types():
            raise Invalid.at(f"{here}.type", f"Expected one of: {', '.join(step_types())}.")
        if step_id in ids:
            raise Invalid.at(f"{here}.id", f"Another step is called `{step_id}` already.")
        ids.add(step_id)
        if "steps" in step and not _is_loop(step):
            raise Invalid.at(f"{here}.steps", "Only a loop has steps of its own.")
        check_outline(step.get("steps", []), f"{here}.steps")


def all_steps(steps: WrittenSteps, place: str = "steps") -> Iterator[tuple[str, dict[str, Any]]]:
    """Every step with its place, in loops too."""
    for index, step in enumerate(steps):
        yield f"{place}.{index}", step
        yield from all_steps(step.get("steps", []), f"{place}.{index}.steps")


def loops_around(place: str) -> list[str]:
    """The places of the loops that a step is in, from the outermost."""
    parts = place.split(".")
    return [".".join(parts[:end]) for end in range(2, len(parts), 2)]


def _outline(step: dict[str, Any], place: str = "") -> Step:
    """The step with only the keys that decide its place."""
    keys = {key: step[key] for key in ("id", "type", "needs", "continue_to") if key in step}
    if isinstance(keys.get("continue_to"), list):
        keys["continue_to"] = [
            {"to": each.get("to")} if isinstance(each, dict) else each for each in step["continue_to"]
        ]
    return Step.parse(keys, at=(place,))


def _node(step: dict[str, Any], place: str) -> Node:
    return Node(step, place, loop=Flow(step.get("steps", []), f"{place}.steps") if _is_loop(step) else None)


def _is_loop(step: dict[str, Any]) -> bool:
    return "steps" in step_types()[step["type"]].model_fields


# Reading


class _Unstructured(Exception):
    """Lanes cannot show the order of these steps."""


class _LaneReader:
    """Follows the steps from the trigger on. A step joins lanes if it needs just the ends of them all."""

    def __init__(self, nodes: dict[str, Node], needs: dict[str, Ids]) -> None:
        self.unplaced, self.needs = dict(nodes), needs
        self.targets = {branch.get("to") for node in nodes.values() for branch in node.step.get("continue_to", ())}

    def read(self) -> Swimlane:
        lane = Swimlane()
        self._follow(lane, set())
        if self.unplaced or _depth(lane) > MAX_DEPTH:
            raise _Unstructured
        return lane

    def _follow(self, lane: Swimlane, ends: set[str]) -> set[str]:
        """Adds all that comes after these steps alone, and returns the steps that the lane then ends with."""
        while following := self._next_after(ends):
            if len(following) == 1:
                ends = self._place(following[0], lane)
            else:
                lanes = {name: Swimlane() for name in following}
                lane.nodes.append(Node(lanes=list(lanes.values())))
                ends = {end for name, side in lanes.items() for end in self._follow(side, self._place(name, side))}
        return ends

    def _next_after(self, ends: set[str]) -> list[str]:
        return [name for name in self.unplaced if set(self.needs[name]) == ends and name not in self.targets]

    def _place(self, name: str, lane: Swimlane) -> set[str]:
        """Adds one step and its paths, and returns the steps that they end with."""
        node = self.unplaced.pop(name, None)
        if node is None:
            raise _Unstructured
        lane.nodes.append(node)
        node.lanes = [Swimlane(branch=branch) for branch in node.step.get("continue_to", ())]
        before, ends, targets = set(self.unplaced), set(), []
        for path in node.lanes:
            target = path.branch.get("to")
            if target:
                targets.append(target)
                ends |= self._follow(path, self._place(target, path))
            else:
                ends.add(name)
        # A path's first step may also need the step above it, on another path, which is then never taken.
        on_its_paths = before - set(self.unplaced)
        if any(set(self.needs[target]) - on_its_paths != {name} for target in targets):
            raise _Unstructured
        return ends or {name}


def _depth(lane: Swimlane) -> int:
    return max((1 + _depth(inner) for node in lane.nodes for inner in node.lanes), default=0)


# Writing


def _write(lane: Swimlane, after: Ids, steps: WrittenSteps) -> Ids:
    """Appends a lane's steps, and returns the ids of those that it ends with."""
    for node in lane.nodes:
        lanes = [each for each in node.lanes if node.step or _has_steps(each)]
        if node.step:
            step = _own_keys(node)
            if lanes:
                step["continue_to"] = [_branch(path) for path in lanes]
            steps.append(_needing(step, after, steps[-1]["id"] if steps else None))
            after = (step["id"],)
        ends = [end for inner in lanes for end in _write(inner, after, steps)]
        after = tuple(dict.fromkeys(ends)) or after
    return after


def _has_steps(lane: Swimlane) -> bool:
    return any(node.step or any(map(_has_steps, node.lanes)) for node in lane.nodes)


def _own_keys(node: Node) -> dict[str, Any]:
    step = dict(node.step)
    if node.loop:
        step["steps"] = node.loop.steps()
    return step


def _branch(path: Swimlane) -> dict[str, Any]:
    branch = dict(path.branch)
    if not path.nodes:
        branch.pop("to", None)
    elif path.nodes[0].step:
        branch["to"] = path.nodes[0].step["id"]
    else:
        raise ServiceError("A path starts with one step, so it cannot start with steps that run side by side.")
    return branch


def _needing(step: dict[str, Any], after: Ids, above: str | None) -> dict[str, Any]:
    if after == ((above,) if above else ()):
        return {key: value for key, value in step.items() if key != "needs"}
    if step.get("needs") is not None and set(as_list(step["needs"])) == set(after):
        return step
    return step | {"needs": list(after)}


def _without_links_to(step: dict[str, Any], removed: str, needs: dict[str, Ids]) -> dict[str, Any]:
    """The step after another is removed. It needs what that one needed, and a path that led there is empty."""
    step = dict(step)
    stated = as_list(step.get("needs") or [])
    if removed in stated:
        step["needs"] = [name for name in dict.fromkeys([*stated, *needs.get(removed, ())]) if name != removed]
    if step.get("continue_to"):
        step["continue_to"] = [
            {key: value for key, value in branch.items() if (key, value) != ("to", removed)}
            for branch in step["continue_to"]
        ]
    return step
