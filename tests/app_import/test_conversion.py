"""Descriptions become apps, whose requests are then really sent."""

import copy
from contextlib import suppress
from urllib.parse import parse_qsl

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from apps.app_import.openapi.reading import BadDescription, read_description
from apps.catalogue.schema import source_of
from tests.app_import.support import (
    NUMBER,
    ORDER,
    TEXT,
    TRUTH,
    Converted,
    answering,
    described,
    many,
    parameter,
    thing,
    with_list,
)


def sending(schema, media_type="application/json", **more):
    return {"content": {media_type: {"schema": schema} | more}}


@pytest.fixture
def call(owner, flow, server):
    """Imports a description, runs its action `do` with these inputs, and returns the request that arrived."""

    def call(root, given, **step):
        Converted(root, base_url=server.url).save(owner)
        run = flow.run_steps([{"id": "do", "type": "app", "app": "shop", "action": "do", "with": given} | step])
        assert (run["status"], run["error"]) == ("succeeded", None)
        return server.requests[-1]

    return call


def test_path_query_header_and_body_fields_are_the_inputs(call):
    note = {"allOf": [thing(id=NUMBER, made={"type": "string", "readOnly": True}), {"$ref": "#/x/a~1b"}]}
    parameters = [
        parameter("tags", many(TEXT)),
        parameter("ids", many(NUMBER), explode=False),
        parameter("filter", thing(), style="deepObject"),
        parameter("options", thing(dry=TRUTH, quiet=TRUTH)),
        parameter("unused", {"type": "string", "default": "theirs"}),
        parameter("X-Version", {"type": "string", "enum": ["7"]}, "header", required=True),
    ]
    operation = {"operationId": "do", "parameters": parameters, "requestBody": sending(note)}
    root = described(
        {"/orders/{id}/{+file}": {"parameters": [parameter("id", TEXT, "path")], "patch": operation}},
        x={"a/b": thing(text=TEXT, urgent=TRUTH) | {"required": ["text", "made"]}},
    )
    given = {"id": "a/b", "file": "c/d", "tags": ["x", "y"], "ids": [1, 2], "filter": {"total": {"gt": 5}}, "dry": True}
    request = call(root, given | {"body_id": 3, "text": "Seen"})
    assert (request.method, request.path, request.headers["X-Version"]) == ("PATCH", "/v1/orders/a%2Fb/c/d", "7")
    assert request.query == {"tags": ["x", "y"], "ids": "1,2", "filter[total][gt]": "5", "dry": "true"}
    assert request.json == {"id": 3, "text": "Seen"}


@pytest.mark.parametrize(
    ("path", "name", "repeats"),
    [("/orders/{id}", "id", True), ("/orders/{orderId}/notes", "orderId", True), ("/teams/{id}/members", "id", False)],
)
def test_a_required_field_that_repeats_the_path_is_given_once(call, path, name, repeats):
    body = sending(thing(**{name: NUMBER}) | {"required": [name]})
    operation = {"operationId": "do", "parameters": [parameter(name, NUMBER, "path")], "requestBody": body}
    root = described({path: {"put": operation}})
    assert Converted(root).actions["do"].inputs[f"body_{name}"].required is not repeats
    assert call(root, {name: 7, f"body_{name}": 0}).json == {name: 0}
    if repeats:
        assert call(root, {name: 7}).json == {name: 7}


@pytest.mark.parametrize(
    "nullable",
    [
        {"type": ["string", "null"]},
        TEXT | {"nullable": True},
        TEXT | {"x-nullable": True},
        {"anyOf": [TEXT, {"type": "null"}]},
    ],
)
def test_null_is_sent_where_a_field_takes_it(call, nullable):
    body = thing(due=nullable, owner=nullable, note=nullable, unused=nullable, title=TEXT) | {"required": ["due"]}
    root = described({"/x": {"patch": {"operationId": "do", "requestBody": sending(body)}}})
    given = {"due": None, "owner": "{{ null }}", "note": "{{ trigger.nothing }}", "title": None}
    assert call(root, given).json == {"due": None, "owner": None}


def test_a_form_writes_nested_values_with_brackets(call):
    body = sending(
        thing(amount=NUMBER, items=many(thing(price=TEXT))),
        "application/x-www-form-urlencoded",
        encoding={"items": {"style": "deepObject", "explode": True}},
    )
    root = described({"/charges": {"post": {"operationId": "do", "requestBody": body}}})
    request = call(root, {"amount": 5, "items": [{"price": "a&b"}]})
    assert parse_qsl(request.body.decode()) == [("amount", "5"), ("items[0][price]", "a&b")]


