"""What a parser guessed, and the page that a filter compares with, through whole polls."""

from tests.support.server import Answer


def test_a_csv_header_is_remembered_until_a_reset(flow):
    flow.create({"format": "csv", "key": "name"})
    flow.poll("name,city\nAnn,Oslo\n")
    assert flow.fires("Name,City\nAnn,Oslo,vip\nBob,Rome,new\n", "city") == ["Rome"]
    renamed = "navn,by\nAnn,Oslo\n"
    assert "no longer has its header row" in flow.poll(renamed)["error"]
    flow.do("reset")
    assert flow.poll(renamed)["error"] is None


def test_a_row_of_totals_never_fires_and_the_poll_says_so(flow):
    flow.create({"format": "csv"})
    flow.poll("id,amount\n1,5\nTotal,5\n")
    assert "is a total" in flow.poll("id,amount\n1,5\n2,7\nTotal,12\n")["warnings"][0]
    assert flow.delivered() == [{"id": "2", "amount": "7"}]


def test_a_new_amount_is_settled_by_the_known_records(flow):
    flow.create({"format": "csv", "filter": [[{"field": "amount", "op": "greater_than", "value": 100}]]})
    flow.poll("id;Amount\n1;950.00\n")
    assert flow.fires("id;Amount\n1;950.00\n2;1,250\n") == ["2"]


def rss(*entries):
    items = "".join(f"<item><guid>{guid}</guid><title>{title}</title></item>" for guid, title in entries)
    return Answer(f"<rss><channel>{items}</channel></rss>".encode(), headers={"Content-Type": "application/rss+xml"})


def test_skipping_a_feeds_known_entries_hides_no_new_one_and_no_clash(flow):
    flow.create({"format": "feed"})
    flow.poll(rss(("a", "First")))
    assert flow.fires(rss(("b", "Second"), ("a", "First")), "title") == ["Second"]
    poll = flow.poll(rss(("a", "Third"), ("b", "Second"), ("a", "First")))
    assert (poll["records"], poll["fired"]) == (3, 0)
    assert poll["warnings"] == ["Different records share the key a; only the first counts. Check `key`."]


def test_a_feeds_known_entries_are_read_again_once_updates_are_wanted(flow):
    flow.create({"format": "feed"})
    flow.poll(rss(("a", "First"), ("b", "Second")))
    flow.edit({"fires_on": ["updated"]})
    assert flow.fires(rss(("a", "First"), ("b", "Second"), ("c", "Third"))) == []
    assert flow.fires(rss(("a", "Changed"), ("b", "Second"), ("c", "Third")), "title") == ["Changed"]


def test_columns_that_the_response_names_can_be_moved_and_added(flow):
    flow.create({"items": "rows", "shape": "rows", "columns": ["id", "who"], "key": "id"})
    flow.poll({"columns": ["id", "name"], "rows": [[1, "Ann"]]})
    assert flow.fires({"columns": ["id", "name"], "rows": [[1, "Ann"], [2, "Bob"]]}, "who") == ["Bob"]
    assert flow.fires({"columns": ["name", "id"], "rows": [["Ann", 1], ["Cy", 3]]}, "name") == ["Cy"]
    assert flow.fires({"columns": ["id", "city", "name"], "rows": [[4, "Oslo", "Di"]]}, "name") == ["Di"]


def test_a_half_written_row_arrives_once_it_is_whole(flow):
    log = "id,name,total\n3,Cy,30\n"
    flow.create({"format": "csv", "fires_on": ["created", "removed"], "retries": 0})
    flow.poll(log)
    assert flow.poll(log + "4,D")["result"] == "error"
    flow.poll(log + "4,Di,40\n")
    assert flow.delivered() == [{"id": "4", "name": "Di", "total": "40"}]
