import json

import pytest
from django.utils.html import escape, strip_tags

from apps.automations.models import Automation
from apps.billing.models import Subscription
from apps.common.documents import read_document
from apps.dashboard.templatetags.runs import indented
from tests.support.driving import records, work
from tests.support.server import HANG_UP, Answer
from tests.support.site import said


def test_the_banner_follows_the_switch(flow, as_owner):
    flow.create()
    assert "Polling will start when this workflow is published" in as_owner.get(flow.path).text
    as_owner.post(f"{flow.path}/switch", {"on": "on"})
    work()
    page = as_owner.get(flow.path).text
    assert "Polling Active" in page
    assert "last poll: <time" in page
    flow.edit(name="Not yet live")
    as_owner.post(f"{flow.path}/switch")
    assert "Polling Inactive" in as_owner.get(flow.path).text
    as_owner.post(f"{flow.path}/switch", {"on": "on"})
    assert flow.api.get(flow.path)["has_unpublished_changes"]


def test_the_page_says_when_a_batch_is_sent(flow, as_owner):
    flow.create(batch={"every": "2h"})
    assert "<dt>Batch</dt><dd>Every 2 hours" in as_owner.get(flow.path).text


def test_a_site_going_down_reads_plainly(flow, as_owner):
    flow.create({"fires_on": "status_changed"})
    flow.poll([])
    flow.poll(Answer("down", 502))
    words = " ".join(strip_tags(as_owner.get(flow.path).text).split())
    assert "Not matched 1 run" in words
    assert "The source is down" in words


def test_poll_activity_shows_every_kind_of_poll(flow, as_owner):
    flow.create({"filter": [[{"field": "id", "op": "equals", "value": 1}]]})
    flow.poll([{"name": "no key"}])
    flow.poll(Answer("gone", 404))
    flow.poll(HANG_UP)
    big = flow.poll([{"id": 2, "text": "<script>" * 2000}])
    page = as_owner.get(flow.path).text
    for words in ("Status 200", "Success", "Baseline", "Status 404", "Not matched", "No response", "1 rejected"):
        assert words in page
    assert "their content identifies them" in page
    body = as_owner.get(f"{flow.path}/polls/{big['id']}").text
    assert "Truncated" in body
    assert escape('[\n  {\n    "id": 2,\n    "text": "<script>') in body
    assert escape(big["rejections"][0]["reason"]) in body


@pytest.mark.parametrize("value", [{"a": [1, {"b": 'x, "y": {z}\\'}], "c": {}, "d": [], "e": 10**30}, [None, True], []])
def test_json_is_laid_out_as_a_formatter_would(value):
    assert indented(json.dumps(value)) == json.dumps(value, indent=2)


@pytest.mark.parametrize("text", ["a,b\n1,2", "[INFO] started, ok", "{name}, hello", "<a>1, 2</a>"])
def test_other_text_is_left_as_it_is(text):
    assert indented(text) == text


def test_the_dashboard_finds_automations_and_shows_their_latest_error(flow, as_owner):
    flow.create(name="Invoices")
    flow.create(name="Orders")
    flow.do("publish")
    flow.poll(Answer("down", 503))
    found = {
        query: [row["automation"].name for row in as_owner.get(f"/?{query}").context["rows"]]
        for query in ("", "search=INVO", "state=failing", "state=draft", "search=%00", "page=x")
    }
    both = ["Orders", "Invoices"]
    assert list(found.values()) == [both, ["Invoices"], ["Orders"], ["Invoices"], [], both]
    assert escape(flow.polls()[0]["error"]) in as_owner.get("/").text


def test_an_export_reads_back_as_the_same_document(flow, as_viewer):
    flow.create(name='Größe "1"')
    response = as_viewer.get(f"{flow.path}/export")
    assert read_document(response.content) == flow.document
    assert response["Content-Disposition"].startswith("attachment")


def test_only_editors_see_the_keys_and_rotation_changes_the_secret(flow, as_owner, as_viewer):
    keys = flow.create({"type": "webhook"})
    for name in ("signing_secret", "webhook_url"):
        assert keys[name] in as_owner.get(flow.path).text
        assert keys[name] not in as_viewer.get(flow.path).text
    as_owner.post(f"{flow.path}/rotate")
    assert keys["signing_secret"] not in as_owner.get(flow.path).text


