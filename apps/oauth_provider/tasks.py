from datetime import datetime

from apps.common.db.chunking import delete_in_chunks
from apps.common.durations import HOUR
from apps.common.periodic import periodic_task
from apps.oauth_provider.models import Grant, OAuthClient


@periodic_task(every=HOUR)
def drop_expired_grants_and_clients(now: datetime) -> None:
    delete_in_chunks(Grant.unscoped.filter(expires_at__lt=now))
    delete_in_chunks(OAuthClient.objects.filter(kept_until__lt=now, grants=None))
