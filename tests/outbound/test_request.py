import pytest
import uvloop

from apps.expressions.paths import Path
from apps.outbound.request import OutboundRequest
from apps.outbound.urls import host_matches
from tests.outbound.support import failure_of, render, scope_of, send, template_of
from tests.support.server import Answer

SECRETS = {"KEY": "k/1"}
KEY = "${KEY.SECRET}"


def private_post(url):
    call = render(
        url, method="POST", headers={"X-Key": KEY}, query={"key": KEY, "size": 5}, json={"a": 1}, secrets=SECRETS
    )
    return call.with_credentials(["127.0.0.1"], {"Authorization": "Bearer t"}, {"token": "t"})


def seen(request):
    return request.method, request.query, request.headers["X-Key"], request.headers["Authorization"], request.body


def test_a_redirect_on_the_same_origin_keeps_them(server):
    server.routes["/"] = Answer(status=307, headers={"Location": "/moved"})
    assert send(private_post(server.url)).url.path == "/moved"
    assert seen(server.requests[1]) == ("POST", {"key": "k/1", "token": "t"}, "k/1", "Bearer t", b'{"a":1}')


@pytest.mark.parametrize(("status", "method"), [(301, "GET"), (302, "GET"), (303, "GET"), (307, "POST"), (308, "POST")])
def test_a_redirect_to_another_origin_takes_nothing_along_or_back(server, other, status, method):
    server.routes["/"] = Answer(status=status, headers={"Location": other.url})
    other.routes["/"] = Answer(status=307, headers={"Location": server.url + "/back"})
    send(private_post(server.url))
    assert seen(other.requests[0]) == seen(server.requests[1]) == (method, {}, None, None, b"")


def test_a_redirect_to_https_on_the_same_host_keeps_them(server, secure):
    server.routes["/"] = Answer(status=308, headers={"Location": secure.url})
    send(private_post(server.url))
    assert seen(secure.requests[0]) == ("POST", {"key": "k/1", "token": "t"}, "k/1", "Bearer t", b'{"a":1}')


def test_a_redirect_down_to_http_or_to_https_on_another_host_takes_nothing_along(server, secure):
    secure.routes["/"] = Answer(status=308, headers={"Location": server.url + "/down"})
    send(private_post(secure.url))
    server.routes["/"] = Answer(status=308, headers={"Location": secure.url + "/up"})
    send(private_post(f"http://localhost:{server.port}"))
    assert seen(*server.received("/down")) == seen(*secure.received("/up")) == ("POST", {}, None, None, b"")


def test_a_reply_tells_when_nobody_received_the_body(server, other):
    def is_dropped(status, location):
        server.routes["/"] = Answer(status=status, headers={"Location": location})
        return send(private_post(server.url)).content_was_dropped

    statuses = (301, 302, 303, 307, 308)
    assert [status for status in statuses if is_dropped(status, "/moved")] == [301]
    assert [status for status in statuses if is_dropped(status, other.url + "/result")] == [301, 307, 308]
    assert [status for status in statuses if is_dropped(status, other.url)] == [301, 302, 307, 308]


def test_a_kept_redirect_is_the_reply(server):
    server.routes["/"] = Answer("moved", 302, {"Location": "/elsewhere"})
    assert send(server.url, keep=(200, 302)).body == b"moved"


def test_a_redirect_to_another_scheme_fails(server):
    server.routes["/"] = Answer(status=302, headers={"Location": "mailto:someone"})
    assert "not a valid http" in str(failure_of(send, server.url))


def test_a_link_on_the_same_origin_gains_only_what_is_secret(server):
    first = private_post(server.url + "/v1/items")
    send(first.follow("?after=a%2fb+c"))
    send(first.follow("next?key=k/1&after=2"))
    assert [request.target for request in server.requests] == [
        "/v1/items?after=a%2fb+c&key=k%2F1&token=t",
        "/v1/next?key=k/1&after=2&token=t",
    ]


