from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.api.views.base import AnyJson, Input, TenantViewSet
from apps.automation_services.inspection import inspect_source
from apps.automation_services.trial import MAX_RECORDS_FROM_A_SERVER, try_in_account
from apps.automations.document import Document
from apps.common.errors import Invalid


class InspectInput(Input):
    url = serializers.CharField(required=False)
    curl = serializers.CharField(required=False, help_text="A curl command. Its credentials become secrets.")
    connection = serializers.CharField(required=False, help_text="The name of a connection to send it with.")
    headers = serializers.DictField(child=serializers.CharField(), required=False)


class InspectionSerializer(serializers.Serializer):
    format = serializers.CharField(source="trigger.format")
    items = serializers.CharField(source="trigger.items", allow_null=True)
    shape = serializers.CharField(source="trigger.shape", default="list")
    key = AnyJson(source="trigger.key")
    created_at = serializers.CharField(source="trigger.created_at", allow_null=True)
    pagination = AnyJson(source="trigger.pagination")
    trigger = serializers.DictField()
    records = serializers.ListField(child=AnyJson(), help_text="The first few.")
    count = serializers.IntegerField(help_text="How many records the first page has.")
    warnings = serializers.ListField(child=serializers.CharField())
    secrets = serializers.ListField(child=serializers.CharField(), help_text="The secrets that the trigger now uses.")

    def get_fields(self) -> dict[str, serializers.Field]:
        # A serializer has an attribute of this name, so it cannot be declared like the others.
        return super().get_fields() | {"fields": serializers.ListField(child=serializers.CharField())}


class TrialSerializer(serializers.Serializer):
    records = serializers.ListField(child=AnyJson(), help_text=f"The first {MAX_RECORDS_FROM_A_SERVER:,}.")
    warnings = serializers.ListField(child=serializers.CharField())
    error = serializers.CharField(allow_null=True)


class SourceViewSet(TenantViewSet):
    @extend_schema(request=InspectInput, responses=InspectionSerializer)
    def inspect(self, request: Request) -> Response:
        """Sends a URL or curl command, tries its second page, and proposes a trigger."""
        asked = self.validated(InspectInput)
        if ("url" in asked) == ("curl" in asked):
            raise Invalid.at("url", "Give either `url` or `curl`.")
        text = asked.get("url") or asked["curl"]
        inspection = inspect_source(self.actor, text, connection=asked.get("connection"), headers=asked.get("headers"))
        return Response(InspectionSerializer(inspection).data)

    @extend_schema(request=Document, responses=TrialSerializer)
    def try_trigger(self, request: Request) -> Response:
        """Polls a document's trigger once, with the account's secrets and connections. Stores nothing."""
        return Response(TrialSerializer(try_in_account(self.actor, request.data)).data)
