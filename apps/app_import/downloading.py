"""Fetching a description, and the files that it refers to, through the client that checks every IP address."""

from contextlib import closing

import httpx

from apps.common.errors import ExecutionError, ServiceError
from apps.credentials.sending import run_with_client
from apps.outbound.downloads import FileRule
from apps.outbound.request import OutboundRequest
from apps.outbound.urls import parse_url, same_origin

MAX_DESCRIPTION_MB = 50
MAX_DESCRIPTION = MAX_DESCRIPTION_MB * 2**20
MAX_FILES = 1000
TIMEOUT_SECONDS = 60
TOO_LARGE = f"A description can be at most {MAX_DESCRIPTION_MB} MB."

_ACCEPT = "application/json, application/yaml, */*;q=0.8"


class Downloader:
    """The files of one import, which share its limits. Its methods raise ServiceError."""

    def __init__(self) -> None:
        # Where the description was found, after any redirects. None for an upload.
        self.url: httpx.URL | None = None
        self._files_left, self._bytes_left = MAX_FILES, MAX_DESCRIPTION

    def description(self, url: str) -> bytes:
        data, self.url = self._download(url)
        return data

    def referenced(self, url: str) -> bytes:
        """Whoever imports a description has chosen its server, and has not chosen the others that it may name."""
        if self.url is None:
            raise ServiceError("Other files are fetched only for a description that is imported by its URL.")
        try:
            is_beside_it = same_origin(parse_url(url), self.url)
        except ExecutionError:
            is_beside_it = False
        if not is_beside_it:
            raise ServiceError("It is not on the description's own server.")
        return self._download(url)[0]

    def _download(self, url: str) -> tuple[bytes, httpx.URL]:
        if not self._files_left:
            raise ServiceError(f"A description can be made of at most {MAX_FILES:,} files.")
        if self._bytes_left < 0:
            raise ServiceError(TOO_LARGE)
        self._files_left -= 1
        try:
            request = OutboundRequest.to(url, headers={"Accept": _ACCEPT}, timeout=TIMEOUT_SECONDS)
            request.file_rule = FileRule(statuses=[200], always=True)
            response = run_with_client(lambda http_client: http_client.send(request))
        except ExecutionError as error:
            raise ServiceError(str(error)) from None
        if response.file is None:
            raise ServiceError(f"{response.url.host} answered {response.status}.")
        with closing(response.file) as file:
            self._bytes_left -= file.size
            if self._bytes_left < 0:
                raise ServiceError(TOO_LARGE)
            return b"".join(file), response.url
