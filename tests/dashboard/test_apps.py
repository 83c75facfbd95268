"""The pages of apps, connecting to one, and making an automation from two."""

from urllib.parse import parse_qs, urlsplit

import pytest
from django.urls import reverse
from lxml import html

from apps.automations.gallery import recipes
from apps.automations.models import Automation
from apps.catalogue.lookup import built_in_slugs
from apps.credentials.models import Connection
from tests.catalogue.support import install
from tests.support.server import Answer

BUILD = "/automations/new/apps"


def values_in(response):
    """What the page's form would send."""
    [form] = html.fromstring(response.text).xpath("//main//form")
    return {name: value.removeprefix("\n") for name, value in form.form_values()}


def errors_in(response):
    return [each.text for each in html.fromstring(response.text).xpath("//*[contains(@class, 'invalid-feedback')]")]


def test_each_app_s_page_says_how_it_was_checked(as_viewer):
    pages = {slug: as_viewer.get(reverse("dashboard:app", args=[slug])).text for slug in built_in_slugs()}
    assert "Against a real program." in pages["gitea"]
    assert "never the live service" in pages["github"]
    assert "Against its maker’s code, and never the live service." in pages["telegram"]


def test_a_large_app_s_operations_are_searched_on_its_page_and_in_the_form(as_editor, owner, desk):
    desk["actions"] |= {f"do{n}": {"title": f"Do thing {n}", "request": {"url": "/"}} for n in range(200)}
    install(owner, desk)
    assert "50 of 201" in as_editor.get("/apps/desk").text
    found = (
        as_editor.get("/apps/desk?search=thing+199"),
        as_editor.post(BUILD, {"action-app": "desk", "action-search": "199"}),
    )
    for response in found:
        assert ("Do thing 199" in response.text, "Do thing 19<" in response.text) == (True, False)


def test_refused_credentials_stay_in_the_form_and_are_not_stored(as_editor, desk, server):
    server.routes["/me"] = Answer(status=401)
    response = as_editor.post("/apps/desk/connect", {"name": "desk", "with.token": "a wrong token"})
    assert "answered 401" in response.text
    assert values_in(response)["with.token"] == "a wrong token"
    assert not Connection.unscoped.exists()


@pytest.mark.parametrize(
    ("asked", "onward"),
    [
        ("/automations?a=1", "/automations?a=1&"),
        ("//example.com", "/apps/desk?"),
        ("https://example.com", "/apps/desk?"),
    ],
)
def test_connecting_leads_back_to_a_page_of_the_site_alone(as_editor, desk, asked, onward):
    response = as_editor.post("/apps/desk/connect", {"name": "mine", "with.token": "t"}, query_params={"next": asked})
    assert response["Location"] == f"{onward}connected=mine"


def test_with_the_operator_s_client_connecting_goes_straight_to_the_provider(as_editor, settings):
    settings.OAUTH_CLIENT_IDS = {"google_sheets": "operator-id"}
    values = values_in(as_editor.get("/apps/google_sheets/connect"))
    assert values.keys() == {"csrfmiddlewaretoken", "name"}
    url = urlsplit(as_editor.post("/apps/google_sheets/connect", values)["Location"])
    query = parse_qs(url.query)
    assert (url.hostname, query["client_id"], query["access_type"]) == (
        "accounts.google.com",
        ["operator-id"],
        ["offline"],
    )


def test_what_was_typed_is_still_there_after_connecting_by_oauth(as_editor, owner, desk, server):
    oauth = {"type": "oauth2", "client_id": "id", "authorize_url": server.url, "token_url": f"{server.url}/token"}
    install(owner, desk | {"sign_in": [{"id": "oauth", "title": "OAuth", "connection": oauth}]})
    server.routes["/token"] = {"access_token": "an access token"}
    typed = values_in(as_editor.get(BUILD, {"event-app": "desk"})) | {"event-with.queue": "sales"}
    connect_url = as_editor.post(BUILD, typed | {"connect": "event"})["Location"]
    [state] = parse_qs(urlsplit(as_editor.post(connect_url, {"name": "desk"})["Location"]).query)["state"]
    values = values_in(as_editor.get("/connections/callback", {"state": state, "code": "a code"}, follow=True))
    assert (values["event-with.queue"], values["event-connection"]) == ("sales", "desk")


