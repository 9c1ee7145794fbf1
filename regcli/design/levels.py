"""The order of a category's levels, which an ordered type, --reference and --classes can set."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from regcli.core.errors import UsageError
from regcli.core.options.groups import ColumnOptions
from regcli.core.text import find_name, listed, quoted, shell_list, sorted_levels, split_names, suggestion
from regcli.design.roles import Roles
from regcli.design.variables import MISSING_LEVEL, Variable
from regcli.tables.columns import by_value
from regcli.tables.reader import Reader


def ordered_levels(levels: Collection[str], named: Sequence[str], is_filled: bool) -> tuple[str, ...]:
    """Put the named levels first. The level of filled gaps is last, since it makes a poor reference."""
    first = [level for level in named if level in levels]
    last = [MISSING_LEVEL] if is_filled and MISSING_LEVEL in levels and MISSING_LEVEL not in first else []
    return *first, *sorted_levels(set(levels) - {*first, *last}), *last


def first_levels(
    roles: Roles, asked: ColumnOptions, levels: Mapping[str, Mapping[str, int]], reader: Reader
) -> dict[str, list[str]]:
    """Find the levels that an option, or an ordered type, puts first. `levels` has those in the rows."""
    first = dict(_typed_orders(roles, reader))
    with_reference = set()
    for pair in asked.reference:
        variable, text = reference_of(roles, pair)
        if variable.name in with_reference:
            raise UsageError(f"--reference names {quoted(variable.name)} twice. Drop one.")
        with_reference.add(variable.name)
        reference = _level(text, variable, roles, sorted_levels(levels[variable.name]))
        first[variable.name] = list(dict.fromkeys([reference, *first.get(variable.name, ())]))
    if asked.classes:
        first[roles.target.name] = _classes(roles, asked.classes, sorted_levels(levels[roles.target.name]))
    return first


def _typed_orders(roles: Roles, reader: Reader) -> Iterator[tuple[str, list[str]]]:
    """Yield the levels of each ordered categorical, from lowest to highest."""
    for variable in (roles.target, *roles.features.values()):
        column = roles.columns.get(variable.name)
        cells = reader.level_order(column.name) if column and variable.levels is not None else None
        if column and cells:
            yield variable.name, list(dict.fromkeys(map(column.label_of, cells)))


def reference_of(roles: Roles, pair: str) -> tuple[Variable, str]:
    """Read a pair such as site=north as a category and the text of a level.

    A name may hold an equals sign too, so each sign is tried as the one that splits the pair.
    """
    categories = {}
    for variable in roles.features.values():
        is_column_of_labels = not variable.expression or variable.expression[0] == "C"
        if variable.levels is not None and is_column_of_labels:
            categories[variable.columns[0]] = variable
        elif variable.expression and variable.expression[0] in ("factor", "bands"):
            categories.setdefault(variable.columns[0], variable)
    splits = [(pair[:place], pair[place + 1 :]) for place, mark in enumerate(pair) if mark == "="]
    for typed, level in splits:
        name = find_name(typed, list(roles.columns))
        if name in categories:
            return categories[name], level
        if name in roles.target.columns and roles.classifies:
            raise UsageError(f"{quoted(name)} is the target. Its reference is the first in --classes.")
        if name and any(name in variable.columns for variable in roles.features.values()):
            raise UsageError(
                f"{quoted(name)} is a number, with no levels. Add --categorical {shell_list([name])}"
            )
    known = f"Its categories are: {listed(categories, 20)}." if categories else "It has no categories."
    raise UsageError(f"--reference: the model has no category {quoted(splits[0][0])}. {known}")


def _level(text: str, variable: Variable, roles: Roles, levels: Sequence[str]) -> str:
    """Find the level that some typed text means."""
    label = by_value(text.strip()) if variable.expression else roles.columns[variable.name].label_of(text)
    level = find_name(label, levels)
    if level is None:
        raise UsageError(
            f"{quoted(variable.name)} has no level {quoted(text)} in the rows in use."
            f"{suggestion(text, levels)} Its levels are: {listed(levels, 20)}."
        )
    return level


def _classes(roles: Roles, lists: Sequence[str], levels: Sequence[str]) -> list[str]:
    named = [_level(text, roles.target, roles, levels) for text in split_names(lists, levels)]
    if len(set(named)) < len(named):
        raise UsageError("--classes names a class twice. Name each once.")
    left_out = [level for level in levels if level not in named]
    if left_out:
        raise UsageError(
            f"--classes lacks {listed(map(quoted, left_out))}. Name every class, or add --where."
        )
    return named
