"""Tools that make, change and switch automations."""

from dataclasses import asdict
from importlib.resources import files
from typing import Any

from django.db.models import Q
from django.utils import timezone
from pydantic import AwareDatetime, Field

from apps.accounts.actors import Actor
from apps.accounts.models import Role
from apps.automation_services import lifecycle
from apps.automation_services.health import HealthState, health_by_id, in_state
from apps.automation_services.inspection import inspect_source
from apps.automation_services.on_demand import sample_records
from apps.automation_services.scheduling import preview_schedule, with_next_fire
from apps.automation_services.serializers import VersionSerializer
from apps.automations.compiled import compiled_version
from apps.automations.document import Document
from apps.automations.models import Automation
from apps.automations.signing import rotate_signing_secret
from apps.billing.metering import quota_of
from apps.common import jsontext
from apps.common.paging import page_of
from apps.importing import convert
from apps.polling.models import SourceProblem
from apps.polling.problems import dismiss_problems
from apps.runs.hook_urls import rotate_webhook_url
from apps.runs.models import UNFINISHED, Status
from apps.schedules.schema import Schedule
from apps.tools.base import AutomationId, AutomationTool, Before, Id, Limit, Name, Tool, shown

SHOWN_FIRES = 5
_DEFINITION = "The whole document: {name, trigger, schedule, steps}. read_guide explains it."
_SCHEDULE = (
    '{"every": "30m"} or {"cron": "0 9 * * 1"}, with an optional "timezone" and '
    '"windows": [{"days": ["mon"], "from": "09:00", "to": "17:00"}].'
)


class ReadGuide(Tool):
    """How to write an automation: triggers, filters, schedules, steps and expressions. Read it before you write one."""

    with_schema: bool = Field(False, description="Add the document's full JSON Schema, which is long.")

    def run(self, actor: Actor) -> str:
        guide = (files(__package__) / "guide.md").read_text(encoding="utf-8")
        return guide + ("\n" + jsontext.dumps(Document.model_json_schema()).decode() if self.with_schema else "")


class InspectSource(Tool):
    """Fetches up to two pages of an API. Returns sample records, their fields and a `trigger` ready for a document.

    A credential in the URL or curl command is stored as a secret, and the trigger refers to that.
    """

    effect = "changes"
    reaches_out = True

    source: str = Field(max_length=100_000, description="A URL, or a whole curl command.")
    headers: dict[str, str] = Field({}, description="May name stored secrets: `Bearer ${NAME.SECRET}`.")
    connection: Name | None = Field(None, description="A stored connection to send it with.")

    def run(self, actor: Actor) -> dict[str, Any]:
        return asdict(inspect_source(actor, self.source, connection=self.connection, headers=self.headers))


class ListAutomations(Tool):
    """The account's automations, newest first, with their ids, statuses, health and next fires."""

    health: HealthState | None = None
    limit: Limit = 50
    before: Before = None

    def run(self, actor: Actor) -> dict[str, Any]:
        automations = Automation.objects.of(actor.account)
        if self.health:
            automations = automations.filter(in_state(self.health, health_by_id(automations.values("pk"))))
        page, next_page = page_of(with_next_fire(automations).defer("keys"), self.limit, self.before)
        healths = health_by_id([automation.pk for automation in page])
        rows = [
            {
                "id": automation.pk,
                "name": automation.name,
                "status": automation.status,
                "next_fire_at": automation.next_fire_at,
                "health": {"state": healths[automation.pk].state, "reason": healths[automation.pk].reason},
            }
            for automation in page
        ]
        return {"automations": rows, "next": next_page}


class GetAutomation(AutomationTool):
    """One automation: its status, its health, its draft as `definition`, and the live document if that differs."""

    def run_on(self, actor: Actor, automation: Automation) -> dict[str, Any]:
        live = automation.published if automation.has_unpublished_changes else None
        return shown(actor, automation) | ({"published_definition": live.definition} if live else {})


class ListVersions(AutomationTool):
    """The versions that have been published, newest first. To roll back, give one's document to edit_automation."""

    limit: Limit = 50
    before: Before = None

    def run_on(self, actor: Actor, automation: Automation) -> dict[str, Any]:
        page, next_page = page_of(automation.versions.exclude(number=None), self.limit, self.before)
        return {"versions": VersionSerializer(page, many=True).data, "next": next_page}


class CreateAutomation(Tool):
    """Saves a new automation as a draft, which does nothing until it is published. An error names each wrong path."""

    effect = "drafts"

    definition: dict[str, Any] = Field(description=_DEFINITION)

    def run(self, actor: Actor) -> dict[str, Any]:
        return shown(actor, *lifecycle.create(actor, self.definition))


class ImportAutomation(Tool):
    """Makes a draft from an Actionsflow workflow, a Graph Compose graph or an exported automation."""

    effect = "drafts"

    text: str = Field(description="The file's YAML or JSON.")

    def run(self, actor: Actor) -> dict[str, Any]:
        actor.require(Role.EDITOR)
        imported = convert(jsontext.storable(self.text).encode(), actor=actor)
        return shown(actor, *lifecycle.create(actor, imported.definition)) | {"left_out": imported.left_out}


class DuplicateAutomation(AutomationTool):
    """Copies its draft into a new automation, which does nothing until it is published."""

    effect = "drafts"

    def run_on(self, actor: Actor, automation: Automation) -> dict[str, Any]:
        return shown(actor, lifecycle.duplicate(actor, automation))


