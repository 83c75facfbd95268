import asyncio
import socket
import struct
import threading
import time
from contextlib import suppress
from functools import partial
from ipaddress import ip_address
from socketserver import BaseRequestHandler, UDPServer

import aiodns
import pytest

from apps.common.errors import ExecutionError
from apps.outbound.dns import is_ip_address
from apps.outbound.request import OutboundRequest
from apps.outbound.transport import Transport
from tests.outbound.support import failure_of, send, with_client
from tests.support.server import HANG_UP, Answer, in_turn

RECORD_TYPES = {4: 1, 6: 28}


class NameHandler(BaseRequestHandler):
    """Answers from the server's `names`, and never for a name that starts with `slow`."""

    def handle(self):
        query, channel = self.request
        end = query.index(0, 12) + 5
        name, wanted = query[13 : 13 + query[12]].decode(), int.from_bytes(query[end - 4 : end - 2])
        if name.startswith("slow"):
            return
        self.server.asked.append((name, wanted))
        ips = [ip for ip in map(ip_address, self.server.names.get(name, ())) if RECORD_TYPES[ip.version] == wanted]
        records = b"".join(struct.pack("!HHHIH", 0xC00C, wanted, 1, 0, len(ip.packed)) + ip.packed for ip in ips)
        head = query[:2] + struct.pack("!5H", 0x8180, 1, len(ips), 0, 0)
        channel.sendto(head + query[12:end] + records, self.client_address)


@pytest.fixture(autouse=True)
def dns(monkeypatch):
    """A name server that only our resolver knows. `names` maps a name's first label to its IP addresses."""
    with UDPServer(("127.0.0.1", 0), NameHandler) as dns:
        dns.names, dns.asked = {}, []
        resolver = partial(aiodns.DNSResolver, nameservers=[f"127.0.0.1:{dns.server_address[1]}"])
        monkeypatch.setattr(aiodns, "DNSResolver", resolver)
        threading.Thread(target=dns.serve_forever, args=(0.01,), daemon=True).start()
        yield dns
        dns.shutdown()


@pytest.mark.parametrize("host", ["api.test", "API.test."])
def test_a_request_goes_to_the_ip_address_that_was_checked(dns, server, host):
    dns.names["api"] = ["127.0.0.1"]
    assert send(f"http://{host}:{server.port}/").status == 200
    assert server.requests[0].headers["Host"] == f"{host.lower()}:{server.port}"


def test_libcurl_cannot_look_up_a_name_itself(server, monkeypatch):
    async def without_ip_addresses(self, url):
        return str(url).encode(), None, []

    # The one name, besides localhost, that leads to this machine without DNS.
    name = socket.gethostname()
    if socket.gethostbyname(name) != "127.0.0.1":
        pytest.skip("This machine's name does not stand for 127.0.0.1.")
    monkeypatch.setattr(Transport, "_check_destination", without_ip_addresses)
    assert failure_of(send, f"http://{name}:{server.port}/").retryable
    assert server.requests == []


@pytest.mark.parametrize(("method", "times_sent"), [("GET", 2), ("POST", 1)])
def test_a_kept_connection_may_die_after_libcurl_has_forgotten_the_ip_addresses(dns, server, method, times_sent):
    dns.names["api"] = ["127.0.0.1"]
    url = f"http://api.test:{server.port}"
    server.routes["/late"] = in_turn(lambda _: time.sleep(2.1) or HANG_UP, Answer())

    async def scenario(http_client):
        await http_client.send(OutboundRequest.to(url))
        with suppress(ExecutionError):
            await http_client.send(OutboundRequest.to(url + "/late", method=method, content=b"record"))

    with_client(scenario)
    assert len(server.received("/late")) == times_sent


def test_only_the_permitted_ip_addresses_of_a_name_are_tried(dns, settings):
    with socket.create_server(("127.0.0.2", 0)) as forbidden, socket.socket() as permitted:
        port = forbidden.getsockname()[1]
        permitted.bind(("127.0.0.3", port))
        settings.ALLOWED_ENDPOINTS = [("127.0.0.3", port)]
        dns.names["api"] = ["127.0.0.2", "127.0.0.3"]
        assert str(failure_of(send, f"http://api.test:{port}/")) == "api.test refused the connection."
        forbidden.setblocking(False)
        with pytest.raises(BlockingIOError):
            forbidden.accept()


@pytest.mark.parametrize(("family", "dead"), [(socket.AF_INET, "127.0.0.2"), (socket.AF_INET6, "::1")])
def test_an_ip_address_that_refuses_gives_way_to_the_next(dns, server, settings, family, dead):
    with socket.socket(family) as deaf:
        try:
            deaf.bind((dead, server.port))
        except OSError:
            pytest.skip(f"This machine has no {dead}.")
        settings.ALLOWED_ENDPOINTS.append((dead, server.port))
        dns.names["api"] = [dead, "127.0.0.1"]
        assert send(f"http://api.test:{server.port}/").status == 200


@pytest.mark.parametrize("name", ["missing.test", "a..test", "x" * 64 + ".test"])
def test_an_unknown_name_is_worth_another_try(name):
    failure = failure_of(send, f"http://{name}/?key=hidden")
    assert str(failure) == f"The name {name} could not be found in DNS."
    assert failure.retryable


def test_requests_at_once_share_a_lookup(dns, server):
    dns.names["api"] = ["127.0.0.1"]
    request = OutboundRequest.to(f"http://api.test:{server.port}/")
    with_client(lambda http_client: asyncio.gather(*(http_client.send(request) for _ in range(10))))
    assert dns.asked.count(("api", RECORD_TYPES[4])) == 1


def test_slow_names_hold_nobody_else_up(dns, server):
    dns.names["api"] = ["127.0.0.1"]

    async def scenario(http_client):
        slow = [asyncio.create_task(http_client.send(OutboundRequest.to(f"http://slow-{n}.test/"))) for n in range(100)]
        await asyncio.sleep(0.05)
        response = await http_client.send(OutboundRequest.to(f"http://api.test:{server.port}/", timeout=2))
        still_waiting = [task.cancel() for task in slow]
        await asyncio.wait(slow)
        return response.status, all(still_waiting)

    assert with_client(scenario) == (200, True)


@pytest.mark.parametrize("name", ["1password.com", "0xcafe.de", "web.1", "123.example"])
def test_a_name_may_hold_digits(name):
    assert not is_ip_address(name)
