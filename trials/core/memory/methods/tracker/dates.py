"""The days that messages speak of. Texts are plain: in lower case, and without punctuation."""

import re
from datetime import date
from functools import lru_cache

from trials.core.memory.methods.tracker.terms import ONE_TO_TWELVE, TEENS

_MAX_CACHED_DAYS = 4096

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?:{'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|tember|ober|ember)?"
_MONTH_NUMBERS = {month: number for number, month in enumerate(_MONTHS, start=1)}
_ABBREVIATION_LETTERS = 3
_CALENDAR_WORD = re.compile(rf"{_MONTH}|\w+day")
_DAY_THEN_MONTH = rf"(?P<day_first>\d\d?) (?P<month_last>{_MONTH})"
_MONTH_THEN_DAY = rf"(?P<month_first>{_MONTH}) (?P<day_last>\d\d?)"
_DIGIT = re.compile(r"\d")
_DATE = re.compile(rf"\b(?:{_DAY_THEN_MONTH}|{_MONTH_THEN_DAY})\b(?: (?P<year>\d{{4}}))?")

_COUNTS = {"a": 1} | {word: count for count, word in enumerate((*ONE_TO_TWELVE, *TEENS, "twenty"), start=1)}
_DAYS_IN = {"day": 1, "week": 7, "month": 30}
_DELAY = re.compile(rf"\b(?:from|starting|as of) (?P<count>\d{{1,3}}|{'|'.join(_COUNTS)}) (?P<unit>day|week|month)")


@lru_cache(maxsize=_MAX_CACHED_DAYS)
def parse_day(iso_date: str | None) -> date:
    """A missing or impossible date is taken as the earliest there is."""
    try:
        return date.fromisoformat(iso_date or "")
    except ValueError:
        return date.min


def is_calendar_word(word: str) -> bool:
    return bool(_CALENDAR_WORD.fullmatch(word))


def named_day(plain: str, said_on: date) -> date | None:
    """The first date in the text. With no year, it is taken as the nearest such day."""
    # Most texts have no digit, and that is much quicker to find out.
    found = _DIGIT.search(plain) and _DATE.search(plain)
    if not found:
        return None
    month_name = found["month_first"] or found["month_last"]
    month = _MONTH_NUMBERS[month_name[:_ABBREVIATION_LETTERS]]
    day_of_month = int(found["day_first"] or found["day_last"])
    years = [int(found["year"])] if found["year"] else [said_on.year - 1, said_on.year, said_on.year + 1]
    try:
        days = [date(year, month, day_of_month) for year in years]
    except ValueError:
        return None
    return min(days, key=lambda day: abs(day - said_on))


def words_before_date(plain: str) -> int:
    found = _DATE.search(plain)
    return plain.count(" ", 0, found.start()) if found else 0


def without_delay(plain: str) -> str:
    return _DELAY.sub("", plain)


def without_dates(plain: str) -> str:
    return _DATE.sub("", without_delay(plain))


def effective_day(plain: str, said_on: date) -> int:
    """As an ordinal, which cannot overflow. It goes by a delay such as "starting two weeks from now", or by a date."""
    if delay := _DELAY.search(plain):
        count = _COUNTS.get(delay["count"]) or int(delay["count"])
        return said_on.toordinal() + count * _DAYS_IN[delay["unit"]]
    day = named_day(plain, said_on) or said_on
    return day.toordinal()
