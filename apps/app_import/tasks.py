from datetime import datetime, timedelta

from apps.app_import.models import AppImport
from apps.common.db.chunking import delete_in_chunks
from apps.common.durations import HOUR
from apps.common.periodic import periodic_task


@periodic_task(every=HOUR)
def prune_imports(now: datetime) -> None:
    delete_in_chunks(AppImport.unscoped.filter(updated_at__lt=now - timedelta(days=1)))
