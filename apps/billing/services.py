from datetime import datetime

from django.conf import settings
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from apps.accounts import rates
from apps.accounts.models import Account, Member, Role, User
from apps.accounts.services import checked_zone
from apps.accounts.signals import quota_changed
from apps.billing.metering import quota_of
from apps.billing.models import Plan, Subscription
from apps.billing.periods import calendar_month
from apps.billing.retention import note_former_retention
from apps.common.durations import HOUR
from apps.common.errors import Invalid, OverPlanLimit
from apps.common.wording import counted

FREE_PLAN = "free"
UNLIMITED_PLAN = "unlimited"

TESTS_AN_HOUR = 100


def find_plan(slug: str) -> Plan:
    try:
        return Plan.objects.get(slug=slug.lower())
    except Plan.DoesNotExist:
        slugs = ", ".join(Plan.objects.values_list("slug", flat=True))
        raise Invalid.at("plan", f"There is no plan called {slug}. Choose from: {slugs}.") from None


def plans_on_offer() -> list[Plan]:
    """The plan that a new account starts on, and then those for sale, the cheapest first."""
    offered = Q(slug=_first_plan())
    if settings.STRIPE_SECRET_KEY:
        offered |= Q(price__isnull=False)
    return sorted(Plan.objects.filter(offered), key=lambda plan: plan.price or 0)


def _first_plan() -> str:
    return FREE_PLAN if settings.STRIPE_SECRET_KEY else UNLIMITED_PLAN


@transaction.atomic
def open_account(name: str, owner: User, *, zone: str = "", plan: str = "") -> Account:
    chosen = find_plan(plan or _first_plan())
    account = Account.objects.create(name=name, timezone=checked_zone(zone))
    Member.objects.create(account=account, user=owner, role=Role.OWNER)
    start, end = calendar_month(timezone.now())
    Subscription.objects.create(account=account, plan=chosen, period_start=start, period_end=end)
    return account


def set_plan(account: Account, plan: Plan, actions: int | None = None) -> None:
    move_to_plan(account.pk, plan, timezone.now(), actions)
    announce_quota(account)


@transaction.atomic
def move_to_plan(account_id: str, plan: Plan, now: datetime, actions: int | None = None) -> None:
    """The one way to change an account's plan. The caller announces the new quota."""
    subscription = Subscription.objects.of(account_id)
    note_former_retention(subscription, plan.retention_days, now)
    subscription.update(plan=plan, actions_override=actions)


@transaction.atomic
def announce_quota(account: Account) -> None:
    """Call once the meter's lock is let go. Workers lock pollers and then the meter, so the reverse would deadlock."""
    quota_changed.send(Account, account=account)


def count_test(account: Account) -> None:
    """Tests are free, so they must not be a way around the allowance. Raises RateLimited."""
    if quota_of(account.pk, timezone.now()).allowance is not None:
        rates.spend(f"test:{account.pk}", TESTS_AN_HOUR, HOUR, f"An account can make {TESTS_AN_HOUR} tests an hour.")


def check_room(account: Account, things: str, existing: QuerySet, adding: int = 1) -> None:
    """Refuses more of `things` (`automations` or `members`) than the plan allows. Use inside a transaction."""
    plan = Plan.objects.get(subscription__account=account)
    if (limit := getattr(plan, things)) is None:
        return
    # Two requests at once must not both take the last place.
    Account.objects.select_for_update(no_key=True).get(pk=account.pk)
    if existing.count() + adding > limit:
        allowed = counted(limit, things.removesuffix("s"))
        raise OverPlanLimit(f"The {plan.name} plan allows {allowed}. Remove one or change plan.")
