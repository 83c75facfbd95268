import pytest

from apps.tools.registry import parse_call
from tests.support.driving import records
from tests.support.server import Answer


def test_the_api_and_the_tool_run_each_existing_record_once(flow, owner):
    flow.create({"filter": [[{"field": "id", "op": "at_least", "value": 2}]]})
    flow.do("publish")
    assert flow.fires(records(1, 2, 3)) == []
    flow.routes["/source"] = records(1, 2)
    assert flow.do("runs/backfill") == {"count": 1}
    assert flow.fires(records(1, 2, 3)) == [2]
    assert parse_call("run_existing_records", {"automation": flow.id}).run(owner) == {"started": 1}
    assert flow.fires() == [3]
    assert flow.do("runs/backfill") == {"count": 0}


@pytest.mark.parametrize(
    ("before", "after"),
    [({}, {"key": "order"}), ({"key": "order"}, {"key": ["order", "shop"]}), ({"key": "order"}, {"key": []})],
)
def test_a_record_that_ran_under_another_key_is_not_sent_again(flow, before, after):
    orders = [{"order": name, "shop": "north"} for name in "AB"]
    flow.create(before)
    flow.do("publish")
    assert flow.fires(orders[:1], "order") == []
    assert flow.fires(orders, "order") == ["B"]
    flow.edit(after)
    flow.do("publish")
    assert flow.fires(orders, "order") == []
    assert flow.do("runs/backfill") == {"count": 1}
    assert flow.fires(orders, "order") == ["A"]


def test_a_run_that_was_retried_after_the_edit_to_its_key_is_not_sent_again(flow):
    orders = [{"order": name} for name in "AB"]
    flow.routes["/gone"] = Answer("", 410)
    flow.create(steps=[flow.step(url=f"{flow.server.url}/gone")])
    flow.do("publish")
    flow.poll(orders[:1])
    flow.poll(orders)
    assert len(flow.runs("failed")) == 1
    flow.edit({"key": "order"}, steps=[flow.step()])
    flow.do("publish")
    assert flow.fires(orders, "order") == ["B"]
    assert flow.do("runs/backfill") == {"count": 1}
    assert flow.fires(orders, "order") == ["A"]


def test_with_no_baseline_the_refusal_names_the_cure(flow):
    flow.create()
    status, answer = flow.api.call("POST", f"{flow.path}/runs/backfill")
    assert (status, "first_poll: run" in str(answer)) == (400, True)
