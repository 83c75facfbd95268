from datetime import timedelta
from email.utils import format_datetime

import pytest
from django.utils import timezone

from tests.support.server import Answer

BOTH = {"fires_on": ["created", "updated"]}
OLD = "2020-05-01T10:00:00Z"


def events(flow):
    return sorted((run["event"]["type"], run["trigger"]["id"], run["event"]["previous"]) for run in flow.runs())


@pytest.mark.parametrize("field", ["created_at", "createdAt", "created"])
def test_a_request_for_changes_tells_an_old_records_first_edit_from_a_new_record(flow, clock, field):
    flow.create(BOTH | {"query": {"since": "{{ poll.last_success_at }}"}})
    flow.poll([])
    clock.shift(5)
    flow.poll([{"id": 1, field: OLD}, {"id": 2, field: timezone.now().isoformat()}, {"id": 3}])
    assert events(flow) == [("created", 2, None), ("created", 3, None), ("updated", 1, None)]


def test_without_created_at_an_unknown_record_is_new_whatever_its_age(flow):
    flow.create(BOTH)
    flow.poll([])
    flow.poll([{"id": 1, "created_at": OLD}])
    assert events(flow) == [("created", 1, None)]


def test_an_old_record_that_turns_up_starts_no_run_for_new_ones(flow):
    flow.create({"created_at": "meta.born"})
    flow.poll([])
    assert flow.fires([{"id": 1, "meta": {"born": OLD}}]) == []


def test_a_record_created_during_the_baseline_fires_although_the_baseline_lists_it(flow):
    flow.create({"created_at": "at"})
    report = flow.poll(lambda request: [{"id": 1, "at": OLD}, {"id": 2, "at": timezone.now().isoformat()}])
    assert (report["baseline"], flow.fires()) == (True, [2])


@pytest.mark.parametrize(
    "spell",
    [
        pytest.param(lambda now: f"{now:%Y-%m-%d}", id="a day"),
        pytest.param(lambda now: f"{now:%Y-%m-%dT%H:%MZ}", id="a minute"),
        pytest.param(lambda now: f"{now:%Y-%m-%dT%H:%M:%SZ}", id="a second"),
        pytest.param(lambda now: int(now.timestamp()), id="epoch seconds"),
        pytest.param(lambda now: f"{now - timedelta(hours=8):%Y-%m-%d %H:%M:%S}", id="local time in the west"),
        pytest.param(lambda now: f"{now + timedelta(hours=9):%Y-%m-%d %I:%M:%S %p}", id="local time in the east"),
    ],
)
def test_a_rough_time_neither_hides_a_new_record_nor_fires_an_old_one(flow, spell):
    flow.create({"created_at": "at"})
    listing = [{"id": 1, "at": spell(timezone.now())}]
    flow.poll(listing)
    assert flow.fires([*listing, {"id": 2, "at": spell(timezone.now())}]) == [2]


def test_the_baselines_time_is_by_the_sources_clock(flow, clock):
    def source_now():
        return timezone.now() - timedelta(minutes=10)

    flow.create({"created_at": "at"})
    flow.poll(Answer([], headers={"Date": format_datetime(source_now(), usegmt=True)}))
    clock.shift(5)
    assert flow.fires([{"id": 1, "at": source_now().isoformat()}]) == [1]


@pytest.mark.parametrize("trigger", [{}, {"key": "Id"}])
def test_a_tables_key_is_found_in_any_letter_case(flow, trigger):
    flow.create({"format": "csv"} | trigger)
    assert flow.poll("iD,name\n1,a\n")["warnings"] == []
    assert flow.fires("iD,name\n1,edited\n2,b\n", "name") == ["b"]


ORDERS = "who,item\nAda,pen\nBo,ink\nBo,ink\n"


def test_each_of_equal_rows_with_no_key_is_a_record(flow):
    flow.create({"format": "csv"})
    assert flow.fires(ORDERS, "who") == []
    assert flow.fires(ORDERS + "Bo,ink\nAda,pen\nCy,mug\nCy,mug\n", "who") == ["Bo", "Cy", "Cy", "Ada"]
    assert flow.fires("who,item\nCy,mug\nBo,ink\nAda,pen\nBo,ink\nCy,mug\n", "who") == []


def test_a_first_poll_runs_each_of_equal_rows(flow):
    flow.create({"format": "csv", "first_poll": "run"})
    assert flow.fires(ORDERS, "who") == ["Bo", "Bo", "Ada"]


def test_one_of_two_equal_rows_can_be_removed(flow):
    flow.create({"format": "csv", "fires_on": ["removed"]})
    flow.poll(ORDERS)
    flow.poll("who,item\nAda,pen\nBo,ink\n")
    assert flow.fires(field="who") == ["Bo"]


@pytest.mark.parametrize("trigger", [{"key": "who"}, {"watch": ["who", "item"]}])
def test_equal_rows_are_one_record_under_key_or_watch(flow, trigger):
    flow.create({"format": "csv", "first_poll": "run"} | trigger)
    assert flow.fires(ORDERS, "who") == ["Bo", "Ada"]


def test_equal_rows_that_watch_had_merged_do_not_fire_when_it_goes(flow):
    flow.create({"format": "csv", "watch": ["who"]})
    flow.poll(ORDERS)
    flow.edit({"watch": []})
    assert flow.fires(ORDERS + "Cy,mug\nCy,mug\n", "who") == ["Cy", "Cy"]
    assert flow.fires(ORDERS + "Cy,mug\nCy,mug\nBo,ink\n", "who") == ["Bo"]
