import time
from collections import Counter
from itertools import pairwise

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from apps.polling.claim import make_due
from apps.polling.commit import commit_polls
from apps.runs.lanes import FIRST_INTERVAL, interval_after_success
from apps.runs.models import Lane, Run
from apps.runs.queues import lane_delays, release_due_lanes
from tests.support.driving import Api, Flow, Receiver, records, work, work_for
from tests.support.server import Answer, Server, in_turn

DOWN = Answer("", 503)
PAUSE = Answer("", 429, {"Retry-After": "60"})


@pytest.fixture
def sink(flow):
    flow.routes["/sink"] = Receiver()
    return flow.routes["/sink"]


def backfill(flow, count, **step):
    flow.create({"first_poll": "run", "sort": "id"}, [flow.step(**{"retry": {}} | step)])
    flow.poll(records(*range(count)))


def requests(flow, path="/sink"):
    return len(flow.server.received(path))


def statuses():
    return Counter(Run.unscoped.values_list("status", flat=True))


def delay(flow):
    [found] = lane_delays([flow.id], timezone.now())[flow.id]
    return found


def test_a_healthy_run_writes_to_no_lane(flow, sink):
    with CaptureQueriesContext(connection) as queries:
        backfill(flow, 3)
    assert len(sink.accepted) == 3
    assert [query["sql"] for query in queries if "runs_lane" in query["sql"] and "SELECT" not in query["sql"]] == []
    assert not Lane.unscoped.exists()


def test_a_dead_receiver_is_only_probed_and_the_backlog_drains_at_once(flow, sink, clock):
    sink.refusal = lambda body: DOWN
    backfill(flow, 100, retry={"max_attempts": 2})
    assert requests(flow) == 30
    assert (delay(flow).reason, delay(flow).runs, delay(flow).error) == ("failing", 100, "127.0.0.1 answered 503.")
    assert {(run["waiting_reason"], "503" in run["error"]) for run in flow.runs()} == {("retry", True)}
    work_for(clock, 600, 10)
    assert 10 <= requests(flow) - 30 <= 30
    sink.recover()
    work_for(clock, 40, 10)
    assert (statuses(), len(sink.accepted), lane_delays([flow.id], timezone.now())) == ({"succeeded": 100}, 100, {})
    work_for(clock, 600, 300)
    assert not Lane.unscoped.exists()


@pytest.mark.parametrize(
    ("count", "retry"), [(1, {"max_attempts": 12}), (3, {"initial_interval": "1h", "max_attempts": 2})]
)
def test_a_few_runs_in_long_pauses_are_probed_every_minute_for_free(flow, sink, clock, count, retry):
    sink.refusal = lambda body: DOWN
    backfill(flow, count, retry=retry)
    work_for(clock, 1200, 30)
    assert requests(flow) >= 20
    sink.recover()
    work_for(clock, 60, 30)
    assert statuses() == {"succeeded": count}


def test_a_lone_run_keeps_to_the_pauses_that_its_step_sets(flow, sink, clock):
    sink.refusal = lambda body: DOWN
    backfill(flow, 1, retry={"initial_interval": "1h"})
    work_for(clock, 1800, 100)
    assert requests(flow) == 1


def test_probed_runs_still_run_out_of_attempts(flow, sink, clock):
    sink.refusal = lambda body: DOWN
    backfill(flow, 6, retry={"max_attempts": 2})
    work_for(clock, 100, 10)
    assert (statuses(), requests(flow)) == ({"failed": 6}, 12)


@pytest.mark.parametrize(("bad", "seconds"), [(10, 0), (60, 30)])
def test_records_that_fail_by_themselves_hold_up_no_others(flow, sink, clock, bad, seconds):
    sink.refusal = lambda body: body["id"] < bad and DOWN
    backfill(flow, bad)
    work_for(clock, 300, 30)
    flow.poll(records(*range(bad + 3)))
    work_for(clock, seconds, 30)
    assert len(sink.accepted) == 3


def test_a_test_run_passes_the_breaker_and_leaves_it_alone(flow, sink):
    sink.refusal = lambda body: DOWN
    backfill(flow, 40)
    # On a slow machine a probe would find the receiver well, and close the breaker.
    Lane.unscoped.update(probe_at=time.time() + 3600)
    sink.recover()
    flow.do("test", {"records": 1})
    work()
    assert (len(sink.accepted), delay(flow).runs) == (1, 40)


