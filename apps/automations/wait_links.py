"""Which `wait` steps each asker's URL ends. An asker is a step that uses `${RESUME_URL}`.

A wait names its asker with `from`. The other askers are linked to the waits that follow them, and a document in which
that could give a value to the wrong wait is refused.
"""

from collections.abc import Iterable, Iterator, Sequence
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
        problems={asker.ids: message for asker, _, message in linker.ambiguities()},
    )


def check_waits(steps: Sequence[Step], written: Sequence[dict[str, Any]]) -> None:
    """Raises Invalid unless it is clear which asker each wait is for."""
    linker = _Linker(steps, written)
    problems = dict(linker.wrong_names()) or {place: [message] for _, place, message in linker.ambiguities()}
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


class _Linker:
    """Links the askers of one document to its waits."""

    def __init__(self, steps: Sequence[Step], written: Sequence[dict[str, Any]]) -> None:
        nodes = list(_nodes(steps, written))
        self.waits = [node for node in nodes if node.written["type"] == "wait"]
        self.askers = [node for node in nodes if node.is_asker and node not in self.waits]
        self.askers_before = {wait: set(filter(wait.is_after, self.askers)) for wait in self.waits}
        self.links = {
            asker: [wait for wait in self.waits if wait.written.get("from") == asker.id] for asker in self.askers
        }
        # Such a wait takes no other URL, and such an asker's URL ends no other wait.
        self.named = {wait for wait in self.waits if wait.written.get("from")}
        self.named |= {asker for asker, waits in self.links.items() if waits}
        self._link_the_rest()

    def _link_the_rest(self) -> None:
        """Goes from the closest pairs to the least close, so that a loop's waits are kept for its own jobs."""
        askers = [asker for asker in self.askers if asker not in self.named]
        free = [wait for wait in self.waits if wait not in self.named]
        closeness = {(asker, wait): _closeness(asker, wait) for asker in askers for wait in free}
        for level in sorted(set(closeness.values()), key=lambda each: (len(each), each), reverse=True):
            for asker in askers:
                # An asker that has waits competes for more only where all the loops around it go with theirs.
                if not self.links[asker] or len(level) == len(asker.loops):
                    self._link_nearest(asker, [wait for wait in free if closeness[asker, wait] == level])
            free = [wait for wait in free if not self._askers_of(wait)]
        # Only the run can tell whether a loop's list is a filtered or sorted copy of another's.
        for asker in askers:
            self._link_nearest(asker, [wait for wait in free if len(wait.loops) >= len(asker.loops)])

    def _link_nearest(self, asker: _Node, waits: list[_Node]) -> None:
        own = self.links[asker]
        chosen = {*own, *self._nearest(asker, own + waits)}
        self.links[asker] = [wait for wait in self.waits if wait in chosen]

    def _nearest(self, asker: _Node, waits: list[_Node]) -> list[_Node]:
        """The first of these after the asker: those that no further asker comes before. With none, those beside it."""
        later = {wait: self.askers_before[wait] for wait in waits if wait.is_after(asker)}
        if not later:
            return [wait for wait in waits if not asker.is_after(wait)]
        return [wait for wait, askers in later.items() if not any(fewer < askers for fewer in later.values())]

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
                starter = Starter(asking.ids, _relation(asking, waiting) == _Relation.SAME_ITEMS)
                starters.setdefault(waiting.ids, []).append(starter)
        return starters

    def wrong_names(self) -> Iterator[tuple[str, list[str]]]:
        """The place and the problem of each `from` that does not name one asker which can come first."""
        for wait in self.waits:
            name, askers = wait.written.get("from"), self._askers_of(wait)
            if name and not askers:
                yield f"{wait.place}.from", [f"No step called `{name}` uses ${{RESUME_URL}}."]
            elif name and len(askers) > 1:
                yield (
                    f"{wait.place}.from",
                    [f"Several steps are called `{name}`. Give the one that you mean another id."],
                )
            elif name and askers[0].is_after(wait):
                yield f"{wait.place}.from", [f"`{name}` comes after this step."]

    def ambiguities(self) -> Iterator[tuple[_Node, str, str]]:
        """Each asker without a wait to itself that may be for a wait without a URL to itself, a place and a message.

        Either alone is clear: the first of several URLs ends their wait, and one URL ends its waits in turn.
        """
        askers = [asker for asker in self.askers if not self._has_a_wait_to_itself(asker)]
        for wait in self.waits:
            if self._has_a_url_to_itself(wait):
                continue
            rivals = [asker for asker in askers if self._may_be_for(asker, wait)]
            for asker in rivals:
                yield asker, wait.place, self._explain(wait, rivals)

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
        if asker in self.named or wait in self.named:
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
        return (
            f"It is not clear whether `{wait.id}` is for the URL of {_either(askers)}. Give each wait a `from` with "
            "the id of its step. If they all ask for the same, keep one URL in a `set` step and send that."
        )


def _either(nodes: Iterable[_Node]) -> str:
    return " or ".join(f"`{node.id}`" for node in nodes)
