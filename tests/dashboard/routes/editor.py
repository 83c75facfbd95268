from apps.dashboard.editor.signed_state import sign
from tests.dashboard.routes import EDITOR, VIEWER, Route, automation


def version(world):
    return {"id": world.automation.draft_id}


def opened(world):
    return {"opened": sign(world.document), "list": "trigger.headers"}


def proposal(world):
    return {"name": "Another", "proposal": sign(world.document)}


ROUTES = [
    Route("dashboard:automation-new", EDITOR),
    Route("dashboard:automation-new", EDITOR, "POST", data=lambda world: {"source": f"{world.server.url}/source"}),
    Route("dashboard:automation-import", EDITOR),
    Route("dashboard:automation-create", EDITOR, "POST", data=proposal),
    Route("dashboard:automation-edit", VIEWER, "GET", automation),
    Route("dashboard:automation-edit", EDITOR, "POST", automation, opened),
    Route("dashboard:automation-preview", EDITOR, "POST", automation, opened),
    Route("dashboard:automation-samples", EDITOR, "POST", automation, opened),
    Route("dashboard:automation-row", EDITOR, "POST", automation, opened),
    Route("dashboard:automation-choices", EDITOR, "POST", automation, opened),
    Route("dashboard:automation-test-runs", VIEWER, "GET", automation),
    Route("dashboard:automation-versions", VIEWER, "GET", automation),
    Route("dashboard:version", VIEWER, "GET", version),
    Route("dashboard:version-restore", EDITOR, "POST", version),
]
