"""Finding an app and its operations, whether it is built in or an account's own."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from django.db.models import QuerySet

from apps.catalogue.models import ImportedApp, ImportedOperation
from apps.catalogue.schema import OPERATION_TYPES, Action, App, Event, Kind, words_of
from apps.common.documents import read_document
from apps.common.errors import ServiceError
from apps.common.jsontext import storable

DEFINITIONS = Path(__file__).with_name("definitions")
MAX_SEARCH_WORDS = 10


class UnknownApp(ServiceError):
    code = "not_found"


class Entry(ABC):
    """An app in the catalogue, and the way to its operations."""

    app: App
    # The id of its `ImportedApp`. Empty if it is built in.
    imported_id = ""
    # The stored size of what has been read of it one by one. Built-in apps are shared, and count for nothing.
    bytes_read = 0

    @abstractmethod
    def operation(self, kind: Kind, id: str) -> Event | Action | None: ...

    @abstractmethod
    def operations(self, kind: Kind, search: str = "", limit: int | None = None) -> list[Event | Action]:
        """In the app's own order. With `search`, those whose id, title or description has every word of it."""

    @abstractmethod
    def count(self, kind: Kind) -> int: ...

    def listing(self, id: str) -> Event | Action | None:
        """The list or event that choices or a sign-in test name."""
        return self.operation(Kind.LIST, id) or self.operation(Kind.EVENT, id)


class BuiltIn(Entry):
    """An app that is one document, with its `events`, `actions` and `lists` by id."""

    def __init__(self, slug: str, definition: dict[str, Any]) -> None:
        # `shared` holds what the document's YAML anchors stand for.
        definition = {key: value for key, value in definition.items() if key != "shared"}
        self._operations = {
            kind: {
                id: model.parse({"id": id, "title": id} | each, at=(f"{kind}s", id))
                for id, each in definition.pop(f"{kind}s", {}).items()
            }
            for kind, model in OPERATION_TYPES.items()
        }
        self.app = App.parse({"slug": slug} | definition)

    def operation(self, kind: Kind, id: str) -> Event | Action | None:
        return self._operations[kind].get(id)

    def operations(self, kind: Kind, search: str = "", limit: int | None = None) -> list[Event | Action]:
        return [each for each in self._operations[kind].values() if _has_words(words_of(each), search)][:limit]

    def count(self, kind: Kind) -> int:
        return len(self._operations[kind])


class Imported(Entry):
    """An account's own app. Each operation is read from the database when it is asked for."""

    def __init__(self, row: ImportedApp) -> None:
        self._row = row
        self.app = App.parse(row.definition)
        self.imported_id, self.bytes_read = row.pk, len(row.source)

    def operation(self, kind: Kind, id: str) -> Event | Action | None:
        row = self._rows(kind).filter(name=storable(id)).first()
        if row is None:
            return None
        self.bytes_read += len(row.source)
        return OPERATION_TYPES[kind].parse(row.definition)

    def operations(self, kind: Kind, search: str = "", limit: int | None = None) -> list[Event | Action]:
        rows = self._rows(kind)
        for word in _search_words(search):
            rows = rows.filter(words__contains=word)
        return [OPERATION_TYPES[kind].parse(row.definition) for row in rows.order_by("pk")[:limit]]

    def count(self, kind: Kind) -> int:
        return self._rows(kind).count()

    def _rows(self, kind: Kind) -> QuerySet[ImportedOperation]:
        return self._row.operations.filter(kind=kind)


class Catalogue:
    """The apps that one account can use. With no account it has the built-in ones, and needs no database.

    An account's own app comes first, so that a release which adds one of the same slug changes no automation.
    """

    def __init__(self, account_id: str | None) -> None:
        self.account_id = account_id
        self._found: dict[str, Entry | None] = {}

    def find(self, slug: str) -> Entry | None:
        if slug not in self._found:
            row = self._imported().filter(slug=storable(slug)).first()
            self._found[slug] = Imported(row) if row else built_in(slug)
        return self._found[slug]

    def get(self, slug: str) -> Entry:
        """Raises UnknownApp."""
        entry = self.find(slug)
        if entry is None:
            raise UnknownApp(f"This account has no app called `{storable(slug[:64])}`.")
        return entry

    def operation(self, entry: Entry, kind: Kind, id: str) -> Event | Action | None:
        """The operation that a trigger or step of this kind and id stands for."""
        return entry.operation(kind, id)

    def entries(self, search: str = "") -> list[Entry]:
        """By name. With `search`, those whose name, summary or keywords have every word of it."""
        by_slug: dict[str, Entry] = {slug: _read_built_in(slug) for slug in built_in_slugs()}
        by_slug |= {row.slug: Imported(row) for row in self._imported()}
        found = (each for each in by_slug.values() if _has_words(words_of_app(each.app), search))
        return sorted(found, key=lambda each: each.app.name.casefold())

    def slugs(self) -> list[str]:
        return [*built_in_slugs(), *self._imported().values_list("slug", flat=True)]

    @property
    def imported_ids(self) -> tuple[str, ...]:
        """The ids of the account's own apps that `find` has given."""
        return tuple(each.imported_id for each in self._found.values() if each and each.imported_id)

    @property
    def bytes_read(self) -> int:
        return sum(each.bytes_read for each in self._found.values() if each)

    def _imported(self) -> QuerySet[ImportedApp]:
        return ImportedApp.objects.of(self.account_id) if self.account_id else ImportedApp.unscoped.none()


class ListCatalogue(Catalogue):
    """A catalogue in which a trigger can also name an app's lists, so that they are read by the code that polls."""

    def operation(self, entry: Entry, kind: Kind, id: str) -> Event | Action | None:
        return entry.listing(id)


@cache
def built_in_slugs() -> tuple[str, ...]:
    return tuple(sorted(file.stem for file in DEFINITIONS.glob("*.yaml")))


def built_in(slug: str) -> BuiltIn | None:
    return _read_built_in(slug) if slug in built_in_slugs() else None


@cache
def _read_built_in(slug: str) -> BuiltIn:
    return BuiltIn(slug, read_document((DEFINITIONS / f"{slug}.yaml").read_bytes()))


def replaced_apps(imported_ids: Iterable[str]) -> set[str]:
    """Those of the ids whose app has since been imported again or deleted. For no ids it makes no query."""
    ids = set(imported_ids)
    return ids and ids.difference(ImportedApp.unscoped.filter(pk__in=ids).values_list("pk", flat=True))


def words_of_app(app: App) -> str:
    return " ".join([app.slug, app.name, app.summary, *app.keywords]).lower()


def _search_words(search: str) -> list[str]:
    return storable(search).lower().split()[:MAX_SEARCH_WORDS]


def _has_words(text: str, search: str) -> bool:
    return all(word in text for word in _search_words(search))
