"""A small app of an account's own, whose service is the test's loopback server."""

from copy import deepcopy

from apps.automation_services.imported_apps import save_app
from apps.catalogue.lookup import BuiltIn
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
                "text": {"title": "Text", "required": True, "escapes_markup": True},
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
    return save_app(actor, read.app, [(kind, each) for kind in Kind for each in read.operations(kind)])


def new_ticket(**keys):
    return {"type": "app", "app": "desk", "event": "new_ticket", "with": {"queue": "sales"}} | keys


def add_note(given=None, **keys):
    given = {"ticket": "{{ trigger.id }}", "text": "Seen"} | (given or {})
    return {"id": "note", "type": "app", "app": "desk", "action": "add_note", "with": given} | keys
