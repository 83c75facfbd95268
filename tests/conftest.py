import gc
import time
from importlib import import_module
from unittest.mock import patch

import pytest
import time_machine
from django.apps import apps
from django.core.cache import cache
from django.db.models.signals import post_migrate
from django.dispatch import receiver
from hypothesis import settings

from apps.credentials.keyring import cipher
from apps.engine import leases
from tests.catalogue.support import desk_definition, install
from tests.support.browser import Window, chromium
from tests.support.driving import Api, Flow, make_actor
from tests.support.mailpit import Mailpit
from tests.support.processes import DataFolder
from tests.support.server import Server
from tests.support.site import client_of

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

WINDOW = pytest.StashKey[Window]()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker("browser")
    # The longest tests go first, so that the workers end together.
    items.sort(key=lambda item: item.path.name not in ("test_upgrade.py", "test_every_page.py"))


def pytest_collection_finish():
    # What has been imported lives to the end, and each full collection would take half a second to walk it.
    gc.freeze()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_teardown(item):
    # Before any fixture ends, because a page's last requests still need the test's servers, settings and rows.
    if WINDOW in item.stash:
        item.stash[WINDOW].close()
        del item.stash[WINDOW]


@pytest.fixture(scope="session", autouse=True)
def _flush_by_deleting():
    """PostgreSQL's TRUNCATE makes a new file for every table and index, which takes longer than most tests."""

    def sql_flush(operations, style, tables, **options):
        return [f"DELETE FROM {operations.quote_name(table)}" for table in tables]

    with patch("django.db.backends.postgresql.operations.DatabaseOperations.sql_flush", sql_flush):
        yield


@receiver(post_migrate, sender=apps.get_app_config("billing"))
def _restore_plans(plan=None, **signal):
    """A test that commits empties every table when it ends. Django then sends this signal without a `plan`."""
    if plan is None:
        import_module("apps.billing.migrations.0002_plans").add_plans(apps, None)
        import_module("apps.billing.migrations.0006_count_stored_bytes").limit_plans(apps, None)
        import_module("apps.billing.migrations.0009_plan_tokens").limit_plans(apps, None)


@pytest.fixture(autouse=True)
def _isolated(request, monkeypatch):
    marker = request.node.get_closest_marker("django_db")
    commits = {"transactional_db", "live_server"} & set(request.fixturenames) or (
        marker and marker.kwargs.get("transaction")
    )
    if not commits:
        # A heartbeat from another thread would wait for the test's own transaction.
        monkeypatch.setattr(leases, "BEAT_SECONDS", 3600)
    cipher.cache_clear()


@pytest.fixture(scope="session")
def migrated(tmp_path_factory, worker_id):
    """The `DataFolder` that tests of the real commands copy. The workers of one test run share it."""
    own = tmp_path_factory.getbasetemp()
    return DataFolder(own if worker_id == "master" else own.parent)


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture
def mailpit(settings, tmp_path):
    """A real mail server, and the settings that an EMAIL_URL naming it would give."""
    with Mailpit(tmp_path) as running:
        settings.EMAIL_CONFIGURED, settings.ACCOUNT_EMAIL_VERIFICATION = True, "mandatory"
        settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
        settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", running.smtp_port
        yield running


@pytest.fixture
def clock(monkeypatch):
    """A running clock that `clock.shift(seconds)` moves."""
    # Ids never run backwards, so without this later tests would get ids from the future.
    monkeypatch.setattr("apps.common.ids._latest", 0)
    with time_machine.travel(time.time(), tick=True) as traveller:
        yield traveller


@pytest.fixture
def owner(db):
    return make_actor("owner@example.com")


@pytest.fixture
def outsider(db):
    return make_actor("outsider@example.com")


@pytest.fixture
def api(owner):
    return Api(owner)


@pytest.fixture
def flow(api, server):
    return Flow(api, server)


@pytest.fixture
def desk(owner, server):
    """The definition of the app `desk`, which the owner has imported."""
    definition = desk_definition(server)
    install(owner, definition)
    return definition


@pytest.fixture
def as_owner(owner):
    return client_of(owner)


@pytest.fixture(scope="session")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def browser_errors():
    """What the browser has logged as errors. A test that causes some on purpose clears it."""
    return []


@pytest.fixture
def visitor(request, browser, live_server, transactional_db, browser_errors):
    """A browser tab that is not logged in. The test fails if it, or a tab opened beside it, logs an error."""
    window = request.node.stash[WINDOW] = Window(browser, live_server.url, browser_errors)
    yield window.context.new_page()
    # The rate limits are counted in a table that is not emptied between tests.
    cache.clear()
    assert browser_errors == []


@pytest.fixture
def page(visitor, live_server, as_owner, settings):
    """A browser tab that is logged in as `owner`."""
    name = settings.SESSION_COOKIE_NAME
    visitor.context.add_cookies([{"name": name, "value": as_owner.cookies[name].value, "url": live_server.url}])
    return visitor
