"""Small descriptions, and converting them in this process."""

from apps.app_import.openapi.conversion import Conversion
from apps.app_import.openapi.description import Description
from apps.app_import.openapi.reading import BadDescription
from apps.app_import.replacing import save_imported
from apps.automation_services.imported_apps import StoredOperation
from apps.catalogue.schema import Event, Kind

TEXT, NUMBER, TRUTH = {"type": "string"}, {"type": "integer"}, {"type": "boolean"}


def thing(**properties):
    return {"type": "object", "properties": properties}


def many(schema):
    return {"type": "array", "items": schema}


ORDER = thing(id=NUMBER, created_at=TEXT)


def parameter(name, schema=TEXT, place="query", **more):
    return {"name": name, "in": place, "schema": schema} | more


def answering(schema, **more):
    return {"200": {"description": "", "content": {"application/json": {"schema": schema}}} | more}


def described(paths, url="https://shop.example/v1", **top):
    return {"openapi": "3.0.3", "info": {"title": "Shop"}, "servers": [{"url": url}], "paths": paths} | top


def with_list(schema, *parameters, url="https://shop.example/v1", **response):
    operation = {"operationId": "orders", "parameters": list(parameters), "responses": answering(schema, **response)}
    return described({"/orders": {"get": operation}}, url)


def no_fetch(url):
    raise BadDescription("Nothing is fetched here.")


class Converted:
    def __init__(self, root, url="", base_url=""):
        conversion = Conversion(Description(root, url, no_fetch), "shop", base_url)
        operations = [each for group in conversion.operations() for each in group]
        self.app, self.warnings = conversion.app, conversion.warnings()
        self.events = {each.id: each for each in operations if isinstance(each, Event)}
        self.actions = {each.id: each for each in operations if not isinstance(each, Event)}

    def save(self, actor):
        """Returns the notices."""
        kinds = ((Kind.EVENT, self.events), (Kind.ACTION, self.actions))
        stored = [StoredOperation.of(kind, each) for kind, operations in kinds for each in operations.values()]
        return save_imported(actor, self.app, stored)
