from django.urls import path

from apps.dashboard.views import accounts, alerts, delete_user, language_model, mcp_clients, members, onboarding

urlpatterns = [
    path("account", accounts.general, name="account"),
    path("account/export", accounts.export, name="account-export"),
    path("account/delete", accounts.delete, name="account-delete"),
    path("account/alerts", alerts.alerts, name="alerts"),
    path("account/alerts/test", alerts.test, name="alerts-test"),
    path("account/audit", accounts.audit_log, name="audit-log"),
    path("account/keys", accounts.keys, name="api-keys"),
    path("account/keys/new", accounts.new_key, name="api-key-new"),
    path("account/keys/<id:id>/revoke", accounts.revoke_key, name="api-key-revoke"),
    path("account/language-model", language_model.language_model, name="language-model"),
    path("account/mcp", mcp_clients.listing, name="mcp-clients"),
    path("account/mcp/<id:id>/revoke", mcp_clients.revoke, name="mcp-client-revoke"),
    path("oauth/authorize", mcp_clients.authorize, name="oauth-authorize"),
    path("account/members", members.people, name="members"),
    path("account/members/<int:id>/role", members.change_role, name="member-role"),
    path("account/members/<int:id>/remove", members.remove, name="member-remove"),
    path("account/invitations/new", members.invite, name="invite"),
    path("account/invitations/<id:id>/withdraw", members.withdraw, name="invitation-withdraw"),
    path("account/invitations/<id:id>/accept", onboarding.accept, name="invitation-accept"),
    path("account/new", onboarding.new_account, name="account-new"),
    path("account/switch", onboarding.switch, name="account-switch"),
    path("auth/delete/", delete_user.delete_login, name="login-delete"),
    path("join/<slug:token>", onboarding.join, name="join"),
    path("setup/<str:token>", onboarding.setup, name="setup"),
    path("demo/<slug:token>", onboarding.demo, name="demo"),
]
