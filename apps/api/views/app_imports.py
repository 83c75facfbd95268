from io import BytesIO
from typing import IO, Any, cast

import msgspec
from django.core.files.uploadedfile import UploadedFile
from django.core.files.uploadhandler import TemporaryFileUploadHandler
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import parsers, serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.reverse import reverse

from apps.accounts.models import Role
from apps.api.media import JSONParser, YAMLParser, read_body
from apps.api.views.apps import SLUG_PARAMETER
from apps.api.views.base import AnyJson, Input, TenantViewSet
from apps.app_import import replacing, services
from apps.app_import.describing import describe_confirmation, describe_import
from apps.app_import.downloading import MAX_DESCRIPTION_MB, TOO_LARGE
from apps.app_import.models import AppImport
from apps.common.errors import Invalid

# With room for the escapes of a description that is sent as JSON text.
MAX_BODY_MB = MAX_DESCRIPTION_MB + 10
MAX_OTHER_VALUE = 10_000


class DescriptionParser(JSONParser):
    """Leaves `openapi` as a file, so that the web process never builds what may be millions of values."""

    def parse(self, stream: IO[bytes], media_type: str | None = None, parser_context: Any = None) -> Any:
        try:
            members = msgspec.json.decode(read_body(stream, MAX_BODY_MB), type=dict[str, msgspec.Raw])
            written = bytes(members.pop("openapi", b"null"))
            data = {name: msgspec.json.decode(bytes(raw)[:MAX_OTHER_VALUE]) for name, raw in members.items()}
            if written != b"null":
                data["openapi"] = BytesIO(msgspec.json.decode(written).encode() if written[:1] == b'"' else written)
        except (ValueError, RecursionError) as error:
            raise Invalid.at("", f"Expected a JSON object with `slug`, and `openapi` or `url`. {error}.") from None
        return data


class DescriptionField(AnyJson):
    """Gives a file, whichever way the description was sent."""

    def get_value(self, dictionary: Any) -> Any:
        return dictionary.get(self.field_name, serializers.empty)

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, BytesIO | UploadedFile):
            return data
        return services.as_file(data)


class AppImportInput(Input):
    slug = serializers.CharField(help_text="An imported app of this slug is replaced.")
    openapi = DescriptionField(required=False, help_text="The description: an object, JSON or YAML text, or a file.")
    url = serializers.CharField(default="", allow_blank=True, max_length=2000, help_text="Where to fetch it instead.")
    base_url = serializers.CharField(
        default="", allow_blank=True, max_length=2000, help_text="Where the service runs, if not where it says."
    )


class AppImportSerializer(serializers.Serializer):
    id = serializers.CharField()
    slug = serializers.CharField()
    status = serializers.ChoiceField(AppImport.Status.choices)
    percent = serializers.IntegerField(help_text="Of the stage that `status` names.")
    error = serializers.CharField(allow_null=True)
    operation_count = serializers.IntegerField(help_text="How many the description has.")
    paged_count = serializers.IntegerField(help_text="How many of the events have paging.")
    warnings = serializers.ListField(child=serializers.CharField())
    name = serializers.CharField(required=False, help_text="This and the rest are the app's, once it is done.")
    event_count = serializers.IntegerField(required=False)
    action_count = serializers.IntegerField(required=False)
    events = serializers.ListField(child=serializers.DictField(), required=False, help_text="The first 50.")
    actions = serializers.ListField(child=serializers.DictField(), required=False, help_text="The first 50.")


class ConfirmInput(Input):
    event = serializers.CharField()
    connection = serializers.CharField(required=False)

    def get_fields(self) -> dict[str, serializers.Field]:
        return super().get_fields() | {"with": serializers.DictField(required=False, help_text="The event's inputs.")}


class ConfirmationSerializer(serializers.Serializer):
    confirmed = serializers.BooleanField(help_text="False if the list was empty.")
    items = serializers.CharField(allow_null=True)
    key = AnyJson()
    pagination = AnyJson()
    count = serializers.IntegerField(help_text="How many records the first page has.")
    warnings = serializers.ListField(child=serializers.CharField())


@extend_schema(tags=["apps"])
class AppImportViewSet(TenantViewSet):
    queryset = AppImport.unscoped.none()
    serializer_class = AppImportSerializer
    parser_classes = [DescriptionParser, parsers.MultiPartParser, YAMLParser]

    def get_queryset(self) -> QuerySet[AppImport]:
        return AppImport.objects.of(self.actor.account)

    @extend_schema(request=AppImportInput, responses={201: AppImportSerializer, 202: AppImportSerializer})
    def create(self, request: Request) -> Response:
        """Makes an app from an OpenAPI description. If that takes over 35 s, it answers 202: follow `Location`."""
        self.actor.require(Role.EDITOR)
        if int(request.headers.get("Content-Length") or 0) > MAX_BODY_MB * 2**20:
            raise Invalid.at("", TOO_LARGE)
        cast(list, request.upload_handlers)[:] = [TemporaryFileUploadHandler()]
        asked = self.validated(AppImportInput)
        row = services.import_app(self.actor, file=asked.pop("openapi", None), **asked)
        location = reverse("api:app-import-detail", [row.pk], request=request)
        return Response(describe_import(row), 201 if row.is_over else 202, headers={"Location": location})

    def retrieve(self, request: Request, id: str) -> Response:
        """How far an import is, or how it ended. It is kept for a day."""
        return Response(describe_import(self.get_object()))


@extend_schema(tags=["apps"])
class ListConfirmationViewSet(TenantViewSet):
    @extend_schema(parameters=[SLUG_PARAMETER], request=ConfirmInput, responses=ConfirmationSerializer)
    def confirm(self, request: Request, slug: str) -> Response:
        """Reads an imported event's list, and corrects its items, key and paging by the real response."""
        asked = self.validated(ConfirmInput)
        found = replacing.confirm_list(self.actor, slug, asked["event"], asked.get("connection"), asked.get("with"))
        return Response(describe_confirmation(found))
