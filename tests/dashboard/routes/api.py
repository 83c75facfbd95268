from functools import partial

from apps.runs.hook_urls import resume_token
from tests.dashboard.routes import ANYONE, EDITOR, OWNER, VIEWER, Route, app, automation, run

Call = partial(Route, key=True)
CONNECTION = {"name": "shop", "type": "bearer", "token": "a token", "hosts": ["example.com"]}


def secret(world):
    return {"name": world.secret.name}


def connection(world):
    return {"id": world.connection.pk}


def document(world):
    return world.document


def hook(world):
    return {"id": world.automation.pk, "token": world.automation.keys["hook_token"]}


def resume_hook(world):
    return {"id": world.run.pk, "token": resume_token(world.run.pk, world.automation.keys)}


AUTOMATION_VERBS = (
    "duplicate",
    "pause",
    "publish",
    "reset",
    "resume",
    "rotate-signing-secret",
    "rotate-webhook-url",
    "run",
    "test",
)

ROUTES = [
    Call("api:automation-list", VIEWER),
    Call("api:automation-list", EDITOR, "POST", data=document),
    Call("api:automation-detail", VIEWER, "GET", automation),
    Call("api:automation-detail", EDITOR, "PUT", automation, document),
    Call("api:automation-schedule", EDITOR, "PUT", automation, {"schedule": {"every": "1h"}}),
    Call("api:automation-dismiss", EDITOR, "POST", automation, {"kind": "overflow"}),
    Call("api:automation-sample", EDITOR, "POST", automation),
    Call("api:automation-detail", EDITOR, "DELETE", automation),
    *(Call(f"api:automation-{verb}", EDITOR, "POST", automation) for verb in AUTOMATION_VERBS),
    *(Call(f"api:automation-{part}", VIEWER, "GET", automation) for part in ("polls", "versions", "run-list")),
    *(Call(f"api:automation-run-{verb}", EDITOR, "POST", automation) for verb in ("discard", "release", "retry")),
    Call("api:run-list", VIEWER),
    Call("api:run-detail", VIEWER, "GET", run),
    *(Call(f"api:run-{verb}", EDITOR, "POST", run) for verb in ("cancel", "replay", "resume", "retry")),
    Call("api:secret-list", VIEWER),
    Call("api:secret-detail", EDITOR, "PUT", lambda world: {"name": "TOKEN"}, {"value": "a value"}, shared=True),
    Call("api:secret-detail", EDITOR, "DELETE", secret),
    Call("api:connection-list", VIEWER),
    Call("api:connection-list", EDITOR, "POST", data=CONNECTION),
    Call("api:connection-detail", VIEWER, "GET", connection),
    Call("api:connection-detail", EDITOR, "PUT", connection, CONNECTION),
    Call("api:connection-detail", EDITOR, "PATCH", connection, {"rate": "1/s"}),
    Call("api:connection-detail", EDITOR, "DELETE", connection),
    Call("api:app-list", VIEWER),
    Call("api:app-detail", VIEWER, "GET", app),
    Call("api:app-detail", EDITOR, "DELETE", app),
    Call("api:app-choices", EDITOR, "POST", app, {"event": "new_ticket", "input": "queue"}),
    Call("api:app-connect", EDITOR, "POST", app, {"with": {"token": "a token"}}),
    Call("api:app-test", EDITOR, "POST", app, {"connection": "none"}),
    Call("api:account", VIEWER),
    Call("api:account", OWNER, "PATCH", data={"name": "Renamed"}),
    Call("api:usage", VIEWER),
    Call("api:usage-clear", OWNER, "POST"),
    Call("api:schedule-preview", VIEWER, "POST", data={"schedule": {"every": "5m"}}),
    Call("api:source-inspect", EDITOR, "POST", data=lambda world: {"url": f"{world.server.url}/source"}),
    Call("api:source-try", EDITOR, "POST", data=document),
    Call("api:apply", EDITOR, "POST", data={"files": []}),
    Call("api:automation-import-workflow", EDITOR, "POST", data=document),
    Route("api:schema", ANYONE, "OPTIONS"),
    Route("api:docs", ANYONE),
    Route("api:document-schema", ANYONE),
    Route("api:not-found", ANYONE, answers=404),
    Route("api:webhook", ANYONE, "POST", hook, answers=409),
    Route("api:webhook", ANYONE, "POST", lambda world: hook(world) | {"token": "wrong"}, answers=404),
    Route("api:resume-hook", ANYONE, "POST", resume_hook, {"answer": 1}, key=True, answers=409),
    Route("api:resume-hook", ANYONE, "POST", lambda world: resume_hook(world) | {"token": "wrong"}, answers=404),
]
