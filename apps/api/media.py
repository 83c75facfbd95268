"""Bodies in and out. DRF's own JSON classes fail on text that sources really send, such as half an emoji."""

from contextlib import suppress
from typing import IO, Any

from django.core.exceptions import RequestDataTooBig
from rest_framework import parsers, renderers

from apps.common import jsontext
from apps.common.documents import read_document
from apps.common.errors import ExecutionError, Invalid
from apps.outbound.parsers import parse


def read_body(stream: IO[bytes], megabytes: int = 1) -> bytes:
    """Raises Invalid."""
    limit = megabytes * 2**20
    with suppress(RequestDataTooBig):
        body = stream.read(limit + 1)
        if len(body) <= limit:
            return body
    raise Invalid.at("", f"The request is larger than the limit of {megabytes} MB.")


class JSONParser(parsers.BaseParser):
    media_type = "application/json"
    megabytes = 1

    def parse(self, stream: IO[bytes], media_type: str | None = None, parser_context: Any = None) -> Any:
        try:
            return parse(read_body(stream, self.megabytes), "json", media_type or "")
        except ExecutionError as failure:
            raise Invalid.at("", str(failure)) from None


class YAMLParser(parsers.BaseParser):
    """Takes every other type too: YAML goes by several, and `curl -d` calls everything a form."""

    media_type = "*/*"

    def parse(self, stream: IO[bytes], media_type: str | None = None, parser_context: Any = None) -> Any:
        return read_document(read_body(stream))


class JSONRenderer(renderers.BaseRenderer):
    media_type, format, charset = "application/json", "json", None

    def render(self, data: Any, accepted_media_type: str | None = None, renderer_context: Any = None) -> bytes:
        return b"" if data is None else jsontext.dumps(data)
