def test_run_now_adds_no_empty_record_to_a_batch_of_webhooks(flow):
    flow.create({"type": "webhook"}, batch={"every": "1h"})
    flow.api.client.post(flow.do("publish")["webhook_url"], {"id": 1}, "application/json")
    assert flow.do("run")["trigger"] == [{"id": 1}]
