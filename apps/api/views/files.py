from django.db.models import QuerySet
from django.http import FileResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request

from apps.api.views.base import TenantViewSet
from apps.runs.files import as_download
from apps.runs.models import StoredFile


class FileViewSet(TenantViewSet):
    queryset = StoredFile.unscoped.none()

    def get_queryset(self) -> QuerySet[StoredFile]:
        return StoredFile.objects.of(self.actor.account).filter(delete_after=None)

    def perform_content_negotiation(self, request: Request, force: bool = False) -> tuple:
        """The answer has the file's own type, whatever the client says that it accepts."""
        return super().perform_content_negotiation(request, force=True)

    @extend_schema(responses={(200, "*/*"): OpenApiTypes.BINARY})
    def retrieve(self, request: Request, id: str) -> FileResponse:
        """The bytes of one of a run's `files`."""
        file = self.get_object()
        return as_download(file, file.content_type)