@pytest.mark.parametrize(
    "answer",
    [
        lambda: PAUSE,
        lambda: Answer("", 403, {"Retry-After": "60"}),
        lambda: Answer("", 400, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(int(time.time()) + 60)}),
    ],
)
def test_a_rate_limit_pauses_the_origin_for_as_long_as_it_asks(flow, sink, clock, answer):
    sink.refusal = lambda body: answer()
    backfill(flow, 30, retry={"max_attempts": 2})
    sink.recover()
    assert (delay(flow).reason, delay(flow).runs) == ("limited", 20)
    assert (delay(flow).until - timezone.now()).total_seconds() == pytest.approx(59, abs=3)
    work_for(clock, 50, 25)
    assert requests(flow) == 10
    work_for(clock, 15)
    assert (statuses(), requests(flow)) == ({"succeeded": 30}, 40)


def test_a_pause_holds_the_accounts_polls_and_steps_and_nobody_elses(flow, api, server, outsider, clock):
    flow.routes |= {"/limited": PAUSE, "/sink": {}, "/listing": []}
    flow.run_steps([flow.step("limited")])
    neighbour, stranger, poller = Flow(api, server), Flow(Api(outsider), server), Flow(api, server)
    poller.create({"url": f"{server.url}/listing"}, schedule={"every": "1h"})
    poller.do("publish")
    assert neighbour.run_steps([flow.step()])["waiting_reason"] == "retry"
    assert stranger.run_steps([flow.step()])["status"] == "succeeded"
    with Server({"/sink": {}}) as elsewhere:
        assert Flow(api, elsewhere).run_steps([flow.step(url=f"{elsewhere.url}/sink")])["status"] == "succeeded"
    assert (requests(flow, "/listing"), poller.polls(), delay(poller).holds_poll) == (0, [], True)
    clock.shift(60)
    work_for(clock, 3)
    assert (neighbour.advance()["status"], requests(flow, "/listing")) == ("succeeded", 1)


def test_a_limit_that_names_no_time_slows_only_its_step(flow, api, server, clock):
    flow.routes |= {"/limited": Answer("", 429), "/sink": {}}
    run = flow.run_steps([flow.step("limited", retry={"max_attempts": 3})])
    assert (run["status"], Flow(api, server).run_steps([flow.step()])["status"]) == ("waiting", "succeeded")
    work_for(clock, 10)
    assert (flow.advance()["status"], requests(flow, "/limited")) == ("failed", 3)


@pytest.mark.parametrize("headers", [{}, {"Retry-After": "1"}])
def test_waiting_out_a_rate_limit_uses_no_attempts(flow, sink, clock, headers):
    sink.refusal = lambda body: Answer("", 429, headers)
    backfill(flow, 40, retry={"max_attempts": 2})
    work_for(clock, 20, 4)
    sink.recover()
    work_for(clock, 20)
    assert statuses() == {"succeeded": 40}


@pytest.mark.parametrize(
    ("other", "failed"),
    [
        ({"status": "waiting", "waiting_reason": "retry"}, 0),
        ({"status": "waiting", "waiting_reason": "timer"}, 1),
    ],
)
def test_a_run_that_is_refused_twice_in_a_row_uses_attempts_only_if_it_is_alone(flow, sink, clock, other, failed):
    sink.refusal = lambda body: Answer("", 429) if body["id"] else None
    backfill(flow, 2, retry={"max_attempts": 2})
    Run.unscoped.filter(status="succeeded").update(**other)
    work_for(clock, 20, 4)
    assert statuses()["failed"] == failed


def test_every_poll_gets_through_a_limit_that_has_room_for_few(flow, api, server, clock):
    windows, served = Counter(), set()

    def limited(request):
        window, into = divmod(time.time(), 20)
        windows[window] += 1
        if windows[window] > 4:
            return Answer("", 429, {"Retry-After": f"{20 - into:.1f}"})
        served.add(request.query["n"])
        return []

    flow.routes["/source"] = limited
    for n in range(12):
        flow.create({"query": {"n": n}}, schedule={"every": "5s"})
        flow.do("publish")
    work_for(clock, 100, 5)
    assert len(served) == 12


def test_a_poll_that_is_called_before_it_has_let_go_of_its_lease_is_made(flow, api, server, clock, monkeypatch):
    flow.routes |= {"/limited": PAUSE, "/source": []}
    Flow(api, server).run_steps([flow.step("limited")])
    flow.create(schedule={"every": "1h"})
    flow.do("publish")

    def call_and_commit(commits):
        clock.shift(61)
        make_due(release_due_lanes(timezone.now()), timezone.now())
        return commit_polls(commits)

    monkeypatch.setattr("apps.polling.commit.commit_polls", call_and_commit)
    work()
    assert requests(flow, "/source") == 1


def test_a_status_trigger_does_not_take_a_pause_for_an_outage(flow, api, server, clock):
    flow.routes |= {"/limited": PAUSE, "/source": {}}
    flow.create({"fires_on": "status_changed"}, schedule={"every": "10s"})
    flow.do("publish")
    work()
    Flow(api, server).run_steps([flow.step("limited")])
    work_for(clock, 90, 10)
    assert flow.runs() == []


