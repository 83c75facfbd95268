from urllib.parse import parse_qs

import pytest

from apps.accounts.models import Role
from apps.automation_services.inspection import INSPECTIONS_A_MINUTE
from apps.credentials.masking import MASK
from apps.credentials.models import Secret
from tests.support.driving import Api, records
from tests.support.server import Answer


@pytest.fixture
def inspect(api, server):
    server.routes["/source"] = {"data": records(1, 2)}
    return lambda options="", query="": api.post(
        "/sources/inspect", {"curl": f"curl '{server.url}/source{query}' {options}"}
    )


def stored(owner):
    return {secret.name: (secret.value, secret.hosts) for secret in Secret.objects.of(owner.account)}


def test_the_proposal_polls_every_page(api, flow, server):
    pages = {None: {"orders": records(1, 2), "next_cursor": "b"}, "b": {"orders": records(3), "next_cursor": None}}
    server.routes["/source"] = lambda request: pages[request.query.get("cursor")]
    answer = api.post("/sources/inspect", {"url": f"{server.url}/source"})

    assert [request.query for request in server.requests] == [{}, {"cursor": "b"}]
    assert [answer[name] for name in ("format", "items", "shape", "key")] == ["json", "orders", "list", "id"]
    assert answer["pagination"] == {"type": "cursor", "path": "next_cursor", "param": "cursor", "read": "all"}
    assert (answer["records"], answer["fields"]) == (records(1, 2), ["id"])
    flow.create(answer["trigger"] | {"first_poll": "run"})
    assert flow.fires() == [1, 2, 3]


def test_what_is_not_proposed_is_null(api, server):
    server.routes["/source"] = [{"name": "a"}]
    answer = api.post("/sources/inspect", {"url": f"{server.url}/source"})
    assert [answer[name] for name in ("items", "key", "created_at", "pagination")] == [None] * 4


@pytest.mark.parametrize(
    ("options", "query"),
    [
        ("-H 'Authorization: Bearer hunter2hunter2'", ""),
        ("-H 'Authorization: hunter2hunter2'", ""),
        ("-H 'X-Api-Key: hunter2hunter2'", ""),
        ("-H 'PRIVATE-TOKEN: hunter2hunter2'", ""),
        ("-b 'theme=dark; sid=hunter2hunter2'", ""),
        ("-u me:hunter2hunter2", ""),
        ("", "?state=open&api_key=hunter2hunter2"),
        ("-G -d access_token=hunter2hunter2", ""),
        ("-d user=me -d password=hunter2hunter2", ""),
        ("""--json '{"auth": {"clientSecret": "hunter2hunter2"}}'""", ""),
        ("-H 'Content-Type: text/xml' -d '<login><a:Password>hunter2hunter2</a:Password></login>'", ""),
    ],
)
def test_credentials_become_secrets_and_are_never_shown(inspect, flow, server, owner, options, query):
    server.routes["/source"] = [{"id": 1, "echo": "you sent hunter2hunter2"}]
    answer = inspect(options, query)

    assert "hunter2" not in str(answer)
    assert answer["records"] == [{"id": 1, "echo": f"you sent {MASK}"}]
    assert [hosts for _, hosts in stored(owner).values()] == [["127.0.0.1"]]
    assert answer["secrets"] == list(stored(owner))
    flow.create(answer["trigger"])
    flow.poll()
    inspected, polled = ((each.target, each.headers.items(), each.body) for each in server.received("/source"))
    assert polled == inspected
    assert "hunter2hunter2" in str(polled) or "bWU6aHVudGVyMmh1bnRlcjI=" in str(polled)


def test_a_secret_is_used_again_but_never_overwritten(inspect, api, owner):
    api.ok("PUT", "/secrets/SOURCE_TOKEN", {"value": "first-token"})
    names = [
        inspect(f"--oauth2-bearer {token}")["secrets"] for token in ("second-token", "third-token", "second-token")
    ]
    assert names == [["SOURCE_TOKEN_2"], ["SOURCE_TOKEN_3"], ["SOURCE_TOKEN_2"]]
    assert stored(owner)["SOURCE_TOKEN"] == ("first-token", [])


