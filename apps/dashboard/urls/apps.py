from django.urls import path, re_path

from apps.dashboard.views import apps, from_apps

urlpatterns = [
    path("automations/new/apps", from_apps.build, name="automation-from-apps"),
    path("automations/new/recipes/<slug:slug>", from_apps.build, name="automation-recipe"),
    re_path("^automations/new/choices/(?P<kind>event|action)$", from_apps.choices, name="automation-app-choices"),
    path("apps", apps.apps, name="apps"),
    path("apps/<slug:slug>", apps.app, name="app"),
    path("apps/<slug:slug>/connect", apps.connect, name="app-connect"),
    path("apps/<slug:slug>/test", apps.test, name="app-test"),
    path("apps/<slug:slug>/delete", apps.delete, name="app-delete"),
]
