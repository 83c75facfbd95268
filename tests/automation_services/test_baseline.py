from apps.automation_services.baseline import BASELINE_NOTICE, baseline_notice
from apps.automations.compiled import current_version
from apps.automations.models import Automation


def test_the_usual_notice_needs_no_query(flow, django_assert_num_queries):
    flow.create()
    automation = Automation.unscoped.get()
    live = current_version(automation)
    with django_assert_num_queries(0):
        assert baseline_notice(automation, live) == BASELINE_NOTICE
