import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Barrier
from urllib.parse import parse_qsl

import jwt
import pytest
import trustme
from asgiref.sync import sync_to_async
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from django.db import connections
from django.utils import timezone

from apps.credentials import oauth, tokens
from apps.credentials.loading import LoadedCredentials
from apps.credentials.masking import MASK
from apps.credentials.models import Connection
from apps.credentials.sending import run_with_client
from apps.credentials.services import edit_connection, replace_connection
from tests.support.server import Answer


@pytest.fixture
def connect(api, flow, provider):
    def connect(**fields):
        api.post("/connections", provider.fields(**fields))
        flow.create({"connection": "crm"})
        return Connection.unscoped.get()

    return connect


def tokens_used(server):
    return [each.headers["Authorization"].removeprefix("Bearer access-token-") for each in server.received("/source")]


def token_for(connection, http_client):
    return tokens.access_token(connection, LoadedCredentials.holding([], [connection]), http_client)


def test_a_token_is_kept_and_renewed_before_it_expires(connect, flow, provider, server, clock):
    connect(scope="read write")
    for seconds in (0, 3500, 60):
        clock.shift(seconds)
        flow.poll()
    assert tokens_used(server) == ["1", "1", "2"]
    assert provider.grants == [{"grant_type": "client_credentials", "scope": "read write"}] * 2


def test_a_token_that_is_still_good_outlives_a_failed_renewal(connect, flow, server, clock):
    connect()
    flow.poll()
    server.routes["/token"] = Answer(status=503)
    clock.shift(3560)
    assert flow.poll()["error"] is None
    clock.shift(60)
    assert "token URL answered 503" in flow.poll()["error"]


def test_a_revoked_token_is_replaced_within_the_poll(connect, flow, provider, server):
    connect()
    flow.poll()
    provider.access_tokens.clear()
    assert flow.poll()["status_code"] == 200
    assert tokens_used(server) == ["1", "1", "2"]


def test_a_source_that_refuses_every_token_costs_one_refresh(connect, flow, server):
    connect()
    assert flow.poll(Answer(status=401))["status_code"] == 401
    assert tokens_used(server) == ["1", "2"]


@pytest.mark.parametrize(("rotates", "sent"), [(True, "012"), (False, "000")])
def test_the_latest_refresh_token_is_used(connect, flow, provider, clock, rotates, sent):
    provider.rotates = rotates
    connect(refresh_token="refresh-token-0")
    for _ in range(3):
        assert flow.poll()["status_code"] == 200
        clock.shift(3600)
    assert [grant["refresh_token"] for grant in provider.grants] == [f"refresh-token-{each}" for each in sent]


def test_a_server_that_wants_the_secret_in_the_body_is_remembered(connect, flow, provider, server, clock):
    provider.takes_basic = False
    connect()
    flow.poll()
    clock.shift(3600)
    assert flow.poll()["status_code"] == 200
    assert ["Authorization" in each.headers for each in server.received("/token")] == [True, False, False]


@pytest.mark.django_db(transaction=True)
def test_many_workers_make_one_refresh(connect, provider):
    provider.delay = 0.2
    connect(refresh_token="refresh-token-0")
    start = Barrier(4, timeout=30)

    def worker(_):
        async def polls(http_client):
            return await asyncio.gather(*(token_for(connection, http_client) for _ in range(5)))

        try:
            connection = Connection.unscoped.get()
            start.wait()
            return run_with_client(polls)
        finally:
            connections.close_all()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(worker, range(4))) == [["access-token-1"] * 5] * 4
    assert len(provider.grants) == 1


def test_a_rotated_token_is_saved_although_its_poll_was_cancelled(connect, provider):
    provider.delay = 0.2
    connection = connect(refresh_token="refresh-token-0")

    async def give_up(http_client):
        poll = asyncio.create_task(token_for(connection, http_client))
        while not provider.grants:
            await asyncio.sleep(0.005)
        poll.cancel()
        with suppress(asyncio.CancelledError):
            await poll

    run_with_client(give_up)
    assert Connection.unscoped.get().tokens["refresh_token"] == "refresh-token-1"


def test_a_refresh_does_not_overwrite_credentials_entered_meanwhile(connect, provider, owner):
    provider.delay = 0.2
    connection = connect(refresh_token="refresh-token-0")

    async def edit_meanwhile(http_client):
        poll = asyncio.create_task(token_for(connection, http_client))
        while not provider.grants:
            await asyncio.sleep(0.005)
        await sync_to_async(lambda: replace_connection(owner, Connection.unscoped.get(), provider.fields()))()
        return await poll

    assert run_with_client(edit_meanwhile) == "access-token-2"
    assert Connection.unscoped.get().tokens["refresh_token"] == ""


