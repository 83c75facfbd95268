"""Closing the gap that an edit would open between the old version's last poll and the new version's baseline.

A replaced source stays stored until it has made one last pass that began after the new baseline was taken. Whatever
both versions list is then either fired by that pass, or new to the new source. Until it goes, each source is told what
the others fire, so that no record fires twice. Under `each` all this holds for each parent's source.

Often the edit was made because the source has moved or changed, so that the old request no longer works. The last pass
is then made with the new request and the old memory, which finds what came while polls were failing. Nothing proves
that both requests list the same records, so its runs are held until someone releases or discards them.
"""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from apps.common.errors import ExecutionError
from apps.common.wording import counted
from apps.polling.claim import ClaimedPoll
from apps.polling.context import Parent, PollContext, SourceResult
from apps.polling.fired_elsewhere import tell_of_events
from apps.polling.readers.parents import ChildResult, ParentsReader
from apps.polling.readers.records import RecordReader
from apps.polling.shape_change import RecordsNotFound
from apps.polling.state import DedupState, SourceState
from apps.polling.trigger import CompiledTrigger, Endpoint, source_ids
from apps.runs.lanes import HeldBack

ERRORS_BEFORE_GIVING_UP = 5
# A pass that takes several polls can miss a record that moves meanwhile, so it is repeated.
MAX_LAST_PASSES = 3


class LastPasses(NamedTuple):
    """What one poll did with the replaced sources."""

    results: list[SourceResult]
    retired_ids: list[str]
    warnings: list[str]


class _Source(NamedTuple):
    context: PollContext
    endpoint: Endpoint
    dedup: DedupState
    is_replaced: bool


async def read_replaced_sources(claimed: ClaimedPoll, context: PollContext, results: list[SourceResult]) -> LastPasses:
    """Follows the current sources' `results` with the last pass of each replaced source whose time has come."""
    replaced = _replaced_sources(claimed, context)
    current = [_Source(context, result.endpoint, result.dedup, is_replaced=False) for result in results]
    for source, result in zip(current, results, strict=True):
        # It may have been a replaced source itself, until its version was restored.
        state = source.dedup.state
        state.last_passes, state.last_pass_errors, state.uses_new_request = 0, 0, False
        await _share_events(result, _counterparts(source, replaced))

    passes = LastPasses([], [], [])
    failed = {result.dedup for result in results if result.has_failed}
    for source in replaced:
        successors = _counterparts(source, current)
        if any(each.dedup in failed or _has_to_wait_for(each, source) for each in successors):
            # It is not read yet, but what it was told must be committed.
            passes.results.append(SourceResult(source.context.compiled, source.endpoint, source.dedup))
            continue
        # Where polls were failing before the edit, the old request has had its tries.
        tries = 1 if claimed.poller.failures else ERRORS_BEFORE_GIVING_UP
        result, is_finished = await _read_with_either_request(source, successors, tries)
        await _share_events(result, _counterparts(source, replaced + current))
        context.credentials.hide(*source.context.masker.values)
        passes.results.append(result)
        if is_finished:
            passes.retired_ids.append(source.endpoint.source_id)
        if _shows_wrong_edit(source.dedup.state, result):
            # On its own, the new source would pass for an empty one.
            for own in results:
                if any(own.dedup is each.dedup for each in successors):
                    own.result, own.error = result.result, result.error
        elif result.error:
            outlook = "It is given up, so its last records may be missed." if is_finished else "It will be tried again."
            passes.warnings.append(context.masked(f"The previous version's last poll failed. {outlook} {result.error}"))
        if result.is_held and result.events:
            passes.warnings.append(
                f"The previous version could not read its source, and missed {counted(len(result.events), 'record')}. "
                "Release the held runs, or discard them if this is another source."
            )
    return passes


def _replaced_sources(claimed: ClaimedPoll, context: PollContext) -> list[_Source]:
    sources = []
    for stored, compiled, credentials in claimed.replaced_sources:
        own_context = replace(
            context,
            compiled=compiled,
            compiled_trigger=compiled.derived(CompiledTrigger),
            credentials=credentials,
            is_scheduled=False,
        )
        for endpoint in own_context.compiled_trigger.endpoints:
            if endpoint.source_id == stored.id:
                sources.append(_Source(own_context, endpoint, DedupState(stored.id, stored), is_replaced=True))
    return sources


def _counterparts(source: _Source, others: list[_Source]) -> list[_Source]:
    """Those of the other sources that stand in its place in another version, and so may list the same records."""
    return [other for other in others if _stands_in_for(source, other) and _stands_in_for(other, source)]


