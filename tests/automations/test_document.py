import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from apps.automations.document import Document
from apps.automations.versions import check_definition
from apps.common.errors import Invalid

URL = "https://shop.example/orders"


def polling(**trigger):
    return {"name": "Orders", "trigger": {"type": "poll", "url": URL} | trigger}


def stepping(*steps):
    return polling() | {"steps": [{"id": f"s{n}", "type": "http", "url": URL} | each for n, each in enumerate(steps)]}


def only(**step):
    return polling() | {"steps": [{"id": "a"} | step]}


@pytest.mark.parametrize(
    ("place", "document"),
    [
        ("colour", polling() | {"colour": 1}),
        ("name", polling() | {"name": " "}),
        ("concurrency", polling() | {"concurrency": 0}),
        ("batch.cron", polling() | {"batch": {"cron": "0 0 30 2 *"}}),
        ("schedule", {"name": "a", "trigger": {"type": "schedule"}}),
        ("trigger.filter", {"name": "a", "trigger": {"type": "webhook", "filter": "a ="}}),
        ("trigger.type", polling(type="push")),
        ("trigger.itmes", polling(itmes="data")),
        ("trigger.url", polling(url="file:///orders")),
        ("trigger.url.1", polling(url=[URL, "orders"])),
        ("trigger.timeout", polling(timeout="soon")),
        ("trigger.json", polling(body="a", json={})),
        ("trigger.fires_on", polling(fires_on=["created", "response"])),
        ("trigger.pagination.read", polling(pagination={"type": "link"})),
        ("trigger.pagination.path", polling(pagination={"type": "cursor", "param": "a", "read": "all"})),
        ("trigger.filter.0.0.op", polling(filter=[[{"field": "a", "op": "is"}]])),
        ("trigger.output", polling(output="results")),
        ("steps.1.id", stepping({}, {"id": "s0"})),
        ("steps.0.needs", stepping({"needs": "absent"})),
        ("steps.0.needs", stepping({"needs": "s1"}, {})),
        ("steps.0.continue_to.0.to", stepping({"continue_to": [{"to": "absent"}]})),
        ("steps.0.retry.tries", stepping({"retry": {"tries": 1}})),
        ("steps.0.until", stepping({"until": "a = "})),
        ("steps.0.json", stepping({"json": "{{ results.absent }}"})),
        ("steps.0.method", stepping({"type": "poll", "method": "POST"})),
        ("steps.0.value", only(type="set", value="${KEY.SECRET}")),
        ("steps.0.for", only(type="delay")),
        ("steps.0.steps.0.url", only(type="for_each", items="trigger", steps=[{"id": "b", "type": "http"}])),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_error_names_the_place(place, document):
    with pytest.raises(Invalid) as refusal:
        check_definition(document)
    assert list(refusal.value.fields) == [place]


def test_a_list_that_is_too_short_is_refused_in_plain_words():
    with pytest.raises(Invalid) as refusal:
        check_definition(only(type="for_each", items="trigger", steps=[]))
    assert refusal.value.fields == {"steps.0.steps": ["Give at least 1."]}


RICH = polling(
    query={"a": [1]},
    key=["id"],
    sort="-id",
    filter=[[{"field": "a", "op": "in", "value": [1]}]],
    pagination={"type": "page", "param": "page", "read": "all", "in": "json"},
) | {
    "schedule": {"every": "5m", "timezone": "UTC", "windows": [{"days": ["mon"], "from": "09:00", "to": "17:00"}]},
    "steps": [
        {"id": "a", "type": "webhook", "url": URL, "retry": {"backoff": 2}, "continue_to": [{"to": "b", "when": "a"}]},
        {"id": "b", "type": "for_each", "items": "a", "steps": [{"id": "c", "type": "delay", "until": "2030-01-01"}]},
        {"id": "d", "type": "email", "to": "a@example.com", "subject": "a", "if": "a", "needs": ["a"]},
    ],
}
ODDITIES = [None, True, -1, 10**30, 1e300, "", "\0", "\ud83d", "{{", "${", "a[", "http://[", [], [[]], {}, {"": None}]


def places(value, place=()):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield (*place, key)
        yield from places(value[key], (*place, key))


@settings(max_examples=400)
@given(st.sampled_from(list(places(RICH))), st.sampled_from(ODDITIES))
def test_any_value_in_any_place_is_accepted_or_refused_with_a_message(place, oddity):
    parent = document = copy.deepcopy(RICH)
    for key in place[:-1]:
        parent = parent[key]
    parent[place[-1]] = oddity
    try:
        check_definition(document)
    except Invalid as refusal:
        blamed = {path.partition(".")[0] for path in refusal.fields}
    else:
        blamed = set()
    assert blamed <= {place[0]}


@pytest.mark.parametrize("method", ["CONNECT", "GET /admin", "GET\r\nX: y", ""])
def test_a_method_is_one_word_and_opens_no_tunnel(method):
    with pytest.raises(Invalid) as raised:
        check_definition({"name": "A", "trigger": {"url": "https://a.example", "method": method}})
    assert list(raised.value.fields) == ["trigger.method"]


def test_an_unknown_function_is_refused_on_saving_and_opens_once_stored():
    inner = {"id": "inner", "type": "condition", "when": "$nosuch()"}
    definition = {
        "name": "A",
        "trigger": {"url": "https://a.example/{{ $today() }}", "filter": "$isNew(id)"},
        "steps": [{"id": "loop", "type": "for_each", "items": "trigger", "steps": [inner]}],
    }
    with pytest.raises(Invalid) as raised:
        check_definition(definition)
    assert list(raised.value.fields) == ["trigger.url", "trigger.filter", "steps.0.steps.0.when"]
    assert Document.parse(definition).name == "A"


@pytest.mark.parametrize(
    ("value", "context", "place"),
    [
        ("{{ $encodeUrlComponent('${RESUME_URL}') }}", {}, "steps.0.value"),
        ({"auth": "{{ $base64encode('me:' & '${TOKEN.SECRET}') }}"}, {}, "steps.0.value"),
        ("{{ context.links[0] }}", {"links": ["${RESUME_URL}"]}, "context"),
        ("{{ context.key }}", {"key": "Bearer ${TOKEN.SECRET}"}, "context"),
    ],
)
def test_a_placeholder_that_would_be_sent_as_text_is_refused(value, context, place):
    steps = [{"id": "a", "type": "set", "value": value}]
    with pytest.raises(Invalid) as refusal:
        check_definition({"name": "A", "trigger": {"type": "manual"}, "context": context, "steps": steps})
    assert "is not filled in" in refusal.value.fields[place][0]
