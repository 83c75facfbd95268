from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.api.media import JSONParser
from apps.api.views.base import Input, TenantViewSet
from apps.automation_services import applying
from apps.automations.models import Automation


class ManyDocumentsParser(JSONParser):
    megabytes = 10


class FileInput(Input):
    default_slug = serializers.CharField(default="", allow_blank=True, help_text="For a document that has no `slug`.")
    definition = serializers.DictField()


class ApplyInput(Input):
    files = serializers.ListField(child=FileInput(), max_length=applying.MAX_FILES)
    dry_run = serializers.BooleanField(default=False)
    prune = serializers.BooleanField(default=False, help_text="Pauses what was applied before and is not among them.")


class ChangeSerializer(serializers.Serializer):
    slug = serializers.CharField()
    action = serializers.ChoiceField(applying.Action.choices)
    automation = serializers.CharField(source="automation.pk", allow_null=True)
    status = serializers.ChoiceField(Automation.Status.choices, source="automation.status", allow_null=True)
    done = serializers.BooleanField(source="is_done", help_text="If not, and it has no error, send its file again.")
    error = serializers.CharField(allow_null=True)
    notices = serializers.ListField(child=serializers.CharField())


class ChangesSerializer(serializers.Serializer):
    changes = ChangeSerializer(many=True)


class ApplyViewSet(TenantViewSet):
    parser_classes = [ManyDocumentsParser]

    @extend_schema(request={"application/json": ApplyInput}, responses=ChangesSerializer)
    def apply(self, request: Request) -> Response:
        """Makes the account match these documents, by slug. If one is not valid, nothing is changed."""
        asked = self.validated(ApplyInput)
        files = [applying.AutomationFile(**each) for each in asked["files"]]
        plan_or_apply = applying.plan if asked["dry_run"] else applying.apply
        return Response(ChangesSerializer({"changes": plan_or_apply(self.actor, files, prune=asked["prune"])}).data)
