"""What an automation's first reading does with the records that exist already."""

from apps.automations.compiled import CompiledVersion
from apps.automations.models import Automation
from apps.polling.models import Poller
from apps.polling.state import asks_for_existing, owes_existing, unpack_state
from apps.polling.trigger import source_ids

BASELINE_NOTICE = "It is still taking its baseline. Records that exist already start no runs."
FIRST_RUNS_NOTICE = "It is still reading its source for the first time. Records that exist already start runs too."


def new_source_fires_existing(automation: Automation, compiled: CompiledVersion) -> bool:
    """Whether a source that this version reads for the first time starts runs for the records that it has."""
    return owes_existing(compiled.poll_trigger, (), has_succeeded=_has_succeeded(automation))


def baseline_notice(automation: Automation, live: CompiledVersion | None) -> str:
    """The notice of an automation that is taking its baseline."""
    # A list asks for each of its automations, so the usual case must need no query.
    if live is None or not asks_for_existing(live.poll_trigger):
        return BASELINE_NOTICE
    states = automation.sources.filter(pk__in=source_ids(live)).values_list("state", flat=True)
    is_owed = owes_existing(live.poll_trigger, map(unpack_state, states), has_succeeded=_has_succeeded(automation))
    return FIRST_RUNS_NOTICE if is_owed else BASELINE_NOTICE


def _has_succeeded(automation: Automation) -> bool:
    return Poller.objects.of(automation.account_id).filter(pk=automation.pk, has_succeeded=True).exists()
