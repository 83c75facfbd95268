from collections.abc import Callable, Sequence
from typing import Any

from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import PolymorphicProxySerializer, extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.accounts.actors import Actor
from apps.accounts.models import Role
from apps.api.paging import PollPages
from apps.api.preconditions import IF_MATCH, PreconditionFailed, check_if_match, etag_of
from apps.api.serializers import PollSerializer, RunDetailSerializer
from apps.api.views.base import AnyJson, Input, TenantViewSet
from apps.automation_services import lifecycle, on_demand
from apps.automation_services.health import HealthState, health_by_id, in_state
from apps.automation_services.scheduling import with_next_fire
from apps.automation_services.serializers import AutomationSerializer, VersionSerializer, automations_as_data
from apps.automations import slugs
from apps.automations.document import Document
from apps.automations.models import Automation
from apps.automations.signing import rotate_signing_secret
from apps.common.documents import MAX_BYTES
from apps.common.errors import Conflict
from apps.importing import convert
from apps.polling import history
from apps.polling.models import SourceProblem
from apps.polling.problems import dismiss_problems
from apps.runs import reports
from apps.runs.hook_urls import rotate_webhook_url
from apps.runs.models import Run

POLL_OR_RUN = PolymorphicProxySerializer("PollOrRun", [PollSerializer, RunDetailSerializer], None)


class AutomationFilter(serializers.Serializer):
    health = serializers.ChoiceField(HealthState.choices, required=False, allow_blank=True)


class RunNowInput(Input):
    input = AnyJson(required=False, help_text="Becomes `trigger`, unless the trigger is a poll.")


class TestInput(RunNowInput):
    records = serializers.IntegerField(min_value=0, max_value=on_demand.MAX_TEST_RECORDS, default=3)


class ScheduleInput(Input):
    schedule = serializers.DictField()


class DismissInput(Input):
    kind = serializers.ChoiceField(SourceProblem.Kind.choices)


class SampleInput(Input):
    count = serializers.IntegerField(min_value=1, max_value=on_demand.MAX_TEST_RECORDS, default=5)


class SampleSerializer(serializers.Serializer):
    records = serializers.ListField(child=AnyJson())


class ImportedSerializer(AutomationSerializer):
    left_out = serializers.ListField(child=serializers.CharField(), help_text="What was dropped or has changed.")

    class Meta(AutomationSerializer.Meta):
        fields = (*AutomationSerializer.Meta.fields, "left_out")  # type: ignore[assignment]