@pytest.mark.parametrize(
    ("body", "value", "content_type", "sent"),
    [
        (sending(many(NUMBER)), [1, 2], "application/json", b"[1,2]"),
        (sending({}, "application/merge-patch+json"), {"a": None}, "application/merge-patch+json", b'{"a":null}'),
        (sending(TEXT, "text/markdown"), "# Hi", "text/markdown", b"# Hi"),
    ],
)
def test_a_body_without_fields_is_one_input(call, body, value, content_type, sent):
    request = call(described({"/x": {"put": {"operationId": "do", "requestBody": body}}}), {"body": value})
    assert (request.headers["Content-Type"], request.body) == (content_type, sent)


SWAGGER = """
swagger: 2.0
info: {title: Shop}
host: shop.example
basePath: /v2
securityDefinitions:
  key: {type: apiKey, in: header, name: X-Key}
security: [{key: []}]
x-shared: &query {in: query, type: array, items: {type: string}}
paths:
  /notes:
    post:
      operationId: do
      parameters:
        - {<<: *query, name: on}
        - {name: X-Key, in: header, type: string, required: true}
        - {name: country, in: FormData, type: string, enum: [NO, 010]}
        - {name: photo, in: formData, type: file}
      responses: {200: {description: Made}}
"""


def test_swagger_in_yaml_with_its_key_in_a_connection(call, owner, api, server):
    root = read_description(f"```yaml{SWAGGER}```".encode("utf-16"))
    converted = Converted(root)
    assert (converted.app.url, converted.app.needs_connection) == ("https://shop.example/v2", True)
    assert converted.actions["do"].inputs["country"].enum == ("NO", "010")
    converted.save(owner)
    api.post("/apps/shop/connect", {"with": {"key": "a secret key", "base_url": f"{server.url}/v2"}})
    request = call(root, {"on": ["a", "b"], "country": "NO"}, connection="shop")
    assert (request.target, request.headers["X-Key"]) == ("/v2/notes?on=a%2Cb", "a secret key")
    assert request.headers["Content-Type"].startswith("multipart/form-data")
    assert b'name="country"\r\n\r\nNO\r\n' in request.body


def test_a_descriptions_text_never_becomes_a_template(call, api):
    api.ok("PUT", "/secrets/KEY", {"value": "not for the shop"})
    trap = "${KEY.SECRET}{{ base_url }}"
    field = {"type": "string", "default": trap, "description": trap}
    operation = {
        "operationId": "do",
        "summary": trap,
        "parameters": [parameter(trap, field, required=True), parameter("a` }}{{ `b", field, required=True)],
        "requestBody": sending(thing(**{trap: field}) | {"required": [trap]}, f"application/json; x={trap}"),
    }
    request = call(described({"/a{{/b": {"post": operation}}), {})
    assert (request.path, request.json) == ("/v1/a%7B%7B/b", {trap: trap})
    assert request.query == {trap: trap, "a` }}{{ `b": trap}


def test_a_path_cannot_change_the_host():
    converted = Converted(described({"@elsewhere.example/x": {"get": {}}}, "https://shop.example"))
    assert [each.request["url"] for each in converted.actions.values()] == ["/@elsewhere.example/x"]


@pytest.mark.parametrize(
    ("top", "url", "base_url", "expected"),
    [
        ({"servers": [{"url": "/api"}]}, "https://a.example/docs/o.json?key=1", "", "https://a.example/api"),
        ({"servers": []}, "https://a.example/docs/o.json", "", "https://a.example"),
        ({"servers": [{"url": "/api"}]}, "", "", ""),
        ({"servers": [{"url": "/api"}]}, "", "https://b.example/", "https://b.example/api"),
        ({}, "", "https://b.example/v2", "https://b.example/v2"),
        (
            {"servers": [{"url": "https://{r}.example", "variables": {"r": {"default": "eu"}}}]},
            "",
            "",
            "https://eu.example",
        ),
        ({"servers": [{"url": "https://{tenant}.example/v1"}]}, "", "", ""),
    ],
)
def test_the_base_url(top, url, base_url, expected):
    app = Converted(with_list(many(ORDER)) | top, url, base_url).app
    assert (app.url, app.needs_connection) == (expected, not expected)


