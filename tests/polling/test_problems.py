import pytest

from apps.common.durations import DAY
from tests.support.driving import records
from tests.support.server import Answer

BLANK = Answer("")
FEED = "<rss><channel><item><guid>1</guid></item></channel></rss>"
HTML = {"Content-Type": "text/html"}


def kinds(flow):
    health = flow.api.get(flow.path)["health"]
    assert health["state"] == ("needs_attention" if health["problems"] else "ok")
    return [problem["kind"] for problem in health["problems"]]


def reason(flow):
    return flow.api.get(flow.path)["health"]["reason"]


@pytest.mark.parametrize(
    ("trigger", "source", "cause"),
    [
        ({"items": "data"}, {"payload": {"orders": records(1)}}, "lists at `payload.orders`"),
        ({"items": "data"}, [1, 2], "leave `items` out"),
        ({"items": "a.c", "format": "xml"}, "<a><b id='1'/><b id='2'/></a>", "lists at `a.b`"),
        ({"items": "li", "format": "html"}, Answer("<p>One<p>Two", headers=HTML), "no element for `li`"),
    ],
)
def test_items_that_are_wrong_from_the_start_need_attention(flow, trigger, source, cause):
    flow.create(trigger)
    for _ in range(2):
        assert flow.poll(source)["result"] == "success"
        assert (kinds(flow), cause in reason(flow)) == (["no_items"], True)


def test_correcting_items_ends_the_problem(flow):
    flow.create({"items": "data"})
    flow.do("publish")
    flow.poll({"orders": records(1)})
    flow.edit({"items": "orders"})
    flow.do("publish")
    assert kinds(flow) == []


def test_a_source_that_leaves_its_empty_list_out_loses_no_record(flow):
    flow.create({"items": "data"})
    others = {"links": [{"rel": "self"}]}
    flow.poll(others)
    assert (flow.fires(others | {"data": records(1)}), kinds(flow)) == ([1], [])
    assert (flow.fires(others), kinds(flow)) == ([], [])


@pytest.mark.parametrize("source", [{"count": 0}, {"notes": ["a"]}, {"data": None, "users": records(1)}, {"data": []}])
def test_a_source_with_no_records_yet_is_well(flow, source):
    flow.create({"items": "data"})
    flow.poll(source)
    assert kinds(flow) == []


@pytest.mark.parametrize(
    ("trigger", "source", "blank"),
    [
        ({}, records(1), BLANK),
        ({}, records(1), Answer(b"\xef\xbb\xbf \n")),
        ({"format": "feed"}, FEED, BLANK),
        ({"format": "csv"}, "id,name\n1,Ada\n", BLANK),
    ],
)
def test_a_blank_body_removes_no_record(flow, trigger, source, blank):
    flow.create(trigger | {"fires_on": ["created", "removed"]})
    flow.poll(source)
    assert ([flow.fires(blank) for _ in range(3)], kinds(flow)) == ([[], [], []], ["empty_body"])
    assert (flow.fires(source), kinds(flow)) == ([], [])


def test_a_blank_later_page_removes_no_record(flow):
    flow.create({"fires_on": "removed", "pagination": {"type": "link", "read": "all"}})
    flow.routes["/more"] = records(2)
    flow.poll(Answer(records(1), headers={"Link": '</more>; rel="next"'}))
    flow.routes["/more"] = BLANK
    assert ([flow.fires() for _ in range(3)], kinds(flow)) == ([[], [], []], ["empty_body"])


@pytest.mark.parametrize(
    ("format", "source", "emptied"),
    [
        ("json", records(1), "[]"),
        ("json", records(1), "null"),
        ("json", records(1), Answer(status=204)),
        ("ndjson", '{"id": 1}', BLANK),
    ],
)
def test_a_list_that_is_written_as_empty_removes_its_records(flow, format, source, emptied):
    flow.create({"format": format, "fires_on": "removed"})
    flow.poll(source)
    assert ([flow.fires(emptied) for _ in range(2)], kinds(flow)) == ([[], [1]], [])


def orders(name, *ids):
    return [{"id": each, "buyer": {name: "Ada"}} for each in ids]


RULE = [[{"field": "buyer.name", "op": "equals", "value": "Ada"}]]


