"""Measurements for charts, in percent of the plot, so that the SVG fits any width with its text unscaled."""

import math
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple

from apps.billing.usage import Usage
from apps.runs.outcomes import Outcomes

BAR_SHARE = 0.7
DAYS_BETWEEN_LABELS = 7
# From the bottom of a column up.
OUTCOMES = ("succeeded", "retrying", "failed")
MOST_LABELS = 4
# One failure among thousands of deliveries must still be seen.
LEAST_HEIGHT = 3


class Bar(NamedTuple):
    """One day of the chart."""

    day: date
    actions: int
    x: float
    y: float
    width: float
    height: float
    is_labelled: bool


class Chart(NamedTuple):
    bars: list[Bar]
    # Each grid line's value, and its distance from the top.
    lines: list[tuple[int, int]]


def daily_chart(usage: Usage) -> Chart:
    """A bar for every day of the period, including those still to come."""
    first, last = min(usage.by_day), (usage.quota.period_end - timedelta(seconds=1)).date()
    count = (last - first).days + 1
    top, place = _round_up(max(usage.by_day.values())), 100 / count
    bars = []
    for index in range(count):
        day = first + timedelta(days=index)
        actions = usage.by_day.get(day, 0)
        height = 100 * actions / top
        is_labelled = index % DAYS_BETWEEN_LABELS == 0 and index < count - DAYS_BETWEEN_LABELS // 2
        bars.append(Bar(day, actions, index * place, 100 - height, place * BAR_SHARE, height, is_labelled))
    return Chart(bars, _grid_lines(top))


class Segment(NamedTuple):
    outcome: str
    y: float
    height: float


class ChartColumn(NamedTuple):
    outcomes: Outcomes
    x: float
    width: float
    segments: list[Segment]
    is_labelled: bool


class OutcomesChart(NamedTuple):
    columns: list[ChartColumn]
    lines: list[tuple[int, int]]
    totals: list[tuple[str, int]]


def outcomes_chart(periods: Sequence[Outcomes]) -> OutcomesChart:
    """A stacked column for each period."""
    top = _round_up(max(each.succeeded + each.retrying + each.failed for each in periods))
    place, label_every = 100 / len(periods), math.ceil(len(periods) / MOST_LABELS)
    columns = []
    for index, outcomes in enumerate(periods):
        segments, y = [], 100.0
        for outcome in OUTCOMES:
            if count := getattr(outcomes, outcome):
                height = max(100 * count / top, LEAST_HEIGHT)
                y -= height
                segments.append(Segment(outcome, y, height))
        columns.append(ChartColumn(outcomes, index * place, place * BAR_SHARE, segments, index % label_every == 0))
    totals = [(outcome, sum(getattr(each, outcome) for each in periods)) for outcome in OUTCOMES]
    return OutcomesChart(columns, _grid_lines(top), totals)


def last_hours(now: datetime, count: int) -> list[datetime]:
    """The starts of that many hours, of which the present one is the last, and its end."""
    # In UTC, where no hour is skipped or repeated.
    this_hour = now.replace(minute=0, second=0, microsecond=0).astimezone(UTC)
    return [this_hour + timedelta(hours=offset) for offset in range(1 - count, 2)]


def last_days(now: datetime, count: int) -> list[datetime]:
    """The same for days, which start at midnight in the time zone of `now`."""
    days = (now.date() + timedelta(days=offset) for offset in range(1 - count, 2))
    return [datetime.combine(day, time(), now.tzinfo) for day in days]


def _grid_lines(top: int) -> list[tuple[int, int]]:
    return [(top, 0), (top // 2, 50), (0, 100)]


def _round_up(peak: int) -> int:
    """The top of the scale: a round number, whose half is round too."""
    power = 10 ** int(math.log10(max(peak, 10)))
    return next(step * power for step in (1, 2, 4, 6, 8, 10) if step * power >= peak)
