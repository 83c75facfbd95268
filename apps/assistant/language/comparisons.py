"""One thing said about one field, such as "is over 100" or "contains a or b", as a condition."""

import difflib
import re
from datetime import date, timedelta
from typing import Any, NamedTuple

from apps.assistant.language.fields import Fields, RecordField
from apps.assistant.language.logic import Condition, rule
from apps.assistant.language.text import Question, Text, quoted
from apps.assistant.language.vocabulary import has, number
from apps.common.dates import read_date

_ORDERS = {"older": "greater_than", "after": "greater_than", "before": "less_than"}
# What an object is known by, where the samples do not show which of its fields is meant.
_LABELS = ("name", "login", "username", "title", "label", "slug", "value")


class Items(NamedTuple):
    """Names or values, and the "and" or "or" between them. That is empty if there are only commas."""

    texts: list[Text]
    link: str = ""

    @property
    def words(self) -> Text:
        return self.texts[0].through(self.texts[-1])

    def joined(self, conditions: list[Condition]) -> Condition:
        return Condition("any" if self.link == "or" else "all", conditions)

    def any_or_all(self, conjunction: str = " and ") -> Question:
        texts = [each.typed for each in self.texts]
        answers = {"any": " or ".join(texts), "all": conjunction.join(texts)}
        return Question(f"Do you mean any of “{self.words.typed}”, or all of them?", answers, self.words)


def is_figure(value: Text) -> bool:
    return has(value, r"^{figure}(\+|%|€| {measure})?$")