def _stands_in_for(one: _Source, other: _Source) -> bool:
    """Whether the other version lacks this source, and has its URL either as `other` or not at all."""
    if one.endpoint.source_id in source_ids(other.context.compiled):
        return False
    return one.endpoint.url == other.endpoint.url or one.endpoint.url not in other.context.compiled_trigger.trigger.url


def _has_to_wait_for(successor: _Source, replaced: _Source) -> bool:
    state = successor.dedup.state
    if not state.has_baseline:
        return True
    # A replaced source with parents of its own waits for them one by one. Any other waits for all that can be read.
    return state.is_taking_baseline and not replaced.context.compiled_trigger.parents


async def _read_with_either_request(
    source: _Source, successors: list[_Source], tries: int
) -> tuple[SourceResult, bool]:
    """Makes the last pass with the source's own request or, once that has failed `tries` times, its successor's."""
    state, successor = source.dedup.state, _comparable_successor(source, successors)
    if not (successor and state.uses_new_request):
        result, is_finished = await _read_last_pass(source, successors)
        if not (successor and result.has_failed and not result.events and state.last_pass_errors >= tries):
            return result, is_finished
        state.switch_to_new_request()
    endpoint = replace(successor.endpoint, source_id=source.endpoint.source_id)
    context = replace(successor.context, is_scheduled=False)
    result, is_finished = await _read_last_pass(source._replace(context=context, endpoint=endpoint), successors)
    result.is_held = True
    return result, is_finished


def _comparable_successor(source: _Source, successors: list[_Source]) -> _Source | None:
    """The one source whose records can be compared with this one's memory, if there is one."""
    if len(successors) != 1:
        return None
    has_parents = {bool(each.context.compiled_trigger.parents) for each in (source, *successors)}
    return successors[0] if len(has_parents) == 1 else None


async def _read_last_pass(source: _Source, successors: list[_Source]) -> tuple[SourceResult, bool]:
    """Reads a replaced source, and says whether it is finished with."""
    if not source.context.compiled_trigger.parents:
        return await _read_records_last_time(source.context, source.endpoint, source.dedup)
    state = source.dedup.state
    result = await _LastRoundReader(source, successors).read()
    if result.has_failed:
        return result, _gives_up(state, result)
    state.last_pass_errors = 0
    return result, bool(state.last_passes) and not state.pending_parents


async def _read_records_last_time(
    context: PollContext, endpoint: Endpoint, dedup: DedupState
) -> tuple[SourceResult, bool]:
    state = dedup.state
    begins_a_pass = state.cursor is None
    result = await RecordReader(context, endpoint, dedup).read()
    if result.error:
        return result, _gives_up(state, result)
    state.last_pass_errors = 0
    if state.cursor:
        return result, False
    state.last_passes += 1
    return result, (begins_a_pass and not state.has_missing) or state.last_passes >= MAX_LAST_PASSES


def _gives_up(state: SourceState, failed: SourceResult) -> bool:
    """Counts the failure."""
    state.last_pass_errors += not (isinstance(failed.error, HeldBack) or _shows_wrong_edit(state, failed))
    return state.last_pass_errors >= ERRORS_BEFORE_GIVING_UP


def _shows_wrong_edit(state: SourceState, last_pass: SourceResult) -> bool:
    """Whether the new request does not find the records either. The memory is then kept for another edit."""
    return state.uses_new_request and isinstance(last_pass.error, RecordsNotFound)


class _LastRoundReader(ParentsReader):
    """Lists a replaced version's parents once more, and reads each after the new version has taken its baseline."""

    def __init__(self, source: _Source, successors: list[_Source]) -> None:
        super().__init__(source.context, source.endpoint, source.dedup)
        self._successors = successors

    def _is_round_due(self) -> bool:
        return not self.state.last_passes

    async def _list_parents(self) -> ExecutionError | None:
        error = await super()._list_parents()
        self.state.last_passes += not (error or self.state.cursor)
        return error

    def _is_ready(self, parent: Parent) -> bool:
        for context, _, dedup, _ in self._successors:
            parents = context.compiled_trigger.parents
            if parents and parents.identity.keys([parent.record], context.masker)[0] in dedup.state.parents_in_baseline:
                return False
        return True

    async def _read_records(self, context: PollContext, endpoint: Endpoint, dedup: DedupState) -> ChildResult:
        await self._pass_on_fired(context, dedup, is_replaced=True)
        result, is_finished = await _read_records_last_time(context, endpoint, dedup)
        return ChildResult(dedup.parent_key, result, not is_finished)


async def _share_events(result: SourceResult, others: Iterable[_Source]) -> None:
    for other in others if result.events else ():
        await tell_of_events(result.events, other.context, other.dedup, is_replaced=other.is_replaced)
