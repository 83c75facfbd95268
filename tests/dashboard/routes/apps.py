from tests.dashboard.routes import EDITOR, VIEWER, Route, app

QUEUE = {"event-app": "desk", "event-operation": "new_ticket", "input": "queue"}

ROUTES = [
    Route("dashboard:apps", VIEWER),
    Route("dashboard:app", VIEWER, "GET", app),
    Route("dashboard:app-connect", EDITOR, "GET", app),
    Route("dashboard:app-connect", EDITOR, "POST", app, {"name": "desk", "with.token": "a token"}),
    Route("dashboard:app-test", EDITOR, "POST", app, {"connection": "none"}),
    Route("dashboard:app-delete", EDITOR, "POST", app),
    Route("dashboard:automation-from-apps", EDITOR, "POST", data=QUEUE),
    Route("dashboard:automation-recipe", EDITOR, "GET", lambda world: {"slug": "feed-to-discord"}, shared=True),
    Route("dashboard:automation-app-choices", EDITOR, "POST", lambda world: {"kind": "event"}, QUEUE),
]
