import pytest

from apps.accounts.models import Role
from tests.support.site import client_of, join


@pytest.fixture
def editor(owner):
    return join(owner.account, Role.EDITOR)


@pytest.fixture
def viewer(owner):
    return join(owner.account, Role.VIEWER)


@pytest.fixture
def as_editor(editor):
    return client_of(editor)


@pytest.fixture
def as_viewer(viewer):
    return client_of(viewer)


@pytest.fixture
def as_outsider(outsider):
    return client_of(outsider)


@pytest.fixture
def with_email(settings):
    """The settings that EMAIL_URL switches on."""
    settings.EMAIL_CONFIGURED, settings.ACCOUNT_EMAIL_VERIFICATION = True, "mandatory"
