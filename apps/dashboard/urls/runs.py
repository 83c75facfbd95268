from django.urls import path

from apps.dashboard.views import health, runs, store
from apps.dashboard.views import run_actions as actions

urlpatterns = [
    path("attention", health.attention, name="attention"),
    path("automations/<id:id>/deliveries", health.deliveries, name="automation-deliveries"),
    path("runs", runs.account_runs, name="runs"),
    path("runs/<id:id>", runs.run, name="run"),
    path("files/<id:id>", runs.download, name="file"),
    path("runs/<id:id>/retry", actions.retry, name="run-retry"),
    path("runs/<id:id>/cancel", actions.cancel, name="run-cancel"),
    path("runs/<id:id>/approve", actions.approve, name="run-approve"),
    path("runs/<id:id>/replay", actions.replay, name="run-replay"),
    path("automations/<id:id>/runs", runs.automation_runs, name="automation-runs"),
    path("automations/<id:id>/runs/explain", runs.explain, name="automation-explain"),
    path("automations/<id:id>/runs/retry", actions.retry_failed, name="automation-retry"),
    path("automations/<id:id>/runs/cancel-failed", actions.cancel_failed, name="automation-cancel-failed"),
    path("automations/<id:id>/runs/release", actions.release, name="automation-release"),
    path("automations/<id:id>/runs/discard", actions.discard, name="automation-discard"),
    path("automations/<id:id>/polls/<id:poll_id>/runs", runs.poll_runs, name="automation-poll-runs"),
    path("automations/<id:id>/store", store.store, name="automation-store"),
    path("automations/<id:id>/store/delete", store.delete, name="automation-store-delete"),
    path("automations/<id:id>/store/clear", store.clear, name="automation-store-clear"),
]
