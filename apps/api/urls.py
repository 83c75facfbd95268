from django.urls import include, path, re_path
from drf_spectacular.views import SpectacularJSONAPIView, SpectacularSwaggerSplitView
from rest_framework.routers import SimpleRouter

from apps.api import errors, hooks
from apps.api.mcp.view import McpView
from apps.api.views import (
    account,
    alerts,
    app_imports,
    applying,
    apps,
    assistant,
    automations,
    credentials,
    document_schema,
    files,
    runs,
    schedules,
    sources,
    store,
)
from apps.automations import slugs
from apps.billing.stripe import webhooks as stripe_webhooks
from apps.common.ids import PATTERN

router = SimpleRouter(trailing_slash=False)
router.register("automations", automations.AutomationViewSet, "automation")
router.register(f"automations/(?P<id>{slugs.PATTERN})/store", store.StoreViewSet, "automation-store")
router.register(f"automations/(?P<id>{slugs.PATTERN})/runs", runs.AutomationRunViewSet, "automation-run")
router.register("runs", runs.RunViewSet, "run")
router.register("files", files.FileViewSet, "file")
router.register("secrets", credentials.SecretViewSet, "secret")
router.register("connections", credentials.ConnectionViewSet, "connection")
router.register("apps", apps.AppViewSet, "app")

v1 = [
    path("automations/apply", applying.ApplyViewSet.as_view({"post": "apply"}), name="apply"),
    path("apps/import", app_imports.AppImportViewSet.as_view({"post": "create"}), name="app-import"),
    re_path(
        rf"^apps/import/(?P<id>{PATTERN})$",
        app_imports.AppImportViewSet.as_view({"get": "retrieve"}),
        name="app-import-detail",
    ),
    path(
        "apps/<slug:slug>/confirm", app_imports.ListConfirmationViewSet.as_view({"post": "confirm"}), name="app-confirm"
    ),
    *router.urls,
    path("apps", apps.AppViewSet.as_view({"get": "page"}), name="app-list"),
    path("account", account.AccountViewSet.as_view({"get": "retrieve", "patch": "partial_update"}), name="account"),
    path("alerts", alerts.AlertSettingsViewSet.as_view({"get": "retrieve", "patch": "partial_update"}), name="alerts"),
    path("alerts/test", alerts.AlertSettingsViewSet.as_view({"post": "test"}), name="alerts-test"),
    path("usage", account.UsageViewSet.as_view({"get": "retrieve"}), name="usage"),
    path("usage/clear", account.UsageViewSet.as_view({"post": "clear"}), name="usage-clear"),
    path("schedules/preview", schedules.ScheduleViewSet.as_view({"post": "preview"}), name="schedule-preview"),
    path("sources/inspect", sources.SourceViewSet.as_view({"post": "inspect"}), name="source-inspect"),
    path("sources/try", sources.SourceViewSet.as_view({"post": "try_trigger"}), name="source-try"),
    path("assistant", assistant.AssistantViewSet.as_view({"post": "create"}), name="assistant"),
    path("schema", SpectacularJSONAPIView.as_view(), name="schema"),
    path("schema/automation.json", document_schema.show, name="document-schema"),
    path("docs", SpectacularSwaggerSplitView.as_view(url_name="api:schema"), name="docs"),
    re_path("", errors.not_found, name="not-found"),
]

webhook = re_path(rf"^hooks/(?P<id>{PATTERN})/(?P<token>[\w-]+)$", hooks.webhook, name="webhook")

app_name = "api"
urlpatterns = [
    path("api/v1/", include(v1)),
    path("mcp", McpView.as_view(), name="mcp"),
    path("", include("apps.api.mcp.oauth")),
    path(stripe_webhooks.PATH, stripe_webhooks.receive, name="stripe-hook"),
    # The URLs that 0.1.0 gave out name no step.
    re_path(
        rf"^hooks/resume/(?P<id>{PATTERN})/(?:(?P<asker>[\w/-]+)/)?(?P<token>[\w-]+)$", hooks.resume, name="resume-hook"
    ),
    webhook,
]
