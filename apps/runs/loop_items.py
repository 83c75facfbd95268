"""Telling from the `items` of two loops, however they are spelled, whether their elements go together one for one."""

from collections.abc import Sequence
from functools import lru_cache

from apps.automations.graph import Graph
from apps.automations.steps import Step
from apps.common import jsontext
from apps.expressions.templates import Template
from apps.expressions.tokens import Token, tokenize

# What stands between the dots of a path, as the texts of its tokens.
_Segment = tuple[str, ...]


def has_same_items(loop: Step, later: Step) -> bool:
    if segments := _segments_of(loop):
        return segments == _segments_of(later)
    return _without_spaces(loop) == _without_spaces(later)


def is_over_results(loop: Step, later: Step) -> bool:
    """Whether the later loop is over the loop's results, or over something taken from each, in their order."""
    return _is_over(later, _results_of(loop))


def is_over_inner_results(loops: Sequence[Step], later: Sequence[Step]) -> bool:
    """The same for a loop inside a loop, each pair given outermost first.

    Where a loop ends with a loop, each of its results is those of the inner one, which a later loop has as `item`.
    """
    (outer, inner), (later_outer, later_inner) = loops, later
    is_item = _segments_of(later_outer) == _results_of(outer) and Graph.of(outer.children).order[-1].id == inner.id
    return is_item and _is_over(later_inner, (("item",),))


def _results_of(loop: Step) -> tuple[_Segment, ...]:
    return ("results",), (loop.id,)


def _is_over(loop: Step, source: tuple[_Segment, ...]) -> bool:
    segments = _segments_of(loop)
    return segments[: len(source)] == source and all(map(_takes_from_each, segments[len(source) :]))


def _takes_from_each(segment: _Segment) -> bool:
    """True for `job`, `jobs[0]` and `{…}` or `(…)`. A filter, a sort or an operator may drop or move elements."""
    match segment:
        case (_,):
            return True
        case (_, "[", index, "]"):
            return index.removeprefix("-").isdigit()
    return _is_one_group("".join(segment), "({")


def _without_spaces(loop: Step) -> str:
    return "".join(jsontext.dumps(getattr(loop, "items", None)).decode().split())


def _segments_of(loop: Step) -> tuple[_Segment, ...]:
    """Empty unless the loop's `items` is one expression."""
    items = getattr(loop, "items", None)
    expression = Template.parse(items).sole_expression if isinstance(items, str) else None
    return _segments(expression.text) if expression else ()


@lru_cache(maxsize=256)
def _segments(text: str) -> tuple[_Segment, ...]:
    """The expression split at its outermost dots, without what makes no difference to a loop."""
    # A loop takes a single value as a list of one, so `[a.b]` and `a.b[]` are `a.b`. But `[[1, 2]]` is not `[1, 2]`.
    if _is_one_group(text, "[(") and not text[1:].lstrip().startswith("["):
        text = text[1:-1]
    segments: list[list[str]] = [[]]
    for token in _tokens(text):
        if token.depth == 0 and token.text == ".":
            segments.append([])
        elif token.depth == 0 and token.text == "]" and segments[-1][-1] == "[":
            segments[-1].pop()
        else:
            segments[-1].append(token.text.strip("`") if token.depth == 0 else token.text)
    return tuple(map(tuple, segments))


def _is_one_group(text: str, openings: str) -> bool:
    """Whether one pair of these brackets is around the whole text."""
    outermost = [token for token in _tokens(text) if token.depth == 0]
    return len(outermost) == 2 and outermost[0].kind == "open" and outermost[0].text in openings


def _tokens(text: str) -> list[Token]:
    return [token for token in tokenize(text) if token.kind != "space"]
