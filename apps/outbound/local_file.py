"""A body that is too large to hold in memory, on this machine's disk."""

import hashlib
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, Self

import httpx

from apps.common.offload import LARGE

CHUNK_SIZE = 256 * 1024


class LocalFile(httpx.SyncByteStream):
    """An open file with its size and digest. One reader at a time can use it, each from the start."""

    def __init__(self, file: IO[bytes], size: int, sha256: str) -> None:
        self.file, self.size, self.sha256 = file, size, sha256

    @classmethod
    def from_chunks(cls, chunks: Iterable[bytes]) -> Self:
        """A temporary file. Writing it blocks, so call this outside the event loop."""
        file, digest = tempfile.SpooledTemporaryFile(LARGE), hashlib.sha256()  # noqa: SIM115 (`close` closes it)
        try:
            for chunk in chunks:
                file.write(chunk)
                digest.update(chunk)
        except BaseException:
            file.close()
            raise
        return cls(file, file.tell(), digest.hexdigest())

    def __iter__(self) -> Iterator[bytes]:
        self.file.seek(0)
        while chunk := self.file.read(CHUNK_SIZE):
            yield chunk

    def reader(self) -> "Reader":
        return Reader(self.file)

    def close(self) -> None:
        self.file.close()


class Reader:
    """Reads a file from its start, and leaves it open for the next request, such as a redirect's."""

    def __init__(self, file: IO[bytes]) -> None:
        file.seek(0)
        self.read, self.seek = file.read, file.seek

    def close(self) -> None:
        pass
