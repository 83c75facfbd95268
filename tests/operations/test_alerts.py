import pytest
from django.core.mail.backends.locmem import EmailBackend
from django.utils import timezone
from standardwebhooks import Webhook

from apps.accounts.models import Role
from apps.automations.models import Automation
from apps.operations.tasks import alert_owners
from apps.polling.models import Poller
from tests.api.test_hooks import hook
from tests.support.driving import Api, Flow, records, work
from tests.support.server import Answer, in_turn

DOWN = Answer(status=503)


@pytest.fixture
def after(clock, mailoutbox):
    def look(minutes):
        """The subjects of the emails that the periodic task sends that much later."""
        before = len(mailoutbox)
        clock.shift(minutes * 60)
        alert_owners(timezone.now())
        return [mail.subject.removeprefix("Pollwright: ") for mail in mailoutbox[before:]]

    return look


@pytest.fixture
def live(flow):
    flow.create()
    flow.do("publish")
    flow.poll(records(1))
    return flow


def fail(flow, answer=DOWN):
    flow.poll(answer)
    flow.poll(answer)


def test_one_email_when_polls_keep_failing_and_one_when_they_recover(live, outsider, after, mailoutbox):
    fail(live)
    assert after(4) == []
    assert after(2) == ["“Orders” keeps failing to poll"]
    assert mailoutbox[0].to == ["owner@example.com"]
    assert "503" in mailoutbox[0].body
    assert live.path in mailoutbox[0].body
    assert after(60) == after(60 * 24 * 5) == []

    live.poll(records(1))
    assert after(1) == []
    assert after(15) == ["“Orders” is polling again"]
    assert after(60) == []


def test_a_short_outage_is_not_mentioned(live, after):
    fail(live)
    assert after(3) == []
    live.poll(records(1))
    assert after(3) == after(60) == []


def test_a_source_that_flaps_all_day_makes_three_emails(live, after):
    sent = []
    for _ in range(12):
        fail(live)
        sent += after(6)
        live.poll(records(1))
        sent += after(20) + after(20)
    assert sent == ["“Orders” keeps failing to poll", "“Orders” is polling again", "“Orders” keeps failing to poll"]
    assert after(60) == ["“Orders” is polling again"]


def test_a_thousand_automations_that_fail_together_make_one_email(live, after, mailoutbox):
    first = Automation.unscoped.get()
    fields = {"account": first.account, "draft": first.draft, "status": "active", "keys": {}}
    copies = Automation.unscoped.bulk_create(Automation(name=f"Copy {n}", **fields) for n in range(999))
    Poller.unscoped.bulk_create(Poller(automation=each, account_id=first.account_id) for each in copies)
    Poller.unscoped.update(failures=3, failing_since=timezone.now(), due_at=timezone.now())

    [subject] = after(6)
    assert subject.endswith("keeps failing to poll, and 999 more")
    assert "20 of 1000" in mailoutbox[0].body
    Poller.unscoped.update(failures=0, failing_since=None)
    [subject] = after(16)
    assert subject.endswith("is polling again, and 999 more")


def test_news_that_comes_soon_after_an_email_waits_for_company(live, api, server, after):
    fail(live)
    assert len(after(6)) == 1
    for name in ("Refunds", "Returns"):
        other = Flow(api, server)
        other.create(name=name)
        other.do("publish")
        fail(other)
        assert after(6) == []
    assert after(4) == ["“Refunds” keeps failing to poll, and 1 more"]


@pytest.mark.parametrize("ending", [("POST", "/pause"), ("DELETE", "")])
def test_switching_a_failing_automation_off_is_no_recovery(live, api, after, ending):
    fail(live)
    assert len(after(6)) == 1
    api.ok(ending[0], live.path + ending[1])
    assert after(60) == []


def test_failed_runs_are_told_and_only_a_later_success_is_recovery(flow, after, mailoutbox):
    flow.routes["/sink"] = Answer(status=422)
    flow.run_steps([flow.step()])
    assert after(1) == ["“Orders” has runs that failed"]
    assert "422" in mailoutbox[0].body
    assert after(60 * 48) == []

    flow.routes["/sink"] = {}
    flow.api.post(f"/runs/{flow.run_id}/retry")
    assert flow.advance()["status"] == "succeeded"
    assert after(1) == ["“Orders” has runs that succeed again"]


