"""Who may use each route. Every module here lists the routes of one area in `ROUTES`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from apps.automations.models import Automation
from apps.credentials.services import create_connection, put_secret
from apps.runs.models import Run
from tests.catalogue.support import desk_definition, install
from tests.support.driving import Api, Flow, records

ANYONE, LOGGED_IN, VIEWER, EDITOR, OWNER = "anyone", "logged in", "viewer", "editor", "owner"
# In the name of everything that the account holds, so that a leak shows in any answer.
PRIVATE = "Zebrawood"


@dataclass(frozen=True)
class Route:
    name: str
    least: str
    method: str = "GET"
    # Given the world, the parts of the URL. An outsider must then get 404, unless `shared` says they are nobody's.
    parts: Callable | None = None
    data: Callable | dict | None = None
    shared: bool = False
    # For a route that the right role cannot use with what the world holds: the status that it answers with.
    answers: int | None = None
    # Whether it takes an API key in place of a log-in.
    key: bool = False


class World:
    """One account with one of everything."""

    def __init__(self, owner, server):
        self.owner, self.account, self.server = owner, owner.account, server
        self.flow = Flow(Api(owner), server)
        self.flow.create(name=PRIVATE)
        self.flow.do("publish")
        self.flow.poll(records(1))
        self.flow.poll(records(1, 2))
        self.automation = Automation.objects.of(self.account).get()
        self.run = Run.objects.of(self.account).get()
        self.secret = put_secret(owner, PRIVATE, {"value": "a secret value"})
        self.connection = create_connection(
            owner, {"name": PRIVATE, "type": "bearer", "token": "a secret token", "hosts": ["127.0.0.1"]}
        )
        install(owner, desk_definition(server) | {"name": PRIVATE})

    @cached_property
    def document(self):
        return self.flow.document | {"name": "Another"}


def automation(world):
    return {"id": world.automation.pk}


def app(world):
    return {"slug": "desk"}


def run(world):
    return {"id": world.run.pk}
