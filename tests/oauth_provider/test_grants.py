from datetime import timedelta

import pytest
from django.utils import timezone

from apps.account_services.delete_account import close_account
from apps.account_services.export import export_account
from apps.accounts.members import change_role, remove_member
from apps.accounts.models import AuditEntry, Member, Role, User
from apps.accounts.services import set_suspended
from apps.oauth_provider import grants
from apps.oauth_provider.models import Grant, OAuthClient
from apps.oauth_provider.tasks import drop_expired_grants_and_clients
from tests.oauth_provider.support import Connector
from tests.support.site import client_of, join


@pytest.fixture
def editor(owner):
    return join(owner.account, Role.EDITOR)


def membership(actor):
    return Member.objects.of(actor.account).get(user=actor.user)


def test_a_grant_never_has_more_than_its_members_current_role(owner, editor):
    connector = Connector().sign_in(editor)
    roles = []
    for role in (Role.OWNER, Role.VIEWER):
        change_role(owner, membership(editor), role)
        roles.append(connector.role)
    assert roles == ["editor", "viewer"]


def test_nobody_gives_a_role_or_an_account_that_they_lack(owner, outsider):
    join(owner.account, Role.VIEWER, outsider.user)
    assert "This needs the editor role" in Connector().allow(outsider, "editor", owner.account).text
    assert "Select a valid choice" in Connector().allow(owner, "viewer", outsider.account).text
    assert not Grant.unscoped.exists()


def test_a_grant_is_for_the_account_that_was_chosen(owner, outsider, flow):
    flow.create(name="Orders")
    join(owner.account, Role.VIEWER, outsider.user)
    there, here = Connector().sign_in(outsider, "viewer", account=owner.account), Connector().sign_in(outsider)
    assert ["Orders" in each.call("list_automations").text for each in (there, here)] == [True, False]


@pytest.mark.parametrize(
    "end",
    [
        lambda owner, editor: remove_member(owner, membership(editor)),
        lambda owner, editor: close_account(owner),
        lambda owner, editor: User.objects.filter(pk=editor.user.pk).update(is_active=False),
    ],
)
def test_a_grant_ends_with_the_members_own_access(owner, editor, end):
    connector = Connector().sign_in(editor)
    end(owner, editor)
    assert (connector.role, connector.refresh()) == (None, "invalid_grant")


def test_a_suspended_account_is_closed_to_its_clients(owner):
    connector = Connector().sign_in(owner)
    set_suspended(owner.account, True)
    assert connector.call("get_account").status_code == 403
    assert "suspended" in Connector().allow(owner).text


def test_members_see_and_revoke_their_own_grants_and_owners_all(owner, editor):
    connectors = [Connector().sign_in(actor) for actor in (owner, editor, editor)]
    owners, first, second = Grant.unscoped.order_by("pk")
    listed = [list(client_of(actor).get("/account/mcp").context["grants"]) for actor in (owner, editor)]
    assert listed == [[second, first, owners], [second, first]]

    attempts = [(editor, owners), (editor, first), (owner, second)]
    statuses = [client_of(actor).post(f"/account/mcp/{grant.pk}/revoke").status_code for actor, grant in attempts]
    assert statuses == [403, 302, 302]
    assert [connector.role for connector in connectors] == ["editor", None, None]


def test_the_audit_log_and_the_export_name_the_client_and_its_member(owner):
    Connector().sign_in(owner).call("create_automation", definition={"name": "New", "trigger": {"type": "manual"}})
    assert list(AuditEntry.objects.of(owner.account).order_by("pk").values_list("actor", "action", "subject"))[-2:] == [
        ("owner@example.com", "gave the editor role to MCP client", "Chat"),
        ("owner@example.com through Chat", "created", "New"),
    ]
    assert b'"kind":"mcp_client","name":"Chat","email":"owner@example.com"' in b"".join(export_account(owner))


def test_a_member_has_only_so_many_grants(owner, monkeypatch):
    monkeypatch.setattr(grants, "MAX_GRANTS_A_MEMBER", 1)
    assert "Revoke one first" in Connector().sign_in(owner).allow(owner).text


def test_what_is_no_longer_used_is_forgotten(owner):
    unapproved, abandoned, in_use = Connector(), Connector(), Connector().sign_in(owner)
    abandoned.allow(owner)

    def left_after(days):
        drop_expired_grants_and_clients(timezone.now() + timedelta(days=days))
        return set(OAuthClient.objects.values_list("pk", flat=True)), Grant.unscoped.count()

    assert left_after(0) == ({unapproved.id, abandoned.id, in_use.id}, 2)
    assert left_after(2) == ({abandoned.id, in_use.id}, 1)
    assert left_after(366) == (set(), 0)
