"""Tools that run automations and show what they did."""

from abc import abstractmethod
from typing import Any

from pydantic import AwareDatetime, Field

from apps.accounts.actors import Actor
from apps.automation_services import on_demand
from apps.automation_services.backfill import backfill
from apps.automations.models import Automation
from apps.common.paging import page_of
from apps.expressions.paths import MISSING
from apps.expressions.templates import as_text
from apps.polling import history
from apps.polling.explain import explain
from apps.runs import reports, resuming, services
from apps.runs.models import Run, Status, WaitingReason
from apps.runs.queries import RunQuery
from apps.search.queries import search_runs
from apps.tools.base import AutomationId, AutomationTool, Before, Id, Limit, Tool, automation_of, found

_INPUT = "Becomes `trigger`, for an automation that does not poll."


class TestAutomation(AutomationTool):
    """Really runs the draft's steps on the source's current records: their requests and emails are sent.

    It is free and changes no memory. The runs go on in the background, so follow them with get_run.
    """

    effect = "destroys"
    reaches_out = True

    records: int = Field(3, ge=0, le=on_demand.MAX_TEST_RECORDS, description="How many to run. 0 only polls.")
    input: Any = Field(None, description=_INPUT)

    def run_on(self, actor: Actor, automation: Automation) -> dict[str, Any]:
        return _started(automation, on_demand.run_test(actor, automation, self.records, self.input))


class RunNow(AutomationTool):
    """Makes a real poll, or starts a real run, of the published version, else of the draft. It uses actions."""

    effect = "destroys"
    reaches_out = True

    input: Any = Field(None, description=_INPUT)

    def run_on(self, actor: Actor, automation: Automation) -> dict[str, Any]:
        return _started(automation, on_demand.run_now(actor, automation, self.input))


class RunExistingRecords(AutomationTool):
    """Starts a run for each record of the baseline that is still listed, passes the filter and has not run.

    It reads the source again, with the published version, else the draft. Ask the user first.
    """

    effect = "destroys"
    reaches_out = True

    def run_on(self, actor: Actor, automation: Automation) -> dict[str, int]:
        return {"started": backfill(actor, automation)}


def _started(automation: Automation, made: dict[str, Any] | Run) -> dict[str, Any]:
    if isinstance(made, Run):
        return {"runs": [made.pk]}
    newest = automation.runs.order_by("-pk").values_list("pk", "poll_id")[: on_demand.MAX_TEST_RECORDS]
    return {"poll": made, "runs": [id for id, poll_id in newest if poll_id == made["id"]]}


class ListPolls(AutomationTool):
    """The latest polls, newest first: status, error, warnings, and the records listed, fired, retried and rejected."""

    limit: Limit = 20
    before: Id | None = Field(None, description="The id of the last poll that you have.")
    with_bodies: bool = Field(False, description="Add the first 10 KB of each response.")

    def run_on(self, actor: Actor, automation: Automation) -> list[dict[str, Any]]:
        polls, _ = page_of(automation.polls.all(), self.limit, self.before)
        return history.reports(polls) if self.with_bodies else [history.report(poll) for poll in polls]


class ListRuns(Tool):
    """Runs, newest first, each with its record, status and error. One that waits says for what and until when."""

    automation: AutomationId | None = Field(None, description="Leave it out for the whole account's runs.")
    status: Status | None = None
    waiting_reason: WaitingReason | None = Field(None, description="`value` lists the runs at a `wait` step.")
    search: str = Field("", max_length=200, description="Text in a run's record, key or error, or a poll's id.")
    limit: Limit = 50
    before: Before = None

    def run(self, actor: Actor) -> dict[str, Any]:
        automation = automation_of(actor, self.automation) if self.automation else None
        status, waiting_reason = str(self.status or ""), str(self.waiting_reason or "")
        query = RunQuery(actor.account.pk, automation, status, self.before or "", waiting_reason)
        page = search_runs(query, self.search, self.limit)
        return {"runs": reports.summaries(page.runs), "next": page.next}


