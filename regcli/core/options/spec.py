"""What was asked for. Flags and keywords are flat; here they are in their groups."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any

from regcli.core.options import groups
from regcli.core.options.declare import Option
from regcli.core.options.values import method_name

FOLD_OPTIONS = ("split", "k", "fold_column", "group", "order_by")
VALIDATION_OPTIONS = (*FOLD_OPTIONS, "test_size", "metric", "rule")


@dataclass(frozen=True, eq=False, repr=False)
class ReadingLike(groups.ReadingOptions):
    """The reading options that were typed beside --like, with the model's own to fall back on."""

    saved: Mapping[str, Any] = field(default_factory=dict)
    columns: Sequence[str] = ()
    """The model's columns, which the right reading of an input will have."""


@dataclass(frozen=True)
class Precedent:
    """What the names in a saved formula or curve stood for, which new columns must not change."""

    features: Sequence[str]
    parameters: Sequence[str]


@dataclass(frozen=True, eq=False, repr=False)
class Spec:
    command: str = "fit"
    given: frozenset[str] = frozenset()
    """The options that the user named."""
    columns: groups.ColumnOptions = groups.ColumnOptions()
    method: str | None = groups.model(
        None, method_name, "NAME", "What to fit; see 'regcli methods'.", short="-m"
    )
    parameters: groups.Parameters = groups.Parameters()
    solving: groups.SolverOptions = groups.SolverOptions()
    inference: groups.InferenceOptions = groups.InferenceOptions()
    validation: groups.ValidationOptions = groups.ValidationOptions()
    search: groups.SearchOptions = groups.SearchOptions()
    prediction: groups.PredictionOptions = groups.PredictionOptions()
    questions: groups.QuestionOptions = groups.QuestionOptions()
    reading: groups.ReadingOptions = groups.ReadingOptions()
    precedent: Precedent | None = None

    def value(self, name: str) -> Any:
        """Return an option's value, by its flat name."""
        holder = getattr(self, _GROUP_OF[name]) if name in _GROUP_OF else self
        return getattr(holder, name)

    def changed(self, **values: Any) -> Spec:
        """Return a copy with some options set, by their flat names."""
        by_group: dict[str, dict[str, Any]] = defaultdict(dict)
        for name in values.keys() & _GROUP_OF:
            by_group[_GROUP_OF[name]][name] = values.pop(name)
        for group, changes in by_group.items():
            values[group] = replace(getattr(self, group), **changes)
        return replace(self, **values)

    def without(self, *names: str) -> Spec:
        """Return a copy in which these options were never given."""
        defaults = {name: DEFAULTS.value(name) for name in names}
        return self.changed(given=self.given - set(names), **defaults)


def _declared(group: Any) -> Iterator[tuple[str, Option]]:
    """Yield the options of a dataclass and of the groups within it, each with its field's name."""
    for item in fields(group):
        if item.metadata:
            yield item.name, item.metadata["option"]
        elif is_dataclass(item.default):
            yield from _declared(item.default)


_GROUP_OF = {
    item.name: group.name
    for group in fields(Spec)
    if is_dataclass(group.default)
    for item in fields(group.default)
}
OPTIONS = dict(_declared(Spec))
DEFAULTS = Spec()
TUNABLE = tuple(name for name, option in OPTIONS.items() if option.tuned)


def names_its_columns(spec: Spec) -> bool:
    """Whether a formula or a curve names the columns, in place of -y and -x."""
    return bool(spec.columns.formula) or "~" in (spec.parameters.curve or "")


def flag_of(name: str) -> str:
    return "--" + public_name(name).replace("_", "-")


def public_name(name: str) -> str:
    """Return an option's name as reports have it: `lambda_` needs its underscore only in Python."""
    return name.rstrip("_")


def options_of(command: str) -> dict[str, str]:
    """Map the name of each option that a command takes to the name of its field."""
    return {option.name or name: name for name, option in OPTIONS.items() if command in option.commands}
