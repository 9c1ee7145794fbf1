"""The formula that the options amount to: as typed, or made from --curve, -y and -x and their defaults."""

from collections.abc import Mapping, Sequence

from regcli.core.errors import DataError, UsageError
from regcli.core.options.spec import Spec
from regcli.core.report import Expression, Notice
from regcli.core.text import find_name, listed, match_name, match_names, quoted
from regcli.design.bars import has_dot, parse_formula
from regcli.design.curve_formula import NAMED_CURVES, named_curve, parse_curve
from regcli.design.formula import Formula, WrittenFactor
from regcli.design.screening import usable_columns
from regcli.design.steering import flags_by_column, left_out_notices
from regcli.design.target import Wish
from regcli.tables.expression import columns_in
from regcli.tables.syntax import names_in, parse
from regcli.tables.table import InputTable


class ImpliedFormula:
    """Makes the formula, and says which columns its default features leave out."""

    def __init__(
        self, table: InputTable, spec: Spec, steering: Mapping[str, Expression], categorical: Sequence[str]
    ) -> None:
        self._table = table
        self._spec = spec
        self._steering = steering
        self._categorical = categorical
        self._excluded = match_names(spec.columns.exclude, table.names)
        self._steering_flags = flags_by_column(steering)
        unavailable = {*self._excluded, *self._steering_flags}
        self._available = [name for name in table.names if name not in unavailable]

    def parse(self, wish: Wish) -> tuple[Formula, list[Notice]]:
        if self._spec.columns.formula:
            return self._typed_formula(self._spec.columns.formula)
        curve = self._spec.parameters.curve
        if curve and curve.lower() not in NAMED_CURVES:
            return self._typed_curve(curve), []
        target, features, notices = self._target_and_features(wish)
        if curve:
            return self._named_curve(curve, target, features), notices
        return Formula(["column", target], _plain_terms(features)), notices

    def _typed_formula(self, text: str) -> tuple[Formula, list[Notice]]:
        """A dot stands for the usable columns, or for the features of the model that is being refitted."""
        names = self._table.names
        if not has_dot(text):
            return parse_formula(text, names, []), []
        if self._spec.precedent:
            earlier_features = match_names(self._spec.precedent.features, names)
            features = [name for name in earlier_features if name in self._available]
            return parse_formula(text, names, features), []
        features, notices = usable_columns(self._table, self._available, self._categorical)
        formula = parse_formula(text, names, features)
        named = [find_name(node.name, names) or node.name for node in names_in(parse(text, names))]
        return formula, [*notices, *left_out_notices(self._steering, [*named, *self._excluded])]

    def _typed_curve(self, text: str) -> Formula:
        spec = self._spec
        parameters = [name for name, _ in (*spec.parameters.start, *spec.parameters.bounds)]
        if spec.precedent:  # the new file's columns must not change which names are parameters
            match_names(spec.precedent.features, self._table.names)
            parameters += spec.precedent.parameters
        target, curve = parse_curve(text, self._table.names, parameters)
        return Formula(target, _plain_terms(columns_in(curve.expression)), curve=curve)

    def _named_curve(self, name: str, target: str, features: list[str]) -> Formula:
        if not self._spec.columns.features:
            features = [column.name for column in self._table.columns(features) if not column.is_label]
        if len(features) != 1:
            raise UsageError(
                f"--curve {name} takes one column to explain {quoted(target)} with. Name it with -x: "
                f"{listed(features or self._available, 20)}."
            )
        curve = named_curve(name.lower(), features[0])
        return Formula(["column", target], _plain_terms(features), curve=curve)

    def _target_and_features(self, wish: Wish) -> tuple[str, list[str], list[Notice]]:
        """Take -y and -x, or their defaults: the last column, and every other that is usable."""
        table = self._table
        asked = self._spec.columns
        features = match_names(asked.features, table.names)
        if asked.target:
            target = match_name(asked.target, table.names)
        else:
            candidates = [name for name in table.names if name not in self._excluded and name not in features]
            target = _default_target(table, candidates, self._steering_flags, wish)
        if target in features:
            raise UsageError(
                f"{quoted(target)} is the target, so it cannot be a feature too. Drop it from -x."
            )
        if features:
            return target, [name for name in features if name not in self._excluded], []
        others = [name for name in self._available if name != target]
        features, notices = usable_columns(table, others, self._categorical)
        return target, features, [*notices, *left_out_notices(self._steering, [target, *self._excluded])]


def _plain_terms(names: Sequence[str]) -> list[list[WrittenFactor]]:
    return [[(["column", name], (1,))] for name in names]


def _default_target(
    table: InputTable, candidates: Sequence[str], steering_flags: Mapping[str, str], wish: Wish
) -> str:
    """Take the last candidate that does not steer the fit. It must be numbers, unless classes are wanted."""
    takes_labels = wish in ("classes", "binomial")
    last = candidates[-1] if candidates else ""
    if last in steering_flags and (takes_labels or table.may_hold(last, "number")):
        raise UsageError(
            f"The last column, {quoted(last)}, would be the target, but {steering_flags[last]} uses it. "
            "Name the target with -y."
        )
    candidates = [name for name in candidates if name not in steering_flags]
    if not candidates:
        raise DataError(f"{table.name} has no rows with a column left to be the target. Name one with -y.")
    name = candidates[-1]
    kind = table.columns([name])[0].kind
    if kind == "empty" and table.restriction:
        raise DataError(f"{quoted(name)} has no values in any row {table.restriction}. Check those rows.")
    if kind == "empty":
        raise DataError(
            f"The last column, {quoted(name)}, has no values. Name the target with -y. If it is a "
            "workbook's formula, open and save the workbook, so that its values are stored."
        )
    if kind == "number" or takes_labels:
        return name
    table.survey([name])  # the first rows may not be typical
    if table.columns([name])[0].kind != "number":
        numeric = [other for other in candidates if table.may_hold(other, "number")]
        raise DataError(
            f"The last column, {quoted(name)}, is not numbers. Name the target with -y: "
            f"{listed(numeric, 20) or 'there is no numeric column, so check --sep'}. "
            "Naming a text column fits a classifier."
        )
    return name
