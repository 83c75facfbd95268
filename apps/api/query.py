"""Refusing query parameters that are unknown or repeated, so that no option is silently ignored."""

import threading
from collections.abc import Callable
from functools import cache

from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.plumbing import force_instance, is_list_serializer
from drf_spectacular.utils import OpenApiParameter
from rest_framework.request import Request

from apps.common.errors import Invalid

# drf-spectacular resolves its extensions on first use, and fails if two threads do that at once.
_schema_lock = threading.Lock()


def check_query_parameters(request: Request) -> None:
    """Raises Invalid."""
    if not request.query_params:
        return
    assert request.resolver_match
    with _schema_lock:
        known = parameters_of(request.resolver_match.func, str(request.method))
    takes = f"This call takes: {', '.join(sorted(known))}." if known else "This call takes none."
    if unknown := [name for name in request.query_params if name not in known]:
        raise Invalid({name: [f"Unknown query parameter. {takes}"] for name in unknown})
    if repeated := [name for name, values in request.query_params.lists() if len(set(values)) > 1]:
        raise Invalid({name: ["This query parameter takes one value."] for name in repeated})


@cache
def parameters_of(view_function: Callable, method: str) -> frozenset[str]:
    """The names that the OpenAPI schema lists for a call, so that what is taken is what is documented."""
    # The view's schema lives only as long as the generator.
    generator = SchemaGenerator()
    view = generator.create_view(view_function, method)
    view.schema.method = method
    names = set()
    for parameter in view.schema.get_override_parameters():
        if not isinstance(parameter, OpenApiParameter):
            names.update(force_instance(parameter).fields)
        elif parameter.location == OpenApiParameter.QUERY:
            names.add(parameter.name)
    if view.paginator and (view.action == "list" or is_list_serializer(view.schema.get_response_serializers())):
        names.update(each["name"] for each in view.paginator.get_schema_operation_parameters(view))
    return frozenset(names)
