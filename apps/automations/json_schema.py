"""The document's JSON Schema, by which editors complete and check a file."""

from functools import cache
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from apps.automations.document import Document


class SchemaGenerator(GenerateJsonSchema):
    """On a field that takes one value or a list, pydantic would write a limit on the list as one on the text."""

    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        generated = super().generate_inner(schema)
        if any(option.get("type") == "array" for option in generated.get("anyOf", ())):
            for bound in ("min", "max"):
                if f"{bound}Length" in generated:
                    generated[f"{bound}Items"] = generated.pop(f"{bound}Length")
        return generated


@cache
def document_schema() -> dict[str, Any]:
    heading = {"$schema": SchemaGenerator.schema_dialect, "title": "Pollwright automation"}
    return Document.model_json_schema(schema_generator=SchemaGenerator) | heading