def timed(flow, *paths):
    times = []
    flow.routes |= dict.fromkeys(paths, lambda request: times.append(time.time()) or [])
    return times


def shortest_gap(times):
    return min(later - earlier for earlier, later in pairwise(times))


def test_a_rate_spaces_requests_and_waiting_for_it_is_no_failure(flow, clock):
    times = timed(flow, "/sink")
    backfill(flow, 5, rate="6/m", retry={"max_attempts": 1})
    assert {(run["waiting_reason"], run["error"]) for run in flow.runs("waiting")} == {("rate", None)}
    assert (delay(flow).reason, delay(flow).runs) == ("rate", 4)
    work_for(clock, 50, 2.5)
    assert (len(times), shortest_gap(times) > 9, statuses()) == (5, True, {"succeeded": 5})


def test_a_connections_rate_is_shared_in_turn_by_steps_and_polls(flow, api, server, clock):
    times = timed(flow, "/sink", "/other", "/listing")
    api.post("/connections", {"name": "shop", "type": "bearer", "token": "s3cret", "hosts": "127.0.0.1", "rate": "6/m"})
    backfill(flow, 20, connection="shop")
    other, poller = Flow(api, server), Flow(api, server)
    other.run_steps([flow.step("other", connection="shop")])
    poller.create({"url": f"{server.url}/listing", "connection": "shop"}, schedule={"every": "1h"})
    poller.do("publish")
    work_for(clock, 45, 2.5)
    assert (requests(flow, "/other"), requests(flow, "/listing"), shortest_gap(times) > 9) == (1, 1, True)


def test_a_slow_step_does_not_impose_its_pace_on_its_connection(flow, api, server):
    api.post(
        "/connections", {"name": "shop", "type": "bearer", "token": "s3cret", "hosts": "127.0.0.1", "rate": "99/s"}
    )
    flow.routes |= {"/sink": {}, "/other": {}}
    slow = flow.step(json="{{ item }}", connection="shop", rate="1/s")
    other = [{"id": "nap", "type": "delay", "for": "0.3s", "needs": []}, flow.step("other", connection="shop")]
    flow.create({"type": "manual"}, [{"id": "loop", "type": "for_each", "items": [1, 2], "steps": [slow]}, *other])
    # A run that someone asked for waits for its rate in the worker.
    flow.do("test")
    work()
    assert [request.path for request in server.requests] == ["/sink", "/other", "/sink"]


def test_a_triggers_rate_spaces_its_pages(flow):
    times = []
    pages = {"1": records(1), "2": records(2), "3": records(3)}
    flow.routes["/source"] = lambda request: times.append(time.time()) or pages.get(request.query["page"], [])
    flow.create({"rate": "10/s", "pagination": {"type": "page", "param": "page", "read": "all"}})
    assert flow.poll()["records"] == 3
    assert times[-1] - times[0] > 0.2


def test_publishing_without_the_rate_lets_the_backlog_go(flow, sink):
    backfill(flow, 5, rate="1/h")
    flow.edit(steps=[flow.step()])
    flow.do("publish")
    work()
    assert len(sink.accepted) == 5


def test_a_loop_at_a_rate_sends_each_element_once(flow, sink, clock):
    inner = flow.step(json="{{ item }}", rate="6/m")
    flow.run_steps([{"id": "loop", "type": "for_each", "items": [1, 2, 3], "steps": [inner]}])
    work_for(clock, 30, 5)
    assert (flow.advance()["status"], sink.accepted) == ("succeeded", [1, 2, 3])


def test_a_poll_step_that_meets_a_pause_goes_on_after_it(flow, server, clock):
    flow.routes["/job"] = in_turn({"done": False}, PAUSE, {"done": True})
    flow.run_steps([{"id": "job", "type": "poll", "url": f"{server.url}/job", "max_wait": "5m"}])
    work_for(clock, 80, 10)
    assert flow.advance()["steps"][0]["output"]["done"] is True


def intervals_between(longest, shortest):
    intervals = [longest]
    while intervals[-1] > shortest:
        intervals.append(interval_after_success(intervals[-1]))
    return intervals


@pytest.mark.parametrize(("interval", "seconds"), [(0.3, 45), (1, 90), (5, 300)])
def test_the_pace_comes_back_soon_after_a_limit_has_gone(interval, seconds):
    assert sum(intervals_between(interval, FIRST_INTERVAL)) < seconds


@pytest.mark.parametrize("allowed_interval", [0.005, 0.1, 2.5])
def test_a_limit_that_stays_is_met_by_under_three_requests_in_a_hundred(allowed_interval):
    assert len(intervals_between(2 * allowed_interval, allowed_interval)) > 100 / 3
