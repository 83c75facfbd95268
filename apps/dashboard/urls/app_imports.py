from django.urls import path

from apps.dashboard.views import app_imports

urlpatterns = [
    path("apps/import", app_imports.new, name="app-import"),
    path("apps/import/<id:id>", app_imports.progress, name="app-import-progress"),
    path("automations/<id:id>/confirm-list", app_imports.confirm_list, name="automation-confirm-list"),
]
