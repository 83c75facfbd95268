"""Which `wait` steps each asker's URL ends. An asker is a step that uses `${RESUME_URL}`.

A wait names its asker with `from`. The other askers are linked to the waits that follow them, and a document in which
that could give a value to the wrong wait is refused.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import takewhile
from typing import Any, NamedTuple, Self

from apps.automations.compiled import CompiledVersion
from apps.automations.graph import Graph
from apps.automations.steps import Step
from apps.common.errors import Invalid
from apps.expressions.templates import Template, expressions_in, placeholders_in, with_braces

# A step's id, after those of the loops around it.
Ids = tuple[str, ...]


class Starter(NamedTuple):
    """A loop that starts jobs, as a later loop that waits for them sees it."""

    ids: Ids
    has_same_items: bool
    # Whether the later loop's list may be made of its results.
    may_give_the_list: bool

    @property
    def id(self) -> str:
        return self.ids[-1]


@dataclass(frozen=True)
class WaitLinks:
    """What a run needs to know of its document's askers and waits."""

    # All of them, each after those that it needs.
    waits: list[Ids] = field(default_factory=list)
    by_asker: dict[Ids, list[Ids]] = field(default_factory=dict)
    # For each loop that waits for the jobs of other loops.
    starters: dict[Ids, list[Starter]] = field(default_factory=dict)
    # By asker. Saving refuses such a document, but a stored version may be one.
    problems: dict[Ids, str] = field(default_factory=dict)


def wait_links(compiled: CompiledVersion) -> WaitLinks:
    steps = compiled.document.steps
    if b"RESUME_URL" not in compiled.source and all(step.type != "wait" for step in compiled.document.all_steps):
        return WaitLinks()
    linker = _Linker(steps, compiled.definition["steps"])
    return WaitLinks(
        waits=[wait.ids for wait in linker.waits],
        by_asker={asker.ids: [wait.ids for wait in waits] for asker, waits in linker.links.items()},
        starters=linker.starters(),
        problems={asker.ids: each.message for each in linker.ambiguities() for asker in each.askers},
    )


def check_waits(steps: Sequence[Step], written: Sequence[dict[str, Any]]) -> None:
    """Raises Invalid unless it is clear which asker each wait is for."""
    linker = _Linker(steps, written)
    problems = {}
    for wait in linker.waits:
        if wait.from_ and (problem := linker.problem_with_from(wait)):
            problems[f"{wait.place}.from"] = [problem]
    problems = problems or {each.wait.place: [each.message] for each in linker.ambiguities()}
    if problems:
        raise Invalid(problems)


@dataclass(frozen=True, eq=False)
class _Node:
    """A step, and where it stands."""

    written: dict[str, Any]
    place: str
    ids: Ids
    loops: tuple[Self, ...]
    # The steps that are over before it begins: in its own list, and in those around it.
    earlier: frozenset[Ids]

    @property
    def id(self) -> str:
        return self.ids[-1]

    @property
    def from_(self) -> str | None:
        return self.written.get("from")

    @property
    def is_asker(self) -> bool:
        values = [value for key, value in self.written.items() if key not in ("name", "steps")]
        return "RESUME_URL" in placeholders_in(values)

    @property
    def items(self) -> Any:
        items = self.written["items"]
        return with_braces(items) if isinstance(items, str) else items

    def is_after(self, other: Self) -> bool:
        return any(step.ids in self.earlier for step in (*other.loops, other))


def _nodes(steps: Sequence[Step], written: Sequence[dict[str, Any]], loop: _Node | None = None) -> Iterator[_Node]:
    graph = Graph.of(steps)
    place, prefix, loops = "steps", tuple[str, ...](), tuple[_Node, ...]()
    if loop:
        place, prefix, loops = f"{loop.place}.steps", loop.ids, (*loop.loops, loop)
    indexes = {step.id: index for index, step in enumerate(steps)}
    nodes: dict[str, _Node] = {}
    for step in graph.order:
        earlier = set(loop.earlier if loop else ())
        for name in graph.needs[step.id]:
            earlier |= {nodes[name].ids, *nodes[name].earlier}
        index = indexes[step.id]
        node = nodes[step.id] = _Node(written[index], f"{place}.{index}", (*prefix, step.id), loops, frozenset(earlier))
        yield node
        if step.children:
            yield from _nodes(step.children, node.written["steps"], node)


