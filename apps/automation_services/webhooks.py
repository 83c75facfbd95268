"""Taking an inbound webhook: its event, the trigger's `key` and `filter`, and the run that it starts."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, cast

from django.db import transaction
from django.utils import timezone

from apps.accounts import rates
from apps.automation_services.web_threads import RETRY_SECONDS, evaluate_in_web_thread
from apps.automations.compiled import CompiledVersion
from apps.automations.triggers import WebhookTrigger, key_template
from apps.billing.storage import ROW_BYTES, count_stored
from apps.common import jsontext
from apps.common.db.bulk import BulkWriter
from apps.common.db.prepared import Param, PreparedQuery
from apps.common.durations import MINUTE
from apps.common.errors import ExecutionError, ServiceError
from apps.credentials.detection import holds_credential, is_private_header
from apps.credentials.masking import Masker
from apps.expressions.filters import Filter
from apps.expressions.scope import Scope
from apps.expressions.templates import as_text
from apps.runs.create import Event, NewRun, default_hold, insert_runs, new_runs
from apps.runs.files import NewFile, attach, kept_if_attached
from apps.runs.models import WebhookKey

WEBHOOKS_A_MINUTE = 6000
LONGEST_SHOWN_KEY = 200


class Reception(NamedTuple):
    """What became of a webhook. For a repeat, `run_id` is the run that the first one started."""

    outcome: Literal["started", "repeat", "filtered"]
    run_id: str | None
    # The condition of the filter that it did not meet, masked.
    rejection: str = ""


class _KeyRow(NamedTuple):
    automation_id: str
    digest: str
    run_id: str
    deliveries: int


_keys = BulkWriter(WebhookKey, _KeyRow._fields)
_stored_key = PreparedQuery(WebhookKey.unscoped.filter(automation=Param("id"), digest=Param("digest")), _KeyRow)


def webhook_event(body: Any, headers: Mapping[str, str], query: dict[str, Any], depth: int) -> Event:
    """The event, without the headers that hold credentials. Those in the query reach steps, and are masked."""
    kept = {name: value for name, value in headers.items() if not is_private_header(name)}
    secrets = [value for name, value in query.items() if holds_credential(name, value)]
    return Event("webhook", body, request={"headers": kept, "query": query}, secrets=secrets, depth=depth)


def receive(compiled: CompiledVersion, event: Event, masker: Masker, new_files: Sequence[NewFile] = ()) -> Reception:
    """Starts a run, unless the filter rejects the event or its key has come before. Raises ServiceError."""
    trigger = cast(WebhookTrigger, compiled.document.trigger)
    masker = masker.including(*event.secrets)
    rejection = _rejection(compiled, event, masker) if trigger.key or trigger.filter else None
    if rejection is not None:
        _count(compiled)
        return Reception("filtered", None, masker.text(rejection))
    # Masked and compressed first, because on SQLite every other writer waits for the transaction.
    [run] = new_runs(compiled, [event], masker, timezone.now(), held=default_hold(compiled))
    if not new_files:
        return _start(compiled, run, [])
    with kept_if_attached(new_files):
        return _start(compiled, run, [each.row.pk for each in new_files])


@transaction.atomic
def _start(compiled: CompiledVersion, run: NewRun, file_ids: list[str]) -> Reception:
    _count(compiled)
    if run.key and (first_id := _first_run_of_key(run)) != run.id:
        return Reception("repeat", first_id)
    insert_runs([run])
    attach(run.id, file_ids)
    return Reception("started", run.id)


def _count(compiled: CompiledVersion) -> None:
    message = f"An automation takes at most {WEBHOOKS_A_MINUTE:,} webhooks a minute."
    rates.spend(f"hook:{compiled.automation_id}", WEBHOOKS_A_MINUTE, MINUTE, message)


def _rejection(compiled: CompiledVersion, event: Event, masker: Masker) -> str | None:
    try:
        return evaluate_in_web_thread(compiled.account_id, _screen(compiled, event, masker))
    except ExecutionError as error:
        if error.retryable:
            raise rates.RateLimited(str(error), RETRY_SECONDS) from None
        raise ServiceError(f"The trigger's key or filter could not be evaluated. {masker.text(str(error))}") from None


async def _screen(compiled: CompiledVersion, event: Event, masker: Masker) -> str | None:
    """Gives the event its key, and returns why the filter rejects it, or None if it passes."""
    if text := cast(WebhookTrigger, compiled.document.trigger).key:
        scope = _scope(compiled, event).with_fields(event.record)
        event.key = _fit_to_store(await _key(text, scope), masker)
    [rejection] = await compiled.derived(_filter_of).rejections([_scope(compiled, event)])
    return rejection


async def _key(text: str, scope: Scope) -> str:
    """Empty if one of its expressions finds nothing: what is left of it would make different webhooks look alike."""
    pieces = [as_text(value) for _, value in await key_template(text).resolve(scope)]
    return "".join(pieces) if all(pieces) else ""


def _fit_to_store(key: str, masker: Masker) -> str:
    """The key, or its digest if it is long, holds a secret, or has characters that a database refuses."""
    if len(key) <= LONGEST_SHOWN_KEY and jsontext.storable(masker.text(key)) == key:
        return key
    return _digest(key)


def _digest(key: str) -> str:
    return hashlib.blake2b(key.encode(errors="surrogatepass"), digest_size=16).hexdigest()


def _scope(compiled: CompiledVersion, event: Event) -> Scope:
    return Scope(compiled.account_id, compiled.variables(event.record) | {"event": event.summary()})


def _filter_of(compiled: CompiledVersion) -> Filter:
    return Filter.compile(cast(WebhookTrigger, compiled.document.trigger).filter)


def _first_run_of_key(run: NewRun) -> str:
    """Remembers the run's key if it is new. Of two that arrive at once, the second waits here for the first."""
    digest = _digest(run.key)
    _keys.add([_KeyRow(run.automation_id, digest, run.id, deliveries=1)])
    [stored] = _stored_key.rows(id=run.automation_id, digest=digest)
    if stored.run_id == run.id:
        count_stored({run.account_id: ROW_BYTES})
    return stored.run_id
