import httpx
import pytest

from apps.common.errors import ExecutionError
from apps.outbound.parsers import Body, parse_body, selectors, sniff_format

URL = httpx.URL("https://user:password@jobs.example/list/?token=1")
CARDS = """<ul><li class="job new" data-id=1><h2> Cook &amp;
    baker</h2><a href=" cook ">More</a><img src="//cdn.example/a.png">
<li class=job data-id=2><h2>Pilot</h2><p>Fly</p><p>far<br>and <b>h</b>igh</p></ul><li class=jobless>No"""


def read(page, items=None, content_type="text/html", **fields):
    data = page if isinstance(page, bytes) else page.encode()
    parsed = parse_body(Body(data, content_type, URL, items=items, fields=fields), "html")
    return parsed["items"] if items else parsed


def test_fields_give_text_attributes_and_absolute_links():
    assert read(CARDS, ".job", id="@data-id", title="h2", link="a @href", image="img@SRC") == [
        {
            "id": "1",
            "title": "Cook & baker",
            "link": "https://jobs.example/list/cook",
            "image": "https://cdn.example/a.png",
        },
        {"id": "2", "title": "Pilot", "link": None, "image": None},
    ]


def test_an_item_without_fields_has_its_text_by_lines():
    assert read(CARDS, ".job")[1] == {"text": "Pilot\nFly\nfar\nand high", "link": None}


@pytest.mark.parametrize(
    ("selector", "ids"),
    [
        ("ul > li + li", ["2"]),
        ("body .new ~ .job", ["2"]),
        ("li:first-child", ["1"]),
        ("ul li:last-child", ["2"]),
        ("li:not(ul li)", [None]),
        ("li:has(> img)", ["1"]),
        ("li:contains('Pilot'), LI.new", ["1", "2"]),
        ("li:nth-child(2)[data-id]:not([title='a @b'])", ["2"]),
    ],
)
def test_selectors(selector, ids):
    assert [each["id"] for each in read(CARDS, selector, id="@data-id")] == ids


def test_a_field_looks_inside_the_item_before_it_takes_the_item_itself():
    page = "<div class=card>Outer <div>Inner</div></div><a class=card href=/a>Link</a>"
    assert read(page, ".card", inner="div", child=":scope > div", link="a @href") == [
        {"inner": "Inner", "child": "Inner", "link": None},
        {"inner": None, "child": None, "link": "https://jobs.example/a"},
    ]


def test_a_page_is_read_as_a_browser_shows_it():
    page = """<title>Prices</title><base href="/v2/"><style>p {}</style><script nonce=1>var t = 1</script>
        <main><!-- 3 ms --><input type=hidden name=csrf value=abc><p hidden>abc</p><p style="display: none">abc</p>
        <table><tr><td>Tea<td>3</table></main></html><a href=next>After&nbsp;the end</a>"""
    assert read(page) == {"title": "Prices", "text": "Tea 3\nAfter the end"}
    assert read(page, price="table > tbody > tr > td:nth-child(2)", link="a @href") == {
        "price": "3",
        "link": "https://jobs.example/v2/next",
    }


@pytest.mark.parametrize(
    ("data", "content_type"),
    [
        ("<p>Żółć".encode(), "text/html"),
        ("<p>Żółć".encode("utf-16"), "text/html"),
        ("<meta charset=iso-8859-2><p>Żółć".encode("latin2"), "text/html"),
        ('<meta http-equiv=Content-Type content="text/html; charset=cp1250"><p>Żółć'.encode("cp1250"), ""),
        ("<meta charset=iso-8859-2><p>Żółć".encode(), "text/html; charset=utf-8"),
        ('<?xml version="1.0" encoding="utf-8"?><html><p>Żółć</p></html>'.encode(), "application/xhtml+xml"),
    ],
)
def test_charsets(data, content_type):
    assert read(data, content_type=content_type)["text"] == "Żółć"


@pytest.mark.parametrize(
    ("page", "items", "message"),
    [
        (" ", None, "empty"),
        ("<div>" * 3000, None, "nested deeper"),
        ("<a " + " ".join(f"a{n}=1" for n in range(30_000)) + ">", None, "more attributes"),
        ("<div>" * 2000 + "word " * 10_000, "div", "more text"),
    ],
    ids=["empty", "deep", "attributes", "repeated text"],
)
def test_a_page_past_a_limit_is_refused(page, items, message):
    with pytest.raises(ExecutionError, match=message):
        read(page, items)


@pytest.mark.parametrize("selector", ["p div div div div div", "div:not(p div div div div div)"])
def test_a_selector_that_would_take_for_ever_is_stopped(selector, monkeypatch):
    monkeypatch.setattr(selectors, "MAX_SECONDS", 0.05)
    with pytest.raises(ExecutionError, match="time limit"):
        read("<div>" * 2000, selector)


@pytest.mark.parametrize("text", ["", "li >", "a::text", "//a/@href", "a:hovering", "li:has(a b)", "a" * 501])
def test_what_is_no_selector_is_refused(text):
    with pytest.raises(ValueError, match="selector"):
        selectors.FieldSelector.parse(text)


def test_a_page_is_recognised_even_without_its_opening_tags():
    assert sniff_format(b"<!DOCTYPE html><p>a") == sniff_format(b"<ul><li>a</ul>", "text/html") == "html"
    assert sniff_format(b"<table><row/></table>", "application/xml") == "xml"