def test_a_link_to_another_origin_gains_nothing_even_later(server, other):
    send(private_post(server.url).follow(other.url + "/?page=2").with_credentials(["127.0.0.1"], {"X-Key": "t"}))
    assert seen(other.requests[0]) == ("GET", {"page": "2"}, None, None, b"")


def test_a_connection_goes_to_its_hosts_only_and_is_never_shown(server):
    call = OutboundRequest.to(server.url)
    send(call.with_credentials(["example.com"], {"Authorization": "Bearer t"}))
    assert server.requests[0].headers["Authorization"] is None
    signed_in = call.with_credentials(["127.0.0.1"], {"Authorization": "Bearer t"}, {"token": "t"})
    assert (signed_in.url, signed_in.headers) == (call.url, call.headers)


def test_a_login_in_the_url_becomes_basic_authentication(server):
    call = render(f"http://ana:{KEY}@127.0.0.1:{server.port}/", secrets=SECRETS)
    send(call.follow(server.url + "/next"))
    assert server.requests[0].headers["Authorization"] == "Basic YW5hOmsvMQ=="
    assert call.url == server.url + "/"


@pytest.mark.parametrize(
    ("host", "matches"),
    [("API.example.com.", True), ("a.b.example.org", True), ("example.org", False), ("badexample.org", False)],
)
def test_host_patterns(host, matches):
    assert host_matches(host, ["api.Example.com", "*.example.org"]) is matches


@pytest.mark.parametrize("url", ["https://{{ trigger.host }}/", "{{ trigger.url }}", "{{ trigger.url }}/items"])
@pytest.mark.parametrize(
    "place",
    [{"headers": {"X": KEY}}, {"query": {"k": KEY}}, {"json": [{"k": KEY}]}, {"form": {"k": KEY}}, {"body": KEY}],
)
def test_a_computed_host_gets_a_secret_only_if_it_is_listed(url, place):
    given = {"trigger": {"host": "a.example", "url": "https://a.example"}, "secrets": SECRETS, **place}
    assert "hosts" in str(failure_of(render, url, **given))
    assert "hosts" in str(failure_of(render, url, hosts={"KEY": ["b.example"]}, **given))
    assert render(url, hosts={"KEY": ["a.example"]}, **given).url.host == "a.example"


def test_an_expression_after_the_host_needs_no_listing():
    assert render(KEY + "/{{ trigger }}", trigger=7, secrets={"KEY": "https://a.example"}).url == "https://a.example/7"


def test_a_fixed_request_is_reused_until_its_secret_changes():
    template = template_of("https://a.example/", headers={"X-Key": KEY})

    def rendered(value, hosts=()):
        return uvloop.run(template.render(scope_of(secrets={"KEY": value}), {"KEY": hosts}))

    assert rendered("old") is rendered("old")
    assert rendered("new").headers["x-key"] == "new"
    assert "may not be sent to a.example" in str(failure_of(rendered, "new", ["b.example"]))


def test_copies_change_one_thing_and_leave_the_original():
    call = render("https://a.example/?sig=a%2fb+c&flag&page=1", method="POST", json={"variables": {"first": 2}})
    copy = call.with_query({"page": 2}).with_json_value(Path.parse("variables.after"), "c1").with_headers({"A": "b"})
    assert copy.as_httpx().url.query == b"sig=a%2fb+c&flag&page=2"
    assert copy.content == b'{"variables":{"first":2,"after":"c1"}}'
    assert (call.url.params["page"], call.content, "A" in call.headers) == ("1", b'{"variables":{"first":2}}', False)


def test_a_request_in_a_traceback_or_log_shows_none_of_its_secrets():
    request = OutboundRequest.to("https://a.example/s3cret?key=s3cret", headers={"X-Key": "s3cret"}, content=b"s3cret")
    assert repr(request) == "<OutboundRequest GET>"
