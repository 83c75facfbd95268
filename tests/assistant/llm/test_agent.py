import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection

from apps.accounts.models import Role
from apps.assistant.dialogue import Turn
from apps.assistant.llm import agent
from apps.assistant.models import Conversation
from apps.automation_services import web_threads
from apps.billing.models import Plan
from apps.billing.tokens import tokens_used
from apps.common.concurrency import AccountSlots
from apps.tools.registry import TOOLS
from tests.assistant.conftest import Chat
from tests.assistant.llm.conftest import (
    KEY,
    REQUEST,
    TOKENS_A_TURN,
    Call,
    anthropic_answer,
    call,
    edit,
    openai_answer,
    through_both_sdks,
)
from tests.support.driving import Api
from tests.support.server import Answer
from tests.support.site import client_of, join


@through_both_sdks
def test_a_draft_is_changed_and_its_difference_returned(model, chat, flow, owner, api):
    before = api.get(flow.path)["definition"]
    model.will(call("get_automation", automation=flow.id), edit(concurrency=1), "It now keeps order.")
    result = Turn(owner, Conversation(account=owner.account, automation_id=flow.id)).take(REQUEST)
    assert result.lines[:2] == ["It now keeps order.", "Changed the draft of “Orders”."]
    [(id, old, new)] = result.changes
    assert (result.applied, id, old.definition, new.definition) == (True, flow.id, before, before | {"concurrency": 1})
    assert api.get(flow.path)["has_unpublished_changes"]
    assert tokens_used(owner.account) == 3 * TOKENS_A_TURN

    first = model.server.requests[0]
    assert KEY in first.headers.get("X-Api-Key", first.headers.get("Authorization"))
    assert [tool.get("function", tool)["name"] for tool in first.json["tools"]] == list(TOOLS)
    assert f"they mean the automation {flow.id}" in first.body.decode()


@through_both_sdks
def test_from_a_url_to_a_live_automation_with_a_yes_for_each_request(model, api, server):
    server.routes["/orders"] = {"data": [{"id": 1}]}
    chat = Chat(api)
    model.will(
        call("inspect_source", source=f"{server.url}/orders"),
        lambda found: call("create_automation", definition={"name": "Orders", "trigger": found["trigger"]}),
        lambda made: call("publish_automation", automation=made["id"]),
        "It is live.",
    )
    assert f'With source: "{server.url}/orders".' in chat.only_says(REQUEST)
    assert server.requests == []
    reply = chat.does("yes")
    assert reply.startswith("Done: Inspect source.\nMade the draft of “Orders”.")
    assert reply.endswith(
        f"Makes the draft live and switches it on. It reaches 127.0.0.1:{server.port}.\nShall I go ahead?"
    )
    assert api.get("/automations")["results"][0]["status"] == "draft"
    assert chat.does("yes").startswith("It is live.\nDone: Publish automation “Orders”.")
    assert api.get("/automations")["results"][0]["status"] == "active"
    assert len(model.results) == 3
    # Anthropic's API refuses a turn whose thinking does not come back with it.
    assert model.sent.count('"signature": "signed"') == (6 if model.api == "anthropic" else 0)


def test_what_the_grammar_reads_never_goes_to_the_model_but_is_context_for_it(model, chat):
    chat.does("every 30 minutes")
    assert model.server.requests == []
    chat.only_says(REQUEST)
    messages = model.server.requests[0].json["messages"]
    assert [message["content"] for message in messages if message["role"] == "user"] == ["every 30 minutes", REQUEST]


def test_the_product_says_what_happened_whatever_the_model_claims(model, chat):
    model.will("I have deleted it.")
    assert chat.only_says(REQUEST) == "I have deleted it.\nNothing was changed."


@through_both_sdks
def test_a_wrong_call_is_answered_so_that_the_model_can_mend_it(model, chat):
    model.will([call("guess"), call("get_run", id=1)])
    chat.only_says(REQUEST)
    assert ["no tool called guess" in model.results[0], "id: " in model.results[1]] == [True, True]


def test_arguments_that_are_not_json_are_answered_too(model, chat):
    model.will(Call("list_runs", "{not json"))
    chat.only_says(REQUEST)
    assert model.results == ["Error: Expected an object with keys and values."]


def test_the_model_has_the_callers_role_and_account(model, chat, flow, owner, outsider):
    model.will([call("delete_automation", automation=flow.id), call("duplicate_automation", automation=flow.id)])
    Chat(Api(owner, Role.VIEWER), flow.id).only_says(REQUEST)
    assert ["needs the editor role" in result for result in model.results] == [True, True]
    offered = {tool["function"]["name"] for tool in model.server.requests[0].json["tools"]}
    assert {TOOLS[name].effect for name in offered} == {"reads"}

    model.will([call("get_automation", automation=flow.id), call("delete_automation", automation=flow.id)])
    assert "Orders" not in Chat(Api(outsider)).only_says(REQUEST)
    assert "has no automation" in model.results[0]


def test_turns_are_bounded_and_go_on_only_after_a_yes(model, chat, monkeypatch):
    monkeypatch.setattr(agent, "MAX_TURNS", 2)
    model.will(*[call("get_account")] * 3, "Finished.")
    assert chat.only_says(REQUEST) == "I have not finished after 2 turns. Shall I go on?"
    assert len(model.server.requests) == 2
    assert chat.only_says("yes").startswith("Finished.")
    assert len(model.results) == 3


