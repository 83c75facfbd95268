"""Files against MinIO and Mailpit, and through a `serve` that is killed."""

import hashlib
import random
import subprocess
from urllib.parse import quote

import httpx
import pytest
import trustme

from config.files import storage_for
from tests.real.programs import require
from tests.real.test_connections import s3_fields
from tests.support import processes
from tests.support.caddy import caddy
from tests.support.processes import Service, wait_for
from tests.support.server import Answer

MB = 2**20


def bucket_url(minio, bucket):
    return f"s3://{minio.access_key_id}:{quote(minio.secret_access_key)}@{bucket}/runs?endpoint={minio.url}"


def objects_in(minio, bucket):
    return minio.s3("GET", f"/{bucket}").count(b"<Key>")


def test_a_file_goes_from_one_private_bucket_to_another_and_into_an_email(flow, api, minio, mailpit):
    content, source, target = random.Random(1).randbytes(5 * MB), minio.create_bucket(), minio.create_bucket()
    minio.s3("PUT", f"/{source}/scan.bin", content)
    api.post("/connections", {"name": "s3", "hosts": ["127.0.0.1"]} | s3_fields(minio))
    request = {"type": "http", "connection": "s3"}
    run = flow.run_steps(
        [
            request | {"id": "get", "url": f"{minio.url}/{source}/scan.bin"},
            request | {"id": "put", "method": "PUT", "url": f"{minio.url}/{target}/copy", "body": "{{ results.get }}"},
            {"id": "mail", "type": "email", "to": "owner@example.com", "subject": "Scan"}
            | {"html": "<p>{{ trigger.note }}</p>", "attachments": "{{ results.get }}"},
        ],
        {"note": "R&D <b>"},
    )
    assert run["error"] is None
    assert minio.s3("GET", f"/{target}/copy") == content
    [message] = mailpit.received_by("owner@example.com")
    assert (message["HTML"].strip(), message["Text"].strip()) == ("<p>R&amp;D &lt;b&gt;</p>", "R&D <b>")
    [attachment] = message["Attachments"]
    part = httpx.get(f"http://127.0.0.1:{mailpit.api_port}/api/v1/message/{message['ID']}/part/{attachment['PartID']}")
    assert (attachment["FileName"], part.content) == ("scan.bin", content)


def test_gitea_takes_an_upload_and_gives_it_back(flow, api, gitea, server):
    content, repository = random.Random(2).randbytes(MB), gitea.create_repository()
    gitea.api("POST", f"/repos/{repository}/issues", {"title": "A picture"})
    server.routes["/Zo%C3%AB.png"] = Answer(content, headers={"Content-Type": "image/png"})
    api.post("/connections", {"name": "git", "hosts": ["127.0.0.1"], "type": "bearer", "token": gitea.token})
    upload = {"id": "up", "type": "http", "method": "POST", "connection": "git"}
    upload["url"] = gitea.url + "/api/v1/repos/{{ $urlPath(trigger.repo) }}/issues/1/assets"
    run = flow.run_steps(
        [
            {"id": "get", "type": "http", "url": f"{server.url}/Zoë.png"},
            upload | {"multipart": {"attachment": "{{ results.get }}"}},
            {
                "id": "back",
                "type": "http",
                "connection": "git",
                "url": gitea.url + "/attachments/{{ results.up.uuid }}",
            },
        ],
        {"repo": repository},
    )
    assert run["error"] is None
    assert [(file["name"], file["sha256"]) for file in run["files"]] == [
        ("Zoë.png", hashlib.sha256(content).hexdigest())
    ] * 2


