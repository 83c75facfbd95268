"""CPU for one HTML email that lists many records, sent to a mail server on loopback."""

import os
from contextlib import ExitStack
from unittest import mock

from aiosmtpd.controller import Controller
from aiosmtpd.handlers import Sink

from benchmarks import runs
from benchmarks.rig import Rig, heading, show
from tests.support.postgres import free_port

EMAILS = 40
LIST = "<ul>{{ $rawHtml($join(results.fetch.orders.('<li>' & $escapeHtml(id & ': ' & status) & '</li>'))) }}</ul>"


def main(rig: Rig) -> None:
    server = Controller(Sink(), hostname="127.0.0.1", port=free_port())
    environment = {"EMAIL_URL": f"smtp://127.0.0.1:{server.port}", "POLLWRIGHT_EMAIL_DOMAINS": "example.com"}
    with ExitStack() as stack:
        server.start()
        stack.callback(server.stop)
        stack.enter_context(mock.patch.dict(os.environ, environment))
        rig.stop()
        rig.start()
        heading("CPU a run", "100 records", "1,000 records")
        show("fetch a list, and email it as HTML", *(_cost(rig, size) for size in (100, 1000)))


def _cost(rig: Rig, size: int) -> str:
    steps = [
        {"id": "fetch", "type": "http", "url": rig.source(size)},
        {"id": "mail", "type": "email", "to": "reader@example.com", "subject": "Orders", "html": LIST},
    ]
    return runs.cost(rig, EMAILS, lambda rig, sink: [*steps, rig.post_step(sink)])