def test_the_tokens_of_one_message_are_bounded(model, chat):
    costly = openai_answer("", {"1": call("get_account")})
    costly["usage"]["total_tokens"] = agent.MAX_TOKENS_A_MESSAGE
    model.will(Answer(costly))
    assert "too much for one message" in chat.only_says(REQUEST)
    assert len(model.server.requests) == 1


@through_both_sdks
def test_time_is_bounded_and_what_was_done_is_reported(model, chat, flow, owner, monkeypatch):
    monkeypatch.setattr(agent.Agent, "_seconds_left", lambda self: 60 if len(model.script) == 2 else 0.2)
    model.will(call("duplicate_automation", automation=flow.id), Answer(delay=600))
    reply = chat.does(REQUEST)
    assert reply.startswith("Made the draft of “Orders (copy)”.")
    assert reply.endswith("I ran out of time before I had finished. Shall I go on?")
    assert tokens_used(owner.account) > 2 * TOKENS_A_TURN


@through_both_sdks
def test_a_model_that_fails_is_logged_and_what_was_done_is_reported(model, chat, flow, caplog):
    refusal = Answer({"error": {"message": "The key is wrong."}}, status=401)
    for failure in (refusal, Answer("<html>"), Answer({}), Answer({"choices": [], "content": None})):
        model.will(call("duplicate_automation", automation=flow.id), failure)
        assert chat.does(REQUEST).startswith(
            "The language model did not answer. Try again, or tell the operator.\nMade"
        )
    assert "The key is wrong." in caplog.text


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        ("anthropic", "max_tokens"),
        ("anthropic", "model_context_window_exceeded"),
        ("anthropic", "refusal"),
        ("anthropic", "schema_enforcement_failed"),
        ("openai", "length"),
        ("openai", "content_filter"),
    ],
    indirect=["model"],
)
def test_a_call_that_is_cut_off_is_not_made(model, chat, flow, reason):
    calls = {"1": call("duplicate_automation", automation=flow.id)}
    answer = anthropic_answer if model.api == "anthropic" else openai_answer
    model.will(Answer(answer("", calls, reason)))
    assert "cut off" in chat.only_says(REQUEST)


def test_tokens_count_against_the_plan_for_a_period_and_leave_actions_alone(model, chat, api, clock):
    Plan.objects.update(tokens=2 * TOKENS_A_TURN)
    actions = api.get("/usage")["actions"]
    model.will(*[call("get_account")] * 3)
    assert "2,000 tokens for this period are used up" in chat.only_says(REQUEST)
    assert "used up" in chat.only_says(REQUEST)
    assert (len(model.server.requests), api.get("/usage")["actions"]) == (2, actions)
    chat.does("every 30 minutes")
    clock.shift(timedelta(days=32))
    assert "That is all." in chat.only_says(REQUEST)


def test_a_server_that_counts_nothing_is_still_paid_for(model, chat, owner):
    model.will(Answer(openai_answer("Hello.", {}) | {"usage": None}))
    chat.only_says(REQUEST)
    assert tokens_used(owner.account) > len(model.server.requests[0].body) // 5


def test_one_account_cannot_take_the_threads_of_the_others(transactional_db, model, owner, outsider, monkeypatch):
    monkeypatch.setattr(web_threads, "_model_threads", AccountSlots(2))
    is_waiting, may_answer = threading.Event(), threading.Event()

    def slowly(_):
        is_waiting.set()
        may_answer.wait(60)
        return "At last."

    def ask(actor):
        try:
            return Turn(actor, Conversation(account=actor.account)).take(REQUEST).lines[0]
        finally:
            connection.close()

    model.will(slowly)
    with ThreadPoolExecutor(2) as threads:
        first = threads.submit(ask, owner)
        is_waiting.wait(60)
        others = [threads.submit(ask, actor).result() for actor in (owner, outsider)]
        may_answer.set()
    assert [first.result(), *others] == ["At last.", web_threads.MODEL_IS_BUSY, "That is all."]


def test_an_owner_is_told_what_is_sent_and_switches_it_off(model, chat, flow, owner, api):
    site = client_of(owner)
    model.will(call("delete_automation", automation=flow.id))
    chat.only_says(REQUEST)
    page = site.get("/account/language-model").text
    assert "<strong>small</strong> at <strong>127.0.0.1</strong>" in page
    assert "1,000 tokens used" in page
    assert "Some messages go to a" in site.get("/").text

    assert client_of(join(owner.account, Role.EDITOR)).post("/account/language-model").status_code == 403
    site.post("/account/language-model", {"switch": "off"})
    assert "Some messages go to a" not in site.get("/").text
    chat.only_says("yes")
    chat.only_says(REQUEST)
    assert (len(model.server.requests), api.get(flow.path)["name"]) == (1, "Orders")
    site.post("/account/language-model", {"switch": "on"})
    assert "That is all." in chat.only_says(REQUEST)


def test_no_large_library_is_loaded_before_it_is_needed():
    loaded = "sorted({'anthropic', 'openai', 'mcp', 'authlib'} & sys.modules.keys())"
    program = f"import sys, django; django.setup(); import config.urls; print({loaded})"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "[]\n"
