from typing import Any

from django.db.models import QuerySet
from rest_framework import pagination, serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from apps.common.ids import PATTERN
from apps.common.paging import page_of

MAX_LIMIT = 200


class _PageQuery(serializers.Serializer):
    limit = serializers.IntegerField(min_value=1, required=False)
    before = serializers.RegexField(f"^{PATTERN}$", required=False)


class NewestFirst(pagination.BasePagination):
    """The API's pages: `limit` and `before` in the query, `results` and the URL of the `next` in the answer."""

    default_limit = 50

    def paginate_queryset(self, queryset: QuerySet, request: Request, view: Any = None) -> list[Any]:
        limit, before = self.asked(request)
        rows, cursor = page_of(queryset, limit, before)
        self.continue_before(request, cursor)
        return rows

    def asked(self, request: Request) -> tuple[int, str]:
        """The page's size, and the id that it starts after."""
        query = _PageQuery(data=request.query_params)
        query.is_valid(raise_exception=True)
        asked = query.validated_data
        return min(asked.get("limit", self.default_limit), MAX_LIMIT), asked.get("before", "")

    def continue_before(self, request: Request, id: str | None) -> None:
        self.next = replace_query_param(request.build_absolute_uri(), "before", id) if id else None

    def get_paginated_response(self, data: Any) -> Response:
        return Response({"results": data, "next": self.next})

    def get_paginated_response_schema(self, schema: dict[str, Any]) -> dict[str, Any]:
        properties = {"results": schema, "next": {"type": ["string", "null"]}}
        return {"type": "object", "required": list(properties), "properties": properties}

    def get_schema_operation_parameters(self, view: Any) -> list[dict[str, Any]]:
        limit = {"type": "integer", "minimum": 1, "default": self.default_limit}
        return [
            {"name": "limit", "in": "query", "description": f"At most {MAX_LIMIT} are given.", "schema": limit},
            {"name": "before", "in": "query", "schema": {"type": "string", "pattern": f"^{PATTERN}$"}},
        ]


class PollPages(NewestFirst):
    default_limit = 20
