"""The credentials that a description's operations ask for."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import Any

from apps.app_import.openapi.description import ApiOperation, Description
from apps.app_import.openapi.reading import dict_of, list_of, text_of
from apps.polling.discovery.fields import normalize_name

MAX_SCHEMES = 12

_CREDENTIAL = re.compile(r"x?(api|access|auth|private|subscription)?(key|token)|x?authorization")

Scheme = dict[str, Any]


class Security:
    """A description's security schemes, and which of them its operations need."""

    def __init__(self, description: Description, operations: Sequence[ApiOperation]) -> None:
        written = (each.written.get("security", description.root.get("security")) for each in operations)
        # For each operation, the groups of schemes that it takes any one of.
        options = [
            [tuple(islice(dict_of(one), MAX_SCHEMES)) for one in list_of(each)[:MAX_SCHEMES]] for each in written
        ]
        self.is_always_needed = all(each and all(each) for each in options)

        declared = description.security_schemes
        uses = Counter(name for each in options for group in each for name in group)
        names = sorted(declared, key=lambda name: -uses[name])[:MAX_SCHEMES]
        # The most used first.
        self.schemes = [declared[name] for name in names]
        # The place and lower-case name of each parameter that is a credential, and so no input.
        self.parameters = {_parameter_of(each) for each in self.schemes if each.get("type") == "apiKey"}
        self._add_undeclared_keys(operations)

        # Keys that have to be sent together, all in headers or all in the query.
        self.together: list[Scheme] = []
        self.warnings: list[str] = []
        group = self._usual_group(options, declared) or self._keys_required_together(operations)
        if len({_parameter_of(each)[0] for each in group}) == 1 and _parameter_of(group[0])[0] in ("header", "query"):
            self.together = group
        elif not all(each.get("type") == "oauth2" for each in group):
            self.warnings.append("Some operations need credentials of two kinds together, and a connection has one.")

    def _add_undeclared_keys(self, operations: Sequence[ApiOperation]) -> None:
        """Some descriptions give every operation a parameter such as `api_key`, and no scheme for it."""
        keys = Counter(
            (each.place, each.name)
            for operation in operations
            for each in operation.parameters
            if each.place in ("header", "query") and _CREDENTIAL.fullmatch(normalize_name(each.name))
        )
        for (place, name), count in keys.most_common(2):
            if count > max(len(operations) / 2, 1) and (place, name.lower()) not in self.parameters:
                self.schemes.append({"type": "apiKey", "in": place, "name": name})
                self.parameters |= {("header", name.lower()), ("query", name.lower())}

    def _usual_group(self, options: list[list[tuple[str, ...]]], declared: dict[str, Scheme]) -> list[Scheme]:
        groups = Counter(each[0] for each in options if each and all(len(group) > 1 for group in each))
        return [declared.get(name, {}) for group, _ in groups.most_common(1) for name in group]

    def _keys_required_together(self, operations: Sequence[ApiOperation]) -> list[Scheme]:
        """Some list their keys as alternatives, and then require them all as parameters."""
        for operation in operations:
            required = {(each.place, each.name.lower()) for each in operation.parameters if each.required}
            keys = [each for each in self.schemes if each.get("type") == "apiKey" and _parameter_of(each) in required]
            if len({_parameter_of(each) for each in keys}) > 1:
                return keys
        return []


def _parameter_of(scheme: Scheme) -> tuple[str, str]:
    if scheme.get("type") == "http" and text_of(scheme.get("scheme")).lower() == "bearer":
        return "header", "authorization"
    return text_of(scheme.get("in")), text_of(scheme.get("name")).lower()
