from playwright.sync_api import expect

from tests.support.browser import screenshot


def test_a_runs_file_is_downloaded_and_its_stored_value_deleted(page, flow, server):
    server.routes["/logo.png"] = b"\x89PNG"
    keep = {"id": "keep", "type": "store", "op": "set", "key": "order 7", "value": {"copy": 12}, "ttl": "2h"}
    run = flow.run_steps([{"id": "get", "type": "http", "url": f"{server.url}/logo.png"}, keep])

    page.goto(f"/runs/{run['id']}")
    screenshot(page, "run-with-file")
    link = page.get_by_role("link", name="logo.png").get_attribute("href")
    assert page.request.get(link).body() == b"\x89PNG"

    page.goto(flow.path)
    page.get_by_role("link", name="Store").click()
    expect(page.locator("pre")).to_contain_text('"copy": 12')
    screenshot(page, "store")
    page.get_by_role("button", name="Delete order 7").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.get_by_text("Nothing is stored")).to_be_visible()
