import re

import pytest
from django.contrib.sessions.models import Session
from playwright.sync_api import expect

from apps.account_services import signup
from apps.accounts.models import Member, Role
from apps.automation_services import lifecycle
from apps.automations.models import Automation
from apps.automations.steps import step_types
from apps.common.documents import same_document
from apps.credentials.services import put_secret
from tests.catalogue.support import desk_definition, install
from tests.dashboard.editor.support import document
from tests.dashboard.editor.test_form import EVERYTHING
from tests.support.accessibility import serious_violations
from tests.support.browser import SIZES, screenshot
from tests.support.driving import work
from tests.support.server import Answer
from tests.support.site import PASSWORD

CONTACTS = [
    {"id": 1, "email": "ada@example.com", "plan": "premium", "first name": "Ada", "company": {"seats": 40}},
    {"id": 2, "email": "<b>none</b>", "plan": "premium", "first name": "Bo", "company": {"seats": 2}},
    {"id": 3, "email": "cy@example.com", "plan": "free", "first name": "Cy", "company": {"seats": 1}},
]


class Hands:
    """Someone at the editor."""

    def __init__(self, page):
        self.page, self.panel = page, page.locator("#panel")

    def open(self, owner, definition):
        self.page.goto(f"/automations/{lifecycle.create(owner, definition)[0].pk}/edit")
        return self

    def press(self, name, **options):
        """Presses a button that draws the editor again, and waits for that."""
        old = self.page.wait_for_selector("#editor")
        self.page.get_by_role("button", name=name, **options).last.click()
        old.wait_for_element_state("hidden")

    def add(self, kind, where="at the end"):
        self.press(f"Add step {where}", exact=True)
        self.press(re.compile(f"^{kind}"))

    def field(self, label):
        return self.panel.get_by_label(label, exact=True).locator("visible=true").last

    def pick(self, button, option):
        self.panel.get_by_role("button", name=button, exact=True).locator("visible=true").last.click()
        self.page.get_by_role("listbox").get_by_role(
            "option", name=re.compile(f"^{re.escape(option)}( |$)")
        ).last.click()

    def rule(self, field, operator, value=None):
        self.pick("Choose Field", field)
        self.field("Operator").select_option(label=operator)
        if value:
            self.field("Value").fill(value)

    def add_rule(self, button, *rule):
        rows = self.panel.locator(".entry-rule").count()
        self.panel.get_by_role("button", name=button, exact=True).locator("visible=true").last.click()
        expect(self.panel.locator(".entry-rule")).to_have_count(rows + 1)
        self.rule(*rule)

    def unfold(self, title):
        self.panel.locator("summary", has_text=title).first.click()

    def fetch_samples(self):
        self.page.get_by_role("button", name="Fetch samples").click()
        expect(self.page.get_by_role("region", name="Sample records")).to_be_visible()

    def test_step(self):
        self.press("Test step")
        work()
        expect(self.page.locator("#step-test")).to_contain_text("Succeeded")

    def save(self):
        self.press("Save", exact=True)
        expect(self.page.get_by_text("Draft saved, not published")).to_be_visible()
        return Automation.unscoped.get().draft.definition


@pytest.fixture
def hands(page):
    return Hands(page)


@pytest.fixture
def contacts(server):
    server.routes["/contacts"] = CONTACTS
    return {"url": f"{server.url}/contacts"}


