"""A body as plain text, and the web page that so often comes in place of data."""

import re

from apps.common.charsets import python_codec
from apps.common.errors import ExecutionError
from apps.outbound.parsers.body import Body, charset_label

_WEB_PAGE = re.compile(
    r"\s*+(?:<[?]xml[^>]*+>\s*+|<!--.*?-->\s*+)*+<(?:!doctype\s+html|html|head|body)[\s>]", re.I | re.S
)


def parse(body: Body) -> str:
    return body.text()


def charset_in(content_type: str) -> str | None:
    """The codec that writes a body of this type, if the type names one."""
    label = charset_label(content_type)
    return python_codec(label) if label else None


def is_web_page(text: str) -> bool:
    return bool(_WEB_PAGE.match(text, 0, 2000))


def refuse_web_page(text: str, expected: str) -> None:
    if is_web_page(text):
        raise ExecutionError(
            f"The response is an HTML page, not {expected}. It may be a sign-in or error page: check the URL. "
            "To read the page, set `format` to html, or to text for its markup."
        )
