import json
import re

import pytest
from django.utils import timezone
from django.utils.html import escape

from apps.schedules.zones import DEFAULT_ZONE
from tests.support.driving import records, work
from tests.support.server import Answer
from tests.support.site import said


def statuses(flow):
    return {run["trigger"]["id"]: run["status"] for run in flow.runs()}


def test_a_run_shows_what_changed_and_what_was_sent_as_text(flow, as_viewer):
    flow.create({"fires_on": ["updated"]})
    flow.routes["/sink"] = Answer("<b>no</b>", 403)
    flow.poll([{"id": 1, "items": "old"}])
    flow.poll([{"id": 1, "items": "<b>new</b>"}])
    page = as_viewer.get(f"/runs/{flow.runs()[0]['id']}").text
    assert "<del>&quot;old&quot;</del>" in page
    assert escape('"<b>new</b>"') + "</ins>" in page
    assert f"POST {flow.server.url}/sink" in page
    assert escape("\n\n<b>no</b>") in page
    assert "<b>" not in page + as_viewer.get("/runs").text


def test_half_an_emoji_or_a_nul_breaks_no_page(flow, as_owner):
    odd = "a\ud83d\0"
    flow.create({"fires_on": ["updated"]})
    flow.routes["/sink"] = {"ok": False, "error": odd}
    flow.poll([{"id": odd, odd: 1}])
    flow.poll([{"id": odd, odd: odd}])
    poll, run = flow.poll({"error": odd}), f"/runs/{flow.runs()[0]['id']}"
    pages = ("", f"/polls/{poll['id']}", "/runs?search=%00", "/runs/explain?key=%00")
    for path in ("/", "/runs", run, f"{run}/replay", *(flow.path + page for page in pages)):
        assert as_owner.get(path).status_code == 200


def test_bulk_retry_reads_its_time_in_the_accounts_zone(flow, as_owner, clock):
    flow.create({"first_poll": "run"})
    flow.routes["/sink"] = Answer("", 403)
    flow.poll(records(1))
    clock.shift(600)
    with timezone.override(DEFAULT_ZONE):
        since = f"{timezone.localtime():%Y-%m-%dT%H:%M}"
    flow.poll(records(2))
    assert "2 runs have failed" in as_owner.get(f"{flow.path}/runs").text
    assert said(as_owner.post(f"{flow.path}/runs/retry", {"since": since})) == "Retrying 1 run."
    assert statuses(flow) == {1: "failed", 2: "queued"}
    as_owner.post(f"{flow.path}/runs/retry")
    assert statuses(flow) == {1: "queued", 2: "queued"}


@pytest.mark.parametrize(("verb", "status"), [("release", "queued"), ("discard", "cancelled")])
def test_a_flood_is_released_or_discarded(flow, as_owner, verb, status):
    flow.create({"first_poll": "run", "hold_above": 1})
    flow.poll(records(1, 2))
    assert "2 runs are held as a flood" in as_owner.get(flow.path).text
    as_owner.post(f"{flow.path}/runs/{verb}")
    assert statuses(flow) == {1: status, 2: status}


def test_a_waiting_run_is_approved_with_a_value_or_cancelled(flow, as_owner):
    steps = [{"id": "ask", "type": "wait"}, flow.step(json="{{ results.ask.value }}")]
    approved, cancelled = (f"/runs/{flow.run_steps(steps)['id']}" for _ in range(2))
    assert f"{approved}/approve" in as_owner.get(approved).text
    as_owner.post(f"{approved}/approve", {"value": '{"discount": 10}'})
    as_owner.post(f"{cancelled}/cancel")
    work()
    assert flow.delivered() == [{"discount": 10}]
    assert "not waiting for a value" in as_owner.post(f"{cancelled}/approve", {"value": "1"}).text


RULE = [[{"field": "results.answer.value.approved", "op": "equals", "value": True}]]


@pytest.mark.parametrize(
    ("asks_by", "when", "is_approval"),
    [
        ("http", "results.answer.value.state = 'printed'", False),
        ("http", "results.answer.value.approved = true", True),
        ("http", RULE, True),
        ("email", "results.answer.done", True),
    ],
)
def test_a_wait_for_a_callback_is_not_offered_for_approval(flow, as_owner, settings, asks_by, when, is_approval):
    settings.EMAIL_CONFIGURED, settings.EMAIL_DOMAINS = True, ["example.com"]
    email = {"id": "ask", "type": "email", "to": "desk@example.com", "subject": "Refund", "text": "${RESUME_URL}"}
    ask = email if asks_by == "email" else flow.step("ask", json="${RESUME_URL}")
    flow.run_steps([ask, {"id": "answer", "type": "wait"}, {"id": "check", "type": "condition", "when": when}])
    page, dialog = (as_owner.get(f"/runs/{flow.run_id}{rest}").text for rest in ("", "/approve?wait=answer"))
    assert ("Approve…" in page, "&quot;approved&quot;: true" in dialog) == (is_approval, is_approval)
    assert ("Answer by hand…" in page, "will then be refused" in dialog) == (not is_approval, not is_approval)


def test_an_open_approval_dialog_does_not_approve_the_next_wait(flow, api, as_owner):
    def dialog():
        return re.search(r'id="approve" hx-get="([^"]+)"', as_owner.get(f"/runs/{flow.run_id}").text)[1]

    waits = [{"id": id, "type": "wait"} for id in ("manager", "finance")]
    flow.run_steps([*waits, flow.step(json="{{ [results.manager.value, results.finance.value] }}")])
    opened_early = dialog()
    api.post(f"/runs/{flow.run_id}/resume", {"value": 1})
    work()
    assert "not waiting for a value" in as_owner.post(opened_early, {"value": "2"}).text
    as_owner.post(dialog(), {"value": "3"})
    work()
    assert flow.delivered() == [[1, 3]]


def test_a_replay_sends_the_edited_record_and_never_a_mask(flow, as_owner):
    flow.api.ok("PUT", "/secrets/TOKEN", {"value": "a long secret value"})
    flow.create({"first_poll": "run", "headers": {"X-Token": "${TOKEN.SECRET}"}})
    flow.poll([{"id": 1, "echo": ["a long secret value"], "size": 1}])
    path = f"/runs/{flow.runs()[0]['id']}/replay"
    shown = as_owner.get(path).context["form"].initial["record"]
    assert "secret value" not in shown
    as_owner.post(path, {"record": json.dumps(json.loads(shown) | {"size": 2})})
    work()
    first, second = flow.delivered()
    assert second == first | {"size": 2}


def test_choosing_an_automation_keeps_the_other_filters(flow, as_owner):
    flow.create()
    assert as_owner.get(f"/runs?automation={flow.id}&status=failed").url == f"{flow.path}/runs?status=failed"
    assert "This search cannot be read" in as_owner.get("/runs?status=lost").text


def test_a_run_shows_whom_its_email_went_to(flow, as_owner, settings):
    settings.EMAIL_CONFIGURED = True
    run = flow.run_steps([{"id": "mail", "type": "email", "to": "owner@example.com", "subject": "Order 7 is paid"}])
    assert run["status"] == "succeeded"
    assert "Order 7 is paid" in as_owner.get(f"/runs/{run['id']}").text
