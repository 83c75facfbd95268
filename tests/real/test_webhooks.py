"""Gitea's signed webhooks, sent to a live server."""

from urllib.parse import parse_qs, urlsplit

import pytest

from apps.runs.models import Run
from tests.support.driving import work
from tests.support.processes import wait_for
from tests.support.upgrade import send

SECRET = "a-shared-secret"


@pytest.mark.parametrize(
    "verify", [{"scheme": "github"}, {"scheme": "hmac_sha256", "header": "X-Gitea-Signature"}], ids=["github", "own"]
)
def test_a_signed_delivery_starts_one_run_and_a_wrongly_signed_one_none(flow, api, server, gitea, live_server, verify):
    api.ok("PUT", "/secrets/GITEA", {"value": SECRET, "hosts": ["webhook.invalid"]})
    trigger = {
        "type": "webhook",
        "verify": verify | {"secret": "${GITEA.SECRET}"},
        "key": "{{ event.headers.`x-gitea-delivery` }}",
        "filter": "event.headers.`x-gitea-event` = 'issues' and action = 'opened'",
    }
    flow.create(trigger, [flow.step(json="{{ trigger.issue.title }}")])
    url = live_server.url + urlsplit(flow.do("publish")["webhook_url"]).path
    answers = []

    def deliver_twice(request):
        headers = {name: value for name, value in request.headers.items() if name != "Host"}
        both = [send("POST", url, content=request.body, headers=headers) for _ in range(2)]
        answers.append([each.json().get("outcome", each.status_code) for each in both])
        return {}

    server.routes["/relay"] = deliver_twice
    repository = gitea.create_repository()
    for secret in (SECRET, "another-secret"):
        config = {"url": f"{server.url}/relay", "content_type": "json", "secret": secret}
        hook = {"type": "gitea", "active": True, "events": ["issues"], "config": config}
        gitea.api("POST", f"/repos/{repository}/hooks", hook)
    gitea.api("POST", f"/repos/{repository}/issues", {"title": "Größe 李"})
    gitea.api("PATCH", f"/repos/{repository}/issues/1", {"state": "closed"})

    wait_for(lambda: len(answers) == 4, 60)
    assert sorted(answers, key=str) == [["filtered", "filtered"], ["started", "repeat"], [401, 401], [401, 401]]
    work()
    assert (Run.unscoped.count(), flow.delivered()) == (1, ["Größe 李"])


def test_a_form_whose_json_alone_is_signed_is_refused_with_the_remedy(flow, client, server, gitea):
    flow.create({"type": "webhook", "verify": {"scheme": "github", "secret": SECRET}})
    path = urlsplit(flow.do("publish")["webhook_url"]).path
    server.routes["/relay"] = {}
    repository = gitea.create_repository()
    config = {"url": f"{server.url}/relay", "content_type": "form", "secret": SECRET}
    hook = {"type": "gitea", "active": True, "events": ["issues"], "config": config}
    gitea.api("POST", f"/repos/{repository}/hooks", hook)
    gitea.api("POST", f"/repos/{repository}/issues", {"title": "A title"})

    [sent] = wait_for(lambda: server.requests)
    signed = {"X-Hub-Signature-256": sent.headers["X-Hub-Signature-256"]}
    refused = client.post(path, sent.body, sent.headers["Content-Type"], headers=signed)
    assert refused.status_code == 401
    assert "if the sender can send JSON" in refused.text
    [payload] = parse_qs(sent.body.decode())["payload"]
    assert client.post(path, payload, "application/json", headers=signed).status_code == 202
