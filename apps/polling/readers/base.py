"""What all readers share: collecting events and diagnostics, and recognising a response that has not changed."""

from collections.abc import Awaitable, Callable, Collection, Iterable
from typing import Any

from apps.common.errors import ExecutionError
from apps.common.ids import new_id
from apps.common.work import current_work
from apps.expressions.paths import MISSING, Path
from apps.outbound.request import OutboundRequest
from apps.outbound.response import OutboundResponse
from apps.polling.context import PollContext, SourceResult
from apps.polling.diff import Filtered
from apps.polling.fetch import NotMatched, SourceFetch
from apps.polling.identity import child_key
from apps.polling.models import Poll
from apps.polling.state import CachedResponse, DedupState, Diagnostics
from apps.polling.trigger import Endpoint
from apps.runs.create import Event

SHOWN_REJECTIONS = 5
MAX_WARNINGS = 10

# Offered a result so far, it commits it and returns True, or declines.
SaveProgress = Callable[[SourceResult], Awaitable[bool]]


class SourceReader:
    """Reads one source once. A subclass implements `_read`."""

    def __init__(
        self, context: PollContext, endpoint: Endpoint, dedup: DedupState, save_progress: SaveProgress | None = None
    ) -> None:
        self.context = context
        self.endpoint = endpoint
        self.dedup = dedup
        self.state = dedup.state
        self.compiled_trigger = context.compiled_trigger
        self.trigger = self.compiled_trigger.trigger
        self.fetch = SourceFetch(context, endpoint)
        self.save_progress = save_progress
        self.diagnostics = Diagnostics()
        self.events: list[Event] = []
        self.committed = 0
        self.committed_keys: list[str] = []
        self.pages: dict[str, Any] = {}
        # Set once the latest body has been added to `pages`.
        self._page_id = ""
        self.is_baseline = False
        self.listed: Collection[str] | None = ()

    async def read(self) -> SourceResult:
        """The result, also after an error: the pages before the one that failed still count."""
        try:
            await self._read()
        except ExecutionError as error:
            if isinstance(error, NotMatched) and error.status == 410:
                self.state.checkpoint = None
            # Its traceback would keep the body that failed in memory until the poll ends.
            error.__traceback__ = error.__context__ = None
            return self._result(error)
        return self._result()

    async def _read(self) -> None:
        raise NotImplementedError

    async def _commit_progress(self) -> bool:
        """Offers what has been found so far for committing, and returns whether it was."""
        if not (self.save_progress and await self.save_progress(self._result())):
            return False
        self.committed += len(self.events)
        self.committed_keys += [event.key for event in self.events if event.type == "created"]
        self.events, self.pages = [], {}
        return True

    async def read_and_commit(self) -> SourceResult:
        """Like `read`, but commits a large result at once, rather than holding it while other sources are read."""
        result = await self.read()
        work = current_work()
        if work and work.reserved and (self.events or self.dedup.has_changes) and await self._commit_progress():
            self.dedup.unload()
            return self._result(result.error)
        return result

    def _result(self, error: ExecutionError | None = None) -> SourceResult:
        if error:
            result = Poll.Result.NOT_MATCHED if isinstance(error, NotMatched) else Poll.Result.ERROR
        elif self.fetch.shown and self.fetch.shown.status == 304:
            result = Poll.Result.NOT_MODIFIED
        else:
            result = Poll.Result.SUCCESS
        return SourceResult(
            compiled=self.context.compiled,
            endpoint=self.endpoint,
            dedup=self.dedup,
            events=self.events,
            committed=self.committed,
            committed_keys=self.committed_keys,
            pages=self.pages,
            result=result.value,
            error=error,
            response=self.fetch.shown,
            digest=self.fetch.shown_digest,
            diagnostics=self.diagnostics,
            is_baseline=self.is_baseline,
            listed=self.listed,
        )

    async def _parse(self, response: OutboundResponse, known_ids: Collection[str] = ()) -> Any:
        parsed = await self.fetch.parse(response, self.state.guesses, known_ids)
        self.state.guesses = parsed.guesses
        self._page_id = ""
        self._warn(parsed.warnings)
        return parsed.value

    def _warn(self, warnings: Iterable[str]) -> None:
        for warning in map(self.context.masked, filter(None, warnings)):
            if warning not in self.diagnostics.warnings and len(self.diagnostics.warnings) < MAX_WARNINGS:
                self.diagnostics.warnings.append(warning)

    def _fire(self, filtered: Filtered, request: OutboundRequest | None = None, body: Any = None) -> None:
        """Collects the events that passed the filter, and notes those that did not."""
        self.diagnostics.rejected += len(filtered.rejected)
        for key, reason in filtered.rejected.items():
            if len(self.diagnostics.rejections) >= SHOWN_REJECTIONS:
                break
            self.diagnostics.rejections.append({"key": key, "reason": reason})
        # These are added last, so that they count towards no identity, change or filter.
        if filtered.passed and request and self.trigger.include_request:
            shown_request = self.context.masker.request(request)
            for event in filtered.passed:
                event.record = event.record | {"__request": shown_request}
        if filtered.passed and request and self.trigger.include_body:
            if not self._page_id:
                self._page_id = new_id("pag")
                self.pages[self._page_id] = body
            for event in filtered.passed:
                event.page_id = self._page_id
        for event in filtered.passed:
            event.origin = self.endpoint.origin
        if parent := self.context.parent:
            for event in filtered.passed:
                event.key, event.parent = child_key(parent.key, event.key), parent.record
        self.events += filtered.passed

    def _checkpoint_in(self, body: Any) -> Any:
        value = Path.parse(self.trigger.checkpoint).get(body) if self.trigger.checkpoint else None
        return None if value is MISSING else value

    def _advance(self, began_at: float, checkpoint: Any) -> None:
        """Notes a finished pass, for the `poll.…` of the next request."""
        self.state.last_success_at = began_at
        if checkpoint is not None:
            self.state.checkpoint = checkpoint

    def _cached(self) -> CachedResponse | None:
        cached = self.state.cached
        return cached if cached and cached.version_id == self.compiled_trigger.cache_tag else None

    def _is_unchanged(self, response: OutboundResponse) -> bool:
        if response.status == 304:
            return self.state.has_baseline
        cached = self._cached()
        if not cached or cached.digest != self.fetch.digest_of(response):
            return False
        if response.status not in self.compiled_trigger.success_codes:
            return False
        # The same body can come with new validators.
        etag, last_modified = response.headers.get("etag", ""), response.headers.get("last-modified", "")
        # Some sources give the present as Last-Modified. An ETag that outlasts that time is not made from it.
        has_lasting_etag = bool(etag) and etag == cached.etag and last_modified != cached.last_modified
        cached.etag, cached.last_modified = etag, last_modified
        cached.may_hide_changes = response.was_just_modified and not has_lasting_etag
        return True

    def _cacheable(self, response: OutboundResponse, diagnostics: Diagnostics) -> CachedResponse:
        return CachedResponse(
            digest=self.fetch.digest_of(response),
            version_id=self.compiled_trigger.cache_tag,
            etag=response.headers.get("etag", ""),
            last_modified=response.headers.get("last-modified", ""),
            may_hide_changes=response.was_just_modified,
            diagnostics=diagnostics,
        )

    def _cache(self, response: CachedResponse) -> None:
        """Keeps a response's digest and validators. They commit with its records, so a 304 never hides any."""
        is_judged_again = self.diagnostics.rejected or self.trigger.has_threshold
        if not (is_judged_again and self.compiled_trigger.verdicts_can_change):
            self.state.cached = response