class _Relation(IntEnum):
    """What the loop around a wait has to do with the loop around an asker, from the least to the most."""

    NONE = 0
    SAME_ITEMS = 1
    OVER_ITS_RESULTS = 2
    SAME_LOOP = 3


def _relation(asking: _Node, waiting: _Node) -> _Relation:
    if asking is waiting:
        return _Relation.SAME_LOOP
    if any(asking.id in each.fields_of("results") for each in expressions_in(waiting.items)):
        return _Relation.OVER_ITS_RESULTS
    if isinstance(asking.items, str) and isinstance(waiting.items, str):
        is_same = Template.parse(asking.items) == Template.parse(waiting.items)
    else:
        is_same = asking.items == waiting.items
    return _Relation.SAME_ITEMS if is_same else _Relation.NONE


def _closeness(asker: _Node, wait: _Node) -> tuple[_Relation, ...]:
    """The relations of the loops around the two, from the outermost and for as long as there are any."""
    return tuple(takewhile(bool, map(_relation, asker.loops, wait.loops)))


def _may_hold_results(asking: _Node, waiting: _Node) -> bool:
    """Whether the waiting loop's list may be made of the other's results, by way of a later step or of `item`."""
    expressions = expressions_in(waiting.items)
    earlier_ids = {ids[-1] for ids in asking.earlier}
    if any(each.fields_of("results") - earlier_ids for each in expressions):
        return True
    reads_item = any("item" in each.names for each in expressions)
    return reads_item and asking.loops != waiting.loops and _may_hold_results(asking.loops[-1], waiting.loops[-1])


class _Ambiguity(NamedTuple):
    wait: _Node
    askers: list[_Node]
    message: str


