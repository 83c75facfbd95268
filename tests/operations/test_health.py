import json
import logging
import re

import pytest
from django.db import OperationalError, connection
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from apps.automation_services import webhooks
from apps.common import metrics
from apps.engine.leases import DEAD_AFTER, heartbeat
from apps.engine.models import WorkerHeartbeat
from apps.runs.hook_urls import resume_url
from config import logs
from tests.support.driving import records, work
from tests.support.server import Answer

TOKEN = "m" * 32


@pytest.fixture
def scrape(client, settings):
    settings.METRICS_TOKEN = TOKEN
    metrics.pending.clear()

    def samples():
        text = client.get("/metrics", headers={"Authorization": f"Bearer {TOKEN}"}).text
        found = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
        return {" ".join([each.name.removeprefix("pollwright_"), *each.labels.values()]): each.value for each in found}

    return samples


@pytest.fixture
def log(caplog):
    caplog.set_level(logging.DEBUG, "apps")
    return lambda: [json.loads(logs.JsonFormatter().format(record)) for record in caplog.records]


def test_ready_means_a_live_worker(db, client):
    assert client.get("/readyz").status_code == 503
    with heartbeat():
        assert client.get("/readyz").status_code == 503
    with heartbeat(is_worker=True):
        assert client.get("/readyz", headers={"Host": "any.example"}).status_code == 200
        WorkerHeartbeat.objects.update(beat_at=timezone.now() - 2 * DEAD_AFTER)
        assert client.get("/readyz").text == "No worker is running.\n"


def test_without_a_database_it_is_alive_and_not_ready(db, client):
    def away(*arguments):
        raise OperationalError

    with connection.execute_wrapper(away):
        assert [client.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]


def test_metrics_need_the_operators_token(api, client, settings):
    assert client.get("/metrics", headers={"Authorization": "Bearer "}).status_code == 404
    settings.METRICS_TOKEN = TOKEN
    assert client.get("/metrics").status_code == api.client.get("/metrics").status_code == 401


def test_metrics_count_unhealthy_automations_and_what_runs_wait_for(flow, scrape):
    flow.routes["/sink"] = Answer(status=503)
    flow.run_steps([flow.step(retry={"initial_interval": "1h"})])
    for _ in range(2):
        flow.run_steps([{"id": "approve", "type": "wait"}])
    samples = scrape()
    assert [samples[f"automations_unhealthy {state}"] for state in ("failing", "needs_attention")] == [1, 2]
    assert [samples[f"runs_waiting {reason}"] for reason in ("retry", "value", "timer")] == [1, 2, 0]


def test_metrics_give_lateness_backlog_and_outcomes(flow, scrape, clock):
    flow.routes["/source"] = records(1, 2, 3)
    flow.routes["/sink"] = lambda request: Answer(status=400 if request.json["id"] == 3 else 200)
    flow.create({"first_poll": "run"})
    flow.do("publish")
    clock.shift(30)
    before = scrape()
    assert (before["polls_due"], before["shifts"]) == (1, 0)
    assert 30 <= before["oldest_due_poll_seconds"] < 60

    work(rounds=1)
    assert scrape()["runs_unfinished queued"] == 3
    work()
    after = scrape()
    assert (after["polls_due"], after["oldest_due_poll_seconds"], after["runs_unfinished queued"]) == (0, 0, 0)
    assert (after["polls_total success"], after["runs_total succeeded"], after["runs_total failed"]) == (1, 2, 1)
    assert [after[f"poll_lateness_seconds_bucket {bound}"] for bound in ("15.0", "60.0", "+Inf")] == [0, 1, 1]
    assert 30 <= after["poll_lateness_seconds_sum"] < 60


def test_a_poll_and_its_runs_are_logged_with_the_session_id_and_no_secret(flow, api, log):
    api.ok("PUT", "/secrets/CRM", {"value": "a-long-secret"})
    flow.routes["/sink"] = Answer({"echo": "a-long-secret"}, 400)
    flow.create({"first_poll": "run", "query": {"key": "${CRM.SECRET}"}})
    session = flow.poll([{"id": 1, "echo": "a-long-secret"}])["id"]
    assert [(line["automation"], "run" in line) for line in log() if line.get("session") == session] == [
        (flow.id, False),
        (flow.id, True),
    ]
    assert "a-long-secret" not in str(log())


def test_a_failing_hook_is_logged_without_its_token(flow, client, log, monkeypatch):
    url = flow.create({"type": "webhook"})["webhook_url"]
    flow.do("publish")
    monkeypatch.setattr(webhooks, "insert_runs", None)
    client.raise_request_exception = False
    assert client.post(url[url.index("/hooks") :], {}, "application/json").status_code == 500
    logging.getLogger("aiohttp.server").error("Error handling request %s", url)

    assert "<api:webhook>" in log()[0]["message"]
    assert len(log()) == 2
    assert url.rpartition("/")[2] not in str(log())


def test_a_resume_url_is_logged_without_its_token(log):
    url = resume_url("run_1", {"resume_key": "key"}, "loop/0/ask")
    logging.getLogger("aiohttp.server").error("Error handling request %s", url)
    assert log()[0]["message"].endswith("/hooks/resume/run_1/…")


def test_the_api_docs_need_nothing_from_another_host(db, client):
    page = client.get("/api/v1/docs").text
    assets = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert len(assets) >= 4
    for address in assets:
        assert re.match("/[^/]", address)
        response = client.get(address)
        assert response.status_code == 200
        assert response.getvalue()
