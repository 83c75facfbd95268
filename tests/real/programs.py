"""Other people's programs on loopback, with update checks and telemetry off. Each is a context manager."""

import json
import os
import re
import secrets
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import curl_cffi
import httpx
import pytest

from tests.support.postgres import free_port
from tests.support.processes import is_listening, wait_for
from tests.support.upgrade import send


def require(name):
    if not shutil.which(name):
        pytest.fail(f"There is no `{name}` on PATH. `make test-real` installs it.", pytrace=False)


class Program:
    """A server with its own folder and port. It is ready when `health_path` answers."""

    name: str
    health_path: str
    variables = {}

    def __init__(self, folder):
        require(self.name)
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.port = folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder)} | self.variables

    def configure(self):
        """Writes the files that the program needs, and returns its arguments."""
        raise NotImplementedError

    def __enter__(self):
        command, log = [self.name, *self.configure()], self.folder / "output.log"
        with log.open("w") as output:
            self.process = subprocess.Popen(command, cwd=self.folder, env=self.env, stdout=output, stderr=output)
        try:
            wait_for(lambda: self.process.poll() is not None or self.is_ready(), 120)
            assert self.process.poll() is None, log.read_text()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *exception):
        self.stop()

    def stop(self):
        self.process.kill()
        self.process.wait()

    def is_ready(self):
        with suppress(httpx.TransportError):
            return send("GET", self.url + self.health_path).is_success
        return False


GITEA_INI = """
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
PATH = {folder}/gitea.db
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
[webhook]
ALLOWED_HOST_LIST = loopback
[attachment]
ALLOWED_TYPES = */*
[cron.update_checker]
ENABLED = false
[log]
LEVEL = warn
"""