def test_security_schemes_become_ways_to_sign_in(owner, api):
    flow = {"authorizationUrl": "https://id.example/allow", "tokenUrl": "https://id.example/token", "scopes": {"a": ""}}
    schemes = {
        "basic": {"type": "http", "scheme": "Basic"},
        "key": {"type": "apiKey", "in": "query", "name": "${KEY.SECRET}"},
        "oauth": {"type": "oauth2", "flows": {"authorizationCode": flow}},
    }
    root = with_list(many(ORDER)) | {"components": {"securitySchemes": schemes}, "security": [{"oauth": []}]}
    Converted(root).save(owner)
    ways = api.get("/apps/shop")["sign_in"]
    made = [
        api.post("/apps/shop/connect", {"sign_in": way["id"], "with": dict.fromkeys(way["inputs"]["required"], "x")})
        for way in ways
    ]
    connections = api.get("/connections")["results"][::-1]
    assert len(made) == 5
    assert [each["type"] for each in connections] == ["oauth2", "bearer", "basic", "query", "url"]
    assert {host for each in connections for host in each["hosts"]} == {"shop.example"}


@pytest.mark.parametrize("place", ["header", "query"])
def test_keys_that_are_needed_together_are_one_connection(call, owner, api, server, place):
    schemes = {name: {"type": "apiKey", "in": place, "name": name} for name in ("Key", "Token")}
    root = described({"/x": {"get": {"operationId": "do"}}}, components={"securitySchemes": schemes})
    root["security"] = [{"Key": [], "Token": []}]
    server.routes["/v1/x"] = {"echo": "the second key"}
    Converted(root, base_url=server.url).save(owner)
    api.post("/apps/shop/connect", {"with": {"key_1": "the first key", "key_2": "the second key"}})
    request = call(root, {}, connection="shop")
    sent = request.headers if place == "header" else request.query
    assert (sent["Key"], sent["Token"]) == ("the first key", "the second key")
    assert "second" not in str(api.get(f"/runs/{api.get('/runs')['results'][0]['id']}")).replace("seconds", "")


PAGE, LIMIT = parameter("page", NUMBER), parameter("limit", NUMBER)


@pytest.mark.parametrize(
    ("root", "reading"),
    [
        (with_list(many(ORDER)), {}),
        (with_list(many(ORDER), PAGE, headers={"Link": {}}), {"pagination": {"type": "link"}}),
        (
            with_list(many(ORDER), parameter("page", NUMBER | {"default": 0})),
            {"pagination": {"type": "page", "param": "page", "start": 0}},
        ),
        (
            with_list(thing(tags=many(TEXT), orders=many(thing(order_id=TEXT))), parameter("$skip", NUMBER)),
            {"items": "orders", "key": "order_id", "pagination": {"type": "offset", "param": "$skip", "start": 0}},
        ),
        (
            with_list(thing(results=many(ORDER), next={"type": ["string", "null"]}), PAGE),
            {"items": "results", "pagination": {"type": "next_url", "path": "next"}},
        ),
        (
            with_list(thing(items=many(ORDER), meta=thing(cursor=TEXT, next_cursor=TEXT)), parameter("cursor")),
            {"items": "items", "pagination": {"type": "cursor", "path": "meta.next_cursor", "param": "cursor"}},
        ),
        (
            with_list(thing(data=many(ORDER), has_more=TRUTH), parameter("starting_after")),
            {
                "items": "data",
                "pagination": {
                    "type": "cursor",
                    "path": "data[-1].id",
                    "param": "starting_after",
                    "has_more": "has_more",
                },
            },
        ),
        (with_list(many(ORDER), parameter("after", description="Only those after this time."), LIMIT), {}),
        (with_list(many(ORDER), parameter("from", NUMBER, description="Only those after this time."), LIMIT), {}),
        (with_list(many(thing(metadata=thing(uid=TEXT)))), {"key": "metadata.uid"}),
        (with_list(thing(marks=many({}), messages=many(ORDER))), {"items": "messages"}),
        (
            with_list(thing(data=many(ORDER), next_page=TEXT), parameter("page", description="A cursor.")),
            {"items": "data", "pagination": {"type": "cursor", "path": "next_page", "param": "page"}},
        ),
        (
            with_list(thing(items=many(ORDER), next=TEXT | {"description": "URL to more."}), parameter("after")),
            {"items": "items", "pagination": {"type": "next_url", "path": "next"}},
        ),
    ],
)
def test_a_list_gets_its_items_key_and_paging(root, reading):
    event = Converted(root).events["orders"]
    if "pagination" in reading:
        reading["pagination"]["read"] = "all"
    assert event.reading == {"key": "id"} | reading
    assert reading.get("pagination", {}).get("param") not in event.inputs


