from tests.dashboard.routes import EDITOR, LOGGED_IN, VIEWER, Route
from tests.dashboard.routes.api import connection


def secret(world):
    return {"id": world.secret.pk}


BEARER = {"name": "shop", "token": "a token", "hosts": "example.com"}

ROUTES = [
    Route("dashboard:secrets", VIEWER),
    Route("dashboard:secret-new", EDITOR, "POST", data={"name": "TOKEN", "value": "a value", "any_host": "on"}),
    Route("dashboard:secret-replace", EDITOR, "POST", secret, {"value": "a value", "any_host": "on"}),
    Route("dashboard:secret-delete", EDITOR, "GET", secret),
    Route("dashboard:secret-delete", EDITOR, "POST", secret),
    Route("dashboard:connections", VIEWER),
    Route("dashboard:connection-new", EDITOR, "POST", data=BEARER),
    Route("dashboard:connection-edit", EDITOR, "POST", connection, BEARER),
    Route("dashboard:connection-delete", EDITOR, "GET", connection),
    Route("dashboard:connection-delete", EDITOR, "POST", connection),
    Route("dashboard:connection-sign-in", EDITOR, "POST", connection),
    Route("dashboard:connection-callback", LOGGED_IN),
]
