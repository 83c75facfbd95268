"""The web server: aiohttp's, in child processes that share one listening socket."""

import asyncio
import contextvars
import logging
import multiprocessing
import os
import signal
import socket
import threading
import time
from ctypes import c_double
from importlib import import_module
from multiprocessing.sharedctypes import RawValue

import uvloop
from aiohttp import web
from aiohttp.http import HttpProcessingError
from django.conf import settings
from django.core.exceptions import RequestDataTooBig
from django.core.management import CommandError
from django.db import connections
from django.http import UnreadablePostError

from apps.engine.leases import LeaseOwner
from apps.engine.parent_death import ParentDeathPipe
from apps.operations.wsgi import WsgiHandler

logger = logging.getLogger(__name__)

BACKLOG = 2048
# How long a connection may take to bring the headers of its next request. Proxies keep theirs for up to two minutes.
# If we closed first, a webhook that a proxy sent at that moment would get a 502.
IDLE_SECONDS = 130
# An event loop that stands still for this long has hung.
HUNG_SECONDS = 30
_EVERY_ADDRESS = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "[::1]"}


class WebServer:
    """Listens on a port, and keeps the web processes alive."""

    def __init__(self, host: str, port: int, heartbeat: LeaseOwner) -> None:
        self._heartbeat = heartbeat
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self._socket = socket.create_server((host, port), family=family, backlog=BACKLOG)
        except (OSError, OverflowError) as error:
            raise CommandError(f"Cannot listen on {host} port {port}: {error}") from None
        # The port listens for as long as any process has the socket, so only a web process gets a copy.
        os.register_at_fork(after_in_child=self._socket.close)
        name = _EVERY_ADDRESS.get(host) or (f"[{host}]" if ":" in host else host)
        self.url = f"http://{name}:{self._socket.getsockname()[1]}"
        settings.ALLOWED_HOSTS.append(name)
        settings.PUBLIC_URL = settings.CONFIGURED_URL or self.url
        # Loaded before any fork, so that all processes share it.
        self._handler = import_module("config.wsgi").handler
        import_module(settings.ROOT_URLCONF)

    def start(self) -> None:
        self._processes = [self._new_process() for _ in range(settings.WEB_PROCESSES)]

    def check(self) -> None:
        for number, process in enumerate(self._processes):
            if process.has_hung or not process.is_alive:
                logger.error("A web process has died or hung, so it is being replaced.")
                process.kill()
                self._processes[number] = self._new_process()

    def ask_to_stop(self) -> None:
        # A new client is then refused and can try elsewhere. Otherwise it would send its request, and get no answer.
        self._socket.close()
        for process in self._processes:
            process.ask_to_stop()

    @property
    def is_working(self) -> bool:
        return any(process.is_alive for process in self._processes)

    def stop(self) -> None:
        for process in self._processes:
            process.kill()

    def _new_process(self) -> "_WebProcess":
        with self._socket.dup() as listener:
            return _WebProcess(self._handler, listener, self._heartbeat)


class _WebProcess:
    """One forked server."""

    def __init__(self, handler: WsgiHandler, listener: socket.socket, heartbeat: LeaseOwner) -> None:
        self._handler, self._listener, self._heartbeat = handler, listener, heartbeat
        self._reported_at = RawValue(c_double, time.monotonic())
        self._pipe = ParentDeathPipe()
        self._process = multiprocessing.get_context("fork").Process(target=self._run, name="web")
        connections.close_all()
        with self._pipe.attached():
            self._process.start()

    @property
    def is_alive(self) -> bool:
        return self._process.is_alive()

    @property
    def has_hung(self) -> bool:
        return time.monotonic() - self._reported_at.value > HUNG_SECONDS

    def ask_to_stop(self) -> None:
        self._process.terminate()

    def kill(self) -> None:
        self._pipe.close()
        self._process.kill()
        self._process.join()

    def _run(self) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        never = threading.Event()
        threading.Thread(target=self._heartbeat.keep_beating, args=[never], name="heartbeat", daemon=True).start()
        # Each call to the database's thread copies the context there and back, and loading the URLs has filled it.
        contextvars.Context().run(uvloop.run, self._serve())

    async def _serve(self) -> None:
        self._keep_reporting()
        await _HttpServer(self._handler).serve(self._listener)

    def _keep_reporting(self) -> None:
        self._reported_at.value = time.monotonic()
        asyncio.get_running_loop().call_later(1, self._keep_reporting)


class _HttpServer:
    """Answers requests until SIGTERM, and then finishes those that have begun."""

    def __init__(self, handler: WsgiHandler) -> None:
        self._handler = handler
        self._stopping = asyncio.Event()
        self._in_flight = 0

    async def serve(self, listener: socket.socket) -> None:
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, self._stopping.set)
        for name in ("aiohttp.server", "django.request", "django.security.RequestDataTooBig"):
            logging.getLogger(name).addFilter(_is_our_fault)
        server = web.Server(self._handle, keepalive_timeout=IDLE_SECONDS, auto_decompress=False, access_log=None)
        runner = web.ServerRunner(server)
        await runner.setup()
        site = web.SockSite(runner, listener, backlog=BACKLOG)
        await site.start()
        await self._stopping.wait()
        await site.stop()
        # The runner's own wait would read no more of their bodies. The main process decides when the time is up.
        while self._in_flight:
            await asyncio.sleep(0.05)
        await runner.cleanup()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        self._in_flight += 1
        try:
            response = await self._handler(request)
        finally:
            self._in_flight -= 1
        if self._stopping.is_set():
            response.force_close()
        return response


def _is_our_fault(record: logging.LogRecord) -> bool:
    """False for a request that is malformed, broken off or too large, which anyone could fill the log with."""
    error = record.exc_info[1] if record.exc_info else None
    return not isinstance(error, HttpProcessingError | UnreadablePostError | RequestDataTooBig)
