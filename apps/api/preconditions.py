"""`ETag` and `If-Match` (RFC 9110), which keep one caller from overwriting what another has just saved."""

import hashlib

from django.utils.http import parse_etags, quote_etag
from drf_spectacular.utils import OpenApiParameter
from rest_framework.request import Request

from apps.common.errors import ServiceError

IF_MATCH = OpenApiParameter(
    "If-Match", location=OpenApiParameter.HEADER, description="An `ETag`. If it is out of date, the answer is 412."
)


class PreconditionFailed(ServiceError):
    code = "precondition_failed"

    def __init__(self) -> None:
        super().__init__("It has changed since the `ETag` in `If-Match` was given. Read it again.")


def etag_of(*state: object) -> str:
    return quote_etag(hashlib.sha256(repr(state).encode()).hexdigest()[:32])


def check_if_match(request: Request, etag: str | None) -> None:
    """Raises PreconditionFailed. `etag` is None for an object that does not exist."""
    header = request.headers.get("If-Match")
    if header is None:
        return
    # A proxy that compresses an answer marks its tag as weak, and it still names the same state.
    given = {each.removeprefix("W/") for each in parse_etags(header)}
    if etag is None or given.isdisjoint({"*", etag}):
        raise PreconditionFailed
