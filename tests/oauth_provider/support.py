"""An OAuth client that makes each call by hand, so that a test can get any of them wrong."""

import json
from urllib.parse import parse_qsl, urlencode, urlsplit

from authlib.oauth2.rfc7636 import create_s256_code_challenge
from django.test import Client

from tests.support.site import client_of

CALLBACK = "https://chat.example/callback"
VERIFIER = "v" * 43
RESOURCE = "https://testserver/mcp"


def register(**metadata):
    metadata = {"client_name": "Chat", "redirect_uris": [CALLBACK], "token_endpoint_auth_method": "none"} | metadata
    return Client().post("/oauth/register", metadata, "application/json", secure=True)


def answer_in(response):
    """What a redirect tells the client."""
    assert response.status_code == 303, response.text
    return dict(parse_qsl(urlsplit(response["Location"]).query))


class Connector:
    def __init__(self, client_id=None, redirect_uri=CALLBACK):
        self.id = client_id or register().json()["client_id"]
        self.redirect_uri, self.http, self.tokens = redirect_uri, Client(), {}

    def consent_url(self, **changes):
        asked = {
            "response_type": "code",
            "client_id": self.id,
            "redirect_uri": self.redirect_uri,
            "state": "the state",
            "resource": RESOURCE,
            "code_challenge": create_s256_code_challenge(VERIFIER),
            "code_challenge_method": "S256",
        }
        return "/oauth/authorize?" + urlencode(
            {name: value for name, value in (asked | changes).items() if value}, True
        )

    def ask(self, actor, **changes):
        return client_of(actor).get(self.consent_url(**changes), secure=True)

    def allow(self, actor, role="editor", account=None, **changes):
        form = {"account": (account or actor.account).pk, "role": role}
        return client_of(actor).post(self.consent_url(**changes), form, secure=True)

    def post(self, path, headers=None, **form):
        body = urlencode({name: value for name, value in ({"client_id": self.id} | form).items() if value})
        return self.http.post(path, body, "application/x-www-form-urlencoded", secure=True, headers=headers)

    def exchange(self, code, **changes):
        form = {"code": code, "code_verifier": VERIFIER, "redirect_uri": self.redirect_uri, "resource": RESOURCE}
        return self._keep(self.post("/oauth/token", grant_type="authorization_code", **form | changes))

    def refresh(self, **changes):
        form = {"refresh_token": self.tokens["refresh_token"], "resource": RESOURCE} | changes
        return self._keep(self.post("/oauth/token", grant_type="refresh_token", **form))

    def _keep(self, response):
        if response.status_code == 200:
            self.tokens = response.json()
        return response.json().get("error")

    def sign_in(self, actor, role="editor", **changes):
        assert self.exchange(answer_in(self.allow(actor, role, **changes))["code"]) is None
        return self

    def call(self, tool, **arguments):
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
        headers = {"Accept": "application/json, text/event-stream"} | self.bearer
        return self.http.post("/mcp", body, "application/json", secure=True, headers=headers)

    @property
    def bearer(self):
        return {"Authorization": f"Bearer {self.tokens['access_token']}"}

    @property
    def role(self):
        """The role that it works with, or None if it is refused."""
        response = self.call("get_account")
        if response.status_code == 401:
            return None
        return json.loads(response.json()["result"]["content"][0]["text"])["role"]
