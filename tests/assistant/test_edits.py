import pytest

from tests.assistant.conftest import ORDERS, Chat
from tests.support.driving import Flow, work
from tests.support.server import Answer


def draft(flow):
    return flow.api.get(flow.path)["definition"]


def test_a_rename_shows_its_difference_and_is_undone(chat, flow):
    answer = chat.say("rename it to Shop orders")
    assert flow.api.get(flow.path)["name"] == "Shop orders"
    [change] = answer["changes"]
    assert change["automation"] == flow.id
    assert [line for line in change["diff"] if line[0] in "+-"] == ["-name: Orders", "+name: Shop orders"]
    chat.does("undo")
    assert draft(flow) == flow.document


def test_what_follows_a_duplicate_is_about_the_copy(chat, flow):
    answer = chat.say("copy it, call it Sandbox and only open orders")
    copy = flow.api.get(f"/automations/{answer['automation']}")
    assert (copy["name"], copy["status"], "filter" in copy["definition"]["trigger"]) == ("Sandbox", "draft", True)
    assert draft(flow) == flow.document
    chat.does(answer["choices"][0])
    assert flow.api.get(f"/automations/{answer['automation']}")["status"] == "active"
    assert "one at a time" in chat.only_says("duplicate it and pause it")


def test_rolling_back_restores_the_version_before_the_live_one(chat, flow):
    assert "no earlier version" in chat.only_says("roll back")
    first = flow.document
    flow.edit(steps=[flow.step("other")])
    flow.do("publish")
    chat.does("roll back and publish")
    assert (draft(flow), flow.fires([{"id": 3}])) == (first, [3])


def test_rolling_back_asks_before_it_drops_a_draft(chat, flow):
    first = flow.document
    flow.edit(concurrency=2)
    assert chat.say("go back to the previous version")["choices"] == ["roll back to version 1"]
    chat.does("yes")
    assert draft(flow) == first


def test_a_new_destination_gets_the_records_once_it_is_published(chat, flow):
    chat.does(f"send to {flow.server.url}/new instead")
    assert flow.fires([{"id": 3}]) == [3]
    chat.does("publish")
    assert flow.fires([{"id": 4}]) == []
    assert [request.json for request in flow.server.received("/new")] == [{"id": 4}]


def test_a_word_that_may_mean_only_some_records_is_asked_about(chat, flow):
    assert "all records, not only “refunds”" in chat.only_says("send refunds to https://other.example/in")
    chat.does("yes")
    assert [step["url"] for step in draft(flow)["steps"]] == ["https://other.example/in"]


@pytest.mark.parametrize("noun", ["orders", "tickets", "events"])
def test_the_name_or_the_source_says_what_the_records_are_called(chat, flow, noun):
    flow.edit({"url": f"{flow.server.url}/v2/tickets.json"})
    chat.does(f"send {noun} to https://other.example/in")


def test_with_several_destinations_it_asks_which(chat, flow):
    flow.edit(steps=[flow.step("first"), flow.step("second", headers={"X-Team": "a"})])
    chat.only_says("change the destination to https://other.example/in")
    assert "for another host" in chat.does("the second one")
    assert [step["url"] for step in draft(flow)["steps"]] == [f"{flow.server.url}/first", "https://other.example/in"]


def test_updates_fire_too(chat, flow):
    chat.does("fire on updates too and publish")
    flow.poll(ORDERS)
    assert flow.fires([ORDERS[0] | {"total": 1}, ORDERS[1], {"id": 3}]) == [1, 3]
    assert "Nothing needed changing" in chat.only_says("also trigger on changes")


def test_a_digest_sends_the_records_together(chat, flow):
    chat.does("send a daily digest at 8am, then publish")
    assert draft(flow)["batch"] == {"cron": "0 8 * * *"}
    flow.poll([{"id": 3}, {"id": 4}])
    assert flow.delivered() == [[{"id": 3}, {"id": 4}]]


def test_a_rate_goes_on_the_steps(chat, flow):
    chat.does("send at most 30 a minute")
    assert draft(flow)["steps"][0]["rate"] == "30/m"
    assert draft(flow)["schedule"] == {"every": "20m"}


def test_a_watched_page_emails_what_changed(api, server, settings, mailoutbox):
    settings.EMAIL_CONFIGURED = True

    def serve(price):
        html = f"<html><body><p>It costs {price}.</p></body></html>"
        server.routes["/pricing"] = Answer(html.encode(), headers={"Content-Type": "text/html"})

    chat = Chat(api)
    serve(10)
    chat.does(f"email me when {server.url}/pricing changes")
    chat.does("publish")
    work()
    serve(12)
    chat.does("check now")
    work()
    [email] = mailoutbox
    assert (email.to, "It costs 12." in email.body) == ([api.actor.user.email], True)


@pytest.mark.parametrize("message", ["fire on updates too", "only when status is open", "run it for existing records"])
def test_what_a_trigger_cannot_do_is_refused(api, server, message):
    flow = Flow(api, server)
    flow.create({"type": "manual"})
    assert "I changed nothing" in Chat(api, flow.id).only_says(message)
    assert draft(flow) == flow.document
