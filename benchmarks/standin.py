"""Sources and a receiver on loopback, in a process of their own so that their CPU is not counted."""

import asyncio
import gzip
import json
import multiprocessing
import resource
import socket
import ssl
import time
from collections import Counter, defaultdict
from functools import cache, lru_cache

import httpx
import trustme
import uvloop
from aiohttp import web

NOTE = "Deliver to the side door, and ring twice. " * 4
FRAMES = {
    "json": ("application/json", '{"served_at": %(now)s, "orders": [', ",", "]}"),
    "xml": ("application/xml", "<orders>", "", "</orders>"),
    "feed": ("application/rss+xml", '<rss version="2.0"><channel><title>Orders</title>', "", "</channel></rss>"),
    "html": ("text/html", "<!doctype html><title>Orders</title><ul>", "", "</ul>"),
    "csv": ("text/csv", "id,status,total,placed_at,note\n", "\n", "\n"),
}


@cache
def record(format: str, number: int, total: int = 25) -> str:
    id, placed_at = f"ord_{number:09}", "2027-03-01T10:00:00Z"
    if format == "xml":
        fields = f"<id>{id}</id><status>paid</status><total>{total}</total><placed_at>{placed_at}</placed_at>"
        return f"<order>{fields}<note>{NOTE}</note></order>"
    if format == "feed":
        date = "<pubDate>Mon, 01 Mar 2027 10:00:00 GMT</pubDate>"
        return f"<item><guid>{id}</guid><title>Order</title>{date}<description>{NOTE}</description></item>"
    if format == "html":
        return f'<li class="order" id="{id}"><a href="/order">Order</a> <b class="total">{total}</b><p>{NOTE}</p></li>'
    if format == "csv":
        return f'{id},paid,{total},{placed_at},"{NOTE}"'
    return json.dumps({"id": id, "status": "paid", "total": total, "placed_at": placed_at, "note": NOTE})


@lru_cache(maxsize=8)
def joined(format: str, newest: int, size: int, total: int) -> bytes:
    """Kept, so that serving a large listing again does not make the small ones late."""
    before, after = record(format, 0, total).split("000000000")
    records = (f"{before}{number:09}{after}" for number in range(newest, newest - size, -1))
    return FRAMES[format][2].join(records).encode()


@cache
def empty_records() -> bytes:
    return gzip.compress(b"[" + b"{}," * 6_900_000 + b"{}]")


class _Routes:
    """`/list/NAME?size=&format=&change=&pages=&prelude=`: each NAME moves on by one step whenever it is read."""

    def __init__(self) -> None:
        self.steps: Counter[str] = Counter()
        self.arrivals: dict[str, list[float]] = defaultdict(list)

    async def listing(self, request: web.Request) -> web.Response:
        query, name = request.query, request.match_info["name"]
        size, format, change = int(query["size"]), query.get("format", "json"), query.get("change")
        page = int(query.get("page", 1))
        self.steps[name] += page == 1
        step = self.steps[name]
        if name.startswith("watched"):
            self.arrivals[name].append(time.time())
        newest = 1_000_000 + (step if change == "new" else 0) - (page - 1) * size
        if step == 1 and "prelude" in query:
            size = int(query["prelude"])
        size *= page <= int(query.get("pages", 1))
        content_type, start, separator, end = FRAMES[format]
        start %= {"now": time.time() if change == "clock" else 0}
        if change == "edit":
            start += record(format, newest, step) + separator
            newest, size = newest - 1, size - 1
        records = joined(format, newest, size, total=25 + step % 2 * (change == "all"))
        response = web.Response(body=start.encode() + records + end.encode(), content_type=content_type)
        if request.secure:
            response.force_close()
        return response

    async def sink(self, request: web.Request) -> web.Response:
        await request.read()
        self.arrivals[request.match_info["name"]].append(time.time())
        return web.json_response({"done": True})

    async def empty(self, request: web.Request) -> web.Response:
        return web.Response(body=empty_records(), headers={"Content-Encoding": "gzip"})

    async def hang(self, request: web.Request) -> web.Response:
        await asyncio.sleep(120)
        return web.Response()

    async def report(self, request: web.Request) -> web.Response:
        found = {name: times for name, times in self.arrivals.items() if name.startswith(request.query["name"])}
        return web.json_response(sum(map(len, found.values())) if "count" in request.query else found)


async def _serve(plain: socket.socket, secure: socket.socket, context: ssl.SSLContext) -> None:
    routes, app = _Routes(), web.Application(client_max_size=2**27)
    app.router.add_get("/list/{name}", routes.listing)
    app.router.add_route("*", "/sink/{name}", routes.sink)
    app.router.add_get("/empty", routes.empty)
    app.router.add_get("/hang", routes.hang)
    app.router.add_get("/arrivals", routes.report)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True)
    await runner.setup()
    await web.SockSite(runner, plain, backlog=4096).start()
    await web.SockSite(runner, secure, backlog=4096, ssl_context=context).start()
    await asyncio.Event().wait()


class StandIn:
    def __init__(self) -> None:
        resource.setrlimit(resource.RLIMIT_NOFILE, (16_384, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
        self.authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self.authority.issue_cert("127.0.0.1").configure_cert(context)
        plain, secure = (socket.create_server(("127.0.0.1", 0)) for _ in range(2))
        self.url = f"http://127.0.0.1:{plain.getsockname()[1]}"
        self.secure_url = f"https://127.0.0.1:{secure.getsockname()[1]}"
        serve = lambda: uvloop.run(_serve(plain, secure, context))  # noqa: E731
        multiprocessing.get_context("fork").Process(target=serve, daemon=True).start()
        self._client = httpx.Client(base_url=self.url, trust_env=False, timeout=60)

    def arrivals(self, name: str) -> dict[str, list[float]]:
        """When each receiver or watched source whose name starts like this was called."""
        return self._client.get("/arrivals", params={"name": name}).json()

    def count(self, name: str) -> int:
        return self._client.get("/arrivals", params={"name": name, "count": 1}).json()
