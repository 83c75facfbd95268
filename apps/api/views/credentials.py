from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import PolymorphicProxySerializer, extend_schema
from rest_framework import mixins, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.api.views.base import TenantViewSet
from apps.common.jsontext import storable
from apps.credentials import services
from apps.credentials.models import Connection, Secret
from apps.credentials.schema import CONNECTION_TYPES, SecretFields

ANY_CONNECTION = PolymorphicProxySerializer("AnyConnection", [*CONNECTION_TYPES.values()], None)  # type: ignore[list-item]


class SecretSerializer(serializers.ModelSerializer):
    hosts = serializers.ListField(child=serializers.CharField())
    any_host = serializers.BooleanField(read_only=True, help_text="It has no `hosts`, so editors can send it anywhere.")

    class Meta:
        model = Secret
        fields = ("name", "hosts", "any_host", "updated_at")


class ConnectionSerializer(serializers.ModelSerializer):
    hosts = serializers.ListField(child=serializers.CharField())
    rate = serializers.CharField(source="fields.rate", allow_null=True)

    class Meta:
        model = Connection
        fields = ("id", "name", "type", "hosts", "rate", "error", "updated_at")


class SecretViewSet(mixins.ListModelMixin, TenantViewSet):
    """A secret's value can be set, and never read."""

    queryset = Secret.unscoped.none()
    serializer_class = SecretSerializer
    lookup_field = lookup_url_kwarg = "name"
    lookup_value_regex = "[^/]+"

    def get_queryset(self) -> QuerySet[Secret]:
        return Secret.objects.of(self.actor.account).defer("value")

    @extend_schema(request=SecretFields)
    def update(self, request: Request, name: str) -> Response:
        return Response(SecretSerializer(services.put_secret(self.actor, name, request.data)).data)

    def destroy(self, request: Request, name: str) -> Response:
        services.delete_secret(self.actor, get_object_or_404(self.get_queryset(), name=storable(name)))
        return Response(status=204)


class ConnectionViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, TenantViewSet):
    """A connection is addressed by its id or its name. Its credentials can be set, and never read."""

    queryset = Connection.unscoped.none()
    serializer_class = ConnectionSerializer
    lookup_value_regex = "[^/]+"

    def get_queryset(self) -> QuerySet[Connection]:
        return Connection.objects.of(self.actor.account)

    def get_object(self) -> Connection:
        wanted = storable(self.kwargs["id"])
        return self.get_queryset().filter(pk=wanted).first() or get_object_or_404(self.get_queryset(), name=wanted)

    @extend_schema(request=ANY_CONNECTION)
    def create(self, request: Request) -> Response:
        return Response(ConnectionSerializer(services.create_connection(self.actor, request.data)).data, 201)

    @extend_schema(request=ANY_CONNECTION)
    def update(self, request: Request, id: str) -> Response:
        connection = services.replace_connection(self.actor, self.get_object(), request.data)
        return Response(ConnectionSerializer(connection).data)

    @extend_schema(request=OpenApiTypes.OBJECT)
    def partial_update(self, request: Request, id: str) -> Response:
        """Changes the fields that are given. A new host, `token_url` or `subject` takes the credentials again."""
        connection = services.edit_connection(self.actor, self.get_object(), request.data)
        return Response(ConnectionSerializer(connection).data)

    def destroy(self, request: Request, id: str) -> Response:
        services.delete_connection(self.actor, self.get_object())
        return Response(status=204)
