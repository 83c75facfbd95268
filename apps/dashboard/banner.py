"""The context of the banners at the top of an automation's page and of its editor."""

from typing import Any

from django.utils import timezone

from apps.automation_services.baseline import baseline_notice
from apps.automation_services.health import health_of, taking_baseline
from apps.automations.compiled import CompiledVersion
from apps.automations.models import Automation
from apps.billing.metering import quota_of
from apps.polling import history


def banner_context(automation: Automation, live: CompiledVersion | None) -> dict[str, Any]:
    now = timezone.now()
    quota = quota_of(automation.account_id, now)
    last_poll = automation.polls.order_by("-id").first()
    return {
        "automation": automation,
        "document": live and live.document,
        "health": health_of(automation),
        "baseline_notice": baseline_notice(automation, live) if taking_baseline([automation.pk]) else "",
        "quota": quota,
        "may_poll": quota.may_poll(now),
        "last_poll": last_poll and history.report(last_poll),
    }