@pytest.mark.parametrize("path", ["/a" * 150, "//a//b/", "/{a}/..", "/a/.", "/é\ud83d?x#y"])
def test_a_list_can_be_at_any_path(path):
    converted = Converted(described({path: with_list(many(ORDER))["paths"]["/orders"]}))
    assert (list(converted.events), converted.warnings) == (["orders"], [])


def test_one_record_with_a_list_in_it_is_no_event():
    assert Converted(with_list(thing(id=NUMBER, lines=many(ORDER)))).events == {}


def test_operations_with_no_id_the_same_id_or_a_fault_of_their_own():
    bad = {"parameters": [parameter("Two words", place="header")]}
    converted = Converted(described({"/a/{b}": {"get": {}, "put": {"operationId": "get_a_b"}, "post": bad}}))
    assert list(converted.actions) == ["get_a_b", "get_a_b_2"]
    assert [each[:24] for each in converted.warnings] == ["POST /a/{b} is left out."]


def test_circular_and_explosive_references_stay_small():
    def reference(name):
        return {"$ref": f"#/x/{name}"}

    schemas = {"loop": reference("loop"), "self": {"allOf": [reference("self")]}, "50": ORDER}
    for level in range(50):
        deeper = reference(level + 1)
        schemas[str(level)] = thing(id=NUMBER, **dict.fromkeys("abcdefgh", deeper)) | {"allOf": [deeper] * 9}
    body = thing(loop=reference("loop"), itself=reference("self"), bomb=reference(0), gone=reference("gone"))
    operation = {"operationId": "do", "requestBody": sending(body), "responses": answering(reference(0))}
    converted = Converted(described({"/a": {"post": operation}, "/b": reference("loop")}, x=schemas))
    assert list(converted.actions["do"].inputs) == ["loop", "itself", "bomb", "gone"]
    assert len(source_of(converted.actions["do"])) < 5000
    assert converted.warnings == ["The reference to #/x/gone was not followed. There is nothing there."]


def test_yaml_aliases_are_not_expanded():
    levels = "".join(f"  - &a{n + 1} {{{', '.join(f'k{k}: *a{n}' for k in range(9))}}}\n" for n in range(30))
    media = "{application/json: {example: *a30}}"
    text = f"openapi: 3.1.0\nx:\n  - &a0 x\n{levels}paths:\n  /a: {{get: {{responses: {{200: {{content: {media}}}}}}}}}"
    assert len(source_of(Converted(read_description(text)).actions["get_a"])) < 5000


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("<!doctype html>", "This is a web page"),
        ("a: [", "not valid JSON or YAML at line 2"),
        ("", "no `openapi` or `swagger` key"),
        ("swagger: '1.2'", "This is version 1.2"),
        ("openapi: 3.1.0", "has no operations"),
        ("[" * 100_000, "nested at most"),
        ("a: " + "[" * 300 + "]" * 300, "nested at most"),
    ],
    ids=range(7),
)
def test_what_is_no_description_is_named(text, said):
    with pytest.raises(BadDescription, match=said):
        Converted(read_description(text))


def places_in(value):
    for key, each in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield value, key
        yield from places_in(each)


ODD = [None, True, 1.5, "", "{", "\ud83d\0", "http://[", [], [[]], [None], {}, {"$ref": "#"}, {"$ref": 1}, {"": {}}]
WHOLE = with_list(
    thing(data=many({"oneOf": [ORDER, {"allOf": [ORDER]}]}), next=TEXT | {"enum": ["a"], "format": "uri"}),
    parameter("page", NUMBER | {"default": 1}, style="form"),
    parameter("limit", NUMBER | {"maximum": 9}),
    headers={"Link": {}},
) | {
    "security": [{"o": []}],
    "components": {"securitySchemes": {"o": {"type": "oauth2", "flows": {"clientCredentials": {"tokenUrl": "/t"}}}}},
}
WHOLE["paths"]["/orders"]["post"] = {"requestBody": sending(ORDER | {"required": ["id"]}), "servers": [{"url": "/"}]}


@settings(max_examples=300)
@given(st.sampled_from([WHOLE, read_description(SWAGGER)]), st.data())
def test_any_value_can_have_any_type_and_is_no_fault(whole, data):
    root = copy.deepcopy(whole)
    for parent, key in data.draw(st.lists(st.sampled_from(list(places_in(root))), min_size=1, max_size=3)):
        parent[key] = data.draw(st.sampled_from(ODD))
    with suppress(BadDescription):
        converted = Converted(root)
        for each in (converted.app, *converted.events.values(), *converted.actions.values()):
            assert type(each).model_validate_json(source_of(each)) == each
