"""Gitea's signed webhooks, sent to a live server."""

from urllib.parse import urlsplit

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
