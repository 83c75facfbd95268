"""The credentials that one poll or run may use, read before it starts."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from apps.common.db.prepared import IDS, ListParam, PreparedQuery
from apps.credentials.keyring import cipher
from apps.credentials.masking import Masker, masker_for
from apps.credentials.models import Connection, Secret

Row = TypeVar("Row")


class CredentialRefs(NamedTuple):
    """The names of the secrets and connections that a version uses."""

    account_id: str
    secrets: tuple[str, ...]
    connections: tuple[str, ...]

    @classmethod
    def of(cls, account_id: str, secrets: Iterable[str], connections: Iterable[str | None] = ()) -> "CredentialRefs":
        """The names in order and without blanks, so that versions which use the same ones load them together."""
        return cls(account_id, tuple(sorted(set(secrets))), tuple(sorted(set(filter(None, connections)))))


@dataclass(slots=True)
class LoadedCredentials:
    """Decrypted secrets and connections, by name, with the masker that hides them."""

    secrets: Mapping[str, str] = field(default_factory=dict)
    secret_hosts: Mapping[str, Sequence[str]] = field(default_factory=dict)
    connections: dict[str, Connection] = field(default_factory=dict)
    masker: Masker = field(default_factory=lambda: masker_for(frozenset()))

    @classmethod
    def holding(
        cls, secrets: Collection["Secret | _SecretRow"], connections: Iterable[Connection] = ()
    ) -> "LoadedCredentials":
        credentials = cls({each.name: each.value for each in secrets}, {each.name: each.hosts for each in secrets})
        credentials.hide(*credentials.secrets.values())
        for connection in connections:
            credentials.add_connection(connection)
        return credentials

    def add_connection(self, connection: Connection) -> None:
        """Adds a connection, or replaces it after its tokens were refreshed."""
        self.connections[connection.name] = connection
        tokens = (connection.tokens.get(name, "") for name in ("access_token", "refresh_token"))
        self.hide(*connection.fields.secrets(), *tokens)

    def hide(self, *values: str) -> None:
        self.masker = self.masker.including(*values)


class _SecretRow(NamedTuple):
    account_id: str
    name: str
    value: str
    hosts: list[str]


_secrets = PreparedQuery(Secret.unscoped.filter(account__in=IDS, name__in=ListParam("names")), _SecretRow)


def credentials_for(refs: CredentialRefs) -> LoadedCredentials:
    return load_credentials([refs])[refs]


def load_credentials(wanted: Iterable[CredentialRefs]) -> dict[CredentialRefs, LoadedCredentials]:
    """The credentials for each set of references, in at most two queries."""
    wanted = set(wanted)
    # Coroutines cannot read the database, and may need the cipher to store what a response echoes.
    cipher()
    secrets = _load_secrets([refs for refs in wanted if refs.secrets])
    connections = _load_connections([refs for refs in wanted if refs.connections])
    return {
        refs: LoadedCredentials.holding(
            _named(secrets, refs.account_id, refs.secrets), _named(connections, refs.account_id, refs.connections)
        )
        for refs in wanted
    }


def _load_secrets(wanted: list[CredentialRefs]) -> dict[tuple[str, str], _SecretRow]:
    if not wanted:
        return {}
    names = {name for refs in wanted for name in refs.secrets}
    rows = _secrets.rows(ids={refs.account_id for refs in wanted}, names=names)
    return {(row.account_id, row.name): row for row in rows}


def _load_connections(wanted: list[CredentialRefs]) -> dict[tuple[str, str], Connection]:
    if not wanted:
        return {}
    names = {name for refs in wanted for name in refs.connections}
    rows = Connection.unscoped.filter(account__in={refs.account_id for refs in wanted}, name__in=names)
    return {(row.account_id, row.name): row for row in rows}


def _named(rows: dict[tuple[str, str], Row], account_id: str, names: Iterable[str]) -> list[Row]:
    return [rows[account_id, name] for name in names if (account_id, name) in rows]
