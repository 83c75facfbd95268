"""Imports and confirmations as the API and the tools show them."""

from typing import Any

from apps.app_import.models import AppImport
from apps.app_import.services import as_it_stands
from apps.automation_services.list_confirmation import Confirmation
from apps.catalogue.describing import LISTED_OPERATIONS, describe_app, describe_reading
from apps.catalogue.lookup import Catalogue


def describe_import(row: AppImport, limit: int = LISTED_OPERATIONS) -> dict[str, Any]:
    """Once it is done, with its app and the first `limit` of its events and actions."""
    row = as_it_stands(row)
    names = ("id", "slug", "status", "percent", "operation_count", "paged_count", "warnings")
    entry = Catalogue(row.account_id).find(row.slug) if row.status == AppImport.Status.DONE else None
    app = describe_app(entry, limit=limit) if entry else {}
    return {name: getattr(row, name) for name in names} | {"error": row.error or None} | app


def describe_confirmation(confirmation: Confirmation) -> dict[str, Any]:
    return describe_reading(confirmation.event) | {
        "count": confirmation.record_count,
        "warnings": confirmation.warnings,
    }
