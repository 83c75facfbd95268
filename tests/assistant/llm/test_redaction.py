import json
import re

import pytest

from apps.assistant.llm.abridging import abridged, cut_text
from apps.assistant.llm.redaction import Redactor
from apps.common.errors import ServiceError
from apps.tools.registry import parse_call
from tests.assistant.conftest import Chat
from tests.assistant.llm.conftest import REQUEST, call, edit
from tests.support.driving import work

MARKER = re.compile(r"__hidden_\w{8}__")


@pytest.fixture
def redactor(owner):
    return Redactor(owner.account, {})


@pytest.mark.parametrize(
    ("message", "credential"),
    [
        ("curl -H 'Authorization: Bearer {}' https://shop.example/orders", "abcdefgh"),
        ('curl -H "X-Auth: {}" https://shop.example/orders', "abcdefgh"),
        ("curl -H 'Cookie: {}' https://shop.example", "a=1; b=abcdefgh"),
        ("curl -u {} https://shop.example", "me:abcdefgh"),
        ("curl -d 'user=me&password={}' https://shop.example", "abcdefgh"),
        ("""curl -d '{{"client_secret": "{}"}}' https://shop.example""", "abcdefgh"),
        ("watch https://shop.example/orders?state=open&api_key={}&page=2", "abc%2Bdefgh"),
        ("watch https://shop.example/orders?key={}", "a1b2c3d4"),
        ("watch https://me:{}@shop.example/orders", "abcdefgh"),
        ("post to https://hooks.slack.com/services/T0001/B0001/{}.", "Xy12" * 6),
        ("my password is {} thanks", "hunter2"),
        ("sign in with {}, then poll", "ghp_" + "aB3" * 12),
        ("sign in with {}", "0123abcd" * 5),
    ],
)
def test_a_credential_in_a_message_is_hidden_and_comes_back_as_it_was(redactor, message, credential):
    hidden = redactor.hide_in_message(message.format(credential))
    assert MARKER.sub("hidden", hidden) == message.format("hidden")
    assert redactor.restore(hidden, for_keeping=False) == message.format(credential)


@pytest.mark.parametrize(
    "message",
    [
        "the token is expired and the key is order_number",
        "use key: order_id, and why did run_18d2f0c3a1b45e007f3a9c21 fail?",
        "read https://docs.example/spreadsheets/d/1BxiMVs0XRA5nFMdKvBdBZjgmUUqptlbs74OgvE2upms/export?page_token=abc123",
        "send Authorization: Bearer ${SHOP.SECRET} and token={{ results.login.token }}",
    ],
)
def test_ordinary_text_is_left_alone(redactor, message):
    assert redactor.hide_in_message(message) == message


def test_a_credential_is_kept_only_where_it_would_be_hidden_again(redactor):
    marker = redactor.hide({"password": "abcdefgh"})["password"]
    assert redactor.restore({"query": {"token": marker}}, for_keeping=True) == {"query": {"token": "abcdefgh"}}
    with pytest.raises(ServiceError, match="can only go where"):
        redactor.restore({"name": marker}, for_keeping=True)
    with pytest.raises(ServiceError, match="stands for nothing"):
        redactor.restore({"__hidden_00000000__": 1}, for_keeping=False)


def test_cutting_a_text_leaves_no_half_of_a_credential():
    assert cut_text("https://shop.example/?a=1&token=abcdefghijkl", 38) == "https://shop.example/?a=1&… (cut short)"


def test_the_model_sees_no_secret_and_an_edit_loses_none(model, api, flow, server):
    api.ok("PUT", "/secrets/SHOP", {"value": "a stored secret"})
    api.post("/connections", {"name": "crm", "type": "bearer", "token": "a connection's token", "hosts": ["127.0.0.1"]})
    server.routes["/sink"] = lambda request: {"echo": str(request.headers), "body": request.json}
    headers = {"X-Shop": "${SHOP.SECRET}", "X-Api-Key": "a written key"}
    step = flow.step(headers=headers, connection="crm", json={"resume": "${RESUME_URL}"})
    made = api.post("/automations", {"name": "Orders", "trigger": {"type": "webhook"}, "steps": [step]})
    path = f"/automations/{made['id']}"
    api.post(f"{path}/publish")
    run = api.post(f"{path}/run")["id"]
    work()

    model.will(
        [call("get_account"), call("get_automation", automation=made["id"]), call("get_run", id=run)],
        call("get_automation", automation=made["id"]),
        edit(concurrency=1),
    )
    chat = Chat(api, made["id"])
    chat.does(f"{REQUEST}, using a stored secret")
    chat.only_says(REQUEST)

    hook_tokens = [url.rpartition("/")[2] for url in (made["webhook_url"], server.received("/sink")[0].json["resume"])]
    secrets = ["a stored secret", "a connection's token", "a written key", made["signing_secret"], *hook_tokens]
    assert [secret for secret in secrets if secret in model.sent] == []
    assert "${SHOP.SECRET}" in model.sent
    assert api.get(path)["definition"] == made["definition"] | {"concurrency": 1}


def test_a_pasted_key_reaches_the_source_and_not_the_model(model, api, server):
    server.routes["/orders"] = [{"id": 1}]

    def inspect(_):
        command = model.server.requests[-1].json["messages"][-1]["content"].partition(": ")[2]
        return call("inspect_source", source=command)

    chat = Chat(api)
    model.will(inspect)
    chat.only_says(f"{REQUEST}: curl -H 'X-Api-Key: abcd1234efgh' {server.url}/orders")
    chat.does("yes")
    assert server.requests[0].headers["X-Api-Key"] == "abcd1234efgh"
    assert "abcd1234efgh" not in model.sent
    assert json.loads(model.results[0])["trigger"]["headers"] == {"X-Api-Key": "${SOURCE_API_KEY.SECRET}"}


def test_the_guide_reaches_the_model_as_it_is(redactor, owner):
    guide = parse_call("read_guide", {}).run(owner)
    assert redactor.hide(abridged(guide)) == guide


def test_a_key_is_a_credential_only_in_a_request(redactor):
    hidden = redactor.hide({"event": {"key": "invoices/2027/1042.pdf"}, "query": {"key": "0123456789abcdef"}})
    assert hidden["event"] == {"key": "invoices/2027/1042.pdf"}
    assert MARKER.fullmatch(hidden["query"]["key"])