def test_a_refused_credential_is_neither_stored_nor_shown(api, server, owner):
    server.routes["/source"] = Answer({"message": "wrong-token is not valid"}, 401)
    status, answer = api.call("POST", "/sources/inspect", {"curl": f"curl {server.url}/source -u wrong-token:"})
    assert status == 400
    assert answer["error"]["fields"] == {"curl": [f'127.0.0.1 answered 401: {{"message": "{MASK} is not valid"}}']}
    assert stored(owner) == {}


@pytest.mark.parametrize("text", ["{{ 6 * 7 }}", "${MINE.SECRET}", "${{{x}}} {", "${HOME}"])
def test_pasted_text_stays_text(inspect, api, server, text):
    api.ok("PUT", "/secrets/MINE", {"value": "not for pasted commands"})
    inspect(f"""-H 'X-Note: {text}' --json '{{"{text}!x": ["{text}"]}}'""", f"?q={text}")
    inspect(f"-d 'q={text}'")
    inspect(f"-H 'Content-Type: application/graphql' -d 'query {text}'")
    as_json, as_form, as_text = server.requests
    assert (as_json.query, as_json.headers["X-Note"], as_json.json) == ({"q": text}, text, {f"{text}!x": [text]})
    assert parse_qs(as_form.body.decode()) == {"q": [text]}
    assert as_text.body.decode() == f"query {text}"


def test_a_request_copied_from_a_browser_starts_afresh(inspect, server):
    server.routes["/source"] = lambda request: records(request.query["page"])
    answer = inspect("-H 'If-None-Match: \"abc\"' -H 'sec-fetch-mode: cors' -H 'accept: text/*'", "?page=3&q=a%20b")
    assert answer["trigger"]["headers"] == {"accept": "text/*"}
    assert answer["trigger"]["url"] == f"{server.url}/source?q=a%20b"


def test_stored_credentials_can_be_named(api, server):
    api.ok("PUT", "/secrets/MINE", {"value": "stored-secret"})
    api.post("/connections", {"name": "crm", "type": "bearer", "token": "stored-token", "hosts": ["127.0.0.1"]})
    asked = {"url": server.url, "connection": "crm", "headers": {"X-Key": "${MINE.SECRET}"}}
    answer = api.post("/sources/inspect", asked)
    sent = server.requests[0].headers
    assert (sent["Authorization"], sent["X-Key"]) == ("Bearer stored-token", "stored-secret")
    assert answer["trigger"].items() >= asked.items()


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({}, "either `url` or `curl`"),
        ({"url": "orders, please"}, "starts with http"),
        ({"curl": 'curl URL -H "Authorization: Bearer $TOKEN"'}, "`$TOKEN` stands for a credential"),
        ({"curl": "curl URL -X CONNECT"}, "method"),
        ({"url": "URL", "connection": "absent"}, "no connection called absent"),
    ],
)
def test_bad_input_is_explained_and_sends_nothing(api, server, asked, message):
    status, answer = api.call("POST", "/sources/inspect", {k: v.replace("URL", server.url) for k, v in asked.items()})
    assert (status, server.requests) == (400, [])
    assert message in answer["error"]["message"]


def test_a_viewer_cannot_inspect(owner, server):
    assert Api(owner, Role.VIEWER).call("POST", "/sources/inspect", {"url": server.url})[0] == 403


def test_inspections_are_rate_limited(api, server, clock):
    clock.move_to(1_800_000_000)
    statuses = [api.call("POST", "/sources/inspect", {"url": server.url})[0] for _ in range(INSPECTIONS_A_MINUTE + 1)]
    assert statuses == [200] * INSPECTIONS_A_MINUTE + [429]
    assert len(server.requests) == INSPECTIONS_A_MINUTE
