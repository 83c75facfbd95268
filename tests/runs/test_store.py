import pytest
from django.db import OperationalError
from django.utils import timezone

from apps.account_services.delete_account import erase_account
from apps.account_services.export import export_account
from apps.automation_services.storage import measure
from apps.billing.metering import quota_of
from apps.billing.storage import count_stored
from apps.common import jsontext
from apps.credentials.masking import MASK
from apps.runs import state, store
from apps.runs.models import Run, StoreEntry
from apps.runs.tasks import prune_expired_values
from tests.support.driving import Api, Flow, make_actor, records, work


def step(op, key="k", id=None, **fields):
    return {"id": id or op, "type": "store", "op": op, "key": key} | fields


def outputs(run):
    return [each["output"] for each in run["steps"]]


def stored(flow, query=""):
    return {each["key"]: each["value"] for each in flow.api.get(f"{flow.path}/store{query}")["results"]}


def run_again(flow, input=None):
    flow.run_id = flow.do("run", {"input": input or {}})["id"]
    return flow.advance()


def test_each_op_gives_the_value_afterwards_and_is_free(flow):
    value = {"name": "Zoë\x00", "big": 2**70}
    steps = [step("get", id="before"), step("set", value="{{ trigger }}"), step("get"), step("delete")]
    run = flow.run_steps(
        [*steps, step("get", id="after"), step("add", key=7), step("set", "no", "no", value=False)], value
    )
    assert (outputs(run), run["actions"]) == ([None, value, value, None, None, 1, False], 0)
    assert stored(flow) == {"7": 1, "no": False}


def test_concurrent_runs_each_get_a_number_of_their_own(flow):
    flow.create({"first_poll": "run"}, [step("add"), flow.step(json={"id": "{{ results.add }}"})], concurrency=50)
    assert flow.fires(records(*range(60))) == list(range(1, 61))


def test_sums_do_not_drift(flow):
    loop = {"id": "loop", "type": "for_each", "items": [0.1, "0.2", 2**60], "steps": [step("add", value="{{ item }}")]}
    assert outputs(flow.run_steps([loop]))[0][:2] == [0.1, 0.3]


def test_a_step_that_is_tried_again_adds_once(flow, api):
    assert flow.run_steps([step("add", value=5, fail_when="true")])["status"] == "failed"
    api.post(f"/runs/{flow.run_id}/retry")
    assert (flow.advance()["status"], stored(flow)) == ("failed", {"k": 5})


def test_a_commit_whose_answer_was_lost_adds_once(flow, monkeypatch):
    answers = []

    def commit_and_lose_the_first_answer(commits):
        answers.append(store.commit_changes(commits))
        if len(answers) == 1:
            raise OperationalError("database is locked")
        return answers[-1]

    monkeypatch.setattr(state, "commit_changes", commit_and_lose_the_first_answer)
    assert (outputs(flow.run_steps([step("add")])), stored(flow), len(answers)) == ([1], {"k": 1}, 2)


def test_a_run_that_has_lost_its_lease_stores_nothing(flow, monkeypatch):
    def cancel_and_commit(commits):
        Run.unscoped.update(status="cancelled", lease="")
        return store.commit_changes(commits)

    monkeypatch.setattr(state, "commit_changes", cancel_and_commit)
    assert (flow.run_steps([step("add")])["status"], stored(flow)) == ("cancelled", {})


def test_a_value_expires_and_adding_does_not_put_that_off(flow, clock, owner):
    assert outputs(flow.run_steps([step("add", ttl="1h")])) == [1]
    clock.shift(3000)
    assert outputs(run_again(flow)) == [2]
    clock.shift(700)
    assert stored(flow) == {}
    assert outputs(run_again(flow)) == [1]
    clock.shift(3700)
    prune_expired_values(timezone.now())
    assert not StoreEntry.objects.of(owner.account).exists()


def test_only_the_accounts_scope_is_shared_and_only_within_it(flow, server, outsider):
    steps = [step("add", id="own"), step("add", id="shared", scope="account")]
    assert [outputs(each.run_steps(steps)) for each in (flow, flow, Flow(Api(outsider), server))] == [
        [1, 1],
        [1, 2],
        [1, 1],
    ]
    assert (stored(flow), stored(flow, "?scope=account")) == ({"k": 1}, {"k": 2})


