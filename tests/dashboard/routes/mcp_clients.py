from apps.accounts.models import Role
from apps.oauth_provider.grants import give_grant
from apps.oauth_provider.models import OAuthClient
from tests.dashboard.routes import ANYONE, LOGGED_IN, OWNER, PRIVATE, VIEWER, Route
from tests.oauth_provider.support import CALLBACK, register


def grant(world):
    client = OAuthClient.objects.get(pk=register(client_name=PRIVATE).json()["client_id"])
    return {"id": give_grant(world.owner, client, Role.VIEWER, f"a code for {client.pk}", redirect_uri=CALLBACK).pk}


ROUTES = [
    Route("dashboard:mcp-clients", VIEWER),
    Route("dashboard:mcp-client-revoke", OWNER, "GET", grant),
    Route("dashboard:mcp-client-revoke", OWNER, "POST", grant),
    Route("dashboard:oauth-authorize", LOGGED_IN),
    *(Route(f"api:oauth-{name}", ANYONE) for name in ("resource", "resource-at-root", "server")),
    *(Route(f"api:oauth-{name}", ANYONE, "POST") for name in ("register", "token", "revoke")),
]
