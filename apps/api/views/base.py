from typing import Any, cast

from django.shortcuts import get_object_or_404
from rest_framework import serializers, viewsets
from rest_framework.request import Request

from apps.accounts.actors import Actor
from apps.api.query import check_query_parameters
from apps.automations.models import Automation
from apps.automations.queries import named
from apps.common.ids import PATTERN


class TenantViewSet(viewsets.GenericViewSet):
    lookup_value_regex = PATTERN
    lookup_url_kwarg = "id"

    @property
    def actor(self) -> Actor:
        return cast(Actor, self.request.auth)

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        # A method that the route lacks has no action, and gets its 405 next.
        if self.action in self.action_map.values():
            check_query_parameters(request)

    def find_automation(self, id_or_slug: str) -> Automation:
        return get_object_or_404(named(Automation.objects.of(self.actor.account), id_or_slug))

    def validated(self, serializer_class: type[serializers.Serializer], data: Any = None) -> dict[str, Any]:
        """The request's body, or `data`, checked. No body is an empty object."""
        if data is None:
            data = {} if self.request.data is None else self.request.data
        serializer = serializer_class(data=data)
        serializer.is_valid(raise_exception=True)
        return serializer.validated_data


class Input(serializers.Serializer):
    """Refuses unknown keys, so that a mistyped option is never silently ignored."""

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, dict) and (unknown := data.keys() - self.fields.keys()):
            raise serializers.ValidationError({name: ["Unknown key."] for name in unknown})
        return super().to_internal_value(data)


class AnyJson(serializers.JSONField):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_null=True, **options)
