from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from django.utils.dateparse import parse_datetime

from apps.automation_services.baseline import BASELINE_NOTICE, FIRST_RUNS_NOTICE
from apps.automation_services.health import health_by_id
from apps.billing.models import Subscription
from tests.support.driving import Api, Flow, records, work
from tests.support.server import Answer

DOWN = Answer("The database is being upgraded", 503)
PATIENT = {"max_attempts": 5, "initial_interval": "1h"}
OK = {"state": "ok", "reason": None, "since": None, "waiting_runs": 0, "problems": []}


def health(flow):
    return flow.api.get(flow.path)["health"]


def kinds(flow):
    return [(problem["kind"], problem["runs"]) for problem in health(flow)["problems"]]


def test_polls_that_fail_show_their_cause_until_one_works(flow):
    flow.create()
    flow.do("publish")
    flow.poll(records(1))
    assert health(flow) == OK
    first = flow.poll(Answer(status=500))
    last = flow.poll(Answer(status=401))
    shown = health(flow)
    assert (shown["state"], shown["since"]) == ("failing", first["started_at"])
    assert shown["reason"] == f"The last 2 polls failed. {last['error']}"
    flow.poll(records(1))
    assert health(flow) == OK


def test_runs_that_retry_are_failing_until_they_are_delivered(flow, clock):
    flow.routes["/sink"] = DOWN
    flow.create({"first_poll": "run"}, [flow.step(retry=PATIENT)])
    flow.poll(records(1, 2, 3))
    shown, runs = health(flow), flow.runs()
    assert (shown["state"], shown["waiting_runs"]) == ("failing", 3)
    assert shown["reason"] == f"3 runs are failing and will be retried. {runs[0]['error']}"
    assert "The database is being upgraded" in shown["reason"]
    assert {run["waiting_reason"] for run in runs} == {"retry"}
    assert shown["problems"][0]["next_try_at"] == min((run["due_at"] for run in runs), key=parse_datetime)

    clock.shift(2 * 3600)
    work()
    assert (health(flow)["state"], health(flow)["since"]) == ("failing", shown["since"])
    flow.routes["/sink"] = {}
    clock.shift(24 * 3600)
    work()
    assert health(flow) == OK


def test_a_backlog_behind_a_dead_receiver_is_counted_whole(flow):
    flow.routes["/sink"] = DOWN
    flow.create({"first_poll": "run", "fires_on": ["created", "updated"]}, [flow.step(retry=PATIENT)])
    flow.poll(records(*range(60)))
    flow.poll([{"id": 0, "state": "paid"}, *records(*range(1, 60))])
    assert len(flow.delivered()) < 60
    assert (health(flow)["waiting_runs"], kinds(flow)) == (61, [("retrying", 60)])
    assert parse_datetime(health(flow)["problems"][0]["next_try_at"]) < timezone.now() + timedelta(minutes=1)
    assert [run["waiting_reason"] for run in flow.runs() if not run["due_at"]] == ["turn"]


def test_polls_that_another_automations_rate_limit_holds_back_are_failing(flow, api, server, clock):
    other = Flow(api, server)
    other.create({"url": f"{server.url}/other"})
    other.routes["/other"] = Answer(status=429, headers={"Retry-After": "1800"})
    flow.create()
    flow.routes["/source"] = records(1)
    other.poll()
    flow.do("publish")
    work()
    assert (flow.polls(), health(flow)["state"], kinds(flow)) == ([], "failing", [("rate_limited", 0)])
    assert "429" in health(flow)["reason"]
    clock.shift(1900)
    work()
    assert (len(flow.polls()), health(flow)) == (1, OK)


@pytest.mark.parametrize("remedy", ["{run}/retry", "{run}/replay", "{run}/cancel", "{automation}/runs/cancel-failed"])
def test_a_failed_run_is_failing_until_someone_deals_with_it(flow, api, remedy):
    flow.routes["/sink"] = Answer(status=422)
    run = flow.run_steps([flow.step()])
    flow.routes["/sink"] = {}
    flow.do("run")
    work()
    assert (health(flow)["state"], kinds(flow)) == ("failing", [("failed", 1)])
    api.post(remedy.format(run=f"/runs/{run['id']}", automation=flow.path))
    work()
    assert health(flow) == OK


def test_a_flood_and_an_approval_need_attention(flow, api):
    flow.create({"first_poll": "run", "hold_above": 2}, [{"id": "approve", "type": "wait"}])
    flow.poll(records(1, 2, 3))
    assert (health(flow)["state"], health(flow)["reason"]) == ("needs_attention", "3 runs are held as a flood.")
    flow.do("runs/release")
    work()
    assert (health(flow)["state"], kinds(flow)) == ("needs_attention", [("approval", 3)])
    for run in api.get("/runs?waiting_reason=value")["results"]:
        api.post(f"/runs/{run['id']}/resume")
    work()
    assert health(flow) == OK


def test_runs_that_the_allowance_or_a_limit_holds_need_attention(flow):
    flow.create({"first_poll": "run", "limit": 1})
    Subscription.unscoped.update(actions_override=0)
    flow.poll(records(1, 2, 3))
    assert (health(flow)["state"], kinds(flow)) == ("needs_attention", [("allowance", 1), ("limit", 2)])


