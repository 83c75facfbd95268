import random

import pytest
from django.utils import timezone

from apps.runs.models import Run
from apps.runs.tasks import wake_stranded_followers
from tests.support.driving import Receiver, records, work, work_for
from tests.support.server import Answer, in_turn

DOWN, REFUSED = Answer("", 503), Answer("", 422)
LATER = {"initial_interval": "10s", "backoff": 1}
CHANGES = {"fires_on": ["created", "updated", "removed"]}


@pytest.fixture
def sink(flow):
    flow.routes["/sink"] = Receiver()
    return flow.routes["/sink"]


def order(state, id=1):
    return {"id": id, "state": state}


def refusing(state, answer):
    return lambda body: body.get("state") == state and answer


def states(sink, id=1):
    return [body["state"] for body in sink.accepted if body["id"] == id]


def standing(flow):
    return [run["waiting_reason"] or run["status"] for run in reversed(flow.runs())]


def test_later_events_wait_for_a_retry_and_other_records_do_not(flow, sink, clock):
    sink.refusal = refusing("paid", DOWN)
    flow.create(CHANGES, [flow.step(retry=LATER)])
    for listing in ([], [order("paid")], [order("packed")], [order("shipped"), order("new", 2)]):
        flow.poll(listing)
    assert sorted(standing(flow)) == ["retry", "succeeded", "turn", "turn"]
    sink.recover()
    work_for(clock, 15, 15)
    assert states(sink) == ["paid", "packed", "shipped"]


def test_runs_of_one_record_that_are_queued_together_are_never_in_flight_together(flow, sink):
    flow.create(CHANGES)
    for listing in ([], *([order(n)] for n in range(30))):
        flow.routes["/source"] = listing
        flow.do("run")
    assert work(rounds=1)["runs"] == 1
    work()
    assert states(sink) == list(range(30))


@pytest.mark.parametrize("step", [{"type": "delay", "for": "1h"}, {"type": "wait"}, {"type": "poll", "max_wait": "1h"}])
def test_a_later_event_goes_ahead_while_an_earlier_one_sleeps(flow, server, sink, step):
    flow.routes["/job"] = {"done": False}
    url = {"url": f"{server.url}/job"} if step["type"] == "poll" else {}
    flow.create(CHANGES, [{"id": "nap", "if": "trigger.state = 'paid'", **step, **url}, flow.step()])
    flow.poll([])
    flow.routes["/source"] = [order("paid")]
    flow.do("run")
    flow.poll([order("shipped")])
    assert states(sink) == ["shipped"]


def test_a_later_event_waits_while_an_until_repeats_a_write(flow, sink):
    flow.create(CHANGES, [flow.step(until="done = true", retry=LATER)])
    for listing in ([], [order("paid")], [order("shipped")]):
        flow.poll(listing)
    assert standing(flow) == ["job", "turn"]


def test_cancelling_a_run_lets_the_next_go_but_not_past_an_earlier_one(flow, api, sink):
    sink.refusal = refusing("paid", DOWN)
    flow.create(CHANGES, [flow.step(retry=LATER)])
    for listing in ([], [order("paid")], [order("packed")], [order("shipped")]):
        flow.poll(listing)
    _, packed, paid = flow.runs()
    api.post(f"/runs/{packed['id']}/cancel")
    work()
    assert states(sink) == []
    api.post(f"/runs/{paid['id']}/cancel")
    work()
    assert states(sink) == ["shipped"]


def test_an_update_waits_for_its_record_to_be_released_from_a_flood(flow, sink):
    flow.create(CHANGES | {"hold_above": 1})
    for listing in ([], [order("new"), order("new", 2)], [order("paid"), order("new", 2)]):
        flow.poll(listing)
    flow.do("runs/release")
    work()
    assert states(sink) == ["new", "paid"]


def test_a_run_behind_one_that_has_vanished_is_woken(flow, sink):
    sink.refusal = refusing("paid", DOWN)
    flow.create(CHANGES, [flow.step(retry=LATER)])
    for listing in ([], [order("paid")], [order("shipped")]):
        flow.poll(listing)
    Run.unscoped.filter(waiting_reason="retry").delete()
    wake_stranded_followers(timezone.now())
    work()
    assert states(sink) == ["shipped"]


