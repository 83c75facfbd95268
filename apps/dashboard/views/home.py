"""The dashboard: every automation at a glance."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from django.core.paginator import Paginator
from django.db.models import Count
from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone

from apps.automation_services.health import Health, HealthState, health_by_id, in_state, taking_baseline
from apps.automation_services.scheduling import with_next_fire
from apps.automations.compiled import compiled_versions
from apps.automations.models import Automation
from apps.billing.metering import Quota, quota_of
from apps.common.jsontext import storable
from apps.dashboard.first_delivery import progress_of
from apps.dashboard.pages import SiteRequest, page
from apps.dashboard.templatetags.automations import POLLS_IN_STRIP
from apps.polling.history import recent_polls

PAGE_SIZE = 25
FILTERS = [*Automation.Status.choices, *(choice for choice in HealthState.choices if choice[0] != HealthState.OK)]


@page()
def home(request: SiteRequest) -> HttpResponse:
    automations = Automation.objects.of(request.actor.account).defer("keys")
    healths = health_by_id(automations.values("pk"))
    counts = Counter(dict(automations.values_list("status").annotate(Count("pk"))))
    counts["all"] = counts.total()
    counts.update(health.state.value for health in healths.values())

    search, state = storable(request.GET.get("search", "")).strip()[:200], request.GET.get("state", "")
    matching = automations.filter(name__icontains=search)
    if state in Automation.Status.values:
        matching = matching.filter(status=state)
    elif state in HealthState.values:
        matching = matching.filter(in_state(state, healths))
    shown = Paginator(with_next_fire(matching).order_by("-pk"), PAGE_SIZE).get_page(request.GET.get("page"))
    quota = quota_of(request.actor.account.pk, timezone.now())
    context = {"rows": _rows(list(shown), healths, quota), "page": shown, "counts": counts, "quota": quota}
    context |= {"filters": FILTERS, "progress": progress_of(request.actor)}
    return render(request, "dashboard/automations/home.html", context)


def _rows(automations: Sequence[Automation], healths: Mapping[str, Health], quota: Quota) -> list[dict[str, Any]]:
    ids = [each.pk for each in automations]
    versions = compiled_versions(each.current_id for each in automations)
    polls = recent_polls(ids, POLLS_IN_STRIP)
    in_baseline = taking_baseline(ids)
    rows = []
    for each in automations:
        compiled = versions.get(each.current_id)
        schedule = compiled.document.effective_schedule if compiled else None
        rows.append(
            {
                "automation": each,
                "document": compiled.document if compiled else None,
                "timetable": quota.timetable(schedule, each.pk) if schedule else None,
                "polls": polls[each.pk],
                "last_poll": polls[each.pk][-1] if polls[each.pk] else None,
                "health": healths[each.pk],
                "is_taking_baseline": each.pk in in_baseline,
            }
        )
    return rows
