from urllib.parse import urlsplit

from playwright.sync_api import expect

from apps.common.durations import HOUR
from tests.support.browser import screenshot
from tests.support.driving import Flow, work
from tests.support.server import Answer


def orders(numbers):
    return [{"id": n, "customer": {"name": f"Customer {n}", "email": f"buyer{n}@example.com"}} for n in numbers]


def test_from_a_dead_receiver_to_every_record_delivered_once(page, flow, server):
    flow.routes |= {"/source": [], "/old": Answer("This service has moved", 503)}
    flow.create(steps=[flow.step(url=f"{server.url}/old", retry={"initial_interval": "1h"})])
    flow.do("publish")
    work()
    flow.poll(orders(range(1, 6)))

    page.goto("/")
    row = page.get_by_role("row", name="Orders")
    expect(row).to_contain_text("Failing")
    expect(row).to_contain_text("This service has moved")
    expect(row).to_contain_text("5 runs wait")
    screenshot(page, "failing-dashboard")

    refused = len(server.received("/old"))
    row.get_by_role("button", name="Retry now").click()
    expect(page.locator("#notes")).to_contain_text("Retrying 5 runs")
    work()
    assert len(server.received("/old")) > refused

    page.get_by_role("link", name="Orders").click()
    expect(page.locator("#deliveries")).to_contain_text("5 retrying")
    screenshot(page, "failing-automation")
    page.get_by_role("link", name="Edit", exact=True).click()
    page.get_by_role("button", name="2. Sink").click()
    page.locator("[name='steps.0.url']").fill(f"{server.url}/sink")
    page.get_by_role("button", name="Publish").click()
    expect(page.locator("#notes")).to_contain_text("ublished")
    work()

    page.goto("/")
    expect(row).to_contain_text("Active")
    expect(row).not_to_contain_text("Failing")
    page.get_by_role("link", name="Runs").click()
    page.get_by_role("searchbox").fill("BUYER3@example")
    page.keyboard.press("Enter")
    expect(page.locator("tbody tr")).to_have_count(1)
    expect(page.locator("tbody tr")).to_contain_text("Succeeded Customer 3")
    flow.poll()
    assert sorted(body["id"] for body in flow.delivered()) == [1, 2, 3, 4, 5]


def test_what_waits_for_a_person_is_dealt_with_from_one_page(page, flow, api, server):
    flow.run_steps([{"id": "approve", "type": "wait"}], {"title": "Refund 40 euros"}, name="Refunds")
    flooded = Flow(api, server)
    flooded.create({"first_poll": "run", "hold_above": 2}, name="Invoices")
    flooded.poll(orders(range(3)))

    page.goto("/")
    screenshot(page, "attention-dashboard")
    page.get_by_role("link", name="2 need attention").click()
    screenshot(page, "attention")
    page.get_by_role("button", name="Release…").click()
    page.get_by_role("dialog").get_by_role("button", name="Release").click()
    expect(page.locator("#notes")).to_contain_text("Released 3 runs")
    page.get_by_role("link", name="Refund 40 euros").click()
    page.get_by_role("button", name="Approve…").click()
    page.get_by_role("dialog").get_by_role("button", name="Approve").click()
    expect(page.locator("#notes")).to_contain_text("goes on")
    work()
    page.get_by_role("link", name="Attention").click()
    expect(page.get_by_role("heading", name="Nothing needs you")).to_be_visible()
    assert len(flooded.delivered()) == 3


def test_the_chart_keeps_its_period_while_the_page_refreshes(page, flow, clock):
    flow.routes["/sink"] = lambda request: Answer(status=422 if request.json["id"] % 9 == 0 else 200)
    flow.create({"first_poll": "run"})
    for first, count in ((1, 6), (10, 16), (30, 3), (40, 10)):
        clock.shift(4 * HOUR)
        flow.poll(orders(range(first, first + count)))

    page.goto(flow.path)
    chart = page.locator("#deliveries")
    expect(chart).to_contain_text("33 succeeded")
    expect(chart).to_contain_text("2 failed")
    screenshot(page, "deliveries")
    chart.get_by_role("button", name="days").click()
    expect(chart.get_by_role("button", name="days")).to_have_attribute("aria-pressed", "true")
    flow.poll(orders([100]))
    page.get_by_role("button", name="Refresh").click()
    expect(page.get_by_role("link", name="Customer 100")).to_be_visible()
    expect(chart.get_by_role("button", name="days")).to_have_attribute("aria-pressed", "true")


def test_the_chart_is_refreshed_with_the_banner(page, flow):
    flow.create({"first_poll": "run"}, [flow.step(retry={"initial_interval": "1h"})])
    flow.poll(orders([1]))
    page.goto(flow.path)
    expect(page.locator("#deliveries")).to_contain_text("0 retrying")
    flow.routes["/sink"] = Answer(status=503)
    flow.poll(orders([1, 2]))
    page.get_by_role("button", name="Refresh").click()
    expect(page.locator("#overview")).to_contain_text("1 run is failing")
    expect(page.locator("#deliveries")).to_contain_text("1 retrying")


def test_a_link_to_resume_a_run_opens_a_page_whose_button_approves_it(page, flow):
    wait = {"id": "ok", "type": "wait"}
    flow.run_steps([flow.step("ask", json="${RESUME_URL}"), wait, flow.step(json="{{ results.ok.value }}")])
    path = urlsplit(flow.server.requests[0].json).path
    page.context.clear_cookies()
    page.goto(f"{path}?approve")
    assert flow.advance()["status"] == "waiting"
    screenshot(page, "resume")
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_role("heading", name="Approved")).to_be_visible()
    work()
    assert flow.delivered() == [{"approved": True}]
    page.goto(path)
    expect(page.get_by_text("not waiting for a value")).to_be_visible()


def test_a_problem_that_is_as_it_is_meant_can_be_dismissed(page, flow):
    flow.create({"items": "data"})
    flow.poll({"orders": orders([1])})
    page.goto(flow.path)
    expect(page.locator("#overview")).to_contain_text("No poll has found a record")
    screenshot(page, "no-items")
    page.get_by_role("button", name="Dismiss").click()
    expect(page.locator("#overview")).not_to_contain_text("No poll has found a record")
    flow.poll()
    assert flow.api.get(flow.path)["health"]["state"] == "ok"


def test_a_failed_batch_of_several_records_is_counted_as_one_run(page, flow, server):
    flow.routes["/gone"] = Answer("Not here", 404)
    flow.create({"first_poll": "run"}, [flow.step(url=f"{server.url}/gone")], batch={"cron": "0 8 1 1 *"})
    flow.routes["/source"] = orders(range(1, 8))
    flow.do("publish")
    work()
    flow.poll()

    page.goto("/")
    row = page.get_by_role("row", name="Orders")
    expect(row).to_contain_text("1 run has failed")
    expect(row).to_contain_text("1 run waits")
