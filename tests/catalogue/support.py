"""A small app of an account's own, whose service is the test's loopback server."""

from copy import deepcopy

from apps.automation_services.imported_apps import StoredOperation, save_app
from apps.catalogue.lookup import BuiltIn, built_in
from apps.catalogue.schema import Kind

DESK = {
    "name": "Desk",
    "defaults": {"headers": {"X-Version": "2"}},
    "failures": [
        {"header": "X-Login", "matches": "FAILED", "message": "Desk refused the log-in."},
        {"path": "problem.text", "message": "Desk reports a problem."},
    ],
    "sign_in": [
        {
            "id": "token",
            "title": "Token",
            "inputs": {"token": {"title": "Token", "format": "password", "required": True}},
            "connection": {"type": "bearer", "token": "{{ input.token }}"},
        }
    ],
    "test": {"list": "me", "label": "login"},
    "lists": {
        "me": {"trigger": {"url": "/me"}},
        "queues": {"trigger": {"url": "/queues", "pagination": {"type": "page", "param": "page", "read": "all"}}},
        "agents": {
            "inputs": {"queue": {"title": "Queue", "required": True}},
            "trigger": {"url": "/queues/{{ input.queue }}/agents"},
        },
    },
    "events": {
        "new_ticket": {
            "title": "New ticket",
            "inputs": {
                "queue": {"title": "Queue", "required": True, "choices": {"list": "queues"}},
                "changed[after]": {"title": "Changed after"},
            },
            "trigger": {
                "url": "/queues/{{ input.queue }}/tickets",
                "query": {"since": "{{ input.`changed[after]` }}"},
                "items": "tickets",
            },
            "only": [{"field": "spam", "op": "is_empty"}],
            "every": "1h",
        }
    },
    "actions": {
        "add_note": {
            "title": "Add a note",
            "inputs": {
                "ticket": {"title": "Ticket", "type": "integer", "required": True},
                "text": {"title": "Text", "required": True, "escapes": "markup"},
                "queue": {"title": "Queue"},
                "agent": {"title": "Agent", "choices": {"list": "agents", "label": "email"}},
                "urgent": {"title": "Urgent", "type": "boolean"},
                "tags": {"title": "Tags", "type": "array", "items": "string"},
                "via": {"title": "Via", "enum": ["web", "api"], "default": "api"},
            },
            "request": {
                "method": "POST",
                "url": "/tickets/{{ input.ticket }}/notes",
                "query": {"urgent": "{{ input.urgent }}"},
                "json": {
                    "text": "{{ input.text }}",
                    "tags": "{{ input.tags }}",
                    "via": "{{ input.via }}",
                    "assignee": {"id": "{{ input.agent }}"},
                },
            },
        }
    },
}


def desk_definition(server):
    return deepcopy(DESK) | {"url": server.url}


def install(actor, definition, slug="desk"):
    read = BuiltIn(slug, definition)
    return save_app(
        actor, read.app, [StoredOperation.of(kind, each) for kind in Kind for each in read.operations(kind)]
    )


def new_ticket(**keys):
    return {"type": "app", "app": "desk", "event": "new_ticket", "with": {"queue": "sales"}} | keys


def add_note(given=None, **keys):
    given = {"ticket": "{{ trigger.id }}", "text": "Seen"} | (given or {})
    return {"id": "note", "type": "app", "app": "desk", "action": "add_note", "with": given} | keys


def example_inputs(operation, *, optional=True):
    """A value for each input: its example, or else one of its type."""
    by_type = {"integer": 17, "boolean": True, "array": ["one"]}
    return {
        name: each.example
        or each.default
        or next(iter(each.enum), None)
        or by_type.get(each.type, "http://127.0.0.1/text")
        for name, each in operation.inputs.items()
        if optional or each.required
    }


class AppFlow:
    """Automations that use a built-in app, through a connection that leads to `url` and never to the real service."""

    def __init__(self, flow, slug, url=None):
        self.flow, self.slug, self.entry = flow, slug, built_in(slug)
        self.part = {"type": "app", "app": slug, "connection": slug}
        if url:
            flow.api.post("/connections", {"name": slug, "type": "url", "base_url": url, "hosts": ["127.0.0.1"]})

    def connect(self, sign_in=None, **given):
        asked = {"with": given} | ({"sign_in": sign_in} if sign_in else {})
        return self.flow.api.post(f"/apps/{self.slug}/connect", asked)

    def watch(self, event, **given):
        self.event = self.entry.operation(Kind.EVENT, event)
        self.flow.create(self.part | {"event": event, "with": given})

    def poll(self):
        """Polls, which must succeed, and returns the records that were delivered."""
        report = self.flow.poll()
        assert report["result"] in ("success", "not_modified"), report
        return self.flow.delivered()

    def run(self, action, record=None, /, **given):
        """The run of one action."""
        step = self.part | {"id": "act", "action": action, "with": given, "retry": {"max_attempts": 1}}
        return self.flow.run_steps([step], record)

    def do(self, action, **given):
        """The output of an action that must succeed."""
        run = self.run(action, **given)
        assert run["status"] == "succeeded", run["error"]
        return run["steps"][0]["output"]

    def choices(self, kind, id, input, **given):
        asked = {kind: id, "input": input, "connection": self.slug, "with": given}
        return self.flow.api.post(f"/apps/{self.slug}/choices", asked)["results"]