def test_runs_that_retry_are_told_within_five_minutes_even_just_after_another_alert(
    live, api, server, after, mailoutbox
):
    other = Flow(api, server)
    other.create(
        {"type": "manual"}, [other.step("refund", retry={"max_attempts": 9, "initial_interval": "1h"})], name="Refunds"
    )
    fail(live)
    assert after(4) == []
    server.routes["/refund"] = DOWN
    other.do("run")
    work()
    assert after(1) == ["“Orders” keeps failing to poll"]
    assert after(1) + after(1) == ["“Refunds” has runs that failed"]
    assert "1 run is failing and will be retried. refund: 127.0.0.1 answered 503." in mailoutbox[1].body
    assert after(30) == after(90) == []

    server.routes["/refund"] = {}
    api.post(f"{live.path}/pause")
    work()
    assert after(16) == ["“Refunds” has runs that succeed again"]


def test_a_run_that_gets_through_on_a_prompt_retry_is_not_told(flow, after):
    flow.routes["/sink"] = in_turn(DOWN, {})
    flow.run_steps([flow.step(retry={"initial_interval": "20s"})])
    assert after(1) == []
    assert flow.advance()["status"] == "succeeded"
    assert after(5) == []


def test_each_flood_is_told_once(flow, after, mailoutbox):
    flow.create({"first_poll": "run", "hold_above": 2})
    flow.poll(records(1, 2, 3))
    assert after(1) == ["“Orders” has runs that are held as a flood"]
    assert "3 runs are held" in mailoutbox[0].body
    assert after(60) == after(60 * 24) == []
    flow.do("runs/discard")
    assert after(1) == []
    flow.poll(records(4, 5, 6))
    assert after(1) == ["“Orders” has runs that are held as a flood"]


def test_a_silent_source_is_told_only_where_the_automation_asks_for_it(live, api, after, mailoutbox):
    assert after(60 * 24) == []
    live.edit(alert_after_silence="6h")
    live.do("publish")
    live.poll(records(1, 2))
    assert after(5 * 60) == []
    live.poll()
    assert after(61) == ["“Orders” has found nothing new"]
    assert "nothing new for over 6 hours" in mailoutbox[0].body
    assert api.get(live.path)["health"]["state"] == "needs_attention"
    assert after(60 * 24) == []

    live.poll(records(1, 2, 3))
    assert api.get(live.path)["health"]["state"] == "ok"
    assert after(16) == ["“Orders” is finding new records again"]
    live.do("pause")
    assert after(60 * 24) == []


def test_a_source_that_never_gives_anything_is_silent_from_when_it_was_published(flow, after):
    flow.create(alert_after_silence="1h")
    flow.do("publish")
    assert (after(59), after(2)) == ([], ["“Orders” has found nothing new"])


SOURCE_PROBLEM = "“Orders” has a problem with its source"


@pytest.fixture
def overflowing(flow):
    flow.create({"fires_on": "updated"})
    flow.do("publish")
    flow.poll(records(*range(10)))
    flow.poll(records(*range(10, 20)))
    return flow


def test_each_problem_of_a_source_is_told_once(overflowing, after, mailoutbox):
    assert (after(4), after(2)) == ([], [SOURCE_PROBLEM])
    assert "Records may have been missed." in mailoutbox[0].body
    assert after(60 * 48) == []
    overflowing.poll(records(*range(20, 30)))
    assert after(60) == []

    overflowing.poll([{"id": 29, "line": 1}, {"id": 29, "line": 2}])
    assert after(6) == [SOURCE_PROBLEM]
    assert "share the key 29" in mailoutbox[1].body
    assert "Records may have been missed." not in mailoutbox[1].body
    assert after(60 * 24 * 8) == ["“Orders” no longer shows the problem “Records may have been missed”, and 1 more"]


def test_a_dismissed_problem_is_told_again_only_once_it_has_ended_and_returned(overflowing, api, after):
    assert after(6) == [SOURCE_PROBLEM]
    api.post(f"{overflowing.path}/dismiss", {"kind": "overflow"})
    assert after(60) == after(60 * 24 * 8) == []
    overflowing.poll(records(*range(20, 30)))
    assert after(6) == [SOURCE_PROBLEM]


