"""Parses a spoken schedule into its parts: a pace, times of day, hours, days and dates."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from apps.assistant.language.text import Question, Text
from apps.assistant.language.vocabulary import expand, number, parser
from apps.assistant.language.zones import read_zone
from apps.common.durations import DAY, HOUR, MINUTE, WEEK
from apps.schedules.windows import DAYS, MINUTES_A_DAY

# A time of day is minutes since midnight. Weekdays are numbered from Monday, which is 0, and months from 1.
NOON = MINUTES_A_DAY // 2
# Months have no fixed length. This one only tells paces apart, and never reaches a schedule.
MONTH, YEAR = 1000 * DAY, 12_000 * DAY
# The last day of a month, or its last such weekday.
LAST = 0
EVERY_DAY, WORKDAYS = frozenset(range(7)), frozenset(range(5))
INTERVALS = ("every 15 minutes", "every hour", "every day at 9am")

_UNITS = {"mo": MONTH, "s": 1, "m": MINUTE, "h": HOUR, "d": DAY, "w": WEEK, "f": 2 * WEEK, "q": 3 * MONTH, "y": YEAR}
_ADVERBS = {"half": HOUR / 2, "quarter ": HOUR / 4, "quarter-": HOUR / 4, "everyday": DAY, "annually": YEAR}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MARKS = {"half": {30}, "bottom": {30}, "quarter": {0, 15, 30, 45}}


class Part(NamedTuple):
    kind: str
    value: Any
    words: Text


class Pace(NamedTuple):
    """So many fires in each period of seconds."""

    period: float
    times: float = 1
    is_counted: bool = False


def parse_schedule(text: Text) -> list[Part] | None:
    """None if the words are no schedule."""
    from lark import UnexpectedInput

    try:
        trees = parser("schedule").parse(text.plain).children
    except UnexpectedInput:
        return None
    parts = []
    for tree in trees:
        tokens = [text.part(token.start_pos, token.end_pos) for token in tree.children]
        words = text.part(tree.meta.start_pos, tree.meta.end_pos)
        # "In 10 minutes" and "just a minute" name a length of time, but no interval.
        lead = "".join(words.before.plain.split()[-1:])
        is_vague = words.plain.startswith("a") and lead != "to"
        is_length = tree.data == "length" and (lead in ("at", "for", "in", "by", "on") or is_vague)
        if is_length or (lead == "for" and words.plain.isdigit()):
            return None
        parts += _parts(tree.data, words, tokens)
    return parts if any(part.kind != "except" for part in parts) else None


def _parts(rule: str, words: Text, tokens: list[Text]) -> list[Part]:
    value: Any = None
    match rule:
        case "every" | "length" | "frequency" | "period":
            return [Part("pace", _pace(rule, words, tokens), words)]
        case "unitless":
            raise which_unit(tokens[0])
        case "vague":
            unit = re.search("week|month", words.plain)
            choices = [f"every 2 {unit[0]}s", f"twice a {unit[0]}"] if unit else INTERVALS
            raise Question(f"How often exactly is “{words.typed}”?", choices, words)
        case "time" | "opens" | "closes":
            value = tokens[0]
        case "hours":
            value = (tokens[0], tokens[-1])
        case "minutes":
            value = _minutes(tokens)
        case "weekdays":
            value = _weekdays(tokens)
        case "months":
            value = {each + 1 for each in _around(tokens, _MONTHS)}
        case "month_dates":
            return [*_parts("months", words, tokens[:1]), *_parts("dates", words, tokens[1:])]
        case "dates":
            value = _places(tokens)
        case "nth_weekday":
            value = {(place, DAYS.index(tokens[-1].plain[:3])) for place in _places(tokens[:-1], most=5)}
        case "first_workday" if _places(tokens[:-1]) != {1}:
            raise Question("Only the first working day can be kept to. Which day?", ["first", "last day"], words)
        case "zone":
            value = read_zone(words)
    return [Part(rule, value, words)]


def which_unit(count: Text) -> Question:
    units = ["seconds", "minutes", "hours", "days"]
    return Question(f"Every {count.typed} what: seconds, minutes, hours or days?", units, count, count.typed + " {}")


def _pace(rule: str, words: Text, tokens: list[Text]) -> Pace:
    times = number(tokens.pop(0).plain) if rule == "frequency" else 1
    lengths = [seconds_in(each.plain) for each in tokens]
    is_bare_plural = re.fullmatch("[a-z]+s", tokens[0].plain)
    if not times or times % 1 or not all(lengths) or lengths != sorted(set(lengths), reverse=True) or is_bare_plural:
        raise Question(f"I can't run anything “{words.typed}”. How often should it run?", INTERVALS, words)
    return Pace(sum(lengths), times, is_counted=rule == "frequency")


def seconds_in(length: str) -> float:
    """The seconds in "90 minutes", "half an hour" or "hourly"."""
    if re.fullmatch(expand("{adverb}"), length):
        return next(size for start, size in (_ADVERBS | _UNITS).items() if length.startswith(start))
    extra = 0.5 * ("and a half" in length)
    words, unit = re.findall(r"^(.*?)([a-z]+)$", length.replace(" and a half", ""))[0]
    count = number(words) if re.search(rf"\d|\b{expand('{number}, {ordinal}')}\b", words) else 1
    if "half" in words or "quarter" in words:
        count *= 0.5 if "half" in words else 0.25
    elif "other" in words or "alternate" in words:
        count = 2
    return (count + extra) * next(size for start, size in _UNITS.items() if unit.startswith(start))


def _minutes(tokens: list[Text]) -> set[int]:
    if len(tokens) == 1:
        mark = next((minutes for word, minutes in _MARKS.items() if word in tokens[0].plain), None)
        return mark or {_minute(tokens[0])}
    sign = -1 if re.search(r"\b(to|before)\b", tokens[-1].plain) else 1
    return {sign * _minute(each) % 60 for each in tokens[:-1]}


def _minute(words: Text) -> int:
    minute = 30 if "half" in words.plain else 15 if "quarter" in words.plain else number(words.plain)
    if minute not in range(60):
        raise Question(f"“{words.typed}” is no minute of the hour. Which is it?", ["0", "15", "30"], words)
    return int(minute)


def _weekdays(tokens: list[Text]) -> frozenset[int]:
    words = tokens[0].plain
    if words[:3] in DAYS:
        return _around(tokens, DAYS)
    if re.match("all|7|seven|every|each|any|including|even", words):
        return EVERY_DAY
    if "end" in words:
        return EVERY_DAY - WORKDAYS
    return frozenset({0, 2, 4}) if words in ("mwf", "m/w/f") else WORKDAYS


def _around(tokens: list[Text], names: Sequence[str]) -> frozenset[int]:
    """From the first token's day or month to the last's, which may be in the next week or year."""
    first, last = (names.index(tokens[end].plain[:3]) for end in (0, -1))
    return frozenset((first + step) % len(names) for step in range((last - first) % len(names) + 1))


def _places(tokens: list[Text], most: int = 31) -> set[int]:
    places: list[int] = []
    for token in tokens:
        if re.match("last|final|end|month", token.plain):
            places.append(LAST)
        elif not re.fullmatch(expand("{through}"), token.plain):
            places.append(1 if re.match("start|begin", token.plain) else int(number(token.plain)))
            if not 1 <= places[-1] <= most:
                raise Question(f"No month has a “{token.typed}”. Which did you mean?", ["first", "last"], token)
    is_range = len(places) < len(tokens)
    return {*places, *range(places[-2], places[-1] or 32)} if is_range else set(places)


class Clock(NamedTuple):
    """A time as it was said: one time of day, or the morning's and the evening's."""

    words: Text
    options: tuple[int, ...]
    is_24_hour: bool = False
    is_digital: bool = False

    @property
    def as_written(self) -> int:
        return self.options[-1] if self.options[0] < 60 else self.options[0]

    def which_half(self) -> Question:
        return Question(f"Is “{self.words.typed}” am or pm?", ["am", "pm"], self.words, self.words.typed + " {}")


def _clock(words: Text, daypart: str) -> Clock:
    if lead := re.match(r"(.+?)[ -](past|after|to|till|before)[ -]|(half)[ -]", words.plain):
        hour = _clock(words.part(lead.end(), len(words.plain)), daypart)
        shift = _minute(words.part(0, lead.end())) * (-1 if lead[2] in ("to", "till", "before") else 1)
        return hour._replace(words=words, options=tuple((each + shift) % MINUTES_A_DAY for each in hour.options))
    if re.search(r"\bnoon|mid", words.plain):
        return Clock(words, (0 if "midnight" in words.plain else NOON,))
    digits = re.match(r"(\d\d??)[:.h ]?(\d\d)(?!\d)", words.plain)
    hour_word, _, minute_words = words.plain.replace("-", " ").partition(" ")
    hours, minutes = map(int, digits.groups() if digits else (number(hour_word), number(minute_words)))
    half = re.search(rf"(?<![a-z]){expand('{half_day}')}$", words.plain)
    is_24_hour = hours > 12 or bool(re.match(r"0|\d{4}|\d+ ?h", words.plain))
    time = hours * 60 + minutes
    contradicts = half and not 0 < hours <= 12 and _in_half(time % NOON, half[0]) != time
    if minutes > 59 or time > MINUTES_A_DAY or contradicts:
        raise Question(f"“{words.typed}” is no time of day. Which did you mean?", ["9am", "noon", "5pm"], words)
    if half or (daypart and not is_24_hour):
        return Clock(words, (_in_half(time % NOON, half[0] if half else daypart),))
    if is_24_hour:
        return Clock(words, (time % MINUTES_A_DAY,), is_24_hour=True)
    return Clock(words, (time % NOON, time % NOON + NOON), is_digital=bool(digits))


def _in_half(time: int, half: str) -> int:
    if "night" in half:
        return time if time < 6 * 60 else time + NOON
    return time if re.fullmatch(r"a\.?m?\.?|.*mornings?", half) else time + NOON


def read_times(said: Sequence[Text], dayparts: Sequence[str]) -> list[int]:
    """A list is taken to be in order, so in "8, 12 and 4pm" each time is the last one before the next."""
    clocks = list(map(_clock, said, dayparts))
    is_24_hour = any(clock.is_24_hour for clock in clocks)
    all_open = all(len(clock.options) == 2 for clock in clocks)
    times: list[int] = []
    for place, clock in reversed(list(enumerate(clocks))):
        earlier = [each for each in clock.options if times and each < times[0]]
        previous = clocks[place - 1].options if place else ()
        later = [each for each in clock.options if len(previous) == 1 and each > previous[0]]
        if len(clock.options) == 1:
            times.insert(0, clock.options[0])
        elif is_24_hour or (all_open and clock.is_digital and clock.as_written >= 7 * 60):
            times.insert(0, clock.as_written)
        elif earlier or len(later) == 1:
            times.insert(0, (earlier or later)[-1])
        else:
            raise clock.which_half()
    return times


def read_hours(said: Sequence[Text], daypart: str) -> tuple[int, int]:
    """When they open and close. "9 to 5" is a working day; otherwise the shorter reading is meant."""
    is_overnight = "night" in daypart
    start, end = (_clock(each, "" if is_overnight else daypart) for each in said)
    if start.is_24_hour or end.is_24_hour:
        opens, closes = (each.options[0] if len(each.options) == 1 else each.as_written for each in (start, end))
        if len(end.options) == 2 and closes < opens < closes + NOON:
            closes += NOON
    elif len(start.options) == 1 or len(end.options) == 1:
        pairs = ((opens, closes) for opens in start.options for closes in end.options)
        opens, closes = min(pairs, key=lambda pair: (pair[1] - pair[0] - 1) % MINUTES_A_DAY)
    else:
        opens, closes = start.as_written, end.options[0]
        if is_overnight and closes < opens < NOON:
            opens += NOON
        elif not is_overnight and opens >= 6 * 60 and closes <= opens < closes + NOON:
            closes += NOON
        elif is_overnight or not (start.is_digital and end.is_digital and 7 * 60 <= opens < closes):
            raise start.which_half()
    return opens, closes or MINUTES_A_DAY