class EditAutomation(AutomationTool):
    """Replaces the whole draft. Start from get_automation. What is live stays as it is until you publish."""

    effect = "drafts"

    definition: dict[str, Any] = Field(description=_DEFINITION)
    draft_id: Id = Field(description="From the draft that you read. The edit is refused if it has changed since.")

    def takes_effect(self, actor: Actor) -> bool:
        automation = self.subject(actor)
        if (self.definition.get("slug", automation.slug) or "") != automation.slug:
            return True
        # Runs of the draft go on with its latest text: tests and, until something is published, those of Run now.
        if automation.published_id:
            return automation.runs.filter(status__in=UNFINISHED, is_test=True).exists()
        return automation.runs.filter(Q(status__in=UNFINISHED) | Q(status=Status.FAILED, is_test=False)).exists()

    def run_on(self, actor: Actor, automation: Automation) -> dict[str, Any]:
        notices = lifecycle.save_draft(actor, automation, self.definition, replacing=self.draft_id)
        return shown(actor, automation, notices)


class PreviewSchedule(Tool):
    """A schedule in words, with its next fires and how often it fires in a month. Changes nothing."""

    schedule: dict[str, Any] = Field(description=_SCHEDULE)
    after: AwareDatetime | None = Field(None, description="Now, unless given.")
    count: int = Field(SHOWN_FIRES, ge=1, le=1000)
    automation: AutomationId | None = None

    def run(self, actor: Actor) -> dict[str, Any]:
        return preview_schedule(actor, self.schedule, self.count, self.after, self.automation)


class SetSchedule(AutomationTool):
    """Replaces the schedule of both the draft and the live automation. Returns its next fires and cost."""

    effect = "changes"

    schedule: dict[str, Any] = Field(description=_SCHEDULE)

    def run_on(self, actor: Actor, automation: Automation) -> dict[str, Any]:
        now, schedule = timezone.now(), Schedule.parse(self.schedule, at=["schedule"])
        notices = lifecycle.set_schedule(actor, automation, self.schedule)
        timetable = quota_of(actor.account.pk, now).timetable(schedule, automation.pk)
        applies = compiled_version(automation.current_id).document.effective_schedule
        fires = [fire.astimezone(timetable.zone) for fire in timetable.upcoming(now, SHOWN_FIRES)] if applies else []
        return shown(actor, automation, notices) | {"description": timetable.description, "next_fires": fires}


class PreviewRecords(AutomationTool):
    """Sends the draft trigger's request. Returns the records as steps would see them, unfiltered. Runs no step."""

    effect = "changes"
    reaches_out = True

    count: int = Field(5, ge=1, le=25)

    def run_on(self, actor: Actor, automation: Automation) -> list[Any]:
        return sample_records(actor, automation.draft.definition, self.count)


class PublishAutomation(AutomationTool):
    """Makes the draft live and switches it on. From then on it polls, runs its steps and uses actions."""

    effect = "destroys"
    reaches_out = True

    def run_on(self, actor: Actor, automation: Automation) -> dict[str, Any]:
        return shown(actor, automation, lifecycle.publish(actor, automation))


class PauseAutomation(AutomationTool):
    """Stops its schedule. It keeps its memory, and runs that have started go on."""

    effect = "changes"

    def run_on(self, actor: Actor, automation: Automation) -> dict[str, Any]:
        return shown(actor, automation, lifecycle.pause(actor, automation))


class ResumeAutomation(AutomationTool):
    """Switches the published version on again, leaving the draft aside. With none, it publishes the draft."""

    effect = "destroys"
    reaches_out = True

    def run_on(self, actor: Actor, automation: Automation) -> dict[str, Any]:
        return shown(actor, automation, lifecycle.resume(actor, automation))


class ResetAutomation(AutomationTool):
    """Forgets every record that it has seen, so the next poll takes a new baseline. Ask the user first."""

    effect = "destroys"

    def run_on(self, actor: Actor, automation: Automation) -> dict[str, Any]:
        return shown(actor, automation, lifecycle.reset(actor, automation))


class DismissProblem(AutomationTool):
    """Hides a problem of its source from its health and alerts, until that ends and begins again. It fixes nothing."""

    effect = "changes"

    kind: SourceProblem.Kind = Field(description="The problem's `kind`, from get_automation.")

    def run_on(self, actor: Actor, automation: Automation) -> dict[str, Any]:
        dismiss_problems(actor, automation, self.kind)
        return shown(actor, automation)


class RotateSigningSecret(AutomationTool):
    """Replaces the secret that signs its webhooks, and the old one ends in a day. The site shows the new one."""

    effect = "destroys"

    def run_on(self, actor: Actor, automation: Automation) -> dict[str, Any]:
        rotate_signing_secret(actor, automation)
        return shown(actor, automation)


class RotateWebhookUrl(AutomationTool):
    """Gives its webhook trigger a new URL, and the old one stops working at once."""

    effect = "destroys"

    def run_on(self, actor: Actor, automation: Automation) -> dict[str, Any]:
        rotate_webhook_url(actor, automation)
        return shown(actor, automation)


class DeleteAutomation(AutomationTool):
    """Deletes it for good, with its runs and history. Ask the user first."""

    effect = "destroys"

    def run_on(self, actor: Actor, automation: Automation) -> str:
        lifecycle.delete(actor, automation)
        return f"Deleted “{automation}”."


TOOLS: tuple[type[Tool], ...] = (
    ReadGuide,
    InspectSource,
    ListAutomations,
    GetAutomation,
    ListVersions,
    CreateAutomation,
    ImportAutomation,
    DuplicateAutomation,
    EditAutomation,
    PreviewSchedule,
    SetSchedule,
    PreviewRecords,
    PublishAutomation,
    PauseAutomation,
    ResumeAutomation,
    ResetAutomation,
    DismissProblem,
    RotateSigningSecret,
    RotateWebhookUrl,
    DeleteAutomation,
)
