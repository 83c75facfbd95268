import pytest

from apps.common.durations import DAY, HOUR
from tests.polling.support import DOWN
from tests.support.driving import records, work, work_for
from tests.support.server import Answer, in_turn

REFUSED = Answer("no", 422)


def ids(flow):
    return [record["id"] for record in flow.delivered()]


@pytest.mark.parametrize(
    ("sort", "values", "order"),
    [
        ("v", ["10", 9, None, "2"], [3, 1, 0, 2]),
        ("-v", ["b", "", "c", "a"], [2, 0, 3, 1]),
        ("v", ["2027-01-01T09:00:00Z", "2027-01-01T10:00:00+02:00"], [1, 0]),
    ],
)
def test_runs_start_in_sorted_order(flow, sort, values, order):
    flow.create({"sort": sort, "first_poll": "run"}, concurrency=1)
    flow.poll([{"id": n, "v": value} for n, value in enumerate(values)])
    assert ids(flow) == order


def test_what_the_limit_holds_starts_oldest_first_whatever_the_source_does(flow):
    flow.create({"limit": 2, "first_poll": "run"})
    assert flow.fires(records(1, 2, 3, 4, 5)) == [1, 2]
    assert {run["held_reason"] for run in flow.runs("held")} == {"limit"}
    assert flow.fires(records(6, 7)) == [3, 4]
    assert flow.fires(DOWN) == [5, 6]
    assert flow.fires([]) == [7]


def test_what_the_limit_holds_starts_when_the_trigger_stops_polling(flow):
    flow.create({"limit": 1, "first_poll": "run"})
    flow.poll(records(1, 2))
    flow.document["trigger"] = {"type": "manual"}
    flow.edit()
    work()
    assert ids(flow) == [1, 2]


@pytest.mark.parametrize(("verb", "fired"), [("release", [3, 4, 5]), ("discard", [])])
def test_a_flood_waits_for_a_decision_and_later_records_do_not(flow, verb, fired):
    flow.create({"hold_above": 2, "first_poll": "run"})
    assert flow.fires(records(1, 2)) == [1, 2]
    assert flow.fires(records(3, 4, 5)) == []
    assert flow.fires(records(3, 4, 5, 6)) == [6]
    assert flow.do(f"runs/{verb}") == {"count": 3}
    assert flow.fires() == fired


def test_a_failed_run_is_picked_up_at_its_failed_step_by_the_current_version(flow, server):
    flow.routes["/typo"] = REFUSED
    flow.create({"first_poll": "run"}, [flow.step("first"), flow.step(url=f"{server.url}/typo")])
    flow.poll(records(1))
    flow.edit(steps=[flow.step("first"), flow.step()])
    assert flow.fires([]) == flow.fires(DOWN) == []
    assert flow.fires(records(1)) == [1]
    assert ([run["status"] for run in flow.runs()], len(server.received("/first"))) == (["succeeded"], 1)
    assert server.received("/typo")[0].headers["Idempotency-Key"] == server.requests[-1].headers["Idempotency-Key"]


def test_scheduled_pick_ups_thin_out_and_end_but_run_now_always_makes_one(flow, clock):
    flow.routes |= {"/source": records(1), "/sink": REFUSED}
    flow.create({"first_poll": "run"}, schedule={"every": "1s"})
    flow.do("publish")

    def tries(polls, seconds):
        for _ in range(polls):
            clock.shift(seconds)
            work()
        return len(flow.delivered())

    assert 2 <= tries(8, 1) <= 4
    assert tries(1, 7 * DAY - HOUR) == 1
    tries(2, DAY)
    assert tries(2, DAY) == 0
    assert flow.fires() == [1]


@pytest.mark.parametrize("verb", ["publish", "run"])
def test_no_poll_retries_a_failed_test(flow, server, clock, verb):
    flow.routes |= {"/source": records(1), "/sink": in_turn(REFUSED, {})}
    flow.create()
    flow.do("test")
    work()
    flow.do(verb)
    work_for(clock, 2)
    assert ([run["status"] for run in flow.runs()], len(server.received("/sink"))) == (["failed"], 1)


def test_the_first_poll_after_publishing_retries_failed_runs_ahead_of_new_records(flow, server, clock):
    flow.routes |= {"/source": records(1, 2), "/gone": REFUSED}
    flow.create({"first_poll": "run", "sort": "id"}, [flow.step(url=f"{server.url}/gone")], concurrency=1)
    for _ in range(4):
        flow.poll()
    flow.routes["/source"] = records(1, 2, 3)
    flow.edit(steps=[flow.step()])
    flow.do("publish")
    work_for(clock, 2)
    assert ids(flow) == [1, 2, 3]


