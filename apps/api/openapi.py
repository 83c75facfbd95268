"""Extensions that teach drf-spectacular about our authentication, errors and pydantic schemas."""

from collections.abc import Iterator
from typing import Any

from drf_spectacular.extensions import OpenApiAuthenticationExtension, OpenApiSerializerExtension
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.plumbing import ResolvedComponent
from rest_framework import serializers

from apps.automations.json_schema import SchemaGenerator


class ErrorDetailSerializer(serializers.Serializer):
    code = serializers.CharField()
    message = serializers.CharField()

    def get_fields(self) -> dict[str, Any]:
        return super().get_fields() | {"fields": serializers.DictField(child=serializers.ListField())}


class ErrorSerializer(serializers.Serializer):
    error = ErrorDetailSerializer()


class Schema(AutoSchema):
    """Adds to every operation that it takes YAML too, and that it can answer with an error."""

    def get_operation(self, *args: Any, **kwargs: Any) -> dict[str, Any] | None:
        operation = super().get_operation(*args, **kwargs)
        if operation:
            error = self.resolve_serializer(ErrorSerializer(), "response").ref
            operation["responses"]["4XX"] = {
                "content": {"application/json": {"schema": error}},
                "description": "The request was refused.",
            }
        return operation

    def map_parsers(self) -> list[str]:
        return ["application/json", "application/yaml"]


class KeyScheme(OpenApiAuthenticationExtension):
    target_class = "apps.api.access.KeyAuthentication"
    name = "apiKey"

    def get_security_definition(self, auto_schema: AutoSchema) -> dict[str, Any]:
        return {"type": "http", "scheme": "bearer"}


class StrictModelSchema(OpenApiSerializerExtension):
    """Describes a part of a document as it is sent, which the stock extension does not."""

    target_class = "apps.common.schema.StrictModel"
    match_subclasses = True
    priority = 1

    def get_name(self, auto_schema: AutoSchema, direction: Any) -> str:
        return self.target.__name__

    def map_serializer(self, auto_schema: AutoSchema, direction: Any) -> dict[str, Any]:
        schema = self.target.model_json_schema(
            ref_template="#/components/schemas/{model}", schema_generator=SchemaGenerator
        )
        for name, definition in schema.pop("$defs", {}).items():
            component = ResolvedComponent(name, ResolvedComponent.SCHEMA, schema=definition, object=name)
            auto_schema.registry.register_on_missing(component)
        return schema


def allow_null_in_any_value(result: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
    """A postprocessing hook that drops "one of anything or null": null matches both, and so would be invalid."""
    for schema in _objects_in(result):
        if {} in schema.get("oneOf", ()):
            del schema["oneOf"]
    return result


def _objects_in(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for each in value:
            yield from _objects_in(each)
