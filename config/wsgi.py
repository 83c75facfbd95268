import os
from collections.abc import Callable, Iterable
from io import BytesIO
from typing import Any

from django.conf import settings
from django.core.wsgi import get_wsgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")
_django = get_wsgi_application()


def application(environ: dict[str, Any], start_response: Callable) -> Iterable[bytes]:
    limit, length = settings.DATA_UPLOAD_MAX_MEMORY_SIZE, int(environ.get("CONTENT_LENGTH") or 0)
    if "chunked" in environ.get("HTTP_TRANSFER_ENCODING", "").lower():
        # Django takes a chunked body for an empty one, which would turn a webhook into a run with no record.
        body = environ["wsgi.input"].read(limit + 1)
        if len(body) > limit:
            # Only a webhook that brings files reads on, once it has checked its token.
            environ["pollwright.rest_of_body"] = environ["wsgi.input"]
        environ.update({"wsgi.input": BytesIO(body), "CONTENT_LENGTH": str(len(body))})
    elif 0 < length <= limit:
        # A sender that is refused while it still sends would get a broken connection in place of the reason.
        environ["wsgi.input"] = BytesIO(environ["wsgi.input"].read(length))
    return _django(environ, start_response)
