"""Records of a source that are stored already, so that a filter can be read without asking the source."""

from typing import Any, NamedTuple

from pydantic_core import from_json

from apps.automations.compiled import compiled_version
from apps.automations.models import Automation
from apps.automations.triggers import PollTrigger
from apps.common.errors import ExecutionError
from apps.outbound.parsers import parse
from apps.polling import history
from apps.polling.extract import find_records
from apps.polling.trigger import source_ids
from apps.runs.create import read_events

RECENT_RUNS = 20


class Samples(NamedTuple):
    records: list[Any]
    # Whether they cover the source's latest page, so that fetching it would show nothing more.
    suffice: bool = False


def stored_samples(automation: Automation) -> Samples:
    compiled = compiled_version(automation.draft_id)
    trigger = compiled.poll_trigger
    # History tells of the draft's source only if that source is the one being polled.
    if trigger and not automation.sources.filter(pk__in=source_ids(compiled)).exists():
        return Samples([])
    listed = _last_listed(automation, trigger) if trigger else Samples([])
    if listed.suffice:
        return listed
    runs = automation.runs.filter(version=automation.current_id).exclude(event_type="batch").order_by("-pk")
    return Samples(listed.records + [event.record for event in read_events(list(runs[:RECENT_RUNS]), masked=True)])


def _last_listed(automation: Automation, trigger: PollTrigger) -> Samples:
    newest_first = automation.polls.order_by("-id")
    # A poll from before the latest baseline may have read another source.
    since = newest_first.filter(baseline=True).values_list("id", flat=True).first() or ""
    polls = newest_first.filter(id__gte=since, records__gt=0, body_slot__isnull=False)[:1]
    if trigger.mode != "records" or trigger.format == "html" or not (reports := history.reports(list(polls))):
        return Samples([])
    body, is_cut = reports[0]["body"], reports[0]["truncated"]
    try:
        if not is_cut:
            records = find_records(parse(body.encode(), trigger.format, "text/plain; charset=utf-8"), trigger).records
            return Samples(records, suffice=bool(records))
        # The record that the cut falls in lacks fields, so it is left out.
        partial = from_json(body, allow_partial=True) if trigger.format == "json" else None
        return Samples(find_records(partial, trigger).records[:-1])
    except (ExecutionError, ValueError):
        return Samples([])
