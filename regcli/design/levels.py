"""The order of levels that --reference and --classes ask for."""

from collections.abc import Mapping, Sequence

from regcli.core.errors import UsageError
from regcli.core.options.groups import ColumnOptions
from regcli.core.text import find_name, listed, quoted, shell_list, sorted_levels, split_names, suggestion
from regcli.design.roles import Roles
from regcli.design.variables import Variable
from regcli.tables.columns import by_value


def first_levels(
    roles: Roles, asked: ColumnOptions, levels: Mapping[str, Mapping[str, int]]
) -> dict[str, list[str]]:
    """For each category that an option names, the levels that come first. `levels` has those in the rows."""
    first = {}
    for pair in asked.reference:
        variable, text = reference_of(roles, pair)
        if variable.name in first:
            raise UsageError(f"--reference names {quoted(variable.name)} twice. Drop one.")
        first[variable.name] = [_level(text, variable, roles, sorted_levels(levels[variable.name]))]
    if asked.classes:
        first[roles.target.name] = _classes(roles, asked.classes, sorted_levels(levels[roles.target.name]))
    return first


def reference_of(roles: Roles, pair: str) -> tuple[Variable, str]:
    """A name may hold an equals sign too, so each is tried as the one that splits the pair."""
    labelled = (v for v in roles.features.values() if v.levels is not None)
    categories = {v.columns[0]: v for v in labelled if not v.expression or v.expression[0] == "C"}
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
    if left_out := [level for level in levels if level not in named]:
        raise UsageError(
            f"--classes lacks {listed(map(quoted, left_out))}. Name every class, or add --where."
        )
    return named
