from playwright.sync_api import expect

from apps.assistant.services import respond
from tests.support.browser import screenshot
from tests.support.driving import Flow
from tests.support.site import HTMX


def say(page, message):
    expect(page.get_by_role("button", name="Send")).to_be_enabled()
    page.get_by_label("Message to the assistant").fill(message)
    page.keyboard.press("Enter")
    expect(page.locator(".assistant-said").last).to_contain_text(message)


def test_the_panel_changes_the_automation_whose_page_it_is_on(page, flow):
    Flow(flow.api, flow.server).create(name="Tickets")
    flow.create(name="<b>Orders</b>")
    flow.do("publish")
    flow.poll([{"id": 1, "status": "open"}])
    page.goto(flow.path)
    screenshot(page, "assistant-closed")
    page.get_by_role("button", name="Assistant").click()
    panel = page.get_by_role("complementary", name="Assistant")
    expect(panel).to_contain_text("About <b>Orders</b>")

    say(page, "check every 20")
    panel.get_by_role("button", name="minutes").click()
    expect(page.locator("#main")).to_contain_text("Every 20 minutes")
    say(page, "only when status is open")
    expect(panel.get_by_role("button", name="publish")).to_be_in_viewport()
    expect(panel.get_by_role("group", name="What changed in the draft").last).to_contain_text("field: status")
    expect(page.locator("#main")).to_contain_text("The draft has changes that are not published yet.")
    screenshot(page, "assistant")
    panel.get_by_role("button", name="publish").click()
    expect(panel).to_contain_text("I published version 3")
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="Assistant")).to_be_focused()

    page.reload()
    page.get_by_role("button", name="Assistant").click()
    expect(panel).to_contain_text("I published version 3")
    say(page, "delete it")
    panel.get_by_role("button", name="yes").click()
    page.wait_for_url("/")
    assert [each["name"] for each in flow.api.get("/automations")["results"]] == ["Tickets"]


def test_the_editor_shows_the_change_unless_it_has_edits_of_its_own(page, flow):
    flow.create()
    page.goto(f"{flow.path}/edit")
    page.get_by_role("button", name="Assistant").click()
    say(page, "rename it to Shop")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Shop")

    page.get_by_role("button", name="Settings").click()
    page.locator("#panel").get_by_label("Name", exact=True).fill("Mine")
    say(page, "rename it to Store")
    expect(page.get_by_text("The page has edits of yours")).to_be_visible()
    expect(page.locator("#panel").get_by_label("Name", exact=True)).to_have_value("Mine")


def test_a_teammate_does_not_see_the_conversation(owner, as_owner, as_editor):
    respond(owner, "a private thought")
    assert b"a private thought" in as_owner.get("/assistant", headers=HTMX).content
    assert b"a private thought" not in as_editor.get("/assistant", headers=HTMX).content
