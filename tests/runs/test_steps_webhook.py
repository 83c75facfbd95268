import socket
from email import message_from_bytes, policy

import pytest
from aiosmtpd.controller import Controller
from standardwebhooks import Webhook, WebhookVerificationError

from apps.common.durations import DAY
from tests.support.driving import records, work, work_for
from tests.support.server import Answer, in_turn


def verified(secret, request):
    return Webhook(secret).verify(request.body, dict(request.headers))


def hook(flow, **fields):
    return {"id": "hook", "type": "webhook", "url": f"{flow.server.url}/hook"} | fields


def test_the_standard_library_verifies_a_webhook_and_its_late_retry(flow, server, clock):
    flow.routes["/hook"] = in_turn(Answer("", 500), "ok")
    flow.create({"fires_on": "updated"}, [hook(flow)])
    flow.poll([{"id": 1, "name": "Zoe"}])
    flow.poll([{"id": 1, "name": "Zoë"}])
    clock.shift(DAY)
    flow.poll()
    first, second = server.received("/hook")
    assert first.headers["webhook-id"] == second.headers["webhook-id"]
    assert verified(flow.automation["signing_secret"], second) == {
        "type": "updated",
        "key": "1",
        "record": {"id": 1, "name": "Zoë"},
        "previous": {"id": 1, "name": "Zoe"},
        "changes": {"name": {"from": "Zoe", "to": "Zoë"}},
    }


def test_a_rotated_secret_signs_for_one_more_day(flow, server, clock):
    old = flow.create({"type": "manual"}, [hook(flow, json=[1])])["signing_secret"]
    new = flow.do("rotate-signing-secret")["signing_secret"]
    flow.poll()
    assert verified(old, server.requests[0]) == verified(new, server.requests[0]) == [1]
    clock.shift(DAY + 1)
    flow.poll()
    assert verified(new, server.requests[1]) == [1]
    with pytest.raises(WebhookVerificationError):
        verified(old, server.requests[1])


class Mailbox:
    def __init__(self):
        self.envelopes, self.refusals, self.refused_recipients = [], [], {}

    async def handle_RCPT(self, server, session, envelope, address, options):
        envelope.rcpt_tos.append(address)
        return self.refused_recipients.pop(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):
        self.envelopes.append(envelope)
        return self.refusals.pop(0) if self.refusals else "250 OK"

    @property
    def messages(self):
        return [message_from_bytes(each.content, policy=policy.default) for each in self.envelopes]


@pytest.fixture
def mailbox(settings):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    controller = Controller(Mailbox(), hostname="127.0.0.1", port=port)
    controller.start()
    settings.EMAIL_BACKEND, settings.EMAIL_CONFIGURED = "django.core.mail.backends.smtp.EmailBackend", True
    settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", port
    yield controller.handler
    controller.stop()


def email(**fields):
    return {"id": "mail", "type": "email", "to": "Owner@Example.com", "subject": "Hello"} | fields


@pytest.mark.parametrize("text", ["=?utf-8?b?aGk=?=", "Café =?utf-8?b?aGk=?= " * 8 + "end"])
def test_a_subject_that_looks_encoded_arrives_as_it_was_written(flow, mailbox, text):
    flow.run_steps([email(subject="{{ trigger }}")], text)
    assert [message["Subject"] for message in mailbox.messages] == [text]


def test_a_record_cannot_add_a_header_to_an_email(flow, mailbox):
    text = "Café\r\nBcc: other@example.net"
    assert flow.run_steps([email(subject="{{ trigger }}", text="{{ trigger }}")], text)["status"] == "succeeded"
    [message] = mailbox.messages
    assert mailbox.envelopes[0].rcpt_tos == ["owner@example.com"]
    assert (message["Subject"], message.get_content().strip()) == ("Café Bcc: other@example.net", text)


@pytest.mark.parametrize(("refusal", "status", "sent"), [("451 Later", "succeeded", 2), ("554 No", "failed", 1)])
def test_only_a_passing_refusal_is_retried_and_as_the_same_message(flow, mailbox, refusal, status, sent):
    mailbox.refusals = [refusal]
    assert flow.run_steps([email(retry={"initial_interval": 0})])["status"] == status
    assert [each["Message-ID"] for each in mailbox.messages] == [mailbox.messages[0]["Message-ID"]] * sent


def test_a_failing_mail_server_is_only_probed_and_the_backlog_drains_at_once(flow, mailbox, clock):
    mailbox.refusals = ["451 Later"] * 1000
    flow.create({"first_poll": "run"}, [email()])
    flow.poll(records(*range(40)))
    work_for(clock, 120, 10)
    assert len(mailbox.messages) <= 45
    health = flow.api.get(flow.path)["health"]
    assert (health["state"], health["waiting_runs"], "451" in health["reason"]) == ("failing", 40, True)
    mailbox.refusals = []
    work_for(clock, 40, 10)
    assert len(flow.runs("succeeded")) == 40