def test_a_superseded_run_is_sent_only_by_its_own_retry(flow, api, sink):
    sink.refusal = refusing("paid", REFUSED)
    flow.create(CHANGES)
    for listing in ([], [order("paid")], [order("shipped")]):
        flow.poll(listing)
    sink.recover()
    shipped, paid = flow.runs()
    assert (paid["status"], paid["superseded_by"], flow.do("runs/retry")["count"]) == ("failed", shipped["id"], 0)
    flow.poll()
    assert states(sink) == ["shipped"]
    api.post(f"/runs/{paid['id']}/retry")
    work()
    assert (states(sink), flow.runs()[1]["superseded_by"]) == (["shipped", "paid"], None)


def test_a_removal_supersedes_a_failed_update(flow, sink):
    sink.refusal = lambda body: body["type"] == "updated" and REFUSED
    flow.create(CHANGES, [flow.step(json={"type": "{{ event.type }}"})])
    other = order("new", 2)
    for listing in ([order("new"), other], [order("paid"), other], [other], [other], [other]):
        flow.poll(listing)
    assert (sink.accepted, flow.do("runs/retry")["count"]) == ([{"type": "removed"}], 0)


def test_a_later_run_that_delivers_nothing_supersedes_nothing(flow, sink):
    sink.refusal = refusing("paid", REFUSED)
    flow.create(CHANGES, [{"id": "paid", "type": "condition", "when": "trigger.state = 'paid'"}, flow.step()])
    for listing in ([], [order("paid")], [order("shipped")]):
        flow.poll(listing)
    sink.recover()
    flow.poll()
    assert states(sink) == ["paid"]


def test_a_later_run_that_delivered_one_step_is_not_overwritten_there(flow, sink):
    sink.refusal = refusing("paid", REFUSED)
    flow.routes["/second"] = REFUSED
    flow.create(CHANGES, [flow.step(), flow.step("second")])
    for listing in ([], [order("paid")], [order("shipped")]):
        flow.poll(listing)
    sink.recover()
    flow.poll()
    assert states(sink) == ["shipped"]


def test_a_run_that_was_overtaken_in_its_sleep_and_then_fails_is_superseded(flow, sink, clock):
    sink.refusal = refusing("paid", REFUSED)
    flow.create(CHANGES, [{"id": "nap", "type": "delay", "for": "1m", "if": "trigger.state = 'paid'"}, flow.step()])
    for listing in ([], [order("paid")], [order("shipped")]):
        flow.poll(listing)
    work_for(clock, 61, 61)
    sink.recover()
    flow.poll()
    assert (states(sink), standing(flow)) == (["shipped"], ["failed", "succeeded"])


def test_the_same_key_at_another_url_is_another_record(flow, server, sink):
    sink.refusal = refusing("here", REFUSED)
    flow.routes["/other"] = []
    flow.create({"url": [f"{server.url}/source", f"{server.url}/other"], "first_poll": "run"})
    flow.poll([order("here")])
    flow.routes["/other"] = [order("there")]
    flow.poll()
    sink.recover()
    flow.poll()
    assert states(sink) == ["there", "here"]


def test_changes_of_a_whole_response_keep_their_order(flow, sink, clock):
    sink.refusal = refusing("down", DOWN)
    flow.create({"fires_on": "response_changed"}, [flow.step(json="{{ trigger.body }}", retry=LATER)])
    for state in ("up", "down", "up"):
        flow.poll(order(state))
    sink.recover()
    work_for(clock, 15, 15)
    assert states(sink) == ["down", "up"]


def test_concurrency_one_keeps_all_records_in_order_through_retries(flow, sink, clock):
    turns = in_turn(None, DOWN, None, DOWN, DOWN, None)
    sink.refusal = turns
    flow.create({"first_poll": "run", "sort": "id"}, [flow.step(retry=LATER)], concurrency=1)
    flow.poll(records(1, 2, 3, 4))
    flow.poll(records(1, 2, 3, 4, 5))
    assert standing(flow) == ["succeeded", "retry", "turn", "turn", "turn"]
    work_for(clock, 60, 15)
    assert sink.accepted == records(1, 2, 3, 4, 5)


