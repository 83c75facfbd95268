"""The sources and the receiver, and their own account of what they produced and got."""

import asyncio
import random
import socket
import threading
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from aiohttp import web

from tests.chaos.mirrors import Mirror

PAGE = 200
RECORDS_A_PARENT = 500
# Longer than the automations' timeout.
HANG_SECONDS = 5


@dataclass
class Source:
    name: str
    style: str
    delay: float = 0.02
    produced: int = 0
    polled_at: float = 0
    delivered_at: float = 0
    sessions: set = field(default_factory=set)
    # The poll of each request that is being answered, by its connection.
    in_flight: dict = field(default_factory=dict)
    mirror: Mirror | None = None


class World:
    def __init__(self, sources, seed):
        self.sources = {source.name: source for source in sources}
        self.random = random.Random(seed)
        # The share of requests that each side mistreats.
        self.trouble = {"sources": 0.0, "receiver": 0.0}
        self.receiver_delay = 0.01
        # While it is set, a function that gives the receiver's refusal of a request, or None.
        self.refusal = None
        self.refused = 0
        self.mistreated = Counter()
        self.overlaps = []
        # A request that a frozen worker had begun may arrive just after this, beside its successor's.
        self.thawed_at = 0.0
        # Both by source, step and record.
        self.keys = defaultdict(set)
        self.accepted = Counter()
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=2048)
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"

    def __enter__(self):
        app = web.Application()
        app.add_routes([web.get("/sources/{name}", self._list), web.post("/receiver/{name}/{step}", self._receive)])
        self._loop = asyncio.new_event_loop()
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        self._loop.run_until_complete(self._runner.setup())
        self._loop.run_until_complete(web.SockSite(self._runner, self._socket, backlog=2048).start())
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        return self

    def __exit__(self, *exception):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _list(self, request):
        source, session = self.sources[request.match_info["name"]], request.headers["X-Session"]
        if session not in source.sessions:
            source.sessions.add(session)
            source.polled_at = time.monotonic()
        if self._is_unlucky("sources"):
            return await self._mistreat(request)
        has_rival = any(other != session and _is_open(transport) for transport, other in source.in_flight.items())
        if has_rival and time.monotonic() - self.thawed_at > 1:
            self.overlaps.append((source.name, time.time()))
        transport = request.transport
        source.in_flight[transport] = session
        try:
            await asyncio.sleep(source.delay)
        finally:
            source.in_flight.pop(transport, None)
        return web.json_response(_page(source, request.query))

    async def _receive(self, request):
        source, step = self.sources[request.match_info["name"]], request.match_info["step"]
        body = await request.json()
        delivery = source.name, step, (body["id"], body["version"], body["type"]) if source.mirror else body["id"]
        self.keys[delivery].add(request.headers.get("Idempotency-Key"))
        if self.refusal and (refusal := self.refusal()) is not None:
            self.refused += 1
            return refusal
        if self._is_unlucky("receiver"):
            return await self._mistreat(request)
        # A receiver drops a repeat by its key. One from a frozen worker may come at any time.
        if source.mirror and delivery not in self.accepted:
            source.mirror.accept(body)
        self.accepted[delivery] += 1
        source.delivered_at = time.monotonic()
        await asyncio.sleep(self.receiver_delay)
        return web.json_response({"ok": True})

    def _is_unlucky(self, side):
        return self.random.random() < self.trouble[side]

    async def _mistreat(self, request):
        how = self.random.choices(["5xx", "reset", "cut short", "hang"], [10, 10, 4, 1])[0]
        self.mistreated[how] += 1
        if how == "5xx":
            return web.Response(status=self.random.choice([500, 502, 503]))
        if how == "hang":
            await asyncio.sleep(HANG_SECONDS)
        if transport := request.transport:
            if how == "cut short":
                transport.write(b'HTTP/1.1 200 OK\r\nContent-Length: 500\r\n\r\n{"items": [')
            transport.abort()
        return web.Response()


def _is_open(transport):
    """Asks the socket, because the event loop may not have seen yet that the client has gone."""
    try:
        with transport.get_extra_info("socket").dup() as peer:
            return peer.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT) != b""
    except BlockingIOError:
        return True
    except (OSError, AttributeError):
        return False


def _page(source, query):
    if source.mirror:
        return source.mirror.page()
    newest = source.produced
    if source.style == "checkpoint":
        after = int(query.get("after") or 0)
        ids = range(after + 1, min(after + 10 * PAGE, newest) + 1)
        return {"items": _records(ids), "checkpoint": str(ids[-1] if ids else after)}
    if source.style == "pages":
        top = min(int(query.get("before", newest + 1)) - 1, newest)
        ids = range(top, max(top - PAGE, 0), -1)
        return {"items": _records(ids), "before": ids[-1] if ids and ids[-1] > 1 else None}
    if source.style == "nested":
        # A parent's id is that of its first record, so new parents keep coming.
        if "parent" not in query:
            return {"items": _records(range(1, newest + 1, RECORDS_A_PARENT))}
        first = int(query["parent"])
        return {"items": _records(range(first, min(first + RECORDS_A_PARENT, newest + 1)))}
    return {"items": _records(range(newest, 0, -1))}


def _records(ids):
    return [{"id": id, "product": "teapot"} for id in ids]