def test_from_sign_up_to_a_delivered_record(visitor, server, live_server, settings):
    settings.PUBLIC_URL = live_server.url
    page, hands = visitor, Hands(visitor)
    server.routes["/contacts"] = {"data": {"contacts": CONTACTS}}
    page.goto(signup.setup_link())
    page.get_by_label("Email").fill("ada@example.com")
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")

    page.get_by_role("link", name="New automation").click()
    screenshot(page, "new")
    page.get_by_label("URL or curl command").fill(f"curl {server.url}/contacts -H 'Authorization: Bearer sesame-1234'")
    page.get_by_role("button", name="Find records").click()
    expect(page.get_by_role("cell", name="<b>none</b>")).to_be_visible()
    expect(page.get_by_text("data.contacts")).to_be_visible()
    screenshot(page, "found")
    page.get_by_role("button", name="Accept and add steps").dblclick(delay=20)

    expect(page.locator("#editor")).to_be_visible()
    ids = page.locator("[id]").evaluate_all("elements => elements.map(each => each.id)")
    assert len(ids) == len(set(ids)), "The editor would draw its parts into the site's as well."
    hands.press("Send a webhook")
    assert Automation.unscoped.count() == 1
    assert "sesame-1234" not in page.content()
    hands.field("URL").fill(f"{server.url}/sink")
    expect(page.get_by_label("Sample", exact=True)).to_contain_text("1. Ada")
    hands.press("Test", exact=True)
    expect(page.get_by_text("3 test runs")).to_be_visible()
    work()
    expect(page.get_by_role("heading", name="Test result Succeeded")).to_be_visible()
    screenshot(page, "tested")

    page.get_by_role("button", name="Publish").click()
    expect(page.get_by_text("Polling Active")).to_be_visible()
    work()
    server.routes["/contacts"] = {"data": {"contacts": [{"id": 4}, *CONTACTS]}}
    page.get_by_role("button", name="Run now").first.click()
    expect(page.locator("#modal-title")).to_contain_text("Polled")
    work()
    assert [request.json["record"] for request in server.received("/sink")[3:]] == [{"id": 4}]
    assert {request.headers["Authorization"] for request in server.received("/contacts")} == {"Bearer sesame-1234"}


def test_every_type_of_step_is_built_by_clicking_and_picking(hands, owner, server):
    install(owner, desk_definition(server))
    server.routes |= {
        "/orders": [{"id": 7, "total": "150.00", "email": "owner@example.com", "lines": [{"sku": "a"}, {"sku": "b"}]}],
        "/jobs": {"job": "j1"},
        "/jobs/j1": {"state": "printed"},
        "/queues/sales/agents": [{"id": 5, "email": "kim@example.com"}],
    }
    page = hands.open(owner, document({"url": f"{server.url}/orders"})).page
    hands.fetch_samples()

    hands.add("Continue only if")
    hands.rule("total", "is greater than", "100")
    expect(page.get_by_text("Holds for this sample")).to_be_visible()

    hands.add("HTTP request")
    hands.field("HTTP method").select_option("POST")
    hands.field("URL").fill(f"{server.url}/jobs")
    hands.test_step()
    assert server.received("/jobs")[0].json["id"] == 7
    screenshot(page, "step-test")

    hands.add("Poll until done")
    hands.field("URL").fill(f"{server.url}/jobs/")
    hands.pick("Insert into URL", "job")
    expect(page.locator(".field-preview", has_text=f"{server.url}/jobs/j1")).to_be_visible()
    hands.test_step()
    hands.rule("state", "equals", "printed")

    hands.add("Set a value")
    hands.pick("Insert into Value", "response.state")

    hands.add("Remember or recall")
    hands.field("Operation").select_option("add")
    hands.pick("Insert into Key", "email")

    hands.add("For each")
    hands.pick("Insert into List", "lines")
    hands.add("Send a webhook", "at the end of For each")
    hands.field("URL").fill(f"{server.url}/lines")
    hands.pick("Insert into JSON body", "sku")
    hands.pick("Insert into JSON body", "id")

    hands.press("Add step at the end", exact=True)
    screenshot(page, "menu")
    hands.press("Desk")
    hands.press("Add a note")
    hands.pick("Insert into Ticket", "id")
    hands.pick("Insert into Text", "total")
    hands.field("Queue").fill("sales")
    hands.pick("Choose Agent", "kim@example.com")
    screenshot(page, "app")

    hands.add("Branch")
    hands.rule("total", "is less than", "100")
    hands.add("Send an email", "at the end of Path A")
    hands.pick("Insert into To", "email")
    hands.pick("Insert into Subject", "id")
    hands.add("Wait for approval or callback", "at the end of Path A")
    hands.add("Delay", "at the end of Path A")
    hands.field("For").fill("1h")

    steps = hands.save()["steps"]
    assert {step["type"] for step in steps} | {"webhook"} == set(step_types())
    hands.press("Test", exact=True)
    work()
    expect(page.get_by_role("heading", name="Test result Succeeded")).to_be_visible()
    assert [each.json for each in server.received("/lines")] == [{"sku": "a", "id": 7}, {"sku": "b", "id": 7}]
    assert server.received("/tickets/7/notes")[0].json == {"text": "150.00", "via": "api", "assignee": {"id": "5"}}


