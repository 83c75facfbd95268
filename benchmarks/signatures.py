"""CPU for a run whose request a connection signs, and for an inbound webhook that is verified."""

import hmac
import json
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from apps.credentials.services import create_connection, put_secret
from apps.runs.hook_urls import webhook_url
from benchmarks.rig import Rig, heading, show, wait_until
from benchmarks.runs import burst

SECRET = "a-shared-secret"
NOTE = "Deliver to the side door, and ring twice. " * 24
CHECKED = {
    "verify": {"scheme": "github", "secret": "${HOOK.SECRET}"},
    "key": "{{ event.headers.`x-delivery` }}",
    "filter": "trigger.action = 'opened'",
}


def connections(rig: Rig) -> dict[str, dict[str, Any]]:
    keys = {"access_key_id": "an-access-key", "secret_access_key": SECRET}
    return {
        "`bearer`, to compare": {"type": "bearer", "token": SECRET},
        "`session`": {"type": "session", "login": {"url": rig.source(1)}, "token": "orders[0].id"},
        "`hmac`": {"type": "hmac", "secret": SECRET, "header": "X-Signature", "message": "{method}{target}{body}"},
        "`aws_sigv4`": {"type": "aws_sigv4", "region": "us-east-1", "service": "s3"} | keys,
    }


def signed(rig: Rig, size: int, fields: dict[str, Any]) -> str:
    sink, actor = rig.name(), rig.account()
    create_connection(actor, {"name": "shop", "hosts": ["127.0.0.1"]} | fields)
    document = burst(rig, size, [rig.post_step(sink, connection="shop")])
    with rig.spending() as spent, rig.published([document], [actor]):
        wait_until(lambda: rig.standin.count(sink) >= size)
    return f"{spent.cpu / size * 1000:.2f} ms"


def inbound(rig: Rig, size: int, checks: dict[str, Any]) -> str:
    sink, actor = rig.name(), rig.account()
    put_secret(actor, "HOOK", {"value": SECRET, "hosts": ["webhook.invalid"]})
    document = {"trigger": {"type": "webhook"} | checks, "steps": [rig.post_step(sink)]}
    with rig.published([document], [actor]) as [automation], rig.client() as client:
        path = "/hooks/" + webhook_url(automation).partition("/hooks/")[2]

        def deliver(number: int) -> None:
            body = json.dumps({"id": number, "action": "opened", "note": NOTE}).encode()
            signature = "sha256=" + hmac.digest(SECRET.encode(), body, "sha256").hex()
            headers = {"Content-Type": "application/json", "X-Delivery": str(number), "X-Hub-Signature-256": signature}
            client.post(path, content=body, headers=headers).raise_for_status()

        with rig.spending() as spent, ThreadPoolExecutor(4) as pool:
            list(pool.map(deliver, range(size)))
            wait_until(lambda: rig.standin.count(sink) >= size)
    return f"{spent.cpu / size * 1000:.2f} ms"


def main(rig: Rig) -> None:
    heading("CPU a run, by its step's connection", "1,000 at once", "10,000 at once")
    for name, fields in connections(rig).items():
        show(name, *(signed(rig, size, fields) for size in (1000, 10_000)))
    heading("CPU for an inbound webhook of 1 KB and its run", "300", "3,000")
    for name, checks in {"unchecked, to compare": {}, "with `verify`, `key` and `filter`": CHECKED}.items():
        show(name, *(inbound(rig, size, checks) for size in (300, 3000)))
