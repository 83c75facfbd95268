"""A claimed run's event, which stays packed until the run has reserved the memory for it."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from apps.common.offload import LARGE, offload
from apps.common.work import Work
from apps.credentials.masking import secrets_in, unpack, unpacked_size
from apps.runs.create import Event
from apps.runs.models import Page

# About how much larger data is than its JSON.
EXPANSION = 6


class _SharedPage:
    """The body that `include_body` adds to events. All its runs in this process share one copy."""

    def __init__(self, packed: bytes) -> None:
        self._packed = packed
        self.unread_size = unpacked_size(packed)

    @cached_property
    def body_and_secrets(self) -> tuple[Any, Sequence[str]]:
        body, secrets = unpack(self._packed), secrets_in(self._packed)
        self.unread_size = 0
        return body, secrets


_pages_in_use: WeakValueDictionary[str, _SharedPage] = WeakValueDictionary()


class StoredEvent(NamedTuple):
    type: str
    key: str
    payload: bytes
    page: _SharedPage | None

    async def read(self, work: Work) -> Event:
        size = self._unread_size()
        if size > LARGE:
            # It holds nothing yet, so it can wait for as long as a backlog takes.
            await work.reserve(EXPANSION * size, is_patient=True)
            # Another run may have read the page meanwhile.
            size = self._unread_size()
            work.keep_only(EXPANSION * size)
        return await offload(size, self._unpack)

    def _unread_size(self) -> int:
        return unpacked_size(self.payload) + (self.page.unread_size if self.page else 0)

    def _unpack(self) -> Event:
        event = Event.from_payload(self.type, self.key, unpack(self.payload), secrets_in(self.payload))
        if self.page:
            event.record["raw__body"], in_body = self.page.body_and_secrets
            event.secrets = (*event.secrets, *in_body)
        return event


def stored_events(rows: Sequence[Any]) -> list[StoredEvent]:
    """For rows that have a run's `event_type`, `key`, `payload` and `page_id`."""
    pages = {row.page_id: _pages_in_use.get(row.page_id) for row in rows if row.page_id}
    if missing := [id for id, page in pages.items() if page is None]:
        for id, body in Page.unscoped.filter(pk__in=missing).values_list("pk", "body"):
            pages[id] = _pages_in_use[id] = _SharedPage(bytes(body))
    return [StoredEvent(row.event_type, row.key, row.payload, pages.get(row.page_id)) for row in rows]
