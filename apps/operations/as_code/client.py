"""A client of the API of the server at POLLWRIGHT_URL."""

import os
import time
from collections.abc import Iterator
from typing import Any, Self

import httpx
from django.conf import settings

from apps.common import jsontext
from apps.common.errors import Invalid, ServiceError

KEY_VARIABLE = "POLLWRIGHT_API_KEY"
# Publishing an edit may wait for its source.
TIMEOUT_SECONDS = 120
TRIES_WHEN_RATE_LIMITED = 3


class ApiClient:
    """Raises the server's refusals as ServiceError, or as Invalid where they name places."""

    def __init__(self) -> None:
        key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (settings.CONFIGURED_URL and key):
            raise ServiceError(f"Set POLLWRIGHT_URL to the server's URL, and {KEY_VARIABLE} to an API key.")
        if not (key.isascii() and key.isprintable()):
            raise ServiceError(f"{KEY_VARIABLE} has characters that no API key has.")
        self.url = f"{settings.CONFIGURED_URL}/api/v1"
        headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        self._http = httpx.Client(base_url=self.url, headers=headers, timeout=TIMEOUT_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._http.close()

    def post(self, path: str, body: Any) -> Any:
        return self._call("POST", path, jsontext.dumps(body))

    def results(self, path: str) -> Iterator[Any]:
        """Every item of a list, newest first."""
        page = self._call("GET", f"{path}?limit=200")
        yield from page["results"]
        while page["next"]:
            # Behind a proxy, `next` may name a host that only the proxy reaches.
            page = self._call("GET", f"{path}?{httpx.URL(page['next']).query.decode()}")
            yield from page["results"]

    def _call(self, method: str, path: str, content: bytes | None = None) -> Any:
        for tries_left in reversed(range(TRIES_WHEN_RATE_LIMITED)):
            try:
                response = self._http.request(method, path, content=content)
            except httpx.HTTPError as error:
                raise ServiceError(f"No answer came from {settings.CONFIGURED_URL}: {error}") from None
            answer = _answer_of(response)
            if response.is_success:
                return answer
            refusal = answer["error"]
            if refusal["code"] != "rate_limited" or not tries_left:
                break
            time.sleep(min(int(response.headers["Retry-After"]), 60))
        raise Invalid(refusal["fields"]) if refusal["fields"] else ServiceError(refusal["message"])


def _answer_of(response: httpx.Response) -> dict[str, Any]:
    """Raises ServiceError for an answer that is not the API's own, such as a proxy's page."""
    if response.has_redirect_location:
        raise ServiceError(f"The server redirects to {response.headers['Location']}. Check POLLWRIGHT_URL.")
    try:
        answer = jsontext.loads(response.content)
    except ValueError:
        answer = None
    if not isinstance(answer, dict) or not (response.is_success or isinstance(answer.get("error"), dict)):
        raise ServiceError(f"{response.url} answered {response.status_code}, and not as Pollwright's API does.")
    return answer
