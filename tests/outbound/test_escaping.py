import json
from urllib.parse import parse_qsl, unquote

import pytest
import uvloop
from hypothesis import example, given, settings
from hypothesis import strategies as st
from lxml import etree

from apps.common.errors import Invalid
from tests.outbound.support import Request, failure_of, render, scope_of, send, template_of

URL = "https://a.example"
AWKWARD = '${KEY.SECRET} {{ 1 }} "q" \\ & a=b/../c?d#e %41 + <b>]]> Zoë'


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.text(st.characters(exclude_categories=["Cc", "Cs", "Cn"])).filter(lambda text: text not in (".", "..")))
@example(AWKWARD)
def test_any_text_arrives_as_it_is(text):
    def body(template, content_type):
        return render(URL, body=template, headers={"content-TYPE": content_type}, trigger=text).content

    url = render(URL + "/a/{{ trigger }}/b?c={{ trigger }}", query={"d": "{{ trigger }}"}, trigger=text).url
    assert [unquote(part) for part in url.raw_path.decode().split("?")[0].split("/")] == ["", "a", text, "b"]
    assert url.params.multi_items() == [("c", text), ("d", text)]
    as_json = body('{"a": "\\"{{ trigger }}", "b": {{ trigger }} }', "Application/vnd.api+JSON")
    assert json.loads(as_json) == {"a": '"' + text, "b": text}
    root = etree.fromstring(body("<a b='{{ trigger }}'>{{ trigger }}<![CDATA[<{{ trigger }}>]]></a>", "text/XML"))
    assert (root.get("b"), root.text) == (text, f"{text}<{text}>")
    as_form = body("a={{ trigger }}&b=1", "application/x-www-form-urlencoded")
    assert parse_qsl(as_form.decode(), keep_blank_values=True) == [("a", text), ("b", "1")]
    assert render(URL, form={"a": "{{ trigger }}", "b": 1}, trigger=text).content == as_form


@pytest.mark.parametrize(
    ("url", "trigger", "expected"),
    [
        ("{{ trigger }}", " https://a.example/x?y=a%2Fb\n", "https://a.example/x?y=a%2Fb"),
        ("{{ trigger[0] }}/items/{{ trigger[1] }}", [URL + "/v1", "a/b"], URL + "/v1/items/a%2Fb"),
        ("{{ trigger[0] }}{{ trigger[1] }}", [URL + "/", "a?b"], URL + "/a%3Fb"),
        ("https://{{ trigger }}.example/", "shop", "https://shop.example/"),
        ("https://{{ trigger }}/", "a.example:8443", "https://a.example:8443/"),
        (URL + ":{{ trigger }}/", 8443, URL + ":8443/"),
        (URL + "/${RUN_ID}/{{ trigger.absent }}?up={{ trigger.up }}", {"up": ".."}, URL + "/run%2F1/?up=.."),
        (URL + "/{{ trigger }}", "\ud83d\0", URL + "/%3F%00"),
    ],
)
def test_urls(url, trigger, expected):
    assert str(render(url, trigger=trigger).url) == expected


@pytest.mark.parametrize(
    ("url", "trigger", "message"),
    [
        (URL + "/users/{{ trigger }}/notes", "..", "`..`"),
        (URL + "/users/{{ trigger }}{{ trigger }}?a", ".", "`..`"),
        ("https://{{ trigger }}.example/", "b.example/", "host"),
        (URL + "{{ trigger }}", "@b.example", "host"),
        ("{{ trigger }}", "ftp://a.example/?hidden", "not a valid http"),
        ("{{ trigger }}", "https://b.example\\.a.example/", "not a valid http"),
        (URL + "/?q={{ trigger }}", "é" * 11_000, "limit"),
        ("{{ trigger.absent }}/items", {}, "not a valid http"),
    ],
)
def test_a_value_cannot_move_the_request_elsewhere(url, trigger, message):
    failure = str(failure_of(render, url, trigger=trigger))
    assert message in failure
    assert "hidden" not in failure


def test_a_header_stays_one_line_and_the_framing_stays_ours(server):
    headers = {"X-Note": "{{ trigger }}", "Content-Length": 1, "Accept-Encoding": "br", "X-Count": 5}
    send(render(server.url, method="post", body="whole", headers=headers, trigger="東京\r\nX-Admin: 1\ud83d\n"))
    [request] = server.requests
    assert request.headers["X-Note"].encode("latin-1").decode() == "東京 X-Admin: 1\ufffd"
    assert (request.method, request.body, request.headers["X-Count"]) == ("POST", b"whole", "5")
    assert request.headers["Accept-Encoding"] == "gzip, deflate, br, zstd"
    assert request.headers["User-Agent"].startswith("Pollwright/")


def test_a_query_is_added_to_the_urls_own():
    query = {"tag": ["b", 2, True], "ids": "{{ trigger.ids }}", "since": "{{ trigger.absent }}"}
    call = render(URL + "/?tag=a+z", query=query, trigger={"ids": [1, 2]})
    assert call.url.query == b"tag=a+z&tag=b&tag=2&tag=true&ids=1&ids=2&since="


@pytest.mark.parametrize(
    ("body", "trigger", "content", "content_type"),
    [
        ('{"a": "{{ trigger }}"}', 'say "hi"\ud83d', rb'{"a": "say \"hi\"\ud83d"}', "application/json"),
        ("[{{ trigger.n }}, {{ trigger.absent }}]", {"n": 2**70}, b"[%d, null]" % 2**70, "application/json"),
        ("{{ trigger }}", {"a": 1}, b'{"a":1}', "application/json"),
        ('<?xml version="1.0"?><a>{{ trigger }}</a>', "&", b'<?xml version="1.0"?><a>&amp;</a>', "application/xml"),
        ("[alert] {{ trigger }}", '"é"', '[alert] "é"'.encode(), "text/plain; charset=utf-8"),
    ],
)
def test_a_body_with_no_content_type_is_sent_as_what_it_looks_like(body, trigger, content, content_type):
    call = render(URL, body=body, trigger=trigger)
    assert (call.content, call.headers["Content-Type"]) == (content, content_type)


def test_each_render_has_its_own_values():
    template = template_of(URL, json={"id": "{{ trigger }}"})
    calls = [uvloop.run(template.render(scope_of(number), {})) for number in (1, 2)]
    assert [call.as_httpx().read() for call in calls] == [b'{"id":1}', b'{"id":2}']


@pytest.mark.parametrize(
    ("fields", "place"),
    [
        ({"url": "a.example/items"}, "url"),
        ({"url": "ftp://a.example/{{ trigger }}"}, "url"),
        ({"url": "https://a.example:99999/"}, "url"),
        ({"url": ""}, "url"),
        ({"method": "GET ME"}, "method"),
        ({"timeout": "6m"}, "timeout"),
        ({"timeout": 0}, "timeout"),
        ({"success_codes": [2000]}, "success_codes"),
        ({"body": "a", "json": {}}, "json"),
        ({"headers": {"X Key": "a"}}, "headers.X Key"),
        ({"query": {"a": {"b": 1}}}, "query.a"),
    ],
)
def test_a_mistake_is_named_by_its_place(fields, place):
    with pytest.raises(Invalid) as caught:
        Request.parse({"url": URL} | fields)
    assert list(caught.value.fields) == [place]