class Gitea(Program):
    """`user` is its administrator, who logs in with `password` or `token`."""

    name, health_path = "gitea", "/api/healthz"
    variables = {"GITEA_I_AM_BEING_UNSAFE_RUNNING_AS_ROOT": "true"}
    user, password = "owner", "a-long-test-password"

    def configure(self):
        (self.folder / "app.ini").write_text(GITEA_INI.format(port=self.port, folder=self.folder))
        options = [f"--work-path={self.folder}", f"--config={self.folder / 'app.ini'}"]

        def command(*arguments):
            done = subprocess.run([self.name, *options, *arguments], env=self.env, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr
            return done.stdout

        command("migrate")
        user = f"--username={self.user}"
        command("admin", "user", "create", "--admin", user, f"--password={self.password}", "--email=owner@example.com")
        self.token = command("admin", "user", "generate-access-token", user, "--scopes=all", "--raw").split()[-1]
        return [*options, "web"]

    def api(self, method, path, json=None, **options):
        """The parsed answer to a call under /api/v1, which must succeed."""
        headers = {"Authorization": f"token {self.token}"}
        response = send(method, f"{self.url}/api/v1{path}", json=json, headers=headers, **options)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def create_organisation(self):
        """The name of a new one."""
        return self.api("POST", "/orgs", {"username": f"org-{secrets.token_hex(4)}"})["username"]

    def create_repository(self, organisation=None, name="app", **fields):
        """The `owner/name` of a new one, by default in an organisation of its own."""
        organisation = organisation or self.create_organisation()
        return self.api("POST", f"/orgs/{organisation}/repos", {"name": name} | fields)["full_name"]


class Minio(Program):
    name, health_path = "minio", "/minio/health/cluster"
    access_key_id, secret_access_key, region = "test-access-key", "a-long-test-secret", "us-east-1"
    variables = {
        "MINIO_ROOT_USER": access_key_id,
        "MINIO_ROOT_PASSWORD": secret_access_key,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
    }

    def configure(self):
        return ["server", f"--address=127.0.0.1:{self.port}", "--quiet", str(self.folder / "data")]

    def s3(self, method, path, content=None):
        """The body of the answer to a request that libcurl signs, which must succeed."""
        response = curl_cffi.request(
            method,
            self.url + path,
            data=content,
            auth=(self.access_key_id, self.secret_access_key),
            curl_options={curl_cffi.CurlOpt.AWS_SIGV4: f"aws:amz:{self.region}:s3"},
        )
        assert response.ok, response.text
        return response.content

    def create_bucket(self):
        """The name of a new, private one."""
        name = f"bucket-{secrets.token_hex(4)}"
        self.s3("PUT", f"/{name}")
        return name


class Ntfy(Program):
    """Takes `burst` requests at once, and then one each `replenish`."""

    name, health_path = "ntfy", "/v1/health"

    def __init__(self, folder, burst=10_000, replenish="1ms"):
        super().__init__(folder)
        self.burst, self.replenish = burst, replenish
        self.metrics_url = f"http://127.0.0.1:{free_port()}"

    def configure(self):
        (self.folder / "server.yml").write_text("{}")
        return [
            "serve",
            f"--config={self.folder / 'server.yml'}",
            f"--listen-http=127.0.0.1:{self.port}",
            f"--metrics-listen-http={self.metrics_url.removeprefix('http://')}",
            f"--visitor-request-limit-burst={self.burst}",
            f"--visitor-request-limit-replenish={self.replenish}",
        ]

    def messages(self, topic):
        """A topic's messages, oldest first, as ntfy describes them."""
        lines = send("GET", f"{self.url}/{topic}/json?poll=1").raise_for_status().text.splitlines()
        return [json.loads(line) for line in lines]

    def answers(self, status):
        """How many POST requests were answered with a status."""
        pattern = rf'ntfy_http_requests_total{{http_code="{status}",http_method="POST".*}} (\d+)'
        return sum(map(int, re.findall(pattern, send("GET", self.metrics_url).text)))


class Prometheus(Program):
    """Scrapes /metrics at `target_port` five times a second."""

    name, health_path = "prometheus", "/-/ready"

    def __init__(self, folder, target_port):
        super().__init__(folder)
        self.target_port = target_port

    def configure(self):
        job = {"job_name": "test", "static_configs": [{"targets": [f"127.0.0.1:{self.target_port}"]}]}
        config = {"global": {"scrape_interval": "200ms"}, "scrape_configs": [job]}
        (self.folder / "prometheus.yml").write_text(json.dumps(config))
        return [f"--web.listen-address=127.0.0.1:{self.port}"]

    def query(self, expression):
        """The series that an expression gives now."""
        response = send("GET", f"{self.url}/api/v1/query", params={"query": expression})
        return response.raise_for_status().json()["data"]["result"]


class OidcProvider(Program):
    """An OAuth2 server whose refresh tokens work once, and whose log-in page takes any name."""

    name, health_path = "node", "/.well-known/openid-configuration"
    variables = {"NODE_PATH": os.environ.get("NODE_PATH", "")}
    client_id, client_secret = "pollwright", "the-client-secret"
    redirect_uri = "http://testserver/connections/callback"

    def configure(self):
        return [str(Path(__file__).with_name("oidc_provider.cjs")), str(self.port), self.redirect_uri]

    def about(self, token):
        """What the server knows of a token."""
        login = (self.client_id, self.client_secret)
        return send("POST", f"{self.url}/token/introspection", data={"token": token}, auth=login).json()

    def revoke(self, token):
        login = (self.client_id, self.client_secret)
        send("POST", f"{self.url}/token/revocation", data={"token": token}, auth=login).raise_for_status()

    def sign_in(self, url, user):
        """Logs in and consents as a browser would, and returns the URL that it is sent back to."""
        forms = iter([{"prompt": "login", "login": user, "password": "any"}, {"prompt": "consent"}])
        with httpx.Client(base_url=self.url, trust_env=False) as browser:
            while not url.startswith(self.redirect_uri):
                response = browser.post(url, data=next(forms)) if "/interaction/" in url else browser.get(url)
                url = response.headers["Location"]
        return url


class Tinyproxy(Program):
    """An HTTP proxy that wants a password, which `proxy_url` has in it."""

    name = "tinyproxy"

    def configure(self):
        self.proxy_url = f"http://operator:proxy-password@localhost:{self.port}"
        lines = [f"Port {self.port}", "Listen 127.0.0.1", "LogLevel Connect", "BasicAuth operator proxy-password"]
        (self.folder / "proxy.conf").write_text("\n".join([*lines, f'LogFile "{self.folder / "requests.log"}"', ""]))
        return ["-d", "-c", "proxy.conf"]

    def is_ready(self):
        return is_listening(self.port)

    def requests(self):
        """The method and target of each request that it has had."""
        return re.findall(r"Request \(file descriptor \d+\): (.+) HTTP/", (self.folder / "requests.log").read_text())
