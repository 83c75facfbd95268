"""The values that a run keeps until its `wait` steps take them. They are added and removed under the run's lock."""

from collections.abc import Collection
from typing import NamedTuple

from django.db.models import Q

from apps.automations.compiled import CompiledVersion
from apps.billing.storage import count_stored, size_of
from apps.runs.models import Answer
from apps.runs.step_paths import StepPath
from apps.runs.waits import askers_of, may_end


class AnswerQuery(NamedTuple):
    """What a `wait` step looks for."""

    run_id: str
    compiled: CompiledVersion
    wait: str
    # The numbers of the values that other steps have taken since the last commit.
    taken: frozenset[int]


def kept_for(run_id: str, compiled: CompiledVersion, wait: str) -> list[tuple[int, str | None]]:
    """The `number` and `to` of each value that may end this wait, oldest first."""
    askers = askers_of(compiled, StepPath.parse(wait))
    wanted = Q(to__in=["", wait, *map(str, askers)])
    for asker in askers:
        if not asker.is_one_step:
            wanted |= Q(to__startswith=f"{asker}/")
    rows = Answer.unscoped.filter(wanted, run=run_id).values_list("number", "to")
    kept = [(number, to or None) for number, to in sorted(rows)]
    # A loop's prefix also matches the values of its other askers.
    return [(number, to) for number, to in kept if may_end(compiled, to, wait)]


def find_answers(queries: list[AnswerQuery]) -> list[Answer | None]:
    return [_find_answer(query) for query in queries]


def _find_answer(query: AnswerQuery) -> Answer | None:
    for number, _ in kept_for(query.run_id, query.compiled, query.wait):
        if number not in query.taken:
            return Answer.unscoped.filter(run=query.run_id, number=number).first()
    return None


def remove_answers(account_id: str, run_id: str, numbers: Collection[int]) -> None:
    answers = Answer.unscoped.filter(run=run_id, number__in=numbers)
    count_stored({account_id: -size_of(answers, "value")})
    answers.delete()
