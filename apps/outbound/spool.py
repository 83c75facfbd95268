"""A response's body on its way into memory. A large one waits in a file, so that a slow source holds no memory."""

import tempfile
from collections.abc import Iterator
from functools import partial
from typing import IO

import httpx

from apps.common.errors import ExecutionError
from apps.common.offload import LARGE, offload
from apps.common.work import current_work
from apps.outbound.compression import decompress, decompress_chunks
from apps.outbound.limits import MAX_BODY, MAX_VALUES, TooLarge, too_large
from apps.outbound.local_file import CHUNK_SIZE

# A body is held as bytes, as data and as what is stored, and each value in it becomes an object.
_COPIES = 4
_BYTES_A_VALUE = 100
# In any format, nearly every value comes after one of these.
_NOT_SEPARATORS = bytes(set(range(256)) - set(b",;\t|\n[{<"))


class Spool(httpx.SyncByteStream):
    """The bytes of one body, as they came."""

    def __init__(self) -> None:
        self.size = self._size_in_file = 0
        self._chunks: list[bytes] = []
        self._file: IO[bytes] | None = None

    def write(self, chunk: bytes) -> None:
        self.size += len(chunk)
        self._chunks.append(chunk)
        if self.size - self._size_in_file <= LARGE:
            return
        try:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115 (`close` closes it)
            self._file.write(b"".join(self._chunks))
            self._file.flush()
        except OSError as error:
            raise ExecutionError(
                f"The server has no room for the response: {error.strerror}.", retryable=True
            ) from None
        self._chunks.clear()
        self._size_in_file = self.size

    def __iter__(self) -> Iterator[bytes]:
        if self._file:
            self._file.seek(0)
            yield from iter(partial(self._file.read, CHUNK_SIZE), b"")
        yield from self._chunks

    def start(self, size: int) -> bytes:
        return next(iter(self), b"")[:size]

    def close(self) -> None:
        if self._file:
            self._file.close()

    async def load(self, content_encoding: str) -> bytes:
        """The body, decompressed. A large one waits until the current work has reserved what reading it will take."""
        if self.size <= LARGE:
            body = b"".join(self._chunks)
            try:
                return decompress(body, content_encoding, LARGE) if content_encoding else body
            except TooLarge:
                pass
        if self.size > MAX_BODY:
            raise too_large()
        size = max(self.size, LARGE + 1)
        body, memory = await offload(size, self._read_and_measure, content_encoding)
        work = current_work()
        if work is None or work.try_to_reserve(memory):
            return body
        size = len(body)
        del body
        await work.reserve(memory)
        return await offload(size, self._read, content_encoding)

    def _read(self, content_encoding: str) -> bytes:
        return b"".join(decompress_chunks(self, content_encoding))

    def _read_and_measure(self, content_encoding: str) -> tuple[bytes, int]:
        body = self._read(content_encoding)
        values = len(body.translate(None, _NOT_SEPARATORS))
        return body, _COPIES * len(body) + _BYTES_A_VALUE * min(values, MAX_VALUES)