def test_paths_part_and_join_and_a_new_name_is_followed(hands, owner, server, contacts):
    server.routes["/calls"] = {"call": 31}
    page = hands.open(owner, document(contacts)).page
    hands.fetch_samples()
    hands.add("Branch")
    hands.rule("plan", "equals", "premium")
    hands.add_rule("And", "company.seats", "is at least", "10")
    screenshot(page, "branch")
    assert serious_violations(page) == []

    for where, name in (
        ("at the end of Path A", "calls"),
        ("at the end of Otherwise", "letters"),
        ("at the end", "log"),
    ):
        hands.add("HTTP request", where)
        hands.field("Step name").fill(name.title())
        hands.field("HTTP method").select_option("POST")
        hands.field("URL").fill(f"{server.url}/{name}")
        if name == "calls":
            hands.test_step()
    hands.pick("Insert into JSON body", "id")
    hands.pick("Insert into JSON body", "call")
    hands.press("3. Calls")
    hands.field("Step name").fill("Ring them up")
    expect(page.get_by_role("button", name="3. Ring them up")).to_contain_text("Tested")

    left, right, below = (page.locator(f"[id='card-steps.{index}']").bounding_box() for index in (1, 2, 3))
    assert left["y"] < right["y"] + right["height"] < below["y"]
    assert left["x"] + left["width"] < right["x"]
    assert hands.save()["steps"][3]["json"]["call"] == "{{ results.ring_them_up.call }}"
    screenshot(page, "paths")

    hands.press("5. Log")
    page.get_by_role("button", name="Insert into JSON body").click()
    assert serious_violations(page) == []
    page.keyboard.press("Escape")
    hands.press("Test", exact=True)
    work()
    logged = {request.json["id"]: request.json["call"] for request in server.received("/log")}
    assert logged == {1: 31, 2: None, 3: None}
    assert sorted(request.json["id"] for request in server.received("/letters")) == [2, 3]


def test_the_pickers_are_worked_by_keyboard(hands, owner, contacts):
    put_secret(owner, "CRM", {"value": "a secret value", "hosts": ["127.0.0.1"]})
    mail = {"id": "mail", "type": "email", "to": "team@example.com", "subject": "Hi"}
    page = hands.open(owner, document(contacts, [mail])).page
    offered, keyboard = page.get_by_role("listbox").get_by_role("option"), page.keyboard
    hands.fetch_samples()

    hands.unfold("headers")
    page.get_by_role("button", name="Add header").click()
    expect(page.get_by_placeholder("Authorization")).to_be_focused()
    keyboard.type("X-Key")
    keyboard.press("Tab")
    keyboard.type("$")
    expect(offered.first).to_have_text("CRM Secret")
    keyboard.press("ArrowDown")
    keyboard.press("Enter")

    hands.field("HTTP method").select_option("POST")
    hands.field("JSON body").click()
    keyboard.type('{"since": {{last')
    keyboard.press("Enter")
    keyboard.type("}")
    hands.field("HTTP method").select_option("PUT")
    hands.press("2. Mail")

    hands.field("Subject").fill("")
    keyboard.type("Hi {{")
    expect(offered.first).to_be_visible()
    keyboard.press("Escape")
    keyboard.type(" $")
    expect(offered).to_have_count(0)
    keyboard.type("now() }}")
    hands.field("Message").click()
    for line in ("In US$", "or in $"):
        keyboard.type(line)
        keyboard.press("Enter")
    keyboard.type("{{ty")
    keyboard.press("Tab")

    saved = hands.save()
    assert saved["trigger"]["json"] == {"since": "{{ poll.last_success_at }}"}
    assert saved["trigger"]["headers"] == {"X-Key": "${CRM.SECRET}"}
    assert saved["steps"][0] == mail | {"subject": "Hi {{ $now() }}", "text": "In US$\nor in $\n{{ event.type }}"}