@pytest.mark.parametrize(
    ("trigger", "step"),
    [
        ({}, {"json": {"text": "For {{ trigger.buyer.name }}"}}),
        ({"output": "order"}, {"json": "{{ order.buyer.name }}"}),
        ({}, {"if": [[RULE[0][0] | {"field": "trigger.buyer.name"}]]}),
        ({"filter": RULE}, {}),
        ({"filter": "buyer.name = 'Ada'"}, {}),
        ({"fires_on": "updated", "watch": "buyer.name"}, {}),
    ],
)
def test_a_field_that_is_in_use_and_is_renamed_needs_attention(flow, trigger, step):
    flow.create(trigger, [flow.step(**step)])
    flow.poll(orders("name", 1, 2))
    [warning] = flow.poll(orders("full_name", 1, 2, 3))["warnings"]
    assert "`buyer.name`" in warning
    flow.poll()
    assert (kinds(flow), warning in reason(flow)) == (["missing_fields"], True)


def test_an_edit_that_follows_the_new_name_ends_the_problem(flow):
    flow.create({"format": "csv"}, [flow.step(json="{{ trigger.name }}")])
    flow.poll("id,name\n1,Ada\n")
    flow.poll("id,buyer\n1,Ada\n2,Bo\n")
    assert kinds(flow) == ["missing_fields"]
    flow.edit(steps=[flow.step(json="{{ trigger.buyer }}")])
    flow.poll()
    assert kinds(flow) == []


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ([*orders("name", 1), {"id": 2, "buyer": {}}], {"buyer": {}}),
        (orders("name", 1), {"buyer": None}),
        (orders("name", 1), {"buyer": {"name": None}}),
        ([{"id": 1, "buyer": {"name": "Ada"}, "unused": 1}], {"buyer": {"name": "Bo"}}),
    ],
)
def test_a_field_that_is_optional_null_or_unused_is_not_missing(flow, first, later):
    flow.create({}, [flow.step(json={"name": "{{ trigger.buyer.name }}"})])
    flow.poll(first)
    assert (flow.poll([{"id": 9} | later])["warnings"], kinds(flow)) == ([], [])


def test_a_field_that_comes_back_is_optional_from_then_on(flow):
    flow.create({}, [flow.step(json={"name": "{{ trigger.buyer.name }}"})])
    seen = []
    for number, name in enumerate(["name", "other", "name", "other"]):
        flow.poll(orders(name, number))
        seen.append(kinds(flow))
    assert seen == [[], ["missing_fields"], [], []]


def test_a_listing_that_is_all_new_needs_attention_for_a_week(flow, clock):
    flow.create({"fires_on": "updated"})
    flow.poll(records(*range(10)))
    flow.poll(records(*range(5, 15)))
    assert kinds(flow) == []
    flow.poll(records(*range(20, 30)))
    clock.shift(6 * DAY)
    flow.poll(records(*range(21, 31)))
    assert kinds(flow) == ["overflow"]
    clock.shift(2 * DAY)
    assert kinds(flow) == []


def test_only_the_poll_that_found_all_records_new_says_so(flow):
    flow.create({"fires_on": "updated"})
    flow.poll(records(*range(10)))
    assert [len(flow.poll(records(*range(10, 20)))["warnings"]) for _ in range(2)] == [1, 0]


def test_a_dismissed_problem_returns_only_after_it_has_ended(flow, clock):
    flow.create({"fires_on": "updated"})
    flow.poll(records(*range(10)))
    flow.poll(records(*range(10, 20)))
    assert flow.api.call("POST", f"{flow.path}/dismiss", {"kind": "polls"})[0] == 400
    assert flow.api.post(f"{flow.path}/dismiss", {"kind": "overflow"})["health"]["state"] == "ok"
    seen = []
    for days, first in ((5, 20), (5, 30), (8, 40)):
        clock.shift(days * DAY)
        flow.poll(records(*range(first, first + 10)))
        seen.append(kinds(flow))
    assert seen == [[], [], ["overflow"]]
    flow.do("reset")
    assert kinds(flow) == []


def test_different_records_with_one_key_need_attention(flow):
    flow.create()
    flow.poll(records(1, 1))
    assert kinds(flow) == []
    flow.poll([{"id": 2, "line": 1}, {"id": 2, "line": 2}])
    assert (kinds(flow), "share the key 2" in reason(flow)) == (["shared_key"], True)


def test_pages_that_the_source_refuses_need_attention(flow):
    flow.create({"pagination": {"type": "page", "param": "page", "read": "all"}})
    flow.poll(lambda request: records(1) if request.query.get("page", "1") == "1" else Answer(status=422))
    assert (kinds(flow), "refuses to list more" in reason(flow)) == (["overflow"], True)
