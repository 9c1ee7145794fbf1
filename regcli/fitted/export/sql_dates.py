"""A date's text as days since 1970, in SQL.

The three databases share no function for dates or for searching text, so fields are cut off with LTRIM.
A typed date or timestamp reads as ISO text in all of them, and any other spelling is first rewritten as that.
"""

import re
import string
from dataclasses import dataclass

from regcli.core.errors import UsageError
from regcli.core.text import quoted
from regcli.fitted.export.sql_steps import DIGITS, Steps, as_double, case, literal, one_of
from regcli.tables.columns import Column
from regcli.tables.dates import ISO, QUARTERS

_LETTERS = literal(string.ascii_lowercase)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WIDTHS = {"%Y": 4, "%y": 2, "%m": 2, "%d": 2, "%j": 3, "%H": 2, "%M": 2, "%S": 2, "%f": 9}
_WORDS = ("%b", "%a", "%p", "%Z")
_SYNONYMS = {"%e": "%d", "%I": "%H", "%B": "%b", "%A": "%a", "%X": "%H:%M:%S", "%x": "%m/%d/%y"}
_SYNONYMS |= {"%c": "%a %b %d %H:%M:%S %Y"}
_DAYS_BEFORE_1970 = 719_469
"""They are counted from the last day of February in the year 0."""


def days_since_1970(text: str, column: Column, steps: Steps) -> str:
    """Return NULL for text that is no date."""
    text = steps.stored(f"LOWER({text})")
    if column.date_format == QUARTERS:
        text = steps.stored(_quarter_as_month(text))
    elif column.date_format not in (ISO, ""):
        text = steps.stored(f"COALESCE({_as_iso(text, column, steps)}, {text})")
    text = steps.stored(_with_separators(text))
    from_month = f"LTRIM(SUBSTR({text}, 5), '-/. ')"
    from_day = f"LTRIM({_after_digits(from_month)}, '-/. ')"
    year = steps.stored(case((f"{_count_digits(text)} = 4", as_double(f"SUBSTR({text}, 1, 4)"))))
    month = steps.stored(_leading_number(from_month))
    day = steps.stored(case((f"{from_day} = ''", "1e0"), otherwise=_leading_number(from_day)))
    clock = steps.stored(f"LTRIM({_after_digits(from_day)}, 't, ')")
    days = _days(year, month, day, counts_from_january="%j" in column.date_format)
    return steps.stored(f"(86400 * {days} + {_seconds(clock)}) / 86400")


def elapsed_days(text: str, column: Column, steps: Steps) -> str:
    """Read a time such as 1:05:30 as days. Return NULL for text with another number of colons."""
    text = steps.stored(text)
    colons = f"LENGTH({text}) - LENGTH(REPLACE({text}, ':', ''))"
    # A database may have loaded 5:47 as a time, which it spells 05:47:00.
    colon_counts = "1, 2" if column.unit == "h:mm" else column.unit.count(":")
    is_time = f"{colons} IN ({colon_counts}) AND LTRIM({text}, '0123456789:.') = ''"
    clock = text if column.unit.startswith("h") else steps.stored(f"'0:' || {text}")
    hour, minute, second = _clock_fields(clock)
    return steps.stored(case((is_time, f"(3600 * {hour} + 60 * {minute} + {second}) / 86400")))


def _quarter_as_month(text: str) -> str:
    """Rewrite 2015-q2 as 2015-4, and leave other text as it is."""
    quarter = f"LTRIM(SUBSTR({text}, 5), '- ')"
    months = [
        (f"{quarter} = 'q{number}'", f"SUBSTR({text}, 1, 4) || '-{3 * number - 2}'") for number in range(1, 5)
    ]
    return case(*months, otherwise=text)


def _after_digits(text: str) -> str:
    return f"LTRIM({text}, {DIGITS})"