class Comparison:
    """Makes conditions on one field."""

    def __init__(self, field: RecordField, fields: Fields) -> None:
        self.field, self.fields = field, fields

    def state(self, name: str, words: Text) -> Condition:
        if spelling := self.fields.with_value(words.typed).get(self.field):
            return self.among([spelling])
        if name not in ("valid", "invalid"):
            return self._rule(name)
        clues = " ".join([*self.field.words, *self.field.spellings[:3]])
        if not re.search(r"mail\b|@|\b(url|link|website|site|homepage|href|uri|https?)\b", clues):
            raise Question(f"What should `{self.field.path}` be?", ["a valid email address", "a valid URL"], words)
        valid = self._rule("is_valid_email" if re.search(r"mail\b|@", clues) else "is_valid_url")
        return valid if name == "valid" else ~valid

    def present(self) -> Condition:
        """“With attachments” asks a flag to be true, a count to be above 0 and anything else not to be empty."""
        if self.field.is_flag:
            return self._rule("is_true")
        is_count = self.field.holds(int) and (self.field.path.endswith("s") or "count" in self.field.words)
        return self._rule("greater_than", 0) if is_count else self._rule("is_not_empty")

    def among(self, values: list[Any], *, as_list: bool = False) -> Condition:
        if self.field.holds(list):
            return Condition("any", [self._rule("contains", value) for value in values])
        return self._rule("in", values) if as_list or len(values) > 1 else self._rule("equals", values[0])

    def test(self, op: str, values: Items) -> Condition:
        first, path = values.texts[0], self.field.path
        if self.field.has_fields:
            return Comparison(self._inner(values), self.fields).test(op, values)
        if self.field.holds(list) and not self.field.elements:
            # Every sample's list is empty, so nothing shows whether it holds texts or objects.
            shapes = (RecordField(each, [[""]]) for each in (path, f"{path}.name"))
            return Condition("any", [Comparison(shape, self.fields).test(op, values) for shape in shapes])
        if op == "equals" and self.field.holds(int, float) and values.words.plain in ("positive", "negative"):
            return self._rule("greater_than" if first.plain == "positive" else "less_than", 0)
        if op == "one_of" or (op == "equals" and not self.field.holds(list)):
            return self._equal(values, as_list=op == "one_of")
        if op in ("equals", "contains", "starts_with", "ends_with"):
            if len(values.texts) > 1 and (not values.link or (values.link == "and" and op.endswith("_with"))):
                raise values.any_or_all()
            texts = (self._text(each) if self.field.holds(list) else each.literal for each in values.texts)
            return values.joined([self._rule("contains" if op == "equals" else op, text) for text in texts])
        if len(values.texts) != 1 + (op == "between"):
            raise Question(f"Which value should `{path}` be compared with?", [first.typed], values.words)
        if op == "matches":
            return self._rule(op, first.literal if first.is_quoted else re.sub(r"^/(.+)/$", r"\1", first.typed))
        if self.field.holds(list):
            raise Question(f"`{path}` is a list, and a filter cannot count or compare it. What should it contain?")
        return self._between(first, values.texts[1]) if op == "between" else self._compared(op, first)

    def _rule(self, op: str, value: Any = None) -> Condition:
        return Condition("all", [rule(self.field.path, op, value)])

    def _inner(self, values: Items) -> RecordField:
        """“Labelled bug” is about the field inside `labels` that has been seen with that value, or else its name."""
        inside = self.fields.inside(self.field)
        holders = [field for field in inside if any(field in self.fields.with_value(v.literal) for v in values.texts)]
        named = [field for label in _LABELS for field in holders or inside if field.parts[-1] == label]
        if len(holders) != 1 and not named:
            raise Question(f"`{self.field.path}` has fields of its own. Please say it again with one of those.")
        return (named or holders)[0]

    def _equal(self, values: Items, *, as_list: bool) -> Condition:
        first, path = values.texts[0], self.field.path
        if values.link == "and" and not as_list:
            choice = " or ".join(each.typed for each in values.texts)
            raise Question(f"`{path}` holds one value at a time. Do you mean either?", [choice], values.words)
        if self.field.is_flag and first.plain not in ("0", "1"):
            if not has(values.words, "^(true|yes|on|false|no|off)$"):
                raise Question(f"`{path}` is true or false. Which should it be?", ["true", "false"], values.words)
            return self._rule("is_true" if has(first, "true, yes, on") else "is_false")
        flags = self.fields.called(f"{path} {values.words.typed}")
        if len(flags) == 1 and flags[0].is_flag:
            # "Email is verified" is about `email_verified`.
            return Comparison(flags[0], self.fields).present()
        if self.field.is_dated and not any(each.is_quoted for each in values.texts):
            return Condition("any", [self._between(each, each) for each in values.texts])
        return self.among([self._value(each) for each in values.texts], as_list=as_list)

    def _value(self, value: Text) -> Any:
        is_code = re.match(r"0\d", value.plain) or (self.field.holds(str) and not value.plain[-1].isdigit())
        is_number = is_figure(value) and value.typed not in self.field.spellings and not is_code
        if is_number or (self.field.holds(int, float) and not value.is_quoted):
            return self._number(value)
        return self._text(value)

    def _text(self, value: Text) -> str:
        """As it was typed, unless the samples have the same words in another spelling."""
        text, spellings = value.literal, self.field.spellings
        same = [each for each in spellings if each.casefold() == text.casefold()]
        if value.is_quoted or text in spellings:
            return same[0] if len(same) == 1 else text
        if known := self.fields.with_value(text).get(self.field):
            return known
        pieces = re.split("[ /|]", text)
        likely = [each for piece in pieces if (each := self.fields.with_value(piece).get(self.field))]
        if "@" not in text and not any(map(str.isdigit, text)):
            likely += difflib.get_close_matches(text, spellings, 1, 0.75)
        is_no_email = spellings and "@" not in text[1:] and all("@" in each for each in spellings)
        if is_no_email or (likely and not text.istitle()):
            message = f"No record that I have seen has “{text}” as its `{self.field.path}`. Which value do you mean?"
            raise Question(message, [quoted(each) for each in (*likely, text)], value)
        return text

    def _number(self, value: Text) -> float:
        is_fraction = self.field.holds(int, float) and all(0 <= each <= 1 for each in self.field.samples)
        is_percent, is_money = (re.search(each, value.plain) for each in ("%|percent", "[$€£]|dollar|usd|eur|gbp"))
        is_scaled = (is_percent and is_fraction) or (is_money and "cent" in self.field.words)
        if not is_figure(value) or is_scaled:
            examples = dict.fromkeys(str(each) for each in self.field.samples[:3] if type(each) in (int, float))
            raise Question(f"What is “{value.typed}” as a number in `{self.field.path}`?", [*examples], value)
        return number(value.plain) * (-1 if re.search(r"-\d", value.plain) else 1)

    def _is_date(self, value: Text) -> bool:
        is_year = self.field.is_dated and re.fullmatch(r"(19|20)\d\d", value.plain)
        return bool(is_year or has(value, "{month}") or re.match(r"\d+[-/.]\d+[-/.]\d", value.literal))

    def _between(self, low: Text, high: Text) -> Condition:
        if self._is_date(low) or self.field.is_dated:
            return Condition("all", [self._compared("since", low), self._compared("until", high)])
        least, most = sorted(map(self._number, (low, high)))
        return Condition("all", [self._rule("at_least", least), self._rule("at_most", most)])

    def _compared(self, op: str, value: Text) -> Condition:
        if not (self._is_date(value) or self.field.is_dated):
            if self.field.spellings and not any(re.search(r"\d", each) for each in self.field.spellings):
                raise Question(f"`{self.field.path}` holds words, which have no order. Name those that should pass.")
            return self._rule((_ORDERS | {"since": "at_least", "until": "at_most"}).get(op, op), self._number(value))
        first, following = _date_span(value)
        if op == "until":
            return self._rule("before", following) if following else self._rule("at_most", first)
        if op == "after" and following and (date.fromisoformat(following) - date.fromisoformat(first)).days > 1:
            return self._rule("at_least", following)
        return self._rule({"since": "at_least", "older": "before"}.get(op, op), first)


def _date_span(value: Text) -> tuple[str, str | None]:
    """When a day, month or year begins, and when the next one does. A time of day has no next."""
    if re.match(r"\d{4}-\d\d-\d\d[T ]\d", value.literal):
        return value.literal, None
    # A year or a month is read as its first day.
    for prefix, days in (("", 1), ("1 ", 31), ("1 January ", 366)):
        if (moment := read_date(prefix + value.literal)) and 1900 < moment.year < 2200:
            following = moment.date() + timedelta(days=days)
            return str(moment.date()), str(following if days == 1 else following.replace(day=1))
    raise Question(f"Which date is “{value.typed}”? Write it like 2027-01-31.", at=value)
