"""Durations and dates, as people and instruments write them."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np
from numpy.typing import NDArray

from biosym._errors import InputError
from biosym._tables.units import HOURS_PER, split_unit, time_unit_in

_CLOCK = re.compile(
    r"(?P<sign>-?)(?:(?P<days>\d+)(?:\.| ?d(?:ays?)?,? ?|:(?=\d+:\d+:)))?"
    r"(?P<first>\d+):(?P<second>[0-5]\d)(?::(?P<third>[0-5]\d))?(?P<fraction>[.,]\d+)? ?(?P<half>[AP]M)?",
    re.IGNORECASE,
)
_PART = re.compile(rf"(\d+(?:[.,]\d+)?) ?({'|'.join(sorted(HOURS_PER, key=len, reverse=True))}|m) ?", re.I)
_PARTS = re.compile(rf"(?:{_PART.pattern}){{2,4}}", re.IGNORECASE)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME_OF_DAY = r"(?:,?[ T]\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[AP]M)? ?(?:Z|UTC|[-+]\d\d:?\d\d)?)?"
_DAY_OR_MONTH = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)" + _TIME_OF_DAY, re.IGNORECASE)
_DATE = re.compile(
    rf"(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?\.?[- ]?{_MONTH}[- ,]*\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}}){_TIME_OF_DAY}",
    re.IGNORECASE,
)
_TIME_NAME = re.compile(r"(?<![a-z])(time|zeit|temps|tiempo|tempo|tijd|elapsed|duration)|^t(?![\w°])|^t_")


class Ambiguous(InputError):
    """A text has two readings. The message says which, and what settles it."""

    def __init__(self, text: str, reason: str) -> None:
        super().__init__(f"{text!r} {reason}.")
        self.text, self.reason = text, reason

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return type(self), (self.text, self.reason)


def names_time(name: str) -> bool:
    stem, unit = split_unit(name.lower())
    if stem == "t" and unit and not (time_unit_in(name) or ":" in unit):
        return False
    return bool(_TIME_NAME.search(stem)) or (stem in HOURS_PER and len(stem) > 2)


def is_duration(text: str) -> bool:
    return bool(_CLOCK.fullmatch(text) or _PARTS.fullmatch(text))


def is_date(text: str) -> bool:
    return bool(_DATE.fullmatch(text) or _DAY_OR_MONTH.fullmatch(text))


def _hours_per_first_field(texts: Sequence[str], name: str, time_unit: str | None) -> float:
    """Whether `2:30` counts hours or minutes."""
    clocks = [match for text in texts if (match := _CLOCK.fullmatch(text))]
    short = [match for match in clocks if not (match["third"] or match["half"] or match["days"])]
    # Instruments leave out the hours until the first has passed.
    if not short or ":ss" in name.lower() or any(match["fraction"] for match in short):
        return 1 / 60
    if "h:mm" in name.lower():
        return 1.0
    stated = HOURS_PER.get(time_unit_in(name) or time_unit or "")
    if stated:
        return 1.0 if stated >= 1 else 1 / 60
    long = [int(match["first"]) for match in clocks if match["third"]]
    if long and min(long) >= 1 and all(int(match["first"]) < 60 for match in short):
        return 1 / 60
    raise Ambiguous(
        short[-1][0],
        "may be hours and minutes, or minutes and seconds. Pass --time-unit h or --time-unit min "
        "(time_unit= in Python)",
    )


def _hours(text: str, first_field: float) -> float:
    match = _CLOCK.fullmatch(text)
    if match is None:
        parts = _PART.findall(text)
        return sum(float(n.replace(",", ".")) * HOURS_PER.get(unit.lower(), 1 / 60) for n, unit in parts)
    first, fraction = int(match["first"]), float((match["fraction"] or "0").replace(",", "."))
    if match["half"]:
        first = first % 12 + 12 * (match["half"].upper() == "PM")
    if match["third"] or match["half"] or match["days"]:
        seconds = first * 3600 + int(match["second"]) * 60 + int(match["third"] or 0) + fraction
    else:
        seconds = (first * 60 + int(match["second"]) + fraction) * round(first_field * 60)
    return (-1 if match["sign"] else 1) * (seconds / 3600 + 24 * int(match["days"] or 0))


def parse_durations(texts: Sequence[str], name: str, time_unit: str | None) -> list[float]:
    """The hours that each text of the column `name` spells."""
    first_field = _hours_per_first_field(texts, name, time_unit)
    return [_hours(text, first_field) for text in texts]


def past_midnight(hours: NDArray[np.float64]) -> NDArray[np.float64] | None:
    """Times of day with a day added at each midnight, or None unless that is what puts them in order."""
    known = hours[~np.isnan(hours)]
    steps = np.diff(known, prepend=known[:1])
    falls = steps < 0
    if not falls.any() or known.max() >= 24 or (steps[falls] > -12).any():
        return None
    counted = hours.copy()
    counted[~np.isnan(hours)] += 24 * np.cumsum(falls)
    return counted


def _may_be_year_first(fields: list[re.Match[str]]) -> bool:
    """Whether dates like `24-03-01` and `24-03-08` lie closer together with the year first than last."""
    if not fields or any(len(each[1]) < 2 or int(each[3]) > 12 or int(each[4]) > 31 for each in fields):
        return False
    firsts, lasts = ([int(each[field]) for each in fields] for field in (1, 4))
    return max(firsts) - min(firsts) < max(lasts) - min(lasts)


def _is_day_first(texts: Sequence[str]) -> bool:
    fields = [match for text in texts if (match := _DAY_OR_MONTH.fullmatch(text))]
    if _may_be_year_first(fields):
        raise Ambiguous(
            fields[0][0],
            "may have the year first or last. Write it in four digits, as in 2024-03-01, or if it is last "
            "pass --day-first or --month-first (day_first=True or False in Python)",
        )
    day_first = [match[0] for match in fields if int(match[1]) > 12 or match[2] == "."]
    month_first = [match[0] for match in fields if int(match[3]) > 12]
    if day_first and month_first:
        raise Ambiguous(month_first[0], f"has the month first, but {day_first[0]!r} has the day first")
    doubtful = [match[0] for match in fields if int(match[1]) != int(match[3])]
    if doubtful and not day_first and not month_first:
        raise Ambiguous(
            doubtful[0],
            "may have the day or the month first. Pass --day-first or --month-first "
            "(day_first=True or False in Python)",
        )
    return bool(day_first)


def _date(text: str, day_first: bool) -> datetime | None:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        from dateutil import parser

        fields = _DAY_OR_MONTH.fullmatch(text)
        # The parser would swap the fields of a date that does not fit the order.
        if fields and int(fields[3 if day_first else 1]) > 12:
            return None
        try:
            moment = parser.parse(text, dayfirst=day_first and fields is not None)
        except (ValueError, OverflowError):
            return None
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


def parse_dates(texts: Sequence[str], day_first: bool | None) -> list[datetime | None]:
    """The moment that each text spells, or None for one that is in no calendar."""
    order = _is_day_first(texts) if day_first is None else day_first
    return [_date(text, order) for text in texts]
