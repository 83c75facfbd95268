"""The place of a step in a run, such as `orders/2/send` for the step `send` of the third element of a loop."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from apps.automations.steps import Step


class StepPath(NamedTuple):
    """The ids of a step and of the loops around it, and the numbers of their elements, outermost first.

    With fewer numbers than loops, it stands for that step in every element of the inner ones.
    """

    ids: tuple[str, ...]
    numbers: tuple[int, ...] = ()

    @classmethod
    def parse(cls, path: str) -> Self:
        parts = path.split("/")
        return cls(tuple(parts[::2]), tuple(map(int, parts[1::2])))

    def __str__(self) -> str:
        return self.from_the_top[-1]

    @property
    def id(self) -> str:
        return self.ids[-1]

    @property
    def is_one_step(self) -> bool:
        return len(self.numbers) == len(self.ids) - 1

    @property
    def from_the_top(self) -> list[str]:
        """The paths of the loops around the step and then its own, as far as the numbers go."""
        paths = [self.ids[0]]
        for number, id in zip(self.numbers, self.ids[1:], strict=False):
            paths.append(f"{paths[-1]}/{number}/{id}")
        return paths

    def step_in(self, steps: Sequence[Step]) -> Step | None:
        """The step in a document with these steps, if that has it."""
        step = None
        for id in self.ids:
            step = next((each for each in steps if each.id == id), None)
            steps = step.children if step else ()
        return step

    def includes(self, other: "StepPath") -> bool:
        return self.ids == other.ids and self.numbers == other.numbers[: len(self.numbers)]

    def moved_to(self, ids: tuple[str, ...]) -> "StepPath":
        """Another step, for the elements with the same numbers."""
        return StepPath(ids, self.numbers[: len(ids) - 1])
