"""With --like, a saved model's reading options settle only what the new input leaves open."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from regcli.core.errors import DataError, RegcliError
from regcli.core.options.groups import ReadingOptions
from regcli.core.options.spec import ReadingLike
from regcli.core.text import find_name, quoted
from regcli.tables.dates import parse_dates
from regcli.tables.numbers import decimal_of, is_number
from regcli.tables.reader import Reader

type Opener = Callable[[ReadingOptions], Reader]

_OF_THE_LAYOUT = ("sheet", "encoding", "sep", "skip_rows", "no_header")


def open_as_asked(opener: Opener, options: ReadingOptions, is_text: bool) -> Reader:
    """Open an input by its options. Unless it `is_text`, it stores its numbers as numbers."""
    if not isinstance(options, ReadingLike):
        return opener(options)
    saved = options.saved
    layout = {name: saved[name] for name in _OF_THE_LAYOUT if name in saved}
    if is_text:
        layout.pop("sheet", None)
    if "encoding" in layout and _shows_utf8(opener, options, layout):
        del layout["encoding"]
    reader, layout = _best_layout(opener, options, layout)
    columns = _columns_in(reader, options.columns)
    spelling = {}
    if "decimal" in saved and _needs_decimal(reader, saved["decimal"], is_text):
        spelling["decimal"] = saved["decimal"]
    if "date_format" in saved:
        date_format = saved["date_format"]
        if not any(_shows_other_dates(reader, name, date_format) for name in columns):
            spelling["date_format"] = date_format
    return opener(replace(options, **layout, **spelling)) if spelling else reader


def _columns_in(reader: Reader, wanted: Sequence[str]) -> list[str]:
    """Return the input's names for those of the wanted columns that it has."""
    names = list(reader.positions)
    return list(filter(None, (find_name(name, names) for name in wanted)))


def _shows_utf8(opener: Opener, options: ReadingOptions, layout: Mapping[str, Any]) -> bool:
    """Tell whether the input is UTF-8 beyond plain ASCII, which text in another encoding almost never is."""
    try:
        reader = opener(replace(options, **{**layout, "encoding": options.encoding}))
    except RegcliError:
        return False
    return not all("".join([name, *reader.sample(name)]).isascii() for name in reader.positions)


def _subsets(options: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield every subset of the options, from all of them down to single ones."""
    for size in range(len(options), 0, -1):
        yield from map(dict, combinations(options.items(), size))


def _best_layout(
    opener: Opener, options: ReadingLike, saved: Mapping[str, Any]
) -> tuple[Reader, dict[str, Any]]:
    """Return the reader that finds most of the model's columns, and the saved options that it takes."""
    best: tuple[Reader, dict[str, Any]] | None = None
    most_columns = 0
    for layout in (*_subsets(saved), {}):
        with suppress(RegcliError):
            reader = opener(replace(options, **layout))
            column_count = len(_columns_in(reader, options.columns))
            if column_count > most_columns:
                best = (reader, layout)
                most_columns = column_count
        if most_columns == len(options.columns):
            break
    return best or (opener(options), {})


def _needs_decimal(reader: Reader, saved: str, is_text: bool) -> bool:
    """Tell whether the input has numbers such as 1,234 that read in two ways, and none that say which."""
    cells = {
        cell.strip()
        for name in reader.positions
        for cell in reader.sample(name)
        if "," in cell or "." in cell
    }
    numbers = sorted(filter(is_number, cells))
    with_commas = [cell for cell in numbers if "," in cell]
    telling = numbers if is_text else with_commas
    if not telling or decimal_of(telling):
        return False
    if with_commas or saved == "." or reader.conventions.sep == ";":
        return True
    if reader.conventions.sep == ",":
        return False
    raise DataError(
        f"In {reader.name}, the point in {quoted(numbers[0])} could set off decimals or thousands, and the "
        "model's own file had a decimal comma. Name the decimal mark: --decimal . or --decimal ,"
    )


def _shows_other_dates(reader: Reader, name: str, saved: str) -> bool:
    """Tell whether the saved format reads only some of a column's dates, and another reads them all."""
    cells = reader.conventions.marks.present(reader.sample(name), numeric=True)
    unread = np.isnan(parse_dates(cells, saved))
    if unread.all() or not unread.any():  # a column that it does not suit at all finds its own format
        return False
    try:
        return reader.describe(name, lambda: Counter(cells)).kind == "date"
    except DataError:
        return False
