import base64
import hashlib
import hmac
import random
from pathlib import Path

import httpx
import pytest
from django.core.files.storage import storages
from django.utils import timezone

from apps.automation_services.storage import measure
from apps.billing.metering import quota_of
from apps.outbound.limits import MAX_FILE
from apps.runs.models import Run
from apps.runs.storage import delete_runs
from tests.api.test_hooks import hook
from tests.support.driving import work

PNG = b"\x89PNG\0" + random.Random(1).randbytes(1_500_000)
PDF = b"%PDF-1.4\n" + b"1 0 obj << /Type /Page >> endobj\n" * 100 + PNG[:5000]
FORM = "multipart/form-data; boundary=b"


def form(**fields):
    request = httpx.Request("POST", "http://localhost", files=[(n, each) for n in fields for each in fields[n]])
    return request.read(), request.headers["Content-Type"]


def written_form(*parts):
    """A form of (what follows `form-data` in the headers, content)."""
    written = [f"--b\r\nContent-Disposition: form-data{headers}\r\n\r\n".encode() + body for headers, body in parts]
    return b"\r\n".join([*written, b"--b--"])


def passing_on(flow, file="{{ trigger }}", trigger=None, **top):
    """A function that posts to an automation which sends these files on."""
    post = hook(flow, **trigger or {})
    put = {"id": "put", "type": "http", "method": "PUT", "url": f"{flow.server.url}/put", "body": "{{ item }}"}
    flow.edit(steps=[{"id": "each", "type": "for_each", "items": file, "steps": [put]}], **top)
    flow.do("publish")
    return post


def passed_on(server):
    work()
    return [request.body for request in server.received("/put")]


def files_kept(owner):
    account_id = owner.account.pk
    assert quota_of(account_id, timezone.now()).stored_bytes == pytest.approx(measure(account_id), abs=150)
    return len(list(Path(storages["files"].path(account_id)).glob("*")))


def test_uploads_stand_among_a_forms_fields(flow, server):
    post = passing_on(flow, "{{ trigger.photo }}")
    photos = [("Zoë.png", PNG, "image/png"), ("empty.txt", b"", "text/plain")]
    assert post(*form(note=[(None, "Grüße".encode())], photo=photos)).status_code == 202
    record = flow.runs()[0]["trigger"]
    assert record["note"] == "Grüße"
    assert [(each["name"], each["content_type"], each["sha256"]) for each in record["photo"]] == [
        (name, content_type, hashlib.sha256(content).hexdigest()) for name, content, content_type in photos
    ]
    assert passed_on(server) == [PNG, b""]


@pytest.mark.parametrize(
    ("body", "content_type", "headers", "name"),
    [
        (PNG, "image/png", {}, "file.png"),
        (PNG[:5000], "application/x-www-form-urlencoded", {}, "file"),
        (PDF, "application/x-www-form-urlencoded", {}, "file"),
        (PNG, "application/x-www-form-urlencoded", {}, "file"),
        (PNG, "", {}, "file"),
        (b"a", "text/csv", {"Content-Disposition": 'inline; filename="März"'.encode().decode("latin-1")}, "März"),
        (b"a,b\r\n1,2\r\n", "text/csv", {"Content-Disposition": "attachment; filename=rows.csv"}, "rows.csv"),
    ],
    ids=["typed", "as curl sends it", "begins as text", "large from curl", "untyped", "UTF-8 name", "named text"],
)
def test_a_whole_body_is_a_file(flow, server, body, content_type, headers, name):
    assert passing_on(flow)(body, content_type, **headers).status_code == 202
    assert (flow.runs()[0]["trigger"]["name"], passed_on(server)) == (name, [body])


@pytest.mark.parametrize(
    ("headers", "sent", "content", "name"),
    [
        ("\r\nContent-Type: image/png", PNG, PNG, "file.png"),
        ("", PDF, PDF, "file"),
        ('; filename=""\r\nContent-Type: application/octet-stream', PDF, PDF, "file"),
        ('; filename="scans/"', b"text", b"text", "file"),
        ("; filename*=UTF-8''Zo%C3%AB.txt", b"text", b"text", "Zoë.txt"),
        (f"; filename=\"{'語' * 150}\"; filename*=UTF-8''{'%E8%AA%9E' * 150}", b"text", b"text", "語" * 150),
        ("; filename=a\r\nContent-Transfer-Encoding: base64", base64.encodebytes(PNG), PNG, "a"),
    ],
    ids=["no file name", "nor a type", "empty name", "folder", "encoded name", "long name", "Base64"],
)
def test_a_file_in_a_form_arrives_whole_however_it_is_labelled(flow, server, headers, sent, content, name):
    post = passing_on(flow, "{{ trigger.scan }}")
    assert post(written_form((f'; name="scan"{headers}', sent)), FORM).status_code == 202
    assert (flow.runs()[0]["trigger"]["scan"]["name"], passed_on(server)) == (name, [content])


