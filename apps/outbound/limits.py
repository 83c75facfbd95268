"""The limits on one response, and the errors that name them."""

from apps.common.errors import ExecutionError

MAX_BODY_MB = 20
MAX_BODY = MAX_BODY_MB * 1024 * 1024
MAX_FILE_MB = 100
MAX_FILE = MAX_FILE_MB * 1024 * 1024
MAX_VALUES = 3_000_000
MAX_DEPTH = 200
MAX_HEADERS = 128
MAX_REDIRECTS = 10


class TooLarge(ExecutionError):
    """A body that is larger than its limit."""


def too_large() -> TooLarge:
    return TooLarge(
        f"The response is larger than the limit of {MAX_BODY_MB} MB. Ask for fewer records a page. "
        "A step that only passes it on can take it as a file, with `format: binary`."
    )


def too_large_for_a_file() -> TooLarge:
    return TooLarge(
        f"The response is larger than the limit of {MAX_FILE_MB} MB for a file, or {MAX_BODY_MB} MB for data."
    )


def too_deep() -> ExecutionError:
    return ExecutionError(f"The response is nested deeper than the limit of {MAX_DEPTH} levels.")


def too_many_headers() -> ExecutionError:
    return ExecutionError(f"The response has more headers than the limit of {MAX_HEADERS}.")


def headers_too_long() -> ExecutionError:
    """The limits are libcurl's own."""
    return ExecutionError("The response's headers are longer than the limit of 100 KB each and 300 KB together.")


def too_many_redirects() -> ExecutionError:
    return ExecutionError(f"The request was redirected more often than the limit of {MAX_REDIRECTS} times.")