def _count_digits(text: str) -> str:
    """Count the digits at the start of the text."""
    return f"LENGTH({text}) - LENGTH({_after_digits(text)})"


def _leading_digits(text: str) -> str:
    return f"SUBSTR({text}, 1, {_count_digits(text)})"


def _leading_number(text: str) -> str:
    """Return 0 where the text starts with no digit."""
    return as_double(f"'0' || {_leading_digits(text)}")


def _with_separators(text: str) -> str:
    """Rewrite ISO's compact forms, 20240105 and 20240105t103000."""

    def part(start: int, length: int = 2) -> str:
        return f"SUBSTR({text}, {start}, {length})"

    date = f"{part(1, 4)} || '-' || {part(5)} || '-' || {part(7)}"
    to_minutes = f"{date} || ' ' || {part(10)} || ':' || {part(12)}"
    clock_digits = _count_digits(f"SUBSTR({text}, 10)")
    return case(
        (f"{_count_digits(text)} <> 8", text),
        (f"{clock_digits} = 6", f"{to_minutes} || ':' || SUBSTR({text}, 14)"),
        (f"{clock_digits} = 4", f"{to_minutes} || SUBSTR({text}, 14)"),
        otherwise=f"{date} || SUBSTR({text}, 9)",
    )


def _days(year: str, month: str, day: str, counts_from_january: bool) -> str:
    """Count years from March, which puts the leap day last."""

    def divides(divisor: int) -> str:
        return f"{year} = {divisor} * FLOOR({year} / {divisor})"

    leap_day = case((divides(400), "1"), (divides(100), "0"), (divides(4), "1"), otherwise="0")
    lengths = [(f"{month} = 2", f"28 + {leap_day}"), (f"{month} IN (4, 6, 9, 11)", "30")]
    if counts_from_january:
        lengths.append((f"{month} = 1", f"365 + {leap_day}"))
    exists = f"{month} BETWEEN 1 AND 12 AND {day} BETWEEN 1 AND {case(*lengths, otherwise='31')}"
    years = case((f"{month} < 3", f"{year} - 1"), otherwise=year)
    months = case((f"{month} < 3", f"{month} + 9"), otherwise=f"{month} - 3")
    leap_days = f"FLOOR({years} / 4) - FLOOR({years} / 100) + FLOOR({years} / 400)"
    days = f"365 * {years} + {leap_days} + FLOOR((153 * {months} + 2) / 5) + {day} - {_DAYS_BEFORE_1970}"
    return case((exists, days))


def _clock_fields(clock: str) -> tuple[str, str, str]:
    """Read the hour, the minute, and the second with its fraction."""
    from_minute = f"LTRIM({_after_digits(clock)}, ':')"
    from_second = f"LTRIM({_after_digits(from_minute)}, ':')"
    fraction = as_double(f"'0.' || {_leading_digits(f"LTRIM({_after_digits(from_second)}, '.')")} || '0'")
    return (
        _leading_number(clock),
        _leading_number(from_minute),
        f"{_leading_number(from_second)} + {fraction}",
    )


def _seconds(clock: str) -> str:
    """Read a time such as 9:30, 09:30:15.5+01:00 or 9:30 pm, as seconds after midnight in UTC."""
    hour, minute, second = _clock_fields(clock)
    ending = f"REPLACE(REPLACE(LTRIM({clock}, '0123456789:.'), ' ', ''), ':', '')"
    zone_hours = as_double(f"SUBSTR({ending}, 2, 2)")
    zone_minutes = as_double(f"'0' || SUBSTR({ending}, 4)")
    is_zone = f"LENGTH({ending}) IN (3, 5) AND {_after_digits(f'SUBSTR({ending}, 2)')} = ''"
    zone = f"(60 * {zone_hours} + {zone_minutes})"
    minutes_to_add = case(
        (one_of(ending, ["", "z", "utc", "gmt"]), "0"),
        (f"{ending} = 'am'", case((f"{hour} = 12", "-720"), otherwise="0")),
        (f"{ending} = 'pm'", case((f"{hour} < 12", "720"), otherwise="0")),
        (f"{is_zone} AND {ending} LIKE '+%'", f"-{zone}"),
        (f"{is_zone} AND {ending} LIKE '-%'", zone),
    )
    minutes = f"60 * {hour} + {minute} + {minutes_to_add}"
    return case(
        (f"{clock} = ''", "0e0"),
        (f"{hour} < 24", f"60 * ({minutes}) + {second}"),
    )