def test_what_is_typed_becomes_inputs_of_their_types(as_editor, api):
    api.post("/connections", {"name": "airtable", "type": "bearer", "token": "t", "hosts": ["api.airtable.com"]})
    start = {"event-app": "rss", "event-with.url": "https://blog.example/feed", "create": "draft"}
    for app, typed, given in [
        (
            "ntfy",
            {"topic": "a", "message": "One\r\nTwo", "priority": "4", "tags": "x, y\r\nz"},
            {"topic": "a", "message": "One\nTwo", "priority": 4, "tags": ["x, y", "z"]},
        ),
        (
            "airtable",
            {"base": "app1", "table": "T", "fields": "Link: https://a.example\r\n\r\nName: {{ trigger.title }}"},
            {"base": "app1", "table": "T", "fields": {"Link": "https://a.example", "Name": "{{ trigger.title }}"}},
        ),
    ]:
        values = values_in(as_editor.get(BUILD, {"event-app": "rss", "action-app": app})) | start
        as_editor.post(BUILD, values | {f"action-with.{name}": text for name, text in typed.items()})
        automation = Automation.unscoped.latest("pk")
        assert (automation.status, automation.draft.definition["steps"][0]["with"]) == ("draft", given)


def test_a_trigger_alone_makes_a_draft_and_is_not_published(as_editor, desk):
    values = values_in(as_editor.get(BUILD, {"event-app": "desk"})) | {"event-with.queue": "sales"}
    editor = as_editor.post(BUILD, values | {"create": "publish"}, follow=True)
    assert editor.context["previews"]["schedule"]["timetable"].description == "Every hour"
    assert [(each.name, each.status) for each in Automation.unscoped.all()] == [("Desk: New ticket", "draft")]


@pytest.fixture
def feed_recipe(as_editor, api, server):
    """The URL of a recipe, and its form's values."""
    api.post(
        "/connections", {"name": "d", "type": "url", "app": "discord", "base_url": server.url, "hosts": ["127.0.0.1"]}
    )
    url = reverse("dashboard:automation-recipe", args=["feed-to-discord"])
    return url, values_in(as_editor.get(url)) | {"event-with.url": f"{server.url}/feed", "create": "publish"}


def test_a_recipe_refuses_what_is_not_a_url(as_editor, feed_recipe):
    url, values = feed_recipe
    response = as_editor.post(url, values | {"event-with.url": "not a url"})
    assert errors_in(response) == ["Expected a URL that starts with http:// or https://."]
    assert values_in(response)["action-with.text"] == values["action-with.text"]
    assert not Automation.unscoped.exists()


def test_a_recipe_that_is_sent_twice_makes_one_automation(as_editor, feed_recipe):
    first, second = (as_editor.post(*feed_recipe)["Location"] for _ in range(2))
    assert first == second
    assert [each.status for each in Automation.unscoped.all()] == ["active"]
    assert "New entry" in as_editor.get(first).text


def test_a_recipe_asks_for_its_connections(as_editor):
    url = reverse("dashboard:automation-recipe", args=["jira-issues-to-slack"])
    values = values_in(as_editor.get(url)) | {"event-with.project": "OPS", "action-with.channel": "C1"}
    page = as_editor.post(url, values | {"create": "publish"}).text
    assert ("Jira needs a connection." in page, "Slack needs a connection." in page) == (True, True)


def test_each_recipe_s_form_holds_its_inputs_as_they_are_written(as_editor):
    for slug, recipe in recipes().items():
        url = reverse("dashboard:automation-recipe", args=[slug])
        response = as_editor.post(url, values_in(as_editor.get(url)) | {"create": "draft"})
        assert response.context["parts"][1][0].given() == recipe.step["with"], slug


def test_choices_that_cannot_be_fetched_say_why(as_editor, desk, server):
    server.routes["/queues"] = Answer(status=403)
    response = as_editor.post("/automations/new/choices/event", {"event-app": "desk", "input": "queue"})
    assert "answered 403" in response.text
