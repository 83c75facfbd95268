"""Running the converter's process: feeding it, fetching for it, and collecting what it makes."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, Pipe
from typing import NamedTuple

import msgspec
from django.conf import settings

from apps.app_import import converter
from apps.app_import.converter import Failed, Fetch, Fetched, Finished, Job, Message, Progress
from apps.app_import.downloading import Downloader
from apps.automation_services.imported_apps import StoredOperation
from apps.common.errors import ServiceError

MAX_SECONDS = 600
MAX_APP_MB = 100
NICENESS = 10
# Some builds of Python cannot start without the first. The converter gets none of the server's secrets.
_INHERITED = ("LD_LIBRARY_PATH", "PYTHONPATH", "PYTHONHOME")


class Converted(NamedTuple):
    finished: Finished
    operations: list[StoredOperation]


def convert(job: Job, data: bytes, downloader: Downloader, report: Callable[[str, int], None]) -> Converted:
    """Calls `report` with the stage and percentage about once a second or more. Raises ServiceError."""
    operations: list[StoredOperation] = []
    size, progress, deadline = 0, Progress("reading", 0), time.monotonic() + MAX_SECONDS
    with _converter_process() as child:
        child.send_bytes(msgspec.msgpack.encode(job))
        child.send_bytes(data)
        while time.monotonic() < deadline:
            report(progress.stage, progress.percent)
            if not child.poll(1):
                continue
            match msgspec.msgpack.decode(child.recv_bytes(), type=Message):
                case Progress() as progress:
                    operations += map(StoredOperation._make, progress.operations)
                    size += sum(len(source) for *_, source in progress.operations)
                    if size > MAX_APP_MB * 2**20:
                        raise ServiceError(f"The app would be larger than the limit of {MAX_APP_MB} MB.")
                case Fetch(url):
                    child.send_bytes(msgspec.msgpack.encode(_fetched(downloader, url)))
                case Finished() as finished:
                    return Converted(finished, operations)
                case Failed(reason):
                    raise ServiceError(reason)
    raise ServiceError(f"Reading the description takes longer than the limit of {MAX_SECONDS // 60} minutes.")


def _fetched(downloader: Downloader, url: str) -> Fetched:
    try:
        return Fetched(downloader.referenced(url))
    except ServiceError as error:
        return Fetched(error=str(error))


@contextmanager
def _converter_process() -> Iterator[Connection]:
    ours, theirs = Pipe()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-m", converter.__name__],
            stdin=theirs.fileno(),
            cwd=settings.BASE_DIR,
            env={name: os.environ[name] for name in _INHERITED if name in os.environ},
        )
    with suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, process.pid, os.nice(0) + NICENESS)
    try:
        yield ours
    except (EOFError, ConnectionError):
        if process.wait() == -signal.SIGXCPU:
            raise ServiceError(f"Reading it takes more than the limit of {converter.CPU_SECONDS} s of CPU.") from None
        raise ServiceError(f"The process that read it stopped unexpectedly (status {process.returncode}).") from None
    finally:
        ours.close()
        process.kill()
        process.wait()
