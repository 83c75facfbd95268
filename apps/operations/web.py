"""The web server: gunicorn, as a child process."""

import asyncio
import contextvars
import multiprocessing
import signal
import socket
import threading
from importlib import import_module
from typing import Any

from django.conf import settings
from django.core.management import CommandError
from django.db import connections
from gunicorn.app.base import BaseApplication
from gunicorn.asgi.protocol import ASGIProtocol
from gunicorn.glogging import Logger
from gunicorn.workers import gasgi

from apps.common.shutdown import LONGEST_STOP_SECONDS
from apps.engine.leases import LeaseOwner
from apps.engine.parent_death import ParentDeathPipe

# How long a new connection may stay silent, and how long a client that has closed its side may still get an answer.
FIRST_BYTE_SECONDS = 5
HALF_CLOSED_SECONDS = 1
_EVERY_ADDRESS = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "[::1]"}


class WebServer:
    def __init__(self, host: str, port: int, heartbeat: LeaseOwner) -> None:
        self._heartbeat = heartbeat
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self._socket = socket.create_server((host, port), family=family, backlog=2048)
        except (OSError, OverflowError) as error:
            raise CommandError(f"Cannot listen on {host} port {port}: {error}") from None
        name = _EVERY_ADDRESS.get(host) or (f"[{host}]" if ":" in host else host)
        self.url = f"http://{name}:{self._socket.getsockname()[1]}"
        settings.ALLOWED_HOSTS.append(name)
        settings.PUBLIC_URL = settings.CONFIGURED_URL or self.url
        # Loaded before any fork, so that all processes share it.
        self._application = import_module("config.asgi").application
        import_module(settings.ROOT_URLCONF)

    def start(self) -> None:
        connections.close_all()
        self._pipe = ParentDeathPipe()
        self._process = multiprocessing.get_context("fork").Process(target=self._serve, name="web")
        with self._pipe.attached():
            self._process.start()

    def check(self) -> None:
        if not self._process.is_alive():
            self._pipe.close()
            self.start()

    def ask_to_stop(self) -> None:
        self._process.terminate()

    @property
    def is_working(self) -> bool:
        return self._process.is_alive()

    def stop(self) -> None:
        self._pipe.close()
        self._process.kill()
        self._process.join()

    def _keep_heartbeat(self, worker: Any) -> None:
        never = threading.Event()
        threading.Thread(target=self._heartbeat.keep_beating, args=[never], name="heartbeat", daemon=True).start()

    def _serve(self) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        options = {
            "bind": f"fd://{self._socket.detach()}",
            "workers": settings.WEB_PROCESSES,
            "worker_class": "asgi",
            "asgi_lifespan": "off",
            # The C parser drops a large request that follows closely on the last answer.
            "http_parser": "python",
            # The main process decides when the time is up.
            "graceful_timeout": LONGEST_STOP_SECONDS,
            "post_worker_init": self._keep_heartbeat,
            "loglevel": "warning",
            "logger_class": _OwnLog,
            "control_socket_disable": True,
        }
        # The worker has no setting for its protocol.
        gasgi.ASGIProtocol = _Connection
        # Each call to the database's thread copies the context there and back, and loading the URLs has filled it.
        contextvars.Context().run(_Gunicorn(self._application, options).run)


class _Connection(asyncio.Protocol):
    """Wraps gunicorn's, which would keep a silent client for ever, and drop the request of one that does not wait."""

    def __init__(self, worker: gasgi.ASGIWorker) -> None:
        self._http = ASGIProtocol(worker)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport
        self._silence = asyncio.get_running_loop().call_later(FIRST_BYTE_SECONDS, transport.close)
        self._http.connection_made(transport)

    def data_received(self, data: bytes) -> None:
        self._silence.cancel()
        self._http.data_received(data)

    def eof_received(self) -> bool:
        asyncio.get_running_loop().call_later(HALF_CLOSED_SECONDS, self._transport.close)
        return True

    def connection_lost(self, error: Exception | None) -> None:
        self._http.connection_lost(error)

    def pause_writing(self) -> None:
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self._http.resume_writing()


class _OwnLog(Logger):
    """Hands gunicorn's messages to our formatter, which keeps hook tokens out."""

    def setup(self, cfg: Any) -> None:
        super().setup(cfg)
        self.error_log.handlers.clear()
        self.error_log.propagate = True


class _Gunicorn(BaseApplication):
    def __init__(self, application: Any, options: dict[str, Any]) -> None:
        self.application, self.options = application, options
        super().__init__()

    def load_config(self) -> None:
        for name, value in self.options.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        return self.application