class RunTool(Tool):
    """A tool that works on one run, and returns that or the one that it started."""

    id: Id = Field(description="The run's id.")

    def subject(self, actor: Actor) -> Automation:
        return found(Run.objects.of(actor.account), self.id).automation

    def run(self, actor: Actor) -> dict[str, Any]:
        return reports.detail(self.run_on(actor, found(Run.objects.of(actor.account), self.id)))

    @abstractmethod
    def run_on(self, actor: Actor, run: Run) -> Run: ...


class GetRun(RunTool):
    """One run with each step's state, output and error, and the request and response of its tries."""

    def run_on(self, actor: Actor, run: Run) -> Run:
        return run


class RetryRun(RunTool):
    """Sends a run that has failed or waits to retry on from its failed step, at once."""

    effect = "destroys"
    reaches_out = True

    def run_on(self, actor: Actor, run: Run) -> Run:
        return services.retry(actor, run)


class ReplayRun(RunTool):
    """Starts a new run from the first step, so its requests and emails are sent again."""

    effect = "destroys"
    reaches_out = True

    record: Any = Field(None, description="In place of the run's own.")

    def run_on(self, actor: Actor, run: Run) -> Run:
        return services.replay(actor, run, self.record if "record" in self.model_fields_set else MISSING)


class ResumeRun(RunTool):
    """Ends the run's `wait` step with a value, such as an approval, and the run goes on."""

    effect = "destroys"
    reaches_out = True

    value: Any = None
    wait: str | None = Field(None, description="The id of the step, so that a repeat ends no later one.")

    def run_on(self, actor: Actor, run: Run) -> Run:
        return resuming.resume(actor, run, self.value, self.wait)


class CancelRun(RunTool):
    """Ends a run, so that its remaining steps are never sent."""

    effect = "destroys"

    def run_on(self, actor: Actor, run: Run) -> Run:
        return services.cancel(actor, run)


class ExplainRecord(AutomationTool):
    """Says whether a record was delivered or, if it started no run, why: baseline, filter or never listed."""

    key: str | dict[str, Any] = Field(description="The record's key, or the record itself.")

    def run_on(self, actor: Actor, automation: Automation) -> dict[str, Any]:
        answer = explain(automation, as_text(self.key))
        return {
            "verdict": answer.verdict.value,
            "delivery": answer.delivery and answer.delivery.value,
            "message": answer.message,
            "runs": [run.pk for run in answer.runs],
        }


class RetryFailedRuns(AutomationTool):
    """Sends every run that has failed or waits to retry on at once, with the published version. Publish a fix first."""

    effect = "destroys"
    reaches_out = True

    since: AwareDatetime | None = Field(None, description="Only runs that failed at or after this time.")

    def run_on(self, actor: Actor, automation: Automation) -> dict[str, int]:
        return {"retried": services.retry_failed(actor, automation, self.since)}


class CancelFailedRuns(AutomationTool):
    """Gives up on its failed runs, so that they are not sent and no longer count against its health."""

    effect = "destroys"

    def run_on(self, actor: Actor, automation: Automation) -> dict[str, int]:
        return {"cancelled": services.cancel_failed(actor, automation)}


class ReleaseHeldRuns(AutomationTool):
    """Starts the runs that are held as a flood."""

    effect = "destroys"
    reaches_out = True

    def run_on(self, actor: Actor, automation: Automation) -> dict[str, int]:
        return {"released": services.release_flood(actor, automation)}


class DiscardHeldRuns(AutomationTool):
    """Cancels the runs that are held as a flood."""

    effect = "destroys"

    def run_on(self, actor: Actor, automation: Automation) -> dict[str, int]:
        return {"cancelled": services.discard_flood(actor, automation)}


TOOLS: tuple[type[Tool], ...] = (
    TestAutomation,
    RunNow,
    RunExistingRecords,
    ListPolls,
    ListRuns,
    GetRun,
    ExplainRecord,
    RetryRun,
    ReplayRun,
    ResumeRun,
    CancelRun,
    RetryFailedRuns,
    CancelFailedRuns,
    ReleaseHeldRuns,
    DiscardHeldRuns,
)
