from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.automations import compiled
from tests.support.large_account import LargeAccount


def queries_of(account):
    counts = {}
    for client, path in account.requests():
        # With every version compiled already, a look-up for each row would go unnoticed.
        compiled._cache.clear()
        with CaptureQueriesContext(connection) as queries:
            assert client.get(path).status_code < 400, path
        counts[account.readable(path)] = len(queries)
    return counts


def test_a_larger_account_costs_no_more_queries(db):
    small, large = queries_of(LargeAccount(2, 80, "small@example.com")), queries_of(LargeAccount(7, 200))
    assert {path: (small[path], count) for path, count in large.items() if count > small[path]} == {}
    assert max(large.values()) <= 26
