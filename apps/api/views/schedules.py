from django.utils import timezone
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.api.views.base import Input, TenantViewSet
from apps.automation_services.scheduling import preview_schedule


class PreviewInput(Input):
    schedule = serializers.DictField()
    after = serializers.DateTimeField(default=timezone.now)
    count = serializers.IntegerField(min_value=1, max_value=1000, default=5)
    automation = serializers.CharField(required=False, help_text="An automation's id, to get its own slot.")


class PreviewSerializer(serializers.Serializer):
    description = serializers.CharField()
    next = serializers.ListField(child=serializers.DateTimeField())
    notices = serializers.ListField(child=serializers.CharField())
    fires_per_month = serializers.IntegerField()


class ScheduleViewSet(TenantViewSet):
    @extend_schema(request=PreviewInput, responses=PreviewSerializer)
    def preview(self, request: Request) -> Response:
        """The fires strictly after `after`, with windows and the plan's minimum applied."""
        return Response(PreviewSerializer(preview_schedule(self.actor, **self.validated(PreviewInput))).data)
