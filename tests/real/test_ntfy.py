"""A backfill into a real ntfy, whose rate limit answers 429 and names no time."""

from tests.real.programs import Ntfy
from tests.support.driving import records
from tests.support.processes import wait_for
from tests.support.upgrade import Installation, ServedFlow, empty_database

RECORDS = 2000
# 60 requests at once, and then 125 a second.
LIMIT = {"burst": 60, "replenish": "8ms"}


def numbers_at(ntfy):
    return sorted(int(each["message"]) for each in ntfy.messages("orders"))


def test_a_backfill_arrives_once_and_is_seldom_refused(tmp_path, server):
    server.routes["/source"] = records(*range(RECORDS))
    with (
        empty_database() as database_url,
        Ntfy(tmp_path / "a", **LIMIT) as paced,
        Ntfy(tmp_path / "b", **LIMIT) as unpaced,
    ):
        installation = Installation(tmp_path / "data", database_url)
        installation.is_upgraded = True
        with installation.serving():
            flow = ServedFlow(installation.create_account("shop"), server)
            for ntfy, rate in ((paced, {"rate": "110/s"}), (unpaced, {})):
                step = {"id": "tell", "type": "http", "method": "POST", "url": f"{ntfy.url}/orders"}
                flow.create({"first_poll": "run"}, [step | {"body": "{{ trigger.id }}"} | rate], concurrency=25)
                flow.do("run")
            wait_for(lambda: not installation.sql("SELECT id FROM runs_run WHERE finished_at IS NULL LIMIT 1"), 180)

        assert numbers_at(paced) == numbers_at(unpaced) == list(range(RECORDS))
        assert paced.answers(200) == unpaced.answers(200) == RECORDS
        assert paced.answers(429) == 0
        assert 0 < unpaced.answers(429) < 0.05 * RECORDS
