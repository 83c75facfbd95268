from apps.app_import.models import AppImport
from tests.dashboard.routes import EDITOR, VIEWER, Route, app, automation


def an_import(world):
    return {"id": AppImport.objects.create(account=world.account, slug="desk", status="done").pk}


ROUTES = [
    Route("dashboard:app-import", EDITOR),
    Route("dashboard:app-import-progress", VIEWER, "GET", an_import),
    Route("dashboard:automation-confirm-list", EDITOR, "POST", automation),
    Route("api:app-import", EDITOR, "POST", data={"slug": "shop"}, key=True, answers=400),
    Route("api:app-import-detail", VIEWER, "GET", an_import, key=True),
    Route("api:app-confirm", EDITOR, "POST", app, {"event": "none"}, key=True, answers=400),
]
