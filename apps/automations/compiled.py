"""A version, compiled once and kept in memory.

Versions never change, and built-in apps change only with a restart. An account's own app can be imported again at any
time, so a version that uses one is checked whenever it is taken from the cache.
"""

import logging
import sys
import threading
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from cachetools import RRCache

from apps.automations.expansion import parse_expanded
from apps.automations.models import Automation, Version
from apps.automations.triggers import PollTrigger
from apps.catalogue.lookup import Catalogue, replaced_apps
from apps.common import jsontext
from apps.common.errors import Invalid, ServiceError
from apps.credentials.loading import CredentialRefs
from apps.expressions.names import record_variables
from apps.expressions.templates import secret_names_in

logger = logging.getLogger(__name__)

# A compiled version takes about this much, besides what grows with its source.
_BYTES_EACH = 5000

Derived = TypeVar("Derived")


class CompiledVersion:
    """A version's parsed document, with its apps expanded, and whatever has been derived from it."""

    __slots__ = (
        "_derived",
        "account_id",
        "automation_id",
        "credential_refs",
        "document",
        "imported_apps",
        "size",
        "source",
        "version_id",
    )

    def __init__(
        self, version_id: str, automation_id: str, account_id: str, source: bytes, catalogue: Catalogue | None = None
    ) -> None:
        self.version_id, self.automation_id, self.account_id = version_id, automation_id, sys.intern(account_id)
        self.source = source
        definition = self.definition
        catalogue = catalogue or Catalogue(account_id)
        self.document = parse_expanded(definition, catalogue)
        self.imported_apps = catalogue.imported_ids
        self.size = _BYTES_EACH + 16 * (len(source) + catalogue.bytes_read)
        self.credential_refs = self._find_credential_refs(definition)
        self._derived: dict[Callable, Any] = {}

    def _find_credential_refs(self, definition: dict[str, Any]) -> CredentialRefs:
        trigger = self.document.trigger
        requests = (trigger, getattr(trigger, "each", None), *self.document.all_steps)
        connections = [getattr(each, "connection", None) for each in requests]
        secrets: set[str] = set()
        if b"${" in self.source:
            secrets = secret_names_in([definition["trigger"], definition.get("steps")])
        return CredentialRefs.of(self.account_id, secrets, connections)

    @property
    def definition(self) -> dict[str, Any]:
        return jsontext.loads(self.source)

    @property
    def poll_trigger(self) -> PollTrigger | None:
        trigger = self.document.trigger
        return trigger if isinstance(trigger, PollTrigger) else None

    def variables(self, record: Any) -> dict[str, Any]:
        """What expressions can read about one record."""
        return record_variables(record, getattr(self.document.trigger, "output", None), self.document.context)

    def derived(self, build: Callable[["CompiledVersion"], Derived]) -> Derived:
        """What a higher layer compiles from this version, built once."""
        if build not in self._derived:
            self._derived[build] = build(self)
        return self._derived[build]


def _new_cache(megabytes: int) -> RRCache[str, CompiledVersion]:
    # Schedules go round in a circle, so dropping the least recently used would always drop the next one needed.
    return RRCache(megabytes * 2**20, getsizeof=lambda compiled: compiled.size)


_cache = _new_cache(megabytes=5)
_cache_lock = threading.Lock()


def resize_cache(megabytes: int) -> None:
    """Sets the cache's size. A worker needs a large one, since it comes back to every version that is live."""
    global _cache
    _cache = _new_cache(megabytes)


def compiled_versions(version_ids: Iterable[str]) -> dict[str, CompiledVersion]:
    """The versions by id, without any that is no longer valid (its time zone was abolished, say)."""
    wanted = set(version_ids)
    with _cache_lock:
        found = {each: _cache[each] for each in wanted if each in _cache}
    if replaced := replaced_apps(id for each in found.values() for id in each.imported_apps):
        found = {id: each for id, each in found.items() if replaced.isdisjoint(each.imported_apps)}
    missing = wanted - found.keys()
    if missing:
        rows = Version.unscoped.filter(pk__in=missing).values_list("id", "automation_id", "account_id", "source")
        fresh = {}
        for version_id, automation_id, account_id, source in rows:
            try:
                fresh[version_id] = CompiledVersion(version_id, automation_id, account_id, bytes(source))
            except Invalid as error:
                logger.error("Version %s of %s is no longer valid. %s", version_id, automation_id, error)
        with _cache_lock:
            # The cache refuses what is larger than itself.
            _cache.update({id: each for id, each in fresh.items() if _cache.getsizeof(each) <= _cache.maxsize})
        found |= fresh
    return found


def compiled_version(version_id: str) -> CompiledVersion:
    """One version. Raises ServiceError if it is no longer valid."""
    compiled = compiled_versions([version_id]).get(version_id)
    if compiled is None:
        raise ServiceError("This version of the automation is no longer valid. Edit and publish it again.")
    return compiled


def current_version(automation: Automation) -> CompiledVersion | None:
    """The current version, or None if it is no longer valid."""
    return compiled_versions([automation.current_id]).get(automation.current_id)
