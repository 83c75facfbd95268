"""What a tenant should know about a document that is valid all the same."""

from django.conf import settings

from apps.automations.app_parts import EventTrigger
from apps.automations.compiled import CompiledVersion
from apps.automations.typos import unknown_variables
from apps.billing.metering import Quota
from apps.common.wording import counted
from apps.credentials.models import Connection, Secret
from apps.expressions.names import SECRET_NAME_RULE, is_secret_name


def standing_notices(compiled: CompiledVersion, quota: Quota) -> list[str]:
    """The notices that follow from the document and the plan alone. They need no query, so lists can show them."""
    document, trigger = compiled.document, compiled.poll_trigger
    notices = []
    for schedule in filter(None, (document.effective_schedule, document.batch)):
        # The default was not asked for, so raising it to the minimum needs no apology.
        if schedule in (document.schedule, document.batch):
            notices += quota.timetable(schedule, compiled.automation_id).notices
    if document.schedule and not document.effective_schedule:
        notices.append(f"A {document.trigger.type} trigger does not use `schedule`.")
    if trigger and "removed" in trigger.fires_on and trigger.pagination and trigger.pagination.read == "until_known":
        notices.append("`removed` needs whole listings, so it never fires with `read: until_known`.")
    if isinstance(trigger, EventTrigger) and trigger.event.is_unconfirmed:
        notices.append(
            "No real response has confirmed how this list is read yet. Its first test, run or publishing does that "
            "if the list has records. Later, use Confirm on the app's page."
        )
    if not settings.EMAIL_CONFIGURED and any(step.type == "email" for step in document.all_steps):
        notices.append("Email steps will fail until this server's operator sets EMAIL_URL.")
    return list(dict.fromkeys(notices + compiled.derived(unknown_variables)))


def missing_credentials(compiled: CompiledVersion) -> list[str]:
    """A notice for each secret and connection that the document names and the account lacks."""
    refs = compiled.credential_refs
    notices = []
    for name in _missing(Secret, compiled.account_id, refs.secrets):
        if is_secret_name(name):
            notices.append(f"There is no secret called {name} yet.")
        else:
            notices.append(f"No secret can be called {name}. {SECRET_NAME_RULE}")
    for name in _missing(Connection, compiled.account_id, refs.connections):
        notices.append(f"There is no connection called {name} yet.")
    return notices


def _missing(model: type[Secret | Connection], account_id: str, names: tuple[str, ...]) -> list[str]:
    stored = model.objects.of(account_id).filter(name__in=names).values_list("name", flat=True)
    return sorted(set(names).difference(stored))


def cost_notice(compiled: CompiledVersion, quota: Quota) -> list[str]:
    """What polling on the document's schedule costs, if it polls."""
    schedule = compiled.document.effective_schedule
    if not (compiled.poll_trigger and schedule):
        return []
    cost = quota.monthly_cost(quota.timetable(schedule, compiled.automation_id), is_poll=True)
    polls, actions = counted(cost.fires, "poll"), counted(cost.actions, "action")
    return [f"This schedule makes about {polls} a month, at a cost of {actions}."]
