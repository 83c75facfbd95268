"""Who may have a large body written to this machine's disk. The web server asks before it receives one."""

from importlib import import_module
from wsgiref.types import WSGIEnvironment

from asgiref.sync import async_to_sync
from django.conf import settings
from django.contrib.auth import SESSION_KEY
from django.core.handlers.wsgi import WSGIRequest
from django.db import close_old_connections

from apps.accounts.api_keys import actor_for_key
from apps.api import urls
from apps.api.access import bearer_token
from apps.api.hook_files import may_be_large
from apps.automation_services.webhooks import find_receiver
from apps.common.db.batcher import DbBatcher


def identify_sender(environ: WSGIEnvironment) -> str | None:
    """The id of the account or user that sends this, or None. It grants nothing: the view makes its own checks."""
    # Django does this as a request starts, which is only once the body is there.
    close_old_connections()
    request = WSGIRequest(environ)
    if match := urls.webhook.resolve(request.path_info.removeprefix("/")):
        if not may_be_large(request):
            return None
        receiver = async_to_sync(find_receiver)(match.kwargs["id"], match.kwargs["token"], DbBatcher())
        return receiver.compiled.account_id if receiver else None
    if token := bearer_token(request):
        actor = actor_for_key(token)
        return actor.account.pk if actor else None
    session = import_module(settings.SESSION_ENGINE).SessionStore(request.COOKIES.get(settings.SESSION_COOKIE_NAME))
    return session.get(SESSION_KEY)
