from apps.account_services import invitations
from apps.accounts.models import ApiKey, Member, Role
from tests.dashboard.routes import ANYONE, LOGGED_IN, OWNER, PRIVATE, VIEWER, Route


def key(world):
    return {"id": ApiKey.objects.create(account=world.account, name=PRIVATE, role=Role.VIEWER, digest="0").pk}


def member(world):
    return {"id": Member.objects.of(world.account).get(role=Role.OWNER).pk}


def invitation(world):
    return {"id": invitations.invite(world.owner, "guest@example.com", Role.VIEWER)[0].pk}


def invitation_link(world):
    return {"token": invitations.invite(world.owner, "guest@example.com", Role.VIEWER)[1]}


PUBLIC = (
    *("account_login", "account_logout", "account_signup", "account_inactive", "account_email_verification_sent"),
    *("account_reset_password", "account_reset_password_done", "account_reset_password_from_key_done"),
    *("account_confirm_login_code", "mfa_authenticate"),
)
PERSONAL = (
    *("account_email", "account_change_password", "account_set_password", "account_reauthenticate"),
    *("mfa_index", "mfa_activate_totp", "mfa_generate_recovery_codes", "mfa_reauthenticate"),
)
NEED_TWO_FACTOR = ("mfa_deactivate_totp", "mfa_view_recovery_codes", "mfa_download_recovery_codes")

ROUTES = [
    Route("dashboard:account", VIEWER),
    Route("dashboard:account", OWNER, "POST", data={"name": "Renamed", "timezone": "UTC"}),
    Route("dashboard:account-export", OWNER, "POST"),
    Route("dashboard:account-delete", OWNER),
    Route("dashboard:account-delete", OWNER, "POST", data={"name": "owner"}),
    Route("dashboard:language-model", VIEWER),
    Route("dashboard:language-model", OWNER, "POST", data={"switch": "off"}),
    Route("dashboard:audit-log", OWNER),
    Route("dashboard:api-keys", OWNER),
    Route("dashboard:api-key-new", OWNER, "POST", data={"name": "Script", "role": "viewer"}),
    Route("dashboard:api-key-revoke", OWNER, "GET", key),
    Route("dashboard:api-key-revoke", OWNER, "POST", key),
    Route("dashboard:members", VIEWER),
    Route("dashboard:member-role", OWNER, "POST", member, {"role": "viewer"}),
    Route("dashboard:member-remove", OWNER, "GET", member),
    Route("dashboard:member-remove", OWNER, "POST", member),
    Route("dashboard:invite", OWNER, "POST", data={"email": "guest@example.com", "role": "viewer"}),
    Route("dashboard:invitation-withdraw", OWNER, "POST", invitation),
    Route("dashboard:account-new", LOGGED_IN),
    Route("dashboard:login-delete", LOGGED_IN),
    Route("dashboard:account-switch", VIEWER, "POST", lambda world: {}, lambda world: {"to": world.account.pk}),
    Route("dashboard:join", ANYONE, "POST", invitation_link),
    Route("dashboard:invitation-accept", LOGGED_IN, "POST", invitation, shared=True, answers=404),
    Route("dashboard:setup", ANYONE, "GET", lambda world: {"token": "wrong"}, answers=404),
    Route("dashboard:demo", ANYONE, "GET", lambda world: {"token": "wrong"}, answers=404),
    *(Route(name, ANYONE) for name in PUBLIC),
    *(Route(name, LOGGED_IN) for name in PERSONAL),
    *(Route(name, LOGGED_IN, answers=404) for name in NEED_TWO_FACTOR),
    # Confirming access by an emailed code is switched off.
    *(Route(f"account_{step}_reauthentication_code", LOGGED_IN, answers=403) for step in ("request", "confirm")),
    Route("account_confirm_email", ANYONE, "GET", lambda world: {"key": "wrong"}),
    Route("account_reset_password_from_key", ANYONE, "GET", lambda world: {"uidb36": "1", "key": "wrong"}),
]
