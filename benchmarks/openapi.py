"""How long importing an OpenAPI description takes, and how the site answers meanwhile."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import yaml

from apps.accounts.api_keys import issue_key
from apps.accounts.models import Role
from benchmarks.interfaces import median_ms
from benchmarks.rig import Rig, heading, show

PROSE = "What this is for, at the length that public descriptions give it. " * 3


def _description(resources: int) -> dict[str, Any]:
    """A list, a read and a write for each resource, whose schemas refer to each other in a circle."""

    def content(schema: dict[str, Any]) -> dict[str, Any]:
        return {"description": PROSE, "content": {"application/json": {"schema": schema}}}

    def thing(number: int) -> dict[str, Any]:
        return {"$ref": f"#/components/schemas/Thing{number % resources}"}

    paths, schemas = {}, {}
    for number in range(resources):
        fields = {f"field{each}": {"type": "string", "description": PROSE} for each in range(30)}
        schemas[f"Thing{number}"] = {"properties": {"id": {"type": "integer"}, "parent": thing(number + 1)} | fields}
        query = [{"name": name, "in": "query", "schema": {"type": "integer"}} for name in ("page", "limit")]
        paths[f"/things{number}"] = {
            "get": {"parameters": query, "responses": {"200": content({"type": "array", "items": thing(number)})}},
            "post": {"requestBody": content(thing(number)), "responses": {"201": content(thing(number))}},
        }
        paths[f"/things{number}/{{id}}"] = {"get": {"responses": {"200": content(thing(number))}}}
    return {"openapi": "3.1.0", "info": {"title": "Things"}, "paths": paths, "components": {"schemas": schemas}}


def main(rig: Rig) -> None:
    heading("Description", "import", "its CPU", "slowest other call meanwhile", "search")
    with rig.client(issue_key(rig.account(), "Benchmark", Role.EDITOR)) as client, ThreadPoolExecutor(1) as pool:

        def import_app(text: str) -> None:
            answer = client.post("/api/v1/apps/import", data={"slug": "things"}, files={"openapi": text})
            state = answer.raise_for_status().json()
            while state["status"] != "done":
                assert not state["error"], state
                time.sleep(0.5)
                state = client.get(answer.headers["Location"]).json()

        for resources, format in ((30, "JSON"), (3500, "JSON"), (3500, "YAML")):
            description = _description(resources)
            text = json.dumps(description) if format == "JSON" else yaml.dump(description, Dumper=yaml.CSafeDumper)
            slowest = 0.0
            with rig.spending() as spent:
                importing = pool.submit(import_app, text)
                while not importing.done():
                    slowest = max(slowest, client.get("/api/v1/account").elapsed.total_seconds())
                    time.sleep(0.1)
                importing.result()
            show(
                f"{3 * resources:,} operations in {len(text) / 2**20:.1f} MB of {format}",
                *(f"{seconds:.1f} s" for seconds in (spent.seconds, spent.cpu, slowest)),
                median_ms(lambda: client.get("/api/v1/apps/things?search=post+things7&limit=50").raise_for_status()),
            )