@pytest.mark.parametrize(
    ("body", "content_type", "text"),
    [
        (written_form(("; name=a", "März".encode("cp1252"))), FORM, "März"),
        (written_form(("; name=a\r\nContent-Type: text/plain; charset=koi8-r", "март".encode("koi8-r"))), FORM, "март"),
        (written_form(("; name=a", "März".encode())), "Multipart/Form-Data; Boundary=b", "März"),
        (written_form(('; name=a; filename=""\r\nContent-Type: application/octet-stream', b"")), FORM, ""),
        (b"a=M%E4rz", "application/x-www-form-urlencoded", "März"),
        (b"a=%CD%C1%D2%D4", "application/x-www-form-urlencoded; charset=koi8-r", "март"),
    ],
    ids=["Windows", "part's charset", "letter case", "no file chosen", "Windows, URL-encoded", "form's charset"],
)
def test_the_text_of_a_form_is_read_as_its_sender_meant(flow, body, content_type, text):
    assert hook(flow)(body, content_type).status_code == 202
    assert flow.runs()[0]["trigger"] == {"a": text}


def test_a_repeated_name_keeps_the_order_of_its_files_and_texts(flow):
    hook(flow)(written_form(("; name=a; filename=first", b"1"), ("; name=a", b"second")), FORM)
    first, second = flow.runs()[0]["trigger"]["a"]
    assert (first["name"], second) == ("first", "second")


def test_text_of_an_unknown_type_is_still_parsed(flow):
    hook(flow)(b'{"a": 1}', "application/octet-stream")
    assert flow.runs()[0]["trigger"] == {"a": 1}


def test_only_the_files_of_a_webhook_that_starts_a_run_are_kept(flow, api, owner):
    api.ok("PUT", "/secrets/HOOK", {"value": "the signing secret"})
    verify = {"scheme": "github", "secret": "${HOOK.SECRET}"}
    post = hook(flow, verify=verify, key="trigger.sha256", filter="trigger.size > 10")

    def outcome(body, key=b"the signing secret"):
        signature = "sha256=" + hmac.digest(key, body, "sha256").hex()
        response = post(body, "image/png", x_hub_signature_256=signature)
        return response.json().get("outcome", response.status_code)

    assert [outcome(PNG, b"wrong"), outcome(b"\0"), outcome(PNG), outcome(PNG)] == [
        401,
        "filtered",
        "started",
        "repeat",
    ]
    assert files_kept(owner) == 1


def test_a_replay_keeps_the_file_when_its_original_is_deleted(
    flow, api, server, owner, django_capture_on_commit_callbacks
):
    original = passing_on(flow)(PNG, "image/png").json()["id"]
    api.post(f"/runs/{original}/replay")
    with django_capture_on_commit_callbacks(execute=True):
        delete_runs(Run.unscoped.filter(pk=original))
    assert (passed_on(server), files_kept(owner)) == ([PNG], 1)
    with django_capture_on_commit_callbacks(execute=True):
        api.ok("DELETE", flow.path)
    assert files_kept(owner) == 0


def test_a_batch_takes_over_the_files_of_its_events(flow, server, owner, django_capture_on_commit_callbacks):
    post = passing_on(flow, batch={"every": "1h"})
    post(b"\0one", "image/png")
    post(b"\0two", "image/png")
    with django_capture_on_commit_callbacks(execute=True):
        flow.do("run")
    assert (passed_on(server)[:2], files_kept(owner)) == ([b"\0one", b"\0two"], 2)


def test_what_is_damaged_or_too_much_is_refused(flow, owner):
    post = hook(flow)
    body, content_type = form(photo=[("a.png", PNG)])
    assert post(body, "multipart/form-data").status_code == 400
    assert post(body, "multipart/form-data; boundary*=UTF-8''%E8%AA%9E").status_code == 400
    assert post(body[:-1000], content_type).status_code == 400
    assert post(*form(photo=[("a.png", b"x")] * 101)).status_code == 413
    assert post(*form(note=[(None, b"x" * (2**20 + 1))])).status_code == 413
    assert post(b"a=" + b"x" * 2**20, "application/x-www-form-urlencoded").status_code == 413
    assert post(b"\0", "image/png", content_length=str(2 * MAX_FILE)).status_code == 413
    assert (flow.runs(), files_kept(owner)) == ([], 0)