def test_the_filter_builder_shows_matches_until_the_url_changes(hands, owner, server, contacts):
    page = hands.open(owner, document(contacts)).page
    hands.fetch_samples()
    hands.add_rule("Add condition", "plan", "equals", "premium")
    expect(page.get_by_text("2 of 3 pass")).to_be_visible()
    hands.add_rule("And", "email", "is a valid email address")
    expect(hands.panel.get_by_label("Value", exact=True).last).to_be_hidden()
    expect(page.get_by_text("1 of 3 pass")).to_be_visible()
    expect(page.get_by_role("row", name="Bo")).to_contain_text("email is a valid email address")
    hands.add_rule("Or", "company.seats", "is less than", "2")
    expect(page.get_by_text("2 of 3 pass")).to_be_visible()
    screenshot(page, "filter")

    hands.unfold("When it fires")
    for label in ("The API goes down or up", "A record starts to pass", "A record changes", "A record is gone"):
        page.get_by_label(label).check()
    page.get_by_label("Interval value").fill("5")
    expect(page.get_by_text("8,640 actions")).to_be_visible()
    assert serious_violations(page) == []
    trigger = hands.save()["trigger"]
    assert trigger["fires_on"] == ["updated", "removed"]
    assert trigger["filter"] == [
        [{"field": "plan", "op": "equals", "value": "premium"}, {"field": "email", "op": "is_valid_email"}],
        [{"field": "company.seats", "op": "less_than", "value": 2}],
    ]
    page.reload()
    expect(page.get_by_text("2 of 3 pass")).to_be_visible()
    assert len(server.received("/contacts")) == 1

    page.get_by_role("textbox", name="API endpoint URL").fill(f"{server.url}/other")
    expect(page.get_by_text("The trigger has changed")).to_be_visible()
    expect(page.get_by_text("2 of 3 pass")).to_be_hidden()


def test_a_browser_respells_nothing(hands, owner):
    page = hands.open(owner, EVERYTHING).page
    screenshot(page, "everything")
    for title in ("2. Call", "4. Hook", "5. Mail"):
        hands.press(title)
    hands.press("YAML")
    hands.press("Settings")
    hands.field("Name").fill("")
    hands.press("Flow")
    hands.press("Save", exact=True)
    expect(hands.field("Name")).to_be_focused()
    assert serious_violations(page) == []
    hands.field("Name").fill("Renamed")
    assert same_document(hands.save(), EVERYTHING | {"name": "Renamed"})


def test_errors_stand_at_their_line_in_yaml_and_in_a_body(hands, owner):
    page = hands.open(owner, document(steps=[{"id": "hook", "type": "webhook", "url": "https://example.com"}])).page
    hands.press("2. Hook")
    hands.field("JSON body").click()
    page.keyboard.insert_text('{\n"a": 1\n"b": 2\n}')
    line = page.locator(".CodeMirror-code > div", has=page.locator(".code-note"))
    expect(line).to_contain_text(re.compile('"b": 2.*not valid JSON'))
    screenshot(page, "json-error")
    page.keyboard.press("Control+a")
    page.keyboard.press("Delete")

    hands.press("YAML")
    page.get_by_role("textbox", name="The automation as YAML").click()
    page.keyboard.press("Control+End")
    page.keyboard.insert_text("    timeuot: 5")
    expect(line).to_contain_text(re.compile("timeuot: 5.*Did you mean timeout"))
    expect(page.get_by_role("button", name="Line 8")).to_be_visible()
    screenshot(page, "yaml")
    assert serious_violations(page) == []
    page.keyboard.press("Escape")
    page.keyboard.press("Tab")
    expect(page.get_by_role("button", name="Line 8")).to_be_focused()


