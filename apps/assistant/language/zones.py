"""Time zones by IANA name, city, country, common name or abbreviation."""

import re
from collections import defaultdict
from functools import cache
from importlib.resources import files

from apps.assistant.language.text import Question, Text
from apps.schedules.zones import zone_name

# People write EST all year round and mean New York's clock, so abbreviations name zones with daylight saving.
_SPOKEN = {
    "UTC": "utc, gmt, zulu, universal, coordinated universal, greenwich mean",
    "America/New_York": "et, est, edt, eastern, us eastern, east coast, nyc, ny, boston, miami, atlanta, dc",
    "America/Chicago": "ct, cst, cdt, central, us central, dallas, houston, austin, texas",
    "America/Denver": "mt, mst, mdt, mountain, us mountain, colorado",
    "America/Los_Angeles": "pt, pst, pdt, pacific, us pacific, west coast, la, sf, san francisco, seattle, california",
    "America/Sao_Paulo": "brt, são paulo, brasilia, rio",
    "Pacific/Honolulu": "hst, hawaii",
    "Pacific/Auckland": "nz, nzt, nzst, nzdt, new zealand, wellington",
    "Europe/London": "bst, uk, british, britain, england, manchester, edinburgh",
    "Europe/Berlin": "cet, cest, central european, germany, german, munich, frankfurt, hamburg",
    "Europe/Athens": "eet, eest, eastern european",
    "Asia/Kolkata": "ist, indian, mumbai, delhi, new delhi, bangalore, bengaluru, chennai, hyderabad, pune",
    "Asia/Shanghai": "china, beijing, shenzhen",
    "Asia/Tokyo": "jst, japanese, osaka",
    "Asia/Seoul": "kst, korea, south korea",
    "Australia/Sydney": "aet, aest, aedt, australian eastern",
}
_ALSO_ORDINARY_WORDS = {"center", "wake", "easter", "midway", "resolute", "reunion", "christmas", "casey", "troll"}
_PART_HOURS = {"+330": "Asia/Tehran", "+530": "Asia/Kolkata", "+545": "Asia/Kathmandu", "+930": "Australia/Darwin"}
_SEASON = "( (standard|daylight( savings?)?))?"


@cache
def _zones() -> dict[str, str]:
    def rows(table: str) -> list[list[str]]:
        lines = (files("tzdata.zoneinfo") / table).read_text(encoding="utf-8").splitlines()
        return [line.split("\t") for line in lines if not line.startswith("#")]

    countries, zones_of = {row[0]: row[1] for row in rows("iso3166.tab")}, defaultdict(set)
    for code, _, zone, *_ in rows("zone.tab"):
        for place in (countries[code], zone.rpartition("/")[2]):
            zones_of[re.sub(r"[\W_]+", " ", place.lower())].add(zone)
    places = {place: min(zones) for place, zones in zones_of.items() if len(zones) == 1 and place[-1].isalpha()}
    spoken = {word: zone for zone, words in _SPOKEN.items() for word in words.split(", ")}
    return {place: zone for place, zone in places.items() if place not in _ALSO_ORDINARY_WORDS} | spoken


def zone_phrases() -> str:
    return f"({'|'.join(sorted(_zones(), key=len, reverse=True))}){_SEASON}"


def read_zone(words: Text) -> str:
    spoken = re.sub(r"^time ?zone\s+| (time ?zone|time|tz)$", "", words.typed.lower())
    if zone := _zones().get(re.sub(f"{_SEASON}$", "", spoken.replace("-", " "))):
        return zone
    name = spoken.strip('"`').replace(" ", "")
    if offset := re.fullmatch(r"(?:utc|gmt)([+-])0?(\d\d??)(?::?(\d\d))?", name):
        # The signs of IANA's fixed-offset names are the reverse of the usual ones.
        whole = f"Etc/GMT{'-' if offset[1] == '+' else '+'}{offset[2]}"
        name = whole if offset[3] in (None, "00") else _PART_HOURS.get("".join(offset.groups()), name)
    try:
        return zone_name(name)
    except ValueError:
        raise Question(f"Which city's time is “{words.typed}”?", ["UTC", "London", "New York"], words) from None