def test_the_lease_of_a_dead_worker_runs_out(connect, flow, clock):
    connect()
    Connection.unscoped.update(refreshing_until=timezone.now() + tokens.LEASE)
    clock.shift(tokens.LEASE)
    assert flow.poll()["status_code"] == 200


def test_a_refusal_is_shown_without_any_of_the_token_and_heals(connect, flow, provider, api):
    long_token = "jwt" + "0123456789" * 80
    connect(refresh_token=long_token)
    shown = [flow.poll()["error"], api.get("/connections/crm")["error"]]
    assert all("invalid_grant" in error and "jwt01" not in error for error in shown)
    provider.refresh_token = long_token
    assert (flow.poll()["status_code"], api.get("/connections/crm")["error"]) == (200, "")


@pytest.mark.parametrize(
    "answer",
    [{"access_token": "plain", "expires_in": "3600"}, {"access_token": "plain"}, "access_token=plain&scope=repo"],
)
def test_token_answers_are_read_as_servers_write_them(connect, server, answer):
    server.routes["/token"] = answer
    connection = connect()
    assert run_with_client(lambda http_client: token_for(connection, http_client)) == "plain"


def test_a_slow_refresh_keeps_its_lease(connect, provider, monkeypatch):
    monkeypatch.setattr(tokens, "LEASE", tokens.LEASE / 24)
    provider.delay = 2 * tokens.LEASE.total_seconds()
    connection = connect(refresh_token="refresh-token-0")

    issued = run_with_client(
        lambda http_client: asyncio.gather(token_for(connection, http_client), token_for(connection, http_client))
    )
    assert issued == ["access-token-1"] * 2
    assert len(provider.grants) == 1


def test_a_refresh_is_saved_although_the_connection_was_edited_meanwhile(connect, provider, owner):
    provider.delay = 0.2
    connection = connect(refresh_token="refresh-token-0")

    async def edit_meanwhile(http_client):
        poll = asyncio.create_task(token_for(connection, http_client))
        while not provider.grants:
            await asyncio.sleep(0.005)
        await sync_to_async(edit_connection)(owner, connection, {"rate": "1/s"})
        return await poll

    assert run_with_client(edit_meanwhile) == "access-token-1"
    assert Connection.unscoped.get().tokens["refresh_token"] == "refresh-token-1"


@pytest.mark.parametrize(("life", "renewals"), [({}, 2), ({"expires_in": 3600}, 1)])
def test_a_403_renews_only_a_token_with_no_stated_life(connect, flow, server, life, renewals):
    server.routes["/token"] = lambda request: {"access_token": f"token-{len(server.requests)}"} | life
    connect()
    flow.poll(Answer(status=403))
    assert len(server.received("/token")) == renewals


def test_the_token_is_asked_for_and_sent_as_the_service_wants(connect, flow, provider, server):
    connect(token_params={"audience": "https://crm.example", "id": 7}, token_header="X-Access-Token", token_prefix="")
    flow.poll([])
    assert provider.grants == [{"grant_type": "client_credentials", "audience": "https://crm.example", "id": "7"}]
    [request] = server.received("/source")
    assert (request.headers["X-Access-Token"], request.headers["Authorization"]) == ("access-token-1", None)


@pytest.mark.parametrize(("key_type", "algorithm"), [(trustme.KeyType.RSA, "RS256"), (trustme.KeyType.ECDSA, "ES256")])
def test_a_service_account_signs_a_jwt_that_no_error_shows(connect, flow, server, key_type, algorithm):
    pem = trustme.CA(key_type=key_type).private_key_pem.bytes()
    server.routes["/token"] = lambda request: Answer({"error": request.body.decode()}, 400)
    # As it is copied out of a key file.
    connect(private_key=json.dumps(pem.decode()), client_secret="", scope="read", key_id="first")
    error = flow.poll()["error"]

    [request] = server.requests
    form = dict(parse_qsl(request.body.decode()))
    assertion, key = form.pop("assertion"), load_pem_private_key(pem, None).public_key()
    claims = jwt.decode(assertion, key, [algorithm], audience=f"{server.url}/token", issuer="client", subject="client")
    assert (claims["scope"], jwt.get_unverified_header(assertion)["kid"]) == ("read", "first")
    assert (form, request.headers["Authorization"]) == ({"grant_type": oauth.JWT_GRANT}, None)
    assert f"assertion={MASK}" in error