class AutomationViewSet(TenantViewSet):
    """An automation is addressed by its id or its slug."""

    queryset = Automation.unscoped.none()
    serializer_class = AutomationSerializer
    # An id has the same characters.
    lookup_value_regex = slugs.PATTERN

    def get_queryset(self) -> QuerySet[Automation]:
        return Automation.objects.of(self.actor.account)

    def get_object(self) -> Automation:
        return self.find_automation(self.kwargs["id"])

    @extend_schema(parameters=[AutomationFilter])
    def list(self, request: Request) -> Response:
        automations, healths = self._detailed(), None
        if state := self.validated(AutomationFilter, request.query_params).get("health"):
            healths = health_by_id(self.get_queryset().values("pk"))
            automations = automations.filter(in_state(state, healths))
        page = self.paginate_queryset(automations) or []
        return self.get_paginated_response(automations_as_data(self.actor, page, healths=healths))

    @extend_schema(request=Document)
    def create(self, request: Request) -> Response:
        """Makes a draft."""
        return self._one(*lifecycle.create(self.actor, request.data), status=201)

    @extend_schema(request={"*/*": OpenApiTypes.BINARY}, responses={201: ImportedSerializer})
    @action(["POST"], detail=False, url_path="import")
    def import_workflow(self, request: Request) -> Response:
        """Makes a draft from the body: an Actionsflow workflow, a Graph Compose graph or an exported automation."""
        self.actor.require(Role.EDITOR)
        imported = convert(request.stream.read(MAX_BYTES + 1) if request.stream else b"", actor=self.actor)
        response = self._one(*lifecycle.create(self.actor, imported.definition), status=201)
        response.data["left_out"] = imported.left_out
        return response

    def retrieve(self, request: Request, id: str) -> Response:
        return self._one(self.get_object())

    @extend_schema(request=Document, parameters=[IF_MATCH])
    def update(self, request: Request, id: str) -> Response:
        """Replaces the draft. What is published stays as it is."""
        automation = self.get_object()
        if request.headers.get("If-Match", "*") == "*":
            return self._one(automation, lifecycle.save_draft(self.actor, automation, request.data))
        check_if_match(request, _etag(automation))
        try:
            notices = lifecycle.save_draft(self.actor, automation, request.data, replacing=automation.draft_id)
        except Conflict:
            raise PreconditionFailed from None
        return self._one(automation, notices)

    @extend_schema(parameters=[IF_MATCH])
    def destroy(self, request: Request, id: str) -> Response:
        """Deletes the automation with its runs and history."""
        automation = self.get_object()
        check_if_match(request, _etag(automation))
        lifecycle.delete(self.actor, automation)
        return Response(status=204)

    @extend_schema(request=None)
    @action(["POST"], detail=True)
    def publish(self, request: Request, id: str) -> Response:
        """Freezes the draft as a version and switches it on."""
        return self._do(lifecycle.publish)

    @extend_schema(request=None)
    @action(["POST"], detail=True)
    def pause(self, request: Request, id: str) -> Response:
        return self._do(lifecycle.pause)

    @extend_schema(request=None)
    @action(["POST"], detail=True)
    def resume(self, request: Request, id: str) -> Response:
        """Switches the published version on again, leaving the draft aside."""
        return self._do(lifecycle.resume)

    @extend_schema(request=None)
    @action(["POST"], detail=True)
    def reset(self, request: Request, id: str) -> Response:
        """Forgets every record, so that the next poll takes a new baseline."""
        return self._do(lifecycle.reset)

    @extend_schema(request=DismissInput)
    @action(["POST"], detail=True)
    def dismiss(self, request: Request, id: str) -> Response:
        """Takes a problem of its source out of its health and alerts, until that ends and begins again."""
        automation = self.get_object()
        self.actor.require(Role.EDITOR)
        dismiss_problems(self.actor, automation, **self.validated(DismissInput))
        return self._one(automation)

    @extend_schema(request=None, responses={201: AutomationSerializer})
    @action(["POST"], detail=True)
    def duplicate(self, request: Request, id: str) -> Response:
        return self._one(lifecycle.duplicate(self.actor, self.get_object()), status=201)

    @extend_schema(request=None)
    @action(["POST"], detail=True, url_path="rotate-signing-secret")
    def rotate_signing_secret(self, request: Request, id: str) -> Response:
        """For a day, webhooks are signed with the old secret as well as the new."""
        return self._do(rotate_signing_secret)

    @extend_schema(request=None)
    @action(["POST"], detail=True, url_path="rotate-webhook-url")
    def rotate_webhook_url(self, request: Request, id: str) -> Response:
        """The old URL stops working at once."""
        return self._do(rotate_webhook_url)

    @extend_schema(request=ScheduleInput)
    @action(["PUT"], detail=True)
    def schedule(self, request: Request, id: str) -> Response:
        """Replaces the schedule of both the draft and the published version, and publishes nothing else."""
        automation = self.get_object()
        self.actor.require(Role.EDITOR)
        return self._one(automation, lifecycle.set_schedule(self.actor, automation, **self.validated(ScheduleInput)))

    @extend_schema(request=SampleInput, responses=SampleSerializer)
    @action(["POST"], detail=True)
    def sample(self, request: Request, id: str) -> Response:
        """The first records that the draft's trigger reads, unfiltered. It runs no step and remembers nothing."""
        definition = self.get_object().draft.definition
        return Response({"records": on_demand.sample_records(self.actor, definition, **self.validated(SampleInput))})

    @extend_schema(request=RunNowInput, responses=POLL_OR_RUN)
    @action(["POST"], detail=True)
    def run(self, request: Request, id: str) -> Response:
        """Run now: the published version, else the draft. Returns the poll, or for other triggers the run."""
        return _poll_or_run(on_demand.run_now(self.actor, self.get_object(), **self.validated(RunNowInput)))

    @extend_schema(request=TestInput, responses=POLL_OR_RUN)
    @action(["POST"], detail=True)
    def test(self, request: Request, id: str) -> Response:
        """Really runs the draft on current records. It is free, and changes no memory."""
        return _poll_or_run(on_demand.run_test(self.actor, self.get_object(), **self.validated(TestInput)))

    @extend_schema(responses=PollSerializer(many=True))
    @action(["GET"], detail=True, pagination_class=PollPages)
    def polls(self, request: Request, id: str) -> Response:
        """The last 50 polls."""
        polls = self.paginate_queryset(self.get_object().polls.all()) or []
        return self.get_paginated_response(PollSerializer(history.reports(polls), many=True).data)

    @extend_schema(responses=VersionSerializer(many=True))
    @action(["GET"], detail=True)
    def versions(self, request: Request, id: str) -> Response:
        """The versions that have been published."""
        versions = self.paginate_queryset(self.get_object().versions.exclude(number=None))
        return self.get_paginated_response(VersionSerializer(versions, many=True).data)

    def _do(self, verb: Callable[[Actor, Automation], Sequence[str] | None]) -> Response:
        automation = self.get_object()
        return self._one(automation, verb(self.actor, automation) or ())

    def _one(self, automation: Automation, notices: Sequence[str] = (), status: int = 200) -> Response:
        automation = get_object_or_404(self._detailed(), pk=automation.pk)
        [data] = automations_as_data(self.actor, [automation], notices)
        return Response(data, status, headers={"ETag": _etag(automation)})

    def _detailed(self) -> QuerySet[Automation]:
        return with_next_fire(self.get_queryset().select_related("draft", "published"))


def _etag(automation: Automation) -> str:
    """It follows what `PUT` replaces, so that a poll or a pause does not put it out of date."""
    return etag_of(automation.draft_id, automation.slug)


def _poll_or_run(made: dict[str, Any] | Run) -> Response:
    return Response((RunDetailSerializer(reports.detail(made)) if isinstance(made, Run) else PollSerializer(made)).data)