def enter_by_input_method(page, text, is_composed):
    """Leaves the page's clock paused, since the editor reads such text on a timer that could fire before the save."""
    page.clock.install(time=0)
    page.clock.pause_at(60)
    if is_composed:
        composition = {"text": text, "selectionStart": len(text), "selectionEnd": len(text)}
        page.context.new_cdp_session(page).send("Input.imeSetComposition", composition)
    else:
        page.keyboard.insert_text(text)


@pytest.mark.parametrize("is_composed", [True, False])
@pytest.mark.parametrize("saved_by", ["button", "shortcut"])
@pytest.mark.parametrize("view", ["flow", "yaml"])
def test_text_from_an_input_method_is_saved_at_once(hands, owner, view, saved_by, is_composed):
    step = {"id": "hook", "type": "webhook", "url": "https://example.com", "json": {"text": "Hello"}}
    page = hands.open(owner, document(steps=[step])).page
    hands.press("2. Hook" if view == "flow" else "YAML")
    page.locator(".CodeMirror").get_by_text("Hello").click()
    page.keyboard.press("End")
    if view == "flow":
        page.keyboard.press("ArrowLeft")
    enter_by_input_method(page, "한글", is_composed)

    old = page.wait_for_selector("#editor")
    if saved_by == "button":
        page.get_by_role("button", name="Save", exact=True).click()
    else:
        page.keyboard.press("Control+s")
    page.clock.resume()
    old.wait_for_element_state("hidden")
    assert Automation.unscoped.get().draft.definition["steps"][0]["json"] == {"text": "Hello한글"}


@pytest.mark.parametrize("is_composed", [True, False])
@pytest.mark.parametrize("pressed", ["Save", "Run only if"])
def test_text_from_an_input_method_is_kept_beside_a_bracket(hands, owner, pressed, is_composed):
    step = {"id": "hook", "type": "webhook", "url": "https://example.com", "json": "{{ trigger.name }}"}
    page = hands.open(owner, document(steps=[step])).page
    hands.press("2. Hook")
    page.locator(".CodeMirror").click()
    page.keyboard.press("End")
    expect(page.locator(".code-bracket")).to_have_text(["{", "}"])
    enter_by_input_method(page, "님", is_composed)

    old = page.wait_for_selector("#editor")
    page.get_by_text(pressed, exact=True).click()
    if pressed != "Save":
        page.get_by_role("button", name="Save", exact=True).click()
    page.clock.resume()
    old.wait_for_element_state("hidden")
    assert Automation.unscoped.get().draft.definition["steps"][0]["json"] == "{{ trigger.name }}님"


def test_several_lines_that_are_entered_at_once_replace_the_yaml(hands, owner):
    page = hands.open(owner, document()).page
    hands.press("YAML")
    page.locator(".CodeMirror").click()
    page.keyboard.press("Control+a")
    page.keyboard.insert_text("name: Dictated\ntrigger:\n  type: manual\n")
    assert same_document(hands.save(), {"name": "Dictated", "trigger": {"type": "manual"}})


def test_what_is_typed_outlasts_the_tab_and_the_session(hands, owner):
    page = hands.open(owner, document()).page
    hands.add("Send an email")
    hands.field("Subject").fill("Typed before closing")
    url, other = page.url, Hands(page.context.new_page())
    page.close()
    other.page.goto(url)
    expect(other.field("Subject")).to_have_value("Typed before closing")

    Session.objects.all().delete()
    other.field("Message").fill("Typed after the session ended")
    other.page.get_by_role("textbox", name="Email").fill(owner.user.email)
    other.page.get_by_label("Password").fill(PASSWORD)
    other.page.keyboard.press("Enter")
    expect(other.field("Message")).to_have_value("Typed after the session ended")

    other.page.get_by_role("link", name="Discard them").click()
    expect(other.page.get_by_text("Add the first step")).to_be_visible()
    assert other.page.evaluate("localStorage.length") == 0


