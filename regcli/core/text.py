"""Users' text: matching names, and quoting it safely in messages, terminals and spreadsheets."""

import re
import shlex
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from regcli.core.errors import UsageError

# C0 and C1 controls, line separators, and the marks that reverse the direction of text.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_NARROW = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)} | {0x3000: 0x20, 0xA0: 0x20}
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)


_NEAR_MISS = 0.8
BLANKS = (
    "\t\n\v\f\r\x1c\x1d\x1e\x1f \x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008"
    "\u2009\u200a\u200b\u2028\u2029\u202f\u205f\u3000\ufeff"
)
"""What does not show at either end of a label. Exports strip the same."""


def tidy(label: str) -> str:
    return unicodedata.normalize("NFC", label.strip(BLANKS + "\0"))


def column_name(heading: str) -> str:
    return " ".join(map(str.strip, tidy(heading).splitlines()))


def narrowed(text: str) -> str:
    """With full-width letters, digits and signs as their ASCII twins."""
    return text if text.isascii() else text.translate(_NARROW)


def is_plain_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def printable(text: str) -> str:
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def spreadsheet_text(text: str) -> str:
    """Mark text that a spreadsheet would run as a formula."""
    text = printable(text)
    runs = len(text) > 1 and text.lstrip().startswith(("=", "+", "-", "@")) and not is_plain_number(text)
    return f"'{text}" if runs else text


def quoted(text: str) -> str:
    return f"'{text}'" if len(text) <= 60 else f"'{text[:57]}...'"


def listed(items: Iterable[str], most: int = 8) -> str:
    items = list(items)
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def counted(count: int, noun: str) -> str:
    """In a noun such as "line above the table", the first word takes the plural."""
    head, above, rest = noun.partition(" above")
    return f"{count:,} {agreeing(count, head, head + 's')}{above}{rest}"


def agreeing(count: int, singular: str, plural: str) -> str:
    return singular if count == 1 else plural


def shell_list(names: Iterable[str]) -> str:
    return shlex.quote(",".join(names))


def sorted_levels(levels: Iterable[str]) -> list[str]:
    """By value when all are numbers, else by code point; but a lowest band, such as <25, comes first."""
    levels = sorted(levels)
    if all(map(is_plain_number, levels)):
        return sorted(levels, key=float)
    return sorted(levels, key=lambda level: not level.startswith(("<", "≤")))


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Only for a likely slip: a near miss, swapped letters, or just one choice cut short or run on."""
    from difflib import get_close_matches

    def bare(text: str) -> str:
        return text.casefold().lstrip("-")

    by_bare, typed = {bare(choice): choice for choice in choices}, bare(word)
    begun = [own for own in by_bare if len(typed) > 2 and own.startswith(typed)]
    begun += [own for own in by_bare if len(own) > 1 and own in (typed[:-1], typed[:-2])]
    swapped = [own for own in by_bare if sorted(own) == sorted(typed)]
    close = get_close_matches(typed, by_bare, 1, _NEAR_MISS) or swapped or (begun if len(begun) == 1 else [])
    return f" Did you mean {quoted(by_bare[close[0]])}?" if close else ""


def find_name(name: str, names: Sequence[str]) -> str | None:
    """The exact name, or else the only one that matches ignoring case, spacing and Unicode form."""
    if name in names:
        return name

    def loose(text: str) -> str:
        return " ".join(unicodedata.normalize("NFKC", text).casefold().removeprefix("# ").split())

    wanted = loose(name)
    matches = [other for other in names if loose(other) == wanted]
    if len(matches) > 1:
        raise UsageError(f"{quoted(name)} could be {' or '.join(map(quoted, matches))}. Type it exactly.")
    return matches[0] if matches else None


def match_name(name: str, names: Sequence[str]) -> str:
    found = find_name(name, names)
    if found is None:
        raise UsageError(
            f"There is no column {quoted(name)}.{suggestion(name, names)} "
            f"The columns are: {listed(names, 20)}."
        )
    return found


def split_names(lists: Iterable[str], names: Sequence[str]) -> Iterator[str]:
    """The items of comma-separated lists, in which one of `names` may itself hold commas."""
    longest = 1 + max((name.count(",") for name in names), default=0)
    for text in lists:
        parts = text.split(",")
        while parts:
            sizes = range(min(longest, len(parts)), 1, -1)
            size = next((size for size in sizes if find_name(",".join(parts[:size]), names)), 1)
            yield ",".join(parts[:size])
            del parts[:size]


def match_names(lists: Iterable[str], names: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(match_name(item, names) for item in split_names(lists, names)))
