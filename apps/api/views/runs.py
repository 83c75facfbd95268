from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.api.paging import NewestFirst
from apps.api.serializers import CountSerializer, RunDetailSerializer, RunSerializer
from apps.api.views.base import AnyJson, Input, TenantViewSet
from apps.automation_services.backfill import backfill
from apps.automations.models import Automation
from apps.expressions.templates import as_text
from apps.polling.explain import Delivery, Verdict, explain
from apps.runs import reports, resuming, services
from apps.runs.models import Run, Status, WaitingReason
from apps.runs.queries import RunQuery
from apps.search.queries import search_runs


class RunFilter(serializers.Serializer):
    status = serializers.ChoiceField(Status.choices, required=False, allow_blank=True)
    waiting_reason = serializers.ChoiceField(WaitingReason.choices, required=False, allow_blank=True)
    search = serializers.CharField(
        required=False,
        allow_blank=True,
        max_length=200,
        help_text="Text in a run's record, key or error, or the id of a run or a poll. "
        "A long search answers in parts, so a page that is short or empty may still have a `next`.",
    )


class ExplainQuery(serializers.Serializer):
    key = serializers.CharField(trim_whitespace=False, help_text="A record's key, or the record itself as JSON.")


class ExplainInput(Input):
    record = serializers.DictField(help_text="The record as the source lists it.")


class ExplanationSerializer(serializers.Serializer):
    verdict = serializers.ChoiceField(Verdict.choices)
    delivery = serializers.ChoiceField(Delivery.choices, allow_null=True, help_text="What became of its latest run.")
    message = serializers.CharField()
    seen_at = serializers.DateTimeField(allow_null=True)
    left_at = serializers.DateTimeField(allow_null=True, help_text="When the source stopped listing it.")
    runs = RunSerializer(many=True, help_text="Its latest runs, newest first.")


def _explanation(automation: Automation, text: str) -> Response:
    found = explain(automation, text)
    return Response(ExplanationSerializer(vars(found) | {"runs": reports.summaries(found.runs)}).data)


class ResumeInput(Input):
    value = AnyJson(default=None)
    wait = serializers.CharField(required=False, help_text="The id of the step, so that a repeat ends no later one.")


class ReplayInput(Input):
    record = AnyJson(required=False, help_text="In place of the run's own.")


class RetryInput(Input):
    since = serializers.DateTimeField(required=False, help_text="Only runs that failed at or after this time.")


class _RunLists(TenantViewSet):
    queryset = Run.unscoped.none()
    serializer_class = RunDetailSerializer

    def page_of(self, automation: Automation | None = None) -> Response:
        pages, filters = NewestFirst(), self.validated(RunFilter, self.request.query_params)
        limit, before = pages.asked(self.request)
        text = filters.pop("search", "")
        page = search_runs(RunQuery(self.actor.account.pk, automation, before=before, **filters), text, limit)
        pages.continue_before(self.request, page.next)
        return pages.get_paginated_response(RunSerializer(reports.summaries(page.runs), many=True).data)


class RunViewSet(_RunLists):
    def get_queryset(self) -> QuerySet[Run]:
        return Run.objects.of(self.actor.account)

    @extend_schema(parameters=[RunFilter], responses=RunSerializer(many=True))
    def list(self, request: Request) -> Response:
        return self.page_of()

    def retrieve(self, request: Request, id: str) -> Response:
        return _detail(self.get_object())

    @extend_schema(request=None)
    @action(["POST"], detail=True)
    def retry(self, request: Request, id: str) -> Response:
        """Sends a run that has failed or waits to retry on from its failed step, at once."""
        return _detail(services.retry(self.actor, self.get_object()))

    @extend_schema(request=None)
    @action(["POST"], detail=True)
    def cancel(self, request: Request, id: str) -> Response:
        return _detail(services.cancel(self.actor, self.get_object()))

    @extend_schema(request=ResumeInput)
    @action(["POST"], detail=True)
    def resume(self, request: Request, id: str) -> Response:
        """Ends the run's `wait` step with a value."""
        return _detail(resuming.resume(self.actor, self.get_object(), **self.validated(ResumeInput)))

    @extend_schema(request=ReplayInput, responses={201: RunDetailSerializer})
    @action(["POST"], detail=True)
    def replay(self, request: Request, id: str) -> Response:
        """Starts a new run from the first step."""
        return _detail(services.replay(self.actor, self.get_object(), **self.validated(ReplayInput)), 201)


class AutomationRunViewSet(_RunLists):
    @extend_schema(parameters=[RunFilter], responses=RunSerializer(many=True))
    def list(self, request: Request, id: str) -> Response:
        return self.page_of(self.find_automation(id))

    @extend_schema(parameters=[ExplainQuery], responses=ExplanationSerializer)
    @action(["GET"], detail=False)
    def explain(self, request: Request, id: str) -> Response:
        """Why a record did not fire or, if it did, what became of its runs."""
        return _explanation(self.find_automation(id), self.validated(ExplainQuery, request.query_params)["key"])

    @extend_schema(
        request=ExplainInput, responses=ExplanationSerializer, operation_id="automations_runs_explain_record"
    )
    @explain.mapping.post
    def explain_record(self, request: Request, id: str) -> Response:
        """The same for a whole record, which may be too large for a URL. It changes nothing."""
        return _explanation(self.find_automation(id), as_text(self.validated(ExplainInput)["record"]))

    @extend_schema(request=RetryInput, responses=CountSerializer)
    @action(["POST"], detail=False)
    def retry(self, request: Request, id: str) -> Response:
        """Sends the runs that have failed or wait to retry."""
        return Response(
            {"count": services.retry_failed(self.actor, self.find_automation(id), **self.validated(RetryInput))}
        )

    @extend_schema(request=None, responses=CountSerializer)
    @action(["POST"], detail=False)
    def backfill(self, request: Request, id: str) -> Response:
        """Reads the source, and starts a run for each record of the baseline that passes the filter and has none."""
        return Response({"count": backfill(self.actor, self.find_automation(id))})

    @extend_schema(request=None, responses=CountSerializer)
    @action(["POST"], detail=False, url_path="cancel-failed")
    def cancel_failed(self, request: Request, id: str) -> Response:
        """Cancels the failed runs."""
        return Response({"count": services.cancel_failed(self.actor, self.find_automation(id))})

    @extend_schema(request=None, responses=CountSerializer)
    @action(["POST"], detail=False)
    def release(self, request: Request, id: str) -> Response:
        """Starts the runs that are held as a flood."""
        return Response({"count": services.release_flood(self.actor, self.find_automation(id))})

    @extend_schema(request=None, responses=CountSerializer)
    @action(["POST"], detail=False)
    def discard(self, request: Request, id: str) -> Response:
        """Cancels the runs that are held as a flood."""
        return Response({"count": services.discard_flood(self.actor, self.find_automation(id))})


def _detail(run: Run, status: int = 200) -> Response:
    return Response(RunDetailSerializer(reports.detail(run)).data, status)