@pytest.mark.parametrize("storage", ["folder", "bucket"])
def test_the_largest_upload_survives_a_kill_and_goes_with_its_run(tmp_path, minio, storage):
    bucket, target, upload = minio.create_bucket(), minio.create_bucket(), tmp_path / "video.bin"
    upload.write_bytes(random.Random(3).randbytes(MB) * 100)
    digest = hashlib.sha256(upload.read_bytes()).hexdigest()
    env = processes.environment(tmp_path / "data")
    if storage == "bucket":
        env["POLLWRIGHT_FILES_URL"] = bucket_url(minio, bucket)
    headers = {"Authorization": f"Bearer {processes.create_account(env)['api_key']}"}
    put = {"id": "put", "type": "http", "method": "PUT", "connection": "s3", "url": f"{minio.url}/{target}/copy"}
    steps = [{"id": "approve", "type": "wait"}, put | {"body": "{{ trigger.video }}"}]

    def kept():
        return objects_in(minio, bucket) + len(list(tmp_path.glob("data/files/*/*")))

    with (
        Service(env, "serve", "--port=0") as serve,
        httpx.Client(base_url=f"{serve.url}/api/v1", headers=headers) as api,
    ):
        api.post("/connections", json={"name": "s3", "hosts": ["127.0.0.1"]} | s3_fields(minio)).raise_for_status()
        id = api.post("/automations", json={"name": "A", "trigger": {"type": "webhook"}, "steps": steps}).json()["id"]
        url = api.post(f"/automations/{id}/publish").json()["webhook_url"]
        chunked = ["-H", "Transfer-Encoding: chunked"] if storage == "folder" else []
        subprocess.run(["curl", "-sS", "--fail", "--noproxy", "*", *chunked, "-F", f"video=@{upload}", url], check=True)

    with (
        Service(env, "serve", "--port=0") as serve,
        httpx.Client(base_url=f"{serve.url}/api/v1", headers=headers) as api,
    ):
        run_id = api.get("/runs", timeout=60).json()["results"][0]["id"]
        api.post(f"/runs/{run_id}/resume", json={"value": True}).raise_for_status()
        wait_for(lambda: api.get(f"/runs/{run_id}", timeout=60).json()["status"] == "succeeded", 120)
        assert hashlib.sha256(minio.s3("GET", f"/{target}/copy")).hexdigest() == digest
        [file] = api.get(f"/runs/{run_id}").json()["files"]
        assert hashlib.sha256(api.get(f"/files/{file['file']}", timeout=60).content).hexdigest() == digest
        assert kept() == 1
        api.delete(f"/automations/{id}", timeout=60).raise_for_status()
        assert kept() == 0


def test_a_small_file_is_kept_in_a_bucket(flow, api, server, minio, settings):
    bucket = minio.create_bucket()
    settings.STORAGES = settings.STORAGES | {"files": storage_for(bucket_url(minio, bucket))}
    server.routes["/logo"] = b"\x89PNG"
    put = {"id": "put", "type": "http", "method": "PUT", "url": f"{server.url}/put", "body": "{{ results.get }}"}
    [file] = flow.run_steps([{"id": "get", "type": "http", "url": f"{server.url}/logo"}, put])["files"]
    assert minio.s3("GET", f"/{bucket}/runs/{api.actor.account.pk}/{file['file']}") == b"\x89PNG"
    assert server.received("/put")[0].body == api.client.get(f"/api/v1/files/{file['file']}").getvalue() == b"\x89PNG"


def test_a_large_file_goes_both_ways_over_http_2(flow, server, tmp_path, monkeypatch):
    require("caddy")
    authority, content = trustme.CA(), random.Random(4).randbytes(MB) * 30
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    server.routes["/video"] = content
    directives = f"respond /refusing 413\nreverse_proxy 127.0.0.1:{server.port}"
    with caddy(tmp_path, authority.issue_cert("127.0.0.1"), directives) as port:
        url = f"https://127.0.0.1:{port}"
        post = {"type": "http", "method": "POST", "body": "{{ results.get }}", "retry": {"max_attempts": 1}}
        run = flow.run_steps(
            [
                {"id": "get", "type": "http", "url": f"{url}/video"},
                post | {"id": "post", "url": f"{url}/upload"},
                post | {"id": "refused", "url": f"{url}/refusing"},
            ]
        )
    assert run["steps"][1]["log"][0]["response"]["headers"]["x-protocol"] == "HTTP/2.0"
    assert server.received("/upload")[0].body == content
    assert "answered 413" in run["error"]
