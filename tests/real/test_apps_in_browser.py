"""From an empty account to a delivery, by picking from menus."""

from playwright.sync_api import expect

from apps.runs.models import Run
from tests.support.accessibility import serious_violations
from tests.support.browser import screenshot
from tests.support.driving import work
from tests.support.processes import wait_for


def check(page, name):
    screenshot(page, name)
    assert serious_violations(page) == []


def test_a_new_gitea_issue_goes_to_ntfy_with_no_path_json_or_expression_typed(page, gitea, ntfy):
    repo = gitea.create_repository()
    gitea.api("POST", f"/repos/{repo}/issues", {"title": "An old issue"})
    page.goto("/automations/new")
    check(page, "new-automation")
    page.get_by_label("Search apps").fill("forgejo")
    expect(page.get_by_role("link", name="GitHub", exact=True)).to_be_hidden()
    page.get_by_role("link", name="Gitea", exact=True).click()

    page.get_by_role("button", name="Connect Gitea").click()
    page.get_by_label("Server URL").fill(gitea.url)
    page.get_by_label("Access token").fill(gitea.token)
    check(page, "connect-app")
    page.get_by_role("button", name="Connect").click()
    expect(page.get_by_text(f"Gitea is connected, as {gitea.user}.")).to_be_visible()
    page.get_by_label("Event").select_option("Issue closed")
    expect(page.get_by_text("after being reopened")).to_be_visible()
    page.get_by_label("Event").select_option("New issue")
    expect(page.get_by_text("Pull requests are left out")).to_be_visible()
    page.get_by_role("combobox", name="Repository").select_option(repo)
    check(page, "from-apps-trigger")

    page.get_by_role("button", name="ntfy").click()
    page.get_by_role("button", name="Connect ntfy").click()
    page.get_by_label("Server URL").fill(ntfy.url)
    page.get_by_role("button", name="Connect").click()
    expect(page.get_by_role("combobox", name="Repository")).to_have_value(repo)
    page.get_by_role("textbox", name="Topic").fill("issues")
    page.get_by_role("textbox", name="Message").fill("New: ")
    page.get_by_role("button", name="Insert a field into Message").click()
    check(page, "from-apps-step")
    page.get_by_role("button", name="title Checkout fails").click()
    page.get_by_role("button", name="Publish").dblclick()
    expect(page.get_by_role("heading", name="Gitea: New issue → ntfy")).to_be_visible()

    work()
    gitea.api("POST", f"/repos/{repo}/issues", {"title": "Checkout is down"})
    page.reload()
    page.get_by_role("button", name="Run now").first.click()
    wait_for(Run.unscoped.exists, 30)
    work()
    assert [each["message"] for each in ntfy.messages("issues")] == ["New: Checkout is down"]
    for path in ("/apps", "/apps/gitea"):
        page.goto(path)
        check(page, path.strip("/").replace("/", "-"))