@dataclass(frozen=True)
class _CutDate:
    """A date's text, cut up by a format. Every value is SQL."""

    fields: dict[str, str]
    """The text that each directive of the format takes."""
    tests: list[str]
    """They all hold if the text fits the format."""
    rest: str
    """The text that is left over."""


def _as_iso(text: str, column: Column, steps: Steps) -> str:
    """Rewrite text in the column's format. Return NULL where it does not fit."""
    cut = _cut_by_format(text, column, steps)
    fields = cut.fields
    year = fields.get("%Y", "'1900'")
    if short_year := fields.get("%y"):
        century = case((f"{short_year} < '50'", "'20'"), otherwise="'19'")
        year = f"{century} || {short_year}"
    month = fields.get("%m", "'1'")
    if name := fields.get("%b"):
        numbers = (f"WHEN '{known}' THEN '{number}'" for number, known in enumerate(_MONTHS, start=1))
        month = f"CASE SUBSTR({name}, 1, 3) {' '.join(numbers)} END"
    parts = [year, "'-'", month, "'-'", fields.get("%d") or fields.get("%j", "'1'")]
    if "%H" in fields:
        for separator, directive in ((" ", "%H"), (":", "%M"), (":", "%S"), (".", "%f")):
            parts += [literal(separator), fields.get(directive, "'0'")]
        parts += [fields[directive] for directive in ("%p", "%z", "%Z") if directive in fields]
    ends_cleanly = one_of(f"SUBSTR({cut.rest}, 1, 1)", ["", " ", ","])  # a time may follow
    return case((" AND ".join([*cut.tests, ends_cleanly]), " || ".join([*parts, cut.rest])))


def _cut_by_format(text: str, column: Column, steps: Steps) -> _CutDate:
    form = re.sub("%.", lambda directive: _SYNONYMS.get(directive[0], directive[0]), column.date_format)
    tokens = re.findall(r"%.|\s+|[^%\s]+", form)
    fields: dict[str, str] = {}
    tests: list[str] = []
    rest = text
    for token, following in zip(tokens, [*tokens[1:], ""], strict=True):
        if token in _WIDTHS:
            width = _WIDTHS[token]
            after = f"SUBSTR({rest}, {width + 1})" if following in _WIDTHS else _after_digits(rest)
        elif token in _WORDS:
            after = f"LTRIM({rest}, {_LETTERS})"
        elif token == "%z":
            after = f"LTRIM({rest}, '+-:z0123456789')"
        elif token.isspace():
            after = f"LTRIM({rest})"
        elif not token.startswith("%"):
            tests.append(f"SUBSTR({rest}, 1, {len(token)}) = LOWER({literal(token)})")
            after = f"SUBSTR({rest}, {len(token) + 1})"
        else:
            raise UsageError(
                f"SQL cannot read the {token} in the dates of {quoted(column.name)}. "
                "Use --as python, or fit to dates such as 2024-01-31."
            )
        if token.startswith("%"):
            fields[token] = f"SUBSTR({rest}, 1, LENGTH({rest}) - LENGTH({after}))"
        if token in _WIDTHS:
            shortest = _WIDTHS[token] if token in ("%Y", "%y") else 1
            tests.append(f"{_count_digits(fields[token])} BETWEEN {shortest} AND {_WIDTHS[token]}")
        rest = steps.repeatable(after)
    return _CutDate(fields, tests, rest)
