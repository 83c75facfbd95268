import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from lxml import html

from apps.automations.models import Automation
from apps.common.documents import MAX_BYTES, write_yaml
from apps.dashboard.views.create_automation import EMPTY_DOCUMENTS
from tests.dashboard.editor.support import URL, controls, document
from tests.support.server import Answer

NEW, IMPORT, CREATE = (f"/automations/new{rest}" for rest in ("", "/import", "/create"))


def accept(client, response):
    form = html.fromstring(response.text).xpath(f"//form[@action='{CREATE}']")[0]
    assert client.post(CREATE, controls(form)).status_code == 302
    return Automation.unscoped.get().draft.definition


def test_what_was_detected_becomes_the_trigger(as_editor, server):
    server.routes["/v2/orders"] = {"orders": [{"id": 1}, {"id": 2}]}
    found = as_editor.post(NEW, {"source": f"{server.url}/v2/orders"})
    assert not Automation.unscoped.exists()
    definition = accept(as_editor, found)
    assert (definition["name"], definition["trigger"]["items"]) == ("New orders from 127.0.0.1", "orders")


def test_a_web_page_is_offered_for_watching(as_editor, server):
    server.routes["/health"] = Answer("<html>Fine</html>", headers={"Content-Type": "text/html"})
    found = as_editor.post(NEW, {"source": f"{server.url}/health"})
    assert "goes down or up" in found.text
    assert "Records are at" not in found.text
    assert accept(as_editor, found)["name"] == "Watch 127.0.0.1"


def test_a_source_that_refuses_says_so_and_keeps_what_was_pasted(as_editor, server):
    server.routes["/orders"] = Answer("Sign in first", 401)
    form = as_editor.post(NEW, {"source": f"{server.url}/orders"}).context["form"]
    assert "answered 401: Sign in first" in form.errors["source"][0]
    assert form["source"].value() == f"{server.url}/orders"


def test_each_empty_start_is_a_valid_draft(as_editor):
    for proposal in html.fromstring(as_editor.get(NEW).text).xpath("//button[@name='proposal']/@value"):
        as_editor.post(CREATE, {"name": "Untitled", "proposal": proposal})
    assert Automation.unscoped.count() == len(EMPTY_DOCUMENTS)


def test_an_exported_file_comes_back_the_same(as_editor):
    definition = document(steps=[{"id": "note", "type": "set", "value": ["12", 12, "two\nlines"]}])
    file = SimpleUploadedFile("orders.yaml", write_yaml(definition).encode("utf-8-sig"))
    assert accept(as_editor, as_editor.post(IMPORT, {"file": file, "text": ""})) == definition


def test_a_large_upload_is_not_kept(as_editor):
    response = as_editor.post(IMPORT, {"file": SimpleUploadedFile("large.yaml", b"a" * 3 * 2**20), "text": ""})
    assert not response.wsgi_request.FILES
    assert "256 KB" in response.context["form"].non_field_errors()[0]


def test_an_import_lists_what_it_leaves_out(as_editor):
    text = f"on:\n  poll:\n    url: {URL}\njobs:\n  print:\n    steps:\n      - run: echo hello\n"
    response = as_editor.post(IMPORT, {"text": text})
    assert html.fromstring(response.text).xpath("//div[contains(@class, 'alert-warning')]//li")
    assert accept(as_editor, response)["trigger"]["url"] == URL


@pytest.mark.parametrize(
    ("text", "complaint"),
    [("", "one or the other"), ("a: [", "not valid YAML"), ("a" * (MAX_BYTES + 1), "256 KB")],
    ids=["nothing", "broken", "too large"],
)
def test_an_import_that_cannot_be_read_says_why(as_editor, text, complaint):
    form = as_editor.post(IMPORT, {"text": text}).context["form"]
    assert complaint in form.non_field_errors()[0]
    assert form["text"].value() == text