def test_concurrency_one_sends_an_overtaken_failure_only_when_asked(flow, sink):
    sink.refusal = in_turn(REFUSED, None)
    flow.create({"first_poll": "run", "sort": "id"}, concurrency=1)
    flow.poll(records(1, 2))
    flow.poll()
    assert sink.accepted == records(2)
    flow.do("runs/retry")
    work()
    assert sink.accepted == records(2, 1)


@pytest.mark.parametrize("seed", range(4))
def test_no_mix_of_failures_and_retries_delivers_a_stale_version(flow, sink, clock, seed):
    chance = random.Random(seed)
    sink.refusal = lambda body: chance.choice([None, None, DOWN, REFUSED])
    flow.create(CHANGES | {"first_poll": "run"}, [flow.step(retry=LATER | {"max_attempts": 3})])
    versions = [0] * 6
    for _ in range(25):
        versions = [version + chance.randrange(2) for version in versions]
        flow.routes["/source"] = [order(version, id) for id, version in enumerate(versions)]
        flow.do(chance.choice(["run", "run", "runs/retry"]))
        clock.shift(chance.randrange(8))
        work(rounds=chance.randrange(3))
    sink.recover()
    flow.poll()
    flow.do("runs/retry")
    work()
    for id, version in enumerate(versions):
        assert states(sink, id) == sorted(set(states(sink, id)))
        assert states(sink, id)[-1] == version


DAILY = {"every": "daily"}


def test_a_batch_waits_for_the_retry_of_an_earlier_one(flow, sink, clock):
    sink.refusal = lambda body: body == [order("paid")] and DOWN
    flow.create(CHANGES, [flow.step(retry=LATER)], batch=DAILY)
    for listing in ([], [order("paid")], [order("shipped")]):
        flow.poll(listing)
    assert standing(flow) == ["retry", "turn"]
    sink.recover()
    work_for(clock, 15, 15)
    assert sink.accepted == [[order("paid")], [order("shipped")]]


def test_once_batch_is_taken_away_runs_wait_for_the_retry_of_the_last_one(flow, sink, clock):
    sink.refusal = lambda body: body == [order("paid")] and DOWN
    flow.create(CHANGES, [flow.step(retry=LATER)], batch=DAILY)
    for listing in ([], [order("paid")]):
        flow.poll(listing)
    flow.edit(batch=None)
    for state in ("shipped", "delivered"):
        flow.poll([order(state)])
    assert standing(flow) == ["retry", "turn", "turn"]
    sink.recover()
    work_for(clock, 60, 15)
    assert sink.accepted == [[order("paid")], order("shipped"), order("delivered")]


def test_a_failed_batch_holds_back_no_later_one_and_is_not_superseded(flow, sink):
    sink.refusal = lambda body: body == [order("paid")] and REFUSED
    flow.create(CHANGES, batch=DAILY)
    for listing in ([], [order("paid")], [order("paid"), order("new", 2)]):
        flow.poll(listing)
    sink.recover()
    flow.do("runs/retry")
    work()
    assert sink.accepted == [[order("new", 2)], [order("paid")]]


@pytest.fixture
def update_behind_a_flood(flow, sink):
    flow.create(CHANGES | {"hold_above": 2, "sort": "id"}, batch=DAILY)
    flow.do("publish")
    others = [order("new", 2), order("new", 3)]
    for listing in ([], [order("paid"), *others], [order("shipped"), *others, order("new", 4)]):
        flow.poll(listing)
    assert sink.accepted == [[order("new", 4)]]
    sink.accepted.clear()


@pytest.mark.parametrize(
    ("verb", "released"), [("release", [order("paid"), order("new", 2), order("new", 3)]), ("discard", [])]
)
def test_a_batch_leaves_out_an_event_until_its_turn_has_come(flow, sink, update_behind_a_flood, verb, released):
    flow.do(f"runs/{verb}")
    flow.poll()
    assert sink.accepted == [[*released, order("shipped")]]


def test_an_event_that_the_last_batch_left_out_runs_by_itself_in_its_turn(flow, sink, update_behind_a_flood):
    flow.edit(batch=None)
    flow.do("publish")
    work()
    assert sink.accepted == []
    flow.do("runs/release")
    work()
    assert states(sink) == ["paid", "shipped"]
