from django.urls import path

from apps.dashboard.views import create_automation, editor, versions

urlpatterns = [
    path("automations/new", create_automation.new, name="automation-new"),
    path("automations/new/import", create_automation.from_file, name="automation-import"),
    path("automations/new/create", create_automation.accept, name="automation-create"),
    path("automations/<id:id>/edit", editor.edit, name="automation-edit"),
    path("automations/<id:id>/edit/preview", editor.preview, name="automation-preview"),
    path("automations/<id:id>/edit/samples", editor.samples, name="automation-samples"),
    path("automations/<id:id>/edit/row", editor.new_row, name="automation-row"),
    path("automations/<id:id>/edit/choices", editor.choices, name="automation-choices"),
    path("automations/<id:id>/edit/test-runs", editor.test_progress, name="automation-test-runs"),
    path("automations/<id:id>/versions", versions.versions, name="automation-versions"),
    path("automations/versions/<id:id>", versions.compare, name="version"),
    path("automations/versions/<id:id>/restore", versions.restore, name="version-restore"),
]