def test_a_backlog_behind_a_run_that_the_allowance_holds_is_counted_whole(flow, clock):
    flow.routes["/sink"] = DOWN
    flow.create({"first_poll": "run"}, [flow.step(retry=PATIENT), flow.step(id="second")], concurrency=1)
    flow.poll(records(1, 2, 3, 4))
    flow.routes["/sink"] = {}
    Subscription.unscoped.update(actions_override=0)
    clock.shift(2 * 3600)
    work()
    assert (health(flow)["waiting_runs"], kinds(flow)) == (4, [("allowance", 1)])


def test_later_events_of_records_that_are_held_as_a_flood_are_counted(flow):
    flow.create({"first_poll": "run", "hold_above": 2, "fires_on": ["created", "updated"]})
    flow.poll(records(1, 2, 3))
    flow.poll([{"id": 1, "state": "paid"}, *records(2, 3)])
    assert (health(flow)["waiting_runs"], kinds(flow)) == (4, [("flood", 3)])


def test_a_failure_comes_before_what_needs_attention(flow):
    flow.create({"first_poll": "run", "hold_above": 1})
    flow.poll(records(1, 2))
    flow.poll(DOWN)
    assert (health(flow)["state"], kinds(flow)) == ("failing", [("polls", 0), ("flood", 2)])


def test_delays_batches_and_failed_tests_are_no_problem(flow):
    flow.run_steps([{"id": "nap", "type": "delay", "for": "1h"}])
    assert health(flow) == OK
    flow.create({"type": "webhook"}, batch={"every": "1h"})
    flow.api.client.post(flow.do("publish")["webhook_url"], {}, "application/json")
    flow.routes["/sink"] = DOWN
    flow.do("test")
    work()
    assert ([run["status"] for run in flow.runs()], health(flow)) == (["failed", "held"], OK)


def test_automations_are_listed_by_health_within_their_account(flow, api, outsider, server):
    theirs = Flow(Api(outsider), server)
    for each in (theirs, flow):
        each.create()
        each.poll(DOWN)
    well = Flow(api, server).create()["id"]
    listed = {
        state: [each["id"] for each in api.get(f"/automations?health={state}")["results"]]
        for state in ("ok", "failing", "needs_attention")
    }
    assert listed == {"ok": [well], "failing": [flow.id], "needs_attention": []}


def test_more_failing_automations_cost_no_more_queries(flow):
    flow.routes["/sink"] = Answer(status=422)
    ids, counts = [], set()
    for _ in range(3):
        ids.append(flow.create({"first_poll": "run"})["id"])
        flow.poll(records(1))
        flow.poll(DOWN)
        with CaptureQueriesContext(connection) as queries:
            assert [len(each.problems) for each in health_by_id(ids).values()] == [2] * len(ids)
        counts.add(len(queries))
    assert len(counts) == 1


def baseline_notices(reply):
    return [notice for notice in reply["notices"] if "start no runs" in notice or "start runs" in notice]


def test_a_first_reading_that_runs_existing_records_says_so_until_its_last_page(flow):
    pagination = {"type": "next_url", "path": "next", "read": "all", "max_pages": 1}
    flow.create({"items": "data", "pagination": pagination, "first_poll": "run"})
    assert baseline_notices(flow.do("publish")) == [FIRST_RUNS_NOTICE]
    flow.routes["/last"] = {"data": records(2)}
    flow.routes["/source"] = {"data": records(1), "next": "/last"}
    flow.do("run")
    assert baseline_notices(flow.api.get(flow.path)) == [FIRST_RUNS_NOTICE]
    flow.poll()
    assert (baseline_notices(flow.api.get(flow.path)), len(flow.runs())) == ([], 2)


@pytest.mark.parametrize(("first_answer", "runs"), [(Answer(status=404), 2), ([], 0)])
def test_an_edit_says_that_existing_records_start_no_runs_only_if_they_do_not(flow, first_answer, runs):
    flow.create({"first_poll": "run"})
    flow.do("publish")
    flow.poll(first_answer)
    flow.routes["/moved"] = records(1, 2)
    flow.edit({"url": f"{flow.server.url}/moved"})
    notices = flow.do("publish")["notices"]
    flow.poll()
    assert (len(flow.runs()), any("start no runs" in notice for notice in notices)) == (runs, runs == 0)


def test_an_unfinished_baseline_is_told(flow):
    flow.create({"items": "data", "pagination": {"type": "next_url", "path": "next", "read": "all", "max_pages": 1}})
    flow.routes["/last"] = {"data": records(2)}
    flow.poll({"data": records(1), "next": "/last"})
    shown = flow.api.get(flow.path)
    assert (shown["taking_baseline"], BASELINE_NOTICE in shown["notices"], shown["health"]) == (True, True, OK)
    flow.poll()
    shown = flow.api.get(flow.path)
    assert (shown["taking_baseline"], BASELINE_NOTICE in shown["notices"]) == (False, False)