def test_email_goes_only_to_members_and_allowed_domains_and_not_without_end(flow, mailbox, settings, outsider):
    assert "not a member" in flow.run_steps([email(to="outsider@example.com")])["error"]
    settings.EMAIL_DOMAINS, settings.EMAILS_A_DAY = ["example.net"], 2
    run = flow.run_steps([email(to="a@example.net, b@example.net"), email(id="third")])
    assert (run["status"], len(mailbox.envelopes)) == ("waiting", 1)
    assert "2 emails a day" in run["steps"][1]["error"]


def test_html_escapes_what_is_inserted_and_comes_with_plain_text(flow, mailbox):
    rows = "$rawHtml($join(trigger.lines.('<div>' & $escapeHtml($) & '</div>')))"
    html = '<div title="{{ trigger.name }}">{{ trigger.name }}</div>{{ ' + rows + " }}"
    flow.run_steps([email(html=html)], {"name": '"<b>', "lines": ["R&D", "<i>"]})
    [message] = mailbox.messages
    assert message.get_body(["html"]).get_content().strip() == (
        '<div title="&quot;&lt;b&gt;">&quot;&lt;b&gt;</div><div>R&amp;D</div><div>&lt;i&gt;</div>'
    )
    assert message.get_body(["plain"]).get_content().split() == ['"<b>', "R&D", "<i>"]


def test_the_plain_text_of_html_keeps_its_links(flow, mailbox):
    flow.run_steps([email(html='<a href="{{ trigger.url }}">Approve</a> it')], {"url": "https://app.example/?a=1&b=2"})
    [message] = mailbox.messages
    assert message.get_body(["plain"]).get_content().strip() == "Approve <https://app.example/?a=1&b=2> it"


@pytest.mark.parametrize(
    "to",
    [["a@example.net", "B@example.net"], "a@example.net; b@example.net;", '"A; Z, Y" <a@example.net>,b@example.net'],
)
def test_addresses_come_as_a_list_or_with_separators(flow, mailbox, settings, to):
    settings.EMAIL_DOMAINS = ["example.net"]
    cc = ["owner@example.com", "a@example.net", "{{ trigger.absent }}"]
    flow.run_steps([email(to="{{ trigger.to }}", cc=cc, reply_to="anyone@example.org")], {"to": to})
    [message] = mailbox.messages
    assert mailbox.envelopes[0].rcpt_tos == ["a@example.net", "b@example.net", "owner@example.com"]
    assert (message["Cc"], message["Reply-To"]) == ("owner@example.com", "anyone@example.org")


def test_a_copy_goes_to_no_stranger_either(flow, mailbox):
    assert "not a member" in flow.run_steps([email(cc="stranger@example.org")])["error"]
    assert "`cc` is not a list" in flow.run_steps([email(cc="a@example.com b@example.com")])["error"]


@pytest.mark.parametrize("content_type", ["text/csv; charset=windows-1252", "message/rfc822", "image/png"])
def test_an_attachment_arrives_with_the_same_bytes(flow, mailbox, server, content_type):
    content = b"caf\xe9\r\nnext\nline\r"
    server.routes["/Zo%C3%AB.dat"] = Answer(content, headers={"Content-Type": content_type})
    fetch = {"id": "get", "type": "http", "url": f"{server.url}/Zoë.dat", "format": "binary"}
    flow.run_steps([fetch, email(html="<p>Hi</p>", attachments=["{{ [results.get] }}", "{{ trigger.absent }}"])])
    [attachment] = mailbox.messages[0].iter_attachments()
    assert (attachment.get_filename(), attachment.get_payload(decode=True)) == ("Zoë.dat", content)


@pytest.mark.parametrize(("refusal", "status"), [("550 No such user", "failed"), ("450 Greylisted", "waiting")])
def test_one_refused_recipient_is_no_success_and_a_retry_reaches_each_once(flow, mailbox, settings, refusal, status):
    settings.EMAIL_DOMAINS = ["example.com"]
    mailbox.refused_recipients["b@example.com"] = refusal
    run = flow.run_steps([email(to="a@example.com", cc="b@example.com", retry={"initial_interval": "1h"})])
    assert (run["status"], "refused b@example.com" in run["error"], mailbox.envelopes) == (status, True, [])
    flow.api.post(f"/runs/{run['id']}/retry")
    work()
    assert [each.rcpt_tos for each in mailbox.envelopes] == [["a@example.com", "b@example.com"]]


def test_an_attachment_must_be_a_file(flow, mailbox):
    assert "`format: binary`" in flow.run_steps([email(attachments="/etc/hostname")])["error"]
