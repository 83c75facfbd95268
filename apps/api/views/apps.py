from typing import Any

from django.http import Http404
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from apps.api.paging import MAX_LIMIT
from apps.api.views.base import AnyJson, Input, TenantViewSet
from apps.api.views.credentials import ConnectionSerializer
from apps.automation_services import app_connections, app_lists, imported_apps
from apps.catalogue.describing import LISTED_OPERATIONS, describe_app
from apps.catalogue.lookup import Catalogue, Entry
from apps.catalogue.schema import SLUG, Kind
from apps.common.errors import Invalid

SLUG_PARAMETER = OpenApiParameter("slug", {"type": "string", "pattern": f"^{SLUG}$"}, OpenApiParameter.PATH)


class OperationSerializer(serializers.Serializer):
    id = serializers.CharField()
    title = serializers.CharField(allow_blank=True)
    description = serializers.CharField(allow_blank=True)
    inputs = serializers.DictField(help_text="A JSON Schema of `with`.")
    sample = AnyJson(help_text="An example of a record, or of the action's output.")
    reading = serializers.DictField(
        allow_null=True, help_text="For an imported event: its `items`, `key` and `pagination`, and `confirmed`."
    )


class SignInSerializer(serializers.Serializer):
    id = serializers.CharField()
    title = serializers.CharField()
    help = serializers.CharField(allow_blank=True)
    inputs = serializers.DictField(help_text="A JSON Schema.")


class AppSerializer(serializers.Serializer):
    slug = serializers.CharField()
    name = serializers.CharField()
    summary = serializers.CharField(allow_blank=True)
    is_imported = serializers.BooleanField()
    checked = serializers.DictField(allow_null=True, help_text="What its events and actions were checked against.")
    needs_connection = serializers.BooleanField()
    sign_in = SignInSerializer(many=True)
    event_count = serializers.IntegerField()
    action_count = serializers.IntegerField()
    events = OperationSerializer(many=True)
    actions = OperationSerializer(many=True)


class AppPageSerializer(serializers.Serializer):
    results = AppSerializer(many=True)
    next = serializers.CharField(allow_null=True)


class AppsQuery(serializers.Serializer):
    search = serializers.CharField(required=False, allow_blank=True, help_text="Words in its name or summary.")
    limit = serializers.IntegerField(min_value=1, default=50, help_text=f"At most {MAX_LIMIT} are given.")
    after = serializers.RegexField(f"^{SLUG}$", required=False)


class OperationsQuery(serializers.Serializer):
    search = serializers.CharField(required=False, allow_blank=True, help_text="Words in an event or action.")
    limit = serializers.IntegerField(min_value=1, required=False, help_text="Of events, and of actions.")


class ChoicesInput(Input):
    event = serializers.CharField(required=False)
    action = serializers.CharField(required=False)
    input = serializers.CharField()
    connection = serializers.CharField(required=False)

    def get_fields(self) -> dict[str, serializers.Field]:
        return super().get_fields() | {"with": serializers.DictField(required=False, help_text="The inputs so far.")}


class ChoiceSerializer(serializers.Serializer):
    value = AnyJson()

    def get_fields(self) -> dict[str, serializers.Field]:
        # A field has an attribute of this name, so it cannot be declared like the other.
        return super().get_fields() | {"label": serializers.CharField()}


class ChoicesSerializer(serializers.Serializer):
    results = ChoiceSerializer(many=True)


class ConnectInput(Input):
    sign_in = serializers.CharField(required=False, help_text="The id of a way to sign in. By default, the first.")
    name = serializers.CharField(required=False, help_text="By default, the app's slug.")

    def get_fields(self) -> dict[str, serializers.Field]:
        return super().get_fields() | {"with": serializers.DictField(required=False, help_text="The sign-in's inputs.")}


class AppTestInput(Input):
    connection = serializers.CharField()


