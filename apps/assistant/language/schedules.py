"""Builds the document's `schedule` from the parts of a spoken one, or asks where they do not make one."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import groupby, pairwise
from typing import Any

from apps.assistant.language import schedule_parts
from apps.assistant.language.schedule_parts import EVERY_DAY, LAST, MONTH, WORKDAYS, Pace, Part, read_hours, read_times
from apps.assistant.language.text import Question
from apps.common.durations import DAY, HOUR, LONGEST, MINUTE, WEEK
from apps.common.errors import Invalid
from apps.schedules.schema import Schedule
from apps.schedules.windows import DAYS, MINUTES_A_DAY

Written = dict[str, Any]
# Weekdays, and when a window opens and closes on them.
Period = tuple[frozenset[int], tuple[int, int]]

_HOURS = ("hours", "opens", "closes", "named_hours")
_DATES = ("dates", "nth_weekday", "first_workday")
_ALL_DAY, _BUSINESS = (0, MINUTES_A_DAY), (9 * 60, 17 * 60)
_EVERY_MONTH = frozenset(range(1, 13))


def build_schedule(parts: list[Part], current: Callable[[], Mapping[str, Any] | None], *, narrows: bool) -> Written:
    """With no pace or time, hours and exceptions narrow the `current` schedule, and so do days if `narrows`."""
    builder = _Builder(parts)
    if len(set(zones := builder.values("zone"))) > 1:
        raise builder.conflict("A schedule has one time zone.")
    schedule = builder.build(current, narrows) | ({"timezone": zones[0]} if zones else {})
    try:
        Schedule.parse(schedule)
    except Invalid as error:
        raise builder.conflict(next(iter(error.fields.values()))[0]) from None
    return schedule


def interval_text(seconds: float) -> str:
    """A duration as a document spells it."""
    size, unit = next((each for each in ((DAY, "d"), (HOUR, "h"), (MINUTE, "m")) if seconds % each[0] == 0), (1, "s"))
    return f"{seconds / size:.12g}{unit}"


def clock_text(minute: int) -> str:
    return f"{minute // 60:02}:{minute % 60:02}"


def stretches(numbers: Iterable[int]) -> list[tuple[int, int]]:
    """The first and last of each stretch of consecutive numbers."""
    groups = (list(pairs) for _, pairs in groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0]))
    return [(group[0][1], group[-1][1]) for group in groups]


class _Builder:
    def __init__(self, parts: list[Part]) -> None:
        self.words = parts[0].words.through(parts[-1].words)
        self.what_time = Question.after(self.words, "At what time?", ["9am", "noon", "5pm"], "at {}")
        self.parts, self.excluded = self._split_exceptions(parts)
        self.dayparts = [part.words.plain for part in self.of("daypart")]
        self.daypart = next(iter(self.dayparts), "night" if re.search("week.?night", self.words.plain) else "")
        self.pace, self.months_apart = self._paces()
        self.periods = self._periods()
        self.weekdays = frozenset().union(*(days for days, _ in self.periods))

    def of(self, *kinds: str) -> list[Part]:
        return [part for part in self.parts if part.kind in kinds]

    def values(self, kind: str) -> list[Any]:
        return [part.value for part in self.of(kind)]

    def conflict(self, reason: str, choices: Iterable[str] = schedule_parts.INTERVALS) -> Question:
        return Question(f"{reason} When should it run?", choices, self.words)

    def build(self, current: Callable[[], Mapping[str, Any] | None], narrows: bool) -> Written:
        skips_dates = self._lost("months") or self._lost("dates")
        if cron := self.of("cron"):
            if skips_dates or len(self.of("zone", "weekdays", *_HOURS)) + 1 < len(self.parts):
                raise self.conflict("Times and dates belong inside the cron expression.")
            expression = re.sub(r"(?i)^cron[a-z :]*", "", cron[0].words.typed).strip('"`“”').replace(", ", ",")
            return {"cron": expression} | self._windows()
        if self.of("time"):
            return self._at_set_times()
        if self.daypart and not self.of(*_HOURS):
            if self.pace and self.pace.period < DAY:
                raise Question.after(self.words, "Between which hours?", ["from 6am to noon", "from 10pm to 6am"])
            raise self.what_time
        if self.months_apart or self.of("minutes", "months", *_DATES) or skips_dates:
            return self._on_the_clock()
        if self.pace:
            return {"every": self._interval(self.pace)} | self._windows()
        return self._narrowed(current, narrows)

    def _split_exceptions(self, parts: list[Part]) -> tuple[list[Part], list[Part]]:
        kept, excluded = [parts[0]], list[Part]()
        for previous, part in pairwise(parts):
            gap = set(previous.words.gap_to(part.words))
            is_excludable = part.kind in ("weekdays", "months", "dates", *_HOURS)
            goes_on = previous in excluded and is_excludable
            if goes_on and {previous.kind, part.kind} == {"months", "dates"} and "," not in gap:
                raise self.conflict("A schedule can leave out a day of every month, but not one date of the year.")
            if previous.kind == "except" and not is_excludable:
                raise self.conflict(f"A schedule can leave out days and hours, but not “{part.words.typed}”.")
            if previous.kind == "except" or (goes_on and (part.kind == previous.kind or gap & {"and", "or", "nor"})):
                excluded.append(part)
            elif goes_on and "," not in gap and not any(each.kind == previous.kind for each in kept):
                # In "except on Fridays from 1pm to 5pm" the hours may belong to the exception or to the schedule.
                raise self.conflict("I'm not sure how far the exception reaches, so please put it last.")
            else:
                kept.append(part)
        if parts[-1].kind == "except" or (parts[0].kind == "except" and any(each.kind == "time" for each in kept)):
            raise self.conflict("Name the times first, and the exception after them.")
        return [part for part in kept if part.kind != "except"], excluded

    def _lost(self, kind: str) -> frozenset[int]:
        return frozenset().union(*(part.value for part in self.excluded if part.kind == kind))

    def _paces(self) -> tuple[Pace | None, float]:
        """The shortest pace, and the months between fires if it or another counts in months.

        In "every 10 minutes, every day" the longer pace only says that no day is left out.
        """
        paces = sorted(set(self.values("pace")), key=lambda pace: pace.period / pace.times)
        if len(paces) > 1:
            longer, said = paces[-1], self.of("pace")
            has_days = bool(self.of("weekdays"))
            is_calendar = longer.period >= MONTH or (longer.period, has_days) in ((DAY, False), (WEEK, True))
            if len(paces) > 2 or longer.times > 1 or not is_calendar or "and" in said[0].words.gap_to(said[1].words):
                raise self.conflict("A schedule has one pace.", [part.words.typed for part in said])
        return (paces[0], paces[-1].period // MONTH) if paces else (None, 0)

    def _pairs(self, *kinds: str) -> list[tuple[frozenset[int] | None, list[Part]]]:
        """Each mention of weekdays, with the parts of these kinds that belong to it."""
        groups = [list(group) for _, group in groupby(self.of("weekdays", *kinds), lambda part: part.kind in kinds)]
        if len(groups) > 2 and len(groups) % 2:
            raise self.conflict("Give each set of days its own hours.")
        pairs = []
        for first, second in zip(groups[::2], [*groups[1::2], []], strict=False):
            if second and "and" in first[-1].words.gap_to(second[0].words):
                raise self.conflict(f"I'm not sure that “{second[0].words.typed}” goes with what is before it.")
            days = [part.value for part in first + second if part.kind == "weekdays"]
            others = [part for part in first + second if part.kind != "weekdays"]
            pairs.append((frozenset().union(*days) if days else None, others))
        return pairs

    def _periods(self) -> list[Period]:
        periods = [period for days, hours in self._pairs(*_HOURS) for period in self._open(days, hours)]
        periods = [(days - self._lost("weekdays"), hours) for days, hours in periods or [(EVERY_DAY, _ALL_DAY)]]
        for part in (part for part in self.excluded if part.kind in _HOURS):
            if part.kind == "named_hours" or any(opens >= closes for _, (opens, closes) in periods):
                raise self.conflict("Please name the hours to run in, rather than those to leave out.")
            gap = _minutes_of(self._open(None, [part])[0][1])
            periods = [(days, hours) for days, span in periods for hours in _spans(_minutes_of(span) - gap, days)]
        if not (periods := [period for period in periods if period[0]]):
            raise self.conflict("That leaves no time at all.")
        return periods

    def _open(self, days: frozenset[int] | None, hours: list[Part]) -> list[Period]:
        named = " ".join(part.words.plain for part in hours if part.kind == "named_hours")
        ranges = [read_hours(part.value, self.daypart) for part in hours if part.kind == "hours"]
        edges = {part.kind: part.value for part in hours if part.kind in ("opens", "closes")}
        is_after_hours, is_business = re.match("out|after|except|not", named), re.search("bus|biz|office|work", named)
        if len(hours) > max(len(ranges) + bool(is_business and not is_after_hours), len(edges), 1):
            raise self.conflict("I can't tell which hours you mean.")
        if is_after_hours:
            days, free = days or EVERY_DAY, [(0, _BUSINESS[0]), (_BUSINESS[1], MINUTES_A_DAY)]
            return [*((days & WORKDAYS, span) for span in free), (days - WORKDAYS, _ALL_DAY)]
        if is_business:
            return [(days or WORKDAYS, span) for span in ranges or [_BUSINESS]]
        times = {kind: read_times([words], [self.daypart])[0] for kind, words in edges.items()}
        return [(days or EVERY_DAY, span) for span in ranges or [(times.get("opens", 0), times.get("closes") or 1440)]]

    def _windows(self) -> Written:
        windows = [
            {"days": [DAYS[day] for day in sorted(days)], "from": clock_text(opens), "to": clock_text(closes)}
            for days, (opens, closes) in self.periods
        ]
        return {} if (EVERY_DAY, _ALL_DAY) in self.periods else {"windows": windows}

    def _seconds(self, pace: Pace) -> float:
        seconds = round(pace.period / pace.times, 6)
        if pace.times != 1 and seconds % 1:
            raise self.conflict("That does not divide evenly.")
        if not 1 <= seconds <= LONGEST:
            raise self.conflict("An interval can be from 1 second to 366 days.")
        return round(seconds, 3)

    def _interval(self, pace: Pace) -> str:
        has_hours = any(hours != _ALL_DAY for _, hours in self.periods)
        has_days = pace.period == WEEK and self.weekdays != EVERY_DAY
        if has_days or (pace.times > 1 and pace.period >= DAY and has_hours):
            raise self.what_time
        seconds = self._seconds(pace)
        if seconds == DAY:
            return "24h" if re.search("24 ?h|twenty", self.words.plain) else "daily"
        return "hourly" if seconds == HOUR else interval_text(seconds)

    def _narrowed(self, current: Callable[[], Mapping[str, Any] | None], narrows: bool) -> Written:
        if self.of("weekdays") and not (narrows or self.excluded or self.of(*_HOURS)):
            raise self.what_time
        kept = {key: value for key, value in (current() or {}).items() if value}
        if kept and not self._windows():
            return kept if self.of("zone") else {key: value for key, value in kept.items() if key != "windows"}
        if not kept or kept.get("windows") or (kept.get("cron") and self.of(*_HOURS)):
            raise Question.after(self.words, "How often should it run then?", schedule_parts.INTERVALS[:2])
        return kept | self._windows()

    def _at_set_times(self) -> Written:
        said = self.of("time")
        if len(self.parts) == 1 and self.words.plain.isdigit() and not re.search(r"(at|@) *$", self.words.before.plain):
            raise schedule_parts.which_unit(self.words)
        if self.of("minutes", *_HOURS) or any(part.kind in _HOURS for part in self.excluded):
            raise self.conflict("A schedule runs at set times or throughout certain hours, but not both.")
        if len(set(self.dayparts)) > 1 and len(self.dayparts) != len(said):
            raise self.conflict("Please give each time of day.", ["at 8am and 6pm"])
        dayparts = self.dayparts if len(self.dayparts) == len(said) else [self.daypart] * len(said)
        time_of = dict(zip(said, read_times([part.value for part in said], dayparts), strict=True))
        times = set(time_of.values())
        differ_by_day = any({time_of[part] for part in its} != times for _, its in self._pairs("time"))
        dated = [kind for kind, _ in groupby(self.of("time", "months", *_DATES), lambda part: part.kind == "time")]
        if differ_by_day or (len(dated) > 2 and len(times) > 1):
            raise self.conflict("A schedule has the same times on each of its days.")
        if "night" in self.daypart and min(times) < 6 * 60 and (self.weekdays != EVERY_DAY or self.of(*_DATES)):
            raise self.conflict(f"{clock_text(min(times))} is after midnight, so please name the day of that morning.")
        return self._cron(self._at_pace(times, self.pace) if self.pace else times, self.weekdays)

    def _at_pace(self, times: set[int], pace: Pace) -> set[int]:
        """It is consistent to say "every 12 hours at 6am and 6pm", but not "every 5 minutes at 9am"."""
        if 6 * HOUR <= pace.period < DAY and DAY % self._seconds(pace) == 0:
            step = int(self._seconds(pace) / MINUTE)
            whole = set(range(min(times) % step, MINUTES_A_DAY, step))
            if times == whole or len(times) == 1:
                return whole
        if (pace.period not in (DAY, WEEK) and pace.period < MONTH) or pace.period < DAY:
            choices = [self.of("pace")[0].words.typed, f"every day at {self.of('time')[0].words.typed}"]
            raise self.conflict("A schedule keeps to that interval or to set times, but not both.", choices)
        if pace.period == WEEK and not self.of("weekdays"):
            raise Question.after(self.words, "On which day of the week?", ["Monday", "Friday"], "on {}")
        dates = sum(len(part.value or "1") for part in self.of(*_DATES))
        days = {DAY: 1, WEEK: len(self.weekdays), MONTH: dates}.get(int(pace.period))
        if pace.is_counted and days and pace.times != days * len(times):
            raise self.conflict("The days and times that you named do not come to that many.")
        return times

    def _on_the_clock(self) -> Written:
        """An interval that keeps to the clock or the calendar, which takes cron: "every 6 hours at 20 past"."""
        minutes, pace = set[int]().union(*self.values("minutes")), self.pace
        first = min(opens for _, (opens, _) in self.periods) // 60 * 60
        repeats = pace and pace.period <= DAY and self._seconds(pace) < DAY
        if not repeats and not minutes:
            self._date_fields(self.weekdays)
            raise self.what_time
        step = self._seconds(pace) / MINUTE if pace and repeats and pace[:2] != (HOUR, len(minutes)) else 60
        if step % 1 or (60 % step if step < 60 else step % 60 or MINUTES_A_DAY % step):
            raise self.conflict("That interval does not divide an hour or a day, so it cannot keep to the clock.")
        if step < 60 and len(minutes) > 1 and not minutes <= set(range(min(minutes), 60, int(step))):
            raise self.conflict("Those minutes do not match that interval.")
        times = {time for past in minutes or {0} for time in range(MINUTES_A_DAY) if (time - first - past) % step == 0}
        if all(hours == _ALL_DAY for _, hours in self.periods):
            return self._cron(times, self.weekdays)
        if minutes:
            self._settle_last_fire(times)
        return self._cron(times, EVERY_DAY) | self._windows()

    def _settle_last_fire(self, times: set[int]) -> None:
        """“On the hour from 9 to 5” may or may not include 5, and a window's end is exclusive."""
        for part in self.of("hours"):
            opens, closes = hours = read_hours(part.value, self.daypart)
            if closes % MINUTES_A_DAY not in times or re.search("until|till", part.words.plain):
                continue
            if not re.search("thr(ough|u)|inclusive", part.words.plain + part.words.after.plain[:10]):
                start, end = (each.typed for each in part.value)
                answers = {"yes": f"from {start} through {end}", "no": f"from {start} until {end}"}
                raise Question(f"Should it also run at {clock_text(closes)}?", answers, part.words)
            longer = (opens, closes % MINUTES_A_DAY + 1)
            self.periods = [(days, longer if span == hours else span) for days, span in self.periods]

    def _cron(self, times: set[int], weekdays: frozenset[int]) -> Written:
        hours, minutes = {time // 60 for time in times}, {time % 60 for time in times}
        if len(hours) * len(minutes) != len(times):
            raise self.conflict("A schedule runs at the same minutes past each of its hours, as in 9:30 and 17:30.")
        return {"cron": f"{_field(minutes, range(60))} {_field(hours, range(24))} {self._date_fields(weekdays)}"}

    def _date_fields(self, weekdays: frozenset[int]) -> str:
        kinds = {part.kind for part in self.of(*_DATES)}
        dates, nth = set[int]().union(*self.values("dates")), sorted(set().union(*self.values("nth_weekday")))
        if lost := self._lost("dates"):
            if kinds or LAST in lost or len(lost) == 31:
                raise self.conflict("Please name the dates to run on, rather than those to leave out.")
            kinds, dates = {"dates"}, set(range(1, 32)) - lost
        if len(kinds) + (weekdays != EVERY_DAY) > 1:
            raise self.conflict("A schedule goes by days of the month or by days of the week, but not both.")
        if self.months_apart and not kinds:
            raise Question.after(self.words, "On which date?", ["the 1st", "the 15th", "the last day"], "on {}")
        if nth and nth[0][0] > 1 and self.words.before.plain.endswith("every ") and not self.months_apart:
            raise Question.after(self.of("nth_weekday")[0].words, "Is that of each month?", {"yes": "of the month"})
        days = [_field(dates - {LAST}, range(1, 32))] * bool(dates - {LAST}) + ["L"] * (LAST in dates)
        week = [f"{(day + 1) % 7}#{place}" if place else f"L{(day + 1) % 7}" for place, day in nth]
        months = self._months(from_end=dates == {LAST} or [place for place, _ in nth] == [LAST])
        day_field = "1W" if "first_workday" in kinds else ",".join(days) or "*"
        week_field = ",".join(week) or _field({(day + 1) % 7 for day in weekdays}, range(7))
        return f"{day_field} {_field(months, range(1, 13))} {week_field}"

    def _months(self, *, from_end: bool) -> frozenset[int]:
        named, apart = frozenset().union(*self.values("months")), self.months_apart
        if len(self.of("months")) > 1 and len({frozenset(each) for each in self.values("dates")}) > 1:
            raise self.conflict("A schedule has the same days in each of its months.")
        if apart > 1 and not named:
            if 12 % apart or (apart == 12 and "of" not in self.words.plain and not from_end):
                raise Question.after(self.words, "In which months?", ["January", "January and July"], "in {}")
            named = frozenset(range(int(apart) if from_end else 1, 13, int(apart)))
        if not (months := (named or _EVERY_MONTH) - self._lost("months")):
            raise self.conflict("That leaves no month at all.")
        return months


def _minutes_of(hours: tuple[int, int]) -> set[int]:
    opens, closes = hours
    return {(opens + step) % MINUTES_A_DAY for step in range((closes - opens - 1) % MINUTES_A_DAY + 1)}


def _spans(minutes: set[int], days: frozenset[int]) -> list[tuple[int, int]]:
    """Where every day is alike, a span that ends at midnight joins one that begins then."""
    spans = [(first, last + 1) for first, last in stretches(minutes)]
    if days == EVERY_DAY and len(spans) > 1 and spans[0][0] == 0 and spans[-1][1] == MINUTES_A_DAY:
        return [*spans[1:-1], (spans[-1][0], spans[0][1])]
    return spans


def _field(values: Collection[int], whole: range) -> str:
    ordered = sorted(values)
    if ordered == list(whole):
        return "*"
    step = ordered[1] - ordered[0] if len(ordered) > 2 else 0
    if step > 1 and len(whole) in (24, 60) and ordered == list(whole[::step]):
        return f"*/{step}"
    return ",".join(f"{a}-{b}" if b > a + 1 else ",".join(map(str, range(a, b + 1))) for a, b in stretches(ordered))
