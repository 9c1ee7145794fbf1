"""Which column is the target, which are features, and which only steer the fit."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from regcli.core.errors import DataError, UsageError
from regcli.core.report import Notice
from regcli.core.text import listed, match_name, match_names, quoted
from regcli.design.usable import usable_columns
from regcli.design.variables import Variable
from regcli.options.spec import Spec
from regcli.reading.columns import Column
from regcli.reading.expression import Expression, columns_in, spelt
from regcli.reading.table import Table

Monomial = tuple[tuple[str, int], ...]

_NUMBER_ROLES = ("weights", "frequency", "order_by")
_LABEL_ROLES = ("by", "cluster", "strata", "group", "fold_column")


@dataclass
class Roles:
    columns: dict[str, Column] = field(default_factory=dict)
    """Every column that is read."""
    target: Variable = field(default_factory=lambda: Variable(""))
    log_target: bool = False
    features: dict[str, Variable] = field(default_factory=dict)
    formula_terms: list[Monomial] | None = None
    intercept: bool = True
    steering: dict[str, Variable] = field(default_factory=dict)
    """By the option that names each."""
    declared_labels: Collection[str] = ()
    watched_date: str | None = None
    """A column that is read only to see whether the rows are in its order. Its gaps drop no row."""
    series: str | None = None
    """The column in whose order errors are serially correlated."""
    dates: Sequence[str] = ()
    """The table's columns of dates, where they were looked for."""
    notices: list[Notice] = field(default_factory=list)

    @property
    def classifies(self) -> bool:
        return self.target.levels is not None

    @property
    def variables(self) -> list[Variable]:
        every = [*self.features.values(), self.target, *self.steering.values()]
        return list({variable.name: variable for variable in every}.values())

    @property
    def modelled(self) -> tuple[str, ...]:
        return *self.features, self.target.name

    @property
    def grouping(self) -> str | None:
        """The column that ties rows together for the standard errors or the solver."""
        return self.steered_by("cluster") or self.series or self.steered_by("strata")

    def steered_by(self, option: str) -> str | None:
        return self.steering[option].name if option in self.steering else None

    @property
    def date_feature(self) -> str | None:
        used = (name for variable in self.features.values() for name in variable.columns)
        return next((name for name in used if self.columns[name].kind == "date"), None)


def assign_roles(table: Table, spec: Spec, wants_classes: bool) -> Roles:
    names = table.names
    if len(table.readers) == 1 and table.first.whole and not (names and table.first.sample(names[0])):
        raise DataError(f"{table.name} has a header and no rows.")
    steering = {
        option: match_name(getattr(spec, option), names)
        for option in (*_NUMBER_ROLES, *_LABEL_ROLES)
        if getattr(spec, option)
    }
    features, excluded, categorical = (
        match_names(x, names) for x in (spec.features, spec.exclude, spec.categorical)
    )
    free = [name for name in names if name not in (*excluded, *steering.values())]
    roles = Roles(log_target=spec.log_target, intercept=not spec.no_intercept)
    target: Expression
    if spec.formula:
        target, products = _from_formula(table, spec.formula, free, categorical, roles)
    else:
        name = (
            match_name(spec.target, names)
            if spec.target
            else _default_target(table, free, features, wants_classes)
        )
        if name in features:
            raise UsageError(f"{quoted(name)} is the target, so it cannot be a feature too. Drop it from -x.")
        if not features:
            features, roles.notices = usable_columns(
                table, [other for other in free if other != name], categorical
            )
        target, products = (
            ["column", name],
            [[(["column", other], 1)] for other in features if other not in excluded],
        )
    if wants_classes and target[0] == "column":
        categorical = [*categorical, target[1]]
    used = [target, *(expression for term in products for expression, _ in term)]
    numeric = {name for item in used if item[0] != "C" for name in columns_in(item)} - set(categorical)
    numeric |= {steering[option] for option in _NUMBER_ROLES if option in steering}
    labelled = {*categorical, *(item[1][1] for item in used if item[0] == "C")}
    labelled |= {steering[option] for option in _LABEL_ROLES if option in steering}
    roles.declared_labels = labelled
    read = list(dict.fromkeys([*(name for item in used for name in columns_in(item)), *steering.values()]))
    for column in table.columns(read, labels=labelled - numeric):
        roles.columns[column.name] = column
        if column.kind == "empty":
            way_out = " where --where holds. Check the condition." if spec.where else ". Choose another."
            raise DataError(f"Column {quoted(column.name)} of {table.name} has no values in any row{way_out}")

    def variable(expression: Expression) -> Variable:
        if expression[0] == "column" and expression[1] in categorical:
            expression = ["C", expression]
        return _variable(expression, roles.columns)

    roles.target = variable(target)
    terms = [[(variable(expression), power) for expression, power in term] for term in products]
    roles.features = {item.name: item for term in terms for item, _ in term}
    # A plain sum of variables is no different from a list of features, so it can take --degree.
    plain = bool(terms) and all(len(term) == 1 == term[0][1] for term in terms)
    roles.formula_terms = _monomials(terms) if spec.formula and not plain else None
    for option, name in steering.items():
        roles.steering[option] = _variable(
            ["C", ["column", name]] if option in _LABEL_ROLES else ["column", name], roles.columns
        )
    _check(roles, spec)
    return roles