class AppTestSerializer(serializers.Serializer):
    signed_in_as = serializers.CharField(allow_blank=True)


@extend_schema(tags=["apps"])
class AppViewSet(TenantViewSet):
    """The apps that are built in, and those that the account has imported."""

    lookup_url_kwarg = "slug"
    lookup_value_regex = SLUG
    pagination_class = None

    def entry(self) -> Entry:
        entry = Catalogue(self.actor.account.pk).find(self.kwargs["slug"])
        if entry is None:
            raise Http404
        return entry

    @extend_schema(operation_id="apps_list", parameters=[AppsQuery], responses={200: AppPageSerializer})
    def page(self, request: Request) -> Response:
        """The apps by slug, each with its first 50 events and actions."""
        asked = self.validated(AppsQuery, request.query_params)
        limit = min(asked["limit"], MAX_LIMIT)
        entries = {each.app.slug: each for each in Catalogue(self.actor.account.pk).entries(asked.get("search", ""))}
        slugs = [slug for slug in sorted(entries) if slug > asked.get("after", "")]
        following = None
        if len(slugs) > limit:
            following = replace_query_param(request.build_absolute_uri(), "after", slugs[limit - 1])
        results = [describe_app(entries[slug], limit=LISTED_OPERATIONS) for slug in slugs[:limit]]
        return Response({"results": results, "next": following})

    @extend_schema(parameters=[SLUG_PARAMETER, OperationsQuery], responses=AppSerializer)
    def retrieve(self, request: Request, slug: str) -> Response:
        """The app with all of its events and actions."""
        asked = self.validated(OperationsQuery, request.query_params)
        limit = asked.get("limit") and min(asked["limit"], 2**31)
        return Response(describe_app(self.entry(), asked.get("search", ""), limit))

    @extend_schema(parameters=[SLUG_PARAMETER], responses={204: None})
    def destroy(self, request: Request, slug: str) -> Response:
        """Deletes an imported app that no automation uses."""
        imported_apps.delete_app(self.actor, self.entry().app.slug)
        return Response(status=204)

    @extend_schema(parameters=[SLUG_PARAMETER], request=ChoicesInput, responses=ChoicesSerializer)
    @action(["POST"], detail=True)
    def choices(self, request: Request, slug: str) -> Response:
        """Fetches the values that an input marked `x-has-choices` can take, such as channels or repositories."""
        entry, asked = self.entry(), self.validated(ChoicesInput)
        kind, given = _kind_in(asked), asked.get("with", {})
        choices = app_lists.fetch_choices(
            self.actor, entry.app.slug, kind, asked[kind], asked["input"], asked.get("connection"), given
        )
        return Response({"results": [each._asdict() for each in choices]})

    @extend_schema(parameters=[SLUG_PARAMETER], request=ConnectInput, responses={201: ConnectionSerializer})
    @action(["POST"], detail=True)
    def connect(self, request: Request, slug: str) -> Response:
        """Makes a connection for the app, if its service accepts the credentials."""
        entry, asked = self.entry(), self.validated(ConnectInput)
        connected = app_connections.connect(
            self.actor, entry, asked.get("sign_in"), asked.get("with", {}), asked.get("name")
        )
        return Response(ConnectionSerializer(connected.connection).data, 201)

    @extend_schema(parameters=[SLUG_PARAMETER], request=AppTestInput, responses=AppTestSerializer)
    @action(["POST"], detail=True)
    def test(self, request: Request, slug: str) -> Response:
        """Asks the service whether it accepts a connection."""
        entry, asked = self.entry(), self.validated(AppTestInput)
        return Response({"signed_in_as": app_lists.try_connection(self.actor, entry.app.slug, asked["connection"])})


def _kind_in(asked: dict[str, Any]) -> Kind:
    if ("event" in asked) == ("action" in asked):
        raise Invalid.at("event", "Give either `event` or `action`.")
    return Kind.EVENT if "event" in asked else Kind.ACTION