def test_a_test_reads_the_store_and_its_own_changes_and_keeps_none(flow):
    flow.run_steps([step("add"), step("get")])
    flow.run_id = flow.do("test", {"input": {}})["id"]
    assert (outputs(flow.advance()), stored(flow)) == ([2, 2], {"k": 1})


@pytest.mark.parametrize(
    ("steps", "error"),
    [
        ([step("get", key="{{ trigger.absent }}")], "The key is empty"),
        ([step("get", key="x" * 1001)], "longer than the limit"),
        ([step("add", value="{{ trigger.absent }}")], "not a number"),
        ([step("add", value="1e999")], "too large"),
        ([step("set", value="text"), step("add")], "its value is not a number"),
        ([step("set", value="{{ $pad('', 1100000) }}")], "larger than the limit"),
    ],
)
def test_what_cannot_be_stored_fails_the_step(flow, steps, error):
    assert error in flow.run_steps(steps)["error"]


@pytest.mark.parametrize(("fields", "place"), [(step("set"), "value"), (step("get", ttl=5), "ttl")])
def test_keys_must_suit_the_op(api, fields, place):
    _, answer = api.call("POST", "/automations", {"name": "A", "trigger": {"type": "manual"}, "steps": [fields]})
    assert list(answer["error"]["fields"]) == [f"steps.0.{place}"]


def test_a_stored_secret_reaches_later_steps_and_no_person(flow, api, server):
    api.ok("PUT", "/secrets/KEY", {"value": "a long secret"})
    server.routes["/echo"] = lambda request: request.json
    keep = step("set", value="{{ results.echo }}", scope="account")
    flow.run_steps([flow.step("echo", json={"a": "${KEY.SECRET}"}), keep])
    run = flow.run_steps([step("get", scope="account"), flow.step(json="{{ results.get }}")])
    assert flow.delivered() == [{"a": "a long secret"}]
    assert stored(flow, "?scope=account") == {"k": {"a": MASK}}
    assert "a long secret" not in str(run)


def test_values_are_counted_exported_and_deleted(flow, owner):
    def counted():
        return quota_of(owner.account.pk, timezone.now()).stored_bytes

    flow.run_steps([step("set", value="{{ trigger }}"), step("add", scope="account")], "x" * 900)
    run_again(flow, "short")
    assert counted() == measure(owner.account.pk)
    rows = [row for row in map(jsontext.loads, export_account(owner)) if row["kind"] == "stored_value"]
    assert {(row["automation_id"], row["value"]) for row in rows} == {(flow.id, "short"), (None, 2)}
    flow.api.ok("DELETE", flow.path)
    assert (counted(), StoreEntry.unscoped.count()) == (measure(owner.account.pk), 1)
    erase_account(owner.account)
    assert not StoreEntry.unscoped.exists()


def test_an_account_that_is_out_of_storage_is_held_before_it_stores_more(db, server):
    actor = make_actor("free@example.com", plan="free")
    flow = Flow(Api(actor), server)
    flow.create({"type": "manual"}, [step("add", id="first"), step("add", id="second")])
    flow.do("run")
    count_stored({actor.account.pk: 200 * 2**20})
    work()
    assert flow.runs()[0]["held_reason"] == "storage"
    assert stored(flow).get("k", 0) < 2


def test_keys_are_paged_searched_and_deleted(flow, api):
    flow.run_steps(
        [{"id": "loop", "type": "for_each", "items": ["a", "ab", "c"], "steps": [step("add", "{{ item }}")]}]
    )
    first = api.get(f"{flow.path}/store?limit=2")
    assert [each["key"] for each in first["results"]] == ["c", "ab"]
    assert stored(flow, "?" + first["next"].partition("?")[2]) == {"a": 1}
    assert stored(flow, "?search=A").keys() == {"a", "ab"}
    assert flow.do("store/delete", {"key": "a"}) == {"count": 1}
    assert (flow.do("store/clear"), stored(flow)) == ({"count": 2}, {})


def test_the_page_lists_and_deletes_values(flow, client, owner):
    flow.run_steps([step("set", "<a>&b", value="<script>")])
    client.force_login(owner.user)
    page = client.get(f"{flow.path}/store").text
    assert "&lt;script&gt;" in page
    assert "key=%3Ca%3E%26b" in page
    assert "Deleted 1 value." in client.post(f"{flow.path}/store/delete?key=%3Ca%3E%26b", follow=True).text
