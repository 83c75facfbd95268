"""Caddy on loopback: a real server of HTTP/2, TLS and compressed bodies."""

import os
import subprocess
import time
from contextlib import contextmanager

from tests.support.postgres import free_port
from tests.support.processes import is_listening

CADDYFILE = """
{{
    admin off
    auto_https off
    servers {{
        protocols h1 h2
    }}
}}
https://:{port} {{
    bind 127.0.0.1
    tls certificate.pem certificate.pem {tls_options}
    header X-Protocol {{http.request.proto}}
    header X-Client-Port {{http.request.remote.port}}
    {directives}
}}
"""


@contextmanager
def caddy(folder, certificate, directives, tls_options=""):
    """Serves a site with these Caddyfile directives from the folder, and gives its port."""
    port = free_port()
    certificate.private_key_and_cert_chain_pem.write_to_path(folder / "certificate.pem")
    (folder / "Caddyfile").write_text(CADDYFILE.format(port=port, directives=directives, tls_options=tls_options))
    environment = {"HOME": str(folder), "PATH": os.environ["PATH"]}
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(["caddy", "run"], cwd=folder, env=environment, stderr=log) as process,
    ):
        try:
            while not is_listening(port):
                assert process.poll() is None, (folder / "log").read_text()
                time.sleep(0.02)
            yield port
        finally:
            process.kill()
