"""Keeping and opening files for a step. The storage is used from threads, so that the event loop never waits for it."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from asgiref.sync import sync_to_async

from apps.common.db.outages import retry_on_db_outage
from apps.common.errors import ExecutionError, ServiceError
from apps.outbound.limits import MAX_FILE_MB
from apps.outbound.local_file import LocalFile
from apps.outbound.uploads import FileBody, FileReference
from apps.runs import files
from apps.runs.models import StoredFile
from apps.runs.state import LeaseLost, RunState

Result = TypeVar("Result")

MAX_FILES_SENT = 100


async def keep_file(run: RunState, path: str, content: LocalFile, name: str, content_type: str) -> dict[str, Any]:
    """Stores a step's answer in place of that of its earlier attempt, and returns its value. Raises ExecutionError."""
    claimed = run.claimed
    with _as_retryable():
        new = await asyncio.to_thread(
            files.new_file, claimed.compiled.account_id, content, name, content_type, run.masker
        )
        await _in_database(files.reserve, [new])
        try:
            await asyncio.to_thread(files.write, new)
        except files.StorageUnavailable:
            await _in_database(files.abandon, [new.row])
            raise
    replaced = await _in_database(files.attach_to_step, claimed.id, claimed.lease, path, new.row.pk)
    if replaced is None:
        raise LeaseLost
    if replaced:
        with suppress(files.StorageUnavailable):  # The periodic task then deletes them.
            await asyncio.to_thread(files.delete_contents, replaced)
            await _in_database(files.delete_rows, replaced)
    return files.as_value(new.row)


@asynccontextmanager
async def opened_files(
    run: RunState, references: list[FileReference], limit_mb: int = MAX_FILE_MB
) -> AsyncIterator[dict[str, LocalFile]]:
    """The files by id. Raises ExecutionError for one that is not the run's own, and if together they pass the limit."""
    if len(references) > MAX_FILES_SENT:
        raise ExecutionError(f"There are more files to send than the limit of {MAX_FILES_SENT}.")
    rows = await _in_database(files.files_of(run.claimed.id).in_bulk, [each.id for each in references])
    for reference in references:
        if reference.id not in rows:
            raise ExecutionError(
                f"This run has no file {reference.id}. A run can send only the files that came with its event, "
                "or that its own steps fetched."
            )
    if sum(rows[each.id].size for each in references) > limit_mb * 2**20:
        raise ExecutionError(f"The files to send are larger than the limit of {limit_mb} MB together.")
    with ExitStack() as stack:
        with _as_retryable():
            opened = await asyncio.to_thread(_open_all, rows.values(), stack)
        yield opened


@asynccontextmanager
async def opened_body(run: RunState, body: FileBody) -> AsyncIterator[LocalFile]:
    """The bytes to send. Raises ExecutionError."""
    if isinstance(body, FileReference):
        async with opened_files(run, [body]) as opened:
            yield opened[body.id]
        return
    async with opened_files(run, body.references) as opened:
        # Written out first, because a signature needs the digest of the whole before any of it is sent.
        try:
            encoded = await asyncio.to_thread(LocalFile.from_chunks, body.chunks(opened))
        except OSError as error:
            raise ExecutionError(f"The server has no room for the request: {error.strerror}.", retryable=True) from None
    with closing(encoded):
        yield encoded


def _open_all(rows: Iterable[StoredFile], stack: ExitStack) -> dict[str, LocalFile]:
    return {row.pk: stack.enter_context(closing(files.open_file(row))) for row in rows}


async def _in_database(function: Callable[..., Result], *arguments: Any) -> Result:
    return await retry_on_db_outage(partial(sync_to_async(function), *arguments))


@contextmanager
def _as_retryable() -> Iterator[None]:
    """A storage that is away or full may not be so later."""
    try:
        yield
    except ServiceError as error:
        raise ExecutionError(str(error), retryable=True) from None
