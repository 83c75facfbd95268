"""The editor's page without a browser: its controls, posted as a browser posts them."""

import json
from urllib.parse import urlencode

from django.urls import reverse
from lxml import html

from apps.automation_services import lifecycle
from apps.automations.models import Automation
from tests.support.site import HTMX

URL = "https://api.example.com/orders"


def document(trigger=None, steps=(), **top):
    return {"name": "Orders", "trigger": {"url": URL} | (trigger or {}), "steps": list(steps)} | top


def controls(element):
    posted = {}
    for control in element.xpath(".//input[@name] | .//select | .//textarea"):
        if control.tag == "select":
            value = (control.xpath("option[@selected]") or control.xpath("option"))[0].get("value")
        elif control.tag == "textarea":
            value = (control.text or "").removeprefix("\n").replace("\n", "\r\n")
        elif control.get("type") == "checkbox" and control.get("checked") is None:
            continue
        else:
            value = control.get("value", "on").replace("\n", "")
        posted.setdefault(control.get("name"), []).append(value)
    return posted


class Editor:
    def __init__(self, client, automation):
        self.client, self.automation = client, automation
        self._show(client.get(self._url("edit")))

    @classmethod
    def of(cls, client, actor, definition):
        return cls(client, lifecycle.create(actor, definition)[0])

    def _url(self, name):
        return reverse(f"dashboard:automation-{name}", args=[self.automation.pk])

    def _show(self, response):
        assert response.status_code == 200
        self.page = html.fromstring(response.text).get_element_by_id("editor")
        self.values = controls(self.page)

    def post(self, name, **more):
        body = urlencode(self.values | more, doseq=True)
        return self.client.post(self._url(name), body, "application/x-www-form-urlencoded", headers=HTMX)

    def fill(self, typed):
        assert typed.keys() <= self.values.keys()
        self.values |= {name: text if isinstance(text, list) else [text] for name, text in typed.items()}
        return self

    def add(self, rows):
        """Returns the new row's name."""
        row = controls(html.fromstring(self.post("row", list=rows).text))
        (key,) = row.pop(rows)
        self.values |= row | {rows: [*self.values[rows], key]}
        return f"{rows}.{key}"

    def press(self, verb):
        self._show(self.post("edit", do=verb))
        return self

    def open(self, panel):
        return self.press(f"open {panel}")

    def samples(self, action="fetch", **more):
        assert self.post("samples", samples=action, **more).status_code == 204
        return self.preview()

    def preview(self):
        """Shows what the page would after a pause in typing. What is typed stays as it is."""
        self.page = html.fromstring(self.post("preview").text)
        return self

    def notes(self, name):
        """The text below a field, other than its help."""
        notes = self.page.xpath("//*[@data-field=$name]", name=name)[0].find_class("notes-of-field")[-1]
        parts = notes.xpath("*[not(@class='form-hint')]/*[self::b or self::span]")
        return " ".join(each.text_content() for each in parts)

    @property
    def marks(self):
        return {mark.getparent().get("id")[5:]: mark.get("data-mark") for mark in self.page.find_class("flow-mark")}

    @property
    def offers(self):
        """What Insert offers, by source: each expression with its value."""
        sources = json.loads(self.page.get_element_by_id("suggestions").text)["sources"]
        return {each["title"]: {offer["expression"]: offer["hint"] for offer in each["offers"]} for each in sources}

    @property
    def saved(self):
        return Automation.unscoped.get(pk=self.automation.pk).draft.definition

    @property
    def text(self):
        return " ".join("".join(self.page.xpath(".//text()[not(parent::*[@id='suggestions'])]")).split())

    @property
    def errors(self):
        """By the name of the field that each stands beside. None may be out of sight."""
        found = {}
        for error in self.page.find_class("invalid-feedback"):
            assert not error.xpath("ancestor::details[not(@open)] | ancestor::*[@hidden]")
            names = error.xpath("ancestor::*/@data-field | ancestor::*/@data-row")
            found[names[-1] if names else ""] = error.text_content()
        return found
