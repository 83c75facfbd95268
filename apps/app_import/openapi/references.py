"""Following `$ref`, within a description and to the files beside it."""

from collections.abc import Callable
from typing import Any
from urllib.parse import unquote, urldefrag, urljoin

from apps.app_import.openapi.reading import BadDescription, dict_of, read_description, text_of

# Of references that lead to references.
MAX_CHAIN = 20

Fetch = Callable[[str], bytes]
"""Gives the file at a URL. Raises BadDescription, with the reason why not."""


class References:
    """Finds what references name, one at a time. Nothing is expanded, so one that is circular costs nothing."""

    def __init__(self, root: dict[str, Any], url: str, fetch: Fetch) -> None:
        self._url, self._fetch = urldefrag(url).url, fetch
        self._files: dict[str, Any] = {"": root, self._url: root}
        self._targets: dict[str, Any] = {}
        # Why each reference or file that could not be followed was not.
        self.problems: dict[str, str] = {}

    def follow(self, value: Any) -> dict[str, Any]:
        """The object that a value is or refers to. It is empty if there is none."""
        node = dict_of(value)
        for _ in range(MAX_CHAIN):
            reference = node.get("$ref")
            if not isinstance(reference, str):
                return node
            if reference not in self._targets:
                self._targets[reference] = dict_of(self._find(reference))
            target = self._targets[reference]
            if len(node) > 1:
                # Since 3.1, what stands beside a reference, such as a description, goes before the target's own.
                target = target | {key: each for key, each in node.items() if key != "$ref"}
            node = target
        return {}

    def _find(self, reference: str) -> Any:
        location, _, pointer = reference.partition("#")
        node = self._file(location)
        if node is None:
            return None
        for part in unquote(pointer).split("/")[1:]:
            name = part.replace("~1", "/").replace("~0", "~")
            if isinstance(node, list) and name.isdecimal() and len(name) < 10 and int(name) < len(node):
                node = node[int(name)]
            else:
                node = dict_of(node).get(name)
        if node is None or pointer[:1] not in ("", "/"):
            self.problems[text_of(reference, 200)] = "There is nothing there."
            return None
        return node

    def _file(self, location: str) -> Any:
        url = _joined(self._url, location) if location else ""
        if url not in self._files:
            try:
                self._files[url] = _with_absolute_references(read_description(self._fetch(url)), url)
            except BadDescription as error:
                self._files[url] = None
                self.problems[text_of(location, 200)] = str(error)
        return self._files[url]


def _with_absolute_references(data: Any, url: str) -> Any:
    """Rewrites a file's references, so that they can be followed without knowing which file they stand in."""
    waiting, visited = [data], set()
    while waiting:
        node = waiting.pop()
        if not isinstance(node, dict | list) or id(node) in visited:
            continue
        visited.add(id(node))
        if isinstance(node, dict) and isinstance(node.get("$ref"), str):
            node["$ref"] = _joined(url, node["$ref"])
        waiting += node.values() if isinstance(node, dict) else node
    return data


def _joined(base: str, reference: str) -> str:
    try:
        return urljoin(base, reference)
    except ValueError:
        return reference
