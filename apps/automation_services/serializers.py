"""Automations and their usage, as the API and the tools return them."""

from collections.abc import Mapping, Sequence
from typing import Any

from django.utils import timezone
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from apps.accounts.actors import Actor
from apps.accounts.models import Role
from apps.automation_services.baseline import baseline_notice
from apps.automation_services.health import (
    PROBLEM_KINDS,
    Health,
    HealthState,
    health_by_id,
    taking_baseline,
)
from apps.automations.compiled import compiled_versions
from apps.automations.models import Automation, Version
from apps.automations.notices import standing_notices
from apps.automations.queries import usage_by_automation
from apps.billing.metering import quota_of
from apps.billing.usage import usage_of
from apps.runs.hook_urls import webhook_url


class ProblemSerializer(serializers.Serializer):
    kind = serializers.ChoiceField([(kind.value, kind.label) for kind in PROBLEM_KINDS])
    message = serializers.CharField()
    cause = serializers.CharField(allow_blank=True, help_text="The latest error, in full.")
    since = serializers.DateTimeField(allow_null=True)
    runs = serializers.IntegerField(help_text="How many runs it concerns.")
    run = serializers.CharField(source="run_id", allow_null=True, help_text="The newest of them.")
    next_try_at = serializers.DateTimeField(allow_null=True)


class HealthSerializer(serializers.Serializer):
    state = serializers.ChoiceField(HealthState.choices)
    reason = serializers.CharField(allow_null=True, help_text="The first problem and its cause, in a sentence.")
    since = serializers.DateTimeField(allow_null=True)
    waiting_runs = serializers.IntegerField(help_text="How many runs the problems hold up. A batch is one run.")
    problems = ProblemSerializer(many=True, help_text="The most pressing first.")


class AutomationSerializer(serializers.ModelSerializer):
    """An automation. `automations_as_data` gives it its context."""

    slug = serializers.SerializerMethodField()
    definition = serializers.DictField(help_text="The draft.")
    version = serializers.IntegerField(source="published.number", allow_null=True, help_text="The published one.")
    has_unpublished_changes = serializers.BooleanField()
    next_fire_at = serializers.DateTimeField(allow_null=True)
    health = serializers.SerializerMethodField()
    taking_baseline = serializers.SerializerMethodField()
    notices = serializers.SerializerMethodField()
    signing_secret = serializers.SerializerMethodField(help_text="Null for a viewer.")
    webhook_url = serializers.SerializerMethodField(help_text="Null for a viewer, and for other triggers.")

    class Meta:
        model = Automation
        fields = (
            *("id", "slug", "name", "status", "definition", "version", "has_unpublished_changes", "notices"),
            *("health", "taking_baseline"),
            *("signing_secret", "webhook_url", "next_fire_at", "created_at", "updated_at"),
        )

    def get_slug(self, automation: Automation) -> str | None:
        return automation.slug or None

    @extend_schema_field(HealthSerializer)
    def get_health(self, automation: Automation) -> Any:
        return HealthSerializer(self.context["healths"][automation.pk]).data

    def get_taking_baseline(self, automation: Automation) -> bool:
        return automation.pk in self.context["taking_baseline"]

    def get_notices(self, automation: Automation) -> list[str]:
        compiled = self.context["versions"].get(automation.draft_id)
        notices = standing_notices(compiled, self.context["quota"]) if compiled else []
        if automation.pk in self.context["taking_baseline"]:
            notices.append(baseline_notice(automation, self.context["versions"].get(automation.published_id)))
        return notices + self.context["notices"]

    def get_signing_secret(self, automation: Automation) -> str | None:
        return automation.keys["signing_secret"] if self.context["actor"].may(Role.EDITOR) else None

    def get_webhook_url(self, automation: Automation) -> str | None:
        versions = filter(None, (automation.draft, automation.published))
        is_hooked = any(version.definition["trigger"].get("type") == "webhook" for version in versions)
        return webhook_url(automation) if is_hooked and self.context["actor"].may(Role.EDITOR) else None


def automations_as_data(
    actor: Actor,
    automations: Sequence[Automation],
    notices: Sequence[str] = (),
    healths: Mapping[str, Health] | None = None,
) -> Any:
    """The automations, serialized. They need their `next_fire_at`. A caller that has their healths passes them."""
    ids = [each.pk for each in automations]
    in_baseline = taking_baseline(ids)
    live_ids = [each.published_id for each in automations if each.pk in in_baseline and each.published_id]
    context = {
        "actor": actor,
        "quota": quota_of(actor.account.pk, timezone.now()),
        "versions": compiled_versions([*(each.draft_id for each in automations), *live_ids]),
        "healths": health_by_id(ids) if healths is None else healths,
        "taking_baseline": in_baseline,
        "notices": [*notices],
    }
    return AutomationSerializer(automations, many=True, context=context).data


class VersionSerializer(serializers.ModelSerializer):
    definition = serializers.DictField()

    class Meta:
        model = Version
        fields = ("id", "number", "author", "published_at", "definition")


class AutomationUsageSerializer(serializers.Serializer):
    id = serializers.CharField()
    name = serializers.CharField(allow_null=True, help_text="Null once the automation is deleted.")
    actions = serializers.IntegerField()


class DayUsageSerializer(serializers.Serializer):
    day = serializers.DateField(help_text="In UTC.")
    actions = serializers.IntegerField()


class UsageSerializer(serializers.Serializer):
    actions = serializers.IntegerField(source="usage.quota.used")
    limit = serializers.IntegerField(source="usage.quota.allowance", allow_null=True)
    overage = serializers.IntegerField(source="usage.quota.overage_used", help_text="The paid part of `actions`.")
    overage_limit = serializers.IntegerField(source="usage.quota.overage_actions")
    period_start = serializers.DateTimeField(source="usage.quota.period_start")
    period_end = serializers.DateTimeField(source="usage.quota.period_end")
    forecast = serializers.IntegerField(source="usage.forecast", allow_null=True)
    polling_stops_at = serializers.DateTimeField(source="usage.polling_stops_at", allow_null=True)
    stored_bytes = serializers.IntegerField(source="usage.stored_bytes")
    storage_limit = serializers.IntegerField(source="usage.quota.storage_limit", allow_null=True, help_text="In bytes.")
    storage_problem = serializers.CharField(
        source="usage.storage_problem", allow_null=True, help_text="While storage is full: what waits, and the cure."
    )
    by_automation = AutomationUsageSerializer(many=True)
    by_day = DayUsageSerializer(many=True)


def usage_as_data(actor: Actor) -> Any:
    usage = usage_of(actor.account, timezone.now())
    days = [{"day": day, "actions": actions} for day, actions in usage.by_day.items()]
    return UsageSerializer({"usage": usage, "by_automation": usage_by_automation(usage), "by_day": days}).data