@pytest.mark.parametrize("verb", ["run", "test"])
def test_a_trigger_that_does_not_poll_takes_an_input(flow, as_owner, verb):
    flow.create({"type": "manual"})
    refused = as_owner.post(f"{flow.path}/{verb}", {"input": '{"id": 1,}'})
    assert "line 1 column 10" in refused.text
    assert escape('{"id": 1,}') in refused.text
    started = as_owner.post(f"{flow.path}/{verb}", {"input": '{"id": 1}'})
    [run] = flow.runs()
    assert (started.url, run["trigger"], run["test"]) == (f"/runs/{run['id']}", {"id": 1}, verb == "test")


def test_reset_duplicate_and_delete_do_nothing_until_they_are_posted(flow, as_owner, owner):
    flow.create()
    flow.poll(records(1))
    for verb in ("reset", "duplicate", "delete"):
        as_owner.get(f"{flow.path}/{verb}")
    assert not flow.poll()["baseline"]
    as_owner.post(f"{flow.path}/reset")
    assert flow.poll()["baseline"]
    as_owner.post(f"{flow.path}/duplicate")
    as_owner.post(f"{flow.path}/delete")
    assert [each.name for each in Automation.objects.of(owner.account)] == ["Orders (copy)"]


def test_the_schedule_dialog_keeps_what_it_does_not_show(flow, as_owner):
    kept = {"timezone": "Europe/Berlin", "windows": [{"from": "08:00", "to": "17:00"}]}
    flow.create(schedule={"every": "7m"} | kept)
    assert '<option value="7 minutes" selected>Every 7 minutes' in as_owner.get(f"{flow.path}/schedule").text
    as_owner.post(f"{flow.path}/schedule", {"every": "hourly", "cron": "0 9 * * 1"})
    assert flow.api.get(flow.path)["definition"]["schedule"] == {"cron": "0 9 * * 1"} | kept
    as_owner.post(f"{flow.path}/schedule", {"every": "daily", "cron": ""})
    refused = as_owner.post(f"{flow.path}/schedule", {"every": "5m", "cron": "0 0 30 2 *"})
    assert "never fires" in refused.context["form"].errors["cron"][0]
    assert flow.api.get(flow.path)["definition"]["schedule"] == {"every": "daily"} | kept


def test_a_preset_replaces_the_cron_expression_and_a_window_can_be_removed(flow, as_owner):
    mornings, weekends = {"from": "08:00", "to": "12:00"}, {"days": ["sat", "sun"]}
    flow.create(schedule={"cron": "0 9 * * *", "windows": [mornings, weekends]})

    def save(**fields):
        as_owner.post(f"{flow.path}/schedule", fields)
        return flow.api.get(flow.path)["definition"]["schedule"]

    assert save(every="cron", cron="0 9 * * *") == save(every="cron") == flow.document["schedule"]
    assert save(every="5m", cron="0 9 * * *") == {"every": "5m", "windows": [mornings, weekends]}
    assert save(every="5m", remove_windows="on weekends") == {"every": "5m", "windows": [mornings]}
    assert save(every="5m", remove_windows="from 08:00 to 12:00") == {"every": "5m"}


def test_setup_shows_the_filter_and_fills_in_the_context(flow, as_owner):
    rules = [[{"field": "total", "op": "at_least", "value": "{{ context.least }}"}]]
    url = "{{ context.feed }}?since={{ context.absent }}"
    flow.create({"url": url, "filter": rules}, context={"feed": "https://blog.example/feed", "least": 100})
    overview = as_owner.get(flow.path).text
    assert "GET https://blog.example/feed?since={{ context.absent }}" in overview
    assert "total is at least 100" in overview
    assert "blog.example" in as_owner.get("/").text


def test_a_preset_under_the_minimum_is_raised_with_a_notice(flow, as_owner):
    Subscription.unscoped.update(plan="free")
    flow.create()
    assert "Applied 15 minute interval instead." in said(as_owner.post(f"{flow.path}/schedule", {"every": "1m"}))
