"""Users' text: matching names, and quoting it safely in messages, terminals and spreadsheets."""

import re
import shlex
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from regcli.core.errors import UsageError

# C0 and C1 controls, line separators, and the marks that reverse the direction of text.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_NARROW = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)} | {0x3000: 0x20, 0xA0: 0x20}
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_NEAR_MISS = 0.8
_LONGEST_DISPLAYED = 10_000
_SHOWN_OF_A_CUT_TEXT = 200
BLANKS = (
    "\t\n\v\f\r\x1c\x1d\x1e\x1f \x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008"
    "\u2009\u200a\u200b\u2028\u2029\u202f\u205f\u3000\ufeff"
)
"""What does not show at either end of a label. Exports strip the same."""


def tidy(label: str) -> str:
    """Strip a label of what does not show, and give its accents one Unicode form."""
    return unicodedata.normalize("NFC", label.strip(BLANKS + "\0"))


def column_name(heading: str) -> str:
    """Return the name that a heading gives its column, on one line."""
    return " ".join(map(str.strip, tidy(heading).splitlines()))


def narrowed(text: str) -> str:
    """Replace full-width letters, digits and signs by their ASCII twins."""
    return text if text.isascii() else text.translate(_NARROW)


def is_plain_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def printable(text: str) -> str:
    """Spell out control characters, so that a terminal shows them and does not obey them."""
    return _CONTROL.sub(lambda control: repr(control[0])[1:-1], text)


def displayed(text: str) -> str:
    """Make text printable, and cut what is too long for anyone to read, since laying it out would stall."""
    return printable(text if len(text) <= _LONGEST_DISPLAYED else f"{text[:_SHOWN_OF_A_CUT_TEXT]}...")


def spreadsheet_text(text: str) -> str:
    """Mark text that a spreadsheet would run as a formula."""
    text = printable(text)
    starts_as_formula = len(text) > 1 and text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if starts_as_formula and not is_plain_number(text) else text


def quoted(text: str) -> str:
    return f"'{text}'" if len(text) <= 60 else f"'{text[:57]}...'"


def listed(items: Iterable[str], most: int = 8) -> str:
    items = list(items)
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def counted(count: int, noun: str) -> str:
    """Write a count with its noun. In "line above the table", the first word takes the plural."""
    head, above, rest = noun.partition(" above")
    return f"{count:,} {agreeing(count, head, head + 's')}{above}{rest}"


def agreeing(count: int, singular: str, plural: str) -> str:
    return singular if count == 1 else plural


def shell_list(names: Iterable[str]) -> str:
    return shlex.quote(",".join(names))


def sorted_levels(levels: Iterable[str]) -> list[str]:
    """Sort by value if all are numbers, and else by code point with a lowest band, such as <25, first."""
    levels = sorted(levels)
    if all(map(is_plain_number, levels)):
        return sorted(levels, key=float)
    lowest_bands = [level for level in levels if level.startswith(("<", "≤"))]
    return list(dict.fromkeys([*lowest_bands, *levels])) if lowest_bands else levels


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Return " Did you mean ...?" if the word is a likely slip for one of the choices, or else nothing."""

    def bare(text: str) -> str:
        return text.casefold().lstrip("-")

    choice_of_bare = {bare(choice): choice for choice in choices}
    meant = _likely_meant(bare(word), list(choice_of_bare))
    return "" if meant is None else f" Did you mean {quoted(choice_of_bare[meant])}?"


def _likely_meant(typed: str, choices: Sequence[str]) -> str | None:
    """Find a near miss, or else swapped letters, or else the only choice that was cut short or run on."""
    from difflib import get_close_matches

    near_misses = get_close_matches(typed, choices, n=1, cutoff=_NEAR_MISS)
    if near_misses:
        return near_misses[0]
    for choice in choices:
        if sorted(choice) == sorted(typed):
            return choice
    cut_short = [choice for choice in choices if len(typed) > 2 and choice.startswith(typed)]
    run_on = [choice for choice in choices if len(choice) > 1 and choice in (typed[:-1], typed[:-2])]
    partial_matches = cut_short + run_on
    return partial_matches[0] if len(partial_matches) == 1 else None


def find_name(name: str, names: Sequence[str]) -> str | None:
    """Return the exact name, or else the only one that matches ignoring case, spacing and Unicode form."""
    if name in names:
        return name
    matches = _names_by_loose_form(tuple(names)).get(_loose(name), [])
    if len(matches) > 1:
        raise UsageError(f"{quoted(name)} could be {' or '.join(map(quoted, matches))}. Type it exactly.")
    return matches[0] if matches else None


def _loose(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().removeprefix("# ").split())


@lru_cache(maxsize=4)
def _names_by_loose_form(names: tuple[str, ...]) -> dict[str, list[str]]:
    """Index a table's names once, since a formula may look up thousands of them."""
    index: dict[str, list[str]] = {}
    for name in names:
        index.setdefault(_loose(name), []).append(name)
    return index


def match_name(name: str, names: Sequence[str]) -> str:
    """Return the column that a user means by a name, or raise an error that lists the columns."""
    column = find_name(name, names)
    if column is None:
        raise UsageError(
            f"There is no column {quoted(name)}.{suggestion(name, names)} "
            f"The columns are: {listed(names, 20)}."
        )
    return column


def split_names(lists: Iterable[str], names: Sequence[str]) -> Iterator[str]:
    """Yield the items of comma-separated lists, in which one of `names` may itself hold commas."""
    most_parts = 1 + max((name.count(",") for name in names), default=0)
    for text in lists:
        parts = text.split(",")
        while parts:
            size = min(most_parts, len(parts))
            while size > 1 and not find_name(",".join(parts[:size]), names):
                size -= 1
            yield ",".join(parts[:size])
            del parts[:size]


def match_names(lists: Iterable[str], names: Sequence[str]) -> list[str]:
    """Return the columns that some comma-separated lists name, each once."""
    return list(dict.fromkeys(match_name(item, names) for item in split_names(lists, names)))
