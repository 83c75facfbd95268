from playwright.sync_api import expect

from apps.automations.models import Automation


def test_choices_follow_the_input_that_they_depend_on_and_another_value_can_be_typed(page, api, desk, server):
    server.routes["/queues"] = lambda request: (
        [{"id": "sales", "name": "Sales"}] if request.query["page"] == "1" else []
    )
    server.routes["/queues/sales/agents"] = [{"id": "a1", "email": "agent@example.com"}]
    api.post("/apps/desk/connect", {"with": {"token": "a token"}})
    page.goto("/automations/new/apps?event-app=desk&action-app=desk")
    trigger, step = page.locator("#event"), page.locator("#action")

    trigger.get_by_role("combobox", name="Queue").select_option("Type another…")
    page.keyboard.type("unlisted")
    page.keyboard.press("Enter")
    expect(step.get_by_text("Choose the queue first.")).to_be_visible()
    step.get_by_role("textbox", name="Queue").fill("sales")
    step.get_by_role("textbox", name="Ticket").fill("7")
    step.get_by_role("textbox", name="Text").fill("Seen")
    step.get_by_role("combobox", name="Agent").select_option("agent@example.com")
    page.get_by_role("button", name="Open in the editor").click()
    page.wait_for_url("**/edit")

    definition = Automation.unscoped.get().draft.definition
    assert definition["trigger"]["with"] == {"queue": "unlisted"}
    assert definition["steps"][0]["with"] == {
        "ticket": "7",
        "text": "Seen",
        "queue": "sales",
        "agent": "a1",
        "via": "api",
    }