def _default_target(table: Table, free: list[str], features: list[str], wants_classes: bool) -> str:
    options = [name for name in free if name not in features]
    if not options:
        raise DataError(f"{table.name} has no rows with a column left to be the target. Name one with -y.")
    kind = table.columns(options[-1:])[0].kind
    if kind == "empty" and table.is_filtered:
        raise DataError(f"{quoted(options[-1])} has no values where --where holds. Check the condition.")
    if kind == "empty":
        raise DataError(
            f"The last column, {quoted(options[-1])}, has no values. Name the target with -y. If it is a "
            "workbook's formula, open and save the workbook, so that its values are stored."
        )
    if kind != "number" and not wants_classes:
        table.survey(options[-1:])
        kind = table.columns(options[-1:])[0].kind
    if kind != "number" and not wants_classes:
        numeric = [name for name in options if table.may_hold(name, "number")]
        raise DataError(
            f"The last column, {quoted(options[-1])}, is not numbers. Name the target with -y: "
            f"{listed(numeric, 20) or 'there is no numeric column, so check --sep'}. "
            "Naming a text column fits a classifier."
        )
    return options[-1]


def _from_formula(
    table: Table, text: str, free: list[str], categorical: list[str], roles: Roles
) -> tuple[Expression, list[list[tuple[Expression, int]]]]:
    from regcli.design.formula import parse_formula

    defaults: list[str] = []
    if re.search(r"(?<![\w`])\.(?![\w`])", text):
        defaults, roles.notices = usable_columns(table, free, categorical)
    formula = parse_formula(text, table.names, defaults)
    roles.intercept = roles.intercept and formula.intercept
    if formula.target[0] == "log" and not roles.log_target:
        roles.log_target = True
        return formula.target[1], formula.terms
    return formula.target, formula.terms


def _variable(expression: Expression, columns: dict[str, Column]) -> Variable:
    sources = [columns[name] for name in columns_in(expression)]
    if not sources:
        raise UsageError(f"{spelt(expression)} uses no column, so it cannot be a term.")
    if expression[0] in ("column", "C") and sources[0].is_label:
        return Variable(sources[0].name, levels=())
    if expression[0] == "column":
        return Variable(sources[0].name)
    for column in sources:
        if column.is_label:
            raise UsageError(
                f"{quoted(column.name)} holds labels, so {spelt(expression)} cannot be computed."
            )
    name = spelt(expression) if expression[0].isalpha() else f"I({spelt(expression)})"
    while name in columns:
        name += "'"
    return Variable(name, expression, () if expression[0] == "C" else None)


def _monomials(terms: list[list[tuple[Variable, int]]]) -> list[Monomial]:
    """Main effects first, as R orders them, with each distinct product once."""
    found: dict[frozenset[tuple[str, int]], Monomial] = {}
    for term in sorted(terms, key=len):
        powers: dict[str, int] = {}
        for variable, power in term:
            if variable.levels is not None and power > 1:
                raise UsageError(f"{quoted(variable.name)} holds labels, so it has no powers.")
            powers[variable.name] = powers.get(variable.name, 0) + power if variable.levels is None else 1
        found.setdefault(frozenset(powers.items()), tuple(powers.items()))
    return list(found.values())


def _check(roles: Roles, spec: Spec) -> None:
    name = quoted(roles.target.name)
    if roles.target.name in roles.features:
        raise UsageError(f"{name} is the target, so it cannot be a feature too.")
    if roles.classifies and roles.log_target:
        raise DataError(
            f"{name} holds labels, so it has no logarithm. Drop --log-target, or choose another -y."
        )
    for option in ("weights", "frequency"):
        if option in roles.steering and roles.steering[option].levels is not None:
            raise DataError(
                f"--{option} needs numbers, and {quoted(roles.steering[option].name)} holds labels."
            )
    if roles.steered_by("frequency") in roles.modelled:
        raise UsageError("The column that --frequency names counts rows, so the model cannot use it too.")
    if not roles.features and roles.formula_terms is None and spec.method != "mean":
        why = roles.notices[0].message if roles.notices else "Check --sep."
        raise DataError(f"There is no usable column to explain {name} with. {why}")
    if spec.penalize_intercept and not roles.intercept:
        raise UsageError("--penalize-intercept needs an intercept, and the formula has none.")
    if not roles.features and not roles.intercept:
        raise UsageError("The model has no terms and no intercept. Add one or the other.")
