"""Which `wait` steps a resume URL ends. Each step that uses `${RESUME_URL}`, an asker, has a URL of its own."""

from apps.automations.compiled import CompiledVersion
from apps.runs.wait_patterns import (
    SAME_ELEMENT,
    has_wait,
    inner_collectors,
    is_within,
    loop_pairs,
    step_at,
    waits_by_asker,
)

# In the memo of a `wait` step whose time is over, and for which no more values are accepted.
TIMING_OUT = "timing_out"
# In the memo of a `wait` step that has taken its value and then failed, as by its `fail_when`.
TAKEN_VALUE = "taken_value"


def waits_of(compiled: CompiledVersion, asker: str | None) -> list[str]:
    """The paths of the `wait` steps, or of the loops with some, that a value given to this step's URL may end.

    A value with no asker may end any, and one that is given to a `wait` step itself ends only that.
    """
    if asker is None:
        return [step.id for step in compiled.document.steps if has_wait(step)]
    if is_wait(compiled, asker):
        return [asker]
    parts = asker.split("/")
    return [
        "/".join(parts[index] if part == SAME_ELEMENT else part for index, part in enumerate(pattern.split("/")))
        for pattern in compiled.derived(waits_by_asker).get(tuple(parts[::2]), ())
    ]


def askers_of(compiled: CompiledVersion, path: str) -> set[str]:
    """The paths of the askers that may end a wait at or inside this path. One that ends in `/` is a prefix."""
    parts = path.split("/")
    askers = {path if is_wait(compiled, path) else f"{path}/"}
    for ids, patterns in compiled.derived(waits_by_asker).items():
        for pattern in patterns:
            pairs = list(zip(pattern.split("/"), parts, strict=False))
            if all(expected in (part, SAME_ELEMENT) for expected, part in pairs):
                numbers = [part for expected, part in pairs if expected == SAME_ELEMENT]
                known = "".join(f"{id}/{number}/" for id, number in zip(ids, numbers, strict=False))
                askers.add(known + ids[-1] if len(numbers) == len(ids) - 1 else f"{known}{ids[len(numbers)]}/")
    return askers


def is_list_shared(compiled: CompiledVersion, loop: str) -> bool:
    """Whether a later loop with the same `items` waits for the jobs that this one starts."""
    ids = tuple(loop.split("/")[::2])
    return any(pair.starter == ids and pair.has_same_items for pair in compiled.derived(loop_pairs))


def starters_of(compiled: CompiledVersion, loop: str, *, with_same_items: bool = False) -> list[str]:
    """The paths of the loops whose jobs this one waits for, or of only those that have its `items`."""
    parts = loop.split("/")
    pairs = [pair for pair in compiled.derived(loop_pairs) if pair.collector == tuple(parts[::2])]
    return ["/".join([*parts[:-1], pair.starter[-1]]) for pair in pairs if pair.has_same_items or not with_same_items]


def starter_in_item(compiled: CompiledVersion, loop: str) -> str | None:
    """The id of the inner loop whose jobs this one waits for, if `item` is that loop's results."""
    return compiled.derived(inner_collectors).get(tuple(loop.split("/")[::2]))


def may_end(compiled: CompiledVersion, asker: str | None, wait: str) -> bool:
    return any(is_within(wait, path) for path in waits_of(compiled, asker))


def is_wait(compiled: CompiledVersion, path: str) -> bool:
    """Whether the path is that of a `wait` step, rather than of a loop or of one of its elements."""
    step = step_at(compiled.document.steps, path.split("/"))
    return step is not None and step.type == "wait"


def are_other_elements(asker: str | None, other: str | None) -> bool:
    """Whether these are the paths of one step for two elements of its loop."""
    return asker is not None and other is not None and asker != other and asker.split("/")[::2] == other.split("/")[::2]
