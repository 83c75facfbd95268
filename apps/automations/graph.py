"""The order among a list of steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from apps.automations.steps import Step
from apps.common.schema import misplaced


@dataclass(frozen=True, slots=True)
class Graph:
    """The dependencies among the steps of one list. A step without `needs` depends on the one above it."""

    # Each step after all that it needs.
    order: tuple[Step, ...]
    needs: dict[str, tuple[str, ...]]
    # For each step that is a `continue_to` target, the steps that may choose it.
    choosers: dict[str, tuple[str, ...]]

    @classmethod
    def of(cls, steps: Sequence[Step]) -> "Graph":
        """The graph of these steps. Raises a ValidationError whose places start at `steps`."""
        _check_ids(steps)
        choosers: dict[str, tuple[str, ...]] = {}
        for step in steps:
            for target in dict.fromkeys(branch.to for branch in step.continue_to if branch.to):
                choosers[target] = (*choosers.get(target, ()), step.id)
        needs = {}
        for index, step in enumerate(steps):
            stated = step.needs
            if stated is None:
                stated = (steps[index - 1].id,) if index else ()
            needs[step.id] = tuple(dict.fromkeys([*stated, *choosers.get(step.id, ())]))
        by_id = {step.id: step for step in steps}
        try:
            order = tuple(by_id[each] for each in TopologicalSorter(needs).static_order())
        except CycleError as error:
            cycle = error.args[1]
            place = ("steps", list(by_id).index(cycle[0]), "needs")
            raise misplaced((place, f"These steps wait for each other in a cycle: {' → '.join(cycle)}.")) from None
        return cls(order, needs, choosers)


def _check_ids(steps: Sequence[Step]) -> None:
    ids = [step.id for step in steps]
    problems: list[tuple[tuple[str | int, ...], str]] = []
    for index, step in enumerate(steps):
        if step.id in ids[:index]:
            problems.append((("steps", index, "id"), f"Another step is called `{step.id}` already."))
        references: list[tuple[tuple[str | int, ...], str]] = [(("needs",), name) for name in step.needs or ()]
        references += [(("continue_to", n, "to"), branch.to) for n, branch in enumerate(step.continue_to) if branch.to]
        problems += [
            (("steps", index, *place), f"There is no step called `{name}` in this list.")
            for place, name in references
            if name not in ids
        ]
    if problems:
        raise misplaced(*problems)