def test_wrong_items_are_told_only_of_an_active_automation(flow, after):
    flow.create({"items": "data"})
    flow.poll({"orders": records(1)})
    assert after(6) == []
    flow.do("publish")
    assert after(1) == [SOURCE_PROBLEM]
    flow.poll({"data": records(1)})
    assert after(16) == ["“Orders” no longer shows the problem “No poll has found a record”"]


def test_only_a_poll_trigger_can_be_silent(api):
    document = {"name": "Hook", "trigger": {"type": "webhook"}, "alert_after_silence": "1h"}
    assert "alert_after_silence" in api.call("POST", "/automations", document)[1]["error"]["fields"]


def test_refused_webhooks_are_told_unless_the_sender_soon_gets_through(flow, after, mailoutbox):
    post = hook(flow)
    post("{")
    assert after(4) == []
    post("{}")
    assert after(10) == []

    post("{")
    assert after(6) == ["“Orders” is refusing webhooks"]
    assert "The last webhook was refused" in mailoutbox[0].body
    assert after(60) == []
    post("{}")
    assert after(16) == ["“Orders” has stopped refusing webhooks"]


def test_a_failed_test_run_is_not_told(flow, after):
    flow.routes["/sink"] = Answer(status=422)
    flow.create({"type": "manual"})
    flow.run_id = flow.do("test")["id"]
    assert flow.advance()["status"] == "failed"
    assert after(10) == []


def test_a_broken_connection_is_told_without_its_secret(flow, api, server, after, mailoutbox):
    client = {"client_id": "shop", "client_secret": "a-client-secret", "token_url": f"{server.url}/token"}
    api.post("/connections", {"name": "crm", "type": "oauth2", "hosts": ["127.0.0.1"]} | client)
    flow.routes["/token"] = Answer({"error": "invalid_client", "error_description": "a-client-secret is wrong"}, 401)
    flow.create({"connection": "crm"})
    flow.poll(records(1))
    assert after(1) == ["“crm” cannot get a token"]
    assert "invalid_client" in mailoutbox[0].body
    assert "a-client-secret" not in mailoutbox[0].body

    flow.routes["/token"] = {"access_token": "an-access-token"}
    flow.poll()
    assert after(16) == ["“crm” works again"]


def test_the_webhook_is_signed_and_tried_again_without_a_second_email(live, api, server, after):
    secret = api.ok("PATCH", "/alerts", {"webhook_url": f"{server.url}/alerts"})["signing_secret"]
    server.routes["/alerts"] = in_turn(DOWN, {})
    fail(live)
    assert len(after(6)) == 1
    assert after(3) == after(60) == []

    first, second = server.received("/alerts")
    assert first.headers["webhook-id"] == second.headers["webhook-id"]
    api.post("/alerts/test")
    last = server.received("/alerts")[-1]
    assert Webhook(secret).verify(last.body, dict(last.headers))["data"]["failing"] == []
    assert [each["id"] for each in second.json["data"]["failing"]] == [live.id]


def test_an_email_that_cannot_be_sent_is_sent_later(live, after, monkeypatch):
    def refuse(self, messages):
        raise ConnectionRefusedError

    fail(live)
    with monkeypatch.context() as patch:
        patch.setattr(EmailBackend, "send_messages", refuse)
        assert after(6) == []
    assert after(3) == ["“Orders” keeps failing to poll"]


def test_email_can_be_switched_off(live, api, after):
    api.ok("PATCH", "/alerts", {"email": False})
    fail(live)
    assert after(6) == []


def test_the_webhook_reaches_only_what_a_step_could(api, server, settings):
    settings.ALLOWED_NETWORKS = []
    api.ok("PATCH", "/alerts", {"webhook_url": f"{server.url}/alerts"})
    status, answer = api.call("POST", "/alerts/test")
    assert (status, server.requests) == (409, [])
    assert "POLLWRIGHT_ALLOWED_NETWORKS" in answer["error"]["message"]


def test_only_owners_see_or_set_a_webhook_and_it_must_be_a_url(api, owner):
    assert "webhook_url" in api.call("PATCH", "/alerts", {"webhook_url": "mail me"})[1]["error"]["fields"]
    editor = Api(owner, Role.EDITOR)
    assert editor.call("GET", "/alerts")[0] == editor.call("PATCH", "/alerts", {"email": False})[0] == 403