class _Linker:
    """Links the askers of one document to its waits."""

    def __init__(self, steps: Sequence[Step], written: Sequence[dict[str, Any]]) -> None:
        nodes = list(_nodes(steps, written))
        self.waits = [node for node in nodes if node.written["type"] == "wait"]
        self.askers = [node for node in nodes if node.is_asker and node not in self.waits]
        self.askers_before = {wait: set(filter(wait.is_after, self.askers)) for wait in self.waits}
        self.links = {asker: [wait for wait in self.waits if wait.from_ == asker.id] for asker in self.askers}
        # A wait with a `from` takes no other URL, and the URL that it names ends no wait without one.
        self.unnamed_askers = [asker for asker in self.askers if not self.links[asker]]
        self.unnamed_waits = [wait for wait in self.waits if not wait.from_]
        self._link_within_related_loops()
        self._link_askers_left()
        self._link_waits_left()

    def _link_within_related_loops(self) -> None:
        """Keeps the waits in a loop for its own askers, or else for those of the loop that it is most related to."""
        closeness = {(asker, wait): _closeness(asker, wait) for asker in self.askers for wait in self.waits}
        for level in sorted(filter(None, set(closeness.values())), key=lambda each: (len(each), each), reverse=True):
            free = self._free_waits()
            for asker in self._free_askers():
                self.links[asker] = self._nearest(asker, [wait for wait in free if closeness[asker, wait] == level])

    def _link_askers_left(self) -> None:
        """Gives each the nearest waits, shared or not. One outside any loop tries the free ones first."""
        free = self._free_waits()
        for asker in self._free_askers():
            own = [] if asker.loops else self._nearest(asker, free)
            self.links[asker] = own or self._nearest(asker, self.unnamed_waits)

    def _link_waits_left(self) -> None:
        """Gives each to the asker before it, whose job may call back again, unless that has a URL for each element."""
        free = self._free_waits()
        for asker in self.unnamed_askers:
            own = self.links[asker]
            nearest = self._nearest(asker, own + [wait for wait in free if len(wait.loops) >= len(asker.loops)])
            self.links[asker] = [wait for wait in self.waits if wait in own or wait in nearest]

    def _free_askers(self) -> list[_Node]:
        return [asker for asker in self.unnamed_askers if not self.links[asker]]

    def _free_waits(self) -> list[_Node]:
        return [wait for wait in self.unnamed_waits if not self._askers_of(wait)]

    def _nearest(self, asker: _Node, waits: list[_Node]) -> list[_Node]:
        """The first of these waits after the asker, up to the next asker. If none is after it, those beside it."""
        later = [wait for wait in waits if wait.is_after(asker)]
        if not later:
            return [wait for wait in waits if not asker.is_after(wait)]
        before = self.askers_before
        return [wait for wait in later if not any(before[other] < before[wait] for other in later)]

    def _askers_of(self, wait: _Node) -> list[_Node]:
        return [asker for asker, waits in self.links.items() if wait in waits]

    def starters(self) -> dict[Ids, list[Starter]]:
        pairs = [
            pair
            for asker, waits in self.links.items()
            for wait in waits
            for pair in zip(asker.loops, wait.loops, strict=False)
        ]
        starters: dict[Ids, list[Starter]] = {}
        for asking, waiting in dict.fromkeys(pairs):
            if asking is not waiting:
                has_same_items = _relation(asking, waiting) == _Relation.SAME_ITEMS
                starter = Starter(asking.ids, has_same_items, not has_same_items and _may_hold_results(asking, waiting))
                starters.setdefault(waiting.ids, []).append(starter)
        return starters

    def problem_with_from(self, wait: _Node) -> str | None:
        askers = self._askers_of(wait)
        if not askers:
            return f"No step called `{wait.from_}` uses ${{RESUME_URL}}."
        if len(askers) > 1:
            return f"Several steps are called `{wait.from_}`. Give the one that you mean another id."
        if askers[0].is_after(wait):
            return f"`{wait.from_}` comes after this step."
        return None

    def ambiguities(self) -> Iterator[_Ambiguity]:
        """The cases in which a URL that has no wait to itself may be meant for a wait that has no URL to itself.

        Either alone is clear: the first of several URLs ends their wait, and one URL ends its waits in turn.
        """
        askers = [asker for asker in self.askers if not self._has_a_wait_to_itself(asker)]
        for wait in self.waits:
            rivals = [asker for asker in askers if self._may_be_for(asker, wait)]
            if rivals and not self._has_a_url_to_itself(wait):
                yield _Ambiguity(wait, rivals, self._explain(wait, rivals))

    def _has_a_wait_to_itself(self, asker: _Node) -> bool:
        waits = self.links[asker]
        # Each element of a loop has a URL of its own.
        return bool(waits) and all(
            self._askers_of(wait) == [asker] and len(asker.loops) <= len(wait.loops) for wait in waits
        )

    def _has_a_url_to_itself(self, wait: _Node) -> bool:
        askers = self._askers_of(wait)
        return bool(askers) and all(
            self.links[asker] == [wait] and len(wait.loops) <= len(asker.loops) for asker in askers
        )

    def _may_be_for(self, asker: _Node, wait: _Node) -> bool:
        if wait.from_ or asker not in self.unnamed_askers:
            return wait in self.links[asker]
        return not (self.links[asker] and asker.is_after(wait))

    def _explain(self, wait: _Node, askers: list[_Node]) -> str:
        first = askers[0]
        if not self.links[first] and first.is_after(wait):
            return f"`{first.id}` uses ${{RESUME_URL}} after `{wait.id}`, so its URL ends no wait. Move it before."
        if len(askers) == 1 and first.loops:
            return (
                f"Each element of `{first.loops[-1].id}` has a URL of its own, so it is not clear which is for "
                f"`{wait.id}`. Wait in a loop over the same list, and give that wait `from: {first.id}`."
            )
        names = " or ".join(f"`{asker.id}`" for asker in dict.fromkeys([*askers, *self._askers_of(wait)]))
        return (
            f"It is not clear whether `{wait.id}` is for the URL of {names}. Give each wait a `from` with the id of "
            "its step. If they all ask for the same, keep one URL in a `set` step and send that."
        )
