"""Receiving the one large file that the site takes."""

from typing import Any

from django.core.files.uploadhandler import SkipFile, TemporaryFileUploadHandler

from apps.app_import.downloading import MAX_DESCRIPTION


class DescriptionUploadHandler(TemporaryFileUploadHandler):
    """Writes an OpenAPI description to disk, for someone who is logged in. It drops every other large file.

    A view cannot choose this itself, because the CSRF check has read the request by then.
    """

    def handle_raw_input(
        self, input_data: Any, META: Any, content_length: int, boundary: str, encoding: str | None = None
    ) -> None:
        request = self.request
        assert request
        is_import = request.resolver_match is not None and request.resolver_match.view_name == "dashboard:app-import"
        self._is_wanted = is_import and request.user.is_authenticated and content_length <= MAX_DESCRIPTION + 2**20

    def new_file(self, *args: Any, **kwargs: Any) -> None:
        if not self._is_wanted:
            raise SkipFile
        super().new_file(*args, **kwargs)
