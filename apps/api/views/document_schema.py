from django.http import HttpRequest, JsonResponse
from django.views.decorators.cache import cache_control
from django.views.decorators.http import require_safe

from apps.automations.json_schema import document_schema
from apps.common.durations import HOUR


@require_safe
@cache_control(public=True, max_age=int(HOUR))
def show(request: HttpRequest) -> JsonResponse:
    """The JSON Schema of an automation file. Editors fetch it with no key, some of them from a browser."""
    return JsonResponse(document_schema(), headers={"Access-Control-Allow-Origin": "*"})
