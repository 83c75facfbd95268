"""A looser filter says what it would send, before it is published."""

import pytest

from apps.automations.models import Automation
from apps.dashboard.editor.signed_state import sign
from apps.polling import rejected
from apps.polling.models import Seen
from tests.assistant.conftest import Chat
from tests.support.driving import records
from tests.support.site import client_of


def above(number):
    return {"filter": [[{"field": "id", "op": "greater_than", "value": number}]]}


@pytest.fixture
def flow(flow):
    """Live, having rejected the records 1 to 10."""
    flow.create(above(100))
    flow.do("publish")
    flow.poll([])
    flow.poll(records(*range(1, 11)))
    return flow


def notice(flow, trigger):
    return " ".join(each for each in flow.edit(trigger)["notices"] if "rejected before" in each)


@pytest.mark.parametrize(
    ("trigger", "count"), [(above(7), 3), ({"filter": None}, 10), ({"filter": "trigger.id % 2 = 0"}, 5)]
)
def test_the_count_is_what_publishing_then_sends(flow, trigger, count):
    assert f"runs for {count} records" in notice(flow, trigger)
    assert flow.fires() == []
    flow.do("publish")
    assert len(flow.fires()) == count


@pytest.mark.parametrize(
    "trigger", [above(50), {"timeout": 5}, above(0) | {"query": {"a": "b"}}, above(0) | {"fires_on": "updated"}]
)
def test_an_edit_that_sends_nothing_says_nothing(flow, trigger):
    assert notice(flow, trigger) == ""
    flow.do("publish")
    assert flow.fires() == []


def test_a_record_that_is_no_longer_listed_does_not_count(flow):
    flow.poll(records(1, 10))
    assert "runs for 1 record " in notice(flow, above(7))


def test_records_that_cannot_be_tried_make_it_an_upper_limit(flow, monkeypatch):
    Seen.unscoped.filter(key__in=["1", "2"]).update(record=None)
    assert "up to 5 records" in notice(flow, above(7))
    monkeypatch.setattr(rejected, "MAX_TRIED_RECORDS", 3)
    assert "up to 7 records" in notice(flow, above(50))


def test_the_editor_asks_before_it_publishes(flow, owner):
    def press_publish(number, **more):
        definition = flow.document | {"trigger": flow.document["trigger"] | above(number)}
        form = {"do": "publish", "panel": "yaml", "opened": sign(definition)} | more
        return client_of(owner).post(f"{flow.path}/edit", form)

    assert "runs for 3 records" in press_publish(7).text
    asked_about = Automation.unscoped.get().draft_id
    assert "runs for 8 records" in press_publish(2, confirmed=asked_about).text
    assert flow.fires() == []
    assert press_publish(2, confirmed=Automation.unscoped.get().draft_id).status_code == 302
    assert len(flow.fires()) == 8


def test_the_assistant_asks_before_it_publishes(flow):
    chat = Chat(flow.api, flow.id)
    assert "runs for 10 records" in chat.does("remove the filter and publish")
    assert flow.fires() == []
    chat.does("publish")
    assert len(flow.fires()) == 10