@pytest.mark.parametrize(
    ("before", "edit"),
    [({"key": "n"}, {"key": "sku"}), ({"key": "n"}, {"key": []}), ({"include_request": True}, {"ignore": "n"})],
)
def test_a_failed_run_is_picked_up_after_an_edit_gives_its_record_another_key(flow, before, edit):
    flow.routes["/sink"] = in_turn(REFUSED, REFUSED, REFUSED, {})
    flow.create({"first_poll": "run"} | before)
    assert flow.fires([{"n": 1, "sku": "a"}], "sku") == ["a"]
    flow.edit(edit)
    assert [flow.fires(field="sku") for _ in range(4)] == [["a"], ["a"], ["a"], []]
    assert [run["status"] for run in flow.runs()] == ["succeeded"]


def test_publishing_another_source_tells_of_the_failed_runs_that_it_leaves_behind(flow, server):
    flow.routes |= {"/sink": REFUSED, "/moved": []}
    flow.create({"first_poll": "run"})
    flow.poll(records(1))
    assert "failed" not in str(flow.do("publish")["notices"])
    flow.do("pause")
    flow.edit({"url": f"{server.url}/moved"})
    assert "Some runs have failed" in str(flow.do("publish")["notices"])


def test_a_cancelled_run_is_not_picked_up(flow, api):
    flow.routes["/sink"] = REFUSED
    flow.create({"first_poll": "run"})
    flow.fires(records(1))
    api.post(f"/runs/{flow.runs()[0]['id']}/cancel")
    assert flow.fires() == []


def test_a_record_that_reset_fires_again_is_not_picked_up_as_well(flow):
    flow.routes["/sink"] = in_turn(REFUSED, {})
    flow.create({"first_poll": "run"})
    flow.fires(records(1))
    flow.do("reset")
    assert flow.fires() == [1]
    assert flow.fires() == []


def test_retry_after_postpones_scheduled_polls_only(flow, server, clock):
    flow.routes["/source"] = in_turn(Answer("", 429, {"Retry-After": "600"}), [])
    flow.create(schedule={"every": "10s"})
    flow.do("publish")
    work()
    clock.shift(590)
    work()
    assert (len(server.requests), len(flow.polls())) == (1, 1)
    assert flow.poll()["result"] == "success"
    clock.shift(21)
    work()
    assert len(server.requests) == 3


def test_under_concurrency_one_failed_runs_are_retried_together_and_in_order(flow, clock):
    numbers = list(range(1, 13))
    flow.routes |= {"/source": records(*numbers), "/sink": REFUSED}
    flow.create({"first_poll": "run", "sort": "id"}, concurrency=1, schedule={"every": "1s"})
    flow.poll()
    flow.poll()
    flow.do("publish")
    work()
    assert ids(flow) == numbers * 3
    flow.routes["/sink"] = {}
    work_for(clock, 40)
    assert ids(flow) == numbers
    assert {run["status"] for run in flow.runs()} == {"succeeded"}


def fail_the_first_record_thrice(flow, clock):
    flow.routes |= {"/source": records(1), "/sink": REFUSED}
    flow.create({"first_poll": "run", "sort": "id"}, concurrency=1, schedule={"every": "1s"})
    flow.do("publish")
    work_for(clock, 12)


def test_under_concurrency_one_a_new_failure_is_not_retried_ahead_of_an_old_one(flow, clock):
    fail_the_first_record_thrice(flow, clock)
    flow.routes |= {"/source": records(1, 2), "/sink": in_turn(REFUSED, {})}
    work_for(clock, 40)
    assert ids(flow) == [1, 1, 1, 2, 1, 2]
    assert {run["status"] for run in flow.runs()} == {"succeeded"}


def test_an_overtaken_run_delays_no_retry_and_is_not_counted_as_retried(flow, clock):
    fail_the_first_record_thrice(flow, clock)
    flow.routes |= {"/source": records(1, 2, 3), "/sink": in_turn({}, REFUSED, {})}
    work_for(clock, 4)
    assert ids(flow) == [1, 1, 1, 2, 3, 3]
    assert flow.do("run")["retried"] == 0