def test_a_step_is_moved_and_removed_and_that_is_undone(hands, owner):
    hands.open(owner, document(steps=[{"id": name, "type": "wait"} for name in ("first", "second")]))
    hands.press("3. Second")
    hands.press("Move step", exact=True)
    hands.press("Move it before First")
    hands.press("3. First")
    hands.press("Remove step")
    expect(hands.page.get_by_role("button", name="3. First")).to_be_hidden()
    hands.press("Undo")
    assert [step["id"] for step in hands.save()["steps"]] == ["second", "first"]


def test_searching_the_menu_of_steps_narrows_it_and_leaves_the_sidebar_alone(hands, owner):
    page = hands.open(owner, document()).page
    hands.press("Add step at the end", exact=True)
    hands.field("Search the menu").fill("webhook")
    expect(hands.panel.get_by_role("button", name="HTTP request")).to_have_count(0)
    expect(page.get_by_role("button", name="Send a webhook")).to_have_count(1)
    expect(page.get_by_role("navigation", name="Main").get_by_role("link", name="Connections")).to_be_visible()


def test_a_viewer_opens_cards_and_the_yaml(hands, owner):
    Member.unscoped.update(role=Role.VIEWER)
    hands.open(owner, document(steps=[{"id": "pause", "type": "delay", "for": "2h"}]))
    hands.press("2. Pause")
    expect(hands.field("For")).to_have_value("2h")
    expect(hands.field("For")).to_be_disabled()
    hands.press("YAML")
    expect(hands.page.locator(".CodeMirror")).to_contain_text("for: 2h")


def test_an_app_is_connected_from_its_step(hands, owner, server):
    install(owner, desk_definition(server))
    server.routes["/me"] = {"login": "kim"}
    page = hands.open(owner, document()).page
    hands.add("Desk")
    hands.press("Add a note")
    hands.field("Text").fill("Not saved yet")
    page.get_by_role("link", name="Connect Desk").click()
    page.get_by_label("Token").fill("a token of some length")
    page.keyboard.press("Enter")
    expect(hands.field("Connection")).to_have_value("desk")
    expect(hands.field("Text")).to_have_value("Not saved yet")


def test_a_phone_with_large_text_shows_the_flow_or_the_panel_and_all_of_publish(hands, owner, server, contacts):
    server.routes["/sink"] = Answer("No.", 400)
    page, step = hands.page, {"id": "hook", "type": "webhook", "name": "Long" * 50, "url": f"{server.url}/sink"}
    page.set_viewport_size(SIZES["phone"] | {"width": 320})
    hands.open(owner, document(contacts, [step], name="Wide" * 50))
    page.evaluate("document.documentElement.style.fontSize = '150%'")
    expect(hands.panel).to_be_hidden()
    hands.press("2. Long")
    expect(page.locator("#flow")).to_be_hidden()
    hands.press("Test", exact=True)
    work()
    expect(page.get_by_role("heading", name="Test result Failed")).to_be_visible()
    publish = page.get_by_role("button", name="Publish").bounding_box()
    assert publish["x"] + publish["width"] <= page.evaluate("document.documentElement.scrollWidth") <= 320
    page.get_by_role("button", name="Back to the flow").click()
    expect(page.get_by_role("button", name="2. Long")).to_be_focused()


def test_a_looser_filter_is_published_only_once_its_records_are_accepted(page, flow):
    flow.create({"filter": "trigger.plan = 'free'"})
    flow.do("publish")
    flow.poll([])
    assert flow.fires(CONTACTS) == [3]
    flow.edit({"filter": None})

    page.goto(f"{flow.path}/edit")
    page.get_by_role("button", name="Publish").click()
    expect(page.get_by_text("runs for 2 records that the filter rejected before")).to_be_visible()
    screenshot(page, "looser-filter")
    assert flow.fires() == []
    page.get_by_role("button", name="Publish and send them").click()
    expect(page.get_by_text("Published.")).to_be_visible()
    assert flow.fires() == [1, 2]
