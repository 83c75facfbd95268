from apps.common.durations import DAY
from apps.dashboard.first_delivery import DELIVERY, SOURCE, STEPS, SWITCH_ON
from tests.support.driving import records, work
from tests.support.site import client_of


def stage(client, path="/"):
    response = client.get(path)
    progress = response.context["progress"]
    assert ("Your first delivery" in response.text) == (progress is not None)
    return progress and progress.stage


def test_the_guide_follows_an_account_until_a_run_that_is_no_test_succeeds(flow, as_owner):
    assert stage(as_owner) == SOURCE
    flow.create()
    flow.edit(steps=[])
    assert stage(as_owner) == STEPS
    flow.edit(steps=[flow.step()])
    flow.routes["/source"] = records(1)
    flow.do("test")
    work()
    assert stage(as_owner) == SWITCH_ON
    flow.do("publish")
    flow.poll()
    copy = flow.do("duplicate")
    assert stage(as_owner) == stage(as_owner, flow.path) == DELIVERY
    assert stage(as_owner, f"/automations/{copy['id']}") == SWITCH_ON
    flow.poll(records(1, 2))
    assert stage(as_owner) is stage(as_owner, flow.path) is None


def test_viewers_and_accounts_whose_first_runs_may_be_gone_get_no_guide(owner, as_viewer, clock):
    assert stage(as_viewer) is None
    clock.shift(31 * DAY)
    assert stage(client_of(owner)) is None
