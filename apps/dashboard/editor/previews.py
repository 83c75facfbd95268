"""What the open panel's fields would come to: each value and condition on the chosen sample, the filter on all the
samples, and the schedule's next fires. Each preview reads only its own part of the document."""

from collections.abc import Iterable, Sequence
from typing import Any

from asgiref.sync import async_to_sync
from django.utils import timezone

from apps.automation_services.sample_scopes import NoSample, SampleScope, SampleScopes
from apps.automation_services.samples import has_source
from apps.automations.steps import Conditions
from apps.billing.metering import Quota
from apps.catalogue.schema import Event as AppEvent
from apps.common.errors import ExecutionError, Invalid
from apps.common.jsontext import storable
from apps.common.schema import StrictModel
from apps.dashboard.editor.form.app_inputs import operation_named_by
from apps.dashboard.editor.form.base import Field, Preview
from apps.dashboard.editor.form.composites import ConditionField
from apps.dashboard.editor.state import SETTINGS, TRIGGER, EditorState
from apps.dashboard.editor.tables import Table, excerpt
from apps.expressions.filters import Filter, FilterField
from apps.expressions.names import record_variables
from apps.expressions.paths import MISSING, Path
from apps.expressions.scope import Scope
from apps.expressions.templates import expressions_in
from apps.runs.create import Event
from apps.schedules.schema import Schedule

PREVIEW_LENGTH = 400
SHOWN_FIRES = 3


class _Filtering(StrictModel):
    """The parts of a document that filtering needs, which can be valid while the rest is not."""

    filter: FilterField | None = None
    output: str | None = None
    context: dict[str, Any] = {}


class _Conditions(StrictModel):
    conditions: Conditions


def previews(editor: EditorState, scopes: SampleScopes, quota: Quota) -> dict[str, Any]:
    """Gives each field of the panel its preview, and returns the context of those that have a template."""
    automation, definition = editor.automation, scopes.definition
    if editor.step_form:
        for field in editor.step_form.children:
            scope_of = scopes.of_outcome if field.is_tested_on_the_answer else scopes.of_step
            _preview(field.walk() if field.applies else (), scope_of(editor.panel))
    if editor.panel == SETTINGS:
        return {"batch": _schedule(definition.get("batch"), quota, automation.pk, is_poll=False)}
    if editor.panel != TRIGGER:
        return {}
    # The table of samples stands for the filter's previews.
    in_filters = {part for field in editor.fields if isinstance(field, ConditionField) for part in field.walk()}
    _preview((field for field in editor.form.fields["trigger"].walk() if field not in in_filters), scopes.of_request())
    is_poll, trigger = has_source(definition), definition["trigger"]
    usual = _usual_schedule(trigger, editor) if is_poll else None
    return {
        "schedule": _schedule(definition.get("schedule", usual), quota, automation.pk, is_poll=is_poll),
        "matches": _matches(automation.account_id, trigger, definition.get("context", {}), scopes.samples.events),
    }


def _usual_schedule(trigger: dict[str, Any], editor: EditorState) -> dict[str, Any]:
    """What a trigger that polls goes by, if the document has no schedule. An app's event has an interval of its own."""
    named = operation_named_by(trigger, editor.catalogue)
    return {"every": named.operation.every} if named and isinstance(named.operation, AppEvent) else {}


def _preview(fields: Iterable[Field], scope: SampleScope) -> None:
    for field in fields:
        if not field.has_value or field.errors:
            continue
        try:
            field.preview = _preview_of(field, scope)
        except (NoSample, Invalid, ValueError):
            # There is nothing to show yet, and a mistake has a message of its own.
            continue
        except ExecutionError as error:
            field.warnings.append(f"On this sample, the step would fail. {error}")


def _preview_of(field: Field, scope: SampleScope) -> Preview | None:
    if isinstance(field, ConditionField):
        conditions = _Conditions.parse({"conditions": field.value}).conditions
        if len(conditions) != 1:
            return None
        if scope.holds(conditions[0]):
            return Preview("Holds for this sample", "yes")
        return Preview("Does not hold for this sample", "no")
    if field.spec.offers == "rule_field":
        return _value(scope.field(str(field.value)))
    if field.spec.offers == "placeholders" and not field.children and expressions_in(field.value):
        return _value(scope.value_of(field.value))
    return None


def _value(value: Any) -> Preview:
    if value is MISSING or value is None or value == "":
        return Preview("Empty in this sample", "hint")
    return Preview(excerpt(value, PREVIEW_LENGTH))


def _schedule(schedule: Any, quota: Quota, automation_id: str, *, is_poll: bool) -> dict[str, Any]:
    if schedule is None:
        return {}
    try:
        timetable = quota.timetable(Schedule.parse(schedule), automation_id)
    except Invalid as error:
        return {"problem": _first_message(error)}
    return {
        "timetable": timetable,
        "next": timetable.upcoming(timezone.now(), SHOWN_FIRES),
        "cost": quota.monthly_cost(timetable, is_poll=is_poll),
        "allowance": quota.allowance,
    }


def _matches(account_id: str, trigger: dict[str, Any], context: Any, events: Sequence[Event]) -> dict[str, Any]:
    """The table of sample records, with the filter's verdict on each."""
    records = [event.record for event in events]
    if not records:
        return {}
    parts = {"filter": trigger.get("filter"), "output": trigger.get("output"), "context": context}
    try:
        filtering = _Filtering.parse(parts)
        reasons = _rejections(account_id, filtering, events)
    except Invalid as error:
        return _without_verdicts(records) | {"problem": _first_message(error)}
    except ExecutionError as error:
        return _without_verdicts(records) | {"problem": storable(str(error))}
    if not filtering.filter:
        return _without_verdicts(records)
    filtered_fields = []
    if isinstance(filtering.filter, list):
        filtered_fields = [Path.parse(rule.field) for group in filtering.filter for rule in group]
    table = Table.of(records, first=filtered_fields)
    verdicts = [{"reason": storable(reason or "")} for reason in reasons]
    return {
        "table": table,
        "rows": list(zip(verdicts, table.rows, strict=True)),
        "is_filtered": True,
        "passing": reasons.count(None),
    }


def _without_verdicts(records: Sequence[Any]) -> dict[str, Any]:
    table = Table.of(records)
    return {"table": table, "rows": [(None, row) for row in table.rows]}


def _rejections(account_id: str, filtering: _Filtering, events: Sequence[Event]) -> list[str | None]:
    """For each record, why the filter rejects it, or None if it passes."""
    scopes = []
    for event in events:
        variables = record_variables(event.record, filtering.output, filtering.context) | {"event": event.summary()}
        if event.parent is not None:
            variables["parent"] = event.parent
        scopes.append(Scope(account_id, variables))
    return async_to_sync(Filter.compile(filtering.filter).rejections)(scopes)


def _first_message(error: Invalid) -> str:
    return storable(next(iter(error.fields.values()))[0])
