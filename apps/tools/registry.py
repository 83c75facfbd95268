"""Every tool, by name."""

from typing import Any

from apps.common import jsontext
from apps.common.errors import ServiceError
from apps.tools import account, app_imports, apps, automations, runs, store
from apps.tools.base import Tool

TOOLS: dict[str, type[Tool]] = {
    tool.tool_name(): tool for module in (automations, apps, app_imports, runs, store, account) for tool in module.TOOLS
}


def parse_call(name: str, arguments: Any) -> Tool:
    """The tool with its arguments checked, ready to run. Raises ServiceError."""
    if name not in TOOLS:
        raise ServiceError(f"There is no tool called {name}.")
    return TOOLS[name].parse(arguments)


def result_text(result: Any) -> str:
    """A tool's result as a model reads it."""
    return jsontext.storable(result if isinstance(result, str) else jsontext.dumps(result).decode())
