"""The one schema of an automation, for the API, the editor and files alike."""

from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from apps.automations.app_parts import AppTrigger, EventTrigger
from apps.automations.graph import Graph
from apps.automations.slugs import Slug
from apps.automations.steps import Name, Step, Steps
from apps.automations.triggers import ManualTrigger, PollTrigger, ScheduleTrigger, WebhookTrigger
from apps.common.durations import MINUTE, Duration
from apps.common.schema import OneOf, StrictModel, misplaced
from apps.schedules.schema import Schedule

MAX_STEPS = 100
TOO_MANY_STEPS = f"An automation can have at most {MAX_STEPS} steps."
MAX_CONCURRENCY = 1000

Trigger = PollTrigger | AppTrigger | ScheduleTrigger | WebhookTrigger | ManualTrigger
TRIGGER_TYPES: dict[str, type[StrictModel]] = {
    "poll": PollTrigger,
    "app": AppTrigger,
    "schedule": ScheduleTrigger,
    "webhook": WebhookTrigger,
    "manual": ManualTrigger,
}


class Document(StrictModel):
    """An automation as it is written."""

    name: Name
    slug: Slug | None = None
    trigger: Annotated[Trigger, OneOf(lambda: TRIGGER_TYPES, default="poll")]
    steps: Steps = ()
    schedule: Schedule | None = None
    concurrency: int = Field(10, ge=1, le=MAX_CONCURRENCY)
    context: dict[str, Any] = {}
    batch: Schedule | None = None
    alert_after_silence: Duration | None = Field(None, ge=MINUTE)

    @cached_property
    def graph(self) -> Graph:
        return Graph.of(self.steps)

    @cached_property
    def all_steps(self) -> list[Step]:
        return [each for step in self.steps for each in step.walk()]

    @cached_property
    def effective_schedule(self) -> Schedule | None:
        """The schedule that the trigger fires on, if its type has one."""
        if isinstance(self.trigger, EventTrigger):
            return self.schedule or Schedule.parse({"every": self.trigger.event.every})
        if isinstance(self.trigger, PollTrigger | AppTrigger):
            return self.schedule or Schedule.parse({"every": "15m"})
        if self.trigger.type == "schedule":
            return self.schedule
        return None

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if len(self.all_steps) > MAX_STEPS:
            raise misplaced((("steps",), TOO_MANY_STEPS))
        if self.trigger.type == "schedule" and self.schedule is None:
            raise misplaced((("schedule",), "A schedule trigger needs a schedule."))
        if self.alert_after_silence and not isinstance(self.trigger, PollTrigger | AppTrigger):
            raise misplaced((("alert_after_silence",), "This needs a trigger that polls a source."))
        self.graph  # noqa: B018 (building it is the check)
        return self
