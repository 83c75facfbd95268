import pytest

from apps.billing.models import Plan
from tests.support.site import HTMX


@pytest.fixture
def open_server(db, settings):
    settings.OPEN_SIGNUP = True


def test_a_closed_server_asks_for_a_log_in(db, client):
    assert client.get("/").url == "/auth/login/?next=/"


def test_a_visitor_sees_the_plans_that_are_for_sale_as_the_operator_has_set_them(open_server, client, settings):
    settings.STRIPE_SECRET_KEY, settings.STRIPE_CURRENCY = "sk_test_key", "eur"
    Plan.objects.exclude(slug="pro").update(price=None)
    Plan.objects.filter(slug="pro").update(price=42, actions=1234, poll_cost=3)
    response = client.get("/")
    assert [plan.slug for plan in response.context["plans"]] == ["free", "pro"]
    for words in ("€42.00", "<strong>1,234</strong> actions a month", "A poll costs <strong>3</strong> actions"):
        assert words in response.text


def test_a_server_that_sells_nothing_shows_no_price(open_server, client):
    response = client.get("/")
    assert [plan.slug for plan in response.context["plans"]] == ["unlimited"]
    assert "This server sells no plans." in response.text


def test_a_member_gets_the_dashboard_and_an_ended_session_never_gets_the_page_as_a_part(open_server, as_owner, client):
    assert "Create an account" not in as_owner.get("/").text
    assert client.get("/", headers=HTMX)["HX-Refresh"] == "true"
